//! References between objects.

use std::fmt::Display;

use tombolo_api::gateway::{FromNamespaces, Namespaces, ReferenceGrant};
use tombolo_api::{Invalid, Kind, ObjectRef, Spec, Str, core};
use tombolo_model::{Origin, OriginKind};

use crate::engine::{Context, Topic};
use crate::fault::Fault;

const ORIGINS: &[(Kind, OriginKind)] = &[
    (Kind::Gateway, OriginKind::Gateway),
    (Kind::ListenerSet, OriginKind::ListenerSet),
    (Kind::IngressClass, OriginKind::IngressClass),
    (Kind::HttpRoute, OriginKind::HttpRoute),
    (Kind::GrpcRoute, OriginKind::GrpcRoute),
    (Kind::TlsRoute, OriginKind::TlsRoute),
    (Kind::TcpRoute, OriginKind::TcpRoute),
    (Kind::UdpRoute, OriginKind::UdpRoute),
    (Kind::Ingress, OriginKind::Ingress),
    (Kind::Service, OriginKind::Service),
    (Kind::ServiceImport, OriginKind::ServiceImport),
    (Kind::KongServiceFacade, OriginKind::KongServiceFacade),
    (Kind::KongUpstreamPolicy, OriginKind::KongUpstreamPolicy),
    (Kind::KongPlugin, OriginKind::KongPlugin),
    (Kind::KongClusterPlugin, OriginKind::KongClusterPlugin),
    (Kind::Secret, OriginKind::Secret),
    (Kind::ConfigMap, OriginKind::ConfigMap),
    (Kind::KongConsumer, OriginKind::KongConsumer),
    (Kind::KongConsumerGroup, OriginKind::KongConsumerGroup),
    (Kind::TrafficPolicy, OriginKind::TrafficPolicy),
    (Kind::Peer, OriginKind::Peer),
    // These two lead only from the Model. A host is a Service that is never found.
    (Kind::Service, OriginKind::ClusterIp),
    (Kind::Service, OriginKind::Host),
];

/// The Model's name for an object.
///
/// # Panics
/// If objects of that kind have no place in the Model.
pub fn origin(id: &ObjectRef) -> Origin {
    let (_, kind) = ORIGINS
        .iter()
        .find(|(kind, _)| *kind == id.kind)
        .expect("a kind that is part of the Model");
    Origin::new(*kind, &id.namespace, &id.name)
}

/// The object that a part of the Model came from.
///
/// # Panics
/// If translation never makes origins of that kind.
pub fn object_ref(origin: &Origin) -> ObjectRef {
    let (kind, _) = ORIGINS
        .iter()
        .find(|(_, kind)| *kind == origin.kind)
        .expect("a kind that is translated");
    ObjectRef::new(*kind, &origin.namespace, &origin.name)
}

/// Names the target of a reference, if `from` may use it: another namespace has to grant that.
pub(crate) fn permitted(
    cx: &mut Context<'_>,
    from: &ObjectRef,
    kind: Kind,
    namespace: Option<&Str>,
    name: &Str,
) -> Result<ObjectRef, Fault> {
    let to = ObjectRef::new(kind, namespace.unwrap_or(&from.namespace), name);
    if to.namespace == from.namespace
        || cx
            .all::<ReferenceGrant>(Topic::GrantsIn(to.namespace.clone()))
            .any(|grant| grant.allows(from, &to))
    {
        return Ok(to);
    }
    let message = format!(
        "{to} is in another namespace; add a ReferenceGrant to {} from {} in {} to {kind}",
        to.namespace, from.kind, from.namespace
    );
    Err(Fault::new("RefNotPermitted", message))
}

/// Says why an object cannot be had.
pub(crate) fn missing(cx: &mut Context<'_>, id: &ObjectRef, reason: &'static str) -> Fault {
    match cx
        .get::<Invalid>(id)
        .and_then(|invalid| invalid.errors.first())
    {
        Some(error) => Fault::new(reason, format!("{id} is invalid: {error}")),
        None => Fault {
            missing: Some(Box::new(id.clone())),
            ..Fault::new(reason, format!("{id} does not exist"))
        },
    }
}

/// With files, reports a parent that is not there. In a cluster it may be another controller's
/// business, or on its way.
pub(crate) fn expect_parent<T: Spec + 'static>(
    cx: &mut Context<'_>,
    from: &ObjectRef,
    field: impl Display,
    parent: &ObjectRef,
) {
    if cx.config.standalone && cx.get::<T>(parent).is_none() {
        let fault = missing(cx, parent, "ParentNotFound");
        cx.fault(from, fault.at(field));
    }
}

/// Whether `owner` admits objects of `namespace` under this rule.
pub(crate) fn admits(
    cx: &mut Context<'_>,
    rule: &Namespaces,
    default: FromNamespaces,
    owner: &ObjectRef,
    namespace: &Str,
) -> bool {
    match rule.from.unwrap_or(default) {
        FromNamespaces::All => true,
        FromNamespaces::None => false,
        FromNamespaces::Same => owner.namespace == *namespace,
        FromNamespaces::Selector => rule.selector.as_ref().is_some_and(|selector| {
            match cx.get::<core::Namespace>(&ObjectRef::global(Kind::Namespace, namespace)) {
                Some(found) => selector.matches(&found.labels),
                // In a cluster its labels are only unknown, and `NotIn` must not take that for
                // having none.
                None => {
                    cx.config.standalone
                        && selector.matches(&core::Namespace::unlabelled(namespace.clone()).labels)
                }
            }
        }),
    }
}
