//! The servers that the zones name as their own, and their addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::str::FromStr;

use tombolo_model::Str;
use tombolo_model::dns::{Dns, Entry, Record};

use crate::name;

/// The labels before a zone's name in that of its server, when none is configured.
pub const DEFAULT_PREFIX: &str = "ns.dns";

/// A server that the zones are delegated to, written `NAME` or `NAME=IP`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NameServer {
    name: Str,
    address: Option<IpAddr>,
}

/// Why a text is no [`NameServer`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseNameServerError {
    #[error("expected a host name, as in ns1.example.com or ns1.example.com=198.51.100.7")]
    Name,
    #[error("expected an IP address after '='")]
    Address,
}

impl FromStr for NameServer {
    type Err = ParseNameServerError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, address) = match text.split_once('=') {
            Some((host, address)) => (host, Some(address)),
            None => (text, None),
        };
        let host = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
        let is_label = |label: &str| {
            !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        let is_host_name = host.split('.').all(is_label)
            && name::encode(&host).is_some()
            && host.parse::<IpAddr>().is_err();
        if !is_host_name {
            return Err(ParseNameServerError::Name);
        }
        let address = address.map(str::parse).transpose();
        Ok(Self {
            name: host.into(),
            address: address.map_err(|_| ParseNameServerError::Address)?,
        })
    }
}

/// Returns each server's name once, in wire form. The first is the primary.
pub fn distinct_names(servers: &[NameServer]) -> Vec<Vec<u8>> {
    let mut names = Vec::new();
    for name in servers.iter().filter_map(|it| name::encode(&it.name)) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// Gives an entry to each server whose name lies in a zone, and returns how many names that adds.
///
/// A resolver drops a server whose own zone denies its name. So one with no configured address
/// gets an empty entry, unless the Model has one for it.
pub fn add_entries(dns: &mut Dns, servers: &[NameServer], ttl: u32) -> usize {
    let mut addresses = BTreeMap::<Str, BTreeSet<IpAddr>>::new();
    for server in servers {
        let of_server = addresses.entry(server.name.clone()).or_default();
        of_server.extend(server.address);
    }
    if servers.is_empty() {
        for zone in dns.zones.iter() {
            let host = format!("{DEFAULT_PREFIX}.{zone}");
            addresses.insert(host.trim_end_matches('.').into(), BTreeSet::new());
        }
    }
    let before = dns.names.len();
    for (host, addresses) in addresses {
        let is_left_to_model = addresses.is_empty() && dns.names.contains_key(&host);
        if is_in_a_zone(dns, &host) && !is_left_to_model {
            let records = addresses.into_iter().map(Record::Address).collect();
            dns.names.insert(host, Entry { ttl, records });
        }
    }
    dns.names.len() - before
}

fn is_in_a_zone(dns: &Dns, host: &str) -> bool {
    let Some(host) = name::encode(host) else {
        return false;
    };
    dns.zones
        .iter()
        .filter_map(|zone| name::encode(zone))
        .any(|zone| name::and_ancestors(&host).any(|suffix| suffix == zone))
}

#[cfg(test)]
mod tests {
    use hickory_proto::op::{Edns, Message, Query, ResponseCode};
    use hickory_proto::rr::{Name, RecordType};

    use super::*;
    use crate::table::tests::empty_zones;
    use crate::{Table, Transport, answer};

    fn ask(mut dns: Dns, servers: &[&str], name: &str, record_type: RecordType) -> Message {
        let servers: Vec<NameServer> = servers.iter().map(|it| it.parse().unwrap()).collect();
        add_entries(&mut dns, &servers, 30);
        let mut table = Table::new(&dns);
        table.set_name_servers(&servers);
        table.stamp(7, 30);
        let mut query = Message::query();
        query.add_query(Query::query(Name::from_ascii(name).unwrap(), record_type));
        query.edns = Some(Edns::new());
        let mut bytes = Vec::new();
        answer(&table, &query.to_vec().unwrap(), Transport::Udp, &mut bytes).unwrap();
        Message::from_vec(&bytes).unwrap()
    }

    fn lines(records: &[hickory_proto::rr::Record]) -> Vec<String> {
        records
            .iter()
            .map(|record| format!("{} {}", record.name, record.data))
            .collect()
    }

    #[test]
    fn the_apex_names_each_server_once_with_the_addresses_of_those_in_the_zones() {
        let servers = [
            "NS1.z.=10.0.0.1",
            "ns.out=10.0.0.9",
            "ns1.z=fd00::1",
            "ns2.z=10.0.0.2",
        ];
        let reply = ask(empty_zones(), &servers, "z.", RecordType::NS);
        assert_eq!(
            lines(&reply.answers),
            ["z. ns1.z.", "z. ns.out.", "z. ns2.z."]
        );
        assert_eq!(
            lines(&reply.additionals),
            ["ns1.z. 10.0.0.1", "ns1.z. fd00::1", "ns2.z. 10.0.0.2"]
        );
        assert!(reply.edns.is_some());

        let soa = ask(empty_zones(), &servers, "z.", RecordType::SOA);
        assert!(lines(&soa.answers)[0].starts_with("z. ns1.z. hostmaster.z. "));
        let address = ask(empty_zones(), &servers, "ns2.z.", RecordType::A);
        assert_eq!(lines(&address.answers), ["ns2.z. 10.0.0.2"]);
    }

    #[test]
    fn glue_that_does_not_fit_is_left_out_without_truncation() {
        let servers: Vec<_> = (0..40).map(|it| format!("ns.z=10.0.0.{it}")).collect();
        let servers: Vec<_> = servers.iter().map(String::as_str).collect();
        let reply = ask(empty_zones(), &servers, "z.", RecordType::NS);
        assert!(!reply.metadata.truncation);
        assert_eq!(lines(&reply.answers), ["z. ns.z."]);
        assert!(reply.additionals.is_empty());
    }

    #[test]
    fn the_default_server_exists_and_the_model_may_give_it_addresses() {
        let reply = ask(empty_zones(), &[], "ns.dns.z.", RecordType::A);
        assert_eq!(reply.metadata.response_code, ResponseCode::NoError);

        let mut dns = empty_zones();
        let records = vec![Record::Address([10, 0, 0, 1].into())].into();
        dns.names
            .insert("ns.dns.z".into(), Entry { ttl: 5, records });
        let reply = ask(dns, &[], "z.", RecordType::NS);
        assert_eq!(lines(&reply.additionals), ["ns.dns.z. 10.0.0.1"]);
    }

    #[test]
    fn what_is_no_host_name_or_no_address_is_refused() {
        for text in ["", "*.z", "a..z", "10.0.0.1", "=10.0.0.1"] {
            let parsed = text.parse::<NameServer>();
            assert_eq!(parsed, Err(ParseNameServerError::Name), "{text}");
        }
        let parsed = "ns.z=ns.out".parse::<NameServer>();
        assert_eq!(parsed, Err(ParseNameServerError::Address));
    }
}
