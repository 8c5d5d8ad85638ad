//! Asks the proxy pods which ports they listen on and which policies they run, so that `Programmed`
//! can tell the truth.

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
use tombolo_model::{Bind, Binds, RunningPolicies, Transport};
use tombolo_translate::Translator;

use super::Parts;
use super::control::{Control, Input};

/// Where a proxy lists its ports, one a line, such as `TCP 10000`, and then the revisions of its
/// policies, such as `POLICY 0a1b2c3d4e5f6071 ready`.
pub(super) const PATH: &str = "/listenz";
/// The shortest time between two looks, and how often to ask a pod that lacks a port.
const TICK: Duration = Duration::from_millis(100);
/// How often to ask one that only waits for an issuer's keys.
const KEYS_RECHECK: Duration = Duration::from_secs(1);
/// How often to ask a pod that had every port last time.
const RECHECK: Duration = Duration::from_secs(10);
const LIMITS: Limits = Limits {
    timeout: Duration::from_secs(2),
    max_body_bytes: 1024 * 1024,
    skip_body_of: None,
};

/// What one pod serves, or what all should.
#[derive(Clone, Default, PartialEq)]
pub struct PodReport {
    pub ports: BTreeSet<(Transport, u16)>,
    pub policies: RunningPolicies,
}

/// The answer to [`PATH`].
pub(super) fn render(binds: &Binds, policies: &RunningPolicies) -> String {
    let listening = binds.iter().filter(|(_, bind)| **bind == Bind::Listening);
    let ports =
        listening.map(|(socket, _)| format!("{} {}\n", socket.transport, socket.address.port()));
    let policies = policies.iter().map(|(revision, has_keys)| {
        format!(
            "POLICY {revision:016x} {}\n",
            if *has_keys { "ready" } else { "waiting" }
        )
    });
    ports.chain(policies).collect()
}

/// The receiver is told when every pod has been asked once.
pub(super) fn start(control: Control, parts: &mut Parts) -> oneshot::Receiver<()> {
    let (done, polled) = oneshot::channel();
    let mut done = Some(done);
    let inputs = parts.inputs.clone();
    parts.tasks.spawn(async move {
        control.synced().await;
        let mut reports = BTreeMap::<Str, PodReport>::new();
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
                    .is_some_and(|report| report.covers(&wanted))
            };
            // A policy can wait for its issuer for hours.
            let pause = if pods
                .keys()
                .all(|name| reports.get(name).is_some_and(|it| it.has_heard_of(&wanted)))
            {
                KEYS_RECHECK
            } else {
                Duration::ZERO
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
            let next = if any_lagged {
                Instant::now() + pause
            } else {
                last_full + RECHECK
            };
            timeout_at(next, rounds.changed()).await.ok();
        }
    });
    polled
}

/// The probe address of each ready pod.
pub(super) fn ready(translator: &Translator) -> BTreeMap<Str, SocketAddr> {
    let pods = translator
        .all_of(Kind::Pod)
        .filter_map(|object| match object {
            Object::Pod(pod) if pod.ready => Some((
                pod.meta.id.name.clone(),
                SocketAddr::new(*pod.addresses.first()?, pod.probe_port?),
            )),
            _ => None,
        });
    pods.collect()
}

/// The pods to ask, and what all should serve.
fn targets(translator: &Translator) -> (BTreeMap<Str, SocketAddr>, PodReport) {
    let sockets = translator
        .model()
        .listeners()
        .flat_map(|(_, listener)| &listener.sockets);
    let policies = translator.model().policies.values();
    let wanted = PodReport {
        ports: sockets
            .map(|socket| (socket.transport, socket.address.port()))
            .collect(),
        policies: policies.map(|policy| (policy.revision, true)).collect(),
    };
    (ready(translator), wanted)
}

async fn ask(address: SocketAddr) -> Result<PodReport> {
    let request = Request::get(format!("http://{address}{PATH}")).body(Bytes::new())?;
    let response = Client::plain().send(request, LIMITS).await?;
    ensure!(
        response.status().is_success(),
        "the pod answered {}",
        response.status()
    );
    let mut report = PodReport::default();
    for line in String::from_utf8_lossy(response.body()).lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["TCP", port] => _ = report.ports.insert((Transport::Tcp, port.parse()?)),
            ["UDP", port] => _ = report.ports.insert((Transport::Udp, port.parse()?)),
            ["POLICY", revision, state] => {
                _ = report
                    .policies
                    .insert(u64::from_str_radix(revision, 16)?, state == "ready")
            }
            _ => {}
        }
    }
    Ok(report)
}

impl PodReport {
    fn has_heard_of(&self, wanted: &Self) -> bool {
        self.ports.is_superset(&wanted.ports)
            && wanted
                .policies
                .keys()
                .all(|it| self.policies.contains_key(it))
    }

    fn covers(&self, wanted: &Self) -> bool {
        self.has_heard_of(wanted) && self.policies.values().all(|has_keys| *has_keys)
    }
}
