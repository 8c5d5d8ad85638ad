//! What the process keeps of one upstream, from one Model to the next.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption, Guard};
use tombolo_model::{Endpoint, Upstream, UpstreamId};

use super::balancer::Balancer;
use super::hash::hash;
use super::peers::{Membership, Sharing};
use super::retry_budget::RetryBudget;
use crate::metrics::{Meter, Responses};
use crate::net::Holder;

/// Routes point here, so a change of endpoints touches no route.
pub struct UpstreamState {
    pub id: UpstreamId,
    /// A hash of the id that every replica agrees on.
    pub seed: u64,
    pub responses: Responses,
    /// For the requests that peers send it, which have no route here.
    pub from_peers: Meter,
    pub(super) sockets: Holder,
    pub(super) retry_budget: RetryBudget,
    balancer: ArcSwap<Balancer>,
    sharing: ArcSwapOption<Sharing>,
    /// Whether `sharing` is set, which every request asks.
    is_shared: AtomicBool,
    /// Whether the upstream has balancing or options of its own, which every request asks three times.
    has_settings: AtomicBool,
    /// Whose turn it is among the endpoints.
    pub(super) turn: AtomicUsize,
}

impl UpstreamState {
    pub(super) fn new(id: &UpstreamId) -> Self {
        Self {
            id: id.clone(),
            seed: hash(id.to_string().as_bytes()),
            responses: Responses::default(),
            from_peers: Meter::default(),
            sockets: Holder::default(),
            retry_budget: RetryBudget::default(),
            balancer: ArcSwap::default(),
            sharing: ArcSwapOption::empty(),
            is_shared: AtomicBool::new(false),
            has_settings: AtomicBool::new(false),
            // So that replicas do not all start with the same endpoint.
            turn: AtomicUsize::new(rand::random::<u16>().into()),
        }
    }

    /// The current version, for a use that does not wait.
    pub fn balancer(&self) -> Guard<Arc<Balancer>> {
        self.balancer.load()
    }

    /// As [`Self::balancer`], for one who reads only its balancing or its options. Most have neither.
    #[inline]
    pub fn configured_balancer(&self) -> Option<Guard<Arc<Balancer>>> {
        self.has_settings.load(Relaxed).then(|| self.balancer())
    }

    /// A peer's count too.
    pub fn has_endpoints(&self) -> bool {
        self.balancer().endpoint_states().next().is_some()
            || self.sharing().is_some_and(|it| it.has_serving_peer())
    }

    /// Whether a sticky session is on this upstream, here or in a peer.
    pub fn has_session(&self, token: u64) -> bool {
        let balancer = self.balancer();
        match self.sharing() {
            Some(sharing) => sharing.has_session(&balancer, token),
            None => balancer.session(token).is_some(),
        }
    }

    /// A number that changes as requests and tunnels go to its own endpoints.
    pub(super) fn uses(&self) -> u64 {
        self.turn.load(Relaxed) as u64
    }

    pub(super) fn is_shared(&self) -> bool {
        self.is_shared.load(Relaxed)
    }

    #[inline]
    pub fn sharing(&self) -> Option<Arc<Sharing>> {
        if !self.is_shared() {
            return None;
        }
        self.sharing.load_full()
    }

    /// Ranks its clusters by their health as of now. With no `membership` it is no longer shared.
    pub fn share(&self, membership: Option<&Membership>) {
        let last = self.sharing();
        let next = membership.and_then(|it| Sharing::new(&self.balancer(), it, last.as_deref()));
        let is_shared = next.is_some();
        self.sharing.store(next.map(Arc::new));
        self.is_shared.store(is_shared, Relaxed);
    }

    /// The current version, to hold across a wait. A thread has only a few cheap guards.
    pub(super) fn owned_balancer(&self) -> Arc<Balancer> {
        self.balancer.load_full()
    }

    pub(super) fn rebuild(
        &self,
        upstream: &Arc<Upstream>,
        endpoints: &[Endpoint],
        cool_down: Duration,
    ) {
        let next = self.balancer().next(upstream, endpoints, cool_down);
        self.balancer.store(Arc::new(next));
        let has_settings = upstream.balancing.is_some() || upstream.options.is_some();
        self.has_settings.store(has_settings, Relaxed);
    }
}
