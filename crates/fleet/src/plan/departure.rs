//! Holds back the deletion of a copy while clients may still be sent to it.
//!
//! A route is marked as draining, which takes it out of the answers, and goes once those have
//! expired. What lies in its namespace and leaves at the same time goes with it. The time is kept
//! on the copy, so any leader can carry on.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tombolo_api::keys::DRAINING;

use super::copies::Job;
use super::planner::{Planner, Wait};
use super::{names, routes};
use crate::kinds::Component;
use crate::member::Member;
use crate::object::{Key, Object};
use crate::template::ObjectId;
use crate::write::Address;
use crate::{Fault, keys};

pub(super) const DRAINING_REASON: &str = "Draining";
/// How long a workload waits to see whether a route leaves too. A file of manifests is applied or
/// deleted an object at a time, and its route often comes last.
const COMPANY_DELAY: Duration = Duration::from_secs(1);

/// Succeeds once the copy may be deleted, or if trying to will tell why it cannot be.
pub(super) fn prepare(
    cx: &mut Planner<'_>,
    job: &Job<'_>,
    id: &ObjectId,
    address: &Address,
    copy: &Object,
    member: &Member,
) -> Result<(), Wait> {
    if cx.world.options.route_zones.is_empty() {
        return Ok(());
    }
    if has_published_name(cx, id, copy) {
        return match leaving_since(copy) {
            None => mark(cx, address, copy, member, true),
            Some(since) if names::have_expired(cx, since) => Ok(()),
            Some(_) => Err(draining("clients may still hold answers that lead to it")),
        };
    }
    if id.kind.route().is_some() || (job.is_placement() && !id.kind.row().carries_traffic) {
        return Ok(());
    }

    let namespace = match id.kind.component() {
        Some(Component::Namespace) => &address.key.name,
        _ => &address.key.namespace,
    };
    let neighbours = routes_in(cx, &job.member, namespace)?;
    if neighbours.is_empty() {
        return Ok(());
    }
    let Some(since) = leaving_since(copy) else {
        return mark(cx, address, copy, member, false);
    };
    for route in neighbours.iter().filter(|route| route.is_leaving) {
        if !leaving_since(route.copy).is_some_and(|since| names::have_expired(cx, since)) {
            let why = format!("it waits for {}", route.id);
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

/// A member's copy of a route that has a name in the fleet's zones.
struct Route<'w> {
    id: &'w ObjectId,
    copy: &'w Object,
    is_leaving: bool,
}

fn routes_in<'w>(
    cx: &mut Planner<'w>,
    member: &Key,
    namespace: &str,
) -> Result<Vec<Route<'w>>, Wait> {
    let group = routes::group_into(&member.namespace, namespace);
    let mut found = Vec::new();
    for declared in unless_stuck(routes::declaring(cx, &group))? {
        let owner = declared.source.owner();
        let order = cx.order(&declared.source, &member.name);
        let noted = declared
            .noted
            .get(&member.name)
            .into_iter()
            .flat_map(|ids| ids.iter());
        for id in noted.filter(|id| id.kind.route().is_some() && id.key.namespace == namespace) {
            let address = cx.locate(member, id)?;
            let copy = unless_stuck(cx.get(&address))?
                .filter(|copy| !copy.is_deleting && copy.owner().as_ref() == Some(&owner))
                .filter(|copy| has_published_name(cx, id, copy));
            found.extend(copy.map(|copy| Route {
                id,
                copy,
                is_leaving: order.is_some_and(|order| order.task.withdrawn.contains(id)),
            }));
        }
    }
    Ok(found)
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

fn has_published_name(cx: &Planner<'_>, id: &ObjectId, copy: &Object) -> bool {
    routes::hostnames(id, copy)
        .iter()
        .any(|name| names::is_published(name, &cx.world.options))
}

fn leaving_since(copy: &Object) -> Option<Timestamp> {
    copy.annotations.get(keys::LEAVING_SINCE)?.parse().ok()
}

fn draining(why: &str) -> Wait {
    Fault::new(DRAINING_REASON, format!("the copy is about to go: {why}")).into()
}

fn unless_stuck<T: Default>(read: Result<T, Wait>) -> Result<T, Wait> {
    match read {
        Err(Wait::Stuck(_)) => Ok(T::default()),
        read => read,
    }
}
