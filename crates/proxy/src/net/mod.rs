//! Sockets and client connections, below HTTP.

#[path = "../serve/accept.rs"]
mod accept;
mod activity;
mod cork;
mod datagram;
mod io;
pub mod proxy_protocol;
#[path = "../serve/sockets.rs"]
mod sockets;
mod tcp;
#[path = "../serve/tunnel.rs"]
mod tunnel;
#[path = "../serve/udp.rs"]
mod udp;

pub use activity::{Activity, Busy, State, Watchdog, Watched};
pub use cork::Corked;
pub use io::{Io, rewind};
pub use sockets::{Binding, Sockets};
pub use tcp::Tcp;
pub use tunnel::splice;
