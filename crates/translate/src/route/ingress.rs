//! Ingresses, compiled to the same routes as Gateway API's.

use std::collections::HashMap;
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
use crate::policy::attachment::{self, Policies};
use crate::references::{missing, origin};
use crate::{certificates, dns};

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

    let from_nginx = ingress_class::is_nginx_like(cx, &class);
    let mut parsed = annotations::of_ingress(cx, id, &ingress.annotations, &class, from_nginx);
    let listeners = Vec::from_iter(&parent.sections);
    parsed.policy.attached = attachment::merge(&listeners, Policies::of(cx, id, &[]).on(None));
    if parsed.is_withdrawn {
        return None;
    }

    let mut rules = rules(cx, ingress, &class, &parsed);
    if cx.config.data_plane() == DataPlane::Kong && !cx.config.kong_service_facades {
        // The flag asks for what Kong's own controller does by default, which is to leave such
        // paths out.
        rules.retain(|rule| {
            rule.backends
                .iter()
                .all(|backend| backend.upstream.is_some())
        });
    }
    parsed.restrict(&mut rules);
    share_policy(cx, id, &mut rules, &parsed);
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
        certificates: certificates(cx, ingress),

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
    rules: &mut [Rule],
    parsed: &ParsedAnnotations,
) {
    let common = parsed.policy.clone().shared();
    let mut by_service = HashMap::new();
    for rule in rules {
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

fn rules(
    cx: &mut Context<'_>,
    ingress: &Record<Ingress>,
    class: &ObjectRef,
    parsed: &ParsedAnnotations,
) -> Vec<Rule> {
    let id = &ingress.meta.id;
    let rule = |cx: &mut Context<'_>, to: &api::Backend, field: &str| {
        let resolved = backend(cx, id, class, to);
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
        Rule {
            backends: vec![Backend {
                weight: 1,
                upstream,
                filters: Vec::new(),
            }],
            ..Rule::default()
        }
    };
    let mut rules = Vec::new();
    let mut budget = PatternBudget::default();
    for (index, declared) in ingress.rules.iter().enumerate() {
        let index = index as u32;
        let host = &declared.host;
        for (at, path) in declared.paths.iter().enumerate() {
            let field = format!("spec.rules[{index}].http.paths[{at}]");
            match path_match(path, parsed, &mut budget) {
                Ok(matcher) => rules.push(Rule {
                    index,
                    host: host.clone(),
                    matches: vec![Match {
                        path: matcher,
                        ..Match::default()
                    }],
                    ..rule(cx, &path.backend, &format!("{field}.backend"))
                }),
                Err(why) => {
                    cx.error(id, "UnsupportedValue", format_args!("{field}.path"), &why);
                    // What the pattern was to guard must not fall through to a wider rule.
                    let matches = vec![Match {
                        path: PathMatch::StartsWith(matches::literal_start(&path.path)),
                        ..Match::default()
                    }];
                    let closed = Rule {
                        index,
                        host: host.clone(),
                        matches,
                        failure: Some(why.into()),
                        ..Rule::default()
                    };
                    rules.extend(parsed.restrict_access().then_some(closed));
                }
            }
        }
        // A host with no paths sends everything to the default backend.
        if declared.paths.is_empty()
            && let Some(to) = &ingress.default_backend
        {
            rules.push(Rule {
                index,
                host: host.clone(),
                matches: vec![Match::default()],
                ..rule(cx, to, "spec.defaultBackend")
            });
        }
    }
    if let Some(to) = &ingress.default_backend {
        let index = ingress.rules.len() as u32;
        rules.push(Rule {
            index,
            is_default: true,
            matches: vec![Match::default()],
            ..rule(cx, to, "spec.defaultBackend")
        });
    }
    rules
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

fn backend(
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
