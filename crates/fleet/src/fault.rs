//! What stands in the way.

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

    pub(crate) fn is_stale(&self) -> bool {
        self.reason == Self::STALE
    }

    /// Whether a cluster has answered that it lacks a kind, or keeps it from us.
    pub(crate) fn is_unavailable_kind(&self) -> bool {
        matches!(self.reason, Self::KIND_NOT_SERVED | "Forbidden")
    }

    /// Whether the write that it ended may take effect all the same.
    pub(crate) fn leaves_doubt(&self) -> bool {
        matches!(self.reason, "Failed" | "Unreachable")
    }
}

impl From<kube::Error> for Fault {
    fn from(error: kube::Error) -> Self {
        let reason = match tombolo_cluster::status_code(&error) {
            Some(401) => "Unauthorized",
            Some(403) => "Forbidden",
            Some(404) => "NotFound",
            Some(409) => Self::STALE,
            Some(400 | 413 | 422) => "Rejected",
            Some(_) => "Failed",
            None => "Unreachable",
        };
        Self::new(reason, tombolo_cluster::describe(&error))
    }
}
