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
    /// How many of the routes with this name work there.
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
    for (kind, route) in &routes {
        for target in placement::targets(cx, *kind, route).unwrap_or_default() {
            let member = key.sibling(&target.cluster);
            let Some(member_state) = cx.member(&member) else {
                continue;
            };
            let is_lost = member_state
                .outage
                .as_ref()
                .is_some_and(|(_, since)| cx.has_passed(*since + cx.world.options.grace));
            match inspect(
                cx,
                *kind,
                route,
                &member,
                &target.address(*kind, &route.key),
            ) {
                Ok((gateways, has_endpoints)) => {
                    let offer = offers.entry(member).or_default();
                    offer.working += usize::from(has_endpoints && !is_lost && !gateways.is_empty());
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
            .is_some_and(|offer| offer.working == routes.len());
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

/// The gateways on which a member has programmed its copy of a route, and whether that has
/// somewhere to send requests.
fn inspect(
    cx: &mut Planner<'_>,
    kind: Component,
    route: &Object,
    member: &Key,
    address: &Address,
) -> Result<(Endpoints, bool), Wait> {
    let owner = Unit::Placement(kind, route.key.clone()).owner();
    let copy = unserved_is_empty(cx.get(address))?
        .filter(|copy| !copy.is_deleting && copy.owner() == Some(owner));
    let Some(copy) = copy else {
        return Ok(Default::default());
    };
    let spec = manifest::payload(kind, route);
    let place = &address.place;
    let key_of = |to: &Value| referent(copy, to);
    let rules = items(&spec["rules"]).iter();
    let (gateways, backends): (_, Vec<&Value>) = if kind == Component::Ingress {
        let backends = rules
            .flat_map(|rule| items(&rule["http"]["paths"]))
            .map(|path| &path["backend"])
            .chain([&spec["defaultBackend"]]);
        (
            slices::load_balancer(copy.status()),
            backends
                .filter_map(|backend| backend.get("service"))
                .collect(),
        )
    } else {
        let mut gateways = Endpoints::new();
        for parent in items(&copy.status()["parents"])
            .iter()
            .filter(|parent| status::has(parent, "Accepted", "True"))
        {
            let to = &parent["parentRef"];
            gateways.extend(addresses(cx, member, text(&to["kind"]), &key_of(to))?);
        }
        (
            gateways,
            rules
                .flat_map(|rule| items(&rule["backendRefs"]))
                .filter(|backend| backend["weight"] != 0)
                .collect(),
        )
    };
    // A route that only redirects needs no backend.
    let mut has_endpoints = backends.is_empty();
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
        has_endpoints |= found
            .iter()
            .flat_map(|slice| items(&slice.body["endpoints"]))
            .any(|it| it["conditions"]["ready"] != false);
    }
    Ok((gateways, has_endpoints))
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
}
