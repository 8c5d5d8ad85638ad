//! BackendTLSPolicy.

use std::collections::BTreeSet;
use std::sync::Arc;

use tombolo_api::core::{Service, ServicePort};
use tombolo_api::gateway::{BackendTlsPolicy, ParentRef, Reference};
use tombolo_api::multicluster::ServiceImport;
use tombolo_api::status::condition::{ACCEPTED, RESOLVED_REFS};
use tombolo_api::status::{Body, MAX_ANCESTORS, Relation};
use tombolo_api::{Invalid, Kind, ObjectRef, Record, Str};
use tombolo_model::{BackendTls, Feature, SubjectAltName};

use crate::certificates;
use crate::engine::{Context, Topic};
use crate::fault::{Fault, unless};

/// How to secure calls to one port of a Service or an import. The error says why they must fail instead.
pub(crate) fn for_port(
    cx: &mut Context<'_>,
    service: &ObjectRef,
    port: Option<&Str>,
) -> Result<Option<Arc<BackendTls>>, Str> {
    if let Some(invalid) = cx.all::<Invalid>(policies_of(service)).next() {
        return Err(format!("{} is invalid", invalid.meta.id).into());
    }
    let Some(policy) = winner(cx, service, port).or_else(|| winner(cx, service, None)) else {
        // A policy for a port that does not exist may well be meant for this one.
        let mut policies = cx.all::<BackendTlsPolicy>(policies_of(service));
        let stray = policies.find(|policy| {
            targets(policy)
                .any(|(to, section)| to == *service && no_such_port(cx, &to, section).is_some())
        });
        return stray.map_or(Ok(None), |policy| {
            Err(format!("{} names a port that does not exist", policy.meta.id).into())
        });
    };
    let tls = resolve(cx, policy)
        .0
        .map_err(|fault| fault.within(&policy.meta.id).message)?;
    Ok(Some(Arc::new(tls)))
}

/// A Service and an import of one name share a group, as an invalid policy may be meant for either.
fn policies_of(service: &ObjectRef) -> Topic {
    Topic::TlsPoliciesOf(service.sibling(Kind::Service, &service.name))
}

fn no_such_port(cx: &mut Context<'_>, service: &ObjectRef, section: Option<&Str>) -> Option<Fault> {
    let name = section?;
    let ports: &[ServicePort] = match service.kind {
        Kind::ServiceImport => &cx.get::<ServiceImport>(service)?.ports,
        _ => &cx.get::<Service>(service)?.ports,
    };
    let message =
        || format!("{service} has no port named {name:?}, so its ports with no policy answer 500");
    ports
        .iter()
        .all(|port| port.name != *name)
        .then(|| Fault::new("TargetNotFound", message()).at("spec.targetRefs"))
}

/// The oldest policy with exactly this target.
fn winner<'w>(
    cx: &mut Context<'w>,
    service: &ObjectRef,
    section: Option<&Str>,
) -> Option<&'w Record<BackendTlsPolicy>> {
    let policies = cx.all::<BackendTlsPolicy>(policies_of(service));
    policies
        .filter(|policy| targets(policy).any(|target| target == (service.clone(), section)))
        .min_by_key(|policy| policy.meta.age())
}

fn targets(policy: &Record<BackendTlsPolicy>) -> impl Iterator<Item = (ObjectRef, Option<&Str>)> {
    policy.target_refs.iter().filter_map(|to| {
        let kind = [Kind::Service, Kind::ServiceImport]
            .into_iter()
            .find(|kind| kind.is(&to.group, &to.kind))?;
        Some((
            policy.meta.id.sibling(kind, &to.name),
            to.section_name.as_ref(),
        ))
    })
}

/// The settings or why the policy is not accepted, and what does not resolve.
fn resolve(
    cx: &mut Context<'_>,
    policy: &Record<BackendTlsPolicy>,
) -> (Result<BackendTls, Fault>, Option<Fault>) {
    let validation = &policy.validation;
    let references = validation.ca_certificate_refs.iter().map(Reference::from);
    let (authorities, unresolved) =
        certificates::authorities(cx, &policy.meta.id, references, "InvalidKind");
    let names = validation.subject_alt_names.iter().filter_map(|name| {
        name.hostname
            .clone()
            .map(SubjectAltName::Hostname)
            .or_else(|| name.uri.clone().map(SubjectAltName::Uri))
    });
    let tls = match validation.well_known.as_deref() {
        _ if let Err(why) = cx.config.data_plane().supports(Feature::BackendTls) => {
            Err(Fault::new("Invalid", why))
        }
        None if authorities.is_none() => Err(Fault::new(
            "NoValidCACertificate",
            "no CA certificate resolves",
        )
        .at("spec.validation")),
        None | Some("System") => Ok(BackendTls {
            hostname: validation.hostname.clone(),
            subject_alt_names: names.collect(),
            authorities,
        }),
        Some(_) => Err(Fault::new("Invalid", "only System is supported")
            .at("spec.validation.wellKnownCACertificates")),
    };
    (
        tls,
        Fault::join(unresolved).map(|fault| fault.at("spec.validation.caCertificateRefs")),
    )
}

/// A policy's ancestors are the Gateways whose routes use its targets.
pub(crate) fn status(cx: &mut Context<'_>, id: &ObjectRef) {
    let Some(policy) = cx.get::<BackendTlsPolicy>(id) else {
        return;
    };
    let mut gateways = BTreeSet::new();
    let mut rejection = None;
    for (service, section) in targets(policy) {
        if let Some(older) = winner(cx, &service, section).filter(|winner| winner.meta.id != *id) {
            rejection = Some(Fault::new(
                "Conflicted",
                format!(
                    "{} is older and has the same target, {service}",
                    older.meta.id
                ),
            ));
        }
        rejection = rejection.or_else(|| no_such_port(cx, &service, section));
        gateways.extend(crate::route::gateways_to(cx, service));
    }
    let (tls, unresolved) = resolve(cx, policy);
    let conditions = vec![
        unless(
            rejection.as_ref().or(tls.as_ref().err()),
            ACCEPTED,
            "The policy applies",
        ),
        unless(
            unresolved.as_ref(),
            RESOLVED_REFS,
            "Every reference resolves",
        ),
    ];
    let relations: Vec<_> = (gateways.into_iter().take(MAX_ANCESTORS))
        .map(|(gateway, controller)| Relation {
            to: ParentRef::to(gateway),
            controller: controller.clone(),
            conditions: conditions.clone(),
        })
        .collect();
    if !relations.is_empty() {
        cx.set_status(&policy.meta, Body::Policy(relations));
    }
}
