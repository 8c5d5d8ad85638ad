//! Describes a program by its help and its metrics.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Interface;
use crate::help::{Argument, Help};

/// Whether a write meets a conflict is a matter of timing, so a record cannot count on it.
const CHANCE_VALUES: [&str; 2] = ["conflict", "Stale"];

/// Describes every command and its arguments.
pub fn commands(name: &str, program: &Path) -> Result<Interface> {
    let mut interface = Interface::default();
    for help in Help::of_all(name, program)? {
        let required: Vec<_> = help
            .usage
            .split_whitespace()
            .filter(|word| !word.starts_with('['))
            .collect();
        interface.add(&help.command, "usage", json!({ "required": required }));
        for argument in &help.arguments {
            let (name, entry) = describe(argument);
            interface.add(&help.command, name, entry);
        }
    }
    Ok(interface)
}

fn describe(argument: &Argument) -> (&str, Value) {
    let mut entry = json!({});
    let mut name = argument.syntax.as_str();
    if let Some((short, long)) = name.split_once(", ") {
        entry["short"] = short.into();
        name = long;
    }
    if name.starts_with('-')
        && let Some(end) = name.find([' ', '['])
    {
        entry["value"] = name[end..].trim().into();
        name = &name[..end];
    }
    if let Some(variable) = argument.note("env") {
        entry["env"] = variable.trim_end_matches('=').into();
    }
    if let Some(default) = argument.note("default") {
        entry["default"] = default.into();
    }
    if let Some(values) = argument.note("possible values") {
        entry["enum"] = json!(values.split(", ").collect::<BTreeSet<_>>());
    }
    (name, entry)
}

/// Describes each metric of some answers to `/metrics`: its type, its labels and their values.
pub fn metrics(text: &str) -> Result<Interface> {
    let mut types = BTreeMap::new();
    let mut labels = BTreeMap::<&str, BTreeMap<&str, BTreeSet<&str>>>::new();
    let mut family = "";
    for line in text.lines() {
        if let Some(declaration) = line.strip_prefix("# TYPE ") {
            let (name, kind) = declaration.split_once(' ').context("no type")?;
            types.insert(name, kind);
            family = name;
        } else if !line.starts_with('#')
            && let Some((_, rest)) = line.split_once('{')
            && let Some((pairs, _)) = rest.rsplit_once("\"}")
        {
            for pair in pairs.split("\",") {
                let (label, value) = pair.split_once("=\"").context("no value")?;
                let values = labels.entry(family).or_default().entry(label).or_default();
                if !CHANCE_VALUES.contains(&value) {
                    values.insert(value);
                }
            }
        }
    }
    let mut interface = Interface::default();
    for (name, kind) in types {
        let labels = labels.remove(name).unwrap_or_default();
        interface.add("metrics", name, json!({ "type": kind, "labels": labels }));
    }
    Ok(interface)
}
