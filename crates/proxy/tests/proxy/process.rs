//! What concerns a whole process: its log and its file descriptors. Each test runs in a process of
//! its own.

use std::fs::File;
use std::process::Command;

use tokio::io::AsyncWriteExt;
use tombolo_model::balancing::{PassiveCheck, Unhealthy};

use crate::support::*;

/// Runs `test` in a new process that has few file descriptors, and returns its log. In that
/// process, returns nothing.
pub fn alone(test: impl Future<Output = ()>) -> Option<String> {
    const MARK: &str = "TOMBOLO_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        tracing_subscriber::fmt()
            .with_ansi(false)
            .with_writer(std::io::stderr)
            .init();
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
            .block_on(test);
        return None;
    }
    let mut command = Command::new("sh");
    command
        .args(["-c", r#"ulimit -n 128 && exec "$@""#, "sh"])
        .arg(std::env::current_exe().unwrap());
    let output = command
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(MARK, "1")
        .output()
        .unwrap();
    let [report, log] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(
        output.status.success() && report.contains("1 passed"),
        "{report}{log}"
    );
    Some(log)
}

#[test]
fn every_request_is_in_the_access_log_and_errors_are_logged_sparingly() {
    let Some(log) = alone(async {
        let mut rig = Rig::with(|options| options.access_log = true);
        rig.route(route("app", [rule("/", "app")]))
            .upstream("app", upstream([free_address(), free_address()]));
        rig.apply().await;
        let mut client = Client::http1(connect(rig.address).await).await;
        for _ in 0..100 {
            client
                .send(request(
                    "GET",
                    "/a?token=secret",
                    &[("x-request-id", "an \"id\"")],
                ))
                .await;
        }
    }) else {
        return;
    };
    let lines = |kind| log.lines().filter(move |line| line.contains(kind));
    assert_eq!(lines(" access: ").count(), 100);
    assert!(lines("request failed").count() < 100 && !log.contains("secret"));
    let line = lines("request failed").next().unwrap();
    for field in [
        r#"request_id="an \"id\"""#,
        "connect_failed",
        "HTTPRoute ns/app",
        "endpoint=127.0.0.1:",
        "attempts=2",
    ] {
        assert!(line.contains(field), "{line}");
    }
}

#[test]
fn a_long_response_is_logged_with_the_request_as_it_was_sent() {
    let Some(log) = alone(async {
        let large = tcp_server(|mut stream| async move {
            read_head(&mut stream).await;
            let response = format!("HTTP/1.1 200 OK\r\n\r\n{}", "x".repeat(1_000_000));
            stream.write_all(response.as_bytes()).await.unwrap();
        });
        let stripping = with_policy(rule("/files", "app"), |it| it.strip_path = true);
        let mut rig = Rig::with(|options| options.access_log = true);
        rig.route(route("app", [stripping]))
            .upstream("app", upstream([large.await]));
        rig.apply().await;
        let mut client = Client::http1(connect(rig.address).await).await;
        let headers = [("host", "shop.test"), ("x-request-id", "one")];
        client.send(request("GET", "/files/a", &headers)).await;
        // The line of the first request is written before the second is answered.
        assert_eq!(client.get("/").await.status, 404);
    }) else {
        return;
    };
    let line = log.lines().find(|line| line.contains(" access: ")).unwrap();
    for field in [
        r#"request_id="one""#,
        r#"host="shop.test""#,
        r#"path="/files/a""#,
        "bytes=1000000",
    ] {
        assert!(line.contains(field), "{line}");
    }
}

#[test]
fn running_out_of_file_descriptors_harms_neither_the_listener_nor_endpoint_health() {
    alone(async {
        let unhealthy = Unhealthy {
            tcp_failures: Some(1),
            ..Unhealthy::default()
        };
        let upstream = with_balancing(upstream([Server::echo().await.address]), |balancing| {
            balancing.passive = Some(PassiveCheck {
                unhealthy,
                ..PassiveCheck::default()
            });
        });
        let rig = Rig::serving(rule("/api", "app"), upstream).await;
        let mut open = Client::http1(connect(rig.address).await).await;
        assert_eq!(open.get("/").await.status, 404);

        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        let hoard: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
        let _waiting = socket.connect(rig.address).await.unwrap();
        eventually(async || rig.errors("accept_failed") > 0).await;
        assert!(open.get("/api").await.body.contains("no_socket"));
        drop(hoard);
        assert_eq!(rig.get("/api").await.status, 200);
    });
}
