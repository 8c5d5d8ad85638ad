//! What a proxy knows of itself and of its peers.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tombolo_model::dns::Record;
use tombolo_model::peers::{Claim, ClusterHealth, Host, ServiceHealth};

use super::trust::dial;
use super::*;
use crate::streams::{greeter, stream_route};

#[tokio::test]
async fn there_is_a_view_while_the_cluster_has_a_name_and_it_follows_the_model() {
    let [mut east] = fleet(["east"]).await;
    let health = |endpoints, serving| ServiceHealth { endpoints, serving };
    assert_eq!(east.view().own.services[APP], health(1, 1));
    assert_eq!(east.view().listener_error, None);

    let mut views = east.proxy.view();
    views.mark_unchanged();
    east.route(route("more", [rule("/more", "app")]))
        .apply()
        .await;
    assert!(!views.has_changed().unwrap());

    east.scale([]).await;
    east.sees(|view| view.own.services[APP] == health(0, 0))
        .await;
    assert!(east.get("/").await.body.contains("no_endpoints"));

    east.model.peering = None;
    east.apply().await;
    assert_eq!(*views.borrow(), None);
    assert!(TcpListener::bind(east.peer_address).await.is_ok());
}

#[tokio::test]
async fn the_view_says_why_the_peer_listener_is_not_open() {
    let mut east = Cluster::new("east").await;
    let squatter = TcpListener::bind(east.peer_address).await.unwrap();
    east.apply().await;
    assert!(
        east.view()
            .listener_error
            .as_ref()
            .unwrap()
            .contains("in use")
    );
    drop(squatter);
    east.sees(|view| view.listener_error.is_none()).await;

    east.peering().certificate = None;
    east.apply().await;
    east.sees(|view| {
        view.listener_error
            .as_ref()
            .is_some_and(|it| it.contains("no certificate"))
    })
    .await;
}

#[tokio::test]
async fn an_idle_service_that_no_name_leads_to_gets_no_connection() {
    let database = TcpListener::bind(free_address()).await.unwrap();
    let [mut east, _west] = fleet(["east", "west"]).await;
    east.scale([database.local_addr().unwrap()]).await;
    let probe = tokio::time::timeout(Duration::from_secs(3), database.accept());
    assert!(probe.await.is_err());
}

#[tokio::test]
async fn a_host_is_out_while_its_endpoints_refuse_and_returns_with_no_traffic() {
    let address = free_address();
    let host = Host {
        claims: vec![Claim {
            route: route("app", []).origin,
            listener: listener_id("web"),
            is_draining: false,
            lacks_certificate: false,
        }],
        records: vec![Record::Address([192, 0, 2, 1].into())].into(),
    };
    let pod = TcpListener::bind(address).await.unwrap();
    let [east, west] = fleet_with(["east", "west"], |[east, _]| {
        east.model.hosts.insert("app.test".into(), Arc::new(host));
        east.app().endpoints = upstream([address]).endpoints;
    })
    .await;
    let is_serving = |view: &View| view.peers["east"].health.hosts["app.test"].is_serving;
    assert!(is_serving(&west.view()));

    drop(pod);
    west.sees(|view| !is_serving(view)).await;
    assert_eq!(
        east.view().own.services[APP],
        ServiceHealth {
            endpoints: 1,
            serving: 0
        }
    );

    let pod = TcpListener::bind(address).await.unwrap();
    west.sees(is_serving).await;
    let (probe, _) = pod.accept().await.unwrap();
    assert_eq!(read_to_close(probe).await, "");
}

#[tokio::test]
async fn a_peer_gets_the_report_again_only_when_it_has_changed() {
    let [east, mut west] = fleet(["east", "west"]).await;
    let mut client = dial(&west, Some(&east.authority.issue(&["east"])))
        .await
        .unwrap();
    let first = client.get("/v1/health").await;
    let known = [("if-none-match", first.header("etag").unwrap())];
    let mut ask = async || client.send(request("GET", "/v1/health", &known)).await;
    let again = ask().await;
    assert_eq!((again.status, &*again.body), (304, ""));

    west.scale([]).await;
    west.sees(|view| view.own.services[APP].serving == 0).await;
    let told: ClusterHealth = serde_json::from_str(&ask().await.body).unwrap();
    assert_eq!(told, *west.view().own);
}

#[tokio::test]
async fn a_silent_link_goes_out_of_use_and_comes_back() {
    let mut clusters = [
        Cluster::new("east").await,
        Cluster::new("west").await,
        Cluster::new("north").await,
    ];
    introduce(&mut clusters);
    let wire = Wire::new(clusters[1].peer_address, Duration::ZERO).await;
    clusters[0].peer("west").addresses = vec![peer_address(wire.address)];
    clusters[0].failover().order = names(["west", "north"]);
    start(&clusters).await;
    let [east, west, north] = &mut clusters;
    east.scale([]).await;
    let mut client = Client::http1(connect(east.address).await).await;
    assert_eq!(client.get("/").await.endpoint(), west.app.address);
    assert_eq!(east.metric(r#"proxy_peer_up{peer="west"}"#), 1);

    wire.is_cut.send_replace(true);
    let caught = client.get("/");
    let later = async {
        assert!(east.sees_down("west").await.contains("does not answer"));
        assert_eq!(east.metric(r#"proxy_peer_up{peer="west"}"#), 0);
        east.send(post("/", full("order"))).await
    };
    let (caught, later) = tokio::join!(caught, later);
    assert_eq!(
        [caught.endpoint(), later.endpoint()],
        [north.app.address; 2]
    );
    assert!(east.sent("west", "failed") <= 1);

    wire.is_cut.send_replace(false);
    eventually(async || east.get("/").await.endpoint() == west.app.address).await;
}

#[tokio::test]
async fn a_peer_is_called_at_whichever_of_its_addresses_answers() {
    let [mut east, west] = fleet_with(["east", "west"], |[east, west]| {
        let by_name = PeerAddress {
            host: "localhost".into(),
            port: west.peer_address.port(),
        };
        east.peer("west").addresses = vec![peer_address(free_address()), by_name];
    })
    .await;
    east.scale([]).await;
    assert_eq!(east.share_of(west.app.address, 10).await, 10);
    assert_eq!(east.metric("proxy_retries_total"), 0);

    east.peer("west").addresses.pop();
    east.apply().await;
    assert!(east.sees_down("west").await.contains("connection refused"));
    east.peer("west").addresses.clear();
    east.apply().await;
    east.sees(|view| format!("{:?}", view.peers["west"].link).contains("no address"))
        .await;
}

#[tokio::test]
async fn a_drained_cluster_is_idle_once_its_last_tunnel_has_closed() {
    let [mut east, mut west] = fleet(["east", "west"]).await;
    let listener = east.listener("app", Protocol::Tcp);
    east.listen([listener]).route(stream_route("app", &[]));
    east.scale([]).await;
    west.scale([greeter().await]).await;
    let mut tunnel = connect(east.address).await;
    soon(tunnel.read_u8()).await.unwrap();

    west.peering().is_drained = true;
    west.apply().await;
    tokio::time::sleep(Duration::from_millis(4500)).await;
    assert!(!west.view().is_idle);
    tunnel.shutdown().await.unwrap();
    // East still asks for its health meanwhile.
    west.sees(|view| view.is_idle).await;
    assert!(!east.view().is_idle);
}

#[tokio::test]
async fn a_proxy_that_shuts_down_fails_none_of_its_peers_requests() {
    let slow = Server::start(|request| async {
        tokio::time::sleep(Duration::from_millis(20)).await;
        echo(request).await
    })
    .await;
    let [mut east, mut west, north] = fleet(["east", "west", "north"]).await;
    east.failover().order = names(["west", "north"]);
    east.scale([]).await;
    west.scale([slow.address]).await;

    let order_until_moved = async || {
        let mut client = Client::http1(connect(east.address).await).await;
        while client.send(post("/", full("order"))).await.endpoint() != north.app.address {}
    };
    let shut_down = async {
        eventually(async || east.sent("west", "served") > 20).await;
        west.proxy.drain(PATIENCE).await;
    };
    let clients = futures::future::join_all((0..8).map(|_| order_until_moved()));
    soon(futures::future::join(clients, shut_down)).await;
    assert!(east.sees_down("west").await.contains("cannot connect"));
}
