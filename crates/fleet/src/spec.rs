//! The specs of the hub's kinds. The CRDs are derived from them, with the comments on fields as
//! descriptions.
//!
//! A CRD that we did not write may admit anything. So a field of the wrong type reads as absent,
//! and whoever needs the field says that it is missing.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tombolo_api::Selector;
use tombolo_api::schema::{AnyObject, keep_unknown_fields};

use crate::object::Object;
use crate::template::Invalid;

/// An existing EKS cluster, and the role through which the hub reaches it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(
    transform = keep_unknown_fields,
    extend("required" = ["accountId", "crossAccountRoleName", "region", "controlPlane"])
)]
pub(crate) struct EksSpec {
    #[serde(deserialize_with = "or_default")]
    pub account_id: String,
    #[serde(deserialize_with = "or_default")]
    pub cross_account_role_name: String,
    #[serde(deserialize_with = "or_default")]
    pub region: String,
    #[serde(deserialize_with = "or_default")]
    pub control_plane: ControlPlane,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = keep_unknown_fields)]
pub(crate) struct ControlPlane {
    pub cluster_name: String,
}

/// Publishes the gateway of each selected member under a wildcard name.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct GatewayDnsSpec {
    pub cluster_selector: ClusterSelector,
    /// The gateway's Service, as NAMESPACE/NAME.
    #[serde(deserialize_with = "or_default")]
    #[schemars(pattern("^[^/]+/[^/]+$"))]
    pub service: String,
    #[serde(rename = "resolutionType", deserialize_with = "or_default")]
    _resolution_type: String,
}

/// What an administrator asks of a member.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only gives a schema")]
pub(crate) struct MemberSpec {
    /// Takes the member out of the fleet's names, and has its gateway pass requests to its peers.
    drain: Option<bool>,
}

/// Where the copies go. Every other field belongs to the copy.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(
    // Only the member knows what its version of the kind may hold.
    transform = keep_unknown_fields,
    extend("required" = ["name"]),
    extend("x-kubernetes-validations" = [{
        "rule": "has(self.cluster) != has(self.clusterSelector)",
        "message": "set either cluster or clusterSelector",
    }])
)]
pub(crate) struct PlacedSpec {
    /// The member of this namespace that gets the copy.
    #[serde(deserialize_with = "or_default")]
    #[schemars(length(min = 1, max = 253))]
    pub cluster: Option<String>,
    pub cluster_selector: ClusterSelector,
    /// The name of the copy.
    #[serde(deserialize_with = "or_default")]
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The namespace of the copy, if its kind has one.
    #[serde(deserialize_with = "or_default")]
    pub namespace: String,
}

/// Ordinary manifests, and the members that get them.
// Its CRD is ours alone, so a field of the wrong type is an error.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["clusterSelector"]))]
pub(crate) struct PlacementSpec {
    /// Selects members of this namespace by their labels. An empty selector selects all.
    pub cluster_selector: Option<Selector>,
    /// Objects of any kind, as kubectl would apply them. Secrets belong in `secrets`.
    #[serde(default)]
    #[schemars(with = "Vec<AnyObject>")]
    pub manifests: Vec<Value>,
    /// The namespace of those that name none. By default it is `default`.
    pub target_namespace: Option<String>,
    /// Secrets of this namespace to copy. Each needs the label tombolo.dev/placeable.
    #[serde(default)]
    pub secrets: Vec<SecretSpec>,
    /// Changes for some members, which are made in this order.
    #[serde(default)]
    pub overrides: Vec<OverrideSpec>,
    /// The order in which members get a change. Those that no stage selects come last.
    #[serde(default)]
    pub stages: Vec<StageSpec>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SecretSpec {
    /// The name of the Secret on the hub.
    pub name: String,
    /// The namespace of the copy. By default it is `targetNamespace`.
    pub namespace: Option<String>,
    /// The name of the copy, if that is another.
    pub target_name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OverrideSpec {
    /// The members that get the change.
    pub cluster_selector: Selector,
    pub target: Target,
    /// A JSON merge patch. A list in it replaces the whole list, and null removes a field.
    #[schemars(with = "Option<AnyObject>")]
    pub patch: Option<serde_json::Map<String, Value>>,
    /// A JSON patch, in place of `patch`.
    #[schemars(with = "Option<Vec<AnyObject>>")]
    pub json_patch: Option<Vec<Value>>,
}

/// The manifests to change: all that agree with the fields that are set.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Target {
    pub kind: String,
    pub group: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StageSpec {
    /// The members of this stage, but for those of earlier ones.
    pub cluster_selector: Selector,
    /// How long they must be available before the next stage starts. By default there is no wait.
    #[schemars(pattern(DURATION))]
    pub wait: Option<String>,
    /// How long they may take to become available, before they go back. By default it is 10m.
    #[schemars(pattern(DURATION))]
    pub deadline: Option<String>,
}

const DURATION: &str = "^([0-9]{1,5}(h|m|s|ms)){1,4}$";

/// A version of a Placement that some member has, or may go back to. The hub keeps these itself.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only gives a schema")]
pub(crate) struct RevisionSpec {
    /// The name of the Placement.
    placement: String,
    /// Its manifests, secrets, overrides and targetNamespace, as JSON.
    content: String,
}

/// Selects members of this namespace by their labels. An empty selector selects all.
// It is parsed late, because a bad one that read as absent might select every member.
#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct ClusterSelector(#[schemars(with = "Selector")] Value);

impl ClusterSelector {
    pub fn is_absent(&self) -> bool {
        self.0.is_null()
    }

    pub fn parse(&self) -> Result<Selector, Invalid> {
        Selector::deserialize(&self.0)
            .map_err(|error| Invalid::new("spec.clusterSelector", error.to_string()))
    }
}

/// Reads an object's spec as one of the types above.
pub(crate) fn read<Spec: DeserializeOwned + Default>(object: &Object) -> Spec {
    match object.spec() {
        spec @ Value::Object(_) => Spec::deserialize(spec).unwrap_or_default(),
        _ => Spec::default(),
    }
}

fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned + Default,
{
    let value = Value::deserialize(deserializer)?;
    Ok(T::deserialize(value).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_of_the_wrong_type_spoils_no_other_and_a_bad_selector_stays_bad() {
        let spec = json!({ "cluster": 7, "name": "shop", "clusterSelector": "all" });
        let spec: PlacedSpec = read(&Object {
            body: json!({ "spec": spec }),
            ..Object::default()
        });
        assert_eq!(spec.cluster, None);
        assert_eq!(spec.name, "shop");
        assert!(!spec.cluster_selector.is_absent());
        assert!(spec.cluster_selector.parse().is_err());
    }
}
