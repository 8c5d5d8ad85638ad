//! What the data planes serve, what they report back, and route matching.
//!
//! This crate knows nothing of Kubernetes and does no I/O. Its maps are persistent: a new [`Model`]
//! shares everything unchanged with the last one, so a clone is free and [`imbl::OrdMap::diff`]
//! costs what the change does.

#![forbid(unsafe_code)]

use std::fmt;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Serialize, Serializer};

pub mod balancing;
pub mod dns;
mod gateway;
pub mod hostname;
pub mod kong;
pub mod matching;
mod observed;
mod pattern;
mod route;
mod tls;
mod upstream;

pub use gateway::*;
pub use observed::*;
pub use pattern::{Groups, PatternBudget, PatternError, compile_regex};
pub use route::*;
pub use tls::*;
pub use upstream::*;

/// An immutable string that is cheap to clone.
pub type Str = arcstr::ArcStr;

/// Everything that the data planes serve.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Model {
    /// Gateways, and one implicit Gateway per Ingress class.
    pub gateways: OrdMap<Origin, Arc<Gateway>>,
    /// Routes and Ingresses that are attached to at least one listener.
    pub routes: OrdMap<Origin, Arc<Route>>,
    /// The upstreams that some route uses.
    pub upstreams: OrdMap<UpstreamId, Arc<Upstream>>,
    pub dns: dns::Dns,
    pub kong: Arc<kong::Kong>,
}

/// The object that a part of the Model came from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    pub kind: OriginKind,
    /// Empty for an Ingress class.
    pub namespace: Str,
    pub name: Str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum OriginKind {
    Gateway,
    ListenerSet,
    IngressClass,
    HttpRoute,
    GrpcRoute,
    TlsRoute,
    TcpRoute,
    UdpRoute,
    Ingress,
    Service,
    ServiceImport,
    KongServiceFacade,
    KongUpstreamPolicy,
    KongPlugin,
    KongClusterPlugin,
    Secret,
}

impl Origin {
    pub fn new(kind: OriginKind, namespace: impl Into<Str>, name: impl Into<Str>) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
        }
    }
}

impl OriginKind {
    /// The kind as a manifest spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Gateway => "Gateway",
            Self::ListenerSet => "ListenerSet",
            Self::IngressClass => "IngressClass",
            Self::HttpRoute => "HTTPRoute",
            Self::GrpcRoute => "GRPCRoute",
            Self::TlsRoute => "TLSRoute",
            Self::TcpRoute => "TCPRoute",
            Self::UdpRoute => "UDPRoute",
            Self::Ingress => "Ingress",
            Self::Service => "Service",
            Self::ServiceImport => "ServiceImport",
            Self::KongServiceFacade => "KongServiceFacade",
            Self::KongUpstreamPolicy => "KongUpstreamPolicy",
            Self::KongPlugin => "KongPlugin",
            Self::KongClusterPlugin => "KongClusterPlugin",
            Self::Secret => "Secret",
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() {
            write!(f, "{} {}", self.kind.as_str(), self.name)
        } else {
            write!(f, "{} {}/{}", self.kind.as_str(), self.namespace, self.name)
        }
    }
}

impl Serialize for Origin {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
