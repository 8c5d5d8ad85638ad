//! A route's rules.

use tombolo_api::gateway::{self as api, Route};
use tombolo_api::{Kind, Map, ObjectRef, Record, Str, keys, syntax};
use tombolo_model::{Attached, Backend, Feature, PatternBudget, Policy, Rule};

use super::filters::{self, RuleError};
use super::{backends, matches, persistence};
use crate::annotations::ParsedAnnotations;
use crate::engine::Context;
use crate::fault::Fault;
use crate::foreign::Closures;
use crate::gateway::parent::Section;
use crate::kong::plugins;
use crate::policy::attachment::{self, Policies};
use crate::policy::external;
use crate::references::object_ref;
use crate::upstream::BackendService;
use crate::upstream_policy;

#[derive(Default)]
pub(super) struct Translated {
    pub rules: Vec<Rule>,
    /// One for each rule that cannot be served as written.
    pub dropped: Vec<Fault>,
    /// Whether one of those was to keep some requests out.
    pub has_dropped_guard: bool,
    pub unresolved: Vec<Fault>,
    /// The Services that share a rule with one that has another upstream policy.
    pub disputed: Vec<ObjectRef>,
}

/// Each rule's policy starts as that of the route's annotations.
pub(super) fn translate(
    cx: &mut Context<'_>,
    route: &Record<Route>,
    listeners: &[&Section],
    annotations: &ParsedAnnotations,
) -> Translated {
    let id = &route.meta.id;
    let data_plane = cx.config.data_plane();
    let mut out = Translated::default();
    let mut budget = PatternBudget::default();
    let names: Vec<_> = route.rules.iter().flat_map(|rule| &rule.name).collect();
    let closures = Closures::of(cx, id, &names);
    let policies = Policies::of(cx, id, &names);
    for (index, declared) in route.rules.iter().enumerate() {
        let field = format!("spec.rules[{index}]");
        let closure = closures.on(declared.name.as_ref());
        if let Some(fault) = closure.map(|it| it.clone().with_reason("UnsupportedValue"))
            && !out.unresolved.contains(&fault)
        {
            out.unresolved.push(fault);
        }
        let attached = attachment::merge(listeners, policies.on(declared.name.as_ref()));
        let has_guard = closure.is_some() || attached.iter().any(|it| it.policy.restricts_access());
        let matches =
            match matches::translate(id.kind, &declared.matches, &field, data_plane, &mut budget) {
                Ok(matches) => matches,
                Err(mut fault) => {
                    // What the rule was to guard must not fall through to a wider one.
                    if has_guard || is_guarded(cx, id, declared, annotations) {
                        fault.message +=
                            "; the rule may restrict access, so all that it could match gets 500";
                        out.rules.push(Rule {
                            index: index as u32,
                            name: declared.name.clone(),
                            matches: matches::widened(&declared.matches, data_plane, &mut budget),
                            failure: Some(fault.to_string().into()),
                            ..Rule::default()
                        });
                        out.has_dropped_guard = true;
                    }
                    out.dropped.push(fault);
                    continue;
                }
            };
        let mut draft = Draft {
            route: id,
            field,
            policy: Policy {
                attached,
                ..annotations.policy.clone()
            },
            backends: Vec::new(),
        };
        let filled = draft.fill(cx, declared, &mut out).and_then(|()| {
            plugins::add_inherited(
                cx,
                id,
                &mut draft.policy,
                &draft.backends,
                &annotations.global_plugins,
            )
            .map_err(|fault| RuleError::Unresolved(fault.at(&draft.field)))
        });
        let mut rule = Rule {
            index: index as u32,
            name: declared.name.clone(),
            matches,
            backends: draft.backends,
            failure: closure.map(|fault| Str::from(&fault.message)),
            ..Rule::default()
        };
        draft.policy.retry = persistence::retry(cx, id, declared, &draft.field);
        draft.policy.session = persistence::session(cx, id, declared, &rule, &draft.field);
        rule.policy = draft.policy.shared();
        // A rule whose matches are known keeps them, so that its requests fail and reach no other
        // rule.
        if let Err(error) = filled.and_then(|()| check_support(cx, &rule, &draft.field)) {
            let (list, fault) = match error {
                RuleError::Invalid(fault) => {
                    out.has_dropped_guard |= has_guard || is_guarded(cx, id, declared, annotations);
                    (&mut out.dropped, fault)
                }
                RuleError::Unresolved(fault) => (&mut out.unresolved, fault),
            };
            rule.failure = Some(fault.to_string().into());
            list.push(fault);
        }
        out.rules.push(rule);
    }
    out
}

/// Whether the rule as written may keep some requests out: by its route's annotations, by a filter,
/// or by its backends' plugins.
fn is_guarded(
    cx: &mut Context<'_>,
    route: &ObjectRef,
    declared: &api::Rule,
    annotations: &ParsedAnnotations,
) -> bool {
    let of_backends = declared
        .backend_refs
        .iter()
        .flat_map(|it| it.filters.iter());
    let has_plugins = |reference| {
        let upstream = backends::resolve(cx, route, reference).ok()?;
        let service = BackendService::find(cx, &object_ref(&upstream.service))?;
        service.annotations().remove(keys::KONG_PLUGINS)
    };
    annotations.restrict_access()
        || declared
            .filters
            .iter()
            .chain(of_backends)
            .any(filters::may_guard)
        || declared.backend_refs.iter().find_map(has_plugins).is_some()
}

/// What a rule does, as far as that has been read.
struct Draft<'a> {
    route: &'a ObjectRef,
    field: String,
    policy: Policy,
    backends: Vec<Backend>,
}

impl Draft<'_> {
    fn fill(
        &mut self,
        cx: &mut Context<'_>,
        declared: &api::Rule,
        out: &mut Translated,
    ) -> Result<(), RuleError> {
        let Self {
            route,
            field,
            policy,
            backends,
        } = self;
        for (at, filter) in declared.filters.iter().enumerate() {
            if let Some(auth) = &filter.external_auth {
                let guard = external::of_filter(cx, route, auth, &format!("{field}.filters[{at}]"));
                policy
                    .attached
                    .push(Attached::everywhere(guard.map_err(RuleError::Unresolved)?));
            }
        }
        let filters = filters::translate(cx, route, &declared.filters, field, &mut out.unresolved)?;
        policy.filters.splice(..0, filters);
        backends.reserve_exact(declared.backend_refs.len());
        for (at, reference) in declared.backend_refs.iter().enumerate() {
            let field = format!("{field}.backendRefs[{at}]");
            if reference
                .filters
                .iter()
                .any(|it| it.external_auth.is_some())
            {
                return Err(RuleError::invalid(
                    field,
                    "ExternalAuth must be a filter of the rule, and not of one backend",
                ));
            }
            let resolved = backends::resolve(cx, route, reference);
            if let Some(fault) = backends::fault(cx, &resolved) {
                out.unresolved.push(fault.at(&field));
            }
            backends.push(Backend {
                weight: reference.weight.unwrap_or(1),
                upstream: resolved.ok(),
                filters: filters::translate(
                    cx,
                    route,
                    &reference.filters,
                    &field,
                    &mut out.unresolved,
                )?,
            });
        }
        if route.kind == Kind::HttpRoute {
            out.disputed
                .extend(upstream_policy::settle_disputes(cx, backends));
        }
        if let Some(timeouts) = &declared.timeouts {
            let invalid = || RuleError::invalid(format_args!("{field}.timeouts"), "not a duration");
            let parse = |text: &Str| syntax::parse_duration(text).ok_or_else(invalid);
            policy.timeouts.request = timeouts.request.as_ref().map(parse).transpose()?;
            policy.timeouts.attempt = timeouts.backend_request.as_ref().map(parse).transpose()?;
        }
        Ok(())
    }
}

/// Refuses a rule that the data plane could match but not carry out.
fn check_support(cx: &mut Context<'_>, rule: &Rule, field: &str) -> Result<(), RuleError> {
    let mut features = Feature::of_rule(rule);
    if has_mixed_services(cx, &rule.backends) {
        features.push(Feature::MixedServices);
    }
    let supported = cx.config.data_plane().supports_all(&features);
    supported.map_err(|why| RuleError::invalid(field, why))
}

/// Upstream policies that differ have a remedy of their own, and do not count.
fn has_mixed_services(cx: &mut Context<'_>, backends: &[Backend]) -> bool {
    if backends.len() < 2 {
        return false;
    }
    let mut all: Vec<Map> = Vec::new();
    for id in backends.iter().filter_map(|it| it.upstream.as_ref()) {
        if let Some(service) = BackendService::find(cx, &object_ref(&id.service)) {
            let mut annotations = service.annotations();
            annotations.remove(keys::KONG_UPSTREAM_POLICY);
            all.push(annotations);
        }
    }
    all.windows(2).any(|pair| pair[0] != pair[1])
}
