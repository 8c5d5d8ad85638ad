//! Where messages to and from an HTTP/1 backend end, and when its connection is used again.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures::SinkExt;
use http_body::Frame;
use http_body_util::BodyExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;

use crate::support::*;

/// A backend that gives every request this answer, and then closes if it ends in `<close>`. It
/// counts connections.
async fn answering(answer: &str) -> (Rig, Arc<AtomicUsize>) {
    let closes = answer.ends_with("<close>");
    let answer = Bytes::from(answer.replace("<close>", ""));
    let connections = Arc::new(AtomicUsize::new(0));
    let counted = connections.clone();
    let server = tcp_server(move |mut stream| {
        counted.fetch_add(1, Relaxed);
        let answer = answer.clone();
        async move {
            while read_head(&mut stream).await.is_some()
                && stream.write_all(&answer).await.is_ok()
                && !closes
            {}
        }
    });
    (serving(server.await).await, connections)
}

/// A backend that sends `greeting` after the head, and reports all that it has got once that ends
/// in `end` or is cut.
async fn recording(
    greeting: &'static str,
    end: &'static str,
) -> (Rig, mpsc::UnboundedReceiver<String>) {
    let (report, reports) = mpsc::unbounded_channel();
    let server = tcp_server(move |mut stream| {
        let report = report.clone();
        async move {
            let mut text = read_head(&mut stream).await.unwrap_or_default();
            let _ = stream.write_all(greeting.as_bytes()).await;
            while !text.ends_with(end)
                && let Ok(byte) = stream.read_u8().await
            {
                text.push(byte.into());
            }
            report.send(text).unwrap();
        }
    });
    (serving(server.await).await, reports)
}

async fn serving(backend: SocketAddr) -> Rig {
    Rig::serving(rule("/", "app"), upstream([backend])).await
}

#[tokio::test]
async fn a_connection_is_used_again_only_if_its_response_had_a_clear_end() {
    for (method, answer, body, expected) in [
        (
            "GET",
            "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nab",
            "ab",
            1,
        ),
        (
            "GET",
            "HTTP/1.1 200 OK\ncontent-length: 2\ncontent-length: 2\nempty:\n\nab",
            "ab",
            1,
        ),
        (
            "GET",
            "HTTP/1.1 200 OK\r\ntransfer-encoding: Chunked\r\n\r\n1;x=y\r\na\r\n01\r\nb\r\n0\r\n\r\n",
            "ab",
            1,
        ),
        (
            "GET",
            "HTTP/1.1 103 Hints\r\nlink: x\r\n\r\nHTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n",
            "",
            1,
        ),
        ("GET", "HTTP/1.1 204 No Content\r\n\r\n", "", 1),
        (
            "GET",
            "HTTP/1.1 304 Not Modified\r\ncontent-length: 9\r\n\r\n",
            "",
            1,
        ),
        (
            "HEAD",
            "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n",
            "",
            1,
        ),
        (
            "GET",
            "HTTP/1.0 200 OK\r\nconnection: Keep-Alive\r\ncontent-length: 2\r\n\r\nab",
            "ab",
            1,
        ),
        (
            "GET",
            "HTTP/1.0 200 OK\r\ncontent-length: 2\r\n\r\nab",
            "ab",
            2,
        ),
        (
            "GET",
            "HTTP/1.1 200 OK\r\nconnection: x, close\r\ncontent-length: 2\r\n\r\nab",
            "ab",
            2,
        ),
        ("GET", "HTTP/1.1 200 OK\r\n\r\nab<close>", "ab", 2),
        (
            "GET",
            "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nabHTTP/1.1 500 Stray\r\n\r\n",
            "ab",
            2,
        ),
        (
            "HEAD",
            "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nab",
            "",
            2,
        ),
        (
            "GET",
            "HTTP/1.1 200 OK\r\ncontent-length: 1\r\ntransfer-encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n",
            "ab",
            2,
        ),
    ] {
        let (rig, connections) = answering(answer).await;
        let mut client = Client::http1(connect(rig.address).await).await;
        for _ in 0..2 {
            let reply = client.send(request(method, "/", &[])).await;
            assert!(
                reply.status < 400 && reply.body == body,
                "{answer:?}: {reply:?}"
            );
        }
        assert_eq!(connections.load(Relaxed), expected, "{answer:?}");
    }
}

#[tokio::test]
async fn a_head_that_is_unclear_or_too_large_gets_502() {
    for fields in [
        "content-length: 1\r\ncontent-length: 2\r\n\r\nab",
        "content-length: +2\r\n\r\nab",
        "content-length: 99999999999999999999\r\n\r\n",
        "content-length: 9223372036854775808\r\n\r\n",
        "content-length:\r\n\r\n",
        "content-length : 2\r\n\r\nab",
        "folded: a\r\n b\r\n\r\n",
        &("many: a\r\n".repeat(1001) + "\r\n"),
        &format!("endless: {}", "a".repeat(600_000)),
    ] {
        let (rig, _) = answering(&format!("HTTP/1.1 200 OK\r\n{fields}")).await;
        assert_eq!(
            (rig.get("/").await.status, rig.errors("bad_response")),
            (502, 1),
            "{fields:.40?}"
        );
    }
}

#[tokio::test]
async fn a_body_that_breaks_off_never_looks_whole() {
    for (rest, reason) in [
        ("content-length: 3\r\n\r\nab<close>", "backend_reset"),
        (
            "transfer-encoding: chunked\r\n\r\n2\r\nab\r\n<close>",
            "backend_reset",
        ),
        (
            "transfer-encoding: chunked\r\n\r\n1\r\nab\r\n0\r\n\r\n",
            "bad_response",
        ),
        ("transfer-encoding: chunked\r\n\r\n\r\n\r\n", "bad_response"),
        (
            "transfer-encoding: chunked\r\n\r\n10000000000000000\r\n\r\n",
            "bad_response",
        ),
        (
            &format!("transfer-encoding: chunked\r\n\r\n1;{}", "a".repeat(20_000)),
            "bad_response",
        ),
        (
            &format!(
                "transfer-encoding: chunked\r\n\r\n0\r\nx: {}",
                "a".repeat(20_000)
            ),
            "bad_response",
        ),
    ] {
        let (rig, _) = answering(&format!("HTTP/1.1 200 OK\r\n{rest}")).await;
        let mut client = Client::http1(connect(rig.address).await).await;
        let whole = async { client.open(request("GET", "/", &[])).await?.collect().await };
        assert!(soon(whole).await.is_err(), "{rest:.60?}");
        assert_eq!(rig.errors(reason), 1, "{rest:.60?}");
    }
}

#[tokio::test]
async fn a_reason_phrase_and_the_length_of_a_head_response_come_through() {
    let (rig, _) = answering("HTTP/1.1 200 Very Well\r\ncontent-length: 9\r\n\r\n").await;
    let answer = exchange(
        rig.address,
        "HEAD / HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n",
    )
    .await;
    assert!(
        answer.starts_with("HTTP/1.1 200 Very Well\r\n")
            && answer.contains("content-length: 9\r\n"),
        "{answer}"
    );
}

#[tokio::test]
async fn a_post_is_not_sent_on_a_connection_that_closed_while_idle() {
    let (closed, mut closes) = mpsc::unbounded_channel();
    let server = tcp_server(move |mut stream| {
        let closed = closed.clone();
        async move {
            read_head(&mut stream).await;
            stream.write_all(b"HTTP/1.1 204 OK\r\n\r\n").await.unwrap();
            stream.shutdown().await.unwrap();
            closed.send(()).unwrap();
        }
    });
    let rig = serving(server.await).await;
    let mut client = Client::http1(connect(rig.address).await).await;
    for _ in 0..20 {
        assert_eq!(client.send(request("POST", "/", &[])).await.status, 204);
        closes.recv().await;
    }
}

#[tokio::test]
async fn only_announced_and_harmless_trailers_reach_the_backend() {
    let (rig, mut reports) = recording("", "sum: 7\r\n\r\n").await;
    let (mut frames, body) = channel();
    let mut client = Client::http2(connect(rig.address).await).await;
    tokio::spawn(async move {
        client
            .open(request("POST", "/", &[("trailer", "Sum, host")]).map(|_| body))
            .await
    });
    frames.send(Frame::data("0123456789".into())).await.unwrap();
    let trailers = request(
        "GET",
        "/",
        &[("host", "other"), ("stray", "1"), ("sum", "7")],
    )
    .into_parts()
    .0
    .headers;
    frames.send(Frame::trailers(trailers)).await.unwrap();
    let got = soon(reports.recv()).await.unwrap();
    assert!(
        got.ends_with("transfer-encoding: chunked\r\n\r\na\r\n0123456789\r\n0\r\nsum: 7\r\n\r\n"),
        "{got:?}"
    );
}

#[tokio::test]
async fn an_upload_goes_on_during_and_after_an_early_response() {
    for greeting in [
        "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n",
        "HTTP/1.1 202 OK\r\ncontent-length: 0\r\n\r\n",
    ] {
        let (rig, mut reports) = recording(greeting, "last").await;
        let mut stream = connect(rig.address).await;
        stream
            .write_all(b"POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 10\r\n\r\nfirst ")
            .await
            .unwrap();
        assert!(
            soon(read_head(&mut stream))
                .await
                .unwrap()
                .starts_with(&greeting[..12])
        );
        stream.write_all(b"last").await.unwrap();
        let got = soon(reports.recv()).await.unwrap();
        assert!(
            got.ends_with("content-length: 10\r\n\r\nfirst last"),
            "{got:?}"
        );
    }
}

#[tokio::test]
async fn an_upload_that_breaks_off_closes_the_backends_connection_unfinished() {
    for greeting in ["", "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n"] {
        let (rig, mut reports) = recording(greeting, "\r\n0\r\n\r\n").await;
        let mut stream = connect(rig.address).await;
        stream
            .write_all(
                b"POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n",
            )
            .await
            .unwrap();
        eventually(async || rig.proxy.health(&upstream_id("app"))[0].in_flight == 1).await;
        stream.write_all(b"what?\r\n").await.unwrap();
        assert!(
            !soon(reports.recv())
                .await
                .unwrap()
                .ends_with("\r\n0\r\n\r\n")
        );
    }
}

#[tokio::test]
async fn a_refusal_comes_through_while_the_backend_takes_no_more_of_the_body() {
    let server = tcp_server(|mut stream| async move {
        read_head(&mut stream).await;
        stream
            .write_all(b"HTTP/1.1 413 No\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
            .await
            .unwrap();
        std::future::pending().await
    });
    let rig = serving(server.await).await;
    let mut client = Client::http2(connect(rig.address).await).await;
    assert_eq!(
        client
            .open(post("/", full(vec![0; 64 << 20])))
            .await
            .unwrap()
            .status(),
        413
    );
}

#[tokio::test]
async fn large_bodies_share_an_http2_connection_unharmed() {
    let rig = serving(Server::echo().await.address).await;
    let Client::Http2(sender) = Client::http2(connect(rig.address).await).await else {
        unreachable!()
    };
    let exchanges = (0..8).map(|stream| {
        let mut client = Client::Http2(sender.clone());
        let text: String = (0..100_000).map(|n| format!("{stream}:{n} ")).collect();
        async move {
            client
                .send(post("/", full(text.clone())))
                .await
                .body
                .ends_with(&format!("\n\n{text}"))
        }
    });
    assert_eq!(futures::future::join_all(exchanges).await, [true; 8]);
}

#[tokio::test]
async fn an_http2_client_gets_one_length_and_only_a_true_one() {
    for (response, lengths) in [
        (
            "200 OK\r\ncontent-length: 2\r\ncontent-length: 2\r\n\r\nok",
            vec!["2"],
        ),
        ("200 OK\r\ncontent-length: 2, 2\r\n\r\nok", vec!["2"]),
        ("204 No Content\r\ncontent-length: 4\r\n\r\n", vec![]),
    ] {
        let (rig, _) = answering(&format!("HTTP/1.1 {response}")).await;
        let mut client = Client::http2(connect(rig.address).await).await;
        let got = client.open(request("GET", "/", &[])).await.unwrap();
        assert_eq!(
            Vec::from_iter(got.headers().get_all("content-length")),
            lengths
        );
    }
}

#[tokio::test]
async fn a_response_may_have_hundreds_of_short_headers() {
    let fields: String = (0..900).map(|n| format!("x-{n}: v\r\n")).collect();
    let request = "GET / HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n";
    let (rig, _) = answering(&format!("HTTP/1.1 204 No Content\r\n{fields}\r\n")).await;
    assert_eq!(
        exchange(rig.address, request)
            .await
            .matches(": v\r\n")
            .count(),
        900
    );
}

#[tokio::test]
async fn with_no_retries_a_request_that_the_backend_has_read_is_not_sent_again() {
    let (read, mut reads) = mpsc::unbounded_channel();
    let server = tcp_server(move |mut stream| {
        let read = read.clone();
        async move {
            while read_head(&mut stream)
                .await
                .is_some_and(|head| head.starts_with("GET"))
            {
                stream.write_all(b"HTTP/1.1 204 OK\r\n\r\n").await.unwrap();
            }
            read.send(()).ok();
        }
    });
    let options = UpstreamOptions {
        retries: Some(0),
        ..UpstreamOptions::default()
    };
    let upstream = Upstream {
        options: Some(Box::new(options)),
        ..upstream([server.await])
    };
    let rig = Rig::serving(rule("/", "app"), upstream).await;
    let mut client = Client::http1(connect(rig.address).await).await;
    assert_eq!(client.get("/").await.status, 204);
    assert_eq!(client.send(request("DELETE", "/", &[])).await.status, 502);
    assert_eq!(
        (reads.recv().await, reads.try_recv().ok()),
        (Some(()), None)
    );
}
