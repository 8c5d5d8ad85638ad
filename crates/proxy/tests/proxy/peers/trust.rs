//! Who may call a peer listener, and what they can reach.

use super::*;

const SERVICE: (&str, &str) = ("tombolo-peer-service", APP);

/// A connection to a peer listener, if the certificate gets one.
pub(super) async fn dial(to: &Cluster, certificate: Option<&Certificate>) -> Option<Client> {
    let tls = to.authority.client(certificate, &["h2"]);
    let stream = tls.connect(to.peer_address, to.name).await.ok()?;
    let io = hyper_util::rt::TokioIo::new(stream);
    let executor = hyper_util::rt::TokioExecutor::new();
    let (sender, connection) = hyper::client::conn::http2::handshake(executor, io)
        .await
        .ok()?;
    tokio::spawn(connection);
    let mut client = Client::Http2(sender);
    client.open(request("GET", "/v1/health", &[])).await.ok()?;
    Some(client)
}

#[tokio::test]
async fn only_a_peers_name_from_its_own_authority_is_let_in() {
    let [east, west, north] = fleet(["east", "west", "north"]).await;
    let stranger = Authority::new("east");
    for certificate in [
        None,
        Some(stranger.issue(&["east"])),
        Some(stranger.issue(&["south"])),
        Some(north.authority.issue(&["east"])),
        Some(east.authority.issue(&["south"])),
        Some(west.authority.issue(&["west"])),
    ] {
        assert!(
            dial(&west, certificate.as_deref()).await.is_none(),
            "{certificate:?}"
        );
    }
    assert!(
        dial(&west, Some(&east.authority.issue(&["east"])))
            .await
            .is_some()
    );
    let plain = exchange(
        west.peer_address,
        "GET /v1/health HTTP/1.1\r\nhost: west\r\n\r\n",
    )
    .await;
    assert!(!plain.contains("HTTP"));
}

#[tokio::test]
async fn a_removed_peer_is_refused_on_its_open_connections_too() {
    let [mut east, mut west, north] = fleet(["east", "west", "north"]).await;
    east.failover().order = names(["west", "north"]);
    east.scale([]).await;
    let mut open = dial(&west, Some(&east.authority.issue(&["east"])))
        .await
        .unwrap();
    assert_eq!(open.send(request("GET", "/", &[SERVICE])).await.status, 200);

    west.peering().peers.retain(|peer| peer.name != "east");
    west.apply().await;
    let refused = open.send(request("GET", "/", &[SERVICE])).await;
    assert_eq!(refused.header("tombolo-peer-untried"), Some("unknown_peer"));
    // Nor does a refused handshake cost a request.
    assert_eq!(
        east.send(post("/", full("order"))).await.endpoint(),
        north.app.address
    );
    assert!(
        east.sees_down("west")
            .await
            .contains("refuses this cluster's certificate")
    );
}

#[tokio::test]
async fn a_peer_under_anothers_name_gets_no_request() {
    let [mut east, _west, north] = fleet(["east", "west", "north"]).await;
    east.failover().order = names(["west"]);
    east.peer("west").addresses = north.as_peer().addresses;
    east.peer("west").authorities = north.authority.authorities();
    east.scale([]).await;
    assert_eq!(east.get("/").await.status, 503);
    assert!(
        east.sees_down("west")
            .await
            .contains("lacks the peer's name")
    );
    assert_eq!(north.counted("east", "received", "served"), 0);
}

#[tokio::test]
async fn a_peer_reaches_and_hears_of_only_what_is_shared_with_it() {
    let private = Server::echo().await;
    let [mut east, mut west, mut north] = fleet(["east", "west", "north"]).await;
    west.upstream("private", upstream([private.address]));
    west.failover().from = Some(names(["north"]));
    west.apply().await;
    for cluster in [&mut east, &mut north] {
        cluster.failover().order = names(["west"]);
        cluster.scale([]).await;
    }
    assert_eq!(north.get("/").await.endpoint(), west.app.address);
    assert_eq!(east.get("/").await.status, 503);
    east.sees(|view| view.peers["west"].health.services.is_empty())
        .await;
    north.sees_serving("west", 1).await;

    *north.app() = shared("private", upstream([]));
    north.failover().order = names(["west"]);
    north.apply().await;
    assert_eq!(north.get("/").await.status, 503);
    assert_eq!((west.errors("not_shared"), private.connections()), (2, 0));
}

#[tokio::test]
async fn neither_a_client_nor_a_filter_speaks_for_a_gateway() {
    let other = Server::echo().await;
    let [mut east, mut west] = fleet(["east", "west"]).await;
    west.upstream("other", shared("other", upstream([other.address])))
        .apply()
        .await;
    let forged = [
        ("tombolo-peer-service", "ns/other:80"),
        ("tombolo-peer-client", "192.0.2.1"),
        ("tombolo-peer-options", "tunnel"),
    ];
    let reply = west.send(request("GET", "/", &forged)).await;
    assert_eq!(reply.endpoint(), west.app.address);
    assert!(!reply.body.contains("tombolo-peer"), "{}", reply.body);

    let edit = HeaderEdits {
        set: forged
            .map(|(name, value)| (name.into(), value.into()))
            .into(),
        ..HeaderEdits::default()
    };
    let editing = with_policy(rule("/edit", "app"), |it| {
        it.filters = vec![Filter::RequestHeaders(edit)]
    });
    east.route(route("app", [editing, rule("/", "app")]));
    east.scale([]).await;
    for path in ["/", "/edit"] {
        let reply = east.send(request("GET", path, &forged)).await;
        assert_eq!(reply.endpoint(), west.app.address);
        assert!(!reply.body.contains("tombolo-peer"), "{}", reply.body);
    }
}

#[tokio::test]
async fn a_backend_cannot_say_that_it_was_not_tried() {
    let lying = Server::start(|_| async {
        let response = http::Response::builder().status(503);
        let response = response.header("tombolo-peer-untried", "no_endpoints");
        response.body(full("busy")).unwrap()
    })
    .await;
    let [mut east, mut west, _north] = fleet(["east", "west", "north"]).await;
    east.failover().order = names(["west", "north"]);
    east.scale([]).await;
    west.scale([lying.address]).await;
    for cluster in [&east, &west] {
        let reply = cluster.send(post("/", full("order"))).await;
        assert_eq!((reply.status, &*reply.body), (503, "busy"));
        assert_eq!(reply.header("tombolo-peer-untried"), None);
    }
}

#[tokio::test]
async fn a_backend_is_verified_in_every_cluster_and_shown_its_gateways_certificate() {
    let authority = Authority::new("backends");
    let acceptor = authority.server(&["app.test"], Some(&authority));
    let secure = Server::start_with(Some(acceptor), echo).await;
    let tls = Arc::new(BackendTls {
        hostname: "app.test".into(),
        subject_alt_names: Vec::new(),
        authorities: Some(authority.authorities()),
    });
    let [mut east, mut west] = fleet(["east", "west"]).await;
    east.app().tls = Some(tls.clone());
    east.scale([]).await;
    assert_eq!(east.get("/").await.status, 503);
    assert_eq!(west.errors("backend_tls"), 1);

    let gateway = west.model.gateways.get_mut(&listener_id("").owner).unwrap();
    Arc::make_mut(gateway).backend_certificate = Some(authority.issue(&["gateway.test"]));
    west.app().tls = Some(tls);
    west.scale([secure.address]).await;
    assert_eq!(east.get("/").await.endpoint(), secure.address);
}

#[tokio::test]
async fn a_self_signed_certificate_can_be_its_own_bundle() {
    let [mut east, mut west] = fleet_with(["east", "west"], |[east, west]| {
        let (certificate, bundle) = self_issued("east", true);
        east.peering().certificate = Some(certificate);
        west.peer("east").authorities = bundle;
        let (certificate, bundle) = self_issued("west", false);
        west.peering().certificate = Some(certificate);
        east.peer("west").authorities = bundle;
    })
    .await;
    for (cluster, other) in [(&mut east, "west"), (&mut west, "east")] {
        cluster.failover().weights = [(other.into(), 1)].into();
        cluster.apply().await;
        assert_eq!(cluster.get("/").await.status, 200);
        assert_eq!(cluster.sent(other, "served"), 1);
    }
}

#[tokio::test]
async fn keys_and_authorities_are_renewed_with_no_failed_request() {
    let mut clusters = fleet(["east", "west"]).await;
    clusters[0].scale([]).await;
    let mut client = Client::http1(connect(clusters[0].address).await).await;
    let (served, mut count) = watch::channel(0);
    let traffic = async {
        loop {
            assert_eq!(client.send(post("/", full("order"))).await.status, 200);
            served.send_modify(|count| *count += 1);
        }
    };
    let mut apply = async |cluster: &Cluster| {
        cluster.apply().await;
        let before = *count.borrow();
        count.wait_for(|count| *count > before + 5).await.unwrap();
    };
    let renewals = async {
        for (own, other) in [(0, 1), (1, 0)] {
            let name = clusters[own].name;
            clusters[own].peering().certificate = Some(clusters[own].authority.issue(&[name]));
            apply(&clusters[own]).await;

            let next = Authority::new("next");
            let bundle = &mut clusters[other].peer(name).authorities;
            bundle.certificates.extend(next.authorities().certificates);
            apply(&clusters[other]).await;
            clusters[own].peering().certificate = Some(next.issue(&[name]));
            apply(&clusters[own]).await;
            clusters[other].peer(name).authorities = next.authorities();
            apply(&clusters[other]).await;
        }
    };
    tokio::select! {
        () = traffic => {}
        () = renewals => {}
    }
    assert_eq!(
        clusters[0].sent("west", "failed") + clusters[0].sent("west", "untried"),
        0
    );
}
