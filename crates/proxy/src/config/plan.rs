//! Routes with their policies compiled and their upstreams looked up, and the choice among a rule's
//! backends.

use std::net::IpAddr;
use std::sync::Arc;

use tombolo_model::matching::Candidate;
use tombolo_model::{Route, Rule, UpstreamId};

use crate::message::Reason;
use crate::metrics::Meter;
use crate::policy::{Filters, Policies, RulePolicy};
use crate::upstream::{Affinity, HashInput, Spread, UpstreamState, Upstreams, weighted_draw};

/// Has a plan for each of the route's rules, in the same order.
pub struct RoutePlan(Box<[RulePlan]>);

pub struct RulePlan {
    pub policy: Option<Box<RulePolicy>>,
    /// Those that have weight, or may still have sessions.
    backends: Box<[BackendPlan]>,
    total_weight: u64,
    spread: Spread,
    /// For the requests that get no backend.
    unserved: Meter,
    /// Those of a canary and of a stand-in, where annotations name either.
    others: Option<Box<[Meter; 2]>>,
}

/// Where a rule has sent a request.
#[derive(Clone, Copy, PartialEq)]
pub enum Chosen {
    Nothing,
    /// By its position in the plan.
    Backend(u16),
    Canary,
    StandIn,
}

pub struct BackendPlan {
    weight: u32,
    pub chosen: Chosen,
    meter: Meter,
    pub upstream: Option<Arc<UpstreamState>>,
    pub filters: Option<Arc<Filters>>,
}

impl RoutePlan {
    pub fn new(route: &Route, upstreams: &mut Upstreams, policies: &mut Policies) -> Self {
        Self(
            route
                .rules
                .iter()
                .map(|rule| RulePlan::new(rule, upstreams, policies))
                .collect(),
        )
    }

    pub fn rule(&self, position: usize) -> &RulePlan {
        &self.0[position]
    }
}

impl RulePlan {
    fn new(rule: &Rule, upstreams: &mut Upstreams, policies: &mut Policies) -> Self {
        let policy = rule.policy();
        let has_sessions = policy.session.is_some()
            || policy.attached.iter().any(|it| it.policy.session.is_some());
        let has_weight = rule.backends.iter().any(|backend| backend.weight > 0);
        let backends = rule
            .backends
            .iter()
            .filter(|backend| backend.weight > 0 || (has_sessions && has_weight))
            .zip(0..)
            .map(|(backend, position)| BackendPlan {
                chosen: Chosen::Backend(position),
                meter: Meter::default(),
                weight: backend.weight,
                upstream: backend.upstream.as_ref().map(|id| upstreams.state(id)),
                filters: Filters::new(&backend.filters, upstreams),
            });
        let backends: Box<[_]> = backends.collect();
        let has_others = (policy.nginx.as_ref())
            .is_some_and(|it| it.canary.is_some() || it.settings.errors.stand_in.is_some());
        Self {
            unserved: Meter::default(),
            others: has_others.then(Box::default),
            policy: rule
                .policy
                .as_ref()
                .map(|policy| Box::new(RulePolicy::new(policy, upstreams, policies))),
            total_weight: backends
                .iter()
                .map(|backend| u64::from(backend.weight))
                .sum(),
            backends,
            spread: Spread::default(),
        }
    }

    pub fn of(candidate: &Candidate<RoutePlan>) -> &Self {
        candidate.entry().data.rule(candidate.rule_position())
    }

    pub fn meter(&self, chosen: Chosen) -> &Meter {
        match (chosen, self.others.as_deref()) {
            (Chosen::Backend(at), _) => &self.backends[usize::from(at)].meter,
            (Chosen::Canary, Some([canary, _])) => canary,
            (Chosen::StandIn, Some([_, stand_in])) => stand_in,
            _ => &self.unserved,
        }
    }

    pub fn upstream(&self, chosen: Chosen) -> Option<&UpstreamId> {
        let location = || Some(&self.policy.as_ref()?.nginx.as_ref()?.declared);
        match chosen {
            Chosen::Nothing => None,
            Chosen::Backend(at) => Some(&self.backends[usize::from(at)].upstream.as_ref()?.id),
            Chosen::Canary => Some(&location()?.canary.as_ref()?.upstream),
            Chosen::StandIn => location()?.settings.errors.stand_in.as_ref(),
        }
    }

    /// The backend for a request, and what ties the request to one of its endpoints.
    pub fn choose(&self, input: &HashInput) -> Result<(&BackendPlan, Affinity), Reason> {
        // The Services of one rule nearly always agree on their balancing, so any can read the request.
        let first = self
            .backends
            .iter()
            .find_map(|backend| backend.upstream.as_ref());
        let mut affinity = first
            .map(|upstream| Affinity::of(upstream, input))
            .unwrap_or_default();
        if let [only] = &self.backends[..] {
            return Ok((only, affinity));
        }
        let backend = self
            .by_affinity(&affinity)
            .or_else(|| self.by_weight())
            .ok_or(Reason::InvalidBackend)?;
        if let (Some(first), Some(chosen)) = (first, &backend.upstream)
            && chosen.balancer().upstream.balancing != first.balancer().upstream.balancing
        {
            affinity = Affinity::of(chosen, input);
        }
        Ok((backend, affinity))
    }

    /// The upstream for a TLS, TCP or UDP connection.
    pub fn choose_for_stream(
        &self,
        client: IpAddr,
    ) -> Result<(Arc<UpstreamState>, Affinity, &Meter), Reason> {
        let (backend, affinity) = self.choose(&HashInput {
            client,
            request: None,
            session: None,
        })?;
        let upstream = backend.upstream.clone().ok_or(Reason::InvalidBackend)?;
        Ok((upstream, affinity, &backend.meter))
    }

    pub fn uses(&self, upstream: &Arc<UpstreamState>) -> bool {
        self.backends
            .iter()
            .flat_map(|backend| &backend.upstream)
            .any(|own| Arc::ptr_eq(own, upstream))
    }

    fn by_weight(&self) -> Option<&BackendPlan> {
        let point = self.spread.below(self.total_weight);
        let mut reached = 0;
        self.backends.iter().find(|backend| {
            reached += u64::from(backend.weight);
            point < reached
        })
    }

    fn by_affinity(&self, affinity: &Affinity) -> Option<&BackendPlan> {
        if let Some(token) = affinity.session {
            let holds = |upstream: &Arc<UpstreamState>| upstream.has_session(token);
            return self
                .backends
                .iter()
                .find(|backend| backend.upstream.as_ref().is_some_and(holds));
        }
        // Weighted rendezvous hashing: a change of weights moves only the keys that it must.
        let key = affinity.key?;
        let score = |backend: &BackendPlan| {
            let seed = backend.upstream.as_ref().map_or(0, |it| it.seed);
            weighted_draw(key ^ seed, backend.weight)
        };
        self.backends
            .iter()
            .max_by(|a, b| score(a).total_cmp(&score(b)))
    }
}
