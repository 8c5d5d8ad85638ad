//! What a takeover changes that translation cannot know, as it lies in the old controller's flags.

use tombolo_api::{Kind, Object, ObjectRef, Severity};
use tombolo_inspect::diagnostic::Diagnostic;
use tombolo_inspect::reach::has_ready_endpoint;
use tombolo_translate::Translator;

use super::survey::{CONTROLLER_NAME, Survey, Webhook};
use super::{Takeover, ingresses};

const PREFIX: &str = "nginx.ingress.kubernetes.io";
const PASSTHROUGH: &str = "nginx.ingress.kubernetes.io/ssl-passthrough";

pub fn of_class(takeover: &Takeover) -> Vec<Diagnostic> {
    let controller = &takeover.controller;
    let title = controller.title();
    let class = takeover.class();
    let mut found = Vec::new();
    if let Some(prefix) = controller.flag("annotations-prefix")
        && prefix != PREFIX
    {
        let message = format!(
            "{title} reads annotations under {prefix}, and tombolo only under {PREFIX}, \
             so their guards could stop applying; copy them there first"
        );
        found.push(error(class.clone(), "AnnotationsPrefix", message));
    }
    let mut warn =
        |reason, message| found.push(Diagnostic::warning(class.clone(), reason, message));
    if takeover.services.published.is_none() {
        let message = format!(
            "no Service leads to {title}, so its address cannot be kept; \
             tombolo gets a load balancer, and DNS must move there"
        );
        warn("AddressNotKept", message);
    }
    for service in &takeover.services.further {
        let message =
            format!("{service} also leads to {title}; give it the same selector at each step");
        warn("FurtherService", message);
    }
    if let Some(selector) = controller.flag("watch-namespace-selector") {
        let message = format!(
            "watchNamespaces lists those that match {selector} today; add later ones to it"
        );
        warn("NamespaceSelector", message);
    }
    found
}

pub fn of_ingresses(takeover: &Takeover, translator: &Translator) -> Vec<Diagnostic> {
    let controller = &takeover.controller;
    let mut found = Vec::new();
    for ingress in ingresses(translator, &takeover.class()) {
        let mut warn = |reason, message: &str| {
            let id = ingress.meta.id.clone();
            found.push(Diagnostic::warning(id, reason, message.to_owned()));
        };
        let passthrough = ingress.annotations.get(PASSTHROUGH);
        if passthrough.is_some_and(|it| ["1", "t", "true"].contains(&&*it.to_lowercase()))
            && !controller.is_on("enable-ssl-passthrough")
        {
            warn(
                "PassthroughStarts",
                "ingress-nginx runs without --enable-ssl-passthrough and ends its TLS, while tombolo \
                 always honours ssl-passthrough; to keep it as it is, remove that annotation",
            );
        }
        if ingress.class.is_none() && !controller.is_on("watch-ingress-without-class") {
            warn(
                "NewlyServed",
                "it names no class, so ingress-nginx does not serve it, while tombolo serves it as \
                 the default class's; delete it, or give it another class",
            );
        }
        let is_catch_all =
            ingress.default_backend.is_some() || ingress.rules.iter().any(|it| it.host.is_none());
        if is_catch_all && controller.is_on("disable-catch-all") {
            warn(
                "NewlyServed",
                "ingress-nginx runs with --disable-catch-all, while tombolo serves default backends \
                 and rules with no host; remove those",
            );
        }
    }
    found
}

/// Webhooks that have outlived their controller.
pub fn of_webhooks(survey: &Survey, translator: &Translator) -> Vec<Diagnostic> {
    let blocks =
        |it: &&Webhook| it.is_required && !has_ready_endpoint(translator.store(), &it.service);
    let diagnostic = |Webhook { name, service, .. }: &Webhook| {
        let message = format!(
            "it has no ready endpoint, so its webhook refuses every write of an Ingress; \
             run kubectl delete validatingwebhookconfiguration {name}"
        );
        error(service.clone(), "WebhookUnanswered", message)
    };
    survey
        .webhooks
        .iter()
        .filter(blocks)
        .map(diagnostic)
        .collect()
}

/// Classes of ingress-nginx's that are checked without its ConfigMap, as no controller was chosen.
pub fn of_unknown_settings(translator: &Translator) -> Vec<Diagnostic> {
    let config = translator.config();
    let is_nginx = |id: &ObjectRef| match translator.store().get(id) {
        Some(Object::IngressClass(class)) => class.controller == CONTROLLER_NAME,
        _ => id.name == "nginx",
    };
    let classes = config.ingress_classes.iter();
    classes
        .map(|name| ObjectRef::global(Kind::IngressClass, name))
        .filter(|id| config.nginx.config_map.is_none() && is_nginx(id))
        .map(|id| {
            let message = "ingress-nginx's ConfigMap is not known, and may hold guards for every \
                           Ingress; name it with --nginx-configmap";
            Diagnostic::warning(id, "ConfigMapUnknown", message.to_owned())
        })
        .collect()
}

fn error(object: ObjectRef, reason: &'static str, message: String) -> Diagnostic {
    let mut diagnostic = Diagnostic::warning(object, reason, message);
    diagnostic.severity = Severity::Error;
    diagnostic
}
