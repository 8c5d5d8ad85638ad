//! What a program offers, and the rule for how that may change.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::json::{fields, missing};

/// The properties of an entry that refuse some input. Each may go, but not come or change.
pub(super) const LIMITS: [&str; 20] = [
    "anyOf",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
    "not",
    "oneOf",
    "pattern",
    "required",
    "uniqueItems",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-validations",
];
/// Joins the scopes that share a section of a record.
const SEPARATOR: &str = ", ";

/// Entries by scope and name: the flags of each command, or the fields of each kind.
#[derive(Default, PartialEq)]
pub struct Interface(BTreeMap<(String, String), Value>);

impl Interface {
    pub fn add(&mut self, scope: &str, name: &str, entry: Value) {
        assert!(!scope.contains(SEPARATOR), "{scope:?} reads as two scopes");
        self.0.insert((scope.to_owned(), name.to_owned()), entry);
    }

    /// Says which of these entries `today` has lost, changed or narrowed.
    pub(super) fn broken_by(&self, today: &Self) -> Vec<String> {
        let mut broken = Vec::new();
        for (key @ (scope, name), recorded) in &self.0 {
            let path = format!("{scope}: {name}");
            match today.0.get(key) {
                Some(now) => broken.extend(compare(&path, recorded, now)),
                None => broken.push(format!("{path} is gone")),
            }
        }
        broken
    }

    /// An entry that several scopes have alike is listed once, in a section that names them all.
    pub(super) fn to_json(&self) -> Value {
        let mut shared = BTreeMap::<_, (Vec<&str>, &Value)>::new();
        for ((scope, name), entry) in &self.0 {
            let slot = shared.entry((name, entry.to_string()));
            let (scopes, _) = slot.or_insert((Vec::new(), entry));
            scopes.push(scope);
        }
        let mut sections = json!({});
        for ((name, _), (scopes, entry)) in shared {
            sections[scopes.join(SEPARATOR)][name] = entry.clone();
        }
        sections
    }

    pub(super) fn from_json(sections: &Value) -> Result<Self> {
        let mut interface = Self::default();
        for (scopes, entries) in fields(sections) {
            for scope in scopes.split(SEPARATOR) {
                for (name, entry) in fields(entries) {
                    interface.add(scope, name, entry.clone());
                }
            }
        }
        ensure!(!interface.0.is_empty(), "the record is empty");
        Ok(interface)
    }
}

fn compare(path: &str, recorded: &Value, today: &Value) -> Vec<String> {
    let mut promised = recorded.clone();
    if let Some(properties) = promised.as_object_mut() {
        properties.retain(|name, _| !LIMITS.contains(&name.as_str()) && name != "default");
    }
    let mut broken = missing(path, &promised, today);
    // A longer default list is no addition: it changes what happens to those who set nothing.
    if recorded["default"] != today["default"] {
        broken.push(format!(
            "{path} has the default {}; it had {}",
            today["default"], recorded["default"]
        ));
    }
    for (name, now) in fields(today) {
        let is_narrower = match name.as_str() {
            "enum" => recorded[name].is_null(),
            "required" | "x-kubernetes-validations" => {
                !missing(path, now, &recorded[name]).is_empty()
            }
            _ => LIMITS.contains(&name.as_str()) && *now != recorded[name],
        };
        if is_narrower {
            broken.push(format!("{path} has a new limit, {name}: {now}"));
        }
    }
    broken
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_may_take_more_than_it_did_and_never_less() {
        let passes = |recorded, today| compare("", &recorded, &today).is_empty();
        for (narrow, wide) in [
            (json!({"enum": ["a"]}), json!({"enum": ["a", "b"]})),
            (json!({"required": ["a", "b"]}), json!({"required": ["b"]})),
            (json!({"required": ["a"]}), json!({})),
            (json!({"pattern": "^a"}), json!({})),
            (json!({}), json!({"short": "-a"})),
        ] {
            assert!(passes(narrow.clone(), wide.clone()), "{narrow} to {wide}");
            assert!(!passes(wide.clone(), narrow.clone()), "{wide} to {narrow}");
        }
        for (one, other) in [
            (json!({"default": ["a"]}), json!({"default": ["a", "b"]})),
            (json!({"default": 1}), json!({})),
            (json!({"enum": ["a"]}), json!({})),
            (json!({"type": "string"}), json!({"type": "integer"})),
        ] {
            assert!(!passes(one.clone(), other.clone()), "{one} to {other}");
            assert!(!passes(other.clone(), one.clone()), "{other} to {one}");
        }
    }

    #[test]
    fn scopes_share_a_section_and_are_held_apart() -> Result<()> {
        let mut interface = Interface::default();
        interface.add("a", "x", json!(1));
        interface.add("b", "x", json!(1));
        let record = interface.to_json();
        assert_eq!(record, json!({"a, b": {"x": 1}}));

        let today = Interface::from_json(&json!({"a, c": {"x": 1, "y": 2}}))?;
        let broken = Interface::from_json(&record)?.broken_by(&today);
        assert_eq!(broken, ["b: x is gone"]);
        Ok(())
    }
}
