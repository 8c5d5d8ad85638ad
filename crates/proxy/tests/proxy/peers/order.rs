//! Which cluster gets a request.

use std::time::Duration;

use super::*;

#[tokio::test]
async fn order_names_the_only_peers_to_try() {
    let [mut east, mut west, mut north, south] = fleet(["east", "west", "north", "south"]).await;
    east.failover().order = names(["west", "north"]);
    east.scale([]).await;
    assert_eq!(east.share_of(west.app.address, 10).await, 10);
    west.scale([]).await;
    assert_eq!(east.share_of(north.app.address, 10).await, 10);
    north.scale([]).await;
    assert_eq!(east.get("/").await.status, 503);
    assert_eq!(south.counted("east", "received", "served"), 0);
}

#[tokio::test]
async fn with_no_order_the_nearest_peer_comes_first() {
    let mut clusters = [
        Cluster::new("east").await,
        Cluster::new("far").await,
        Cluster::new("near").await,
    ];
    introduce(&mut clusters);
    let wire = Wire::new(clusters[1].peer_address, Duration::from_millis(250)).await;
    clusters[0].peer("far").addresses = vec![peer_address(wire.address)];
    start(&clusters).await;
    let [east, _, near] = &mut clusters;
    east.scale([]).await;
    assert_eq!(east.share_of(near.app.address, 10).await, 10);
}

#[tokio::test]
async fn a_request_tries_three_peers_at_most() {
    let mut clusters = fleet(["east", "a", "b", "c", "d"]).await;
    for cluster in &mut clusters {
        cluster.scale([]).await;
    }
    let east = &clusters[0];
    assert_eq!(east.get("/").await.status, 503);
    let tried = ["a", "b", "c", "d"].map(|peer| east.sent(peer, "untried"));
    assert_eq!(tried.iter().sum::<u64>(), 3);
}

#[tokio::test]
async fn weights_split_steadily_and_leave_out_a_standby() {
    let [mut east, mut west, north] = fleet(["east", "west", "north"]).await;
    east.failover().weights = [("east".into(), 90), ("west".into(), 10)].into();
    east.apply().await;
    let share = east.share_of(west.app.address, 500).await;
    assert!((45..=55).contains(&share), "{share}");

    east.scale([]).await;
    assert_eq!(east.share_of(west.app.address, 20).await, 20);
    assert_eq!(east.sent("north", "served"), 0);
    west.scale([]).await;
    assert_eq!(east.share_of(north.app.address, 20).await, 20);
}

#[tokio::test]
async fn a_drained_cluster_gets_only_what_nobody_else_takes() {
    let [mut east, mut west, mut north] = fleet(["east", "west", "north"]).await;
    east.failover().order = names(["west", "north"]);
    east.peering().is_drained = true;
    east.apply().await;
    assert_eq!(east.share_of(west.app.address, 10).await, 10);

    // West's own word is enough.
    west.peering().is_drained = true;
    west.apply().await;
    east.sees(|view| view.peers["west"].health.is_drained).await;
    assert_eq!(east.share_of(north.app.address, 10).await, 10);

    north.scale([]).await;
    assert_eq!(east.share_of(east.app.address, 10).await, 10);
    east.scale([]).await;
    assert_eq!(east.share_of(west.app.address, 10).await, 10);
}

/// Waits until `endpoint` gets all the requests, which for a while it must share.
async fn returns_gradually(gateway: &Cluster, endpoint: SocketAddr) {
    let mut shares = Vec::new();
    eventually(async || {
        shares.push(gateway.share_of(endpoint, 20).await);
        tokio::time::sleep(Duration::from_millis(200)).await;
        shares.last() == Some(&20)
    })
    .await;
    assert!(
        shares.iter().any(|share| (1..20).contains(share)),
        "{shares:?}"
    );
}

#[tokio::test]
async fn a_cluster_has_its_share_back_gradually_after_a_drain_or_an_outage() {
    let [mut east, west, mut north] = fleet(["east", "west", "north"]).await;
    east.failover().weights = [("west".into(), 1)].into();
    east.peer("west").is_drained = true;
    east.apply().await;
    assert_eq!(east.share_of(west.app.address, 20).await, 0);
    north.scale([]).await;

    east.peer("west").is_drained = false;
    east.apply().await;
    let pod = north.app.address;
    north.scale([pod]).await;
    tokio::join!(
        returns_gradually(&east, west.app.address),
        returns_gradually(&north, pod)
    );
}

#[tokio::test]
async fn pods_that_are_terminating_come_after_a_peers() {
    let [mut east, mut west] = fleet(["east", "west"]).await;
    east.app().endpoints[0].draining = true;
    east.apply().await;
    assert_eq!(east.share_of(west.app.address, 10).await, 10);
    west.scale([]).await;
    assert_eq!(east.share_of(east.app.address, 10).await, 10);
}

fn sticky(backends: &[&str]) -> Route {
    let session = Session {
        name: "session".into(),
        carrier: SessionCarrier::Header,
        timeout: None,
    };
    let rule = Rule {
        backends: backends.iter().map(|name| backend(name, 1)).collect(),
        ..rule("/", "app")
    };
    route(
        "app",
        [with_policy(rule, |it| it.session = Some(session.into()))],
    )
}

async fn resume(cluster: &Cluster, begun: &Reply) -> Reply {
    let session = begun.header("session").unwrap();
    cluster
        .send(request("GET", "/", &[("session", session)]))
        .await
}

#[tokio::test]
async fn a_session_stays_on_its_endpoint_in_its_cluster_while_that_can_serve() {
    let second = Server::echo().await;
    let other = Server::echo().await;
    let [mut east, mut west] = fleet(["east", "west"]).await;
    for cluster in [&mut east, &mut west] {
        cluster.route(sticky(&["app"]));
    }
    let first = west.app.address;
    west.scale([first, second.address]).await;
    let begun = west.get("/").await;

    // It reaches another gateway, whose rule has a second backend and whose own endpoints serve.
    east.route(sticky(&["other", "app"]))
        .upstream("other", shared("other", upstream([other.address])))
        .apply()
        .await;
    for _ in 0..6 {
        let reply = resume(&east, &begun).await;
        assert_eq!(
            (reply.endpoint(), reply.header("session")),
            (begun.endpoint(), None)
        );
    }

    west.scale([]).await;
    let moved = resume(&east, &begun).await;
    assert_eq!(moved.endpoint(), east.app.address);
    west.scale([first]).await;
    assert_eq!(resume(&west, &moved).await.endpoint(), east.app.address);
}

#[tokio::test]
async fn a_session_from_before_the_service_was_shared_goes_on() {
    let [mut east, west] = fleet(["east", "west"]).await;
    east.failover().weights = [("west".into(), 1)].into();
    let failover = east.app().failover.take();
    east.route(sticky(&["app"])).apply().await;
    let begun = east.get("/").await;

    east.app().failover = failover;
    east.apply().await;
    assert_eq!(east.get("/").await.endpoint(), west.app.address);
    let reply = resume(&east, &begun).await;
    assert_eq!(
        (reply.endpoint(), reply.header("session")),
        (east.app.address, None)
    );
}

#[tokio::test]
async fn a_hashed_key_keeps_its_cluster_and_endpoint_at_either_gateway() {
    let spare = [Server::echo().await, Server::echo().await];
    let mut clusters = fleet(["east", "west"]).await;
    for (cluster, spare) in clusters.iter_mut().zip(&spare) {
        let two = shared("app", upstream([cluster.app.address, spare.address]));
        *cluster.app() = with_balancing(two, |it| {
            it.algorithm = Some(balancing::Algorithm::ConsistentHashing);
            it.hash_on = Some(balancing::HashOn::Path);
        });
        cluster.failover().weights = [("east".into(), 1), ("west".into(), 1)].into();
        cluster.apply().await;
    }
    let [east, west] = &clusters;
    for key in 0..20 {
        let path = format!("/{key}");
        assert_eq!(
            east.get(&path).await.endpoint(),
            west.get(&path).await.endpoint()
        );
    }
    assert!(east.sent("west", "served") > 0 && west.sent("east", "served") > 0);
}
