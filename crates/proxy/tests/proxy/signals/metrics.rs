//! The metrics of routes.

use std::sync::Arc;

use tokio::io::AsyncWriteExt;

use crate::support::*;

const APP: &str = r#"route="HTTPRoute ns/app",upstream="Service ns/app:80""#;

/// A request is counted only after its response has left.
async fn reaches(rig: &Rig, name: &str, labels: &str, value: u64) {
    eventually(async || rig.metric(&format!("route_{name}{{{labels}}}")) == value).await;
}

#[tokio::test]
async fn each_route_and_backend_has_its_own_counts_and_an_idle_one_has_none() {
    let odd = Server::start(async |_| status(418)).await;
    let denied = with_policy(rule("/private", "app"), |policy| {
        policy.guards.sources = Some(Arc::new(Sources {
            allow: Some(Vec::new()),
            deny: Vec::new(),
        }));
    });
    let rules = [
        rule("/app", "app"),
        rule("/odd", "odd"),
        rule("/down", "down"),
        denied,
    ];
    let mut rig = Rig::new();
    rig.route(route("app", rules))
        .route(route("idle", [rule("/idle", "app")]))
        .upstream("app", upstream([Server::echo().await.address]))
        .upstream("odd", upstream([odd.address]))
        .upstream("down", upstream([free_address(), free_address()]))
        .apply()
        .await;

    let mut response_bytes = 0;
    for body in ["12345", "678"] {
        response_bytes += rig.send(post("/app", full(body))).await.body.len() as u64;
    }
    for path in ["/odd", "/down", "/private"] {
        rig.get(path).await;
    }

    reaches(&rig, "requests_total", &format!(r#"{APP},status="200""#), 2).await;
    reaches(&rig, "request_duration_seconds_count", APP, 2).await;
    reaches(&rig, "request_bytes_total", APP, 8).await;
    reaches(&rig, "response_bytes_total", APP, response_bytes).await;
    let odd = APP.replace("app:80", "odd:80");
    reaches(&rig, "requests_total", &format!(r#"{odd},status="4xx""#), 1).await;
    let down = APP.replace("app:80", "down:80");
    reaches(&rig, "retries_total", &down, 1).await;
    let failed = format!(r#"{down},reason="connect_failed""#);
    reaches(&rig, "errors_total", &failed, 1).await;
    let refused = r#"route="HTTPRoute ns/app",upstream="",reason="source_denied""#;
    reaches(&rig, "refusals_total", refused, 1).await;
    assert!(!rig.metrics().contains("ns/idle"));
}

#[tokio::test]
async fn counts_outlast_an_edit_and_a_deleted_route_leaves_its_place_to_another() {
    let mut rig = Rig::with(|options| options.max_route_metrics = 1);
    rig.route(route("app", [rule("/app", "app")]))
        .route(route("late", [rule("/late", "app")]))
        .upstream("app", upstream([Server::echo().await.address]))
        .apply()
        .await;
    let served = format!(r#"{APP},status="200""#);
    rig.get("/app").await;
    reaches(&rig, "requests_total", &served, 1).await;
    rig.get("/late").await;
    let other = r#"route="other",upstream="",status="200""#;
    reaches(&rig, "requests_total", other, 1).await;

    let edited = route("app", [rule("/new", "app")]);
    rig.route(edited.clone()).apply().await;
    rig.get("/new").await;
    reaches(&rig, "requests_total", &served, 2).await;

    rig.model.routes.remove(&edited.origin);
    rig.apply().await;
    eventually(async || !rig.metrics().contains("HTTPRoute ns/app")).await;
    rig.get("/late").await;
    let late = served.replace("Route ns/app", "Route ns/late");
    reaches(&rig, "requests_total", &late, 1).await;
}

#[tokio::test]
async fn a_tunnel_is_counted_with_its_bytes() {
    let backend = tcp_server(async |mut stream| {
        read_head(&mut stream).await;
        stream.write_all(b"pong").await.unwrap();
    });
    let mut rig = Rig::new();
    rig.listen([rig.listener("web", Protocol::Tcp)])
        .route(route("app", [rule("/", "app")]))
        .upstream("app", upstream([backend.await]))
        .apply()
        .await;
    assert_eq!(exchange(rig.address, "ping\r\n\r\n").await, "pong");
    reaches(&rig, "connections_total", APP, 1).await;
    reaches(&rig, "request_bytes_total", APP, 8).await;
    reaches(&rig, "response_bytes_total", APP, 4).await;
}

/// The lines of ingress-nginx's `requests`.
fn sets(rig: &Rig) -> Vec<String> {
    let metrics = rig.metrics();
    let lines = metrics
        .lines()
        .filter(|it| it.contains("controller_pod") && it.contains("requests{"));
    lines.map(str::to_owned).collect()
}

#[tokio::test]
async fn ingress_nginxs_labels_are_bounded_and_go_with_their_service_or_canary() {
    let path = format!("/{}", "a".repeat(1000));
    let mut rig = Rig::with(|options| options.max_nginx_metrics = 10);
    let odd = Server::start(async |it: http::Request<_>| {
        status(it.uri().query().unwrap().parse().unwrap())
    })
    .await;
    for name in ["app", "old", "canary"] {
        rig.upstream(name, upstream([odd.address]));
    }
    let with_canary = ingress(&path, "app", |location, settings| {
        location.canary = Some(Arc::new(nginx::Canary {
            ingress: settings.ingress.clone(),
            upstream: upstream_id("canary"),
            header: None,
            cookie: None,
            weight: 100,
            total: 100,
            balancing: Default::default(),
        }));
    });
    let plain = |service| ingress(&path, service, |_, _| {});
    for route in [plain("old"), with_canary, plain("app")] {
        rig.route(route)
            .route(self::route("spare", [rule("/spare", "app")]))
            .apply()
            .await;
        for status in [418, 419, 420] {
            assert_eq!(rig.get(&format!("{path}?{status}")).await.status, status);
        }
    }
    // A route that goes brings the sweep forward.
    rig.model.routes.remove(&route("spare", []).origin);
    rig.apply().await;
    let labels = format!(
        r#"path="{}",service="app",canary="",method="GET",status="4xx"}} 3"#,
        &path[..256]
    );
    eventually(async || matches!(&sets(&rig)[..], [only] if only.ends_with(&labels))).await;
}
