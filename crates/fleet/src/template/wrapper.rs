//! Turns an object of `components.eks.amazonaws.com` into a template of one manifest.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::portable::{self, each, take};
use super::{Content, Invalid, Item, Members, ObjectId, Source, Spec, Template};
use super::{hostnames_of, repeats};
use crate::keys;
use crate::kinds::Component;
use crate::object::{Object, fields, items, pick, text, without_nulls};
use crate::spec::{self, PlacedSpec};

pub(super) fn read(source: &Source, kind: Component, object: &Object) -> Result<Spec, Invalid> {
    let spec: PlacedSpec = spec::read(object);
    let id = ObjectId::new(kind.into(), &spec.namespace, &spec.name);
    if !id.is_valid() {
        let message = "spec.name and spec.namespace must be valid names";
        return Err(Invalid::new("spec", message));
    }
    let members = match spec.cluster {
        Some(name) => Members::Named(name.into()),
        None => Members::Selected(spec.cluster_selector.parse()?),
    };
    let manifest = source.mark(manifest(kind, object));
    let revision = format!("{:x} {}", manifest.digest, id.key).into();
    let hostnames = hostnames_of(&id, &manifest.content).into_iter().collect();
    let item = Item {
        id,
        field: String::new(),
        content: Content::Fixed(Arc::new(manifest)),
    };
    Ok(Spec {
        template: Arc::new(Template::new(revision, vec![item], hostnames, Vec::new())),
        members,
        stages: Vec::new(),
    })
}

/// Holds only what the user wrote, so that every other field stays with whoever sets it.
fn manifest(kind: Component, object: &Object) -> Value {
    let mut spec = payload(kind, object);
    let mut metadata = json!({ "labels": object.labels, "annotations": object.annotations });
    let mut manifest = match kind {
        Component::ConfigMap => pick(&spec, &["data", "binaryData", "immutable"]),
        Component::Secret => {
            let mut secret = pick(&spec, &["data", "stringData", "type", "immutable"]);
            portable::fold_string_data(&mut secret);
            secret
        }
        Component::ServiceAccount => {
            for field in ["labels", "annotations"] {
                let own = spec.get_mut("metadata").map(|own| take_map(own, field));
                own.into_iter()
                    .flatten()
                    .for_each(|(key, value)| metadata[field][key] = value);
            }
            if items(&spec["secrets"]).is_empty() {
                take(&mut spec, "secrets");
            }
            pick(
                &spec,
                &[
                    "secrets",
                    "imagePullSecrets",
                    "automountServiceAccountToken",
                ],
            )
        }
        Component::ClusterRole if spec["aggregationRule"].is_object() => {
            pick(&spec, &["aggregationRule"])
        }
        Component::ClusterRole => pick(&spec, &["rules"]),
        Component::ClusterRoleBinding => pick(&spec, &["roleRef", "subjects"]),
        // Its only field is the list of finalizers, which the member keeps.
        Component::Namespace => json!({}),
        _ => json!({ "spec": spec }),
    };
    for key in [keys::ADOPT, keys::ORPHAN, keys::ALLOW_DELETE] {
        take(&mut metadata["annotations"], key);
    }
    portable::drop_hub_marks(&mut metadata);
    manifest["metadata"] = metadata;
    manifest
}

/// The hub object's spec, without the fields that say where it goes, in today's form.
fn payload(kind: Component, object: &Object) -> Value {
    let mut spec = without_nulls(fields(object.spec()).into());
    for field in ["cluster", "clusterSelector", "name", "namespace"] {
        take(&mut spec, field);
    }
    match kind {
        Component::Ingress => upgrade_ingress(&mut spec),
        Component::CustomResourceDefinition => upgrade_crd(&mut spec),
        Component::Service => portable::drop_allocated(&mut spec),
        Component::Deployment | Component::StatefulSet | Component::DaemonSet => {
            spec.pointer_mut("/template/spec").map(repeats::drop_from);
        }
        _ => {}
    }
    spec
}

fn upgrade_ingress(spec: &mut Value) {
    fn upgrade_backend(backend: &mut Value) {
        let Some(name) = take(backend, "serviceName") else {
            return;
        };
        let port = take(backend, "servicePort").unwrap_or_default();
        let number = port.as_u64().or_else(|| text(&port).parse().ok());
        let port = number.map_or_else(
            || json!({ "name": port }),
            |number| json!({ "number": number }),
        );
        backend["service"] = json!({ "name": name, "port": port });
    }
    if let Some(backend) = take(spec, "backend") {
        default(spec, "defaultBackend", backend);
    }
    spec.get_mut("defaultBackend").map(upgrade_backend);
    for path in each(spec, "/rules").flat_map(|rule| each(rule, "/http/paths")) {
        default(path, "pathType", json!("ImplementationSpecific"));
        path.get_mut("backend").map(upgrade_backend);
    }
}

fn upgrade_crd(spec: &mut Value) {
    let version = take(spec, "version");
    let shared = [
        ("schema", "validation"),
        ("subresources", "subresources"),
        ("additionalPrinterColumns", "additionalPrinterColumns"),
    ]
    .map(|(new, old)| (new, take(spec, old)));
    let is_old = version.is_some() || shared.iter().any(|(_, value)| value.is_some());
    let prunes =
        take(spec, "preserveUnknownFields").map_or(!is_old, |preserves| preserves == false);
    if let Some(name) = version.filter(|_| items(&spec["versions"]).is_empty()) {
        spec["versions"] = json!([{ "name": name, "served": true, "storage": true }]);
    }
    default(spec, "scope", json!("Namespaced"));
    for version in each(spec, "/versions") {
        for (field, value) in &shared {
            value
                .iter()
                .for_each(|value| default(version, field, value.clone()));
        }
        default(
            version,
            "schema",
            json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } }),
        );
        if let Some(schema) = version
            .pointer_mut("/schema/openAPIV3Schema")
            .filter(|_| !prunes)
        {
            default(schema, "type", json!("object"));
            keep_unknown_fields(schema);
        }
        for column in each(version, "/additionalPrinterColumns") {
            take(column, "JSONPath")
                .into_iter()
                .for_each(|path| default(column, "jsonPath", path));
        }
    }
    if let Some(conversion) = spec.get_mut("conversion")
        && let Some(client) = take(conversion, "webhookClientConfig")
    {
        let versions =
            take(conversion, "conversionReviewVersions").unwrap_or_else(|| json!(["v1beta1"]));
        conversion["webhook"] =
            json!({ "clientConfig": client, "conversionReviewVersions": versions });
    }
}

/// An old CRD pruned nothing, while a new one prunes at every level that does not say otherwise.
fn keep_unknown_fields(schema: &mut Value) {
    if schema["type"] == "object" && schema.get("additionalProperties").is_none() {
        default(schema, "x-kubernetes-preserve-unknown-fields", json!(true));
    }
    let properties = schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten();
    properties
        .filter(|(name, _)| *name != "metadata")
        .for_each(|(_, property)| keep_unknown_fields(property));
    schema.get_mut("items").map(keep_unknown_fields);
}

fn take_map(value: &mut Value, field: &str) -> Map<String, Value> {
    if let Some(Value::Object(map)) = take(value, field) {
        map
    } else {
        Map::new()
    }
}

fn default(value: &mut Value, field: &str, fallback: Value) {
    value
        .as_object_mut()
        .map(|map| map.entry(field).or_insert(fallback));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(kind: Component, spec: Value, expected: Value) {
        let mut manifest = manifest(
            kind,
            &Object {
                body: json!({ "spec": spec }),
                ..Object::default()
            },
        );
        take(&mut manifest, "metadata");
        assert_eq!(manifest, expected);
    }

    #[test]
    fn old_forms_become_todays() {
        let old = |port: Value| json!({ "serviceName": "web", "servicePort": port });
        let new = |port: Value| json!({ "service": { "name": "web", "port": port } });
        let path = json!({ "pathType": "ImplementationSpecific", "backend": new(json!({ "number": 80 })) });
        check(
            Component::Ingress,
            json!({ "cluster": "a", "backend": old(json!("http")), "rules": [{ "http": { "paths": [{ "backend": old(json!(80)) }] } }] }),
            json!({ "spec": { "defaultBackend": new(json!({ "name": "http" })), "rules": [{ "http": { "paths": [path] } }] } }),
        );
        let schema = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
        let version = json!({ "name": "v1", "served": true, "storage": true, "schema": schema, "additionalPrinterColumns": [{ "jsonPath": ".a" }] });
        check(
            Component::CustomResourceDefinition,
            json!({ "version": "v1", "additionalPrinterColumns": [{ "JSONPath": ".a" }] }),
            json!({ "spec": { "scope": "Namespaced", "versions": [version] } }),
        );
    }

    #[test]
    fn what_a_member_decides_is_left_to_it() {
        let ports = json!([{ "port": 80, "nodePort": 30080 }]);
        check(
            Component::Service,
            json!({ "clusterIP": "10.0.0.1", "ports": ports }),
            json!({ "spec": { "ports": [{ "port": 80 }] } }),
        );
        check(
            Component::Service,
            json!({ "ports": ports }),
            json!({ "spec": { "ports": ports } }),
        );
        check(
            Component::Secret,
            json!({ "stringData": { "a": "b" } }),
            json!({ "data": { "a": "Yg==" } }),
        );
        check(
            Component::ClusterRole,
            json!({ "rules": [], "aggregationRule": {} }),
            json!({ "aggregationRule": {} }),
        );
        check(
            Component::ServiceAccount,
            json!({ "secrets": [] }),
            json!({}),
        );
    }
}
