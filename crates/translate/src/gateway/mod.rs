//! Gateways, their ListenerSets, and the implicit Gateway of each Ingress
//! class.

use std::net::IpAddr;
use std::num::NonZeroI64;
use std::sync::Arc;

use tombolo_api::gateway::{Gateway, GatewayClass, Reference};
use tombolo_api::{Kind, ObjectRef, Str};
use tombolo_model::Certificate;

use crate::certificates;
use crate::engine::{Context, Topic};
use crate::exposure::foreign_parameters;
use crate::exposure::settings::ServiceSettings;
use crate::fault::Fault;
use crate::references::expect_parent;

pub(crate) mod conflicts;
pub(crate) mod ingress_class;
mod listener;
pub(crate) mod nginx_class;
pub(crate) mod parent;
pub(crate) mod set;
mod sharing;
pub(crate) mod status;
pub(crate) mod streams;

pub(crate) use listener::Listener;

/// A Gateway of ours with its references resolved, before it has an address.
#[derive(PartialEq)]
pub(crate) struct Plan {
    pub id: ObjectRef,
    pub uid: Option<Str>,
    pub created: Option<NonZeroI64>,
    pub controller: Str,
    /// Why it is not accepted.
    pub rejection: Option<Fault>,
    /// Why it is not served, though accepted.
    pub idle: Option<Fault>,
    /// The addresses that it asks for.
    pub addresses: Vec<IpAddr>,
    /// The Ingress class whose address it asks for, in place of those.
    pub shares: Option<ObjectRef>,
    /// Its own. They win every conflict with those of its ListenerSets.
    pub listeners: Vec<Listener>,
    pub backend_certificate: Result<Option<Arc<Certificate>>, Fault>,
    pub settings: ServiceSettings,
}

impl Plan {
    /// Why nothing of it is served.
    pub fn halt(&self) -> Option<&Fault> {
        self.rejection.as_ref().or(self.idle.as_ref())
    }

    /// Sorts the oldest first.
    pub fn age(&self) -> (Option<NonZeroI64>, &Str, &Str) {
        (self.created, &self.id.namespace, &self.id.name)
    }
}

pub(crate) fn translate(cx: &mut Context<'_>, id: &ObjectRef) {
    let plan = if id.kind == Kind::IngressClass {
        ingress_class::plan(cx, id)
    } else {
        plan(cx, id)
    };
    if let Some(plan) = plan {
        if plan.shares.is_some() {
            sharing::enter(cx, &plan);
        } else {
            cx.join(Topic::Gateways);
        }
        cx.derive(plan);
    }
}

fn plan(cx: &mut Context<'_>, id: &ObjectRef) -> Option<Plan> {
    let gateway = cx.get::<Gateway>(id)?;
    let class = ObjectRef::global(Kind::GatewayClass, &gateway.gateway_class_name);
    expect_parent::<GatewayClass>(cx, id, "spec.gatewayClassName", &class);
    let class = cx.class(&class)?;

    let resolve = |declared| Listener::resolve(cx, gateway, id, declared);
    let mut listeners: Vec<_> = gateway.listeners.iter().map(resolve).collect();
    let shares = sharing::class(gateway);
    if shares.is_some() {
        sharing::reject_unfit(cx.config, &mut listeners);
    }
    conflicts::mark(&mut listeners);
    conflicts::enter(cx, id, &listeners);

    let client_certificate = gateway.tls.backend.client_certificate_ref.as_ref();
    let backend_certificate = client_certificate
        .map(|to| certificates::resolve(cx, id, &to.into(), "InvalidClientCertificateRef"))
        .transpose()
        .map_err(|fault| fault.at("spec.tls.backend.clientCertificateRef"));

    let settings = class
        .settings
        .clone()
        .map_err(|fault| fault.within(format_args!("GatewayClass {}", gateway.gateway_class_name)));
    let settings = settings.and_then(|settings| {
        let parameters = gateway
            .infrastructure
            .parameters_ref
            .as_ref()
            .map(Reference::from);
        let field = "spec.infrastructure.parametersRef";
        foreign_parameters::report(cx, id, field, parameters.as_ref(), &id.namespace);
        let settings = settings.overlay(cx, parameters.as_ref(), &id.namespace);
        settings.map_err(|fault| fault.at(field))
    });
    let unsupported = gateway
        .addresses
        .iter()
        .position(|address| !address.is_ip())
        .map(|at| {
            Fault::new("UnsupportedAddress", "only IPAddress is supported")
                .at(format_args!("spec.addresses[{at}].type"))
        });
    let unsupported = match &shares {
        Some(class) => sharing::refusal(cx.config, gateway, class),
        None => unsupported,
    };
    let addresses: Vec<IpAddr> = gateway
        .addresses
        .iter()
        .filter_map(|address| address.value.parse().ok())
        .collect();
    let forbidden = addresses.iter().find(|ip| {
        !cx.config
            .allowed_addresses
            .iter()
            .any(|range| range.contains(*ip))
    });
    let forbidden = forbidden.map(|ip| {
        Fault::new(
            "AddressNotUsable",
            format!("{ip} is outside every range of --allowed-addresses"),
        )
        .at("spec.addresses")
    });

    Some(Plan {
        id: id.clone(),
        uid: gateway.meta.uid.clone(),
        created: gateway.meta.created,
        controller: class.controller.clone(),
        rejection: settings.as_ref().err().cloned().or(unsupported),
        idle: class.idle.clone().or(forbidden),
        addresses,
        shares,
        listeners,
        backend_certificate,
        settings: settings
            .unwrap_or_default()
            .with_infrastructure(&gateway.infrastructure),
    })
}
