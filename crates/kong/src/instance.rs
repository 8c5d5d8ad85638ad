//! Keeps one Kong on the current configuration.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinError;
use tokio::time::{sleep, timeout};
use tombolo_model::kong::Report;
use tombolo_model::{Model, Origin};
use tracing::{info, warn};

use crate::admin::{AdminUrl, Error};
use crate::pusher::Shared;
use crate::render::Exclusions;
use crate::{Rendered, Renderer, blame};

/// How often to ask whether Kong has restarted, and to retry what failed.
const POLL: Duration = Duration::from_secs(1);
/// How long to leave a configuration alone that Kong will not take in any form.
const REFUSED_PAUSE: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
/// Kong does not name every fault at once, so leaving objects out may take several rounds.
const MAX_ROUNDS: usize = 10;

/// A Model with its configuration. Every instance tries the whole one first.
pub(crate) struct Wanted {
    model: Arc<Model>,
    rendered: Rendered,
}

impl Wanted {
    /// Rendering can take long enough to hold up the watches and the Lease, so it leaves their thread.
    pub async fn render(
        renderer: &mut Renderer,
        model: Arc<Model>,
        excluded: Exclusions,
    ) -> Result<Arc<Self>, JoinError> {
        let mut moved = std::mem::take(renderer);
        let (moved, wanted) = tokio::task::spawn_blocking(move || {
            let rendered = moved.render(&model, &excluded);
            (moved, Self { model, rendered })
        })
        .await?;
        *renderer = moved;
        Ok(Arc::new(wanted))
    }
}

pub(crate) struct Instance {
    url: AdminUrl,
    shared: Arc<Shared>,
    /// What was last pushed, perhaps with objects left out, and the hash that Kong gave it.
    pushed: Option<(Arc<Wanted>, Option<String>)>,
    report: Report,
    /// For the configurations that leave out what this Kong rejects.
    renderer: Renderer,
}

#[derive(Debug, thiserror::Error)]
enum PushError {
    #[error(transparent)]
    Call(#[from] Error),
    #[error("{0}")]
    Refused(String),
}

impl Instance {
    pub fn new(url: AdminUrl, shared: Arc<Shared>) -> Self {
        Self {
            url,
            shared,
            pushed: None,
            report: Report::default(),
            renderer: Renderer::default(),
        }
    }

    pub async fn run(mut self, mut wanted: watch::Receiver<Arc<Wanted>>) {
        loop {
            let current = wanted.borrow_and_update().clone();
            let result = self.converge(current).await;
            let failure = result
                .as_ref()
                .err()
                .map(|failure| format!("{}: {failure}", self.url).into());
            if let Some(failure) = failure.as_ref().filter(|_| failure != self.report.failure) {
                warn!("cannot configure Kong at {failure}");
            }
            self.report.failure = failure;
            self.shared.publish(&self.url, Some(&self.report));
            let pause = match result {
                Err(PushError::Call(Error::Status {
                    retry_after: Some(wait),
                    ..
                })) => {
                    sleep(wait.clamp(POLL, MAX_RETRY_AFTER)).await;
                    continue;
                }
                Err(PushError::Refused(_)) => REFUSED_PAUSE,
                _ => POLL,
            };
            if timeout(pause, wanted.changed())
                .await
                .is_ok_and(|changed| changed.is_err())
            {
                return;
            }
        }
    }

    async fn converge(&mut self, wanted: Arc<Wanted>) -> Result<(), PushError> {
        if !(self.shared.may_push)() {
            // Another replica pushes, so what we knew goes stale.
            (self.pushed, self.report) = (None, Report::default());
            return Ok(());
        }
        if let Some(why) = &wanted.model.kong.hold {
            return Err(PushError::Refused(why.to_string()));
        }
        let running = self.shared.client.hash(&self.url).await?;
        match &self.pushed {
            Some((pushed, hash))
                if *hash == running && pushed.rendered.config == wanted.rendered.config =>
            {
                // Another policy object, or another route that is left out, can give the same
                // configuration.
                let is_served = |service: &Origin| {
                    self.report.rejected.is_empty() || self.report.policies.contains_key(service)
                };
                if !Arc::ptr_eq(pushed, &wanted) {
                    self.report.policies = wanted
                        .rendered
                        .policies
                        .clone()
                        .into_iter()
                        .filter(|(service, _)| is_served(service))
                        .collect();
                    self.report
                        .rejected
                        .retain(|origin, _| !pushed.rendered.left_out.contains_key(origin));
                    self.report
                        .rejected
                        .extend(wanted.rendered.left_out.clone());
                    self.report.caveats = wanted.rendered.report().caveats;
                    self.pushed = Some((wanted, running));
                }
                return Ok(());
            }
            Some((_, hash)) if *hash == running => {}
            _ => {
                (self.pushed, self.report.is_loaded, self.report.policies) =
                    (None, false, Default::default())
            }
        }

        let mut attempt = wanted.clone();
        let mut excluded = Exclusions::new();
        for _ in 0..MAX_ROUNDS {
            let rendered = &attempt.rendered;
            if !(self.shared.may_push)() {
                return Ok(());
            }
            let result = self.shared.client.push(&self.url, &rendered.config).await;
            self.shared.count(&result);
            let Err(Error::Invalid(answer)) = result else {
                result?;
                info!(kong = %self.url, left_out = rendered.left_out.len(), "pushed the configuration");
                self.report = rendered.report();
                self.pushed = Some((wanted.clone(), self.shared.client.hash(&self.url).await?));
                return Ok(());
            };
            let blamed = blame::objects(&answer);
            let known = excluded.len();
            let is_global = |origin: &&_| {
                wanted
                    .model
                    .kong
                    .global_plugins
                    .iter()
                    .any(|plugin| plugin.origin == **origin)
            };
            if let Some(plugin) = blamed.keys().find(is_global) {
                let why = format!("it rejected the global {plugin}, which no route may go without");
                self.report
                    .rejected
                    .insert(plugin.clone(), blamed[plugin].clone());
                return Err(PushError::Refused(why));
            }
            excluded.extend(blamed);
            if excluded.len() == known {
                break;
            }
            attempt = Wanted::render(&mut self.renderer, wanted.model.clone(), excluded.clone())
                .await
                .map_err(|error| PushError::Refused(error.to_string()))?;
        }
        Err(PushError::Refused(
            "it rejected the configuration and named no object to leave out; see its log"
                .to_owned(),
        ))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.shared.publish(&self.url, None);
    }
}
