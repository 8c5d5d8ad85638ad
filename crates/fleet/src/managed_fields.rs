//! Edits of the API server's record of who has written which field.

use serde_json::{Map, Value, json};

use crate::object::items;

pub(crate) fn union(into: &mut Value, from: Value) {
    let (Value::Object(into), Value::Object(from)) = (into, from) else {
        return;
    };
    for (key, value) in from {
        union(into.entry(key).or_insert_with(|| json!({})), value);
    }
}

/// Takes out of another writer's `set` the list items that were ours until it changed their key, as
/// a port's number is. Each has the name of an item of `manifest`, and could not stand beside that.
pub(crate) fn take_rekeyed(set: &mut Value, live: &Value, manifest: &Value) -> Option<Value> {
    let mut taken = Map::new();
    set.as_object_mut()?.retain(|step, below| {
        let (live_part, wanted) = match step.split_once(':') {
            Some(("f", name)) => (live.get(name), manifest.get(name)),
            Some(("k", key)) => (item_with(key, live), item_with(key, manifest)),
            _ => (None, None),
        };
        match (live_part, wanted) {
            (Some(live), Some(wanted)) => {
                taken.extend(take_rekeyed(below, live, wanted).map(|it| (step.clone(), it)))
            }
            (Some(item), None)
                if items(manifest)
                    .iter()
                    .any(|ours| ours["name"] == item["name"]) =>
            {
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

fn item_with<'v>(key: &str, list: &'v Value) -> Option<&'v Value> {
    let key: Map<String, Value> = serde_json::from_str(key).ok()?;
    items(list).iter().find(|item| {
        key.iter().all(|(name, value)| match item.get(name) {
            Some(own) => own == value,
            None => name == "protocol" && value == "TCP",
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_whose_key_was_edited_is_taken_and_one_that_was_added_is_not() {
        let edited = r#"k:{"port":81,"protocol":"TCP"}"#;
        let added = r#"k:{"port":9090,"protocol":"TCP"}"#;
        let ports = |keys: &[&str]| json!({ "f:ports": Map::from_iter(keys.iter().map(|it| (it.to_string(), json!({ ".": {} })))) });
        let live = json!({ "ports": [{ "name": "http", "port": 81, "protocol": "TCP" }, { "name": "metrics", "port": 9090, "protocol": "TCP" }] });
        let manifest = json!({ "ports": [{ "name": "http", "port": 80 }] });

        let mut set = ports(&[edited, added]);
        assert_eq!(
            take_rekeyed(&mut set, &live, &manifest),
            Some(ports(&[edited]))
        );
        assert_eq!(set, ports(&[added]));
        assert_eq!(take_rekeyed(&mut set, &live, &manifest), None);
    }
}
