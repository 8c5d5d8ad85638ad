//! One name for the whole fleet: the hostname of a placed route leads to the members where it
//! works.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tombolo_api::core::Address as Endpoint;
use tombolo_api::keys::{DNS_HOSTNAME, DNS_TTL};
use tombolo_api::syntax;

use super::planner::{Planner, Wait, unserved_is_empty};
use super::slices::{self, Endpoints};
use super::{Unit, imports, manifest, placement, status};
use crate::Options;
use crate::kinds::{Component, Feed};
use crate::object::{Key, Object, items, text};
use crate::world::Place;
use crate::write::Address;

/// What one member has for a name.
#[derive(Default)]
struct Offer {
    gateways: Endpoints,
    /// How many of the backends behind this name work there.
    working: usize,
}

pub(super) fn plan(cx: &mut Planner<'_>, key: &Key, owner: &str) -> bool {
    let mut routes = Vec::new();
    for kind in [Component::HTTPRoute, Component::Ingress] {
        let Ok(found) =
            unserved_is_empty(cx.group(&Place::Hub, Feed::Placed(kind), &key.to_string()))
        else {
            return true;
        };
        routes.extend(
            found
                .into_iter()
                .filter(|route| !route.is_deleting)
                .map(|route| (kind, route)),
        );
    }
    routes.retain(|_| is_published(&key.name, &cx.world.options));

    let mut offers = BTreeMap::<Key, Offer>::new();
    // A member that we know nothing of may well be in today's answers.
    let mut is_too_early = false;
    let mut has_unknown = false;
    let mut all_working = 0;
    for (kind, route) in &routes {
        let spec = manifest::payload(*kind, route);
        let backends = backends(*kind, &spec, &key.name);
        all_working += backends.len().max(1);
        for target in placement::targets(cx, *kind, route).unwrap_or_default() {
            let member = key.sibling(&target.cluster);
            let Some(member_state) = cx.member(&member) else {
                continue;
            };
            let is_lost = member_state
                .outage
                .as_ref()
                .is_some_and(|(_, since)| cx.has_passed(*since + cx.world.options.grace));
            let address = target.address(*kind, &route.key);
            match inspect(cx, (*kind, route), &backends, &member, &address) {
                Ok((gateways, working)) => {
                    let offer = offers.entry(member).or_default();
                    if !is_lost && !gateways.is_empty() {
                        offer.working += working;
                    }
                    offer.gateways.extend(gateways);
                }
                Err(wait) => {
                    has_unknown = true;
                    is_too_early |=
                        !is_lost && (wait == Wait::Soon || member_state.outage.is_some());
                }
            }
        }
    }
    offers.retain(|_, offer| !offer.gateways.is_empty());
    let holds = is_too_early || (has_unknown && offers.values().all(|offer| offer.working == 0));

    let name = format!("fleet-{}", syntax::to_label(&key.to_string(), 52));
    let annotations =
        json!({ DNS_HOSTNAME: key.name, DNS_TTL: cx.world.options.name_ttl.to_string() });
    let mut has_slices = false;
    for (member, _) in cx.members(&key.namespace) {
        let has_answer = slices::existing(cx, member, owner).is_ok_and(|slices| !slices.is_empty());
        has_slices |= has_answer;
        let is_local = offers
            .get(member)
            .is_some_and(|offer| offer.working == all_working);
        if !(holds && has_answer) || is_local {
            slices::publish(
                cx,
                member,
                owner,
                &slices::render(&name, &annotations, &answer(member, &offers)),
                |_| false,
            )
            .ok();
        }
    }
    has_slices || !routes.is_empty()
}

/// The member's own gateways if none does better, and else those of all the best. Where nothing
/// works, all.
fn answer(member: &Key, offers: &BTreeMap<Key, Offer>) -> Endpoints {
    let best = offers
        .values()
        .map(|offer| offer.working)
        .max()
        .unwrap_or_default();
    let own = offers.get(member).filter(|own| own.working == best);
    if let Some(own) = own.filter(|_| best > 0) {
        return own.gateways.clone();
    }
    let all = own
        .into_iter()
        .chain(offers.values().filter(|offer| offer.working == best))
        .flat_map(|offer| &offer.gateways);
    let ips: Endpoints = all
        .clone()
        .filter(|it| matches!(it, Endpoint::Ip(_)))
        .cloned()
        .collect();
    if ips.is_empty() {
        all.take(1).cloned().collect()
    } else {
        ips
    }
}

/// Those that get some of a host's requests.
fn backends<'s>(kind: Component, spec: &'s Value, host: &str) -> Vec<&'s Value> {
    let rules = items(&spec["rules"]).iter();
    if kind != Component::Ingress {
        let all = rules.flat_map(|rule| items(&rule["backendRefs"]));
        return all.filter(|backend| backend["weight"] != 0).collect();
    }
    let paths = rules
        .filter(|rule| rule["host"] == host)
        .flat_map(|rule| items(&rule["http"]["paths"]));
    let mut backends: Vec<_> = paths.map(|path| &path["backend"]).collect();
    if backends.is_empty() {
        backends.push(&spec["defaultBackend"]);
    }
    backends
        .into_iter()
        .filter_map(|backend| backend.get("service"))
        .collect()
}

/// The gateways on which a member has programmed its copy of a route, and how many of `backends` have
/// somewhere to send requests.
fn inspect(
    cx: &mut Planner<'_>,
    (kind, route): (Component, &Object),
    backends: &[&Value],
    member: &Key,
    address: &Address,
) -> Result<(Endpoints, usize), Wait> {
    let owner = Unit::Placement(kind, route.key.clone()).owner();
    let copy = unserved_is_empty(cx.get(address))?
        .filter(|copy| !copy.is_deleting && copy.owner() == Some(owner));
    let Some(copy) = copy else {
        return Ok(Default::default());
    };
    let place = &address.place;
    let key_of = |to: &Value| referent(copy, to);
    let mut gateways = Endpoints::new();
    if kind == Component::Ingress {
        gateways = slices::load_balancer(copy.status());
    } else {
        for parent in current_parents(route, copy) {
            if status::has(parent, "Accepted", "True") {
                let to = &parent["parentRef"];
                gateways.extend(addresses(cx, member, text(&to["kind"]), &key_of(to))?);
            }
        }
    }

    // A route that only redirects needs no backend.
    let mut working = usize::from(backends.is_empty());
    for backend in backends {
        let key = key_of(backend);
        let found = if backend["kind"] == "ServiceImport" {
            let import = cx.get(&Address::on(member, Feed::Imports, &key))?;
            let exporters = import
                .into_iter()
                .flat_map(imports::exporters)
                .map(|name| Place::Member(member.sibling(name)));
            exporters
                .flat_map(|place| {
                    cx.group(&place, Feed::ServiceSlices, &key.to_string())
                        .unwrap_or_default()
                })
                .collect()
        } else {
            cx.group(place, Feed::ServiceSlices, &key.to_string())?
        };
        let has_endpoints = found
            .iter()
            .flat_map(|slice| items(&slice.body["endpoints"]))
            .any(|it| it["conditions"]["ready"] != false);
        working += usize::from(has_endpoints);
    }
    Ok((gateways, working))
}

/// The entries of a copy's status for the parents that the route names. A controller may leave its entry
/// behind when a route moves away. Until a new parent has answered, the old ones stand.
fn current_parents<'c>(route: &Object, copy: &'c Object) -> Vec<&'c Value> {
    let identity = |to: &Value| {
        (
            to["kind"].as_str().unwrap_or("Gateway").to_owned(),
            referent(copy, to),
        )
    };
    let named: Vec<_> = items(&route.spec()["parentRefs"])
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

/// Where a route's parent is programmed.
fn addresses(cx: &mut Planner<'_>, member: &Key, kind: &str, key: &Key) -> Result<Endpoints, Wait> {
    let is_programmed = |object: &&Object| status::has(object.status(), "Programmed", "True");
    let gateway = match kind {
        "Gateway" => Some(key.clone()),
        "ListenerSet" => match cx.get(&Address::on(member, Feed::ListenerSets, key)) {
            Ok(set) => set
                .filter(is_programmed)
                .map(|set| referent(set, &set.spec()["parentRef"])),
            // A member need not let us read them.
            Err(Wait::Stuck(fault)) if fault.reason == "Forbidden" => None,
            Err(wait) => unserved_is_empty(Err(wait))?,
        },
        _ => None,
    };
    let Some(key) = gateway else {
        return Ok(Endpoints::new());
    };
    let gateway = cx
        .get(&Address::on(member, Feed::Gateways, &key))?
        .filter(is_programmed);
    let listed = gateway
        .into_iter()
        .flat_map(|gateway| items(&gateway.status()["addresses"]));
    Ok(listed
        .map(|address| Endpoint::parse(text(&address["value"])))
        .collect())
}

/// What a reference in an object names.
fn referent(from: &Object, to: &Value) -> Key {
    Key::new(
        to["namespace"].as_str().unwrap_or(&from.key.namespace),
        text(&to["name"]),
    )
}

/// The hostnames that a hub object declares.
pub(crate) fn hostnames(kind: Component, object: &Object) -> Vec<&str> {
    match kind {
        Component::HTTPRoute => items(&object.spec()["hostnames"])
            .iter()
            .filter_map(Value::as_str)
            .collect(),
        Component::Ingress => items(&object.spec()["rules"])
            .iter()
            .filter_map(|rule| rule["host"].as_str())
            .collect(),
        _ => Vec::new(),
    }
}

pub(super) fn is_published(name: &str, options: &Options) -> bool {
    let is_within = |zone: &String| {
        name.strip_suffix(zone)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    syntax::is_hostname(name) && options.route_zones.iter().any(is_within)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the members a, b and c are told, given their gateways and which of them work.
    fn answers(gateways: [&str; 3], working: [usize; 3]) -> [String; 3] {
        let keys = ["a", "b", "c"].map(|name| Key::new("team", name));
        let offer = |at: usize| Offer {
            gateways: [Endpoint::parse(gateways[at])].into(),
            working: working[at],
        };
        let offers = keys.iter().cloned().zip((0..3).map(offer)).collect();
        keys.map(|key| {
            answer(&key, &offers)
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(" ")
        })
    }

    #[test]
    fn the_local_gateway_comes_first_then_the_healthy_then_all() {
        let ips = ["1.1.1.1", "2.2.2.2", "3.3.3.3"];
        let names = ["z.elb", "y.elb", "x.elb"];
        assert_eq!(
            answers(ips, [0, 1, 1]),
            ["2.2.2.2 3.3.3.3", "2.2.2.2", "3.3.3.3"]
        );
        assert_eq!(answers(ips, [0, 0, 0]), ["1.1.1.1 2.2.2.2 3.3.3.3"; 3]);
        assert_eq!(answers(names, [0, 1, 1]), ["y.elb", "y.elb", "x.elb"]);
        assert_eq!(answers(names, [0, 0, 0]), names);
    }

    #[test]
    fn a_host_is_judged_by_its_own_backends_that_have_weight() {
        let rule = |host: &str, service: &str| json!({ "host": host, "http": { "paths": [{ "backend": { "service": service } }] } });
        let ingress = json!({ "defaultBackend": { "service": "other" }, "rules": [rule("www", "portal"), rule("api", "core"), { "host": "bare" }] });
        assert_eq!(backends(Component::Ingress, &ingress, "api"), ["core"]);
        assert_eq!(backends(Component::Ingress, &ingress, "bare"), ["other"]);

        let route = json!({ "rules": [{ "backendRefs": [{ "weight": 90 }, { "weight": 0 }] }, { "backendRefs": [{}] }] });
        assert_eq!(
            backends(Component::HTTPRoute, &route, "www"),
            [&json!({ "weight": 90 }), &json!({})]
        );
    }

    #[test]
    fn a_former_parent_counts_only_until_the_new_one_has_answered() {
        let object = |body| Object {
            body,
            ..Object::default()
        };
        let route = object(json!({ "spec": { "parentRefs": [{ "name": "new" }] } }));
        let entry = |name: &str| json!({ "parentRef": { "kind": "Gateway", "name": name } });
        for (entries, counted) in [
            (vec![entry("old")], entry("old")),
            (vec![entry("old"), entry("new")], entry("new")),
        ] {
            let copy = object(json!({ "status": { "parents": entries } }));
            assert_eq!(current_parents(&route, &copy), [&counted]);
        }
    }
}
