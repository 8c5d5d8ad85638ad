//! The clusters that share an upstream, and the order in which a request tries them.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use smallvec::SmallVec;
use tombolo_model::Str;
use tombolo_model::peers::{Failover, Link, PeerView};

use super::peer::Peer;
use super::registry::Membership;
use crate::upstream::balancer::Balancer;
use crate::upstream::clock::{Micros, micros, now};
use crate::upstream::{Affinity, Spread, hash, mix, weighted_draw};

/// A cluster that can serve again has its share back over this time.
const RECOVERY: Micros = micros(Duration::from_secs(8));
const MAX_PEERS_TRIED: usize = 3;
/// A session's token starts with the tag of its cluster, and goes on with its endpoint's token.
const TAG_BITS: u32 = 16;
const TAG_MASK: u64 = !(u64::MAX >> TAG_BITS);

/// The control thread replaces it whenever a cluster's health may have changed.
pub struct Sharing {
    pub failover: Arc<Failover>,
    pub(super) service: HeaderValue,
    /// This cluster comes first.
    clusters: Vec<Cluster>,
    spread: Spread,
}

pub(super) struct Cluster {
    pub name: Str,
    /// Unset for this cluster.
    pub peer: Option<Arc<Peer>>,
    /// It stands for the Service too, so that a session finds its way among a rule's backends.
    pub tag: u64,
    weight: u32,
    readiness: Readiness,
    /// When it has its whole share again, or 0.
    recovered_at: Micros,
}

/// From the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Readiness {
    Serving,
    /// For one request: it serves again, but this is not yet in its share.
    Recovering,
    /// It is new, and has not been heard yet.
    Unknown,
    Drained,
    NoEndpoints,
    LinkDown,
}

impl Sharing {
    /// Returns nothing for an upstream that is not shared.
    pub fn new(balancer: &Balancer, membership: &Membership, last: Option<&Self>) -> Option<Self> {
        let failover = balancer.upstream.failover.clone()?;
        let cluster = |name: &Str, peer: Option<&Arc<Peer>>, readiness| {
            let before = last.and_then(|it| it.clusters.iter().find(|it| it.name == *name));
            Cluster {
                name: name.clone(),
                peer: peer.cloned(),
                tag: mix(hash(name.as_bytes()) ^ mix(hash(failover.service.as_bytes()))) & TAG_MASK,
                weight: failover.weights.get(name).copied().unwrap_or(0),
                readiness,
                recovered_at: before.map_or(0, |it| it.recovered_at_if(readiness)),
            }
        };
        let own = &membership.declared;
        let readiness = Readiness::of(balancer.service_health().serving, own.is_drained);
        let mut clusters = vec![cluster(&own.cluster, None, readiness)];
        for (declared, peer) in membership.callable() {
            let readiness = Readiness::of_peer(&peer.view(), &failover, declared.is_drained);
            let cluster = cluster(&peer.name, Some(peer), readiness);
            if cluster.weight > 0 || position(&failover, &cluster).is_some() {
                clusters.push(cluster);
            }
        }
        Some(Self {
            service: HeaderValue::from_str(&failover.service).ok()?,
            failover,
            clusters,
            spread: Spread::default(),
        })
    }

    /// The clusters to try, in order.
    pub(super) fn itinerary(
        &self,
        balancer: &Balancer,
        affinity: &Affinity,
    ) -> SmallVec<[&Cluster; 4]> {
        // A hashed key always draws the same, so it returns to a recovering cluster only once.
        let draw = affinity.key.map_or_else(rand::random, mix) % RECOVERY;
        let mut ranked: SmallVec<[_; 4]> = self
            .clusters
            .iter()
            .map(|cluster| (cluster.readiness_for(draw), cluster))
            .collect();
        let first = affinity
            .session
            .and_then(|token| self.cluster_of(balancer, token))
            .filter(|cluster| cluster.readiness == Readiness::Serving)
            .or_else(|| self.by_weight(&ranked, affinity.key));
        let is_first = |cluster: &Cluster| first.is_some_and(|it| std::ptr::eq(it, cluster));

        ranked.retain(|(_, it)| is_first(it) || position(&self.failover, it).is_some());
        ranked.sort_by_cached_key(|&(readiness, cluster)| {
            let position = position(&self.failover, cluster);
            (!is_first(cluster), readiness, cluster.weight == 0, position)
        });
        let mut itinerary = SmallVec::new();
        let mut peers = 0;
        for (_, cluster) in ranked {
            peers += usize::from(cluster.peer.is_some());
            if cluster.peer.is_none() || peers <= MAX_PEERS_TRIED {
                itinerary.push(cluster);
            }
        }
        itinerary
    }

    pub fn has_serving_peer(&self) -> bool {
        let mut peers = self.clusters.iter().skip(1);
        peers.any(|cluster| cluster.readiness <= Readiness::Drained)
    }

    /// Whether a session belongs to this upstream, in any cluster.
    pub fn has_session(&self, balancer: &Balancer, token: u64) -> bool {
        self.cluster_of(balancer, token).is_some()
    }

    /// The token of a session on the local endpoint that has this one.
    pub(super) fn session_on(&self, endpoint: u64) -> u64 {
        self.clusters[0].tag | endpoint >> TAG_BITS
    }

    /// The affinity as the local balancer understands it.
    pub(super) fn localize<'a>(
        &self,
        balancer: &Balancer,
        affinity: &'a Affinity,
    ) -> Cow<'a, Affinity> {
        let mut affinity = Cow::Borrowed(affinity);
        if let Some(session) = affinity.session {
            let mut tokens = balancer.endpoint_states().map(|endpoint| endpoint.token);
            if let Some(token) = tokens.find(|token| self.session_on(*token) == session) {
                affinity.to_mut().session = Some(token);
            }
        }
        affinity
    }

    fn cluster_of(&self, balancer: &Balancer, token: u64) -> Option<&Cluster> {
        // A session from before the upstream was shared has no tag.
        if balancer.session(token).is_some() {
            return self.clusters.first();
        }
        self.clusters.iter().find(|it| it.tag == token & TAG_MASK)
    }

    fn by_weight<'a>(
        &self,
        ranked: &[(Readiness, &'a Cluster)],
        key: Option<u64>,
    ) -> Option<&'a Cluster> {
        let mut serving = ranked
            .iter()
            .filter(|(readiness, it)| *readiness == Readiness::Serving && it.weight > 0)
            .map(|(_, cluster)| *cluster);
        if let Some(key) = key {
            // Weighted rendezvous hashing, on which the gateways of all clusters agree.
            let score = |it: &Cluster| weighted_draw(key ^ it.tag, it.weight);
            return serving.max_by(|a, b| score(a).total_cmp(&score(b)));
        }
        let total: u64 = serving.clone().map(|it| u64::from(it.weight)).sum();
        if total == 0 {
            return None;
        }
        let point = self.spread.below(total);
        let mut reached = 0;
        serving.find(|cluster| {
            reached += u64::from(cluster.weight);
            point < reached
        })
    }
}

/// Where a cluster stands among those that are as ready, unless `order` leaves it out.
fn position(failover: &Failover, cluster: &Cluster) -> Option<u64> {
    let Some(peer) = &cluster.peer else {
        return Some(0);
    };
    if failover.order.is_empty() {
        return Some(peer.round_trip().map_or(u64::MAX, micros));
    }
    let index = failover.order.iter().position(|it| *it == peer.name)?;
    Some(index as u64 + 1)
}

impl Cluster {
    fn readiness_for(&self, draw: Micros) -> Readiness {
        if self.recovered_at != 0 && draw < self.recovered_at.saturating_sub(now()) {
            return Readiness::Recovering;
        }
        self.readiness
    }

    fn recovered_at_if(&self, next: Readiness) -> Micros {
        match (self.readiness, next) {
            (Readiness::Serving | Readiness::Unknown, Readiness::Serving) => self.recovered_at,
            (_, Readiness::Serving) => now() + RECOVERY,
            _ => 0,
        }
    }
}

impl Readiness {
    fn of(serving: u32, is_drained: bool) -> Self {
        match (serving, is_drained) {
            (0, _) => Self::NoEndpoints,
            (_, true) => Self::Drained,
            (_, false) => Self::Serving,
        }
    }

    fn of_peer(view: &PeerView, failover: &Failover, is_drained: bool) -> Self {
        match view.link {
            Link::Unknown if is_drained => Self::Drained,
            Link::Unknown => Self::Unknown,
            Link::Down(_) => Self::LinkDown,
            Link::Up => {
                let service = view.health.services.get(&failover.service);
                let serving = service.map_or(0, |it| it.serving);
                Self::of(serving, is_drained || view.health.is_drained)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cluster_that_was_out_returns_gradually() {
        let cluster = |readiness, recovered_at| Cluster {
            name: "east".into(),
            peer: None,
            tag: 0,
            weight: 0,
            readiness,
            recovered_at,
        };
        let recovers = |before| cluster(before, 0).recovered_at_if(Readiness::Serving) != 0;
        assert!(!recovers(Readiness::Serving) && !recovers(Readiness::Unknown));
        assert!(recovers(Readiness::Drained) && recovers(Readiness::LinkDown));

        let halfway = cluster(Readiness::Serving, now() + RECOVERY / 2);
        assert_eq!(halfway.readiness_for(0), Readiness::Recovering);
        assert_eq!(halfway.readiness_for(RECOVERY / 2), Readiness::Serving);
        assert_eq!(halfway.recovered_at_if(Readiness::NoEndpoints), 0);
    }
}
