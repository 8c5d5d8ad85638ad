//! What one route asks of Kong, whatever other routes there are.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};
use tombolo_model::kong::Plugin;
use tombolo_model::matching::{Candidate, Paths};
use tombolo_model::{
    Filter, Match, OriginKind, PathEdit, PlainHttp, Policy, Protocol, Route, Rule, Str, Timeouts,
    ValueMatch,
};

use super::entry::{Claim, Criteria, Outcome, Scheme, Schemes};
use super::listeners::{Attachment, Host, Listener, Port};
use super::patterns::{Path, header_values};
use super::services::ServiceSpec;
use super::{Caveats, filters, termination};

pub(super) struct Plan {
    pub route: Arc<Route>,
    pub attachment: Attachment,
    /// Empty for a stream route.
    pub claims: Vec<Arc<Claim>>,
    /// By name.
    pub services: BTreeMap<String, ServiceSpec>,
    pub caveats: Caveats,
}

/// A route's outcomes, by all that is in them.
type Outcomes = HashMap<(String, String, Vec<*const Plugin>, Option<u16>, bool), Arc<Outcome>>;

impl Plan {
    pub fn new(route: Arc<Route>, attachment: Attachment) -> Self {
        let mut plan = Self {
            route: route.clone(),
            attachment,
            claims: Vec::new(),
            services: BTreeMap::new(),
            caveats: Caveats::default(),
        };
        let mut services = Vec::new();
        for rule in &route.rules {
            let spec = ServiceSpec::new(&route, rule, &plan.attachment.listeners);
            services.push(spec.name.clone());
            plan.services.entry(spec.name.clone()).or_insert(spec);
            plan.note_differences(rule);
        }
        if let Some(id) = plan.attachment.displaced.clone() {
            plan.note(format!(
                "Kong has no listeners, so it may also get requests that are for listener {} of {}",
                id.name, id.owner
            ));
        }
        if plan.is_stream() {
            return plan;
        }

        let mut outcomes = Outcomes::new();
        for candidate in Paths::of(&route).candidates {
            let outcome = plan.outcome(&candidate, &services[candidate.rule_position()]);
            let plugins = outcome.plugins.iter().map(Arc::as_ptr).collect();
            let key = (
                outcome.service.clone(),
                outcome.fields.to_string(),
                plugins,
                outcome.for_plain_http,
                candidate.rule().is_default,
            );
            let outcome = outcomes.entry(key).or_insert_with(|| Arc::new(outcome));
            plan.add_claims(&candidate, outcome);
        }
        plan
    }

    pub fn is_stream(&self) -> bool {
        matches!(
            self.route.origin.kind,
            OriginKind::TcpRoute | OriginKind::UdpRoute | OriginKind::TlsRoute
        )
    }

    fn add_claims(&mut self, candidate: &Candidate, outcome: &Arc<Outcome>) {
        let rule = candidate.rule();
        let declared = Vec::from_iter(candidate.hostname().map(Str::from));
        let mut by_host = BTreeMap::<Host, BTreeSet<(Scheme, Port)>>::new();
        for listener in &self.attachment.listeners {
            for scheme in schemes(listener, rule.policy()) {
                for host in listener.hosts(&declared) {
                    by_host
                        .entry(host)
                        .or_default()
                        .insert((scheme, listener.port.clone()));
                }
            }
        }
        let criteria = Arc::new(criteria(candidate.conditions(), rule.policy()));
        for (host, ports) in by_host {
            let has = |scheme| ports.iter().any(|(it, _)| *it == scheme);
            let schemes = match (has(Scheme::Http), has(Scheme::Https)) {
                (true, true) => Schemes::Both,
                (true, false) => Schemes::Only(Scheme::Http),
                (false, _) => Schemes::Only(Scheme::Https),
            };
            for (at, path) in Path::all(candidate).into_iter().enumerate() {
                self.claims.push(Arc::new(Claim {
                    candidate: candidate.clone(),
                    position: (candidate.rule_position(), candidate.match_position(), at),
                    host: host.clone(),
                    path,
                    criteria: criteria.clone(),
                    outcome: outcome.clone(),
                    schemes,
                    ports: ports.clone(),
                }));
            }
        }
    }

    fn outcome(&self, candidate: &Candidate, service: &str) -> Outcome {
        let rule = candidate.rule();
        let Policy {
            filters,
            guards,
            strip_path,
            replace_host,
            plugins,
            // Translation leaves these out, and closes a rule that a TrafficPolicy is to guard.
            retry: _,
            session: _,
            attached: _,
            nginx: _,
            // See `schemes` and `criteria`.
            plain_http_only: _,
            server_names: _,
            // Kong's service gets the `attempt` timeout, and translation refuses the rest.
            protocol: _,
            timeouts:
                Timeouts {
                    request: _,
                    attempt: _,
                    io: _,
                },
        } = rule.policy();

        let scheme = if self.has_listener(Protocol::Https) {
            "https"
        } else {
            "http"
        };
        let mut fields = json!({
            "path_handling": "v0",
            "plugins": own_plugins(rule, candidate.conditions(), scheme),
        });
        let kind = self.route.origin.kind;
        if kind != OriginKind::GrpcRoute {
            fields["preserve_host"] = (!replace_host).into();
            fields["strip_path"] = (*strip_path).into();
        }
        if kind == OriginKind::Ingress {
            fields["regex_priority"] = 0.into();
            fields["request_buffering"] = true.into();
            fields["response_buffering"] = true.into();
        }

        let upgrade = filters.iter().find_map(|filter| match filter {
            Filter::Redirect(it) if it.hostname.is_none() && rule.failure.is_none() => {
                Some(it.status)
            }
            _ => None,
        });
        let guard = match guards.plain_http {
            Some(PlainHttp::Redirect(status)) => Some(status),
            Some(PlainHttp::RedirectIfCertificate) if !self.route.certificates.is_empty() => {
                Some(308)
            }
            Some(PlainHttp::Refuse) => Some(426),
            Some(PlainHttp::RedirectIfCertificate) | None => None,
        };
        Outcome {
            service: service.to_owned(),
            fields,
            plugins: plugins.clone(),
            for_plain_http: upgrade.or(guard),
            is_upgrade: upgrade.is_some(),
            edits_path: *strip_path || filters.iter().any(|it| matches!(it, Filter::Rewrite(_))),
        }
    }

    /// Says where Kong will not do quite what the rule asks.
    fn note_differences(&mut self, rule: &Rule) {
        let has_both_schemes =
            self.has_listener(Protocol::Http) && self.has_listener(Protocol::Https);
        for filter in &rule.policy().filters {
            let Filter::Redirect(redirect) = filter else {
                continue;
            };
            if redirect.scheme.is_none() && has_both_schemes {
                self.note("Kong cannot keep a request's scheme, so its redirect always leads to HTTPS; set a scheme");
            }
            if matches!(redirect.path, Some(PathEdit::Full(_))) {
                self.note("on Kong, a redirect that replaces the path drops the query");
            }
        }
        if let Some(host) = rule.host.as_ref().filter(|host| host.starts_with('*')) {
            self.note(format!(
                "on Kong, {host} covers any number of labels, and not only one"
            ));
        }
        for header in rule.matches.iter().flat_map(|it| &it.headers) {
            if let ValueMatch::Exact(text) | ValueMatch::Regex(text) = &header.value
                && text.bytes().any(|byte| byte.is_ascii_alphabetic())
            {
                self.note(format!(
                    "on Kong, the value of header {} matches in any case",
                    header.name
                ));
            }
        }
    }

    fn note(&mut self, caveat: impl Into<Str>) {
        self.caveats.add(&self.route.origin, caveat);
    }

    fn has_listener(&self, protocol: Protocol) -> bool {
        self.attachment
            .listeners
            .iter()
            .any(|it| it.protocol == protocol)
    }
}

/// Why Kong cannot take the route as it is.
pub(super) fn refusal(route: &Route) -> Option<Str> {
    for rule in route.rules.iter().filter(|rule| rule.failure.is_none()) {
        // Kong would blame the named plugin, though other namespaces may use it too.
        let named = &rule.policy().plugins;
        if let Some(matcher) = rule.matches.first().filter(|_| !named.is_empty()) {
            let own = own_plugins(rule, matcher, "http");
            if let Some(plugin) = named
                .iter()
                .find(|it| own.iter().any(|own| own["name"] == *it.name))
            {
                let Plugin { origin, name, .. } = &**plugin;
                return Some(
                    format!(
                        "a rule needs a {name} plugin beside {origin}, and Kong takes only one"
                    )
                    .into(),
                );
            }
        }
        for matcher in &rule.matches {
            let mut names = BTreeSet::new();
            if let Some(header) = matcher.headers.iter().find(|it| !names.insert(&it.name)) {
                return Some(format!("Kong cannot match header {} twice", header.name).into());
            }
        }
    }
    None
}

/// Those that stand for the rule's filters and guards.
fn own_plugins(rule: &Rule, matcher: &Match, scheme: &str) -> Vec<Value> {
    if rule.failure.is_some() {
        return vec![termination("this route cannot be served; see its status")];
    }
    let policy = rule.policy();
    filters::plugins(&policy.filters, &policy.guards, matcher, scheme)
}

/// Those over which a rule takes the listener's requests.
fn schemes(listener: &Listener, policy: &Policy) -> Vec<Scheme> {
    let redirects = policy
        .filters
        .iter()
        .any(|it| matches!(it, Filter::Redirect(_)));
    let mut schemes = match listener.protocol {
        Protocol::Https => vec![Scheme::Https],
        // Over HTTPS as well, a redirect could loop.
        _ if listener.gateway_has_https || redirects => vec![Scheme::Http],
        // Kong listens for HTTPS whatever the Gateway says, and its controller serves these there.
        _ => vec![Scheme::Http, Scheme::Https],
    };
    schemes.retain(|scheme| match scheme {
        Scheme::Http => policy.server_names.is_empty(),
        Scheme::Https => !policy.plain_http_only,
    });
    schemes
}

fn criteria(matcher: &Match, policy: &Policy) -> Criteria {
    // Translation refuses matches on the query.
    let Match {
        path: _,
        methods,
        headers,
        query: _,
    } = matcher;
    Criteria {
        methods: methods.clone(),
        headers: headers
            .iter()
            .map(|it| (it.name.clone(), header_values(&it.value)))
            .collect(),
        server_names: policy.server_names.clone(),
    }
}
