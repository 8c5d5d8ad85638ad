//! Properties of all plans together.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tombolo_api::keys::{DNS_HOSTNAME, OWN_PEER, SERVICE_NAME};

mod clusters;
mod departure;
mod drain;
mod names;
mod peers;
mod placement;
mod rollout;
mod tombstones;

use crate::keys;
use crate::kinds::{Component, Feed};
use crate::object::{Key, items, text};
use crate::world::Place;
use crate::write::Address;
use clusters::{Clusters, Stored, id};

const MEMBERS: [&str; 2] = ["east", "west"];

const SHOP: &str = "shop.fleet.test";
/// The addresses of the members' gateways.
const EAST: &str = "192.0.2.1";
const WEST: &str = "192.0.2.2";

fn east() -> Key {
    Key::new("team", "east")
}

fn west() -> Key {
    Key::new("team", "west")
}

/// An object of a member that is named like all of the sample's.
fn web(member: &Key, feed: Feed) -> Address {
    Address::on(member, feed, &Key::new("default", "web"))
}

fn peer(member: &Key, name: &str) -> Address {
    Address::on(member, Feed::Peers, &Key::new("", name))
}

/// Does what a member's controller does under `--cluster-name`.
fn publish_peer(clusters: &mut Clusters, member: &Key, name: &str) {
    let metadata = json!({ "labels": { OWN_PEER: "true" }, "generation": 1 });
    let spec = json!({ "addresses": [format!("{member}:15443")], "caBundle": "first" });
    clusters.merge(
        &peer(member, name),
        &json!({ "metadata": metadata, "spec": spec }),
    );
}

/// The status and reason of a condition of a FleetMember.
fn reported(clusters: &Clusters, member: &Key, kind: &str) -> Option<String> {
    let report = &clusters.stored[&id(&Address::on_hub(Feed::Reports, member))];
    let conditions = items(&report["status"]["conditions"]);
    let found = conditions.iter().find(|it| it["type"] == kind)?;
    Some(format!(
        "{}/{}",
        text(&found["status"]),
        text(&found["reason"])
    ))
}

/// A team whose members both serve [`SHOP`].
fn shop() -> Clusters {
    let mut clusters = team();
    let (address, route) = route("team", None, "Gateway", "shop");
    clusters.merge(&address, &route);
    clusters.settle();
    clusters
}

/// Where [`SHOP`] leads in east and in west.
fn answers(clusters: &Clusters) -> [String; 2] {
    [east(), west()].map(|member| resolve(clusters, member, SHOP).join(" "))
}

fn holds(kind: &str) -> Value {
    json!([{ "type": kind, "status": "True" }])
}

/// Gives a namespace a member whose Gateway, ListenerSet and Service work.
fn join(clusters: &mut Clusters, member: &Key, address: &str) {
    let web = Key::new("default", "web");
    let programmed = holds("Programmed");
    let listeners = json!([{ "name": "http", "protocol": "HTTP", "port": 80 }]);
    let spec = json!({ "type": "LoadBalancer", "ports": [{ "port": 80 }], "ipFamilies": ["IPv4"] });
    let slice = json!({
        "metadata": { "labels": { SERVICE_NAME: "web" } }, "addressType": "IPv4", "endpoints": [{ "addresses": ["10.0.0.1"] }],
    });
    clusters.join(member);
    clusters.label(member, "name", &member.name);
    for (feed, key, object) in [
        (Feed::Namespaces, &Key::new("", "default"), json!({})),
        (
            Feed::Gateways,
            &web,
            json!({ "spec": { "listeners": listeners }, "status": { "conditions": programmed, "addresses": [{ "value": address }] } }),
        ),
        (
            Feed::ListenerSets,
            &web,
            json!({ "spec": { "parentRef": { "name": "web" }, "listeners": listeners }, "status": { "conditions": programmed } }),
        ),
        (
            Feed::Services,
            &web,
            json!({ "spec": spec, "status": { "loadBalancer": { "ingress": [{ "ip": address }] } } }),
        ),
        (Feed::ServiceSlices, &web, slice),
    ] {
        clusters.merge(&Address::on(member, feed, key), &object);
    }
}

fn team() -> Clusters {
    let mut clusters = Clusters::new();
    join(&mut clusters, &east(), EAST);
    join(&mut clusters, &west(), WEST);
    clusters
}

fn placed(
    namespace: &str,
    kind: Component,
    member: Option<&str>,
    mut spec: Value,
) -> (Address, Value) {
    (spec["name"], spec["namespace"], spec["cluster"]) =
        (json!("web"), json!("default"), json!(member));
    spec["clusterSelector"] = json!(member.is_none().then(|| json!({})));
    (
        Address::on_hub(Feed::Placed(kind), &Key::new(namespace, "web")),
        json!({ "spec": spec }),
    )
}

fn route(namespace: &str, member: Option<&str>, parent: &str, host: &str) -> (Address, Value) {
    let spec = json!({
        "parentRefs": [{ "kind": parent, "name": "web" }], "hostnames": [format!("{host}.fleet.test")],
        "rules": [{ "backendRefs": [{ "name": "web" }] }],
    });
    placed(namespace, Component::HTTPRoute, member, spec)
}

fn manifest(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name }, "spec": spec })
}

/// A Placement for all members, or for the one whose label `name` is `member`.
fn placement(namespace: &str, member: Option<&str>, manifests: &[Value]) -> (Address, Value) {
    let selector = json!({ "matchLabels": { "name": member } });
    (
        Address::on_hub(Feed::Placements, &Key::new(namespace, "shop")),
        json!({ "spec": { "clusterSelector": selector, "manifests": manifests } }),
    )
}

/// One object for each kind of unit. The Placement has a second route for the wrapper's host.
fn objects(namespace: &str, member: Option<&str>, text: &str) -> [(Address, Value); 5] {
    let mut spec = route(namespace, member, "Gateway", text).1["spec"].clone();
    spec = crate::object::pick(&spec, &["parentRefs", "hostnames", "rules"]);
    let manifests = [
        manifest("gateway.networking.k8s.io/v1", "HTTPRoute", "other", spec),
        manifest("example.com/v1", "Widget", text, json!({})),
    ];
    let exporter = Key::new(namespace, member.unwrap_or(MEMBERS[0]));
    let export = json!({ "spec": { "exportedLabels": { "a": text }, "exportedAnnotations": { "a": text } } });
    [
        route(namespace, member, "Gateway", text),
        placed(
            namespace,
            Component::Secret,
            member,
            json!({ "data": { "a": text }, "stringData": { "b": text } }),
        ),
        (
            Address::on_hub(Feed::GatewayDns, &Key::new(namespace, "all")),
            json!({ "spec": { "service": "default/web" } }),
        ),
        (
            Address::on(&exporter, Feed::Exports, &Key::new("default", "web")),
            export,
        ),
        placement(namespace, member, &manifests),
    ]
}

/// What we have written to members.
fn made(clusters: &Clusters) -> Stored {
    let mut made = clusters.stored.clone();
    made.retain(|_, object| object["metadata"]["labels"][keys::FLEET].is_string());
    made
}

/// The addresses that a member's slices give a name.
fn resolve(clusters: &Clusters, member: Key, name: &str) -> Vec<String> {
    let place = Place::Member(member);
    let made = made(clusters);
    let slices = made.iter().filter(|((at, ..), it)| {
        *at == place && it["metadata"]["annotations"][DNS_HOSTNAME] == name
    });
    let addresses = slices
        .flat_map(|(_, slice)| items(&slice["endpoints"]))
        .flat_map(|it| items(&it["addresses"]));
    addresses.map(|address| text(address).to_owned()).collect()
}

#[derive(Clone, Debug)]
struct Edit {
    object: usize,
    member: Option<&'static str>,
    text: &'static str,
    deletes: bool,
    /// How many rounds the leader gets before the next edit, and whether it then dies.
    rounds: usize,
    crashes: bool,
}

prop_compose! {
    fn edits()(object in 0..5_usize, member in 0..3_usize, text in prop::sample::select(&["a", "b"][..]), deletes in prop::bool::weighted(0.25), rounds in 0..4_usize, crashes: bool) -> Edit {
        Edit { object, member: MEMBERS.get(member).copied(), text, deletes, rounds, crashes }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_plan_applied_once_leaves_an_empty_plan(edits in prop::collection::vec(edits(), 1..12)) {
        let mut clusters = team();
        let mut edited = Vec::new();
        for edit in edits {
            let (address, object) = objects("team", edit.member, edit.text)[edit.object].clone();
            if edit.deletes { clusters.delete(&address) } else { _ = clusters.merge(&address, &object) }
            edited.push(address);
            (0..edit.rounds).for_each(|_| _ = clusters.round());
            if edit.crashes {
                clusters.forget_writes();
            }
        }
        prop_assert_eq!(clusters.outlast_answers(), 0);
        prop_assert_eq!(clusters.round(), (0, 0));

        let settled = clusters.stored.clone();
        let writes = clusters.writes;
        clusters.forget_writes();
        clusters.settle();
        prop_assert_eq!(&clusters.stored, &settled, "a new leader changed something");
        prop_assert_eq!(clusters.writes, writes, "a new leader wrote what was right");

        let mut fresh = team();
        for address in &edited {
            settled.get(&id(address)).map(|object| fresh.merge(address, &json!({ "spec": object["spec"] })));
        }
        fresh.settle();
        prop_assert_eq!(Vec::from_iter(made(&clusters).into_keys()), Vec::from_iter(made(&fresh).into_keys()));

        edited.iter().for_each(|address| clusters.delete(address));
        clusters.outlast_answers();
        prop_assert_eq!(made(&clusters), Stored::new());
        prop_assert!(edited.iter().all(|address| !clusters.stored.contains_key(&id(address))), "a finalizer is stuck");
    }
}

#[test]
fn a_route_on_a_listener_set_leads_to_its_gateway() {
    let mut clusters = team();
    let (address, route) = route("team", Some("west"), "ListenerSet", "shop");
    clusters.merge(&address, &route);
    clusters.settle();
    assert_eq!(
        resolve(&clusters, Key::new("team", "east"), "shop.fleet.test"),
        ["192.0.2.2"]
    );
}

/// The rival has the same names for everything, hostnames too. Then each field of its objects is
/// spoilt in turn, on the hub and in its member, where it chooses the CRDs and so what they admit.
#[test]
fn a_namespace_changes_nothing_of_another_whatever_its_objects_hold() {
    let is_rivals = |(place, _, key): &(Place, Feed, Key)| {
        (if let Place::Member(member) = place {
            member
        } else {
            key
        })
        .namespace
            == "rival"
    };
    let teams = |clusters: &Clusters| {
        Stored::from_iter(
            clusters
                .stored
                .clone()
                .into_iter()
                .filter(|(id, _)| !is_rivals(id)),
        )
    };

    let mut clusters = team();
    join(&mut clusters, &Key::new("rival", MEMBERS[0]), "203.0.113.1");
    objects("team", None, "shop")
        .iter()
        .for_each(|(address, object)| _ = clusters.merge(address, object));
    clusters.settle();
    let alone = teams(&clusters);
    let stranger = placed("rival", Component::ConfigMap, Some("west"), json!({}));
    for (address, object) in objects("rival", None, "shop").iter().chain([&stranger]) {
        clusters.merge(address, object);
    }
    clusters.settle();
    assert_eq!(
        clusters.stored[&id(&stranger.0)]["status"]["conditions"][0]["reason"],
        "MemberNotFound"
    );
    assert_eq!(
        resolve(&clusters, Key::new("team", "east"), "shop.fleet.test"),
        ["192.0.2.1"]
    );
    assert_eq!(
        resolve(&clusters, Key::new("rival", "east"), "shop.fleet.test"),
        ["203.0.113.1"]
    );

    let rivals: Vec<_> = clusters
        .stored
        .clone()
        .into_iter()
        .filter(|(id, _)| is_rivals(id))
        .collect();
    let mut tried = 0;
    for ((place, feed, key), object) in rivals {
        let address = Address { place, feed, key };
        let mut places = BTreeSet::new();
        ["/spec", "/status", "/endpoints"]
            .into_iter()
            .for_each(|root| pointers(&object, root, &mut places));
        for (pointer, junk) in places
            .iter()
            .flat_map(|at| [json!("junk"), json!([7])].map(|junk| (at, junk)))
        {
            let mut spoilt = object.clone();
            *spoilt.pointer_mut(pointer).unwrap() = junk;
            clusters.merge(&address, &spoilt);
            clusters.settle();
            assert!(teams(&clusters) == alone, "{pointer} of {:?}", address.feed);
            tried += 1;
        }
        clusters.merge(&address, &object);
    }
    assert!(tried > 200, "{tried}");
}

fn pointers(object: &Value, at: &str, found: &mut BTreeSet<String>) {
    let Some(value) = object.pointer(at) else {
        return;
    };
    found.insert(at.to_owned());
    let fields = value
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys().cloned());
    for child in fields.chain(items(value).first().map(|_| "0".to_owned())) {
        pointers(object, &format!("{at}/{child}"), found);
    }
}
