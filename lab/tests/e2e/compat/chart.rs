//! The chart's values: their defaults, what they accept, and what each does to the manifests.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tombolo_lab::compat::{self, Format, Interface};
use tombolo_lab::{Tool, tools};

/// An object's values by path, with the indexes of lists left out.
type Leaves = BTreeMap<String, BTreeSet<String>>;

#[test]
fn values_keep_their_types_and_defaults() -> Result<()> {
    let schema: Value = serde_json::from_slice(&fs::read(chart().join("values.schema.json"))?)?;
    let defaults = compat::documents(&fs::read_to_string(chart().join("values.yaml"))?)?.remove(0);
    let mut today = Interface::default();
    for (key, part) in schema["properties"].as_object().context("no values")? {
        let fields = compat::describe_fields("", part, &schema)?;
        for (path, entry) in &fields {
            let mut entry = entry.clone();
            let default = defaults[key].pointer(&path.replace('.', "/"));
            // An object with fields of its own is held field by field, so that it may gain some.
            let has_fields = fields.keys().any(|other| {
                let below = other.strip_prefix(&format!("{path}."));
                below.is_some_and(|name| name != "*")
            });
            if let Some(default) = default
                && !default.is_null()
                && !has_fields
            {
                entry["default"] = default.clone();
            }
            today.add(key, if path.is_empty() { "." } else { path }, entry);
        }
    }
    for format in Format::all()? {
        format.hold("chart-values", &today)?;
    }
    Ok(())
}

#[test]
fn values_keep_their_effects() -> Result<()> {
    for format in Format::all()? {
        let samples = compat::documents(&format.input("chart.yaml")?)?.remove(0);
        let samples: BTreeMap<String, Vec<String>> = serde_json::from_value(samples)?;
        let mut today = Interface::default();
        for (given, settings) in &samples {
            let before = render(&[given])?;
            for setting in settings {
                let effects = effects(&before, &render(&[given, setting])?);
                ensure!(!effects.is_empty(), "{setting} has no effect");
                for (object, effect) in effects {
                    today.add(&object, setting, effect);
                }
            }
            // An API server refuses to change the selector of a Deployment.
            for (object, leaves) in &before {
                let mut selector = leaves.clone();
                selector.retain(|path, _| path.starts_with(".spec.selector.matchLabels"));
                if object.starts_with("Deployment ") {
                    today.add(object, "selector", json!({ "default": selector }));
                }
            }
        }
        format.hold("chart-effects", &today)?;
    }
    Ok(())
}

/// For each object that differs: that it came, that it went, or the values that it gained.
fn effects(
    before: &BTreeMap<String, Leaves>,
    after: &BTreeMap<String, Leaves>,
) -> BTreeMap<String, Value> {
    let mut effects = BTreeMap::new();
    for object in before.keys() {
        if !after.contains_key(object) {
            effects.insert(object.clone(), json!("removed"));
        }
    }
    for (object, leaves) in after {
        let Some(old) = before.get(object) else {
            effects.insert(object.clone(), json!("added"));
            continue;
        };
        for (path, values) in leaves {
            let gained = values - old.get(path).unwrap_or(&BTreeSet::new());
            // What a role may do follows what the program needs, so its rules are no promise.
            if !gained.is_empty() && !path.starts_with(".rules") {
                effects.entry(object.clone()).or_default()[path] = json!(gained);
            }
        }
    }
    effects
}

/// Returns the chart's objects under some arguments of `--set`.
fn render(settings: &[&str]) -> Result<BTreeMap<String, Leaves>> {
    let mut helm = Command::new(tools::path(Tool::Helm)?);
    helm.args(["template", "tombolo", "--namespace", "tombolo-system"])
        .args(["--api-versions", "gateway.networking.k8s.io/v1"])
        .args([
            "--api-versions",
            "gateway.networking.k8s.io/v1/GatewayClass",
        ])
        .arg(chart());
    for setting in settings {
        helm.args(["--set", setting]);
    }
    let mut objects = BTreeMap::new();
    for object in compat::documents(&tools::output(&mut helm)?)? {
        let metadata = &object["metadata"];
        let kind = object["kind"].as_str().context("no kind")?;
        let name = metadata["name"].as_str().context("no name")?;
        let id = match metadata["namespace"].as_str() {
            None | Some("tombolo-system") => format!("{kind} {name}"),
            Some(namespace) => format!("{kind} {namespace}/{name}"),
        };
        flatten("", &object, objects.entry(id).or_default());
    }
    Ok(objects)
}

fn flatten(path: &str, value: &Value, leaves: &mut Leaves) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                flatten(&format!("{path}.{name}"), field, leaves);
            }
        }
        Value::Array(items) => {
            for item in items {
                flatten(path, item, leaves);
            }
        }
        _ => {
            let text = value.as_str().map_or(value.to_string(), str::to_owned);
            leaves.entry(path.to_owned()).or_default().insert(text);
        }
    }
}

fn chart() -> PathBuf {
    compat::source().join("charts/tombolo")
}
