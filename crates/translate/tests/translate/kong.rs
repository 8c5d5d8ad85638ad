//! Cases on Kong that need real keys, or input too large for a golden file.

use serde_json::json;
use tombolo_model::{Origin, OriginKind};
use tombolo_translate::{Config, Translator};

use crate::{
    CLASS, apply, assert_reports, config, key_pair, kong_config, manifest, secret, translate,
};

fn on_kong(manifests: &str) -> Translator {
    let listeners = "listeners: [{name: http, port: 80, protocol: HTTP},
        {name: https, port: 443, hostname: a.test, protocol: HTTPS, tls: {certificateRefs: [{name: ours}]}}]";
    let (certificate, key) = key_pair();
    let gateway = manifest(
        "Gateway",
        "name: web",
        &format!("gatewayClassName: tombolo, {listeners}"),
    );
    let manifests = CLASS.to_owned() + &gateway + &secret("ours", &certificate, &key) + manifests;
    translate(
        Config {
            kong: Some(Default::default()),
            ..config()
        },
        &manifests,
    )
}

#[test]
fn a_redirect_to_https_becomes_part_of_the_route_that_it_leads_to_and_no_ingress_takes_its_certificate()
 {
    let (certificate, key) = key_pair();
    let redirect = "rules: [{filters: [{type: RequestRedirect, requestRedirect: {scheme: https, statusCode: 301}}]}]";
    let manifests =
        manifest("HTTPRoute", "name: upgrade", &format!("parentRefs: [{{name: web, sectionName: http}}], {redirect}"))
            + &manifest("HTTPRoute", "name: app", "parentRefs: [{name: web, sectionName: https}]")
            + &secret("theirs", &certificate, &key)
            + "---\n{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: other},
            spec: {ingressClassName: tombolo, rules: [{host: b.test}], tls: [{hosts: [a.test], secretName: theirs}]}}";
    let config = kong_config(on_kong(&manifests).model());
    let routes = config["services"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|service| service["routes"].as_array().unwrap());
    let routes: Vec<_> = routes
        .map(|it| {
            json!([
                it["name"],
                it["protocols"],
                it["https_redirect_status_code"]
            ])
        })
        .collect();
    assert_eq!(
        routes,
        [
            json!(["httproute.default.app.0.0", ["https"], 301]),
            json!(["httproute.default.upgrade.0.0", ["https"], 301])
        ]
    );
    assert_eq!(config["certificates"].as_array().unwrap().len(), 1);
    assert_eq!(config["certificates"][0]["tags"][2], "k8s-name:ours");
}

#[test]
fn a_patch_with_a_very_deep_path_fails_only_its_route() {
    let manifests =
        manifest("HTTPRoute", "name: a, annotations: {konghq.com/plugins: deep}", "parentRefs: [{name: web}]")
            + "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: '1'}}\n"
            + &format!(
            "---\n{{apiVersion: configuration.konghq.com/v1, kind: KongPlugin, metadata: {{name: deep}}, plugin: acl,
              configPatches: [{{path: {}, valueFrom: {{secretKeyRef: {{name: s, key: k}}}}}}]}}",
            "/a".repeat(50_000)
        );
    assert_reports(
        &on_kong(&manifests),
        "the path of configPatches[0] leads nowhere, or too deep",
    );
}

#[test]
fn a_change_renders_only_what_it_touches() {
    let route = |number: usize, path: &str| {
        let rule = format!(
            "matches: [{{path: {{value: {path}}}}}], backendRefs: [{{name: s{number}, port: 80}}]"
        );
        let spec = format!(
            "parentRefs: [{{name: web}}], hostnames: [h{number}.test], rules: [{{{rule}}}]"
        );
        manifest("HTTPRoute", &format!("name: r{number}"), &spec)
            + &format!(
                "---\n{{apiVersion: v1, kind: Service, metadata: {{name: s{number}}}, spec: {{ports: [{{port: 80}}]}}}}\n"
            )
    };
    let mut translator = on_kong(
        &(0..200)
            .map(|number| route(number, "/a"))
            .collect::<String>(),
    );
    let mut renderer = tombolo_kong::Renderer::default();
    let mut steps = |change: &str| {
        apply(&mut translator, change);
        renderer
            .render(translator.model(), &Default::default())
            .steps
    };
    assert_eq!(steps(""), 801);
    assert_eq!(steps(""), 0);
    assert_eq!(
        steps(&route(7, "/b")),
        3,
        "its plan, its host and its routes"
    );
    let slice = "{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{port: 80}],
        metadata: {name: s7, labels: {kubernetes.io/service-name: s7}}, endpoints: [{addresses: [10.0.0.1]}]}";
    assert_eq!(steps(slice), 1);
}

#[test]
fn a_guarded_route_stays_closed_when_kong_rejects_its_plugin() {
    let manifests = manifest(
        "HTTPRoute",
        "name: a, annotations: {konghq.com/plugins: login}",
        "parentRefs: [{name: web, sectionName: https}]",
    ) + "---\n{apiVersion: configuration.konghq.com/v1, kind: KongPlugin, metadata: {name: login}, plugin: key-auth}";
    let plugin = Origin::new(OriginKind::KongPlugin, "default", "login");
    let rendered =
        tombolo_kong::render(on_kong(&manifests).model(), &[(plugin, "no".into())].into());
    let config: serde_json::Value = serde_json::from_str(&rendered.config).unwrap();
    assert_eq!(
        config["services"][0]["routes"][0]["plugins"][0]["name"],
        "request-termination"
    );
    assert!(config["plugins"].is_null());
    assert_eq!(rendered.left_out.len(), 2);
}
