//! KongUpstreamPolicy.

use std::sync::Arc;

use tombolo_api::core::Service;
use tombolo_api::gateway::ParentRef;
use tombolo_api::kong::{self as api, HashInput, ServiceFacade, UpstreamPolicy};
use tombolo_api::status::condition::{ACCEPTED, PROGRAMMED};
use tombolo_api::status::{Body, Condition, MAX_ANCESTORS, Relation};
use tombolo_api::{Kind, Map, Meta, ObjectRef, Record, Str, keys, syntax};
use tombolo_model::Backend;
use tombolo_model::balancing::{
    ActiveCheck, Algorithm, Balancing, CheckKind, Cookie, HashOn, Healthy, PassiveCheck, Unhealthy,
};

use crate::engine::{Context, Topic};
use crate::fault::{Fault, unless};
use crate::references::{missing, object_ref, origin};
use crate::upstream::is_our_facade;

/// The policy that the annotations of `owner` name. Where it is missing or invalid, the defaults
/// apply.
pub(crate) fn named_by(
    cx: &mut Context<'_>,
    owner: &ObjectRef,
    annotations: &Map,
) -> Option<Arc<Balancing>> {
    let id = owner.sibling(
        Kind::KongUpstreamPolicy,
        annotations.get(keys::KONG_UPSTREAM_POLICY)?,
    );
    let Some(policy) = cx
        .get::<UpstreamPolicy>(&id)
        .filter(|policy| !policy.meta.deleting)
    else {
        let fault = missing(cx, &id, "UpstreamPolicyNotFound");
        let field = format_args!("metadata.annotations.{}", keys::KONG_UPSTREAM_POLICY);
        cx.fault(owner, with_defaults(fault).at(field));
        return None;
    };
    convert(policy).ok().map(Arc::new)
}

fn with_defaults(fault: Fault) -> Fault {
    fault.map_message(|why| format!("{why}; the defaults apply"))
}

/// If the Services of a rule disagree on their policy, has them all served without one, and returns
/// them.
pub(crate) fn settle_disputes(cx: &mut Context<'_>, backends: &mut [Backend]) -> Vec<ObjectRef> {
    if backends.len() < 2 {
        return Vec::new();
    }
    let services: Vec<_> = backends
        .iter()
        .map(|backend| backend.upstream.as_ref().map(|id| object_ref(&id.service)))
        .collect();
    let mut policy = |service: &Option<ObjectRef>| {
        let service = cx.get::<Service>(service.as_ref()?)?;
        Some((
            &service.meta.id.namespace,
            service.annotations.get(keys::KONG_UPSTREAM_POLICY)?,
        ))
    };
    let policies: Vec<_> = services.iter().map(&mut policy).collect();
    if policies.iter().all(|policy| *policy == policies[0]) {
        return Vec::new();
    }
    for (backend, policy) in backends.iter_mut().zip(&policies) {
        for upstream in backend.upstream.iter_mut() {
            upstream.without_balancing = policy.is_some();
        }
    }
    services.into_iter().flatten().collect()
}

pub(crate) fn status(cx: &mut Context<'_>, id: &ObjectRef) {
    let Some(policy) = cx
        .get::<UpstreamPolicy>(id)
        .filter(|policy| !policy.meta.deleting)
    else {
        return;
    };
    let converted = convert(policy);
    let invalid = converted.as_ref().err().cloned().map(with_defaults);
    let mut ancestors: Vec<&Meta> = cx
        .all::<Service>(Topic::Naming(id.clone()))
        .map(|service| &service.meta)
        .collect();
    let facades = cx.all::<ServiceFacade>(Topic::Naming(id.clone()));
    ancestors.extend(
        facades
            .filter(|facade| is_our_facade(cx, facade))
            .map(|facade| &facade.meta),
    );
    ancestors.sort_by_key(|meta| (meta.created, &meta.id));

    let mut relations = Vec::new();
    for Meta { id: ancestor, .. } in ancestors.into_iter().take(MAX_ANCESTORS) {
        let conflict = cx.members(Topic::DisputesOver(ancestor.clone())).next().map(|route| {
            Fault::new(
                "Conflicted",
                format!("a rule of {route} also has a backend without this policy; that rule uses the defaults"),
            )
        });
        let rejection = invalid.as_ref().or(conflict.as_ref());
        let programmed = match rejection {
            None => converted
                .as_ref()
                .ok()
                .and_then(|policy| idle(cx, ancestor, policy))
                .map_or_else(
                    || Condition::ok(PROGRAMMED, "The policy is in force"),
                    |why| Condition::new(PROGRAMMED, false, "Pending", why),
                ),
            Some(_) => Condition::new(PROGRAMMED, false, "Pending", "The policy is not accepted"),
        };
        let mut to = ParentRef::to(ancestor);
        if ancestor.kind == Kind::Service {
            to.group = "core".into();
        }
        let controller = cx
            .config
            .controller_names
            .first()
            .cloned()
            .unwrap_or_default();
        relations.push(Relation {
            to,
            controller,
            conditions: vec![
                unless(rejection, ACCEPTED, "The policy is valid"),
                programmed,
            ],
        });
    }
    if !relations.is_empty() {
        cx.set_status(&policy.meta, Body::Policy(relations));
    } else if let Some(fault) = invalid {
        cx.error(id, fault.reason, "", &fault);
    }
}

/// Why the data plane does not run the policy that this Service or facade names.
fn idle(cx: &mut Context<'_>, id: &ObjectRef, policy: &Balancing) -> Option<&'static str> {
    let facades = cx.all::<ServiceFacade>(Topic::FacadesOf(id.clone()));
    let heirs =
        facades.filter(|facade| !facade.annotations.contains_key(keys::KONG_UPSTREAM_POLICY));
    let users = heirs.map(|facade| &facade.meta.id).chain([id]);
    let used: Vec<_> = users
        .filter(|id| cx.count(Topic::RoutesTo((*id).clone())) > 0)
        .collect();
    if used.is_empty() {
        return Some("No served route uses it");
    }
    let report = cx
        .config
        .kong
        .as_ref()
        .and_then(|_| cx.observed().kong.as_ref())?;
    let is_taken = used.iter().any(|id| {
        report
            .policies
            .get(&origin(id))
            .is_some_and(|taken| **taken == *policy)
    });
    (!is_taken).then_some("Kong has not taken it")
}

/// Also refuses what the CRD lets through but Kong would not.
fn convert(policy: &Record<UpstreamPolicy>) -> Result<Balancing, Fault> {
    let hash_on = policy.hash_on.as_ref().and_then(hash);
    let hash_fallback = policy.hash_on_fallback.as_ref().and_then(hash);
    if hash_fallback.is_some() && (hash_on.is_none() || hash_on == hash_fallback) {
        return Err(invalid("needs a hashOn that differs from it").at("spec.hashOnFallback"));
    }
    let sticky_cookie = policy.sticky_sessions.as_ref().map(|s| Cookie {
        name: s.cookie.clone(),
        path: Some(s.cookie_path.clone()),
    });
    for input in [
        &hash_on,
        &hash_fallback,
        &sticky_cookie.clone().map(HashOn::Cookie),
    ]
    .into_iter()
    .flatten()
    {
        match input {
            HashOn::Header(name) | HashOn::Cookie(Cookie { name, .. })
                if !syntax::is_token(name) =>
            {
                return Err(invalid(format!(
                    "{name:?} is not a valid header or cookie name"
                )));
            }
            HashOn::Cookie(Cookie {
                path: Some(path), ..
            }) if !syntax::is_path_text(path) || path.contains(';') => {
                return Err(invalid(format!("{path:?} is not a valid cookie path")));
            }
            _ => {}
        }
    }
    let checks = policy.healthchecks.as_ref();
    let threshold = |percent: i64| u8::try_from(percent).ok().filter(|percent| *percent <= 100);
    let out_of_range = || invalid("must be from 0 to 100").at("spec.healthchecks.threshold");
    Ok(Balancing {
        origin: origin(&policy.meta.id),
        algorithm: policy.algorithm.map(|algorithm| match algorithm {
            api::Algorithm::RoundRobin => Algorithm::RoundRobin,
            api::Algorithm::ConsistentHashing => Algorithm::ConsistentHashing,
            api::Algorithm::LeastConnections => Algorithm::LeastConnections,
            api::Algorithm::Latency => Algorithm::Latency,
            api::Algorithm::StickySessions => Algorithm::StickySessions,
        }),
        slots: policy.slots,
        hash_on,
        hash_fallback,
        sticky_cookie,
        active: checks
            .and_then(|checks| checks.active.as_ref())
            .map(active)
            .transpose()?,
        passive: checks
            .and_then(|checks| checks.passive.as_ref())
            .map(passive)
            .transpose()?,
        threshold: checks
            .and_then(|checks| checks.threshold)
            .map(|percent| threshold(percent).ok_or_else(out_of_range))
            .transpose()?,
    })
}

fn invalid(message: impl Into<String>) -> Fault {
    Fault::new("Invalid", message)
}

fn hash(declared: &api::Hash) -> Option<HashOn> {
    let cookie = |name: Str| {
        HashOn::Cookie(Cookie {
            name,
            path: declared.cookie_path.clone(),
        })
    };
    match declared.input {
        Some(HashInput::Ip) => Some(HashOn::Ip),
        Some(HashInput::Consumer) => Some(HashOn::Consumer),
        Some(HashInput::Path) => Some(HashOn::Path),
        Some(HashInput::None) => None,
        None => (declared.header.clone().map(HashOn::Header))
            .or_else(|| declared.cookie.clone().map(cookie))
            .or_else(|| declared.query_arg.clone().map(HashOn::QueryArg))
            .or_else(|| declared.uri_capture.clone().map(HashOn::UriCapture)),
    }
}

fn active(check: &api::ActiveCheck) -> Result<ActiveCheck, Fault> {
    let is_valid = |(name, values): (&Str, &Vec<Str>)| {
        syntax::is_token(name) && values.iter().all(|value| syntax::is_header_value(value))
    };
    if !check.headers.iter().all(is_valid) {
        return Err(invalid("holds a name or value that HTTP does not allow")
            .at("spec.healthchecks.active.headers"));
    }
    if check
        .http_path
        .as_ref()
        .is_some_and(|path| !syntax::is_path_text(&path.replace('?', "")))
    {
        return Err(invalid("has a character that a URL must percent-encode")
            .at("spec.healthchecks.active.httpPath"));
    }
    Ok(ActiveCheck {
        kind: check.kind.map(check_kind),
        timeout: check.timeout,
        concurrency: check.concurrency,
        http_path: check.http_path.clone(),
        https_sni: check.https_sni.clone(),
        https_verify_certificate: check.https_verify_certificate,
        headers: check.headers.clone(),
        healthy: healthy(&check.healthy)?,
        unhealthy: unhealthy(&check.unhealthy)?,
    })
}

fn passive(check: &api::PassiveCheck) -> Result<PassiveCheck, Fault> {
    Ok(PassiveCheck {
        kind: check.kind.map(check_kind),
        healthy: healthy(&check.healthy)?,
        unhealthy: unhealthy(&check.unhealthy)?,
    })
}

fn check_kind(kind: api::CheckKind) -> CheckKind {
    match kind {
        api::CheckKind::Http => CheckKind::Http,
        api::CheckKind::Https => CheckKind::Https,
        api::CheckKind::Tcp => CheckKind::Tcp,
        api::CheckKind::Grpc => CheckKind::Grpc,
        api::CheckKind::Grpcs => CheckKind::Grpcs,
    }
}

fn healthy(limits: &api::Healthy) -> Result<Healthy, Fault> {
    Ok(Healthy {
        interval: limits.interval,
        successes: count(limits.successes)?,
        http_statuses: limits.http_statuses.clone(),
    })
}

fn unhealthy(limits: &api::Unhealthy) -> Result<Unhealthy, Fault> {
    Ok(Unhealthy {
        interval: limits.interval,
        http_failures: count(limits.http_failures)?,
        tcp_failures: count(limits.tcp_failures)?,
        timeouts: count(limits.timeouts)?,
        http_statuses: limits.http_statuses.clone(),
    })
}

fn count(limit: Option<u32>) -> Result<Option<u8>, Fault> {
    limit
        .map(|limit| {
            limit.try_into().map_err(|_| {
                invalid(format!("the count {limit} is above 255")).at("spec.healthchecks")
            })
        })
        .transpose()
}
