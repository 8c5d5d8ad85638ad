//! Active and passive health checks.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::sync::{mpsc, oneshot};
use tombolo_model::balancing::{ActiveCheck, CheckKind, Healthy, PassiveCheck, Unhealthy};

use crate::support::*;

const UNHEALTHY: &str =
    r#"proxy_upstream_endpoints{upstream="Service ns/app:80",state="unhealthy"}"#;

fn is_healthy(rig: &Rig, address: SocketAddr) -> bool {
    rig.proxy
        .health(&upstream_id("app"))
        .iter()
        .any(|endpoint| endpoint.address == address && endpoint.healthy)
}

fn active(kind: CheckKind, successes: u8, failures: u8) -> ActiveCheck {
    let interval = Some(1);
    let failures = Some(failures);
    ActiveCheck {
        kind: Some(kind),
        timeout: Some(60),
        healthy: Healthy {
            interval,
            successes: Some(successes),
            http_statuses: None,
        },
        unhealthy: Unhealthy {
            interval,
            http_failures: failures,
            tcp_failures: failures,
            ..Unhealthy::default()
        },
        ..ActiveCheck::default()
    }
}

fn passive(addresses: &[SocketAddr], threshold: u8) -> Upstream {
    with_balancing(upstream(addresses.to_vec()), |balancing| {
        let unhealthy = Unhealthy {
            http_failures: Some(3),
            ..Unhealthy::default()
        };
        (balancing.passive, balancing.threshold) = (
            Some(PassiveCheck {
                unhealthy,
                ..PassiveCheck::default()
            }),
            Some(threshold),
        );
    })
}

#[tokio::test]
async fn probes_take_an_endpoint_out_and_bring_it_back_at_the_configured_counts() {
    // Each probe waits for the test to choose its status, so the one before it has been counted by
    // then.
    let (asked, mut probes) = mpsc::unbounded_channel();
    let server = Server::start(move |request: Request<Incoming>| {
        let asked = asked.clone();
        async move {
            if request.uri() != "/ready" || request.headers()["x-probe"] != "yes" {
                return status(200);
            }
            let (answer, chosen) = oneshot::channel();
            asked.send(answer).unwrap();
            status(chosen.await.unwrap_or(200))
        }
    });
    let headers = [("x-probe".into(), vec!["yes".into()])].into();
    let check = ActiveCheck {
        http_path: Some("/ready".into()),
        headers,
        ..active(CheckKind::Http, 2, 3)
    };
    let upstream = with_balancing(upstream([server.await.address]), |balancing| {
        balancing.active = Some(check)
    });
    let rig = Rig::serving(rule("/", "app"), upstream).await;
    for (traffic, answer) in [
        (200, 500),
        (200, 500),
        (200, 500),
        (503, 200),
        (503, 200),
        (200, 200),
    ] {
        let probe = soon(probes.recv()).await.unwrap();
        assert_eq!(
            (rig.get("/").await.status, rig.metric(UNHEALTHY)),
            (traffic, u64::from(traffic == 503))
        );
        probe.send(answer).unwrap();
    }
}

#[tokio::test]
async fn every_kind_of_probe_tells_a_sick_endpoint_from_a_sound_one() {
    let ca = Authority::new("ca");
    let check = async |kind, tls: bool| {
        let serving = Arc::new(AtomicBool::new(false));
        let state = serving.clone();
        let acceptor = tls.then(|| ca.server(&["probe.test"], None));
        let server = Server::start_with(acceptor, move |request: Request<Incoming>| {
            let serving = state.load(Ordering::Relaxed);
            async move {
                if request.uri().path() != "/grpc.health.v1.Health/Check" {
                    return status(if serving { 200 } else { 503 });
                }
                let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
                let message = full(vec![0, 0, 0, 0, 2, 8, if serving { 1 } else { 2 }]);
                Response::new(message.with_trailers(async { Some(Ok(trailers)) }).boxed())
            }
        });
        let address = if kind == CheckKind::Tcp {
            free_address()
        } else {
            server.await.address
        };
        let check = ActiveCheck {
            https_sni: Some("probe.test".into()),
            ..active(kind, 1, 1)
        };
        let trust = BackendTls {
            hostname: "other".into(),
            subject_alt_names: vec![],
            authorities: Some(ca.authorities()),
        };
        let upstream = Upstream {
            tls: tls.then(|| Arc::new(trust)),
            ..upstream([address])
        };
        let rig = Rig::serving(
            rule("/", "app"),
            with_balancing(upstream, |balancing| balancing.active = Some(check)),
        )
        .await;
        eventually(async || !is_healthy(&rig, address)).await;
        serving.store(true, Ordering::Relaxed);
        let _listening =
            (kind == CheckKind::Tcp).then(|| std::net::TcpListener::bind(address).unwrap());
        eventually(async || is_healthy(&rig, address)).await;
    };
    let kinds = [
        (CheckKind::Tcp, false),
        (CheckKind::Https, true),
        (CheckKind::Grpc, false),
        (CheckKind::Grpcs, true),
    ];
    futures::future::join_all(kinds.map(|(kind, tls)| check(kind, tls))).await;
}

#[tokio::test]
async fn failing_requests_eject_an_endpoint_and_that_survives_a_new_model() {
    let sick = Server::start(async |_| status(500)).await.address;
    let sound = Server::echo().await.address;
    let mut rig = Rig::with(|options| options.limits.cool_down = PATIENCE * 10);
    rig.route(route("app", [rule("/", "app")]))
        .upstream("app", passive(&[sick, sound], 0))
        .apply()
        .await;
    let mut failures = 0;
    for _ in 0..20 {
        failures += usize::from(rig.get("/").await.status == 500);
    }
    assert_eq!(failures, 3);

    rig.upstream("app", passive(&[sick, sound], 49))
        .apply()
        .await;
    assert_eq!(
        (rig.get("/").await.status, is_healthy(&rig, sick)),
        (200, false)
    );
    rig.upstream("app", passive(&[sick, sound], 50))
        .apply()
        .await;
    assert_eq!(rig.get("/").await.status, 503);
    rig.upstream("app", upstream([sick, sound])).apply().await;
    assert!(is_healthy(&rig, sick));
}

#[tokio::test]
async fn an_endpoint_that_no_probe_can_restore_returns_after_the_cool_down() {
    let sick = Server::start(async |_| status(500)).await.address;
    let mut rig = Rig::with(|options| options.limits.cool_down = Duration::from_secs(1));
    rig.route(route("app", [rule("/", "app")]))
        .upstream("app", passive(&[sick], 0))
        .apply()
        .await;
    eventually(async || rig.get("/").await.status == 503).await;
    eventually(async || rig.get("/").await.status == 500).await;
}
