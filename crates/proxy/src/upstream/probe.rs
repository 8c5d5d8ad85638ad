//! Active health checks. They run on the control thread, each on a new connection.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use http::header::{CONNECTION, CONTENT_TYPE, HOST, TE, USER_AGENT};
use http::{HeaderName, HeaderValue, Request};
use http_body_util::{BodyExt, Empty, Full, Limited};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::TokioIo;
use tokio::time::{MissedTickBehavior, timeout};
use tombolo_model::BackendTls;
use tombolo_model::balancing::{ActiveCheck, CheckKind};

use super::balancer::{Balancer, report};
use super::endpoint::EndpointState;
use super::health::{Outcome, Rules};
use super::pool::connect;
use super::spawn_task;
use super::state::UpstreamState;
use crate::net::Io;
use crate::tls::{Connector, Trust};

/// A gRPC frame holding an empty `HealthCheckRequest`, which asks about the whole server.
const HEALTH_REQUEST: &[u8] = &[0, 0, 0, 0, 0];
/// A gRPC frame holding a `HealthCheckResponse` with status `SERVING`.
const SERVING: &[u8] = &[0, 0, 0, 0, 2, 0x08, 1];

pub(super) async fn run(state: Arc<UpstreamState>, check: ActiveCheck) {
    tokio::join!(
        probe_every(&state, &check, check.healthy.interval, true),
        probe_every(&state, &check, check.unhealthy.interval, false),
    );
}

/// Probes those endpoints whose health is `healthy`.
async fn probe_every(
    state: &UpstreamState,
    check: &ActiveCheck,
    seconds: Option<u32>,
    healthy: bool,
) {
    let Some(seconds @ 1..) = seconds else { return };
    let period = Duration::from_secs(seconds.into());
    // Probes of the two kinds are staggered, so that an endpoint that changes sides is not probed
    // twice at once.
    let start = tokio::time::Instant::now() + if healthy { Duration::ZERO } else { period / 2 };
    let mut rounds = tokio::time::interval_at(start, period);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let patience = Duration::from_secs(check.timeout.unwrap_or(1).max(1).into());
    let concurrency = check.concurrency.unwrap_or(10).max(1) as usize;
    loop {
        rounds.tick().await;
        let balancer = &state.owned_balancer();
        let tls = &connector(check, balancer, state);
        let due = futures::stream::iter(
            balancer
                .endpoint_states()
                .filter(|endpoint| endpoint.health.is_healthy() == healthy),
        );
        due.for_each_concurrent(concurrency, |endpoint| async move {
            let probed = async {
                match connect(endpoint.address, tls.as_ref(), None).await {
                    Ok(io) => Some(probe(io, check, balancer, endpoint).await),
                    Err(error) => Outcome::of_connect(error.reason),
                }
            };
            if let Some(outcome) = timeout(patience, probed)
                .await
                .unwrap_or(Some(Outcome::Timeout))
            {
                report(state, endpoint, outcome, &Rules::active(check));
            }
        })
        .await;
    }
}

fn connector(check: &ActiveCheck, balancer: &Balancer, state: &UpstreamState) -> Option<Connector> {
    let alpn = match check.kind? {
        CheckKind::Https => "http/1.1",
        CheckKind::Grpcs => "h2",
        CheckKind::Http | CheckKind::Grpc | CheckKind::Tcp => return None,
    };
    let mut tls = balancer
        .upstream
        .tls
        .as_deref()
        .cloned()
        .unwrap_or_else(|| {
            let service = &state.id.service;
            let in_cluster = || format!("{}.{}.svc", service.name, service.namespace).into();
            let hostname = balancer
                .upstream
                .external_name
                .clone()
                .unwrap_or_else(in_cluster);
            BackendTls {
                hostname,
                subject_alt_names: Vec::new(),
                authorities: None,
            }
        });
    if let Some(name) = &check.https_sni {
        tls.hostname = name.clone();
    }
    let trust = match check.https_verify_certificate {
        Some(false) => Trust::unverified(Some(&tls.hostname)),
        Some(true) | None => Trust::verified(&tls),
    };
    Some(Connector::new(&trust, None, Some(alpn)))
}

async fn probe(
    io: Io,
    check: &ActiveCheck,
    balancer: &Balancer,
    endpoint: &EndpointState,
) -> Outcome {
    let mut request = Request::new(());
    for (name, values) in &check.headers {
        let Ok(name) = HeaderName::try_from(name.as_str()) else {
            continue;
        };
        for value in values
            .iter()
            .filter_map(|value| HeaderValue::try_from(value.as_str()).ok())
        {
            request.headers_mut().append(&name, value);
        }
    }
    request
        .headers_mut()
        .entry(USER_AGENT)
        .or_insert(HeaderValue::from_static("tombolo-health-check"));
    let host = request
        .headers_mut()
        .remove(HOST)
        .and_then(|host| Some(host.to_str().ok()?.to_owned()));
    let host = host.or_else(|| {
        Some(
            balancer
                .upstream
                .options
                .as_ref()?
                .host_header
                .as_ref()?
                .to_string(),
        )
    });
    let host = host.unwrap_or_else(|| endpoint.address.to_string());
    let outcome = match check.kind.unwrap_or(CheckKind::Http) {
        CheckKind::Tcp => return Outcome::Success,
        CheckKind::Http | CheckKind::Https => {
            get(
                io,
                request,
                &host,
                check.http_path.as_deref().unwrap_or("/"),
            )
            .await
        }
        CheckKind::Grpc => call(io, request, &format!("http://{host}")).await,
        CheckKind::Grpcs => call(io, request, &format!("https://{host}")).await,
    };
    outcome.unwrap_or_else(|error| match error.downcast_ref::<hyper::Error>() {
        Some(error) if !error.is_parse() => Outcome::TcpFailure,
        _ => Outcome::HttpFailure,
    })
}

type ProbeResult = Result<Outcome, Box<dyn std::error::Error + Send + Sync>>;

async fn get(io: Io, mut request: Request<()>, host: &str, path: &str) -> ProbeResult {
    *request.uri_mut() = path.parse()?;
    request.headers_mut().insert(HOST, host.parse()?);
    request
        .headers_mut()
        .insert(CONNECTION, HeaderValue::from_static("close"));
    let (mut sender, connection) = http1::handshake(TokioIo::new(io)).await?;
    let _connection = spawn_task(async { drop(connection.await) });
    let response = sender
        .send_request(request.map(|()| Empty::<Bytes>::new()))
        .await?;
    Ok(Outcome::Status(response.status().as_u16()))
}

/// Runs hyper's background tasks on the current thread.
#[derive(Clone, Copy)]
struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, task: F) {
        tokio::task::spawn_local(task);
    }
}

async fn call(io: Io, mut request: Request<()>, origin: &str) -> ProbeResult {
    *request.method_mut() = http::Method::POST;
    *request.uri_mut() = format!("{origin}/grpc.health.v1.Health/Check").parse()?;
    request
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    request
        .headers_mut()
        .insert(TE, HeaderValue::from_static("trailers"));
    let (mut sender, connection) = http2::handshake(LocalExecutor, TokioIo::new(io)).await?;
    let _connection = spawn_task(async { drop(connection.await) });
    let response = sender
        .send_request(request.map(|()| Full::new(Bytes::from_static(HEALTH_REQUEST))))
        .await?;
    let body = Limited::new(response.into_body(), 4096).collect().await?;
    let succeeded = body
        .trailers()
        .and_then(|trailers| trailers.get("grpc-status"))
        .is_some_and(|code| code == "0");
    Ok(if succeeded && body.to_bytes() == SERVING {
        Outcome::Success
    } else {
        Outcome::HttpFailure
    })
}
