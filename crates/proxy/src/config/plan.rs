//! Routes with their filters compiled and their upstreams looked up, and the choice among a rule's
//! backends.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use http::HeaderMap;
use tombolo_model::matching::{Candidate, Request};
use tombolo_model::{ListenerId, Route, Rule};

use crate::http::Filters;
use crate::reason::{Failure, Reason};
use crate::snapshot::Snapshot;
use crate::upstream::{Affinity, Slot, Subject, Upstreams, mix};

/// Has a plan for each of the route's rules, in the same order.
pub struct RoutePlan(Box<[RulePlan]>);

pub struct RulePlan {
    pub filters: Option<Arc<Filters>>,
    /// Those that have weight.
    backends: Box<[BackendPlan]>,
    total_weight: u64,
    spread: Spread,
}

pub struct BackendPlan {
    weight: u32,
    pub upstream: Option<Arc<Slot>>,
    pub filters: Option<Arc<Filters>>,
}

impl RoutePlan {
    pub fn new(route: &Route, upstreams: &mut Upstreams) -> Self {
        Self(
            route
                .rules
                .iter()
                .map(|rule| RulePlan::new(rule, upstreams))
                .collect(),
        )
    }
}

impl RulePlan {
    fn new(rule: &Rule, upstreams: &mut Upstreams) -> Self {
        let backends = rule
            .backends
            .iter()
            .filter(|backend| backend.weight > 0)
            .map(|backend| BackendPlan {
                weight: backend.weight,
                upstream: backend.upstream.as_ref().map(|id| upstreams.slot(id)),
                filters: Filters::new(&backend.filters, upstreams),
            });
        let backends: Box<[_]> = backends.collect();
        Self {
            filters: Filters::new(&rule.policy().filters, upstreams),
            total_weight: backends
                .iter()
                .map(|backend| u64::from(backend.weight))
                .sum(),
            backends,
            spread: Spread::default(),
        }
    }

    pub fn of(candidate: &Candidate<RoutePlan>) -> &Self {
        &candidate.entry().data.0[candidate.rule_position()]
    }

    /// The backend for a request, and what ties the request to one of its endpoints.
    pub fn choose(&self, subject: &Subject) -> Result<(&BackendPlan, Affinity), Reason> {
        // The Services of one rule agree on their policy, so any of them can read the request.
        let first = self
            .backends
            .iter()
            .find_map(|backend| backend.upstream.as_ref());
        let affinity = first
            .map(|slot| Affinity::of(&slot.balancer(), subject))
            .unwrap_or_default();
        let backend = match &self.backends[..] {
            [] => None,
            [only] => Some(only),
            _ => self.by_affinity(&affinity).or_else(|| self.by_weight()),
        };
        Ok((backend.ok_or(Reason::InvalidBackend)?, affinity))
    }

    pub fn uses(&self, slot: &Arc<Slot>) -> bool {
        self.backends
            .iter()
            .flat_map(|backend| &backend.upstream)
            .any(|upstream| Arc::ptr_eq(upstream, slot))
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
            let holds = |slot: &Arc<Slot>| slot.balancer().session(token).is_some();
            return self
                .backends
                .iter()
                .find(|backend| backend.upstream.as_ref().is_some_and(holds));
        }
        // Weighted rendezvous hashing: a change of weights moves only the keys that it must.
        let key = affinity.key?;
        let score = |backend: &BackendPlan| {
            let draw = mix(key ^ backend.upstream.as_ref().map_or(0, |slot| slot.seed));
            f64::from(backend.weight) / -(((draw >> 11) as f64 + 0.5) / (1u64 << 53) as f64).ln()
        };
        self.backends
            .iter()
            .max_by(|a, b| score(a).total_cmp(&score(b)))
    }
}

/// Numbers that cover a range evenly over any stretch of calls, where random ones would clump.
pub struct Spread(AtomicU64);

impl Spread {
    pub fn below(&self, bound: u64) -> u64 {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        ((u128::from(self.0.fetch_add(GOLDEN_RATIO, Relaxed)) * u128::from(bound)) >> 64) as u64
    }
}

impl Default for Spread {
    fn default() -> Self {
        Self(AtomicU64::new(rand::random()))
    }
}

/// The rule that takes a TLS, TCP or UDP connection.
pub fn stream_rule<'s>(
    snapshot: &'s Snapshot,
    listener: &ListenerId,
    server_name: Option<&str>,
) -> Result<&'s Candidate<RoutePlan>, Failure> {
    let host = server_name.unwrap_or_default();
    let headers = &HeaderMap::new();
    let tls = server_name.is_some();
    let request = Request {
        host,
        path: "/",
        query: "",
        method: "",
        headers,
        tls,
        server_name,
    };
    let candidate = snapshot
        .router
        .find(listener, &request)
        .ok_or(Reason::NoRoute)?;
    candidate
        .rule()
        .failure
        .as_ref()
        .map_or(Ok(candidate), |why| Err(Reason::FailedClosed.with(why)))
}

/// The upstream for a TLS, TCP or UDP connection.
pub fn stream_upstream(
    rule: &Candidate<RoutePlan>,
    client: IpAddr,
) -> Result<(Arc<Slot>, Affinity), Failure> {
    let (backend, affinity) = RulePlan::of(rule).choose(&Subject {
        client,
        request: None,
        headers: &HeaderMap::new(),
    })?;
    Ok((
        backend.upstream.clone().ok_or(Reason::InvalidBackend)?,
        affinity,
    ))
}
