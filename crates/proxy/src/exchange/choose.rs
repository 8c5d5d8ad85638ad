//! The third phase: which of the rule's backends gets the request. Its own filters may still answer
//! in its place.

use super::route::MatchedRule;
use super::state::Exchange;
use crate::message::{Reason, Reply};
use crate::policy::{Filters, session};
use crate::upstream::{Affinity, HashInput, UpstreamState};

pub(super) struct Destination<'r> {
    pub upstream: &'r UpstreamState,
    pub affinity: Affinity,
    /// The rule's, and then the backend's.
    filters: [Option<&'r Filters>; 2],
}

impl<'r> Destination<'r> {
    pub fn filters(&self) -> impl DoubleEndedIterator<Item = &'r Filters> {
        self.filters.iter().flatten().copied()
    }
}

pub(super) fn choose<'r>(
    exchange: &mut Exchange,
    rule: &'r MatchedRule,
) -> Result<Destination<'r>, Reply> {
    let request = &exchange.request;
    let matcher = rule.candidate.path();
    let input = HashInput {
        client: request.facts.sender,
        request: Some((request, matcher)),
        session: rule
            .session()
            .and_then(|it| session::presented(it, request)),
    };
    let (backend, affinity) = rule.plan().choose(&input)?;
    let upstream = backend.upstream.as_ref().ok_or(Reason::InvalidBackend)?;
    if let Some(filters) = &backend.filters {
        filters.enter(request, &mut exchange.response_filters)?;
        filters.redirect(request, matcher)?;
    }
    Ok(Destination {
        upstream,
        affinity,
        filters: [rule.policy().filters.as_deref(), backend.filters.as_deref()],
    })
}
