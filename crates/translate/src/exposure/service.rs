//! A Gateway's Service, and the EndpointSlices that lead it to the proxy pods.
//!
//! The Service lives in the Gateway's namespace, from where a selector cannot reach our pods.

use std::net::IpAddr;
use std::sync::Arc;

use serde_json::{Value, json};
use tombolo_api::core::{Address, Node, Pod, Service, ServiceType};
use tombolo_api::discovery::EndpointSlice;
use tombolo_api::gateway::{Gateway, GatewayClass};
use tombolo_api::{Kind, ObjectRef, Owned, Record, keys, syntax};
use tombolo_model::Socket;

use super::bindings::{Binding, Place};
use super::{Exposed, Front, Serving};
use crate::config::Exposure;
use crate::engine::{Context, Topic};
use crate::fault::Fault;
use crate::gateway::Plan;

const UNASSIGNED: &str = "AddressNotAssigned";

pub(super) fn expose(cx: &mut Context<'_>, plan: &Plan, binding: &Binding) -> Exposed {
    let id = service_id(cx, &plan.id);
    let live = cx.get::<Service>(&id);
    if live.is_some_and(|live| live.instance != Some(cx.config.instance())) {
        let message = format!(
            "{id} exists and is not ours; delete it, or rename the {}",
            plan.id.kind
        );
        return Exposed {
            fault: Some(Fault::new(UNASSIGNED, message)),
            ..Exposed::default()
        };
    }
    let is_served = plan.halt().is_none();
    let ports: Vec<(Front, u16)> = (binding.ports.iter())
        .filter_map(|(front, place)| match place {
            Place::At(sockets) if is_served => Some((*front, sockets.first()?.address.port())),
            _ => None,
        })
        .collect();
    let pods: Vec<_> = cx.all::<Pod>(Topic::All(Kind::Pod)).collect();
    if ports.is_empty() {
        cx.own(id.clone(), Owned::Keep);
    } else {
        cx.own(
            id.clone(),
            Owned::Apply(Arc::new(service(cx, plan, &id, &ports))),
        );
        own_slices(cx, plan, &id, &ports, &pods);
    }
    if !is_served {
        return Exposed::default();
    }

    let found = live.map_or_else(
        || {
            Err(Fault::new(
                UNASSIGNED,
                format!("Waiting for {id} to be created"),
            ))
        },
        |live| addresses(&id, live),
    );
    let fault = match (&found, plan.addresses.as_slice()) {
        (_, [_, _, ..]) => Some(
            Fault::new("AddressNotUsable", "a Service can ask for only one address")
                .at("spec.addresses"),
        ),
        (Ok(found), [wanted]) if !found.contains(&Address::Ip(*wanted)) => Some(Fault::new(
            "AddressNotUsable",
            format!("{id} was not given the address {wanted}"),
        )),
        _ => found.as_ref().err().cloned(),
    };
    let mut serving = binding.serving(|sockets| confirm(cx, &pods, sockets));
    for ((transport, port), state) in serving
        .iter_mut()
        .filter(|(_, state)| **state == Serving::Yes)
    {
        let name = port_name((*transport, *port));
        if !live.is_some_and(|live| live.ports.iter().any(|live| live.name == name)) {
            *state = Serving::Pending(format!(
                "Waiting for {id} to have port {port}; if it was refused, the Gateway has an event"
            ));
        }
    }
    Exposed {
        addresses: found.unwrap_or_default(),
        fault,
        ports: serving,
        ..Exposed::default()
    }
}

/// A class that is deleted and made again must not cost its Gateways their addresses.
pub(super) fn keep_while_classless(cx: &mut Context<'_>, id: &ObjectRef) {
    if cx.config.exposure == Exposure::Services
        && let Some(gateway) = cx.get::<Gateway>(id)
        && cx
            .get::<GatewayClass>(&ObjectRef::global(
                Kind::GatewayClass,
                &gateway.gateway_class_name,
            ))
            .is_none()
    {
        cx.own(service_id(cx, id), Owned::Keep);
    }
}

/// The pod port that the slices of a Gateway's Service lead a port to.
pub(super) fn live_port(cx: &mut Context<'_>, gateway: &ObjectRef, front: Front) -> Option<u16> {
    let name = port_name(front);
    let instance = Some(cx.config.instance());
    let is_ours = |slice: &&Record<EndpointSlice>| {
        slice
            .extra
            .as_ref()
            .is_some_and(|it| it.instance == instance)
    };
    let slices = cx.all::<EndpointSlice>(Topic::SlicesOf(service_id(cx, gateway)));
    let mut ports = slices.filter(is_ours).flat_map(|slice| slice.ports());
    Some(ports.find(|port| port.name == name)?.port)
}

/// Where clients reach a Service.
pub(crate) fn addresses(id: &ObjectRef, service: &Service) -> Result<Vec<Address>, Fault> {
    let addresses: Vec<_> =
        if service.kind == ServiceType::LoadBalancer || !service.external.is_empty() {
            service.external.to_vec()
        } else {
            service
                .cluster_ips
                .iter()
                .copied()
                .map(Address::Ip)
                .collect()
        };
    if addresses.is_empty() {
        Err(Fault::new(
            UNASSIGNED,
            format!("Waiting for {id} to get an address"),
        ))
    } else {
        Ok(addresses)
    }
}

/// A port serves once a ready pod says that it listens there, and no ready pod says otherwise.
fn confirm(cx: &mut Context<'_>, pods: &[&Record<Pod>], sockets: &[Socket]) -> Serving {
    let Some(reports) = &cx.observed().pods else {
        return Serving::Yes;
    };
    let ready = pods.iter().filter(|pod| pod.ready && !pod.meta.deleting);
    let reports: Vec<_> = ready
        .filter_map(|pod| reports.get_key_value(&pod.meta.id.name))
        .collect();
    let lagging = reports.iter().find(|(_, ports)| {
        !sockets
            .iter()
            .all(|at| ports.contains(&(at.transport, at.address.port())))
    });
    match lagging {
        Some((pod, _)) => Serving::Pending(format!("Waiting for the proxy pod {pod} to listen")),
        None if reports.is_empty() => Serving::Pending(
            "No ready pod of --proxy-selector answers on its probe port".to_owned(),
        ),
        None => Serving::Yes,
    }
}

fn service_id(cx: &Context<'_>, gateway: &ObjectRef) -> ObjectRef {
    // The limit leaves room for the suffix of a slice.
    let name = |prefix: &str| syntax::to_label(&format!("{prefix}-{}", gateway.name), 58);
    match gateway.kind {
        Kind::IngressClass => ObjectRef::new(Kind::Service, &cx.config.namespace, name("ingress")),
        _ => gateway.sibling(Kind::Service, name("tombolo")),
    }
}

fn port_name((transport, port): Front) -> String {
    format!("{transport}-{port}").to_lowercase()
}

fn metadata(cx: &Context<'_>, plan: &Plan, id: &ObjectRef) -> Value {
    let mut metadata =
        json!({ "namespace": id.namespace, "name": id.name, "labels": plan.settings.labels });
    let labels = &mut metadata["labels"];
    labels[keys::MANAGED_BY] = "tombolo".into();
    labels[keys::INSTANCE] = cx.config.instance().as_str().into();
    if plan.id.kind == Kind::Gateway {
        let name = &plan.id.name;
        labels[keys::GATEWAY_NAME] = if name.len() <= 63 {
            name.to_string()
        } else {
            syntax::to_label(name, 63)
        }
        .into();
    }
    if let Some(uid) = &plan.uid {
        let owner = json!({ "apiVersion": Kind::Gateway.api_version(), "kind": "Gateway", "name": plan.id.name, "uid": uid });
        metadata["ownerReferences"] = json!([owner]);
    }
    metadata
}

fn service(cx: &Context<'_>, plan: &Plan, id: &ObjectRef, ports: &[(Front, u16)]) -> Value {
    let settings = &plan.settings;
    let kind = settings.kind.as_deref().unwrap_or("LoadBalancer");
    let port = |(front, target): &(Front, u16)| json!({ "name": port_name(*front), "protocol": front.0.to_string(), "port": front.1, "targetPort": target });
    let mut spec = json!({ "type": kind, "ports": ports.iter().map(port).collect::<Value>() });
    let balanced = kind == "LoadBalancer";
    let optional = [
        ("ipFamilyPolicy", true, json!(settings.ip_family_policy)),
        (
            "ipFamilies",
            !settings.ip_families.is_empty(),
            json!(settings.ip_families),
        ),
        (
            "externalTrafficPolicy",
            kind != "ClusterIP",
            json!(settings.traffic_policy),
        ),
        (
            "loadBalancerClass",
            balanced,
            json!(settings.load_balancer_class),
        ),
        (
            "loadBalancerSourceRanges",
            balanced && !settings.source_ranges.is_empty(),
            json!(settings.source_ranges),
        ),
        ("loadBalancerIP", balanced, json!(plan.addresses.first())),
        (
            "externalIPs",
            !balanced && !plan.addresses.is_empty(),
            json!(plan.addresses),
        ),
    ];
    for (field, _, value) in optional
        .into_iter()
        .filter(|(_, applies, value)| *applies && !value.is_null())
    {
        spec[field] = value;
    }
    let mut metadata = metadata(cx, plan, id);
    metadata["annotations"] = json!(settings.annotations);
    json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec })
}

fn own_slices(
    cx: &mut Context<'_>,
    plan: &Plan,
    service: &ObjectRef,
    ports: &[(Front, u16)],
    pods: &[&Record<Pod>],
) {
    let bind = cx.config.bind_address;
    let port = |(front, target): &(Front, u16)| json!({ "name": port_name(*front), "protocol": front.0.to_string(), "port": target });
    let families = [
        ("IPv4", true, bind.is_ipv4() || bind.is_unspecified()),
        ("IPv6", false, bind.is_ipv6()),
    ];
    for (family, is_v4, _) in families.into_iter().filter(|(.., is_bound)| *is_bound) {
        let id = service.sibling(
            Kind::EndpointSlice,
            format!("{}-{}", service.name, family.to_lowercase()),
        );
        let mut metadata = metadata(cx, plan, &id);
        metadata["labels"][keys::SERVICE_NAME] = service.name.as_str().into();
        metadata["labels"][keys::SLICE_MANAGED_BY] = "tombolo.dev".into();
        let addressed = pods
            .iter()
            .filter_map(|pod| Some((pod, pod.addresses.iter().find(|ip| ip.is_ipv4() == is_v4)?)));
        let slice = json!({
            "apiVersion": Kind::EndpointSlice.api_version(),
            "kind": "EndpointSlice",
            "metadata": metadata,
            "addressType": family,
            "ports": ports.iter().map(port).collect::<Value>(),
            "endpoints": addressed.map(|(pod, ip)| endpoint(cx, pod, *ip)).collect::<Value>(),
        });
        cx.own(id, Owned::Apply(Arc::new(slice)));
    }
}

fn endpoint(cx: &mut Context<'_>, pod: &Record<Pod>, ip: IpAddr) -> Value {
    let meta = &pod.meta;
    let mut endpoint = json!({
        "addresses": [ip],
        "conditions": { "ready": pod.ready && !meta.deleting, "serving": pod.ready, "terminating": meta.deleting },
        "targetRef": { "kind": "Pod", "namespace": meta.id.namespace, "name": meta.id.name, "uid": meta.uid },
    });
    if let Some(node) = &pod.node {
        endpoint["nodeName"] = node.as_str().into();
        if let Some(zone) = cx
            .get::<Node>(&ObjectRef::global(Kind::Node, node))
            .and_then(|node| node.zone.as_ref())
        {
            endpoint["zone"] = zone.as_str().into();
        }
    }
    endpoint
}
