//! What routes need to know of a parent. It leaves out certificates, so that rotating one reruns no
//! route.

use tombolo_api::gateway::Namespaces;
use tombolo_api::{Kind, ObjectRef, Str};
use tombolo_model::{ListenerId, Protocol};

use super::{Listener, sharing};
use crate::engine::Context;
use crate::fault::Fault;
use crate::foreign::Closures;
use crate::policy::attachment::{Policies, Targeting};

#[derive(PartialEq)]
pub(crate) struct Parent {
    /// The Gateway, which for a ListenerSet is not the parent itself.
    pub gateway: ObjectRef,
    pub controller: Str,
    pub is_served: bool,
    pub sections: Vec<Section>,
    /// The TCP and UDP ports of an Ingress class, which take no Ingress.
    pub streams: Vec<Section>,
}

/// A listener, as routes see it.
#[derive(PartialEq)]
pub(crate) struct Section {
    pub id: ListenerId,
    pub port: u16,
    pub hostname: Option<Str>,
    pub kinds: Vec<Kind>,
    pub namespaces: Namespaces,
    /// Why its routes must fail closed.
    pub closure: Option<Fault>,
    pub policies: Vec<Targeting>,
}

pub(crate) fn translate(cx: &mut Context<'_>, id: &ObjectRef) {
    let set = cx.declared_set(id);
    let Some(plan) = cx.plan(set.map_or(id, |set| &set.gateway)) else {
        return;
    };
    let listeners = set.map_or(&plan.listeners, |set| &set.listeners);
    let is_stream = |listener: &&Listener| {
        id.kind == Kind::IngressClass
            && matches!(listener.protocol, Some(Protocol::Tcp | Protocol::Udp))
    };
    let (streams, listeners): (Vec<_>, Vec<_>) = listeners.iter().partition(is_stream);
    let (own, own_policies) = policies(cx, id, listeners.iter().copied());
    let (inherited, inherited_policies) = match set {
        Some(_) => policies(cx, &plan.id, &plan.listeners),
        None => Default::default(),
    };
    let shared = plan.shares.as_ref();
    let unshareable = shared.and_then(|class| sharing::closure(cx, class));
    let class = shared.or((id.kind == Kind::IngressClass).then_some(id));
    let http = Str::from("http");
    let https = Str::from("https");
    let of_class = match class {
        Some(class) => class_policies(cx, class, &[&http, &https], id),
        None => Vec::new(),
    };
    let config = cx.config;
    let section = |listener: &Listener| {
        let of_class_port = match listener.protocol {
            Some(Protocol::Tcp | Protocol::Udp) => None,
            _ if listener.port == config.ingress_http_port => Some(&http),
            _ => Some(&https),
        };
        let closure = own.on(Some(&listener.name)).or(inherited.on(None));
        Section {
            id: listener.id(),
            port: listener.port,
            hostname: listener.hostname.clone(),
            kinds: listener.kinds.clone(),
            namespaces: listener.namespaces.clone(),
            closure: closure.or(unshareable.as_ref()).cloned(),
            policies: own_policies
                .on(Some(&listener.name))
                .chain(inherited_policies.on(None))
                .chain(of_class.iter().flat_map(|it| it.on(of_class_port)))
                .cloned()
                .collect(),
        }
    };
    cx.derive(Parent {
        gateway: plan.id.clone(),
        controller: plan.controller.clone(),
        is_served: plan.halt().is_none(),
        sections: listeners.into_iter().map(section).collect(),
        streams: streams.into_iter().map(section).collect(),
    });
}

/// Other controllers', and ours.
fn policies<'a>(
    cx: &mut Context<'_>,
    owner: &ObjectRef,
    listeners: impl IntoIterator<Item = &'a Listener>,
) -> (Closures, Policies) {
    let names: Vec<_> = listeners.into_iter().map(|it| &it.name).collect();
    (
        Closures::of(cx, owner, &names),
        Policies::of(cx, owner, &names),
    )
}

/// Those that target an Ingress class under any of its names, but for `parent`'s own.
fn class_policies(
    cx: &mut Context<'_>,
    class: &ObjectRef,
    sections: &[&Str],
    parent: &ObjectRef,
) -> Vec<Policies> {
    let names = cx.config.aliases_of(&class.name).chain([&class.name]);
    names
        .map(|name| ObjectRef::global(Kind::IngressClass, name))
        .filter(|id| id != parent)
        .map(|id| Policies::of(cx, &id, sections))
        .collect()
}
