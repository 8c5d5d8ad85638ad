//! Label selectors as kubectl takes them.

use serde_json::{Value, json};

const EXPECTED: &str = "expected terms such as KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY or !KEY, with commas between them";

/// Returns a LabelSelector. Empty text selects everything.
pub fn parse(text: &str) -> Result<Value, &'static str> {
    let mut selector = json!({});
    let mut expressions = Vec::new();
    for term in terms(text) {
        let (key, operator, values) = requirement(term.trim()).ok_or(EXPECTED)?;
        match (operator, &values[..]) {
            ("In", [value]) if selector["matchLabels"][key].is_null() => {
                selector["matchLabels"][key] = json!(value);
            }
            (_, []) => expressions.push(json!({ "key": key, "operator": operator })),
            _ => expressions.push(json!({ "key": key, "operator": operator, "values": values })),
        }
    }
    if !expressions.is_empty() {
        selector["matchExpressions"] = expressions.into();
    }
    Ok(selector)
}

/// Splits at the commas outside brackets.
fn terms(text: &str) -> Vec<&str> {
    if text.trim().is_empty() {
        return Vec::new();
    }
    let mut is_inside = false;
    text.split(|c| {
        is_inside = (is_inside || c == '(') && c != ')';
        c == ',' && !is_inside
    })
    .collect()
}

fn requirement(term: &str) -> Option<(&str, &'static str, Vec<&str>)> {
    let (key, operator, values) = if let Some((head, list)) = term.split_once('(') {
        let values = list.strip_suffix(')')?.split(',').collect();
        match head
            .trim()
            .split_once(' ')
            .map(|(key, word)| (key, word.trim()))?
        {
            (key, "in") => (key, "In", values),
            (key, "notin") => (key, "NotIn", values),
            _ => return None,
        }
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, "NotIn", vec![value])
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        (key, "In", vec![value])
    } else if let Some(key) = term.strip_prefix('!') {
        (key, "DoesNotExist", Vec::new())
    } else {
        (term, "Exists", Vec::new())
    };
    let key = key.trim();
    let values: Vec<_> = values.into_iter().map(str::trim).collect();
    let is_plain = |word: &str| {
        word.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
    };
    (!key.is_empty() && is_plain(key) && values.iter().all(|it| is_plain(it)))
        .then_some((key, operator, values))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_kubectls_is_read_and_nothing_else() {
        assert_eq!(parse(" "), Ok(json!({})));
        assert_eq!(
            parse("a=1, b==2,c!=3,d in (4, 5),e notin (6),f,!g,a=7"),
            Ok(json!({
                "matchLabels": { "a": "1", "b": "2" },
                "matchExpressions": [
                    { "key": "c", "operator": "NotIn", "values": ["3"] },
                    { "key": "d", "operator": "In", "values": ["4", "5"] },
                    { "key": "e", "operator": "NotIn", "values": ["6"] },
                    { "key": "f", "operator": "Exists" },
                    { "key": "g", "operator": "DoesNotExist" },
                    { "key": "a", "operator": "In", "values": ["7"] },
                ],
            }))
        );
        for wrong in ["a=1,", "=1", "a: 1", "a in (1", "a within (1)", "a=1 b=2"] {
            assert_eq!(parse(wrong), Err(EXPECTED), "{wrong}");
        }
    }
}
