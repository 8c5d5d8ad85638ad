//! Where a Gateway listens, where clients reach it, and whether that works yet.

use std::collections::BTreeMap;

use tombolo_api::core::{Address, Service};
use tombolo_api::gateway::Gateway;
use tombolo_api::{Kind, ObjectRef, Str};
use tombolo_model::{self as model, Bind, Socket, Transport};

use crate::config::Exposure;
use crate::engine::Context;
use crate::fault::Fault;
use crate::gateway::Listener;
use crate::gateway::set::SettledSet;
use crate::references::{missing, origin};

pub(crate) mod assignments;
pub(crate) mod bindings;
pub(crate) mod foreign_parameters;
pub(crate) mod service;
pub(crate) mod settings;
pub(crate) mod shared;

use bindings::{Binding, Place};

/// A port as clients see it.
pub(crate) type Front = (Transport, u16);

#[derive(Default, PartialEq)]
pub(crate) struct Exposed {
    pub addresses: Vec<Address>,
    /// Why clients cannot reach the Gateway.
    pub fault: Option<Fault>,
    pub ports: BTreeMap<Front, Serving>,
    /// Where it listens, for its ListenerSets.
    pub places: BTreeMap<Front, Place>,
    /// On a shared address, the listeners whose host is somebody else's, by name.
    pub withheld: BTreeMap<Str, Fault>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Serving {
    Yes,
    Pending(String),
    Unavailable(String),
}

impl<'w> Context<'w> {
    /// How a Gateway or an Ingress class is exposed, on an address of its own or a shared one.
    pub fn exposed(&mut self, id: &ObjectRef) -> Option<&'w Exposed> {
        self.own_exposure(id)
            .or_else(|| Some(&self.shared_exposure(id)?.0))
    }
}

pub(crate) fn translate(cx: &mut Context<'_>, id: &ObjectRef) {
    let binding = cx
        .plan(id)
        .and_then(|plan| Some((plan, cx.bindings()?.get(id)?)));
    let Some((plan, binding)) = binding else {
        service::keep_while_classless(cx, id);
        return cx.put_gateway(origin(id), None);
    };
    let is_served = plan.halt().is_none();
    let exposed = match &cx.config.exposure {
        _ if is_served && cx.config.kong.is_some() => crate::kong::expose(cx),
        Exposure::Services => service::expose(cx, plan, binding),
        _ if !is_served => Exposed::default(),
        Exposure::Host { advertise, .. } => {
            let visible = |ip: &std::net::IpAddr| {
                Address::Ip(if ip.is_unspecified() { *advertise } else { *ip })
            };
            let fault = binding.addresses.is_empty().then(|| {
                Fault::new(
                    "AddressNotAssigned",
                    "Waiting for a free address of --address-pool",
                )
            });
            on_host(
                cx,
                binding,
                binding.addresses.iter().map(visible).collect(),
                fault,
            )
        }
        Exposure::Behind(id) => {
            let found = cx
                .get::<Service>(id)
                .ok_or_else(|| missing(cx, id, "AddressNotAssigned"));
            if let Ok(found) = found {
                report_unreachable(cx, id, found);
            }
            let addresses = found.and_then(|found| service::addresses(id, found));
            on_host(
                cx,
                binding,
                addresses.clone().unwrap_or_default(),
                addresses.err(),
            )
        }
        Exposure::Published => published(cx, id),
    };
    if id.kind == Kind::IngressClass {
        report_on_class(cx, id, &exposed);
    }
    let gateway = is_served.then(|| model::Gateway {
        listeners: served(&plan.listeners, &binding.ports),
        backend_certificate: plan.backend_certificate.clone().ok().flatten(),
    });
    cx.put_gateway(origin(id), gateway);
    cx.derive(Exposed {
        places: binding.ports.clone(),
        ..exposed
    });
}

/// What the controller has written into a Gateway's status.
fn published(cx: &mut Context<'_>, id: &ObjectRef) -> Exposed {
    let gateway = cx.get::<Gateway>(id);
    let fault = gateway
        .and_then(|gateway| gateway.published_fault.as_deref())
        .map(|why| Fault::new("Pending", why));
    Exposed {
        addresses: gateway
            .map(|gateway| gateway.published.clone())
            .unwrap_or_default(),
        fault,
        ..Exposed::default()
    }
}

fn report_unreachable(cx: &mut Context<'_>, id: &ObjectRef, published: &Service) {
    let own = &cx.config.namespace;
    let theirs = &id.namespace;
    if published.has_selector && theirs != own && !cx.config.standalone {
        let message = format_args!(
            "it cannot reach tombolo's pods in the namespace {own}; install tombolo in {theirs}"
        );
        cx.warn(id, "SelectorOutOfReach", "spec.selector", message);
    }
}

pub(crate) fn translate_set(cx: &mut Context<'_>, id: &ObjectRef) {
    let set = served_set(cx, id);
    cx.put_listener_set(origin(id), set);
}

fn served_set(cx: &mut Context<'_>, id: &ObjectRef) -> Option<model::ListenerSet> {
    let SettledSet { gateway, listeners } = cx.settled_set(id)?;
    if cx.plan(gateway)?.halt().is_some() {
        return None;
    }
    let listeners = served(listeners, &cx.exposed(gateway)?.places);
    (!listeners.is_empty()).then(|| model::ListenerSet {
        gateway: origin(gateway),
        listeners,
    })
}

fn on_host(
    cx: &mut Context<'_>,
    binding: &Binding,
    addresses: Vec<Address>,
    mut fault: Option<Fault>,
) -> Exposed {
    let binds = cx.observed().binds.as_ref();
    let mut trouble = |socket: &Socket| match binds?.get(socket) {
        Some(Bind::Listening) => None,
        None => Some(Serving::Pending(format!(
            "Waiting for the proxy to listen on {socket}"
        ))),
        Some(Bind::InUse) => Some(Serving::Unavailable(format!(
            "Another process listens on {socket}; stop it, or change the port"
        ))),
        Some(Bind::Failed(error)) => Some(Serving::Unavailable(format!(
            "Cannot listen on {socket}: {error}"
        ))),
        Some(Bind::AddressNotLocal) => {
            let message = format!("{} is not an address of this host", socket.address.ip());
            fault = Some(Fault::new("AddressNotUsable", &message));
            Some(Serving::Pending(message))
        }
    };
    let ports = binding.serving(|sockets| {
        sockets
            .iter()
            .find_map(&mut trouble)
            .unwrap_or(Serving::Yes)
    });
    Exposed {
        addresses,
        fault,
        ports,
        ..Exposed::default()
    }
}

/// An Ingress class has no status to say this in.
fn report_on_class(cx: &mut Context<'_>, id: &ObjectRef, exposed: &Exposed) {
    let of_ingresses = [cx.config.ingress_http_port, cx.config.ingress_https_port];
    for ((_, port), serving) in &exposed.ports {
        if let Serving::Unavailable(why) = serving {
            let flags = if of_ingresses.contains(port) {
                "--ingress-http-port and --ingress-https-port"
            } else {
                "--nginx-tcp-services and --nginx-udp-services"
            };
            cx.error(
                id,
                "PortUnavailable",
                "",
                format_args!("{why} (see {flags})"),
            );
        }
    }
}

fn served(listeners: &[Listener], places: &BTreeMap<Front, Place>) -> Vec<model::Listener> {
    listeners
        .iter()
        .filter(|listener| listener.is_valid())
        .filter_map(|listener| {
            let sockets = match places.get(&listener.front()?) {
                Some(Place::Taken(_)) => return None,
                Some(Place::At(sockets)) => sockets.clone(),
                Some(Place::Unassigned) | None => Vec::new(),
            };
            Some(model::Listener {
                id: listener.id(),
                port: listener.port,
                sockets,
                protocol: listener.protocol?,
                hostname: listener.hostname.clone(),
                certificates: listener.certificates.clone(),
                client_validation: listener.client_validation.clone(),
                settings: listener.settings.clone(),
            })
        })
        .collect()
}
