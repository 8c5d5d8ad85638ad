//! This process's own counts.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;

use super::{Bucket, Key, Window};

/// About 12 MB. Beyond it, those that were used only once go first, so a flood of new clients does
/// not free a busy one.
const MAX_COUNTERS: usize = 131_072;

pub struct Counters {
    by_digest: Cache<u64, Arc<AtomicU64>>,
    /// Keyed, as clients choose what is hashed.
    hasher: RandomState,
    epoch: Instant,
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            by_digest: Cache::new(MAX_COUNTERS),
            hasher: RandomState::new(),
            epoch: Instant::now(),
        }
    }
}

impl Counters {
    /// Takes one request from a bucket. If that is empty, returns how long it will be.
    pub(super) fn take(&self, name: &str, key: Key<'_>, bucket: Bucket) -> Duration {
        take_at(&self.counter((name, key)), bucket, self.epoch.elapsed())
    }

    pub(super) fn count(&self, name: &str, key: Key<'_>, windows: &[Window]) -> Vec<u64> {
        let counters: Vec<_> = windows
            .iter()
            .map(|it| self.counter((name, key, it.start, it.end)))
            .collect();
        let before: Vec<u64> = counters.iter().map(|it| it.fetch_add(1, Relaxed)).collect();
        if before
            .iter()
            .zip(windows)
            .any(|(count, window)| *count >= window.limit.into())
        {
            for counter in counters {
                counter.fetch_sub(1, Relaxed);
            }
        }
        before
    }

    /// The number of a client's requests that have begun and not ended, which the caller keeps.
    pub(in crate::policy) fn in_progress(&self, name: &str, key: Key<'_>) -> Arc<AtomicU64> {
        self.counter(("in progress", name, key))
    }

    fn counter(&self, key: impl Hash) -> Arc<AtomicU64> {
        let new = || Ok::<_, std::convert::Infallible>(Arc::default());
        let Ok(counter) = self
            .by_digest
            .get_or_insert_with(&self.hasher.hash_one(key), new);
        counter
    }
}

fn take_at(full_at: &AtomicU64, bucket: Bucket, now: Duration) -> Duration {
    let [now, interval, capacity] =
        [now, bucket.interval, bucket.capacity].map(|it| it.as_nanos() as u64);
    let after = |full_at: u64| full_at.max(now) + interval;
    let taken = full_at.fetch_update(Relaxed, Relaxed, |it| {
        Some(after(it)).filter(|it| *it <= now + capacity)
    });
    Duration::from_nanos(taken.map_or_else(|it| after(it) - (now + capacity), |_| 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUCKET: Bucket = Bucket {
        interval: Duration::from_secs(2),
        capacity: Duration::from_secs(10),
    };

    #[test]
    fn a_bucket_gives_its_burst_and_then_its_rate() {
        let full_at = AtomicU64::new(0);
        let take = |second| take_at(&full_at, BUCKET, Duration::from_secs(second));
        let granted = |second| (0..20).filter(|_| take(second).is_zero()).count();
        assert_eq!([0, 1, 2, 8, 1000].map(granted), [5, 0, 1, 3, 5]);
        assert_eq!(take(1001), Duration::from_secs(1));
    }

    #[test]
    fn a_flood_of_clients_takes_bounded_memory_and_frees_no_busy_one() {
        let counters = Counters::default();
        let bucket = Bucket {
            interval: Duration::from_secs(3600),
            capacity: Duration::from_secs(3600),
        };
        let is_granted = |client: u32| {
            counters
                .take("", Key::Network(client.to_be_bytes().into()), bucket)
                .is_zero()
        };
        assert!(is_granted(0));
        for client in 1..MAX_COUNTERS as u32 * 2 {
            assert!(is_granted(client));
            assert!(client % 100 != 0 || !is_granted(0));
        }
        assert!(counters.by_digest.len() <= MAX_COUNTERS);
    }
}
