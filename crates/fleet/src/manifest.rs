//! What we apply to an object.

use kube::api::{ApiResource, Patch};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tombolo_api::Str;
use tombolo_api::syntax::digest;

use crate::keys;
use crate::object::{digest_of, fields, without_nulls};

/// It may hold secrets, so it never prints.
pub(crate) struct Manifest {
    /// All but the object's kind, version, namespace and name.
    pub content: Value,
    /// Of the content, to compare with `Object::our_fields`.
    pub digest: u64,
    /// `None` if it suits the version in which the object is read.
    pub api_version: Option<Str>,
}

impl Manifest {
    /// Adds our marks. `fleet` is the hub's namespace, for an object that needs our label.
    pub fn new(content: Value, owner: &str, fleet: Option<&Str>) -> Self {
        let mut content = without_nulls(content);
        let mut metadata = fields(&content["metadata"]);
        let mut mark = |field: &str, key: &str, value: &str| {
            let marks = metadata.entry(field).or_insert(Value::Null);
            let mut all = fields(marks);
            all.insert(key.to_owned(), json!(value));
            *marks = all.into();
        };
        mark("annotations", keys::OWNER, owner);
        if let Some(namespace) = fleet {
            mark("labels", keys::FLEET, namespace);
        }
        content["metadata"] = metadata.into();
        Self::unmarked(content)
    }

    pub fn unmarked(content: Value) -> Self {
        Self {
            digest: digest_of(&content),
            content,
            api_version: None,
        }
    }

    pub fn at(self, api_version: &str) -> Self {
        Self {
            api_version: Some(api_version.into()),
            ..self
        }
    }

    pub fn edited(&self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut content = self.content.clone();
        edit(&mut content);
        Self {
            api_version: self.api_version.clone(),
            ..Self::unmarked(content)
        }
    }

    /// Tells it from any other, also from the same content in another version.
    pub fn fingerprint(&self) -> u64 {
        self.digest
            ^ self
                .api_version
                .as_ref()
                .map_or(0, |it| digest(it.as_bytes()))
    }

    /// What to send to a cluster that serves the kind as `served`, and the version to send it to.
    pub fn patch(
        &self,
        served: &ApiResource,
        name: &str,
        version: Option<&str>,
    ) -> (ApiResource, Patch<Box<RawValue>>) {
        let mut resource = served.clone();
        if let Some(api_version) = &self.api_version {
            resource.api_version = api_version.to_string();
            resource.version = api_version
                .rsplit('/')
                .next()
                .unwrap_or_default()
                .to_owned();
        }
        let mut body = self.content.clone();
        body["apiVersion"] = json!(resource.api_version);
        body["kind"] = json!(resource.kind);
        body["metadata"]["name"] = json!(name);
        if let Some(version) = version {
            body["metadata"]["resourceVersion"] = json!(version);
        }
        (resource, Patch::Apply(as_yaml(&body)))
    }

    pub fn is_set(&self, annotation: &str) -> bool {
        self.content["metadata"]["annotations"][annotation] == "true"
    }
}

/// An API server reads an apply as YAML, which refuses or alters some characters that JSON leaves bare.
pub(crate) fn needs_escape(c: char) -> bool {
    matches!(
        c,
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
    )
}

/// JSON that means the same when it is read as YAML.
fn as_yaml(value: &Value) -> Box<RawValue> {
    let mut text = String::new();
    for c in value.to_string().chars() {
        if needs_escape(c) {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    RawValue::from_string(text).expect("those characters stand only in strings")
}

impl PartialEq for Manifest {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint() == other.fingerprint()
    }
}
