//! Well-known groups, labels and annotations.

pub const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";
pub const KONG_GROUP: &str = "configuration.konghq.com";
pub const KONG_INCUBATOR_GROUP: &str = "incubator.ingress-controller.konghq.com";

pub const SERVICE_NAME: &str = "kubernetes.io/service-name";
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const SLICE_MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";
pub const GATEWAY_NAME: &str = "gateway.networking.k8s.io/gateway-name";
pub const INGRESS_CLASS: &str = "kubernetes.io/ingress.class";
pub const DEFAULT_INGRESS_CLASS: &str = "ingressclass.kubernetes.io/is-default-class";
pub const DNS_HOSTNAME: &str = "connectivity.tanzu.vmware.com/dns-hostname";
pub const KONG_PLUGINS: &str = "konghq.com/plugins";
pub const KONG_UPSTREAM_POLICY: &str = "konghq.com/upstream-policy";

/// The label that marks an object as made by one installation of tombolo.
pub const INSTANCE: &str = "tombolo.dev/instance";
/// On an object that we make: a digest of what we last applied.
pub const APPLIED_DIGEST: &str = "tombolo.dev/applied-digest";
/// On an EndpointSlice: the TTL of its records, in seconds.
pub const DNS_TTL: &str = "tombolo.dev/dns-ttl";
/// On an IngressClass: the Secret, as `namespace/name`, to serve where no Ingress has a
/// certificate.
pub const DEFAULT_CERTIFICATE: &str = "tombolo.dev/default-certificate";
/// With the value `true`, the label of the Peer that a controller publishes for its own cluster.
pub const OWN_PEER: &str = "tombolo.dev/self";
/// With the value `true` on a route or an Ingress: serve it, but send clients to other clusters.
pub const DRAINING: &str = "tombolo.dev/draining";
/// On what a hub writes to a member: what it belongs to, as `Kind/namespace/name`.
pub const OWNER: &str = "tombolo.dev/owner";

/// The type of the only Secrets that the gateway reads.
pub const TLS_SECRET: &str = "kubernetes.io/tls";
