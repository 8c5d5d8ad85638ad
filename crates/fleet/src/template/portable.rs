//! Makes a manifest fit any member: without what another cluster has decided for it, what a member's
//! own controllers will, and what only server-side apply refuses.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tombolo_api::keys::DRAINING;

use super::{ObjectId, Source};
use crate::keys;
use crate::manifest::Manifest;
use crate::object::{items, pick, text, without_nulls};

/// Annotations that a cluster's own controllers write, by their beginnings.
const ANNOTATED_BY_CLUSTERS: [&str; 10] = [
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
    "autoscaling.alpha.kubernetes.io/conditions",
    "autoscaling.alpha.kubernetes.io/current-metrics",
    "batch.kubernetes.io/",
    "kubernetes.io/service-account.uid",
    "cloud.google.com/neg-status",
];

/// The manifest of the copy of an object that was written for one cluster, or read from one.
pub(super) fn manifest(source: &Source, id: &ObjectId, original: Value) -> Manifest {
    let row = id.kind.row();
    let mut object = without_nulls(original);
    let was_exported = is_exported(&object);
    let kept: &[&str] = if was_exported {
        &["labels", "annotations"]
    } else {
        &["labels", "annotations", "finalizers"]
    };
    object["metadata"] = pick(&object["metadata"], kept);
    drop_hub_marks(&mut object["metadata"]);
    if was_exported {
        if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
            annotations
                .retain(|key, _| !ANNOTATED_BY_CLUSTERS.iter().any(|it| key.starts_with(it)));
        }
        (row.forget)(&mut object);
    }
    (row.cede)(&mut object);
    if let Some(pods) = row.pod_spec.and_then(|at| object.pointer_mut(at)) {
        super::repeats::drop_from(pods);
    }
    let api_version = take(&mut object, "apiVersion").unwrap_or_default();
    for field in ["kind", "status"] {
        take(&mut object, field);
    }
    source.mark(object).at(text(&api_version))
}

/// Whether it has what only an API server gives an object.
pub(crate) fn is_exported(object: &Value) -> bool {
    ["uid", "resourceVersion", "creationTimestamp"]
        .iter()
        .any(|field| object["metadata"][field].is_string())
}

/// Takes out the marks that would have a hub, or a member's own GitOps tool or kubectl, take the copy
/// for something else, and prune it.
pub(crate) fn drop_hub_marks(metadata: &mut Value) {
    if let Some(annotations) = metadata.get_mut("annotations") {
        if take(annotations, keys::LEAVING_SINCE).is_some() {
            take(annotations, DRAINING);
        }
        for key in [
            keys::PLACED_ON,
            keys::LAST_APPLIED,
            "argocd.argoproj.io/tracking-id",
        ] {
            take(annotations, key);
        }
    }
    drop_at(metadata, "/labels", &["applyset.kubernetes.io/part-of"]);
}

/// Its only field is the list of finalizers, which the member keeps.
pub(crate) fn namespace(object: &mut Value) {
    take(object, "spec");
}

pub(crate) fn account(object: &mut Value) {
    if items(&object["secrets"]).is_empty() {
        take(object, "secrets");
    }
}

pub(crate) fn account_tokens(object: &mut Value) {
    if let Some(Value::Array(secrets)) = object.get_mut("secrets") {
        secrets.retain(|secret| !text(&secret["name"]).contains("-token-"));
    }
}

pub(crate) fn aggregated_rules(object: &mut Value) {
    if object["aggregationRule"].is_object() {
        take(object, "rules");
    }
}

/// Leaves `caBundle` to the controller that fills it in, if it is blank or an annotation asks for one.
pub(crate) fn injected_authority(object: &mut Value) {
    let annotations = object["metadata"]["annotations"].as_object();
    let mut keys = annotations.into_iter().flatten().map(|(key, _)| key);
    let is_injected = keys.any(|key| key.contains("/inject-") && key.contains("ca"));
    let cede = |holder: &mut Value| {
        // The second is a newline, which generators write in place of a bundle.
        if is_injected || matches!(text(&holder["caBundle"]), "" | "Cg==") {
            take(holder, "caBundle");
        }
    };
    for webhook in each(object, "/webhooks") {
        webhook.get_mut("clientConfig").map(cede);
    }
    for pointer in ["/spec", "/spec/conversion/webhook/clientConfig"] {
        object.pointer_mut(pointer).map(cede);
    }
}

/// A Job that deleted itself would be placed, and so run, again and again.
pub(crate) fn job_lifetime(object: &mut Value) {
    drop_at(object, "/spec", &["ttlSecondsAfterFinished"]);
}

pub(crate) fn job_selector(object: &mut Value) {
    if object["spec"]["manualSelector"] == true {
        return;
    }
    let generated = [
        "controller-uid",
        "job-name",
        "batch.kubernetes.io/controller-uid",
        "batch.kubernetes.io/job-name",
    ];
    drop_at(object, "/spec", &["selector"]);
    drop_at(object, "/metadata/labels", &generated);
    drop_at(object, "/spec/template/metadata/labels", &generated);
}

pub(crate) fn pod(object: &mut Value) {
    drop_at(object, "/spec", &["nodeName", "priority"]);
}

pub(crate) fn claim(object: &mut Value) {
    drop_at(object, "/spec", &["volumeName"]);
}

pub(crate) fn claim_templates(object: &mut Value) {
    for template in each(object, "/spec/volumeClaimTemplates") {
        take(template, "status");
    }
}

pub(crate) fn volume(object: &mut Value) {
    drop_at(object, "/spec/claimRef", &["uid", "resourceVersion"]);
}

/// Hardly anybody writes `clusterIPs`, so it shows an export whose metadata has been tidied.
pub(crate) fn service(object: &mut Value) {
    if object["spec"]["clusterIPs"].is_array() {
        service_addresses(object);
    }
    if object["spec"]["clusterIP"] == "" {
        drop_at(object, "/spec", &["clusterIP"]);
    }
}

pub(crate) fn service_addresses(object: &mut Value) {
    if object["spec"]["ipFamilyPolicy"] == "SingleStack" {
        drop_at(object, "/spec", &["ipFamilies"]);
    }
    object.get_mut("spec").map(drop_allocated);
}

/// A cluster IP in a Service's spec shows one cluster's choices, and those suit no other.
pub(super) fn drop_allocated(spec: &mut Value) {
    if matches!(text(&spec["clusterIP"]), "" | "None") {
        return;
    }
    for field in ["clusterIP", "clusterIPs", "healthCheckNodePort"] {
        take(spec, field);
    }
    for port in each(spec, "/ports") {
        take(port, "nodePort");
    }
}

fn drop_at(value: &mut Value, pointer: &str, fields: &[&str]) {
    if let Some(holder) = value.pointer_mut(pointer) {
        for field in fields {
            take(holder, field);
        }
    }
}

pub(crate) fn take(value: &mut Value, field: &str) -> Option<Value> {
    value.as_object_mut()?.remove(field)
}

/// The items of the list at a pointer.
pub(super) fn each<'v>(
    value: &'v mut Value,
    pointer: &str,
) -> impl Iterator<Item = &'v mut Value> + use<'v> {
    value
        .pointer_mut(pointer)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

/// Moves the keys of a Secret's `stringData` into `data`. One that is dropped from `stringData` would
/// stay in `data` for ever.
pub(crate) fn fold_string_data(secret: &mut Value) {
    let Some(Value::Object(plain)) = take(secret, "stringData") else {
        return;
    };
    // Data of the wrong type is left for an API server to refuse.
    if secret["data"].is_object() || secret["data"].is_null() {
        for (key, value) in plain {
            secret["data"][key] = match value {
                Value::String(text) => json!(BASE64_STANDARD.encode(text)),
                other => other,
            };
        }
    }
}
