//! An object that parses however deeply it nests, and that stays text until its turn comes.
//!
//! The API server allows far more nesting than the JSON parser does, and one object that fails
//! would fail its whole page, and so keep every other object of its kind from us. And a page of
//! trees takes ten times the memory of its text.

use std::borrow::Cow;
use std::collections::BTreeMap;

use kube::Resource;
use kube::api::{ApiResource, DynamicObject, ObjectMeta, TypeMeta};
use serde::de::value::MapDeserializer;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// Stands in for a field that cannot be parsed. Whoever reads the field finds it of the wrong type.
const TOO_DEEP: &str = "nested too deeply";

#[derive(Clone, Debug)]
pub(crate) struct Tolerant {
    /// Without `managedFields`, which are often most of an object.
    metadata: ObjectMeta,
    managed_fields: Option<Box<RawValue>>,
    others: BTreeMap<String, Box<RawValue>>,
}

impl Tolerant {
    pub fn into_object(self, with_managed_fields: bool) -> DynamicObject {
        let Self {
            mut metadata,
            managed_fields,
            mut others,
        } = self;
        metadata.managed_fields = managed_fields
            .filter(|_| with_managed_fields)
            .and_then(|raw| parse(&raw));
        let [api_version, kind] = ["apiVersion", "kind"].map(|name| parse(&others.remove(name)?));
        let field = |(name, raw): (String, Box<RawValue>)| {
            let is_section = ["spec", "status"].contains(&name.as_str());
            let value = parse(&raw).or_else(|| is_section.then(|| salvage(&raw))?);
            (name, value.unwrap_or_else(|| TOO_DEEP.into()))
        };
        DynamicObject {
            types: api_version
                .zip(kind)
                .map(|(api_version, kind)| TypeMeta { api_version, kind }),
            metadata,
            data: others.into_iter().map(field).collect(),
        }
    }
}

impl<'de> Deserialize<'de> for Tolerant {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut others = BTreeMap::<String, Box<RawValue>>::deserialize(deserializer)?;
        let raw = others
            .remove("metadata")
            .ok_or_else(|| D::Error::missing_field("metadata"))?;
        let mut fields: BTreeMap<String, &RawValue> =
            serde_json::from_str(raw.get()).map_err(D::Error::custom)?;
        let managed_fields = fields.remove("managedFields").map(RawValue::to_owned);
        let metadata = ObjectMeta::deserialize(MapDeserializer::new(fields.into_iter()))
            .map_err(D::Error::custom)?;
        Ok(Self {
            metadata,
            managed_fields,
            others,
        })
    }
}

fn parse<T: DeserializeOwned>(raw: &RawValue) -> Option<T> {
    serde_json::from_str(raw.get()).ok()
}

/// Keeps those fields of a map that parse.
fn salvage(raw: &RawValue) -> Option<Value> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(raw.get()).ok()?;
    Some(
        fields
            .into_iter()
            .map(|(name, raw)| (name, parse(raw).unwrap_or_else(|| Value::from(TOO_DEEP))))
            .collect(),
    )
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
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_field_that_nests_too_deeply_is_lost() {
        let metadata =
            json!({ "name": "a", "labels": { "b": "c" }, "managedFields": [{ "manager": "d" }] });
        let mut object = json!({ "apiVersion": "v1", "kind": "A", "metadata": metadata, "spec": { "a": 1, "b": "DEEP" } });
        let text = object
            .to_string()
            .replace(r#""DEEP""#, &("[".repeat(5000) + &"]".repeat(5000)));
        let tolerant: Tolerant = serde_json::from_str(&text).unwrap();
        object["spec"]["b"] = TOO_DEEP.into();
        assert_eq!(json!(tolerant.clone().into_object(true)), object);
        assert_eq!(tolerant.into_object(false).metadata.managed_fields, None);
    }
}
