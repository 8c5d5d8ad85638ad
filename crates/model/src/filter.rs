//! The filters of a rule or a backend, as Gateway API defines them.

use serde::{Deserialize, Serialize};

use crate::{Str, UpstreamId};

/// Header names and values in filters are known to be valid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Filter {
    RequestHeaders(HeaderEdits),
    ResponseHeaders(HeaderEdits),
    Redirect(Redirect),
    Rewrite(Rewrite),
    Mirror(Mirror),
    Cors(Cors),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HeaderEdits {
    pub set: Vec<(Str, Str)>,
    pub add: Vec<(Str, Str)>,
    pub remove: Vec<Str>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Redirect {
    pub scheme: Option<Str>,
    pub hostname: Option<Str>,
    pub port: Option<u16>,
    pub path: Option<PathEdit>,
    pub status: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rewrite {
    pub hostname: Option<Str>,
    pub path: Option<PathEdit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PathEdit {
    Full(Str),
    /// Replaces the prefix that matched.
    Prefix(Str),
    /// The whole path, with `$1` to `$9` standing for the groups of the regular expression that
    /// matched.
    Template(Str),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mirror {
    pub upstream: UpstreamId,
    pub numerator: u32,
    pub denominator: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cors {
    pub allow_origins: Vec<Str>,
    pub allow_methods: Vec<Str>,
    pub allow_headers: Vec<Str>,
    pub expose_headers: Vec<Str>,
    pub allow_credentials: bool,
    pub max_age: u32,
}

/// Whether a header, named in lower case, frames or addresses a message or describes one connection.
/// Nothing that a policy or another server says may set it.
pub fn is_structural_header(name: &str) -> bool {
    matches!(
        name,
        "connection"
            | "content-length"
            | "expect"
            | "host"
            | "http2-settings"
            | "keep-alive"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "proxy-connection"
            | "te"
            | "trailer"
            | "transfer-encoding"
            | "upgrade"
    )
}
