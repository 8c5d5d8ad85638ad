//! Whether the Service that has a Gateway's address leads to any pod. Status cannot tell: the address
//! is there even while the Service's selector finds nothing.

use tombolo_api::core::Address;
use tombolo_api::{Object, ObjectRef, Store};
use tombolo_translate::{Translation, object_ref};

use crate::Health;
use crate::explain::Step;
use crate::overview::addresses;

/// Breaks a chain at its Gateway, if connections to that are refused. It looks at every object.
pub fn mark_dead_end(translation: &Translation, steps: &mut [Step]) {
    let Some(step) = steps.iter_mut().find(|step| step.stage == "gateway") else {
        return;
    };
    let mut gateways = translation.model.gateways.keys();
    let Some(gateway) = gateways.find(|it| step.text.starts_with(&format!("{it},"))) else {
        return;
    };
    let addresses = addresses(translation, &object_ref(gateway));
    let store = &translation.store;
    if let Some(service) = selecting_service_at(store, &addresses)
        && !has_ready_endpoint(store, service)
    {
        step.health = Health::Broken;
        step.notes.push(format!(
            "{service} has this address and no ready endpoint, so connections are refused; \
             its selector must match tombolo's proxies, and they must run in {}",
            service.namespace
        ));
    }
}

fn selecting_service_at<'s>(store: &'s Store, addresses: &[Address]) -> Option<&'s ObjectRef> {
    let is_there = |object: &&Object| {
        let Object::Service(service) = object else {
            return false;
        };
        let internal = service.cluster_ips.iter().copied().map(Address::Ip);
        let mut own = service.external.iter().cloned().chain(internal);
        service.has_selector && own.any(|address| addresses.contains(&address))
    };
    store.iter().filter(is_there).map(Object::id).min()
}

/// It looks at every object.
pub fn has_ready_endpoint(store: &Store, service: &ObjectRef) -> bool {
    store.iter().any(|object| {
        let Object::EndpointSlice(slice) = object else {
            return false;
        };
        slice.meta.id.namespace == service.namespace
            && slice.service() == Some(&service.name)
            && slice.endpoints().iter().any(|it| it.ready || it.draining)
    })
}
