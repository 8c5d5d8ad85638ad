//! What travels through a peer, and when.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::SinkExt;
use http_body::Frame;
use tokio::io::AsyncWriteExt;

use super::*;
use crate::process::alone;
use crate::streams::{converse, greeter, stream_route};

/// Reads each request's head and hangs up, and counts them.
async fn resetting() -> (SocketAddr, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let counted = count.clone();
    let address = tcp_server(move |mut stream| {
        let counted = counted.clone();
        async move {
            if read_head(&mut stream).await.is_some() {
                counted.fetch_add(1, Ordering::Relaxed);
            }
        }
    });
    (address.await, count)
}

#[tokio::test]
async fn a_peers_backend_gets_the_request_that_a_local_one_would() {
    let [mut east, west] = fleet(["east", "west"]).await;
    let send = async |east: &Cluster| {
        let headers = [
            ("host", "shop.test:8080"),
            ("cookie", "a=1"),
            ("content-length", "5"),
        ];
        east.send(request("POST", "/cart?id=1", &headers).map(|_| full("hello")))
            .await
    };
    let local = send(&east).await;
    assert_eq!(local.endpoint(), east.app.address);

    east.scale([]).await;
    let remote = send(&east).await;
    assert_eq!(remote.endpoint(), west.app.address);
    let lines = |reply: &Reply| {
        let mut lines: Vec<_> = reply.body.lines().map(str::to_owned).collect();
        lines.sort();
        lines
    };
    assert_eq!(lines(&remote), lines(&local));
    assert_eq!(remote.headers.len(), local.headers.len(), "{remote:?}");
    assert_eq!(east.sent("west", "served"), 1);
    assert_eq!(west.counted("east", "received", "served"), 1);

    let head = east.send(request("HEAD", "/", &[])).await;
    assert_eq!((head.status, &*head.body), (200, ""));
}

#[tokio::test]
async fn going_on_from_endpoints_that_refuse_is_no_retry() {
    let [mut east, west] = fleet(["east", "west"]).await;
    east.scale([free_address()]).await;
    let reply = east.send(post("/", full("order"))).await;
    assert_eq!(reply.endpoint(), west.app.address);
    assert!(reply.body.ends_with("\norder"));
    assert_eq!(east.metric("proxy_retries_total"), 0);
}

#[tokio::test]
async fn a_large_body_that_one_peer_leaves_untried_reaches_the_next_whole() {
    let [mut east, mut west, north] = fleet_with(["east", "west", "north"], |[east, ..]| {
        east.failover().order = names(["west", "north"]);
    })
    .await;
    east.scale([]).await;
    // West stays healthy, but declines each request: a probe connects, and a handshake fails.
    west.app().protocol = Some(BackendProtocol::Http1Tls);
    west.apply().await;

    let body: String = (0..400_000).map(|n| format!("{n:07},")).collect();
    let reply = east.send(post("/", full(body.clone()))).await;
    assert_eq!(reply.endpoint(), north.app.address);
    assert!(reply.body.ends_with(&format!("\n{body}")));
    assert_eq!(east.sent("west", "untried"), 1);
}

#[tokio::test]
async fn what_a_backend_has_seen_goes_on_only_as_a_retry() {
    let (broken, seen) = resetting().await;
    let [mut east, mut west, north] = fleet_with(["east", "west", "north"], |[east, ..]| {
        east.failover().order = names(["west", "north"]);
    })
    .await;
    east.scale([broken]).await;
    assert_eq!(east.send(post("/", full("order"))).await.status, 502);
    assert_eq!(east.get("/").await.endpoint(), west.app.address);
    assert_eq!(east.metric("proxy_retries_total"), 1);

    east.scale([]).await;
    west.scale([broken]).await;
    let failed = east.send(post("/", full("order"))).await;
    assert_eq!(failed.body, "502 Bad Gateway: backend_reset\n");
    assert_eq!(east.get("/").await.endpoint(), north.app.address);
    assert_eq!(east.metric("proxy_retries_total"), 2);
    assert_eq!(seen.load(Ordering::Relaxed), 4);
}

#[tokio::test]
async fn the_retry_budget_keeps_a_failing_backend_from_flooding_a_peer() {
    let (broken, _) = resetting().await;
    let [mut east, _west] = fleet(["east", "west"]).await;
    east.scale([broken]).await;
    let mut client = Client::http1(connect(east.address).await).await;
    soon(async { while client.get("/").await.status == 200 {} }).await;
    assert_eq!(east.metric("proxy_retries_denied_total"), 1);

    // What no backend has seen needs none of it.
    east.scale([]).await;
    for _ in 0..20 {
        assert_eq!(client.get("/").await.status, 200);
    }
}

#[tokio::test]
async fn a_rules_retries_and_timeouts_hold_through_a_peer() {
    let (broken, seen) = resetting().await;
    let (also_broken, also_seen) = resetting().await;
    let [mut east, mut west] = fleet(["east", "west"]).await;
    let retry = Retry {
        codes: Vec::new(),
        attempts: 2,
        backoff: Duration::ZERO,
    };
    let retrying = with_policy(rule("/retry", "app"), |it| it.retry = Some(retry.into()));
    let hurried = with_policy(rule("/hurry", "app"), |it| {
        it.timeouts.request = Some(Duration::from_millis(200));
    });
    east.route(route("app", [retrying, hurried]));
    east.scale([]).await;

    west.scale([broken, also_broken]).await;
    assert_eq!(east.get("/retry").await.status, 502);
    assert_eq!(
        seen.load(Ordering::Relaxed) + also_seen.load(Ordering::Relaxed),
        3
    );

    let hangs = Server::start(|_| std::future::pending()).await;
    west.scale([hangs.address]).await;
    assert_eq!(east.get("/hurry").await.status, 504);
}

#[tokio::test]
async fn a_request_that_nobody_takes_gets_503_and_makes_no_loop() {
    let [mut east, mut west] = fleet(["east", "west"]).await;
    east.scale([]).await;
    west.scale([free_address()]).await;
    assert_eq!(
        east.get("/").await.body,
        "503 Service Unavailable: no_cluster\n"
    );
    assert_eq!(east.sent("west", "untried"), 1);
    for outcome in ["served", "untried", "failed"] {
        assert_eq!(west.sent("east", outcome), 0);
    }
}

#[tokio::test]
async fn a_closed_upstream_stays_closed() {
    let [mut east, mut west] = fleet(["east", "west"]).await;
    east.app().failure = Some("its policy is invalid".into());
    east.failover().weights = [("west".into(), 1)].into();
    east.apply().await;
    assert_eq!(east.get("/").await.status, 500);

    west.scale([]).await;
    assert_eq!(west.get("/").await.status, 503);
    assert_eq!(east.app.connections(), 0);
}

#[tokio::test]
async fn grpc_streams_both_ways_and_keeps_its_trailers() {
    let server = Server::start(|request: http::Request<hyper::body::Incoming>| async {
        assert_eq!(request.version(), http::Version::HTTP_2);
        assert_eq!(request.headers()["te"], "trailers");
        let (mut frames, body) = channel();
        tokio::spawn(async move {
            let mut received = request.into_body();
            while let Some(Ok(frame)) = http_body_util::BodyExt::frame(&mut received).await {
                frames.send(frame).await.unwrap();
            }
            let trailers = [("grpc-status".parse().unwrap(), 5.into())]
                .into_iter()
                .collect();
            frames.send(Frame::trailers(trailers)).await.unwrap();
        });
        http::Response::new(body)
    })
    .await;
    let [mut east, mut west] = fleet(["east", "west"]).await;
    let mut grpc = route("app", [rule("/", "app")]);
    grpc.origin.kind = OriginKind::GrpcRoute;
    east.model.routes.clear();
    east.route(grpc);
    east.scale([]).await;
    west.scale([server.address]).await;

    let call = || {
        request(
            "POST",
            "/a.B/C",
            &[("content-type", "application/grpc"), ("te", "trailers")],
        )
    };
    let mut client = Client::http2(connect(east.address).await).await;
    let (mut frames, body) = channel();
    let mut response = client.open(call().map(|_| body)).await.unwrap();
    let mut next = async || {
        let frame = soon(http_body_util::BodyExt::frame(response.body_mut())).await;
        frame.unwrap().unwrap()
    };
    frames.send(Frame::data("ping".into())).await.unwrap();
    assert_eq!(next().await.into_data().unwrap(), "ping");
    drop(frames);
    let trailers = loop {
        if let Ok(trailers) = next().await.into_trailers() {
            break trailers;
        }
    };
    assert_eq!(trailers["grpc-status"], "5");

    west.scale([]).await;
    assert_eq!(client.send(call()).await.header("grpc-status"), Some("14"));
}

#[tokio::test]
async fn a_websocket_goes_to_the_peer_that_takes_it() {
    let server = tcp_server(|mut stream| async move {
        let Some(head) = read_head(&mut stream).await else {
            return;
        };
        assert!(
            head.contains("upgrade: websocket") && !head.contains("tombolo-peer"),
            "{head}"
        );
        let switch = "HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\nhello ";
        stream.write_all(switch.as_bytes()).await.unwrap();
        let (mut reader, mut writer) = stream.split();
        tokio::io::copy(&mut reader, &mut writer).await.unwrap();
    });
    let [mut east, mut west, mut north] = fleet(["east", "west", "north"]).await;
    east.failover().order = names(["west", "north"]);
    east.scale([]).await;
    north.scale([server.await]).await;
    west.app().protocol = Some(BackendProtocol::Http1Tls);
    west.apply().await;

    let mut stream = connect(east.address).await;
    let upgrade = "GET / HTTP/1.1\r\nhost: a\r\nconnection: Upgrade\r\nupgrade: websocket\r\n\r\n";
    stream.write_all(upgrade.as_bytes()).await.unwrap();
    let head = soon(read_head(&mut stream)).await.unwrap();
    assert!(
        head.starts_with("HTTP/1.1 101") && head.contains("upgrade: websocket"),
        "{head}"
    );
    assert!(!head.contains("tombolo-peer"), "{head}");
    assert_eq!(converse(stream).await, "hello there");
    assert_eq!(east.sent("west", "untried"), 1);
}

#[tokio::test]
async fn a_tcp_connection_brings_its_proxy_header_and_half_closes() {
    let [mut east, mut west] = fleet(["east", "west"]).await;
    let settings = ListenerSettings {
        sends_proxy_protocol: true,
        ..ListenerSettings::default()
    };
    let listener = Listener {
        settings: Some(Arc::new(settings)),
        ..east.listener("app", Protocol::Tcp)
    };
    east.listen([listener]).route(stream_route("app", &[]));
    east.scale([free_address()]).await;
    west.scale([greeter().await]).await;

    let stream = connect(east.address).await;
    let from = stream.local_addr().unwrap().port();
    let to = east.address.port();
    let header = format!("PROXY TCP4 127.0.0.1 127.0.0.1 {from} {to}\r\n");
    assert_eq!(converse(stream).await, format!("hello {header}there"));

    west.scale([]).await;
    assert_eq!(read_to_close(connect(east.address).await).await, "");
    eventually(async || east.errors("no_cluster") == 1).await;
}

#[tokio::test]
async fn tls_is_passed_through_to_a_peers_backend() {
    let authority = Authority::new("backends");
    let server = Server::start_with(Some(authority.server(&["app.test"], None)), echo).await;
    let [mut east, mut west] = fleet(["east", "west"]).await;
    let listener = east.listener("app", Protocol::TlsPassthrough);
    east.listen([listener])
        .route(stream_route("app", &["app.test"]));
    east.scale([]).await;
    west.scale([server.address]).await;

    let stream = authority
        .client(None, &[])
        .connect(east.address, "app.test")
        .await;
    let reply = Client::http1(stream.unwrap()).await.get("/").await;
    assert_eq!(reply.endpoint(), server.address);
}

#[tokio::test]
async fn a_backend_that_is_to_get_its_own_address_as_host_does() {
    let [mut east, west] = fleet(["east", "west"]).await;
    let replacing = with_policy(rule("/", "app"), |it| it.replace_host = true);
    east.route(route("app", [replacing]));
    east.scale([]).await;
    assert_eq!(
        east.get("/").await.echoed("host"),
        [west.app.address.to_string()]
    );
}

#[test]
fn the_access_logs_name_the_peer_and_the_real_client() {
    let Some(log) = alone(async {
        let logging = |options: &mut Options| {
            options.access_log = true;
            options.trusted_proxies = vec!["127.0.0.0/8".parse().unwrap()];
        };
        let mut clusters = [
            Cluster::with("east", logging).await,
            Cluster::with("west", logging).await,
        ];
        introduce(&mut clusters);
        start(&clusters).await;
        let [east, _] = &mut clusters;
        east.scale([]).await;
        east.send(request("GET", "/a", &[("x-forwarded-for", "192.0.2.7")]))
            .await;
        for cluster in &clusters {
            cluster.proxy.drain(PATIENCE).await;
        }
    }) else {
        return;
    };
    let lines: Vec<_> = log
        .lines()
        .filter(|line| line.contains(" access: "))
        .collect();
    assert_eq!(lines.len(), 2, "{log}");
    for field in [r#" peer="west""#, r#" from_peer="east""#] {
        let has = |line: &&str| line.contains(field) && line.contains("client=192.0.2.7");
        assert!(lines.iter().any(has), "{log}");
    }
}
