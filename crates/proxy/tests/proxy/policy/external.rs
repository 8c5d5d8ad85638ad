//! External authorisation.

use std::sync::{Arc, Mutex};

use futures::SinkExt;
use http_body::Frame;
use http_body_util::BodyExt;

use super::*;

type Questions = Arc<Mutex<Vec<String>>>;

/// The Service `auth`. It answers with the status that `Authorization` names, by default 401, and notes
/// each question as an echo server would.
async fn authoriser() -> (Server, Questions) {
    let questions = Questions::default();
    let noted = questions.clone();
    let server = Server::start(move |request| {
        let noted = noted.clone();
        async move {
            let wanted = request
                .headers()
                .get("authorization")
                .and_then(|it| it.to_str().ok()?.parse().ok());
            let question = echo(request)
                .await
                .into_body()
                .collect()
                .await
                .unwrap()
                .to_bytes();
            noted
                .lock()
                .unwrap()
                .push(String::from_utf8_lossy(&question).into());
            let headers = [
                ("x-user", "ada"),
                ("x-other", "1"),
                ("keep-alive", "x"),
                ("content-type", "text/auth"),
            ];
            response(wanted.unwrap_or(401), &headers, "its own words")
        }
    });
    (server.await, questions)
}

fn last(questions: &Questions) -> String {
    questions.lock().unwrap().last().unwrap().clone()
}

fn external(more: &str) -> String {
    format!(
        "authentication: [{{external: {{backendRef: {{name: auth, port: 80}}, responseHeaders: [X-User], {more}}}}}]"
    )
}

#[tokio::test]
async fn the_server_decides_and_when_it_cannot_the_request_is_refused() {
    let (server, questions) = authoriser().await;
    let site = Site::with_policy(
        &external("path: /check, signInURL: 'https://id.test/in'"),
        &service("auth", &[server.address]),
    )
    .await;
    let headers = [
        ("authorization", "202"),
        ("x_user", "root"),
        ("x-original-url", "/open"),
        ("cookie", "a=b"),
    ];
    let reply = site
        .rig
        .send(request("PUT", "/a/../b?c", &headers).map(|_| full("body")))
        .await;
    assert_eq!(
        [
            reply.echoed("x-user"),
            reply.echoed("x_user"),
            reply.echoed("x-other")
        ],
        [vec!["ada"], vec![], vec![]]
    );
    assert!(reply.body.ends_with("\nbody"));
    let question = last(&questions);
    for part in [
        "GET /check ",
        "cookie: a=b",
        "x-forwarded-method: PUT",
        "x-original-url: http://app.test/b?c\n",
    ] {
        assert!(question.contains(part), "no {part} in {question}");
    }
    assert!(
        !question.contains("body") && !question.contains("root") && !question.contains("/open"),
        "{question}"
    );

    let denied = site.get("/", &[("authorization", "403"), BROWSER]).await;
    assert_eq!((denied.status, &*denied.body), (403, "its own words"));
    assert_eq!(site.status("/", &[]).await, 401);
    assert_eq!(
        site.status("/", &[BROWSER, ("sec-fetch-mode", "cors")])
            .await,
        401
    );
    let sent_away = site.get("/a?b=c", &[BROWSER]).await;
    assert_eq!(
        sent_away.header("location"),
        Some("https://id.test/in?rd=http%3A%2F%2Fapp.test%2Fa%3Fb%3Dc")
    );

    assert_eq!(site.status("/", &[("authorization", "500")]).await, 503);
    server.stop();
    eventually(async || site.status("/", &[("authorization", "200")]).await == 503).await;
    let silent = Server::start(|_| std::future::pending()).await;
    let site = Site::with_policy(
        &external("timeout: 50ms"),
        &service("auth", &[silent.address]),
    )
    .await;
    assert_eq!(site.status("/", &[]).await, 503);
}

#[tokio::test]
async fn a_cached_verdict_holds_only_for_its_credentials_and_path() {
    let (server, questions) = authoriser().await;
    let site = Site::with_policy(
        &external("cache: {ttl: 1h}"),
        &service("auth", &[server.address]),
    )
    .await;
    for (path, credentials, asked) in [
        ("/", "200", 1),
        ("/", "200", 1),
        ("/b", "200", 2),
        ("/", "403", 3),
        ("/", "403", 4),
    ] {
        let reply = site.get(path, &[("authorization", credentials)]).await;
        assert_eq!(
            (reply.status.to_string(), questions.lock().unwrap().len()),
            (credentials.to_owned(), asked)
        );
        assert_eq!(reply.echoed("x-user") == ["ada"], reply.status == 200);
    }
}

fn filtered(settings: &str, server: &Server) -> String {
    let filter = format!(
        "{{type: ExternalAuth, externalAuth: {{backendRef: {{name: auth, port: 80}}, {settings}}}}}"
    );
    http_route("app", &format!("{{filters: [{filter}], {TO_APP}}}"))
        + &service("auth", &[server.address])
}

#[tokio::test]
async fn the_filter_repeats_the_request_with_its_body_and_copies_no_framing() {
    let (server, questions) = authoriser().await;
    let site = Site::new(&filtered(
        "protocol: HTTP, http: {path: /check}, forwardBody: {maxSize: 8}",
        &server,
    ))
    .await;
    let send = async |status: &str, parts: &[&'static str]| {
        let (mut sender, body) = channel();
        let parts = parts.to_vec();
        tokio::spawn(async move {
            for part in parts {
                _ = sender.send(Frame::data(part.into())).await;
            }
        });
        let headers = [
            ("authorization", status),
            ("cookie", "a=b"),
            ("content-type", "text/own"),
            ("x_user", "root"),
        ];
        site.rig
            .send(request("POST", "/a?b", &headers).map(|_| body))
            .await
    };
    let reply = send("200", &["1234", "5678"]).await;
    assert!(
        reply.body.ends_with("\n12345678") && !reply.body.contains("root"),
        "{reply:?}"
    );
    assert_eq!(
        [
            reply.echoed("x-other"),
            reply.echoed("content-type"),
            reply.echoed("keep-alive")
        ],
        [vec!["1"], vec!["text/own"], vec![]]
    );
    let question = last(&questions);
    assert!(
        question.starts_with("POST /check/a?b ")
            && question.ends_with("\n12345678")
            && !question.contains("cookie"),
        "{question}"
    );
    assert_eq!(send("200", &["1234", "56789"]).await.status, 413);
    assert_eq!(send("202", &["1"]).await.status, 403);
}

/// One field of a protocol buffer that has a length.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    [
        &[number << 3 | 2, content.len().try_into().unwrap()],
        content,
    ]
    .concat()
}

#[tokio::test]
async fn the_filter_speaks_envoys_protocol() {
    let server = Server::start(async |request| {
        assert_eq!(
            request.uri().path(),
            "/envoy.service.auth.v3.Authorization/Check"
        );
        let question = request.into_body().collect().await.unwrap().to_bytes();
        let has_path = |path: &str| {
            question
                .windows(path.len() + 2)
                .any(|it| it == field(4, path.as_bytes()))
        };
        let header = |name: &str, value: &str| {
            field(
                2,
                &field(
                    1,
                    &[field(1, name.as_bytes()), field(2, value.as_bytes())].concat(),
                ),
            )
        };
        let message = if has_path("/ok") {
            let ok = [
                header("x-user", "ada"),
                header("content-length", "9"),
                field(5, b"cookie"),
            ]
            .concat();
            [field(1, &[]), field(3, &ok)].concat()
        } else if has_path("/no") {
            // 418, as a varint.
            [
                field(1, &[8, 7]),
                field(
                    2,
                    &[
                        field(1, &[8, 0xa2, 3]),
                        header("x-why", "tea"),
                        field(3, b"no"),
                    ]
                    .concat(),
                ),
            ]
            .concat()
        } else {
            Vec::new()
        };
        let framed = [&[0, 0, 0, 0, message.len() as u8][..], &message].concat();
        let trailers = http::HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
        http::Response::new(
            full(framed)
                .with_trailers(std::future::ready(Some(Ok(trailers))))
                .boxed(),
        )
    });
    let site = Site::new(&filtered("protocol: GRPC, grpc: {}", &server.await)).await;
    let reply = site
        .get("/ok", &[("x-user", "root"), ("cookie", "a=b")])
        .await;
    assert_eq!(
        [
            reply.echoed("x-user"),
            reply.echoed("cookie"),
            reply.echoed("content-length")
        ],
        [vec!["ada"], vec![], vec![]]
    );
    let reply = site.get("/no", &[]).await;
    assert_eq!(
        (reply.status, reply.header("x-why"), &*reply.body),
        (418, Some("tea"), "no")
    );
    assert_eq!(site.status("/silence", &[]).await, 503);
}
