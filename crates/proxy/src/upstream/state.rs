//! What the process keeps of one upstream, from one Model to the next.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use tombolo_model::{Endpoint, Upstream, UpstreamId};

use super::balancer::Balancer;
use super::hash::hash;
use super::retry_budget::RetryBudget;
use crate::metrics::Responses;
use crate::net::Holder;

/// Routes point here, so a change of endpoints touches no route.
pub struct UpstreamState {
    pub id: UpstreamId,
    /// A hash of the id that every replica agrees on.
    pub seed: u64,
    pub responses: Responses,
    pub(super) sockets: Holder,
    pub(super) retry_budget: RetryBudget,
    balancer: ArcSwap<Balancer>,
    /// Whose turn it is among the endpoints.
    pub(super) turn: AtomicUsize,
}

impl UpstreamState {
    pub(super) fn new(id: &UpstreamId) -> Self {
        Self {
            id: id.clone(),
            seed: hash(id.to_string().as_bytes()),
            responses: Responses::default(),
            sockets: Holder::default(),
            retry_budget: RetryBudget::default(),
            balancer: ArcSwap::default(),
            // So that replicas do not all start with the same endpoint.
            turn: AtomicUsize::new(rand::random::<u16>().into()),
        }
    }

    /// The current version, for a use that does not wait.
    pub fn balancer(&self) -> Guard<Arc<Balancer>> {
        self.balancer.load()
    }

    pub fn has_endpoints(&self) -> bool {
        self.balancer().endpoint_states().next().is_some()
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
    }
}
