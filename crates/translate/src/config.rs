//! The settings that affect translation.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use tombolo_api::{Kind, ObjectRef, Str, syntax};
use tombolo_model::{AllowedCallouts, DataPlane};

#[derive(Clone, Debug)]
pub struct Config {
    pub controller_names: Vec<Str>,
    pub ingress_classes: Vec<Str>,
    /// Other names of those classes, each with the class that it stands for.
    pub class_aliases: Vec<(Str, Str)>,
    /// The class of Ingresses that name none, whatever the IngressClasses say.
    pub default_class: Option<Str>,
    /// The Secret for the classes whose IngressClass names none.
    pub default_certificate: Option<ObjectRef>,
    /// The classes on whose address Gateways may listen.
    pub shared_classes: Vec<Str>,
    pub serve_inactive_classes: bool,
    pub ingress_http_port: u16,
    pub ingress_https_port: u16,
    pub exposure: Exposure,
    /// Where listeners bind when a Gateway has no address of its own.
    pub bind_address: IpAddr,
    /// The ranges that `spec.addresses` may ask for.
    pub allowed_addresses: Vec<IpNet>,
    pub allow_external_names: bool,
    pub allowed_callouts: AllowedCallouts,
    /// Whether proxies share their counts of requests.
    pub has_rate_limit_store: bool,
    /// Where proxies send spans.
    pub collector: Option<http::Uri>,
    pub kong_service_facades: bool,
    pub ignore_global_plugins: bool,
    /// Kinds that can guard, whose objects count as absent.
    pub ignored_kinds: Vec<Kind>,
    /// Annotations that close nothing where they cannot be applied.
    pub ignored_annotations: Vec<Str>,
    pub nginx: NginxConfig,
    /// Set where Kong is the data plane.
    pub kong: Option<KongConfig>,
    /// Our own namespace.
    pub namespace: Str,
    /// There is no API server, so what we would store in one goes straight into the Store.
    pub standalone: bool,
    pub dns: DnsConfig,
    /// Set where this cluster has a name among peers.
    pub peers: Option<PeersConfig>,
}

/// How clients reach a Gateway.
#[derive(Clone, Debug, PartialEq)]
pub enum Exposure {
    /// It binds its listener ports on this host.
    Host {
        /// The address to report for Gateways on the bind address.
        advertise: IpAddr,
        /// Gives each Gateway an address of its own.
        pool: Option<IpNet>,
    },
    /// It binds its listener ports, behind this Service that somebody else made.
    Behind(ObjectRef),
    /// It gets a Service that leads to assigned ports of the proxy pods.
    Services,
    /// Another process exposes it, and its status tells where.
    Published,
}

/// What is taken over from ingress-nginx. All but `classes` concerns only nginx-like classes.
#[derive(Clone, Debug, Default)]
pub struct NginxConfig {
    /// Classes that are nginx-like whatever their controller is called.
    pub classes: Vec<Str>,
    /// Only with it do ingress-nginx's defaults apply.
    pub config_map: Option<ObjectRef>,
    pub tcp_services: Option<ObjectRef>,
    pub udp_services: Option<ObjectRef>,
    /// The Service that takes what no rule does, and that custom errors come from.
    pub default_backend: Option<ObjectRef>,
    /// Keys of the ConfigMap that close nothing where they cannot be applied.
    pub ignored_keys: Vec<Str>,
}

#[derive(Clone, Debug, Default)]
pub struct KongConfig {
    /// The Service whose endpoints are Admin APIs, on the ports with these names.
    pub admin_service: Option<ObjectRef>,
    pub admin_ports: Vec<Str>,
    /// Push for the first time even though objects exist that we do not translate.
    pub force_takeover: bool,
}

#[derive(Clone, Debug)]
pub struct PeersConfig {
    pub cluster: Str,
    /// The certificate that it shows to them.
    pub secret: ObjectRef,
}

#[derive(Clone, Debug)]
pub struct DnsConfig {
    /// With no zone of either sort, no name is published or reported.
    pub zones: Vec<Str>,
    pub route_zones: Vec<Str>,
    /// Whose annotated slices count. Empty means everybody's.
    pub namespaces: Vec<Str>,
    pub ttl: u32,
    /// Whether the server looks up CNAME targets outside its zones.
    pub has_resolver: bool,
}

impl Config {
    pub fn data_plane(&self) -> DataPlane {
        if self.kong.is_some() {
            DataPlane::Kong
        } else {
            DataPlane::Proxy
        }
    }

    /// The other names of an Ingress class.
    pub fn aliases_of<'a>(&'a self, class: &'a str) -> impl Iterator<Item = &'a Str> {
        self.class_aliases
            .iter()
            .filter(move |(_, meant)| meant == class)
            .map(|(alias, _)| alias)
    }

    /// Tells this installation from others in one cluster. It labels what we make, so it must never
    /// change.
    pub fn instance(&self) -> Str {
        syntax::to_label(self.controller_names.first().map_or("", |name| name), 40).into()
    }

    /// The ConfigMap that records assigned ports and addresses.
    pub fn assignments(&self) -> ObjectRef {
        ObjectRef::new(
            Kind::ConfigMap,
            &self.namespace,
            format!("{}-assignments", self.instance()),
        )
    }
}

impl Default for Config {
    /// The defaults for files.
    fn default() -> Self {
        let localhost = IpAddr::V4(Ipv4Addr::LOCALHOST);
        Self {
            controller_names: vec!["tombolo.dev/gateway".into()],
            ingress_classes: vec!["tombolo".into()],
            class_aliases: Vec::new(),
            default_class: None,
            default_certificate: None,
            shared_classes: Vec::new(),
            serve_inactive_classes: false,
            ingress_http_port: 80,
            ingress_https_port: 443,
            exposure: Exposure::Host {
                advertise: localhost,
                pool: None,
            },
            bind_address: localhost,
            allowed_addresses: ["127.0.0.0/8", "::1/128"]
                .iter()
                .filter_map(|range| range.parse().ok())
                .collect(),
            allow_external_names: false,
            allowed_callouts: AllowedCallouts::default(),
            has_rate_limit_store: false,
            collector: None,
            kong_service_facades: true,
            ignore_global_plugins: false,
            ignored_kinds: Vec::new(),
            ignored_annotations: Vec::new(),
            nginx: NginxConfig::default(),
            kong: None,
            namespace: "default".into(),
            standalone: true,
            peers: None,
            dns: DnsConfig {
                zones: vec!["xcc.test".into(), "clusterset.local".into()],
                route_zones: Vec::new(),
                namespaces: Vec::new(),
                ttl: 30,
                has_resolver: false,
            },
        }
    }
}
