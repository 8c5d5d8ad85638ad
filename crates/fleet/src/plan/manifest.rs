//! Turns a hub object into the manifest of its copy.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use crate::keys;
use crate::kinds::Component;
use crate::object::{Object, fields, items, pick, text, without_nulls};

/// Holds only what the user wrote, so that every other field stays with whoever sets it.
pub(super) fn of(kind: Component, object: &Object) -> Value {
    let mut spec = payload(kind, object);
    let mut metadata = json!({ "labels": object.labels, "annotations": object.annotations });
    let mut manifest = match kind {
        Component::ConfigMap => pick(&spec, &["data", "binaryData", "immutable"]),
        Component::Secret => {
            // A key that is dropped from `stringData` would stay in `data` for ever.
            let mut secret = pick(&spec, &["data", "type", "immutable"]);
            for (key, value) in take_map(&mut spec, "stringData") {
                // Data of the wrong type is left for the member to refuse.
                if secret["data"].is_object() || secret["data"].is_null() {
                    secret["data"][key] = json!(BASE64_STANDARD.encode(text(&value)));
                }
            }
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
    for key in [
        keys::PLACED_ON,
        keys::ADOPT,
        keys::ORPHAN,
        keys::ALLOW_DELETE,
        keys::LEAVING_SINCE,
        keys::LAST_APPLIED,
    ] {
        take(&mut metadata["annotations"], key);
    }
    // With these, a member's own GitOps tool or kubectl would take the copy for one of its own, and
    // prune it.
    take(
        &mut metadata["annotations"],
        "argocd.argoproj.io/tracking-id",
    );
    take(&mut metadata["labels"], "applyset.kubernetes.io/part-of");
    manifest["metadata"] = metadata;
    manifest
}

/// The hub object's spec, without the fields that say where it goes, in today's form.
pub(super) fn payload(kind: Component, object: &Object) -> Value {
    let mut spec = without_nulls(fields(object.spec()).into());
    for field in ["cluster", "clusterSelector", "name", "namespace"] {
        take(&mut spec, field);
    }
    match kind {
        Component::Ingress => upgrade_ingress(&mut spec),
        Component::CustomResourceDefinition => upgrade_crd(&mut spec),
        Component::Service => drop_allocated(&mut spec),
        Component::Deployment => drop_repeats(&mut spec),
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

/// A cluster IP on the hub shows that one member's choices were written back, and those suit no
/// other member.
fn drop_allocated(spec: &mut Value) {
    if matches!(text(&spec["clusterIP"]), "" | "None") {
        return;
    }
    for field in ["clusterIP", "clusterIPs", "healthCheckNodePort"] {
        take(spec, field);
    }
    each(spec, "/ports").for_each(|port| _ = take(port, "nodePort"));
}

/// A Pod may repeat a variable or a pull Secret, but server-side apply refuses that.
fn drop_repeats(spec: &mut Value) {
    for containers in ["/template/spec/containers", "/template/spec/initContainers"] {
        for container in each(spec, containers) {
            keep_last_of_each_name(container, "/env");
        }
    }
    keep_last_of_each_name(spec, "/template/spec/imagePullSecrets");
}

/// A variable stays if another refers to it before it is set again, since dropping it would change that one.
fn keep_last_of_each_name(parent: &mut Value, pointer: &str) {
    let Some(Value::Array(list)) = parent.pointer_mut(pointer) else {
        return;
    };
    // The names that are set again, with nothing referring to them until then.
    let mut overridden = BTreeSet::new();
    let mut kept = Vec::new();
    for item in std::mem::take(list).into_iter().rev() {
        if !overridden.insert(text(&item["name"]).to_owned()) {
            continue;
        }
        for reference in text(&item["value"]).split("$(").skip(1) {
            overridden.remove(reference.split(')').next().unwrap_or_default());
        }
        kept.push(item);
    }
    list.extend(kept.into_iter().rev());
}

pub(super) fn take(value: &mut Value, field: &str) -> Option<Value> {
    value.as_object_mut()?.remove(field)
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

fn each<'v>(value: &'v mut Value, pointer: &str) -> impl Iterator<Item = &'v mut Value> + use<'v> {
    value
        .pointer_mut(pointer)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(kind: Component, spec: Value, expected: Value) {
        let mut manifest = of(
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

    #[test]
    fn a_repeated_variable_goes_unless_its_value_is_used() {
        let env = |pairs: &[(&str, &str)]| json!({ "env": Vec::from_iter(pairs.iter().map(|(name, value)| json!({ "name": name, "value": value }))) });
        let mut container = env(&[
            ("A", "1"),
            ("B", "1"),
            ("C", "$(B)"),
            ("A", "2"),
            ("B", "2"),
            ("D", "$(A)"),
        ]);
        keep_last_of_each_name(&mut container, "/env");
        assert_eq!(
            container,
            env(&[
                ("B", "1"),
                ("C", "$(B)"),
                ("A", "2"),
                ("B", "2"),
                ("D", "$(A)")
            ])
        );
    }
}
