//! Upstreams: the endpoints of one port of a Service or a facade, and how to call them.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use tombolo_api::core::{Address, Protocol, Service, ServicePort, ServiceType};
use tombolo_api::discovery::{AddressType, EndpointSlice};
use tombolo_api::kong::ServiceFacade;
use tombolo_api::status::condition::PROGRAMMED;
use tombolo_api::status::{Body, Condition};
use tombolo_api::{Kind, Map, ObjectRef, Record};
use tombolo_model::{
    BackendProtocol, Endpoint, OriginKind, Transport, Upstream, UpstreamId, UpstreamOptions,
};

use crate::annotations;
use crate::engine::{Context, Topic};
use crate::foreign::Closures;
use crate::gateway::ingress_class;
use crate::references::object_ref;
use crate::{backend_tls, upstream_policy};

/// A Service, and the facade through which it is reached, if any.
pub(crate) struct BackendService<'w> {
    service: &'w Record<Service>,
    facade: Option<&'w Record<ServiceFacade>>,
}

impl<'w> BackendService<'w> {
    pub fn find(cx: &mut Context<'w>, id: &ObjectRef) -> Option<Self> {
        if id.kind != Kind::KongServiceFacade {
            return Some(Self {
                service: cx.get(id)?,
                facade: None,
            });
        }
        let facade = cx.get::<ServiceFacade>(id)?;
        Some(Self {
            service: cx.get(&id.sibling(Kind::Service, &facade.backend_ref.name))?,
            facade: Some(facade),
        })
    }

    /// The facade's annotations laid over the Service's.
    pub fn annotations(&self) -> Map {
        let mut annotations = self.service.annotations.clone();
        annotations.extend(
            self.facade
                .into_iter()
                .flat_map(|facade| facade.annotations.clone()),
        );
        annotations
    }
}

pub(crate) fn translate(cx: &mut Context<'_>, id: &UpstreamId) {
    let is_used = cx.count(Topic::Using(id.clone())) > 0;
    let upstream = if is_used { build(cx, id) } else { None };
    cx.put_upstream(id.clone(), upstream);
}

fn build(cx: &mut Context<'_>, id: &UpstreamId) -> Option<Upstream> {
    let owner = object_ref(&id.service);
    if id.service.kind == OriginKind::Host {
        return Some(Upstream {
            external_name: Some(id.service.name.clone()),
            ..Upstream::default()
        });
    }
    if owner.kind == Kind::ServiceImport {
        return crate::imports::upstream(cx, &owner, id);
    }
    let backend = BackendService::find(cx, &owner)?;
    let service = backend.service;
    let annotations = backend.annotations();
    let protocol = if id.transport == Transport::Udp {
        Protocol::Udp
    } else {
        Protocol::Tcp
    };
    let port = service
        .ports
        .iter()
        .find(|port| port.port == id.port && port.protocol == protocol);
    let parsed = annotations::of_service(cx, &owner, &annotations);
    let tls = backend_tls::for_port(cx, &service.meta.id, port.map(|port| &port.name));
    let names: Vec<_> = service.ports.iter().map(|port| &port.name).collect();
    let closures = Closures::of(cx, &service.meta.id, &names);
    let closure = closures.on(port.map(|port| &port.name)).cloned();
    if let Some(fault) = &closure {
        cx.fault(&service.meta.id, fault.clone());
    }
    let (external_name, endpoints) = match (&service.kind, port) {
        (ServiceType::ExternalName(name), _) => (
            cx.config.allow_external_names.then(|| name.clone()),
            Vec::new(),
        ),
        // A headless Service has none, and is called by its endpoints.
        _ if let (OriginKind::ClusterIp, Some(ip)) =
            (id.service.kind, service.cluster_ips.first()) =>
        {
            (
                None,
                vec![Endpoint {
                    address: SocketAddr::new(*ip, id.port),
                    draining: false,
                }],
            )
        }
        (_, port) => (
            None,
            port.map(|port| endpoints(cx, &service.meta.id, service.has_selector, port))
                .unwrap_or_default(),
        ),
    };
    Some(Upstream {
        endpoints,
        external_name,
        protocol: parsed
            .protocol
            .or_else(|| app_protocol(port?.app_protocol.as_ref()?)),
        balancing: if id.without_balancing {
            None
        } else {
            upstream_policy::named_by(cx, &owner, &annotations)
        },
        options: (parsed.options != UpstreamOptions::default()).then(|| Box::new(parsed.options)),
        retry_constraint: crate::backend_traffic::retry_constraint(cx, &service.meta.id),
        failover: crate::peers::service::failover(cx, service, id),
        failure: parsed
            .fault
            .or(closure)
            .map(|fault| fault.message.into())
            .or_else(|| tls.as_ref().err().cloned()),
        tls: tls.ok().flatten(),
    })
}

/// FQDN slices never count: their author could point the proxy at any host.
pub(crate) fn endpoints(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    has_selector: bool,
    port: &ServicePort,
) -> Vec<Endpoint> {
    let mut draining: BTreeMap<SocketAddr, bool> = BTreeMap::new();
    let mut slices = 0;
    let mut fitting = 0;
    for slice in cx
        .all::<EndpointSlice>(Topic::SlicesOf(id.clone()))
        .filter(|slice| slice.address_type() != AddressType::Fqdn)
    {
        slices += usize::from(!slice.endpoints().is_empty());
        let Some(target) = slice
            .ports()
            .iter()
            .find(|target| target.name == port.name && target.protocol == port.protocol)
        else {
            continue;
        };
        fitting += 1;
        for endpoint in slice
            .endpoints()
            .iter()
            .filter(|endpoint| endpoint.primary && (endpoint.ready || endpoint.draining))
        {
            if let Address::Ip(ip) = endpoint.address {
                *draining
                    .entry(SocketAddr::new(ip, target.port))
                    .or_insert(true) &= endpoint.draining;
            }
        }
    }
    // In a cluster these are passing states, while the slices catch up with their Service.
    if cx.config.standalone && slices > 0 && fitting == 0 {
        cx.warn(
            id,
            "NoEndpoints",
            "spec.ports",
            format_args!(
                "none of its EndpointSlices has a port named {:?}",
                port.name
            ),
        );
    } else if cx.config.standalone && slices == 0 && !has_selector {
        let message = format_args!(
            "it has no selector, and no EndpointSlice is labelled kubernetes.io/service-name: {}",
            id.name
        );
        cx.warn(id, "NoEndpoints", "", message);
    }
    let mut endpoints = Vec::with_capacity(draining.len());
    endpoints.extend(
        draining
            .into_iter()
            .map(|(address, draining)| Endpoint { address, draining }),
    );
    endpoints
}

pub(crate) fn app_protocol(name: &str) -> Option<BackendProtocol> {
    match name {
        "kubernetes.io/h2c" | "grpc" => Some(BackendProtocol::Http2),
        "kubernetes.io/ws" => Some(BackendProtocol::Http1),
        "kubernetes.io/wss" => Some(BackendProtocol::Http1Tls),
        _ => None,
    }
}

pub(crate) fn facade_status(cx: &mut Context<'_>, id: &ObjectRef) {
    let Some(facade) = cx
        .get::<ServiceFacade>(id)
        .filter(|facade| is_our_facade(cx, facade))
    else {
        return;
    };
    let programmed = if cx.count(Topic::RoutesTo(id.clone())) == 0 {
        Condition::new(
            PROGRAMMED,
            false,
            "Pending",
            "No served Ingress reaches its Service through this facade",
        )
    } else if let Some(fault) = BackendService::find(cx, id)
        .and_then(|backend| annotations::plugin_fault(cx, id, &backend.annotations()))
    {
        fault.with_reason("Invalid").denies(PROGRAMMED)
    } else {
        crate::kong::rejection(cx, id).unwrap_or_else(|| Condition::ok(PROGRAMMED, "Serving"))
    };
    cx.set_status(&facade.meta, Body::Conditions(vec![programmed]));
}

pub(crate) fn is_our_facade(cx: &mut Context<'_>, facade: &ServiceFacade) -> bool {
    cx.config.kong_service_facades && ingress_class::of(cx, facade.class.as_ref()).is_some()
}
