//! EndpointSlices.

use k8s_openapi::api::discovery::v1;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use crate::core::{Address, Protocol};
use crate::decode::{Reader, annotation, intern, label};
use crate::multicluster::Imported;
use crate::{Str, keys};

/// There can be very many of these, so one that only publishes an address takes a single
/// allocation.
#[derive(Clone, Debug, PartialEq)]
pub struct EndpointSlice {
    /// The name to publish, in lower case and without a final dot. It may be invalid.
    pub dns_name: Option<Str>,
    endpoints: Endpoints,
    pub extra: Option<Box<Extra>>,
}

#[derive(Clone, Debug, PartialEq)]
enum Endpoints {
    /// A lone address, of the slice's own type.
    One(Endpoint),
    Other(AddressType, Box<[Endpoint]>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extra {
    service: Option<Str>,
    ports: Box<[Port]>,
    /// The TTL annotation, as written.
    pub ttl: Option<Str>,
    /// The installation of tombolo that made the slice, if one did.
    pub instance: Option<Str>,
    pub imported: Option<Imported>,
    /// A hub wrote it, to say which members serve a hostname.
    pub is_hubs_answer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressType {
    Ipv4,
    Ipv6,
    Fqdn,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub name: Str,
    pub port: u16,
    pub protocol: Protocol,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    /// As written, so it need not be of the slice's type.
    pub address: Address,
    /// The first address of its endpoint, which is the only one that takes a Service's traffic.
    pub primary: bool,
    pub ready: bool,
    /// Terminating, but still serving.
    pub draining: bool,
    pub terminating: bool,
}

impl EndpointSlice {
    pub fn address_type(&self) -> AddressType {
        match &self.endpoints {
            Endpoints::One(only) => AddressType::of(&only.address),
            Endpoints::Other(address_type, _) => *address_type,
        }
    }

    pub fn service(&self) -> Option<&Str> {
        self.extra.as_ref()?.service.as_ref()
    }

    pub fn ports(&self) -> &[Port] {
        self.extra.as_ref().map_or(&[], |extra| &extra.ports)
    }

    /// One entry per address.
    pub fn endpoints(&self) -> &[Endpoint] {
        match &self.endpoints {
            Endpoints::One(only) => std::slice::from_ref(only),
            Endpoints::Other(_, all) => all,
        }
    }

    pub(crate) fn decode(reader: &mut Reader, metadata: &ObjectMeta, body: &Value) -> Option<Self> {
        let slice: v1::EndpointSlice = reader.read(body)?;
        reader.one_of(
            &slice.address_type,
            &["IPv4", "IPv6", "FQDN"],
            "addressType",
        );
        let address_type = match slice.address_type.as_str() {
            "IPv6" => AddressType::Ipv6,
            "FQDN" => AddressType::Fqdn,
            _ => AddressType::Ipv4,
        };
        let ports = (slice.ports.iter().flatten().enumerate())
            .filter_map(|(at, port)| {
                reader.range(port.port?, 0..=65535, format_args!("ports[{at}].port"));
                Some(Port {
                    name: intern(port.name.as_deref().unwrap_or_default()),
                    port: port.port?.try_into().ok()?,
                    protocol: Protocol::decode(
                        reader,
                        port.protocol.as_deref(),
                        format_args!("ports[{at}].protocol"),
                    ),
                })
            })
            .collect();
        let imported = Imported::decode(metadata, &slice.endpoints);
        let mut endpoints = Vec::new();
        for endpoint in slice.endpoints {
            let conditions = endpoint.conditions.unwrap_or_default();
            let ready = conditions.ready != Some(false);
            let terminating = conditions.terminating == Some(true);
            let draining = !ready && terminating && conditions.serving != Some(false);
            let addresses = endpoint.addresses.iter().enumerate();
            endpoints.extend(addresses.map(|(at, text)| Endpoint {
                address: Address::parse(text),
                primary: at == 0,
                ready,
                draining,
                terminating,
            }));
        }
        let extra = Extra {
            service: label(metadata, keys::SERVICE_NAME).map(Str::from),
            ports,
            ttl: annotation(metadata, keys::DNS_TTL).map(intern),
            instance: label(metadata, keys::INSTANCE).map(intern),
            imported,
            is_hubs_answer: annotation(metadata, keys::OWNER)
                .is_some_and(|it| it.starts_with("Hostname/")),
        };
        Some(Self {
            dns_name: annotation(metadata, keys::DNS_HOSTNAME).map(canonical_name),
            endpoints: match endpoints.as_slice() {
                [only] if AddressType::of(&only.address) == address_type => {
                    Endpoints::One(only.clone())
                }
                // A copy is allocated at its exact size, which shrinking in place does not promise.
                other => Endpoints::Other(address_type, other.into()),
            },
            extra: (extra != Extra::default()).then(|| Box::new(extra)),
        })
    }
}

impl AddressType {
    fn of(address: &Address) -> Self {
        match address {
            Address::Ip(ip) if ip.is_ipv4() => Self::Ipv4,
            Address::Ip(_) => Self::Ipv6,
            Address::Name(_) => Self::Fqdn,
        }
    }
}

/// A DNS name in lower case, without a final dot.
pub fn canonical_name(name: &str) -> Str {
    let name = name.trim();
    name.strip_suffix('.')
        .unwrap_or(name)
        .to_ascii_lowercase()
        .into()
}

/// Turns a `v1beta1` slice, which old manifests still hold, into a `v1` one.
pub(crate) fn upgrade(document: &mut Value) {
    let endpoints = document.get_mut("endpoints").and_then(Value::as_array_mut);
    for endpoint in endpoints
        .into_iter()
        .flatten()
        .filter_map(Value::as_object_mut)
    {
        endpoint.remove("topology");
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_record_and_its_reference_counts_fit_in_112_bytes() {
        assert!(size_of::<crate::Record<super::EndpointSlice>>() + 2 * size_of::<usize>() <= 112);
    }
}
