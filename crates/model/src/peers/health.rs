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

impl View {
    /// What several proxies of one cluster know together. The load balancer before them, like a peer, uses
    /// whichever works, so the best report of each thing counts.
    pub fn merge<'a>(views: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let mut views = views.into_iter();
        let mut all = views.next()?.clone();
        for view in views {
            if all.own != view.own {
                Arc::make_mut(&mut all.own).merge(&view.own);
            }
            for (name, peer) in &view.peers {
                keep_best(&mut all.peers, name, peer, |it| match it.link {
                    Link::Up => 2,
                    Link::Down(_) => 1,
                    Link::Unknown => 0,
                });
            }
            all.is_idle &= view.is_idle;
            all.listener_error = all.listener_error.or_else(|| view.listener_error.clone());
        }
        Some(all)
    }

    /// What is left of it once no proxy answers. The last word of the peers is better than none.
    pub fn without_proxies(&self) -> Self {
        Self {
            own: Arc::new(ClusterHealth {
                is_drained: true,
                ..ClusterHealth::default()
            }),
            peers: self.peers.clone(),
            is_idle: true,
            listener_error: Some("no proxy of this cluster answers; check its pods".into()),
        }
    }

    /// This cluster, which is called `own`, and then each peer whose link is up.
    pub fn clusters<'a>(
        &'a self,
        own: &'a Str,
    ) -> impl Iterator<Item = (&'a Str, &'a ClusterHealth)> {
        let peers = self
            .peers
            .iter()
            .filter_map(|(name, peer)| Some((name, peer.current()?)));
        [(own, &*self.own)].into_iter().chain(peers)
    }
}

impl ClusterHealth {
    fn merge(&mut self, other: &Self) {
        self.is_drained &= other.is_drained;
        for (name, service) in &other.services {
            keep_best(&mut self.services, name, service, |it| it.serving);
        }
        for (name, host) in &other.hosts {
            keep_best(&mut self.hosts, name, host, HostHealth::rank);
        }
    }
}

fn keep_best<T: Clone, R: Ord>(
    all: &mut BTreeMap<Str, T>,
    name: &Str,
    rival: &T,
    rank: impl Fn(&T) -> R,
) {
    if all.get(name).is_none_or(|known| rank(known) < rank(rival)) {
        all.insert(name.clone(), rival.clone());
    }
}

impl PeerView {
    /// Unset unless the link is up.
    pub fn current(&self) -> Option<&ClusterHealth> {
        (self.link == Link::Up).then_some(&self.health)
    }
}
