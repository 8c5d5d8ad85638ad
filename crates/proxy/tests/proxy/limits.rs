//! The limits on what a client may hold.

use std::time::Duration;

use http_body_util::BodyExt;
use tokio::io::AsyncWriteExt;
use tombolo_proxy::Limits;

use crate::support::*;

const BRIEF: Duration = Duration::from_millis(500);

async fn limited(limits: Limits) -> Rig {
    let mut rig = Rig::with(|options| options.limits = limits);
    let hangs = Server::start(|_| std::future::pending()).await;
    rig.route(route("app", [rule("/hang", "app")]))
        .upstream("app", upstream([hangs.address]))
        .apply()
        .await;
    rig
}

#[tokio::test]
async fn a_large_head_gets_431() {
    let rig = limited(Limits {
        max_header_bytes: 10_000,
        ..Limits::default()
    })
    .await;
    assert_eq!(
        rig.send(request("GET", "/", &[("x", &"x".repeat(9_000))]))
            .await
            .status,
        404
    );
    let answer = exchange(
        rig.address,
        format!("GET / HTTP/1.1\r\nx: {}", "x".repeat(20_000)),
    )
    .await;
    assert!(answer.starts_with("HTTP/1.1 431"), "{answer}");
    eventually(async || rig.errors("head_too_large") == 1).await;
}

#[tokio::test]
async fn a_head_that_trickles_is_cut_off() {
    let rig = limited(Limits {
        header_timeout: BRIEF,
        ..Limits::default()
    })
    .await;
    let mut stream = connect(rig.address).await;
    stream
        .write_all(b"GET / HTTP/1.1\r\nhost: a\r\n\r\nGET / HTTP/1.1\r\nx: ")
        .await
        .unwrap();
    eventually(async || stream.write_all(b"x").await.is_err()).await;
    eventually(async || rig.errors("client_timeout") == 1).await;
}

#[tokio::test]
async fn idle_connections_are_closed() {
    let rig = limited(Limits {
        idle_timeout: BRIEF,
        ..Limits::default()
    })
    .await;
    let _http2 = Client::http2(connect(rig.address).await).await;
    assert!(
        exchange(rig.address, "GET / HTTP/1.1\r\nhost: a\r\n\r\n")
            .await
            .starts_with("HTTP/1.1 404")
    );
    eventually(async || rig.metric("proxy_open_connections") == 0).await;
}

#[tokio::test]
async fn a_request_on_which_nothing_moves_is_cut_off() {
    let rig = limited(Limits {
        stall_timeout: BRIEF,
        ..Limits::default()
    })
    .await;
    assert_eq!(
        exchange(rig.address, "GET /hang HTTP/1.1\r\nhost: a\r\n\r\n").await,
        ""
    );
    eventually(async || rig.proxy.health(&upstream_id("app"))[0].in_flight == 0).await;
}

#[tokio::test]
async fn connections_past_the_limit_are_closed_at_once() {
    let rig = limited(Limits {
        max_connections: 1,
        ..Limits::default()
    })
    .await;
    let mut first = Client::http1(connect(rig.address).await).await;
    assert_eq!(first.get("/").await.status, 404);
    assert_eq!(exchange(rig.address, "").await, "");
    drop(first);
    eventually(async || {
        rig.errors("connection_limit") == 1 && rig.metric("proxy_open_connections") == 0
    })
    .await;
    assert_eq!(rig.get("/").await.status, 404);
}

#[tokio::test]
async fn the_limit_on_streams_is_announced() {
    let rig = limited(Limits {
        max_streams: 7,
        ..Limits::default()
    })
    .await;
    let (sender, connection) = h2::client::handshake(connect(rig.address).await)
        .await
        .unwrap();
    tokio::spawn(connection);
    eventually(async || sender.current_max_send_streams() == 7).await;
}

#[tokio::test]
async fn a_client_that_resets_streams_in_a_flood_is_sent_away() {
    let rig = limited(Limits::default()).await;
    let frame = |kind: u8, flags: u8, stream: u32, payload: &[u8]| {
        [
            &[0, 0, payload.len() as u8, kind, flags][..],
            &stream.to_be_bytes(),
            payload,
        ]
        .concat()
    };
    let mut flood = [
        &b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..],
        &frame(4, 0, 0, &[]),
    ]
    .concat();
    for stream in (1..2000).step_by(2) {
        // HEADERS for `GET http://a/`, and RST_STREAM.
        flood.extend(
            [
                frame(1, 5, stream, b"\x82\x86\x84\x01\x01a"),
                frame(3, 0, stream, &[0, 0, 0, 8]),
            ]
            .concat(),
        );
    }
    let answer = exchange(rig.address, flood).await;
    assert!(answer.contains("too_many_resets"), "{answer:?}");
    assert_eq!(rig.get("/").await.status, 404);
}

#[tokio::test]
async fn a_backend_that_accepts_or_reads_nothing_costs_only_its_timeout() {
    // The kernel drops what arrives at a full backlog.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let full_up = socket.listen(0).unwrap();
    let _queued = connect(full_up.local_addr().unwrap()).await;
    let deaf = tcp_server(async |_stream| std::future::pending().await).await;

    for (address, timeouts, reason) in [
        (
            full_up.local_addr().unwrap(),
            IoTimeouts {
                connect: Some(BRIEF),
                ..Default::default()
            },
            "connect_timeout",
        ),
        (
            deaf,
            IoTimeouts {
                write: Some(BRIEF),
                ..Default::default()
            },
            "backend_timeout",
        ),
    ] {
        let options = Some(Box::new(UpstreamOptions {
            timeouts,
            ..Default::default()
        }));
        let rig = Rig::serving(
            rule("/", "app"),
            Upstream {
                options,
                ..upstream([address])
            },
        )
        .await;
        let mut client = Client::http2(connect(rig.address).await).await;
        let response = client
            .open(post("/", full(vec![0; 64 << 20])))
            .await
            .unwrap();
        assert_eq!((response.status().as_u16(), rig.errors(reason)), (504, 1));
    }
}

#[tokio::test]
async fn an_http2_client_that_grants_no_window_is_cut_off() {
    let mut rig = Rig::with(|options| options.limits.idle_timeout = BRIEF);
    rig.route(route("app", [rule("/", "app")]));
    rig.upstream("app", upstream([endless().await]))
        .apply()
        .await;
    let mut client = Client::http2(connect(rig.address).await).await;
    let _unread = client.open(request("GET", "/", &[])).await.unwrap();
    eventually(async || rig.proxy.health(&upstream_id("app"))[0].in_flight == 0).await;
    assert_eq!(rig.errors("client_timeout"), 1);
}

#[tokio::test]
async fn a_request_timeout_ends_a_body_that_is_always_ready() {
    let limited = with_policy(rule("/", "app"), |policy| {
        policy.timeouts.request = Some(BRIEF)
    });
    let rig = Rig::serving(limited, upstream([endless().await])).await;
    let mut client = Client::http1(connect(rig.address).await).await;
    let mut body = client
        .open(request("GET", "/", &[]))
        .await
        .unwrap()
        .into_body();
    // Slower than the backend, so that the proxy never has to wait for that.
    while soon(body.frame()).await.is_some_and(|frame| frame.is_ok()) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert_eq!(rig.errors("request_timeout"), 1);
}

#[tokio::test]
async fn a_hung_service_leaves_sockets_for_the_others_and_gives_its_own_back() {
    let mut rig = Rig::with(|options| options.limits.max_descriptors = 41);
    let hangs = Server::start(|_| std::future::pending()).await;
    rig.route(route("app", [rule("/hang", "hangs"), rule("/", "well")]));
    rig.upstream("hangs", upstream([hangs.address]));
    rig.upstream("well", upstream([Server::echo().await.address]))
        .apply()
        .await;
    let flood = async || {
        let Client::Http2(sender) = Client::http2(connect(rig.address).await).await else {
            unreachable!()
        };
        let mut requests = tokio::task::JoinSet::new();
        for _ in 0..100 {
            let mut client = Client::Http2(sender.clone());
            requests.spawn(async move { client.get("/hang").await.status });
        }
        // The client takes one descriptor, and the Service three quarters of the rest.
        for _ in 0..70 {
            assert_eq!(soon(requests.join_next()).await.unwrap().unwrap(), 503);
        }
        requests
    };
    drop(flood().await);
    eventually(async || {
        rig.metric("proxy_open_connections") == 0
            && rig.proxy.health(&upstream_id("hangs"))[0].in_flight == 0
    })
    .await;
    let _held = flood().await;
    assert_eq!(rig.errors("upstream_limit"), 140);
    assert_eq!(rig.get("/").await.status, 200);
}

#[tokio::test]
async fn retries_of_a_service_that_drops_every_request_run_out() {
    let drops = async || tcp_server(async |mut stream| drop(read_head(&mut stream).await)).await;
    let rig = Rig::serving(
        rule("/", "app"),
        upstream([drops().await, drops().await, drops().await]),
    )
    .await;
    let mut client = Client::http1(connect(rig.address).await).await;
    for _ in 0..3000 {
        assert_eq!(client.get("/").await.status, 502);
        if rig.metric("proxy_retries_denied_total") > 0 {
            assert!(rig.metric("proxy_retries_total") >= 1000);
            return;
        }
    }
    panic!("no retry was denied");
}
