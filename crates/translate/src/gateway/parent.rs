//! What routes need to know of a parent. It leaves out certificates, so that rotating one reruns no
//! route.

use tombolo_api::gateway::{ListenerSet, Namespaces};
use tombolo_api::{Kind, ObjectRef, Str};
use tombolo_model::ListenerId;

use super::Plan;
use crate::engine::Context;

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
}

pub(crate) fn translate(cx: &mut Context<'_>, id: &ObjectRef) {
    let Some(plan) = plan_of(cx, id) else { return };
    let sections = plan.listeners_of(id).map(|listener| Section {
        id: listener.id(),
        port: listener.port,
        hostname: listener.hostname.clone(),
        kinds: listener.kinds.clone(),
        namespaces: listener.namespaces.clone(),
    });
    cx.derive(Parent {
        gateway: plan.id.clone(),
        controller: plan.controller.clone(),
        is_served: plan.halt().is_none(),
        sections: sections.collect(),
    });
}

/// The plan of a Gateway or Ingress class, or of the Gateway that a ListenerSet names.
pub(super) fn plan_of<'w>(cx: &mut Context<'w>, id: &ObjectRef) -> Option<&'w Plan> {
    if id.kind != Kind::ListenerSet {
        return cx.plan(id);
    }
    let gateway = cx.get::<ListenerSet>(id)?.parent_ref.resolve(id)?;
    cx.plan(&gateway)
}
