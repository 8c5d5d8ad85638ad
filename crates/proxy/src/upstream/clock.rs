//! Times in a form that an atomic can hold.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Microseconds. A point in time is on a monotonic clock, and never 0.
pub(super) type Micros = u64;

pub(super) fn now() -> Micros {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    micros(START.elapsed()) + 1
}

pub(super) const fn micros(time: Duration) -> Micros {
    time.as_micros() as u64
}
