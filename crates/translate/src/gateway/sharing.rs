//! What a Gateway may ask for, and what it inherits, on the address of an Ingress class.
//!
//! Each of its listeners takes one whole host off the class. `exposure/shared.rs` decides when.

use tombolo_api::core::ConfigMap;
use tombolo_api::gateway::{FromNamespaces, Gateway};
use tombolo_api::{Kind, ObjectRef};
use tombolo_model::Protocol;

use super::{Listener, Plan, ingress_class};
use crate::config::{Config, Exposure};
use crate::engine::{Context, Topic};
use crate::fault::Fault;
use crate::kong::plugins;

/// In `spec.addresses`, with the class's name as its value.
const ADDRESS_TYPE: &str = "tombolo.dev/IngressClass";

/// The keys of ingress-nginx's ConfigMap that keep clients from every Ingress.
const GUARDING_KEYS: [&str; 11] = [
    "global-auth-url",
    "whitelist-source-range",
    "allowlist-source-range",
    "denylist-source-range",
    "block-cidrs",
    "block-user-agents",
    "block-referers",
    "http-snippet",
    "server-snippet",
    "location-snippet",
    "enable-modsecurity",
];

/// The class whose address a Gateway asks for.
pub(super) fn class(gateway: &Gateway) -> Option<ObjectRef> {
    let mut addresses = gateway.addresses.iter();
    let address = addresses.find(|it| it.kind.as_deref() == Some(ADDRESS_TYPE))?;
    Some(ObjectRef::global(Kind::IngressClass, &address.value))
}

/// Why the Gateway cannot have it.
pub(super) fn refusal(config: &Config, gateway: &Gateway, class: &ObjectRef) -> Option<Fault> {
    let refuse = |field: &str, why: &str| Some(Fault::new("UnsupportedAddress", why).at(field));
    // Where another process exposes the Gateway, that one has judged it.
    if config.exposure != Exposure::Published && !config.shared_classes.contains(&class.name) {
        let name = &class.name;
        let why =
            format!("{class} does not share its address; run with --share-ingress-class={name}");
        return refuse("spec.addresses", &why);
    }
    if config.kong.is_some() {
        return refuse(
            "spec.addresses",
            "on Kong, all Gateways have one address; remove this one",
        );
    }
    if gateway.addresses.len() > 1 {
        return refuse("spec.addresses", "a class's address must be the only one");
    }
    let unavailable = "is not available on a class's address; remove it";
    let admitted = gateway.allowed_listeners.namespaces.from;
    if admitted.is_some_and(|from| from != FromNamespaces::None) {
        return refuse("spec.allowedListeners", unavailable);
    }
    if gateway.tls.backend.client_certificate_ref.is_some() {
        return refuse("spec.tls.backend", unavailable);
    }
    None
}

/// Rejects the listeners that do not name one host on one of the class's two ports.
pub(super) fn reject_unfit(config: &Config, listeners: &mut [Listener]) {
    for listener in listeners.iter_mut().filter(|it| it.rejection.is_none()) {
        let port = match listener.protocol {
            Some(Protocol::Http) => Some(config.ingress_http_port),
            Some(Protocol::Tcp | Protocol::Udp) | None => None,
            Some(_) => Some(config.ingress_https_port),
        };
        let hostname = listener.hostname.as_ref();
        listener.rejection = match port {
            None => {
                let why = "a class's address takes only HTTP, HTTPS and TLS";
                Some(Fault::new("UnsupportedProtocol", why).at("protocol"))
            }
            Some(port) if port != listener.port => {
                let why = format!("must be {port} on a class's address");
                Some(Fault::new("PortUnavailable", why).at("port"))
            }
            Some(_) if hostname.is_none_or(|name| name.starts_with('*')) => {
                let why = "must be one exact name on a class's address";
                Some(Fault::new("HostnameConflict", why).at("hostname"))
            }
            Some(_) => None,
        };
    }
}

/// Records the hosts that the unit's Gateway asks for.
pub(super) fn enter(cx: &mut Context<'_>, plan: &Plan) {
    let (Some(class), None) = (&plan.shares, plan.halt()) else {
        return;
    };
    let valid = plan.listeners.iter().filter(|it| it.is_valid());
    for host in valid.filter_map(|it| it.hostname.clone()) {
        cx.join(Topic::Sharing(class.clone(), host));
    }
}

/// A guard of the whole class that only its Ingresses get. A host must not lose that by moving to a
/// Gateway, so the Gateway's routes are closed while there is one.
pub(super) fn closure(cx: &mut Context<'_>, class: &ObjectRef) -> Option<Fault> {
    let guard = guarding_key(cx, class).or_else(|| guarding_plugin(cx, class))?;
    let why = format!(
        "{guard}, and cannot cover a Gateway, so requests get 500; \
         a TrafficPolicy on {class} can take its place for both"
    );
    Some(Fault::new("UnsupportedPolicy", why))
}

fn guarding_key(cx: &mut Context<'_>, class: &ObjectRef) -> Option<String> {
    let id = cx.config.nginx.config_map.as_ref()?;
    if !ingress_class::is_nginx_like(cx, class) {
        return None;
    }
    let Some(map) = cx.get::<ConfigMap>(id) else {
        return Some(format!("{id}, which is missing, may guard the class"));
    };
    let is_set = |key: &&str| {
        let value = map.data.get(*key).map_or("", |value| value.trim());
        let is_waived = cx.config.nginx.ignored_keys.iter().any(|it| it == key);
        !["", "false"].contains(&value) && !is_waived
    };
    let key = GUARDING_KEYS.into_iter().find(is_set)?;
    Some(format!("{key} in {id} guards the class"))
}

fn guarding_plugin(cx: &mut Context<'_>, class: &ObjectRef) -> Option<String> {
    let Ok(plugins) = plugins::global_for(cx, Some(class)) else {
        return Some("a global KongClusterPlugin may guard the class".to_owned());
    };
    let plugin = plugins.iter().find(|it| it.restricts_access())?;
    Some(format!("{} guards the class", plugin.origin))
}
