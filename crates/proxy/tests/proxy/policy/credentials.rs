//! Passwords and keys, and how the guards of several objects add up.

use super::*;

const PASSWORD: &str = "authentication: [{basic: {secretName: staff}}]";
const KEY: &str = "authentication: [{apiKey: {secretName: keys}}]";

fn secrets() -> String {
    let users = r"ada:$2y$04$abcdefghijklmnopqrstuuyvPXIbu7xe6/CED2DzX8z6Si09MlzlW\r\nbo:{PLAIN}b:a note\r\n";
    secret("staff", &format!("auth: \"{users}\"")) + &secret("keys", r#"robot: "k1\n""#)
}

#[tokio::test]
async fn a_password_lets_its_user_in_until_it_is_changed() {
    let mut site =
        Site::with_policy(&format!("{PASSWORD}, identityHeader: X-User"), &secrets()).await;
    let refused = site.get("/", &[]).await;
    assert_eq!(refused.status, 401);
    assert_eq!(
        refused.header("www-authenticate"),
        Some("Basic realm=\"Restricted\", charset=\"UTF-8\"")
    );
    for (credentials, status) in [
        ("ada:pw", 200),
        ("ada:pw", 200),
        ("ada:pW", 401),
        ("ada:", 401),
        ("eve:pw", 401),
        ("bo:b", 200),
    ] {
        assert_eq!(
            site.status("/", &[("authorization", &basic(credentials))])
                .await,
            status,
            "{credentials}"
        );
    }
    let (ada, eve) = (basic("ada:pw"), basic("eve:pw"));
    assert_eq!(
        site.status("/", &[("authorization", &ada), ("authorization", &eve)])
            .await,
        401
    );

    let reply = site
        .get(
            "/",
            &[
                ("authorization", &ada),
                ("x-user", "root"),
                ("X_User", "root"),
                ("x.user", "root"),
            ],
        )
        .await;
    assert_eq!(reply.echoed("x-user"), ["ada"]);
    assert!(!reply.body.contains("root"), "{reply:?}");

    site.apply(&secret("staff", "auth: 'ada:{PLAIN}new'")).await;
    assert_eq!(site.status("/", &[("authorization", &ada)]).await, 401);
}

#[tokio::test]
async fn within_a_policy_any_method_suffices_and_every_policy_must_pass() {
    let either = "authentication: [{basic: {secretName: staff}}, {apiKey: {secretName: keys}}]";
    let mut site = Site::with_policy(either, &secrets()).await;
    let ada = basic("ada:pw");
    let (password, key) = (("authorization", ada.as_str()), ("x-api-key", "k1"));
    assert_eq!(site.status("/", &[key]).await, 200);
    assert_eq!(
        site.status("/", &[password, ("x-api-key", "k2")]).await,
        200
    );
    assert_eq!(site.status("/", &[("x-api-key", "k2")]).await, 401);

    // A team's exceptions do not lift the platform's guard.
    let own = policy(
        "own",
        ON_ROUTE,
        &format!("{KEY}, exceptPaths: [/open], identityHeader: X-User"),
    );
    site.apply(&(own + &policy("platform", ON_GATEWAY, PASSWORD)))
        .await;
    for (path, headers, status) in [
        ("/", &[key][..], 401),
        ("/", &[password], 401),
        ("/", &[password, key], 200),
        ("/open/x", &[], 401),
        ("/open/x", &[password], 200),
        ("/opener", &[password], 401),
        ("/open/../x", &[password], 401),
        ("/open%2Fx", &[password], 401),
        ("/open/..%2Fx", &[password], 400),
        ("/open/..;/x", &[password], 400),
    ] {
        assert_eq!(
            site.status(path, headers).await,
            status,
            "{path} {headers:?}"
        );
    }
    assert!(
        site.get("/open", &[password, ("x-user", "root")])
            .await
            .echoed("x-user")
            .is_empty()
    );
}

#[tokio::test]
async fn a_policy_that_cannot_be_applied_closes_only_what_it_covers() {
    let other = free_address();
    let rules =
        format!("{{{TO_APP}}}, {{name: admin, matches: [{{path: {{value: /admin}}}}], {TO_APP}}}");
    let on_rule = policy(
        "own",
        "{kind: HTTPRoute, name: app, sectionName: admin}",
        PASSWORD,
    );
    let mut site = Site::new(&(http_route("app", &rules) + &on_rule)).await;
    assert_eq!(
        [
            site.status("/", &[]).await,
            site.status("/admin", &[]).await
        ],
        [200, 500]
    );

    let listeners = format!(
        "gatewayClassName: tombolo, listeners: [{{name: http, protocol: HTTP, port: {}}}, {{name: inside, protocol: HTTP, port: {}}}]",
        site.rig.address.port(),
        other.port()
    );
    let on_listener = policy(
        "outside",
        "{kind: Gateway, name: web, sectionName: http}",
        "sources: {allow: [192.0.2.0/24]}",
    );
    site.apply(&(secrets() + &gateway_api("Gateway", "name: web", &listeners) + &on_listener))
        .await;
    assert_eq!(site.status("/", &[]).await, 403);
    let mut inside = Client::http1(connect(other).await).await;
    assert_eq!(
        [
            inside.get("/").await.status,
            inside.get("/admin").await.status
        ],
        [200, 401]
    );
}

#[tokio::test]
async fn a_preflight_needs_no_password_but_a_redirect_does() {
    let filters = "filters: [{type: CORS, cors: {allowOrigins: ['https://a.test']}}, {type: RequestRedirect, requestRedirect: {hostname: b.test}}]";
    let site = Site::with_policy(
        PASSWORD,
        &(secrets() + &http_route("app", &format!("{{{filters}}}"))),
    )
    .await;
    let origin = ("origin", "https://a.test");
    let preflight = site
        .rig
        .send(request(
            "OPTIONS",
            "/",
            &[origin, ("access-control-request-method", "PUT")],
        ))
        .await;
    assert_eq!(preflight.status, 204);
    let refused = site.get("/", &[origin]).await;
    assert_eq!(
        (
            refused.status,
            refused.header("access-control-allow-origin")
        ),
        (401, Some(origin.1))
    );
    assert_eq!(
        site.status("/", &[("authorization", &basic("ada:pw"))])
            .await,
        302
    );
}

#[tokio::test]
async fn a_gateways_sources_cover_its_connections_and_its_passwords_close_them() {
    let address = free_address();
    let listener = format!(
        "gatewayClassName: tombolo, listeners: [{{name: tcp, protocol: TCP, port: {}}}]",
        address.port()
    );
    let route = gateway_api(
        "TCPRoute",
        "name: tcp",
        &format!("parentRefs: [{{name: tcp}}], rules: [{{{TO_APP}}}]"),
    );
    let mut site =
        Site::new(&(gateway_api("Gateway", "name: tcp", &listener) + &route + &secrets())).await;
    for (spec, is_served) in [
        ("sources: {allow: [127.0.0.1]}", true),
        ("sources: {deny: [127.0.0.0/8]}", false),
        (PASSWORD, false),
    ] {
        site.apply(&policy("tcp", "{kind: Gateway, name: tcp}", spec))
            .await;
        let answer = exchange(address, "GET / HTTP/1.0\r\n\r\n").await;
        assert_eq!(answer.contains("200 OK"), is_served, "{spec}");
    }
}
