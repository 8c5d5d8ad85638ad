//! Kong's routes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tombolo_model::{
    Filter, Listener, Match, OriginKind, PathEdit, PathMatch, PlainHttp, Protocol, Route, RouteOptions, Rule,
    ValueMatch, hostname,
};

use super::{Builder, filters, services, termination, tidy};

pub(super) fn add(out: &mut Builder<'_>, route: &Route, listeners: &[&Listener]) {
    let default = RouteOptions::default();
    let context = Context { route, listeners, options: route.options.as_deref().unwrap_or(&default) };
    // Each entity with its service and its name. Matches that differ only in their path share one.
    let mut entities: Vec<(String, String, Value, Vec<String>)> = Vec::new();
    for rule in &route.rules {
        if rule.is_default && std::mem::replace(&mut out.has_default_backend, true) {
            continue;
        }
        let service = services::add(out, route, rule, listeners);
        let any = [Match::default()];
        for (at, matcher) in (if rule.matches.is_empty() { &any[..] } else { &rule.matches }).iter().enumerate() {
            let (entity, paths) = context.entity(rule, matcher);
            match entities
                .iter_mut()
                .find(|(other, _, same, _)| *other == service && *same == entity && !rule.is_default)
            {
                Some((.., shared)) => shared.extend(paths),
                None => entities.push((service.clone(), context.name(rule, at), entity, paths)),
            }
        }
        // Kong would never use a second rule of a stream route.
        if rule.matches.is_empty() {
            break;
        }
    }
    let mut names = BTreeSet::new();
    for (service, mut name, mut entity, mut paths) in entities {
        while !names.insert(name.clone()) {
            name.push('_');
        }
        let mut seen = BTreeSet::new();
        paths.retain(|path| seen.insert(path.clone()));
        context.options.plugins.iter().for_each(|plugin| out.plugin(plugin, Some(("route", &name))));
        let tags = out.tags(&route.origin);
        entity["plugins"].as_array_mut().into_iter().flatten().for_each(|plugin| plugin["tags"] = tags.clone());
        let is_bare_redirect = entity["protocols"] == json!(["https"]) && entity["plugins"] == json!([]);
        if is_bare_redirect && context.only(Protocol::Http) && route.rules.iter().all(|rule| rule.backends.is_empty()) {
            out.upgrades.insert(name.clone());
        }
        (entity["name"], entity["paths"], entity["tags"]) = (name.into(), paths.into(), tags);
        out.services
            .get_mut(&service)
            .and_then(|service| service["routes"].as_array_mut())
            .into_iter()
            .for_each(|routes| routes.push(tidy(entity.clone())));
    }
}

/// Kong has no listeners, so a route that only redirects to HTTPS would compete for the HTTPS requests too. Where
/// HTTPS routes share its hosts, they redirect in its place.
pub(super) fn fold_upgrades(out: &mut Builder<'_>) {
    let Builder { services, upgrades, plugins, .. } = out;
    let is_upgrade = |route: &Value| route["name"].as_str().is_some_and(|name| upgrades.contains(name));
    let all = services.values_mut().filter_map(|service| service["routes"].as_array_mut()).flatten();
    let (redirects, mut secure): (Vec<_>, Vec<_>) =
        all.filter(|route| route["protocols"] == json!(["https"])).partition(|route| is_upgrade(route));
    let mut folded = Vec::new();
    for redirect in redirects {
        for route in secure.iter_mut().filter(|route| share_a_host(redirect, route)) {
            route["https_redirect_status_code"] = redirect["https_redirect_status_code"].clone();
            folded.push(redirect["name"].clone());
        }
    }
    folded.dedup();
    for routes in services.values_mut().filter_map(|service| service["routes"].as_array_mut()) {
        routes.retain(|route| !folded.contains(&route["name"]));
    }
    plugins.retain(|plugin| !folded.contains(&plugin["route"]));
}

fn share_a_host(a: &Value, b: &Value) -> bool {
    let (Some(a), Some(b)) = (a["hosts"].as_array(), b["hosts"].as_array()) else { return true };
    a.iter()
        .filter_map(Value::as_str)
        .any(|a| b.iter().filter_map(Value::as_str).any(|b| hostname::intersect(a, b).is_some()))
}

struct Context<'a> {
    route: &'a Route,
    listeners: &'a [&'a Listener],
    options: &'a RouteOptions,
}

impl Context<'_> {
    fn name(&self, rule: &Rule, matcher: usize) -> String {
        let origin = &self.route.origin;
        let (namespace, name) = (&origin.namespace, &origin.name);
        let host = rule.host.as_deref().unwrap_or_default().replace('*', "_");
        match rule.backends.first().and_then(|backend| backend.upstream.as_ref()) {
            _ if origin.kind != OriginKind::Ingress => format!("{}.{matcher}", services::rule_name(origin, rule)),
            _ if rule.is_default => format!("{namespace}.{name}"),
            Some(to) if to.service.kind == OriginKind::KongServiceFacade => {
                format!("{namespace}.{name}.{host}.{}.svc.facade", to.service.name)
            }
            Some(to) => format!("{namespace}.{name}.{}.{host}.{}", to.service.name, to.port),
            None => format!("{namespace}.{name}.{host}.unresolved"),
        }
    }

    /// A route with no name, and its paths.
    fn entity(&self, rule: &Rule, matcher: &Match) -> (Value, Vec<String>) {
        let (kind, options) = (self.route.origin.kind, self.options);
        let destinations = || self.listeners.iter().map(|listener| json!({ "port": listener.port })).collect::<Value>();
        let stream = match kind {
            OriginKind::TcpRoute => Some(json!({ "protocols": ["tcp"], "destinations": destinations() })),
            OriginKind::UdpRoute => Some(json!({ "protocols": ["udp"], "destinations": destinations() })),
            OriginKind::TlsRoute => {
                let protocol = if self.only(Protocol::TlsTerminate) { "tls" } else { "tls_passthrough" };
                Some(json!({ "protocols": [protocol], "snis": self.hosts(rule), "destinations": destinations() }))
            }
            _ => None,
        };
        if let Some(entity) = stream {
            return (entity, Vec::new());
        }

        let is_grpc = kind == OriginKind::GrpcRoute;
        let (protocols, redirect) = self.protocols(rule);
        let headers: BTreeMap<_, _> =
            matcher.headers.iter().map(|header| (&header.name, values(&header.value))).collect();
        let plugins = match &rule.failure {
            Some(_) => vec![termination("this route cannot be served; see its status")],
            None => filters::plugins(rule, matcher, options, if self.only(Protocol::Https) { "https" } else { "http" }),
        };
        let mut entity = json!({
            "hosts": self.hosts(rule),
            "headers": headers,
            "snis": options.server_names,
            "protocols": protocols,
            "https_redirect_status_code": redirect,
            "path_handling": "v0",
            "plugins": plugins,
        });
        if !is_grpc {
            entity["methods"] = json!(matcher.methods);
            entity["preserve_host"] = options.preserve_host.unwrap_or(true).into();
            entity["strip_path"] = options.strip_path.unwrap_or(false).into();
        }
        if kind == OriginKind::Ingress {
            (entity["regex_priority"], entity["request_buffering"], entity["response_buffering"]) =
                (0.into(), true.into(), true.into());
        }
        (entity, paths(rule, &matcher.path, is_grpc))
    }

    fn only(&self, protocol: Protocol) -> bool {
        self.listeners.iter().all(|listener| listener.protocol == protocol)
    }

    /// Kong has no listeners, so theirs and the route's hostnames are intersected here. Empty matches all.
    fn hosts<'a>(&'a self, rule: &'a Rule) -> BTreeSet<&'a str> {
        let own = &self.route.hostnames;
        let mut hosts = BTreeSet::from_iter(rule.host.as_deref());
        for listener in self.listeners.iter().filter(|_| rule.host.is_none()) {
            match &listener.hostname {
                None if own.is_empty() => return BTreeSet::new(),
                None => hosts.extend(own.iter().map(|name| name.as_str())),
                Some(name) if own.is_empty() => _ = hosts.insert(name),
                Some(name) => hosts.extend(own.iter().filter_map(|own| hostname::intersect(name, own))),
            }
        }
        hosts
    }

    /// The protocols to match, where not Kong's default, and what plain HTTP gets if it is not among them.
    fn protocols(&self, rule: &Rule) -> (Vec<&'static str>, u16) {
        let options = self.options;
        let upgrade = rule.filters.iter().find_map(|filter| match filter {
            Filter::Redirect(redirect) if redirect.hostname.is_none() => Some(redirect.status),
            _ => None,
        });
        let refusal = upgrade.or(match options.plain_http {
            Some(PlainHttp::Redirect(status)) => Some(status),
            Some(PlainHttp::RedirectIfCertificate) if !self.route.certificates.is_empty() => Some(308),
            Some(PlainHttp::Refuse) => Some(426),
            _ => (self.only(Protocol::Https) || !options.server_names.is_empty()).then_some(426),
        });
        let protocols = match (self.route.origin.kind == OriginKind::GrpcRoute, options.plain_http_only) {
            (true, _) if options.plain_http.is_some() || !options.server_names.is_empty() => vec!["grpcs"],
            (true, true) => vec!["grpc"],
            (true, false) => vec!["grpc", "grpcs"],
            (false, _) if refusal.is_some() => vec!["https"],
            (false, true) => vec!["http"],
            // Over HTTPS as well, a redirect to a host of its own would loop.
            (false, false)
                if self.only(Protocol::Http) && rule.filters.iter().any(|it| matches!(it, Filter::Redirect(_))) =>
            {
                vec!["http"]
            }
            (false, false) => Vec::new(),
        };
        (protocols, refusal.unwrap_or(426))
    }
}

fn values(value: &ValueMatch) -> Vec<String> {
    match value {
        // A lone value that starts so would be read as a pattern.
        ValueMatch::Exact(text) if text.starts_with("~*") => vec![format!("~*^{}$", regex::escape(text))],
        ValueMatch::Exact(text) => vec![text.to_string()],
        ValueMatch::Regex(pattern) => vec![format!("~*^(?:{pattern})$")],
        ValueMatch::AnyOf(texts) => texts.iter().map(ToString::to_string).collect(),
    }
}

/// Kong's prefixes know no segments, and a path that starts with `~` is a regular expression.
fn paths(rule: &Rule, path: &PathMatch, is_grpc: bool) -> Vec<String> {
    let replaces_prefix = |filter: &Filter| matches!(filter, Filter::Rewrite(rewrite) if matches!(rewrite.path, Some(PathEdit::Prefix(_))));
    match path {
        PathMatch::Exact(path) if is_grpc => vec![format!("~{path}")],
        PathMatch::Exact(path) => vec![format!("~{}$", escape(path))],
        PathMatch::Prefix(prefix) => match (prefix.trim_end_matches('/'), rule.filters.iter().any(replaces_prefix)) {
            ("", true) => vec!["~/(.*)".to_owned()],
            (prefix, true) => vec![format!("~{}$", escape(prefix)), format!("~{}(/.*)", escape(prefix))],
            (prefix, false) if is_grpc || prefix.is_empty() => vec![format!("{prefix}/")],
            (prefix, false) => vec![format!("~{}$", escape(prefix)), format!("{prefix}/")],
        },
        PathMatch::StartsWith(prefix) => vec![prefix.to_string()],
        PathMatch::Regex(pattern) => vec![format!("{}$", regex_path(pattern.trim_end_matches('$')))],
        PathMatch::RegexPrefix(pattern) => vec![regex_path(pattern)],
    }
}

/// Kong anchors a pattern at the start by itself, and wants it to begin with a slash.
fn regex_path(pattern: &str) -> String {
    match pattern.strip_prefix("(?i)") {
        Some(rest) => regex_path(rest).replacen('/', "/(?i)", 1),
        None => format!("~{}", pattern.trim_start_matches('^')),
    }
}

/// Unlike [`regex::escape`] it leaves `-` alone, as Kong's own controller does.
fn escape(path: &str) -> String {
    regex::escape(path).replace("\\-", "-")
}
