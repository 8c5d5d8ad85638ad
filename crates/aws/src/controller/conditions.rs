//! Conditions in the form of Cluster API's contract v1beta1.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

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

/// Others' conditions stay, and so does the time while the status is the same.
fn put(object: &mut Value, mut condition: Value) -> bool {
    let mut all = object["status"]["conditions"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    let at = all
        .iter()
        .position(|old| old["type"] == condition["type"])
        .unwrap_or_else(|| {
            all.push(Value::Null);
            all.len() - 1
        });
    let is_same = all[at]["status"] == condition["status"];
    condition["lastTransitionTime"] = if is_same {
        all[at]["lastTransitionTime"].clone()
    } else {
        json!(Time(Timestamp::now()))
    };
    let is_changed = all[at] != condition;
    all[at] = condition;
    object["status"]["conditions"] = Value::Array(all);
    is_changed
}
