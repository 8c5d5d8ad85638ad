//! Annotations of Ingress controllers that we do not imitate.

use tombolo_api::{Map, ObjectRef, keys};
use tombolo_model::PlainHttp;

use super::{AnnotationError, ParsedAnnotations, kong, nginx, read_all};
use crate::engine::Context;

/// Parts of the domains under which controllers keep their annotations.
const CONTROLLERS: [&str; 11] = [
    "ingress",
    "nginx.org",
    "nginx.com",
    "haproxy",
    "projectcontour.io",
    "flomesh.io",
    "apisix",
    "cilium.io",
    "networking.gke.io",
    "zalando.org",
    "higress.io",
];

/// Parts of the names of annotations that authenticate or filter clients, or run configuration that
/// might.
const GUARDS: [&str; 24] = [
    "auth",
    "allowlist",
    "allow-list",
    "whitelist",
    "denylist",
    "deny-list",
    "blacklist",
    "blocklist",
    "cidr",
    "source-range",
    "snippet",
    "middleware",
    "modsecurity",
    "owasp",
    "waf",
    "jwt",
    "oidc",
    "security",
    "passthrough",
    "policies",
    "plugin",
    "skipper-",
    "app-protect",
    "tls.options",
];

pub(crate) fn ingress(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    annotations: &Map,
    parsed: &mut ParsedAnnotations,
) {
    let failure = read_all(cx, id, annotations, "", |key, value| {
        let domain = key.split_once('/').map_or("", |(domain, _)| domain);
        let is_foreign = key.starts_with("kubernetes.io/ingress.")
            || CONTROLLERS.iter().any(|part| domain.contains(part));
        if key == "kubernetes.io/ingress.allow-http" {
            if value == "false" {
                parsed.options.plain_http = Some(PlainHttp::Refuse);
            }
        } else if is_foreign
            && key != keys::INGRESS_CLASS
            && !key.starts_with(nginx::PREFIX)
            && !key.starts_with(kong::PREFIX)
        {
            return Err(AnnotationError::unsupported(key, value));
        }
        Ok(())
    });
    parsed.failure = parsed.failure.take().or(failure);
}

pub(super) fn may_restrict(key: &str, value: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key);
    !["", "false", "none", "off"].contains(&value) && GUARDS.iter().any(|part| name.contains(part))
}
