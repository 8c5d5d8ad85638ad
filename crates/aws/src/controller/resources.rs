//! The Kubernetes resources that the controller uses, and what it reads from their metadata.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use serde_json::Value;
use tombolo_cluster::absent_is_none;
use tombolo_cluster::watch::dynamic_api;

use crate::crds::{GROUP, VERSION};

const CLUSTER_GROUP: &str = "cluster.x-k8s.io";

/// Returns one of CAPA's kinds.
pub fn infrastructure(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, VERSION, kind))
}

/// Returns the versions of Cluster that we can read, best first.
pub fn clusters() -> Vec<ApiResource> {
    ["v1beta2", "v1beta1"]
        .map(|version| {
            ApiResource::from_gvk(&GroupVersionKind::gvk(CLUSTER_GROUP, version, "Cluster"))
        })
        .into()
}

pub fn api(client: &Client, namespace: Option<&str>, kind: &str) -> Api<DynamicObject> {
    dynamic_api(client, namespace, &infrastructure(kind))
}

/// Reads an object, which is `None` also where its kind is not served.
pub async fn get(api: &Api<DynamicObject>, name: &str) -> kube::Result<Option<Value>> {
    Ok(absent_is_none(api.get(name).await)?.map(|object| serde_json::json!(object)))
}

/// Returns the name of the Cluster among an object's owners.
pub fn owner_name(object: &Value) -> Option<&str> {
    let is_cluster = |owner: &&Value| {
        let group = owner["apiVersion"]
            .as_str()
            .and_then(|version| version.split('/').next());
        owner["kind"] == "Cluster" && group == Some(CLUSTER_GROUP)
    };
    object["metadata"]["ownerReferences"]
        .as_array()?
        .iter()
        .find(is_cluster)?["name"]
        .as_str()
}

pub fn is_ours(object: &Value, take_unannotated: bool) -> bool {
    object["metadata"]["annotations"]["cluster.x-k8s.io/managed-by"]
        .as_str()
        .map_or(take_unannotated, |manager| manager == "tombolo")
}

/// Tells whether a Cluster or an AWSCluster is paused.
pub fn is_paused(object: &Value) -> bool {
    object["spec"]["paused"] == true
        || object["metadata"]["annotations"]["cluster.x-k8s.io/paused"].is_string()
}

/// The items of a list. Anything else has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
