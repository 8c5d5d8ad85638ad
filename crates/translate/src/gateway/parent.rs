//! What routes need to know of a parent. It leaves out certificates, so that rotating one reruns no
//! route.

use tombolo_api::gateway::Namespaces;
use tombolo_api::{Kind, ObjectRef, Str};
use tombolo_model::ListenerId;

use super::Listener;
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
    let (own, own_policies) = policies(cx, id, listeners);
    let (inherited, inherited_policies) = match set {
        Some(_) => policies(cx, &plan.id, &plan.listeners),
        None => Default::default(),
    };
    let sections = listeners.iter().map(|listener| Section {
        id: listener.id(),
        port: listener.port,
        hostname: listener.hostname.clone(),
        kinds: listener.kinds.clone(),
        namespaces: listener.namespaces.clone(),
        closure: own.on(Some(&listener.name)).or(inherited.on(None)).cloned(),
        policies: own_policies
            .on(Some(&listener.name))
            .chain(inherited_policies.on(None))
            .cloned()
            .collect(),
    });
    cx.derive(Parent {
        gateway: plan.id.clone(),
        controller: plan.controller.clone(),
        is_served: plan.halt().is_none(),
        sections: sections.collect(),
    });
}

/// Other controllers', and ours.
fn policies(
    cx: &mut Context<'_>,
    owner: &ObjectRef,
    listeners: &[Listener],
) -> (Closures, Policies) {
    let names: Vec<_> = listeners.iter().map(|listener| &listener.name).collect();
    (
        Closures::of(cx, owner, &names),
        Policies::of(cx, owner, &names),
    )
}
