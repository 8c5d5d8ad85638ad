//! The ways in which a client can prove who it is.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Callout, Secret, Str, UpstreamId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Authentication {
    Basic(Basic),
    ApiKey(ApiKey),
    Jwt(Jwt),
    Oidc(Oidc),
    External(External),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basic {
    pub realm: Str,
    /// Each user's hash, of a known [`Scheme`](crate::passwords::Scheme).
    pub users: Secret<BTreeMap<Str, Str>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApiKey {
    pub header: Str,
    /// Each client's key.
    pub keys: Secret<BTreeMap<Str, Str>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Jwt {
    pub issuer: Str,
    /// A token must name one of them.
    pub audiences: Vec<Str>,
    pub keys: KeySource,
    pub claims_to_headers: BTreeMap<Str, Str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum KeySource {
    /// A JSON Web Key Set.
    Inline(Str),
    /// The URL of one.
    Url(Callout),
    /// An issuer, whose OpenID metadata has that URL.
    Discovery(Callout),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Oidc {
    pub issuer: Callout,
    pub client_id: Str,
    pub client_secret: Secret<Str>,
    pub cookie_secret: Secret<Str>,
    pub scopes: Vec<Str>,
    pub redirect_path: Str,
    pub logout_path: Str,
    pub claims_to_headers: BTreeMap<Str, Str>,
}

/// A server that is asked about each request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct External {
    pub upstream: UpstreamId,
    pub question: Question,
    /// The client's headers that it gets. Unset means all.
    pub request_headers: Option<Vec<Str>>,
    /// The headers of its answer that the backend gets. Unset means all.
    pub response_headers: Option<Vec<Str>>,
    /// Where set, it gets the body, and a larger one gets 413.
    pub max_body_bytes: Option<u32>,
    /// Where a browser goes that it answers with 401.
    pub sign_in_url: Option<Str>,
    pub timeout: Duration,
    pub cache: Option<VerdictCache>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Question {
    /// A GET of this path, with the request described in headers. Any 2xx passes.
    Described(Str),
    /// The request itself, with this in front of its path. Only 200 passes.
    Repeated(Str),
    /// Envoy's `ext_authz`.
    Grpc,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VerdictCache {
    pub ttl: Duration,
    /// The headers that say who is asking.
    pub key_headers: Vec<Str>,
    /// One verdict holds for every method and path of a host.
    pub is_for_any_path: bool,
}

impl Authentication {
    pub(crate) fn upstream(&self) -> Option<&UpstreamId> {
        match self {
            Self::Basic(_) | Self::ApiKey(_) => None,
            Self::Jwt(jwt) => jwt.keys.callout()?.service.as_ref(),
            Self::Oidc(oidc) => oidc.issuer.service.as_ref(),
            Self::External(external) => Some(&external.upstream),
        }
    }

    /// Those that it sets for the backend.
    pub(crate) fn headers(&self) -> Vec<&Str> {
        match self {
            Self::Basic(_) | Self::ApiKey(_) => Vec::new(),
            Self::Jwt(jwt) => jwt.claims_to_headers.values().collect(),
            Self::Oidc(oidc) => oidc.claims_to_headers.values().collect(),
            Self::External(external) => external.response_headers.iter().flatten().collect(),
        }
    }
}

impl KeySource {
    pub fn callout(&self) -> Option<&Callout> {
        match self {
            Self::Inline(_) => None,
            Self::Url(callout) | Self::Discovery(callout) => Some(callout),
        }
    }
}
