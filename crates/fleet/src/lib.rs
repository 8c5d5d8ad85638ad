//! Member connections, placement and discovery across clusters.
//!
//! ```text
//! hub ─────┐                                       ┌─> hub
//!          ├─> feeds ──> World ──> plan ──> writes ┤
//! members ─┘               ^      (pure)     │     └─> members
//!                          └──── outcomes ───┘
//! ```
//!
//! One task owns the `World` and never waits for a cluster, so a member that hangs delays no other.
//! Work is planned in keyed units. Each records what it read, which decides both when it runs again
//! and what is watched at all. What cannot be read is unknown, never absent.

#![forbid(unsafe_code)]

mod availability;
mod catalog;
pub mod crds;
mod discovery;
pub mod drain;
mod engine;
mod fault;
pub mod join;
mod keys;
mod kinds;
mod managed_fields;
mod manifest;
pub mod member;
mod object;
mod orders;
pub mod peer;
pub mod place;
mod plan;
pub mod preview;
pub mod rollout;
mod spec;
mod template;
mod world;
mod write;

use std::time::Duration;

pub use engine::Fleet;
pub use fault::Fault;
pub use template::Invalid;

/// The settings of the fleet role.
#[derive(Clone, Debug)]
pub struct Options {
    pub access: member::Restrictions,
    /// The namespace, in each member, of the slices that its DNS server publishes.
    pub dns_namespace: String,
    /// The zone of GatewayDNS names.
    pub domain_suffix: String,
    /// The zones in which the hostnames of placed routes get one name for the whole fleet.
    pub route_zones: Vec<String>,
    /// The TTL of such names, in seconds.
    pub name_ttl: u32,
    /// How long a member that cannot be reached stays in the other members' answers.
    pub grace: Duration,
    /// Whether each such name also gets a DNSEndpoint on the hub.
    pub external_dns: bool,
}
