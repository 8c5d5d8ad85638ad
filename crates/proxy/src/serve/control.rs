//! The control thread: applies Models, keeps sockets bound, and drains.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, MissedTickBehavior};
use tombolo_model::peers::View;
use tombolo_model::{Binds, Model, RunningPolicies};

use super::peering::{LOOK_INTERVAL, Peering};
use super::sockets::Sockets;
use super::threads::Threads;
use crate::config::Compiler;
use crate::net::Audience;
use crate::policy::Policies;

/// How long a proxy that is ending waits for the collector to take its last spans.
const LAST_SPANS_TIMEOUT: Duration = Duration::from_secs(2);
/// How often the metrics of what is gone are forgotten, unless the number of routes falls sooner.
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

type Models = watch::Receiver<Option<Arc<Model>>>;

pub struct Control {
    threads: Threads,
    binds: watch::Sender<Binds>,
    policies: watch::Sender<RunningPolicies>,
    applied: watch::Sender<Option<Arc<Model>>>,
    view: watch::Sender<Option<Arc<View>>>,
}

impl Control {
    pub fn new(threads: Threads) -> Self {
        Self {
            threads,
            binds: watch::Sender::default(),
            policies: watch::Sender::default(),
            applied: watch::Sender::default(),
            view: watch::Sender::default(),
        }
    }

    pub fn subscribe(
        &self,
    ) -> (
        watch::Receiver<Binds>,
        watch::Receiver<RunningPolicies>,
        Models,
    ) {
        (
            self.binds.subscribe(),
            self.policies.subscribe(),
            self.applied.subscribe(),
        )
    }

    pub fn view(&self) -> watch::Receiver<Option<Arc<View>>> {
        self.view.subscribe()
    }

    /// Runs until `stop` brings a deadline for draining. `stop` is dropped once the workers have
    /// ended.
    pub async fn run(self, mut models: Models, mut stop: mpsc::UnboundedReceiver<Duration>) {
        let workers = self.threads.workers.clone();
        let shared = &workers.shared;
        let mut compiler = Compiler::new(
            &shared.options,
            Policies::new(shared.resources.clone(), shared.caller()),
        );
        let mut sockets = Sockets::new(workers.clone(), Audience::Clients);
        let mut peering = Peering::new(workers.clone(), self.view.clone());
        let mut looks = tokio::time::interval(LOOK_INTERVAL);
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut seconds = tokio::time::interval(Duration::from_secs(1));
        seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut deadline: Option<Instant> = None;
        let mut has_compiled = false;
        let mut next_sweep = Instant::now();
        let (stop_tracer, tracer_stopped) = oneshot::channel::<()>();
        let tracing = shared.tracer.clone().map(|tracer| {
            tokio::task::spawn_local(async move { tracer.run(tracer_stopped).await })
        });
        models.mark_changed();
        // Models are still applied while draining, since open connections need current endpoints.
        while deadline
            .is_none_or(|deadline| Instant::now() < deadline && workers.open_connections() > 0)
        {
            tokio::select! {
                Ok(()) = models.changed() => {
                    let Some(model) = models.borrow_and_update().clone() else { continue };
                    let snapshot = Arc::new(compiler.compile(&model));
                    has_compiled = true;
                    shared.models_applied.add(1);
                    let previous = workers.shared.snapshot.swap(snapshot.clone());
                    if deadline.is_none() {
                        // First, so that no Gateway can take the peers' port.
                        peering.listen().await;
                        if !previous.sockets.ptr_eq(&snapshot.sockets) {
                            sockets.want(snapshot.sockets.keys().copied().collect()).await;
                            publish(&self.binds, sockets.bind());
                        }
                    }
                    peering.apply(&model, &self.binds.borrow());
                    let last = self.applied.send_replace(Some(model.clone()));
                    if last.as_ref().is_some_and(|last| last.routes.len() > model.routes.len()) {
                        next_sweep = Instant::now();
                    }
                    if last.is_none_or(|last| !last.policies.ptr_eq(&model.policies)) {
                        publish(&self.policies, compiler.running_policies());
                    }
                }
                _ = seconds.tick() => {
                    workers.tick();
                    compiler.sweep();
                    if let Some(model) = self.applied.borrow().clone()
                        && next_sweep <= Instant::now()
                    {
                        shared.sweep_metrics(&model);
                        next_sweep = Instant::now() + SWEEP_INTERVAL;
                    }
                    // This thread may allocate nothing for long, and so keep what old Models have freed.
                    if std::mem::take(&mut has_compiled) {
                        (shared.options.release_memory)();
                    }
                    publish(&self.policies, compiler.running_policies());
                    if deadline.is_none() {
                        peering.listen().await;
                        publish(&self.binds, sockets.bind());
                        peering.set_binds(&self.binds.borrow());
                    }
                }
                _ = looks.tick(), if peering.is_on() => peering.look(),
                time = stop.recv() => {
                    let longest = Duration::from_secs(u32::MAX.into());
                    let asked = Instant::now() + time.unwrap_or_default().min(longest);
                    deadline = Some(deadline.map_or(asked, |deadline| deadline.min(asked)));
                    peering.stop_listening().await;
                    sockets.want(Default::default()).await;
                }
                () = tokio::time::sleep(Duration::from_millis(10)), if deadline.is_some() => {}
            }
        }
        match workers.open_connections() {
            0 => {}
            connections => {
                tracing::warn!(connections, "closing connections that outlasted the drain")
            }
        }
        drop(self.threads);
        drop(stop_tracer);
        if let Some(tracing) = tracing {
            let _ = tokio::time::timeout(LAST_SPANS_TIMEOUT, tracing).await;
        }
    }
}

fn publish<T: PartialEq>(channel: &watch::Sender<T>, value: T) {
    if *channel.borrow() != value {
        channel.send_replace(value);
    }
}
