//! What changes when Kong is the data plane.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use tombolo_api::core::{Address, Service};
use tombolo_api::discovery::EndpointSlice;
use tombolo_api::kong_plugin::Untranslated;
use tombolo_api::status::Condition;
use tombolo_api::status::condition::PROGRAMMED;
use tombolo_api::{Kind, ObjectRef, Str};
use tombolo_model::kong::Kong;

use crate::config::{Exposure, KongConfig};
use crate::engine::{Context, Topic};
use crate::exposure::assignments::Assignments;
use crate::exposure::{Exposed, service};
use crate::fault::Fault;
use crate::gateway::ingress_class;
use crate::references::{missing, object_ref, origin};

mod builtin;
pub(crate) mod consumers;
pub(crate) mod plugins;

/// The reason that Kong's own controller gives.
const REJECTED: &str = "KongConfigurationApplyFailed";

pub(crate) fn translate(cx: &mut Context<'_>) {
    let Some(config) = &cx.config.kong else {
        return report_stream_ingresses(cx);
    };
    let report = cx.observed().kong.as_ref();
    for (origin, why) in report.into_iter().flat_map(|report| &report.rejected) {
        cx.error(&object_ref(origin), REJECTED, "", why);
    }
    for (origin, caveats) in report.into_iter().flat_map(|report| &report.caveats) {
        for caveat in caveats {
            cx.warn(&object_ref(origin), "DiffersOnKong", "", caveat);
        }
    }
    let is_loaded = report.is_some_and(|report| report.is_loaded);
    let recorded = Assignments::recorded(cx);
    recorded.propose(cx, |next| next.has_taken_over_kong |= is_loaded);
    let has_taken_over = is_loaded || recorded.has_taken_over_kong;
    let hold = match untranslated(cx) {
        Some(id) if !has_taken_over && !config.force_takeover => Some(Str::from(format!(
            "a push would wipe what Kong has of {id} and its like; remove them, or run with \
             --kong-force-takeover"
        ))),
        _ => None,
    };
    let kong = Kong {
        instances: instances(cx, config),
        global_plugins: plugins::global(cx, None).0,
        hold,
    };
    cx.put_kong(kong);
}

/// The built-in proxy serves none of those of our classes.
fn report_stream_ingresses(cx: &mut Context<'_>) {
    for (kind, successor) in [
        (Kind::TcpIngress, "a TCPRoute or a TLSRoute"),
        (Kind::UdpIngress, "a UDPRoute"),
    ] {
        for object in cx.all::<Untranslated>(Topic::All(kind)) {
            if ingress_class::of(cx, object.class.as_ref()).is_some() {
                let message = format_args!("tombolo serves no {kind}; replace it by {successor}");
                cx.error(&object.meta.id, "NotTranslated", "", message);
            }
        }
    }
}

/// Reports the objects of our classes that we do not translate, and returns the first.
fn untranslated<'w>(cx: &mut Context<'w>) -> Option<&'w ObjectRef> {
    let mut first = None;
    for kind in Kind::UNTRANSLATED {
        for object in cx.all::<Untranslated>(Topic::All(kind)) {
            // A licence has no class: every controller loads it.
            if kind == Kind::KongLicense || ingress_class::of(cx, object.class.as_ref()).is_some() {
                cx.error(
                    &object.meta.id,
                    "NotTranslated",
                    "",
                    format_args!("tombolo does not send a {kind} to Kong"),
                );
                first = first.or(Some(&object.meta.id));
            }
        }
    }
    first
}

/// A Kong is not ready before it has a configuration, so only terminating endpoints are left out.
fn instances(cx: &mut Context<'_>, config: &KongConfig) -> Vec<SocketAddr> {
    let mut instances = BTreeSet::new();
    for slice in config
        .admin_service
        .iter()
        .flat_map(|service| cx.all::<EndpointSlice>(Topic::SlicesOf(service.clone())))
    {
        let Some(port) = slice
            .ports()
            .iter()
            .find(|port| config.admin_ports.contains(&port.name))
        else {
            continue;
        };
        for endpoint in slice
            .endpoints()
            .iter()
            .filter(|endpoint| endpoint.primary && !endpoint.terminating)
        {
            if let Address::Ip(ip) = endpoint.address {
                instances.insert(SocketAddr::new(ip, port.port));
            }
        }
    }
    instances.into_iter().collect()
}

/// Kong's ports are its own affair. A Gateway serves once Kong has a configuration of ours.
pub(crate) fn expose(cx: &mut Context<'_>) -> Exposed {
    let addresses = match &cx.config.exposure {
        Exposure::Behind(id) => cx
            .get::<Service>(id)
            .ok_or_else(|| missing(cx, id, "AddressNotAssigned"))
            .and_then(|found| service::addresses(id, found)),
        _ => Ok(Vec::new()),
    };
    Exposed {
        fault: pending(cx).or_else(|| addresses.clone().err()),
        addresses: addresses.unwrap_or_default(),
        ..Exposed::default()
    }
}

fn pending(cx: &mut Context<'_>) -> Option<Fault> {
    let report = cx.observed().kong.as_ref()?;
    match &report.failure {
        Some(why) => Some(Fault::new(
            "Pending",
            format!("Kong does not have the current configuration: {why}"),
        )),
        None => (!report.is_loaded)
            .then(|| Fault::new("Pending", "Waiting for Kong to take a configuration")),
    }
}

/// `Programmed=False`, for an object that is left out because Kong rejected it or something that it
/// needs.
pub(crate) fn rejection(cx: &mut Context<'_>, id: &ObjectRef) -> Option<Condition> {
    cx.config.kong.as_ref()?;
    cx.rejection(origin(id))
        .map(|why| Condition::new(PROGRAMMED, false, REJECTED, why.to_string()))
}
