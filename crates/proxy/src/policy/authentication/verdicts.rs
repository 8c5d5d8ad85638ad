//! Credentials that have been found good, so that they need not be checked again for a while.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ahash::RandomState;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::Identity;
use crate::upstream::unix_millis;

const MAX_BYTES: u64 = 16 * 1024 * 1024;

pub(in crate::policy) struct Verdicts {
    by_digest: Cache<u64, Arc<Verdict>, Size>,
    /// Keyed, as clients choose what is hashed. A digest only finds a verdict, and proves nothing.
    hasher: RandomState,
}

/// Whose verdict it is: a method, and the version of what that checks against.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) struct Scope(u64, u64);

struct Verdict {
    scope: Scope,
    credential: Box<[u8]>,
    /// In milliseconds since the epoch.
    expires: u64,
    identity: Arc<Identity>,
}

#[derive(Clone)]
struct Size;

impl Scope {
    /// One that no other method has, nor this one once its policy is edited.
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed), 0)
    }

    pub fn at_version(self, version: u64) -> Self {
        Self(self.0, version)
    }
}

impl Default for Verdicts {
    fn default() -> Self {
        Self {
            by_digest: Cache::with_weighter(4096, MAX_BYTES, Size),
            hasher: RandomState::new(),
        }
    }
}

impl Verdicts {
    pub(super) fn get(&self, scope: Scope, credential: &[u8]) -> Option<Arc<Identity>> {
        let verdict = self
            .by_digest
            .get(&self.hasher.hash_one((scope, credential)))?;
        let holds = verdict.scope == scope
            && verify_slices_are_equal(&verdict.credential, credential).is_ok()
            && unix_millis() < verdict.expires;
        holds.then(|| verdict.identity.clone())
    }

    pub(super) fn keep(
        &self,
        scope: Scope,
        credential: &[u8],
        identity: &Arc<Identity>,
        expires: u64,
    ) {
        let verdict = Verdict {
            scope,
            credential: credential.into(),
            expires,
            identity: identity.clone(),
        };
        self.by_digest
            .insert(self.hasher.hash_one((scope, credential)), Arc::new(verdict));
    }
}

impl Weighter<u64, Arc<Verdict>> for Size {
    /// Parsed claims take several times the room of their text.
    fn weight(&self, _: &u64, verdict: &Arc<Verdict>) -> u64 {
        (256 + verdict.credential.len() * 4 + verdict.identity.header_bytes()) as u64
    }
}
