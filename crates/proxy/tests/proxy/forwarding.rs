//! What reaches the backend, what comes back, and what the proxy answers itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::SinkExt;
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

#[tokio::test]
async fn a_request_is_cleaned_and_forwarded_over_one_pooled_connection() {
    let server = Server::echo().await;
    let rig = Rig::serving(rule("/api", "app"), upstream([server.address])).await;
    let mut client = Client::http1(connect(rig.address).await).await;
    let headers = [
        ("host", "App.Test:8080"),
        ("connection", "x-private, x-forwarded-for"),
        ("x-private", "1"),
        ("keep-alive", "5"),
        ("x-forwarded-for", "192.0.2.1"),
        ("x_forwarded_for", "192.0.2.1"),
        ("x-forwarded-proto", "https"),
        (
            "traceparent",
            "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
        ),
    ];
    let reply = client
        .send(request("GET", "/x/%2e%2e//api/a%2Fb?q=%20/../", &headers))
        .await;
    assert_eq!(
        (reply.status, reply.header("server")),
        (200, Some("tombolo"))
    );
    let mut lines: Vec<_> = reply.body.trim().lines().collect();
    lines.sort();
    let expected = [
        "GET /api/a%2Fb?q=%20/../ HTTP/1.1",
        "host: App.Test:8080",
        "traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
        "x-forwarded-for: 127.0.0.1",
        "x-forwarded-host: App.Test:8080",
        "x-forwarded-port: 8080",
        "x-forwarded-proto: http",
    ];
    assert_eq!(lines, expected);

    // The pause lets the connection go idle, and give up its buffers.
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert!(
        client
            .send(post("/api", full("payload")))
            .await
            .body
            .ends_with("\n\npayload")
    );
    assert_eq!(server.connections(), 1);
    eventually(async || {
        rig.metric(r#"proxy_requests_total{gateway="Gateway ns/gateway",code="2xx"}"#) == 2
    })
    .await;
}

#[tokio::test]
async fn a_trusted_proxy_names_the_client() {
    let server = Server::echo().await;
    let mut rig =
        Rig::with(|options| options.trusted_proxies = vec!["127.0.0.0/8".parse().unwrap()]);
    let guarded = with_policy(rule("/", "app"), |policy| {
        policy.guards.sources = Some(
            Sources {
                allow: Some(vec!["192.0.2.0/24".parse().unwrap()]),
                deny: vec!["192.0.2.9/32".parse().unwrap()],
            }
            .into(),
        );
        policy.guards.plain_http = Some(PlainHttp::Redirect(308));
    });
    rig.route(route("app", [guarded]));
    rig.upstream("app", upstream([server.address]))
        .apply()
        .await;
    let via = async |hops| {
        rig.send(request(
            "GET",
            "/",
            &[("x-forwarded-for", hops), ("x-forwarded-proto", "https")],
        ))
        .await
    };

    let reply = via("192.0.2.1, 127.0.0.9").await;
    assert_eq!(
        reply.echoed("x-forwarded-for"),
        ["192.0.2.1, 127.0.0.9, 127.0.0.1"]
    );
    assert_eq!(reply.echoed("x-forwarded-proto"), ["https"]);
    assert_eq!(via("192.0.2.1, 198.51.100.1").await.status, 403);
    assert_eq!(via("192.0.2.9").await.status, 403);
}

#[tokio::test]
async fn the_proxy_protocol_names_the_client() {
    let server = Server::echo().await;
    let mut rig = Rig::with(|options| options.proxy_protocol = true);
    rig.route(route("app", [rule("/", "app")]))
        .upstream("app", upstream([server.address]))
        .apply()
        .await;
    let request = "GET / HTTP/1.0\r\n\r\n";
    let answer = exchange(
        rig.address,
        format!("PROXY TCP4 192.0.2.1 192.0.2.2 1000 80\r\n{request}"),
    )
    .await;
    assert!(answer.contains("x-forwarded-for: 192.0.2.1\n"), "{answer}");
    assert_eq!(exchange(rig.address, request).await, "");
    eventually(async || rig.errors("bad_proxy_header") == 1).await;
}

#[tokio::test]
async fn each_failure_has_its_status_and_reason() {
    let hangs = Server::start(|_| std::future::pending()).await;
    let answering = |answer: &'static str| {
        tcp_server(move |mut stream| async move {
            read_head(&mut stream).await;
            stream.write_all(answer.as_bytes()).await.unwrap();
        })
    };
    let brief = Some(Duration::from_millis(50));
    let options = UpstreamOptions {
        timeouts: IoTimeouts {
            read: brief,
            ..IoTimeouts::default()
        },
        ..Default::default()
    };
    let mut rig = Rig::new();
    rig.route(route(
        "app",
        [
            Rule {
                backends: vec![Backend {
                    upstream: None,
                    ..backend("", 1)
                }],
                ..rule("/unresolved", "")
            },
            Rule {
                backends: vec![backend("hangs", 0)],
                ..rule("/weightless", "")
            },
            Rule {
                failure: Some("plugin".into()),
                ..rule("/closed", "hangs")
            },
            with_policy(rule("/request", "hangs"), |it| it.timeouts.request = brief),
            with_policy(rule("/try", "hangs"), |it| it.timeouts.attempt = brief),
        ],
    ));
    for (name, upstream) in [
        ("hangs", upstream([hangs.address])),
        ("empty", upstream([])),
        ("refused", upstream([free_address()])),
        ("garbled", upstream([answering("what?\r\n\r\n").await])),
        (
            "switches",
            upstream([answering("HTTP/1.1 101 OK\r\nupgrade: x\r\n\r\n").await]),
        ),
        ("silent", upstream([answering("").await])),
        (
            "guarded",
            Upstream {
                failure: Some("policy".into()),
                ..upstream([hangs.address])
            },
        ),
        (
            "read",
            Upstream {
                options: Some(Box::new(options)),
                ..upstream([hangs.address])
            },
        ),
    ] {
        rig.route(route(name, [rule(&format!("/{name}"), name)]))
            .upstream(name, upstream);
    }
    rig.apply().await;

    for (path, status, reason) in [
        ("/a/..%2fb", 400, "bad_path"),
        ("/other", 404, "no_route"),
        ("/unresolved", 500, "invalid_backend"),
        ("/weightless", 500, "invalid_backend"),
        ("/closed", 500, "failed_closed"),
        ("/guarded", 500, "failed_closed"),
        ("/refused", 502, "connect_failed"),
        ("/garbled", 502, "bad_response"),
        ("/switches", 502, "bad_response"),
        ("/silent", 502, "backend_reset"),
        ("/empty", 503, "no_endpoints"),
        ("/request", 504, "request_timeout"),
        ("/try", 504, "backend_timeout"),
        ("/read", 504, "backend_timeout"),
    ] {
        let before = rig.errors(reason);
        let reply = rig.get(path).await;
        assert_eq!(
            (reply.status, rig.errors(reason)),
            (status, before + 1),
            "{path}: {reply:?}"
        );
        assert!(
            reply.body.contains(reason) && reply.header("x-request-id").is_some(),
            "{path}: {reply:?}"
        );
    }
}

#[tokio::test]
async fn a_timeout_cuts_a_body_that_stalls() {
    let stalls = tcp_server(|mut stream| async move {
        read_head(&mut stream).await;
        stream
            .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\npart")
            .await
            .unwrap();
        read_to_close(stream).await;
    });
    let limited = with_policy(rule("/", "app"), |policy| {
        policy.timeouts.request = Some(Duration::from_millis(500))
    });
    let rig = Rig::serving(limited, upstream([stalls.await])).await;
    exchange(
        rig.address,
        "GET / HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n",
    )
    .await;
    assert_eq!(rig.errors("request_timeout"), 1);
}

#[tokio::test]
async fn ambiguous_requests_are_refused() {
    let server = Server::echo().await;
    let rig = Rig::serving(rule("/", "app"), upstream([server.address])).await;
    for headers in [
        "host: a\r\ncontent-length: 5\r\ntransfer-encoding: chunked",
        "host: a\r\ntransfer-encoding: chunked\r\nContent-Length: 5",
        "host: a\r\ntransfer-encoding: gzip, chunked",
        "host: a\r\ncontent-length: 5\r\ncontent-length: 6",
        "host: a\r\nhost: b\r\nconnection: close",
        "host: a/b\r\nconnection: close",
        "connection: close",
    ] {
        let answer = exchange(
            rig.address,
            format!("POST / HTTP/1.1\r\n{headers}\r\n\r\n0\r\n\r\n"),
        )
        .await;
        assert!(answer.starts_with("HTTP/1.1 400"), "{headers}: {answer}");
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn a_target_that_is_no_path_reaches_no_backend() {
    let server = Server::echo().await;
    let rig = Rig::serving(rule("/", "app"), upstream([server.address])).await;
    for (line, status) in [("OPTIONS *", 200), ("GET *", 400), ("CONNECT a:80", 405)] {
        let answer = exchange(
            rig.address,
            format!("{line} HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n"),
        )
        .await;
        assert!(
            answer.starts_with(&format!("HTTP/1.1 {status}")),
            "{line}: {answer}"
        );
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn pipelined_requests_and_a_get_with_a_body_keep_their_framing() {
    let rig = Rig::serving(rule("/", "app"), upstream([Server::echo().await.address])).await;
    let first =
        "GET /1 HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n";
    let answer = exchange(
        rig.address,
        format!("{first}GET http://b/2 HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n"),
    )
    .await;
    assert!(
        answer.contains("\n\nbodyHTTP/1.1 200") && answer.contains("GET /2 HTTP/1.1\nhost: b\n"),
        "{answer}"
    );
}

#[tokio::test]
async fn http2_is_translated_both_ways() {
    let server = Server::echo().await;
    let mut rig = Rig::new();
    rig.route(route("app", [rule("/one", "one"), rule("/two", "two")]))
        .upstream("one", upstream([server.address]));
    rig.upstream(
        "two",
        Upstream {
            protocol: Some(BackendProtocol::Http2),
            ..upstream([server.address])
        },
    )
    .apply()
    .await;

    let mut client = Client::http2(connect(rig.address).await).await;
    let reply = client
        .send(request(
            "GET",
            "/one",
            &[("cookie", "a=1"), ("cookie", "b=2")],
        ))
        .await;
    assert!(reply.body.starts_with("GET /one HTTP/1.1\n"), "{reply:?}");
    assert_eq!(
        (reply.echoed("cookie"), reply.echoed("host")),
        (vec!["a=1; b=2"], vec!["app.test"])
    );
    assert!(
        rig.get("/two?a")
            .await
            .body
            .starts_with("GET http://app.test/two?a HTTP/2.0\n")
    );
}

#[tokio::test]
async fn grpc_streams_both_ways_with_trailers_and_gets_local_errors_as_statuses() {
    let server = Server::start(async |request: Request<Incoming>| {
        assert_eq!(request.headers()["te"], "trailers");
        Response::new(
            request
                .into_body()
                .map_err(|error| panic!("{error}"))
                .boxed(),
        )
    });
    let mut rig = Rig::new();
    let rules = [
        rule("/Echo", "app"),
        Rule {
            backends: Vec::new(),
            ..rule("/Broken", "")
        },
    ];
    rig.route(Route {
        origin: Origin::new(OriginKind::GrpcRoute, "ns", "app"),
        ..route("app", rules)
    });
    rig.upstream("app", upstream([server.await.address]))
        .apply()
        .await;
    let mut client = Client::http2(connect(rig.address).await).await;
    let call = |path| {
        request(
            "POST",
            path,
            &[("content-type", "application/grpc"), ("te", "trailers")],
        )
    };

    let (mut frames, body) = channel();
    let mut answers = client
        .open(call("/Echo/Chat").map(|_| body))
        .await
        .unwrap()
        .into_body();
    let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
    frames.send(Frame::data("ping".into())).await.unwrap();
    assert_eq!(
        soon(answers.frame())
            .await
            .unwrap()
            .unwrap()
            .into_data()
            .unwrap(),
        "ping"
    );
    frames
        .send(Frame::trailers(trailers.clone()))
        .await
        .unwrap();
    assert_eq!(
        soon(answers.collect()).await.unwrap().trailers(),
        Some(&trailers)
    );

    for (path, code) in [("/Missing/Call", "12"), ("/Broken/Call", "14")] {
        let reply = client.send(call(path)).await;
        assert_eq!(
            (reply.status, reply.header("grpc-status")),
            (200, Some(code))
        );
    }
}

#[tokio::test]
async fn http1_trailers_come_through() {
    let server = tcp_server(|mut stream| async move {
        read_head(&mut stream).await;
        let answer = "HTTP/1.1 200 OK\r\ntrailer: sum\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n0\r\nsum: 7\r\n\r\n";
        stream.write_all(answer.as_bytes()).await.unwrap();
    });
    let rig = Rig::serving(rule("/", "app"), upstream([server.await])).await;
    assert_eq!(
        rig.send(request("GET", "/", &[("te", "trailers")]))
            .await
            .trailers["sum"],
        "7"
    );
}

#[tokio::test]
async fn an_upgrade_becomes_a_tunnel_unless_it_is_to_h2c() {
    let server = tcp_server(|mut stream| async move {
        if !read_head(&mut stream).await.unwrap().contains("upgrade: ") {
            return stream.write_all(b"HTTP/1.1 204 OK\r\n\r\n").await.unwrap();
        }
        stream
            .write_all(
                b"HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\nhello ",
            )
            .await
            .unwrap();
        let (mut reader, mut writer) = stream.split();
        tokio::io::copy(&mut reader, &mut writer).await.unwrap();
    });
    let rig = Rig::serving(rule("/", "app"), upstream([server.await])).await;
    let upgrade =
        |to| format!("GET / HTTP/1.1\r\nhost: a\r\nconnection: Upgrade\r\nupgrade: {to}\r\n\r\n");

    let mut stream = connect(rig.address).await;
    stream
        .write_all(upgrade("websocket").as_bytes())
        .await
        .unwrap();
    let head = soon(read_head(&mut stream)).await.unwrap();
    assert!(
        head.starts_with("HTTP/1.1 101") && head.contains("upgrade: websocket"),
        "{head}"
    );
    stream.write_all(b"again").await.unwrap();
    stream.shutdown().await.unwrap();
    assert_eq!(read_to_close(stream).await, "hello again");

    let mut stream = connect(rig.address).await;
    stream.write_all(upgrade("h2c").as_bytes()).await.unwrap();
    assert!(
        soon(read_head(&mut stream))
            .await
            .unwrap()
            .starts_with("HTTP/1.1 204")
    );
}

#[tokio::test]
async fn a_client_that_stops_reading_stops_the_backend_and_loses_nothing() {
    const CHUNKS: usize = 2048;
    static CHUNK: [u8; 65_536] = [b'x'; 65_536];
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = sent.clone();
    let server = Server::start(move |_| {
        let (mut frames, body) = channel();
        let sent = counter.clone();
        tokio::spawn(async move {
            while sent.fetch_add(1, Ordering::Relaxed) < CHUNKS {
                frames
                    .send(Frame::data(Bytes::from_static(&CHUNK)))
                    .await
                    .unwrap();
            }
        });
        async { Response::new(body) }
    });
    let rig = Rig::serving(rule("/", "app"), upstream([server.await.address])).await;
    let mut stream = connect(rig.address).await;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
    soon(read_head(&mut stream)).await.unwrap();
    eventually(async || {
        let before = sent.load(Ordering::Relaxed);
        tokio::time::sleep(Duration::from_millis(300)).await;
        sent.load(Ordering::Relaxed) == before
    })
    .await;
    assert!(sent.load(Ordering::Relaxed) < CHUNKS / 2);

    let mut buffer = vec![0; CHUNK.len()];
    let mut received = 0;
    while let length @ 1.. = soon(stream.read(&mut buffer)).await.unwrap() {
        received += length;
    }
    assert_eq!(received, CHUNKS * CHUNK.len());
}

#[tokio::test]
async fn an_external_name_is_resolved() {
    let server = Server::echo().await;
    let id = UpstreamId {
        port: server.address.port(),
        ..upstream_id("outside")
    };
    let mut rig = Rig::new();
    rig.model.upstreams.insert(
        id.clone(),
        Arc::new(Upstream {
            external_name: Some("localhost".into()),
            ..upstream([])
        }),
    );
    let backends = vec![Backend {
        upstream: Some(id),
        ..backend("", 1)
    }];
    rig.route(route(
        "app",
        [Rule {
            backends,
            ..rule("/", "")
        }],
    ))
    .apply()
    .await;
    eventually(async || rig.get("/").await.status == 200).await;
}

#[tokio::test]
async fn a_client_cannot_speak_for_the_proxy_in_either_spelling() {
    let rig = Rig::serving(rule("/", "app"), upstream([Server::echo().await.address])).await;
    for (name, passes) in [
        ("proxy", false),
        ("x-scheme", false),
        ("x-original-forwarded-for", false),
        ("x-forwarded-ssl", false),
        ("x-real-ip", false),
        ("ssl-client-subject-dn", false),
        ("api-key", true),
        ("x-scheme-version", true),
    ] {
        for spelling in [name.to_owned(), name.replace('-', "_")] {
            let reply = rig
                .send(request("GET", "/", &[(&spelling, "forged")]))
                .await;
            assert_eq!(reply.body.contains("forged"), passes, "{spelling}");
        }
    }
}

#[tokio::test]
async fn a_path_that_a_backend_would_read_as_a_guarded_one_gets_400() {
    let closed = Rule {
        failure: Some("plugin".into()),
        ..rule("/admin", "app")
    };
    let mut rig = Rig::new();
    rig.route(route("open", [rule("/", "app")]))
        .route(route("closed", [closed]));
    rig.upstream("app", upstream([Server::echo().await.address]))
        .apply()
        .await;
    assert_eq!(rig.get("/admin%2Fx").await.status, 400);
    assert_eq!(rig.get("/files%2Fx").await.target(), "/files%2Fx");
    rig.route(route("closed", [rule("/admin", "app")]))
        .apply()
        .await;
    assert_eq!(rig.get("/admin%2Fx").await.status, 200);
}
