//! Times in a form that an atomic can hold.

use std::sync::LazyLock;
use std::time::{Duration, Instant, UNIX_EPOCH};

/// Microseconds. A point in time is on a monotonic clock, and never 0.
pub(super) type Micros = u64;

pub(super) fn now() -> Micros {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    micros(START.elapsed()) + 1
}

pub(super) const fn micros(time: Duration) -> Micros {
    time.as_micros() as u64
}

/// By the wall clock, on which replicas and other servers roughly agree.
pub fn unix_millis() -> u64 {
    let since = UNIX_EPOCH.elapsed().unwrap_or_default();
    since.as_secs() * 1000 + u64::from(since.subsec_millis())
}

pub fn unix_seconds() -> u64 {
    unix_millis() / 1000
}
