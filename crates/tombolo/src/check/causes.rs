//! A preflight in brief: each cause once, with the objects that it affects.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tombolo_api::{Object, ObjectRef, Severity};
use tombolo_inspect::diagnostic::Diagnostic;
use tombolo_translate::Translator;

use crate::printable;

/// How many objects of one cause the text names.
const SHOWN: usize = 5;

#[derive(Serialize)]
pub struct Cause {
    /// `error`, `warning`, or `unserved` for Ingresses of other classes.
    severity: &'static str,
    reason: &'static str,
    /// A field with no indexes, or a class.
    subject: String,
    objects: Vec<String>,
}

/// The gravest first, and of those the most common.
pub fn of(diagnostics: &[Diagnostic], translator: &Translator) -> Vec<Cause> {
    let mut groups = BTreeMap::<_, BTreeSet<&ObjectRef>>::new();
    for it in diagnostics {
        let severity = match it.severity {
            Severity::Error => (0, "error"),
            Severity::Warning => (1, "warning"),
        };
        let key = (severity, it.reason, without_indexes(&it.field));
        groups.entry(key).or_default().insert(&it.object);
    }
    for object in translator.store().iter() {
        if let Object::Ingress(ingress) = object
            && translator.class_of(ingress).is_none()
        {
            let (reason, class) = match &ingress.class {
                Some(class) => ("OtherClass", class.to_string()),
                None => ("NoClass", String::new()),
            };
            let key = ((2, "unserved"), reason, class);
            groups.entry(key).or_default().insert(object.id());
        }
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|((severity, ..), objects)| (*severity, Reverse(objects.len())));
    let causes = groups.into_iter();
    causes
        .map(|(((_, severity), reason, subject), objects)| Cause {
            severity,
            reason,
            subject,
            objects: objects.iter().map(ToString::to_string).collect(),
        })
        .collect()
}

pub fn render(causes: &[Cause]) -> String {
    let mut text = String::new();
    for cause in causes {
        let heading = format!("{}: {} {}", cause.severity, cause.reason, cause.subject);
        let count = cause.objects.len();
        let mut objects = cause.objects[..count.min(SHOWN)].join(", ");
        if count > SHOWN {
            objects += &format!(", and {} more", count - SHOWN);
        }
        let heading = printable(heading.trim_end());
        text += &format!("  {heading} ({count})\n      {}\n", printable(&objects));
    }
    if text.is_empty() {
        return text;
    }
    format!("\nby cause:\n{text}")
}

/// `spec.tls[2].secretName` and `spec.tls[0].secretName` have one cause.
fn without_indexes(field: &str) -> String {
    let mut pieces = field.split(['[', ']']);
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for after_index in pieces.skip(1).step_by(2) {
        text += "[]";
        text += after_index;
    }
    text
}
