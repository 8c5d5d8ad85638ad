//! HTTPS towards clients, and TLS towards backends.

use std::sync::Arc;

use rustls::HandshakeKind;

use crate::support::*;

fn https(
    rig: &Rig,
    name: &str,
    hostname: Option<&str>,
    certificates: &[&Arc<Certificate>],
) -> Listener {
    let certificates = certificates.iter().copied().cloned().collect();
    Listener {
        hostname: hostname.map(Into::into),
        certificates,
        ..rig.listener(name, Protocol::Https)
    }
}

async fn rig() -> Rig {
    let mut rig = Rig::new();
    rig.route(route("app", [rule("/", "app")]))
        .upstream("app", upstream([Server::echo().await.address]));
    rig
}

#[tokio::test]
async fn the_server_name_chooses_the_listener_and_then_the_certificate() {
    let ca = Authority::new("ca");
    let mut rig = rig().await;
    let [wild, exact, other] =
        [["*.all.test"], ["x.all.test"], ["other.test"]].map(|names| ca.issue(&names));
    let web = https(&rig, "web", Some("*.test"), &[&wild, &exact]);
    rig.listen([web, https(&rig, "other", Some("other.test"), &[&other])])
        .apply()
        .await;
    let tls = ca.client(None, &["h2", "http/1.1"]);
    for (name, certificate) in [
        ("y.all.test", &wild),
        ("x.all.test", &exact),
        ("other.test", &other),
    ] {
        assert!(tls.is_shown(rig.address, name, certificate).await, "{name}");
    }
    assert!(tls.connect(rig.address, "unknown.example").await.is_err());

    let stream = tls.connect(rig.address, "x.all.test").await.unwrap();
    assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
    let mut client = Client::http2(stream).await;
    assert_eq!(client.get("/").await.echoed("x-forwarded-proto"), ["https"]);
    for (host, status) in [("other.test", 421), ("unknown.example", 404)] {
        assert_eq!(
            client
                .send(request("GET", "/", &[("host", host)]))
                .await
                .status,
            status
        );
    }
}

#[tokio::test]
async fn rotation_keeps_connections_open() {
    let ca = Authority::new("ca");
    let mut rig = rig().await;
    let old = ca.issue(&["app.test"]);
    let new = ca.issue(&["app.test"]);
    let tls = ca.client(None, &[]);
    rig.listen([https(&rig, "web", None, &[&old])])
        .apply()
        .await;
    let mut client = Client::http1(tls.connect(rig.address, "app.test").await.unwrap()).await;
    rig.listen([https(&rig, "web", None, &[&new])])
        .apply()
        .await;
    assert_eq!(client.get("/").await.status, 200);
    assert!(
        ca.client(None, &[])
            .is_shown(rig.address, "app.test", &new)
            .await
    );
}

#[tokio::test]
async fn ingresses_bring_certificates_and_the_older_one_wins_a_name() {
    let ca = Authority::new("ca");
    let mut rig = rig().await;
    let [default, older, newer] = [(); 3].map(|()| ca.issue(&["app.test", "x.y.test"]));
    let redirecting = with_policy(rule("/", "app"), |policy| {
        policy.guards.plain_http = Some(PlainHttp::RedirectIfCertificate)
    });
    let ingress = |name, created, hostname: Option<&str>, certificate: &Arc<Certificate>| Route {
        created: Some(created),
        listeners: vec![listener_id("web"), listener_id("plain")],
        certificates: vec![HostCertificate {
            hostname: hostname.map(Into::into),
            certificate: certificate.clone(),
        }],
        ..route(name, [redirecting.clone()])
    };
    let mut plain = rig.listener("plain", Protocol::Http);
    let plain_address = free_address();
    plain.sockets[0].address = plain_address;
    rig.listen([https(&rig, "web", None, &[&default]), plain]);
    rig.route(ingress("b", 1, Some("app.test"), &older))
        .route(ingress("a", 2, None, &newer))
        .apply()
        .await;
    let address = rig.address;
    let shown = async |name, certificate| {
        ca.client(None, &[])
            .is_shown(address, name, certificate)
            .await
    };
    assert!(shown("app.test", &older).await && shown("x.y.test", &newer).await);

    rig.route(ingress("a", 2, Some("*.test"), &newer))
        .route(route("b", []))
        .apply()
        .await;
    assert!(shown("app.test", &newer).await && shown("x.y.test", &default).await);
    let mut client = Client::http1(connect(plain_address).await).await;
    assert_eq!(
        client.get("/a?b").await.header("location"),
        Some("https://app.test/a?b")
    );
    assert_eq!(
        client
            .send(request("GET", "/", &[("host", "x.y.test")]))
            .await
            .status,
        200
    );
}

#[tokio::test]
async fn client_certificates_are_checked_against_the_current_authorities() {
    let [ca, first, second] = ["ca", "first", "second"].map(Authority::new);
    let mut rig = rig().await;
    let listener = https(&rig, "web", None, &[&ca.issue(&["app.test"])]);
    let address = rig.address;
    let mut demand = async |authorities: &[&Authority], insecure_fallback| {
        let certificates = authorities
            .iter()
            .flat_map(|authority| authority.authorities().certificates)
            .collect();
        let validation = ClientValidation {
            authorities: Authorities {
                sources: vec![],
                certificates,
            },
            insecure_fallback,
        };
        rig.listen([Listener {
            client_validation: Some(validation),
            ..listener.clone()
        }])
        .apply()
        .await;
    };
    let passes = async |tls: &TlsClient| {
        let Ok(stream) = tls.connect(address, "app.test").await else {
            return false;
        };
        Client::http1(stream)
            .await
            .open(request("GET", "/", &[]))
            .await
            .is_ok()
    };
    let [known, stranger] =
        [&first, &second].map(|issuer| ca.client(Some(&issuer.issue(&["client"])), &[]));
    let anonymous = ca.client(None, &[]);

    demand(&[&first], true).await;
    assert!(passes(&stranger).await && passes(&anonymous).await);
    demand(&[&first], false).await;
    // These two hold tickets from before, which must not let them in.
    assert!(!passes(&stranger).await && !passes(&anonymous).await);
    assert!(passes(&known).await);

    let resumed = known.connect(address, "app.test").await.unwrap();
    assert_eq!(
        resumed.get_ref().1.handshake_kind(),
        Some(HandshakeKind::Resumed)
    );
    let mut open = Client::http1(resumed).await;
    demand(&[&first, &second], false).await;
    assert_eq!(open.get("/").await.status, 200);
    demand(&[&second], false).await;
    assert_eq!(open.get("/").await.status, 421);
    demand(&[], false).await;
    assert!(!passes(&known).await && !passes(&anonymous).await);
}

#[tokio::test]
async fn backends_are_verified_by_authority_and_name() {
    let [ca, other] = ["ca", "other"].map(Authority::new);
    let mut rig = rig().await;
    let server = Server::start_with(
        Some(ca.server(&["inner.test", "spiffe://test/app"], None)),
        echo,
    )
    .await;
    let dns = |n: &str| SubjectAltName::Hostname(n.into());
    let uri = |n: &str| SubjectAltName::Uri(n.into());
    for (authority, hostname, subject_alt_names, status) in [
        (&ca, "inner.test", vec![], 200),
        (&other, "inner.test", vec![], 502),
        (&ca, "wrong.test", vec![], 502),
        (&ca, "wrong.test", vec![dns("inner.test")], 200),
        (
            &ca,
            "wrong.test",
            vec![dns("no.test"), uri("spiffe://test/app")],
            200,
        ),
        (
            &ca,
            "inner.test",
            vec![dns("no.test"), uri("spiffe://test/no")],
            502,
        ),
    ] {
        let tls = BackendTls {
            hostname: hostname.into(),
            subject_alt_names,
            authorities: Some(authority.authorities()),
        };
        rig.upstream(
            "app",
            Upstream {
                tls: Some(Arc::new(tls.clone())),
                ..upstream([server.address])
            },
        )
        .apply()
        .await;
        assert_eq!(rig.get("/").await.status, status, "{tls:?}");
    }
    assert_eq!(rig.errors("backend_tls"), 3);
}

#[tokio::test]
async fn the_gateway_shows_its_certificate_to_backends() {
    let ca = Authority::new("ca");
    let mut rig = rig().await;
    let server = Server::start_with(Some(ca.server(&["inner.test"], Some(&ca))), echo).await;
    rig.upstream(
        "app",
        Upstream {
            protocol: Some(BackendProtocol::Http1Tls),
            ..upstream([server.address])
        },
    );
    for (backend_certificate, status) in [(Some(ca.issue(&["gateway"])), 200), (None, 502)] {
        let gateway = Gateway {
            listeners: vec![rig.listener("web", Protocol::Http)],
            backend_certificate,
        };
        rig.model
            .gateways
            .insert(listener_id("").owner, Arc::new(gateway));
        rig.apply().await;
        assert_eq!(rig.get("/").await.status, status);
    }
}

#[tokio::test]
async fn a_backend_may_show_the_very_certificate_that_is_its_authority() {
    let mut rig = rig().await;
    let current = self_signed("inner.test", 4000);
    let expired = self_signed("inner.test", 2000);
    let (_, stranger) = self_signed("inner.test", 4000);
    for (shown, trusted, hostname, status) in [
        (&current.0, &current.1, "inner.test", 200),
        (&current.0, &current.1, "wrong.test", 502),
        (&current.0, &stranger, "inner.test", 502),
        (&expired.0, &expired.1, "inner.test", 502),
    ] {
        let server = Server::start_with(Some(shown.clone()), echo).await;
        let tls = BackendTls {
            hostname: hostname.into(),
            subject_alt_names: Vec::new(),
            authorities: Some(trusted.clone()),
        };
        rig.upstream(
            "app",
            Upstream {
                tls: Some(Arc::new(tls)),
                ..upstream([server.address])
            },
        )
        .apply()
        .await;
        assert_eq!(rig.get("/").await.status, status, "{hostname}");
    }
}

#[tokio::test]
async fn a_backend_may_end_a_body_without_close_notify_but_not_cut_one_short() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let mut rig = rig().await;
    for (head, is_whole) in [("", true), ("content-length: 9\r\n", false)] {
        let (tls, _) = self_signed("inner.test", 4000);
        let server = tcp_server(move |stream| {
            let accepting = tls.accept(stream);
            async move {
                let mut stream = accepting.await.unwrap();
                assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
                let response = format!("HTTP/1.0 200 OK\r\n{head}\r\nhello");
                stream.write_all(response.as_bytes()).await.unwrap();
                stream.flush().await.unwrap();
            }
        });
        let protocol = Some(BackendProtocol::Http1Tls);
        rig.upstream(
            "app",
            Upstream {
                protocol,
                ..upstream([server.await])
            },
        )
        .apply()
        .await;
        let answer = exchange(
            rig.address,
            "GET / HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n",
        )
        .await;
        assert_eq!(answer.ends_with("hello\r\n0\r\n\r\n"), is_whole, "{answer}");
        assert_eq!(rig.errors("backend_reset"), u64::from(!is_whole));
    }
}
