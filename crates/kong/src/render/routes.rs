//! Kong's routes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};
use tombolo_model::kong::Plugin;
use tombolo_model::{
    Filter, Listener, Match, OriginKind, PathEdit, PathMatch, PlainHttp, Policy, Protocol, Route,
    Rule, Str, Timeouts, ValueMatch, hostname,
};

use super::upgrades::is_https_only;
use super::{Builder, filters, services, termination, tidy};

/// One of Kong's routes. Matches that differ only in their path share one.
struct Entity<'a> {
    service: String,
    name: String,
    fields: Value,
    paths: Vec<String>,
    /// Those that annotations name, which are entities of their own.
    plugins: &'a [Arc<Plugin>],
}

/// The error says why the route has to be left out.
pub(super) fn add(
    out: &mut Builder<'_>,
    route: &Route,
    listeners: &[&Listener],
) -> Result<(), Str> {
    let context = Context { route, listeners };
    if let Some(Plugin { origin, name, .. }) = context.doubled_plugin() {
        let why = format!("a rule needs a {name} plugin beside {origin}, and Kong takes only one");
        return Err(why.into());
    }
    let mut entities: Vec<Entity<'_>> = Vec::new();
    let mut positions = HashMap::new();
    for rule in &route.rules {
        if rule.is_default && std::mem::replace(&mut out.has_default_backend, true) {
            continue;
        }
        let service = services::add(out, route, rule, listeners);
        let any = [Match::default()];
        let matches = if rule.matches.is_empty() {
            &any[..]
        } else {
            &rule.matches
        };
        for (at, matcher) in matches.iter().enumerate() {
            let entity = context.entity(rule, at, matcher, &service);
            let plugins: Vec<_> = entity.plugins.iter().map(|it| &it.origin).collect();
            let key = (
                service.clone(),
                entity.fields.to_string(),
                plugins,
                rule.is_default,
            );
            let position = *positions.entry(key).or_insert(entities.len());
            match entities.get_mut(position) {
                Some(shared) => shared.paths.extend(entity.paths),
                None => entities.push(entity),
            }
        }
        // Kong would never use a second rule of a stream route.
        if rule.matches.is_empty() {
            break;
        }
    }
    for entity in entities {
        context.emit(out, entity);
    }
    Ok(())
}

struct Context<'a> {
    route: &'a Route,
    listeners: &'a [&'a Listener],
}

impl Context<'_> {
    fn emit(&self, out: &mut Builder<'_>, entity: Entity<'_>) {
        let Entity {
            service,
            mut name,
            mut fields,
            mut paths,
            plugins,
        } = entity;
        // Dots in objects' names let those of two namespaces give one name.
        while !out.route_names.insert(name.clone()) {
            name.push('_');
        }
        let mut seen = BTreeSet::new();
        paths.retain(|path| seen.insert(path.clone()));
        for plugin in plugins {
            out.plugin(plugin, Some(("route", &name)));
        }
        let tags = out.tags(&self.route.origin);
        for plugin in fields["plugins"].as_array_mut().into_iter().flatten() {
            plugin["tags"] = tags.clone();
        }
        let is_bare_redirect = is_https_only(&fields) && fields["plugins"] == json!([]);
        if is_bare_redirect
            && self.only(Protocol::Http)
            && self.route.rules.iter().all(|rule| rule.backends.is_empty())
        {
            out.upgrades.insert(name.clone());
        }
        fields["name"] = name.into();
        fields["paths"] = paths.into();
        fields["tags"] = tags;
        if let Some(routes) = out
            .services
            .get_mut(&service)
            .and_then(|service| service["routes"].as_array_mut())
        {
            routes.push(tidy(fields));
        }
    }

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

    fn entity<'r>(&self, rule: &'r Rule, at: usize, matcher: &Match, service: &str) -> Entity<'r> {
        let Policy {
            server_names,
            filters,
            strip_path,
            replace_host,
            plugins,
            // See `protocols` and `own_plugins`.
            plain_http_only: _,
            guards: _,
            // Kong's service gets the `attempt` timeout, and translation refuses the rest.
            protocol: _,
            timeouts:
                Timeouts {
                    request: _,
                    attempt: _,
                    io: _,
                },
        } = rule.policy();
        let entity = |fields, paths| Entity {
            service: service.to_owned(),
            name: self.name(rule, at),
            fields,
            paths,
            plugins,
        };
        if let Some(fields) = self.stream_fields(rule) {
            return entity(fields, Vec::new());
        }

        let kind = self.route.origin.kind;
        let is_grpc = kind == OriginKind::GrpcRoute;
        let (protocols, redirect) = self.protocols(rule.policy());
        let headers: BTreeMap<_, _> = matcher
            .headers
            .iter()
            .map(|header| (&header.name, values(&header.value)))
            .collect();
        let mut fields = json!({
            "hosts": self.hosts(rule),
            "headers": headers,
            "snis": server_names,
            "protocols": protocols,
            "https_redirect_status_code": redirect,
            "path_handling": "v0",
            "plugins": self.own_plugins(rule, matcher),
        });
        if !is_grpc {
            fields["methods"] = json!(matcher.methods);
            fields["preserve_host"] = (!replace_host).into();
            fields["strip_path"] = (*strip_path).into();
        }
        if kind == OriginKind::Ingress {
            fields["regex_priority"] = 0.into();
            fields["request_buffering"] = true.into();
            fields["response_buffering"] = true.into();
        }
        entity(fields, paths(filters, &matcher.path, is_grpc))
    }

    /// Unset for a route that carries HTTP.
    fn stream_fields(&self, rule: &Rule) -> Option<Value> {
        let mut fields = match self.route.origin.kind {
            OriginKind::TcpRoute => json!({ "protocols": ["tcp"] }),
            OriginKind::UdpRoute => json!({ "protocols": ["udp"] }),
            OriginKind::TlsRoute if self.only(Protocol::TlsTerminate) => {
                json!({ "protocols": ["tls"], "snis": self.hosts(rule) })
            }
            OriginKind::TlsRoute => {
                json!({ "protocols": ["tls_passthrough"], "snis": self.hosts(rule) })
            }
            _ => return None,
        };
        let ports = self.listeners.iter().map(|it| json!({ "port": it.port }));
        fields["destinations"] = ports.collect();
        Some(fields)
    }

    /// Those that stand for the rule's filters and guards.
    fn own_plugins(&self, rule: &Rule, matcher: &Match) -> Vec<Value> {
        if rule.failure.is_some() {
            return vec![termination("this route cannot be served; see its status")];
        }
        let scheme = if self.only(Protocol::Https) {
            "https"
        } else {
            "http"
        };
        let policy = rule.policy();
        filters::plugins(&policy.filters, &policy.guards, matcher, scheme)
    }

    /// A named plugin of the same type as one of ours. Kong would blame it, though other namespaces
    /// may use it too.
    fn doubled_plugin(&self) -> Option<&Plugin> {
        self.route.rules.iter().find_map(|rule| {
            let named = &rule.policy().plugins;
            if named.is_empty() {
                return None;
            }
            let ours = self.own_plugins(rule, rule.matches.first()?);
            ours.iter()
                .find_map(|ours| named.iter().find(|plugin| ours["name"] == *plugin.name))
                .map(AsRef::as_ref)
        })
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
        if let Some(host) = &rule.host {
            return BTreeSet::from([host.as_str()]);
        }
        let mut hosts = BTreeSet::new();
        for listener in self.listeners {
            match &listener.hostname {
                None if own.is_empty() => return BTreeSet::new(),
                None => hosts.extend(own.iter().map(|name| name.as_str())),
                Some(name) if own.is_empty() => _ = hosts.insert(name.as_str()),
                Some(name) => {
                    hosts.extend(own.iter().filter_map(|own| hostname::intersect(name, own)))
                }
            }
        }
        hosts
    }

    /// The protocols to match, where not Kong's default, and what plain HTTP gets if it is not
    /// among them.
    fn protocols(&self, policy: &Policy) -> (Vec<&'static str>, u16) {
        let upgrade = policy.filters.iter().find_map(|filter| match filter {
            Filter::Redirect(redirect) if redirect.hostname.is_none() => Some(redirect.status),
            _ => None,
        });
        let for_plain_http = upgrade.or(match policy.guards.plain_http {
            Some(PlainHttp::Redirect(status)) => Some(status),
            Some(PlainHttp::RedirectIfCertificate) if !self.route.certificates.is_empty() => {
                Some(308)
            }
            Some(PlainHttp::Refuse) => Some(426),
            _ => (self.only(Protocol::Https) || !policy.server_names.is_empty()).then_some(426),
        });
        let protocols = match (
            self.route.origin.kind == OriginKind::GrpcRoute,
            policy.plain_http_only,
        ) {
            (true, _) if policy.guards.plain_http.is_some() || !policy.server_names.is_empty() => {
                vec!["grpcs"]
            }
            (true, true) => vec!["grpc"],
            (true, false) => vec!["grpc", "grpcs"],
            (false, _) if for_plain_http.is_some() => vec!["https"],
            (false, true) => vec!["http"],
            // Over HTTPS as well, a redirect to a host of its own would loop.
            (false, false)
                if self.only(Protocol::Http)
                    && policy
                        .filters
                        .iter()
                        .any(|it| matches!(it, Filter::Redirect(_))) =>
            {
                vec!["http"]
            }
            (false, false) => Vec::new(),
        };
        (protocols, for_plain_http.unwrap_or(426))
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
fn paths(filters: &[Filter], path: &PathMatch, is_grpc: bool) -> Vec<String> {
    let replaces_prefix = |filter: &Filter| matches!(filter, Filter::Rewrite(rewrite) if matches!(rewrite.path, Some(PathEdit::Prefix(_))));
    match path {
        PathMatch::Exact(path) if is_grpc => vec![format!("~{path}")],
        PathMatch::Exact(path) => vec![format!("~{}$", escape(path))],
        PathMatch::Prefix(prefix) => match (
            prefix.trim_end_matches('/'),
            filters.iter().any(replaces_prefix),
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
