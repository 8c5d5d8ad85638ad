//! From manifests to the router: a request gets round a guard only by design, or with a warning.

use http::HeaderMap;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::json;
use tombolo_model::matching::{Request, Router, Verdict, path};

use crate::{CLASS, config, manifest, report, translate};

const GUARDED: &str = "/admin";

/// Each is the body of a TrafficPolicy, or with a `plugin` that of a KongPlugin.
const GUARDS: [&str; 14] = [
    "sources: {allow: [192.0.2.0/24]}",
    "authentication: [{basic: {secretName: secret}}]",
    "authentication: [{basic: {secretName: absent}}]",
    "authentication: [{apiKey: {secretName: secret}}], exceptPaths: [/ad, /admin/open]",
    "authentication: [{jwt: {issuer: 'http://web', audiences: [a]}}]",
    "authentication: [{oidc: {issuer: 'http://web', clientID: a, clientSecretName: secret, cookieSecretName: secret}}]",
    "authentication: [{external: {backendRef: {name: web, port: 80}}}]",
    "requiredClaims: {groups: [staff]}",
    "misspelt: {}",
    "plugin: key-auth",
    "plugin: basic-auth",
    "plugin: jwt",
    "plugin: acl, config: {allow: [staff]}",
    "plugin: ip-restriction, config: {deny: [0.0.0.0/0]}",
];

/// Puts one of [`GUARDS`] on the object in `manifest`.
fn guarded_by(guard: &str, kind: &str, name: &str, manifest: String) -> String {
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: secret}, stringData: {auth: 'a:{PLAIN}a-long-password'}}\n";
    if !guard.starts_with("plugin") {
        return format!(
            "{manifest}{secret}---\n{{apiVersion: tombolo.dev/v1alpha1, kind: TrafficPolicy, metadata: {{name: guard}}, \
            spec: {{targetRefs: [{{kind: {kind}, name: {name}}}], {guard}}}}}\n"
        );
    }
    let annotated = manifest
        .replace(
            "\"annotations\":{",
            "\"annotations\":{\"konghq.com/plugins\":\"guard\"",
        )
        .replace(
            &format!("{{name: {name}}}"),
            &format!("{{name: {name}, annotations: {{konghq.com/plugins: guard}}}}"),
        );
    format!(
        "{annotated}---\n{{apiVersion: configuration.konghq.com/v1, kind: KongPlugin, metadata: {{name: guard}}, {guard}}}\n"
    )
}

#[derive(Clone, Debug)]
struct Rule {
    host: Option<&'static str>,
    /// As Gateway API names it.
    kind: &'static str,
    path: &'static str,
}

fn hosts() -> impl Strategy<Value = Option<&'static str>> {
    select(vec![None, Some("*.shop.test"), Some("www.shop.test")])
}

fn rivals() -> impl Strategy<Value = Rule> {
    let paths = select(vec![
        ("PathPrefix", "/"),
        ("PathPrefix", "/admin"),
        ("PathPrefix", "/admin/users"),
        ("Exact", "/admin"),
        ("Exact", "/admin/users"),
        ("RegularExpression", "/.*"),
        ("RegularExpression", "/ad.*"),
        ("RegularExpression", "/admin.*"),
        ("RegularExpression", "/admin/u.*"),
        ("RegularExpression", "/[a-z]+/users"),
        ("RegularExpression", "/(admin|a-longer-alternative)/.*"),
    ]);
    (hosts(), paths).prop_map(|(host, (kind, path))| Rule { host, kind, path })
}

fn spellings() -> impl Strategy<Value = String> {
    let starts = select(vec![
        "/admin",
        "//admin",
        "/%61dmin",
        "/x/../admin",
        "/./admi%6E",
    ]);
    let ends = select(vec![
        "",
        "/",
        "/users",
        "//users",
        "%2Fusers",
        ";v=1/users",
        "%5Cusers",
    ]);
    (starts, ends).prop_map(|(start, end)| format!("{start}{end}"))
}

fn ingress(name: &str, rule: &Rule, is_guarded: bool) -> String {
    let mut annotations = json!({});
    if is_guarded {
        annotations["nginx.ingress.kubernetes.io/whitelist-source-range"] = "192.0.2.0/24".into();
    }
    let path_type = match rule.kind {
        "PathPrefix" => "Prefix",
        "Exact" => "Exact",
        _ => {
            annotations["nginx.ingress.kubernetes.io/use-regex"] = "true".into();
            "ImplementationSpecific"
        }
    };
    let backend = json!({ "service": { "name": "web", "port": { "number": 80 } } });
    let paths = json!([{ "path": rule.path, "pathType": path_type, "backend": backend }]);
    let ingress = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": { "name": name, "annotations": annotations },
        "spec": { "ingressClassName": "nginx", "rules": [{ "host": rule.host, "http": { "paths": paths } }] },
    });
    format!("---\n{ingress}\n")
}

fn route(name: &str, rule: &Rule, is_guarded: bool) -> String {
    let Rule { host, kind, path } = rule;
    let hostnames = json!(Vec::from_iter(host));
    let spec = format!(
        "parentRefs: [{{name: web}}], hostnames: {hostnames}, \
         rules: [{{matches: [{{path: {{type: {kind}, value: '{path}'}}}}], backendRefs: [{{name: web, port: 80}}]}}]"
    );
    let mut manifests = manifest("HTTPRoute", &format!("name: {name}"), &spec);
    if is_guarded {
        manifests += &format!(
            "---\n{{apiVersion: gateway.envoyproxy.io/v1alpha1, kind: SecurityPolicy, metadata: {{name: login}}, \
             spec: {{targetRefs: [{{kind: HTTPRoute, name: {name}}}], jwt: {{}}}}}}\n"
        );
    }
    manifests
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1024, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_guarded_path_is_refused_unless_a_longer_rule_takes_it_or_status_says_so(
        are_ingresses in any::<bool>(),
        host in hosts(),
        // With none, it is another controller's.
        guard in proptest::option::weighted(0.8, select(&GUARDS[..])),
        // Among equals the first name wins.
        name in select(vec!["a", "z"]),
        rivals in vec(rivals(), 1..3),
        spellings in vec(spellings(), 8),
    ) {
        let object = if are_ingresses { ingress } else { route };
        let mut guarded = object(name, &Rule { host, kind: "PathPrefix", path: GUARDED }, guard.is_none());
        if let Some(guard) = guard {
            guarded = guarded_by(guard, if are_ingresses { "Ingress" } else { "HTTPRoute" }, name, guarded);
        }
        let mut manifests = CLASS.to_owned()
            + "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}\n"
            + &manifest("Gateway", "name: web", "gatewayClassName: tombolo, listeners: [{name: a, port: 81, protocol: HTTP}]")
            + &guarded;
        for (at, rival) in rivals.iter().enumerate() {
            manifests += &object(&format!("m{at}"), rival, false);
        }
        let translator = translate(config(), &manifests);
        let routes = &translator.model().routes;
        prop_assert_eq!(routes.len(), rivals.len() + 1, "{}", report(&translator));
        let listener = &routes.values().next().unwrap().listeners[0];
        let router = Router::new(routes);

        for sent in spellings {
            let path = path::normalize(&sent).unwrap();
            let headers = HeaderMap::new();
            let request = Request { host: "www.shop.test", path: &path, query: "", method: "GET", headers: &headers, tls: false, server_name: None };
            let Some(chosen) = router.find(listener, &request) else { continue };
            // On an nginx-like class, a host's other paths get 404 and reach no wider host.
            let is_refused = chosen.rule().is_guarded() || chosen.rule().backends.is_empty() || router.evaded_guard(listener, &request, chosen).is_some();
            // A pattern has no guard to give way to where another literal rule has taken the path from it.
            let mut matching = router.trace(listener, &request).into_iter().filter(|(_, it)| !matches!(it, Verdict::Mismatch(_)));
            let first_literal = matching.find(|(it, _)| !it.conditions().path.is_pattern()).map(|(it, _)| it);
            let is_excused = [Some(chosen), first_literal.filter(|it| !it.rule().is_guarded())].into_iter().flatten().any(|taker| {
                let is_reported = translator.findings().any(|it| it.reason == "GuardOverlap" && it.object.name == taker.route().origin.name);
                taker.literal().len() > GUARDED.len() || is_reported
            });
            prop_assert!(is_refused || is_excused, "{sent} reaches {}", chosen.route().origin);
        }
    }
}
