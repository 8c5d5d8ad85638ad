//! What another controller leaves behind: classes, stream ports, parameters, and its address.

use http::HeaderMap;
use tombolo_api::{Change, Kind, ObjectRef, Owned};
use tombolo_model::matching::{Listeners, Request, Router};
use tombolo_model::{Listener, Rule};
use tombolo_translate::{Config, Exposure, Translator};

use crate::{CLASS, apply, assert_reports, key_pair, manifest, report, translate};

const LEFT_BEHIND: &str = include_str!("../takeover.yaml");

pub fn config() -> Config {
    let mut config = crate::config();
    config.nginx.tcp_services = Some(id(Kind::ConfigMap, "tcp"));
    config.nginx.udp_services = Some(id(Kind::ConfigMap, "udp"));
    config.nginx.default_backend = Some(id(Kind::Service, "errors"));
    config.shared_classes.push("nginx".into());
    config
        .class_aliases
        .push(("sibling".into(), "nginx".into()));
    config
}

fn id(kind: Kind, name: &str) -> ObjectRef {
    ObjectRef::new(kind, "default", name)
}

fn taken_over(config: Config, more: &str) -> Translator {
    let mut translator = translate(config, &format!("{CLASS}{LEFT_BEHIND}"));
    apply(&mut translator, more);
    translator
}

fn delete(translator: &mut Translator, id: ObjectRef) {
    translator.apply(Change::Delete(id));
    translator.settle();
}

fn object(kind: &str, metadata: &str, rest: &str) -> String {
    let version = match kind {
        "Ingress" | "IngressClass" => "networking.k8s.io/v1",
        "TrafficPolicy" => "tombolo.dev/v1alpha1",
        "KongPlugin" => "configuration.konghq.com/v1",
        "TCPIngress" | "UDPIngress" => "configuration.konghq.com/v1beta1",
        _ => "v1",
    };
    format!("---\n{{apiVersion: {version}, kind: {kind}, metadata: {{{metadata}}}, {rest}}}\n")
}

fn ingress(metadata: &str, host: &str, path: &str, more: &str) -> String {
    let backend = "{service: {name: errors, port: {number: 80}}}";
    let paths = format!("[{{path: {path}, pathType: Prefix, backend: {backend}}}]");
    let spec = format!("spec: {{rules: [{{host: {host}, http: {{paths: {paths}}}}}], {more}}}");
    object("Ingress", metadata, &spec)
}

fn listener<'t>(translator: &'t Translator, port: u16, host: &str) -> Option<&'t Listener> {
    let listeners = translator.model().listeners().map(|(_, it)| it);
    let on_port = listeners.filter(|it| it.port == port).collect();
    let on_port = Listeners::new(on_port, |it| it.hostname.as_deref());
    on_port.select(host).copied()
}

/// The route that takes a request or a connection, and its rule.
fn routed(translator: &Translator, port: u16, host: &str) -> Option<(String, Rule)> {
    let request = Request {
        host,
        path: "/",
        query: "",
        method: "GET",
        headers: &HeaderMap::new(),
        tls: false,
        server_name: None,
    };
    let router = Router::new(&translator.model().routes);
    let found = router.find(&listener(translator, port, host)?.id, &request)?;
    Some((found.route().origin.to_string(), found.rule().clone()))
}

fn route(translator: &Translator, host: &str) -> String {
    routed(translator, 80, host).map_or(String::new(), |(route, _)| route)
}

fn upstream(translator: &Translator, port: u16) -> Option<String> {
    let (_, rule) = routed(translator, port, "")?;
    let id = rule.backends[0].upstream.as_ref()?;
    assert!(translator.model().upstreams.contains_key(id));
    Some(id.to_string())
}

#[test]
fn stream_ports_follow_their_config_map_and_a_bad_one_hurts_only_itself() {
    let mut translator = taken_over(config(), "");
    crate::assert_survives_a_round_trip(translator.model());
    assert_eq!(
        upstream(&translator, 53).unwrap(),
        "Service default/db:53/UDP"
    );
    for (port, proxy_protocol) in [
        (5432, (false, false)),
        (5433, (true, false)),
        (5434, (false, true)),
    ] {
        assert_eq!(
            upstream(&translator, port).unwrap(),
            "Service default/db:5432"
        );
        let settings = listener(&translator, port, "")
            .unwrap()
            .settings
            .as_ref()
            .unwrap();
        assert_eq!(
            (
                settings.accepts_proxy_protocol,
                settings.sends_proxy_protocol
            ),
            proxy_protocol
        );
    }

    let data = "data: {'1': 'default/errors:second', '2': 'db:5432', '3': 'default/db:5432:yes', \
                '4': 'default/db:53', '05': 'default/db:sql', '443': 'default/db:sql', a.b: x}";
    // An Ingress for any host must not take these ports.
    let catch_all =
        "spec: {ingressClassName: nginx, defaultBackend: {service: {name: db, port: {name: sql}}}}";
    let changes =
        object("ConfigMap", "name: tcp", data) + &object("Ingress", "name: any", catch_all);
    apply(&mut translator, &changes);
    assert_eq!(
        upstream(&translator, 1).unwrap(),
        "Service default/errors:80"
    );
    assert_eq!(upstream(&translator, 4), None);
    for closed in [2, 3, 5, 5432] {
        assert!(listener(&translator, closed, "").is_none());
    }
    for finding in [
        "data.2: must be NAMESPACE/SERVICE:PORT",
        "data.3: may end only in :PROXY",
        "data.4: Service default/db has no TCP port 53",
        "data.05: the key must be a port",
        "data.a.b: the key must be a port",
        "data.443: Ingresses are served on port 443",
    ] {
        assert_reports(&translator, &format!("on ConfigMap default/tcp: {finding}"));
    }

    delete(&mut translator, id(Kind::ConfigMap, "udp"));
    assert!(listener(&translator, 53, "").is_none());
    let mut upstreams = translator.model().upstreams.keys();
    assert!(upstreams.all(|it| it.port != 53));
}

#[test]
fn the_default_backend_takes_only_what_nothing_else_does() {
    let mut translator = taken_over(config(), "");
    assert_eq!(
        upstream(&translator, 80).unwrap(),
        "Service default/errors:8080"
    );
    assert_eq!(route(&translator, "moving.test"), "Ingress default/moving");

    let spec =
        "spec: {ingressClassName: nginx, defaultBackend: {service: {name: db, port: {name: sql}}}}";
    apply(
        &mut translator,
        &object(
            "Ingress",
            "name: z, creationTimestamp: '2099-01-01T00:00:00Z'",
            spec,
        ),
    );
    assert_eq!(route(&translator, "unknown.test"), "Ingress default/z");

    delete(&mut translator, id(Kind::Ingress, "z"));
    delete(&mut translator, id(Kind::Service, "errors"));
    assert_eq!(route(&translator, "unknown.test"), "");
    assert_reports(
        &translator,
        "--nginx-default-backend: Service default/errors does not exist",
    );
}

#[test]
fn a_policy_on_the_class_or_an_alias_guards_all_on_its_address() {
    for class in ["nginx", "sibling"] {
        let spec = format!(
            "spec: {{targetRefs: [{{kind: IngressClass, name: {class}}}], sources: {{allow: [192.0.2.0/24]}}}}"
        );
        let mut translator = taken_over(config(), &object("TrafficPolicy", "name: office", &spec));
        delete(&mut translator, id(Kind::Ingress, "moving"));
        for (port, host) in [
            (80, "moving.test"),
            (80, "unknown.test"),
            (5432, ""),
            (53, ""),
        ] {
            let (route, rule) = routed(&translator, port, host).unwrap();
            assert!(rule.is_guarded() && rule.failure.is_none(), "{route}");
        }
    }
}

#[test]
fn a_host_passes_to_a_gateway_when_its_last_ingress_goes_and_returns_with_it() {
    let mut translator = taken_over(config(), "");
    assert_eq!(route(&translator, "moving.test"), "Ingress default/moving");
    assert_reports(
        &translator,
        "HostnameConflict: hostname: Ingress default/moving serves moving.test",
    );

    delete(&mut translator, id(Kind::Ingress, "moving"));
    assert_eq!(route(&translator, "moving.test"), "HTTPRoute default/moved");
    assert_reports(
        &translator,
        "listener http: Accepted, ResolvedRefs, Programmed",
    );
    let sockets = |host| &listener(&translator, 80, host).unwrap().sockets;
    assert_eq!(sockets("moving.test"), sockets("other.test"));

    // Neither a solver, nor an Ingress of another class, nor a newer Gateway takes it.
    let addresses =
        "gatewayClassName: tombolo, addresses: [{type: tombolo.dev/IngressClass, value: nginx}]";
    let listeners = "listeners: [{name: a, protocol: HTTP, port: 80, hostname: moving.test}, \
                     {name: b, protocol: HTTP, port: 80}, {name: c, protocol: HTTP, port: 81, hostname: c.test}]";
    let rivals = [
        ingress(
            "name: solver",
            "moving.test",
            "/.well-known/acme-challenge/a",
            "ingressClassName: nginx",
        ),
        ingress(
            "name: theirs",
            "moving.test",
            "/",
            "ingressClassName: other",
        ),
        manifest(
            "Gateway",
            "name: newer",
            &format!("{addresses}, {listeners}"),
        ),
    ];
    apply(&mut translator, &rivals.concat());
    assert_eq!(route(&translator, "moving.test"), "HTTPRoute default/moved");
    assert_eq!(route(&translator, "unknown.test"), "Service default/errors");
    assert_reports(
        &translator,
        "Gateway default/moved is older and has moving.test",
    );
    assert_reports(&translator, "hostname: must be one exact name");
    assert_reports(&translator, "port: must be 80");

    apply(
        &mut translator,
        &ingress(
            "name: back",
            "moving.test",
            "/",
            "ingressClassName: sibling",
        ),
    );
    assert_eq!(route(&translator, "moving.test"), "Ingress default/back");
}

#[test]
fn an_address_is_shared_only_by_consent_and_never_past_the_config_maps_guards() {
    let unshared = Config {
        shared_classes: Vec::new(),
        ..config()
    };
    let mut translator = taken_over(unshared, "");
    delete(&mut translator, id(Kind::Ingress, "moving"));
    assert_reports(&translator, "run with --share-ingress-class=nginx");
    assert!(translator.model().listener_sets.is_empty());

    let mut config = config();
    config.nginx.config_map = Some(id(Kind::ConfigMap, "controller"));
    let settings = |data| object("ConfigMap", "name: controller", data);
    let mut translator = taken_over(
        config,
        &settings("data: {whitelist-source-range: 192.0.2.0/24}"),
    );
    delete(&mut translator, id(Kind::Ingress, "moving"));
    let failure =
        |translator: &Translator| routed(translator, 80, "moving.test").unwrap().1.failure;
    assert!(
        failure(&translator)
            .unwrap()
            .contains("whitelist-source-range")
    );
    apply(
        &mut translator,
        &settings("data: {whitelist-source-range: ''}"),
    );
    assert_eq!(failure(&translator), None);
}

#[test]
fn no_gateway_takes_the_kept_address_from_the_class() {
    let config = Config {
        exposure: Exposure::Behind(ObjectRef::new(Kind::Service, "edge", "old")),
        standalone: false,
        ..config()
    };
    let spec = "gatewayClassName: tombolo, listeners: [{name: http, protocol: HTTP, port: 80}]";
    let gateway = manifest(
        "Gateway",
        "name: own, creationTimestamp: '2026-01-01T00:00:00Z'",
        spec,
    );
    let service = object(
        "Service",
        "name: old, namespace: edge",
        "spec: {selector: {a: b}, ports: [{port: 80}]}",
    );
    let mut translator = taken_over(config, &(gateway + &service));
    delete(
        &mut translator,
        ObjectRef::global(Kind::IngressClass, "nginx"),
    );
    assert_eq!(route(&translator, "moving.test"), "Ingress default/moving");
    assert_reports(
        &translator,
        "set spec.addresses to [{type: tombolo.dev/IngressClass, value: nginx}]",
    );
    assert_reports(
        &translator,
        "Service edge/old: spec.selector: it cannot reach tombolo's pods",
    );
}

#[test]
fn a_class_that_is_made_anew_says_what_it_has_lost() {
    let anew = object(
        "IngressClass",
        "name: nginx",
        "spec: {controller: tombolo.dev/gateway}",
    );
    let warning = "Warning NotNginxLike on IngressClass nginx";
    assert_reports(&translate(crate::config(), &anew), warning);
    assert_reports(
        &taken_over(config(), &anew),
        "Error NotNginxLike on IngressClass nginx",
    );

    let mut named = config();
    named.nginx.classes.push("nginx".into());
    assert!(!report(&taken_over(named, &anew)).contains("NotNginxLike"));
}

#[test]
fn flags_give_a_class_its_nameless_ingresses_and_a_certificate_of_either_type() {
    let (certificate, key) = key_pair();
    let entries = format!("stringData: {{tls.crt: {certificate:?}, tls.key: {key:?}}}");
    let config = Config {
        default_class: Some("nginx".into()),
        default_certificate: Some(id(Kind::Secret, "opaque")),
        ..config()
    };
    let tls =
        "tls: [{hosts: [a.test], secretName: opaque}, {hosts: [b.test], secretName: keyless}]";
    let objects = [
        object("Secret", "name: opaque", &entries),
        object("Secret", "name: keyless", "stringData: {a: b}"),
        ingress("name: nameless", "a.test", "/", tls),
    ];
    let translator = taken_over(config, &objects.concat());
    assert_eq!(route(&translator, "a.test"), "Ingress default/nameless");
    assert_eq!(
        listener(&translator, 443, "").unwrap().certificates.len(),
        1
    );
    let origin = tombolo_translate::origin(&id(Kind::Ingress, "nameless"));
    let offered = &translator.model().routes[&origin].certificates;
    assert_eq!(offered[0].hostname.as_deref(), Some("a.test"));
    assert_reports(
        &translator,
        "Secret default/keyless needs the keys tls.crt and tls.key",
    );
}

#[test]
fn opaque_secrets_are_needed_only_for_an_ingress_of_ours_that_may_name_one() {
    let (certificate, key) = key_pair();
    let password = "name: a, annotations: {nginx.ingress.kubernetes.io/auth-secret: users}";
    let objects = [
        crate::secret("typed", &certificate, &key),
        ingress(
            "name: b",
            "b.test",
            "/",
            "ingressClassName: nginx, tls: [{secretName: typed}]",
        ),
        ingress(
            password,
            "a.test",
            "/",
            "ingressClassName: other, tls: [{secretName: absent}]",
        ),
    ];
    let mut translator = taken_over(config(), &objects.concat());
    assert!(!translator.needs_opaque_secrets());
    assert!(!translator.needs_opaque_secrets_after(&id(Kind::Ingress, "a")));

    delete(&mut translator, id(Kind::Secret, "typed"));
    assert!(translator.needs_opaque_secrets_after(&id(Kind::Secret, "typed")));

    let translator = taken_over(
        config(),
        &ingress(password, "a.test", "/", "ingressClassName: sibling"),
    );
    assert!(translator.needs_opaque_secrets());
    assert!(translator.needs_opaque_secrets_after(&id(Kind::Ingress, "a")));
}

#[test]
fn an_envoy_proxy_rejects_no_class_and_gives_no_public_address_by_itself() {
    let parameters = "parametersRef: {group: gateway.envoyproxy.io, kind: EnvoyProxy, name: private, namespace: envoy}";
    let listeners = "listeners: [{name: http, protocol: HTTP, port: 80}]";
    let objects = [
        manifest(
            "GatewayClass",
            "name: eg",
            &format!("controllerName: tombolo.dev/gateway, {parameters}"),
        ),
        manifest(
            "Gateway",
            "name: web",
            &format!("gatewayClassName: eg, {listeners}"),
        ),
    ];
    let config = Config {
        exposure: Exposure::Services,
        ..crate::config()
    };
    let mut translator = translate(config, &objects.concat());
    let service_type =
        |translator: &Translator| match &translator.owned()[&id(Kind::Service, "tombolo-web")] {
            Owned::Apply(service) => service["spec"]["type"].clone(),
            Owned::Keep => panic!("the Gateway is not served"),
        };
    assert_eq!(service_type(&translator), "ClusterIP");
    assert_reports(&translator, "Warning IgnoredParameters on GatewayClass eg");

    apply(
        &mut translator,
        &object(
            "ConfigMap",
            "name: private",
            "data: {serviceType: LoadBalancer}",
        ),
    );
    assert_eq!(service_type(&translator), "LoadBalancer");
    assert!(!report(&translator).contains("IgnoredParameters"));
}

#[test]
fn a_disabled_plugin_closes_nothing_and_stream_ingresses_are_reported() {
    let of_class =
        |class| format!("name: {class}, annotations: {{kubernetes.io/ingress.class: {class}}}");
    let plugged = "name: a, annotations: {konghq.com/plugins: unused}";
    let objects = [
        object(
            "KongPlugin",
            "name: unused",
            "plugin: ldap-auth, disabled: true",
        ),
        ingress(plugged, "a.test", "/", "ingressClassName: nginx"),
        object("TCPIngress", &of_class("nginx"), "spec: {}"),
        object("UDPIngress", &of_class("nginx"), "spec: {}"),
        object("UDPIngress", &of_class("other"), "spec: {}"),
    ];
    let translator = taken_over(config(), &objects.concat());
    let (route, rule) = routed(&translator, 80, "a.test").unwrap();
    assert_eq!((route.as_str(), rule.failure), ("Ingress default/a", None));
    assert_reports(
        &translator,
        "Error NotTranslated on TCPIngress default/nginx",
    );
    assert_reports(
        &translator,
        "Error NotTranslated on UDPIngress default/nginx",
    );
    assert!(!report(&translator).contains("default/other"));
}
