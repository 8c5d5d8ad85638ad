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
