//! Keeps statuses, and the objects that we make, equal to what translation wants.
//!
//! Every replica tracks both sides, so a new leader starts at once. Each write carries the resource
//! version that it was decided on, which makes a late write from a former leader fail.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::mpsc;
use tombolo_api::status::Status;
use tombolo_api::{Finding, Kind, ObjectRef, Owned, Str};
use tracing::warn;

use crate::lease::Leadership;
use crate::source::LiveEvent;
use crate::{Backoff, Events, describe, status_code};

mod live;
mod owned;
mod status;

pub use live::Live;

const CONCURRENT_WRITES: usize = 16;
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Options {
    pub controller_names: Vec<Str>,
    /// Marks the objects that we make.
    pub instance: Str,
    /// Our own. What we make for no Gateway lies there.
    pub namespace: Str,
    pub writes_status: bool,
    pub writes_objects: bool,
}

/// What changed on both sides in one round of translation. They travel together, so that they
/// agree.
#[derive(Debug, Default)]
pub struct Batch {
    pub live_events: Vec<LiveEvent>,
    pub statuses: Vec<(ObjectRef, Option<Arc<Status>>)>,
    pub owned: Vec<(ObjectRef, Option<Owned>)>,
    /// New findings, each with the UID of its object.
    pub findings: Vec<(Finding, Option<Str>)>,
    pub resolved: Vec<Finding>,
}

pub struct Writer {
    client: Client,
    events: Events,
    options: Options,
    leadership: Leadership,
    metrics: Metrics,
    live: HashMap<ObjectRef, Live>,
    statuses: HashMap<ObjectRef, Arc<Status>>,
    owned: HashMap<ObjectRef, Owned>,
    /// The kinds that cannot be read, each in one namespace or in all.
    unread: BTreeSet<(Kind, Option<String>)>,
    /// Findings that have no event yet.
    unannounced: BTreeMap<Finding, Option<Str>>,
    queue: Queue,
    /// The objects being written, each with whether it was marked again meanwhile.
    busy: HashMap<ObjectRef, bool>,
    failing: HashMap<ObjectRef, Backoff>,
    writes: FuturesUnordered<BoxFuture<'static, Option<Outcome>>>,
    retries: FuturesUnordered<BoxFuture<'static, ObjectRef>>,
}

/// A write, which resolves to the new resource version if the object is still there.
type Write = BoxFuture<'static, Result<Option<String>, Error>>;

struct Outcome {
    id: ObjectRef,
    based_on: Option<Box<str>>,
    result: Result<Option<String>, Error>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{}", describe(.0))]
    Api(#[from] kube::Error),
    #[error("it exists and is not ours; delete it")]
    NotOurs,
    #[error("it changed meanwhile")]
    Changed,
    #[error("the Lease was lost")]
    Deposed,
    #[error("the call timed out")]
    Timeout,
}

#[derive(Default)]
struct Metrics {
    writes: Family<[(&'static str, &'static str); 2], Counter>,
    queue: Gauge,
    leader: Gauge,
}

/// First in, first out, with each object at most once. It never drops one.
#[derive(Default)]
struct Queue {
    order: VecDeque<ObjectRef>,
    members: HashSet<ObjectRef>,
}

impl Writer {
    pub fn new(
        client: &Client,
        options: Options,
        leadership: Leadership,
        registry: &mut Registry,
    ) -> Self {
        let metrics = Metrics::default();
        registry.register(
            "writes",
            "Writes to the API server, by kind and result",
            metrics.writes.clone(),
        );
        registry.register(
            "write_queue",
            "Objects that the leader has yet to compare or write",
            metrics.queue.clone(),
        );
        registry.register(
            "leader",
            "Whether this replica holds the Lease",
            metrics.leader.clone(),
        );
        Self {
            client: client.clone(),
            events: Events::new(client, "tombolo.dev/gateway"),
            options,
            leadership,
            metrics,
            live: HashMap::new(),
            statuses: HashMap::new(),
            owned: HashMap::new(),
            unread: BTreeSet::new(),
            unannounced: BTreeMap::new(),
            queue: Queue::default(),
            busy: HashMap::new(),
            failing: HashMap::new(),
            writes: FuturesUnordered::new(),
            retries: FuturesUnordered::new(),
        }
    }

    /// Runs until `batches` is closed. The first batch must come from a complete sync.
    pub async fn run(mut self, mut batches: mpsc::UnboundedReceiver<Batch>) {
        let mut was_leader = false;
        loop {
            tokio::select! {
                batch = batches.recv() => match batch {
                    Some(batch) => self.absorb(batch),
                    None => return,
                },
                Some(outcome) = self.writes.next() => outcome.into_iter().for_each(|outcome| self.finish(outcome)),
                Some(id) = self.retries.next() => self.queue.push(id),
                () = self.leadership.changed() => {}
            }
            while let Ok(batch) = batches.try_recv() {
                self.absorb(batch);
            }
            let is_leader = self.leadership.is_leader();
            if !is_leader {
                self.queue = Queue::default();
                self.failing.clear();
            } else if !was_leader {
                self.owned
                    .keys()
                    .chain(self.live.keys())
                    .for_each(|id| self.queue.push(id.clone()));
            }
            was_leader = is_leader;
            while self.writes.len() < CONCURRENT_WRITES
                && self.leadership.is_leader()
                && self.start_next()
            {}
            self.metrics
                .queue
                .set((self.queue.order.len() + self.busy.len()) as i64);
            self.metrics.leader.set(is_leader.into());
        }
    }

    fn absorb(&mut self, batch: Batch) {
        for live_event in batch.live_events {
            match live_event {
                LiveEvent::Reset(kind, namespace) => {
                    self.live.retain(|id, _| {
                        id.kind != kind
                            || namespace.as_ref().is_some_and(|only| id.namespace != *only)
                    });
                    self.owned
                        .keys()
                        .filter(|id| id.kind == kind)
                        .for_each(|id| self.queue.push(id.clone()));
                    if self.unread.remove(&(kind, namespace)) {
                        // Their deletion may have waited for this.
                        self.live
                            .keys()
                            .filter(|id| !id.kind.has_status())
                            .for_each(|id| self.queue.push(id.clone()));
                    }
                }
                LiveEvent::Unread(kind, namespace) => _ = self.unread.insert((kind, namespace)),
                LiveEvent::Seen(id, live) => set(&mut self.live, &mut self.queue, id, live),
            }
        }
        batch
            .statuses
            .into_iter()
            .for_each(|(id, status)| set(&mut self.statuses, &mut self.queue, id, status));
        batch
            .owned
            .into_iter()
            .for_each(|(id, owned)| set(&mut self.owned, &mut self.queue, id, owned));
        batch
            .resolved
            .iter()
            .for_each(|finding| _ = self.unannounced.remove(finding));
        self.unannounced.extend(batch.findings);
    }

    /// Takes the next piece of work, and returns false if there is none.
    fn start_next(&mut self) -> bool {
        let Some(id) = self.queue.pop() else {
            let Some((finding, uid)) = self.unannounced.pop_first() else {
                return false;
            };
            self.announce(
                reference(&finding.object, uid.as_deref()),
                finding.reason,
                finding.text(),
            );
            return true;
        };
        if let Some(again) = self.busy.get_mut(&id) {
            *again = true;
            return true;
        }
        let live = self.live.get(&id);
        let write = match live {
            Some(live) if live.is_outdated => None,
            Some(live) if id.kind.has_status() => self.status_write(&id, live),
            _ => self.object_write(&id, live),
        };
        let Some(write) = write else {
            self.failing.remove(&id);
            return true;
        };
        let based_on = live.map(|live| live.resource_version.clone());
        self.busy.insert(id.clone(), false);
        let leadership = self.leadership.clone();
        self.writes.push(Box::pin(async move {
            let guarded = async { leadership.guard(write).await.unwrap_or(Err(Error::Deposed)) };
            let result = tokio::time::timeout(WRITE_TIMEOUT, guarded)
                .await
                .unwrap_or(Err(Error::Timeout));
            Some(Outcome {
                id,
                based_on,
                result,
            })
        }));
        true
    }

    fn finish(
        &mut self,
        Outcome {
            id,
            based_on,
            result,
        }: Outcome,
    ) {
        if self.busy.remove(&id) == Some(true) {
            self.queue.push(id.clone());
        }
        let label = match result {
            Ok(written) => {
                self.failing.remove(&id);
                if let Some(live) = self
                    .live
                    .get_mut(&id)
                    .filter(|live| Some(&live.resource_version) == based_on.as_ref())
                {
                    live.is_outdated = written.as_deref() != Some(&*live.resource_version);
                }
                "ok"
            }
            Err(error) => self.retry(id.clone(), &error),
        };
        self.metrics
            .writes
            .get_or_create(&[("kind", id.kind.name()), ("result", label)])
            .inc();
    }

    /// Schedules another try, and returns the label for the metric.
    fn retry(&mut self, id: ObjectRef, error: &Error) -> &'static str {
        let code = if let Error::Api(error) = error {
            status_code(error)
        } else {
            None
        };
        let is_race =
            matches!(error, Error::Changed | Error::Deposed) || matches!(code, Some(404 | 409));
        let backoff = self
            .failing
            .entry(id.clone())
            .or_insert_with(|| Backoff::new(Duration::from_millis(500), Duration::from_secs(60)));
        let is_first = backoff.failures() == 0;
        let delay = backoff.next_delay();
        if is_first && !is_race {
            warn!("cannot write {id}: {error}");
            if let Some(owner) = self.owner_of(&id) {
                self.announce(owner, "WriteFailed", format!("cannot write {id}: {error}"));
            }
        }
        self.retries.push(Box::pin(async move {
            tokio::time::sleep(delay).await;
            id
        }));
        if is_race { "conflict" } else { "error" }
    }

    fn announce(&mut self, regarding: ObjectReference, reason: &'static str, note: String) {
        let events = self.events.clone();
        let leadership = self.leadership.clone();
        self.writes.push(Box::pin(async move {
            leadership
                .guard(events.warning(regarding, reason, &note))
                .await;
            None
        }));
    }
}

/// Sets or removes an entry, and queues its object unless there neither was nor is one.
fn set<V>(map: &mut HashMap<ObjectRef, V>, queue: &mut Queue, id: ObjectRef, value: Option<V>) {
    match value {
        Some(value) => _ = map.insert(id.clone(), value),
        None if map.remove(&id).is_none() => return,
        None => {}
    }
    queue.push(id);
}

fn reference(id: &ObjectRef, uid: Option<&str>) -> ObjectReference {
    ObjectReference {
        api_version: Some(id.kind.api_version()),
        kind: Some(id.kind.name().to_owned()),
        namespace: id.kind.is_namespaced().then(|| id.namespace.to_string()),
        name: Some(id.name.to_string()),
        uid: uid.map(str::to_owned),
        ..ObjectReference::default()
    }
}

impl Queue {
    fn push(&mut self, id: ObjectRef) {
        if !self.members.insert(id.clone()) {
            return;
        }
        // Traffic waits for our Services and slices, and must not queue behind thousands of route
        // statuses.
        if id.kind.has_status() {
            self.order.push_back(id)
        } else {
            self.order.push_front(id)
        }
    }

    fn pop(&mut self) -> Option<ObjectRef> {
        self.order
            .pop_front()
            .inspect(|id| _ = self.members.remove(id))
    }
}
