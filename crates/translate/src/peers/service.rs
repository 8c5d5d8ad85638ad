//! What a FleetService adds to the upstreams of its Service.

use std::sync::Arc;

use tombolo_api::core::{Protocol, Service};
use tombolo_api::peers::FleetService;
use tombolo_api::{Kind, ObjectRef, Record, Str};
use tombolo_model::peers::Failover;
use tombolo_model::{Transport, UpstreamId};

use crate::engine::{Context, Topic};
use crate::references::origin;

/// A peer may call a Service that no route of this cluster uses.
pub(crate) fn translate(cx: &mut Context<'_>, id: &ObjectRef) {
    let Some(shared) = cx
        .get::<FleetService>(id)
        .filter(|_| cx.config.peers.is_some())
    else {
        return;
    };
    let Some(service) = cx.get::<Service>(&id.sibling(Kind::Service, &id.name)) else {
        return;
    };
    for port in shared_ports(shared, service) {
        cx.join(Topic::Using(UpstreamId {
            service: origin(&service.meta.id),
            port,
            transport: Transport::Tcp,
            without_balancing: false,
        }));
    }
}

/// `service` is what the upstream leads to, perhaps through a facade.
pub(crate) fn failover(
    cx: &mut Context<'_>,
    service: &Record<Service>,
    upstream: &UpstreamId,
) -> Option<Arc<Failover>> {
    let own = &cx.config.peers.as_ref()?.cluster;
    let id = &service.meta.id;
    let shared = cx.get::<FleetService>(&id.sibling(Kind::FleetService, &id.name))?;
    if upstream.transport != Transport::Tcp
        || !shared_ports(shared, service).any(|it| it == upstream.port)
    {
        return None;
    }
    Some(Arc::new(Failover {
        service: key(id, upstream.port),
        ..terms(shared, own)
    }))
}

/// All of a [`Failover`] that its ports have in common.
pub(super) fn terms(shared: &FleetService, own: &Str) -> Failover {
    let names = |names: &Vec<String>| names.iter().map(Str::from).collect::<Vec<_>>();
    let mut order = shared.order.as_ref().map(names).unwrap_or_default();
    // One manifest serves every cluster, so each finds itself in the list. Alone there, it keeps all others out.
    if order.iter().any(|it| it != own) {
        order.retain(|it| it != own);
    }
    Failover {
        service: Str::new(),
        order,
        weights: shared
            .weights
            .iter()
            .flatten()
            .map(|(name, weight)| (name.into(), (*weight).into()))
            .collect(),
        from: shared.from.as_ref().map(names),
    }
}

pub(super) fn shared_ports<'a>(
    shared: &'a FleetService,
    service: &'a Service,
) -> impl Iterator<Item = u16> + 'a {
    let over_tcp = service
        .ports
        .iter()
        .filter(|it| it.protocol == Protocol::Tcp);
    over_tcp
        .map(|it| it.port)
        .filter(|port| shared.shares(*port))
}

/// What every cluster calls a port of a Service.
pub(super) fn key(service: &ObjectRef, port: u16) -> Str {
    format!("{}/{}:{port}", service.namespace, service.name).into()
}

/// The Service of a [`key`].
pub(crate) fn of_key(key: &str) -> Option<ObjectRef> {
    let (namespace, rest) = key.split_once('/')?;
    Some(ObjectRef::new(
        Kind::Service,
        namespace,
        rest.split_once(':')?.0,
    ))
}
