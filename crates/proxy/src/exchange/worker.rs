//! What the requests of one thread have in common, and what those of all threads have.

use std::cell::Cell;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tombolo_model::{Model, Origin, Socket, Str, UpstreamId};

use super::workload::Workload;
use crate::config::Snapshot;
use crate::message::{ProxyError, Reason, Tallies};
use crate::metrics::ingresses::Ingresses;
use crate::metrics::{Counter, Meter, RouteKey, Routes, Series, Totals};
use crate::net::{Descriptors, Memory, Pressure};
use crate::options::{Limits, Options};
use crate::policy::{MirrorBudget, Resources, SharedResources};
use crate::trace::Tracer;
use crate::upstream::{Caller, HealthAnswer};

/// How many lines a worker logs each second for one reason.
const LOG_LINES_PER_SECOND: u8 = 2;

/// The state of the whole proxy.
pub struct Shared {
    pub options: Options,
    pub snapshot: ArcSwap<Snapshot>,
    /// By the name of the peer that asks.
    pub health_answers: ArcSwap<HashMap<Str, HealthAnswer>>,
    pub totals: Arc<Totals>,
    pub descriptors: Arc<Descriptors>,
    pub memory: Arc<Memory>,
    pub resources: Arc<SharedResources>,
    /// In the order of [`Reason::ALL`].
    pub errors: [Counter; Reason::ALL.len()],
    pub models_applied: Counter,
    /// Each of these is unset where the options turn it off.
    pub routes: Option<Routes>,
    pub ingresses: Option<Ingresses>,
    pub tracer: Option<Arc<Tracer>>,
}

/// The state of one thread that carries traffic.
pub struct Worker {
    pub index: usize,
    pub shared: Arc<Shared>,
    pub caller: Rc<Caller>,
    pub workload: Rc<Workload>,
    pub(super) mirrors: Rc<MirrorBudget>,
    pub(super) resources: Resources,
    pub(super) tallies: Tallies,
    /// How many response bodies are open.
    pub(super) responses: Cell<usize>,
    /// How many [`StalledClient`] guards there are.
    pub(super) stalled_clients: Cell<usize>,
    /// HTTP/2 streams that have been started since all were last known to have run.
    pub new_streams: Cell<u32>,
    /// The lines logged in this second, by reason.
    logged: [Cell<u8>; Reason::ALL.len()],
}

/// Counts an HTTP/1 client as taking nothing of its response.
pub struct StalledClient<'w>(&'w Worker);

impl Shared {
    pub fn new(options: Options) -> Self {
        let memory = Arc::new(Memory::new(options.limits.max_memory));
        let workers = options.workers.get();
        Self {
            models_applied: Counter::default(),
            routes: (options.max_route_metrics > 0)
                .then(|| Routes::new(options.max_route_metrics, workers)),
            ingresses: (options.max_nginx_metrics > 0)
                .then(|| Ingresses::new(options.max_nginx_metrics, workers)),
            tracer: options.tracing.clone().map(Tracer::new).map(Arc::new),
            descriptors: Descriptors::new(options.limits.max_descriptors, memory.clone()),
            memory,
            resources: Arc::new(SharedResources::new(&options)),
            options,
            snapshot: ArcSwap::default(),
            health_answers: ArcSwap::default(),
            totals: Arc::default(),
            errors: std::array::from_fn(|_| Counter::default()),
        }
    }

    /// Forgets the metrics of what the Model no longer has.
    pub fn sweep_metrics(&self, model: &Model) {
        if let Some(routes) = &self.routes {
            routes.sweep(|key| match &key.route {
                Some(origin) => (model.routes.get(origin))
                    .is_some_and(|route| key.upstream.iter().all(|it| route.calls(it))),
                None => key
                    .upstream
                    .iter()
                    .all(|it| model.upstreams.contains_key(it)),
            });
        }
        if let Some(ingresses) = &self.ingresses {
            ingresses.sweep(|key| {
                let route = key.ingress.as_ref().and_then(|it| model.routes.get(it));
                route.is_some_and(|it| it.rules.iter().any(|rule| key.is_of(rule)))
            });
        }
    }

    /// For one thread.
    pub fn caller(&self) -> Caller {
        Caller::new(
            self.totals.clone(),
            self.descriptors.clone(),
            self.memory.clone(),
            self.options.limits.connect_timeout,
        )
    }
}

impl Worker {
    pub fn new(index: usize, shared: Arc<Shared>) -> Self {
        Self {
            index,
            caller: Rc::new(shared.caller()),
            resources: Resources::new(shared.resources.clone(), &shared.options),
            shared,
            workload: Rc::default(),
            mirrors: Rc::default(),
            tallies: Tallies::default(),
            responses: Cell::new(0),
            stalled_clients: Cell::new(0),
            new_streams: Cell::new(0),
            logged: std::array::from_fn(|_| Cell::new(0)),
        }
    }

    pub fn options(&self) -> &Options {
        &self.shared.options
    }

    pub fn limits(&self) -> &Limits {
        &self.options().limits
    }

    pub fn pressure(&self) -> Pressure {
        self.shared.memory.pressure()
    }

    /// Called once a second.
    pub fn tick(&self) {
        self.caller.pool.tick();
        self.caller.pipes.tick();
        for lines in &self.logged {
            lines.set(0);
        }
    }

    /// Counts a tunnel or a UDP session. Returns the series that its bytes go to.
    pub fn count_stream(
        &self,
        meter: &Meter,
        route: &Origin,
        upstream: &UpstreamId,
    ) -> Option<Arc<Series>> {
        let series = self.shared.routes.as_ref()?.series(meter, || RouteKey {
            route: Some(route.clone()),
            upstream: Some(upstream.clone()),
        });
        series.share(self.index).connections.add(1);
        Some(series.clone())
    }

    /// Counts an error, and returns whether the log has room for it.
    pub(super) fn count_error(&self, reason: Reason) -> bool {
        self.shared.errors[reason as usize].add(1);
        let lines = &self.logged[reason as usize];
        lines.replace(lines.get().saturating_add(1)) < LOG_LINES_PER_SECOND
    }

    /// Counts and logs an error that belongs to no request.
    pub fn report(&self, socket: Socket, client: Option<SocketAddr>, error: &ProxyError) {
        if !self.count_error(error.reason) {
            return;
        }
        let reason = error.reason.code();
        let detail = error.detail.as_deref();
        let client = client.map(tracing::field::display);
        if error.reason.status().is_server_error() {
            tracing::warn!(reason, %socket, client, detail, "connection failed");
        } else {
            tracing::info!(reason, %socket, client, detail, "connection refused");
        }
    }
}

impl<'w> StalledClient<'w> {
    pub fn new(worker: &'w Worker) -> Self {
        worker.stalled_clients.update(|count| count + 1);
        Self(worker)
    }
}

impl Drop for StalledClient<'_> {
    fn drop(&mut self) {
        self.0.stalled_clients.update(|count| count - 1);
    }
}
