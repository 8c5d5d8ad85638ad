//! Other clusters that take what this one cannot, and what gateways tell each other of their health.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::dns::Records;
use crate::{Authorities, Certificate, ListenerId, Origin, Str};

mod health;
mod hosts;

pub use health::{ClusterHealth, HostHealth, Link, PeerView, ServiceHealth, View};
pub use hosts::{Local, answering_clusters, judge_host};

/// This cluster among its peers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peering {
    /// A DNS label, which its certificate has as a name.
    pub cluster: Str,
    /// Its own endpoints get only what no peer takes.
    pub is_drained: bool,
    /// Shown to peers as a server and as a client. With none, no peer is called or let in.
    #[serde(with = "crate::shared")]
    pub certificate: Option<Arc<Certificate>>,
    /// The other clusters, sorted by name.
    pub peers: Vec<Peer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    pub name: Str,
    /// Of its peer listener. With none it may call us, and is never called.
    pub addresses: Vec<PeerAddress>,
    /// Its certificate is one of these or is signed by one, and has its name.
    pub authorities: Authorities,
    /// It gets only what nobody else takes.
    pub is_drained: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeerAddress {
    /// An IP address without brackets, or a name to resolve.
    pub host: Str,
    pub port: u16,
}

/// How an upstream is shared with peers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failover {
    /// What every cluster calls it: `namespace/name:port`.
    pub service: Str,
    /// Whom to try after this cluster, and nobody else. Empty means every peer, from the nearest on.
    pub order: Vec<Str>,
    /// A steady split by cluster, this one included, in place of local first. A cluster that it leaves out
    /// has weight 0, and gets only what the others cannot take.
    pub weights: BTreeMap<Str, u32>,
    /// Whose requests to take. Unset means every peer's.
    pub from: Option<Vec<Str>>,
}

/// A name in a route zone, and what claims it in this cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Host {
    /// Sorted and distinct.
    pub claims: Vec<Claim>,
    /// What leads a client to this cluster.
    pub records: Records,
}

/// A route that is meant to serve a host on a listener. Either may be missing from the Model.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Claim {
    pub route: Origin,
    pub listener: ListenerId,
    /// The route is about to be deleted, so clients are to be sent elsewhere.
    pub is_draining: bool,
    /// An Ingress names a Secret for this host that cannot be used.
    #[serde(default)]
    pub lacks_certificate: bool,
}

impl Peering {
    pub fn peer(&self, name: &str) -> Option<&Peer> {
        self.peers.iter().find(|peer| peer.name == name)
    }
}

impl Failover {
    pub fn takes_from(&self, peer: &str) -> bool {
        self.from
            .as_ref()
            .is_none_or(|from| from.iter().any(|it| it == peer))
    }

    /// Whether the weights leave a cluster out.
    pub fn is_standby(&self, cluster: &str) -> bool {
        !self.weights.is_empty() && self.weights.get(cluster).is_none_or(|weight| *weight == 0)
    }
}

impl std::fmt::Display for PeerAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}
