//! Streams to a backend that speaks HTTP/2: how they share a connection, end and fail.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures::SinkExt;
use futures::future::join_all;
use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::BodyExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;

use crate::support::*;

async fn serving(backend: SocketAddr) -> Rig {
    let upstream = Upstream {
        protocol: Some(BackendProtocol::Http2),
        ..upstream([backend])
    };
    Rig::serving(rule("/", "app"), upstream).await
}

/// A backend that takes `max_streams` at a time on each connection.
async fn answering<F: Future<Output = ()> + Send + 'static>(
    max_streams: u32,
    answer: impl Fn(Request<RecvStream>, SendResponse<Bytes>) -> F + Clone + Send + 'static,
) -> Rig {
    let backend = tcp_server(move |stream| {
        let answer = answer.clone();
        async move {
            let mut builder = h2::server::Builder::new();
            builder.max_concurrent_streams(max_streams);
            let mut connection = builder.handshake(stream).await.unwrap();
            while let Some(Ok((request, respond))) = connection.accept().await {
                tokio::spawn(answer(request, respond));
            }
        }
    });
    serving(backend.await).await
}

#[tokio::test]
async fn large_bodies_share_a_connection_unharmed() {
    let backend = Server::echo().await;
    let rig = serving(backend.address).await;
    // All streams of one client are on one worker, and each worker has connections of its own.
    let Client::Http2(sender) = Client::http2(connect(rig.address).await).await else {
        unreachable!()
    };
    let client = || Client::Http2(sender.clone());
    assert_eq!(client().get("/").await.status, 200);
    let exchanges = (0..8).map(async |stream| {
        let text: String = (0..100_000).map(|n| format!("{stream}:{n} ")).collect();
        let reply = client().send(post("/", full(text.clone()))).await;
        reply.body.ends_with(&format!("\n\n{text}"))
    });
    assert_eq!(join_all(exchanges).await, [true; 8]);
    assert_eq!(backend.connections(), 1);
}

#[tokio::test]
async fn requests_beyond_the_backends_limit_of_streams_are_served() {
    let rig = answering(1, async |_, mut respond| {
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        respond.send_response(Response::new(()), true).unwrap();
    })
    .await;
    assert_eq!(rig.get("/").await.status, 200);
    let statuses = (0..8).map(async |_| rig.get("/").await.status);
    assert_eq!(join_all(statuses).await, [200; 8]);
}

#[tokio::test]
async fn a_refused_stream_is_sent_again_with_its_body() {
    let seen = Arc::new(AtomicUsize::new(0));
    let rig = answering(100, move |request, mut respond| {
        let is_first = seen.fetch_add(1, Relaxed) == 0;
        async move {
            if is_first {
                return respond.send_reset(Reason::REFUSED_STREAM);
            }
            let data = request.into_body().data().await.unwrap().unwrap();
            let mut body = respond.send_response(Response::new(()), false).unwrap();
            body.send_data(data, true).unwrap();
        }
    })
    .await;
    assert_eq!(rig.send(post("/", full("order"))).await.body, "order");
}

#[tokio::test]
async fn an_upload_goes_on_after_a_whole_response() {
    let (report, mut reports) = mpsc::unbounded_channel();
    let backend = Server::start(move |request| {
        let report = report.clone();
        tokio::spawn(async move {
            let upload = request.into_body().collect().await.unwrap();
            report.send(upload.to_bytes()).unwrap();
        });
        async { status(202) }
    });
    let rig = serving(backend.await.address).await;
    let mut client = Client::http2(connect(rig.address).await).await;
    let (mut frames, body) = channel();
    assert_eq!(client.send(post("/", body)).await.status, 202);
    frames.send(Frame::data("late".into())).await.unwrap();
    drop(frames);
    assert_eq!(soon(reports.recv()).await.unwrap(), "late");
}

#[tokio::test]
async fn a_stalled_upload_is_reset_when_its_client_leaves() {
    const FIRST_WINDOW: usize = 65_535;
    let (report, mut reports) = mpsc::unbounded_channel();
    let rig = answering(100, move |request, mut respond| {
        let report = report.clone();
        async move {
            let (mut upload, mut taken) = (request.into_body(), 0);
            while taken < FIRST_WINDOW {
                taken += upload.data().await.unwrap().unwrap().len();
            }
            let mut body = respond.send_response(Response::new(()), false).unwrap();
            let reset = std::future::poll_fn(|cx| body.poll_reset(cx)).await;
            report.send(reset.unwrap()).unwrap();
        }
    })
    .await;
    let mut client = Client::http2(connect(rig.address).await).await;
    let response = client.open(post("/", full(vec![0; 400_000]))).await;
    assert_eq!(response.unwrap().status(), 200);
    drop(client);
    assert_eq!(soon(reports.recv()).await, Some(Reason::CANCEL));
}

#[tokio::test]
async fn a_whole_response_comes_through_although_the_backend_ends_the_upload() {
    let backend = Server::start(async |_| {
        let mut refusal = Response::new(full("too large"));
        *refusal.status_mut() = http::StatusCode::PAYLOAD_TOO_LARGE;
        refusal
    });
    let rig = serving(backend.await.address).await;
    let (mut frames, body) = channel();
    frames.try_send(Frame::data("more".into())).unwrap();
    let reply = rig.send(post("/", body)).await;
    assert_eq!((reply.status, &*reply.body), (413, "too large"));
}

#[tokio::test]
async fn a_response_that_is_reset_halfway_never_looks_whole() {
    for reason in [Reason::INTERNAL_ERROR, Reason::CANCEL, Reason::NO_ERROR] {
        let has_begun = Arc::new(tokio::sync::Notify::new());
        let told = has_begun.clone();
        let rig = answering(100, move |_, mut respond| {
            let told = told.clone();
            async move {
                let mut body = respond.send_response(Response::new(()), false).unwrap();
                body.send_data("half".into(), false).unwrap();
                told.notified().await;
                body.send_reset(reason);
            }
        })
        .await;
        let mut client = Client::http1(connect(rig.address).await).await;
        let response = client.open(request("GET", "/", &[])).await.unwrap();
        has_begun.notify_one();
        assert!(soon(response.collect()).await.is_err(), "{reason:?}");
    }
}

#[tokio::test]
async fn a_response_with_no_body_may_tell_a_length() {
    let rig = answering(100, async |request, mut respond| {
        let response = Response::builder()
            .status(&request.uri().path()[1..])
            .header("content-length", 5);
        respond
            .send_response(response.body(()).unwrap(), true)
            .unwrap();
    })
    .await;
    let mut client = Client::http1(connect(rig.address).await).await;
    let head = client.send(request("HEAD", "/200", &[])).await;
    assert_eq!(
        (head.status, head.header("content-length")),
        (200, Some("5"))
    );
    assert_eq!(client.get("/304").await.status, 304);
    assert_eq!(client.get("/204").await.status, 204);
}

#[tokio::test]
async fn trailers_lose_only_what_http2_bars() {
    let backend = Server::start(async |request| {
        let upload = request.into_body().collect().await.unwrap();
        Response::new(full(format!("{:?}", upload.trailers())))
    });
    let rig = serving(backend.await.address).await;
    let sent = "POST / HTTP/1.1\r\nhost: a\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n\
                1\r\na\r\n0\r\nkeep-alive: 5\r\nsum: 7\r\nte: gzip\r\n\r\n";
    let answer = exchange(rig.address, sent).await;
    assert!(answer.ends_with(r#"Some({"sum": "7"})"#), "{answer}");
}

#[derive(Clone, Copy, PartialEq)]
enum Then {
    Closes,
    Stays,
}

/// A backend whose first connection gets a request's head and sends `last_words`. Later ones answer 200.
/// Returns how many connections it has had, too.
async fn saying(last_words: &'static [u8], then: Then) -> (Rig, Arc<AtomicUsize>) {
    const PREFACE_BYTES: usize = 24;
    const NO_SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];
    const HEADERS: u8 = 1;
    let connections = Arc::new(AtomicUsize::new(0));
    let counted = connections.clone();
    let backend = tcp_server(move |mut stream| {
        let is_first = counted.fetch_add(1, Relaxed) == 0;
        async move {
            if !is_first {
                let mut connection = h2::server::handshake(stream).await.unwrap();
                while let Some(Ok((_, mut respond))) = connection.accept().await {
                    respond.send_response(Response::new(()), true).unwrap();
                }
                return;
            }
            stream.write_all(&NO_SETTINGS).await.unwrap();
            stream.read_exact(&mut [0; PREFACE_BYTES]).await.unwrap();
            let mut frame = [0; 9];
            while frame[3] != HEADERS {
                stream.read_exact(&mut frame).await.unwrap();
                let length = u32::from_be_bytes([0, frame[0], frame[1], frame[2]]);
                let mut payload = vec![0; length as usize];
                stream.read_exact(&mut payload).await.unwrap();
            }
            stream.write_all(last_words).await.unwrap();
            if then == Then::Closes {
                stream.shutdown().await.unwrap();
            }
            // Closing with input unread would send a reset, which could overtake the last words.
            let _ = stream.read_to_end(&mut Vec::new()).await;
        }
    });
    (serving(backend.await).await, connections)
}

#[tokio::test]
async fn a_post_is_sent_again_if_a_leaving_backend_has_not_taken_it() {
    const GOAWAY_AFTER_NO_STREAM: [u8; 17] = [0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    let (rig, connections) = saying(&GOAWAY_AFTER_NO_STREAM, Then::Closes).await;
    let reply = rig.send(post("/", full("order"))).await;
    assert_eq!((reply.status, connections.load(Relaxed)), (200, 2));
}

#[tokio::test]
async fn a_post_is_not_sent_again_if_a_leaving_backend_may_have_taken_it() {
    const GOAWAY_AFTER_STREAM_1: [u8; 17] = [0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0];
    for last_words in [&GOAWAY_AFTER_STREAM_1[..], &[]] {
        let (rig, connections) = saying(last_words, Then::Closes).await;
        let reply = rig.send(post("/", full("order"))).await;
        let outcome = (reply.status, connections.load(Relaxed));
        assert_eq!(outcome, (502, 1), "{last_words:?}");
    }
}

#[tokio::test]
async fn no_request_waits_on_a_connection_that_allows_no_streams() {
    const NO_MORE_STREAMS: [u8; 15] = [0, 0, 6, 4, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 0];
    const STATUS_200_ON_STREAM_1: [u8; 10] = [0, 0, 1, 1, 5, 0, 0, 0, 1, 0x88];
    let words = [&NO_MORE_STREAMS[..], &STATUS_200_ON_STREAM_1].concat();
    let (rig, connections) = saying(words.leak(), Then::Stays).await;
    let mut client = Client::http1(connect(rig.address).await).await;
    assert_eq!(client.get("/").await.status, 200);
    assert_eq!(client.get("/").await.status, 200);
    assert_eq!(connections.load(Relaxed), 2);
}
