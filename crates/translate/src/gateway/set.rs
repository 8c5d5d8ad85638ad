//! ListenerSets. Each is translated alone, so that a Gateway can have thousands.

use std::num::NonZeroI64;

use tombolo_api::ObjectRef;
use tombolo_api::gateway::{FromNamespaces, Gateway, ListenerSet};

use super::{Listener, conflicts};
use crate::engine::{Context, Topic};
use crate::references::admits;

/// A ListenerSet that names a Gateway of ours.
#[derive(PartialEq)]
pub(crate) struct DeclaredSet {
    pub gateway: ObjectRef,
    pub created: Option<NonZeroI64>,
    /// Empty if the Gateway does not admit it.
    pub listeners: Vec<Listener>,
}

/// The same, with the losers of conflicts rejected.
#[derive(PartialEq)]
pub(crate) struct SettledSet {
    pub gateway: ObjectRef,
    pub listeners: Vec<Listener>,
}

pub(crate) fn declare(cx: &mut Context<'_>, id: &ObjectRef) {
    if let Some(set) = declared(cx, id) {
        conflicts::enter(cx, &set.gateway, &set.listeners);
        cx.derive(set);
    }
}

fn declared(cx: &mut Context<'_>, id: &ObjectRef) -> Option<DeclaredSet> {
    let set = cx.get::<ListenerSet>(id)?;
    let parent = set.parent_ref.resolve(id)?;
    cx.plan(&parent)?;
    let gateway = cx.get::<Gateway>(&parent)?;
    let allowed = &gateway.allowed_listeners.namespaces;
    let mut listeners = Vec::new();
    if admits(cx, allowed, FromNamespaces::None, &parent, &id.namespace) {
        let resolve = |declared| Listener::resolve(cx, gateway, id, declared);
        listeners.extend(set.listeners.iter().map(resolve));
    }
    Some(DeclaredSet {
        gateway: parent,
        created: set.meta.created,
        listeners,
    })
}

pub(crate) fn settle(cx: &mut Context<'_>, id: &ObjectRef) {
    let Some(DeclaredSet {
        gateway, listeners, ..
    }) = cx.declared_set(id)
    else {
        return;
    };
    let mut listeners = listeners.clone();
    if let Some(conflicts) = cx.conflicts(gateway) {
        conflicts.apply(&mut listeners);
    }
    // Those that clash only with each other are in no dispute of the Gateway's.
    conflicts::mark(&mut listeners);
    for front in listeners
        .iter()
        .filter(|it| it.is_valid())
        .filter_map(Listener::front)
    {
        cx.join(Topic::ValidOnPort(gateway.clone(), front));
    }
    cx.derive(SettledSet {
        gateway: gateway.clone(),
        listeners,
    });
}
