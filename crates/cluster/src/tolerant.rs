//! An object that parses however deeply it nests.
//!
//! The API server allows far more nesting than the JSON parser does, and one object that fails would fail its whole
//! page, and so keep every other object of its kind from us.

use std::borrow::Cow;
use std::collections::BTreeMap;

use kube::Resource;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// Stands in for a field that cannot be parsed. Whoever reads the field finds it of the wrong type.
const TOO_DEEP: &str = "nested too deeply";

#[derive(Clone, Debug)]
pub(crate) struct Tolerant(pub DynamicObject);

impl<'de> Deserialize<'de> for Tolerant {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let whole = serde_json::from_str(raw.get());
        whole
            .or_else(|_| serde_json::from_value(salvage(&raw, "").unwrap_or_default()))
            .map(Self)
            .map_err(D::Error::custom)
    }
}

/// Keeps the fields that parse: those of the object, and of its metadata, spec and status.
fn salvage(raw: &RawValue, field: &str) -> Option<Value> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(raw.get()).ok()?;
    let keep = |(name, raw): (String, &RawValue)| {
        let is_section = field.is_empty() && ["metadata", "spec", "status"].contains(&name.as_str());
        let value = if is_section { salvage(raw, &name) } else { serde_json::from_str(raw.get()).ok() };
        (name, value.unwrap_or_else(|| TOO_DEEP.into()))
    };
    Some(fields.into_iter().filter(|(name, _)| field != "metadata" || name != "managedFields").map(keep).collect())
}

impl Resource for Tolerant {
    type DynamicType = ApiResource;
    type Scope = <DynamicObject as Resource>::Scope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.0.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0.metadata
    }
}
