//! A problem that knows its place in a status.

use std::borrow::Cow;

use tombolo_api::status::Condition;

/// One standard reason, and a message with the cause and the fix.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault {
    pub reason: &'static str,
    pub message: String,
}

impl Fault {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
        }
    }

    /// Names the field at fault.
    pub fn at(self, field: impl std::fmt::Display) -> Self {
        Self {
            message: format!("{field}: {}", self.message),
            ..self
        }
    }

    /// The first reason with all the messages.
    pub fn join(faults: Vec<Fault>) -> Option<Self> {
        faults.into_iter().reduce(|mut all, next| {
            all.message = format!("{}; {}", all.message, next.message);
            all
        })
    }

    pub fn denies(&self, kind: &'static str) -> Condition {
        Condition::new(kind, false, self.reason, self.message.clone())
    }
}

/// A condition that is true unless there is a fault.
pub(crate) fn unless(
    fault: Option<&Fault>,
    kind: &'static str,
    message: impl Into<Cow<'static, str>>,
) -> Condition {
    fault.map_or_else(|| Condition::ok(kind, message), |fault| fault.denies(kind))
}
