//! Kong's services, and the upstream that each has.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tombolo_model::balancing::Balancing;
use tombolo_model::{
    Backend, BackendProtocol, Filter, Model, Origin, OriginKind, Protocol, Route, Rule, Upstream,
    UpstreamId, UpstreamOptions,
};

use super::listeners::Listener;
use super::{Caveats, Exclusions, NamedPlugins, balancing, tags, termination, tidy, weights};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_TIMEOUT_MILLIS: u128 = (1 << 31) - 2;

/// All that a service takes from its rule.
#[derive(Clone, PartialEq)]
pub(super) struct ServiceSpec {
    pub name: String,
    upstream_name: String,
    /// The object to blame for both.
    owner: Origin,
    route_kind: OriginKind,
    backends: Vec<Backend>,
    attempt_timeout: Option<Duration>,
    has_plain_listener: bool,
    is_default: bool,
    is_closed: bool,
    redirects: bool,
}

/// A service and its upstream, as JSON.
pub(super) struct Service {
    spec: ServiceSpec,
    /// Those of the spec's backends.
    upstreams: Vec<Option<Arc<Upstream>>>,
    /// It has no routes yet.
    pub service: String,
    pub upstream: String,
    pub plugins: NamedPlugins,
    pub policy: Option<Arc<Balancing>>,
    pub caveats: Caveats,
}

impl ServiceSpec {
    pub fn new(route: &Route, rule: &Rule, listeners: &[Listener]) -> Self {
        let first = rule.backends.iter().find_map(|it| it.upstream.as_ref());
        let (name, upstream_name, owner) = names(route, rule, first);
        Self {
            name,
            upstream_name,
            owner: owner.clone(),
            route_kind: route.origin.kind,
            backends: rule.backends.clone(),
            attempt_timeout: attempt_timeout(rule),
            has_plain_listener: listeners.iter().any(|it| it.protocol == Protocol::Http),
            is_default: rule.is_default,
            is_closed: rule.failure.is_some(),
            redirects: rule
                .policy()
                .filters
                .iter()
                .any(|it| matches!(it, Filter::Redirect(_))),
        }
    }

    pub fn upstream_ids(&self) -> impl Iterator<Item = &UpstreamId> {
        self.backends.iter().filter_map(|it| it.upstream.as_ref())
    }

    fn upstreams<'m>(&self, model: &'m Model) -> impl Iterator<Item = Option<&'m Arc<Upstream>>> {
        self.backends
            .iter()
            .map(|it| model.upstreams.get(it.upstream.as_ref()?))
    }

    fn protocol(&self, declared: Option<BackendProtocol>) -> &'static str {
        match (self.route_kind, declared) {
            (OriginKind::TcpRoute | OriginKind::TlsRoute, _) => "tcp",
            (OriginKind::UdpRoute, _) => "udp",
            (_, Some(BackendProtocol::Http1)) => "http",
            (_, Some(BackendProtocol::Http1Tls)) => "https",
            (_, Some(BackendProtocol::Http2)) => "grpc",
            (_, Some(BackendProtocol::Http2Tls)) => "grpcs",
            (OriginKind::GrpcRoute, None) if self.has_plain_listener => "grpc",
            (OriginKind::GrpcRoute, None) => "grpcs",
            (_, None) => "http",
        }
    }

    fn millis(&self, annotated: Option<Duration>) -> u128 {
        let timeout = self
            .attempt_timeout
            .or(annotated)
            .unwrap_or(DEFAULT_TIMEOUT);
        match timeout.as_millis() {
            0 => MAX_TIMEOUT_MILLIS,
            millis => millis.min(MAX_TIMEOUT_MILLIS),
        }
    }
}

impl Service {
    pub fn new(spec: &ServiceSpec, model: &Model, excluded: &Exclusions) -> Self {
        let upstreams: Vec<_> = spec.upstreams(model).map(Option::<&_>::cloned).collect();
        // The Services of one rule agree on their settings, or translation has failed the rule.
        let first = upstreams.iter().flatten().next();
        let default = UpstreamOptions::default();
        let options = first
            .and_then(|it| it.options.as_deref())
            .unwrap_or(&default);
        let protocol = spec.protocol(first.and_then(|it| it.protocol));
        let is_stream = matches!(protocol, "tcp" | "udp");

        let has_failed = upstreams.iter().flatten().any(|it| it.failure.is_some());
        let failure = match spec.upstream_ids().next() {
            _ if is_stream || spec.redirects => None,
            None => Some(termination("no existing backendRef provided")),
            Some(_) => {
                has_failed.then(|| termination("this backend cannot be served; see its events"))
            }
        };
        // Kong takes one plugin of a name, and might blame a second on an object that other
        // namespaces use too.
        let mut plugins = NamedPlugins::default();
        for named in &options.plugins {
            if failure
                .as_ref()
                .is_none_or(|own| own["name"] != *named.name)
            {
                plugins.add(named, "service", &spec.name);
            }
        }
        let root = (spec.route_kind == OriginKind::Ingress && !spec.is_default).then_some("/");
        let path = if protocol.starts_with("http") {
            options.path.as_deref().or(root)
        } else {
            None
        };
        let service = json!({
            "name": spec.name,
            "host": spec.upstream_name,
            "port": spec.upstream_ids().last().map(|id| id.port),
            "protocol": protocol,
            "path": path,
            "retries": options.retries.unwrap_or(5),
            "connect_timeout": spec.millis(options.timeouts.connect),
            "read_timeout": spec.millis(options.timeouts.read),
            "write_timeout": spec.millis(options.timeouts.write),
            "plugins": Vec::from_iter(failure),
            "tags": tags(&spec.owner),
        });

        let policy = policy(first, excluded).cloned();
        let mut upstream = match &policy {
            Some(policy) => balancing::settings(policy),
            None => json!({ "algorithm": "round-robin" }),
        };
        upstream["name"] = spec.upstream_name.as_str().into();
        upstream["host_header"] = json!(options.host_header);
        // If Kong still rejects it with no policy, the owner is blamed next.
        upstream["tags"] = tags(policy.as_ref().map_or(&spec.owner, |it| &it.origin));
        let mut caveats = Caveats::default();
        if !(has_failed || is_stream && spec.is_closed) {
            upstream["targets"] = targets(spec, &upstreams, &mut caveats);
        }
        Self {
            spec: spec.clone(),
            service: tidy(service).to_string(),
            upstream: tidy(upstream).to_string(),
            upstreams,
            plugins,
            policy,
            caveats,
        }
    }

    pub fn upstream_name(&self) -> &str {
        &self.spec.upstream_name
    }

    /// Whether [`Self::new`] would give the same.
    pub fn is_current(&self, spec: &ServiceSpec, model: &Model, excluded: &Exclusions) -> bool {
        let then = self.upstreams.iter().map(|it| it.as_ref().map(Arc::as_ptr));
        self.spec == *spec
            && then.eq(spec.upstreams(model).map(|it| it.map(Arc::as_ptr)))
            && self.policy.is_some()
                == policy(self.upstreams.iter().flatten().next(), excluded).is_some()
    }
}

/// Where Kong has rejected it, the defaults apply.
fn policy<'a>(
    upstream: Option<&'a Arc<Upstream>>,
    excluded: &Exclusions,
) -> Option<&'a Arc<Balancing>> {
    upstream?
        .balancing
        .as_ref()
        .filter(|policy| !excluded.contains_key(&policy.origin))
}

fn targets(
    spec: &ServiceSpec,
    upstreams: &[Option<Arc<Upstream>>],
    caveats: &mut Caveats,
) -> Value {
    let backends = || spec.backends.iter().zip(upstreams);
    let addresses: Vec<Vec<String>> = backends()
        .map(|(backend, upstream)| match (&backend.upstream, upstream) {
            (Some(id), Some(upstream)) => addresses(upstream, id.port),
            _ => Vec::new(),
        })
        .collect();
    let counts: Vec<(u32, usize)> = backends()
        .zip(&addresses)
        .map(|((backend, _), addresses)| (backend.weight, addresses.len()))
        .collect();
    let weighted = || counts.iter().filter(|(weight, _)| *weight > 0);
    if weighted().any(|(_, count)| *count == 0) && weighted().any(|(_, count)| *count > 0) {
        caveats.add(
            &spec.owner,
            "on Kong, the share of a backend that has no endpoints goes to the others",
        );
    }

    let mut weights = BTreeMap::<String, u64>::new();
    for (addresses, weight) in addresses.into_iter().zip(weights::per_endpoint(&counts)) {
        for address in addresses {
            *weights.entry(address).or_default() += weight;
        }
    }
    let target = |(address, weight): (String, u64)| {
        let weight =
            (spec.route_kind != OriginKind::Ingress).then_some(weight.min(u16::MAX.into()));
        // Kong reports a bad target apart from its upstream, so each needs tags too.
        tidy(json!({ "target": address, "weight": weight, "tags": tags(&spec.owner) }))
    };
    weights.into_iter().map(target).collect()
}

fn addresses(upstream: &Upstream, port: u16) -> Vec<String> {
    if let Some(name) = &upstream.external_name {
        return vec![format!("{name}:{port}")];
    }
    let all_drain = upstream.endpoints.iter().all(|it| it.draining);
    let serving = upstream
        .endpoints
        .iter()
        .filter(|it| all_drain || !it.draining);
    serving.map(|it| it.address.to_string()).collect()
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
