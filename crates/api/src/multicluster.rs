//! The member's side of Multi-Cluster Services: ServiceImports and the slices that belong to them.

use std::net::IpAddr;

use k8s_openapi::api::discovery::v1;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::Str;
use crate::core::{Protocol, ServicePort};
use crate::decode::{Reader, intern, label};

pub const GROUP: &str = "multicluster.x-k8s.io";
/// The zone of imported services' names.
pub const ZONE: &str = "clusterset.local";
/// On a slice: the ServiceImport that it belongs to.
pub const SERVICE_NAME: &str = "multicluster.kubernetes.io/service-name";
/// On a slice: the cluster that its endpoints are in.
pub const SOURCE_CLUSTER: &str = "multicluster.kubernetes.io/source-cluster";

#[derive(Clone, Debug, PartialEq)]
pub struct ServiceImport {
    pub is_headless: bool,
    /// The virtual IPs, one per family.
    pub ips: Box<[IpAddr]>,
    pub ports: Box<[ServicePort]>,
}

/// What only an imported EndpointSlice has.
#[derive(Clone, Debug, PartialEq)]
pub struct Imported {
    pub service: Str,
    pub cluster: Option<Str>,
    /// The hostname of each of the slice's addresses, in their order.
    pub hostnames: Box<[Option<Str>]>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    r#type: String,
    #[serde(default)]
    ips: Vec<IpAddr>,
    ports: Vec<Port>,
    #[serde(rename = "ipFamilies")]
    _families: Option<IgnoredAny>,
    #[serde(rename = "sessionAffinity")]
    _affinity: Option<IgnoredAny>,
    #[serde(rename = "sessionAffinityConfig")]
    _affinity_config: Option<IgnoredAny>,
    #[serde(rename = "internalTrafficPolicy")]
    _traffic_policy: Option<IgnoredAny>,
    #[serde(rename = "trafficDistribution")]
    _distribution: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Port {
    #[serde(default)]
    name: Str,
    port: u16,
    protocol: Option<String>,
    app_protocol: Option<Str>,
}

impl ServiceImport {
    pub(crate) fn decode(reader: &mut Reader, body: &Value) -> Option<Self> {
        let spec = reader.spec(body, |spec: &Spec, reader| {
            reader.one_of(&spec.r#type, &["ClusterSetIP", "Headless"], "spec.type");
            reader.count(spec.ips.len(), 0..=2, "spec.ips");
        })?;
        let ports = spec
            .ports
            .into_iter()
            .enumerate()
            .map(|(at, port)| ServicePort {
                protocol: Protocol::decode(
                    reader,
                    port.protocol.as_deref(),
                    format_args!("spec.ports[{at}].protocol"),
                ),
                name: port.name,
                port: port.port,
                app_protocol: port.app_protocol,
            });
        Some(Self {
            is_headless: spec.r#type == "Headless",
            ips: spec.ips.into(),
            ports: ports.collect(),
        })
    }
}

impl Imported {
    pub(crate) fn decode(metadata: &ObjectMeta, endpoints: &[v1::Endpoint]) -> Option<Self> {
        let service = label(metadata, SERVICE_NAME)?.into();
        let hostnames = endpoints.iter().flat_map(|endpoint| {
            std::iter::repeat_n(
                endpoint.hostname.as_deref().map(Str::from),
                endpoint.addresses.len(),
            )
        });
        Some(Self {
            service,
            cluster: label(metadata, SOURCE_CLUSTER).map(intern),
            hostnames: hostnames.collect(),
        })
    }
}
