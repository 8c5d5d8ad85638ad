//! Kubernetes events.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tracing::warn;

use crate::describe;

/// The API server refuses longer ones.
const MAX_NOTE_BYTES: usize = 1024;
const MAX_INSTANCE_BYTES: usize = 128;
const TIMEOUT: Duration = Duration::from_secs(10);

/// Publishes events. They are a courtesy, so one that fails is dropped, and a run of failures is
/// logged once.
///
/// Each call makes an event of its own: callers report transitions, so there are no repeats to fold
/// into a series.
#[derive(Clone)]
pub struct Events {
    client: Client,
    controller: &'static str,
    is_failing: Arc<AtomicBool>,
}

impl Events {
    /// `controller` is a qualified name, such as `tombolo.dev/gateway`.
    pub fn new(client: &Client, controller: &'static str) -> Self {
        Self {
            client: client.clone(),
            controller,
            is_failing: Arc::default(),
        }
    }

    pub async fn normal(&self, regarding: ObjectReference, reason: &str, note: &str) {
        self.publish("Normal", regarding, reason, note).await;
    }

    pub async fn warning(&self, regarding: ObjectReference, reason: &str, note: &str) {
        self.publish("Warning", regarding, reason, note).await;
    }

    async fn publish(&self, kind: &str, regarding: ObjectReference, reason: &str, note: &str) {
        let api: Api<Event> = Api::namespaced(
            self.client.clone(),
            regarding.namespace.as_deref().unwrap_or("default"),
        );
        let stem = tombolo_api::syntax::to_label(regarding.name.as_deref().unwrap_or_default(), 63);
        let event = Event {
            metadata: ObjectMeta {
                name: Some(format!("{stem}.{:016x}", rand::random::<u64>())),
                ..ObjectMeta::default()
            },
            action: Some("Reconcile".to_owned()),
            event_time: Some(MicroTime(k8s_openapi::jiff::Timestamp::now())),
            note: Some(cut(note, MAX_NOTE_BYTES)),
            reason: Some(reason.to_owned()),
            regarding: Some(regarding),
            reporting_controller: Some(self.controller.to_owned()),
            reporting_instance: Some(cut(&crate::lease::replica_name(), MAX_INSTANCE_BYTES)),
            type_: Some(kind.to_owned()),
            ..Event::default()
        };
        let failure =
            match tokio::time::timeout(TIMEOUT, api.create(&PostParams::default(), &event)).await {
                Ok(result) => result.err().map(|error| describe(&error)),
                Err(_) => Some("the call timed out".to_owned()),
            };
        let was_failing = self.is_failing.swap(failure.is_some(), Ordering::Relaxed);
        if let Some(error) = failure.filter(|_| !was_failing) {
            warn!("cannot publish events: {error}");
        }
    }
}

fn cut(text: &str, bytes: usize) -> String {
    text[..text.floor_char_boundary(bytes)].to_owned()
}
