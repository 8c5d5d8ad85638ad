//! The Secrets of the hub that a Placement copies.

use serde_json::json;

use super::{Source, portable};
use crate::manifest::Manifest;
use crate::object::{Key, Object, fields, pick, text};
use crate::{Fault, keys};

/// The manifest of the copy of a Secret, which is `None` if the hub has no placeable one.
pub(super) fn copy(source: &Source, key: &Key, secret: Option<&Object>) -> Result<Manifest, Fault> {
    let Some(secret) = secret.filter(|it| is_placeable(it)) else {
        let message = format!(
            "the hub has no Secret {key} with the label {}: \"true\"",
            keys::PLACEABLE
        );
        return Err(Fault::new("SecretNotFound", message));
    };
    if let Some(what) = credential(secret) {
        let message = format!("the hub's Secret {key} is {what}, and is never placed");
        return Err(Fault::new("SecretRefused", message));
    }
    // Only a file can have these, and a member's refusal would quote them.
    if fields(&secret.body["data"])
        .values()
        .any(|it| !it.is_string())
    {
        let message = format!("the values of the Secret {key} must be text; put them in quotes");
        return Err(Fault::new("SecretRefused", message));
    }
    let mut manifest = pick(&secret.body, &["data", "type", "immutable"]);
    manifest["metadata"] = json!({ "labels": secret.labels, "annotations": secret.annotations });
    portable::drop_hub_marks(&mut manifest["metadata"]);
    for label in [keys::PLACEABLE, keys::PLACEMENT] {
        portable::take(&mut manifest["metadata"]["labels"], label);
    }
    Ok(source.mark(manifest))
}

fn is_placeable(secret: &Object) -> bool {
    let label = secret.labels.get(keys::PLACEABLE);
    label.is_some_and(|value| value == "true" || value.is_empty())
}

/// What the Secret is, if it opens a cluster.
pub(crate) fn credential(secret: &Object) -> Option<&'static str> {
    let kind = text(&secret.body["type"]);
    if secret.labels.contains_key(keys::MEMBER) {
        Some("a member's kubeconfig")
    } else if secret.labels.contains_key(keys::CLUSTER_NAME) || kind == "cluster.x-k8s.io/secret" {
        Some("one of Cluster API's")
    } else if kind == keys::TOKEN_SECRET {
        Some("a token for the hub")
    } else {
        None
    }
}
