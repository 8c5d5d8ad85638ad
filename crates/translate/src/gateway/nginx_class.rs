//! What it means to a class's Gateway that it was taken over from ingress-nginx.

use tombolo_api::{Kind, ObjectRef};

use super::ingress_class::is_nginx_like;
use crate::config::Exposure;
use crate::engine::Context;

const REASON: &str = "NotNginxLike";

/// The nginx-like classes, in the order of `--ingress-class`.
pub(crate) fn all(cx: &mut Context<'_>) -> Vec<ObjectRef> {
    let ours = cx.config.ingress_classes.iter();
    ours.map(|name| ObjectRef::global(Kind::IngressClass, name))
        .filter(|class| is_nginx_like(cx, class))
        .collect()
}

/// Whether a class serves behind the Service that ingress-nginx left. Its ports there are then older
/// than any Gateway's, even if its IngressClass is deleted or made anew.
pub(super) fn has_inherited_address(cx: &mut Context<'_>, class: &ObjectRef) -> bool {
    matches!(cx.config.exposure, Exposure::Behind(_)) && is_nginx_like(cx, class)
}

/// Reports a class that seems meant to be nginx-like, and is not. That happens when its IngressClass
/// is made anew under our controller name.
pub(super) fn report_mismatch(cx: &mut Context<'_>, class: &ObjectRef) {
    if is_nginx_like(cx, class) {
        return;
    }
    let config = cx.config;
    let nginx = &config.nginx;
    let name = &class.name;
    let has_flags = nginx.config_map.is_some()
        || nginx.tcp_services.is_some()
        || nginx.udp_services.is_some()
        || nginx.default_backend.is_some();
    if has_flags && all(cx).is_empty() {
        let message = format_args!(
            "no class is nginx-like, so ingress-nginx's ConfigMaps and default backend do not apply, \
             nor any guard in them; run with --nginx-class={name}"
        );
        cx.error(class, REASON, "", message);
    } else if name == "nginx" {
        let message = format_args!(
            "is not ingress-nginx's, so the class has neither its routing nor its redirects to HTTPS; \
             to keep them, run with --nginx-class={name}"
        );
        cx.warn(class, REASON, "spec.controller", message);
    }
}
