//! Wraps ordinary manifests in a Placement.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use crate::join::PlacedKind;
use crate::kinds::{Component, Feed};
use crate::manifest::needs_escape;
use crate::object::{Key, Object, fields, items, pick, text};
use crate::preview::lint;
use crate::template::portable::{self, take};
use crate::template::{ObjectId, Source, SourceKind, placement, secret};
use crate::{Invalid, keys};

/// kubectl keeps what it applies in an annotation, unless it applies on the server's side.
const MAX_CLIENT_SIDE_BYTES: usize = 200 * 1024;

/// A Placement in the making.
pub struct Parcel {
    key: Key,
    /// All of the Placement but what the manifests add.
    base: Map<String, Value>,
    /// In the order in which they came.
    manifests: Vec<(ObjectId, Value)>,
    positions: BTreeMap<ObjectId, usize>,
}

/// What to apply to the hub.
pub struct Wrapped {
    /// The Secrets, and then the Placement.
    pub objects: Vec<Value>,
    /// What members must have joined with, as `--kinds` takes it.
    pub kinds: BTreeSet<String>,
    /// What its author should know.
    pub notes: Vec<String>,
}

impl Parcel {
    /// `base` is a Placement, or a part of one, whose manifests are replaced.
    pub fn new(namespace: &str, name: &str, base: &Value) -> Self {
        let mut metadata = pick(&base["metadata"], &["labels", "annotations"]);
        portable::drop_hub_marks(&mut metadata);
        let base = json!({ "metadata": metadata, "spec": fields(&base["spec"]) });
        Self {
            key: Key::new(namespace, name),
            base: fields(&base),
            manifests: Vec::new(),
            positions: BTreeMap::new(),
        }
    }

    /// As with kubectl, an object replaces an earlier one of its name.
    pub fn add(&mut self, mut manifest: Value) -> Result<(), Invalid> {
        if text(&manifest["apiVersion"]).starts_with("kustomize.config.k8s.io/")
            || (manifest["kind"].is_null() && manifest["resources"].is_array())
        {
            let message = "this is for Kustomize; pass the output of kubectl kustomize, with -f -";
            return Err(Invalid::new("kind", message));
        }
        let namespace = self.base["spec"]["targetNamespace"].as_str();
        let id = placement::identify(&manifest, namespace.unwrap_or("default"))?;
        // These are never placed, and can be most of an exported object.
        take(&mut manifest, "status");
        take(&mut manifest["metadata"], "managedFields");
        if let Some(annotations) = manifest["metadata"].get_mut("annotations") {
            take(annotations, keys::LAST_APPLIED);
        }
        if manifest["type"] == keys::TOKEN_SECRET && is_secret(&id) {
            take(&mut manifest, "data");
        }
        match self.positions.get(&id) {
            Some(at) => self.manifests[*at].1 = manifest,
            None => {
                self.positions.insert(id.clone(), self.manifests.len());
                self.manifests.push((id, manifest));
            }
        }
        Ok(())
    }

    pub fn wrap(self) -> Result<Wrapped, Invalid> {
        let uids: BTreeSet<&str> = self
            .manifests
            .iter()
            .filter_map(|(_, manifest)| manifest["metadata"]["uid"].as_str())
            .collect();
        let mut objects = Vec::new();
        let mut notes = Vec::new();
        let mut manifests = Vec::new();
        let mut secrets = items(&self.base["spec"]["secrets"]).to_vec();
        // Those of an earlier wrapping are made anew.
        secrets.retain(|entry| !self.has_wrapped(entry));
        for (id, manifest) in &self.manifests {
            if let Some(why) = made_by_cluster(id, manifest, &uids) {
                notes.push(format!("{id} is left out: {why}"));
                continue;
            }
            if manifest["metadata"]["annotations"]["helm.sh/hook"].is_string() {
                notes.push(format!(
                    "{id} is a hook of Helm's, and is placed as any other object; see helm template --no-hooks"
                ));
            }
            if is_secret(id) && placement::has_values(manifest) {
                let hub_secret = self.hub_secret(id, manifest)?;
                let name = &hub_secret["metadata"]["name"];
                secrets.push(json!({ "name": name, "namespace": id.key.namespace, "targetName": id.key.name }));
                objects.push(hub_secret);
            } else {
                manifests.push(manifest.clone());
            }
        }

        let mut object = Value::from(self.base.clone());
        let resource = Feed::Placements.resource().best();
        object["apiVersion"] = json!(resource.api_version);
        object["kind"] = json!(resource.kind);
        object["metadata"]["name"] = json!(self.key.name);
        object["metadata"]["namespace"] = json!(self.key.namespace);
        object["spec"]["manifests"] = manifests.into();
        take(&mut object["spec"], "secrets");
        if !secrets.is_empty() {
            object["spec"]["secrets"] = secrets.into();
        }
        let source = Source {
            kind: SourceKind::Placement,
            key: self.key.clone(),
        };
        let spec = placement::read(&source, &object["spec"])?;
        let written = object.to_string();
        if written.contains(needs_escape) {
            notes.push("it has control characters, which kubectl apply passes on only without --server-side".to_owned());
        }
        if written.len() > MAX_CLIENT_SIDE_BYTES {
            notes.push("it is so large that kubectl apply needs --server-side".to_owned());
        }
        let kinds = spec
            .template
            .ids
            .iter()
            .map(|id| PlacedKind::word_for(&id.kind));
        objects.push(object);
        Ok(Wrapped {
            objects,
            kinds: kinds.collect(),
            notes,
        })
    }

    /// No namespace has a dot, so these names are distinct, and none is a member's.
    fn secret_name(&self, namespace: &str, name: &str) -> String {
        format!("{}.{namespace}.{name}", self.key.name)
    }

    fn has_wrapped(&self, entry: &Value) -> bool {
        entry["name"] == self.secret_name(text(&entry["namespace"]), text(&entry["targetName"]))
    }

    fn hub_secret(&self, id: &ObjectId, manifest: &Value) -> Result<Value, Invalid> {
        let mut secret = pick(
            manifest,
            &[
                "apiVersion",
                "kind",
                "type",
                "data",
                "stringData",
                "immutable",
            ],
        );
        portable::fold_string_data(&mut secret);
        secret["metadata"] = pick(&manifest["metadata"], &["labels", "annotations"]);
        let metadata = &mut secret["metadata"];
        portable::drop_hub_marks(metadata);
        metadata["name"] = json!(self.secret_name(&id.key.namespace, &id.key.name));
        metadata["namespace"] = json!(self.key.namespace);
        metadata["labels"][keys::PLACEABLE] = json!("true");
        metadata["labels"][keys::PLACEMENT] = json!(self.key.name);
        // The cause of an error could quote a value.
        let object = Object::parse(&Feed::PlaceableSecrets, secret.clone())
            .map_err(|_| Invalid::new(id.to_string(), "its labels and annotations must be text"))?;
        if let Some(what) = secret::credential(&object) {
            let message = format!("it is {what}, and is never placed");
            return Err(Invalid::new(id.to_string(), message));
        }
        Ok(secret)
    }
}

/// The first thing that the hub's schema would refuse in a Placement's spec.
pub fn mistake_in(spec: &Value) -> Option<Invalid> {
    let resource = Feed::Placements.resource().best();
    let object = json!({
        "apiVersion": resource.api_version, "kind": resource.kind, "metadata": { "name": "any" }, "spec": spec,
    });
    let mistakes = lint::in_hub_object(&object)?;
    mistakes.into_iter().next().map(|it| it.invalid)
}

fn is_secret(id: &ObjectId) -> bool {
    id.kind.component() == Some(Component::Secret)
}

/// Says why, if an exported object is one that each member makes by itself.
fn made_by_cluster(id: &ObjectId, manifest: &Value, uids: &BTreeSet<&str>) -> Option<String> {
    if !portable::is_exported(manifest) {
        return None;
    }
    let metadata = &manifest["metadata"];
    let maker = items(&metadata["ownerReferences"])
        .iter()
        .find(|owner| owner["controller"] == true && uids.contains(text(&owner["uid"])));
    if let Some(owner) = maker {
        return Some(format!(
            "{} {} makes it",
            text(&owner["kind"]),
            text(&owner["name"])
        ));
    }
    let is_built_in = match (id.kind.to_string().as_str(), id.key.name.as_str()) {
        ("ConfigMap", "kube-root-ca.crt") | ("ServiceAccount", "default") => true,
        ("Service" | "Endpoints" | "EndpointSlice.discovery.k8s.io", "kubernetes") => {
            id.key.namespace == "default"
        }
        ("Endpoints", _) => metadata["labels"]["endpoints.kubernetes.io/managed-by"].is_string(),
        _ => false,
    };
    is_built_in.then(|| "every cluster makes its own".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrap(base: Value, manifests: &[Value]) -> Result<Wrapped, Invalid> {
        let mut parcel = Parcel::new("team", "shop", &base);
        for manifest in manifests {
            parcel.add(manifest.clone())?;
        }
        parcel.wrap()
    }

    fn everywhere() -> Value {
        json!({ "spec": { "clusterSelector": {} } })
    }

    fn core(kind: &str, metadata: Value) -> Value {
        json!({ "apiVersion": "v1", "kind": kind, "metadata": metadata })
    }

    #[test]
    fn a_secret_stays_a_secret_and_wrapping_again_changes_nothing() {
        let annotations = json!({ keys::LAST_APPLIED: "hunter2" });
        let mut secret = core(
            "Secret",
            json!({ "name": "db", "namespace": "shop", "annotations": annotations }),
        );
        secret["stringData"] = json!({ "password": "hunter2" });
        let first = wrap(everywhere(), std::slice::from_ref(&secret))
            .unwrap()
            .objects;
        assert_eq!(first[0]["metadata"]["name"], "shop.shop.db");
        assert_eq!(first[0]["data"]["password"], "aHVudGVyMg==");
        assert!(!json!(first).to_string().contains("hunter2"));
        let listed = json!([{ "name": "shop.shop.db", "namespace": "shop", "targetName": "db" }]);
        assert_eq!(
            first[1]["spec"],
            json!({ "clusterSelector": {}, "manifests": [], "secrets": listed })
        );
        assert_eq!(
            wrap(first[1].clone(), std::slice::from_ref(&secret))
                .unwrap()
                .objects,
            first
        );

        secret["metadata"]["labels"] = json!({ keys::MEMBER: "true" });
        let refusal = wrap(everywhere(), &[secret]).err().unwrap();
        assert!(refusal.message.contains("kubeconfig"), "{refusal}");
    }

    #[test]
    fn what_a_cluster_makes_by_itself_is_left_out_and_named() {
        let owners = json!([{ "kind": "Service", "name": "web", "uid": "1", "controller": true }]);
        let wrapped = wrap(
            everywhere(),
            &[
                core("Service", json!({ "name": "web", "uid": "1" })),
                core(
                    "Pod",
                    json!({ "name": "web-1", "uid": "2", "ownerReferences": owners }),
                ),
                core(
                    "ConfigMap",
                    json!({ "name": "kube-root-ca.crt", "uid": "3" }),
                ),
                core("ServiceAccount", json!({ "name": "default" })),
            ],
        )
        .unwrap();
        assert_eq!(Vec::from_iter(wrapped.kinds), ["Service", "ServiceAccount"]);
        assert_eq!(wrapped.notes.len(), 2);
    }
}
