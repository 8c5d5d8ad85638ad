//! ServiceImports: their names in `clusterset.local`, and their use as backends.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use tombolo_api::core::{Address, Protocol, ServicePort};
use tombolo_api::discovery::EndpointSlice;
use tombolo_api::multicluster::{ServiceImport, ZONE};
use tombolo_api::{Kind, ObjectRef, Str, syntax};
use tombolo_model::dns::{Entry, Record};
use tombolo_model::{Transport, Upstream, UpstreamId};

use crate::engine::{Context, Topic};
use crate::fault::Fault;
use crate::references::{missing, origin};
use crate::upstream;

/// Records follow pods, so they are cached no longer than a cluster's own.
const MAX_TTL: u32 = 5;
/// The version of the DNS specification that the records follow.
const SCHEMA_VERSION: &str = "1.0.0";

/// The records of one import, by name.
#[derive(Default, PartialEq)]
pub(crate) struct Names(BTreeMap<Str, BTreeSet<Record>>);

pub(crate) fn translate(cx: &mut Context<'_>, id: &ObjectRef) {
    let is_served = cx.config.dns.zones.iter().any(|zone| zone == ZONE);
    if !is_served {
        return;
    }
    let Some(import) = cx.get::<ServiceImport>(id) else {
        return;
    };
    if !syntax::is_label(&id.name) {
        return cx.error(
            id,
            "InvalidDNSName",
            "metadata.name",
            "must be one DNS label, as a Service's name is",
        );
    }
    let service = Str::from(format!("{}.{}.svc.{ZONE}", id.name, id.namespace));
    let mut names = Names::default();
    names.add(
        format!("dns-version.{ZONE}"),
        Record::Txt(SCHEMA_VERSION.into()),
    );
    if import.is_headless {
        for slice in cx.all::<EndpointSlice>(Topic::SlicesOf(id.clone())) {
            names.add_endpoints(&service, &import.ports, slice);
        }
    } else {
        for ip in &import.ips {
            names.add(&service, Record::Address(*ip));
            for port in import.ports.iter() {
                names.add_port(&service, port, port.port, &service);
            }
        }
    }
    for name in names.0.keys() {
        cx.join(Topic::DnsName(name.clone()));
    }
    cx.derive(names);
}

/// What an import has for a name, if one has claimed it.
pub(crate) fn entry(cx: &mut Context<'_>, name: &Str) -> Option<Entry> {
    let import = cx
        .members(Topic::DnsName(name.clone()))
        .find(|id| id.kind == Kind::ServiceImport)?;
    let records = cx.import_names(import)?.0.get(name)?;
    Some(Entry {
        ttl: cx.config.dns.ttl.min(MAX_TTL),
        records: records.iter().cloned().collect(),
    })
}

impl Names {
    fn add(&mut self, name: impl Into<Str>, record: Record) {
        let name = name.into();
        if fits(&name) {
            self.0.entry(name).or_default().insert(record);
        }
    }

    fn add_port(&mut self, service: &Str, port: &ServicePort, number: u16, target: &Str) {
        let record = Record::Srv {
            port: number,
            target: target.clone(),
        };
        let protocol = match port.protocol {
            Protocol::Tcp => "tcp",
            Protocol::Udp => "udp",
            Protocol::Sctp => "sctp",
        };
        if syntax::is_label(&port.name) {
            self.add(
                format!("_{}._{protocol}.{service}", port.name),
                record.clone(),
            );
        }
        self.add(service, record);
    }

    /// No proxy stands before a headless service, so its SRV records give the pods' own ports.
    fn add_endpoints(&mut self, service: &Str, ports: &[ServicePort], slice: &EndpointSlice) {
        let Some(imported) = slice
            .extra
            .as_ref()
            .and_then(|extra| extra.imported.as_ref())
        else {
            return;
        };
        for (endpoint, hostname) in slice.endpoints().iter().zip(&imported.hostnames) {
            let (Address::Ip(ip), true) = (&endpoint.address, endpoint.ready) else {
                continue;
            };
            self.add(service, Record::Address(*ip));
            let Some(cluster) = imported
                .cluster
                .as_ref()
                .filter(|name| syntax::is_label(name))
            else {
                continue;
            };
            let hostname = hostname
                .clone()
                .filter(|name| syntax::is_label(name))
                .unwrap_or_else(|| dashed(*ip));
            let target = Str::from(format!("{hostname}.{cluster}.{service}"));
            if !fits(&target) {
                continue;
            }
            self.add(&target, Record::Address(*ip));
            for port in ports {
                if let Some(own) = slice
                    .ports()
                    .iter()
                    .find(|own| own.name == port.name && own.protocol == port.protocol)
                {
                    self.add_port(service, port, own.port, &target);
                }
            }
        }
    }
}

fn fits(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(|label| label.len() <= 63)
}

fn dashed(ip: IpAddr) -> Str {
    let label = ip.to_string().replace(['.', ':'], "-");
    let pad = |is_dash| if is_dash { "0" } else { "" };
    format!(
        "{}{label}{}",
        pad(label.starts_with('-')),
        pad(label.ends_with('-'))
    )
    .into()
}

/// Resolves a route's reference to a port of an import.
pub(crate) fn backend(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    port: u16,
    transport: Transport,
) -> Result<UpstreamId, Fault> {
    let import = cx
        .get::<ServiceImport>(id)
        .ok_or_else(|| missing(cx, id, "BackendNotFound"))?;
    let upstream = UpstreamId {
        service: origin(id),
        port,
        transport,
        without_balancing: false,
    };
    match find_port(import, &upstream) {
        Some(_) => Ok(upstream),
        None => Err(Fault::new(
            "BackendNotFound",
            format!("{id} has no {transport} port {port}"),
        )),
    }
}

/// The pods of every exporting cluster, which the proxy calls directly.
pub(crate) fn upstream(
    cx: &mut Context<'_>,
    import: &ObjectRef,
    id: &UpstreamId,
) -> Option<Upstream> {
    let port = find_port(cx.get::<ServiceImport>(import)?, id)?;
    let tls = crate::backend_tls::for_port(cx, import, Some(&port.name));
    Some(Upstream {
        failure: tls.as_ref().err().cloned(),
        tls: tls.ok().flatten(),
        retry_constraint: crate::backend_traffic::retry_constraint(cx, import),
        failover: None,
        endpoints: upstream::endpoints(cx, import, true, port),
        protocol: port
            .app_protocol
            .as_deref()
            .and_then(upstream::app_protocol),
        ..Upstream::default()
    })
}

fn find_port<'a>(import: &'a ServiceImport, id: &UpstreamId) -> Option<&'a ServicePort> {
    let protocol = if id.transport == Transport::Udp {
        Protocol::Udp
    } else {
        Protocol::Tcp
    };
    import
        .ports
        .iter()
        .find(|port| port.port == id.port && port.protocol == protocol)
}
