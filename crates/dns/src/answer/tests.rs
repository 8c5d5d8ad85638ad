//! Replies as hickory reads them, against a plain restatement of the rules.

use hickory_proto::op::{Edns, Message, MessageType, OpCode, Query};
use hickory_proto::rr::rdata::opt::EdnsOption;
use hickory_proto::rr::{Name, RData};
use proptest::prelude::*;
use proptest::sample::select;
use tombolo_model::dns::{Dns, Entry, Record};

use super::*;
use crate::request::FALL_THROUGH_OPTION;
use crate::request::tests::damaged_query;
use crate::table::tests::{any_entry, any_name, empty_zones, seeded};

fn table(dns: &Dns) -> Table {
    let mut table = Table::new(dns);
    table.stamp(7, 30);
    table
}

fn zones_with(names: impl IntoIterator<Item = (String, Vec<Record>)>) -> Table {
    let mut dns = empty_zones();
    for (name, records) in names {
        dns.names.insert(
            name.into(),
            Entry {
                ttl: 30,
                records: records.into(),
            },
        );
    }
    table(&dns)
}

fn addresses(count: u32) -> Vec<Record> {
    (0..count)
        .map(|index| Record::Address(std::net::Ipv4Addr::from(0x0a00_0000 + index).into()))
        .collect()
}

fn query(name: &str, record_type: RecordType) -> Message {
    let mut message = Message::query();
    message.add_query(Query::query(
        Name::from_ascii(format!("{name}.")).unwrap(),
        record_type,
    ));
    message
}

fn with_edns(mut message: Message, configure: impl FnOnce(&mut Edns)) -> Message {
    configure(message.edns.insert(Edns::new()));
    message
}

fn ask(table: &Table, query: &Message, transport: Transport) -> Option<Message> {
    let mut bytes = Vec::new();
    answer(table, &query.to_vec().unwrap(), transport, &mut bytes)
        .map(|_| Message::from_vec(&bytes).unwrap())
}

/// A code, the answer's records as sorted lines, and the owner of the SOA in the authority section.
type Outcome = (ResponseCode, Vec<String>, Option<String>);

fn outcome(reply: &Message) -> Outcome {
    let text = |name: &Name| {
        name.to_ascii()
            .to_lowercase()
            .trim_end_matches('.')
            .to_owned()
    };
    let line = |record: &hickory_proto::rr::Record| {
        let data = match &record.data {
            RData::A(address) => format!("{:?}", Record::Address(address.0.into())),
            RData::AAAA(address) => format!("{:?}", Record::Address(address.0.into())),
            RData::CNAME(target) => format!("{:?}", Record::Cname(text(target).into())),
            RData::SRV(srv) => format!(
                "{:?}",
                Record::Srv {
                    port: srv.port,
                    target: text(&srv.target).into()
                }
            ),
            RData::TXT(txt) => format!("{:?}", Record::Txt(txt.to_string().into())),
            other => other.record_type().to_string(),
        };
        format!("{} {} {data}", text(&record.name), record.ttl)
    };
    let mut lines: Vec<_> = reply.answers.iter().map(line).collect();
    lines.sort();
    (
        reply.metadata.response_code,
        lines,
        reply.authorities.first().map(|soa| text(&soa.name)),
    )
}

fn expected(dns: &Dns, name: &str, record_type: RecordType) -> Outcome {
    let within = |name: &str, suffix: &str| name == suffix || name.ends_with(&format!(".{suffix}"));
    let type_of = |record: &Record| match record {
        Record::Address(address) => RData::from(*address).record_type(),
        Record::Cname(_) => RecordType::CNAME,
        Record::Srv { .. } => RecordType::SRV,
        Record::Txt(_) => RecordType::TXT,
    };
    let mut name = name.to_owned();
    let mut seen = Vec::new();
    let mut lines = Vec::new();
    let (code, soa) = loop {
        let Some(zone) = dns
            .zones
            .iter()
            .filter(|zone| within(&name, zone))
            .max_by_key(|zone| zone.len())
        else {
            break (
                if seen.is_empty() {
                    ResponseCode::Refused
                } else {
                    ResponseCode::NoError
                },
                None,
            );
        };
        if seen.contains(&name) {
            break (ResponseCode::NoError, None);
        }
        if name == **zone && matches!(record_type, RecordType::SOA | RecordType::NS) {
            lines.push(format!("{name} 30 {record_type}"));
            break (ResponseCode::NoError, None);
        }
        let mut wildcards = name
            .match_indices('.')
            .filter(|_| name != **zone)
            .map(|(at, _)| format!("*{}", &name[at..]));
        let entry = dns
            .names
            .get(name.as_str())
            .or_else(|| wildcards.find_map(|it| dns.names.get(it.as_str())));
        let records = entry.into_iter().flat_map(|entry| entry.records.iter());
        let found: Vec<_> = records
            .filter(|it| [record_type, RecordType::CNAME].contains(&type_of(it)))
            .collect();
        lines.extend(
            found
                .iter()
                .map(|record| format!("{name} {} {record:?}", entry.unwrap().ttl)),
        );
        match found[..] {
            [Record::Cname(target)] if record_type != RecordType::CNAME => {
                seen.push(std::mem::replace(&mut name, target.to_string()));
            }
            [] => {
                let exists = entry.is_some()
                    || dns
                        .names
                        .keys()
                        .chain(&*dns.zones)
                        .any(|other| within(other, &name));
                break (
                    if exists {
                        ResponseCode::NoError
                    } else {
                        ResponseCode::NXDomain
                    },
                    Some(zone.to_string()),
                );
            }
            _ => break (ResponseCode::NoError, None),
        }
    };
    lines.sort();
    (code, lines, soa)
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn answers_follow_the_rules(
        entries in prop::collection::vec((any_name(), any_entry()), 0..14),
        questions in prop::collection::vec((any_name(), select(&[1u16, 1, 28, 5, 33, 16, 6, 2, 15][..])), 25),
    ) {
        let mut dns = empty_zones();
        for (name, entry) in entries.into_iter().filter(|(name, _)| name.ends_with('z')) {
            dns.names.insert(name.into(), entry);
        }
        let table = table(&dns);
        for (name, record_type) in questions {
            let query = query(&name.replace('a', "A").replace('z', "Z"), record_type.into());
            let reply = ask(&table, &query, Transport::Tcp).unwrap();
            prop_assert_eq!(outcome(&reply), expected(&dns, &name, record_type.into()), "{} {}", name, record_type);
            prop_assert_eq!(reply.metadata.authoritative, name.ends_with('z'));
            prop_assert!(reply.queries[0].name.eq_case(&query.queries[0].name));

            let short = ask(&table, &query, Transport::Udp).unwrap();
            match short.metadata.truncation {
                true => prop_assert_eq!(short.all_sections().count(), 0),
                false => prop_assert_eq!(outcome(&short), outcome(&reply)),
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn any_reply_to_a_damaged_query_is_a_sound_message(message in damaged_query()) {
        let mut dns = Dns { zones: ["".into()].into(), ..Dns::default() };
        dns.names.insert("*".into(), Entry { ttl: 30, records: addresses(20).into() });
        let mut bytes = Vec::new();
        if answer(&table(&dns), &message, Transport::Udp, &mut bytes).is_some() {
            let reply = Message::from_vec(&bytes).unwrap();
            prop_assert_eq!(reply.metadata.message_type, MessageType::Response);
            prop_assert_eq!(&bytes[..2], &message[..2]);
            prop_assert!(bytes.len() <= usize::from(reply.max_payload()));
        } else {
            prop_assert!(message.len() < HEADER_LEN || message[2] >= 0x80);
        }
    }
}

#[test]
fn faulty_requests_get_their_codes() {
    let table = zones_with([]);
    let code = |edit: fn(&mut Message)| {
        let mut message = query("z", RecordType::SOA);
        edit(&mut message);
        ask(&table, &message, Transport::Udp).map(|reply| u16::from(reply.metadata.response_code))
    };
    assert_eq!(code(|_| {}), Some(0));
    assert_eq!(
        code(|message| message.metadata.message_type = MessageType::Response),
        None
    );
    assert_eq!(
        code(|message| message.queries.clear()),
        Some(ResponseCode::FormErr.into())
    );
    assert_eq!(
        code(|message| message.queries.extend_from_within(..)),
        Some(ResponseCode::FormErr.into())
    );
    assert_eq!(
        code(|message| message.queries[0].query_type = RecordType::OPT),
        Some(ResponseCode::FormErr.into())
    );
    assert_eq!(
        code(|message| message.metadata.op_code = OpCode::Update),
        Some(ResponseCode::NotImp.into())
    );
    assert_eq!(
        code(|message| message.queries[0].query_type = RecordType::AXFR),
        Some(ResponseCode::NotImp.into())
    );
    assert_eq!(
        code(|message| message.queries[0].query_class = DNSClass::CH),
        Some(ResponseCode::Refused.into())
    );
    assert_eq!(
        code(|message| _ = message.edns.insert(Edns::new()).set_version(1)),
        Some(ResponseCode::BADVERS.into())
    );
}

#[test]
fn the_size_of_a_reply_follows_edns_up_to_our_own_limit() {
    // The header and the question take 21 bytes, an OPT record 11, and each address 16.
    for (size, fitting) in [
        (None, 30),
        (Some(512), 30),
        (Some(800), 48),
        (Some(4096), 75),
    ] {
        for (count, truncated) in [(fitting, false), (fitting + 1, true)] {
            let mut query = query("b.z", RecordType::A);
            if let Some(size) = size {
                query = with_edns(query, |edns| {
                    _ = edns.set_max_payload(size).set_dnssec_ok(true)
                });
            }
            let reply = ask(
                &zones_with([("b.z".into(), addresses(count))]),
                &query,
                Transport::Udp,
            )
            .unwrap();
            assert_eq!(reply.metadata.truncation, truncated, "{size:?} {count}");
            assert_eq!(
                reply
                    .edns
                    .map(|edns| (edns.max_payload(), edns.flags().dnssec_ok)),
                size.map(|_| (1232, true))
            );
        }
    }
    let reply = ask(
        &zones_with([("b.z".into(), addresses(5000))]),
        &query("b.z", RecordType::A),
        Transport::Tcp,
    );
    assert_eq!(reply.unwrap().answers.len(), 4094);
}

#[test]
fn answers_rotate_even_for_clients_that_ask_for_both_families() {
    let mut records = addresses(2);
    records.extend(["fd00::1", "fd00::2"].map(|address| Record::Address(address.parse().unwrap())));
    let table = zones_with([("b.z".into(), records)]);
    let first = |record_type| {
        ask(&table, &query("b.z", record_type), Transport::Udp)
            .unwrap()
            .answers[0]
            .data
            .to_string()
    };
    let firsts = [
        RecordType::A,
        RecordType::AAAA,
        RecordType::A,
        RecordType::AAAA,
    ]
    .map(first);
    assert_eq!(firsts, ["10.0.0.0", "fd00::1", "10.0.0.1", "fd00::2"]);
}

#[test]
fn any_gets_one_set_and_a_long_chain_is_cut() {
    let chain = (0..40).map(|link| {
        (
            format!("{link}.z"),
            vec![Record::Cname(format!("{}.z", link + 1).into())],
        )
    });
    let table = zones_with(chain.chain([(
        "b.z".into(),
        [addresses(2), vec![Record::Txt("t".into())]].concat(),
    )]));
    let count = |name, record_type| {
        ask(&table, &query(name, record_type), Transport::Tcp)
            .unwrap()
            .answers
            .len()
    };
    assert_eq!(
        [
            count("b.z", RecordType::ANY),
            count("z", RecordType::ANY),
            count("0.z", RecordType::ANY)
        ],
        [2, 1, 1]
    );
    assert_eq!(count("0.z", RecordType::A), MAX_LINKS);
}

#[test]
fn a_client_with_another_server_to_ask_is_turned_away_for_what_we_do_not_hold() {
    use RecordType::{A, AAAA, MX};
    let table = zones_with([("held.b.z".into(), addresses(1))]);
    let cases = [
        ("held.b.z", A, true),
        ("held.b.z", AAAA, true),
        ("held.b.z", MX, false),
    ];
    for (name, record_type, ours) in cases
        .into_iter()
        .chain(["b.z", "z", "other.z"].map(|name| (name, A, false)))
    {
        let option = EdnsOption::Unknown(FALL_THROUGH_OPTION, vec![1]);
        let by_option = with_edns(query(name, record_type), |edns| {
            edns.options_mut().insert(option)
        });
        let mut by_class = query(name, record_type);
        by_class.queries[0].set_query_class(FALL_THROUGH_CLASS);
        for query in [by_option, by_class] {
            let reply = ask(&table, &query, Transport::Udp).unwrap();
            assert_eq!(reply.metadata.truncation, !ours);
            assert_eq!(ask(&table, &query, Transport::Tcp).is_some(), ours);
        }
    }
}
