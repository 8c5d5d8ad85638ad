//! Turns Services and their EndpointSlices into forwarded ports.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Service, ServicePort};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;
use kube::runtime::reflector::Store;
use tokio::sync::Notify;

use super::forwarder::{Forwarder, Protocol};
use super::load_balancer::{self, Assignments};
use super::{Node, RETRY};

type Frontend = (Protocol, SocketAddr);

/// Keeps the forwarders and the load balancers' statuses in step with the cluster.
pub async fn run_all(
    node: Arc<Node>,
    services: Store<Service>,
    slices: Store<EndpointSlice>,
    changed: Arc<Notify>,
) {
    let mut assignments = Assignments::default();
    let mut forwarders: HashMap<Frontend, Forwarder> = HashMap::new();
    loop {
        changed.notified().await;
        let services = services.state();
        assignments.update(node.cluster, &services);

        let wanted = if node.setup.kube_proxy {
            HashMap::new()
        } else {
            frontends(&services, &slices.state(), &assignments)
        };
        forwarders.retain(|frontend, _| wanted.contains_key(frontend));
        for ((protocol, address), backends) in wanted {
            let start = || Forwarder::start(&node.lab.network.forwarder, protocol, address);
            forwarders
                .entry((protocol, address))
                .or_insert_with(start)
                .set_backends(backends);
        }

        for service in &services {
            if let Err(error) =
                load_balancer::publish(&node, service, assignments.get(service)).await
            {
                node.report(&format!("service {}", service.name_any()), &error);
                tokio::time::sleep(RETRY).await;
                changed.notify_one();
            }
        }
    }
}

/// Returns the backends of every port that has some. Other ports stay closed, so they refuse as
/// kube-proxy's do.
fn frontends(
    services: &[Arc<Service>],
    slices: &[Arc<EndpointSlice>],
    assignments: &Assignments,
) -> HashMap<Frontend, Vec<SocketAddr>> {
    let mut by_service: HashMap<_, Vec<&EndpointSlice>> = HashMap::new();
    for slice in slices {
        let service = slice.labels().get("kubernetes.io/service-name");
        by_service
            .entry((&slice.metadata.namespace, service))
            .or_default()
            .push(slice);
    }
    let mut frontends = HashMap::new();
    for service in services {
        let slices = by_service.get(&(&service.metadata.namespace, service.metadata.name.as_ref()));
        let (Some(spec), Some(slices)) = (&service.spec, slices) else {
            continue;
        };
        let cluster_ip = spec
            .cluster_ip
            .as_ref()
            .and_then(|address| address.parse().ok());
        for port in spec.ports.iter().flatten() {
            let protocol = match port.protocol.as_deref() {
                Some("TCP") => Protocol::Tcp,
                Some("UDP") => Protocol::Udp,
                _ => continue,
            };
            let backends = backends(port, slices);
            for address in cluster_ip
                .into_iter()
                .chain(assignments.get(service))
                .filter(|_| !backends.is_empty())
            {
                frontends.insert(
                    (protocol, (address, port.port as u16).into()),
                    backends.clone(),
                );
            }
        }
    }
    frontends
}

/// Returns the ready endpoints of a port or, if there are none, those that still serve while they
/// terminate.
fn backends(port: &ServicePort, slices: &[&EndpointSlice]) -> Vec<SocketAddr> {
    let mut ready = Vec::new();
    let mut terminating = Vec::new();
    let name = port.name.as_deref().unwrap_or_default();
    for slice in slices {
        let mut ports = slice.ports.iter().flatten();
        let target = ports.find(|it| {
            it.name.as_deref().unwrap_or_default() == name && it.protocol == port.protocol
        });
        let Some(target) = target.and_then(|target| target.port) else {
            continue;
        };
        for endpoint in &slice.endpoints {
            let Some(Ok(address @ IpAddr::V4(_))) =
                endpoint.addresses.first().map(|text| text.parse())
            else {
                continue;
            };
            let conditions = endpoint.conditions.clone().unwrap_or_default();
            if conditions.ready != Some(false) {
                ready.push(SocketAddr::new(address, target as u16));
            } else if conditions.serving != Some(false) && conditions.terminating == Some(true) {
                terminating.push(SocketAddr::new(address, target as u16));
            }
        }
    }
    if ready.is_empty() { terminating } else { ready }
}
