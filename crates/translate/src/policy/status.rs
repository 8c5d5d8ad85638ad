//! A TrafficPolicy's status. Its ancestors are the Gateways and Ingress classes above its targets.

use std::collections::BTreeMap;

use tombolo_api::gateway::{ParentRef, Route};
use tombolo_api::ingress::Ingress;
use tombolo_api::status::condition::{ACCEPTED, PROGRAMMED, RESOLVED_REFS};
use tombolo_api::status::{Body, MAX_ANCESTORS, Relation};
use tombolo_api::traffic_policy::{Target, TrafficPolicy};
use tombolo_api::{Kind, ObjectRef, Record, Str};

use super::{ResolvedPolicy, attachment, invalid};
use crate::engine::Context;
use crate::fault::{Fault, unless};
use crate::gateway::ingress_class;
use crate::references::missing;

const NOT_FOUND: &str = "TargetNotFound";

/// Each with its controller's name.
type Ancestors = Vec<(ObjectRef, Str)>;

pub(crate) fn translate(cx: &mut Context<'_>, id: &ObjectRef) {
    let (Some(declared), Some(resolved)) = (cx.get::<TrafficPolicy>(id), cx.policy(id)) else {
        return;
    };
    let mut ancestors = BTreeMap::<(ObjectRef, Str), Option<Fault>>::new();
    for (at, target) in declared.target_refs.iter().enumerate() {
        let Some(object) = target.resolve(id) else {
            continue;
        };
        let field = format!("spec.targetRefs[{at}]");
        let (found, fault) = place(cx, declared, target, &object);
        if found.is_empty() && cx.config.standalone {
            cx.warn(
                id,
                "NoEffect",
                &field,
                format_args!("tombolo does not serve {object}"),
            );
        }
        for ancestor in found {
            let first = ancestors.entry(ancestor).or_default();
            *first = first.take().or(fault.clone().map(|it| it.at(&field)));
        }
        report_overridden(cx, declared, target, &object);
    }

    let unprogrammed = unprogrammed(cx, resolved);
    let relation =
        |((ancestor, controller), misplaced): ((ObjectRef, Str), Option<Fault>)| Relation {
            to: ParentRef::to(&ancestor),
            controller,
            conditions: vec![
                unless(
                    resolved.invalid.as_ref().or(misplaced.as_ref()),
                    ACCEPTED,
                    "The policy applies",
                ),
                unless(
                    resolved.unresolved.as_ref(),
                    RESOLVED_REFS,
                    "Every reference resolves",
                ),
                unless(
                    misplaced
                        .map(|_| Fault::new("Invalid", "The policy is not accepted"))
                        .as_ref()
                        .or(unprogrammed.as_ref()),
                    PROGRAMMED,
                    "Every proxy runs the policy",
                ),
            ],
        };
    let relations: Vec<_> = ancestors
        .into_iter()
        .take(MAX_ANCESTORS)
        .map(relation)
        .collect();
    if !relations.is_empty() {
        cx.set_status(&declared.meta, Body::Policy(relations));
    }
}

/// A target's ancestors, and what is wrong with it. One that cannot be found is its own ancestor.
fn place(
    cx: &mut Context<'_>,
    policy: &Record<TrafficPolicy>,
    target: &Target,
    object: &ObjectRef,
) -> (Ancestors, Option<Fault>) {
    let ours = cx
        .config
        .controller_names
        .first()
        .cloned()
        .unwrap_or_default();
    let itself = vec![(object.clone(), ours.clone())];
    let mut sections: Vec<&str> = Vec::new();
    let ancestors = match object.kind {
        Kind::IngressClass if cx.config.ingress_classes.contains(&object.name) => {
            let namespace = &cx.config.namespace;
            if policy.meta.id.namespace != *namespace {
                let why = format!(
                    "only a policy in the namespace {namespace} can target an IngressClass"
                );
                return (itself, Some(invalid(why)));
            }
            sections = vec!["http", "https"];
            itself
        }
        _ if cx.labels(object).is_none() => return (itself, Some(missing(cx, object, NOT_FOUND))),
        Kind::IngressClass => Vec::new(),
        Kind::Gateway | Kind::ListenerSet => {
            let parent = cx.parent(object);
            sections.extend(
                parent
                    .iter()
                    .flat_map(|it| &it.sections)
                    .map(|it| it.id.name.as_str()),
            );
            Vec::from_iter(parent.map(|it| (it.gateway.clone(), it.controller.clone())))
        }
        Kind::Ingress => {
            let ingress = cx.get::<Ingress>(object);
            let class = ingress.and_then(|it| ingress_class::of(cx, it.class.as_ref()));
            Vec::from_iter(class.map(|class| (class, ours)))
        }
        _ => {
            let rules = cx.get::<Route>(object).into_iter().flat_map(|it| &it.rules);
            sections.extend(rules.filter_map(|rule| rule.name.as_deref()));
            cx.route_placement(object)
                .map(|it| it.gateways.clone())
                .unwrap_or_default()
        }
    };
    let stray = target
        .section_name
        .as_deref()
        .filter(|name| !sections.contains(name));
    let fault = stray.map(|name| {
        let outcome = if policy.restricts_access() {
            ", so all of it is closed"
        } else {
            ""
        };
        Fault::new(
            NOT_FOUND,
            format!("{object} has no section named {name}{outcome}"),
        )
    });
    (ancestors, fault)
}

fn unprogrammed(cx: &mut Context<'_>, resolved: &ResolvedPolicy) -> Option<Fault> {
    if resolved.policy.failure.is_some() {
        return Some(Fault::new(
            "Invalid",
            "The policy cannot be applied, so what it covers is closed",
        ));
    }
    if resolved.invalid.is_some() {
        return Some(Fault::new("Invalid", "The policy is not accepted"));
    }
    let observed = cx.observed();
    if observed
        .pod_policies
        .as_ref()
        .is_some_and(BTreeMap::is_empty)
    {
        return Some(Fault::new("Pending", "No proxy pod is ready"));
    }
    let own = observed
        .policies
        .iter()
        .map(|running| ("this process", running));
    let pods = observed
        .pod_policies
        .iter()
        .flatten()
        .map(|(name, running)| (name.as_str(), running));
    own.chain(pods).find_map(
        |(proxy, running)| match running.get(&resolved.policy.revision) {
            Some(true) => None,
            Some(false) => Some(Fault::new(
                "Pending",
                format!("The proxy of {proxy} has yet to get the issuer's keys; its log says why"),
            )),
            None => Some(Fault::new(
                "Pending",
                format!("The proxy of {proxy} does not run the policy yet"),
            )),
        },
    )
}

/// Warns of each setting that an older policy on the same target takes the place of.
fn report_overridden(
    cx: &mut Context<'_>,
    policy: &Record<TrafficPolicy>,
    target: &Target,
    object: &ObjectRef,
) {
    let settings = |it: &TrafficPolicy| {
        [
            ("affinity", it.affinity.is_some()),
            ("errorPages", it.error_pages.is_some()),
            ("compression", it.compression.is_some()),
            ("forwardPath", it.forward_path.is_some()),
        ]
    };
    for other in cx.all::<TrafficPolicy>(attachment::topic(cx, object)) {
        let id = &other.meta.id;
        let is_same = |it: &Target| {
            it.section_name == target.section_name && it.resolve(id).as_ref() == Some(object)
        };
        if other.meta.age() >= policy.meta.age() || !other.target_refs.iter().any(is_same) {
            continue;
        }
        for ((field, ours), (_, theirs)) in settings(policy).into_iter().zip(settings(other)) {
            if ours && theirs {
                let message =
                    format_args!("has no effect on {object}, where the older {id} sets it");
                cx.warn(
                    &policy.meta.id,
                    "Overridden",
                    format_args!("spec.{field}"),
                    message,
                );
            }
        }
    }
}
