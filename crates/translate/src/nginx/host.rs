//! What holds for a whole host, whichever of its Ingresses asks for it.
//!
//! Only an Ingress that has such a part joins its hosts, and the others run again only if a host's
//! settings change.

use std::collections::BTreeMap;
use std::sync::Arc;

use tombolo_api::ingress::{Ingress, Path, PathType};
use tombolo_api::{Kind, Map, ObjectRef, Record, Str};
use tombolo_model::nginx::{Canary, CanaryValue, ClientCertificate, Template};
use tombolo_model::{DataPlane, Feature, TlsChoices, hostname};

use super::access;
use super::declared::Declared;
use super::snippet::Snippet;
use crate::annotations::nginx::{self as annotations, field};
use crate::engine::{Context, Topic};
use crate::gateway::ingress_class;
use crate::references::origin;
use crate::route::ingress::backend;

/// An Ingress's say in its hosts.
#[derive(Default, PartialEq)]
pub(crate) struct HostPart {
    has_patterns: bool,
    /// Those under `spec.tls` that rely on the class's certificate.
    hosts_without_secret: Vec<Str>,
    aliases: Vec<Str>,
    app_root: Option<Template>,
    snippet: Option<Snippet>,
    certificate: Option<CertificateCheck>,
    tls: Option<TlsChoices>,
    canaries: Vec<(Option<Str>, PathKey, HostCanary)>,
}

/// The check, or why it cannot be made.
pub(crate) type CertificateCheck = Result<Arc<ClientCertificate>, Str>;

pub(crate) type PathKey = (Str, u8);

#[derive(Default, PartialEq)]
pub(crate) struct Host {
    /// Every path is a regular expression.
    pub has_patterns: bool,
    pub uses_class_certificate: bool,
    pub aliases: Vec<Str>,
    pub app_root: Option<Template>,
    /// The oldest of each namespace, with its Ingress.
    pub snippets: BTreeMap<Str, (ObjectRef, Snippet)>,
    pub certificate: Option<CertificateCheck>,
    pub tls: Option<TlsChoices>,
    pub canaries: BTreeMap<PathKey, HostCanary>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct HostCanary {
    pub canary: Canary,
    pub keeps_own_affinity: bool,
    /// Its annotations that restrict access. The main Ingress must have them too.
    pub guards: Map,
}

pub(crate) fn path_key(path: &Path) -> PathKey {
    let kind = match path.kind {
        PathType::Exact => 0,
        PathType::Prefix => 1,
        PathType::ImplementationSpecific => 2,
    };
    (path.path.clone(), kind)
}

pub(crate) fn may_have_part(ingress: &Ingress) -> bool {
    !ingress.tls.is_empty()
        || ingress
            .annotations
            .keys()
            .any(|key| key.starts_with(annotations::PREFIX))
}

pub(crate) fn translate_part(cx: &mut Context<'_>, id: &ObjectRef) -> Option<()> {
    let ingress = cx
        .get::<Ingress>(id)
        .filter(|_| cx.config.data_plane() == DataPlane::Proxy)?;
    let class = ingress_class::of(cx, ingress.class.as_ref())?;
    let (declared, _) = annotations::read(cx, ingress, &class);
    let part = if declared.canary.is_enabled {
        HostPart {
            canaries: canaries(cx, ingress, &class, &declared),
            ..HostPart::default()
        }
    } else {
        part(cx, ingress, declared)
    };
    if part != HostPart::default() {
        for rule in &ingress.rules {
            cx.join(Topic::SharingHost(class.name.clone(), rule.host.clone()));
        }
        cx.derive(part);
    }
    Some(())
}

fn part(cx: &mut Context<'_>, ingress: &Record<Ingress>, declared: Declared) -> HostPart {
    let id = &ingress.meta.id;
    let mut paths = ingress.rules.iter().flat_map(|rule| &rule.paths);
    let rewrites = declared
        .rewrite_target
        .as_ref()
        .is_some_and(|target| paths.any(|it| it.path != *target));
    let mut hosts_without_secret = Vec::new();
    for tls in ingress.tls.iter().filter(|_| declared.routes_as_nginx) {
        let secret = tls
            .secret
            .as_ref()
            .map(|name| id.sibling(Kind::Secret, name));
        if secret.is_none_or(|secret| crate::certificates::load(cx, &secret, "").is_err()) {
            hosts_without_secret.extend(tls.hosts.iter().cloned());
        }
    }
    let certificate = match access::client_certificate(cx, &declared) {
        Ok(check) => check.map(Ok),
        Err((name, fault)) => annotations::refuse(cx, id, name, fault)
            .map(|fault| Err(fault.within(id).message.into())),
    };
    HostPart {
        has_patterns: declared.routes_as_nginx && (declared.use_regex || rewrites),
        hosts_without_secret,
        aliases: declared.aliases,
        app_root: declared.app_root,
        snippet: declared.server_snippet,
        certificate,
        tls: declared.tls,
        canaries: Vec::new(),
    }
}

fn canaries(
    cx: &mut Context<'_>,
    ingress: &Record<Ingress>,
    class: &ObjectRef,
    declared: &Declared,
) -> Vec<(Option<Str>, PathKey, HostCanary)> {
    let id = &ingress.meta.id;
    let wanted = &declared.canary;
    let value = match (&wanted.value, &wanted.pattern) {
        (Some(value), _) => CanaryValue::Equals(value.clone()),
        (None, Some(pattern)) => CanaryValue::Matches(pattern.clone()),
        (None, None) => CanaryValue::AlwaysOrNever,
    };
    let guards = annotations::restricting(&ingress.annotations);
    let mut found = Vec::new();
    for (index, rule) in ingress.rules.iter().enumerate() {
        for (at, path) in rule.paths.iter().enumerate() {
            let upstream = match backend(cx, id, class, &path.backend) {
                Ok(upstream) => super::locations::by_way_of(upstream, declared),
                Err(fault) => {
                    cx.fault(
                        id,
                        fault.at(format_args!("spec.rules[{index}].http.paths[{at}].backend")),
                    );
                    continue;
                }
            };
            let canary = Canary {
                ingress: origin(id),
                upstream,
                header: wanted.header.clone().map(|name| (name, value.clone())),
                cookie: wanted.cookie.clone(),
                weight: wanted.weight,
                total: wanted.total.max(100),
                balancing: declared.balancing(),
            };
            found.push((
                rule.host.clone(),
                path_key(path),
                HostCanary {
                    canary,
                    keeps_own_affinity: wanted.keeps_own_affinity,
                    guards: guards.clone(),
                },
            ));
        }
    }
    found
}

pub(crate) fn translate(cx: &mut Context<'_>, class: &Str, name: Option<&Str>) {
    let mut members: Vec<_> = cx
        .all::<Ingress>(Topic::SharingHost(class.clone(), name.cloned()))
        .collect();
    members.sort_by_key(|it| it.meta.age());
    let mut host = Host::default();
    for id in members.iter().map(|it| &it.meta.id) {
        let Some(part) = cx.host_part(id) else {
            continue;
        };
        host.has_patterns |= part.has_patterns;
        host.uses_class_certificate |= name.is_some_and(|name| {
            part.hosts_without_secret
                .iter()
                .any(|it| hostname::covers(it, name))
        });
        if let Some(snippet) = &part.snippet {
            host.snippets
                .entry(id.namespace.clone())
                .or_insert_with(|| (id.clone(), snippet.clone()));
        }
        // An Ingress also makes its own check of certificates, so that none is lost here.
        host.certificate = host.certificate.or_else(|| part.certificate.clone());
        keep_oldest(cx, id, "app-root", &mut host.app_root, &part.app_root);
        keep_oldest(cx, id, "ssl-ciphers", &mut host.tls, &part.tls);
        for alias in part.aliases.iter().filter(|alias| Some(*alias) != name) {
            if is_declared(cx, class, alias) {
                cx.warn(
                    id,
                    "IgnoredAnnotation",
                    field("server-alias"),
                    format_args!("{alias} is the host of an Ingress, which keeps it"),
                );
            } else if !host.aliases.contains(alias) {
                host.aliases.push(alias.clone());
            }
        }
        for (_, key, canary) in part.canaries.iter().filter(|(on, ..)| on.as_ref() == name) {
            let first = &host
                .canaries
                .entry(key.clone())
                .or_insert_with(|| canary.clone())
                .canary
                .ingress;
            if *first != canary.canary.ingress {
                cx.warn(
                    id,
                    "IgnoredAnnotation",
                    field("canary"),
                    format_args!("{first} is older, and is the one canary of {}", key.0),
                );
            }
        }
    }
    if host != Host::default() {
        cx.derive(host);
    }
}

fn keep_oldest<T: Clone + PartialEq>(
    cx: &mut Context<'_>,
    ingress: &ObjectRef,
    annotation: &str,
    kept: &mut Option<T>,
    offered: &Option<T>,
) {
    if let Some(offered) = offered
        && kept.get_or_insert_with(|| offered.clone()) != offered
    {
        cx.warn(
            ingress,
            "IgnoredAnnotation",
            field(annotation),
            "holds for a whole host, and an older Ingress has set it",
        );
    }
}

/// The Ingresses of a class that have a rule for this host.
pub(super) fn declaring<'w>(
    cx: &mut Context<'w>,
    class: &Str,
    host: Option<&Str>,
) -> Vec<&'w Record<Ingress>> {
    let all = cx.all::<Ingress>(Topic::Declaring(
        Kind::Ingress,
        host.cloned().unwrap_or_default(),
    ));
    all.filter(|it| ingress_class::of(cx, it.class.as_ref()).is_some_and(|own| own.name == *class))
        .collect()
}

pub(super) fn is_declared(cx: &mut Context<'_>, class: &Str, host: &Str) -> bool {
    !declaring(cx, class, Some(host)).is_empty()
}

/// Tells a canary of each of its paths that no other Ingress has, as such a path is not served.
pub(crate) fn report_lone_canary(
    cx: &mut Context<'_>,
    canary: &Record<Ingress>,
    class: &ObjectRef,
) {
    if let Err(why) = cx.config.data_plane().supports(Feature::NginxAnnotations) {
        let message =
            format_args!("{why}, so this Ingress is not served; use an HTTPRoute with weights");
        return cx.error(
            &canary.meta.id,
            "UnsupportedAnnotation",
            field("canary"),
            message,
        );
    }
    for (index, rule) in canary.rules.iter().enumerate() {
        let others = declaring(cx, &class.name, rule.host.as_ref());
        let mains = others
            .iter()
            .filter(|it| !annotations::is_canary(&it.annotations));
        let paths: Vec<_> = mains
            .flat_map(|it| &it.rules)
            .filter(|it| it.host == rule.host)
            .flat_map(|it| &it.paths)
            .map(path_key)
            .collect();
        for (at, path) in rule
            .paths
            .iter()
            .enumerate()
            .filter(|(_, it)| !paths.contains(&path_key(it)))
        {
            cx.error(&canary.meta.id, "NoMainIngress", format_args!("spec.rules[{index}].http.paths[{at}]"),
                format_args!("a canary needs another Ingress with this host, the path {} and its pathType; it gets no requests", path.path));
        }
    }
    if canary.default_backend.is_some() {
        cx.error(
            &canary.meta.id,
            "NoMainIngress",
            "spec.defaultBackend",
            "a canary takes requests only by its paths; give it the path / instead",
        );
    }
}
