//! Spends each refresh token once. A page's requests come together, to any replica, and a provider may
//! take a second use of one token for theft.

use std::sync::LazyLock;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use quick_cache::sync::Cache;
use redis::Script;
use tokio::time::sleep;

use super::super::Refusal;
use super::super::passwords::{Digest, digest};
use super::super::sealed::Sealer;
use super::Session;
use crate::policy::limits::Store;
use crate::upstream::unix_seconds;

const REMEMBERED: usize = 256;
/// How long requests may still come with a cookie that has been replaced.
const KEPT_SECONDS: u64 = 30;
/// How long other replicas wait for the one that is renewing.
const CLAIM_SECONDS: u64 = 10;
const POLLS_PER_SECOND: u32 = 20;

/// Returns nothing to the first, an empty text while that renews, and then the sealed session.
static CLAIM: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local known = redis.call('GET', KEYS[1])
        if not known then redis.call('SET', KEYS[1], '', 'EX', ARGV[1]) end
        return known",
    )
});

static SETTLE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "redis.call('SET', KEYS[1], ARGV[1])
        return redis.call('EXPIRE', KEYS[1], ARGV[2])",
    )
});

/// By the token that was spent, each with the time until which it may be handed out.
pub(super) struct Renewals(Cache<Digest, (Session, u64)>);

impl Renewals {
    pub fn new() -> Self {
        Self(Cache::new(REMEMBERED))
    }

    /// Runs `renew`, unless this process or one that shares the store has just spent `token`.
    pub async fn once(
        &self,
        token: &str,
        store: Option<&Store>,
        sealer: &Sealer,
        renew: impl Future<Output = Result<Session, Refusal>>,
    ) -> Result<Session, Refusal> {
        let key = digest(token.as_bytes());
        self.0
            .remove_if(&key, |(_, until)| unix_seconds() >= *until);
        let renew = async {
            let session = match store {
                Some(store) => among_replicas(&key, store, sealer, renew).await?,
                None => renew.await?,
            };
            let until = unix_seconds() + seconds_kept(&session);
            Ok::<_, Refusal>((session, until))
        };
        Ok(self.0.get_or_insert_async(&key, renew).await?.0)
    }
}

async fn among_replicas(
    key: &Digest,
    store: &Store,
    sealer: &Sealer,
    renew: impl Future<Output = Result<Session, Refusal>>,
) -> Result<Session, Refusal> {
    let key = format!("tombolo:renewal:{}", URL_SAFE_NO_PAD.encode(key));
    let mut claim = CLAIM.key(&key);
    claim.arg(CLAIM_SECONDS);
    for _ in 0..CLAIM_SECONDS * u64::from(POLLS_PER_SECOND) {
        let Some(Some(known)) = store.run::<Option<Vec<u8>>>(&claim).await else {
            break;
        };
        if let Some(session) = sealer.open(&key, &known) {
            return Ok(session);
        }
        sleep(Duration::from_secs(1) / POLLS_PER_SECOND).await;
    }

    let outcome = renew.await;
    // After a failure it is kept for no time, so the next replica tries for itself.
    let session = outcome.as_ref().ok();
    let mut settle = SETTLE.key(&key);
    settle.arg(
        session
            .and_then(|it| sealer.seal(&key, it))
            .unwrap_or_default(),
    );
    settle.arg(session.map_or(0, seconds_kept));
    store.run::<i64>(&settle).await;
    outcome
}

fn seconds_kept(session: &Session) -> u64 {
    session
        .expires
        .saturating_sub(unix_seconds())
        .min(KEPT_SECONDS)
}
