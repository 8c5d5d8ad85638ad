//! The answers of auth servers that `auth-cache-key` lets us keep.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use http::header::{CACHE_CONTROL, SET_COOKIE};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use tombolo_model::Str;

use crate::message::ResponseHead;

const MAX_BYTES: u64 = 16 * 1024 * 1024;

pub(in crate::policy) struct AuthCache(Cache<Key, (Arc<ResponseHead>, Instant), Size>);

/// One version of one Ingress's settings.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Owner(u64);

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub owner: Owner,
    pub host: String,
    pub path: Str,
    pub value: Vec<u8>,
}

#[derive(Clone)]
struct Size;

impl Owner {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl Default for AuthCache {
    fn default() -> Self {
        Self(Cache::with_weighter(4096, MAX_BYTES, Size))
    }
}

impl AuthCache {
    pub(super) fn get(&self, key: &Key) -> Option<Arc<ResponseHead>> {
        let (answer, until) = self.0.get(key)?;
        (Instant::now() < until).then_some(answer)
    }

    pub(super) fn keep(&self, key: Key, answer: &Arc<ResponseHead>, lifetimes: &[(u16, Duration)]) {
        let is_private = answer.contains(SET_COOKIE)
            || ["no-cache", "no-store", "private"]
                .iter()
                .any(|it| answer.has_token(CACHE_CONTROL, it));
        let lifetime = lifetimes
            .iter()
            .find(|(status, _)| answer.line.status == *status);
        if let Some(until) = lifetime.and_then(|(_, time)| Instant::now().checked_add(*time))
            && !is_private
        {
            self.0.insert(key, (answer.clone(), until));
        }
    }
}

impl Weighter<Key, (Arc<ResponseHead>, Instant)> for Size {
    fn weight(&self, key: &Key, (answer, _): &(Arc<ResponseHead>, Instant)) -> u64 {
        let fields = answer
            .fields()
            .map(|(name, value)| 128 + name.len() + value.len());
        (512 + key.value.len() + fields.sum::<usize>()) as u64
    }
}
