//! Problems that have no place in an object's status.

use crate::ObjectRef;

/// Something to tell the author of an object: a log line and a Warning event when it appears, and a
/// line of `check`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub object: ObjectRef,
    pub severity: Severity,
    /// A fixed word in upper camel case.
    pub reason: &'static str,
    /// The field at fault, such as `spec.rules[0].backendRefs[1]`. Empty for the object as a whole.
    pub field: String,
    /// The cause and the fix.
    pub message: String,
    /// The object that was looked for and does not exist, if that is the cause.
    pub missing: Option<ObjectRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Something is rejected or unresolved.
    Error,
    /// Everything is served, but perhaps not as its author expects.
    Warning,
}

impl Finding {
    /// The message, led by the field where there is one.
    pub fn text(&self) -> String {
        if self.field.is_empty() {
            self.message.clone()
        } else {
            format!("{}: {}", self.field, self.message)
        }
    }
}
