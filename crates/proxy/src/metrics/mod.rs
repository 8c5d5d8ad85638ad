//! Counters that workers write without contending, summed when they are scraped.
//!
//! Label values come from the Model or from fixed lists, never from a request.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use http::HeaderValue;
use tombolo_model::Origin;

pub mod ingresses;
mod routes;
pub mod statuses;

pub use routes::{Counts, Meter, REASONS, Reading, RouteKey, Routes, Series};

pub const CLASSES: [&str; 5] = ["1xx", "2xx", "3xx", "4xx", "5xx"];
pub const BUCKET_MICROS: [u64; 12] = [
    1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    10_000_000,
];
/// The last has what lies above every bound.
pub const BUCKETS: usize = BUCKET_MICROS.len() + 1;

pub fn bucket_of(micros: u64) -> usize {
    BUCKET_MICROS
        .iter()
        .take_while(|&&bound| bound < micros)
        .count()
}

/// The position in [`CLASSES`].
const fn class_of(status: u16) -> usize {
    match status {
        ..200 => 0,
        500.. => 4,
        _ => status as usize / 100 - 1,
    }
}

/// Counts stay good although a thread has panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Only one thread adds to it, which therefore needs no atomic addition.
#[derive(Default)]
pub struct OwnCounter(AtomicU64);

impl OwnCounter {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Responses by the first digit of their status.
#[derive(Default)]
pub struct Responses(pub [Counter; CLASSES.len()]);

impl Responses {
    pub fn total(&self) -> u64 {
        self.0.iter().map(Counter::get).sum()
    }

    pub fn count(&self, status: u16) {
        self.0[class_of(status)].add(1);
    }
}

/// Counts of the whole process, of events that are rare.
#[derive(Default)]
pub struct Totals {
    pub retries: Counter,
    pub retries_denied: Counter,
    pub mirrors_dropped: Counter,
    pub counted_alone: Counter,
}

/// The requests and tunnels between this cluster and one peer.
#[derive(Default)]
pub struct PeerTraffic {
    pub sent: Outcomes,
    pub received: Outcomes,
}

#[derive(Default)]
pub struct Outcomes {
    /// A backend has answered, with any status.
    pub served: Counter,
    pub untried: Counter,
    pub failed: Counter,
}

/// One Gateway's traffic, with a share for each worker.
pub struct Traffic {
    pub gateway: Origin,
    /// The Gateway as peers are told of it.
    pub gateway_header: HeaderValue,
    shares: Box<[Share]>,
}

/// Aligned so that no two workers write to one cache line.
#[derive(Default)]
#[repr(align(128))]
pub struct Share {
    pub connections: OwnCounter,
    /// In the order of [`CLASSES`].
    pub responses: [OwnCounter; CLASSES.len()],
    pub response_bytes: OwnCounter,
    pub micros: OwnCounter,
    pub buckets: [OwnCounter; BUCKETS],
}

impl Traffic {
    pub fn new(gateway: Origin, workers: usize) -> Self {
        Self {
            gateway_header: HeaderValue::try_from(gateway.to_string())
                .unwrap_or(HeaderValue::from_static("")),
            gateway,
            shares: (0..workers).map(|_| Share::default()).collect(),
        }
    }

    pub fn share(&self, worker: usize) -> &Share {
        &self.shares[worker]
    }

    pub fn sum(&self, counter: impl Fn(&Share) -> &OwnCounter) -> u64 {
        self.shares.iter().map(|share| counter(share).get()).sum()
    }
}

impl Share {
    pub fn count_request(&self, status: u16, bytes: u64, micros: u64, bucket: usize) {
        self.responses[class_of(status)].add(1);
        self.response_bytes.add(bytes);
        self.micros.add(micros);
        self.buckets[bucket].add(1);
    }
}
