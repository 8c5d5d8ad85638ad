//! Sessions, error pages, compression, and the spelling of paths.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use futures::SinkExt;
use http_body::Frame;
use http_body_util::BodyExt;

use super::*;

#[tokio::test]
async fn a_session_keeps_its_endpoint_at_any_weight_until_that_goes() {
    let (first, second) = (Server::echo().await, Server::echo().await);
    let route = |weights: [u32; 2], more: &str| {
        let backends = format!(
            "{{name: a, port: 80, weight: {}}}, {{name: b, port: 80, weight: {}}}",
            weights[0], weights[1]
        );
        http_route(
            "app",
            &format!(
                "{{matches: [{{path: {{value: /shop/}}}}], backendRefs: [{backends}], {more}}}"
            ),
        )
    };
    let services = service("a", &[first.address]) + &service("b", &[second.address]);
    let permanent = "sessionPersistence: {sessionName: s, absoluteTimeout: 1h, cookieConfig: {lifetimeType: Permanent}}";
    let on_service = "spec: {targetRefs: [{group: '', kind: Service, name: a}], sessionPersistence: {sessionName: s}}";
    let on_service = object(
        "gateway.networking.x-k8s.io/v1alpha1",
        "XBackendTrafficPolicy",
        "name: a",
        on_service,
    );
    for (of_rule, more, attributes) in [
        (
            "",
            policy("own", ON_ROUTE, "affinity: {cookie: {name: s}}"),
            "Path=/; HttpOnly",
        ),
        ("", on_service, "Path=/; HttpOnly"),
        (
            permanent,
            String::new(),
            "Path=/shop; Max-Age=3600; HttpOnly",
        ),
    ] {
        let mut site = Site::new(&(route([1, 0], of_rule) + &services + &more)).await;
        let reply = site.get("/shop", &[]).await;
        let (cookie, rest) = reply
            .header("set-cookie")
            .unwrap()
            .split_once("; ")
            .unwrap();
        assert!(rest.starts_with(attributes), "{rest}");

        site.apply(&route([0, 1], of_rule)).await;
        let reply = site.get("/shop", &[("cookie", cookie)]).await;
        assert_eq!(
            (reply.endpoint(), reply.header("set-cookie")),
            (first.address, None)
        );
        assert_eq!(site.get("/shop", &[]).await.endpoint(), second.address);
        let ancient = format!("{}.1", cookie.split_once('.').unwrap().0);
        assert_eq!(
            site.get("/shop", &[("cookie", &ancient)]).await.endpoint() == second.address,
            of_rule == permanent
        );

        site.apply(&service("a", &[free_address()])).await;
        let reply = site.get("/shop", &[("cookie", cookie)]).await;
        assert_eq!(
            (reply.endpoint(), reply.header("set-cookie").is_some()),
            (second.address, true)
        );
    }

    let both = service("a", &[first.address, second.address]);
    let site = Site::new(
        &(route(
            [1, 0],
            "sessionPersistence: {type: Header, sessionName: X-Session}",
        ) + &both),
    )
    .await;
    let began = site.get("/shop", &[]).await;
    let mut endpoints = HashSet::new();
    for _ in 0..6 {
        endpoints.insert(
            site.get(
                "/shop",
                &[("x-session", began.header("x-session").unwrap())],
            )
            .await
            .endpoint(),
        );
    }
    assert_eq!(endpoints, [began.endpoint()].into());
}

#[tokio::test]
async fn an_error_gets_its_page_and_keeps_its_status_and_its_challenge() {
    let pages = Server::start(async |request| {
        response(
            200,
            &[("content-type", "text/html")],
            format!("sorry {:?}", request.headers()["x-code"]),
        )
    })
    .await;
    let failing = Server::start(async |request| {
        response(
            request.uri().path()[1..].parse().unwrap(),
            &[("etag", "\"a\"")],
            "trace",
        )
    })
    .await;
    let spec = "errorPages: {statuses: [401, 503], backendRef: {name: sorry, port: 80}}, \
        authentication: [{basic: {secretName: staff}}], exceptPaths: [/503, /404]";
    let more = service("sorry", &[pages.address])
        + &service("app", &[failing.address])
        + &secret("staff", "auth: 'a:{PLAIN}b'");
    let site = Site::with_policy(spec, &more).await;
    let reply = site.get("/503", &[]).await;
    assert_eq!(
        (reply.status, &*reply.body, reply.header("etag")),
        (503, "sorry \"503\"", None)
    );
    let reply = site.get("/", &[]).await;
    assert_eq!(
        (reply.status, &*reply.body, reply.header("content-type")),
        (401, "sorry \"401\"", Some("text/html"))
    );
    assert!(reply.header("www-authenticate").is_some());
    assert_eq!(site.get("/404", &[]).await.body, "trace");
    pages.stop();
    eventually(async || site.get("/503", &[]).await.body == "trace").await;
}

fn decoded(encoding: Option<&str>, bytes: &[u8]) -> String {
    let mut reader: Box<dyn Read> = match encoding {
        Some("gzip") => Box::new(flate2::read::GzDecoder::new(bytes)),
        Some("br") => Box::new(brotli::Decompressor::new(bytes, 4096)),
        Some("zstd") => Box::new(zstd::Decoder::new(bytes).unwrap()),
        _ => Box::new(bytes),
    };
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    text
}

#[tokio::test]
async fn text_is_compressed_as_the_client_prefers_and_the_rest_is_left_alone() {
    let text = "All work and no play. ".repeat(20_000);
    let sent = text.clone();
    let server = Server::start(move |request| {
        let mut reply = response(
            200,
            &[
                ("content-type", "text/html; charset=utf-8"),
                ("etag", "\"a\""),
            ],
            sent.clone(),
        );
        // The client says what else the response has.
        for (name, value) in request.headers() {
            if let Some(name) = name.as_str().strip_prefix("answer-") {
                reply
                    .headers_mut()
                    .insert(name.parse::<http::HeaderName>().unwrap(), value.clone());
            }
        }
        std::future::ready(reply)
    });
    let mut site =
        Site::with_policy("compression: {}", &service("app", &[server.await.address])).await;
    let all = "gzip, deflate, br, zstd";
    for (accepted, extra, expected) in [
        (all, ("a", "b"), Some("zstd")),
        ("gzip, BR", ("a", "b"), Some("br")),
        ("gzip;q=0.9, *;q=0.1", ("a", "b"), Some("gzip")),
        ("gzip;q=0, deflate", ("a", "b"), None),
        (all, ("answer-content-type", "image/png"), None),
        (all, ("answer-content-type", "text/event-stream"), None),
        (all, ("answer-cache-control", "public, no-transform"), None),
    ] {
        let mut client = Client::http1(connect(site.rig.address).await).await;
        let (head, body) = client
            .open(request("GET", "/", &[("accept-encoding", accepted), extra]))
            .await
            .unwrap()
            .into_parts();
        let bytes = body.collect().await.unwrap().to_bytes();
        let encoding = head
            .headers
            .get("content-encoding")
            .map(|it| it.to_str().unwrap());
        assert_eq!(encoding, expected, "{accepted} {extra:?}");
        assert!(decoded(encoding, &bytes) == text);
        if expected.is_some() {
            assert!(bytes.len() < text.len() / 20);
            assert_eq!(
                [&head.headers["etag"], &head.headers["vary"]],
                ["W/\"a\"", "Accept-Encoding"]
            );
        }
    }

    // The most specific policy has the say.
    site.apply(
        &(policy("platform", ON_GATEWAY, "compression: {}")
            + &policy("own", ON_ROUTE, "compression: {encodings: []}")),
    )
    .await;
    assert_eq!(
        site.get("/", &[("accept-encoding", all)])
            .await
            .header("content-encoding"),
        None
    );
}

#[tokio::test]
async fn compression_holds_back_nothing_of_a_stream() {
    for encoding in ["gzip", "br", "zstd"] {
        let (mut lines, body) = channel();
        let body = Arc::new(Mutex::new(Some(body)));
        let server = Server::start(move |_| {
            let stream = body.lock().unwrap().take().unwrap();
            std::future::ready(
                response(200, &[("content-type", "application/x-ndjson")], "").map(|_| stream),
            )
        });
        let site =
            Site::with_policy("compression: {}", &service("app", &[server.await.address])).await;
        let mut client = Client::http1(connect(site.rig.address).await).await;
        let mut body = client
            .open(request("GET", "/", &[("accept-encoding", encoding)]))
            .await
            .unwrap()
            .into_body();
        let (reader, writer) = std::io::pipe().unwrap();
        let mut decoder: Box<dyn Write + Send> = match encoding {
            "gzip" => Box::new(flate2::write::GzDecoder::new(writer)),
            "br" => Box::new(brotli::DecompressorWriter::new(writer, 4096)),
            _ => Box::new(zstd::stream::write::Decoder::new(writer).unwrap()),
        };
        tokio::spawn(async move {
            while let Some(Ok(frame)) = body.frame().await {
                decoder
                    .write_all(frame.data_ref().unwrap())
                    .and_then(|()| decoder.flush())
                    .unwrap();
            }
        });
        let mut reader = tokio::net::unix::pipe::Receiver::from_owned_fd(reader.into()).unwrap();
        for line in ["{\"n\":1}\n", "{\"n\":2}\n"] {
            lines.send(Frame::data(line.into())).await.unwrap();
            let mut received = [0; 8];
            soon(tokio::io::AsyncReadExt::read_exact(
                &mut reader,
                &mut received,
            ))
            .await
            .unwrap();
            assert_eq!(received, line.as_bytes(), "{encoding}");
        }
    }
}

#[tokio::test]
async fn a_path_may_keep_its_spelling_but_never_its_dots() {
    let site = Site::with_policy("forwardPath: AsSent", "").await;
    for (sent, forwarded) in [
        ("//a/%62?c", "//a/%62?c"),
        ("/admin/../a", "/a"),
        ("/admin/%2E%2e/a", "/a"),
    ] {
        assert_eq!(site.get(sent, &[]).await.target(), forwarded);
    }
}
