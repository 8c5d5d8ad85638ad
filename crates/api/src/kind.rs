//! The kinds that tombolo reads, and where the API serves them.

use std::fmt;

use crate::foreign;
use crate::keys::{GATEWAY_GROUP, KONG_GROUP, KONG_INCUBATOR_GROUP};

macro_rules! kinds {
    ($($variant:ident: $name:literal, $plural:literal, $group:expr, $versions:expr, $namespaced:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($variant),* }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$variant),*];

            /// The kind as a manifest spells it.
            pub fn name(self) -> &'static str { match self { $(Self::$variant => $name),* } }

            pub fn plural(self) -> &'static str { match self { $(Self::$variant => $plural),* } }

            pub fn group(self) -> &'static str { match self { $(Self::$variant => $group),* } }

            /// The versions that we can read, best first.
            pub fn versions(self) -> &'static [&'static str] { match self { $(Self::$variant => &$versions),* } }

            pub fn is_namespaced(self) -> bool { match self { $(Self::$variant => $namespaced),* } }
        }
    };
}

kinds! {
    GatewayClass: "GatewayClass", "gatewayclasses", GATEWAY_GROUP, ["v1", "v1beta1"], false;
    Gateway: "Gateway", "gateways", GATEWAY_GROUP, ["v1", "v1beta1"], true;
    ListenerSet: "ListenerSet", "listenersets", GATEWAY_GROUP, ["v1"], true;
    HttpRoute: "HTTPRoute", "httproutes", GATEWAY_GROUP, ["v1", "v1beta1"], true;
    GrpcRoute: "GRPCRoute", "grpcroutes", GATEWAY_GROUP, ["v1", "v1alpha2"], true;
    TlsRoute: "TLSRoute", "tlsroutes", GATEWAY_GROUP, ["v1", "v1alpha3", "v1alpha2"], true;
    TcpRoute: "TCPRoute", "tcproutes", GATEWAY_GROUP, ["v1", "v1alpha2"], true;
    UdpRoute: "UDPRoute", "udproutes", GATEWAY_GROUP, ["v1", "v1alpha2"], true;
    ReferenceGrant: "ReferenceGrant", "referencegrants", GATEWAY_GROUP, ["v1", "v1beta1", "v1alpha2"], true;
    BackendTlsPolicy: "BackendTLSPolicy", "backendtlspolicies", GATEWAY_GROUP, ["v1", "v1alpha3"], true;
    IngressClass: "IngressClass", "ingressclasses", "networking.k8s.io", ["v1"], false;
    Ingress: "Ingress", "ingresses", "networking.k8s.io", ["v1"], true;
    KongServiceFacade: "KongServiceFacade", "kongservicefacades", KONG_INCUBATOR_GROUP, ["v1alpha1"], true;
    KongUpstreamPolicy: "KongUpstreamPolicy", "kongupstreampolicies", KONG_GROUP, ["v1beta1"], true;
    KongClusterPlugin: "KongClusterPlugin", "kongclusterplugins", KONG_GROUP, ["v1"], false;
    KongPlugin: "KongPlugin", "kongplugins", KONG_GROUP, ["v1"], true;
    KongConsumer: "KongConsumer", "kongconsumers", KONG_GROUP, ["v1"], true;
    KongConsumerGroup: "KongConsumerGroup", "kongconsumergroups", KONG_GROUP, ["v1beta1"], true;
    KongCustomEntity: "KongCustomEntity", "kongcustomentities", KONG_GROUP, ["v1alpha1"], true;
    KongLicense: "KongLicense", "konglicenses", KONG_GROUP, ["v1alpha1"], false;
    KongVault: "KongVault", "kongvaults", KONG_GROUP, ["v1alpha1"], false;
    TcpIngress: "TCPIngress", "tcpingresses", KONG_GROUP, ["v1beta1"], true;
    UdpIngress: "UDPIngress", "udpingresses", KONG_GROUP, ["v1beta1"], true;
    Service: "Service", "services", "", ["v1"], true;
    EndpointSlice: "EndpointSlice", "endpointslices", "discovery.k8s.io", ["v1", "v1beta1"], true;
    ServiceImport: "ServiceImport", "serviceimports", crate::multicluster::GROUP, ["v1beta1", "v1alpha1"], true;
    Secret: "Secret", "secrets", "", ["v1"], true;
    // Secrets of the type Opaque are a kind apart, since only policies, plugins and consumers read them.
    OpaqueSecret: "Secret", "secrets", "", ["v1"], true;
    ConfigMap: "ConfigMap", "configmaps", "", ["v1"], true;
    Namespace: "Namespace", "namespaces", "", ["v1"], false;
    Pod: "Pod", "pods", "", ["v1"], true;
    Node: "Node", "nodes", "", ["v1"], false;
    // Other controllers' policies. `foreign.rs` says which of their fields guard.
    SecurityPolicy: "SecurityPolicy", "securitypolicies", foreign::ENVOY_GROUP, ["v1alpha1"], true;
    ClientTrafficPolicy: "ClientTrafficPolicy", "clienttrafficpolicies", foreign::ENVOY_GROUP, ["v1alpha1"], true;
    EnvoyExtensionPolicy: "EnvoyExtensionPolicy", "envoyextensionpolicies", foreign::ENVOY_GROUP, ["v1alpha1"], true;
    KgatewayTrafficPolicy: "TrafficPolicy", "trafficpolicies", foreign::KGATEWAY_GROUP, ["v1alpha1"], true;
    ListenerPolicy: "ListenerPolicy", "listenerpolicies", foreign::KGATEWAY_GROUP, ["v1alpha1"], true;
    BackendConfigPolicy: "BackendConfigPolicy", "backendconfigpolicies", foreign::KGATEWAY_GROUP, ["v1alpha1"], true;
    AccessPolicy: "AccessPolicy", "accesspolicies", foreign::NGINX_GROUP, ["v1alpha1"], true;
    SnippetsPolicy: "SnippetsPolicy", "snippetspolicies", foreign::NGINX_GROUP, ["v1alpha1"], true;
    WafPolicy: "WAFPolicy", "wafpolicies", foreign::NGINX_GROUP, ["v1alpha1"], true;
    AccessControlPolicy: "AccessControlPolicy", "accesscontrolpolicies", foreign::FSM_GROUP, ["v1alpha1"], true;
    GatewayTlsPolicy: "GatewayTLSPolicy", "gatewaytlspolicies", foreign::FSM_GROUP, ["v1alpha1"], true;
    UpstreamTlsPolicy: "UpstreamTLSPolicy", "upstreamtlspolicies", foreign::FSM_GROUP, ["v1alpha1"], true;
    RouteRuleFilterPolicy: "RouteRuleFilterPolicy", "routerulefilterpolicies", foreign::FSM_GROUP, ["v1alpha2"], true;
    ListenerFilter: "ListenerFilter", "listenerfilters", foreign::FSM_EXTENSION_GROUP, ["v1alpha1"], true;
    // After kgateway's kind of this name, which is the one that `--ignore-kinds` means by it.
    TrafficPolicy: "TrafficPolicy", "trafficpolicies", "tombolo.dev", ["v1alpha1"], true;
    BackendTrafficPolicy: "XBackendTrafficPolicy", "xbackendtrafficpolicies", "gateway.networking.x-k8s.io", ["v1alpha1"], true;
    Peer: "Peer", "peers", "tombolo.dev", ["v1alpha1"], false;
    FleetService: "FleetService", "fleetservices", "tombolo.dev", ["v1alpha1"], true;
}

impl Kind {
    pub const ROUTES: [Kind; 5] = [
        Self::HttpRoute,
        Self::GrpcRoute,
        Self::TlsRoute,
        Self::TcpRoute,
        Self::UdpRoute,
    ];

    /// Kong's kinds that we report but do not translate.
    pub const UNTRANSLATED: [Kind; 5] = [
        Self::KongCustomEntity,
        Self::KongLicense,
        Self::KongVault,
        Self::TcpIngress,
        Self::UdpIngress,
    ];

    /// Whether it matters only where Kong is the data plane.
    pub fn is_only_for_kong(self) -> bool {
        matches!(
            self,
            Self::KongCustomEntity | Self::KongLicense | Self::KongVault
        )
    }

    /// Whether objects of it can name Opaque Secrets.
    pub fn reads_opaque_secrets(self) -> bool {
        matches!(
            self,
            Self::TrafficPolicy | Self::KongPlugin | Self::KongClusterPlugin | Self::KongConsumer
        )
    }

    /// The name that tells it from any other kind.
    pub fn distinct_name(self) -> &'static str {
        if self == Self::TrafficPolicy {
            "TrafficPolicy.tombolo.dev"
        } else {
            self.name()
        }
    }

    pub fn is_foreign_policy(self) -> bool {
        foreign::guarding_fields(self).is_some()
    }

    /// Whether overlooking an object of it could let a request round a guard.
    pub fn can_guard(self) -> bool {
        matches!(
            self,
            Self::BackendTlsPolicy | Self::KongClusterPlugin | Self::TrafficPolicy
        ) || self.is_foreign_policy()
    }

    pub fn is_secret(self) -> bool {
        matches!(self, Self::Secret | Self::OpaqueSecret)
    }

    pub fn find(group: &str, name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.is(group, name))
    }

    /// Whether a reference with this group and kind means this kind. `core` is another word for the
    /// empty group.
    pub fn is(self, group: &str, name: &str) -> bool {
        self.name() == name && self.group() == if group == "core" { "" } else { group }
    }

    pub fn is_route(self) -> bool {
        Self::ROUTES.contains(&self)
    }

    /// Whether tombolo writes the status of this kind.
    pub fn has_status(self) -> bool {
        use Kind::*;
        self.is_route()
            || matches!(
                self,
                GatewayClass
                    | Gateway
                    | ListenerSet
                    | BackendTlsPolicy
                    | Ingress
                    | KongServiceFacade
                    | KongUpstreamPolicy
                    | TrafficPolicy
                    | BackendTrafficPolicy
                    | Peer
                    | FleetService
            )
    }

    /// The `apiVersion` of the best version.
    pub fn api_version(self) -> String {
        match self.group() {
            "" => self.versions()[0].to_owned(),
            group => format!("{group}/{}", self.versions()[0]),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
