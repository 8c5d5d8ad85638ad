//! Traffic by route and upstream.
//!
//! A pair gets its [`Series`] with its first request. From then on, a worker reaches its own share
//! through the [`Meter`] in the rule's plan, with no lock and no lookup.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use tombolo_model::{Origin, UpstreamId};

use super::{BUCKETS, OwnCounter, lock, statuses};

/// There is room for this many reasons of errors.
pub const REASONS: usize = 48;

pub struct Routes {
    limit: usize,
    workers: usize,
    known: Mutex<BTreeMap<RouteKey, Arc<Series>>>,
    /// It counts all the pairs past the limit.
    overflow: Arc<Series>,
    /// It rises whenever a pair leaves.
    generation: AtomicU32,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RouteKey {
    /// Unset for requests from peers.
    pub route: Option<Origin>,
    /// Unset for requests that ended before they had a backend.
    pub upstream: Option<UpstreamId>,
}

/// Remembers the series of one pair.
#[derive(Default)]
pub struct Meter {
    series: OnceLock<Arc<Series>>,
    /// The generation in which there was no room for it.
    refused_in: AtomicU32,
}

/// Has a share for each worker that has served the pair.
pub struct Series(Box<[OnceLock<Box<Counts<OwnCounter>>>]>);

/// Aligned so that no two workers write to one cache line.
#[repr(align(128))]
pub struct Counts<T> {
    pub micros: T,
    pub request_bytes: T,
    pub response_bytes: T,
    pub retries: T,
    pub failovers: T,
    pub connections: T,
    pub buckets: [T; BUCKETS],
    /// By [`statuses::position`].
    pub statuses: [T; statuses::COUNT],
    /// By the position of the reason.
    pub errors: [T; REASONS],
}

/// The sums of one series, with its labels.
pub struct Reading {
    pub route: String,
    pub upstream: String,
    pub counts: Counts<u64>,
}

impl Routes {
    pub fn new(limit: usize, workers: usize) -> Self {
        Self {
            limit,
            workers,
            known: Mutex::default(),
            overflow: Series::new(workers),
            generation: AtomicU32::new(1),
        }
    }

    #[inline]
    pub fn series<'a>(
        &'a self,
        meter: &'a Meter,
        key: impl FnOnce() -> RouteKey,
    ) -> &'a Arc<Series> {
        match meter.series.get() {
            Some(series) => series,
            None if meter.refused_in.load(Relaxed) == self.generation.load(Relaxed) => {
                &self.overflow
            }
            None => self.admit(meter, key()),
        }
    }

    #[cold]
    fn admit<'a>(&'a self, meter: &'a Meter, key: RouteKey) -> &'a Arc<Series> {
        let mut known = lock(&self.known);
        if known.len() >= self.limit && !known.contains_key(&key) {
            let generation = self.generation.load(Relaxed);
            meter.refused_in.store(generation, Relaxed);
            return &self.overflow;
        }
        let series = known
            .entry(key)
            .or_insert_with(|| Series::new(self.workers));
        meter.series.get_or_init(|| series.clone())
    }

    /// Forgets the pairs that are gone. Those of an edited route go on counting where they were.
    pub fn sweep(&self, exists: impl Fn(&RouteKey) -> bool) {
        let mut known = lock(&self.known);
        let before = known.len();
        known.retain(|key, series| Arc::strong_count(series) > 1 || exists(key));
        if known.len() < before {
            self.generation.fetch_add(1, Relaxed);
        }
    }

    pub fn read(&self) -> Vec<Reading> {
        // A copy, so that no worker waits for the sums.
        let known = lock(&self.known).clone();
        let pairs = known.iter().filter_map(|(key, series)| {
            Some(Reading {
                route: key.route.as_ref().map_or("peers".into(), Origin::to_string),
                upstream: key.upstream.iter().map(UpstreamId::to_string).collect(),
                counts: series.sum()?,
            })
        });
        let overflow = self.overflow.sum().map(|counts| Reading {
            route: "other".into(),
            upstream: String::new(),
            counts,
        });
        pairs.chain(overflow).collect()
    }
}

impl Series {
    fn new(workers: usize) -> Arc<Self> {
        Arc::new(Self((0..workers).map(|_| OnceLock::new()).collect()))
    }

    /// Only that worker may add to it.
    #[inline]
    pub fn share(&self, worker: usize) -> &Counts<OwnCounter> {
        self.0[worker].get_or_init(Box::default)
    }

    /// Unset while nothing has been counted.
    fn sum(&self) -> Option<Counts<u64>> {
        let mut sum = None::<Counts<u64>>;
        for share in self.0.iter().filter_map(OnceLock::get) {
            let sum = sum.get_or_insert_default();
            sum.micros += share.micros.get();
            sum.request_bytes += share.request_bytes.get();
            sum.response_bytes += share.response_bytes.get();
            sum.retries += share.retries.get();
            sum.failovers += share.failovers.get();
            sum.connections += share.connections.get();
            add_each(&mut sum.buckets, &share.buckets);
            add_each(&mut sum.statuses, &share.statuses);
            add_each(&mut sum.errors, &share.errors);
        }
        sum
    }
}

fn add_each(sums: &mut [u64], counters: &[OwnCounter]) {
    for (sum, counter) in sums.iter_mut().zip(counters) {
        *sum += counter.get();
    }
}

impl<T: Default> Default for Counts<T> {
    fn default() -> Self {
        Self {
            micros: T::default(),
            request_bytes: T::default(),
            response_bytes: T::default(),
            retries: T::default(),
            failovers: T::default(),
            connections: T::default(),
            buckets: Default::default(),
            statuses: std::array::from_fn(|_| T::default()),
            errors: std::array::from_fn(|_| T::default()),
        }
    }
}
