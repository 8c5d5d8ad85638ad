//! Kong's routes, and the plugins that annotations put on them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};
use tombolo_model::kong::Plugin;
use tombolo_model::{Origin, OriginKind, Rule, Str};

use super::entry::{Criteria, Entry, Scheme, Schemes};
use super::listeners::{Host, is_wide};
use super::plan::Plan;
use super::{NamedPlugins, services, streams, tags, tidy};

/// Kong holds only requests over TLS to a route's server names, so this one leaves it plain HTTP.
const NO_SERVER_NAME: &str = "plain-http.invalid";
/// Kong nests its expression for a route one level deeper with each host.
const MAX_HOSTS: usize = 256;

/// What one of our routes becomes.
#[derive(Default)]
pub(super) struct Routes {
    pub routes: Vec<KongRoute>,
    pub plugins: NamedPlugins,
}

pub(super) struct KongRoute {
    pub name: String,
    pub service: String,
    pub json: String,
}

/// Entries that differ only in host and path can share a route.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Form {
    /// Its address, by which it is known within a plan.
    outcome: usize,
    criteria: Arc<Criteria>,
    schemes: Schemes,
    regex_priority: u16,
    for_plain_http: Option<u16>,
}

/// `is_taken` tells the names of other routes.
pub(super) fn render(plan: &Plan, entries: &[Entry], is_taken: &dyn Fn(&str) -> bool) -> Routes {
    let mut out = Builder {
        origin: &plan.route.origin,
        is_taken,
        uses: HashMap::new(),
        routes: Routes::default(),
    };
    if plan.is_stream() {
        // A second rule would never be used.
        if let Some(rule) = plan.route.rules.first() {
            let name = name(out.origin, rule, 0);
            let service = services::rule_name(out.origin, rule);
            out.add(
                &name,
                &service,
                streams::fields(plan),
                &rule.policy().plugins,
            );
        }
        return out.routes;
    }
    for Group {
        first,
        hosts,
        paths,
    } in groups(entries)
    {
        let claim = &first.claim;
        let name = name(out.origin, claim.candidate.rule(), claim.position.1);
        for hosts in hosts.chunks(MAX_HOSTS) {
            let fields = fields(first, hosts, &paths);
            out.add(
                &name,
                &claim.outcome.service,
                fields,
                &claim.outcome.plugins,
            );
        }
    }
    out.routes
}

struct Group<'a> {
    first: &'a Entry,
    hosts: Vec<Host>,
    paths: Vec<String>,
}

fn groups(entries: &[Entry]) -> Vec<Group<'_>> {
    // Each path first gathers its hosts. One wildcard among them would lower the rank of all.
    let mut by_path = BTreeMap::new();
    for entry in entries {
        let path = match entry.regex_priority {
            Some(_) => entry.claim.path.as_regex(),
            None => entry.claim.path.text.clone(),
        };
        let form = Form {
            outcome: Arc::as_ptr(&entry.claim.outcome).addr(),
            criteria: entry.criteria.clone(),
            schemes: entry.schemes,
            regex_priority: entry.regex_priority.unwrap_or(0),
            for_plain_http: entry.for_plain_http,
        };
        let breadth = (is_wide(&entry.host), entry.host.is_none());
        let (_, hosts) = by_path
            .entry((entry.claim.position, form, breadth, path))
            .or_insert((entry, BTreeSet::new()));
        hosts.insert(entry.host.clone());
    }

    let mut groups = Vec::new();
    let mut positions = BTreeMap::new();
    let mut seen = BTreeSet::new();
    for ((_, form, _, path), (first, hosts)) in by_path {
        let at = *positions
            .entry((form, hosts.clone()))
            .or_insert(groups.len());
        if at == groups.len() {
            groups.push(Group {
                first,
                hosts: Vec::from_iter(hosts),
                paths: Vec::new(),
            });
        }
        if seen.insert((at, path.clone())) {
            groups[at].paths.push(path);
        }
    }
    groups
}

fn fields(entry: &Entry, hosts: &[Host], paths: &[String]) -> Value {
    let Criteria {
        methods,
        headers,
        server_names,
    } = &*entry.criteria;
    let is_grpc = entry.claim.origin().kind == OriginKind::GrpcRoute;
    let needs_tls = entry.for_plain_http.is_some() || !entry.schemes.has(Scheme::Http);
    // Always stated, since Kong's default has changed.
    let protocols: &[&str] = match (is_grpc, needs_tls) {
        (true, true) => &["grpcs"],
        (true, false) => &["grpc", "grpcs"],
        (false, true) => &["https"],
        (false, false) => &["http", "https"],
    };
    let mut fields = entry.claim.outcome.fields.clone();
    fields["hosts"] = json!(hosts.iter().flatten().collect::<Vec<&Str>>());
    fields["paths"] = json!(paths);
    fields["methods"] = json!(methods);
    fields["headers"] = json!(headers);
    fields["protocols"] = json!(protocols);
    fields["https_redirect_status_code"] = entry.for_plain_http.unwrap_or(426).into();
    fields["snis"] = match entry.schemes {
        Schemes::Only(Scheme::Http) => json!([NO_SERVER_NAME]),
        _ => json!(server_names),
    };
    if let Some(priority @ 1..) = entry.regex_priority {
        fields["regex_priority"] = priority.into();
    }
    fields
}

/// As Kong Ingress Controller names it.
fn name(origin: &Origin, rule: &Rule, matcher: usize) -> String {
    let Origin {
        kind,
        namespace,
        name,
    } = origin;
    let host = rule.host.as_deref().unwrap_or_default().replace('*', "_");
    match rule
        .backends
        .first()
        .and_then(|backend| backend.upstream.as_ref())
    {
        _ if *kind != OriginKind::Ingress => {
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

struct Builder<'a> {
    origin: &'a Origin,
    is_taken: &'a dyn Fn(&str) -> bool,
    /// How many names have been made of each stem.
    uses: HashMap<String, usize>,
    routes: Routes,
}

impl Builder<'_> {
    fn add(&mut self, stem: &str, service: &str, mut fields: Value, plugins: &[Arc<Plugin>]) {
        let name = self.free_name(stem);
        for named in plugins {
            self.routes.plugins.add(named, "route", &name);
        }
        for own in fields["plugins"].as_array_mut().into_iter().flatten() {
            own["tags"] = tags(self.origin);
        }
        fields["name"] = name.as_str().into();
        fields["tags"] = tags(self.origin);
        self.routes.routes.push(KongRoute {
            name,
            service: service.to_owned(),
            json: tidy(fields).to_string(),
        });
    }

    fn free_name(&mut self, stem: &str) -> String {
        let uses = self.uses.entry(stem.to_owned()).or_default();
        loop {
            let name = match *uses {
                0 => stem.to_owned(),
                1 => format!("{stem}_"),
                more => format!("{stem}_{more}"),
            };
            *uses += 1;
            if !(self.is_taken)(&name) {
                return name;
            }
        }
    }
}
