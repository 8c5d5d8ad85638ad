//! The objects that the parts of the Model came from.

use crate::Str;

/// The object that a part of the Model came from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    pub kind: OriginKind,
    /// Empty for an Ingress class.
    pub namespace: Str,
    pub name: Str,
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

macro_rules! kinds {
    ($($kind:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum OriginKind {
            $($kind,)*
        }

        impl OriginKind {
            /// The kind as a manifest spells it.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }

            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$kind),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    Gateway = "Gateway",
    ListenerSet = "ListenerSet",
    IngressClass = "IngressClass",
    HttpRoute = "HTTPRoute",
    GrpcRoute = "GRPCRoute",
    TlsRoute = "TLSRoute",
    TcpRoute = "TCPRoute",
    UdpRoute = "UDPRoute",
    Ingress = "Ingress",
    Service = "Service",
    ServiceImport = "ServiceImport",
    KongServiceFacade = "KongServiceFacade",
    KongUpstreamPolicy = "KongUpstreamPolicy",
    KongPlugin = "KongPlugin",
    KongClusterPlugin = "KongClusterPlugin",
    KongConsumer = "KongConsumer",
    KongConsumerGroup = "KongConsumerGroup",
    TrafficPolicy = "TrafficPolicy",
    Secret = "Secret",
    // A Service by way of its cluster IP, and a host that is no Service.
    ClusterIp = "ClusterIP",
    Host = "Host",
    ConfigMap = "ConfigMap",
    Peer = "Peer",
}
