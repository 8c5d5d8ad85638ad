//! The route of one entry of ingress-nginx's TCP or UDP ConfigMap.

use std::sync::Arc;

use tombolo_api::core::ConfigMap;
use tombolo_api::{Kind, ObjectRef};
use tombolo_model::{self as model, Transport};

use super::{backends, implicit};
use crate::engine::{Context, Topic};
use crate::gateway::streams::{StreamPort, StreamTarget};
use crate::references::origin;

pub(crate) fn translate(cx: &mut Context<'_>, id: &ObjectRef) {
    let route = build(cx, id);
    cx.put_route(origin(id), route);
}

fn build(cx: &mut Context<'_>, id: &ObjectRef) -> Option<Arc<model::Route>> {
    let class = cx.members(Topic::StreamPort(id.clone())).next()?;
    let port = StreamPort::named(cx.config, id)?;
    let parent = cx.parent(class).filter(|parent| parent.is_served)?;
    let name = port.listener_name();
    let section = parent.streams.iter().find(|it| it.id.name == name)?;
    let key = port.port.to_string();
    let value = cx.get::<ConfigMap>(port.config_map)?.data.get(&*key)?;
    let target = StreamTarget::parse(value, port.transport).ok()?;

    let backend = backends::service(cx, &target.service, &target.port, port.transport);
    let kind = match port.transport {
        Transport::Tcp => Kind::TcpRoute,
        Transport::Udp => Kind::UdpRoute,
    };
    let (rules, faults) = implicit::rules(cx, kind, class, &[section], backend);
    for fault in faults {
        cx.fault(port.config_map, fault.at(format_args!("data.{key}")));
    }
    implicit::serve(cx, id, &[section], rules)
}
