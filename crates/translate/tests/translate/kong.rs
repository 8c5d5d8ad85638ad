//! Cases on Kong that need real keys, or input too large for a golden file.

use serde_json::json;
use tombolo_translate::{Config, Translator};

use crate::{CLASS, assert_reports, config, key_pair, manifest, secret, translate};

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
    let config = tombolo_kong::render(on_kong(&manifests).model(), &Default::default()).config;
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
        [json!(["httproute.default.app.0.0", ["https"], 301])]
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
