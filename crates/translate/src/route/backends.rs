//! Resolves references to backends.

use tombolo_api::core::{Protocol, Service, ServiceType};
use tombolo_api::gateway::BackendRef;
use tombolo_api::ingress::Port;
use tombolo_api::{Kind, ObjectRef};
use tombolo_model::{Transport, UpstreamId};

use crate::annotations::plugin_fault;
use crate::engine::Context;
use crate::fault::Fault;
use crate::references::{missing, object_ref, origin, permitted};
use crate::upstream::BackendService;

pub(super) const NOT_FOUND: &str = "BackendNotFound";

pub(crate) fn resolve(
    cx: &mut Context<'_>,
    route: &ObjectRef,
    to: &BackendRef,
) -> Result<UpstreamId, Fault> {
    let transport = if route.kind == Kind::UdpRoute {
        Transport::Udp
    } else {
        Transport::Tcp
    };
    if Kind::ServiceImport.is(&to.group, &to.kind) {
        let id = permitted(
            cx,
            route,
            Kind::ServiceImport,
            to.namespace.as_ref(),
            &to.name,
        )?;
        return crate::imports::backend(cx, &id, to.port.unwrap_or_default(), transport);
    }
    if !Kind::Service.is(&to.group, &to.kind) {
        return Err(Fault::new(
            "InvalidKind",
            format!(
                "{:?} of group {:?} cannot be a backend; use a Service",
                to.kind, to.group
            ),
        ));
    }
    let id = permitted(cx, route, Kind::Service, to.namespace.as_ref(), &to.name)?;
    service(
        cx,
        &id,
        &Port::Number(to.port.unwrap_or_default()),
        transport,
    )
}

pub(crate) fn service(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    wanted: &Port,
    transport: Transport,
) -> Result<UpstreamId, Fault> {
    let service = cx
        .get::<Service>(id)
        .ok_or_else(|| missing(cx, id, NOT_FOUND))?;
    let is_external = matches!(service.kind, ServiceType::ExternalName(_));
    if is_external && !cx.config.allow_external_names {
        return Err(Fault::new(
            "InvalidKind",
            format!("{id} is an ExternalName Service, which needs --allow-external-names"),
        ));
    }
    let protocol = if transport == Transport::Udp {
        Protocol::Udp
    } else {
        Protocol::Tcp
    };
    let offered = || {
        service
            .ports
            .iter()
            .filter(|port| port.protocol == protocol)
    };
    let port = match wanted {
        Port::Number(number) => (is_external || offered().any(|port| port.port == *number))
            .then_some(*number)
            .ok_or_else(|| number.to_string()),
        Port::Name(name) => offered()
            .find(|port| port.name == *name)
            .map(|port| port.port)
            .ok_or_else(|| format!("{name:?}")),
    };
    let port = port.map_err(|wanted| {
        let known: Vec<_> = offered()
            .map(|port| format!("{} {}", port.name, port.port).trim().to_owned())
            .collect();
        let known = if known.is_empty() {
            "none".to_owned()
        } else {
            known.join(", ")
        };
        Fault::new(
            NOT_FOUND,
            format!("{id} has no {transport} port {wanted}; it has {known}"),
        )
    })?;
    Ok(UpstreamId {
        service: origin(id),
        port,
        transport,
        without_balancing: false,
    })
}

pub(crate) fn first_port(cx: &mut Context<'_>, id: &ObjectRef) -> Result<UpstreamId, Fault> {
    let first = cx.get::<Service>(id).and_then(|it| it.ports.first());
    service(
        cx,
        id,
        &Port::Number(first.map_or(80, |it| it.port)),
        Transport::Tcp,
    )
}

/// Why requests to a backend fail, for the route's status to say: it does not resolve, or its plugins
/// cannot run.
pub(super) fn fault(cx: &mut Context<'_>, resolved: &Result<UpstreamId, Fault>) -> Option<Fault> {
    let id = match resolved {
        Ok(upstream) => object_ref(&upstream.service),
        Err(fault) => return Some(fault.clone()),
    };
    let annotations = BackendService::find(cx, &id)?.annotations();
    let fault = plugin_fault(cx, &id, &annotations)?;
    Some(fault.within(id).with_reason("UnsupportedValue"))
}
