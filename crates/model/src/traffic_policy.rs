//! A TrafficPolicy with its references resolved, and how it attaches to a rule.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Authentication, ListenerId, Origin, Session, Sources, Str, UpstreamId};

/// All the rules that it covers share one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrafficPolicy {
    /// Every replica gives one version of an object the same number.
    pub revision: u64,
    pub origin: Origin,
    /// What its counters and cookies are bound to. Edits do not change it.
    pub id: Str,
    /// Why all that it covers gets 500.
    pub failure: Option<Str>,
    /// Prefixes of whole segments, which its guards and limits leave out.
    pub except_paths: Vec<Str>,
    pub sources: Option<Arc<Sources>>,
    pub max_body_bytes: Option<u64>,
    /// Any one suffices.
    pub authentication: Vec<Authentication>,
    /// Tells the backend who was authenticated.
    pub identity_header: Option<Str>,
    /// Each claim must have one of its values.
    pub required_claims: BTreeMap<Str, Vec<Str>>,
    pub rate_limits: Vec<RateLimit>,
    pub session: Option<Arc<Session>>,
    pub error_pages: Option<ErrorPages>,
    pub compression: Option<Compression>,
    pub forward_path: Option<ForwardPath>,
    /// Where one that has failed would read keys. Clients still send them, and logs must hide them.
    #[serde(default)]
    pub unread_credentials: Vec<Str>,
}

/// A policy on one rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attached {
    #[serde(with = "crate::shared")]
    pub policy: Arc<TrafficPolicy>,
    /// Set where it covers only some of the route's listeners.
    pub listeners: Option<Vec<ListenerId>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RateLimit {
    pub requests: u32,
    pub per: Duration,
    /// How many may come at once, after a pause.
    pub burst: u32,
    pub by: LimitKey,
}

/// What has an allowance of its own. A request that lacks it counts by its address.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LimitKey {
    Address,
    Identity,
    Route,
    Header(Str),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErrorPages {
    pub statuses: Vec<u16>,
    pub upstream: UpstreamId,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compression {
    /// The first that the client likes best is used.
    pub encodings: Vec<Encoding>,
    pub min_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    Zstd,
    Brotli,
    Gzip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ForwardPath {
    Normalized,
    AsSent,
}

/// The revisions that one proxy runs, each with whether it has all the keys that it needs.
pub type RunningPolicies = BTreeMap<u64, bool>;

impl TrafficPolicy {
    /// One that asks for nothing.
    pub fn new(origin: Origin) -> Self {
        Self {
            revision: 0,
            id: origin.to_string().into(),
            origin,
            failure: None,
            except_paths: Vec::new(),
            sources: None,
            max_body_bytes: None,
            authentication: Vec::new(),
            identity_header: None,
            required_claims: BTreeMap::new(),
            rate_limits: Vec::new(),
            session: None,
            error_pages: None,
            compression: None,
            forward_path: None,
            unread_credentials: Vec::new(),
        }
    }

    pub fn restricts_access(&self) -> bool {
        self.sources.is_some() || self.closes_streams()
    }

    /// Whether it has a guard that only a request can pass, and no mere connection.
    pub fn closes_streams(&self) -> bool {
        self.failure.is_some()
            || !self.authentication.is_empty()
            || !self.required_claims.is_empty()
    }

    /// Whether its guards and limits concern this normalised path.
    pub fn guards_path(&self, path: &str) -> bool {
        !self.except_paths.iter().any(|prefix| {
            path.strip_prefix(prefix.trim_end_matches('/'))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        })
    }

    /// The Services that it calls.
    pub fn upstreams(&self) -> impl Iterator<Item = &UpstreamId> {
        let of_methods = self
            .authentication
            .iter()
            .filter_map(Authentication::upstream);
        of_methods.chain(self.error_pages.iter().map(|pages| &pages.upstream))
    }

    /// The headers in which it tells a backend who the client is.
    pub fn identity_headers(&self) -> impl Iterator<Item = &Str> {
        let of_methods = self.authentication.iter().flat_map(Authentication::headers);
        of_methods.chain(&self.identity_header)
    }
}

impl Attached {
    pub fn everywhere(policy: impl Into<Arc<TrafficPolicy>>) -> Self {
        Self {
            policy: policy.into(),
            listeners: None,
        }
    }

    pub fn is_on(&self, listener: &ListenerId) -> bool {
        self.listeners
            .as_ref()
            .is_none_or(|some| some.contains(listener))
    }
}

impl Encoding {
    /// As `Content-Encoding` has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Zstd => "zstd",
            Self::Brotli => "br",
            Self::Gzip => "gzip",
        }
    }
}
