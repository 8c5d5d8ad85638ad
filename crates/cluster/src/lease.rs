//! Leader election on a Lease.
//!
//! Clocks are never compared: a follower times how long the Lease has stood unchanged. A leader
//! stops writing two thirds of the duration after its last renewal began, and a follower takes over
//! at four fifths, so that a new leader is at work within one duration.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{FIELD_MANAGER, describe, status_code};

const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Options {
    pub namespace: String,
    pub name: String,
    pub duration: Duration,
}

/// Tells whether this replica may write.
#[derive(Clone, Debug)]
pub struct Leadership(watch::Receiver<Option<Instant>>);

/// One replica's bid for a Lease.
pub struct Candidate {
    api: Api<Lease>,
    options: Options,
    identity: String,
    /// Until when we may write.
    deadline: watch::Sender<Option<Instant>>,
    /// The Lease as we last saw it, and since when it has been so.
    seen: Option<(Lease, Instant)>,
}

impl Leadership {
    /// It turns false at the renew deadline even if the process was frozen till then.
    pub fn is_leader(&self) -> bool {
        self.0
            .borrow()
            .is_some_and(|deadline| Instant::now() < deadline)
    }

    /// Runs `work` only while we lead, and else drops it. All writes go through here: asking once
    /// beforehand would not cover a second call, or the repeat of one that was throttled.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        poll_fn(|cx| {
            if self.is_leader() {
                work.as_mut().poll(cx).map(Some)
            } else {
                Poll::Ready(None)
            }
        })
        .await
    }

    /// Resolves at each renewal, gain or loss, and never once the candidate has stopped.
    pub async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}

impl Candidate {
    pub fn new(client: &Client, options: Options) -> Self {
        Self {
            api: Api::namespaced(client.clone(), &options.namespace),
            options,
            identity: format!("{}_{:08x}", replica_name(), rand::random::<u32>()),
            deadline: watch::Sender::new(None),
            seen: None,
        }
    }

    pub fn leadership(&self) -> Leadership {
        Leadership(self.deadline.subscribe())
    }

    /// Campaigns until `stop`, and then releases the Lease. Losing it only stops writes.
    pub async fn run(mut self, stop: CancellationToken) {
        stop.run_until_cancelled(self.campaign()).await;
        if self.deadline.send_replace(None).is_some() {
            match timeout(RELEASE_TIMEOUT, self.release()).await {
                Ok(Ok(())) => info!(lease = self.options.name, "released the Lease"),
                _ => warn!(
                    lease = self.options.name,
                    "cannot release the Lease; it will expire"
                ),
            }
        }
    }

    async fn campaign(&mut self) {
        let duration = self.options.duration;
        let lease = self.options.name.clone();
        let mut is_failing = false;
        loop {
            let began = Instant::now();
            let (code, result) = match timeout(duration / 3, self.step()).await {
                Ok(result) => (
                    result.as_ref().err().and_then(status_code),
                    result.map_err(|error| describe(&error)),
                ),
                Err(_) => (None, Err("the call timed out".to_owned())),
            };
            let held = *self.deadline.borrow();
            let deadline = match &result {
                Ok(leads) => leads.then(|| began + duration * 2 / 3),
                Err(_) => held.filter(|deadline| Instant::now() < *deadline),
            };
            match (held, deadline) {
                (None, Some(_)) => info!(lease, "became the leader"),
                (Some(_), None) => warn!(lease, "lost the Lease; still serving, but not writing"),
                _ => {}
            }
            self.deadline
                .send_if_modified(|current| std::mem::replace(current, deadline) != deadline);
            // A conflict only means that another replica was faster.
            let failure = result.as_ref().err().filter(|_| code != Some(409));
            if let Some(error) = failure.filter(|_| !is_failing) {
                warn!(lease, "cannot take or renew the Lease: {error}");
            }
            is_failing = failure.is_some();
            sleep(if result == Ok(true) || code == Some(403) {
                duration / 5
            } else {
                duration / 15
            })
            .await;
        }
    }

    /// Takes or renews the Lease if it can, and returns whether we hold it.
    async fn step(&mut self) -> kube::Result<bool> {
        let name = &self.options.name;
        let params = Self::params();
        let Some(mut lease) = self.api.get_opt(name).await? else {
            let metadata = ObjectMeta {
                name: Some(name.clone()),
                ..ObjectMeta::default()
            };
            self.api
                .create(
                    &params,
                    &Lease {
                        metadata,
                        spec: Some(self.claim(None)),
                    },
                )
                .await?;
            return Ok(true);
        };
        let since = match &self.seen {
            Some((seen, since)) if seen.spec == lease.spec => *since,
            _ => self.seen.insert((lease.clone(), Instant::now())).1,
        };
        let spec = lease.spec.take().unwrap_or_default();
        let theirs = spec
            .lease_duration_seconds
            .map_or(self.options.duration, |seconds| {
                Duration::from_secs(seconds.unsigned_abs().into())
            });
        let is_held = spec
            .holder_identity
            .as_ref()
            .is_some_and(|holder| !holder.is_empty() && *holder != self.identity);
        if is_held && since.elapsed() < theirs * 4 / 5 {
            return Ok(false);
        }
        lease.spec = Some(self.claim(Some(spec)));
        self.api.replace(name, &params, &lease).await?;
        Ok(true)
    }

    fn claim(&self, old: Option<LeaseSpec>) -> LeaseSpec {
        let now = Some(MicroTime(k8s_openapi::jiff::Timestamp::now()));
        let taken = |transitions| LeaseSpec {
            acquire_time: now.clone(),
            lease_transitions: Some(transitions),
            ..LeaseSpec::default()
        };
        let mut spec = match old {
            Some(ours) if ours.holder_identity.as_ref() == Some(&self.identity) => ours,
            Some(theirs) => taken(theirs.lease_transitions.unwrap_or(0).saturating_add(1)),
            None => taken(0),
        };
        spec.holder_identity = Some(self.identity.clone());
        spec.lease_duration_seconds = self.options.duration.as_secs().try_into().ok();
        spec.renew_time = now;
        spec
    }

    async fn release(&self) -> kube::Result<()> {
        let mut lease = self.api.get(&self.options.name).await?;
        if let Some(spec) = lease
            .spec
            .as_mut()
            .filter(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
        {
            spec.holder_identity = None;
            self.api
                .replace(&self.options.name, &Self::params(), &lease)
                .await?;
        }
        Ok(())
    }

    fn params() -> PostParams {
        PostParams {
            field_manager: Some(FIELD_MANAGER.to_owned()),
            ..PostParams::default()
        }
    }
}

/// The name of our pod, or else of the host.
pub(crate) fn replica_name() -> String {
    let mut names = ["POD_NAME", "HOSTNAME"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok());
    names
        .find(|name| !name.is_empty())
        .unwrap_or_else(|| "tombolo".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn guarded_work_does_not_go_on_once_the_deadline_has_passed() {
        let (deadline, receiver) = watch::channel(Some(Instant::now() + Duration::from_secs(3600)));
        let leadership = Leadership(receiver);
        let mut calls = 0;
        assert_eq!(leadership.guard(async { 1 }).await, Some(1));
        let two_calls = async {
            calls += 1;
            deadline.send_replace(Some(Instant::now()));
            tokio::task::yield_now().await;
            calls += 1;
        };
        assert_eq!((leadership.guard(two_calls).await, calls), (None, 1));
    }
}
