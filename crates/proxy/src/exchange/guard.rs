//! The second phase: what may end a request before it has a backend. That is the rule's checks, and
//! then a redirect.

use super::route::MatchedRule;
use super::state::Exchange;
use crate::message::{Reason, Reply};
use crate::policy::Visit;
use crate::policy::nginx::State;

pub(super) async fn guard(
    exchange: &mut Exchange,
    rule: &MatchedRule,
    mut state: Option<&mut State>,
) -> Result<(), Reply> {
    if let Some(why) = &rule.candidate.rule().failure {
        return Err(Reason::FailedClosed.with(why).into());
    }
    let Some(policy) = &rule.plan().policy else {
        return Ok(());
    };
    let filters = policy.filters.as_ref();
    if !policy.checks.are_none() {
        exchange.begin_guards_span();
        let Exchange {
            client,
            request,
            response_filters,
            ..
        } = exchange;
        let mut visit = Visit {
            request,
            response: response_filters,
            route: &rule.candidate.route().origin,
            service: rule.candidate.rule().services().next(),
            listener: rule.listener(),
            caller: &client.worker.caller,
            resources: &client.worker.resources,
        };
        // Boxed, so that a request with no checks does not carry their state.
        let outcome = Box::pin(policy.checks.run(
            &mut visit,
            filters,
            policy.nginx.as_deref().zip(state.as_deref_mut()),
        ))
        .await;
        exchange.end_guards_span(&outcome);
        outcome?;
        if state.is_some_and(|it| it.needs_new_match()) {
            return Ok(());
        }
    } else if let Some(filters) = filters {
        filters.enter(&exchange.request, &mut exchange.response_filters)?;
    }
    let request = &exchange.request;
    filters.map_or(Ok(()), |it| it.redirect(request, rule.candidate.path()))
}
