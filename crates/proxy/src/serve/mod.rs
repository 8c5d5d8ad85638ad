//! Threads, sockets and clients' connections.

mod accept;
mod control;
mod exporter;
mod http;
mod memory;
mod own_health;
mod peering;
mod report;
mod sockets;
mod threads;
mod tunnel;
mod udp;

pub use control::Control;
pub use exporter::{Exporter, NginxExporter};
pub use report::{PeerReport, RouteReport, TrafficReport};
pub use threads::{Threads, Workers, spawn_thread};
