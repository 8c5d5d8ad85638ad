//! The CRDs that the fleet needs. They accept every object that those of the controllers we replace
//! did.

use serde_json::{Value, json};

use crate::kinds::{Component, Feed};

/// For a hub: members, placed objects and GatewayDNS.
pub fn hub() -> Vec<Value> {
    let ready = |field: &str| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
    let status = ready("status");
    let reason = ready("reason");
    let readiness = [("Ready", status.as_str()), ("Reason", reason.as_str())];
    let string = json!({ "type": "string" });

    let control_plane = open(json!({ "clusterName": string }), &["clusterName"]);
    let eks = json!({ "accountId": string, "crossAccountRoleName": string, "region": string, "controlPlane": control_plane });
    let eks = open(
        eks,
        &[
            "accountId",
            "crossAccountRoleName",
            "region",
            "controlPlane",
        ],
    );
    let service = json!({ "type": "string", "pattern": "^[^/]+/[^/]+$", "description": "The gateway's Service, as NAMESPACE/NAME." });
    let gateway_dns = json!({ "type": "object", "properties": { "clusterSelector": selector(), "service": service, "resolutionType": string } });
    let mut crds = vec![
        crd(
            Feed::Eks,
            Some(eks),
            &[
                ("Region", ".spec.region"),
                ("Cluster", ".spec.controlPlane.clusterName"),
            ],
        ),
        crd(
            Feed::GatewayDns,
            Some(gateway_dns),
            &[&[("Service", ".spec.service")], &readiness[..]].concat(),
        ),
        crd(
            Feed::Reports,
            None,
            &[&[("Source", ".status.source")], &readiness[..]].concat(),
        ),
    ];
    let columns = [&[("Cluster", ".spec.cluster")], &readiness[..]].concat();
    crds.extend(
        Component::ALL
            .iter()
            .map(|kind| crd(Feed::Placed(*kind), Some(component(*kind)), &columns)),
    );
    crds
}

/// For a member that lacks those of Multi-Cluster Services.
pub fn member() -> Vec<Value> {
    let export = json!({ "type": "object", "properties": { "exportedLabels": strings(), "exportedAnnotations": strings() } });
    let import = open(
        json!({ "type": { "type": "string", "enum": ["ClusterSetIP", "Headless"] } }),
        &["type"],
    );
    vec![
        crd(Feed::Exports, Some(export), &[]),
        crd(
            Feed::Imports,
            Some(import),
            &[("Type", ".spec.type"), ("IP", ".spec.ips")],
        ),
    ]
}

/// The payload is left open, since only the member knows what its version of the kind may hold.
fn component(kind: Component) -> Value {
    let name = |description: &str| json!({ "type": "string", "minLength": 1, "maxLength": 253, "description": description });
    let mut properties = json!({
        "cluster": name("The member of this namespace that gets the copy."),
        "clusterSelector": selector(),
        "name": name("The name of the copy."),
        "namespace": { "type": "string", "description": "The namespace of the copy, if its kind has one." },
    });
    if matches!(kind, Component::Secret | Component::ConfigMap) {
        properties["data"] = strings();
        properties[if kind == Component::Secret {
            "stringData"
        } else {
            "binaryData"
        }] = strings();
    }
    let mut spec = open(
        properties,
        if kind.is_namespaced() {
            &["name", "namespace"]
        } else {
            &["name"]
        },
    );
    spec["x-kubernetes-validations"] = json!([{ "rule": "has(self.cluster) != has(self.clusterSelector)", "message": "set either cluster or clusterSelector" }]);
    spec
}

/// A kind with no spec is all status, and needs no subresource for it.
fn crd(feed: Feed, spec: Option<Value>, columns: &[(&str, &str)]) -> Value {
    let resource = feed.resource();
    let columns = columns
        .iter()
        .map(|(name, path)| json!({ "name": name, "type": "string", "jsonPath": path }));
    let age = json!({ "name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp" });
    let columns: Value = columns.chain([age]).collect();
    let status = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
    let required = matches!(feed, Feed::Placed(_) | Feed::Eks).then_some(["spec"]);
    let schema = json!({ "type": "object", "required": required, "properties": { "spec": spec, "status": status } });
    let versions = resource.versions.iter().enumerate().map(|(at, name)| {
        json!({
            "name": name, "served": true, "storage": at == 0, "additionalPrinterColumns": columns,
            "subresources": spec.as_ref().map(|_| json!({ "status": {} })), "schema": { "openAPIV3Schema": schema },
        })
    });
    crate::object::without_nulls(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{}.{}", resource.plural, resource.group) },
        "spec": {
            "group": resource.group,
            "scope": "Namespaced",
            "names": { "kind": resource.kind, "plural": resource.plural, "categories": ["fleet"] },
            "versions": versions.collect::<Value>(),
        },
    }))
}

fn open(properties: Value, required: &[&str]) -> Value {
    json!({ "type": "object", "properties": properties, "required": required, "x-kubernetes-preserve-unknown-fields": true })
}

fn strings() -> Value {
    json!({ "type": "object", "additionalProperties": { "type": "string" } })
}

fn selector() -> Value {
    let requirement = json!({
        "type": "object",
        "required": ["key", "operator"],
        "properties": {
            "key": { "type": "string" },
            "operator": { "type": "string", "enum": ["In", "NotIn", "Exists", "DoesNotExist"] },
            "values": { "type": "array", "items": { "type": "string" } },
        },
    });
    json!({
        "type": "object",
        "description": "Selects members of this namespace by their labels. An empty selector selects all.",
        "properties": { "matchLabels": strings(), "matchExpressions": { "type": "array", "items": requirement } },
    })
}
