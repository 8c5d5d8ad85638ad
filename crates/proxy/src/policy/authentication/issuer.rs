//! What is known of an issuer. A task keeps it fresh, and it outlasts any outage of the issuer.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use arc_swap::ArcSwapOption;
use bytes::Bytes;
use http::Request;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tombolo_model::{AllowedCallouts, KeySource, Str};

use super::Refusal;
use super::key_set::{KeySet, Rejection};
use crate::policy::callout::{CalloutError, Callouts};
use crate::upstream::{Caller, Upstreams};

const REFRESH: Duration = Duration::from_secs(300);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// However many tokens name an unknown key, the issuer is asked only this often.
const LEAST_PAUSE: Duration = Duration::from_secs(5);
/// The longest that a request waits for keys.
const PATIENCE: Duration = Duration::from_secs(5);

pub(in crate::policy) struct Issuer {
    source: KeySource,
    pub(super) callouts: Option<Callouts>,
    known: ArcSwapOption<Known>,
    /// When the last fetch ended.
    fetched: watch::Sender<Option<Instant>>,
    wanted: Notify,
}

pub(super) struct Known {
    /// It changes with the keys, so that a withdrawn key's verdicts go with it.
    pub version: u64,
    pub metadata: Option<Metadata>,
    keys: KeySet,
    published: Bytes,
}

/// Of OpenID Connect Discovery.
#[derive(Deserialize)]
pub(super) struct Metadata {
    pub issuer: String,
    jwks_uri: String,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    pub end_session_endpoint: Option<String>,
    #[serde(default)]
    pub token_endpoint_auth_methods_supported: Vec<String>,
}

impl Issuer {
    pub fn new(
        source: &KeySource,
        upstreams: &mut Upstreams,
        allowed: &Arc<ArcSwap<AllowedCallouts>>,
    ) -> Self {
        let issuer = Self {
            source: source.clone(),
            callouts: source
                .callout()
                .map(|it| Callouts::new(it, upstreams, allowed)),
            known: ArcSwapOption::empty(),
            fetched: watch::Sender::new(None),
            wanted: Notify::new(),
        };
        if let KeySource::Inline(json) = source
            && let Err(error) = issuer.learn(None, Bytes::copy_from_slice(json.as_bytes()))
        {
            tracing::warn!(%error, "cannot use a ConfigMap's key set");
        }
        issuer
    }

    pub async fn keep_fresh(self: Arc<Self>, caller: Rc<Caller>) {
        let (Some(callout), Some(callouts)) = (self.source.callout(), &self.callouts) else {
            return;
        };
        let mut retry = FIRST_RETRY;
        loop {
            let pause = match self.fetch(&callout.url, callouts, &caller).await {
                Ok(()) => {
                    retry = FIRST_RETRY;
                    REFRESH
                }
                Err(error) => {
                    tracing::warn!(issuer = %callout.url, %error, has_older_keys = self.has_keys(), "cannot get an issuer's keys");
                    let next = (retry * 2).min(LAST_RETRY);
                    std::mem::replace(&mut retry, next)
                }
            };
            self.fetched.send_replace(Some(Instant::now()));
            _ = timeout(pause, self.wanted.notified()).await;
        }
    }

    pub(super) fn has_keys(&self) -> bool {
        self.known.load().is_some()
    }

    pub(super) fn version(&self) -> u64 {
        self.known.load().as_ref().map_or(0, |it| it.version)
    }

    /// Waits for the first fetch.
    pub(super) async fn known(&self) -> Result<Arc<Known>, Refusal> {
        if !self.has_keys() {
            self.refresh().await;
        }
        self.known
            .load_full()
            .ok_or_else(|| Refusal::unavailable("the issuer's keys cannot be had"))
    }

    /// Returns the token's claims, and the version of the keys that passed it.
    pub(super) async fn verify(
        &self,
        token: &[u8],
        issuer: &str,
        audiences: &[Str],
    ) -> Result<(Value, u64), Refusal> {
        let mut known = self.known().await?;
        let mut outcome = known.keys.verify(token, issuer, audiences);
        if matches!(outcome, Err(Rejection::UnknownKey)) && self.refresh().await {
            known = self.known().await?;
            outcome = known.keys.verify(token, issuer, audiences);
        }
        match outcome {
            Ok(claims) => Ok((claims, known.version)),
            Err(Rejection::UnknownKey) => {
                Err(Refusal::Wrong("no key of the issuer has signed the token"))
            }
            Err(Rejection::Invalid(why)) => Err(Refusal::Wrong(why)),
        }
    }

    /// Returns whether a fetch has ended meanwhile.
    async fn refresh(&self) -> bool {
        let mut fetched = self.fetched.subscribe();
        if self.callouts.is_none()
            || fetched
                .borrow_and_update()
                .is_some_and(|at| at.elapsed() < LEAST_PAUSE)
        {
            return false;
        }
        // A fetch that is under way will do, so this leaves no permit for another.
        self.wanted.notify_waiters();
        timeout(PATIENCE, fetched.changed()).await.is_ok()
    }

    async fn fetch(
        &self,
        url: &str,
        callouts: &Callouts,
        caller: &Caller,
    ) -> Result<(), CalloutError> {
        let get = async |url: &str| {
            let request = Request::get(url)
                .header("accept", "application/json")
                .body(Bytes::new());
            let request =
                request.map_err(|_| CalloutError("its metadata names no valid URL".to_owned()))?;
            let response = callouts.send(caller, request).await?;
            match response.status() {
                status if status.is_success() => Ok(response.into_body()),
                status => Err(CalloutError(format!("{url} answers {status}"))),
            }
        };
        if !matches!(self.source, KeySource::Discovery(_)) {
            return self.learn(None, get(url).await?);
        }
        let place = format!(
            "{}/.well-known/openid-configuration",
            url.trim_end_matches('/')
        );
        let metadata: Metadata = serde_json::from_slice(&get(&place).await?)
            .map_err(|_| CalloutError(format!("{place} holds no OpenID metadata")))?;
        if metadata.issuer != url {
            return Err(CalloutError(format!(
                "it calls itself {:?}, which the policy must too",
                metadata.issuer
            )));
        }
        let published = get(&metadata.jwks_uri).await?;
        self.learn(Some(metadata), published)
    }

    fn learn(&self, metadata: Option<Metadata>, published: Bytes) -> Result<(), CalloutError> {
        let keys = KeySet::parse(&published).ok_or_else(|| {
            CalloutError(
                "the key set has no RSA, P-256, P-384 or Ed25519 key for signatures".to_owned(),
            )
        })?;
        let is_same = self
            .known
            .load()
            .as_ref()
            .is_some_and(|it| it.published == published);
        let version = self.version() + u64::from(!is_same);
        self.known.store(Some(Arc::new(Known {
            version,
            metadata,
            keys,
            published,
        })));
        Ok(())
    }
}
