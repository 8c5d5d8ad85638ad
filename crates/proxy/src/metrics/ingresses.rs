//! Ingresses' requests by the labels of ingress-nginx. These include the method and the exact
//! status, so each request costs a lookup in its worker's own table.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

use tombolo_model::{Origin, Str, UpstreamId};

use super::lock;

/// The bounds of ingress-nginx's buckets.
pub const SECONDS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10.];
pub const BYTES: [f64; 10] = [10., 20., 30., 40., 50., 60., 70., 80., 90., 100.];

pub struct Ingresses {
    limit: usize,
    admitted: Mutex<HashSet<IngressKey>>,
    /// One for each worker, which only a scrape and the sweep contend for.
    shares: Box<[Mutex<HashMap<IngressKey, IngressCounts>>]>,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IngressKey {
    /// Unset past the limit, where only the class of the status is kept.
    pub ingress: Option<Origin>,
    pub host: Str,
    pub path: Str,
    pub service: Str,
    pub canary: Option<UpstreamId>,
    pub method: &'static str,
    pub status: u16,
}

pub struct IngressRequest {
    pub duration: Duration,
    /// Unset if no backend was tried.
    pub upstream_duration: Option<Duration>,
    pub request_bytes: u64,
    pub response_bytes: u64,
}

#[derive(Default)]
pub struct IngressCounts {
    pub duration: Histogram,
    pub upstream_duration: Histogram,
    pub request_bytes: Histogram,
    pub response_bytes: Histogram,
}

#[derive(Default)]
pub struct Histogram {
    pub sum: f64,
    /// The one after the last bound has the rest.
    pub buckets: [u64; SECONDS.len() + 1],
}

impl Ingresses {
    pub fn new(limit: usize, workers: usize) -> Self {
        Self {
            limit,
            admitted: Mutex::default(),
            shares: (0..workers).map(|_| Mutex::default()).collect(),
        }
    }

    pub fn count(&self, worker: usize, key: IngressKey, request: &IngressRequest) {
        let mut share = lock(&self.shares[worker]);
        let counts = match share.get_mut(&key) {
            Some(counts) => counts,
            None => share.entry(self.admit(key)).or_default(),
        };
        counts
            .duration
            .observe(&SECONDS, request.duration.as_secs_f64());
        if let Some(duration) = request.upstream_duration {
            counts
                .upstream_duration
                .observe(&SECONDS, duration.as_secs_f64());
        }
        counts
            .request_bytes
            .observe(&BYTES, request.request_bytes as f64);
        counts
            .response_bytes
            .observe(&BYTES, request.response_bytes as f64);
    }

    fn admit(&self, key: IngressKey) -> IngressKey {
        let mut admitted = lock(&self.admitted);
        if admitted.len() < self.limit || admitted.contains(&key) {
            admitted.insert(key.clone());
            return key;
        }
        IngressKey {
            status: key.status / 100 * 100,
            ..IngressKey::default()
        }
    }

    /// Forgets the paths that are gone.
    pub fn sweep(&self, exists: impl Fn(&IngressKey) -> bool) {
        let admitted = lock(&self.admitted).clone();
        let gone: HashSet<_> = admitted.into_iter().filter(|key| !exists(key)).collect();
        if gone.is_empty() {
            return;
        }
        lock(&self.admitted).retain(|key| !gone.contains(key));
        for share in &self.shares {
            lock(share).retain(|key, _| !gone.contains(key));
        }
    }

    pub fn read(&self) -> Vec<(IngressKey, IngressCounts)> {
        let mut sums = HashMap::<_, IngressCounts>::new();
        for share in &self.shares {
            for (key, counts) in lock(share).iter() {
                let sum = sums.entry(key.clone()).or_default();
                sum.duration.add(&counts.duration);
                sum.upstream_duration.add(&counts.upstream_duration);
                sum.request_bytes.add(&counts.request_bytes);
                sum.response_bytes.add(&counts.response_bytes);
            }
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        sums
    }
}

impl Histogram {
    pub fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    fn observe(&mut self, bounds: &[f64], value: f64) {
        self.sum += value;
        self.buckets[bounds.partition_point(|bound| *bound < value)] += 1;
    }

    fn add(&mut self, other: &Self) {
        self.sum += other.sum;
        for (ours, theirs) in self.buckets.iter_mut().zip(other.buckets) {
            *ours += theirs;
        }
    }
}
