//! Filters, and the options that annotations set.

use futures::SinkExt;
use http_body::Frame;
use http_body_util::BodyExt;
use tokio::sync::mpsc;

use crate::support::*;

async fn filtered(path: PathMatch, filters: impl Into<Vec<Filter>>) -> Rig {
    let rule = with_policy(matching(path, "app"), |policy| {
        policy.filters = filters.into()
    });
    Rig::serving(rule, upstream([Server::echo().await.address])).await
}

fn prefix(path: &str) -> PathMatch {
    PathMatch::Prefix(path.into())
}

fn pairs(pairs: &[(&str, &str)]) -> Vec<(Str, Str)> {
    pairs
        .iter()
        .map(|&(name, value)| (name.into(), value.into()))
        .collect()
}

#[tokio::test]
async fn headers_are_edited_by_the_rule_and_then_by_the_backend() {
    let set = |set| HeaderEdits {
        set: pairs(set),
        ..HeaderEdits::default()
    };
    let edits = HeaderEdits {
        set: pairs(&[
            ("X-Set", "rule"),
            ("x-both", "rule"),
            ("content-length", "1"),
        ]),
        add: pairs(&[("x-add", "2")]),
        remove: vec!["X-Gone".into(), "server".into()],
    };
    let own = vec![
        Filter::RequestHeaders(set(&[("x-both", "backend")])),
        Filter::ResponseHeaders(set(&[("x-own", "1")])),
    ];
    let rule = Rule {
        backends: vec![Backend {
            filters: own,
            ..backend("app", 1)
        }],
        ..with_policy(rule("/", ""), |policy| {
            policy.filters = vec![
                Filter::RequestHeaders(edits.clone()),
                Filter::ResponseHeaders(edits),
            ]
        })
    };
    let rig = Rig::serving(rule, upstream([Server::echo().await.address])).await;
    let reply = rig
        .send(request(
            "GET",
            "/",
            &[("x-set", "old"), ("x-add", "1"), ("x-gone", "1")],
        ))
        .await;
    let sent = ["x-set", "x-add", "x-gone", "x-both", "content-length"]
        .map(|name| reply.echoed(name).join(","));
    assert_eq!(sent, ["rule", "1,2", "", "backend", ""]);
    assert_eq!(
        ["x-set", "x-own", "server"].map(|name| reply.header(name)),
        [Some("rule"), Some("1"), None]
    );
}

#[tokio::test]
async fn paths_are_rewritten_and_the_query_is_kept() {
    let to_prefix = |p: &str| PathEdit::Prefix(p.into());
    let template = |t: &str| PathEdit::Template(t.into());
    let groups = || PathMatch::RegexPrefix("/svc(/|$)(.*)".into());
    for (path, edit, sent, expected) in [
        (
            prefix("/svc/"),
            to_prefix("/api/"),
            "/svc/x?a=%20&b",
            "/api/x?a=%20&b",
        ),
        (prefix("/svc"), to_prefix("/api"), "/svc", "/api"),
        (prefix("/svc"), to_prefix("/api"), "/svc/", "/api/"),
        (prefix("/svc"), to_prefix("/"), "/svc/x", "/x"),
        (prefix("/svc"), to_prefix(""), "/svc", "/"),
        (prefix("/"), to_prefix("/api"), "/x", "/api/x"),
        (
            prefix("/svc"),
            PathEdit::Full("/a b?".into()),
            "/svc/x?q",
            "/a%20b%3F?q",
        ),
        (groups(), template("/$2"), "/svc/x/y?q", "/x/y?q"),
        (
            groups(),
            template("/find?name=$2"),
            "/svc/x&admin?q",
            "/find?name=x%26admin&q",
        ),
    ] {
        let rewrite = Rewrite {
            hostname: Some("inner.test".into()),
            path: Some(edit),
        };
        let reply = filtered(path, [Filter::Rewrite(rewrite)])
            .await
            .get(sent)
            .await;
        assert_eq!(
            (reply.target(), reply.echoed("host")),
            (expected, vec!["inner.test"])
        );
    }
}

#[tokio::test]
async fn redirects_carry_the_right_port() {
    let plain = || Redirect {
        scheme: None,
        hostname: None,
        port: None,
        path: None,
        status: 307,
    };
    let https = || Some("https".into());
    for (redirect, location) in [
        (
            Redirect {
                hostname: Some("new.test".into()),
                ..plain()
            },
            "http://new.test:8080/old/x?q",
        ),
        (
            Redirect {
                scheme: https(),
                ..plain()
            },
            "https://app.test/old/x?q",
        ),
        (
            Redirect {
                scheme: https(),
                port: Some(8443),
                ..plain()
            },
            "https://app.test:8443/old/x?q",
        ),
        (
            Redirect {
                port: Some(80),
                path: Some(PathEdit::Prefix("/new".into())),
                ..plain()
            },
            "http://app.test/new/x?q",
        ),
    ] {
        let rig = filtered(prefix("/old"), [Filter::Redirect(redirect)]).await;
        let reply = rig
            .send(request("GET", "/old/x?q", &[("host", "app.test:1")]))
            .await;
        assert_eq!(
            (reply.status, reply.header("location")),
            (307, Some(location))
        );
    }
}

#[tokio::test]
async fn cors_grants_only_the_allowed_origins() {
    let cors = Cors {
        allow_origins: vec!["https://*.a.test".into()],
        allow_methods: vec!["GET".into(), "PUT".into()],
        allow_headers: vec!["*".into()],
        expose_headers: vec!["*".into()],
        allow_credentials: true,
        max_age: 60,
    };
    let rig = filtered(prefix("/"), [Filter::Cors(cors)]).await;
    let ask = async |method, origin| {
        let asked = [
            ("access-control-request-method", "PUT"),
            ("access-control-request-headers", "x-1, x-2"),
        ];
        rig.send(request(
            method,
            "/",
            &[("origin", origin), asked[0], asked[1]],
        ))
        .await
    };

    let reply = ask("OPTIONS", "https://x.y.a.test").await;
    let granted = [
        "allow-origin",
        "allow-methods",
        "allow-headers",
        "allow-credentials",
        "max-age",
    ]
    .map(|name| reply.header(&format!("access-control-{name}")).unwrap());
    assert_eq!(
        (reply.status, granted),
        (
            204,
            ["https://x.y.a.test", "GET, PUT", "x-1, x-2", "true", "60"]
        )
    );

    let reply = ask("PUT", "https://x.a.test:443").await;
    assert_eq!(
        (reply.status, reply.header("access-control-allow-origin")),
        (200, Some("https://x.a.test:443"))
    );
    assert!(
        reply
            .header("access-control-expose-headers")
            .unwrap()
            .contains("endpoint")
    );
    for origin in [
        "https://a.test",
        "http://x.a.test",
        "https://x.a.test:444",
        "https://x.a.test.evil",
        "null",
    ] {
        for method in ["OPTIONS", "GET"] {
            assert_eq!(
                ask(method, origin)
                    .await
                    .header("access-control-allow-origin"),
                None,
                "{origin}"
            );
        }
    }
}

fn mirror(name: &str, numerator: u32) -> Filter {
    Filter::Mirror(Mirror {
        upstream: upstream_id(name),
        numerator,
        denominator: 100,
    })
}

#[tokio::test]
async fn mirrors_get_their_share_of_whole_requests() {
    let (seen, mut bodies) = mpsc::unbounded_channel();
    let recorder = Server::start(move |request: http::Request<hyper::body::Incoming>| {
        let seen = seen.clone();
        async move {
            seen.send(request.into_body().collect().await.unwrap().to_bytes())
                .unwrap();
            status(500)
        }
    });
    let mut rig = filtered(prefix("/"), [mirror("copy", 25), mirror("never", 0)]).await;
    let never = Server::echo().await;
    rig.upstream("copy", upstream([recorder.await.address]))
        .upstream("never", upstream([never.address]))
        .apply()
        .await;
    for _ in 0..100 {
        assert!(
            rig.send(post("/", full("payload")))
                .await
                .body
                .ends_with("payload")
        );
    }
    for _ in 0..22 {
        assert_eq!(soon(bodies.recv()).await.unwrap(), "payload");
    }
    assert!(bodies.len() <= 6 && never.connections() == 0);
}

#[tokio::test]
async fn a_mirror_that_takes_nothing_is_dropped_and_holds_nothing_up() {
    let stuck = tcp_server(|stream| async move {
        std::future::pending::<()>().await;
        drop(stream);
    });
    let counts = Server::start(async |request: http::Request<hyper::body::Incoming>| {
        http::Response::new(full(
            request
                .into_body()
                .collect()
                .await
                .unwrap()
                .to_bytes()
                .len()
                .to_string(),
        ))
    });
    let mut rig = filtered(prefix("/"), [mirror("copy", 100)]).await;
    rig.upstream("copy", upstream([stuck.await]))
        .upstream("app", upstream([counts.await.address]))
        .apply()
        .await;
    assert_eq!(
        rig.send(post("/", full(vec![0; 48 << 20]))).await.body,
        (48 << 20).to_string()
    );
}

async fn with_options(
    path: PathMatch,
    adjust: impl FnOnce(&mut Policy),
    upstream_options: UpstreamOptions,
) -> Rig {
    let mut rig = Rig::new();
    let origin = Origin::new(OriginKind::Ingress, "ns", "app");
    rig.route(Route {
        origin,
        ..route("app", [with_policy(matching(path, "app"), adjust)])
    });
    let upstream = Upstream {
        options: Some(Box::new(upstream_options)),
        ..upstream([Server::echo().await.address])
    };
    rig.upstream("app", upstream).apply().await;
    rig
}

#[tokio::test]
async fn the_matched_path_is_stripped_and_the_service_names_host_and_base() {
    let options = |policy: &mut Policy| {
        policy.strip_path = true;
        policy.replace_host = true;
    };
    let service = UpstreamOptions {
        host_header: Some("inner".into()),
        path: Some("/v1".into()),
        ..Default::default()
    };
    let rig = with_options(PathMatch::StartsWith("/svc".into()), options, service).await;
    let reply = rig.get("/svc/x?q").await;
    assert_eq!(
        (reply.target(), reply.echoed("host")),
        ("/v1/x?q", vec!["inner"])
    );
    assert_eq!(reply.echoed("x-real-ip"), ["127.0.0.1"]);
    assert_eq!(rig.get("/svc").await.target(), "/v1");
    assert_eq!(rig.get("/svc../admin").await.status, 400);
}

#[tokio::test]
async fn a_body_past_the_limit_gets_413_whether_or_not_its_length_is_declared() {
    let options = |policy: &mut Policy| policy.guards.max_body_bytes = Some(4);
    let rig = with_options(prefix("/"), options, UpstreamOptions::default()).await;
    assert_eq!(rig.send(post("/", full("1234"))).await.status, 200);
    assert_eq!(rig.send(post("/", full("12345"))).await.status, 413);
    let (mut frames, body) = channel();
    let (reply, _) = tokio::join!(
        rig.send(post("/", body)),
        frames.send(Frame::data("12345".into()))
    );
    assert_eq!(reply.status, 413);
}

#[tokio::test]
async fn plain_http_is_redirected_or_refused_but_for_acme_challenges() {
    for (plain_http, status) in [(PlainHttp::Redirect(301), 301), (PlainHttp::Refuse, 426)] {
        let options = |policy: &mut Policy| policy.guards.plain_http = Some(plain_http);
        let rig = with_options(prefix("/"), options, UpstreamOptions::default()).await;
        assert_eq!(rig.get("/").await.status, status);
        assert_eq!(
            rig.get("/.well-known/acme-challenge/token").await.status,
            200
        );
    }
}
