//! Describes the fields of CRDs and of other JSON schemas.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::interface::LIMITS;
use super::json::{fields, items};
use super::{Interface, documents};

/// What gives a field its meaning, beside [`LIMITS`].
const MEANING: [&str; 7] = [
    "default",
    "enum",
    "nullable",
    "type",
    "x-kubernetes-embedded-resource",
    "x-kubernetes-int-or-string",
    "x-kubernetes-preserve-unknown-fields",
];

/// Describes the CRDs of a YAML stream: their names, versions, columns and fields.
pub fn crds(text: &str) -> Result<Interface> {
    let mut interface = Interface::default();
    for crd in documents(text)? {
        let spec = &crd["spec"];
        let scope = crd["metadata"]["name"].as_str().context("no name")?;
        interface.add(scope, "names", spec["names"].clone());
        interface.add(scope, "scope", spec["scope"].clone());
        for version in items(&spec["versions"]) {
            let name = version["name"].as_str().context("no version")?;
            let mut entry = json!({ "served": version["served"] });
            for (subresource, settings) in fields(&version["subresources"]) {
                entry["subresources"][subresource] = settings.clone();
            }
            for column in items(&version["additionalPrinterColumns"]) {
                let heading = column["name"].as_str().context("no heading")?;
                entry["columns"][heading] = column["jsonPath"].clone();
            }
            interface.add(scope, &format!("version {name}"), entry);
            let schema = &version["schema"]["openAPIV3Schema"];
            for (path, entry) in describe_fields(name, schema, schema)? {
                interface.add(scope, &path, entry);
            }
        }
    }
    Ok(interface)
}

/// Describes a field and all below it, by path. References are looked up in `root`.
pub fn describe_fields(
    path: &str,
    schema: &Value,
    root: &Value,
) -> Result<BTreeMap<String, Value>> {
    let mut found = BTreeMap::new();
    visit(path, schema, root, &mut found)?;
    Ok(found)
}

fn visit(
    path: &str,
    schema: &Value,
    root: &Value,
    found: &mut BTreeMap<String, Value>,
) -> Result<()> {
    let entry = found.entry(path.to_owned()).or_insert_with(|| json!({}));
    for (keyword, value) in fields(schema) {
        let is_kept = MEANING.contains(&keyword.as_str()) || LIMITS.contains(&keyword.as_str());
        // Every integer of an API server has this format.
        if is_kept && !(keyword == "format" && value == "int64") {
            entry[keyword] = value.clone();
        }
    }
    for keyword in ["enum", "required"] {
        if let Some(Value::Array(set)) = entry.get_mut(keyword) {
            set.sort_by_key(Value::to_string);
        }
    }
    if let Some(reference) = schema["$ref"].as_str() {
        let target = root.pointer(reference.trim_start_matches('#'));
        visit(path, target.context("a broken reference")?, root, found)?;
    }
    for part in items(&schema["allOf"]) {
        visit(path, part, root, found)?;
    }
    for (name, field) in fields(&schema["properties"]) {
        visit(&format!("{path}.{name}"), field, root, found)?;
    }
    for (keyword, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[keyword].is_object() {
            visit(&format!("{path}{suffix}"), &schema[keyword], root, found)?;
        }
    }
    Ok(())
}
