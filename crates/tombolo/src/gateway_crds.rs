//! The gateway's own CRDs, derived from the types that read them.

use kube::core::schema::StructuralSchemaRewriter;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};
use tombolo_api::Kind;
use tombolo_api::peers::{FleetService, Peer};
use tombolo_api::traffic_policy::TrafficPolicy;

pub fn all() -> Vec<Value> {
    vec![traffic_policy(), peer(), fleet_service()]
}

fn traffic_policy() -> Value {
    let condition = |name| {
        column(
            name,
            &condition_path(".status.ancestors[0]", name, "status"),
        )
    };
    let mut crd = crd::<TrafficPolicy>(
        Kind::TrafficPolicy,
        "How it stands with each Gateway or IngressClass, as Gateway API's PolicyStatus has it.",
        vec![
            column("Target", ".spec.targetRefs[0].name"),
            condition("Accepted"),
            condition("Programmed"),
        ],
    );
    crd["metadata"]["labels"] = json!({ "gateway.networking.k8s.io/policy": "Inherited" });
    crd["spec"]["names"]["categories"] = json!(["gateway-api"]);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["required"] = json!(["spec"]);
    crd
}

fn peer() -> Value {
    let condition = |name| column(name, &condition_path(".status", name, "status"));
    crd::<Peer>(
        Kind::Peer,
        "The conditions Accepted and Reachable, and on this cluster's own Peer, Drained.",
        vec![
            column("Address", ".spec.addresses[0]"),
            condition("Reachable"),
            condition("Drained"),
        ],
    )
}

fn fleet_service() -> Value {
    let condition = |name| column(name, &condition_path(".status", name, "status"));
    crd::<FleetService>(
        Kind::FleetService,
        "Conditions, and how each cluster fares with the Service and with the names that lead to it.",
        vec![
            condition("Accepted"),
            condition("Serving"),
            column("Reason", &condition_path(".status", "Serving", "reason")),
        ],
    )
}

fn column(name: &str, path: &str) -> Value {
    json!({ "name": name, "type": "string", "jsonPath": path })
}

fn condition_path(holder: &str, condition: &str, field: &str) -> String {
    format!("{holder}.conditions[?(@.type==\"{condition}\")].{field}")
}

fn crd<Spec: JsonSchema>(kind: Kind, about_status: &str, mut columns: Vec<Value>) -> Value {
    columns
        .push(json!({ "name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp" }));
    let status = json!({
        "description": about_status,
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{}.{}", kind.plural(), kind.group()) },
        "spec": {
            "group": kind.group(),
            "scope": if kind.is_namespaced() { "Namespaced" } else { "Cluster" },
            "names": {
                "kind": kind.name(),
                "plural": kind.plural(),
                "singular": kind.name().to_lowercase(),
            },
            "versions": [{
                "name": kind.versions()[0],
                "served": true,
                "storage": true,
                "subresources": { "status": {} },
                "additionalPrinterColumns": columns,
                "schema": { "openAPIV3Schema": {
                    "type": "object",
                    "properties": { "spec": schema_of::<Spec>(), "status": status },
                }},
            }],
        },
    })
}

fn schema_of<T: JsonSchema>() -> Value {
    // With these the API server would store nulls, and warn of formats that it does not know.
    let drop_inferred = |schema: &mut Schema| {
        for keyword in ["nullable", "format", "title"] {
            schema.remove(keyword);
        }
        if let Some(Value::Array(values)) = schema.get_mut("enum") {
            values.retain(|it| !it.is_null());
        }
    };
    let mut settings = SchemaSettings::openapi3()
        .with_transform(StructuralSchemaRewriter)
        .with_transform(RecursiveTransform(drop_inferred));
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    settings
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}
