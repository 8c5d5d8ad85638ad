//! Failover between clusters: the calls that this one makes to its peers, and takes from them.
//!
//! A request travels as it would to a backend, over HTTP/2, with an [`Envelope`] in its headers. An
//! upgrade or a tunnel has an HTTP/1.1 connection of its own.

mod answer;
mod envelope;
mod failover;
mod inbound;
mod link;
mod outbound;
mod peer;
mod poll;
mod registry;
mod sharing;

pub use answer::{HEALTH_PATH, HealthAnswer};
pub use envelope::{Envelope, Source, Unserved};
pub use inbound::Inbound;
pub use peer::Peer;
pub use registry::{Membership, Peers};
pub use sharing::Sharing;
