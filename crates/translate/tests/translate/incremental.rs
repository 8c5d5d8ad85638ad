//! The cost of a change follows the change.

use tombolo_translate::Translation;

use crate::{CLASS, apply, config, manifest, translate};

fn route(n: usize, path: &str) -> String {
    let spec = format!(
        "parentRefs: [{{name: web}}], hostnames: [shop.test, r{n}.apps.test], \
         rules: [{{matches: [{{path: {{value: {path}}}}}], backendRefs: [{{name: s{n}, port: 80}}]}}]"
    );
    manifest("HTTPRoute", &format!("name: r{n}"), &spec)
}

fn slice(n: usize, address: &str) -> String {
    format!(
        r#"---
{{"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
  "metadata": {{"name": "s{n}", "labels": {{"kubernetes.io/service-name": "s{n}"}},
    "annotations": {{"connectivity.tanzu.vmware.com/dns-hostname": "s{n}.xcc.test"}}}},
  "ports": [{{"port": 8080}}], "endpoints": [{{"addresses": ["{address}"]}}]}}
"#
    )
}

#[test]
fn an_edit_reruns_as_many_units_at_5000_routes_as_at_50() {
    let costs = |routes: usize| {
        let mut manifests = CLASS.to_owned();
        manifests += &manifest(
            "Gateway",
            "name: web",
            "gatewayClassName: tombolo, listeners: [{name: http, port: 80, protocol: HTTP}]",
        );
        for n in 0..routes {
            let service = format!(
                r#"{{"apiVersion": "v1", "kind": "Service", "metadata": {{"name": "s{n}"}}, "spec": {{"ports": [{{"port": 80}}]}}}}"#
            );
            manifests += &format!(
                "{}{}---\n{service}\n",
                route(n, &format!("/{n}")),
                slice(n, "10.0.0.1")
            );
        }
        let mut translator = translate(config(), &manifests);
        assert_eq!(
            (
                translator.model().routes.len(),
                translator.model().upstreams.len()
            ),
            (routes, routes)
        );
        [
            route(7, "/edited"),
            slice(7, "10.0.0.2"),
            route(routes, "/new"),
            route(7, "/edited"),
        ]
        .map(|edit| apply(&mut translator, &edit))
    };
    assert_eq!(costs(50), [2, 2, 3, 0]);
    assert_eq!(costs(5000), [2, 2, 3, 0]);
}

#[test]
fn a_snapshot_stays_as_it_was_while_translation_goes_on() {
    let gateway = |port: u16| {
        let listener = format!("{{name: http, port: {port}, protocol: HTTP}}");
        manifest(
            "Gateway",
            "name: web",
            &format!("gatewayClassName: tombolo, listeners: [{listener}]"),
        )
    };
    let mut translator = translate(config(), &(CLASS.to_owned() + &gateway(80)));
    let before = translator.snapshot();
    apply(
        &mut translator,
        &(gateway(81) + &manifest("HTTPRoute", "name: stray", "parentRefs: [{name: none}]")),
    );
    let sizes = |it: &Translation| {
        let port = it.model.gateways.values().next().unwrap().listeners[0].port;
        (port, it.store.len(), it.findings().count())
    };
    assert_eq!(sizes(&before), (80, 2, 0));
    assert_eq!(sizes(&translator.snapshot()), (81, 3, 1));
}

#[test]
fn an_edit_reruns_as_many_units_at_5000_listener_sets_as_at_500() {
    let set = |n: usize, host: &str| {
        let spec = format!(
            "parentRef: {{name: web}}, listeners: [{{name: a, port: 80, protocol: HTTP, hostname: {host}{n}.test}}]"
        );
        manifest("ListenerSet", &format!("name: s{n}"), &spec)
    };
    let costs = |sets: usize| {
        let mut manifests = CLASS.to_owned();
        manifests += &manifest(
            "Gateway",
            "name: web",
            "gatewayClassName: tombolo, allowedListeners: {namespaces: {from: All}}, \
             listeners: [{name: http, port: 80, protocol: HTTP}]",
        );
        manifests.extend((0..sets).map(|n| set(n, "h")));
        let mut translator = translate(config(), &manifests);
        assert_eq!(translator.model().listeners().count(), sets + 1);
        [set(7, "edited"), set(sets, "h")].map(|edit| apply(&mut translator, &edit))
    };
    let few = costs(500);
    assert!(few.iter().all(|units| (1..20).contains(units)), "{few:?}");
    assert_eq!(costs(5000), few);
}
