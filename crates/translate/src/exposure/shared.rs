//! A Gateway on the address of an Ingress class. To the data plane it is a ListenerSet of the class.
//!
//! A listener takes every request for its host, so it would take them past the guards of that host's
//! Ingresses. It therefore serves only while there is none: deleting the last one hands the host
//! over in one step, and applying it again takes the host back.

use std::collections::BTreeMap;

use tombolo_api::ingress::{Ingress, Rule};
use tombolo_api::{ObjectRef, Str};
use tombolo_model as model;

use super::{Exposed, published, served};
use crate::config::{Config, Exposure};
use crate::engine::{Context, Topic};
use crate::fault::Fault;
use crate::gateway::{Plan, ingress_class};
use crate::references::origin;

const ACME_CHALLENGES: &str = "/.well-known/acme-challenge/";

#[derive(PartialEq)]
pub(crate) struct Shared(pub Exposed);

pub(crate) fn translate(cx: &mut Context<'_>, id: &ObjectRef) {
    let mut set = None;
    if let Some(plan) = cx.plan(id)
        && let Some(class) = &plan.shares
    {
        let mut exposed = Exposed::default();
        if plan.halt().is_none() {
            exposed = expose(cx, plan, class);
            set = listener_set(cx, plan, class, &exposed);
        }
        cx.derive(Shared(exposed));
    }
    cx.put_listener_set(origin(id), set);
}

/// The hosts that an Ingress keeps from Gateways. One that only answers ACME challenges keeps none,
/// or each renewal of a certificate would take its site down.
pub(crate) fn held_hosts<'a>(
    ingress: &'a Ingress,
    config: &Config,
) -> impl Iterator<Item = Str> + use<'a> {
    let rules = if config.shared_classes.is_empty() {
        &[]
    } else {
        &ingress.rules[..]
    };
    let is_solver = |rule: &Rule| {
        let mut paths = rule.paths.iter();
        paths.len() > 0 && paths.all(|it| it.path.starts_with(ACME_CHALLENGES))
    };
    rules
        .iter()
        .filter(move |rule| !is_solver(rule))
        .filter_map(|rule| rule.host.clone())
}

fn expose(cx: &mut Context<'_>, plan: &Plan, class: &ObjectRef) -> Exposed {
    let mut withheld = BTreeMap::new();
    for listener in plan.listeners.iter().filter(|it| it.is_valid()) {
        let host = listener.hostname.as_ref();
        if let Some(why) = host.and_then(|host| rival(cx, plan, class, host)) {
            let fault = Fault::new("HostnameConflict", why).at("hostname");
            withheld.insert(listener.name.clone(), fault);
        }
    }
    if cx.config.exposure == Exposure::Published {
        return Exposed {
            withheld,
            ..published(cx, &plan.id)
        };
    }
    let is_served = cx.plan(class).is_some_and(|it| it.halt().is_none());
    match cx.own_exposure(class).filter(|_| is_served) {
        Some(of_class) => Exposed {
            addresses: of_class.addresses.clone(),
            fault: of_class.fault.clone(),
            ports: of_class.ports.clone(),
            places: of_class.places.clone(),
            withheld,
        },
        None => {
            let why = format!("{class} is not served; create it, or mend its parameters");
            Exposed {
                fault: Some(Fault::new("AddressNotAssigned", why).at("spec.addresses")),
                ..Exposed::default()
            }
        }
    }
}

/// Says who else has the host, if anybody does.
fn rival(cx: &mut Context<'_>, plan: &Plan, class: &ObjectRef, host: &Str) -> Option<String> {
    for ingress in cx.all::<Ingress>(Topic::IngressesFor(host.clone())) {
        if ingress_class::of(cx, ingress.class.as_ref()).as_ref() == Some(class) {
            let id = &ingress.meta.id;
            return Some(format!(
                "{id} serves {host}; this listener takes over once no Ingress of the class has that host"
            ));
        }
    }
    let asking = cx.members(Topic::Sharing(class.clone(), host.clone()));
    let oldest = asking
        .filter_map(|id| cx.plan(id))
        .min_by_key(|it| it.age())?;
    (oldest.id != plan.id).then(|| format!("{} is older and has {host} on this address", oldest.id))
}

fn listener_set(
    cx: &mut Context<'_>,
    plan: &Plan,
    class: &ObjectRef,
    exposed: &Exposed,
) -> Option<model::ListenerSet> {
    let of_class = cx.plan(class).filter(|it| it.halt().is_none())?;
    let mut listeners = served(&plan.listeners, &exposed.places);
    listeners.retain(|it| !exposed.withheld.contains_key(&it.id.name));
    for listener in &mut listeners {
        // Some apply before the host is known, such as the PROXY protocol.
        let on_port = of_class
            .listeners
            .iter()
            .find(|it| it.port == listener.port);
        listener.settings = on_port.and_then(|it| it.settings.clone());
    }
    (!listeners.is_empty()).then(|| model::ListenerSet {
        gateway: origin(class),
        listeners,
    })
}
