//! Lays our status over the one that an object has.

use serde_json::{Value, json};

use super::transition::stamp;
use super::{Body, Condition, ListenerStatus, MAX_ANCESTORS, Relation, Status, condition};
use crate::core::Address;
use crate::{Kind, Str};

const MAX_PARENTS: usize = 32;
const MAX_CONDITIONS: usize = 8;
const MAX_MESSAGE_BYTES: usize = 4096;

/// The whole status that an object should have, given the `live` one. It equals `live` if nothing
/// has changed.
///
/// What belongs to others survives: conditions of other types, and the entries of controllers not
/// in `controllers`. With no `ours`, our entries are taken out of shared lists. A condition gets
/// the time `now` only if it has flipped.
pub fn merge(
    kind: Kind,
    ours: Option<&Status>,
    live: &Value,
    controllers: &[Str],
    now: Option<&str>,
) -> Value {
    let merger = Merger {
        types: if matches!(kind, Kind::Peer | Kind::FleetService) {
            &condition::OF_FLEET
        } else {
            &condition::ALL
        },
        generation: ours.map_or(0, |status| status.generation),
        controllers,
        now,
    };
    let mut status = if live.is_object() {
        live.clone()
    } else {
        json!({})
    };
    let mut set = |field: &str, value: Value| {
        // An empty list and an absent one say the same.
        if value != json!([]) || live.get(field).is_some() {
            status[field] = value;
        }
    };
    match ours.map(|status| &status.body) {
        Some(Body::Class {
            conditions,
            features,
        }) => {
            set("conditions", merger.conditions(conditions, live));
            set(
                "supportedFeatures",
                features
                    .iter()
                    .map(|name| json!({ "name": name }))
                    .collect(),
            );
        }
        Some(Body::Gateway {
            conditions,
            addresses,
            listeners,
            listener_sets,
        }) => {
            set("conditions", merger.conditions(conditions, live));
            let address = |address: &Address| {
                let kind = if matches!(address, Address::Ip(_)) {
                    "IPAddress"
                } else {
                    "Hostname"
                };
                json!({ "type": kind, "value": address.to_string() })
            };
            set(
                "addresses",
                addresses.iter().take(16).map(address).collect(),
            );
            set("listeners", merger.listeners(listeners, live));
            set("attachedListenerSets", json!(listener_sets));
        }
        Some(Body::ListenerSet {
            conditions,
            listeners,
        }) => {
            set("conditions", merger.conditions(conditions, live));
            set("listeners", merger.listeners(listeners, live));
        }
        Some(Body::Conditions(conditions)) => {
            set("conditions", merger.conditions(conditions, live))
        }
        Some(Body::FleetService { conditions, health }) => {
            set("conditions", merger.conditions(conditions, live));
            set("clusters", json!(health.clusters));
            set("names", json!(health.names));
        }
        Some(Body::Ingress(addresses)) if addresses.is_empty() => set("loadBalancer", json!({})),
        Some(Body::Ingress(addresses)) => {
            let entry = |address: &Address| match address {
                Address::Ip(ip) => json!({ "ip": ip }),
                Address::Name(name) => json!({ "hostname": name }),
            };
            set(
                "loadBalancer",
                json!({ "ingress": addresses.iter().map(entry).collect::<Value>() }),
            );
        }
        Some(Body::Route(ours)) => set(
            "parents",
            merger.relations(ours, &live["parents"], "parentRef", MAX_PARENTS),
        ),
        Some(Body::Policy(ours)) => set(
            "ancestors",
            merger.relations(ours, &live["ancestors"], "ancestorRef", MAX_ANCESTORS),
        ),
        None if kind.is_route() => set(
            "parents",
            merger.relations(&[], &live["parents"], "parentRef", MAX_PARENTS),
        ),
        None => set(
            "ancestors",
            merger.relations(&[], &live["ancestors"], "ancestorRef", MAX_ANCESTORS),
        ),
    }
    if live.is_null() && status == json!({}) {
        Value::Null
    } else {
        status
    }
}

struct Merger<'a> {
    /// The types of condition that are ours on this kind.
    types: &'static [&'static str],
    generation: u32,
    controllers: &'a [Str],
    now: Option<&'a str>,
}

impl Merger<'_> {
    /// `holder` is the live status, listener or entry that has the conditions.
    fn conditions(&self, ours: &[Condition], holder: &Value) -> Value {
        let live = items(&holder["conditions"]);
        let stamped = ours.iter().map(|ours| {
            let status = if ours.status { "True" } else { "False" };
            let mut value = json!({
                "type": ours.kind,
                "status": status,
                "reason": ours.reason,
                "message": ours.message[..ours.message.floor_char_boundary(MAX_MESSAGE_BYTES)],
                "observedGeneration": self.generation,
            });
            if let Some(now) = self.now {
                stamp(&mut value, live, now);
            }
            value
        });
        let foreign = live
            .iter()
            .filter(|live| !self.types.iter().any(|kind| live["type"] == *kind));
        // One too many would have the whole status refused. Ours come with the weightiest first.
        let room = MAX_CONDITIONS.saturating_sub(foreign.clone().count());
        keep_order(stamped.take(room).chain(foreign.cloned()).collect(), live)
    }

    fn listeners(&self, ours: &[ListenerStatus], status: &Value) -> Value {
        let listener = |ours: &ListenerStatus| {
            let live = items(&status["listeners"])
                .iter()
                .find(|live| live["name"] == ours.name.as_str());
            let kinds = ours
                .kinds
                .iter()
                .map(|kind| json!({ "group": kind.group(), "kind": kind.name() }));
            json!({
                "name": ours.name,
                "supportedKinds": kinds.collect::<Value>(),
                "attachedRoutes": ours.attached_routes,
                "conditions": self.conditions(&ours.conditions, live.unwrap_or(&Value::Null)),
            })
        };
        ours.iter().map(listener).collect()
    }

    fn relations(&self, ours: &[Relation], live: &Value, field: &str, limit: usize) -> Value {
        let live = items(live);
        let is_ours = |entry: &Value| {
            self.controllers
                .iter()
                .any(|name| entry["controllerName"] == name.as_str())
        };
        let mut entries: Vec<Value> = live
            .iter()
            .filter(|entry| !is_ours(entry))
            .cloned()
            .collect();
        let room = limit.saturating_sub(entries.len());
        let wanted: Vec<Value> = (ours.iter().take(room))
            .map(|ours| {
                let to = json!(ours.to);
                let old = live.iter().find(|old| {
                    old[field] == to && old["controllerName"] == ours.controller.as_str()
                });
                let conditions = self.conditions(&ours.conditions, old.unwrap_or(&Value::Null));
                json!({ field: to, "controllerName": ours.controller, "conditions": conditions })
            })
            .collect();
        if live.iter().filter(|entry| is_ours(entry)).eq(&wanted) {
            return live.into();
        }
        entries.extend(wanted);
        entries.into()
    }
}

/// Prefers the live list where only the order differs, so that two controllers never take turns to
/// reorder it.
fn keep_order(wanted: Vec<Value>, live: &[Value]) -> Value {
    if wanted.len() == live.len() && wanted.iter().all(|item| live.contains(item)) {
        live.into()
    } else {
        wanted.into()
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ObjectRef;
    use crate::gateway::ParentRef;

    fn route_status(generation: u32, accepted: bool) -> Status {
        let relation = Relation {
            to: ParentRef::to(&ObjectRef::new(Kind::Gateway, "default", "web")),
            controller: "a.example/ours".into(),
            conditions: vec![Condition::new(condition::ACCEPTED, accepted, "Reason", "")],
        };
        Status {
            generation,
            body: Body::Route(vec![relation]),
        }
    }

    fn merged(ours: Option<&Status>, live: &Value, now: &str) -> Value {
        merge(
            Kind::HttpRoute,
            ours,
            live,
            &["a.example/ours".into()],
            Some(now),
        )
    }

    #[test]
    fn the_time_moves_only_when_a_condition_flips() {
        let first = merged(Some(&route_status(1, true)), &Value::Null, "t1");
        assert_eq!(merged(Some(&route_status(1, true)), &first, "t2"), first);
        let time =
            |status: Value| status["parents"][0]["conditions"][0]["lastTransitionTime"].clone();
        assert_eq!(
            time(merged(Some(&route_status(2, true)), &first, "t2")),
            "t1"
        );
        assert_eq!(
            time(merged(Some(&route_status(2, false)), &first, "t2")),
            "t2"
        );
    }

    #[test]
    fn entries_of_other_controllers_survive_in_any_order() {
        let theirs =
            json!({ "controllerName": "b.example/theirs", "parentRef": { "name": "other" } });
        let live = json!({ "parents": [theirs] });
        let mut both = merged(Some(&route_status(1, true)), &live, "t1");
        assert_eq!(both["parents"][0], theirs);
        both["parents"].as_array_mut().unwrap().reverse();
        assert_eq!(merged(Some(&route_status(1, true)), &both, "t2"), both);
        assert_eq!(merged(None, &both, "t2"), live);
    }

    #[test]
    fn our_last_conditions_give_way_when_others_fill_the_list() {
        let theirs: Value = (0..7)
            .map(|n| json!({ "type": format!("example.com/C{n}"), "status": "True" }))
            .collect();
        let conditions = vec![
            Condition::ok(condition::ACCEPTED, ""),
            Condition::ok(condition::ACTIVE, ""),
        ];
        let ours = Status {
            generation: 1,
            body: Body::Class {
                conditions,
                features: &[],
            },
        };
        let status = merge(
            Kind::GatewayClass,
            Some(&ours),
            &json!({ "conditions": theirs }),
            &[],
            Some("t1"),
        );
        let (first, rest) = items(&status["conditions"]).split_first().unwrap();
        assert_eq!((&first["type"], rest), (&json!("Accepted"), items(&theirs)));
    }

    #[test]
    fn an_object_that_is_not_ours_is_left_alone() {
        assert_eq!(merged(None, &Value::Null, "t1"), Value::Null);
        let class = json!({ "conditions": [{ "type": "Accepted", "status": "Unknown" }] });
        assert_eq!(
            merge(Kind::GatewayClass, None, &class, &[], Some("t1")),
            class
        );
    }
}
