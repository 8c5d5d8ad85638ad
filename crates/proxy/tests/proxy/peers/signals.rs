//! What the logs, metrics and traces of two clusters make of a hop.

use tombolo_proxy::{OtlpProtocol, Tracing};

use super::*;

/// East has no endpoint, so its requests go to west.
async fn failing_over(mut clusters: [Cluster; 2]) -> [Cluster; 2] {
    introduce(&mut clusters);
    clusters[0].app().endpoints.clear();
    start(&clusters).await;
    clusters[0].sees_serving("west", 1).await;
    clusters
}

#[tokio::test]
async fn the_second_cluster_logs_no_value_of_a_query() {
    let mut lines = None;
    let format = "$request_uri $arg_door";
    let west = Cluster::with("west", |it| lines = Some(log_as(format, it))).await;
    let [east, _west] = failing_over([Cluster::new("east").await, west]).await;
    assert_eq!(east.get("/a?door=s3&page=2").await.status, 200);
    let line = soon(lines.unwrap().recv()).await.unwrap();
    assert_eq!(line, "/a?door=REDACTED&page=REDACTED REDACTED\n");
}

#[tokio::test]
async fn a_hop_counts_although_its_client_leaves() {
    let (backend, mut heads) = unanswering().await;
    let mut lines = None;
    let east = Cluster::with("east", |it| lines = Some(log_as("$status $peer", it))).await;
    let mut west = Cluster::new("west").await;
    west.app().endpoints = upstream([backend]).endpoints;
    let [east, _west] = failing_over([east, west]).await;
    abandon(east.address, &mut heads).await;
    assert_eq!(soon(lines.unwrap().recv()).await.unwrap(), "499 west\n");
    let series = r#"route_failovers_total{route="HTTPRoute ns/app",upstream="Service ns/app:80"}"#;
    assert_eq!(east.metric(series), 1);
}

#[tokio::test]
async fn a_peer_follows_the_first_gateways_decision_and_not_a_clients() {
    const TRACE: &str = "0af7651916cd43dd8448eb211c80319d";
    let collector = Server::echo().await;
    let tracing = |trusts_clients| Tracing {
        endpoint: format!("http://{}", collector.address).parse().unwrap(),
        protocol: OtlpProtocol::Http,
        headers: Default::default(),
        ratio: 1.0,
        trusts_clients,
        service_name: "tombolo".into(),
        resource: Vec::new(),
    };
    // Whether east has a collector and the Ingress is traced; whether west then records the request,
    // and does so in the client's trace.
    for (has_collector, is_enabled, expected) in [
        (true, true, (true, true)),
        (true, false, (false, false)),
        (false, true, (true, false)),
        (false, false, (false, false)),
    ] {
        let mut east = Cluster::with("east", |it| {
            it.tracing = has_collector.then(|| tracing(true))
        })
        .await;
        east.model.routes.clear();
        east.route(ingress("/", "app", |_, it| {
            it.tracing.is_enabled = Some(is_enabled)
        }));
        let mut lines = None;
        let west = Cluster::with("west", |it| {
            it.tracing = Some(tracing(false));
            lines = Some(log_as("$otel_trace_id", it));
        });
        let [east, _west] = failing_over([east, west.await]).await;
        let parent = format!("00-{TRACE}-00000000000000a1-01");
        let headers = [("traceparent", &*parent), ("tombolo-peer-trace", "decided")];
        let reply = east.send(request("GET", "/", &headers)).await;
        assert!(reply.echoed("tombolo-peer-trace").is_empty());
        let line = soon(lines.unwrap().recv()).await.unwrap();
        let found = (line != "-\n", line.contains(TRACE));
        assert_eq!(found, expected, "{has_collector} {is_enabled}");
    }
}
