//! Waiting between tries.

use std::time::Duration;

/// Delays that double up to a limit, with jitter so that replicas do not retry in step.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    limit: Duration,
    failures: u32,
}

impl Backoff {
    pub fn new(first: Duration, limit: Duration) -> Self {
        Self {
            first,
            limit,
            failures: 0,
        }
    }

    /// Counts a failure, and returns how long to wait after it.
    pub fn next_delay(&mut self) -> Duration {
        let delay = self
            .first
            .saturating_mul(1 << self.failures.min(20))
            .min(self.limit);
        self.failures = self.failures.saturating_add(1);
        delay.mul_f64(rand::random_range(0.75..=1.0))
    }

    /// The failures since the last reset.
    pub fn failures(&self) -> u32 {
        self.failures
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}
