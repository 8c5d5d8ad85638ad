//! Sockets and client connections, below HTTP.

mod accept;
mod activity;
mod cork;
mod datagram;
mod io;
pub mod proxy_protocol;
mod sockets;
mod tcp;
mod tunnel;
mod udp;

pub use activity::{Activity, Busy, State, Watchdog, Watched};
pub use cork::Corked;
pub use io::{Io, rewind};
pub use sockets::{Binding, Sockets};
pub use tcp::Tcp;
pub use tunnel::splice;
