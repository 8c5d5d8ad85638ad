//! The Services that lead to the old controller's pods, and what tombolo's need to take their place.

use k8s_openapi::api::core::v1::{ContainerPort, Service, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use tombolo_api::{Kind, ObjectRef};

use super::controller::Controller;
use super::survey::list;

/// The ports on which a class is served by default.
const HTTP: u16 = 80;
const HTTPS: u16 = 443;
/// Those of the controller's that carry no traffic, by their names in its chart.
const OWN_PORTS: [&str; 2] = ["webhook", "metrics"];

pub struct Services {
    /// The one whose address the Ingresses show.
    pub published: Option<ObjectRef>,
    /// Others that carry traffic, such as an internal load balancer.
    pub further: Vec<ObjectRef>,
    /// All that select the pods.
    pub selecting: Vec<ObjectRef>,
    /// Where tombolo must listen. Only a target port that is a number can move these.
    pub http_port: u16,
    pub https_port: u16,
    /// What gives the named target ports a meaning in tombolo's pods.
    pub named_ports: Vec<ContainerPort>,
}

impl Services {
    pub async fn of(client: &Client, controller: &Controller) -> Self {
        let named = controller.object("publish-service", Kind::Service);
        let api = Api::namespaced(client.clone(), &controller.namespace);
        // In the middle of a move, the published one already has another selector.
        let is_its_own = |it: &Service| selects(it, controller) || Some(id(it)) == named;
        let keep = |it: Service| is_its_own(&it).then_some(it);
        let selecting = list(api, &ListParams::default(), keep).await;

        let web = [controller.http_port(), controller.https_port()];
        let carries_traffic = |service: &&Service| {
            let mut targets = ports(service).filter_map(|port| target(port, controller));
            targets.any(|target| web.contains(&target))
        };
        let mut carrying: Vec<_> = selecting.iter().filter(carries_traffic).collect();
        carrying.sort_by_key(|service| !is_load_balancer(service));
        let published = named.or_else(|| carrying.first().map(|it| id(it)));
        let kept_port = |old: u16, default: u16| {
            let mut all = carrying.iter().flat_map(|service| ports(service));
            let is_by_number =
                all.any(|port| port.target_port == Some(IntOrString::Int(old.into())));
            if is_by_number { old } else { default }
        };
        let http_port = kept_port(controller.http_port(), HTTP);
        let https_port = kept_port(controller.https_port(), HTTPS);
        let further = carrying.iter().map(|it| id(it));
        Self {
            further: further
                .filter(|it| Some(it) != published.as_ref())
                .collect(),
            published,
            selecting: selecting.iter().map(id).collect(),
            http_port,
            https_port,
            named_ports: named_ports(controller, http_port, https_port),
        }
    }
}

fn named_ports(controller: &Controller, http_port: u16, https_port: u16) -> Vec<ContainerPort> {
    let ours = |old: &ContainerPort| {
        let name = old.name.clone()?;
        let number = match u16::try_from(old.container_port).ok()? {
            number if number == controller.http_port() => http_port,
            number if number == controller.https_port() => https_port,
            number => number,
        };
        (!OWN_PORTS.contains(&name.as_str())).then(|| ContainerPort {
            name: Some(name),
            container_port: number.into(),
            protocol: old.protocol.clone(),
            ..ContainerPort::default()
        })
    };
    controller.ports.iter().filter_map(ours).collect()
}

fn id(service: &Service) -> ObjectRef {
    let namespace = service.namespace().unwrap_or_default();
    ObjectRef::new(Kind::Service, namespace, service.name_any())
}

fn selects(service: &Service, controller: &Controller) -> bool {
    let selector = service.spec.as_ref().and_then(|it| it.selector.as_ref());
    selector.is_some_and(|selector| {
        let is_met = |(key, value)| controller.pod_labels.get(key) == Some(value);
        !selector.is_empty() && selector.iter().all(is_met)
    })
}

fn is_load_balancer(service: &Service) -> bool {
    let kind = service.spec.as_ref().and_then(|it| it.type_.as_deref());
    kind == Some("LoadBalancer")
}

fn ports(service: &Service) -> impl Iterator<Item = &ServicePort> {
    service.spec.iter().flat_map(|it| it.ports.iter().flatten())
}

fn target(port: &ServicePort, controller: &Controller) -> Option<u16> {
    let number = match port.target_port.as_ref()? {
        IntOrString::Int(number) => *number,
        IntOrString::String(name) => {
            let mut ports = controller.ports.iter();
            ports
                .find(|it| it.name.as_ref() == Some(name))?
                .container_port
        }
    };
    number.try_into().ok()
}
