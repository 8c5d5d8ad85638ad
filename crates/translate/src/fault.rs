//! What is wrong with an object, on its way into a condition or a finding.

use std::borrow::Cow;
use std::fmt::{self, Display};

use tombolo_api::ObjectRef;
use tombolo_api::status::{Cause, Condition};

/// It prints as its message, led by its field.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault {
    /// One standard word in upper camel case.
    pub reason: &'static str,
    /// Empty for the object as a whole.
    pub field: String,
    /// The cause and the fix.
    pub message: String,
    /// The object that was looked for and does not exist, for which `check` suggests another.
    pub missing: Option<Box<ObjectRef>>,
}

impl Fault {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            reason,
            field: String::new(),
            message: message.into(),
            missing: None,
        }
    }

    /// Names the field at fault. One that was named before becomes part of the message.
    pub fn at(self, field: impl Display) -> Self {
        Self {
            field: field.to_string(),
            message: self.to_string(),
            ..self
        }
    }

    /// Says that it is another object's fault, in which its field lies.
    pub fn within(self, object: impl Display) -> Self {
        Self {
            field: String::new(),
            message: format!("{object}: {self}"),
            ..self
        }
    }

    pub fn with_reason(self, reason: &'static str) -> Self {
        Self { reason, ..self }
    }

    pub fn map_message(self, reword: impl FnOnce(&str) -> String) -> Self {
        Self {
            message: reword(&self.message),
            ..self
        }
    }

    /// The first reason and field, with all the messages.
    pub fn join(faults: Vec<Fault>) -> Option<Self> {
        faults.into_iter().reduce(|all, next| Self {
            message: format!("{}; {next}", all.message),
            missing: all.missing.or(next.missing),
            ..all
        })
    }

    pub fn denies(&self, kind: &'static str) -> Condition {
        self.condition(kind, false)
    }

    /// For the types of condition that are a fault when they are true.
    pub fn affirms(&self, kind: &'static str) -> Condition {
        self.condition(kind, true)
    }

    fn condition(&self, kind: &'static str, status: bool) -> Condition {
        let cause = Cause {
            field: self.field.clone(),
            missing: self.missing.as_deref().cloned(),
        };
        Condition {
            cause: Some(Box::new(cause)),
            ..Condition::new(kind, status, self.reason, self.to_string())
        }
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.field.is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        f.write_str(&self.message)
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
