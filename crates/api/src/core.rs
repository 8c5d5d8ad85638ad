//! Kinds of the core group.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use base64::Engine;
use k8s_openapi::api::core::v1;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use crate::decode::{Reader, annotations, intern, label, labels};
use crate::{Map, Str, keys, kong};

#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    pub kind: ServiceType,
    pub ports: Box<[ServicePort]>,
    pub cluster_ips: Box<[IpAddr]>,
    /// The addresses of its load balancer, and its external IPs.
    pub external: Box<[Address]>,
    pub has_selector: bool,
    /// Kong's annotations.
    pub annotations: Map,
    pub labels: Map,
    /// The installation of tombolo that made it, if one did.
    pub instance: Option<Str>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ServiceType {
    ClusterIp,
    NodePort,
    LoadBalancer,
    ExternalName(Str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServicePort {
    /// Empty for the only port of a Service. Slices name their ports the same.
    pub name: Str,
    pub port: u16,
    pub protocol: Protocol,
    pub app_protocol: Option<Str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Tcp,
    Udp,
    Sctp,
}

/// Where something can be reached.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Address {
    Ip(IpAddr),
    Name(Str),
}

/// A Secret of type `kubernetes.io/tls`. It never prints.
#[derive(Clone, PartialEq)]
pub struct Secret {
    pub certificate: Arc<[u8]>,
    pub key: Arc<[u8]>,
    pub authority: Option<Arc<[u8]>>,
    pub revocations: Option<Arc<[u8]>>,
}

/// A Secret of the type Opaque. It never prints.
#[derive(Clone, PartialEq)]
pub struct OpaqueSecret {
    /// The entries that are text.
    pub entries: Map,
    /// The type of Kong's credential that it is labelled as.
    pub credential: Option<Str>,
}

/// The entries of a ConfigMap that may mean something to us.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConfigMap {
    pub data: Map,
    /// The first key that is none of ours, which in a map of parameters is a mistake.
    pub other_key: Option<Str>,
    /// The first key that is left out. Keys with a dot name files, which are large and never ours.
    pub left_out: Option<Str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    pub labels: Map,
}

/// One of our proxy pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub addresses: Vec<IpAddr>,
    pub node: Option<Str>,
    pub ready: bool,
    /// The port of its readiness probe, where it also says which ports it listens on.
    pub probe_port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub zone: Option<Str>,
}

impl Service {
    pub(crate) fn decode(reader: &mut Reader, metadata: &ObjectMeta, body: &Value) -> Option<Self> {
        let service: v1::Service = reader.read(body)?;
        let spec = service.spec.unwrap_or_default();
        let kind = match spec.type_.as_deref().unwrap_or("ClusterIP") {
            "NodePort" => ServiceType::NodePort,
            "LoadBalancer" => ServiceType::LoadBalancer,
            "ExternalName" => {
                let name = spec
                    .external_name
                    .as_deref()
                    .unwrap_or_default()
                    .trim_end_matches('.');
                reader.require(
                    !name.is_empty(),
                    "spec.externalName",
                    "is required for the type ExternalName",
                );
                ServiceType::ExternalName(name.into())
            }
            other => {
                reader.one_of(
                    other,
                    &["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"],
                    "spec.type",
                );
                ServiceType::ClusterIp
            }
        };
        let declared = spec.ports.unwrap_or_default();
        let ports: Box<[_]> = (declared.iter().enumerate())
            .map(|(at, port)| {
                reader.range(port.port, 1..=65535, format_args!("spec.ports[{at}].port"));
                let named = port.name.is_some() || declared.len() == 1;
                reader.require(
                    named,
                    format_args!("spec.ports[{at}].name"),
                    "is required where there are several ports",
                );
                ServicePort {
                    name: intern(port.name.as_deref().unwrap_or_default()),
                    port: port.port.try_into().unwrap_or_default(),
                    protocol: Protocol::decode(
                        reader,
                        port.protocol.as_deref(),
                        format_args!("spec.ports[{at}].protocol"),
                    ),
                    app_protocol: port.app_protocol.as_deref().map(intern),
                }
            })
            .collect();
        reader.distinct(ports.iter().map(|port| &port.name), "spec.ports", "name");
        let needs_no_port = matches!(kind, ServiceType::ExternalName(_))
            || spec.cluster_ip.as_deref() == Some("None");
        reader.require(
            needs_no_port || !ports.is_empty(),
            "spec.ports",
            "is required",
        );

        let ingress = service
            .status
            .and_then(|status| status.load_balancer?.ingress)
            .unwrap_or_default();
        let external = ingress
            .into_iter()
            .filter_map(|entry| entry.ip.or(entry.hostname));
        let cluster_ips = spec
            .cluster_ips
            .unwrap_or_else(|| spec.cluster_ip.into_iter().collect());
        Some(Self {
            kind,
            ports,
            cluster_ips: cluster_ips
                .iter()
                .filter_map(|ip| ip.parse().ok())
                .collect(),
            external: external
                .chain(spec.external_ips.unwrap_or_default())
                .map(|text| Address::parse(&text))
                .collect(),
            has_selector: spec.selector.is_some_and(|selector| !selector.is_empty()),
            annotations: annotations(metadata, kong::is_annotation),
            labels: labels(metadata),
            instance: label(metadata, keys::INSTANCE).map(intern),
        })
    }
}

impl Protocol {
    pub(crate) fn decode(
        reader: &mut Reader,
        text: Option<&str>,
        field: impl fmt::Display,
    ) -> Self {
        match text.unwrap_or("TCP") {
            "UDP" => Self::Udp,
            "SCTP" => Self::Sctp,
            other => {
                reader.one_of(other, &["TCP", "UDP", "SCTP"], field);
                Self::Tcp
            }
        }
    }
}

impl Address {
    pub fn parse(text: &str) -> Self {
        text.parse()
            .map_or_else(|_| Self::Name(text.into()), Self::Ip)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(ip) => ip.fmt(f),
            Self::Name(name) => f.write_str(name),
        }
    }
}

impl Secret {
    /// Reads by hand, because a deserialiser's errors quote the values that it refuses.
    pub(crate) fn decode(reader: &mut Reader, body: &Value) -> Option<Self> {
        if body["type"] != keys::TLS_SECRET {
            return None;
        }
        if reader.is_strict() {
            for field in body.as_object()?.keys() {
                reader.require(
                    ["type", "data", "stringData", "immutable"].contains(&field.as_str()),
                    field,
                    "unknown field",
                );
            }
        }
        let mut entry = |key: &str, required: bool| -> Option<Arc<[u8]>> {
            if let Some(text) = body["stringData"][key].as_str() {
                return Some(text.as_bytes().into());
            }
            let Some(encoded) = body["data"][key].as_str() else {
                reader.require(
                    !required,
                    "data",
                    format_args!("a TLS Secret needs the key {key}"),
                );
                return None;
            };
            let decoded = base64::engine::general_purpose::STANDARD
                .decode(encoded.replace(['\r', '\n'], ""))
                .ok();
            let message = format_args!("{key} is not base64; encode it, or move it to stringData");
            reader.require(decoded.is_some(), "data", message);
            decoded.map(Arc::from)
        };
        Some(Self {
            certificate: entry("tls.crt", true)?,
            key: entry("tls.key", true)?,
            authority: entry("ca.crt", false),
            revocations: entry("ca.crl", false),
        })
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl OpaqueSecret {
    pub(crate) fn decode(metadata: &ObjectMeta, body: &Value) -> Self {
        let entries = |field: &str| {
            body[field]
                .as_object()
                .into_iter()
                .flatten()
                .filter_map(|(key, value)| Some((key, value.as_str()?)))
        };
        let encoded = entries("data").filter_map(|(key, value)| {
            let bytes = base64::engine::general_purpose::STANDARD
                .decode(value.replace(['\r', '\n'], ""))
                .ok()?;
            Some((key.into(), String::from_utf8(bytes).ok()?.into()))
        });
        let plain = entries("stringData").map(|(key, value)| (key.into(), value.into()));
        Self {
            entries: encoded.chain(plain).collect(),
            credential: label(metadata, "konghq.com/credential").map(intern),
        }
    }
}

impl fmt::Debug for OpaqueSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OpaqueSecret(..)")
    }
}

impl ConfigMap {
    /// A CA bundle.
    pub const AUTHORITY: &str = "ca.crt";
    /// A JSON Web Key Set.
    pub const KEY_SET: &str = "jwks";
    /// The ports and addresses given to Gateways.
    pub const ASSIGNMENTS: &str = "assignments.json";
    /// The settings of a Gateway's Service.
    pub const PARAMETERS: [&str; 7] = [
        "serviceType",
        "ipFamilyPolicy",
        "ipFamilies",
        "loadBalancerClass",
        "externalTrafficPolicy",
        "loadBalancerSourceRanges",
        "serviceAnnotations",
    ];

    pub(crate) fn decode(reader: &mut Reader, body: &Value) -> Option<Self> {
        let mut map = Self::default();
        for (key, value) in reader.read::<v1::ConfigMap>(body)?.data.unwrap_or_default() {
            let is_ours = [Self::AUTHORITY, Self::KEY_SET, Self::ASSIGNMENTS]
                .contains(&key.as_str())
                || Self::PARAMETERS.contains(&key.as_str());
            if !is_ours {
                map.other_key.get_or_insert_with(|| key.as_str().into());
            }
            // Any map may hold headers, ports or settings for ingress-nginx.
            if is_ours || !key.contains('.') {
                map.data.insert(key.into(), value.into());
            } else {
                map.left_out.get_or_insert_with(|| key.into());
            }
        }
        Some(map)
    }
}

impl Namespace {
    pub(crate) fn decode(metadata: &ObjectMeta) -> Self {
        let mut namespace = Self::unlabelled(metadata.name.as_deref().unwrap_or_default().into());
        for (key, value) in metadata.labels.iter().flatten() {
            namespace
                .labels
                .entry(intern(key))
                .or_insert_with(|| value.into());
        }
        namespace
    }

    /// A namespace with only the label that the API server gives to all.
    pub fn unlabelled(name: Str) -> Self {
        Self {
            labels: Map::from([(arcstr::literal!(keys::NAMESPACE_NAME), name)]),
        }
    }
}

impl Pod {
    pub(crate) fn decode(body: &Value) -> Self {
        fn items(list: &Value) -> impl Iterator<Item = &Value> {
            list.as_array().into_iter().flatten()
        }
        let spec = &body["spec"];
        let status = &body["status"];
        let finished = status["phase"] == "Succeeded" || status["phase"] == "Failed";
        let probe_port = items(&spec["containers"]).find_map(|container| {
            let port = &container["readinessProbe"]["httpGet"]["port"];
            let named = || {
                items(&container["ports"]).find(|named| port.is_string() && named["name"] == *port)
            };
            port.as_u64()
                .or_else(|| named()?["containerPort"].as_u64())?
                .try_into()
                .ok()
        });
        Self {
            addresses: items(&status["podIPs"])
                .filter(|_| !finished)
                .filter_map(|ip| ip["ip"].as_str()?.parse().ok())
                .collect(),
            node: spec["nodeName"].as_str().map(Str::from),
            ready: items(&status["conditions"])
                .any(|c| c["type"] == "Ready" && c["status"] == "True"),
            probe_port,
        }
    }
}

impl Node {
    pub(crate) fn decode(metadata: &ObjectMeta) -> Self {
        Self {
            zone: label(metadata, keys::ZONE).map(intern),
        }
    }
}
