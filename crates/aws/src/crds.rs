//! `tombolo-aws crds`: the CRDs for a cluster without CAPA.
//!
//! A spec keeps unknown fields, so that the controller can refuse them by name. Defaults are the
//! controller's too.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tombolo_api::schema::{AnyObject, drop_inferred, keep_unknown_fields};

use crate::identities::{
    AwsClusterControllerIdentity, AwsClusterRoleIdentity, AwsClusterStaticIdentity,
};
use crate::spec::AwsCluster;

pub const GROUP: &str = "infrastructure.cluster.x-k8s.io";
pub const VERSION: &str = "v1beta2";

/// The label of a CRD that follows the contract v1beta2.
pub const NEWER_CONTRACT: &str = "cluster.x-k8s.io/v1beta2";
/// `clusterctl move` sees no kind whose CRD lacks this label.
const CLUSTERCTL: &str = "clusterctl.cluster.x-k8s.io";

/// What Cluster API expects of an infrastructure provider.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Contract {
    /// Failure domains are a map
    V1beta1,
    /// Failure domains are a list. It needs Cluster API 1.11
    V1beta2,
}

pub fn all(contract: Contract) -> Vec<CustomResourceDefinition> {
    let mut all = vec![
        crd::<AwsCluster>(),
        crd::<AwsClusterTemplate>(),
        crd::<AwsClusterControllerIdentity>(),
        crd::<AwsClusterStaticIdentity>(),
        crd::<AwsClusterRoleIdentity>(),
    ];
    for crd in &mut all {
        let labels = crd.metadata.labels.get_or_insert_default();
        labels.insert(CLUSTERCTL.to_owned(), String::new());
        // No Cluster owns an identity, so it would stay behind.
        if crd.spec.scope == "Cluster" {
            labels.insert(format!("{CLUSTERCTL}/move-hierarchy"), String::new());
        }
        if contract == Contract::V1beta2 {
            labels.insert(NEWER_CONTRACT.to_owned(), VERSION.to_owned());
        }
    }
    all
}

fn crd<Kind: CustomResourceExt>() -> CustomResourceDefinition {
    let mut crd = Kind::crd();
    let versions = crd.spec.versions.iter_mut();
    for schema in versions.filter_map(|it| it.schema.as_mut()?.open_api_v3_schema.as_mut()) {
        drop_inferred(schema);
        // An object needs no spec.
        schema.required = None;
    }
    crd
}

// Of an AWSCluster's status, only what Cluster API itself waits for is typed.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(transform = keep_unknown_fields)]
pub struct Status {
    ready: Option<bool>,
}

// Only Cluster API reads a template.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, CustomResource)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta2",
    kind = "AWSClusterTemplate",
    root = "AwsClusterTemplate",
    doc = "What a ClusterClass makes AWSClusters from.",
    shortname = "awsct",
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta1", "v1beta2"),
    namespaced
)]
#[schemars(transform = keep_unknown_fields)]
struct TemplateSpec {
    template: Option<Template>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(transform = keep_unknown_fields)]
struct Template {
    spec: Option<AnyObject>,
}
