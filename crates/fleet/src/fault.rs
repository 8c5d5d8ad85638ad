//! What stands in the way.

use crate::keys;
use crate::object::Object;

/// A fault in the terms of a condition. Its message never holds a credential.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub reason: &'static str,
    pub message: String,
}

impl Fault {
    /// Messages can come from a member, and end up in status.
    const MAX_BYTES: usize = 1024;
    /// The reason of a write that was overtaken by events.
    pub(crate) const STALE: &str = "Stale";
    /// The reason of a member that has exceeded its allowance of memory.
    pub(crate) const TOO_LARGE: &str = "TooLarge";
    /// The reason of a read of a kind whose CRD is missing.
    pub(crate) const KIND_NOT_SERVED: &str = "KindNotServed";

    pub(crate) fn new(reason: &'static str, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(Self::MAX_BYTES));
        Self { reason, message }
    }

    /// For an object that stands where a copy should be.
    pub(crate) fn not_ours(kind: &str, existing: &Object) -> Self {
        let whose = match existing.owner() {
            Some(owner) => format!("belongs to {owner}"),
            None => format!(
                "is not ours; remove it, or adopt it with the annotation {}: \"true\"",
                keys::ADOPT
            ),
        };
        Self::new(
            "NotOurs",
            format!("{kind} {} exists and {whose}", existing.key),
        )
    }

    /// The same fault, said of an object or a member.
    pub(crate) fn about(&self, subject: impl std::fmt::Display) -> Self {
        Self::new(self.reason, format!("{subject}: {}", self.message))
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.reason == Self::STALE
    }

    /// Whether a cluster has answered that it lacks a kind, or keeps it from us.
    pub(crate) fn is_unavailable_kind(&self) -> bool {
        matches!(self.reason, Self::KIND_NOT_SERVED | "Forbidden")
    }

    /// Whether the cluster gave no clear answer. A read may then work next time, and a write may take
    /// effect all the same.
    pub fn leaves_doubt(&self) -> bool {
        matches!(self.reason, "Failed" | "Unreachable")
    }
}

impl From<kube::Error> for Fault {
    fn from(error: kube::Error) -> Self {
        let message = tombolo_cluster::describe(&error);
        let reason = match tombolo_cluster::status_code(&error) {
            // An API server takes an apply with an unknown field for a fault of its own.
            Some(500) if message.contains("failed to create typed patch object") => "Rejected",
            Some(401) => "Unauthorized",
            Some(403) => "Forbidden",
            Some(404) => "NotFound",
            Some(409) => Self::STALE,
            Some(400 | 413 | 422) => "Rejected",
            Some(_) => "Failed",
            None => "Unreachable",
        };
        Self::new(reason, message)
    }
}
