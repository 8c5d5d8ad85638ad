//! The thread that owns translation: it takes in changes, and hands out Models and statuses.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::sync::{mpsc, oneshot, watch};
use tombolo_api::{Change, Finding, Kind, Str};
use tombolo_cluster::source::{LiveEvent, Source, Update};
use tombolo_cluster::writer::Batch;
use tombolo_model::kong::Report;
use tombolo_model::peers::View;
use tombolo_model::{Binds, Model, RunningPolicies};
use tombolo_process::Gate;
use tombolo_translate::{Config, Delta, Exposure, Translation, Translator};
use tracing::{info, warn};

use super::Parts;
use super::feed::sink::Outlet;
use super::pods::PodReport;

/// The most inputs that share one round, so that a steady stream of them cannot hold back its
/// result.
const MAX_BURST: usize = 4096;
/// About how long the writer and the data planes take over the result of a large round.
const HAND_OVER: Duration = Duration::from_millis(250);

pub enum Input {
    Cluster(Update),
    /// The first of these completes the sync.
    Files(Vec<Change>),
    Binds(Binds),
    Policies(RunningPolicies),
    Pods(BTreeMap<Str, PodReport>),
    Kong(Report),
    Fleet(Arc<View>),
    /// Answered once everything sent before it has been translated and handed on.
    Flush(oneshot::Sender<()>),
}

/// Lets others read what the thread knows.
#[derive(Clone)]
pub struct Control {
    translator: Arc<Mutex<Translator>>,
    /// What the first sync still waits for.
    waiting: watch::Receiver<Vec<String>>,
    rounds: watch::Sender<()>,
    /// Held by the one inspection that runs at a time.
    inspecting: Arc<tokio::sync::Mutex<()>>,
}

/// Where objects come from and statuses go, for a cluster.
pub struct Link {
    pub source: Source,
    pub writer: Option<mpsc::UnboundedSender<Batch>>,
    pub outlet: Option<Outlet>,
}

struct Worker {
    main: tokio::runtime::Handle,
    link: Option<Link>,
    models: watch::Sender<Option<Arc<Model>>>,
    waiting: watch::Sender<Vec<String>>,
    gate: Gate,
    metrics: Metrics,
    live_events: Vec<LiveEvent>,
    flushes: Vec<oneshot::Sender<()>>,
    /// The faults that have been logged for each object, where no status tells them.
    logged: BTreeMap<tombolo_api::ObjectRef, Vec<String>>,
}

struct Metrics {
    rounds: Histogram,
    units: Counter,
    objects: Gauge,
    findings: Family<[(&'static str, &'static str); 1], Gauge>,
}

impl Control {
    pub(super) fn start(
        config: Config,
        link: Option<Link>,
        parts: &mut Parts,
        inbox: mpsc::Receiver<Input>,
    ) -> Result<Self> {
        let mut translator = Translator::new(config);
        if parts.proxy.is_some() {
            translator.observe(|observed| observed.binds = Some(Binds::new()));
            translator.observe(|observed| observed.policies = Some(RunningPolicies::new()));
        }
        if translator.config().kong.is_some() {
            translator.observe(|observed| observed.kong = Some(Report::default()));
        }
        let first = link.as_ref().map_or_else(
            || vec!["the files".to_owned()],
            |link| link.source.waiting_for(),
        );
        let (waiting, receiver) = watch::channel(first);
        let control = Self {
            translator: Arc::new(Mutex::new(translator)),
            waiting: receiver,
            rounds: watch::Sender::new(()),
            inspecting: Arc::default(),
        };
        let worker = Worker {
            main: tokio::runtime::Handle::current(),
            link,
            models: parts.models.clone(),
            waiting,
            gate: parts.readiness.gate("sync"),
            metrics: Metrics::register(&mut parts.registry),
            live_events: Vec::new(),
            flushes: Vec::new(),
            logged: BTreeMap::new(),
        };
        // Should the thread panic, the process must not stay up on a Model that nothing updates.
        let (alive, ended) = oneshot::channel::<()>();
        let handle = control.clone();
        std::thread::Builder::new()
            .name("translate".to_owned())
            .spawn(move || {
                worker.run(&handle, inbox);
                alive.send(()).ok();
            })?;
        parts
            .tasks
            .spawn(async move { ended.await.ok().context("translation stopped") });
        parts.control = Some(control.clone());
        Ok(control)
    }

    /// Runs `read` between two rounds, so it must be quick.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Translator) -> T + Send + 'static,
    ) -> Result<T> {
        let control = self.clone();
        Ok(tokio::task::spawn_blocking(move || read(&control.lock())).await?)
    }

    /// Runs `inspect` on a thread of its own, on what the last round left. However long it takes,
    /// translation goes on.
    pub async fn inspect<T: Send + 'static>(
        &self,
        inspect: impl FnOnce(&Translation) -> T + Send + 'static,
    ) -> Result<T> {
        // Work that has begun cannot be cancelled, so callers queue here, where they can leave.
        let turn = self.inspecting.clone().lock_owned().await;
        let control = self.clone();
        let work = move || {
            let _turn = turn;
            let translation = control.lock().snapshot();
            inspect(&translation)
        };
        Ok(tokio::task::spawn_blocking(work).await?)
    }

    /// Changes with each round of translation.
    pub fn rounds(&self) -> watch::Receiver<()> {
        self.rounds.subscribe()
    }

    pub async fn synced(&self) {
        self.waiting.clone().wait_for(Vec::is_empty).await.ok();
    }

    pub fn waiting_for(&self) -> String {
        self.waiting.borrow().join(", ")
    }

    fn lock(&self) -> MutexGuard<'_, Translator> {
        self.translator
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Worker {
    fn run(mut self, control: &Control, mut inbox: mpsc::Receiver<Input>) {
        let mut burst = Vec::new();
        while inbox.blocking_recv_many(&mut burst, MAX_BURST) > 0 {
            let mut translator = control.lock();
            let began = Instant::now();
            for input in burst.drain(..) {
                self.take(input, &mut translator);
            }
            let waiting = self.waiting.borrow().join(", ");
            if !waiting.is_empty() {
                self.gate.close(format!("waiting for {waiting}"));
                continue;
            }
            let delta = translator.settle();
            self.metrics.rounds.observe(began.elapsed().as_secs_f64());
            let units = delta.units_run;
            self.hand_on(delta, &translator);
            control.rounds.send_replace(());
            super::release_memory_after(units);
            if units >= super::MANY_CHANGES {
                // The lists were allocated on the main thread, where the writer has yet to take its
                // batch apart.
                self.main.spawn(async move {
                    tokio::time::sleep(HAND_OVER).await;
                    super::release_memory_after(units);
                });
            }
        }
    }

    fn take(&mut self, input: Input, translator: &mut Translator) {
        let changes = match (input, &mut self.link) {
            (Input::Cluster(update), Some(link)) => {
                crate::intake::take(update, &mut link.source, translator, &mut self.live_events);
                if !self.waiting.borrow().is_empty() {
                    self.waiting.send_replace(link.source.waiting_for());
                }
                return;
            }
            (Input::Cluster(_), None) => return,
            (Input::Files(changes), _) => {
                self.waiting.send_replace(Vec::new());
                changes
            }
            (Input::Binds(binds), _) => {
                return translator.observe(|observed| observed.binds = Some(binds));
            }
            (Input::Policies(policies), _) => {
                return translator.observe(|observed| observed.policies = Some(policies));
            }
            (Input::Pods(pods), _) => {
                let split = |(name, report): (Str, PodReport)| {
                    ((name.clone(), report.ports), (name, report.policies))
                };
                let (ports, policies) = pods.into_iter().map(split).unzip();
                return translator.observe(|observed| {
                    observed.pods = Some(ports);
                    observed.pod_policies = Some(policies);
                });
            }
            (Input::Kong(report), _) => {
                return translator.observe(|observed| observed.kong = Some(report));
            }
            (Input::Fleet(view), _) => return translator.observe_fleet(view),
            (Input::Flush(done), _) => return self.flushes.push(done),
        };
        for change in changes {
            translator.apply(change);
        }
    }

    fn hand_on(&mut self, mut delta: Delta, translator: &Translator) {
        if translator.config().exposure == Exposure::Published {
            // A DNS server reads no backends or Secrets, so it would find fault with every route.
            for findings in [&mut delta.findings, &mut delta.resolved] {
                findings.retain(|finding| {
                    matches!(
                        finding.object.kind,
                        Kind::EndpointSlice | Kind::ServiceImport
                    )
                });
            }
        }
        if delta.model_changed || self.models.borrow().is_none() {
            self.models
                .send_replace(Some(Arc::new(translator.model().clone())));
            self.gate.open();
        }
        if let Some(Link {
            source,
            outlet: Some(outlet),
            ..
        }) = &self.link
            && let Some(model) = self.models.borrow().clone()
        {
            outlet.send(model, &source.progress);
        }
        self.metrics.count(&delta, translator);
        // The reader of files has already logged what is invalid in them, with its line.
        for finding in delta
            .findings
            .iter()
            .filter(|finding| self.link.is_some() || finding.reason != "Invalid")
        {
            warn!(
                reason = finding.reason,
                "{}: {}",
                finding.object,
                finding.text()
            );
        }
        let live_events = std::mem::take(&mut self.live_events);
        match &self.link {
            Some(Link {
                writer: Some(writer),
                ..
            }) => {
                let with_uid = |finding: Finding| {
                    let uid = translator
                        .store()
                        .get(&finding.object)
                        .and_then(|object| object.meta().uid.clone());
                    (finding, uid)
                };
                let findings = delta.findings.into_iter().map(with_uid).collect();
                let batch = Batch {
                    live_events,
                    statuses: delta.statuses,
                    owned: delta.owned,
                    findings,
                    resolved: delta.resolved,
                };
                writer.send(batch).ok();
            }
            Some(_) => {}
            None => self.log_statuses(&delta),
        }
        for done in self.flushes.drain(..) {
            _ = done.send(());
        }
    }

    /// Files have nowhere to keep a status, so its faults go to the log.
    fn log_statuses(&mut self, delta: &Delta) {
        for (id, status) in &delta.statuses {
            let conditions = status.iter().flat_map(|status| status.conditions());
            let faults: Vec<String> = conditions
                .filter(|(_, condition)| condition.is_fault() && condition.reason != "Pending")
                .map(|(scope, condition)| condition.describe(scope))
                .collect();
            let known = self.logged.remove(id).unwrap_or_default();
            for fault in faults.iter().filter(|fault| !known.contains(fault)) {
                warn!("{id}: {fault}");
            }
            if !faults.is_empty() {
                self.logged.insert(id.clone(), faults);
            } else if !known.is_empty() && status.is_some() {
                info!("{id} has no fault any more");
            }
        }
    }
}

impl Metrics {
    fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            rounds: Histogram::new(exponential_buckets(0.0001, 4.0, 10)),
            units: Counter::default(),
            objects: Gauge::default(),
            findings: Family::default(),
        };
        registry.register(
            "translation_seconds",
            "Time from taking in changes to having their Model",
            metrics.rounds.clone(),
        );
        registry.register(
            "translation_units",
            "Units of translation that ran",
            metrics.units.clone(),
        );
        registry.register("objects", "Objects in the Store", metrics.objects.clone());
        registry.register(
            "findings",
            "Current problems that no status holds, by reason",
            metrics.findings.clone(),
        );
        metrics
    }

    fn count(&self, delta: &Delta, translator: &Translator) {
        self.units.inc_by(delta.units_run as u64);
        self.objects.set(translator.store().len() as i64);
        for (findings, step) in [(&delta.findings, 1), (&delta.resolved, -1)] {
            for finding in findings.iter() {
                _ = self
                    .findings
                    .get_or_create(&[("reason", finding.reason)])
                    .inc_by(step);
            }
        }
    }
}

impl From<Update> for Input {
    fn from(update: Update) -> Self {
        Self::Cluster(update)
    }
}
