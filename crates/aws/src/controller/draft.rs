//! An AWSCluster that is being edited, and the writes that store it.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Api;
use kube::api::{DynamicObject, PostParams};
use serde::Deserialize;
use serde_json::{Value, json};
use tombolo_cluster::FIELD_MANAGER;

use crate::world::ById;

const FINALIZER: &str = "awscluster.infrastructure.cluster.x-k8s.io";
/// The annotation that holds the keys of the tags that we have put on the user's subnets.
const ADDED_TAGS: &str = "tombolo.dev/subnet-tags";

pub struct Draft<'a> {
    api: Api<DynamicObject>,
    name: &'a str,
    /// As the API server has it.
    stored: Value,
    /// As we want it.
    pub object: Value,
}

impl<'a> Draft<'a> {
    pub fn new(api: Api<DynamicObject>, name: &'a str, object: Value) -> Self {
        Self {
            api,
            name,
            stored: object.clone(),
            object,
        }
    }

    pub async fn set_finalizer(&mut self, is_held: bool) -> kube::Result<()> {
        if has_finalizer(&self.object) != is_held {
            let mut all = finalizers(&self.object).to_vec();
            all.retain(|name| name != FINALIZER);
            all.extend(is_held.then(|| json!(FINALIZER)));
            self.object["metadata"]["finalizers"] = all.into();
        }
        self.save().await
    }

    pub async fn note_added_tags(&mut self, tags: &ById<BTreeSet<String>>) -> kube::Result<()> {
        self.object["metadata"]["annotations"][ADDED_TAGS] = json!(json!(tags).to_string());
        self.save().await
    }

    /// Stores the metadata and the spec, if they have changed.
    pub async fn save(&mut self) -> kube::Result<()> {
        if ["metadata", "spec"]
            .iter()
            .any(|part| self.object[part] != self.stored[part])
        {
            self.stored = json!(
                self.api
                    .replace(self.name, &params(), &self.body()?)
                    .await?
            );
            for part in ["metadata", "spec"] {
                self.object[part] = self.stored[part].clone();
            }
        }
        Ok(())
    }

    pub async fn save_status(&mut self) -> kube::Result<()> {
        self.object["status"]["ready"] = json!(self.object["status"]["ready"] == true);
        if self.object["status"] != self.stored["status"] {
            self.api
                .replace_status(self.name, &params(), &self.body()?)
                .await?;
        }
        Ok(())
    }

    fn body(&self) -> kube::Result<DynamicObject> {
        DynamicObject::deserialize(&self.object).map_err(kube::Error::SerdeError)
    }

    pub fn reference(&self) -> ObjectReference {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let metadata = &self.object["metadata"];
        ObjectReference {
            api_version: text(&self.object["apiVersion"]),
            kind: text(&self.object["kind"]),
            namespace: text(&metadata["namespace"]),
            name: text(&metadata["name"]),
            uid: text(&metadata["uid"]),
            ..ObjectReference::default()
        }
    }
}

/// Reads which tags we have put on the user's subnets.
pub fn added_tags(object: &Value) -> ById<BTreeSet<String>> {
    object["metadata"]["annotations"][ADDED_TAGS]
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

pub fn has_finalizer(object: &Value) -> bool {
    finalizers(object).iter().any(|name| name == FINALIZER)
}

fn finalizers(object: &Value) -> &[Value] {
    super::resources::items(&object["metadata"]["finalizers"])
}

fn params() -> PostParams {
    PostParams {
        field_manager: Some(FIELD_MANAGER.to_owned()),
        ..PostParams::default()
    }
}
