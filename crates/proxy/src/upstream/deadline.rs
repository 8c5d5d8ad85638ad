//! When a wait for a backend ends.

use std::time::{Duration, Instant};

use crate::message::Reason;

/// When time runs out, and the reason that is then given.
pub(super) type Deadline = Option<(Instant, Reason)>;

/// The end of a wait that begins at `start`.
pub(super) fn after(start: Instant, time: Option<Duration>) -> Deadline {
    Some((start.checked_add(time?)?, Reason::BackendTimeout))
}

pub(super) fn earlier(a: Deadline, b: Deadline) -> Deadline {
    match (a, b) {
        (Some(a), Some(b)) => Some(if b.0 < a.0 { b } else { a }),
        _ => a.or(b),
    }
}

/// The reason to give, if time has run out.
pub(super) fn overdue(deadline: Deadline) -> Option<Reason> {
    let (at, reason) = deadline?;
    (at <= Instant::now()).then_some(reason)
}
