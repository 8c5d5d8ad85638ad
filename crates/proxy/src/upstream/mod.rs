//! Backends: which endpoint to call, whether it is healthy, and connections to it.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use tokio::task::{JoinHandle, spawn_local};
use tombolo_model::{Endpoint, Str, Upstream, UpstreamId};

mod affinity;
mod balancer;
mod health;
mod http1;
#[path = "connection.rs"]
mod lease;
mod pool;
mod probe;
#[path = "endpoint.rs"]
mod target;

pub use affinity::{Affinity, Subject, mix};
pub use balancer::{Balancer, Tried};
pub use health::Outcome;
pub use http1::response;
pub use lease::{Lease, Outgoing, SendError};
pub use pool::{Destination, Pool, connect};
pub use target::{InFlight, Target};

use crate::metrics::Responses;

const RESOLVE_INTERVAL: Duration = Duration::from_secs(10);
const RESOLVE_RETRY: Duration = Duration::from_secs(1);

/// An endpoint as this process sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EndpointHealth {
    pub address: SocketAddr,
    pub healthy: bool,
    pub draining: bool,
    /// Requests and connections that it is serving for us.
    pub in_flight: usize,
}

/// The lasting place of one upstream. Routes point here, so a change of endpoints touches no route.
pub struct Slot {
    pub id: UpstreamId,
    /// A hash of the id that every replica agrees on.
    pub seed: u64,
    pub responses: Responses,
    balancer: ArcSwap<Balancer>,
    /// Whose turn it is among the endpoints.
    turn: AtomicUsize,
}

impl Slot {
    pub fn balancer(&self) -> Guard<Arc<Balancer>> {
        self.balancer.load()
    }

    fn rebuild(&self, upstream: &Arc<Upstream>, endpoints: &[Endpoint], cool_down: Duration) {
        self.balancer.store(Arc::new(
            self.balancer().next(upstream, endpoints, cool_down),
        ));
    }
}

/// The control thread's register of upstreams, with their background tasks.
pub struct Upstreams {
    entries: HashMap<UpstreamId, Entry>,
    /// Those that the Model lacks. Each is kept while some route or request still points at it.
    retired: HashSet<UpstreamId>,
    cool_down: Duration,
}

struct Entry {
    slot: Arc<Slot>,
    prober: Option<Task>,
    resolver: Option<Task>,
}

struct Task(JoinHandle<()>);

impl Upstreams {
    pub fn new(cool_down: Duration) -> Self {
        Self {
            entries: HashMap::new(),
            retired: HashSet::new(),
            cool_down,
        }
    }

    pub fn slot(&mut self, id: &UpstreamId) -> Arc<Slot> {
        self.entry(id).slot.clone()
    }

    pub fn set(&mut self, id: &UpstreamId, upstream: &Arc<Upstream>) -> Arc<Slot> {
        let cool_down = self.cool_down;
        let Entry {
            slot,
            prober,
            resolver,
        } = self.entry(id);
        let previous = slot.balancer.load_full();
        if upstream.external_name.is_some()
            && upstream.external_name == previous.upstream.external_name
        {
            slot.rebuild(upstream, &previous.endpoints(), cool_down);
        } else {
            slot.rebuild(upstream, &upstream.endpoints, cool_down);
        }
        *resolver = (upstream.external_name.clone())
            .map(|name| Task(spawn_local(resolve(slot.clone(), name, cool_down))));
        if prober.is_none() || upstream.balancing != previous.upstream.balancing {
            let check = upstream
                .balancing
                .as_ref()
                .and_then(|balancing| balancing.active.clone());
            *prober = check.map(|check| Task(spawn_local(probe::run(slot.clone(), check))));
        }
        let slot = slot.clone();
        self.retired.remove(id);
        slot
    }

    /// Stops an upstream's tasks. Its endpoints stay, for requests that were routed before it went.
    pub fn retire(&mut self, id: &UpstreamId) {
        let entry = self.entry(id);
        (entry.prober, entry.resolver) = (None, None);
        self.retired.insert(id.clone());
    }

    pub fn sweep(&mut self) {
        self.retired.retain(|id| {
            let in_use = self
                .entries
                .get(id)
                .is_some_and(|entry| Arc::strong_count(&entry.slot) > 1);
            if !in_use {
                self.entries.remove(id);
            }
            in_use
        });
    }

    fn entry(&mut self, id: &UpstreamId) -> &mut Entry {
        self.entries.entry(id.clone()).or_insert_with(|| {
            self.retired.insert(id.clone());
            let slot = Slot {
                id: id.clone(),
                seed: affinity::hash(id.to_string().as_bytes()),
                responses: Responses::default(),
                balancer: ArcSwap::default(),
                turn: AtomicUsize::new(rand::random::<u16>().into()),
            };
            Entry {
                slot: Arc::new(slot),
                prober: None,
                resolver: None,
            }
        })
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Keeps an ExternalName's endpoints current. While lookups fail, the last answer stays.
async fn resolve(slot: Arc<Slot>, name: Str, cool_down: Duration) {
    let mut failing = false;
    loop {
        match tokio::net::lookup_host((name.as_str(), slot.id.port)).await {
            Ok(addresses) => {
                let mut endpoints: Vec<_> = addresses
                    .map(|address| Endpoint {
                        address,
                        draining: false,
                    })
                    .collect();
                endpoints.sort();
                endpoints.dedup();
                let current = slot.balancer.load_full();
                if endpoints != current.endpoints() {
                    slot.rebuild(&current.upstream, &endpoints, cool_down);
                }
                failing = false;
            }
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    tracing::warn!(upstream = %slot.id, %name, %error, "cannot resolve an external name");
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
