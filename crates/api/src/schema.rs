//! What the schemas of our CRDs share. They are derived from the types that read the objects.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

// An object with any fields. It has no doc comment, which would describe each field of this type.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(transform = keep_unknown_fields)]
pub struct AnyObject {}

/// A transform for a struct: the API server stores the fields that the struct lacks too.
pub fn keep_unknown_fields(schema: &mut Schema) {
    schema.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
}

/// Removes, at any depth, what schemars infers from Rust beyond a field's type.
///
/// With it the API server would store nulls, write our defaults into users' objects, and refuse
/// numbers that the CRDs of the controllers we replace accept.
pub fn drop_inferred(schema: &mut JSONSchemaProps) {
    schema.title = None;
    schema.nullable = None;
    schema.default = None;
    schema.format = None;
    schema.minimum = None;
    schema.maximum = None;
    for (_, field) in schema.properties.iter_mut().flatten() {
        drop_inferred(field);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        drop_inferred(item);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(value)) = &mut schema.additional_properties {
        drop_inferred(value);
    }
}
