//! What all the paths of one Ingress have in common.

use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{Block, FieldName, Global, Pattern, Template, Tracing};
use crate::{Certificate, Origin, RateLimit, Str, TlsChoices, UpstreamId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub ingress: Origin,
    /// Its class was taken over from ingress-nginx, and so forwards and redirects as that does.
    pub is_nginx_like: bool,
    #[serde(with = "crate::shared")]
    pub global: Option<Arc<Global>>,
    pub block: Arc<Block>,
    pub limits: Limits,
    pub cors: Option<Box<Cors>>,
    pub redirects: Redirects,
    pub balancing: Balancing,
    pub proxying: Proxying,
    pub errors: Errors,
    pub mirror: Option<Box<Mirror>>,
    #[serde(default)]
    pub tracing: Tracing,
}

impl Settings {
    /// Given that the proxy has a collector.
    pub fn is_traced(&self) -> bool {
        self.tracing.is_enabled.unwrap_or(self.global.is_none())
    }
}

/// For each client's address, over all the hosts and paths of the Ingress.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub rates: Vec<RateLimit>,
    /// Requests in progress.
    pub at_once: Option<u32>,
    pub exempt: Vec<IpNet>,
    /// Of each response, after its first `unthrottled_bytes`.
    pub bytes_per_second: Option<u64>,
    pub unthrottled_bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cors {
    /// In lower case, and perhaps with `*` for one label. Unset allows all.
    pub origins: Option<Vec<Str>>,
    /// All but the origin's.
    pub headers: Vec<(FieldName, Str)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Redirects {
    pub keep_trailing_slash: bool,
    pub name_the_port: bool,
    /// One to a mere path stays so.
    pub are_relative: bool,
}

/// The first that is set decides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Balancing {
    pub cookie: Option<Arc<AffinityCookie>>,
    pub hash: Option<Template>,
    /// How many endpoints share one value of the hash.
    pub subset: Option<u16>,
    pub by_latency: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AffinityCookie {
    pub name: Str,
    /// By default, the rule's.
    pub path: Option<Str>,
    pub domain: Option<Str>,
    pub same_site: Option<Str>,
    /// Old browsers that would drop a cookie with `SameSite=None` get one without.
    pub spares_old_browsers: bool,
    pub is_always_secure: bool,
    pub max_age: Option<u32>,
    pub expires: Option<u32>,
    /// It names an endpoint, so new ones take no client away.
    pub is_persistent: bool,
    /// A client whose endpoint fails once stays with the next.
    pub changes_on_failure: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Canary {
    pub ingress: Origin,
    pub upstream: UpstreamId,
    pub header: Option<(FieldName, CanaryValue)>,
    pub cookie: Option<Str>,
    pub weight: u32,
    pub total: u32,
    pub balancing: Balancing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CanaryValue {
    AlwaysOrNever,
    Equals(Str),
    Matches(Pattern),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Proxying {
    /// TLS for the host goes to the backend as it is.
    pub is_passthrough: bool,
    /// The backend is called over TLS if the request came so.
    pub follows_scheme: bool,
    /// A body of unknown length is read first, so that the backend is told its length.
    pub buffers_requests: bool,
    pub closes_connections: bool,
    pub next_upstream: Option<NextUpstream>,
    #[serde(with = "crate::shared")]
    pub tls: Option<Arc<BackendTls>>,
}

/// When a request goes on to another endpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NextUpstream {
    pub on_error: bool,
    pub on_timeout: bool,
    pub on_bad_response: bool,
    pub statuses: Vec<u16>,
    /// Even a POST or a PATCH that a backend may have acted on.
    pub any_method: bool,
    /// With the first.
    pub tries: u16,
    /// No try begins later than this after the first.
    pub within: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BackendTls {
    /// Sent as SNI.
    pub server_name: Option<Str>,
    pub verification: Option<crate::BackendTls>,
    /// How many certificates may stand between the backend's and an authority's.
    pub depth: Option<u8>,
    #[serde(with = "crate::shared")]
    pub certificate: Option<Arc<Certificate>>,
    pub choices: TlsChoices,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Errors {
    /// A response with one of these gives way to that of `upstream`, or else to a 404.
    pub statuses: Vec<u16>,
    pub upstream: Option<UpstreamId>,
    /// Only the proxy's own errors do.
    pub spare_backends: bool,
    /// It takes the requests of a backend that has no endpoints.
    pub stand_in: Option<UpstreamId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mirror {
    pub remote: Remote,
    pub has_body: bool,
}

/// A URL that the proxy calls. No variable has a say in its host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    pub upstream: UpstreamId,
    /// Sent as `Host`.
    pub host: Template,
    /// Set for HTTPS.
    #[serde(with = "crate::shared")]
    pub tls: Option<Arc<BackendTls>>,
    /// The path and the query.
    pub target: Template,
}
