//! Routes of every kind.

use std::sync::Arc;

use tombolo_api::gateway::Route;
use tombolo_api::status::condition::{ACCEPTED, PARTIALLY_INVALID, RESOLVED_REFS};
use tombolo_api::status::{Body, Condition, Relation};
use tombolo_api::{Meta, ObjectRef, Record, Str};
use tombolo_model::{self as model, DataPlane, Filter, ListenerId, hostname};

use crate::annotations;
use crate::engine::{Context, Topic};
use crate::fault::{Fault, unless};
use crate::kong::plugins;
use crate::policy::attachment;
use crate::references::{object_ref, origin};

mod attach;
pub(crate) mod backends;
pub(crate) mod default_backend;
mod filters;
mod implicit;
pub(crate) mod ingress;
pub(crate) mod matches;
pub(crate) mod overlaps;
mod persistence;
mod rules;
pub(crate) mod stream_port;

use attach::Attachment;
use tombolo_model::matching::Paths;

/// Where an accepted route ended up, for the policies and names that follow it.
#[derive(Default, PartialEq)]
pub(crate) struct Placement {
    /// Each Gateway, with its controller name.
    pub gateways: Vec<(ObjectRef, Str)>,
    pub names: Vec<PlacedName>,
    /// Set where it may overlap with a guard.
    pub paths: Option<Paths>,
}

/// A hostname of a route that lies in a route zone, with one place that serves it.
#[derive(PartialEq)]
pub(crate) struct PlacedName {
    pub name: Str,
    pub gateway: ObjectRef,
    pub listener: ListenerId,
}

pub(crate) fn translate(cx: &mut Context<'_>, id: &ObjectRef) {
    let route = cx.get::<Route>(id).and_then(|route| build(cx, route));
    cx.put_route(origin(id), route);
}

fn build(cx: &mut Context<'_>, route: &Record<Route>) -> Option<Arc<model::Route>> {
    let id = &route.meta.id;
    let mut attachments = attach::attach(cx, route);
    if attachments.len() < route.parent_refs.len() {
        attach::expect_parents(cx, route);
    }
    if attachments.is_empty() {
        return None;
    }
    attach::yield_to_other_kind(cx, route, &mut attachments);

    let mut parsed = annotations::of_route(cx, id, &route.annotations);
    // Global plugins cover what Kong serves, and what it served before we took its place.
    let was_kongs =
        |attachment: &Attachment<'_>| attachment.parent.controller.starts_with("konghq.com/");
    if cx.config.data_plane() == DataPlane::Kong || attachments.iter().any(was_kongs) {
        parsed.heed_global_plugins(cx, id, None);
    }
    // A route has one set of rules for all its listeners, so a policy on any closes it on all.
    let sections: Vec<_> = attachments
        .iter()
        .flat_map(|it| it.sections.iter().flatten())
        .copied()
        .collect();
    parsed.fault = parsed
        .fault
        .or(sections.iter().find_map(|section| section.closure.clone()));
    let mut translated = rules::translate(cx, route, &sections, &parsed);
    parsed.restrict(&mut translated.rules);
    translated
        .unresolved
        .extend(attachment::finish(cx, &mut translated.rules, id.kind));
    let is_all_dropped = translated.dropped.len() == route.rules.len();
    let dropped = Fault::join(translated.dropped);
    // A route that is not accepted still holds its paths, if it was to guard any.
    let mut holding = Vec::new();
    if is_all_dropped && let Some(fault) = &dropped {
        for attachment in &mut attachments {
            let Ok(sections) = &attachment.sections else {
                continue;
            };
            if translated.has_dropped_guard && attachment.parent.is_served {
                holding.extend(sections.iter().map(|section| section.id.clone()));
            }
            attachment.sections = Err(fault.clone());
        }
    }
    let closed = parsed
        .fault
        .map(|fault| fault.with_reason("UnsupportedValue"));
    let unresolved = Fault::join(translated.unresolved.into_iter().chain(closed).collect());
    let rejection = crate::kong::rejection(cx, id);
    let mut relations = Vec::with_capacity(attachments.len());
    for attachment in &attachments {
        let mut relation = relation(attachment, unresolved.as_ref(), dropped.as_ref());
        relation.conditions.extend(rejection.clone());
        relations.push(relation);
    }
    cx.set_status(&route.meta, Body::Route(relations));

    let (placement, mut listeners) = place(cx, route, &attachments);
    if placement.gateways.is_empty() && holding.is_empty() {
        return None;
    }
    listeners.extend(holding);
    listeners.sort();
    listeners.dedup();
    for service in translated.disputed {
        cx.join(Topic::DisputesOver(service));
    }
    let model = model::Route {
        hostnames: route.hostnames.to_vec(),

        ..new_route(&route.meta, listeners, translated.rules)
    };
    let served = serve(cx, model);
    let paths = served.as_ref().and_then(|route| overlaps::enter(cx, route));
    cx.derive(Placement { paths, ..placement });
    served
}

fn relation(
    attachment: &Attachment<'_>,
    unresolved: Option<&Fault>,
    dropped: Option<&Fault>,
) -> Relation {
    let accepted = if attachment.parent.is_served {
        "The route is attached"
    } else {
        "The route is attached, but its Gateway is not served"
    };
    let mut conditions = vec![
        unless(attachment.sections.as_ref().err(), ACCEPTED, accepted),
        unless(unresolved, RESOLVED_REFS, "Every reference resolves"),
    ];
    if attachment.sections.is_ok()
        && let Some(fault) = dropped
    {
        // Gateway API asks that the message start so.
        conditions.push(Condition {
            message: format!("Dropped Rule {fault}").into(),
            ..fault.affirms(PARTIALLY_INVALID)
        });
    }
    Relation {
        to: attachment.reference.clone(),
        controller: attachment.parent.controller.clone(),
        conditions,
    }
}

/// Where the route is accepted, and those of its listeners that are served.
fn place(
    cx: &mut Context<'_>,
    route: &Record<Route>,
    attachments: &[Attachment<'_>],
) -> (Placement, Vec<ListenerId>) {
    let mut placement = Placement::default();
    let mut listeners = Vec::new();
    for Attachment {
        parent, sections, ..
    } in attachments
    {
        for section in sections.iter().flatten() {
            cx.join(Topic::Attached(section.id.clone()));
            placement
                .gateways
                .push((parent.gateway.clone(), parent.controller.clone()));
            if !parent.is_served {
                continue;
            }
            listeners.push(section.id.clone());
            let narrowed = route
                .hostnames
                .iter()
                .filter_map(|name| match &section.hostname {
                    Some(listener) => hostname::intersect(listener, name),
                    None => Some(name),
                });
            let inherited = if route.hostnames.is_empty() {
                section.hostname.as_deref()
            } else {
                None
            };
            for name in narrowed.chain(inherited) {
                if crate::dns::claim(cx, name) {
                    placement.names.push(PlacedName {
                        name: name.into(),
                        gateway: parent.gateway.clone(),
                        listener: section.id.clone(),
                    });
                }
            }
        }
    }
    placement.gateways.dedup();
    placement.gateways.shrink_to_fit();
    (placement, listeners)
}

fn new_route(
    meta: &Meta,
    mut listeners: Vec<ListenerId>,
    mut rules: Vec<model::Rule>,
) -> model::Route {
    listeners.shrink_to_fit();
    rules.shrink_to_fit();
    model::Route {
        origin: origin(&meta.id),
        created: meta.created.map(i64::from),
        listeners,
        hostnames: Vec::new(),
        rules,
        certificates: Vec::new(),
    }
}

/// If any of its listeners is served, asks for the upstreams of a route and returns it.
fn serve(cx: &mut Context<'_>, route: model::Route) -> Option<Arc<model::Route>> {
    if route.listeners.is_empty() {
        return None;
    }
    for rule in &route.rules {
        let filters = rule
            .policy()
            .filters
            .iter()
            .chain(rule.backends.iter().flat_map(|backend| &backend.filters));
        let mirrors = filters.filter_map(|filter| {
            if let Filter::Mirror(mirror) = filter {
                Some(&mirror.upstream)
            } else {
                None
            }
        });
        for upstream in rule
            .backends
            .iter()
            .filter_map(|backend| backend.upstream.as_ref())
            .chain(mirrors)
            .chain(rule.policy().nginx.iter().flat_map(|it| it.upstreams()))
            .chain(
                rule.policy()
                    .attached
                    .iter()
                    .flat_map(|it| it.policy.upstreams()),
            )
        {
            cx.join(Topic::RoutesTo(object_ref(&upstream.service)));
            cx.join(Topic::Using(upstream.clone()));
        }
        if cx.config.peers.is_some() && rule.is_guarded() {
            for service in rule.services() {
                cx.join(Topic::GuardedRoutesTo(object_ref(service)));
            }
        }
    }
    plugins::note_uses(cx, &route);
    Some(Arc::new(route))
}

/// The Gateways whose routes use a Service, each with its controller name.
pub(crate) fn gateways_to<'w>(
    cx: &mut Context<'w>,
    service: ObjectRef,
) -> Vec<&'w (ObjectRef, Str)> {
    let routes = cx
        .members(Topic::RoutesTo(service))
        .filter(|route| route.kind.is_route());
    routes
        .filter_map(|route| cx.route_placement(route))
        .flat_map(|it| &it.gateways)
        .collect()
}
