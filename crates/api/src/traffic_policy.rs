//! TrafficPolicy. The CRD is derived from these types, and their comments are its descriptions.
//!
//! Only the shape is checked here. Translation checks the values, so that what is wrong with one
//! reaches the policy's status.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::decode::Reader;
use crate::{Kind, ObjectRef};

/// The kinds that a policy can target.
pub const TARGETS: [Kind; 9] = [
    Kind::Gateway,
    Kind::ListenerSet,
    Kind::IngressClass,
    Kind::HttpRoute,
    Kind::GrpcRoute,
    Kind::TlsRoute,
    Kind::TcpRoute,
    Kind::UdpRoute,
    Kind::Ingress,
];

const DURATION: &str = "^([0-9]{1,5}(h|m|s|ms)){1,4}$";

/// Who may send requests to its targets, how many, and how they are answered.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TrafficPolicy {
    /// Gateways, ListenerSets, routes or Ingresses of this namespace. From tombolo's namespace, also IngressClasses.
    #[schemars(length(min = 1, max = 16))]
    pub target_refs: Vec<Target>,
    pub sources: Option<Sources>,
    /// Any one of these suffices.
    #[schemars(length(min = 1, max = 8))]
    pub authentication: Option<Vec<Method>>,
    /// A header that tells the backend the user's name, the client's name or the token's subject.
    pub identity_header: Option<String>,
    /// Each claim must have one of its values. A dot leads into a nested claim.
    pub required_claims: Option<BTreeMap<String, Vec<String>>>,
    /// Prefixes that this policy's own guards and limits leave out.
    #[schemars(length(max = 64))]
    pub except_paths: Option<Vec<String>>,
    /// All of these apply.
    #[schemars(length(max = 8))]
    pub rate_limits: Option<Vec<RateLimit>>,
    /// A larger request body gets 413.
    pub max_body_bytes: Option<u64>,
    pub affinity: Option<Affinity>,
    pub error_pages: Option<ErrorPages>,
    pub compression: Option<Compression>,
    /// Whether the backend gets the path that was matched, which is the default, or the client's spelling of it.
    pub forward_path: Option<ForwardPath>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    /// By default, the kind's own.
    pub group: Option<String>,
    #[schemars(extend("enum" = TARGETS.map(Kind::name)))]
    pub kind: String,
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// A listener, or a rule that has a name.
    pub section_name: Option<String>,
}

/// Addresses and CIDR ranges. Other clients get 403.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Sources {
    pub allow: Option<Vec<String>>,
    pub deny: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.basic), has(self.apiKey), has(self.jwt), has(self.oidc), has(self.external)].exists_one(it, it)",
    "message": "must have exactly one of basic, apiKey, jwt, oidc and external",
}]))]
pub struct Method {
    pub basic: Option<Basic>,
    pub api_key: Option<ApiKey>,
    pub jwt: Option<Jwt>,
    pub oidc: Option<Oidc>,
    pub external: Option<External>,
}

/// Passwords.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Basic {
    /// A Secret with htpasswd text under the key auth.
    pub secret_name: String,
    pub realm: Option<String>,
}

/// Keys in a header.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiKey {
    /// A Secret in which each entry is a client's name and its key.
    pub secret_name: String,
    /// By default X-API-Key.
    pub header: Option<String>,
}

/// Bearer tokens.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Jwt {
    pub issuer: String,
    /// A token must name one of these.
    #[schemars(length(min = 1))]
    pub audiences: Vec<String>,
    /// By default, the keys that the issuer's OpenID metadata names.
    pub jwks: Option<Jwks>,
    /// The header in which the backend gets each claim.
    pub claims_to_headers: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.configMapName) != has(self.url)",
    "message": "must have either configMapName or url",
}]))]
pub struct Jwks {
    /// A ConfigMap with the key set under the key jwks.
    pub config_map_name: Option<String>,
    pub url: Option<String>,
}

/// Login with OpenID Connect.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Oidc {
    pub issuer: String,
    #[serde(rename = "clientID")]
    pub client_id: String,
    /// A Secret with the key client-secret, or with only one key.
    pub client_secret_name: String,
    /// A Secret with at least 16 random characters under the key cookie-secret, or under its only key.
    pub cookie_secret_name: String,
    /// By default openid, profile and email.
    pub scopes: Option<Vec<String>>,
    /// By default /oauth2/callback.
    pub redirect_path: Option<String>,
    /// By default /oauth2/logout.
    pub logout_path: Option<String>,
    /// The header in which the backend gets each claim.
    pub claims_to_headers: Option<BTreeMap<String, String>>,
}

/// A server that is asked about each request.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct External {
    pub backend_ref: ServiceRef,
    /// By default HTTP. GRPC is Envoy's ext_authz.
    pub protocol: Option<Protocol>,
    /// What is asked for over HTTP, by default /.
    pub path: Option<String>,
    /// The client's headers that it gets, by default all.
    pub request_headers: Option<Vec<String>>,
    /// The headers of its answer that the backend gets.
    pub response_headers: Option<Vec<String>>,
    /// Where a browser is sent that it answers with 401, with the wanted URL in the parameter rd.
    #[serde(rename = "signInURL")]
    pub sign_in_url: Option<String>,
    /// By default 10s.
    #[schemars(pattern(DURATION))]
    pub timeout: Option<String>,
    pub cache: Option<Cache>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    Http,
    Grpc,
}

/// Remembers which requests passed.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cache {
    #[schemars(pattern(DURATION))]
    pub ttl: String,
    /// The headers that say who is asking, by default Authorization and Cookie.
    pub key_headers: Option<Vec<String>>,
    /// One verdict holds for every method and path of a host.
    pub any_path: Option<bool>,
}

/// A Service.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct ServiceRef {
    pub name: String,
    pub namespace: Option<String>,
    #[schemars(range(min = 1))]
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.header) == (has(self.by) && self.by == 'Header')",
    "message": "header must be set if, and only if, by is Header",
}]))]
pub struct RateLimit {
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub requests: u32,
    /// A duration, such as 1s or 1h.
    #[schemars(pattern(DURATION))]
    pub per: String,
    /// How many may come at once. By default as many as requests.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub burst: Option<u32>,
    /// What has an allowance of its own, by default Address.
    pub by: Option<LimitKey>,
    pub header: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum LimitKey {
    Address,
    Identity,
    Route,
    Header,
}

/// Keeps a client on one endpoint.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Affinity {
    pub cookie: Cookie,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cookie {
    pub name: String,
    /// By default /.
    pub path: Option<String>,
    /// By default it lasts until the browser closes.
    #[schemars(pattern(DURATION))]
    pub max_age: Option<String>,
}

/// Responses with these statuses get their body from another Service.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ErrorPages {
    #[schemars(length(min = 1), inner(range(min = 400, max = 599)))]
    pub statuses: Vec<u16>,
    pub backend_ref: ServiceRef,
}

/// Compresses responses that are text.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Compression {
    /// The preferred first. By default Zstd, Brotli and Gzip. An empty list turns compression off.
    pub encodings: Option<Vec<Encoding>>,
    /// A smaller response is left alone. By default 1024.
    pub min_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum Encoding {
    Zstd,
    Brotli,
    Gzip,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum ForwardPath {
    Normalized,
    AsSent,
}

impl TrafficPolicy {
    pub(crate) fn decode(reader: &mut Reader, body: &Value) -> Option<Self> {
        // A field that a later CRD has, and that this build overlooked, could be a guard.
        let spec_alone = json!({ "spec": body["spec"] });
        let body = if reader.is_strict() {
            body
        } else {
            &spec_alone
        };
        reader.be_strict();
        reader.spec(body, |policy: &Self, reader| {
            reader.count(policy.target_refs.len(), 1..=16, "spec.targetRefs");
            for (at, to) in policy.target_refs.iter().enumerate() {
                let field = format!("spec.targetRefs[{at}].kind");
                reader.one_of(&to.kind, &TARGETS.map(Kind::name), field);
            }
            if let Some(methods) = &policy.authentication {
                reader.count(methods.len(), 1..=8, "spec.authentication");
            }
            reader.count(
                policy.except_paths.iter().flatten().count(),
                0..=64,
                "spec.exceptPaths",
            );
            reader.count(
                policy.rate_limits.iter().flatten().count(),
                0..=8,
                "spec.rateLimits",
            );
        })
    }

    /// Whether it is meant to keep some clients out.
    pub fn restricts_access(&self) -> bool {
        self.sources.is_some() || self.authentication.is_some() || self.required_claims.is_some()
    }
}

impl Target {
    /// The object that it means when `policy` holds it. The kind alone decides, so that a slip in the
    /// group leaves nothing unguarded.
    pub fn resolve(&self, policy: &ObjectRef) -> Option<ObjectRef> {
        let kind = TARGETS.into_iter().find(|kind| kind.name() == self.kind)?;
        Some(if kind.is_namespaced() {
            policy.sibling(kind, &self.name)
        } else {
            ObjectRef::global(kind, &self.name)
        })
    }
}
