//! The specs of the three kinds of identity, from which their CRDs are derived.

use kube::CustomResource;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use tombolo_api::Selector;
use tombolo_api::schema::keep_unknown_fields;

use crate::cloud::Role;
use crate::spec::IdentityRef;

// The other kinds have all that this one has.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, CustomResource)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta2",
    kind = "AWSClusterControllerIdentity",
    root = "AwsClusterControllerIdentity",
    doc = "The controller's own credentials.",
    shortname = "awsci",
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta1", "v1beta2")
)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = keep_unknown_fields)]
pub struct CommonSpec {
    pub allowed_namespaces: Option<AllowedNamespaces>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, CustomResource)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta2",
    kind = "AWSClusterStaticIdentity",
    root = "AwsClusterStaticIdentity",
    doc = "Keys from a Secret.",
    shortname = "awssi",
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta1", "v1beta2")
)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = keep_unknown_fields, extend("required" = ["secretRef"]))]
pub struct StaticSpec {
    #[serde(flatten)]
    common: CommonSpec,
    pub secret_ref: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, CustomResource)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta2",
    kind = "AWSClusterRoleIdentity",
    root = "AwsClusterRoleIdentity",
    doc = "A role to assume.",
    shortname = "awsri",
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta1", "v1beta2")
)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = keep_unknown_fields, extend("required" = ["roleARN"]))]
pub struct RoleSpec {
    #[serde(flatten)]
    common: CommonSpec,
    #[serde(flatten)]
    pub role: Role,
    pub source_identity_ref: Option<IdentityRef>,
}

/// Which namespaces may use the identity: none if this is absent, and all if it is empty.
// An unknown field is an error, because without it the rest might allow every namespace.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AllowedNamespaces {
    pub list: Option<Vec<String>>,
    /// Selects further namespaces by their labels. An empty selector adds none.
    #[serde(default)]
    #[schemars(transform = admit_any_requirement)]
    pub selector: Selector,
}

/// Leaves a bad requirement to the controller, for which it allows no namespace.
fn admit_any_requirement(selector: &mut Schema) {
    let mut loosen = RecursiveTransform(|schema: &mut Schema| {
        schema.remove("required");
        schema.remove("enum");
    });
    loosen.transform(selector);
}
