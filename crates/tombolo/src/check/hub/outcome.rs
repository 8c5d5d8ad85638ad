//! What `check` has found in a hub's manifests, and how it prints that.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};
use tombolo_api::Severity;
use tombolo_fleet::preview::{Cluster, Copy};
use tombolo_manifest::Source;

use crate::output::paint;
use crate::printable;

/// Where a hub object stands.
#[derive(Clone)]
pub struct Origin {
    pub path: PathBuf,
    pub source: Source,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Default)]
pub struct Outcome {
    pub checked: usize,
    /// Each with the members that it concerns, by file and line.
    problems: BTreeMap<Problem, Vec<String>>,
    /// For each hub object, what members get, and which ones.
    shares: BTreeMap<String, BTreeMap<String, Vec<String>>>,
    /// Each member with its objects.
    pub members: Vec<Value>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    path: PathBuf,
    line: usize,
    is_error: bool,
    kind: String,
    namespace: String,
    name: String,
    reason: &'static str,
    field: String,
    message: String,
}

impl Outcome {
    pub fn note_shares(&mut self, member: &Cluster, copies: &[Copy<'_, Origin>]) {
        for of_source in copies.chunk_by(|a, b| a.source == b.source) {
            let mut share = match of_source {
                [only] => only.name.clone(),
                all => format!("{} objects", all.len()),
            };
            if let Some(stage) = of_source[0].stage {
                share += &format!(", in stage {stage}");
            }
            let overridden = of_source.iter().filter(|it| it.is_overridden);
            let overridden: Vec<_> = overridden.map(|it| it.name.as_str()).collect();
            if !overridden.is_empty() {
                share += &format!(", with overrides of {}", overridden.join(", "));
            }
            let shares = self.shares.entry(of_source[0].source.clone()).or_default();
            shares.entry(share).or_default().push(member.name.clone());
        }
    }

    pub fn note(&mut self, problem: Problem, member: Option<&Cluster>) {
        let members = self.problems.entry(problem).or_default();
        members.extend(member.map(|it| it.name.clone()));
    }

    pub fn errors(&self) -> usize {
        self.problems.keys().filter(|it| it.is_error).count()
    }

    pub fn warnings(&self) -> usize {
        self.problems.len() - self.errors()
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        for (problem, members) in &self.problems {
            let Problem {
                kind,
                namespace,
                name,
                message,
                ..
            } = problem;
            let label = paint(problem.severity().into(), problem.label());
            text += &format!(
                "{label}: {}\n",
                printable(&format!("{kind} {namespace}/{name}: {message}"))
            );
            text += &format!(
                "  --> {}:{}\n",
                printable(&problem.path.display().to_string()),
                problem.line
            );
            if !members.is_empty() && members.len() < self.members.len() {
                text += &format!("      = on {}\n", printable(&some_of(members)));
            }
            text += "\n";
        }
        for (source, shares) in &self.shares {
            text += &format!("{}\n", printable(source));
            for (share, members) in shares {
                text += &format!(
                    "  {}\n",
                    printable(&format!("{}: {share}", some_of(members)))
                );
            }
        }
        text
    }

    /// Adds to what `check` prints as JSON.
    pub fn add_to(&self, list: &mut Value) {
        if let Value::Array(findings) = &mut list["findings"] {
            findings.extend(self.problems.iter().map(|(it, members)| {
                json!({
                    "severity": it.label(), "kind": it.kind, "namespace": it.namespace, "name": it.name,
                    "reason": it.reason, "field": it.field, "message": it.message, "members": members,
                })
            }));
        }
        if !self.members.is_empty() {
            list["members"] = json!(self.members);
        }
    }
}

impl Origin {
    pub fn problem(
        &self,
        is_error: bool,
        reason: &'static str,
        field: &str,
        message: String,
    ) -> Problem {
        Problem {
            path: self.path.clone(),
            line: self.source.line_of(field),
            is_error,
            kind: self.kind.clone(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            reason,
            field: field.to_owned(),
            message,
        }
    }
}

impl Problem {
    fn severity(&self) -> Severity {
        if self.is_error {
            Severity::Error
        } else {
            Severity::Warning
        }
    }

    fn label(&self) -> &'static str {
        if self.is_error { "error" } else { "warning" }
    }
}

fn some_of(names: &[String]) -> String {
    const SHOWN: usize = 5;
    match names.split_at_checked(SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join("; "), rest.len()),
        _ => names.join("; "),
    }
}
