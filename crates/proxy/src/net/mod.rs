//! Sockets and client connections, below HTTP.

use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

mod accept;
mod activity;
mod cork;
mod datagram;
mod io;
pub mod proxy_protocol;
mod sockets;
mod tunnel;
mod udp;

pub use activity::{Activity, Busy, State, Watchdog, Watched};
pub use cork::Corked;
pub use io::{Io, rewind};
pub use sockets::{Binding, Sockets};
pub use tunnel::splice;

/// Sends small writes at once, and finds peers that vanish. A socket works without either.
pub fn tune(stream: &TcpStream) {
    let _ = stream.set_nodelay(true);
    let _ = SockRef::from(stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(300)));
}
