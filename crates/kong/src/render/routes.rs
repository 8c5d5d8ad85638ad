//! Kong's routes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Value, json};
use tombolo_model::kong::Plugin;
use tombolo_model::{
    Filter, Listener, Match, OriginKind, PathEdit, PathMatch, PlainHttp, Protocol, Route,
    RouteOptions, Rule, Str, ValueMatch, hostname,
};

use super::upgrades::is_https_only;
use super::{Builder, filters, services, termination, tidy};

/// The error says why the route has to be left out.
pub(super) fn add(
    out: &mut Builder<'_>,
    route: &Route,
    listeners: &[&Listener],
) -> Result<(), Str> {
    let default = RouteOptions::default();
    let context = Context {
        route,
        listeners,
        options: route.options.as_deref().unwrap_or(&default),
    };
    if let Some(plugin) = context.doubled_plugin() {
        let Plugin { origin, name, .. } = plugin;
        return Err(format!(
            "a rule needs a {name} plugin beside {origin}, and Kong takes only one"
        )
        .into());
    }
    // Each entity with its service and its name. Matches that differ only in their path share one.
    let mut entities: Vec<(String, String, Value, Vec<String>)> = Vec::new();
    let mut positions = HashMap::new();
    for rule in &route.rules {
        if rule.is_default && std::mem::replace(&mut out.has_default_backend, true) {
            continue;
        }
        let service = services::add(out, route, rule, listeners);
        let any = [Match::default()];
        for (at, matcher) in (if rule.matches.is_empty() {
            &any[..]
        } else {
            &rule.matches
        })
        .iter()
        .enumerate()
        {
            let (entity, paths) = context.entity(rule, matcher);
            let key = (service.clone(), entity.to_string(), rule.is_default);
            let position = *positions.entry(key).or_insert(entities.len());
            match entities.get_mut(position) {
                Some((.., shared)) => shared.extend(paths),
                None => entities.push((service.clone(), context.name(rule, at), entity, paths)),
            }
        }
        // Kong would never use a second rule of a stream route.
        if rule.matches.is_empty() {
            break;
        }
    }
    for (service, mut name, mut entity, mut paths) in entities {
        // Dots in objects' names let those of two namespaces give one name.
        while !out.route_names.insert(name.clone()) {
            name.push('_');
        }
        let mut seen = BTreeSet::new();
        paths.retain(|path| seen.insert(path.clone()));
        context
            .options
            .plugins
            .iter()
            .for_each(|plugin| out.plugin(plugin, Some(("route", &name))));
        let tags = out.tags(&route.origin);
        entity["plugins"]
            .as_array_mut()
            .into_iter()
            .flatten()
            .for_each(|plugin| plugin["tags"] = tags.clone());
        let is_bare_redirect = is_https_only(&entity) && entity["plugins"] == json!([]);
        if is_bare_redirect
            && context.only(Protocol::Http)
            && route.rules.iter().all(|rule| rule.backends.is_empty())
        {
            out.upgrades.insert(name.clone());
        }
        (entity["name"], entity["paths"], entity["tags"]) = (name.into(), paths.into(), tags);
        if let Some(routes) = out
            .services
            .get_mut(&service)
            .and_then(|service| service["routes"].as_array_mut())
        {
            routes.push(tidy(entity));
        }
    }
    Ok(())
}

struct Context<'a> {
    route: &'a Route,
    listeners: &'a [&'a Listener],
    options: &'a RouteOptions,
}

impl Context<'_> {
    fn name(&self, rule: &Rule, matcher: usize) -> String {
        let origin = &self.route.origin;
        let namespace = &origin.namespace;
        let name = &origin.name;
        let host = rule.host.as_deref().unwrap_or_default().replace('*', "_");
        match rule
            .backends
            .first()
            .and_then(|backend| backend.upstream.as_ref())
        {
            _ if origin.kind != OriginKind::Ingress => {
                format!("{}.{matcher}", services::rule_name(origin, rule))
            }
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
        let kind = self.route.origin.kind;
        let options = self.options;
        let destinations = || {
            self.listeners
                .iter()
                .map(|listener| json!({ "port": listener.port }))
                .collect::<Value>()
        };
        let stream = match kind {
            OriginKind::TcpRoute => {
                Some(json!({ "protocols": ["tcp"], "destinations": destinations() }))
            }
            OriginKind::UdpRoute => {
                Some(json!({ "protocols": ["udp"], "destinations": destinations() }))
            }
            OriginKind::TlsRoute => {
                let protocol = if self.only(Protocol::TlsTerminate) {
                    "tls"
                } else {
                    "tls_passthrough"
                };
                Some(
                    json!({ "protocols": [protocol], "snis": self.hosts(rule), "destinations": destinations() }),
                )
            }
            _ => None,
        };
        if let Some(entity) = stream {
            return (entity, Vec::new());
        }

        let is_grpc = kind == OriginKind::GrpcRoute;
        let (protocols, redirect) = self.protocols(rule);
        let headers: BTreeMap<_, _> = matcher
            .headers
            .iter()
            .map(|header| (&header.name, values(&header.value)))
            .collect();
        let mut entity = json!({
            "hosts": self.hosts(rule),
            "headers": headers,
            "snis": options.server_names,
            "protocols": protocols,
            "https_redirect_status_code": redirect,
            "path_handling": "v0",
            "plugins": self.plugins(rule, matcher),
        });
        if !is_grpc {
            entity["methods"] = json!(matcher.methods);
            entity["preserve_host"] = options.preserve_host.unwrap_or(true).into();
            entity["strip_path"] = options.strip_path.unwrap_or(false).into();
        }
        if kind == OriginKind::Ingress {
            (
                entity["regex_priority"],
                entity["request_buffering"],
                entity["response_buffering"],
            ) = (0.into(), true.into(), true.into());
        }
        (entity, paths(rule, &matcher.path, is_grpc))
    }

    /// Those that stand for the rule's filters and the route's options.
    fn plugins(&self, rule: &Rule, matcher: &Match) -> Vec<Value> {
        let scheme = if self.only(Protocol::Https) {
            "https"
        } else {
            "http"
        };
        match &rule.failure {
            Some(_) => vec![termination("this route cannot be served; see its status")],
            None => filters::plugins(rule, matcher, self.options, scheme),
        }
    }

    /// A named plugin of the same type as one of ours. Kong would blame it, though other namespaces
    /// may use it too.
    fn doubled_plugin(&self) -> Option<&Plugin> {
        let named = &self.options.plugins;
        let rules = self.route.rules.iter().filter(|_| !named.is_empty());
        let mut ours = rules
            .filter_map(|rule| Some(self.plugins(rule, rule.matches.first()?)))
            .flatten();
        ours.find_map(|ours| named.iter().find(|plugin| ours["name"] == *plugin.name))
            .map(AsRef::as_ref)
    }

    fn only(&self, protocol: Protocol) -> bool {
        self.listeners
            .iter()
            .all(|listener| listener.protocol == protocol)
    }

    /// Kong has no listeners, so theirs and the route's hostnames are intersected here. Empty
    /// matches all.
    fn hosts<'a>(&'a self, rule: &'a Rule) -> BTreeSet<&'a str> {
        let own = &self.route.hostnames;
        let mut hosts = BTreeSet::from_iter(rule.host.as_deref());
        for listener in self.listeners.iter().filter(|_| rule.host.is_none()) {
            match &listener.hostname {
                None if own.is_empty() => return BTreeSet::new(),
                None => hosts.extend(own.iter().map(|name| name.as_str())),
                Some(name) if own.is_empty() => _ = hosts.insert(name),
                Some(name) => {
                    hosts.extend(own.iter().filter_map(|own| hostname::intersect(name, own)))
                }
            }
        }
        hosts
    }

    /// The protocols to match, where not Kong's default, and what plain HTTP gets if it is not
    /// among them.
    fn protocols(&self, rule: &Rule) -> (Vec<&'static str>, u16) {
        let options = self.options;
        let upgrade = rule.filters.iter().find_map(|filter| match filter {
            Filter::Redirect(redirect) if redirect.hostname.is_none() => Some(redirect.status),
            _ => None,
        });
        let refusal = upgrade.or(match options.plain_http {
            Some(PlainHttp::Redirect(status)) => Some(status),
            Some(PlainHttp::RedirectIfCertificate) if !self.route.certificates.is_empty() => {
                Some(308)
            }
            Some(PlainHttp::Refuse) => Some(426),
            _ => (self.only(Protocol::Https) || !options.server_names.is_empty()).then_some(426),
        });
        let protocols = match (
            self.route.origin.kind == OriginKind::GrpcRoute,
            options.plain_http_only,
        ) {
            (true, _) if options.plain_http.is_some() || !options.server_names.is_empty() => {
                vec!["grpcs"]
            }
            (true, true) => vec!["grpc"],
            (true, false) => vec!["grpc", "grpcs"],
            (false, _) if refusal.is_some() => vec!["https"],
            (false, true) => vec!["http"],
            // Over HTTPS as well, a redirect to a host of its own would loop.
            (false, false)
                if self.only(Protocol::Http)
                    && rule
                        .filters
                        .iter()
                        .any(|it| matches!(it, Filter::Redirect(_))) =>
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
        ValueMatch::Exact(text) if text.starts_with("~*") => {
            vec![format!("~*^{}$", regex::escape(text))]
        }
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
        PathMatch::Prefix(prefix) => match (
            prefix.trim_end_matches('/'),
            rule.filters.iter().any(replaces_prefix),
        ) {
            ("", true) => vec!["~/(.*)".to_owned()],
            (prefix, true) => vec![
                format!("~{}$", escape(prefix)),
                format!("~{}(/.*)", escape(prefix)),
            ],
            (prefix, false) if is_grpc || prefix.is_empty() => vec![format!("{prefix}/")],
            (prefix, false) => vec![format!("~{}$", escape(prefix)), format!("{prefix}/")],
        },
        PathMatch::StartsWith(prefix) => vec![prefix.to_string()],
        PathMatch::Regex(pattern) => {
            vec![format!("{}$", regex_path(pattern.trim_end_matches('$')))]
        }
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
