//! Conditions.

use std::fmt::Display;

use serde_json::{Value, json};
use tombolo_api::status::set_condition;

use super::planner::{Planner, Wait};
use crate::Fault;
use crate::availability::PROGRESSING;
use crate::object::{Object, items};

pub(super) const READY: &str = "Ready";
pub(super) const AVAILABLE: &str = "Available";
/// How many faults one message names.
const MAX_NAMED: usize = 5;

pub(super) struct Condition {
    pub kind: &'static str,
    pub holds: bool,
    pub reason: String,
    pub message: String,
}

impl Condition {
    pub fn new(kind: &'static str, holds: bool, reason: &str, message: &str) -> Self {
        Self {
            kind,
            holds,
            reason: reason.to_owned(),
            message: message.to_owned(),
        }
    }

    /// True with the given reason and message, unless there is a problem.
    pub fn unless(fault: Option<&Fault>, kind: &'static str, reason: &str, message: &str) -> Self {
        fault.map_or_else(
            || Self::new(kind, true, reason, message),
            |it| Self::new(kind, false, it.reason, &it.message),
        )
    }
}

/// The object's conditions with ours set. Those of others stay, and so does the time of one that
/// has not turned.
pub(super) fn conditions(
    cx: &Planner<'_>,
    object: Option<&Object>,
    ours: impl IntoIterator<Item = Condition>,
) -> Value {
    let mut all = object.map_or(Vec::new(), |object| {
        items(&object.status()["conditions"]).to_vec()
    });
    let now = cx.time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    for condition in ours {
        let condition = json!({
            "type": condition.kind,
            "status": if condition.holds { "True" } else { "False" },
            "reason": condition.reason,
            "message": condition.message,
            "observedGeneration": object.and_then(|object| object.generation),
        });
        set_condition(&mut all, condition, &now);
    }
    all.into()
}

/// Sums up how things stand on each member. What is stuck is told at once, and anything else when
/// it has settled.
pub(super) fn verdict<'a>(
    waits: impl IntoIterator<Item = (impl Display, &'a Wait)>,
) -> Result<(), Wait> {
    let mut stuck = Vec::new();
    let mut is_settled = true;
    for (subject, wait) in waits {
        match wait {
            Wait::Soon => is_settled = false,
            Wait::Stuck(fault) => stuck.push((subject, fault)),
        }
    }
    // What only follows from another fault, or may pass, comes last.
    stuck.sort_by_key(|(_, fault)| matches!(fault.reason, "Waiting" | PROGRESSING));
    let Some((_, first)) = stuck.first() else {
        return is_settled.then_some(()).ok_or(Wait::Soon);
    };
    let mut messages: Vec<_> = stuck
        .iter()
        .take(MAX_NAMED)
        .map(|(subject, fault)| format!("{subject}: {fault}"))
        .collect();
    if stuck.len() > MAX_NAMED {
        messages.push(format!("and {} more", stuck.len() - MAX_NAMED));
    }
    Err(Fault::new(first.reason, messages.join("; ")).into())
}

/// The same, from the results of all.
pub(super) fn verdict_of(
    results: impl IntoIterator<Item = (impl Display, Result<(), Wait>)>,
) -> Result<(), Wait> {
    let waits: Vec<_> = results
        .into_iter()
        .filter_map(|(subject, result)| Some((subject, result.err()?)))
        .collect();
    verdict(waits.iter().map(|(subject, wait)| (subject, wait)))
}

/// The condition for a verdict, or `None` while it is too early to say.
pub(super) fn settled(
    verdict: &Result<(), Wait>,
    kind: &'static str,
    reason: &str,
    message: &str,
) -> Option<Condition> {
    match verdict {
        Ok(()) => Some(Condition::new(kind, true, reason, message)),
        Err(Wait::Stuck(fault)) => Some(Condition::unless(Some(fault), kind, reason, message)),
        Err(Wait::Soon) => None,
    }
}

/// Whether the conditions in a status have this one as `value`.
pub(super) fn has(status: &Value, kind: &str, value: &str) -> bool {
    items(&status["conditions"])
        .iter()
        .any(|condition| condition["type"] == kind && condition["status"] == value)
}
