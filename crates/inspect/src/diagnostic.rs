//! Faults as a compiler reports them: file, line, excerpt, cause and suggestion.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use serde_json::{Value, json};
use tombolo_api::status::{Condition, Scope, Status, condition};
use tombolo_api::{ObjectRef, Severity, Store, syntax};
use tombolo_manifest::Source;
use tombolo_translate::Translation;

use crate::{Health, printable};

/// An excerpt is cut to this many characters.
const MAX_EXCERPT: usize = 160;
/// Each suggestion looks at every object, so only the first missing ones get one.
const MAX_SUGGESTIONS: usize = 50;

/// An object as its file has it.
pub struct Manifest {
    pub path: PathBuf,
    pub source: Source,
    pub value: Value,
}

pub type Manifests = BTreeMap<ObjectRef, Manifest>;

pub struct Diagnostic {
    pub severity: Severity,
    pub object: ObjectRef,
    pub reason: &'static str,
    pub field: String,
    pub message: String,
    /// The object that does not exist, and the one that was most likely meant.
    pub missing: Option<ObjectRef>,
    pub meant: Option<ObjectRef>,
}

/// Every finding, and every condition that is a fault, in the order of the files.
pub fn collect(translation: &Translation, manifests: &Manifests) -> Vec<Diagnostic> {
    let mut all = Vec::new();
    for finding in translation.findings() {
        all.push(Diagnostic {
            severity: finding.severity,
            object: finding.object.clone(),
            reason: finding.reason,
            field: finding.field.clone(),
            message: finding.text(),
            missing: finding.missing.clone(),
            meant: None,
        });
    }
    for (id, status) in &translation.statuses {
        for (scope, condition) in distinct_faults(status) {
            let is_unused =
                condition.kind == condition::PROGRAMMED && condition.reason == "Pending";
            let field = manifests
                .get(id)
                .map(|manifest| field_of(&manifest.value, scope, condition));
            all.push(Diagnostic {
                severity: if is_unused {
                    Severity::Warning
                } else {
                    Severity::Error
                },
                object: id.clone(),
                reason: condition.reason,
                field: field.unwrap_or_default(),
                message: condition.describe(scope),
                missing: condition.cause.as_ref().and_then(|it| it.missing.clone()),
                meant: None,
            });
        }
    }
    all.sort_by_cached_key(|it| {
        manifests
            .get(&it.object)
            .map(|manifest| (&manifest.path, manifest.source.line_of(&it.field)))
    });
    let unresolved = all
        .iter_mut()
        .filter_map(|it| Some((it.missing.as_ref()?, &mut it.meant)));
    for (missing, meant) in unresolved.take(MAX_SUGGESTIONS) {
        *meant = most_like(missing, &translation.store).cloned();
    }
    all
}

/// One cause often shows in several conditions, and a listener's fault in its Gateway's.
fn distinct_faults(status: &Status) -> Vec<(Option<Scope<'_>>, &Condition)> {
    let mut faults = status.conditions();
    faults.retain(|(_, condition)| condition.is_fault());
    let mut distinct = Vec::new();
    for (at, &(scope, condition)) in faults.iter().enumerate() {
        let earlier = || faults[..at].iter().map(|(_, earlier)| earlier);
        let is_repeat = earlier().any(|it| it.message == condition.message);
        let is_summary = scope.is_none()
            && ["ListenersNotValid", "Invalid"].contains(&condition.reason)
            && faults.len() > at + 1
            && earlier().all(|it| it.reason == "ListenersNotValid");
        if !is_repeat && !is_summary {
            distinct.push((scope, condition));
        }
    }
    distinct
}

/// The field that a condition is about, from `spec` on.
fn field_of(object: &Value, scope: Option<Scope<'_>>, condition: &Condition) -> String {
    let field = condition.cause.as_ref().map_or("", |cause| &cause.field);
    let (list, name) = match scope {
        _ if field.starts_with("spec.") => return field.to_owned(),
        None => return field.to_owned(),
        Some(Scope::Listener(name)) => ("listeners", name),
        Some(Scope::Parent(parent)) => ("parentRefs", &parent.name),
    };
    let mut items = object["spec"][list].as_array().into_iter().flatten();
    match items.position(|item| item["name"] == name.as_str()) {
        Some(at) if field.is_empty() => format!("spec.{list}[{at}]"),
        Some(at) => format!("spec.{list}[{at}].{field}"),
        None => String::new(),
    }
}

/// The object that was most likely meant: one with a similar name, else a namesake elsewhere.
fn most_like<'s>(missing: &ObjectRef, store: &'s Store) -> Option<&'s ObjectRef> {
    // Secrets are several kinds to us, and one to their author.
    let peers = || {
        store
            .iter()
            .map(|object| object.id())
            .filter(|id| id.kind.name() == missing.kind.name())
    };
    let neighbours = || peers().filter(|id| id.namespace == missing.namespace);
    match syntax::nearest(&missing.name, neighbours().map(|id| id.name.as_str())) {
        Some(near) => neighbours().find(|id| id.name == near),
        None => peers().filter(|id| id.name == missing.name).min(),
    }
}

impl Diagnostic {
    /// One about an object as a whole.
    pub fn warning(object: ObjectRef, reason: &'static str, message: String) -> Self {
        Self {
            severity: Severity::Warning,
            object,
            reason,
            field: String::new(),
            message,
            missing: None,
            meant: None,
        }
    }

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
        if let Some(meant) = &self.meant {
            writeln!(text, "      = help: did you mean {meant}?").ok();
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
