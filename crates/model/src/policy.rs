//! What a rule asks of the data plane, beyond matching a request and choosing a backend.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::kong::Plugin;
use crate::nginx::Location;
use crate::{Attached, BackendProtocol, Filter, Origin, Str, TrafficPolicy};

/// Paths under this are never sent to HTTPS, so that a certificate can be had in the first place.
const ACME_CHALLENGES: &str = "/.well-known/acme-challenge/";

/// The policy of one rule, from its own fields and its object's annotations.
///
/// The proxy, Kong's renderer, `explain` and [`Feature::of_policy`](crate::Feature::of_policy) each
/// destructure it with no `..`, so a new field breaks the build until each serves or refuses it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// The rule does not match requests that came over TLS.
    pub plain_http_only: bool,
    /// Where not empty, the rule matches only connections with one of these server names.
    pub server_names: Vec<Str>,
    pub guards: Guards,
    pub filters: Vec<Filter>,
    /// Removes the matched part of the path, unless a filter rewrites it.
    pub strip_path: bool,
    /// Sends the upstream's `host_header`, or else the endpoint's address, as `Host`.
    pub replace_host: bool,
    /// It takes precedence over the upstream's.
    pub protocol: Option<BackendProtocol>,
    pub timeouts: Timeouts,
    pub retry: Option<Arc<Retry>>,
    /// It takes precedence over those of `attached`.
    pub session: Option<Arc<Session>>,
    /// From the least specific on. The checks of all apply; of any other setting, the last one's.
    pub attached: Vec<Attached>,
    /// On the built-in proxy, those of its Services and the global ones follow the route's own.
    #[serde(with = "crate::shared")]
    pub plugins: Vec<Arc<Plugin>>,
    pub nginx: Option<Arc<Location>>,
}

/// When a request is sent again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retry {
    /// Beside these, a broken connection and an attempt's timeout are retried.
    pub codes: Vec<u16>,
    /// How many may follow the first.
    pub attempts: u16,
    /// The least wait before each.
    pub backoff: Duration,
}

/// Keeps a client on one endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub name: Str,
    pub carrier: SessionCarrier,
    /// How long after its start it ends.
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SessionCarrier {
    Cookie {
        path: Str,
        /// It outlasts the browser, until the timeout.
        is_permanent: bool,
    },
    Header,
}

/// What a request must pass before any filter sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Guards {
    /// Shared, as the lists can be long and every rule of an Ingress has them.
    #[serde(with = "crate::shared")]
    pub sources: Option<Arc<Sources>>,
    /// A larger request body gets 413.
    pub max_body_bytes: Option<u64>,
    /// What a request over plain HTTP gets.
    pub plain_http: Option<PlainHttp>,
}

/// One of the [`Guards`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guard<'a> {
    Sources(&'a Sources),
    MaxBodyBytes(u64),
    PlainHttp(PlainHttp),
}

/// Which clients get 403.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sources {
    /// Where set, all others do.
    pub allow: Option<Vec<IpNet>>,
    pub deny: Vec<IpNet>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PlainHttp {
    /// A redirect to HTTPS with this status.
    Redirect(u16),
    /// A 308 to HTTPS if some Ingress of the class has a certificate for the request's host.
    RedirectIfCertificate,
    /// 426 Upgrade Required.
    Refuse,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeouts {
    /// Bounds the whole request. Zero means no limit.
    pub request: Option<Duration>,
    /// Bounds each attempt. Zero means no limit.
    pub attempt: Option<Duration>,
    /// These take precedence over the upstream's.
    pub io: IoTimeouts,
}

/// Limits on single steps of a call to a backend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IoTimeouts {
    pub connect: Option<Duration>,
    /// The longest wait for the response head, or for more of its body.
    pub read: Option<Duration>,
    /// The longest wait for the backend to take more of the request.
    pub write: Option<Duration>,
}

impl Policy {
    pub fn restricts_access(&self) -> bool {
        self.guards.sources.is_some()
            || self.guarding_policies().next().is_some()
            || self.guarding_plugins().next().is_some()
            || self.nginx.as_ref().is_some_and(|it| it.restricts_access())
    }

    pub(crate) fn guarding_policies(&self) -> impl Iterator<Item = &Arc<TrafficPolicy>> {
        self.attached
            .iter()
            .map(|it| &it.policy)
            .filter(|it| it.restricts_access())
    }

    /// Each with those for whom it holds.
    pub(crate) fn guarding_plugins(&self) -> impl Iterator<Item = (&Origin, &[Origin])> {
        let guarding = self.plugins.iter().filter(|it| it.restricts_access());
        guarding.map(|it| (&it.origin, &it.only_for[..]))
    }

    /// The form in which a [`Rule`](crate::Rule) holds it.
    pub fn shared(self) -> Option<Arc<Self>> {
        (self != Self::default()).then(|| Arc::new(self))
    }
}

impl Guards {
    /// The guards that are set, in the order in which a request meets them.
    pub fn in_order(&self) -> impl Iterator<Item = Guard<'_>> {
        let Self {
            sources,
            max_body_bytes,
            plain_http,
        } = self;
        // Sources come first, so that a client that is kept out learns nothing else.
        [
            sources.as_deref().map(Guard::Sources),
            max_body_bytes.map(Guard::MaxBodyBytes),
            plain_http.map(Guard::PlainHttp),
        ]
        .into_iter()
        .flatten()
    }
}

impl Sources {
    pub fn admit(&self, client: IpAddr) -> bool {
        let is_among = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&client));
        !is_among(&self.deny) && self.allow.as_deref().is_none_or(is_among)
    }
}

impl PlainHttp {
    /// Whether such a guard concerns a request for this normalised path.
    pub fn applies(is_tls: bool, path: &str) -> bool {
        !is_tls && !path.starts_with(ACME_CHALLENGES)
    }
}
