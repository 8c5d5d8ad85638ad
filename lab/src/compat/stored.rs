//! The objects of a cluster: reading them, putting them back, and telling whether any was remade.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, ApiResource, DynamicObject, ListParams, Patch, PatchParams};
use kube::discovery::{Discovery, verbs};
use serde_json::{Value, json};

use super::json::{fields, items, mask_prose, missing};
use crate::Cluster;
use crate::lab::call_etcd;

/// What installing makes, what the API server keeps for itself, and what changes all the time.
const OTHER_GROUPS: [&str; 6] = [
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "coordination.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "rbac.authorization.k8s.io",
];
const OTHER_KINDS: [&str; 3] = ["ComponentStatus", "Event", "IPAddress"];

/// Objects by kind and name, such as `Gateway.gateway.networking.k8s.io default/edge`.
#[derive(Default, PartialEq)]
pub struct Stored(pub BTreeMap<String, Value>);

impl Stored {
    /// Reads every object that a user or tombolo has made, outside `kube-system`.
    pub fn read(cluster: &Cluster) -> Result<Self> {
        let mut objects = BTreeMap::new();
        for resource in resources(cluster)? {
            let api = Api::<DynamicObject>::all_with(cluster.client(), &resource);
            for object in cluster.block_on(api.list(&ListParams::default()))? {
                let mut object = json!(object);
                let metadata = &object["metadata"];
                let is_built_in = items(&metadata["managedFields"])
                    .iter()
                    .any(|entry| entry["manager"] == "kube-apiserver");
                if is_built_in || metadata["namespace"] == "kube-system" {
                    continue;
                }
                let kind = format!("{}.{}", resource.kind, resource.group);
                let id = format!("{} {}", kind.trim_end_matches('.'), key(&object)?);
                object["apiVersion"] = json!(resource.api_version);
                object["kind"] = json!(resource.kind);
                objects.insert(id, object);
            }
        }
        Ok(Self(objects))
    }

    /// Returns the objects without credentials, and without the traces of the administrator.
    pub fn into_record(mut self) -> Value {
        for object in self.0.values_mut() {
            if object["apiVersion"] == "v1" && object["kind"] == "Secret" {
                remove(object, "data");
            }
            let metadata = &mut object["metadata"];
            remove(metadata, "resourceVersion");
            if let Some(annotations) = metadata.get_mut("annotations") {
                remove(
                    annotations,
                    "kubectl.kubernetes.io/last-applied-configuration",
                );
            }
            if let Some(Value::Array(entries)) = metadata.get_mut("managedFields") {
                entries.retain(|entry| {
                    let manager = entry["manager"].as_str().unwrap_or_default();
                    !manager.starts_with("kubectl")
                });
            }
            if let Some(metadata) = metadata.as_object_mut() {
                metadata.retain(|_, value| *value != json!({}) && *value != json!([]));
            }
        }
        json!(self.0)
    }

    /// Writes a record straight into etcd. An API server would give each object a new UID, to which
    /// owner references and digests would no longer fit.
    pub fn restore(record: &Value, cluster: &Cluster) -> Result<()> {
        let resources = resources(cluster)?;
        let crds = cluster.kubectl("get crds --output jsonpath={.items[*].metadata.name}")?;
        let mut objects: Vec<_> = fields(record).collect();
        // An API server refuses a write in a namespace that it does not know.
        objects.sort_by_key(|(id, _)| !id.starts_with("Namespace "));
        for (id, object) in objects {
            let resource = resources
                .iter()
                .find(|it| object["apiVersion"] == it.api_version && object["kind"] == it.kind)
                .with_context(|| format!("the kind of {id} is not served"))?;
            let ApiResource { group, plural, .. } = resource;
            let is_custom = crds
                .split(' ')
                .any(|crd| crd == format!("{plural}.{group}"));
            let folder = match plural.as_str() {
                _ if is_custom => &format!("{group}/{plural}"),
                "services" => "services/specs",
                "ingresses" => "ingress",
                plural => plural,
            };
            let path = format!("/{}/{folder}/{}", cluster.name(), key(object)?);
            let entry = json!({
                "key": ByteString(path.into_bytes()),
                "value": ByteString(object.to_string().into_bytes()),
            });
            call_etcd("kv/put", &entry)?;
            encode_again(cluster, resource, object).with_context(|| format!("restoring {id}"))?;
        }
        Ok(())
    }

    /// Says which of these objects are deleted, made again or rewritten in `later`.
    ///
    /// Only a status may be written again, and only to add to it, to reword it, or to drop a
    /// tombstone that has expired.
    pub fn remade_in(&self, later: &Self) -> Vec<String> {
        let mut found = Vec::new();
        for (id, before) in &self.0 {
            let Some(after) = later.0.get(id) else {
                found.push(format!("{id} was deleted"));
                continue;
            };
            if before == after {
                continue;
            }
            if before["metadata"]["uid"] != after["metadata"]["uid"] {
                found.push(format!("{id} was deleted and made again"));
            } else if before["status"] == after["status"] || content(before) != content(after) {
                let changes = missing("", before, after).join(", ");
                found.push(format!("{id} was rewritten: {changes}"));
            } else {
                let path = format!("{id}: status");
                found.extend(missing(
                    &path,
                    &lasting_status(before),
                    &lasting_status(after),
                ));
            }
        }
        found
    }
}

/// Has the API server store an object in its own encoding. It compares bytes, so until then even a
/// write that changes nothing would give a new resource version.
fn encode_again(cluster: &Cluster, resource: &ApiResource, object: &Value) -> Result<()> {
    let metadata = &object["metadata"];
    let api: Api<DynamicObject> = match metadata["namespace"].as_str() {
        Some(namespace) => Api::namespaced_with(cluster.client(), namespace, resource),
        None => Api::all_with(cluster.client(), resource),
    };
    let name = metadata["name"].as_str().context("no name")?;
    let nothing = Patch::Merge(json!({}));
    cluster.block_on(api.patch(name, &PatchParams::default(), &nothing))?;
    Ok(())
}

/// An object without what a write of its status changes.
fn content(object: &Value) -> Value {
    let mut object = object.clone();
    remove(&mut object, "status");
    let metadata = &mut object["metadata"];
    remove(metadata, "resourceVersion");
    // A kind with no status subresource counts its status in its generation.
    remove(metadata, "generation");
    if let Some(Value::Array(entries)) = metadata.get_mut("managedFields") {
        entries.retain(|entry| entry["fieldsV1"].get("f:status").is_none());
    }
    object
}

fn lasting_status(object: &Value) -> Value {
    let mut status = object["status"].clone();
    mask_prose(&mut status);
    if let Some(Value::Array(tombstones)) = status.get_mut("tombstones") {
        tombstones.retain(|tombstone| {
            let until = serde_json::from_value::<Timestamp>(tombstone["until"].clone());
            !until.is_ok_and(|until| until <= Timestamp::now())
        });
        if tombstones.is_empty() {
            remove(&mut status, "tombstones");
        }
    }
    status
}

fn resources(cluster: &Cluster) -> Result<Vec<ApiResource>> {
    let discovery = Discovery::new(cluster.client()).exclude(&OTHER_GROUPS);
    let mut resources = Vec::new();
    for group in cluster.block_on(discovery.run())?.groups() {
        for (resource, capabilities) in group.resources_by_stability() {
            if capabilities.supports_operation(verbs::LIST)
                && !OTHER_KINDS.contains(&resource.kind.as_str())
            {
                resources.push(resource);
            }
        }
    }
    Ok(resources)
}

/// `NAMESPACE/NAME`, or the name alone.
fn key(object: &Value) -> Result<String> {
    let name = object["metadata"]["name"].as_str().context("no name")?;
    Ok(match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{namespace}/{name}"),
        None => name.to_owned(),
    })
}

fn remove(object: &mut Value, field: &str) {
    if let Some(fields) = object.as_object_mut() {
        fields.remove(field);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_status_may_be_written_again_and_only_to_add_to_it() {
        let before = json!({
            "metadata": {"uid": "a", "resourceVersion": "1"},
            "spec": {"port": 1},
            "status": {"ready": true, "message": "fine", "tombstones": [{"until": "2020-01-01T00:00:00Z"}]},
        });
        let stored = |object: &Value| Stored([("it".to_owned(), object.clone())].into());
        let is_remade = |edits: &[(&str, Value)]| {
            let mut after = before.clone();
            after["metadata"]["resourceVersion"] = json!("2");
            for (pointer, value) in edits {
                *after.pointer_mut(pointer).unwrap() = value.clone();
            }
            !stored(&before).remade_in(&stored(&after)).is_empty()
        };
        let grown = (
            "/status",
            json!({"ready": true, "message": "well", "new": 1}),
        );
        assert!(!is_remade(std::slice::from_ref(&grown)));
        assert!(is_remade(&[]), "a write that was undone");
        assert!(is_remade(&[("/status/ready", json!(false))]));
        assert!(is_remade(&[grown.clone(), ("/spec/port", json!(2))]));
        assert!(is_remade(&[grown, ("/metadata/uid", json!("b"))]));
        assert_eq!(
            stored(&before).remade_in(&Stored([].into())),
            ["it was deleted"]
        );
    }
}
