//! Kong's services, and the upstream that each has.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tombolo_model::balancing::{Balancing, HashOn};
use tombolo_model::{
    Backend, BackendProtocol, Listener, Origin, OriginKind, Protocol, Route, Rule, Upstream,
    UpstreamId, UpstreamOptions,
};

use super::{Builder, termination, tidy};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_TIMEOUT_MILLIS: u128 = (1 << 31) - 2;
const MAX_WEIGHT: u64 = 65_535;

/// Makes the service of a rule unless it exists, and returns its name.
pub(super) fn add(
    out: &mut Builder<'_>,
    route: &Route,
    rule: &Rule,
    listeners: &[&Listener],
) -> String {
    let model = out.model;
    let kind = route.origin.kind;
    let resolved: Vec<&UpstreamId> = rule
        .backends
        .iter()
        .filter_map(|backend| backend.upstream.as_ref())
        .collect();
    let (name, host, owner) = names(route, rule, resolved.first().copied());
    if out.services.contains_key(&name) {
        return name;
    }
    // The Services of one rule agree on their settings, or translation has failed the rule.
    let upstreams: Vec<(&UpstreamId, &Upstream)> = resolved
        .iter()
        .filter_map(|id| Some((*id, model.upstreams.get(*id)?.as_ref())))
        .collect();
    let first = upstreams.first().map(|(_, upstream)| *upstream);
    let default = UpstreamOptions::default();
    let options = first
        .and_then(|upstream| upstream.options.as_deref())
        .unwrap_or(&default);
    let tags = out.tags(owner);

    let is_stream = matches!(
        kind,
        OriginKind::TcpRoute | OriginKind::UdpRoute | OriginKind::TlsRoute
    );
    let has_failed = upstreams
        .iter()
        .any(|(_, upstream)| upstream.failure.is_some());
    let message = if has_failed {
        "this backend cannot be served; see its events"
    } else {
        "no existing backendRef provided"
    };
    let failure = (!is_stream && (has_failed || resolved.is_empty())).then(|| termination(message));
    let redirects = rule
        .policy()
        .filters
        .iter()
        .any(|filter| matches!(filter, tombolo_model::Filter::Redirect(_)));
    let protocol = protocol(
        kind,
        first.and_then(|upstream| upstream.protocol),
        listeners,
    );
    let failure = if redirects { None } else { failure };
    // Kong takes one plugin of a name, and might blame a second on an object that other namespaces
    // use too.
    for plugin in options.plugins.iter().filter(|plugin| {
        failure
            .as_ref()
            .is_none_or(|ours| ours["name"] != *plugin.name)
    }) {
        out.plugin(plugin, Some(("service", &name)));
    }
    let millis = |own: Option<Duration>| match attempt_timeout(rule)
        .or(own)
        .unwrap_or(DEFAULT_TIMEOUT)
        .as_millis()
    {
        0 => MAX_TIMEOUT_MILLIS,
        millis => millis.min(MAX_TIMEOUT_MILLIS),
    };
    let root = (kind == OriginKind::Ingress && !rule.is_default).then_some("/");
    let path = if protocol.starts_with("http") {
        options.path.as_deref().or(root)
    } else {
        None
    };
    let mut service = tidy(json!({
        "name": name,
        "host": host,
        "port": resolved.last().map(|id| id.port),
        "protocol": protocol,
        "path": path,
        "retries": options.retries.unwrap_or(5),
        "connect_timeout": millis(options.timeouts.connect),
        "read_timeout": millis(options.timeouts.read),
        "write_timeout": millis(options.timeouts.write),
        "plugins": Vec::from_iter(failure),
        "tags": tags,
    }));
    service["routes"] = json!([]);

    let balancing = first.and_then(|upstream| upstream.balancing.as_ref());
    let mut upstream = balancing.map_or_else(
        || json!({ "algorithm": "round-robin" }),
        |balancing| settings(balancing),
    );
    if !has_failed && (!is_stream || rule.failure.is_none()) {
        upstream["targets"] = targets(out, &rule.backends, kind != OriginKind::Ingress, &tags);
    }
    (upstream["name"], upstream["host_header"], upstream["tags"]) =
        (host.into(), json!(options.host_header), tags);
    out.policies
        .extend(balancing.into_iter().flat_map(|balancing| {
            resolved
                .iter()
                .map(|id| (id.service.clone(), balancing.clone()))
        }));
    out.upstreams.push(tidy(upstream));
    out.services.insert(name.clone(), service);
    name
}

fn attempt_timeout(rule: &Rule) -> Option<Duration> {
    rule.policy().timeouts.attempt
}

pub(super) fn rule_name(origin: &Origin, rule: &Rule) -> String {
    format!(
        "{}.{}.{}.{}",
        origin.kind.as_str().to_lowercase(),
        origin.namespace,
        origin.name,
        rule.index
    )
}

/// The names of the service and the upstream, and the object to blame for them.
fn names<'a>(
    route: &'a Route,
    rule: &Rule,
    backend: Option<&'a UpstreamId>,
) -> (String, String, &'a Origin) {
    let same = |name: String, owner| (name.clone(), name, owner);
    let origin = &route.origin;
    match (origin.kind, backend) {
        (OriginKind::Ingress, None) => same(
            format!("{}.{}.unresolved", origin.namespace, origin.name),
            origin,
        ),
        (OriginKind::Ingress, Some(UpstreamId { service, port, .. })) => {
            let Origin {
                kind,
                namespace,
                name,
            } = service;
            if *kind == OriginKind::KongServiceFacade {
                return same(format!("{namespace}.{name}.svc.facade"), service);
            }
            (
                format!("{namespace}.{name}.{port}"),
                format!("{name}.{namespace}.{port}.svc"),
                service,
            )
        }
        (OriginKind::HttpRoute, Some(_)) => {
            let twin = route.rules.iter().find(|other| {
                other.backends == rule.backends && attempt_timeout(other) == attempt_timeout(rule)
            });
            same(rule_name(origin, twin.unwrap_or(rule)), origin)
        }
        _ => same(rule_name(origin, rule), origin),
    }
}

fn protocol(
    kind: OriginKind,
    declared: Option<BackendProtocol>,
    listeners: &[&Listener],
) -> &'static str {
    match (kind, declared) {
        (OriginKind::TcpRoute | OriginKind::TlsRoute, _) => "tcp",
        (OriginKind::UdpRoute, _) => "udp",
        (_, Some(BackendProtocol::Http1)) => "http",
        (_, Some(BackendProtocol::Http1Tls)) => "https",
        (_, Some(BackendProtocol::Http2)) => "grpc",
        (_, Some(BackendProtocol::Http2Tls)) => "grpcs",
        (OriginKind::GrpcRoute, None)
            if listeners
                .iter()
                .any(|listener| listener.protocol == Protocol::Http) =>
        {
            "grpc"
        }
        (OriginKind::GrpcRoute, None) => "grpcs",
        (_, None) => "http",
    }
}

/// Divides each backend's weight among its endpoints, rounding down but to at least 1.
///
/// Kong reports a bad target apart from its upstream, so each needs the `tags` too.
fn targets(out: &Builder<'_>, backends: &[Backend], is_weighted: bool, tags: &Value) -> Value {
    let mut weights: BTreeMap<String, u64> = BTreeMap::new();
    for backend in backends {
        let Some((id, upstream)) = backend
            .upstream
            .as_ref()
            .and_then(|id| out.model.upstreams.get_key_value(id))
        else {
            continue;
        };
        let all_drain = upstream.endpoints.iter().all(|endpoint| endpoint.draining);
        let endpoints = upstream
            .endpoints
            .iter()
            .filter(|endpoint| all_drain || !endpoint.draining);
        let external = upstream
            .external_name
            .iter()
            .map(|name| format!("{name}:{}", id.port));
        let addresses: Vec<_> = endpoints
            .map(|endpoint| endpoint.address.to_string())
            .chain(external)
            .collect();
        let share = (u64::from(backend.weight) / addresses.len().max(1) as u64)
            .max(backend.weight.min(1).into());
        for address in addresses {
            *weights.entry(address).or_default() += share;
        }
    }
    let scale = weights
        .values()
        .max()
        .map_or(1, |most| most.div_ceil(MAX_WEIGHT).max(1));
    let target = |(address, weight): (String, u64)| {
        tidy(
            json!({ "target": address, "weight": is_weighted.then(|| weight.div_ceil(scale)), "tags": tags }),
        )
    };
    weights.into_iter().map(target).collect()
}

/// Only what the policy sets, and the algorithm.
fn settings(balancing: &Balancing) -> Value {
    let active = balancing.active.as_ref().map(|check| {
        tidy(json!({
            "type": check.kind,
            "timeout": check.timeout,
            "concurrency": check.concurrency,
            "http_path": check.http_path,
            "https_sni": check.https_sni,
            "https_verify_certificate": check.https_verify_certificate,
            "headers": check.headers,
            "healthy": tidy(json!(check.healthy)),
            "unhealthy": tidy(json!(check.unhealthy)),
        }))
    });
    let passive = (balancing.passive.as_ref())
        .map(|check| tidy(json!({ "type": check.kind, "healthy": tidy(json!(check.healthy)), "unhealthy": tidy(json!(check.unhealthy)) })));
    let mut upstream = json!({
        "algorithm": balancing.algorithm.map_or(json!("round-robin"), |algorithm| json!(algorithm)),
        "slots": balancing.slots,
        "sticky_sessions_cookie": balancing.sticky_cookie.as_ref().map(|cookie| &cookie.name),
        "sticky_sessions_cookie_path": balancing.sticky_cookie.as_ref().map(|cookie| &cookie.path),
        "healthchecks": tidy(json!({ "active": active, "passive": passive, "threshold": balancing.threshold })),
    });
    for (field, input) in [
        ("hash_on", &balancing.hash_on),
        ("hash_fallback", &balancing.hash_fallback),
    ] {
        let (source, name) = match input {
            None => continue,
            Some(HashOn::Ip) => ("ip", None),
            Some(HashOn::Consumer) => ("consumer", None),
            Some(HashOn::Path) => ("path", None),
            Some(HashOn::Header(name)) => ("header", Some(name)),
            Some(HashOn::QueryArg(name)) => ("query_arg", Some(name)),
            Some(HashOn::UriCapture(name)) => ("uri_capture", Some(name)),
            // A fallback cookie has no fields of its own.
            Some(HashOn::Cookie(cookie)) => {
                (upstream["hash_on_cookie"], upstream["hash_on_cookie_path"]) =
                    (json!(cookie.name), json!(cookie.path));
                ("cookie", None)
            }
        };
        upstream[field] = source.into();
        if let Some(name) = name {
            upstream[format!("{field}_{source}")] = name.as_str().into();
        }
    }
    upstream
}
