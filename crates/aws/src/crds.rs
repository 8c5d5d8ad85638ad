//! `tombolo-aws crds`: the CRDs for a cluster without CAPA.
//!
//! A spec keeps unknown fields, so that the controller can refuse them by name. Defaults are the
//! controller's too. The label on each CRD says that it follows Cluster API's contract v1beta1.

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

pub fn all() -> Vec<CustomResourceDefinition> {
    vec![
        crd::<AwsCluster>(),
        crd::<AwsClusterTemplate>(),
        crd::<AwsClusterControllerIdentity>(),
        crd::<AwsClusterStaticIdentity>(),
        crd::<AwsClusterRoleIdentity>(),
    ]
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
