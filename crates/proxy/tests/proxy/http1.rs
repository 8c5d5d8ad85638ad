//! What an HTTP/1 client gets on the wire, and when its connection ends.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

const LAST: &str = "GET /last HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n";

/// Only `/app` has a route, whose backend gives every request this answer.
async fn answering(answer: &'static str) -> Rig {
    let backend = tcp_server(move |mut stream| async move {
        while read_head(&mut stream).await.is_some() {
            stream.write_all(answer.as_bytes()).await.unwrap();
        }
    });
    Rig::serving(rule("/app", "app"), upstream([backend.await])).await
}

async fn echoing() -> Rig {
    Rig::serving(
        rule("/app", "app"),
        upstream([Server::echo().await.address]),
    )
    .await
}

/// Its backend answers only once it has all of a body.
async fn reading_bodies() -> Rig {
    let backend = Server::start(|request| async move {
        let _ = http_body_util::BodyExt::collect(request.into_body()).await;
        status(200)
    });
    Rig::serving(rule("/app", "app"), upstream([backend.await.address])).await
}

fn statuses(answer: &str) -> Vec<&str> {
    let responses = answer.split("HTTP/1.").skip(1);
    let statuses = responses.filter_map(|rest| rest.get(2..5));
    statuses.filter(|it| it.parse::<u16>().is_ok()).collect()
}

#[tokio::test]
async fn a_response_is_framed_for_the_version_and_method_of_its_request() {
    const SIZED: &str = "HTTP/1.1 200 OK\r\nServer: s\r\nDate: d\r\nContent-Length: 2\r\n\r\nab";
    const CHUNKED: &str = "HTTP/1.1 200 OK\r\nserver: s\r\ndate: d\r\ntrailer: sum\r\ntransfer-encoding: chunked\r\n\r\n\
                           2\r\nab\r\n0\r\nsum: 1\r\nstray: 2\r\n\r\n";
    const UNMODIFIED: &str =
        "HTTP/1.1 304 Not Modified\r\nserver: s\r\ndate: d\r\ncontent-length: 2\r\n\r\n";
    let chunks = "trailer: sum\r\ntransfer-encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n";
    for (backend, request, version_and_status, rest, goes_on) in [
        (
            SIZED,
            "GET /app HTTP/1.1",
            "1.1 200 OK",
            "content-length: 2\r\n\r\nab",
            true,
        ),
        (
            SIZED,
            "HEAD /app HTTP/1.1",
            "1.1 200 OK",
            "content-length: 2\r\n\r\n",
            true,
        ),
        (
            SIZED,
            "GET /app HTTP/1.1\r\nconnection: close",
            "1.1 200 OK",
            "content-length: 2\r\nconnection: close\r\n\r\nab",
            false,
        ),
        (
            SIZED,
            "GET /app HTTP/1.0",
            "1.0 200 OK",
            "content-length: 2\r\n\r\nab",
            false,
        ),
        (
            SIZED,
            "GET /app HTTP/1.0\r\nconnection: Keep-Alive",
            "1.0 200 OK",
            "content-length: 2\r\nconnection: keep-alive\r\n\r\nab",
            true,
        ),
        (
            CHUNKED,
            "GET /app HTTP/1.0\r\nconnection: keep-alive",
            "1.0 200 OK",
            "\r\nab",
            false,
        ),
        (
            CHUNKED,
            "GET /app HTTP/1.1",
            "1.1 200 OK",
            &format!("{chunks}\r\n"),
            true,
        ),
        (
            CHUNKED,
            "GET /app HTTP/1.1\r\nte: trailers",
            "1.1 200 OK",
            &format!("{chunks}sum: 1\r\n\r\n"),
            true,
        ),
        (CHUNKED, "HEAD /app HTTP/1.1", "1.1 200 OK", "\r\n", true),
        (
            UNMODIFIED,
            "GET /app HTTP/1.1",
            "1.1 304 Not Modified",
            "\r\n",
            true,
        ),
    ] {
        let rig = answering(backend).await;
        let answer = exchange(rig.address, format!("{request}\r\nhost: a\r\n\r\n{LAST}")).await;
        let (first, second) = answer.split_once("HTTP/1.1 404").unwrap_or((&answer, ""));
        let expected = format!("HTTP/{version_and_status}\r\nserver: s\r\ndate: d\r\n{rest}");
        assert_eq!(
            (first, !second.is_empty()),
            (&*expected, goes_on),
            "{request:?}"
        );
    }
}

#[tokio::test]
async fn a_response_gets_a_date_if_it_has_none() {
    let rig = answering("HTTP/1.1 204 No Content\r\n\r\n").await;
    let http1 = Client::http1(connect(rig.address).await).await;
    let http2 = Client::http2(connect(rig.address).await).await;
    for mut client in [http1, http2] {
        let reply = client.get("/app").await;
        assert!(httpdate::parse_http_date(reply.header("date").unwrap()).is_ok());
    }
}

#[tokio::test]
async fn a_client_is_told_to_continue_only_once_its_body_is_wanted() {
    let rig = echoing().await;
    let head = |path| {
        format!(
            "POST {path} HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncontent-length: 4\r\n\r\n"
        )
    };
    let mut stream = connect(rig.address).await;
    stream.write_all(head("/app").as_bytes()).await.unwrap();
    let interim = soon(read_head(&mut stream)).await.unwrap();
    assert_eq!(interim, "HTTP/1.1 100 Continue\r\n\r\n");
    stream
        .write_all(format!("body{LAST}").as_bytes())
        .await
        .unwrap();
    let answer = read_to_close(stream).await;
    assert_eq!(statuses(&answer), ["200", "404"]);
    assert!(answer.contains("body"), "{answer}");

    let refused = exchange(rig.address, head("/other")).await;
    assert_eq!(statuses(&refused), ["404"]);
    assert!(refused.contains("connection: close\r\n"), "{refused}");
}

#[tokio::test]
async fn an_unwanted_body_is_never_taken_for_a_request() {
    let rig = echoing().await;
    let inner = "GET /app HTTP/1.1\r\nhost: a\r\n\r\n";
    let length = inner.len();
    for (rest, expected) in [
        (
            format!("content-length: {length}\r\n\r\n{inner}"),
            &["404", "404"][..],
        ),
        (
            format!("transfer-encoding: chunked\r\n\r\n{length:x}\r\n{inner}\r\n0\r\n\r\n"),
            &["404", "404"],
        ),
        (format!("content-length: 9999\r\n\r\n{inner}"), &["404"]),
        (
            format!("transfer-encoding: chunked\r\n\r\n{inner}"),
            &["404"],
        ),
    ] {
        let sent = format!("POST /other HTTP/1.1\r\nhost: a\r\n{rest}{LAST}");
        assert_eq!(
            statuses(&exchange(rig.address, sent).await),
            expected,
            "{rest:?}"
        );
    }
}

#[tokio::test]
async fn framing_that_readers_disagree_on_ends_the_connection() {
    let rig = reading_bodies().await;
    for rest in [
        "content-length: 1\r\ncontent-length: 2\r\n\r\nab",
        "content-length: 2, 2\r\n\r\nab",
        "content-length: +2\r\n\r\nab",
        "content-length : 2\r\n\r\nab",
        "x: y\r\n content-length: 2\r\n\r\nab",
        "x: y\rcontent-length: 2\r\n\r\nab",
        "transfer-encoding: chunked, identity\r\n\r\n0\r\n\r\n",
        "transfer-encoding: chunked\r\n\r\n2\nab\r\n0\r\n\r\n",
        "transfer-encoding: chunked\r\n\r\n2;x\nyz\r\nab\r\n0\r\n\r\n",
        "transfer-encoding: chunked\r\n\r\n2\r\nab\n0\r\n\r\n",
        "transfer-encoding: chunked\r\n\r\n0x2\r\nab\r\n0\r\n\r\n",
        "transfer-encoding: chunked\r\n\r\n0\r\n\n",
    ] {
        let sent = format!("POST /app HTTP/1.1\r\nhost: a\r\n{rest}{LAST}");
        assert_eq!(
            statuses(&exchange(rig.address, sent).await),
            ["400"],
            "{rest:?}"
        );
    }
}

#[tokio::test]
async fn an_empty_line_after_a_request_starts_no_other() {
    let mut rig = Rig::with(|options| options.limits.header_timeout = Duration::from_millis(100));
    rig.route(route("app", [rule("/app", "app")])).apply().await;
    let mut stream = connect(rig.address).await;
    let request = b"POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 2\r\n\r\nab\r\n";
    stream.write_all(request).await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    stream.write_all(LAST.as_bytes()).await.unwrap();
    assert_eq!(statuses(&read_to_close(stream).await), ["404", "404"]);
}

#[tokio::test]
async fn a_client_that_leaves_after_its_upload_frees_the_backend() {
    let (backend, mut heads) = unanswering().await;
    let rig = Rig::serving(rule("/", "app"), upstream([backend])).await;
    let mut stream = connect(rig.address).await;
    let head = b"POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 2\r\n\r\n";
    stream.write_all(head).await.unwrap();
    soon(heads.recv()).await.unwrap();
    stream.write_all(b"ab").await.unwrap();
    stream.shutdown().await.unwrap();
    assert_eq!(soon(stream.read(&mut [0])).await.unwrap(), 0);
    eventually(async || rig.proxy.health(&upstream_id("app"))[0].in_flight == 0).await;
}

#[tokio::test]
async fn chunk_extensions_are_limited_across_a_body() {
    let rig = reading_bodies().await;
    for (extension, expected) in [(0, &["200", "404"][..]), (100, &["400"])] {
        let chunks = format!("1;{}\r\na\r\n", "x".repeat(extension)).repeat(1000);
        let sent = format!(
            "POST /app HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n{chunks}0\r\n\r\n{LAST}"
        );
        assert_eq!(statuses(&exchange(rig.address, sent).await), expected);
    }
}

#[tokio::test]
async fn a_timeout_ends_both_sides_of_an_upload_that_an_http2_backend_has_answered_early() {
    let (ended, mut ends) = tokio::sync::mpsc::unbounded_channel();
    let backend = Server::start(move |request| {
        let ended = ended.clone();
        async move {
            let (frames, body) = channel();
            tokio::spawn(async move {
                let upload = http_body_util::BodyExt::collect(request.into_body()).await;
                ended.send(upload.is_err()).unwrap();
                drop(frames);
            });
            http::Response::new(body)
        }
    });
    let limited = with_policy(rule("/", "app"), |policy| {
        policy.timeouts.request = Some(Duration::from_millis(500));
    });
    let upstream = Upstream {
        protocol: Some(BackendProtocol::Http2),
        ..upstream([backend.await.address])
    };
    let rig = Rig::serving(limited, upstream).await;
    let sent = "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\nsome";
    assert_eq!(statuses(&exchange(rig.address, sent).await), ["200"]);
    assert_eq!(soon(ends.recv()).await, Some(true));
}
