//! A request fares on Kong as on the built-in proxy, or a caveat says why not.

use std::sync::LazyLock;

use http::HeaderMap;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tombolo_kong::Renderer;
use tombolo_model::matching::{self, Router};
use tombolo_model::{Filter, Model, Protocol, hostname};
use tombolo_translate::Config;

use crate::kong_router::{self, Order, Request, items, texts};
use crate::{CLASS, apply, config, key_pair, manifest, secret, translate};

#[derive(Debug, PartialEq)]
enum Fate {
    Backend {
        port: u64,
        is_guarded: bool,
    },
    Redirect(u64),
    /// 404, or on Kong 426.
    Unserved,
}

fn matches() -> impl Strategy<Value = Value> {
    let paths = select(vec![
        ("PathPrefix", "/"),
        ("PathPrefix", "/api"),
        ("PathPrefix", "/api/admin/"),
        ("PathPrefix", "/a%20b"),
        ("Exact", "/api"),
        ("Exact", "/api/admin/users"),
        ("RegularExpression", "/api/.*"),
        ("RegularExpression", "/api/[a-z]+/users"),
        ("RegularExpression", "/a%20b/.+"),
    ]);
    let methods = select(vec![None, None, Some("GET"), Some("POST")]);
    let headers = prop_oneof![
        Just(Vec::new()),
        subsequence(
            vec![
                json!({ "name": "x-a", "value": "1" }),
                json!({ "name": "x-b", "value": "2" }),
                json!({ "name": "x-c", "value": r"\S+", "type": "RegularExpression" }),
            ],
            1..3
        )
    ];
    (paths, methods, headers).prop_map(|((kind, path), method, headers)| {
        json!({ "path": { "type": kind, "value": path }, "method": method, "headers": headers })
    })
}

/// A route, but for its name.
fn routes() -> impl Strategy<Value = Value> {
    let rules = (matches(), 1..5, any::<bool>()).prop_map(|(matcher, port, rewrites)| {
        let mut rule =
            json!({ "matches": [matcher], "backendRefs": [{ "name": "web", "port": port }] });
        if rewrites && matcher["path"]["type"] == "PathPrefix" {
            let path = json!({ "type": "ReplacePrefixMatch", "replacePrefixMatch": "/new" });
            rule["filters"] = json!([{ "type": "URLRewrite", "urlRewrite": { "path": path } }]);
        }
        rule
    });
    let hostnames = subsequence(vec!["*.test", "*.a.test", "www.a.test", "b.test"], 0..3);
    let sections = select(vec![
        None,
        None,
        Some("http"),
        Some("https"),
        Some("https-b"),
    ]);
    let annotations = select(vec![
        json!({}),
        json!({}),
        json!({ "konghq.com/plugins": "login" }),
        json!({ "konghq.com/protocols": "http" }),
    ]);
    let serving = (vec(rules, 1..4), hostnames.clone(), sections, annotations);
    let upgrades = (matches(), hostnames).prop_map(|(matcher, hostnames)| {
        let filter = json!({ "type": "RequestRedirect", "requestRedirect": { "scheme": "https" } });
        let rule = json!({ "matches": [matcher], "filters": [filter] });
        (vec![rule], hostnames, Some("http"), json!({}))
    });
    prop_oneof![5 => serving, 1 => upgrades].prop_map(|(rules, hostnames, section, annotations)| {
        json!({
            "apiVersion": "gateway.networking.k8s.io/v1",
            "kind": "HTTPRoute",
            "metadata": { "annotations": annotations },
            "spec": { "parentRefs": [{ "name": "web", "sectionName": section }], "hostnames": hostnames, "rules": rules },
        })
    })
}

fn requests() -> impl Strategy<Value = Request> {
    let hosts = select(vec![
        "www.a.test",
        "x.a.test",
        "b.test",
        "c.test",
        "other.org",
    ]);
    let paths = select(vec![
        "/",
        "/api",
        "/api/",
        "/apis",
        "/api/admin",
        "/api/admin/users",
        "/a%20b",
        "/a%20b/c",
    ]);
    let headers = subsequence(vec![("x-a", "1"), ("x-b", "2"), ("x-c", "3")], 0..4);
    (
        any::<bool>(),
        hosts,
        select(vec!["GET", "POST"]),
        paths,
        headers,
    )
        .prop_map(|(is_tls, host, method, path, headers)| Request {
            is_tls,
            host,
            method,
            path,
            headers,
        })
}

static SETUP: LazyLock<String> = LazyLock::new(|| {
    let (certificate, key) = key_pair();
    let tls = "port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: tls}]}";
    let listeners = format!(
        "gatewayClassName: tombolo, listeners: [{{name: http, port: 80, protocol: HTTP}}, \
         {{name: https, {tls}}}, {{name: https-b, hostname: b.test, {tls}}}]"
    );
    CLASS.to_owned()
        + "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: \
           [{name: a, port: 1}, {name: b, port: 2}, {name: c, port: 3}, {name: d, port: 4}]}}\n---\n\
           {apiVersion: configuration.konghq.com/v1, kind: KongPlugin, metadata: {name: login}, plugin: key-auth}\n"
        + &manifest("Gateway", "name: web", &listeners)
        + &secret("tls", &certificate, &key)
});

fn on_the_proxy(model: &Model, router: &Router, request: &Request) -> Fate {
    let protocol = if request.is_tls {
        Protocol::Https
    } else {
        Protocol::Http
    };
    let (_, listener) = model
        .listeners()
        .filter(|(_, it)| it.protocol == protocol)
        .filter(|(_, it)| {
            it.hostname
                .as_ref()
                .is_none_or(|name| hostname::covers(name, request.host))
        })
        .max_by_key(|(_, it)| it.hostname.is_some())
        .unwrap();
    let headers: HeaderMap = request
        .headers
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
        .collect();
    let request = matching::Request {
        host: request.host,
        path: request.path,
        query: "",
        method: request.method,
        headers: &headers,
        tls: request.is_tls,
        server_name: request.is_tls.then_some(request.host),
    };
    let Some(chosen) = router.find(&listener.id, &request) else {
        return Fate::Unserved;
    };
    let rule = chosen.rule();
    if let [Filter::Redirect(redirect)] = &rule.policy().filters[..] {
        return Fate::Redirect(redirect.status.into());
    }
    Fate::Backend {
        port: rule.backends[0].upstream.as_ref().unwrap().port.into(),
        is_guarded: rule.is_guarded(),
    }
}

fn on_kong(config: &Value, chosen: &kong_router::Route, request: &Request) -> Fate {
    let route = &chosen.route;
    if !request.is_tls && !texts(&route["protocols"]).any(|it| it == "http") {
        return match route["https_redirect_status_code"].as_u64().unwrap() {
            426 => Fate::Unserved,
            status => Fate::Redirect(status),
        };
    }
    Fate::Backend {
        port: chosen.service["port"].as_u64().unwrap_or_default(),
        is_guarded: items(&config["plugins"]).any(|it| it["route"] == route["name"]),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn kong_chooses_what_the_proxy_chooses(edits in vec((0..5, routes()), 1..8), requests in vec(requests(), 100)) {
        let mut translator = translate(Config { kong: Some(Default::default()), ..config() }, &SETUP);
        let mut renderer = Renderer::default();
        for (name, mut route) in edits {
            renderer.render(translator.model(), &Default::default());
            route["metadata"]["name"] = format!("r{name}").into();
            apply(&mut translator, &route.to_string());
        }
        let model = translator.model();
        let rendered = renderer.render(model, &Default::default());
        let afresh = tombolo_kong::render(model, &Default::default());
        prop_assert_eq!(&rendered.config, &afresh.config);
        prop_assert_eq!(rendered.report(), afresh.report());

        let config: Value = serde_json::from_str(&rendered.config).unwrap();
        let kong = kong_router::Router::new(&config);
        let router = Router::new(&model.routes);
        let caveats = rendered.report().caveats;
        let is_excused = |route: &Value, request: &Request| {
            let name = &route["tags"][2].as_str().unwrap()["k8s-name:".len()..];
            let mut own = caveats.iter().filter(|(origin, _)| origin.name == name).flat_map(|(_, all)| all);
            let is_on_another_listener = request.is_tls && request.host == "b.test";
            own.any(|caveat| is_on_another_listener && caveat.contains("listener https-b"))
                || translator.findings().any(|it| it.reason == "GuardOverlap" && it.object.name == name)
        };
        for request in &requests {
            let expected = on_the_proxy(model, &router, request);
            for order in [Order::Documented, Order::AsBuilt] {
                let chosen = kong.choose(request, order);
                prop_assert!(!chosen.is_empty() || expected == Fate::Unserved, "{request:?} is not served");
                for route in chosen {
                    let fate = on_kong(&config, route, request);
                    // Routes for HTTPS give the redirect of their host, whatever its paths.
                    let is_harmless = expected == Fate::Unserved && matches!(fate, Fate::Redirect(_));
                    prop_assert!(
                        fate == expected || is_harmless || is_excused(&route.route, request),
                        "{request:?} gets {fate:?} and not {expected:?}, {order:?}, from {}\n{}", route.route, config["services"]
                    );
                }
            }
        }
    }
}
