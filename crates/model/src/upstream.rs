//! Backends' endpoints, and how to call them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::balancing::Balancing;
use crate::peers::Failover;
use crate::{BackendTls, IoTimeouts, Origin, Str, Transport};

/// One port of a Service, or of something that stands for one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UpstreamId {
    pub service: Origin,
    pub port: u16,
    pub transport: Transport,
    /// The same endpoints with no policy, for a rule whose Services disagree on theirs.
    pub without_balancing: bool,
}

impl UpstreamId {
    /// As ingress-nginx's logs and metrics have it.
    pub fn nginx_name(&self) -> String {
        let service = &self.service;
        format!("{}-{}-{}", service.namespace, service.name, self.port)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Upstream {
    /// Sorted and distinct. With none that serves, requests get 503.
    pub endpoints: Vec<Endpoint>,
    /// For an ExternalName Service: the name to resolve, in place of `endpoints`.
    pub external_name: Option<Str>,
    /// Unset means HTTP/1.1, or HTTP/2 for a GRPCRoute.
    pub protocol: Option<BackendProtocol>,
    #[serde(with = "crate::shared")]
    pub tls: Option<Arc<BackendTls>>,
    #[serde(with = "crate::shared")]
    pub balancing: Option<Arc<Balancing>>,
    pub options: Option<Box<UpstreamOptions>>,
    /// Bounds the retries that rules ask for.
    pub retry_constraint: Option<Box<RetryConstraint>>,
    /// Why requests get 500: something that may protect this backend cannot be applied.
    pub failure: Option<Str>,
    /// Set where a FleetService shares it with peers. It is then in the Model even if no route uses it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failover: Option<Arc<Failover>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Endpoint {
    pub address: SocketAddr,
    /// Terminating but still serving. It gets new requests only when no other endpoint can.
    pub draining: bool,
}

/// What a backend speaks. The TLS forms verify nothing unless the upstream has `tls`, which also
/// turns the plain forms into TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BackendProtocol {
    Http1,
    Http2,
    Http1Tls,
    Http2Tls,
}

/// What Kong's annotations on a Service ask for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UpstreamOptions {
    /// Sent as `Host` by routes that do not preserve the client's.
    pub host_header: Option<Str>,
    /// Put in front of the forwarded path.
    pub path: Option<Str>,
    /// How many more tries may follow the first.
    pub retries: Option<u16>,
    pub timeouts: IoTimeouts,
    /// On the built-in proxy, each rule that has it as a backend runs them.
    #[serde(with = "crate::shared")]
    pub plugins: Vec<Arc<crate::kong::Plugin>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RetryConstraint {
    /// So many of a hundred requests of the last `interval` may be retries.
    pub percent: u32,
    pub interval: Duration,
    /// So many retries in each `min_interval` are allowed in any case.
    pub min_count: u32,
    pub min_interval: Duration,
}
