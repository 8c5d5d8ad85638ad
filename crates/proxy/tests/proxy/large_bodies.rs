//! Bodies and streams large enough to pass through pipes.

use std::net::SocketAddr;

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::streams::{greeter, stream_route};
use crate::support::*;

/// No stretch of it occurs twice, or in another's text.
fn text(name: &str) -> String {
    (0..300_000).map(|n| format!("{name}{n} ")).collect()
}

/// Answers with `body` under this length, and closes if that is too large.
async fn sending(body: &str, length: usize) -> SocketAddr {
    let is_cut = length > body.len();
    let response = Bytes::from(format!(
        "HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n{body}"
    ));
    tcp_server(move |mut stream| {
        let response = response.clone();
        async move {
            while read_head(&mut stream).await.is_some()
                && stream.write_all(&response).await.is_ok()
                && !is_cut
            {}
        }
    })
    .await
}

#[tokio::test]
async fn downloads_come_whole_and_counted_beside_others_that_stall_or_leave() {
    let wanted = text("a");
    let mut rig = Rig::with(|options| options.workers = 1.try_into().unwrap());
    rig.route(route("app", [rule("/other", "other"), rule("/", "app")]))
        .upstream("app", upstream([sending(&wanted, wanted.len()).await]))
        .upstream(
            "other",
            upstream([sending(&"b".repeat(16 << 20), 16 << 20).await]),
        )
        .apply()
        .await;
    let mut client = Client::http1(connect(rig.address).await).await;
    assert!(client.get("/").await.body == wanted);
    assert_eq!(
        rig.metric("proxy_response_bytes_total{gateway=\"Gateway ns/gateway\"}"),
        wanted.len() as u64
    );

    let mut stalled = Vec::new();
    // There are more of them than pipes.
    for round in 0..48 {
        let mut other = connect(rig.address).await;
        let request = b"GET /other HTTP/1.1\r\nhost: a\r\n\r\n";
        other.write_all(request).await.unwrap();
        other.read_exact(&mut vec![0; 100_000]).await.unwrap();
        if round % 4 > 0 {
            stalled.push(other);
        }
        assert!(client.get("/").await.body == wanted);
    }
}

#[tokio::test]
async fn a_download_ends_at_its_length_whatever_the_backend_sends() {
    let body = text("a");
    for (length, received) in [
        (body.len() - 9, body.len() - 9),
        (body.len() + 9, body.len()),
    ] {
        let rig = Rig::serving(rule("/", "app"), upstream([sending(&body, length).await])).await;
        let request = "GET / HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n";
        let answer = exchange(rig.address, request).await;
        assert!(answer.split_once("\r\n\r\n").unwrap().1 == &body[..received]);
        assert_eq!(rig.errors("backend_reset"), u64::from(length > received));
    }
}

#[tokio::test]
async fn a_tunnel_carries_a_flood_both_ways_and_past_urgent_data() {
    let mut rig = Rig::new();
    rig.listen([rig.listener("tcp", Protocol::Tcp)])
        .route(stream_route("tcp", &[]))
        .upstream("tcp", upstream([greeter().await]))
        .apply()
        .await;
    let sent = text("a");
    let (mut reader, mut writer) = connect(rig.address).await.into_split();
    let writing = async {
        let (first, second) = sent.as_bytes().split_at(sent.len() / 2);
        writer.write_all(first).await.unwrap();
        let stream = writer.as_ref();
        let urgent = || socket2::SockRef::from(stream).send_out_of_band(b"!");
        stream
            .async_io(tokio::io::Interest::WRITABLE, urgent)
            .await
            .unwrap();
        writer.write_all(second).await.unwrap();
        writer.shutdown().await.unwrap();
    };
    let mut received = String::new();
    let ((), read) =
        soon(async { tokio::join!(writing, reader.read_to_string(&mut received)) }).await;
    read.unwrap();
    assert!(received == format!("hello {sent}"));
}
