//! The Kubernetes resources that the controller uses, and what it reads from their metadata.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;
use tombolo_cluster::watch::dynamic_api;
use tombolo_cluster::{absent_is_none, status_code};

use crate::crds::{Contract, GROUP, NEWER_CONTRACT, VERSION};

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

/// Returns the contract by which this Cluster's controller reads an AWSCluster: the newest that both
/// it and the CRD have.
pub async fn contract(client: &Client, owner: &Value) -> kube::Result<Contract> {
    if owner["apiVersion"] != format!("{CLUSTER_GROUP}/v1beta2") {
        return Ok(Contract::V1beta1);
    }
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    match api.get_metadata(&format!("awsclusters.{GROUP}")).await {
        Ok(crd) if crd.labels().contains_key(NEWER_CONTRACT) => Ok(Contract::V1beta2),
        // The roles of format 1 do not grant this.
        Err(error) if status_code(&error) != Some(403) => Err(error),
        _ => Ok(Contract::V1beta1),
    }
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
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
    annotation(object, "cluster.x-k8s.io/managed-by")
        .map_or(take_unannotated, |manager| manager == "tombolo")
}

/// Tells whether a Cluster or an AWSCluster is paused.
pub fn is_paused(object: &Value) -> bool {
    object["spec"]["paused"] == true || annotation(object, "cluster.x-k8s.io/paused").is_some()
}

/// The items of a list. Anything else has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
