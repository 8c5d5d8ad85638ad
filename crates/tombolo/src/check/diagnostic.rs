//! Problems as a compiler reports them: file, line, excerpt, cause and suggestion.

use std::fmt::Write;

use serde_json::{Value, json};
use tombolo_api::status::{Condition, condition};
use tombolo_api::{ObjectRef, Severity, Store, syntax};
use tombolo_translate::Translator;

use super::{Manifests, describe};
use crate::inspect::Health;
use crate::printable;

/// An excerpt is cut to this many characters.
const MAX_EXCERPT: usize = 160;
/// Each suggestion looks at every object, so only the first missing ones get one.
const MAX_SUGGESTIONS: usize = 50;
const MISSING: &str = " does not exist";

pub struct Diagnostic {
    pub severity: Severity,
    pub object: ObjectRef,
    reason: &'static str,
    field: String,
    pub message: String,
    suggestion: Option<String>,
}

/// Every finding, and every condition that is a fault, in the order of the files.
pub fn collect(translator: &Translator, manifests: &Manifests) -> Vec<Diagnostic> {
    let mut all = Vec::new();
    let mut add = |severity, object: &ObjectRef, reason, field: String, message: String| {
        all.push(Diagnostic {
            severity,
            object: object.clone(),
            reason,
            field,
            message,
            suggestion: None,
        });
    };
    for finding in translator.findings() {
        add(
            finding.severity,
            &finding.object,
            finding.reason,
            finding.field.clone(),
            finding.text(),
        );
    }
    for (id, status) in translator.statuses() {
        let conditions = status.conditions();
        let faults: Vec<_> = conditions
            .iter()
            .filter(|(_, condition)| condition.is_fault())
            .collect();
        for (at, (scope, condition)) in faults.iter().enumerate() {
            // One cause often shows in several conditions, and a listener's fault in its Gateway's.
            let is_repeat = faults[..at]
                .iter()
                .any(|(_, earlier)| earlier.message == condition.message);
            let is_summary = scope.is_none()
                && ["ListenersNotValid", "Invalid"].contains(&condition.reason)
                && faults.len() > at + 1;
            if is_repeat
                || (is_summary
                    && faults[..at]
                        .iter()
                        .all(|(_, c)| c.reason == "ListenersNotValid"))
            {
                continue;
            }
            let is_unused =
                condition.kind == condition::PROGRAMMED && condition.reason == "Pending";
            let severity = if is_unused {
                Severity::Warning
            } else {
                Severity::Error
            };
            let field = manifests
                .get(id)
                .map(|manifest| field_of(&manifest.value, scope.as_deref(), condition));
            add(
                severity,
                id,
                condition.reason,
                field.unwrap_or_default(),
                describe(scope.as_deref(), condition),
            );
        }
    }
    all.sort_by_cached_key(|it| {
        manifests
            .get(&it.object)
            .map(|manifest| (&manifest.path, manifest.source.line_of(&it.field)))
    });
    for diagnostic in all
        .iter_mut()
        .filter(|it| it.message.contains(MISSING))
        .take(MAX_SUGGESTIONS)
    {
        diagnostic.suggestion = suggest(&diagnostic.message, translator.store());
    }
    all
}

/// The field that a condition is about. Its message starts with that, in full or from within a
/// listener.
fn field_of(object: &Value, scope: Option<&str>, condition: &Condition) -> String {
    let message = condition.message.trim_start_matches("Dropped Rule ");
    let named = message
        .split_once(": ")
        .map(|(field, _)| field)
        .filter(|field| !field.contains(' '))
        .unwrap_or_default();
    let Some((scope, name)) = scope
        .and_then(|scope| scope.split_once(' '))
        .filter(|_| !named.starts_with("spec."))
    else {
        return named.to_owned();
    };
    let list = if scope == "listener" {
        "listeners"
    } else {
        "parentRefs"
    };
    let at = object["spec"][list]
        .as_array()
        .and_then(|items| items.iter().position(|item| item["name"] == name));
    at.map(|at| format!("spec.{list}[{at}].{named}"))
        .unwrap_or_default()
}

/// Where a message says that an object does not exist, the object that was most likely meant.
fn suggest(message: &str, store: &Store) -> Option<String> {
    let mut words = message.split_once(MISSING)?.0.rsplit(' ');
    let full_name = words.next()?;
    let kind = words.next()?;
    let (namespace, name) = full_name.split_once('/').unwrap_or(("", full_name));
    let peers = || {
        store
            .iter()
            .map(|object| object.id())
            .filter(|id| id.kind.name() == kind)
    };
    let near = syntax::nearest(
        name,
        peers()
            .filter(|id| id.namespace == namespace)
            .map(|id| id.name.as_str()),
    );
    let meant = match near {
        Some(near) => peers().find(|id| id.namespace == namespace && id.name == near),
        None => peers().filter(|id| id.name == name).min(),
    };
    meant.map(|id| format!("did you mean {id}?"))
}

impl Diagnostic {
    pub fn render(&self, manifests: &Manifests, paint: fn(Health, &str) -> String) -> String {
        let label = paint(self.severity.into(), self.label());
        let mut text = format!("{label}: {}: {}\n", self.object, printable(&self.message));
        if let Some(manifest) = manifests.get(&self.object) {
            let line = manifest.source.line_of(&self.field);
            writeln!(
                text,
                "  --> {}:{line}",
                printable(&manifest.path.display().to_string())
            )
            .ok();
            // A line of a Secret, or of a one-line list that holds one, must not be shown.
            let is_safe = |excerpt: &&str| {
                !self.object.kind.is_secret()
                    && !excerpt.contains("\"Secret\"")
                    && !excerpt.contains("kind: Secret")
            };
            if let Some(excerpt) = manifest.source.excerpt(line).filter(is_safe) {
                writeln!(
                    text,
                    "{line:>5} | {}",
                    printable(&excerpt.chars().take(MAX_EXCERPT).collect::<String>())
                )
                .ok();
            }
        }
        if let Some(suggestion) = &self.suggestion {
            writeln!(text, "      = help: {suggestion}").ok();
        }
        text + "\n"
    }

    /// Has no position, so that it is the same however the manifest was saved.
    pub fn to_json(&self) -> Value {
        let object = &self.object;
        json!({
            "severity": self.label(),
            "kind": object.kind.name(),
            "namespace": object.namespace,
            "name": object.name,
            "reason": self.reason,
            "field": self.field,
            "message": self.message,
        })
    }

    fn label(&self) -> &'static str {
        if self.severity == Severity::Error {
            "error"
        } else {
            "warning"
        }
    }
}
