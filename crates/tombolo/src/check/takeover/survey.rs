//! Looks through a cluster for ingress-nginx.

use std::collections::BTreeMap;
use std::fmt::Debug;

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::networking::v1::IngressClass;
use kube::api::ListParams;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tombolo_api::{Kind, ObjectRef, Str};
use tombolo_cluster::describe;
use tracing::warn;

use super::controller::Controller;

const PAGE_SIZE: u32 = 250;
const WEBHOOK_NAME: &str = "validate.nginx.ingress.kubernetes.io";
pub const CONTROLLER_NAME: &str = "k8s.io/ingress-nginx";

#[derive(Default)]
pub struct Survey {
    pub controllers: Vec<Controller>,
    pub webhooks: Vec<Webhook>,
    /// The controller name of each IngressClass.
    classes: BTreeMap<String, String>,
}

/// ingress-nginx's admission webhook, which every write of an Ingress passes.
#[derive(Clone)]
pub struct Webhook {
    /// That of its ValidatingWebhookConfiguration.
    pub name: String,
    pub service: ObjectRef,
    /// Whether a write fails while the webhook does not answer.
    pub is_required: bool,
}

impl Survey {
    /// What cannot be listed is logged, and counts as absent.
    pub async fn of(client: &Client) -> Self {
        let all = ListParams::default();
        let mut controllers = list(Api::all(client.clone()), &all, |it: Deployment| {
            let spec = it.spec?;
            Controller::of("Deployment", it.metadata, spec.template, spec.replicas)
        })
        .await;
        let on_each_node = list(Api::all(client.clone()), &all, |it: DaemonSet| {
            Controller::of("DaemonSet", it.metadata, it.spec?.template, None)
        });
        controllers.extend(on_each_node.await);
        let classes = list(Api::all(client.clone()), &all, |it: IngressClass| {
            Some((it.metadata.name?, it.spec?.controller?))
        });
        Self {
            controllers,
            classes: classes.await.into_iter().collect(),
            webhooks: list(Api::all(client.clone()), &all, Webhook::of).await,
        }
    }

    /// The classes that a controller serves, with its main one first.
    pub fn classes_of(&self, controller: &Controller) -> Vec<Str> {
        let name = controller
            .flag("controller-class")
            .unwrap_or(CONTROLLER_NAME);
        let by_annotation = controller.flag("ingress-class").unwrap_or("nginx");
        let its_own = self.classes.iter().filter(|(_, owner)| *owner == name);
        let mut classes: Vec<Str> = its_own.map(|(class, _)| class.into()).collect();
        // A second controller often keeps the default of that flag, which names the first one's class.
        let is_free = !self.classes.contains_key(by_annotation);
        if let Some(at) = classes.iter().position(|class| class == by_annotation) {
            classes[..=at].rotate_right(1);
        } else if is_free || classes.is_empty() || controller.is_on("ingress-class-by-name") {
            classes.push(by_annotation.into());
        }
        classes
    }
}

impl Webhook {
    fn of(configuration: ValidatingWebhookConfiguration) -> Option<Self> {
        let mut webhooks = configuration.webhooks?.into_iter();
        let webhook = webhooks.find(|it| it.name == WEBHOOK_NAME)?;
        let service = webhook.client_config.service?;
        Some(Self {
            name: configuration.metadata.name?,
            service: ObjectRef::new(Kind::Service, service.namespace, service.name),
            is_required: webhook.failure_policy.as_deref() != Some("Ignore"),
        })
    }
}

/// What `keep` makes of the objects, of which only a page is held at a time.
pub async fn list<K, T>(api: Api<K>, params: &ListParams, keep: impl Fn(K) -> Option<T>) -> Vec<T>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let mut kept = Vec::new();
    let mut params = params.clone().limit(PAGE_SIZE);
    loop {
        let page = match api.list(&params).await {
            Ok(page) => page,
            Err(error) => {
                let kind = K::plural(&());
                warn!(
                    "cannot look for ingress-nginx's {kind}: {}",
                    describe(&error)
                );
                return kept;
            }
        };
        kept.extend(page.items.into_iter().filter_map(&keep));
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => params = params.continue_token(&token),
            None => return kept,
        }
    }
}
