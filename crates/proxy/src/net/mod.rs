//! Sockets and byte streams, below TLS and HTTP.

mod activity;
mod batch;
mod binding;
mod cork;
pub mod datagram;
mod descriptors;
mod head;
mod io;
mod memory;
pub mod proxy_protocol;
mod splice;
mod tcp;

pub use activity::{Activity, Busy, State, Watchdog, Watched};
pub use batch::Batched;
pub use binding::{Audience, Binding};
pub use cork::Corked;
pub use descriptors::{Descriptor, Descriptors, Holder};
pub use head::escape_target;
pub use io::{Io, await_bytes, rewind};
pub use memory::{Memory, Pressure};
pub use splice::{Stalled, splice};
pub use tcp::Tcp;

/// Runs hyper's background tasks on the current thread.
#[derive(Clone, Copy)]
pub struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, task: F) {
        tokio::task::spawn_local(task);
    }
}
