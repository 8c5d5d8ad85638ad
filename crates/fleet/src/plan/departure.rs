//! Holds back the deletion of a copy while clients may still be sent to it.
//!
//! A route is marked as draining, which takes it out of the answers, and goes once those have
//! expired. What lies in its namespace and leaves at the same time goes with it. The time is kept
//! on the copy, so any leader can carry on.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tombolo_api::keys::DRAINING;

use super::placement::{self, CopyLocation};
use super::planner::{Planner, Wait};
use super::{Unit, names};
use crate::kinds::{Component, Feed};
use crate::member::Member;
use crate::object::{Key, Object, text};
use crate::world::Place;
use crate::write::Address;
use crate::{Fault, keys};

/// How long a workload waits to see whether a route leaves too. A file of manifests is applied or
/// deleted an object at a time, and its route often comes last.
const COMPANY_DELAY: Duration = Duration::from_secs(1);

/// Succeeds once the copy may be deleted, or if trying to will tell why it cannot be.
pub(super) fn prepare(
    cx: &mut Planner<'_>,
    kind: Component,
    source: &Object,
    target: &CopyLocation,
    member: &Member,
) -> Result<(), Wait> {
    if cx.world.options.route_zones.is_empty() {
        return Ok(());
    }
    let address = target.address(kind, &source.key);
    let Some(copy) = live_copy(cx, kind, source, &address)? else {
        return Ok(());
    };
    if has_published_name(cx, kind, source) {
        return match leaving_since(copy) {
            None => mark(cx, &address, copy, member, true),
            Some(since) if names::have_expired(cx, since) => Ok(()),
            Some(_) => Err(draining("clients may still hold answers that lead to it")),
        };
    }
    if kind.is_route() {
        return Ok(());
    }

    let namespace = match kind {
        Component::Namespace => &address.key.name,
        _ => &address.key.namespace,
    };
    let neighbours = routes_in(cx, &source.key.sibling(&target.cluster), namespace)?;
    if neighbours.is_empty() {
        return Ok(());
    }
    let Some(since) = leaving_since(copy) else {
        return mark(cx, &address, copy, member, false);
    };
    for route in neighbours.iter().filter(|route| route.is_leaving) {
        if !leaving_since(route.copy).is_some_and(|since| names::have_expired(cx, since)) {
            let why = format!("it waits for {} {}", route.kind.name(), route.copy.key);
            return Err(draining(&why));
        }
    }
    if cx.has_lasted(since, COMPANY_DELAY) {
        Ok(())
    } else {
        Err(Wait::Soon)
    }
}

/// The patch that takes the marks off a copy that is to stay after all, if it has any.
pub(crate) fn cancellation(copy: &Object) -> Option<Value> {
    copy.annotations.contains_key(keys::LEAVING_SINCE).then(
        || json!({ "metadata": { "annotations": { keys::LEAVING_SINCE: null, DRAINING: null } } }),
    )
}

/// The group of the hub's routes whose copies lie in one namespace of the members.
pub(crate) fn group_of_route(route: &Object) -> String {
    group(&route.key.namespace, text(&route.spec()["namespace"]))
}

fn group(hub_namespace: &str, namespace: &str) -> String {
    format!("{hub_namespace} into {namespace}")
}

/// A member's copy of a route that has a name in the fleet's zones.
struct Route<'w> {
    kind: Component,
    copy: &'w Object,
    is_leaving: bool,
}

fn routes_in<'w>(
    cx: &mut Planner<'w>,
    member: &Key,
    namespace: &str,
) -> Result<Vec<Route<'w>>, Wait> {
    let group = group(&member.namespace, namespace);
    let mut routes = Vec::new();
    for kind in Component::ROUTES {
        for source in unless_stuck(cx.group(&Place::Hub, Feed::Placed(kind), &group))? {
            if !has_published_name(cx, kind, source) {
                continue;
            }
            let wanted = placement::targets(cx, kind, source);
            for target in placement::noted(source) {
                if target.cluster != member.name {
                    continue;
                }
                let is_unwanted = wanted.as_ref().is_ok_and(|all| !all.contains(&target));
                let copy = live_copy(cx, kind, source, &target.address(kind, &source.key))?;
                routes.extend(copy.map(|copy| Route {
                    kind,
                    copy,
                    is_leaving: source.is_deleting || is_unwanted,
                }));
            }
        }
    }
    Ok(routes)
}

/// The copy, if it is ours, is not being deleted, and can be written to.
fn live_copy<'w>(
    cx: &mut Planner<'w>,
    kind: Component,
    source: &Object,
    address: &Address,
) -> Result<Option<&'w Object>, Wait> {
    let owner = Unit::Placement(kind, source.key.clone()).owner();
    let found = cx.reach(&address.place).and_then(|()| cx.get(address));
    Ok(unless_stuck(found)?.filter(|copy| !copy.is_deleting && copy.owner() == Some(owner)))
}

fn mark(
    cx: &mut Planner<'_>,
    address: &Address,
    copy: &Object,
    member: &Member,
    is_route: bool,
) -> Result<(), Wait> {
    let mut annotations = json!({ keys::LEAVING_SINCE: cx.next_second() });
    if is_route {
        annotations[DRAINING] = json!("true");
    }
    let patch = json!({ "metadata": { "annotations": annotations } });
    match cx.patch_unless_leaving(address, copy, patch, member) {
        // A member that refuses the mark must not keep the copy for ever.
        Wait::Stuck(fault) if !fault.leaves_doubt() => Ok(()),
        wait => Err(wait),
    }
}

fn has_published_name(cx: &Planner<'_>, kind: Component, source: &Object) -> bool {
    names::hostnames(kind, source)
        .iter()
        .any(|name| names::is_published(name, &cx.world.options))
}

fn leaving_since(copy: &Object) -> Option<Timestamp> {
    copy.annotations.get(keys::LEAVING_SINCE)?.parse().ok()
}

fn draining(why: &str) -> Wait {
    Fault::new("Draining", format!("the copy is about to go: {why}")).into()
}

fn unless_stuck<T: Default>(read: Result<T, Wait>) -> Result<T, Wait> {
    match read {
        Err(Wait::Stuck(_)) => Ok(T::default()),
        read => read,
    }
}
