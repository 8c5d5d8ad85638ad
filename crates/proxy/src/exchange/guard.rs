//! The second phase: what may end a request before it has a backend. That is the rule's guards, and
//! then those of its filters that answer.

use super::route::MatchedRule;
use super::state::Exchange;
use crate::message::{Reason, Reply};

pub(super) async fn guard(exchange: &mut Exchange, rule: &MatchedRule) -> Result<(), Reply> {
    if let Some(why) = &rule.candidate.rule().failure {
        return Err(Reason::FailedClosed.with(why).into());
    }
    let Some(policy) = &rule.plan().policy else {
        return Ok(());
    };
    policy.check_guards(&mut exchange.request).await?;
    if let Some(filters) = &policy.filters {
        filters.enter(
            &exchange.request,
            rule.candidate.path(),
            &mut exchange.response_filters,
        )?;
    }
    Ok(())
}
