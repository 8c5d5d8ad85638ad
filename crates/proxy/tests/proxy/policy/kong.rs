//! Kong's plugins. What is expected here was read in the source of Kong 3.9.

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::json;

use super::*;

const CLASS: &str = "kubernetes.io/ingress.class: tombolo";

fn plugin(name: &str, kind: &str, config: &str) -> String {
    object(
        "configuration.konghq.com/v1",
        "KongPlugin",
        &format!("name: {name}"),
        &format!("plugin: {kind}, config: {{{config}}}"),
    )
}

fn route_with(plugins: &str) -> String {
    let metadata = format!("name: app, annotations: {{konghq.com/plugins: '{plugins}'}}");
    gateway_api(
        "HTTPRoute",
        &metadata,
        &format!("parentRefs: [{{name: web}}], rules: [{{{TO_APP}}}]"),
    )
}

/// Each credential is its type, and its entries.
fn consumer(name: &str, plugins: &str, credentials: &[(&str, &str)]) -> String {
    let mut manifests = String::new();
    let mut names = Vec::new();
    for (kind, entries) in credentials {
        names.push(format!("{name}-{kind}"));
        let metadata = format!("name: {name}-{kind}, labels: {{konghq.com/credential: {kind}}}");
        manifests += &object(
            "v1",
            "Secret",
            &metadata,
            &format!("stringData: {{{entries}}}"),
        );
    }
    let metadata =
        format!("name: {name}, annotations: {{{CLASS}, konghq.com/plugins: '{plugins}'}}");
    manifests
        + &object(
            "configuration.konghq.com/v1",
            "KongConsumer",
            &metadata,
            &format!("username: {name}, credentials: {names:?}"),
        )
}

/// With one plugin of each of these kinds on the route, and the consumers `ada` and `bo`.
async fn running(plugins: &[(&str, &str)], more: &str) -> Site {
    let ada = [
        ("key-auth", "key: k1"),
        ("basic-auth", "username: ada, password: pw"),
        ("jwt", "key: app, secret: s3"),
        ("acl", "group: staff"),
    ];
    let mut manifests = consumer("ada", "", &ada) + &consumer("bo", "", &[("key-auth", "key: k2")]);
    for (kind, config) in plugins {
        manifests += &plugin(kind, kind, config);
    }
    let names: Vec<_> = plugins.iter().map(|(kind, _)| *kind).collect();
    Site::new(&(manifests + &route_with(&names.join(",")) + more)).await
}

fn said(reply: &Reply) -> (u16, String) {
    let body: serde_json::Value =
        serde_json::from_str(&reply.body).unwrap_or_else(|_| panic!("{reply:?}"));
    (
        reply.status,
        body["message"].as_str().unwrap_or(&reply.body).to_owned(),
    )
}

#[tokio::test]
async fn a_key_names_its_consumer_and_a_group_lets_it_in() {
    let site = running(
        &[
            ("key-auth", "hide_credentials: true"),
            ("acl", "allow: [staff]"),
        ],
        "",
    )
    .await;
    for (target, headers, status, message) in [
        ("/", &[][..], 401, "No API key found in request"),
        ("/?apikey=k1&apikey=k2", &[], 401, "Duplicate API key found"),
        ("/", &[("apikey", "k3")], 401, "Unauthorized"),
        (
            "/",
            &[("apikey", "k2")],
            403,
            "You cannot consume this service",
        ),
    ] {
        let reply = site.get(target, headers).await;
        assert_eq!(said(&reply), (status, message.to_owned()));
        assert_eq!(
            reply.header("www-authenticate"),
            (status == 401).then_some("Key")
        );
    }
    let reply = site
        .get(
            "/a?x=%20&apikey=k1",
            &[
                ("X_Consumer_Username", "root"),
                ("x-anonymous-consumer", "root"),
            ],
        )
        .await;
    assert_eq!(
        (
            reply.target(),
            reply.echoed("x-consumer-username"),
            reply.echoed("x-consumer-groups")
        ),
        ("/a?x=%20", vec!["ada"], vec!["staff"])
    );
    assert!(
        !reply.body.contains("root") && !reply.body.contains("k1"),
        "{reply:?}"
    );
}

#[tokio::test]
async fn every_authentication_must_pass_unless_they_name_an_anonymous_consumer() {
    let ada = basic("ada:pw");
    let (key, password) = (("apikey", "k2"), ("authorization", ada.as_str()));
    let site = running(&[("key-auth", ""), ("basic-auth", "")], "").await;
    assert_eq!(
        site.get("/", &[key]).await.header("www-authenticate"),
        Some("Basic realm=\"service\"")
    );
    assert_eq!(
        [
            site.status("/", &[password]).await,
            site.status("/", &[key, password]).await
        ],
        [401, 200]
    );
    assert_eq!(
        site.status("/", &[key, ("authorization", &basic("ada:no"))])
            .await,
        401
    );

    let nobody = consumer("nobody", "stop", &[])
        + &plugin(
            "stop",
            "request-termination",
            "status_code: 401, message: Log in",
        );
    let site = running(
        &[
            ("key-auth", "anonymous: nobody"),
            ("basic-auth", "anonymous: nobody"),
        ],
        &nobody,
    )
    .await;
    assert_eq!(
        site.get("/", &[key]).await.echoed("x-consumer-username"),
        ["bo"]
    );
    assert_eq!(
        site.get("/", &[password])
            .await
            .echoed("x-credential-identifier"),
        ["ada"]
    );
    assert_eq!(said(&site.get("/", &[]).await), (401, "Log in".to_owned()));
}

#[tokio::test]
async fn a_token_is_held_to_its_credentials_algorithm_and_to_the_listed_claims() {
    let site = running(&[("jwt", "claims_to_verify: [exp]")], "").await;
    let later = jsonwebtoken::get_current_timestamp() + 600;
    for (algorithm, secret, claims, expected) in [
        (
            Algorithm::HS256,
            "s3",
            json!({ "iss": "app", "exp": later }),
            None,
        ),
        (
            Algorithm::HS256,
            "s4",
            json!({ "iss": "app", "exp": later }),
            Some("Invalid signature"),
        ),
        (
            Algorithm::HS384,
            "s3",
            json!({ "iss": "app", "exp": later }),
            Some("Invalid algorithm"),
        ),
        (
            Algorithm::HS256,
            "s3",
            json!({ "iss": "other" }),
            Some("No credentials found for given 'iss'"),
        ),
        (
            Algorithm::HS256,
            "s3",
            json!({}),
            Some("No mandatory 'iss' in claims"),
        ),
        (
            Algorithm::HS256,
            "s3",
            json!({ "iss": "app", "exp": 1 }),
            Some(r#"{"exp":"token expired"}"#),
        ),
    ] {
        let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
        let reply = site
            .get(
                &format!(
                    "/?jwt={}",
                    jsonwebtoken::encode(&Header::new(algorithm), &claims, &key).unwrap()
                ),
                &[],
            )
            .await;
        match expected {
            None => assert_eq!(reply.echoed("x-consumer-username"), ["ada"]),
            Some(message) => assert_eq!(said(&reply), (401, message.to_owned())),
        }
    }
}

#[tokio::test]
async fn a_consumers_own_limit_takes_the_place_of_the_routes() {
    let gold = plugin("gold", "rate-limiting", "year: 3")
        + &consumer("bo", "gold", &[("key-auth", "key: k2")]);
    let site = running(
        &[
            ("key-auth", ""),
            (
                "rate-limiting",
                "year: 1, policy: local, redis: {host: null}",
            ),
        ],
        &gold,
    )
    .await;
    for (key, status, limit, left) in [
        ("k1", 200, "1", "0"),
        ("k1", 429, "1", "0"),
        ("k2", 200, "3", "2"),
        ("k2", 200, "3", "1"),
    ] {
        let reply = site.get("/", &[("apikey", key)]).await;
        let headers = [
            "x-ratelimit-limit-year",
            "x-ratelimit-remaining-year",
            "ratelimit-remaining",
        ]
        .map(|it| reply.header(it).unwrap());
        assert_eq!((reply.status, headers), (status, [limit, left, left]));
        assert_eq!(reply.header("retry-after").is_some(), status == 429);
    }
    assert_eq!(
        said(&site.get("/", &[("apikey", "k1")]).await).1,
        "API rate limit exceeded"
    );
}

#[tokio::test]
async fn a_services_and_a_global_plugin_run_too_and_a_mirror_does_not_get_round_them() {
    let metadata = format!("name: all, labels: {{global: 'true'}}, annotations: {{{CLASS}}}");
    let global = object(
        "configuration.konghq.com/v1",
        "KongClusterPlugin",
        &metadata,
        "plugin: ip-restriction, config: {deny: [127.0.0.1]}",
    );
    let guarded = Server::echo().await;
    let annotated = object(
        "v1",
        "Service",
        "name: app, annotations: {konghq.com/plugins: key-auth}",
        "spec: {ports: [{port: 80}]}",
    );
    let mut site = running(
        &[],
        &(service("app", &[guarded.address]) + &annotated + &plugin("key-auth", "key-auth", "")),
    )
    .await;
    let mirroring = "{matches: [{path: {value: /m}}], filters: [{type: RequestMirror, requestMirror: {backendRef: {name: app, port: 80}}}], \
        backendRefs: [{name: open, port: 80}]}";
    site.apply(
        &(http_route("mirror", mirroring) + &service("open", &[Server::echo().await.address])),
    )
    .await;
    assert_eq!(
        [site.status("/", &[]).await, site.status("/m", &[]).await],
        [401, 200]
    );
    eventually(async || site.rig.metric("proxy_mirrors_dropped_total") == 1).await;
    assert_eq!(guarded.connections(), 0);
    assert_eq!(site.status("/", &[("apikey", "k1")]).await, 200);

    site.apply(
        &(global
            + &gateway_api(
                "GatewayClass",
                "name: tombolo",
                "controllerName: konghq.com/kic-gateway-controller",
            )),
    )
    .await;
    assert_eq!(
        said(&site.get("/m", &[]).await),
        (403, "IP address not allowed: 127.0.0.1".to_owned())
    );
}

#[tokio::test]
async fn headers_queries_and_paths_are_transformed_and_bodies_fail_closed() {
    let edits = "remove: {headers: [gone], querystring: [a]}, rename: {headers: ['old:new'], querystring: ['b:c']}, \
        replace: {headers: ['absent:1'], uri: /to}, add: {headers: ['kept:2', 'added:a:b'], body: []}, append: {querystring: ['d:e f']}";
    let plugins = [
        ("request-transformer", edits),
        (
            "response-transformer",
            "remove: {headers: [endpoint]}, add: {headers: ['x-by:us']}",
        ),
        ("correlation-id", "echo_downstream: true, generator: uuid"),
        (
            "request-size-limiting",
            "allowed_payload_size: 4, size_unit: bytes",
        ),
        ("prometheus", ""),
    ];
    let mut site = running(&plugins, "").await;
    let reply = site
        .get(
            "/from?a=1&b=2",
            &[("gone", "1"), ("old", "1"), ("kept", "1")],
        )
        .await;
    assert_eq!(
        (
            reply.target(),
            reply.header("endpoint"),
            reply.header("x-by")
        ),
        ("/to?c=2&d=e+f", None, Some("us"))
    );
    let echoed =
        ["gone", "old", "new", "absent", "kept", "added"].map(|name| reply.echoed(name).concat());
    assert_eq!(echoed, ["", "", "1", "", "1", "a:b"]);
    assert_eq!(
        reply.echoed("kong-request-id"),
        [reply.header("kong-request-id").unwrap()]
    );
    let large = site.rig.send(post("/", full("12345"))).await;
    assert_eq!(
        (said(&large), large.header("x-by")),
        ((413, "Request size limit exceeded".to_owned()), Some("us"))
    );

    for (kind, config) in [
        ("request-transformer", "add: {body: ['a:b']}"),
        ("request-transformer", "add: {headers: ['a:$(b)']}"),
        ("ldap-auth", ""),
    ] {
        site.apply(&plugin("request-transformer", kind, config))
            .await;
        assert_eq!(site.status("/", &[]).await, 500, "{config}");
    }
}

#[tokio::test]
async fn cors_answers_a_preflight_before_any_key_is_asked_for() {
    let config = r"origins: ['https://a.test:443', '.*\.b\.test'], credentials: true, max_age: 60, methods: [GET, PUT]";
    let site = running(&[("cors", config), ("key-auth", "")], "").await;
    for (origin, is_allowed) in [
        ("https://a.test", true),
        ("http://x.b.test:81", true),
        ("https://x.b.test.evil", false),
    ] {
        let reply = site
            .rig
            .send(request(
                "OPTIONS",
                "/",
                &[("origin", origin), ("access-control-request-method", "PUT")],
            ))
            .await;
        assert_eq!(
            (reply.status, reply.header("access-control-allow-origin")),
            (200, is_allowed.then_some(origin))
        );
        assert_eq!(
            [
                reply.header("access-control-allow-methods"),
                reply.header("access-control-max-age")
            ],
            [Some("GET,PUT"), Some("60")]
        );
        let refused = site.get("/", &[("origin", origin)]).await;
        assert_eq!(
            (
                refused.status,
                refused.header("access-control-allow-origin")
            ),
            (401, is_allowed.then_some(origin))
        );
    }
}
