//! The upstreams whose health peers are told. Traffic leaves a cluster that cannot serve, so only a probe can
//! show that it has recovered. A probe opens a TCP connection and sends nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use tokio::time::timeout;
use tombolo_model::peers::ServiceHealth;
use tombolo_model::{Transport, UpstreamId};

use super::clock::now;
use super::endpoint::EndpointState;
use super::pool::connect;
use super::state::UpstreamState;
use super::{Task, spawn_task};
use crate::message::Reason;

/// For endpoints that could not be reached.
const UNREACHABLE_INTERVAL: Duration = Duration::from_millis(500);
/// For one endpoint of an upstream that [`Entry::is_probed_when_idle`], if it has had no traffic meanwhile.
const IDLE_INTERVAL: Duration = Duration::from_secs(2);
/// Long enough for one lost packet.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_UPSTREAMS_PROBED: usize = 16;
const MAX_PROBES_PER_UPSTREAM: usize = 8;

#[derive(Default)]
pub struct Watchlist(BTreeMap<UpstreamId, Entry>);

/// An upstream that a verdict rests on.
pub struct Watched {
    pub state: Arc<UpstreamState>,
    /// What it was judged by.
    pub health: ServiceHealth,
    /// Whether a DNS answer depends on it.
    pub is_named: bool,
}

struct Entry {
    state: Arc<UpstreamState>,
    health: ServiceHealth,
    is_named: bool,
    /// As of when it was last due.
    uses: u64,
    last_due: Instant,
    probe: Option<Task>,
}

impl Watchlist {
    pub fn replace(&mut self, wanted: Vec<Watched>) {
        let mut old = std::mem::take(&mut self.0);
        for Watched {
            state,
            health,
            is_named,
        } in wanted
        {
            let id = state.id.clone();
            let entry = self
                .0
                .entry(id)
                .or_insert_with_key(|id| match old.remove(id) {
                    Some(known) => Entry { is_named, ..known },
                    None => Entry {
                        state: state.clone(),
                        health,
                        is_named,
                        uses: 0,
                        last_due: Instant::now(),
                        probe: None,
                    },
                });
            entry.state = state;
            entry.health = health;
            entry.is_named |= is_named;
        }
    }

    pub fn has_changed(&self) -> bool {
        let mut entries = self.0.values();
        entries.any(|entry| entry.state.balancer().service_health() != entry.health)
    }

    /// Starts the probes that are due, from those that have waited longest.
    pub fn probe(&mut self) {
        let now = Instant::now();
        let mut running = 0;
        let mut due = Vec::new();
        for entry in self.0.values_mut() {
            if entry
                .probe
                .as_ref()
                .is_some_and(|probe| !probe.is_finished())
            {
                running += 1;
            } else if entry.is_due(now) {
                due.push(entry);
            }
        }
        due.sort_by_key(|entry| entry.last_due);
        due.truncate(MAX_UPSTREAMS_PROBED.saturating_sub(running));
        for entry in due {
            let uses = entry.state.uses();
            let is_idle =
                std::mem::replace(&mut entry.uses, uses) == uses && entry.is_probed_when_idle();
            entry.last_due = now;
            entry.probe = Some(spawn_task(probe_upstream(entry.state.clone(), is_idle)));
        }
    }
}

impl Entry {
    /// Any other is found out by the first request, which then goes on. It may be a database, and MySQL bans a
    /// client that often connects and says nothing.
    fn is_probed_when_idle(&self) -> bool {
        self.is_named && self.state.is_shared()
    }

    fn is_due(&self, now: Instant) -> bool {
        let waited = now - self.last_due;
        if waited < UNREACHABLE_INTERVAL || self.state.id.transport != Transport::Tcp {
            return false;
        }
        let balancer = self.state.balancer();
        let mut endpoints = balancer.endpoint_states();
        (self.is_probed_when_idle() && waited >= IDLE_INTERVAL)
            || endpoints.any(|endpoint| !endpoint.is_reachable())
    }
}

async fn probe_upstream(state: Arc<UpstreamState>, is_idle: bool) {
    let balancer = state.owned_balancer();
    let endpoints = || balancer.endpoint_states();
    // One that answers shows that the upstream serves. If it does not, none is above suspicion.
    let mut doubts_all = false;
    if is_idle && let Some(endpoint) = balancer.serving().next() {
        probe(endpoint).await;
        doubts_all = !endpoint.is_reachable();
    }
    let doubted = endpoints().filter(|endpoint| doubts_all || !endpoint.is_reachable());
    futures::stream::iter(doubted)
        .for_each_concurrent(MAX_PROBES_PER_UPSTREAM, |endpoint| probe(endpoint))
        .await;
}

async fn probe(endpoint: &EndpointState) {
    match timeout(PATIENCE, connect(endpoint.address, None, None)).await {
        Ok(Ok(_)) => endpoint.set_reachable(true),
        // Our own lack of file descriptors says nothing of the endpoint.
        Ok(Err(error)) if error.reason == Reason::NoSocket => {}
        Ok(Err(_)) | Err(_) => {
            endpoint.set_reachable(false);
            endpoint.suspicion.suspect(now());
        }
    }
}
