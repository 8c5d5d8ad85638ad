//! Policies of kinds that tombolo does not read. Their targets are served without them.

use std::collections::BTreeSet;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, GroupVersionKind, ListParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tombolo_api::foreign::{POLICY_LABEL, PolicyTarget};
use tombolo_api::{Kind, ObjectRef, Str};
use tombolo_cluster::describe;
use tombolo_cluster::watch::dynamic_api;
use tombolo_inspect::diagnostic::Diagnostic;
use tombolo_translate::{Translation, object_ref};
use tracing::warn;

pub struct UnreadPolicy {
    /// Its kind, group, namespace and name.
    title: String,
    targets: Vec<PolicyTarget>,
}

impl UnreadPolicy {
    /// Files need not hold a kind's CRD, so there a policy is known by its having targets.
    pub fn of(document: &Value) -> Option<Self> {
        let kind = document["kind"].as_str()?;
        let (group, _) = document["apiVersion"].as_str()?.split_once('/')?;
        let metadata = &document["metadata"];
        let name = metadata["name"].as_str()?;
        let namespace = Str::from(metadata["namespace"].as_str().unwrap_or("default"));
        let targets = PolicyTarget::all(&namespace, document);
        (!targets.is_empty()).then(|| Self {
            title: format!("{kind}.{group} {namespace}/{name}"),
            targets,
        })
    }
}

/// Those whose CRDs have Gateway API's label for policies. What cannot be listed is logged.
pub(super) async fn in_cluster(client: &Client) -> Vec<UnreadPolicy> {
    let api: Api<CustomResourceDefinition> = Api::all(client.clone());
    let definitions = match api.list(&ListParams::default().labels(POLICY_LABEL)).await {
        Ok(list) => list.items,
        Err(error) => {
            warn!(
                "cannot look for other kinds of policy: {}",
                describe(&error)
            );
            Vec::new()
        }
    };
    let mut policies = Vec::new();
    for resource in definitions.iter().filter_map(unread_resource) {
        match dynamic_api(client, None, &resource)
            .list(&ListParams::default())
            .await
        {
            Ok(list) => policies.extend(list.iter().filter_map(|it| UnreadPolicy::of(&json!(it)))),
            Err(error) => warn!("cannot read {}: {}", resource.plural, describe(&error)),
        }
    }
    policies
}

fn unread_resource(definition: &CustomResourceDefinition) -> Option<ApiResource> {
    let spec = &definition.spec;
    if Kind::find(&spec.group, &spec.names.kind).is_some() {
        return None;
    }
    let version = spec.versions.iter().find(|version| version.served)?;
    let kind = GroupVersionKind::gvk(&spec.group, &version.name, &spec.names.kind);
    Some(ApiResource::from_gvk_with_plural(&kind, &spec.names.plural))
}

/// A warning on each object that we serve and that one of the policies targets.
pub(super) fn diagnostics(policies: &[UnreadPolicy], translation: &Translation) -> Vec<Diagnostic> {
    let backends = translation
        .model
        .upstreams
        .keys()
        .map(|id| object_ref(&id.service));
    let served: BTreeSet<ObjectRef> = translation
        .statuses
        .keys()
        .cloned()
        .chain(backends)
        .collect();
    let mut diagnostics = Vec::new();
    for policy in policies {
        let mut covered = BTreeSet::new();
        for target in &policy.targets {
            let is_selected = |id: &&ObjectRef| {
                translation
                    .store
                    .get(id)
                    .is_some_and(|object| target.covers(id, object.labels()))
            };
            match target.named() {
                Some(id) => covered.extend(served.get(&id)),
                None => covered.extend(served.iter().filter(is_selected)),
            }
        }
        for id in covered {
            let message = format!(
                "it is served without {}, a kind that tombolo does not read",
                policy.title
            );
            diagnostics.push(Diagnostic::warning(id.clone(), "IgnoredPolicy", message));
        }
    }
    diagnostics
}
