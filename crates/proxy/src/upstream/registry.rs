//! The control thread's register of upstreams, with their background tasks.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tombolo_model::{AllowedCallouts, Endpoint, OriginKind, Str, Upstream, UpstreamId};

use super::state::UpstreamState;
use super::{Task, probe, spawn_task};

const RESOLVE_INTERVAL: Duration = Duration::from_secs(10);
const RESOLVE_RETRY: Duration = Duration::from_secs(1);

pub struct Upstreams {
    entries: HashMap<UpstreamId, Entry>,
    /// Those that the Model lacks. Each is kept while some route or request still points at it.
    retired: HashSet<UpstreamId>,
    cool_down: Duration,
    allowed_callouts: Arc<ArcSwap<AllowedCallouts>>,
}

struct Entry {
    state: Arc<UpstreamState>,
    prober: Option<Task>,
    resolver: Option<Task>,
}

impl Upstreams {
    pub fn new(cool_down: Duration, allowed_callouts: Arc<ArcSwap<AllowedCallouts>>) -> Self {
        Self {
            allowed_callouts,
            entries: HashMap::new(),
            retired: HashSet::new(),
            cool_down,
        }
    }

    pub fn state(&mut self, id: &UpstreamId) -> Arc<UpstreamState> {
        self.entry(id).state.clone()
    }

    pub fn set(&mut self, id: &UpstreamId, upstream: &Arc<Upstream>) -> Arc<UpstreamState> {
        let cool_down = self.cool_down;
        let guard = (id.service.kind == OriginKind::Host).then(|| self.allowed_callouts.clone());
        let Entry {
            state,
            prober,
            resolver,
        } = self.entry(id);
        let previous = state.owned_balancer();
        if upstream.external_name.is_some()
            && upstream.external_name == previous.upstream.external_name
        {
            state.rebuild(upstream, &previous.endpoints(), cool_down);
        } else {
            state.rebuild(upstream, &upstream.endpoints, cool_down);
        }
        *resolver = (upstream.external_name.clone())
            .map(|name| spawn_task(resolve(state.clone(), name, guard, cool_down)));
        if prober.is_none() || upstream.balancing != previous.upstream.balancing {
            let check = upstream
                .balancing
                .as_ref()
                .and_then(|balancing| balancing.active.clone());
            *prober = check.map(|check| spawn_task(probe::run(state.clone(), check)));
        }
        let state = state.clone();
        self.retired.remove(id);
        state
    }

    /// Stops an upstream's tasks. Its endpoints stay, for requests that were routed before it went.
    pub fn retire(&mut self, id: &UpstreamId) {
        let entry = self.entry(id);
        entry.prober = None;
        entry.resolver = None;
        self.retired.insert(id.clone());
    }

    pub fn sweep(&mut self) {
        self.retired.retain(|id| {
            let in_use = self
                .entries
                .get(id)
                .is_some_and(|entry| Arc::strong_count(&entry.state) > 1);
            if !in_use {
                self.entries.remove(id);
            }
            in_use
        });
    }

    fn entry(&mut self, id: &UpstreamId) -> &mut Entry {
        self.entries.entry(id.clone()).or_insert_with(|| {
            self.retired.insert(id.clone());
            Entry {
                state: Arc::new(UpstreamState::new(id)),
                prober: None,
                resolver: None,
            }
        })
    }
}

/// Keeps an ExternalName's endpoints current. While lookups fail, the last answer stays.
/// The `guard` leaves out the addresses that a callout may not reach.
async fn resolve(
    state: Arc<UpstreamState>,
    name: Str,
    guard: Option<Arc<ArcSwap<AllowedCallouts>>>,
    cool_down: Duration,
) {
    let mut failing = false;
    loop {
        let allowed = guard.as_ref().map(|it| it.load_full());
        match look_up(&name, state.id.port, allowed.as_deref()).await {
            Ok(addresses) => {
                let mut endpoints: Vec<_> = addresses
                    .into_iter()
                    .map(|address| Endpoint {
                        address,
                        draining: false,
                    })
                    .collect();
                endpoints.sort();
                endpoints.dedup();
                let current = state.owned_balancer();
                if endpoints != current.endpoints() {
                    state.rebuild(&current.upstream, &endpoints, cool_down);
                }
                failing = false;
            }
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    tracing::warn!(upstream = %state.id, %name, %error, "cannot resolve an external name");
                }
            }
        }
        tokio::time::sleep(if failing {
            RESOLVE_RETRY
        } else {
            RESOLVE_INTERVAL
        })
        .await;
    }
}

async fn look_up(
    name: &str,
    port: u16,
    guard: Option<&AllowedCallouts>,
) -> io::Result<Vec<SocketAddr>> {
    let mut addresses: Vec<_> = tokio::net::lookup_host((name.trim_matches(['[', ']']), port))
        .await?
        .collect();
    let refusal = |address: &SocketAddr| {
        let why = guard?.check_address(address.ip()).err()?;
        Some(format!("{} {why}", address.ip()))
    };
    let first_refusal = addresses.iter().find_map(refusal);
    addresses.retain(|it| refusal(it).is_none());
    match first_refusal {
        Some(why) if addresses.is_empty() => Err(io::Error::other(why)),
        _ => Ok(addresses),
    }
}
