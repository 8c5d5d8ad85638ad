//! Renders each Model once, runs a task per Kong, and sums up how they fare.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tombolo_model::Model;
use tombolo_model::kong::Report;

use crate::admin::{Client, Error};
use crate::instance::{Instance, Wanted};
use crate::{Access, AdminUrl, Renderer, SetupError};

/// Keeps every Kong on the current Model. A slow or dead one delays no other.
pub struct Pusher {
    fixed: Vec<AdminUrl>,
    shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub client: Client,
    pub may_push: Arc<dyn Fn() -> bool + Send + Sync>,
    instances: Mutex<BTreeMap<AdminUrl, Report>>,
    summary: watch::Sender<Report>,
    pushes: Family<[(&'static str, &'static str); 1], Counter>,
    states: Family<[(&'static str, &'static str); 1], Gauge>,
}

impl Pusher {
    /// `fixed` are served beside the instances that the Model lists. `may_push` is asked before
    /// each push.
    pub fn new(
        fixed: Vec<AdminUrl>,
        access: Access,
        may_push: Arc<dyn Fn() -> bool + Send + Sync>,
        registry: &mut Registry,
    ) -> Result<Self, SetupError> {
        let shared = Shared {
            client: Client::new(access)?,
            may_push,
            instances: Mutex::default(),
            summary: watch::Sender::default(),
            pushes: Family::default(),
            states: Family::default(),
        };
        registry.register(
            "kong_pushes",
            "Configurations sent to Kong, by result",
            shared.pushes.clone(),
        );
        registry.register(
            "kong_instances",
            "Kong instances, by whether they have the current configuration",
            shared.states.clone(),
        );
        Ok(Self {
            fixed,
            shared: Arc::new(shared),
        })
    }

    pub fn reports(&self) -> watch::Receiver<Report> {
        self.shared.summary.subscribe()
    }

    /// Runs until `models` is closed. Nothing is pushed before the first Model, which comes from a
    /// complete sync.
    pub async fn run(self, mut models: watch::Receiver<Option<Arc<Model>>>) {
        let mut sender: Option<watch::Sender<Arc<Wanted>>> = None;
        let mut tasks = BTreeMap::new();
        let mut renderer = Renderer::default();
        models.mark_changed();
        while models.changed().await.is_ok() {
            let Some(model) = models.borrow_and_update().clone() else {
                continue;
            };
            let urls: BTreeSet<_> = self
                .fixed
                .iter()
                .cloned()
                .chain(model.kong.instances.iter().copied().map(AdminUrl::from))
                .collect();
            let Ok(wanted) = Wanted::render(&mut renderer, model, BTreeMap::new()).await else {
                return;
            };
            let sender = sender.get_or_insert_with(|| watch::Sender::new(wanted.clone()));
            sender.send_replace(wanted);
            tasks.retain(|url, _| urls.contains(url));
            for url in urls {
                let start = || {
                    tokio::spawn(
                        Instance::new(url.clone(), self.shared.clone()).run(sender.subscribe()),
                    )
                };
                tasks
                    .entry(url.clone())
                    .or_insert_with(|| AbortOnDropHandle::new(start()));
            }
        }
    }
}

impl Shared {
    /// Records how an instance fares, or that it is gone.
    pub fn publish(&self, url: &AdminUrl, report: Option<&Report>) {
        let mut instances = self
            .instances
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        match report {
            Some(report) if instances.get(url) == Some(report) => return,
            Some(report) => instances.insert(url.clone(), report.clone()),
            None => instances.remove(url),
        };
        // One that is still starting must not speak for those that serve.
        let current: Vec<_> = instances
            .values()
            .filter(|report| report.is_loaded && report.failure.is_none())
            .collect();
        let best = current
            .first()
            .copied()
            .or_else(|| instances.values().max_by_key(|report| report.is_loaded));
        let mut summary = best.cloned().unwrap_or_default();
        for other in current.iter().skip(1) {
            summary.rejected.extend(other.rejected.clone());
            summary.caveats.extend(other.caveats.clone());
            summary
                .policies
                .retain(|service, balancing| other.policies.get(service) == Some(balancing));
        }
        for (state, count) in [
            ("current", current.len()),
            ("behind", instances.len() - current.len()),
        ] {
            self.states
                .get_or_create(&[("state", state)])
                .set(count as i64);
        }
        self.summary.send_replace(summary);
    }

    pub fn count(&self, result: &Result<(), Error>) {
        let label = match result {
            Ok(()) => "taken",
            Err(Error::Invalid(_)) => "rejected",
            Err(_) => "failed",
        };
        self.pushes.get_or_create(&[("result", label)]).inc();
    }
}
