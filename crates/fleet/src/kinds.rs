//! The resources that the fleet reads and writes.

use kube::api::{ApiResource, GroupVersionKind};
use tombolo_api::keys::{GATEWAY_GROUP, SERVICE_NAME};
use tombolo_api::multicluster;
use tombolo_cluster::watch::Query;

use crate::catalog::{self, RBAC, Row};
use crate::keys;
use crate::template::Kind;

const TOMBOLO: &str = "tombolo.dev";
const ALPHA: &[&str] = &["v1alpha1"];

/// Where the API serves a kind.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resource<'a> {
    pub group: &'a str,
    /// Best first. Empty where each cluster has to be asked.
    pub versions: &'static [&'static str],
    pub kind: &'a str,
    pub plural: &'a str,
}

macro_rules! components {
    ($($kind:ident: $plural:literal, $group:expr;)*) => {
        /// A kind that has a wrapper on the hub.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Component { $($kind),* }

        impl Component {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            pub(crate) fn remote(self) -> Resource<'static> {
                let versions = if self == Self::FleetService { ALPHA } else { &["v1"] };
                match self { $(Self::$kind => Resource::new($group, versions, stringify!($kind), $plural)),* }
            }
        }
    };
}

components! {
    Ingress: "ingresses", "networking.k8s.io";
    HTTPRoute: "httproutes", GATEWAY_GROUP;
    Deployment: "deployments", "apps";
    StatefulSet: "statefulsets", "apps";
    DaemonSet: "daemonsets", "apps";
    Service: "services", "";
    ConfigMap: "configmaps", "";
    Secret: "secrets", "";
    ServiceAccount: "serviceaccounts", "";
    Namespace: "namespaces", "";
    ClusterRole: "clusterroles", RBAC;
    ClusterRoleBinding: "clusterrolebindings", RBAC;
    CustomResourceDefinition: "customresourcedefinitions", "apiextensions.k8s.io";
    FleetService: "fleetservices", TOMBOLO;
}

/// One watch on one cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Feed {
    // On the hub.
    Placed(Component),
    Placements,
    Revisions,
    PlaceableSecrets,
    Eks,
    Clusters,
    ClusterSecrets,
    MemberSecrets,
    Reports,
    GatewayDns,
    DnsEndpoints,

    // On a member.
    /// Only the objects with our label.
    Copies(Component),
    /// The same for a kind whose version and scope are learnt from the member.
    OtherCopies(Kind),
    /// All slices of the DNS namespace, since those of cross-cluster-connectivity have no label of
    /// their own.
    DnsSlices,
    Namespaces,
    Services,
    ServiceSlices,
    Gateways,
    ListenerSets,
    Exports,
    Imports,
    ImportedSlices,
    Peers,
}

impl Component {
    /// The kinds that declare hostnames.
    pub(crate) const ROUTES: [Self; 2] = [Self::HTTPRoute, Self::Ingress];

    pub(crate) fn is_route(self) -> bool {
        Self::ROUTES.contains(&self)
    }

    pub fn name(self) -> &'static str {
        self.remote().kind
    }

    pub(crate) fn is_namespaced(self) -> bool {
        catalog::row(self.remote().group, self.name()).is_namespaced
    }

    /// The finalizer of aws-eks-cluster-controller.
    pub(crate) fn inherited_finalizer(self) -> String {
        let stem = if self == Self::CustomResourceDefinition {
            "crd"
        } else {
            self.name()
        };
        format!("{}.components.eks.amazon.com", stem.to_lowercase())
    }
}

impl std::str::FromStr for Component {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let all = || Self::ALL.iter().copied();
        all()
            .find(|kind| kind.name().eq_ignore_ascii_case(text))
            .ok_or_else(|| {
                format!(
                    "expected one of {}",
                    all().map(Self::name).collect::<Vec<_>>().join(", ")
                )
            })
    }
}

impl Feed {
    pub fn resource(&self) -> Resource<'_> {
        const MCS: &[&str] = &["v1beta1", "v1alpha1"];
        match self {
            Self::Placed(kind) => Resource {
                group: "components.eks.amazonaws.com",
                versions: ALPHA,
                ..kind.remote()
            },
            Self::Placements => Resource::new(TOMBOLO, ALPHA, "Placement", "placements"),
            Self::Revisions => {
                Resource::new(TOMBOLO, ALPHA, "PlacementRevision", "placementrevisions")
            }
            Self::Eks => Resource::new("cluster.eks.amazonaws.com", ALPHA, "EKS", "ekss"),
            Self::Clusters => Resource::new(
                "cluster.x-k8s.io",
                &["v1beta2", "v1beta1"],
                "Cluster",
                "clusters",
            ),
            Self::ClusterSecrets | Self::MemberSecrets | Self::PlaceableSecrets => {
                Component::Secret.remote()
            }
            Self::Reports => Resource::new(TOMBOLO, ALPHA, "FleetMember", "fleetmembers"),
            Self::Peers => Resource::new(TOMBOLO, ALPHA, "Peer", "peers"),
            Self::DnsEndpoints => {
                Resource::new("externaldns.k8s.io", ALPHA, "DNSEndpoint", "dnsendpoints")
            }
            Self::GatewayDns => Resource::new(
                "connectivity.tanzu.vmware.com",
                ALPHA,
                "GatewayDNS",
                "gatewaydns",
            ),
            Self::Copies(kind) => kind.remote(),
            Self::OtherCopies(kind) => Resource::new(&kind.group, &[], &kind.name, &kind.name),
            Self::DnsSlices | Self::ServiceSlices | Self::ImportedSlices => Resource::new(
                "discovery.k8s.io",
                &["v1"],
                "EndpointSlice",
                "endpointslices",
            ),
            Self::Namespaces => Component::Namespace.remote(),
            Self::Services => Component::Service.remote(),
            Self::Gateways => Resource::new(GATEWAY_GROUP, &["v1"], "Gateway", "gateways"),
            Self::ListenerSets => {
                Resource::new(GATEWAY_GROUP, &["v1"], "ListenerSet", "listenersets")
            }
            Self::Exports => {
                Resource::new(multicluster::GROUP, MCS, "ServiceExport", "serviceexports")
            }
            Self::Imports => {
                Resource::new(multicluster::GROUP, MCS, "ServiceImport", "serviceimports")
            }
        }
    }

    /// The row of its kind, if it is a feed of copies.
    pub fn row(&self) -> Option<&'static Row> {
        let resource = self.resource();
        matches!(self, Self::Copies(_) | Self::OtherCopies(_))
            .then(|| catalog::row(resource.group, resource.kind))
    }

    /// Whether it is watched only while some plan reads it.
    pub fn is_on_demand(&self) -> bool {
        matches!(
            self,
            Self::Copies(_) | Self::OtherCopies(_) | Self::PlaceableSecrets
        )
    }

    pub fn query(&self, dns_namespace: &str) -> Query {
        let labels = match self {
            Self::ClusterSecrets => Some(keys::CLUSTER_NAME.to_owned()),
            Self::MemberSecrets => Some(keys::MEMBER.to_owned()),
            Self::PlaceableSecrets => Some(keys::PLACEABLE.to_owned()),
            Self::Copies(_) | Self::OtherCopies(_) | Self::Imports | Self::DnsEndpoints => {
                Some(keys::FLEET.to_owned())
            }
            Self::ImportedSlices => Some(format!("{},{}", keys::FLEET, multicluster::SERVICE_NAME)),
            Self::ServiceSlices => Some(SERVICE_NAME.to_owned()),
            _ => None,
        };
        let namespace = (*self == Self::DnsSlices).then(|| dns_namespace.to_owned());
        Query {
            labels,
            namespace,
            ..Query::new(self.resource().all_versions().collect())
        }
    }
}

impl<'a> Resource<'a> {
    fn new(
        group: &'a str,
        versions: &'static [&'static str],
        kind: &'a str,
        plural: &'a str,
    ) -> Self {
        Self {
            group,
            versions,
            kind,
            plural,
        }
    }

    pub fn best(self) -> ApiResource {
        self.at(self.versions[0])
    }

    pub fn all_versions(self) -> impl Iterator<Item = ApiResource> {
        self.versions.iter().map(move |version| self.at(version))
    }

    fn at(self, version: &str) -> ApiResource {
        ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(self.group, version, self.kind),
            self.plural,
        )
    }
}
