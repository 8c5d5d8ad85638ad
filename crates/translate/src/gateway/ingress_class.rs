//! The implicit Gateway of an Ingress class.

use std::num::NonZeroI64;
use std::sync::Arc;

use tombolo_api::ingress::IngressClass;
use tombolo_api::{Kind, ObjectRef, Str, keys};
use tombolo_model::{Certificate, Protocol};

use super::{Listener, Plan, nginx_class, streams};
use crate::certificates;
use crate::config::Config;
use crate::engine::{Context, Topic};
use crate::exposure::settings::ServiceSettings;

/// A class of ours gets listeners once it has an IngressClass or an Ingress, so that an unused one
/// takes no port.
pub(super) fn plan(cx: &mut Context<'_>, id: &ObjectRef) -> Option<Plan> {
    if !cx.config.ingress_classes.contains(&id.name) {
        return None;
    }
    let class = cx.get::<IngressClass>(id);
    nginx_class::report_mismatch(cx, id);
    let streams = streams::listeners(cx, id);
    if class.is_none() && streams.is_empty() && !has_ingresses(cx, id) {
        return None;
    }
    let mut http = Listener::new(
        id,
        "http",
        cx.config.ingress_http_port,
        Some(Protocol::Http),
    );
    let mut https = Listener::new(
        id,
        "https",
        cx.config.ingress_https_port,
        Some(Protocol::Https),
    );
    http.settings = crate::nginx::controller::of(cx, id).map(|it| it.listener.clone());
    https.settings.clone_from(&http.settings);
    https.certificates.extend(default_certificate(cx, id));
    let namespace = &cx.config.namespace;
    let settings = ServiceSettings::default().overlay(
        cx,
        class.and_then(|class| class.parameters.as_ref()),
        namespace,
    );
    if let Err(fault) = &settings {
        cx.fault(id, fault.clone().at("spec.parameters"));
    }
    Some(Plan {
        id: id.clone(),
        uid: None,
        created: if nginx_class::has_inherited_address(cx, id) {
            None
        } else {
            // A class of unknown age yields its ports to every Gateway.
            class
                .and_then(|class| class.meta.created)
                .or(Some(NonZeroI64::MAX))
        },
        controller: cx
            .config
            .controller_names
            .first()
            .cloned()
            .unwrap_or_default(),
        rejection: settings.as_ref().err().cloned(),
        idle: None,
        addresses: Vec::new(),
        shares: None,
        listeners: [vec![http, https], streams].concat(),
        backend_certificate: Ok(None),
        settings: settings.unwrap_or_default(),
    })
}

fn has_ingresses(cx: &mut Context<'_>, id: &ObjectRef) -> bool {
    let config = cx.config;
    let names = config.aliases_of(&id.name).chain([&id.name]);
    let nameless = (config.default_class.as_ref() == Some(&id.name)).then_some(None);
    let mut named = names.cloned().map(Some).chain(nameless);
    named.any(|name| cx.count(Topic::IngressesOf(name)) > 0)
}

fn default_certificate(cx: &mut Context<'_>, id: &ObjectRef) -> Option<Arc<Certificate>> {
    let class = cx.get::<IngressClass>(id);
    let own = class.and_then(|class| own_certificate(cx.config, class));
    let secret = own.as_ref().or(cx.config.default_certificate.as_ref())?;
    let fault = match certificates::load(cx, secret, "InvalidCertificateRef") {
        Ok(certificate) => return Some(certificate),
        Err(fault) if own.is_some() => fault.at(format_args!(
            "metadata.annotations.{}",
            keys::DEFAULT_CERTIFICATE
        )),
        Err(fault) => fault.within("--default-certificate"),
    };
    cx.fault(id, fault);
    None
}

/// The Secret that a class's annotation names.
pub(crate) fn own_certificate(config: &Config, class: &IngressClass) -> Option<ObjectRef> {
    let secret = class.default_certificate.as_ref()?;
    let (namespace, name) = secret
        .split_once('/')
        .unwrap_or((&config.namespace, secret));
    Some(ObjectRef::new(Kind::Secret, namespace, name))
}

/// The class of ours that an object belongs to, given the class it names. Naming none means the
/// default class.
pub(crate) fn of(cx: &mut Context<'_>, named: Option<&Str>) -> Option<ObjectRef> {
    choose(cx.config, named, |class| {
        cx.get::<IngressClass>(class)
            .is_some_and(|class| class.is_default)
    })
}

/// Is [`of`] for those who have no [`Context`]. `is_default` tells whether an IngressClass is
/// marked as the default.
pub(crate) fn choose(
    config: &Config,
    named: Option<&Str>,
    mut is_default: impl FnMut(&ObjectRef) -> bool,
) -> Option<ObjectRef> {
    let id = |name: &Str| ObjectRef::global(Kind::IngressClass, name);
    let mut is_meant = |name: &Str| match named.or(config.default_class.as_ref()) {
        Some(named) => name == named,
        None => is_default(&id(name)),
    };
    let mut ours = config.ingress_classes.iter();
    let class = ours.find(|class| is_meant(class) || config.aliases_of(class).any(&mut is_meant));
    class.map(id)
}

/// Whether a class was taken over from ingress-nginx.
pub(crate) fn is_nginx_like(cx: &mut Context<'_>, class: &ObjectRef) -> bool {
    let is_by_controller = match cx.get::<IngressClass>(class) {
        Some(declared) => declared.controller == "k8s.io/ingress-nginx",
        None => class.name == "nginx",
    };
    is_by_controller || cx.config.nginx.classes.contains(&class.name)
}
