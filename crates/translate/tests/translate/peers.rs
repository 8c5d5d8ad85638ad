//! Peers, shared Services, and names that follow what the gateways report.

use std::collections::BTreeMap;
use std::sync::Arc;

use tombolo_api::status::{Body, FleetHealth};
use tombolo_api::{Kind, ObjectRef, Str};
use tombolo_model::dns::Record;
use tombolo_model::peers::{
    ClusterHealth, HostHealth, Link, Local, PeerView, ServiceHealth, View, judge_host,
};
use tombolo_model::{Model, Socket, UpstreamId};
use tombolo_translate::{Config, PeersConfig, Translator};

use crate::{CLASS, apply, assert_reports, manifest, report, secret, translate};

const NAME: &str = "shop.apps.test";
const EAST: &str = "127.0.0.1";
const WEST: &str = "198.51.100.2";
const NORTH: &str = "198.51.100.3";

pub fn config() -> PeersConfig {
    PeersConfig {
        cluster: "east".into(),
        secret: ObjectRef::new(Kind::Secret, "default", "own"),
    }
}

fn pair(name: &str) -> (String, String) {
    let pair = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    (pair.cert.pem(), pair.signing_key.serialize_pem())
}

fn ours(kind: &str, name: &str, spec: &str) -> String {
    manifest(kind, &format!("name: {name}"), spec)
        .replace("gateway.networking.k8s.io/v1", "tombolo.dev/v1alpha1")
}

fn peer(name: &str, address: &str) -> String {
    ours(
        "Peer",
        name,
        &format!("addresses: [{address:?}], caBundle: {:?}", pair(name).0),
    )
}

fn service(name: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{selector: {{a: b}}, ports: \
         [{{name: a, port: 80}}, {{name: b, port: 81}}, {{name: c, port: 53, protocol: UDP}}]}}}}\n"
    )
}

fn route(metadata: &str, host: &str, rules: &str) -> String {
    manifest(
        "HTTPRoute",
        metadata,
        &format!("parentRefs: [{{name: web}}], hostnames: [{host}], rules: [{rules}]"),
    )
}

fn name_slice(annotations: &str) -> String {
    format!(
        "---\n{{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [{{addresses: [192.0.2.9]}}], \
         metadata: {{name: named, annotations: {{connectivity.tanzu.vmware.com/dns-hostname: {NAME}, {annotations}}}}}}}\n"
    )
}

/// East, with two peers and a route to the Service `shop`.
pub fn manifests() -> String {
    let (certificate, key) = pair("east");
    [
        CLASS.to_owned(),
        manifest(
            "Gateway",
            "name: web",
            "gatewayClassName: tombolo, listeners: [{name: http, port: 80, protocol: HTTP}]",
        ),
        route(
            "name: shop",
            NAME,
            "{backendRefs: [{name: shop, port: 80}]}",
        ),
        service("shop"),
        ours("FleetService", "shop", "ports: [80]"),
        secret("own", &certificate, &key),
        peer("west", "west.example.com:15443"),
        peer("north", "[2001:db8::1]:15443"),
    ]
    .concat()
}

fn east(more: &str) -> Translator {
    translate(
        Config {
            peers: Some(config()),
            ..crate::config()
        },
        &(manifests() + more),
    )
}

/// A cluster at this address, with so many of its two endpoints serving.
fn cluster(address: &str, serving: u32) -> ClusterHealth {
    let host = HostHealth {
        records: vec![Record::Address(address.parse().unwrap())],
        is_serving: serving > 0,
        serves_plain_requests: serving > 0,
        ..HostHealth::default()
    };
    ClusterHealth {
        is_drained: false,
        services: [(
            "default/shop:80".into(),
            ServiceHealth {
                endpoints: 2,
                serving,
            },
        )]
        .into(),
        hosts: [(NAME.into(), host)].into(),
    }
}

/// A peer with no health is down, and last said that all was well.
fn view(own: ClusterHealth, west: Option<ClusterHealth>, north: Option<ClusterHealth>) -> View {
    let peer = |health: Option<ClusterHealth>, address| PeerView {
        link: if health.is_some() {
            Link::Up
        } else {
            Link::Down("it is silent".into())
        },
        health: Arc::new(health.unwrap_or_else(|| cluster(address, 2))),
    };
    View {
        own: Arc::new(own),
        peers: [
            ("west".into(), peer(west, WEST)),
            ("north".into(), peer(north, NORTH)),
        ]
        .into(),
        ..View::default()
    }
}

/// One of several views, for the property tests.
pub fn some_view(choice: usize) -> Arc<View> {
    let health = |address, shift: usize| {
        (choice >> shift & 3 > 0).then(|| cluster(address, (choice >> shift & 3) as u32 - 1))
    };
    Arc::new(view(
        health(EAST, 0).unwrap_or_default(),
        health(WEST, 2),
        health(NORTH, 4),
    ))
}

/// Returns how many units ran.
fn observe(translator: &mut Translator, view: View) -> usize {
    translator.observe_fleet(Arc::new(view));
    translator.settle().units_run
}

fn answer(translator: &Translator, name: &str) -> Vec<String> {
    let records = translator
        .model()
        .dns
        .names
        .get(name)
        .into_iter()
        .flat_map(|it| it.records.iter());
    let text = |record: &Record| match record {
        Record::Address(ip) => ip.to_string(),
        other => format!("{other:?}"),
    };
    records.map(text).collect()
}

fn health(translator: &Translator) -> &FleetHealth {
    match &translator.statuses()[&ObjectRef::new(Kind::FleetService, "default", "shop")].body {
        Body::FleetService { health, .. } => health,
        other => panic!("{other:?}"),
    }
}

/// A proxy whose ports are open, and for which every Service but one has endpoints.
struct AllBut(&'static str);

impl Local for AllBut {
    fn is_listening(&self, _: &Socket) -> bool {
        true
    }

    fn can_serve(&self, upstream: &UpstreamId) -> bool {
        upstream.service.name != self.0
    }
}

fn judge(model: &Model, name: &str, dead: &'static str) -> HostHealth {
    judge_host(model, name, &model.hosts[name], &AllBut(dead))
}

#[test]
fn only_the_shared_tcp_ports_fail_over_and_they_need_no_route() {
    let spec = "order: [east, west], from: [west], weights: {east: 9, west: 1}";
    let translator = east(
        &[
            service("cart"),
            ours("FleetService", "cart", spec),
            service("private"),
        ]
        .concat(),
    );
    let model = translator.model();
    let shared: BTreeMap<&str, _> = model
        .upstreams
        .values()
        .flat_map(|it| &it.failover)
        .map(|it| (&*it.service, it))
        .collect();
    assert_eq!(
        Vec::from_iter(shared.keys().copied()),
        ["default/cart:80", "default/cart:81", "default/shop:80"]
    );
    let cart = shared["default/cart:80"];
    assert_eq!(cart.order, ["west"]);
    assert!(cart.takes_from("west") && !cart.takes_from("north") && cart.is_standby("north"));
    let peers = &model.peering.as_ref().unwrap().peers;
    let addresses: Vec<_> = peers.iter().map(|it| it.addresses[0].to_string()).collect();
    assert_eq!(addresses, ["[2001:db8::1]:15443", "west.example.com:15443"]);
    crate::assert_survives_a_round_trip(model);
}

#[test]
fn each_mistake_is_reported_with_its_fix_and_hurts_nothing_else() {
    let translator = east(
        &[
            peer("south", "south.example.com"),
            ours("Peer", "up", "caBundle: LS0tLS1CRUdJTg=="),
            ours("FleetService", "nothing", ""),
            ours("FleetService", "shop", "order: [wets], ports: [80, 53]"),
        ]
        .concat(),
    );
    for text in [
        r#"spec.addresses[0]: "south.example.com" must be HOST:PORT"#,
        "spec.caBundle: must hold a certificate in PEM form, not in base64",
        "Service default/nothing does not exist",
        "wets is neither this cluster nor an accepted Peer; did you mean west?",
        "Service default/shop has no TCP port 53",
    ] {
        assert_reports(&translator, text);
    }
    assert_eq!(translator.model().peering.as_ref().unwrap().peers.len(), 2);
}

#[test]
fn a_certificate_of_another_name_is_never_shown() {
    let (certificate, key) = pair("west");
    let translator = east(&secret("own", &certificate, &key));
    assert_eq!(
        translator.model().peering.as_ref().unwrap().certificate,
        None
    );
    assert_reports(&translator, "must have the DNS name east");
}

#[test]
fn without_a_cluster_name_nothing_is_shared_and_the_objects_say_so() {
    let translator = translate(crate::config(), &manifests());
    let model = translator.model();
    assert!(
        model.peering.is_none()
            && model.hosts.is_empty()
            && model.upstreams.values().all(|it| it.failover.is_none())
    );
    assert_eq!(report(&translator).matches("NoClusterName").count(), 3);
}

#[test]
fn a_name_leads_here_while_it_is_served_and_otherwise_to_the_peers_that_serve_it() {
    let mut translator = east("");
    let up = |address| Some(cluster(address, 2));
    let mut standby = cluster(EAST, 2);
    standby.hosts.get_mut(NAME).unwrap().is_standby = true;
    for (view, expected) in [
        (view(cluster(EAST, 1), up(WEST), up(NORTH)), &[EAST][..]),
        (view(cluster(EAST, 0), up(WEST), up(NORTH)), &[WEST, NORTH]),
        (view(cluster(EAST, 0), None, up(NORTH)), &[NORTH]),
        (
            view(cluster(EAST, 0), None, Some(cluster(NORTH, 0))),
            &[EAST],
        ),
        (view(standby.clone(), up(WEST), None), &[WEST]),
        (view(standby, None, None), &[EAST]),
        (
            view(cluster(EAST, 2), up(WEST), None).without_proxies(),
            &[WEST],
        ),
    ] {
        observe(&mut translator, view.clone());
        assert_eq!(answer(&translator, NAME), expected, "{view:?}");
        assert_eq!(health(&translator).names[0].answers, expected);
        assert_eq!(translator.model().dns.names[NAME].ttl, 5);
    }
}

#[test]
fn the_gateways_beat_the_hubs_answer_while_any_serves_and_never_a_users_slice() {
    let mut translator = east(&name_slice(&format!(
        "tombolo.dev/owner: Hostname/default/{NAME}"
    )));
    assert_eq!(answer(&translator, NAME), ["192.0.2.9"]);
    observe(&mut translator, view(cluster(EAST, 0), None, None));
    assert_eq!(answer(&translator, NAME), ["192.0.2.9"]);
    observe(
        &mut translator,
        view(cluster(EAST, 0), Some(cluster(WEST, 1)), None),
    );
    assert_eq!(answer(&translator, NAME), [WEST]);
    apply(&mut translator, &name_slice(""));
    assert_eq!(answer(&translator, NAME), ["192.0.2.9"]);
}

#[test]
fn a_peer_adds_names_only_in_route_zones_and_only_while_it_answers() {
    let mut translator = east("");
    let mut west = cluster(WEST, 2);
    for name in ["only.apps.test", "db.xcc.test", "not a name.apps.test"] {
        west.hosts.insert(name.into(), west.hosts[NAME].clone());
    }
    observe(&mut translator, view(cluster(EAST, 2), Some(west), None));
    assert_eq!(
        Vec::from_iter(translator.model().dns.names.keys().map(Str::as_str)),
        ["only.apps.test", NAME]
    );
    observe(&mut translator, view(cluster(EAST, 2), None, None));
    assert_eq!(
        Vec::from_iter(translator.model().dns.names.keys().map(Str::as_str)),
        [NAME]
    );
}

#[test]
fn one_names_health_reruns_that_name_alone() {
    let routes = (0..50).map(|n| route(&format!("name: r{n}"), &format!("r{n}.apps.test"), "{}"));
    let mut translator = east(&routes.collect::<String>());
    let mut own = cluster(EAST, 2);
    for n in 0..50 {
        own.hosts
            .insert(format!("r{n}.apps.test").into(), own.hosts[NAME].clone());
    }
    observe(&mut translator, view(own.clone(), None, None));
    own.hosts.get_mut("r7.apps.test").unwrap().faults = 1;
    assert_eq!(observe(&mut translator, view(own, None, None)), 1);
}

#[test]
fn status_gives_each_clusters_health_and_why() {
    let mut translator = east("");
    observe(
        &mut translator,
        view(cluster(EAST, 0), Some(cluster(WEST, 1)), None),
    );
    let lines: Vec<_> = health(&translator)
        .clusters
        .iter()
        .map(ToString::to_string)
        .collect();
    assert_eq!(
        lines,
        [
            "east is Failing: 0 of 2 endpoints serve port 80",
            "north is Failing: it is silent",
            "west is Serving: 1 of 2 endpoints serve port 80",
        ]
    );
    assert_reports(&translator, "Accepted, FailedOver");
    assert_reports(&translator, "Reachable=false Unreachable: it is silent");

    observe(
        &mut translator,
        view(cluster(EAST, 0), Some(ClusterHealth::default()), None),
    );
    assert!(
        health(&translator).clusters[2]
            .message
            .contains("a FleetService that takes requests from east")
    );
    assert_reports(&translator, "Serving=false NoEndpoints");
}

#[test]
fn a_drain_is_done_only_once_every_proxy_is_drained_and_idle() {
    let mut translator = east(&ours("Peer", "east", "drain: true"));
    assert!(translator.model().peering.as_ref().unwrap().is_drained);
    assert!(judge(translator.model(), NAME, "").is_standby);
    let proxy = |is_drained, is_idle| View {
        is_idle,
        ..view(
            ClusterHealth {
                is_drained,
                ..cluster(EAST, 2)
            },
            None,
            None,
        )
    };
    for (other, is_done) in [
        (proxy(false, true), false),
        (proxy(true, false), false),
        (proxy(true, true), true),
    ] {
        observe(
            &mut translator,
            View::merge([&proxy(true, true), &other]).unwrap(),
        );
        let conditions = translator.statuses()[&ObjectRef::global(Kind::Peer, "east")].conditions();
        assert_eq!(
            conditions
                .iter()
                .find(|(_, it)| it.kind == "Drained")
                .unwrap()
                .1
                .status,
            is_done
        );
    }
}

#[test]
fn status_says_whose_guards_a_peer_does_not_pass() {
    let guard = ours(
        "TrafficPolicy",
        "office",
        "targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}], sources: {allow: [10.0.0.0/8]}",
    );
    assert!(!report(&east("")).contains("GuardsDelegated"));
    assert_reports(&east(&guard), "GuardsDelegated");
    assert!(
        !report(&east(&(guard + &ours("FleetService", "shop", "from: []"))))
            .contains("GuardsDelegated")
    );
}

#[test]
fn a_host_is_judged_by_its_own_rules_and_weighted_backends() {
    let backends = "{backendRefs: [{name: shop, port: 80}, {name: cart, port: 80}, {name: idle, port: 80, weight: 0}]}";
    let canary =
        "{matches: [{headers: [{name: canary, value: a}]}], backendRefs: [{name: shop, port: 80}]}";
    let translator = east(
        &[
            service("cart"),
            service("idle"),
            route("name: split", "split.apps.test", backends),
            route("name: canary", "canary.apps.test", canary),
            route(
                "name: old, annotations: {tombolo.dev/draining: 'true'}",
                "old.apps.test",
                backends,
            ),
        ]
        .concat(),
    );
    let model = translator.model();
    let whole = judge(model, "split.apps.test", "idle");
    assert!(whole.is_serving && whole.faults == 0);
    let part = judge(model, "split.apps.test", "cart");
    assert_eq!(
        part.first_fault.as_deref(),
        Some("rule 0 of HTTPRoute default/split: Service default/cart has no endpoint that serves")
    );
    assert_eq!(judge(model, NAME, "cart").faults, 0);
    assert!(!judge(model, NAME, "shop").is_serving);
    assert!(
        judge(model, "canary.apps.test", "").rank() < part.rank() && part.rank() < whole.rank()
    );
    assert!(judge(model, "old.apps.test", "").is_standby);
}

#[test]
fn a_host_that_has_lost_its_certificate_is_at_fault() {
    let listener =
        "{name: https, port: 8443, protocol: HTTPS, tls: {certificateRefs: [{name: site}]}}";
    let mut translator = east(
        &[
            manifest("Gateway", "name: web", &format!("gatewayClassName: tombolo, listeners: [{listener}]")),
            "---\n{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: a}, spec: {ingressClassName: tombolo, \
             tls: [{hosts: [a.apps.test], secretName: site}], rules: [{host: a.apps.test, http: {paths: \
             [{path: /, pathType: Prefix, backend: {service: {name: shop, port: {number: 80}}}}]}}]}}\n"
                .to_owned(),
        ]
        .concat(),
    );
    assert!(!judge(translator.model(), NAME, "").is_serving);
    assert_eq!(
        judge(translator.model(), "a.apps.test", "")
            .first_fault
            .as_deref(),
        Some("Ingress default/a has no usable certificate")
    );
    let (certificate, key) = pair(NAME);
    apply(&mut translator, &secret("site", &certificate, &key));
    for name in [NAME, "a.apps.test"] {
        let health = judge(translator.model(), name, "");
        assert!(health.is_serving && health.faults == 0, "{health:?}");
    }
}
