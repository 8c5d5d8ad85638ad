//! Finds the hub's routes, be they wrappers or manifests of a Placement.

use super::planner::{Planner, Wait, unavailable_is_empty, unserved_is_empty};
use crate::kinds::{Component, Feed};
use crate::object::Object;
use crate::template::{self, Declared, ObjectId, record};
use crate::world::Place;

/// The hub objects of a group, and for Placements their revisions too.
pub(super) fn declaring<'w>(cx: &mut Planner<'w>, group: &str) -> Result<Vec<&'w Declared>, Wait> {
    let mut found = Vec::new();
    for kind in Component::ROUTES {
        found.extend(unserved_is_empty(cx.group(
            &Place::Hub,
            Feed::Placed(kind),
            group,
        ))?);
    }
    // A hub that has been upgraded may not have been allowed these yet.
    for feed in [Feed::Placements, Feed::Revisions] {
        found.extend(unavailable_is_empty(cx.group(&Place::Hub, feed, group))?);
    }
    Ok(found
        .into_iter()
        .filter_map(|it| it.declared.as_deref())
        .collect())
}

/// The groups of a hub object: one for each hostname, and one for each namespace in which it may have
/// a route.
pub(crate) fn groups_of(declared: &Declared) -> Vec<String> {
    let hub_namespace = &declared.source.key.namespace;
    let hostnames = declared.template().into_iter().flat_map(|it| &it.hostnames);
    let recorded = record::objects(&declared.noted);
    let routes = recorded.iter().filter(|id| id.kind.route().is_some());
    hostnames
        .map(|(_, name)| format!("{hub_namespace}/{name}"))
        .chain(routes.map(|id| group_into(hub_namespace, &id.key.namespace)))
        .collect()
}

pub(super) fn group_into(hub_namespace: &str, namespace: &str) -> String {
    format!("{hub_namespace} into {namespace}")
}

/// The hostnames of a member's copy. Only a route has any.
pub(super) fn hostnames<'o>(id: &ObjectId, copy: &'o Object) -> Vec<&'o str> {
    let kind = id.kind.route();
    kind.map_or_else(Vec::new, |kind| template::hostnames(kind, copy.spec()))
}
