//! A route's rules.

use tombolo_api::gateway::{self as api, Route};
use tombolo_api::{Kind, ObjectRef, Record, Str, syntax};
use tombolo_model::{Backend, PatternBudget, Rule};

use super::filters::{self, RuleError};
use super::{backends, matches};
use crate::engine::Context;
use crate::fault::Fault;
use crate::kong::limits;
use crate::upstream_policy;

#[derive(Default)]
pub(super) struct Translated {
    pub rules: Vec<Rule>,
    /// For each rule that cannot be served as written, its field and why.
    pub dropped: Vec<String>,
    pub unresolved: Vec<Fault>,
    /// The Services that share a rule with one that has another upstream policy.
    pub disputed: Vec<ObjectRef>,
}

pub(super) fn translate(cx: &mut Context<'_>, route: &Record<Route>) -> Translated {
    let mut out = Translated::default();
    let mut budget = PatternBudget::default();
    for (index, declared) in route.rules.iter().enumerate() {
        let field = format!("spec.rules[{index}]");
        let matches = matches::translate(route.meta.id.kind, &declared.matches, &mut budget);
        match matches.and_then(|matches| limits::matches(cx, &matches).map(|()| matches)) {
            Ok(matches) => {
                let mut rule = Rule {
                    index: index as u32,
                    name: declared.name.clone(),
                    matches,
                    ..Rule::default()
                };
                // A rule whose matches are known keeps them, so that its requests fail and reach no
                // other rule.
                rule.failure = match fill(cx, &route.meta.id, declared, &field, &mut rule, &mut out)
                {
                    Ok(()) => None,
                    Err(RuleError::Invalid(why)) => {
                        out.dropped.push(why.clone());
                        Some(why.into())
                    }
                    Err(RuleError::Unresolved(fault)) => {
                        out.unresolved.push(fault.clone());
                        Some(fault.message.into())
                    }
                };
                out.rules.push(rule);
            }
            Err(why) => out.dropped.push(format!("{field}.{why}")),
        }
    }
    out
}

fn fill(
    cx: &mut Context<'_>,
    route: &ObjectRef,
    declared: &api::Rule,
    field: &str,
    rule: &mut Rule,
    out: &mut Translated,
) -> Result<(), RuleError> {
    rule.filters = filters::translate(cx, route, &declared.filters, field, &mut out.unresolved)?;
    rule.backends.reserve_exact(declared.backend_refs.len());
    for (at, reference) in declared.backend_refs.iter().enumerate() {
        let field = format!("{field}.backendRefs[{at}]");
        let resolved = backends::resolve(cx, route, reference);
        let guard = resolved
            .as_ref()
            .ok()
            .and_then(|upstream| backends::guard(cx, upstream));
        out.unresolved.extend(
            resolved
                .as_ref()
                .err()
                .cloned()
                .or(guard)
                .map(|fault| fault.at(&field)),
        );
        let filters =
            filters::translate(cx, route, &reference.filters, &field, &mut out.unresolved)?;
        rule.backends.push(Backend {
            weight: reference.weight.unwrap_or(1),
            upstream: resolved.ok(),
            filters,
        });
    }
    if route.kind == Kind::HttpRoute {
        out.disputed
            .extend(upstream_policy::settle_disputes(cx, &mut rule.backends));
    }
    if let Some(timeouts) = &declared.timeouts {
        let parse = |text: &Option<Str>| {
            let invalid = || RuleError::Invalid(format!("{field}.timeouts: not a duration"));
            text.as_ref()
                .map(|text| syntax::parse_duration(text).ok_or_else(invalid))
                .transpose()
        };
        rule.request_timeout = parse(&timeouts.request)?;
        rule.backend_timeout = parse(&timeouts.backend_request)?;
    }
    limits::rule(cx, rule).map_err(|why| RuleError::Invalid(format!("{field}: {why}")))
}
