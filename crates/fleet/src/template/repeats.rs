//! A pod's spec may repeat a variable, a port or a pull Secret, but server-side apply refuses that.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use super::portable::each;
use crate::object::text;

pub(super) fn drop_from(pod_spec: &mut Value) {
    for containers in ["/containers", "/initContainers"] {
        for container in each(pod_spec, containers) {
            if let Some(Value::Array(variables)) = container.get_mut("env") {
                rename_used_values(variables);
            }
            keep_last(container, "env", |variable| variable["name"].to_string());
            keep_last(container, "ports", |port| {
                let protocol = port["protocol"].as_str().unwrap_or("TCP");
                format!("{} {protocol}", port["containerPort"])
            });
        }
    }
    keep_last(pod_spec, "imagePullSecrets", |it| it["name"].to_string());
}

fn keep_last(parent: &mut Value, field: &str, key_of: impl Fn(&Value) -> String) {
    let Some(Value::Array(list)) = parent.get_mut(field) else {
        return;
    };
    let mut seen = BTreeSet::new();
    list.reverse();
    list.retain(|item| seen.insert(key_of(item)));
    list.reverse();
}

/// A value that a later variable refers to, and that is then replaced, gets a name of its own.
fn rename_used_values(variables: &mut [Value]) {
    let names: Vec<String> = variables
        .iter()
        .map(|variable| text(&variable["name"]).to_owned())
        .collect();
    let last: HashMap<&str, usize> = names.iter().map(String::as_str).zip(0..).collect();
    if last.len() == names.len() {
        return;
    }
    let new_name = |at: usize| format!("{}__{at}", names[at]);
    let mut in_force = HashMap::new();
    for (at, name) in names.iter().enumerate() {
        let mut used = Vec::new();
        if let Some(Value::String(value)) = variables[at].get_mut("value") {
            *value = with_references(value, |name| {
                let set_at = *in_force.get(name)?;
                (set_at != last[name]).then(|| {
                    used.push(set_at);
                    new_name(set_at)
                })
            });
        }
        for set_at in used {
            variables[set_at]["name"] = json!(new_name(set_at));
        }
        if !name.is_empty() {
            in_force.insert(name.as_str(), at);
        }
    }
}

/// Replaces the names in `$(NAME)`. `$$` stands for a dollar, and starts no reference.
fn with_references(value: &str, mut rename: impl FnMut(&str) -> Option<String>) -> String {
    let mut rewrite = |part: &str| {
        let mut pieces = part.split("$(");
        let mut rewritten = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let renamed = piece
                .split_once(')')
                .and_then(|(name, rest)| Some(format!("{}){rest}", rename(name)?)));
            rewritten += "$(";
            rewritten += renamed.as_deref().unwrap_or(piece);
        }
        rewritten
    };
    let parts: Vec<String> = value.split("$$").map(&mut rewrite).collect();
    parts.join("$$")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(pairs: &[(&str, &str)]) -> Value {
        let variable = |(name, value): &(&str, &str)| json!({ "name": name, "value": value });
        json!({ "containers": [{ "env": Vec::from_iter(pairs.iter().map(variable)) }] })
    }

    #[test]
    fn a_repeated_variable_goes_or_is_renamed_so_that_every_value_stays_the_same() {
        let mut spec = pod(&[
            ("A", "1"),
            ("B", "1"),
            ("C", "$(B) $$(A)"),
            ("A", "2"),
            ("B", "$(B):2"),
            ("D", "$(A)$(B)"),
        ]);
        drop_from(&mut spec);
        let expected = pod(&[
            ("B__1", "1"),
            ("C", "$(B__1) $$(A)"),
            ("A", "2"),
            ("B", "$(B__1):2"),
            ("D", "$(A)$(B)"),
        ]);
        assert_eq!(spec, expected);
    }

    #[test]
    fn a_port_repeats_only_with_its_protocol() {
        let ports = |ports: Value| json!({ "containers": [{ "ports": ports }] });
        let udp = json!({ "containerPort": 53, "protocol": "UDP" });
        let tcp = json!({ "containerPort": 53, "protocol": "TCP" });
        let mut spec = ports(json!([{ "containerPort": 53 }, udp, tcp]));
        drop_from(&mut spec);
        assert_eq!(spec, ports(json!([udp, tcp])));
    }
}
