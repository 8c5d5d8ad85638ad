//! What the writer remembers of an object in the cluster.

use kube::api::{ApiResource, DynamicObject};
use serde_json::Value;
use tombolo_api::{Kind, keys};

#[derive(Debug)]
pub struct Live {
    /// The API version that served it.
    pub(super) version: &'static str,
    pub(super) uid: Box<str>,
    pub(super) resource_version: Box<str>,
    /// Its status, or for an object that we made, all of it. Text is far smaller than a tree.
    json: Box<str>,
    /// We have changed it, and wait for the watch to say so.
    pub(super) is_outdated: bool,
}

impl Live {
    pub(crate) fn is_kept_for(kind: Kind) -> bool {
        kind.has_status() || matches!(kind, Kind::Service | Kind::EndpointSlice | Kind::ConfigMap)
    }

    /// `None` for an object that we would never write.
    pub(crate) fn new(
        kind: Kind,
        raw: DynamicObject,
        served: &ApiResource,
        instance: &str,
    ) -> Option<Self> {
        let is_marked = raw
            .metadata
            .labels
            .as_ref()
            .and_then(|labels| labels.get(keys::INSTANCE))
            .is_some_and(|mark| mark == instance);
        let json = if kind.has_status() {
            raw.data["status"].to_string()
        } else if is_marked && Self::is_kept_for(kind) {
            serde_json::to_string(&raw).ok()?
        } else {
            return None;
        };
        Some(Self {
            version: kind
                .versions()
                .iter()
                .find(|version| **version == served.version)?,
            uid: raw.metadata.uid?.into(),
            resource_version: raw.metadata.resource_version?.into(),
            json: json.as_str().into(),
            is_outdated: false,
        })
    }

    pub(super) fn value(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}
