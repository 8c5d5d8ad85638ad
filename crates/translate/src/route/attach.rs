//! Which listeners take a route.

use tombolo_api::gateway::{FromNamespaces, Gateway, ListenerSet, ParentRef, Route};
use tombolo_api::{Kind, ObjectRef, Record};
use tombolo_model::{ListenerId, hostname};

use crate::engine::{Context, Topic};
use crate::fault::Fault;
use crate::gateway::parent::{Parent, Section};
use crate::references::{admits, expect_parent};

/// How a route stands with one parent of ours.
pub(super) struct Attachment<'w> {
    pub reference: &'w ParentRef,
    pub parent: &'w Parent,
    pub sections: Result<Vec<&'w Section>, Fault>,
}

/// Leaves out the parents that are missing or belong to another controller.
pub(super) fn attach<'w: 'r, 'r>(
    cx: &mut Context<'w>,
    route: &'r Record<Route>,
) -> Vec<Attachment<'r>> {
    let attachment = |reference: &'r ParentRef| {
        let id = reference.resolve(&route.meta.id)?;
        let parent = cx.parent(&id)?;
        Some(Attachment {
            reference,
            parent,
            sections: sections(cx, route, reference, &id, parent),
        })
    };
    route.parent_refs.iter().filter_map(attachment).collect()
}

pub(super) fn expect_parents(cx: &mut Context<'_>, route: &Record<Route>) {
    let id = &route.meta.id;
    for (at, reference) in route.parent_refs.iter().enumerate() {
        let field = format_args!("spec.parentRefs[{at}]");
        match reference.resolve(id) {
            Some(parent) if parent.kind == Kind::Gateway => {
                expect_parent::<Gateway>(cx, id, field, &parent)
            }
            Some(parent) => expect_parent::<ListenerSet>(cx, id, field, &parent),
            None => {}
        }
    }
}

fn sections<'w>(
    cx: &mut Context<'w>,
    route: &Record<Route>,
    reference: &ParentRef,
    id: &ObjectRef,
    parent: &'w Parent,
) -> Result<Vec<&'w Section>, Fault> {
    let ObjectRef {
        kind, namespace, ..
    } = &route.meta.id;
    let mut sections: Vec<&Section> = parent.sections.iter().collect();
    let mut narrow = |keep: &mut dyn FnMut(&Section) -> bool,
                      fault: &dyn Fn(&[&Section]) -> Fault| {
        let kept: Vec<_> = sections
            .iter()
            .copied()
            .filter(|section| keep(section))
            .collect();
        if kept.is_empty() {
            return Err(fault(&sections));
        }
        sections = kept;
        Ok(())
    };
    narrow(
        &mut |section| {
            reference
                .section_name
                .as_ref()
                .is_none_or(|name| *name == section.id.name)
                && reference.port.is_none_or(|port| port == section.port)
        },
        &|all| {
            let known = list(all, |section| {
                format!("{} on {}", section.id.name, section.port)
            });
            Fault::new(
                "NoMatchingParent",
                format!("no listener of {id} has this sectionName and port; it has {known}"),
            )
        },
    )?;
    narrow(&mut |section| section.kinds.contains(kind), &|_| {
        Fault::new(
            "NotAllowedByListeners",
            format!(
                "no chosen listener of {id} carries a {kind}; see its protocol and allowedRoutes.kinds"
            ),
        )
    })?;
    narrow(
        &mut |section| admits(cx, &section.namespaces, FromNamespaces::Same, id, namespace),
        &|_| {
            Fault::new(
                "NotAllowedByListeners",
                format!(
                    "{id} admits no routes from the namespace {namespace}; set its allowedRoutes.namespaces"
                ),
            )
        },
    )?;
    narrow(
        &mut |section| match &section.hostname {
            Some(listener) if !route.hostnames.is_empty() => route
                .hostnames
                .iter()
                .any(|name| hostname::intersect(listener, name).is_some()),
            _ => true,
        },
        &|all| {
            let known = list(all, |section| {
                section.hostname.clone().unwrap_or_default().to_string()
            });
            Fault::new(
                "NoMatchingListenerHostname",
                format!("none falls under a listener of {id}, which serves {known}"),
            )
            .at("spec.hostnames")
        },
    )?;
    Ok(sections)
}

fn list(sections: &[&Section], describe: impl Fn(&Section) -> String) -> String {
    let described: Vec<_> = sections
        .iter()
        .take(8)
        .map(|section| describe(section))
        .collect();
    if described.is_empty() {
        "none".to_owned()
    } else {
        described.join(", ")
    }
}

/// Of the HTTPRoutes and GRPCRoutes that declare one hostname on a listener, only the oldest one's
/// kind is accepted.
pub(super) fn yield_to_other_kind(
    cx: &mut Context<'_>,
    route: &Record<Route>,
    attachments: &mut [Attachment<'_>],
) {
    let (own, other) = match route.meta.id.kind {
        Kind::HttpRoute => (Kind::HttpRoute, Kind::GrpcRoute),
        Kind::GrpcRoute => (Kind::GrpcRoute, Kind::HttpRoute),
        _ => return,
    };
    for name in &route.hostnames {
        let mut claimants: Vec<_> = cx
            .all::<Route>(Topic::Declaring(other, name.clone()))
            .collect();
        // Nearly always there is no such rival, and the many routes of our own kind need not be
        // read.
        let listeners: Vec<_> = attachments
            .iter()
            .flat_map(|it| it.sections.iter().flatten())
            .map(|section| &section.id)
            .collect();
        claimants.retain(|rival| {
            (rival.meta.age(), other) < (route.meta.age(), own)
                && listeners.iter().any(|id| is_on(cx, rival, id))
        });
        if claimants.is_empty() {
            continue;
        }
        claimants.extend(cx.all::<Route>(Topic::Declaring(own, name.clone())));
        claimants.sort_by_key(|claimant| (claimant.meta.age(), claimant.meta.id.kind));
        for attachment in attachments.iter_mut() {
            let Ok(sections) = &mut attachment.sections else {
                continue;
            };
            let mut winner = None;
            sections.retain(|section| {
                let oldest = claimants
                    .iter()
                    .find(|claimant| is_on(cx, claimant, &section.id));
                let rival = oldest.filter(|oldest| oldest.meta.id.kind == other);
                winner = winner.or(rival);
                rival.is_none()
            });
            if sections.is_empty()
                && let Some(winner) = winner
            {
                let message = format!(
                    "{} is older and has the hostname {name}; an HTTPRoute and a GRPCRoute cannot share one",
                    winner.meta.id
                );
                attachment.sections = Err(Fault::new("HostnameConflict", message));
            }
        }
    }
}

fn is_on(cx: &mut Context<'_>, route: &Record<Route>, listener: &ListenerId) -> bool {
    attach(cx, route)
        .iter()
        .flat_map(|attachment| attachment.sections.iter().flatten())
        .any(|section| section.id == *listener)
}
