//! Sockets and byte streams, below TLS and HTTP.

mod activity;
mod alarms;
mod binding;
mod cork;
pub mod datagram;
mod descriptors;
mod io;
mod memory;
mod pipe;
pub mod proxy_protocol;
mod read_size;
mod relay;
pub mod scratch;
mod tcp;

pub use activity::{Activity, Busy, State, Watchdog, Watched};
pub use alarms::{Alarm, Alarms};
pub use binding::{Audience, Binding};
pub use cork::Corked;
pub use descriptors::{Descriptor, Descriptors, Holder};
pub use io::{Io, await_bytes, plain_socket, rewind};
pub use memory::{Memory, Pressure};
pub use pipe::{Pipe, Pipes};
pub use read_size::ReadSize;
pub use relay::{Stalled, relay};
pub use tcp::Tcp;
