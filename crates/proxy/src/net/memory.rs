//! How near the process is to its memory limit, and what gives way as it gets there.
//!
//! The level follows what the process is measured to use, so it covers the buffers of TLS and
//! HTTP/2 as well as ours. Those who hold much give way first.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

/// About what a stalled request holds, and a client connection that has none.
const REQUEST_BYTES: usize = 32 * 1024;
const CONNECTION_BYTES: usize = 16 * 1024;
/// Buffers do not fill faster than this many bytes a second.
const FASTEST_GROWTH: f64 = 2e9;
const SHORTEST_SAMPLING: Duration = Duration::from_millis(5);
const LONGEST_SAMPLING: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pressure {
    None,
    /// From 70% of the limit.
    Tight,
    /// From 85%.
    Full,
}

pub struct Memory {
    limit: usize,
    tight_from: usize,
    full_from: usize,
    in_use: AtomicUsize,
    /// When the reads that were made while memory was full have been paid for.
    paid_until: Mutex<Instant>,
}

impl Memory {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            tight_from: limit / 100 * 70,
            full_from: limit / 100 * 85,
            in_use: AtomicUsize::new(0),
            paid_until: Mutex::new(Instant::now()),
        }
    }

    pub fn in_use(&self) -> usize {
        self.in_use.load(Relaxed)
    }

    pub fn pressure(&self) -> Pressure {
        match self.in_use() {
            bytes if bytes < self.tight_from => Pressure::None,
            bytes if bytes < self.full_from => Pressure::Tight,
            _ => Pressure::Full,
        }
    }

    /// Takes a measurement, and returns how long it holds.
    pub fn record(&self, in_use: usize) -> Duration {
        self.in_use.store(in_use, Relaxed);
        let headroom = self.tight_from.saturating_sub(in_use);
        Duration::from_secs_f64(headroom as f64 / FASTEST_GROWTH)
            .clamp(SHORTEST_SAMPLING, LONGEST_SAMPLING)
    }

    /// Whether an upstream may have one more request than those it has `in_flight`.
    pub fn admits_request(&self, in_flight: impl FnOnce() -> usize) -> bool {
        let share = match self.pressure() {
            Pressure::None => return true,
            Pressure::Tight => self.limit / 16,
            Pressure::Full => self.limit / 256,
        };
        in_flight() <= share / REQUEST_BYTES
    }

    pub fn admits_connection(&self, open: usize) -> bool {
        self.pressure() < Pressure::Full || open < self.limit / 4 / CONNECTION_BYTES
    }

    /// Returns when the socket that has read these bytes may read again. Together, sockets read a
    /// sixteenth of the limit a second, which leaves time to close those that hold the memory.
    pub(super) fn pay_for(&self, bytes: usize) -> Instant {
        let price = Duration::from_secs_f64(16.0 * bytes as f64 / self.limit.max(1) as f64);
        let mut paid_until = self.paid_until.lock().expect("no holder panics");
        *paid_until = paid_until.max(Instant::now()) + price;
        *paid_until
    }
}
