//! Backends: which endpoint to call, whether it is healthy, and calls to it.

mod affinity;
mod attempts;
mod balancer;
mod call;
mod caller;
mod clock;
mod connection;
mod deadline;
mod download;
mod endpoint;
mod hash;
mod health;
mod http1;
mod http2;
mod late_upload;
mod next_upstream;
mod outgoing;
mod peers;
mod pool;
mod probe;
mod registry;
mod retries;
mod retry_budget;
mod state;
mod stream;
mod subrequest;
mod suspicion;
mod tries;
mod watchlist;

pub use affinity::{Affinity, HashInput};
pub use attempts::History;
pub use balancer::EndpointHealth;
pub use call::{BackendOptions, Call, CallTimeouts};
pub use caller::Caller;
pub use clock::{unix_millis, unix_seconds};
pub use download::Download;
pub use endpoint::InFlight;
pub use hash::{Spread, hash, mix, weighted_draw};
pub use peers::{
    Envelope, HEALTH_PATH, HealthAnswer, Inbound, Membership, Peer, Peers, Source, Unserved,
};
pub use registry::Upstreams;
pub use state::UpstreamState;
pub use stream::StreamCall;
pub use subrequest::Subrequest;
pub use tries::{Tries, Try};
pub use watchlist::{Watched, Watchlist};

/// A task that ends when this is dropped.
pub type Task<T = ()> = tokio_util::task::AbortOnDropHandle<T>;

pub fn spawn_task<T: 'static>(future: impl Future<Output = T> + 'static) -> Task<T> {
    Task::new(tokio::task::spawn_local(future))
}
