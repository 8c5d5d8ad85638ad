//! Lines in a format of the operator's choosing.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tombolo_proxy::LogOutput;

use crate::support::*;

/// Sends a request, given without the end of its head, and returns its line.
async fn logged(format: &str, app: Upstream, request: &[u8]) -> String {
    let (sender, mut lines) = mpsc::unbounded_channel();
    let mut rig = Rig::with(|options| {
        options.access_log = true;
        options.access_log_format = Some(Arc::new(format.parse().unwrap()));
        options.access_log_output = LogOutput::new(move |line| _ = sender.send(line.to_owned()));
    });
    let stripping = with_policy(rule("/api", "app"), |it| it.strip_path = true);
    rig.route(route("app", [stripping]))
        .upstream("app", app)
        .apply()
        .await;
    let end = b"host: Shop.test\r\nconnection: close\r\n\r\n";
    exchange(rig.address, [request, end].concat()).await;
    soon(lines.recv()).await.unwrap()
}

#[tokio::test]
async fn a_line_has_the_request_as_it_was_sent_and_each_try() {
    let format = "$remote_addr $host \"$request\" $status $reason $http_x_forwarded_for $arg_page \
                  $request_length [$route] $location_path [$upstream_status] $sent_http_server $peer";
    let down = upstream([free_address(), free_address()]);
    let request = b"GET /api/a?page=2 HTTP/1.1\r\nx-forwarded-for: 10.0.0.1\r\n";
    assert_eq!(
        logged(format, down, request).await,
        "127.0.0.1 shop.test \"GET /api/a?page=2 HTTP/1.1\" 502 connect_failed 10.0.0.1 2 \
         93 [HTTPRoute ns/app] /api [502, 502] tombolo -\n"
    );
}

#[tokio::test]
async fn a_clients_text_can_end_neither_a_string_nor_the_line() {
    let request = b"GET /api HTTP/1.1\r\nuser-agent: a\", \"status\": 1\\\t\xff\xe2\x80\xa8\r\n";
    let line = logged("\"$http_user_agent\"", upstream([]), request).await;
    let expected = r#""a\x22, \x22status\x22: 1\x5C\x09\xFF\xE2\x80\xA8""#;
    assert_eq!(line, format!("{expected}\n"));

    let format = r#"{"status": $status, "agent": "$http_user_agent", "from": "$http_referer"}"#;
    let line = logged(format, upstream([]), request).await;
    let agent = "a\", \"status\": 1\\\t\u{fffd}\u{2028}";
    let expected = json!({ "status": 503, "agent": agent, "from": "" });
    assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), expected);
    assert!(!line.contains('\u{2028}'));
}

#[tokio::test]
async fn credentials_stay_out() {
    let format = "$remote_user $request_uri $args $http_referer";
    let request = b"GET /api?q=1&access%5Ftoken=s3&next=/b?Api-Key=s3 HTTP/1.1\r\n\
                    referer: http://a.test/cb?code=s3#id_token=s3\r\n\
                    authorization: Basic YWRhOnMz\r\n";
    let query = "q=1&access%5Ftoken=REDACTED&next=/b?Api-Key=REDACTED";
    assert_eq!(
        logged(format, upstream([]), request).await,
        format!("ada /api?{query} {query} http://a.test/cb?code=REDACTED#id_token=REDACTED\n")
    );
    // This is `s3:`, a key in the place of a name.
    let request = b"GET /api HTTP/1.1\r\nauthorization: Basic czM6\r\n";
    assert_eq!(logged("$remote_user", upstream([]), request).await, "-\n");
}

#[tokio::test]
async fn a_name_that_any_guard_reads_is_hidden_for_as_long_as_one_does() {
    let mut lines = None;
    let mut rig = Rig::with(|it| lines = Some(log_as("$status $args $http_x_door", it)));
    let mut lines = lines.unwrap();
    let policy = Arc::new(TrafficPolicy {
        failure: Some("its Secret is missing".into()),
        unread_credentials: vec!["x-door".into()],
        ..TrafficPolicy::new(Origin::new(OriginKind::TrafficPolicy, "ns", "keys"))
    });
    let closed = with_policy(rule("/closed", "app"), |it| {
        it.attached.push(Attached {
            policy,
            listeners: None,
        });
    });
    let routes = ["a", "b"].map(|name| route(name, [closed.clone()]));
    rig.route(routes[0].clone())
        .route(routes[1].clone())
        .apply()
        .await;
    let mut line = async |rig: &Rig, path: &str| {
        let target = format!("{path}?X_Door=s3&page=2");
        rig.send(request("GET", &target, &[("x-door", "s3")])).await;
        soon(lines.recv()).await.unwrap()
    };
    assert_eq!(
        line(&rig, "/closed").await,
        "500 X_Door=REDACTED&page=REDACTED REDACTED\n"
    );
    for route in routes {
        assert_eq!(
            line(&rig, "/none").await,
            "404 X_Door=REDACTED&page=2 REDACTED\n"
        );
        rig.model.routes.remove(&route.origin);
        rig.apply().await;
    }
    assert_eq!(line(&rig, "/none").await, "404 X_Door=s3&page=2 s3\n");
}

#[tokio::test]
async fn the_line_of_a_client_that_left_has_the_id_that_the_backend_got() {
    let (backend, mut heads) = unanswering().await;
    let mut lines = None;
    let mut rig = Rig::with(|it| lines = Some(log_as("$status $req_id", it)));
    rig.route(ingress("/", "app", |_, _| {}))
        .upstream("app", upstream([backend]))
        .apply()
        .await;
    let head = abandon(rig.address, &mut heads).await.to_lowercase();
    let line = soon(lines.unwrap().recv()).await.unwrap();
    let id = line.trim().strip_prefix("499 ").unwrap();
    assert!(
        head.contains(&format!("x-request-id: {id}\r\n")),
        "{line}{head}"
    );
}

#[test]
fn ingress_nginxs_line_comes_beside_the_fixed_one() {
    let log = crate::process::alone(async {
        let (sender, mut lines) = mpsc::unbounded_channel();
        let mut rig = Rig::with(|options| {
            options.workers = 1.try_into().unwrap();
            options.access_log = true;
            options.access_log_output = LogOutput::new(move |it| _ = sender.send(it.to_owned()));
        });
        rig.route(ingress("/", "app", |_, it| {
            it.global = Some(Arc::default())
        }))
        .upstream("app", upstream([Server::echo().await.address]))
        .apply()
        .await;
        // The one worker has written all of the first request before it takes the second.
        for path in ["/first", "/second"] {
            rig.get(path).await;
            assert!(soon(lines.recv()).await.unwrap().contains(path));
        }
    });
    if let Some(log) = log {
        let is_fixed = |line: &str| line.contains("access") && line.contains("/first");
        assert!(log.lines().any(is_fixed), "{log}");
    }
}

#[tokio::test]
async fn an_id_that_only_the_line_needs_stays_from_the_backend() {
    let mut rig = Rig::with(|it| _ = log_as("$req_id", it));
    let global = nginx::Global {
        makes_request_ids: false,
        ..Default::default()
    };
    rig.route(ingress("/", "app", |_, it| {
        it.global = Some(Arc::new(global))
    }))
    .upstream("app", upstream([Server::echo().await.address]))
    .apply()
    .await;
    assert!(rig.get("/").await.echoed("x-request-id").is_empty());
}
