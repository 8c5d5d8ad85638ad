//! Finds, with no cluster, what a hub or a member would refuse.

use std::sync::LazyLock;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tombolo_api::syntax;

use crate::object::{items, text};
use crate::{Invalid, crds};

/// Fields that workloads often have. One of these in the wrong place, or something like one, is a
/// slip. Any other may come from a later Kubernetes.
const COMMON_FIELDS: &str = "affinity annotations args command containerPort containers env envFrom \
    httpGet image imagePullPolicy imagePullSecrets initContainers labels limits livenessProbe \
    matchLabels maxReplicas metadata metrics minReplicas mountPath name nodeSelector ports protocol \
    readinessProbe replicas requests resources restartPolicy scaleTargetRef schedule securityContext \
    selector serviceAccountName spec startupProbe strategy template tolerations value valueFrom \
    volumeMounts volumes";

static HUB_CRDS: LazyLock<Value> = LazyLock::new(|| json!(crds::hub()));

pub struct Mistake {
    pub invalid: Invalid,
    /// Whether it is sure to be refused.
    pub is_certain: bool,
}

impl From<Invalid> for Mistake {
    fn from(invalid: Invalid) -> Self {
        Self {
            invalid,
            is_certain: true,
        }
    }
}

/// Holds a document to the schema of its CRD. `None` if it is none of the hub's.
pub(crate) fn in_hub_object(document: &Value) -> Option<Vec<Mistake>> {
    let (group, version) = text(&document["apiVersion"]).split_once('/')?;
    let kind = text(&document["kind"]);
    let of_group = || {
        items(&HUB_CRDS)
            .iter()
            .map(|it| &it["spec"])
            .filter(|it| it["group"] == group)
    };
    let Some(crd) = of_group().find(|it| it["names"]["kind"] == kind) else {
        let meant = syntax::nearest(kind, of_group().map(|it| text(&it["names"]["kind"])));
        let message = match meant {
            Some(meant) => format!("the hub has no such kind; did you mean {meant}?"),
            None if group.starts_with("components.") && of_group().next().is_some() => {
                "this kind has no wrapper; put it in a Placement".to_owned()
            }
            None => return None,
        };
        return Some(vec![Invalid::new("kind", message).into()]);
    };
    let Some(served) = items(&crd["versions"])
        .iter()
        .find(|it| it["name"] == version)
    else {
        let message = format!("expected {group}/{}", text(&crd["versions"][0]["name"]));
        return Some(vec![Invalid::new("apiVersion", message).into()]);
    };
    let schema = &served["schema"]["openAPIV3Schema"];
    let mut found = Vec::new();
    if !syntax::is_subdomain(text(&document["metadata"]["name"])) {
        found.push(Invalid::new(
            "metadata.name",
            "expected lower-case letters, digits, '-' and '.'",
        ));
    }
    let spec = &document["spec"];
    if spec.is_null() && schema["required"].is_array() {
        found.push(Invalid::new("spec", "it is missing"));
    }
    against(&schema["properties"]["spec"], spec, "spec", &mut found);
    let is_wrapper = schema["properties"]["spec"]["properties"]["cluster"].is_object();
    if is_wrapper && spec["cluster"].is_null() == spec["clusterSelector"].is_null() {
        found.push(Invalid::new(
            "spec",
            "set either cluster or clusterSelector",
        ));
    }
    Some(found.into_iter().map(Mistake::from).collect())
}

fn against(schema: &Value, value: &Value, path: &str, found: &mut Vec<Invalid>) {
    match (text(&schema["type"]), value) {
        (_, Value::Null) | ("boolean", Value::Bool(_)) | ("", _) => {}
        ("string", Value::String(_)) => {
            let allowed = items(&schema["enum"]);
            if !allowed.is_empty() && !allowed.contains(value) {
                let words: Vec<_> = allowed.iter().map(text).collect();
                found.push(Invalid::new(
                    path,
                    format!("expected one of {}", words.join(", ")),
                ));
            }
        }
        ("array", Value::Array(list)) => {
            for (at, item) in list.iter().enumerate() {
                against(&schema["items"], item, &format!("{path}[{at}]"), found);
            }
        }
        ("object", Value::Object(fields)) => {
            for name in items(&schema["required"]).iter().map(text) {
                if value[name].is_null() {
                    found.push(Invalid::new(format!("{path}.{name}"), "it is missing"));
                }
            }
            for (name, field) in fields {
                let path = format!("{path}.{name}");
                match schema["properties"]
                    .get(name)
                    .or(schema.get("additionalProperties"))
                {
                    Some(schema) => against(schema, field, &path, found),
                    None if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
                    None => {
                        let known = schema["properties"].as_object().into_iter().flatten();
                        let meant = syntax::nearest(name, known.map(|(name, _)| name.as_str()));
                        found.push(Invalid::new(path, unknown(meant)));
                    }
                }
            }
        }
        (expected, _) => {
            let expected = match expected {
                "object" => "a map",
                "array" => "a list",
                "string" => "text; put it in quotes",
                other => other,
            };
            found.push(Invalid::new(path, format!("expected {expected}")));
        }
    }
}

/// What a member would refuse in a workload. Translation checks the kinds that route requests.
pub fn in_copy(manifest: &Value) -> Vec<Mistake> {
    match (text(&manifest["apiVersion"]), text(&manifest["kind"])) {
        ("apps/v1", "Deployment") => typed::<Deployment>(manifest),
        ("apps/v1", "StatefulSet") => typed::<StatefulSet>(manifest),
        ("apps/v1", "DaemonSet") => typed::<DaemonSet>(manifest),
        ("batch/v1", "Job") => typed::<Job>(manifest),
        ("batch/v1", "CronJob") => typed::<CronJob>(manifest),
        ("autoscaling/v2", "HorizontalPodAutoscaler") => typed::<HorizontalPodAutoscaler>(manifest),
        _ => Vec::new(),
    }
}

/// What the type does not know is lost on the way through it.
fn typed<K: DeserializeOwned + Serialize>(manifest: &Value) -> Vec<Mistake> {
    let mut found = Vec::new();
    match serde_path_to_error::deserialize::<_, K>(manifest) {
        Ok(object) => lost(manifest, &json!(object), "", &mut found),
        Err(error) => {
            found.push(Invalid::new(error.path().to_string(), error.inner().to_string()).into());
        }
    }
    found
}

fn lost(written: &Value, read: &Value, path: &str, found: &mut Vec<Mistake>) {
    for (at, item) in items(written).iter().enumerate() {
        lost(item, &read[at], &format!("{path}[{at}]"), found);
    }
    for (name, field) in written.as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        if let Some(read) = read.get(name) {
            lost(field, read, &path, found);
            continue;
        }
        let is_misplaced = COMMON_FIELDS.split(' ').any(|common| common == name);
        let meant = syntax::nearest(name, COMMON_FIELDS.split(' ')).filter(|_| !is_misplaced);
        let message = if is_misplaced {
            "unknown field here; check its indentation".to_owned()
        } else {
            unknown(meant)
        };
        found.push(Mistake {
            invalid: Invalid::new(path.trim_start_matches('.'), message),
            is_certain: is_misplaced || meant.is_some(),
        });
    }
}

fn unknown(meant: Option<&str>) -> String {
    match meant {
        Some(meant) => format!("unknown field; did you mean {meant}?"),
        None => "unknown field".to_owned(),
    }
}
