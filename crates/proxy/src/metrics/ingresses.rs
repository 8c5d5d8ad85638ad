//! Ingresses' requests by the labels of ingress-nginx. These include the method and the
//! status, so each request costs a lookup in its worker's own table.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Mutex;
use std::time::Duration;

use tombolo_model::{Origin, Rule, Str};

use super::{CLASSES, lock, statuses};

/// Each of a set's series repeats its labels, so a longer one is cut here.
const MAX_LABEL_BYTES: usize = 256;

/// The bounds of ingress-nginx's buckets.
pub const SECONDS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10.];
pub const BYTES: [f64; 10] = [10., 20., 30., 40., 50., 60., 70., 80., 90., 100.];

pub struct Ingresses {
    limit: usize,
    admitted: Mutex<HashSet<IngressKey>>,
    /// One for each worker, which only a scrape and the sweep contend for.
    shares: Box<[Mutex<HashMap<IngressKey, IngressCounts>>]>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IngressKey {
    /// Unset past the limit, where only the class of the status is kept.
    pub ingress: Option<Origin>,
    /// These four have been through [`label`].
    pub host: Str,
    pub path: Str,
    pub service: Str,
    pub canary: Str,
    pub method: &'static str,
    pub status: Status,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Status {
    Exact(u16),
    /// Only its first digit is kept.
    Rare(u16),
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

pub fn label(text: &Str) -> Str {
    match cut(text) {
        part if part.len() < text.len() => part.into(),
        _ => text.clone(),
    }
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_LABEL_BYTES)]
}

impl IngressKey {
    /// Whether a request for this rule of its Ingress can still count under it.
    pub fn is_of(&self, rule: &Rule) -> bool {
        if self.path != cut(rule.declared_path())
            || self.host != cut(rule.host.as_deref().unwrap_or_default())
        {
            return false;
        }
        let Some(location) = &rule.policy().nginx else {
            let first = rule.backends.first().and_then(|it| it.upstream.as_ref());
            return self.canary.is_empty()
                && (rule.services().any(|it| self.service == cut(&it.name))
                    || (self.service.is_empty() && first.is_none()));
        };
        let service = location.service.as_ref().map_or("", |(name, _)| name);
        let mut canaries = location.canary.iter().map(|it| it.upstream.nginx_name());
        self.service == cut(service)
            && (self.canary.is_empty() || canaries.any(|it| self.canary == cut(&it)))
    }
}

impl Status {
    pub fn new(status: u16) -> Self {
        if statuses::position(status) < CLASSES.len() {
            Self::Rare(status.min(599) / 100)
        } else {
            Self::Exact(status)
        }
    }

    fn first_of_class(self) -> Self {
        match self {
            Self::Exact(status) => Self::Exact(status / 100 * 100),
            Self::Rare(class) => Self::Exact(class * 100),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(status) => write!(f, "{status}"),
            Self::Rare(class) => write!(f, "{class}xx"),
        }
    }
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
            ingress: None,
            host: Str::new(),
            path: Str::new(),
            service: Str::new(),
            canary: Str::new(),
            method: "",
            status: key.status.first_of_class(),
        }
    }

    /// Forgets the paths, Services and canaries that are gone.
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
