//! Conditions in the form of Cluster API's contract v1beta1.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tombolo_api::status::set_condition;

use super::resources::items;

const MAX_MESSAGE_BYTES: usize = 1024;

/// Why a condition is False.
#[derive(Clone, Debug)]
pub struct Fault {
    pub is_error: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Fault {
    pub fn info(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            is_error: false,
            reason,
            message: message.into(),
        }
    }

    pub fn error(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            is_error: true,
            reason,
            message: message.into(),
        }
    }
}

/// Sets a condition, which is True if there is no problem. Returns whether that changed it.
pub fn set(object: &mut Value, kind: &str, fault: Option<&Fault>) -> bool {
    let mut condition =
        json!({"type": kind, "status": if fault.is_some() { "False" } else { "True" }});
    if let Some(Fault {
        is_error,
        reason,
        message,
    }) = fault
    {
        condition["severity"] = json!(if *is_error { "Error" } else { "Info" });
        condition["reason"] = json!(reason);
        if !message.is_empty() {
            condition["message"] = json!(message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]);
        }
    }
    put(object, condition)
}

pub fn set_paused(object: &mut Value, is_paused: bool) {
    let (status, reason) = if is_paused {
        ("True", "Paused")
    } else {
        ("False", "NotPaused")
    };
    put(
        object,
        json!({"type": "Paused", "status": status, "reason": reason}),
    );
}

fn put(object: &mut Value, condition: Value) -> bool {
    let mut all = items(&object["status"]["conditions"]).to_vec();
    let now = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let is_changed = set_condition(&mut all, condition, &now);
    object["status"]["conditions"] = Value::Array(all);
    is_changed
}
