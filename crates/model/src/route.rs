//! Routes of every kind, Ingresses included, in one form.

use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use serde::Serialize;

use crate::{BackendProtocol, Certificate, ListenerId, Origin, Str, UpstreamId};

/// A route. Its origin's kind tells what it carries: TLS, TCP and UDP routes have rules with
/// backends alone, and a GRPCRoute's methods are matches on the path.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Route {
    pub origin: Origin,
    /// Seconds since the epoch. The older route wins a tie, then the first by namespace and name.
    pub created: Option<i64>,
    /// The listeners that accepted it. One that is invalid is missing from its Gateway.
    pub listeners: Vec<ListenerId>,
    /// As declared: exact names, or `*.suffix` for one or more labels. Empty means whatever the
    /// listener takes.
    pub hostnames: Vec<Str>,
    pub rules: Vec<Rule>,
    /// An Ingress's certificates, which its listeners serve. The older route wins a name.
    pub certificates: Vec<HostCertificate>,
    pub options: Option<Box<RouteOptions>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HostCertificate {
    /// An exact name, or `*.suffix` for exactly one label. Unset means the names in the
    /// certificate.
    pub hostname: Option<Str>,
    pub certificate: Arc<Certificate>,
}

/// What other controllers' annotations ask of every rule of a route.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct RouteOptions {
    /// Where set, other clients get 403.
    pub allowed_sources: Option<Vec<IpNet>>,
    /// These clients get 403.
    pub denied_sources: Vec<IpNet>,
    /// A larger request body gets 413.
    pub max_body_bytes: Option<u64>,
    /// What a request over plain HTTP gets. Paths under `/.well-known/acme-challenge/` are never
    /// redirected.
    pub plain_http: Option<PlainHttp>,
    /// The route does not match requests that came over TLS.
    pub plain_http_only: bool,
    /// Where not empty, the route matches only connections with one of these server names.
    pub server_names: Vec<Str>,
    /// Removes the matched part of the path.
    pub strip_path: Option<bool>,
    /// False sends the upstream's `host_header`, or else the endpoint's address, as `Host`. Unset
    /// means true.
    pub preserve_host: Option<bool>,
    pub protocol: Option<BackendProtocol>,
    /// These take precedence over the upstream's.
    pub timeouts: IoTimeouts,
    /// Only where Kong is the data plane.
    pub plugins: Vec<Arc<crate::kong::Plugin>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum PlainHttp {
    /// A redirect to HTTPS with this status.
    Redirect(u16),
    /// A 308 to HTTPS if some Ingress of the class has a certificate for the request's host.
    RedirectIfCertificate,
    /// 426 Upgrade Required.
    Refuse,
}

/// Limits on single steps of a call to a backend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct IoTimeouts {
    pub connect: Option<Duration>,
    /// The longest wait for the response head, or for more of its body.
    pub read: Option<Duration>,
    /// The longest wait for the backend to take more of the request.
    pub write: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Rule {
    /// The position in the manifest, which dropped rules do not shift.
    pub index: u32,
    pub name: Option<Str>,
    /// An Ingress rule's host: an exact name, or `*.suffix` for exactly one label.
    pub host: Option<Str>,
    /// An Ingress's default backend: it takes what nothing else on the listener matches.
    pub is_default: bool,
    /// Any one suffices. An HTTP rule has at least one.
    pub matches: Vec<Match>,
    pub filters: Vec<Filter>,
    /// With none, or no weight at all, requests get 500 unless a filter answers.
    pub backends: Vec<Backend>,
    /// Bounds the whole request. Zero means no limit.
    pub request_timeout: Option<Duration>,
    /// Bounds each try. Zero means no limit.
    pub backend_timeout: Option<Duration>,
    /// Why matching requests get 500: something that may restrict them cannot be applied.
    pub failure: Option<Str>,
}

/// Conditions that must all hold. Regular expressions are known to compile with
/// [`compile_regex`](crate::compile_regex).
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Match {
    pub path: PathMatch,
    /// Any one suffices. Empty matches all.
    pub methods: Vec<Str>,
    /// Names are lower case. One can repeat, where an annotation narrows a rule further.
    pub headers: Vec<FieldMatch>,
    /// Names are distinct.
    pub query: Vec<FieldMatch>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum PathMatch {
    Exact(Str),
    /// Whole segments. A final slash means nothing.
    Prefix(Str),
    /// The start of the path, byte for byte, as Kong and ingress-nginx read
    /// `ImplementationSpecific`. It ranks among the prefixes by length.
    StartsWith(Str),
    /// Must match the whole path.
    Regex(Str),
    /// Must match at the start of the path.
    RegexPrefix(Str),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldMatch {
    pub name: Str,
    pub value: ValueMatch,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum ValueMatch {
    Exact(Str),
    /// Must match the whole value.
    Regex(Str),
    /// Any of these, ignoring case.
    AnyOf(Vec<Str>),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Backend {
    pub weight: u32,
    /// Unset where the reference does not resolve: its share of requests gets 500, and of
    /// connections is closed.
    pub upstream: Option<UpstreamId>,
    pub filters: Vec<Filter>,
}

/// Header names and values in filters are known to be valid.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Filter {
    RequestHeaders(HeaderEdits),
    ResponseHeaders(HeaderEdits),
    Redirect(Redirect),
    Rewrite(Rewrite),
    Mirror(Mirror),
    Cors(Cors),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct HeaderEdits {
    pub set: Vec<(Str, Str)>,
    pub add: Vec<(Str, Str)>,
    pub remove: Vec<Str>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Redirect {
    pub scheme: Option<Str>,
    pub hostname: Option<Str>,
    pub port: Option<u16>,
    pub path: Option<PathEdit>,
    pub status: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Rewrite {
    pub hostname: Option<Str>,
    pub path: Option<PathEdit>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum PathEdit {
    Full(Str),
    /// Replaces the prefix that matched.
    Prefix(Str),
    /// The whole path, with `$1` to `$9` standing for the groups of the regular expression that
    /// matched.
    Template(Str),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Mirror {
    pub upstream: UpstreamId,
    pub numerator: u32,
    pub denominator: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Cors {
    pub allow_origins: Vec<Str>,
    pub allow_methods: Vec<Str>,
    pub allow_headers: Vec<Str>,
    pub expose_headers: Vec<Str>,
    pub allow_credentials: bool,
    pub max_age: u32,
}

impl Default for PathMatch {
    fn default() -> Self {
        Self::Prefix(arcstr::literal!("/"))
    }
}
