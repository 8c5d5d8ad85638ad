//! Ingresses, compiled to the same routes as Gateway API's.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tombolo_api::ingress::{self as api, Ingress, PathType, Port};
use tombolo_api::kong::ServiceFacade;
use tombolo_api::status::Body;
use tombolo_api::{Kind, ObjectRef, Record};
use tombolo_model::{
    self as model, Backend, DataPlane, HostCertificate, Match, PathMatch, PatternBudget, Rule,
    Transport, UpstreamId,
};

use super::{backends, matches};
use crate::annotations::{self, ParsedAnnotations};
use crate::engine::Context;
use crate::fault::Fault;
use crate::gateway::ingress_class;
use crate::kong::plugins;
use crate::nginx::declared::Declared;
use crate::nginx::locations::Locations;
use crate::policy::attachment::{self, Policies};
use crate::references::{missing, origin};
use crate::{certificates, dns, nginx};

/// A rule, and the parts of the Ingress that it came from.
#[derive(Clone)]
pub(crate) struct Draft<'a> {
    pub rule: Rule,
    pub path: Option<&'a api::Path>,
    pub backend: Option<&'a api::Backend>,
    /// What it answers in place of a backend.
    pub answer: Option<model::nginx::Return>,
}

struct Drafting<'a> {
    ingress: &'a Record<Ingress>,
    class: &'a ObjectRef,
    parsed: &'a ParsedAnnotations,
    declared: &'a Declared,
}

pub(crate) fn translate(cx: &mut Context<'_>, id: &ObjectRef) {
    let route = cx.get::<Ingress>(id).and_then(|ingress| build(cx, ingress));
    cx.put_route(origin(id), route);
}

fn build(cx: &mut Context<'_>, ingress: &Record<Ingress>) -> Option<Arc<model::Route>> {
    let id = &ingress.meta.id;
    let class = ingress_class::of(cx, ingress.class.as_ref())?;
    let parent = cx.parent(&class)?;
    let exposed = cx.exposed(&class)?;
    cx.set_status(&ingress.meta, Body::Ingress(exposed.addresses.clone()));

    let (declared, fault) = annotations::nginx::read(cx, ingress, &class);
    let mut parsed =
        annotations::of_ingress(cx, id, &ingress.annotations, &class, (&declared, fault));
    let listeners = Vec::from_iter(&parent.sections);
    parsed.policy.attached = attachment::merge(&listeners, Policies::of(cx, id, &[]).on(None));
    if declared.canary.is_enabled {
        // The Ingress that it shares its paths with serves it.
        nginx::host::report_lone_canary(cx, ingress, &class);
        return None;
    }

    let mut drafts = Drafting {
        ingress,
        class: &class,
        parsed: &parsed,
        declared: &declared,
    }
    .all(cx);
    if cx.config.data_plane() == DataPlane::Kong && !cx.config.kong_service_facades {
        // The flag asks for what Kong's own controller does by default, which is to leave such
        // paths out.
        drafts.retain(|Draft { rule, .. }| {
            rule.backends
                .iter()
                .all(|backend| backend.upstream.is_some())
        });
    }
    share_policy(cx, id, &mut drafts, &parsed);
    let mut locations = Locations::new(ingress, &class, &declared);
    let mut rules: Vec<_> = drafts
        .into_iter()
        .map(|it| locations.finish(cx, it))
        .collect();
    let mut certificates = certificates(cx, ingress);
    add_aliases(cx, &class, &mut rules, &mut certificates);
    if declared.needs_location {
        nginx::routing::cover_unlisted_hosts(&mut certificates, &rules);
    }
    parsed.restrict(&mut rules);
    if let Some(fault) = attachment::finish(cx, &mut rules, id.kind) {
        cx.fault(id, fault);
    }

    if parent.is_served {
        for host in rules.iter().filter_map(|rule| rule.host.as_ref()) {
            dns::claim(cx, host);
        }
    }
    let served = if parent.is_served {
        &parent.sections[..]
    } else {
        &[]
    };
    let listeners = served.iter().map(|section| section.id.clone()).collect();
    let route = model::Route {
        certificates,

        ..super::new_route(&ingress.meta, listeners, rules)
    };
    let served = super::serve(cx, route)?;
    if let Some(paths) = super::overlaps::enter(cx, &served) {
        cx.derive(paths);
    }
    Some(served)
}

/// Gives each rule the Ingress's policy, and the plugins that it inherits. An Ingress can have
/// thousands of paths, so those with one Service share it.
fn share_policy(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    drafts: &mut [Draft<'_>],
    parsed: &ParsedAnnotations,
) {
    let common = parsed.policy.clone().shared();
    let mut by_service = HashMap::new();
    for Draft { rule, .. } in drafts {
        let service = rule.services().next().cloned();
        let policy = by_service.entry(service).or_insert_with(|| {
            let mut policy = parsed.policy.clone();
            // It fails only where a rule has several Services.
            _ = plugins::add_inherited(cx, id, &mut policy, &rule.backends, &parsed.global_plugins);
            if policy.plugins.len() == parsed.policy.plugins.len() {
                common.clone()
            } else {
                policy.shared()
            }
        });
        rule.policy.clone_from(policy);
    }
}

fn add_aliases(
    cx: &mut Context<'_>,
    class: &ObjectRef,
    rules: &mut Vec<Rule>,
    certificates: &mut Vec<HostCertificate>,
) {
    let mut copies = Vec::new();
    let mut seen = BTreeSet::new();
    for rule in rules
        .iter()
        .filter(|rule| rule.host.is_some() || !rule.is_default)
    {
        for alias in cx
            .nginx_host(&class.name, rule.host.as_ref())
            .iter()
            .flat_map(|it| &it.aliases)
        {
            copies.push(Rule {
                host: Some(alias.clone()),
                ..rule.clone()
            });
            if seen.insert(alias)
                && let Some(own) = certificates.iter().find(|it| it.hostname == rule.host)
            {
                certificates.push(HostCertificate {
                    hostname: Some(alias.clone()),
                    certificate: own.certificate.clone(),
                });
            }
        }
    }
    rules.extend(copies);
}

impl<'a> Drafting<'a> {
    fn all(&self, cx: &mut Context<'_>) -> Vec<Draft<'a>> {
        let ingress = self.ingress;
        let mut drafts = Vec::new();
        let mut budget = PatternBudget::default();
        let paths = ingress
            .rules
            .iter()
            .flat_map(|rule| rule.paths.iter().map(move |path| (&rule.host, path)));
        let mut have_root: BTreeSet<_> = paths
            .filter(|(_, it)| it.path == "/" && it.kind != PathType::Exact)
            .map(|(host, _)| host)
            .collect();
        for (index, declared) in ingress.rules.iter().enumerate() {
            let place = Rule {
                index: index as u32,
                host: declared.host.clone(),
                matches: vec![Match::default()],
                ..Rule::default()
            };
            for at in 0..declared.paths.len() {
                self.path(cx, &place, at, &mut budget, &mut drafts);
            }
            if declared.paths.is_empty()
                && let Some(to) = &ingress.default_backend
            {
                // A host with no paths sends everything to the default backend.
                drafts.push(self.to(cx, place, to, "spec.defaultBackend"));
            } else if have_root.insert(&declared.host) {
                drafts.extend(self.rest_of_host(cx, place, declared));
            }
        }
        // To ingress-nginx, the default backend of an Ingress with rules is for their hosts alone.
        let takes_every_host = !self.declared.routes_as_nginx
            || ingress.rules.is_empty()
            || ingress.rules.iter().any(|it| it.host.is_none());
        if let Some(to) = ingress
            .default_backend
            .as_ref()
            .filter(|_| takes_every_host)
        {
            let place = Rule {
                index: ingress.rules.len() as u32,
                is_default: true,
                matches: vec![Match::default()],
                ..Rule::default()
            };
            drafts.push(self.to(cx, place, to, "spec.defaultBackend"));
        }
        if self.declared.from_to_www_redirect {
            drafts.extend(nginx::routing::www_redirects(
                cx,
                ingress,
                self.class,
                self.declared,
            ));
        }
        drafts
    }

    fn path(
        &self,
        cx: &mut Context<'_>,
        place: &Rule,
        at: usize,
        budget: &mut PatternBudget,
        drafts: &mut Vec<Draft<'a>>,
    ) {
        let path = &self.ingress.rules[place.index as usize].paths[at];
        let field = format!("spec.rules[{}].http.paths[{at}]", place.index);
        let routes_as_nginx = self.declared.routes_as_nginx;
        let host = cx.nginx_host(&self.class.name, place.host.as_ref());
        let found = match (routes_as_nginx, host) {
            (true, Some(host)) if host.has_patterns => {
                nginx::routing::patterns(path, self.declared, budget)
            }
            (true, _) => {
                path_match(path, self.parsed, budget).map(|it| vec![nginx::routing::literal(it)])
            }
            (false, _) => path_match(path, self.parsed, budget).map(|it| vec![it]),
        };
        let with = |paths: Vec<PathMatch>| Rule {
            matches: paths
                .into_iter()
                .map(|path| Match {
                    path,
                    ..Match::default()
                })
                .collect(),
            ..place.clone()
        };
        match found {
            Ok(found) => {
                let draft = Draft {
                    path: Some(path),
                    ..self.to(cx, with(found), &path.backend, &format!("{field}.backend"))
                };
                let redirect = routes_as_nginx
                    .then(|| nginx::routing::slash_redirect(&draft))
                    .flatten();
                drafts.extend([Some(draft), redirect].into_iter().flatten());
            }
            Err(why) => {
                cx.error(
                    &self.ingress.meta.id,
                    "UnsupportedValue",
                    format_args!("{field}.path"),
                    &why,
                );
                // What the pattern was to guard must not fall through to a wider rule.
                let rule = Rule {
                    failure: Some(why.into()),
                    ..with(vec![PathMatch::StartsWith(matches::literal_start(
                        &path.path,
                    ))])
                };
                drafts.extend(self.parsed.restrict_access().then(|| Draft::bare(rule)));
            }
        }
    }

    /// The rule for a host's other paths. Any class needs one where a host has settings of its own, as a
    /// handshake finds them by the path `/`.
    fn rest_of_host(
        &self,
        cx: &mut Context<'_>,
        place: Rule,
        declared: &api::Rule,
    ) -> Option<Draft<'a>> {
        let host = cx.nginx_host(&self.class.name, Some(declared.host.as_ref()?));
        let has_handshake = host.is_some_and(|it| it.certificate.is_some() || it.tls.is_some());
        let has_answer = declared.paths.is_empty() && self.declared.needs_location;
        if !self.declared.routes_as_nginx && !has_handshake && !has_answer {
            return None;
        }
        let place = Rule {
            is_default: true,
            ..place
        };
        if let Some(to) = &self.ingress.default_backend {
            return Some(self.to(cx, place, to, "spec.defaultBackend"));
        }
        let upstream = nginx::locations::default_backend(cx, self.declared);
        Some(Draft::bare(Rule {
            // It gives way to that of an Ingress with more to say about those paths.
            is_implied: !declared.paths.is_empty(),
            backends: Vec::from_iter(upstream.map(|it| Backend {
                weight: 1,
                upstream: Some(it),
                filters: Vec::new(),
            })),
            ..place
        }))
    }

    fn to(
        &self,
        cx: &mut Context<'_>,
        place: Rule,
        to: &'a api::Backend,
        field: &str,
    ) -> Draft<'a> {
        let id = &self.ingress.meta.id;
        let resolved = backend(cx, id, self.class, to);
        if let Some(fault) = backends::fault(cx, &resolved) {
            cx.fault(id, fault.at(field));
        }
        // Kong keeps its entities, with no targets, while a Service is away.
        let upstream = resolved.ok().or_else(|| match to {
            api::Backend::Service {
                name,
                port: Port::Number(port),
            } if cx.config.data_plane() == DataPlane::Kong => {
                let service = origin(&id.sibling(Kind::Service, name));
                Some(UpstreamId {
                    service,
                    port: *port,
                    transport: Transport::Tcp,
                    without_balancing: false,
                })
            }
            _ => None,
        });
        let upstream = upstream.map(|it| nginx::locations::by_way_of(it, self.declared));
        let backends = vec![Backend {
            weight: 1,
            upstream,
            filters: Vec::new(),
        }];
        Draft {
            backend: Some(to),
            ..Draft::bare(Rule { backends, ..place })
        }
    }
}

impl Draft<'_> {
    fn bare(rule: Rule) -> Self {
        Self {
            rule,
            path: None,
            backend: None,
            answer: None,
        }
    }
}

fn path_match(
    declared: &api::Path,
    parsed: &ParsedAnnotations,
    budget: &mut PatternBudget,
) -> Result<PathMatch, String> {
    let path = &declared.path;
    let kong_pattern = path.strip_prefix(parsed.regex_marker.as_deref().unwrap_or("/~"));
    Ok(match (declared.kind, kong_pattern) {
        (PathType::Exact, _) => PathMatch::Exact(path.clone()),
        _ if parsed.paths_are_patterns && path != "/" => {
            PathMatch::RegexPrefix(matches::regex(&format!("(?i){path}"), budget)?)
        }
        (PathType::Prefix, _) => PathMatch::Prefix(path.clone()),
        (PathType::ImplementationSpecific, Some(pattern)) => {
            PathMatch::RegexPrefix(matches::regex(pattern, budget)?)
        }
        (PathType::ImplementationSpecific, None) => PathMatch::StartsWith(path.clone()),
    })
}

pub(crate) fn backend(
    cx: &mut Context<'_>,
    ingress: &ObjectRef,
    class: &ObjectRef,
    to: &api::Backend,
) -> Result<UpstreamId, Fault> {
    match to {
        api::Backend::Service { name, port } => backends::service(
            cx,
            &ingress.sibling(Kind::Service, name),
            port,
            Transport::Tcp,
        ),
        api::Backend::Resource(to) if !to.is(Kind::KongServiceFacade) => Err(Fault::new(
            "InvalidKind",
            format!(
                "{:?} cannot be a backend; use a Service or a KongServiceFacade",
                to.kind
            ),
        )),
        api::Backend::Resource(_) if !cx.config.kong_service_facades => Err(Fault::new(
            "InvalidKind",
            "facades are turned off by --kong-service-facades=false",
        )),
        api::Backend::Resource(to) => {
            let id = ingress.sibling(Kind::KongServiceFacade, &to.name);
            let facade = cx
                .get::<ServiceFacade>(&id)
                .ok_or_else(|| missing(cx, &id, backends::NOT_FOUND))?;
            if ingress_class::of(cx, facade.class.as_ref()).as_ref() != Some(class) {
                let message = format!(
                    "{id} needs the annotation kubernetes.io/ingress.class: {}",
                    class.name
                );
                return Err(Fault::new(backends::NOT_FOUND, message));
            }
            let service = id.sibling(Kind::Service, &facade.backend_ref.name);
            let port = Port::Number(facade.backend_ref.port);
            Ok(UpstreamId {
                service: origin(&id),
                ..backends::service(cx, &service, &port, Transport::Tcp)?
            })
        }
    }
}

/// A Secret that is missing only leaves its hosts without HTTPS, so that an ACME challenge can be
/// served meanwhile.
fn certificates(cx: &mut Context<'_>, ingress: &Record<Ingress>) -> Vec<HostCertificate> {
    let mut found = Vec::new();
    for (at, tls) in ingress.tls.iter().enumerate() {
        let Some(secret) = &tls.secret else { continue };
        match certificates::load(
            cx,
            &ingress.meta.id.sibling(Kind::Secret, secret),
            "InvalidCertificateRef",
        ) {
            Ok(certificate) => {
                let hostnames = tls
                    .hosts
                    .iter()
                    .cloned()
                    .map(Some)
                    .chain(tls.hosts.is_empty().then_some(None));
                found.extend(hostnames.map(|hostname| HostCertificate {
                    hostname,
                    certificate: certificate.clone(),
                }));
            }
            Err(fault) => cx.fault(
                &ingress.meta.id,
                fault.at(format_args!("spec.tls[{at}].secretName")),
            ),
        }
    }
    found
}
