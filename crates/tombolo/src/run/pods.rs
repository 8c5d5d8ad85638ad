//! Asks the proxy pods which ports they listen on, so that `Programmed` can tell the truth.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::future::join_all;
use http::Request;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout_at};
use tombolo_api::{Kind, Object, Str};
use tombolo_http_client::{Client, Limits};
use tombolo_model::{Bind, Binds, Transport};
use tombolo_translate::Translator;

use super::Parts;
use super::control::{Control, Input};

/// Where a proxy lists its ports, one a line, such as `TCP 10000`.
pub(super) const PATH: &str = "/listenz";
/// The shortest time between two looks, and how often to ask a pod that lacks a port.
const TICK: Duration = Duration::from_millis(100);
/// How often to ask a pod that had every port last time.
const RECHECK: Duration = Duration::from_secs(10);
const LIMITS: Limits = Limits {
    timeout: Duration::from_secs(2),
    max_body_bytes: 1024 * 1024,
    skip_body_of: None,
};

type Ports = BTreeSet<(Transport, u16)>;

/// The answer to [`PATH`].
pub(super) fn render(binds: &Binds) -> String {
    let listening = binds.iter().filter(|(_, bind)| **bind == Bind::Listening);
    listening
        .map(|(socket, _)| format!("{} {}\n", socket.transport, socket.address.port()))
        .collect()
}

/// The receiver is told when every pod has been asked once.
pub(super) fn start(control: Control, parts: &mut Parts) -> oneshot::Receiver<()> {
    let (done, polled) = oneshot::channel();
    let mut done = Some(done);
    let inputs = parts.inputs.clone();
    parts.tasks.spawn(async move {
        control.synced().await;
        let mut reports = BTreeMap::<Str, Ports>::new();
        let mut last_full = Instant::now();
        let mut rounds = control.rounds();
        loop {
            rounds.mark_unchanged();
            let (pods, wanted) = control.read(targets).await?;
            let asks_all = last_full.elapsed() >= RECHECK;
            if asks_all {
                last_full = Instant::now();
            }
            let before = reports.clone();
            reports.retain(|name, _| pods.contains_key(name));
            let lags = |name: &Str| {
                !reports
                    .get(name)
                    .is_some_and(|ports| ports.is_superset(&wanted))
            };
            let any_lagged = pods.keys().any(lags);
            let due = pods.iter().filter(|(name, _)| asks_all || lags(name));
            // A pod that does not answer keeps its last report: its readiness says whether it is
            // alive.
            let answers =
                join_all(due.map(|(name, address)| async {
                    Some((name.clone(), ask(*address).await.ok()?))
                }));
            reports.extend(answers.await.into_iter().flatten());
            if reports != before || done.is_some() {
                inputs
                    .send(Input::Pods(reports.clone()))
                    .await
                    .context("translation stopped")?;
            }
            if let Some(done) = done.take() {
                done.send(()).ok();
            }
            sleep(TICK).await;
            if !any_lagged {
                timeout_at(last_full + RECHECK, rounds.changed()).await.ok();
            }
        }
    });
    polled
}

/// The probe address of each ready pod, and the ports that all should have.
fn targets(translator: &Translator) -> (BTreeMap<Str, SocketAddr>, Ports) {
    let pods = translator
        .all_of(Kind::Pod)
        .filter_map(|object| match object {
            Object::Pod(pod) if pod.ready => Some((
                pod.meta.id.name.clone(),
                SocketAddr::new(*pod.addresses.first()?, pod.probe_port?),
            )),
            _ => None,
        });
    let sockets = translator
        .model()
        .listeners()
        .flat_map(|(_, listener)| &listener.sockets);
    (
        pods.collect(),
        sockets
            .map(|socket| (socket.transport, socket.address.port()))
            .collect(),
    )
}

async fn ask(address: SocketAddr) -> Result<Ports> {
    let request = Request::get(format!("http://{address}{PATH}")).body(Bytes::new())?;
    let response = Client::plain().send(request, LIMITS).await?;
    ensure!(
        response.status().is_success(),
        "the pod answered {}",
        response.status()
    );
    let port = |line: &str| {
        let (transport, port) = line.split_once(' ')?;
        Some((
            if transport == "UDP" {
                Transport::Udp
            } else {
                Transport::Tcp
            },
            port.parse().ok()?,
        ))
    };
    Ok(String::from_utf8_lossy(response.body())
        .lines()
        .filter_map(port)
        .collect())
}
