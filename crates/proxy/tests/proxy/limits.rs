//! The limits on what a client may hold.

use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tombolo_proxy::Limits;

use crate::support::*;

const BRIEF: Duration = Duration::from_millis(500);

async fn limited(limits: Limits) -> Rig {
    let mut rig = Rig::with(|options| options.limits = limits);
    let hangs = Server::start(|_| std::future::pending()).await;
    rig.route(route("app", [rule("/hang", "app")])).upstream("app", upstream([hangs.address])).apply().await;
    rig
}

#[tokio::test]
async fn a_large_head_gets_431() {
    let rig = limited(Limits { max_header_bytes: 10_000, ..Limits::default() }).await;
    assert_eq!(rig.send(request("GET", "/", &[("x", &"x".repeat(9_000))])).await.status, 404);
    let answer = exchange(rig.address, format!("GET / HTTP/1.1\r\nx: {}", "x".repeat(20_000))).await;
    assert!(answer.starts_with("HTTP/1.1 431"), "{answer}");
    eventually(async || rig.errors("head_too_large") == 1).await;
}

#[tokio::test]
async fn a_head_that_trickles_is_cut_off() {
    let rig = limited(Limits { header_timeout: BRIEF, ..Limits::default() }).await;
    let mut stream = connect(rig.address).await;
    stream.write_all(b"GET / HTTP/1.1\r\nhost: a\r\n\r\nGET / HTTP/1.1\r\nx: ").await.unwrap();
    eventually(async || stream.write_all(b"x").await.is_err()).await;
    eventually(async || rig.errors("client_timeout") == 1).await;
}

#[tokio::test]
async fn idle_connections_are_closed() {
    let rig = limited(Limits { idle_timeout: BRIEF, ..Limits::default() }).await;
    let _http2 = Client::http2(connect(rig.address).await).await;
    assert!(exchange(rig.address, "GET / HTTP/1.1\r\nhost: a\r\n\r\n").await.starts_with("HTTP/1.1 404"));
    eventually(async || rig.metric("proxy_open_connections") == 0).await;
}

#[tokio::test]
async fn a_request_on_which_nothing_moves_is_cut_off() {
    let rig = limited(Limits { stall_timeout: BRIEF, ..Limits::default() }).await;
    assert_eq!(exchange(rig.address, "GET /hang HTTP/1.1\r\nhost: a\r\n\r\n").await, "");
    eventually(async || rig.proxy.health(&upstream_id("app"))[0].in_flight == 0).await;
}

#[tokio::test]
async fn connections_past_the_limit_are_closed_at_once() {
    let rig = limited(Limits { max_connections: 1, ..Limits::default() }).await;
    let mut first = Client::http1(connect(rig.address).await).await;
    assert_eq!(first.get("/").await.status, 404);
    assert_eq!(exchange(rig.address, "").await, "");
    drop(first);
    eventually(async || rig.errors("connection_limit") == 1 && rig.metric("proxy_open_connections") == 0).await;
    assert_eq!(rig.get("/").await.status, 404);
}

#[tokio::test]
async fn the_limit_on_streams_is_announced() {
    let rig = limited(Limits { max_streams: 7, ..Limits::default() }).await;
    let (sender, connection) = h2::client::handshake(connect(rig.address).await).await.unwrap();
    tokio::spawn(connection);
    eventually(async || sender.current_max_send_streams() == 7).await;
}
