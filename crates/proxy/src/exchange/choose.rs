//! The third phase: which of the rule's backends gets the request. Its own filters may still answer
//! in its place.

use super::route::MatchedRule;
use super::state::Exchange;
use crate::message::{Reason, Reply, Request};
use crate::policy::nginx::{Location, State};
use crate::policy::{Filters, session};
use crate::upstream::{Affinity, HashInput, UpstreamState};

pub(super) struct Destination<'r> {
    pub upstream: &'r UpstreamState,
    pub affinity: Affinity,
    /// The rule's, and then the backend's.
    filters: [Option<&'r Filters>; 2],
    /// Set where annotations have a say in the call.
    pub located: Option<(&'r Location, &'r State)>,
}

impl<'r> Destination<'r> {
    /// One that is not among the rule's backends.
    pub fn other(upstream: &'r UpstreamState, rule: &'r MatchedRule, request: &Request) -> Self {
        Self {
            upstream,
            affinity: Affinity::of(upstream, &hash_input(rule, request)),
            filters: [rule.policy().filters.as_deref(), None],
            located: None,
        }
    }

    pub fn filters(&self) -> impl DoubleEndedIterator<Item = &'r Filters> {
        self.filters.iter().flatten().copied()
    }
}

pub(super) fn choose<'r>(
    exchange: &mut Exchange,
    rule: &'r MatchedRule,
) -> Result<Destination<'r>, Reply> {
    let request = &exchange.request;

    let (backend, affinity) = rule.plan().choose(&hash_input(rule, request))?;
    let upstream = backend.upstream.as_ref().ok_or(Reason::InvalidBackend)?;
    exchange.log.chosen = backend.chosen;
    if let Some(filters) = &backend.filters {
        filters.enter(request, &mut exchange.response_filters)?;
        filters.redirect(request, rule.candidate.path())?;
    }
    Ok(Destination {
        upstream,
        affinity,
        located: None,
        filters: [rule.policy().filters.as_deref(), backend.filters.as_deref()],
    })
}

#[inline(always)]
fn hash_input<'a>(rule: &'a MatchedRule, request: &'a Request) -> HashInput<'a> {
    HashInput {
        client: request.facts.sender,
        request: Some((request, rule.candidate.path())),
        session: rule
            .session()
            .and_then(|it| session::presented(it, request)),
    }
}
