//! What a peer gets when it asks for this cluster's health.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use http::{HeaderValue, StatusCode};
use tombolo_model::peers::ClusterHealth;

use crate::message::{RequestHead, ResponseHead};
use crate::upstream::hash;

pub const HEALTH_PATH: &str = "/v1/health";

#[derive(Clone)]
pub struct HealthAnswer {
    /// A hash of the text, so that replicas which agree have the same.
    etag: HeaderValue,
    json: Bytes,
}

impl HealthAnswer {
    pub fn new(health: &ClusterHealth) -> Self {
        let json = serde_json::to_vec(health).expect("every key is a string");
        let etag = format!("\"{:016x}\"", hash(&json));
        Self {
            etag: etag.try_into().expect("the tag is visible ASCII"),
            json: json.into(),
        }
    }

    /// It has no body if the peer knows it already.
    pub fn respond(&self, request: &RequestHead) -> (ResponseHead, Option<Bytes>) {
        if request.get(IF_NONE_MATCH) == Some(self.etag.as_bytes()) {
            return (ResponseHead::new(StatusCode::NOT_MODIFIED), None);
        }
        let mut head = ResponseHead::new(StatusCode::OK);
        head.set(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        head.set(ETAG, self.etag.clone());
        (head, Some(self.json.clone()))
    }
}
