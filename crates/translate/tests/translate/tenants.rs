//! What the namespace `other` writes neither reaches nor disturbs what `default` has, on either
//! data plane.

use std::collections::BTreeSet;

use serde_json::Value;
use tombolo_translate::{Config, Translator};

use crate::{CLASS, assert_reports, config, key_pair, manifest, report, secret, translate};

/// A Gateway that admits everybody, and a route, an Ingress and a DNS name that work.
fn owner() -> String {
    let (certificate, key) = key_pair();
    let listener =
        "{name: http, port: 8080, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}";
    let route = "parentRefs: [{name: web}], hostnames: [shop.apps.test], rules: [{backendRefs: [{name: db, port: 80}]}]";
    CLASS.to_owned()
        + &manifest("Gateway", "name: web", &format!("gatewayClassName: tombolo, listeners: [{listener}]"))
        + &manifest("HTTPRoute", "name: shop, creationTimestamp: 2020-01-01T00:00:00Z", route)
        + &secret("cert", &certificate, &key)
        + "---
{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {ports: [{port: 80}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{port: 80}], endpoints: [{addresses: [10.0.0.1]}],
 metadata: {name: db, labels: {kubernetes.io/service-name: db}, annotations: {connectivity.tanzu.vmware.com/dns-hostname: db.xcc.test}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {config: '{key: hunter2}'}}
---
{apiVersion: configuration.konghq.com/v1, kind: KongPlugin, metadata: {name: login}, plugin: key-auth, config: {key: hunter2}}
---
{apiVersion: configuration.konghq.com/v1, kind: KongClusterPlugin, plugin: request-transformer,
 metadata: {name: shared, annotations: {kubernetes.io/ingress.class: tombolo}}}
---
{apiVersion: configuration.konghq.com/v1beta1, kind: KongUpstreamPolicy, metadata: {name: sticky}, spec: {algorithm: latency}}
---
{apiVersion: v1, kind: Service, metadata: {name: own, namespace: other}, spec: {selector: {a: b}, ports: [{port: 80}]}}
"
}

fn served(on_kong: bool, tenant: &str) -> Translator {
    let mut config = Config {
        kong: on_kong.then(Default::default),
        ..config()
    };
    config.dns.namespaces.push("default".into());
    translate(config, &(owner() + tenant))
}

fn object(kind: &str, annotations: &str, fields: &str) -> String {
    let version = match kind {
        "Service" => "v1",
        "Ingress" => "networking.k8s.io/v1",
        "EndpointSlice" => "discovery.k8s.io/v1",
        "KongPlugin" => "configuration.konghq.com/v1",
        _ => "gateway.networking.k8s.io/v1",
    };
    let metadata = "name: db, namespace: other, creationTimestamp: 2021-01-01T00:00:00Z, labels: {kubernetes.io/service-name: db}";
    format!(
        "---\n{{apiVersion: {version}, kind: {kind}, metadata: {{{metadata}, annotations: {{{annotations}}}}}, {fields}}}\n"
    )
}

fn route(annotations: &str, rule: &str) -> String {
    let spec = format!(
        "parentRefs: [{{name: web, namespace: default}}], hostnames: [other.test], rules: [{{{rule}}}]"
    );
    object("HTTPRoute", annotations, &format!("spec: {{{spec}}}"))
}

fn ingress(annotations: &str, service: &str, more: &str) -> String {
    let path = format!(
        "{{path: /, pathType: Prefix, backend: {{service: {{name: {service}, port: {{number: 80}}}}}}}}"
    );
    let spec = format!(
        "ingressClassName: tombolo, rules: [{{host: other.test, http: {{paths: [{path}]}}}}], {more}"
    );
    object("Ingress", annotations, &format!("spec: {{{spec}}}"))
}

/// What a tenant might write, each with what it is told.
fn attempts() -> Vec<(String, &'static str)> {
    const THEIRS: &str = "{name: db, namespace: default, port: 80}";
    const LOCAL: &str = "backendRefs: [{name: db, port: 80}]";
    let gateway = |fields: &str| {
        object(
            "Gateway",
            "",
            &format!("spec: {{gatewayClassName: tombolo, {fields}}}"),
        )
    };
    let https = |certificate: &str| {
        format!(
            "listeners: [{{name: a, port: 9443, protocol: HTTPS, tls: {{certificateRefs: [{certificate}]}}}}]"
        )
    };
    let cert = "{group: '', kind: Secret, name: cert, namespace: default}";
    let tls_policy = |validation: &str| {
        let target = "targetRefs: [{group: '', kind: Service, name: db}]";
        object(
            "BackendTLSPolicy",
            "",
            &format!("spec: {{{target}, validation: {{hostname: a.test, {validation}}}}}"),
        )
    };
    let service = |annotations: &str, spec: &str| {
        object(
            "Service",
            annotations,
            &format!("spec: {{ports: [{{port: 80}}], {spec}}}"),
        )
    };
    let slice = |annotations: &str, kind: &str, address: &str| {
        let fields = format!(
            "addressType: {kind}, ports: [{{port: 80}}], endpoints: [{{addresses: [{address}]}}]"
        );
        object("EndpointSlice", annotations, &fields)
    };
    let own_grant = "spec: {from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: other}], to: [{group: '', kind: Service}]}";
    let plugin =
        "plugin: acl, configFrom: {secretKeyRef: {namespace: default, name: login, key: config}}";
    let set = "spec: {parentRef: {name: web, namespace: default}, listeners: [{name: a, port: 8080, protocol: HTTP, hostname: shop.apps.test}]}";
    vec![
        // Services.
        (
            route("", &format!("backendRefs: [{THEIRS}]")),
            "RefNotPermitted",
        ),
        (
            route("", &format!("backendRefs: [{THEIRS}]"))
                + &object("ReferenceGrant", "", own_grant),
            "RefNotPermitted",
        ),
        (
            route(
                "",
                &format!(
                    "filters: [{{type: RequestMirror, requestMirror: {{backendRef: {THEIRS}}}}}]"
                ),
            ),
            "RefNotPermitted",
        ),
        (route("", LOCAL), "Service other/db does not exist"),
        (ingress("", "db", ""), "Service other/db does not exist"),
        (ingress("", "default/db", ""), "does not exist"),
        (
            route("", LOCAL) + &service("", "type: ExternalName, externalName: db.default.svc"),
            "--allow-external-names",
        ),
        (
            route("", LOCAL) + &service("", "") + &slice("", "FQDN", "db.default.svc"),
            "NoEndpoints",
        ),
        (
            route("", LOCAL) + &service("konghq.com/upstream-policy: default/sticky", ""),
            "does not exist",
        ),
        // Secrets.
        (gateway(&https(cert)), "RefNotPermitted"),
        (
            gateway(&format!(
                "{}, tls: {{backend: {{clientCertificateRef: {cert}}}}}",
                https("{name: cert}")
            )),
            "RefNotPermitted",
        ),
        (
            ingress("", "own", "tls: [{hosts: [other.test], secretName: cert}]"),
            "Secret other/cert does not exist",
        ),
        (
            ingress(
                "",
                "own",
                "tls: [{hosts: [other.test], secretName: default/cert}]",
            ),
            "does not exist",
        ),
        (
            ingress(
                "nginx.ingress.kubernetes.io/auth-secret: default/login",
                "own",
                "",
            ),
            "UnsupportedAnnotation",
        ),
        (
            route("", LOCAL)
                + &service("", "")
                + &tls_policy("caCertificateRefs: [{group: '', kind: Secret, name: cert}]"),
            "Secret other/cert does not exist",
        ),
        (route("konghq.com/plugins: login", ""), "requests get 500"),
        (
            route("konghq.com/plugins: 'default:login'", ""),
            "requests get 500",
        ),
        (
            route("konghq.com/plugins: db", "") + &object("KongPlugin", "", plugin),
            "requests get 500",
        ),
        // Names and listeners.
        (
            slice(
                "connectivity.tanzu.vmware.com/dns-hostname: db.xcc.test",
                "IPv4",
                "10.6.6.6",
            ),
            "",
        ),
        (
            slice(
                "connectivity.tanzu.vmware.com/dns-hostname: '*.apps.test'",
                "IPv4",
                "10.6.6.6",
            ),
            "",
        ),
        (
            gateway(
                "addresses: [{value: 127.6.6.6}], listeners: [{name: a, port: 80, protocol: HTTP}]",
            ) + &object(
                "HTTPRoute",
                "",
                "spec: {parentRefs: [{name: db}], hostnames: [shop.apps.test, db.xcc.test]}",
            ),
            "Gateway db: Accepted",
        ),
        (object("ListenerSet", "", set), "NotAllowed"),
        // Malformed objects.
        (tls_policy("misspelt: true"), "unknown field"),
        (
            route(
                "",
                "matches: [{path: {type: RegularExpression, value: '/('}}]",
            ),
            "does not compile",
        ),
        (route("", "matches: 7"), "invalid type"),
        (
            route("konghq.com/plugins: db", "") + &object("KongPlugin", "", "plugin: [7]"),
            "requests get 500",
        ),
        (
            ingress(
                "nginx.ingress.kubernetes.io/whitelist-source-range: ','",
                "own",
                "",
            ),
            "lists no range",
        ),
    ]
}

/// Kong's entities that stand for objects of `default`, and all the others.
fn kong_entities(translator: &Translator) -> (Vec<Value>, Vec<Value>) {
    let config = crate::kong_config(translator.model());
    let all = config
        .as_object()
        .unwrap()
        .values()
        .filter_map(Value::as_array)
        .flatten()
        .cloned();
    all.partition(|entity| entity["tags"][1] == "k8s-namespace:default")
}

#[test]
fn a_tenant_uses_no_service_or_secret_of_another_takes_no_name_and_breaks_no_route() {
    for on_kong in [false, true] {
        let alone = served(on_kong, "");
        // Kong has no address here, so on it the route's name is not published.
        let counts = (alone.model().routes.len(), alone.model().dns.names.len());
        assert_eq!(counts, (1, 2 - usize::from(on_kong)), "{}", report(&alone));
        for (attempt, answer) in attempts() {
            let both = served(on_kong, &attempt);
            assert_reports(&both, answer);

            let mut theirs = both.model().clone();
            let ours = alone.model();
            assert!(
                ours.gateways
                    .iter()
                    .all(|(id, it)| theirs.gateways.remove(id).as_ref() == Some(it)),
                "{attempt}"
            );
            assert!(
                ours.routes
                    .iter()
                    .all(|(id, it)| theirs.routes.remove(id).as_ref() == Some(it)),
                "{attempt}"
            );
            assert!(
                ours.upstreams
                    .iter()
                    .all(|(id, it)| theirs.upstreams.remove(id).as_ref() == Some(it)),
                "{attempt}"
            );
            assert_eq!(std::mem::take(&mut theirs.dns), ours.dns, "{attempt}");
            let (of_owner, others) = kong_entities(&both);
            assert_eq!(of_owner, kong_entities(&alone).0, "{attempt}");
            let rest = serde_json::to_string(&(theirs, others)).unwrap();
            for private in [
                "Service default/db",
                "default/cert",
                "db.default.svc",
                "10.0.0.1",
                "hunter2",
                "latency",
            ] {
                assert!(!rest.contains(private), "{attempt} got {private}: {rest}");
            }
        }
    }
}

#[test]
fn on_kong_a_filter_that_doubles_a_shared_plugin_costs_only_its_own_route() {
    let filter = "filters: [{type: RequestHeaderModifier, requestHeaderModifier: {remove: [a]}}]";
    let translator = served(true, &route("konghq.com/plugins: shared", filter));
    let rendered = tombolo_kong::render(translator.model(), &Default::default());
    let left_out: Vec<_> = rendered
        .left_out
        .iter()
        .map(|(origin, why)| format!("{origin}: {why}"))
        .collect();
    let why = "a rule needs a request-transformer plugin beside KongClusterPlugin shared, and Kong takes only one";
    assert_eq!(left_out, [format!("HTTPRoute other/db: {why}")]);
    assert!(!rendered.config.contains("request-transformer"));
}

/// Kong refuses a name that is used twice, and a fault in an entity with no tags would stop every
/// push.
#[test]
fn on_kong_names_are_distinct_across_namespaces_and_every_target_names_its_object() {
    let twin = "---\n{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: default.shop.0.0, namespace: httproute},
        spec: {ingressClassName: tombolo, defaultBackend: {service: {name: a, port: {number: 80}}}}}";
    let (of_owner, others) = kong_entities(&served(true, twin));
    let nested = |field| {
        of_owner
            .iter()
            .chain(&others)
            .filter_map(move |entity| entity[field].as_array())
            .flatten()
    };
    assert_eq!(
        nested("routes")
            .filter_map(|route| route["name"].as_str())
            .collect::<BTreeSet<_>>()
            .len(),
        2
    );
    assert_eq!(
        nested("targets")
            .map(|target| &target["tags"][2])
            .collect::<Vec<_>>(),
        ["k8s-name:shop"]
    );
}
