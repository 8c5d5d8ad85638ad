//! Writes one status.

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tombolo_api::status::{self, Body, Condition, Status, condition};
use tombolo_api::{Kind, ObjectRef};

use super::{Live, Write, Writer, reference};
use crate::FIELD_MANAGER;
use crate::watch::{dynamic_api, resource};

impl Writer {
    /// `None` if the live status already says what ours does.
    pub(super) fn status_write(&self, id: &ObjectRef, live: &Live) -> Option<Write> {
        if !self.options.writes_status {
            return None;
        }
        let ours = self.statuses.get(id).map(AsRef::as_ref);
        let old = live.value();
        let now = k8s_openapi::jiff::Timestamp::now()
            .strftime("%Y-%m-%dT%H:%M:%SZ")
            .to_string();
        let mut new = status::merge(
            id.kind,
            ours,
            &old,
            &self.options.controller_names,
            Some(&now),
        );
        if new == old {
            return None;
        }
        if id.kind == Kind::Ingress && new["loadBalancer"].get("ingress").is_none() {
            // A merge patch clears a field only by naming it.
            new["loadBalancer"]["ingress"] = Value::Null;
        }
        let patch =
            json!({ "metadata": { "resourceVersion": live.resource_version }, "status": new });
        let transitions = class_transitions(ours, &old);
        let api = dynamic_api(
            &self.client,
            Some(&id.namespace),
            &resource(id.kind, live.version),
        );
        let events = self.events.clone();
        let regarding = reference(id, Some(&live.uid));
        let name = id.name.clone();
        Some(Box::pin(async move {
            let params = PatchParams {
                field_manager: Some(FIELD_MANAGER.to_owned()),
                ..PatchParams::default()
            };
            let written = api
                .patch_status(&name, &params, &Patch::Merge(patch))
                .await?;
            for condition in transitions {
                events
                    .normal(regarding.clone(), condition.reason, &condition.message)
                    .await;
            }
            Ok(written.metadata.resource_version)
        }))
    }
}

/// The conditions of a class that have flipped and deserve an event. Judging by the live status
/// means that a restart or a new leader repeats none.
fn class_transitions(ours: Option<&Status>, live: &Value) -> Vec<Condition> {
    let Some(Status {
        body: Body::Class { conditions, .. },
        ..
    }) = ours
    else {
        return Vec::new();
    };
    let is_live = |ours: &Condition| {
        let mut live = live["conditions"].as_array().into_iter().flatten();
        live.any(|live| {
            live["type"] == ours.kind
                && live["status"] == if ours.status { "True" } else { "False" }
        })
    };
    conditions
        .iter()
        .filter(|ours| (ours.status || ours.kind == condition::ACTIVE) && !is_live(ours))
        .cloned()
        .collect()
}
