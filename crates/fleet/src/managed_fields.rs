//! Reads and edits the API server's record of who has written which field.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde_json::{Map, Value, json};

use crate::keys;
use crate::object::items;

/// The fields of an object that one writer manages, in the form in which it would apply them.
pub(crate) fn of(entry: &ManagedFieldsEntry, object: &Value) -> Value {
    let set = entry.fields_v1.as_ref().map_or(&Value::Null, |set| &set.0);
    let part = extract(set, object);
    match &entry.api_version {
        // The set names the fields of another version, which this one may lack.
        Some(version) if object["apiVersion"] != *version => json!([set, part]),
        _ => part,
    }
}

fn extract(set: &Value, value: &Value) -> Value {
    let Some(steps) = set.as_object().filter(|steps| !steps.is_empty()) else {
        return value.clone();
    };
    if let Value::Array(list) = value {
        return extract_items(steps, list);
    }
    let mut part = Map::new();
    for (step, below) in steps {
        if let Some(name) = step.strip_prefix("f:") {
            // An API server stores no empty map, though it notes who applied one.
            let field = value.get(name).map_or(json!({}), |it| extract(below, it));
            part.insert(name.to_owned(), field);
        }
    }
    part.into()
}

fn extract_items(steps: &Map<String, Value>, list: &[Value]) -> Value {
    let mut found = Vec::new();
    for (step, below) in steps {
        let position = match step.split_once(':') {
            Some(("k", key)) => parse_key(key).and_then(|key| position_of(&key, list)),
            Some(("v", value)) => serde_json::from_str::<Value>(value)
                .ok()
                .and_then(|value| list.iter().position(|item| *item == value)),
            _ => None,
        };
        found.extend(position.map(|at| (at, extract(below, &list[at]))));
    }
    found.sort_by_key(|(at, _)| *at);
    found.into_iter().map(|(_, item)| item).collect()
}

/// Whether the entry is another's, and has an item of a list outside metadata and status.
pub(crate) fn has_foreign_items(entry: &ManagedFieldsEntry) -> bool {
    fn has_items(set: &Value) -> bool {
        let mut steps = set.as_object().into_iter().flatten();
        steps.any(|(step, below)| step.starts_with("k:") || has_items(below))
    }
    let Some(set) = foreign_set(entry) else {
        return false;
    };
    let mut steps = set.as_object().into_iter().flatten();
    steps.any(|(step, below)| {
        !matches!(step.as_str(), "f:metadata" | "f:status") && has_items(below)
    })
}

/// The fields of an entry, if it is another's.
pub(crate) fn foreign_set(entry: &ManagedFieldsEntry) -> Option<&Value> {
    let is_foreign = entry.manager.as_deref() != Some(keys::FIELD_MANAGER);
    let set = entry.fields_v1.as_ref().filter(|_| is_foreign);
    set.map(|set| &set.0)
}

pub(crate) fn union(into: &mut Value, from: Value) {
    let (Value::Object(into), Value::Object(from)) = (into, from) else {
        return;
    };
    for (key, value) in from {
        union(into.entry(key).or_insert_with(|| json!({})), value);
    }
}

/// How to know an item that was ours until somebody changed its key, as a port's number is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Likeness {
    /// It has the name of an item of the manifest, and could not stand beside that.
    Name,
    /// An item of the manifest is gone, and this one is the same but for its key.
    Content,
}

/// Takes such items out of another writer's `set`.
pub(crate) fn take_rekeyed(
    set: &mut Value,
    live: &Value,
    manifest: &Value,
    likeness: Likeness,
) -> Option<Value> {
    let mut taken = Map::new();
    set.as_object_mut()?.retain(|step, below| {
        let key = step.strip_prefix("k:").and_then(parse_key);
        let (live_part, wanted) = match (&key, step.strip_prefix("f:")) {
            (Some(key), _) => (item_with(key, live), item_with(key, manifest)),
            (None, Some(name)) => (live.get(name), manifest.get(name)),
            (None, None) => (None, None),
        };
        match (live_part, wanted, &key) {
            (Some(live), Some(wanted), _) => {
                let inner = take_rekeyed(below, live, wanted, likeness);
                taken.extend(inner.map(|it| (step.clone(), it)));
            }
            (Some(item), None, Some(key)) if was_ours(item, key, live, manifest, likeness) => {
                taken.insert(step.clone(), below.take());
                return false;
            }
            _ => {}
        }
        // An empty set would mean that the writer owns the whole field.
        !taken.contains_key(step) || *below != json!({})
    });
    (!taken.is_empty()).then(|| taken.into())
}

fn was_ours(
    item: &Value,
    key: &Map<String, Value>,
    live: &Value,
    manifest: &Value,
    likeness: Likeness,
) -> bool {
    items(manifest).iter().any(|ours| {
        if likeness == Likeness::Name {
            return ours["name"] == item["name"];
        }
        let mut rest = ours.as_object().cloned().unwrap_or_default();
        let own_key: Map<_, _> = key.keys().filter_map(|it| rest.remove_entry(it)).collect();
        item_with(&own_key, live).is_none() && holds(item, &rest.into())
    })
}

/// Whether a live value has all of a manifest's, beside the defaults that it has gained.
fn holds(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(name, it)| holds(&live[name], it)),
        Value::Array(list) => list.iter().zip(0..).all(|(it, at)| holds(&live[at], it)),
        // An API server stores a quantity as text.
        Value::Number(number) => live == wanted || *live == number.to_string(),
        _ => live == wanted,
    }
}

/// Takes out of a manifest the fields in which it differs from what another writer's `set` holds,
/// and adds their paths to `left`.
pub(crate) fn leave_to(
    set: &Value,
    live: &Value,
    manifest: &mut Value,
    path: &str,
    left: &mut Vec<String>,
) {
    for (step, below) in set.as_object().into_iter().flatten() {
        if let Some(name) = step.strip_prefix("f:") {
            let path = format!("{path}.{name}");
            let (Some(theirs), Some(ours)) = (live.get(name), manifest.get_mut(name)) else {
                continue;
            };
            if *below != json!({}) {
                leave_to(below, theirs, ours, &path, left);
            } else if theirs != ours {
                manifest.as_object_mut().map(|fields| fields.remove(name));
                left.push(path);
            }
        } else if let Some(key) = step.strip_prefix("k:").and_then(parse_key)
            && let Some(theirs) = item_with(&key, live)
            && let Some(at) = position_of(&key, items(manifest))
        {
            leave_to(
                below,
                theirs,
                &mut manifest[at],
                &format!("{path}[{at}]"),
                left,
            );
        }
    }
}

fn parse_key(key: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(key).ok()
}

fn item_with<'v>(key: &Map<String, Value>, list: &'v Value) -> Option<&'v Value> {
    position_of(key, items(list)).map(|at| &list[at])
}

fn position_of(key: &Map<String, Value>, list: &[Value]) -> Option<usize> {
    list.iter().position(|item| {
        key.iter().all(|(name, value)| match item.get(name) {
            Some(own) => own == value,
            None => name == "protocol" && value == "TCP",
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(field: &str, keys: &[&str]) -> Value {
        let items = keys
            .iter()
            .map(|key| (format!("k:{key}"), json!({ ".": {} })));
        json!({ format!("f:{field}"): Map::from_iter(items) })
    }

    #[test]
    fn an_item_whose_key_was_edited_is_taken_and_one_that_was_added_is_not() {
        let edited = r#"{"port":81,"protocol":"TCP"}"#;
        let added = r#"{"port":9090,"protocol":"TCP"}"#;
        let live = json!({ "ports": [{ "name": "http", "port": 81, "protocol": "TCP" }, { "name": "metrics", "port": 9090, "protocol": "TCP" }] });
        let manifest = json!({ "ports": [{ "name": "http", "port": 80 }] });

        for likeness in [Likeness::Name, Likeness::Content] {
            let mut set = list("ports", &[edited, added]);
            assert_eq!(
                take_rekeyed(&mut set, &live, &manifest, likeness),
                Some(list("ports", &[edited]))
            );
            assert_eq!(set, list("ports", &[added]));
            assert_eq!(take_rekeyed(&mut set, &live, &manifest, likeness), None);
        }
    }

    #[test]
    fn a_renamed_item_is_taken_only_while_ours_is_gone() {
        let variable = |name: &str| json!({ "name": name, "value": "1" });
        let theirs = list("env", &[r#"{"name":"B"}"#]);
        let taken = |live: Value| {
            let manifest = json!({ "env": [variable("A")] });
            take_rekeyed(
                &mut theirs.clone(),
                &json!({ "env": live }),
                &manifest,
                Likeness::Content,
            )
        };
        assert_eq!(taken(json!([variable("B")])), Some(theirs.clone()));
        assert_eq!(taken(json!([variable("A"), variable("B")])), None);
        assert_eq!(taken(json!([{ "name": "B", "valueFrom": {} }])), None);
    }

    #[test]
    fn our_part_of_an_object_is_what_we_applied() {
        let set = json!({
            "f:labels": {},
            "f:finalizers": { r#"v:"ours""#: {} },
            "f:ports": { r#"k:{"port":80,"protocol":"TCP"}"#: { ".": {}, "f:port": {} } },
        });
        let live = json!({
            "finalizers": ["theirs", "ours"],
            "ports": [{ "port": 81, "protocol": "TCP" }, { "port": 80, "protocol": "TCP" }],
            "type": "ClusterIP",
        });
        assert_eq!(
            extract(&set, &live),
            json!({ "labels": {}, "finalizers": ["ours"], "ports": [{ "port": 80 }] })
        );
    }

    #[test]
    fn only_the_fields_that_a_rival_has_changed_are_left_to_it() {
        let set = json!({ "f:pods": { r#"k:{"name":"a"}"#: { "f:name": {}, "f:image": {} } } });
        let live = json!({ "pods": [{ "name": "a", "image": "theirs", "port": 2 }] });
        let mut manifest = json!({ "pods": [{ "name": "a", "image": "ours", "port": 1 }] });
        let mut left = Vec::new();
        leave_to(&set, &live, &mut manifest, "", &mut left);
        assert_eq!(manifest, json!({ "pods": [{ "name": "a", "port": 1 }] }));
        assert_eq!(left, [".pods[0].image"]);
    }
}
