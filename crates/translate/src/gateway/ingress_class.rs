//! The implicit Gateway of an Ingress class.

use std::num::NonZeroI64;

use tombolo_api::ingress::IngressClass;
use tombolo_api::{Kind, ObjectRef, Str, keys};
use tombolo_model::Protocol;

use super::{Listener, Plan};
use crate::certificates;
use crate::engine::{Context, Topic};
use crate::exposure::settings::ServiceSettings;

/// A class of ours gets listeners once it has an IngressClass or an Ingress, so that an unused one
/// takes no port.
pub(super) fn plan(cx: &mut Context<'_>, id: &ObjectRef) -> Option<Plan> {
    if !cx.config.ingress_classes.contains(&id.name) {
        return None;
    }
    let class = cx.get::<IngressClass>(id);
    if class.is_none() && cx.count(Topic::IngressesOf(Some(id.name.clone()))) == 0 {
        return None;
    }
    let http = Listener::new(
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
    if let Some(secret) = class.and_then(|class| class.default_certificate.as_ref()) {
        let (namespace, name) = secret
            .split_once('/')
            .unwrap_or((&cx.config.namespace, secret));
        match certificates::load(
            cx,
            &ObjectRef::new(Kind::Secret, namespace, name),
            "InvalidCertificateRef",
        ) {
            Ok(certificate) => https.certificates.push(certificate),
            Err(fault) => {
                let field = format!("metadata.annotations.{}", keys::DEFAULT_CERTIFICATE);
                cx.fault(id, fault.at(field));
            }
        }
    }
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
        // A class of unknown age yields its ports to every Gateway.
        created: class
            .and_then(|class| class.meta.created)
            .or(Some(NonZeroI64::MAX)),
        controller: cx
            .config
            .controller_names
            .first()
            .cloned()
            .unwrap_or_default(),
        rejection: settings.as_ref().err().cloned(),
        idle: None,
        addresses: Vec::new(),
        listeners: vec![http, https],
        backend_certificate: Ok(None),
        settings: settings.unwrap_or_default(),
    })
}

/// The class of ours that an object belongs to, given the class it names. Naming none means the
/// default class.
pub(crate) fn of(cx: &mut Context<'_>, named: Option<&Str>) -> Option<ObjectRef> {
    let mut ours = cx
        .config
        .ingress_classes
        .iter()
        .map(|name| ObjectRef::global(Kind::IngressClass, name));
    match named {
        Some(name) => ours.find(|class| class.name == *name),
        None => ours.find(|class| {
            cx.get::<IngressClass>(class)
                .is_some_and(|class| class.is_default)
        }),
    }
}

/// Whether a class was taken over from ingress-nginx.
pub(crate) fn is_nginx_like(cx: &mut Context<'_>, class: &ObjectRef) -> bool {
    let is_by_controller = match cx.get::<IngressClass>(class) {
        Some(declared) => declared.controller == "k8s.io/ingress-nginx",
        None => class.name == "nginx",
    };
    is_by_controller || cx.config.nginx.classes.contains(&class.name)
}
