//! What the process knows of one endpoint. It outlives the Model that named the endpoint first.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

use super::clock::now;
use super::hash::{hash_address, mix};
use super::health::Health;
use super::suspicion::Suspicion;

/// A latency sample's weight falls to 1/e in this time.
const LATENCY_DECAY: Duration = Duration::from_secs(10);

pub struct EndpointState {
    pub address: SocketAddr,
    /// A hash of the address that every replica agrees on.
    pub token: u64,
    pub(super) health: Health,
    pub(super) suspicion: Suspicion,
    /// Set once the endpoint has left its upstream.
    pub(super) removed: AtomicBool,
    /// Unset from a connection that could not be made until the next that could.
    reachable: AtomicBool,
    in_flight: AtomicUsize,
    /// The bits of a moving average in seconds. Two workers may race to update it, which loses one
    /// sample.
    latency: AtomicU64,
    /// When the average last took a sample, or 0.
    sampled: AtomicU64,
}

/// Counts as one request or connection on a target.
pub struct InFlight(Arc<EndpointState>);

impl EndpointState {
    pub(super) fn new(address: SocketAddr, latency: f64) -> Self {
        Self {
            address,
            token: mix(hash_address(address.ip()) ^ u64::from(address.port())),
            health: Health::default(),
            suspicion: Suspicion::default(),
            removed: AtomicBool::new(false),
            reachable: AtomicBool::new(true),
            in_flight: AtomicUsize::new(0),
            latency: AtomicU64::new(latency.to_bits()),
            sampled: AtomicU64::new(0),
        }
    }

    /// Whether what is already tied to this endpoint may stay with it.
    pub fn is_usable(&self) -> bool {
        !self.removed.load(Relaxed) && self.health.is_healthy()
    }

    pub(super) fn is_reachable(&self) -> bool {
        self.reachable.load(Relaxed)
    }

    pub(super) fn set_reachable(&self, is_reachable: bool) {
        self.reachable.store(is_reachable, Relaxed);
    }

    pub(super) fn in_flight(&self) -> usize {
        self.in_flight.load(Relaxed)
    }

    /// The average in seconds. It fades while there are no samples, so that a slow endpoint is
    /// tried again.
    pub(super) fn latency(&self, now: u64) -> f64 {
        f64::from_bits(self.latency.load(Relaxed)) * self.kept(now).unwrap_or(1.0)
    }

    pub(super) fn sample_latency(&self, sample: Duration) {
        let now = now();
        let kept = self.kept(now).unwrap_or(0.0);
        let average =
            f64::from_bits(self.latency.load(Relaxed)) * kept + sample.as_secs_f64() * (1.0 - kept);
        self.latency.store(average.to_bits(), Relaxed);
        self.sampled.store(now, Relaxed);
    }

    /// The weight that the average still has, if it rests on any sample.
    fn kept(&self, now: u64) -> Option<f64> {
        let sampled = self.sampled.load(Relaxed);
        (sampled != 0).then(|| {
            (-Duration::from_micros(now.saturating_sub(sampled)).div_duration_f64(LATENCY_DECAY))
                .exp()
        })
    }
}

impl InFlight {
    pub(super) fn new(endpoint: &Arc<EndpointState>) -> Self {
        endpoint.in_flight.fetch_add(1, Relaxed);
        Self(endpoint.clone())
    }
}

impl std::ops::Deref for InFlight {
    type Target = EndpointState;

    fn deref(&self) -> &EndpointState {
        &self.0
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, Relaxed);
    }
}
