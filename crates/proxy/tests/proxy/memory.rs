//! What gives way as memory runs short. The measurement is made up, since tests share a process.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use http_body_util::BodyExt;
use tokio::io::AsyncWriteExt;
use tokio::task::JoinSet;

use crate::support::*;

const MIB: usize = 1 << 20;

async fn with_services(mut rig: Rig) -> Rig {
    let deaf = tcp_server(async |_stream| std::future::pending().await).await;
    let rules = [
        rule("/deaf", "deaf"),
        rule("/endless", "endless"),
        rule("/", "well"),
    ];
    rig.route(route("app", rules))
        .upstream("deaf", upstream([deaf]))
        .upstream("endless", upstream([endless().await]))
        .upstream("well", upstream([Server::echo().await.address]))
        .apply()
        .await;
    rig
}

async fn using(memory_in_use: fn() -> usize) -> Rig {
    with_services(Rig::with(|options| {
        options.limits.max_memory = 32 * MIB;
        options.memory_in_use = memory_in_use;
    }))
    .await
}

fn in_flight(rig: &Rig, upstream: &str) -> usize {
    rig.proxy.health(&upstream_id(upstream))[0].in_flight
}

#[tokio::test]
async fn a_stalled_client_is_closed_once_memory_is_tight_and_others_are_not() {
    static IN_USE: AtomicUsize = AtomicUsize::new(MIB);
    let rig = using(|| IN_USE.load(Relaxed)).await;
    let mut idle = Client::http2(connect(rig.address).await).await;
    let mut reader = Client::http1(connect(rig.address).await).await;
    let mut download = reader
        .open(request("GET", "/endless", &[]))
        .await
        .unwrap()
        .into_body();
    let mut stalled = connect(rig.address).await;
    stalled
        .write_all(b"GET /endless HTTP/1.1\r\nhost: a\r\n\r\n")
        .await
        .unwrap();
    eventually(async || in_flight(&rig, "endless") == 2).await;

    IN_USE.store(24 * MIB, Relaxed);
    soon(async {
        while rig.errors("memory_limit") == 0 {
            download.frame().await.unwrap().unwrap();
        }
    })
    .await;
    eventually(async || in_flight(&rig, "endless") == 1).await;
    assert_eq!(idle.get("/").await.status, 200);
    assert_eq!(rig.errors("memory_limit"), 1);
}

#[tokio::test]
async fn while_memory_is_short_a_hung_service_gets_only_its_share() {
    let tight: fn() -> usize = || 24 * MIB;
    let full: fn() -> usize = || 30 * MIB;
    for (in_use, share) in [(tight, 65), (full, 5)] {
        let rig = using(in_use).await;
        eventually(async || rig.metric("proxy_memory_bytes") > 0).await;
        let mut requests = JoinSet::new();
        for sent in 1..=share {
            let mut client = Client::http1(connect(rig.address).await).await;
            requests.spawn(async move { client.open(request("GET", "/deaf", &[])).await.is_ok() });
            eventually(async || in_flight(&rig, "deaf") == sent).await;
        }
        assert_eq!(rig.get("/deaf").await.status, 503);
        assert_eq!(rig.errors("memory_limit"), 1);
        assert_eq!(rig.get("/").await.status, 200);
    }
}

#[tokio::test]
async fn open_sockets_count_as_memory_until_they_close() {
    let rig = using(|| MIB).await;
    let in_use = || rig.metric("proxy_memory_bytes") as usize;
    let mut clients = Vec::new();
    for _ in 0..50 {
        clients.push(connect(rig.address).await);
    }
    eventually(async || in_use() == MIB + 50 * 4096).await;
    drop(clients);
    eventually(async || in_use() == MIB).await;
}

#[tokio::test]
async fn uploads_that_a_backend_does_not_read_starve_no_other_stream() {
    let rig = with_services(Rig::new()).await;
    let Client::Http2(sender) = Client::http2(connect(rig.address).await).await else {
        unreachable!()
    };
    let body = bytes::Bytes::from(vec![0; 16 * MIB]);
    let mut uploads = JoinSet::new();
    for _ in 0..12 {
        let mut client = Client::Http2(sender.clone());
        let upload = post("/deaf", full(body.clone()));
        uploads.spawn(async move { client.open(upload).await.is_ok() });
    }
    eventually(async || in_flight(&rig, "deaf") == 12).await;
    // Each call takes its turn behind the uploads, so these last until every buffer is full.
    let mut client = Client::Http2(sender);
    for _ in 0..200 {
        assert_eq!(
            client
                .send(post("/", full(vec![0; 32 * 1024])))
                .await
                .status,
            200
        );
    }
}
