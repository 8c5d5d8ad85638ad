//! Compares, masks and prints the JSON of records.

use serde_json::{Map, Value};

/// The fields that hold sentences for people, which any release may reword.
const PROSE: [&str; 6] = ["detail", "error", "message", "notes", "problems", "text"];
const WIDTH: usize = 120;

/// Says what `recorded` has and `today` lacks. Today's objects may have more fields, and its lists
/// more items, so long as the recorded ones keep their order.
pub fn missing(path: &str, recorded: &Value, today: &Value) -> Vec<String> {
    match (recorded, today) {
        (Value::Object(recorded), Value::Object(today)) => {
            let mut found = Vec::new();
            for (name, value) in recorded {
                let path = format!("{path}.{name}");
                match today.get(name) {
                    Some(now) => found.extend(missing(&path, value, now)),
                    None => found.push(format!("{path} is gone; it was {value}")),
                }
            }
            found
        }
        (Value::Array(recorded), Value::Array(today)) => missing_items(path, recorded, today),
        _ if recorded == today => Vec::new(),
        _ => vec![format!("{path} is {today}; it was {recorded}")],
    }
}

fn missing_items(path: &str, recorded: &[Value], today: &[Value]) -> Vec<String> {
    let mut found = Vec::new();
    let mut rest = today;
    for (index, item) in recorded.iter().enumerate() {
        let path = format!("{path}[{index}]");
        let position = rest
            .iter()
            .position(|now| missing(&path, item, now).is_empty());
        match position {
            Some(position) => rest = &rest[position + 1..],
            // With as many items left on both sides, this one was most likely edited.
            None if rest.len() == recorded.len() - index => {
                found.extend(missing(&path, item, &rest[0]));
                rest = &rest[1..];
            }
            None => found.push(format!("{path} is gone; it was {item}")),
        }
    }
    found
}

/// Replaces each sentence with an ellipsis, and each list of sentences with a list of one.
pub fn mask_prose(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            for (name, value) in fields {
                let is_prose = PROSE.contains(&name.as_str());
                match value {
                    Value::String(text) if is_prose => *text = "…".to_owned(),
                    Value::Array(lines) if is_prose && lines.iter().all(Value::is_string) => {
                        lines.fill("…".into());
                        lines.truncate(1);
                    }
                    _ => mask_prose(value),
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                mask_prose(item);
            }
        }
        _ => {}
    }
}

/// The fields of an object, or none.
pub(super) fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flat_map(Map::iter)
}

/// The items of a list, or none.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Prints on one line whatever fits on one, which takes a fraction of the usual lines.
pub(super) fn print(value: &Value) -> String {
    print_at(0, "", value) + "\n"
}

fn print_at(indent: usize, label: &str, value: &Value) -> String {
    let margin = " ".repeat(indent);
    let line = format!("{margin}{label}{value}");
    let mut lines = Vec::new();
    if line.len() >= WIDTH {
        for (name, field) in fields(value) {
            let label = format!("{}: ", Value::from(name.as_str()));
            lines.push(print_at(indent + 2, &label, field));
        }
        for item in items(value) {
            lines.push(print_at(indent + 2, "", item));
        }
    }
    match (lines.join(",\n"), value) {
        (body, _) if body.is_empty() => line,
        (body, Value::Array(_)) => format!("{margin}{label}[\n{body}\n{margin}]"),
        (body, _) => format!("{margin}{label}{{\n{body}\n{margin}}}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn additions_pass_and_other_changes_are_named() {
        let recorded = json!({"a": [{"b": 1}, {"b": 2}], "c": null});
        let against = |today| missing("", &recorded, &today);
        let grown = json!({"a": [{"b": 0}, {"b": 1, "new": 1}, {"b": 2}], "c": null, "d": 1});
        assert!(against(grown).is_empty());
        assert_eq!(
            against(json!({"a": [{"b": "1"}, {"b": 2}]})),
            [r#".a[0].b is "1"; it was 1"#, ".c is gone; it was null"]
        );
        assert_eq!(
            against(json!({"a": [{"b": 2}, {"b": 1}], "c": null})),
            [r#".a[1] is gone; it was {"b":2}"#]
        );
    }

    #[test]
    fn prose_may_be_reworded_but_must_stay_text() {
        let mut value = json!([{"message": "a", "notes": ["b", "c"], "problems": [{"code": 1}]}]);
        mask_prose(&mut value);
        assert_eq!(
            value,
            json!([{"message": "…", "notes": ["…"], "problems": [{"code": 1}]}])
        );
    }
}
