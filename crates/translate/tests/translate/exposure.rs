//! Addresses, ports, and the Services that lead to them.

use serde_json::{Value, json};
use tombolo_api::core::ConfigMap;
use tombolo_api::{Change, Kind, ObjectRef, Owned, decode};
use tombolo_model::{Bind, Transport};
use tombolo_translate::{Config, Exposure, Translator};

use crate::{CLASS, apply, assert_reports, config, manifest, translate};

fn gateway(name: &str, more: &str) -> String {
    manifest(
        "Gateway",
        &format!("name: {name}"),
        &format!(
            "gatewayClassName: tombolo, listeners: [{{name: http, port: 80, protocol: HTTP}}], {more}"
        ),
    )
}

fn wanted(translator: &Translator, kind: Kind, name: &str) -> Value {
    match &translator.owned()[&ObjectRef::new(kind, "default", name)] {
        Owned::Apply(manifest) => (**manifest).clone(),
        Owned::Keep => json!("keep"),
    }
}

#[test]
fn a_pool_gives_each_gateway_an_address_that_it_keeps() {
    let pool = Some("10.9.0.0/30".parse().unwrap());
    let config = Config {
        exposure: Exposure::Host {
            advertise: [127, 0, 0, 1].into(),
            pool,
        },
        ..config()
    };
    let mut translator = translate(config, &(CLASS.to_owned() + &gateway("m", "")));
    apply(&mut translator, &(gateway("a", "") + &gateway("z", "")));
    assert_reports(
        &translator,
        "Gateway default/m\n  addresses: [{\"type\":\"IPAddress\",\"value\":\"10.9.0.1\"}]",
    );
    assert_reports(
        &translator,
        "Gateway default/a\n  addresses: [{\"type\":\"IPAddress\",\"value\":\"10.9.0.2\"}]",
    );
    assert_reports(&translator, "Programmed=false AddressNotAssigned");
}

#[test]
fn programmed_follows_what_the_proxy_reports() {
    let mut translator = translate(config(), &(CLASS.to_owned() + &gateway("web", "")));
    let socket = translator
        .model()
        .gateways
        .values()
        .next()
        .unwrap()
        .listeners[0]
        .sockets[0];
    for (bind, expected) in [
        (None, "Programmed=false Pending"),
        (Some(Bind::InUse), "Programmed=false PortUnavailable"),
        (
            Some(Bind::Listening),
            "listener http: Accepted, ResolvedRefs, Programmed",
        ),
    ] {
        translator.observe(|observed| {
            observed.binds = Some(bind.into_iter().map(|bind| (socket, bind)).collect())
        });
        translator.settle();
        assert_reports(&translator, expected);
    }
}

#[test]
fn a_service_takes_its_settings_from_the_class_and_then_the_gateway() {
    let manifests = manifest(
        "GatewayClass",
        "name: tombolo",
        "controllerName: tombolo.dev/gateway, parametersRef: {group: '', kind: ConfigMap, name: class, namespace: default}",
    ) + &gateway(
        "web",
        "infrastructure: {annotations: {b: gateway}, labels: {team: shop}, parametersRef: {group: '', kind: ConfigMap, name: own}}",
    ) + r#"---
{apiVersion: v1, kind: ConfigMap, metadata: {name: class}, data: {loadBalancerClass: example.com/lb, externalTrafficPolicy: Cluster, serviceAnnotations: "a: class\nb: class"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: own}, data: {externalTrafficPolicy: Local, loadBalancerSourceRanges: 10.0.0.0/8}}
"#;
    let mut translator = translate(
        Config {
            exposure: Exposure::Services,
            ..config()
        },
        &manifests,
    );
    let service = wanted(&translator, Kind::Service, "tombolo-web");
    assert_eq!(
        service["metadata"]["annotations"],
        json!({ "a": "class", "b": "gateway" })
    );
    assert_eq!(service["metadata"]["labels"]["team"], "shop");
    let expected = json!({
        "type": "LoadBalancer",
        "loadBalancerClass": "example.com/lb",
        "externalTrafficPolicy": "Local",
        "loadBalancerSourceRanges": ["10.0.0.0/8"],
        "ports": [{ "name": "tcp-80", "port": 80, "protocol": "TCP", "targetPort": 10000 }],
    });
    assert_eq!(service["spec"], expected);

    apply(
        &mut translator,
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: own}, data: {servicetype: NodePort}}",
    );
    assert_reports(
        &translator,
        "Accepted=false InvalidParameters: spec.infrastructure.parametersRef: ConfigMap default/own: servicetype is not one of",
    );
    assert_eq!(wanted(&translator, Kind::Service, "tombolo-web"), "keep");
}

#[test]
fn a_port_serves_once_a_ready_pod_listens_and_endpoints_say_where_pods_are() {
    let mut translator = translate(
        Config {
            exposure: Exposure::Services,
            ..config()
        },
        &(CLASS.to_owned() + &gateway("web", "")),
    );
    let pod = json!({
        "spec": { "nodeName": "n1" },
        "status": { "podIPs": [{ "ip": "10.1.0.7" }], "conditions": [{ "type": "Ready", "status": "True" }] },
    });
    for (kind, metadata, body) in [
        (
            Kind::Pod,
            json!({ "name": "proxy", "namespace": "default", "uid": "u1" }),
            pod,
        ),
        (
            Kind::Node,
            json!({ "name": "n1", "labels": { "topology.kubernetes.io/zone": "z1" } }),
            json!({}),
        ),
    ] {
        translator.apply(Change::Put(
            decode::from_cluster(kind, &serde_json::from_value(metadata).unwrap(), &body).unwrap(),
        ));
    }
    let mut service = wanted(&translator, Kind::Service, "tombolo-web");
    service["status"] = json!({ "loadBalancer": { "ingress": [{ "hostname": "lb.example" }] } });
    translator.observe(|observed| observed.pods = Some([("proxy".into(), [].into())].into()));
    apply(&mut translator, &service.to_string());
    assert_reports(
        &translator,
        "Programmed=false Pending: Waiting for the proxy pod proxy to listen",
    );
    let expected = json!([{
        "addresses": ["10.1.0.7"],
        "conditions": { "ready": true, "serving": true, "terminating": false },
        "targetRef": { "kind": "Pod", "namespace": "default", "name": "proxy", "uid": "u1" },
        "nodeName": "n1",
        "zone": "z1",
    }]);
    assert_eq!(
        wanted(&translator, Kind::EndpointSlice, "tombolo-web-ipv4")["endpoints"],
        expected
    );

    translator.observe(|observed| {
        observed.pods = Some([("proxy".into(), [(Transport::Tcp, 10000)].into())].into())
    });
    translator.settle();
    assert_reports(
        &translator,
        "\"value\":\"lb.example\"}]\n  listener http: 0 attached\n  Accepted, Programmed",
    );
}

#[test]
fn a_service_of_somebody_else_is_left_alone() {
    let theirs = "---\n{apiVersion: v1, kind: Service, metadata: {name: tombolo-web}, spec: {ports: [{port: 1}]}}";
    let translator = translate(
        Config {
            exposure: Exposure::Services,
            ..config()
        },
        &(CLASS.to_owned() + &gateway("web", "") + theirs),
    );
    assert_reports(
        &translator,
        "Service default/tombolo-web exists and is not ours",
    );
    assert!(
        translator
            .owned()
            .keys()
            .all(|id| id.kind == Kind::ConfigMap)
    );
}

#[test]
fn ports_are_recovered_from_the_cluster_when_their_record_is_lost() {
    let config = Config {
        exposure: Exposure::Services,
        standalone: false,
        ..config()
    };
    let record = config.assignments();
    let mut first = translate(config.clone(), &(CLASS.to_owned() + &gateway("z", "")));
    let write_all = |translator: &mut Translator| {
        let mut manifests = String::new();
        for owned in translator.owned().values() {
            if let Owned::Apply(manifest) = owned {
                manifests += &format!("---\n{manifest}\n");
            }
        }
        apply(translator, &manifests);
    };
    // The record comes first, and the Service that follows it second.
    for more in [
        String::new(),
        String::new(),
        gateway("a", ""),
        String::new(),
    ] {
        apply(&mut first, &more);
        write_all(&mut first);
    }
    let ports = |translator: &Translator| {
        ["tombolo-a", "tombolo-z"].map(|name| {
            wanted(translator, Kind::Service, name)["spec"]["ports"][0]["targetPort"].clone()
        })
    };
    assert_eq!(ports(&first), [10001, 10000]);

    let garbled = json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": { "namespace": record.namespace, "name": record.name },
        "data": { ConfigMap::ASSIGNMENTS: "{" },
    });
    for replacement in [String::new(), garbled.to_string()] {
        let mut restarted = Translator::new(config.clone());
        for object in first.store().iter().filter(|it| *it.id() != record) {
            restarted.apply(Change::Put(object.clone()));
        }
        apply(&mut restarted, &replacement);
        write_all(&mut restarted);
        assert_eq!(ports(&restarted), [10001, 10000]);
    }
}

#[test]
fn a_route_on_two_gateways_is_named_with_both_addresses() {
    let at = |address: &str| format!("addresses: [{{value: {address}}}]");
    let route = manifest(
        "HTTPRoute",
        "name: shop",
        "parentRefs: [{name: a}, {name: b}], hostnames: [shop.apps.test]",
    );
    let translator = translate(
        config(),
        &(CLASS.to_owned()
            + &gateway("a", &at("127.0.0.2"))
            + &gateway("b", &at("127.0.0.3"))
            + &route),
    );
    let records = &translator.model().dns.names["shop.apps.test"].records;
    assert_eq!(
        json!(records),
        json!([{ "Address": "127.0.0.2" }, { "Address": "127.0.0.3" }])
    );
}

#[test]
fn tcp_and_udp_on_one_port_share_a_pod_port_whichever_comes_first() {
    let with = |listeners: &[&str]| {
        let listeners: Vec<_> = listeners
            .iter()
            .map(|it| format!("{{name: {}, port: 53, protocol: {it}}}", it.to_lowercase()))
            .collect();
        let spec = format!(
            "gatewayClassName: tombolo, listeners: [{}]",
            listeners.join(", ")
        );
        manifest("Gateway", "name: dns", &spec)
    };
    for first in [&["TCP"][..], &["UDP"], &["UDP", "TCP"]] {
        let config = Config {
            exposure: Exposure::Services,
            ..config()
        };
        let mut translator = translate(config, &(CLASS.to_owned() + &with(first)));
        apply(
            &mut translator,
            &(with(&["TCP", "UDP"]) + &gateway("web", "")),
        );
        let port = |name, at: usize| {
            wanted(&translator, Kind::Service, name)["spec"]["ports"][at]["targetPort"].clone()
        };
        assert_eq!(
            [
                port("tombolo-dns", 0),
                port("tombolo-dns", 1),
                port("tombolo-web", 0)
            ],
            [10000, 10000, 10001],
            "{first:?}"
        );
    }
}
