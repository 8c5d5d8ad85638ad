//! An object as the fleet keeps it.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, OwnerReference};
use k8s_openapi::jiff::Timestamp;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use tombolo_api::syntax::digest;
use tombolo_api::{Map, Str};

use crate::kinds::{Component, Feed};
use crate::member::allowance::Charge;
use crate::template::Declared;
use crate::{Fault, keys, managed_fields};

/// The namespace, which is empty for a kind that has none, and name of an object or a member.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    pub namespace: Str,
    pub name: Str,
}

/// The metadata of an object, and those of its fields that its feed is for. It may hold secrets, so
/// it never prints.
#[derive(Default)]
pub(crate) struct Object {
    pub key: Key,
    pub uid: String,
    pub version: String,
    pub generation: Option<i64>,
    pub created: Option<Timestamp>,
    pub is_deleting: bool,
    pub labels: Map,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owners: Vec<OwnerReference>,
    /// A digest of the fields that are ours, or zero if none is. It equals that of the manifest that
    /// we applied, unless the API server has added defaults to a list or respelt a value.
    pub our_fields: u64,
    /// Whether another writer has added an item to one of its lists.
    pub has_foreign_items: bool,
    /// Why a copy does not work, by its own status.
    pub unavailability: Option<Fault>,
    /// What a hub object asks for.
    pub declared: Option<Box<Declared>>,
    /// Whether an autoscaler has set its replicas.
    pub is_autoscaled: bool,
    pub body: Value,
    /// What it takes of its member's allowance.
    pub charge: Option<Charge>,
}

impl Object {
    pub fn new(feed: &Feed, mut raw: DynamicObject) -> Self {
        let managers = raw.metadata.managed_fields.take().unwrap_or_default();
        let ours = managers.iter().find(|entry| is_ours(entry));
        let mut our_fields = 0;
        let mut unavailability = None;
        if ours.is_some() || feed.row().is_some() {
            let whole = json!(raw);
            our_fields = ours.map_or(0, |entry| digest_of(&managed_fields::of(entry, &whole)));
            unavailability = feed.row().and_then(|row| (row.judge)(&whole).err());
        }
        let meta = raw.metadata;
        let mut annotations = meta.annotations.unwrap_or_default();
        annotations.remove(keys::LAST_APPLIED);
        let key = Key::new(
            meta.namespace.unwrap_or_default(),
            meta.name.unwrap_or_default(),
        );
        let mut object = Self {
            body: trim(feed, &key, raw.data),
            key,
            uid: meta.uid.unwrap_or_default(),
            version: meta.resource_version.unwrap_or_default(),
            generation: meta.generation,
            created: meta.creation_timestamp.map(|time| time.0),
            is_deleting: meta.deletion_timestamp.is_some(),
            labels: meta
                .labels
                .into_iter()
                .flatten()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
            annotations,
            finalizers: meta.finalizers.unwrap_or_default(),
            owners: meta.owner_references.unwrap_or_default(),
            our_fields,
            has_foreign_items: managers.iter().any(managed_fields::has_foreign_items),
            unavailability,
            declared: None,
            charge: None,
            is_autoscaled: managers.iter().any(|entry| {
                entry.subresource.as_deref() == Some("scale")
                    && !entry
                        .manager
                        .as_deref()
                        .unwrap_or_default()
                        .starts_with("kubectl")
            }),
        };
        object.declared = Declared::read(feed, &object).map(Box::new);
        if *feed == Feed::Revisions {
            object.body = Value::Null;
        }
        object
    }

    /// For an object that a file has.
    pub fn parse(feed: &Feed, value: Value) -> serde_json::Result<Self> {
        serde_json::from_value(value).map(|raw| Self::new(feed, raw))
    }

    /// What a remote object belongs to, by our mark or by that of the controller we replace.
    pub fn owner(&self) -> Option<String> {
        let inherited = || {
            Some(format!(
                "GatewayDNS/{}",
                self.annotations.get(keys::GATEWAY_DNS_REF)?
            ))
        };
        self.annotations
            .get(keys::OWNER)
            .cloned()
            .or_else(inherited)
    }

    pub fn is_set(&self, annotation: &str) -> bool {
        self.annotations
            .get(annotation)
            .is_some_and(|value| value == "true")
    }

    /// The resource version as a number, which orders the changes to one resource.
    pub fn revision(&self) -> u64 {
        self.version.parse().unwrap_or_default()
    }

    pub fn spec(&self) -> &Value {
        &self.body["spec"]
    }

    pub fn status(&self) -> &Value {
        &self.body["status"]
    }
}

pub(crate) fn is_ours(entry: &ManagedFieldsEntry) -> bool {
    entry.manager.as_deref() == Some(keys::FIELD_MANAGER)
        && entry.operation.as_deref() == Some("Apply")
}

fn trim(feed: &Feed, key: &Key, mut body: Value) -> Value {
    match feed {
        // The keys of a cluster's authority carry the same label as its kubeconfig.
        Feed::ClusterSecrets if !key.name.ends_with("-kubeconfig") => Value::Null,
        Feed::ClusterSecrets | Feed::MemberSecrets => {
            json!({ "data": pick(&body["data"], &["value"]) })
        }
        Feed::Clusters
        | Feed::OtherCopies(_)
        | Feed::Namespaces
        | Feed::DnsSlices
        | Feed::ImportedSlices
        | Feed::DnsEndpoints => Value::Null,
        Feed::Copies(Component::Deployment) => {
            json!({ "spec": pick(&body["spec"], &["strategy"]), "status": body["status"] })
        }
        Feed::Copies(Component::Service) => {
            json!({ "spec": pick(&body["spec"], &["clusterIPs", "ipFamilies"]), "status": body["status"] })
        }
        Feed::Gateways | Feed::ListenerSets => {
            let kept = ["name", "hostname", "port", "protocol", "allowedRoutes"];
            let mut spec = pick(&body["spec"], &["parentRef"]);
            spec["listeners"] = items(&body["spec"]["listeners"])
                .iter()
                .map(|listener| pick(listener, &kept))
                .collect();
            json!({ "spec": spec, "status": body["status"] })
        }
        Feed::Copies(kind) if kind.is_route() => pick(&body, &["spec", "status"]),
        Feed::Copies(_) | Feed::Imports => pick(&body, &["status"]),
        Feed::ServiceSlices => {
            let kept = ["addresses", "conditions", "hostname", "zone"];
            body["endpoints"] = items(&body["endpoints"])
                .iter()
                .map(|endpoint| pick(endpoint, &kept))
                .collect();
            body
        }
        _ => body,
    }
}

/// The named fields of a map, where it has them.
pub(crate) fn pick(value: &Value, fields: &[&str]) -> Value {
    fields
        .iter()
        .filter_map(|field| Some((*field, value.get(field)?.clone())))
        .collect()
}

/// The items of a list. Anything else has none.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The fields of a map. Anything else has none.
///
/// Setting a field of what is no map panics, and a CRD that we did not write may admit anything. So
/// whatever is read from an object passes through here before it is added to.
pub(crate) fn fields(value: &Value) -> serde_json::Map<String, Value> {
    value.as_object().cloned().unwrap_or_default()
}

/// A string. Anything else is empty.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn digest_of(value: &Value) -> u64 {
    digest(value.to_string().as_bytes())
}

/// A hash that is short enough for a name, and that gives nothing away.
pub(crate) fn short_hash(text: &str) -> String {
    let hash = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes());
    let bytes = hash.as_ref().iter().take(8);
    bytes.map(|byte| format!("{byte:02x}")).collect()
}

/// Removes null fields, at any depth.
pub(crate) fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

impl Key {
    pub fn new(namespace: impl Into<Str>, name: impl Into<Str>) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// Another name in the same namespace.
    pub fn sibling(&self, name: impl Into<Str>) -> Self {
        Self::new(&self.namespace, name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() {
            f.write_str(&self.name)
        } else {
            write!(f, "{}/{}", self.namespace, self.name)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_fields_change_with_their_values_and_not_with_those_of_others() {
        let digest = |ours: &str, theirs: &str| {
            let set = json!({ "f:data": { "f:ours": {} } });
            let managers =
                json!([{ "manager": keys::FIELD_MANAGER, "operation": "Apply", "fieldsV1": set }]);
            let raw = json!({
                "metadata": { "resourceVersion": theirs, "managedFields": managers },
                "data": { "ours": ours, "theirs": theirs },
            });
            Object::new(
                &Feed::Copies(Component::ConfigMap),
                serde_json::from_value(raw).unwrap(),
            )
            .our_fields
        };
        assert_eq!(digest("a", "1"), digest("a", "2"));
        assert_ne!(digest("a", "1"), digest("b", "1"));
    }
}
