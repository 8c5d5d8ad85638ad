//! The CRD of TrafficPolicy, derived from the types that read it.

use kube::core::schema::StructuralSchemaRewriter;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};
use tombolo_api::Kind;
use tombolo_api::traffic_policy::TrafficPolicy;

pub fn all() -> Vec<Value> {
    let kind = Kind::TrafficPolicy;
    let condition = |name: &str| {
        let path = format!(".status.ancestors[0].conditions[?(@.type==\"{name}\")].status");
        json!({ "name": name, "type": "string", "jsonPath": path })
    };
    let status = json!({
        "description": "How it stands with each Gateway or IngressClass, as Gateway API's PolicyStatus has it.",
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
    });
    vec![json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{}.{}", kind.plural(), kind.group()),
            "labels": { "gateway.networking.k8s.io/policy": "Inherited" },
        },
        "spec": {
            "group": kind.group(),
            "scope": "Namespaced",
            "names": {
                "kind": kind.name(),
                "plural": kind.plural(),
                "singular": kind.name().to_lowercase(),
                "categories": ["gateway-api"],
            },
            "versions": [{
                "name": kind.versions()[0],
                "served": true,
                "storage": true,
                "subresources": { "status": {} },
                "additionalPrinterColumns": [
                    { "name": "Target", "type": "string", "jsonPath": ".spec.targetRefs[0].name" },
                    condition("Accepted"),
                    condition("Programmed"),
                    { "name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp" },
                ],
                "schema": { "openAPIV3Schema": {
                    "type": "object",
                    "required": ["spec"],
                    "properties": { "spec": schema_of::<TrafficPolicy>(), "status": status },
                }},
            }],
        },
    })]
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
