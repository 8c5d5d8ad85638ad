//! Load balancing and health checks, as a KongUpstreamPolicy sets them.
//!
//! What the policy leaves out stays unset: Kong supplies its own defaults, and the built-in proxy
//! the same ones. Times are in seconds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Origin, Str};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Balancing {
    pub origin: Origin,
    pub algorithm: Option<Algorithm>,
    pub slots: Option<u32>,
    pub hash_on: Option<HashOn>,
    pub hash_fallback: Option<HashOn>,
    pub sticky_cookie: Option<Cookie>,
    pub active: Option<ActiveCheck>,
    pub passive: Option<PassiveCheck>,
    /// The upstream serves while the healthy share of its endpoints, in percent, is above this.
    pub threshold: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Algorithm {
    RoundRobin,
    ConsistentHashing,
    LeastConnections,
    Latency,
    StickySessions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum HashOn {
    Ip,
    Consumer,
    Path,
    Header(Str),
    Cookie(Cookie),
    QueryArg(Str),
    UriCapture(Str),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cookie {
    pub name: Str,
    pub path: Option<Str>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ActiveCheck {
    pub kind: Option<CheckKind>,
    pub timeout: Option<u32>,
    pub concurrency: Option<u32>,
    pub http_path: Option<Str>,
    pub https_sni: Option<Str>,
    pub https_verify_certificate: Option<bool>,
    pub headers: BTreeMap<Str, Vec<Str>>,
    pub healthy: Healthy,
    pub unhealthy: Unhealthy,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PassiveCheck {
    pub kind: Option<CheckKind>,
    pub healthy: Healthy,
    pub unhealthy: Unhealthy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckKind {
    Http,
    Https,
    Tcp,
    Grpc,
    Grpcs,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Healthy {
    pub interval: Option<u32>,
    pub successes: Option<u8>,
    pub http_statuses: Option<Vec<u16>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unhealthy {
    pub interval: Option<u32>,
    pub http_failures: Option<u8>,
    pub tcp_failures: Option<u8>,
    pub timeouts: Option<u8>,
    pub http_statuses: Option<Vec<u16>>,
}
