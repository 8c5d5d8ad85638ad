//! Request heads that are odd or large, but that other servers take.

use std::time::Duration;

use tokio::io::AsyncWriteExt;

use crate::support::*;

/// The backend answers with the head that it got.
async fn mirror(mut rig: Rig) -> Rig {
    let backend = tcp_server(|mut stream| async move {
        while let Some(head) = read_head(&mut stream).await {
            let response = format!(
                "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{head}",
                head.len()
            );
            stream.write_all(response.as_bytes()).await.unwrap();
        }
    })
    .await;
    rig.route(route("app", [rule("/", "app")]))
        .upstream("app", upstream([backend]))
        .apply()
        .await;
    rig
}

#[tokio::test]
async fn only_the_bytes_of_a_target_that_no_uri_may_hold_are_escaped() {
    let rig = mirror(Rig::new()).await;
    for (sent, received) in [
        (
            &b"/find?q=\"a\"&n<9&n>1&`"[..],
            "/find?q=%22a%22&n%3C9&n%3E1&`",
        ),
        (b"/<a>/`b`", "/%3Ca%3E/%60b%60"),
        (b"/find?q=caf\xe9", "/find?q=caf%E9"),
        ("/find?q=café".as_bytes(), "/find?q=café"),
    ] {
        let rest = b" HTTP/1.1\r\nhost: a\r\netag: \"<a>\"\r\nconnection: close\r\n\r\n";
        let answer = exchange(rig.address, [b"GET ", sent, rest].concat()).await;
        assert!(
            answer.contains(&format!("GET {received} HTTP/1.1")),
            "{answer}"
        );
        assert!(answer.contains("etag: \"<a>\""), "{answer}");
    }
}

#[tokio::test]
async fn a_head_may_have_a_thousand_fields() {
    let rig = mirror(Rig::new()).await;
    for (fields, status) in [(100, 200), (101, 200), (1000, 200), (1001, 431)] {
        let more = "x-more: v\r\n".repeat(fields - 2);
        let answer = exchange(
            rig.address,
            format!("GET / HTTP/1.1\r\nhost: a\r\nconnection: close\r\n{more}\r\n"),
        )
        .await;
        assert!(
            answer.starts_with(&format!("HTTP/1.1 {status}")),
            "{fields}: {answer}"
        );
        if status == 200 {
            assert_eq!(answer.matches("x-more").count(), fields - 2);
        }
    }
}

#[tokio::test]
async fn an_unusual_head_may_follow_another_request_and_come_in_any_two_pieces() {
    let rig = mirror(Rig::new()).await;
    let second = "GET /?a<b HTTP/1.1\r\netag: \"c\"\r\nhost: a\r\nconnection: close\r\n\r\n";
    for cut in 0..32 {
        let mut stream = connect(rig.address).await;
        stream
            .write_all(b"GET /first HTTP/1.1\r\nhost: a\r\n\r\n")
            .await
            .unwrap();
        soon(read_head(&mut stream)).await.unwrap();
        for piece in [&second[..cut], &second[cut..]] {
            stream.write_all(piece.as_bytes()).await.unwrap();
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let answer = read_to_close(stream).await;
        assert!(
            answer.contains("GET /?a%3Cb HTTP/1.1") && answer.contains("etag: \"c\""),
            "{cut}: {answer}"
        );
    }
}

#[tokio::test]
async fn an_unusual_head_has_the_same_limits_as_any_other() {
    let rig = mirror(Rig::with(|options| {
        options.limits.header_timeout = Duration::from_millis(500)
    }))
    .await;
    assert_eq!(exchange(rig.address, "GET /<").await, "");
    eventually(async || rig.errors("client_timeout") == 1).await;

    let endless = exchange(rig.address, format!("GET /{}", "<".repeat(70_000))).await;
    assert!(endless.starts_with("HTTP/1.1 431"), "{endless}");

    let two_framings = "POST /?< HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\ncontent-length: 5\r\n\r\n0\r\n\r\n";
    assert!(
        exchange(rig.address, two_framings)
            .await
            .starts_with("HTTP/1.1 400")
    );
    assert_eq!(rig.errors("ambiguous_framing"), 1);
}
