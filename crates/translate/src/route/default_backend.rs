//! The route to `--nginx-default-backend`, for hosts that no Ingress has.

use std::sync::Arc;

use tombolo_api::core::Service;
use tombolo_api::ingress::Port;
use tombolo_api::{Kind, ObjectRef};
use tombolo_model::{self as model, DataPlane, Transport, UpstreamId};

use super::{backends, implicit};
use crate::config::Config;
use crate::engine::Context;
use crate::fault::Fault;
use crate::gateway::nginx_class;
use crate::references::{missing, origin};

const FLAG: &str = "--nginx-default-backend";

/// What its unit runs for. It is not the Service itself, as a unit is not woken by its own subject.
pub(crate) fn subject(config: &Config) -> Option<ObjectRef> {
    let service = config.nginx.default_backend.as_ref()?;
    Some(service.sibling(Kind::Service, format!("{}:default", service.name)))
}

pub(crate) fn translate(cx: &mut Context<'_>) {
    if let Some(service) = &cx.config.nginx.default_backend {
        let route = build(cx, service);
        cx.put_route(origin(service), route);
    }
}

fn build(cx: &mut Context<'_>, service: &ObjectRef) -> Option<Arc<model::Route>> {
    let classes = nginx_class::all(cx);
    let first = classes.first()?;
    let upstream = match first_port(cx, service) {
        Ok(upstream) => upstream,
        Err(fault) => {
            // With no route such requests get 404, as they do from ingress-nginx.
            cx.fault(first, fault.within(FLAG));
            return None;
        }
    };
    let parents = classes.iter().filter_map(|class| cx.parent(class));
    let sections: Vec<_> = parents
        .filter(|parent| parent.is_served)
        .flat_map(|parent| &parent.sections)
        .collect();
    let (mut rules, faults) = implicit::rules(cx, Kind::Ingress, first, &sections, Ok(upstream));
    for fault in faults {
        cx.fault(first, fault.within(FLAG));
    }
    for rule in &mut rules {
        crate::nginx::locations::cover_unknown_hosts(cx, first, rule);
    }
    implicit::serve(cx, service, &sections, rules)
}

fn first_port(cx: &mut Context<'_>, id: &ObjectRef) -> Result<UpstreamId, Fault> {
    if cx.config.data_plane() == DataPlane::Kong {
        let why = "it is not sent to Kong; use an Ingress with a defaultBackend";
        return Err(Fault::new("UnsupportedValue", why));
    }
    let service = cx
        .get::<Service>(id)
        .ok_or_else(|| missing(cx, id, backends::NOT_FOUND))?;
    let first = service.ports.first();
    let first =
        first.ok_or_else(|| Fault::new(backends::NOT_FOUND, format!("{id} has no port")))?;
    backends::service(cx, id, &Port::Number(first.port), Transport::Tcp)
}
