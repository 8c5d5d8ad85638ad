//! Rate limits. They count in the store where there is one, and in this process while that is away.

use std::net::IpAddr;
use std::time::Duration;

use http::HeaderName;
use http::header::RETRY_AFTER;
use tombolo_model::{LimitKey, RateLimit};

use super::authentication::Identity;
use super::{Resources, Visit};
use crate::message::{Reason, Reply};

mod counters;
mod store;

pub(super) use counters::Counters;
pub(super) use store::Store;

pub(super) const LIMIT: HeaderName = HeaderName::from_static("ratelimit-limit");
pub(super) const REMAINING: HeaderName = HeaderName::from_static("ratelimit-remaining");
pub(super) const RESET: HeaderName = HeaderName::from_static("ratelimit-reset");

pub(super) struct Limit {
    declared: RateLimit,
    /// The same on every replica, and for as long as the limit itself is not edited.
    name: String,
    bucket: Bucket,
}

/// A token bucket, kept as the one time at which it will be full again.
#[derive(Clone, Copy)]
struct Bucket {
    /// How long one request takes to earn back.
    interval: Duration,
    /// How long all of a burst does.
    capacity: Duration,
}

/// So many requests between two moments of the calendar.
pub(super) struct Window {
    pub limit: u32,
    /// These two are in seconds since the epoch.
    pub start: u64,
    pub end: u64,
}

/// Who or what has an allowance.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) enum Key<'a> {
    Network(IpAddr),
    Text(&'a [u8]),
    Object(&'a tombolo_model::Origin),
}

impl Limit {
    pub fn new(policy: &str, declared: &RateLimit) -> Self {
        let RateLimit {
            requests,
            per,
            burst,
            by,
        } = declared;
        let interval = (*per / *requests).max(Duration::from_nanos(1));
        Self {
            declared: declared.clone(),
            name: format!("{policy} {requests} {} {burst} {by:?}", per.as_millis()),
            bucket: Bucket {
                interval,
                capacity: interval * *burst,
            },
        }
    }

    pub async fn check(&self, visit: &Visit<'_>, identity: Option<&Identity>) -> Result<(), Reply> {
        let request = &visit.request;
        let key = match &self.declared.by {
            LimitKey::Address => None,
            LimitKey::Identity => identity
                .and_then(|it| it.name.as_ref())
                .map(|name| Key::Text(name.as_bytes())),
            LimitKey::Route => Some(Key::Object(visit.route)),
            LimitKey::Header(name) => request.head.get(name.as_str()).map(Key::Text),
        };
        let key = key.unwrap_or_else(|| Key::of_address(request.facts.sender));
        let Resources { shared, store, .. } = visit.resources;
        let mut shared_wait = None;
        if let Some(store) = store {
            shared_wait = Box::pin(store.take(&self.name, key, self.bucket)).await;
            if shared_wait.is_none() {
                visit.caller.totals.counted_alone.add(1);
            }
        }
        match shared_wait.unwrap_or_else(|| shared.counters.take(&self.name, key, self.bucket)) {
            Duration::ZERO => Ok(()),
            wait => Err(self.refusal(wait)),
        }
    }

    /// Counts a request in this process alone.
    pub fn admits_here(&self, counters: &Counters, key: Key<'_>) -> bool {
        counters.take(&self.name, key, self.bucket).is_zero()
    }

    /// With both the present draft's headers and the older ones, which more clients read.
    #[cold]
    fn refusal(&self, wait: Duration) -> Reply {
        let RateLimit { requests, per, .. } = self.declared;
        let wait = wait.as_secs_f64().ceil() as u64;
        let window = per.as_secs_f64().ceil() as u64;
        let mut reply = Reply::from(Reason::RateLimited)
            .with_header(RETRY_AFTER, wait.into())
            .with_header(LIMIT, requests.into())
            .with_header(REMAINING, 0.into())
            .with_header(RESET, wait.into());
        for (name, value) in [
            (
                "ratelimit-policy",
                format!("\"default\";q={requests};w={window}"),
            ),
            ("ratelimit", format!("\"default\";r=0;t={wait}")),
        ] {
            reply.headers.extend(
                value
                    .try_into()
                    .ok()
                    .map(|value| (HeaderName::from_static(name), value)),
            );
        }
        reply
    }
}

/// Counts a request in every window, unless one is full. Returns what each held before.
pub(super) async fn count(
    visit: &Visit<'_>,
    name: &str,
    key: Key<'_>,
    windows: &[Window],
    is_shared: bool,
) -> Vec<u64> {
    if let Some(store) = visit.resources.store.as_ref().filter(|_| is_shared) {
        match store.count(name, key, windows).await {
            Some(counts) => return counts,
            None => visit.caller.totals.counted_alone.add(1),
        }
    }
    visit.resources.shared.counters.count(name, key, windows)
}

impl Key<'_> {
    /// One IPv6 client has a whole /64 to choose from.
    pub fn of_address(address: IpAddr) -> Self {
        Self::Network(match address.to_canonical() {
            IpAddr::V6(it) => IpAddr::V6((it.to_bits() >> 64 << 64).into()),
            other => other,
        })
    }
}
