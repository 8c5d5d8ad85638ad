//! An ingress-nginx controller, as its Deployment or DaemonSet describes it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, ContainerPort, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tombolo_api::{Kind, ObjectRef};

use crate::flags::namespaced;

pub struct Controller {
    /// `Deployment` or `DaemonSet`.
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    /// Unset for a DaemonSet.
    pub replicas: Option<i32>,
    pub pod_labels: BTreeMap<String, String>,
    pub ports: Vec<ContainerPort>,
    /// Without their dashes. One that has no value is `true`.
    flags: BTreeMap<String, String>,
}

impl Controller {
    /// `None` if the workload is something else.
    pub fn of(
        kind: &'static str,
        metadata: ObjectMeta,
        template: PodTemplateSpec,
        replicas: Option<i32>,
    ) -> Option<Self> {
        let namespace = metadata.namespace?;
        let container = template.spec?.containers.into_iter().find(is_controller)?;
        let words = words(&container).map(|word| expand(word, &container, &namespace));
        Some(Self {
            kind,
            name: metadata.name?,
            replicas,
            pod_labels: template.metadata?.labels.unwrap_or_default(),
            flags: parse_flags(words),
            ports: container.ports.unwrap_or_default(),
            namespace,
        })
    }

    pub fn title(&self) -> String {
        format!("{} {}/{}", self.kind, self.namespace, self.name)
    }

    pub fn flag(&self, name: &str) -> Option<&str> {
        let value = self.flags.get(name)?;
        (!value.is_empty()).then_some(value.as_str())
    }

    pub fn is_on(&self, flag: &str) -> bool {
        matches!(
            self.flag(flag),
            Some("1" | "t" | "T" | "true" | "TRUE" | "True")
        )
    }

    /// The object that a flag names as `NAMESPACE/NAME`.
    pub fn object(&self, flag: &str, kind: Kind) -> Option<ObjectRef> {
        namespaced(kind, self.flag(flag)?).ok()
    }

    pub fn http_port(&self) -> u16 {
        self.port("http-port").unwrap_or(80)
    }

    pub fn https_port(&self) -> u16 {
        self.port("https-port").unwrap_or(443)
    }

    fn port(&self, flag: &str) -> Option<u16> {
        self.flag(flag)?.parse().ok()
    }
}

fn is_controller(container: &Container) -> bool {
    let image = container.image.as_deref().unwrap_or_default();
    // Mirrors and distributions rename the image, but not the program.
    let is_program =
        |word: &String| word.starts_with('/') && word.ends_with("/nginx-ingress-controller");
    image.contains("ingress-nginx/controller") || words(container).any(is_program)
}

fn words(container: &Container) -> impl Iterator<Item = &String> {
    container.command.iter().chain(&container.args).flatten()
}

/// Replaces `$(NAME)` as a kubelet does, where the value is known without a pod.
fn expand(word: &str, container: &Container, namespace: &str) -> String {
    let mut word = word.to_owned();
    for variable in container.env.iter().flatten() {
        let source = variable.value_from.as_ref();
        let field = source.and_then(|source| source.field_ref.as_ref());
        let value = match field {
            Some(field) if field.field_path == "metadata.namespace" => Some(namespace),
            _ => variable.value.as_deref(),
        };
        if let Some(value) = value {
            word = word.replace(&format!("$({})", variable.name), value);
        }
    }
    word
}

fn parse_flags(words: impl Iterator<Item = String>) -> BTreeMap<String, String> {
    let mut flags = BTreeMap::new();
    let mut words = words.peekable();
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix("--") else {
            continue;
        };
        let (name, value) = match flag.split_once('=') {
            Some((name, value)) => (name, Some(value.to_owned())),
            // The controller takes no other arguments, so a word that is no flag is a value.
            None => (flag, words.next_if(|next| !next.starts_with('-'))),
        };
        flags.insert(name.to_owned(), value.unwrap_or_else(|| "true".to_owned()));
    }
    flags
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn controller(container: Value) -> Option<Controller> {
        let metadata = json!({ "namespace": "edge", "name": "old" });
        let template = json!({ "metadata": {}, "spec": { "containers": [container] } });
        Controller::of(
            "DaemonSet",
            serde_json::from_value(metadata).unwrap(),
            serde_json::from_value(template).unwrap(),
            None,
        )
    }

    #[test]
    fn flags_are_read_in_each_form_and_with_their_variables() {
        let found = controller(json!({
            "name": "mirrored",
            "image": "registry.test/edge:1",
            "args": [
                "/nginx-ingress-controller", "--configmap=$(POD_NAMESPACE)/$(MAP)", "--enable-ssl-passthrough",
                "--http-port", "8080", "--watch-ingress-without-class=false", "--watch-namespace=",
            ],
            "env": [
                { "name": "POD_NAMESPACE", "valueFrom": { "fieldRef": { "fieldPath": "metadata.namespace" } } },
                { "name": "MAP", "value": "settings" },
            ],
        }))
        .unwrap();
        assert_eq!(found.flag("configmap"), Some("edge/settings"));
        assert_eq!((found.http_port(), found.https_port()), (8080, 443));
        assert!(found.is_on("enable-ssl-passthrough"));
        assert!(!found.is_on("watch-ingress-without-class"));
        assert_eq!(found.flag("watch-namespace"), None);
    }

    #[test]
    fn other_programs_with_nginx_in_their_names_are_not_taken_for_it() {
        for (image, args) in [
            ("nginx/nginx-ingress:5", json!(["-nginx-configmaps=a/b"])),
            (
                "registry.k8s.io/ingress-nginx/custom-error-pages:v1",
                json!([]),
            ),
            ("exporter", json!(["--of=edge/nginx-ingress-controller"])),
        ] {
            let container = json!({ "name": "a", "image": image, "args": args });
            assert!(controller(container).is_none(), "{image}");
        }
    }
}
