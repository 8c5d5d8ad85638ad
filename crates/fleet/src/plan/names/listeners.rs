//! The listeners on which a member serves its copy of an HTTPRoute, by their status.

use serde_json::Value;
use tombolo_api::core::Address as Endpoint;
use tombolo_model::hostname;

use crate::kinds::Feed;
use crate::object::{Key, Object, items, text};
use crate::plan::planner::{Planner, Wait, unserved_is_empty};
use crate::plan::slices::Endpoints;
use crate::plan::status;
use crate::write::Address;

/// The listeners that a route is meant to have for one host.
#[derive(Default)]
pub(super) struct Listeners {
    /// The addresses of their programmed Gateways.
    pub gateways: Endpoints,
    pub working: u32,
    /// A parent that refuses the route, or is not programmed, counts as one.
    pub broken: u32,
}

pub(super) fn of_route(
    cx: &mut Planner<'_>,
    member: &Key,
    copy: &Object,
    host: &str,
) -> Result<Listeners, Wait> {
    let mut listeners = Listeners::default();
    for entry in current_parents(copy) {
        let to = &entry["parentRef"];
        let parent = if status::has(entry, "Accepted", "True") {
            programmed_parent(cx, member, text(&to["kind"]), &referent(copy, to))?
        } else {
            None
        };
        let Some((parent, gateway)) = parent else {
            listeners.broken += 1;
            continue;
        };
        let mut has_listener = false;
        for listener in items(&parent.spec()["listeners"]) {
            if !is_selected(listener, to, host) || !admits(parent, listener, copy) {
                continue;
            }
            has_listener = true;
            if is_broken(parent, listener) {
                listeners.broken += 1;
            } else {
                listeners.working += 1;
            }
        }
        if has_listener {
            let addresses = items(&gateway.status()["addresses"]).iter();
            let addresses = addresses.map(|it| Endpoint::parse(text(&it["value"])));
            listeners.gateways.extend(addresses);
        }
    }
    Ok(listeners)
}

/// The entries of a copy's status for the parents that the route names. A controller may leave its entry
/// behind when a route moves away. Until a new parent has answered, the old ones stand.
fn current_parents(copy: &Object) -> Vec<&Value> {
    let identity = |to: &Value| {
        (
            to["kind"].as_str().unwrap_or("Gateway").to_owned(),
            referent(copy, to),
        )
    };
    let named: Vec<_> = items(&copy.spec()["parentRefs"])
        .iter()
        .map(identity)
        .collect();
    let (current, former): (Vec<_>, Vec<_>) = items(&copy.status()["parents"])
        .iter()
        .partition(|entry| named.contains(&identity(&entry["parentRef"])));
    if current.is_empty() && !named.is_empty() {
        former
    } else {
        current
    }
}

/// The object that has a parent's listeners, and the Gateway that has its addresses.
fn programmed_parent<'w>(
    cx: &mut Planner<'w>,
    member: &Key,
    kind: &str,
    key: &Key,
) -> Result<Option<(&'w Object, &'w Object)>, Wait> {
    let mut get = |feed, key: &Key| -> Result<Option<&'w Object>, Wait> {
        let found = cx.get(&Address::on(member, feed, key))?;
        Ok(found.filter(|it| status::has(it.status(), "Programmed", "True")))
    };
    match kind {
        "Gateway" => Ok(get(Feed::Gateways, key)?.map(|gateway| (gateway, gateway))),
        "ListenerSet" => {
            let set = match get(Feed::ListenerSets, key) {
                // A member need not let us read them.
                Err(Wait::Stuck(fault)) if fault.reason == "Forbidden" => None,
                read => unserved_is_empty(read)?,
            };
            let Some(set) = set else {
                return Ok(None);
            };
            let gateway = get(Feed::Gateways, &referent(set, &set.spec()["parentRef"]))?;
            Ok(gateway.map(|gateway| (set, gateway)))
        }
        _ => Ok(None),
    }
}

/// Whether a parent reference means this listener, and requests for the host reach it.
fn is_selected(listener: &Value, to: &Value, host: &str) -> bool {
    let agrees = |wanted: &Value, actual: &Value| wanted.is_null() || wanted == actual;
    let takes_host = listener["hostname"]
        .as_str()
        .is_none_or(|own| hostname::intersect(own, host).is_some());
    matches!(text(&listener["protocol"]), "HTTP" | "HTTPS")
        && agrees(&to["sectionName"], &listener["name"])
        && agrees(&to["port"], &listener["port"])
        && takes_host
}

/// A selector of namespaces is taken to match, since the parent has accepted the route.
fn admits(parent: &Object, listener: &Value, route: &Object) -> bool {
    let from = &listener["allowedRoutes"]["namespaces"]["from"];
    from == "All" || from == "Selector" || parent.key.namespace == route.key.namespace
}

/// Not every controller reports on each listener, so silence is no fault.
fn is_broken(parent: &Object, listener: &Value) -> bool {
    items(&parent.status()["listeners"])
        .iter()
        .filter(|entry| entry["name"] == listener["name"])
        .filter(|entry| !status::has(entry, "Programmed", "True"))
        .any(|entry| {
            ["Accepted", "ResolvedRefs", "Programmed"]
                .iter()
                .any(|kind| status::has(entry, kind, "False"))
        })
}

/// What a reference in an object names.
pub(super) fn referent(from: &Object, to: &Value) -> Key {
    Key::new(
        to["namespace"].as_str().unwrap_or(&from.key.namespace),
        text(&to["name"]),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_former_parent_counts_only_until_the_new_one_has_answered() {
        let object = |body| Object {
            body,
            ..Object::default()
        };
        let spec = json!({ "parentRefs": [{ "name": "new" }] });
        let entry = |name: &str| json!({ "parentRef": { "kind": "Gateway", "name": name } });
        for (entries, counted) in [
            (vec![entry("old")], entry("old")),
            (vec![entry("old"), entry("new")], entry("new")),
        ] {
            let copy = object(json!({ "spec": spec, "status": { "parents": entries } }));
            assert_eq!(current_parents(&copy), [&counted]);
        }
    }
}
