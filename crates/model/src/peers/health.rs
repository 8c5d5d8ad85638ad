//! What a gateway says of itself, and what it has heard. These cross between releases as JSON, so fields
//! may be added, each with a default.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Str;
use crate::dns::Record;

/// One proxy's knowledge of the fleet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct View {
    pub own: Arc<ClusterHealth>,
    pub peers: BTreeMap<Str, PeerView>,
    /// While the cluster is drained: no request or connection has been open, or has come, for a few seconds.
    pub is_idle: bool,
    /// Why the peer listener is not open.
    pub listener_error: Option<Str>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PeerView {
    pub link: Link,
    /// What it last said. It counts only while the link is up.
    pub health: Arc<ClusterHealth>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Link {
    /// It is new, and has neither answered nor failed yet.
    #[default]
    Unknown,
    Up,
    /// With the cause and its fix. The text stays the same while the cause does.
    Down(Str),
}

/// What a gateway tells a peer. It is about local endpoints alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterHealth {
    pub is_drained: bool,
    /// By [`Failover::service`](super::Failover::service). A peer hears only of those that it may call.
    pub services: BTreeMap<Str, ServiceHealth>,
    pub hosts: BTreeMap<Str, HostHealth>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceHealth {
    pub endpoints: u32,
    /// Those that this gateway would give a request now.
    pub serving: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HostHealth {
    pub records: Vec<Record>,
    /// Some request for it would be served.
    pub is_serving: bool,
    /// So would one with no special header or query.
    pub serves_plain_requests: bool,
    /// It is drained, or has weight 0.
    pub is_standby: bool,
    /// How many of its listeners, rules and backends do not work.
    pub faults: u32,
    pub first_fault: Option<Str>,
}

impl PeerView {
    /// Unset unless the link is up.
    pub fn current(&self) -> Option<&ClusterHealth> {
        (self.link == Link::Up).then_some(&self.health)
    }
}
