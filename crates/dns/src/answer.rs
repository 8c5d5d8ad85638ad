//! Decides the answer to a query.

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{DNSClass, RecordType};

use crate::name;
use crate::records::RecordSet;
use crate::reply::{RECORD_PREFIX_LEN, Reply, Section, Sent, Transport};
use crate::request::{FALL_THROUGH_CLASS, HEADER_LEN, Question, Request};
use crate::table::{Node, Table, Zone};

/// How many CNAMEs one answer holds at most.
const MAX_LINKS: usize = 16;
/// Where the target of a CNAME or NS starts, within its record.
const TARGET_OFFSET: usize = 12;

/// Writes the reply to a message into `bytes`. If it returns `None` there is no reply, and a
/// connection must close.
pub fn answer(
    table: &Table,
    message: &[u8],
    transport: Transport,
    bytes: &mut Vec<u8>,
) -> Option<Sent> {
    let request = Request::parse(message)?;
    let mut reply = Reply::new(&request, transport, bytes);
    let question = match screen(&request) {
        Ok(question) => question,
        Err(code) => return Some(reply.finish(code)),
    };
    let mut name = [0; name::MAX_LEN];
    let name = &mut name[..question.name.len()];
    name.copy_from_slice(&question.name);
    name.make_ascii_lowercase();

    let Some(zone) = table.zone_of(name) else {
        return Some(reply.finish(ResponseCode::Refused));
    };
    let falls_through =
        question.class == FALL_THROUGH_CLASS || request.edns.is_some_and(|edns| edns.fall_through);
    if falls_through && !is_ours(table, zone, name, question.record_type) {
        // The one thing that makes every version of CoreDNS ask its next server is a connection
        // that closes.
        reply.truncate();
        return (transport == Transport::Udp).then(|| reply.finish(ResponseCode::NoError));
    }
    reply.set_authoritative();
    let code = resolve(table, zone, name, question.record_type, &mut reply);
    Some(reply.finish(code))
}

/// Writes a truncated reply, in place of one that is too large for the path to its client.
pub fn send_to_tcp(message: &[u8], bytes: &mut Vec<u8>) {
    if let Some(request) = Request::parse(message) {
        let mut reply = Reply::new(&request, Transport::Udp, bytes);
        reply.set_authoritative();
        reply.truncate();
        reply.finish(ResponseCode::NoError);
    }
}

/// Returns the question of a request that we can answer, or the reason why we cannot.
fn screen<'a>(request: &'a Request) -> Result<&'a Question<'a>, ResponseCode> {
    if let Some(fault) = request.fault {
        return Err(fault);
    }
    if request.edns.is_some_and(|edns| edns.version > 0) {
        return Err(ResponseCode::BADVERS);
    }
    let question = request.question.as_ref().ok_or(ResponseCode::FormErr)?;
    match (question.class, u16::from(question.record_type)) {
        // OPT and TSIG are no types to ask for.
        (_, 41 | 250) => Err(ResponseCode::FormErr),
        // TKEY, IXFR, AXFR, MAILB and MAILA.
        (_, 249 | 251..=254) => Err(ResponseCode::NotImp),
        (DNSClass::IN | DNSClass::ANY | FALL_THROUGH_CLASS, _) => Ok(question),
        _ => Err(ResponseCode::Refused),
    }
}

/// Tells whether a question is ours to answer in a zone that also exists elsewhere. The addresses
/// of a name that we hold are, even those that it lacks; its mail servers and the like are not.
fn is_ours(table: &Table, zone: &Zone, name: &[u8], record_type: RecordType) -> bool {
    use RecordType::{A, AAAA, ANY, CNAME, HTTPS};
    find(table, zone, name)
        .and_then(Node::entry)
        .is_some_and(|records| {
            matches!(record_type, A | AAAA | ANY | CNAME | HTTPS)
                || records.alias().is_some()
                || records.of_type(record_type).is_some()
        })
}

/// Adds the records for a name in a zone, following CNAMEs, and returns the code that the last name
/// deserves.
fn resolve<'a>(
    table: &'a Table,
    mut zone: &'a Zone,
    mut name: &'a [u8],
    record_type: RecordType,
    reply: &mut Reply,
) -> ResponseCode {
    let mut owner = HEADER_LEN;
    let mut visited: [&[u8]; MAX_LINKS] = [&[]; MAX_LINKS];
    for link in 0..MAX_LINKS {
        let node = find(table, zone, name);
        let records = node.and_then(Node::entry).unwrap_or_default();
        let apex = if name.len() == zone.name.len() {
            zone.records()
        } else {
            Default::default()
        };
        let wanted = match record_type {
            // RFC 8482 lets any one set stand for them all.
            RecordType::ANY => apex.chain(records).next(),
            _ => apex.of_type(record_type).or(records.of_type(record_type)),
        };
        if let Some(set) = wanted {
            if record_type == RecordType::NS {
                add_name_servers(table, owner, set, reply);
                break;
            }
            reply.add(
                Section::Answer,
                owner,
                set,
                node.map_or(0, |node| node.rotation().turn(record_type, set.count)),
            );
            break;
        }
        let Some(alias) = records.of_type(RecordType::CNAME) else {
            if let Some(soa) = zone.records().next() {
                reply.add(
                    Section::Authority,
                    owner + name.len() - zone.name.len(),
                    soa,
                    0,
                );
            }
            return if node.is_some() {
                ResponseCode::NoError
            } else {
                ResponseCode::NXDomain
            };
        };

        let target_offset = reply.len() + TARGET_OFFSET;
        reply.add(Section::Answer, owner, alias, 0);
        visited[link] = name;
        (name, owner) = (alias.first_data(), target_offset);
        if visited.contains(&name) {
            break;
        }
        let Some(next_zone) = table.zone_of(name) else {
            if let Some((set, first)) = resolved(table, name, record_type) {
                reply.add(Section::Answer, owner, set, first);
            }
            break;
        };
        zone = next_zone;
    }
    ResponseCode::NoError
}

/// Adds a zone's NS records, and as glue the addresses of the servers that lie in our zones.
fn add_name_servers(table: &Table, owner: usize, servers: RecordSet, reply: &mut Reply) {
    let mut start = reply.len();
    reply.add(Section::Answer, owner, servers, 0);
    for record in servers.records() {
        let entry = table.node(&record[2..]).and_then(Node::entry);
        for family in [RecordType::A, RecordType::AAAA] {
            if let Some(addresses) = entry.and_then(|records| records.of_type(family)) {
                reply.add_additional(start + TARGET_OFFSET, addresses);
            }
        }
        start += RECORD_PREFIX_LEN + record.len();
    }
}

/// Returns the name's own entry, else the nearest wildcard, else the name as an empty non-terminal.
fn find<'a>(table: &'a Table, zone: &Zone, name: &[u8]) -> Option<&'a Node> {
    match table.node(name) {
        Some(node) if node.entry().is_some() || name.len() == zone.name.len() => Some(node),
        empty => table.wildcard_over(name).or(empty),
    }
}

/// Returns what the resolver has found for a name outside the zones, and the record to put first.
fn resolved<'a>(
    table: &'a Table,
    name: &[u8],
    record_type: RecordType,
) -> Option<(RecordSet<'a>, u16)> {
    let target = table.target(name)?;
    let set = target.addresses(record_type)?;
    Some((set, target.rotation.turn(record_type, set.count)))
}

#[cfg(test)]
mod tests;
