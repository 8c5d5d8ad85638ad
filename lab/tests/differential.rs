//! Serves the same seeded random zones from tombolo and from Knot, and compares their answers.
//!
//! Run it with `cargo xtask test --test differential`. `docs/dns.md` lists the deliberate
//! differences.

#[path = "support/dns_server.rs"]
mod dns_server;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::net::{IpAddr, UdpSocket};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use hickory_proto::op::{Edns, Message, Query, ResponseCode};
use hickory_proto::rr::Name;
use rand::prelude::*;
use tombolo_dns::Options;
use tombolo_lab::{Lab, Process, Tool, dig, dns_query, eventually, tools};
use tombolo_model::dns::{Dns, Entry, Record};

const TOMBOLO: &str = "127.0.0.1:5301";
const KNOT: &str = "127.0.0.1:5302";
const ZONES: usize = 20;
const QUERIES: usize = 20_000;
const TYPES: [&str; 11] = [
    "A", "A", "A", "AAAA", "AAAA", "CNAME", "SRV", "TXT", "MX", "SOA", "NS",
];

#[test]
fn answers_agree_with_knot() {
    tombolo_lab::run(|lab| {
        let mut rng = StdRng::seed_from_u64(1);
        let dns = random_zones(&mut rng);
        let _knot = serve_both(lab, &dns)?;

        let mut kinds = BTreeMap::<_, usize>::new();
        for _ in 0..QUERIES {
            let zone = if rng.random_ratio(1, 30) {
                "elsewhere.test"
            } else {
                dns.zones.choose(&mut rng).unwrap()
            };
            let name = random_name(&mut rng, zone);
            let name: String = name
                .chars()
                .map(|it| {
                    if rng.random() {
                        it.to_ascii_uppercase()
                    } else {
                        it
                    }
                })
                .collect();
            let record_type = TYPES.choose(&mut rng).unwrap();

            let mut query = Message::query();
            query.add_query(Query::query(
                Name::from_ascii(format!("{name}."))?,
                record_type.parse()?,
            ));
            query.metadata.recursion_desired = rng.random();
            if rng.random() {
                let edns = query
                    .edns
                    .insert(Edns::new())
                    .set_max_payload(*[512, 1232, 4096].choose(&mut rng).unwrap());
                edns.set_dnssec_ok(rng.random())
                    .set_version(rng.random_ratio(1, 30).into());
            }
            let ours = exchange(TOMBOLO, &query)?;
            let theirs = exchange(KNOT, &query)?;
            assert_eq!(flags(&ours), flags(&theirs), "{query}");
            *kinds.entry(kind(&ours)).or_default() += 1;
            let (ours, theirs) = match ours.metadata.truncation {
                true => (
                    dns_query(TOMBOLO, &name, record_type)?,
                    dns_query(KNOT, &name, record_type)?,
                ),
                false => (ours, theirs),
            };
            assert_eq!(records(&ours), records(&theirs), "{query}");
        }
        println!("{QUERIES} answers agree: {kinds:?}");
        assert!(
            kinds.len() == 7 && kinds.values().all(|count| *count >= 50),
            "some kind of answer was hardly tried"
        );
        Ok(())
    });
}

#[test]
fn a_wildcard_reaches_further_than_in_knot() {
    tombolo_lab::run(|lab| {
        let mut dns = Dns {
            zones: ["z.test".into()].into(),
            ..Dns::default()
        };
        for (name, last) in [("*.z.test", 1), ("a.b.z.test", 2)] {
            dns.names.insert(
                name.into(),
                Entry {
                    ttl: 30,
                    records: vec![Record::Address([10, 0, 0, last].into())].into(),
                },
            );
        }
        let _knot = serve_both(lab, &dns)?;
        for (name, by_rfc_4592) in [("b.z.test", "NODATA"), ("x.b.z.test", "NXDOMAIN")] {
            assert_eq!(dig(TOMBOLO, name, "A")?, ["10.0.0.1"]);
            assert_eq!(kind(&dns_query(KNOT, name, "A")?), by_rfc_4592);
        }
        Ok(())
    });
}

/// Returns a name from a small space, so that queries, entries and targets often meet. Only names
/// under `w` meet wildcards, and there nothing lies below an entry: the one place where the two
/// rules for wildcards would part.
fn random_name(rng: &mut StdRng, zone: &str) -> String {
    let depth = *[0, 1, 1, 2, 2, 2, 3, 3].choose(rng).unwrap();
    let labels: String = (0..depth)
        .map(|_| *["a.", "b.", "c.", "d."].choose(rng).unwrap())
        .collect();
    match rng.random_range(0..10) {
        0 => format!("exact.w.{zone}"),
        1 | 2 => format!("{labels}w.{zone}"),
        _ => format!("{labels}{zone}"),
    }
}

fn random_zones(rng: &mut StdRng) -> Dns {
    let mut dns = Dns {
        zones: (0..ZONES)
            .map(|index| format!("z{index}.test").into())
            .collect(),
        ..Dns::default()
    };
    for zone in dns.zones.iter() {
        let wildcard = rng.random_ratio(3, 4).then(|| format!("*.w.{zone}"));
        let names: BTreeSet<_> = (0..40).map(|_| random_name(rng, zone)).collect();
        let plain = names
            .into_iter()
            .filter(|name| !name.contains(".w.") || name.starts_with("exact."));
        for name in plain.chain(wildcard) {
            let mut records = BTreeSet::new();
            match rng.random_range(0..20) {
                0 => records
                    .extend((0..100).map(|_| Record::Address(rng.random::<[u8; 4]>().into()))),
                1 if name != **zone => {
                    _ = records.insert(Record::Cname("lb.elsewhere.test".into()))
                }
                2..=5 if name != **zone => {
                    _ = records.insert(Record::Cname(random_name(rng, zone).into()))
                }
                _ => records.extend((0..rng.random_range(1..5)).map(|_| random_record(rng))),
            }
            dns.names.insert(
                name.into(),
                Entry {
                    ttl: rng.random_range(1..300),
                    records: records.into_iter().collect(),
                },
            );
        }
    }
    dns
}

fn random_record(rng: &mut StdRng) -> Record {
    match rng.random_range(0..6) {
        0 => Record::Srv {
            port: rng.random(),
            target: random_name(rng, "elsewhere.test").into(),
        },
        1 => Record::Txt(format!("text {}", rng.random::<u8>()).into()),
        2 => Record::Address(rng.random::<[u8; 16]>().into()),
        _ => Record::Address(rng.random::<[u8; 4]>().into()),
    }
}

fn serve_both(lab: &Lab, dns: &Dns) -> Result<Process> {
    dns_server::serve(Options::new(TOMBOLO.parse()?), dns.clone())?;
    let folder = lab.dir().display();
    let mut config = format!(
        "server:\n  listen: {}\n  rundir: {folder}\ndatabase:\n  storage: {folder}\nzone:\n",
        KNOT.replace(':', "@")
    );
    for zone in dns.zones.iter() {
        let serial = dig(TOMBOLO, zone, "SOA")?[0]
            .split(' ')
            .nth(2)
            .unwrap()
            .to_owned();
        let mut text =
            format!("@ 30 SOA ns.dns hostmaster {serial} 7200 1800 86400 30\n@ 30 NS ns.dns\n");
        for (name, entry) in dns
            .names
            .iter()
            .filter(|(name, _)| name.ends_with(zone.as_str()))
        {
            for record in entry.records.iter() {
                let data = match record {
                    Record::Address(IpAddr::V4(address)) => format!("A {address}"),
                    Record::Address(IpAddr::V6(address)) => format!("AAAA {address}"),
                    Record::Cname(target) => format!("CNAME {target}."),
                    Record::Srv { port, target } => format!("SRV 0 100 {port} {target}."),
                    Record::Txt(text) => format!("TXT \"{text}\""),
                };
                writeln!(text, "{name}. {} {data}", entry.ttl)?;
            }
        }
        writeln!(
            config,
            "  - domain: {zone}\n    file: {}",
            lab.write(zone, text)?.display()
        )?;
    }
    let knot = lab.spawn(
        "knot",
        Command::new(tools::path(Tool::Knot)?)
            .arg("-c")
            .arg(lab.write("knot.conf", config)?),
    )?;
    for zone in dns.zones.iter() {
        eventually("Knot to load its zones", || {
            ensure!(dns_query(KNOT, zone, "SOA")?.answers.len() == 1);
            Ok(())
        })?;
    }
    Ok(knot)
}

fn exchange(server: &str, query: &Message) -> Result<Message> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.set_read_timeout(Some(Duration::from_secs(60)))?;
    socket.send_to(&query.to_vec()?, server)?;
    let mut buffer = [0; 4096];
    let length = socket.recv(&mut buffer)?;
    Ok(Message::from_vec(&buffer[..length])?)
}

/// Returns the header, the question in its own case, and the fixed part of the OPT record.
fn flags(reply: &Message) -> String {
    let edns = reply
        .edns
        .as_ref()
        .map(|edns| (edns.version(), edns.max_payload(), edns.flags().dnssec_ok));
    format!(
        "{:?} {} {edns:?}",
        reply.metadata,
        reply.queries[0].name.to_ascii()
    )
}

/// Returns the answer and authority sections, each sorted.
fn records(reply: &Message) -> [Vec<String>; 2] {
    [&reply.answers, &reply.authorities].map(|section| {
        let mut lines: Vec<_> = section
            .iter()
            .map(|record| record.to_string().to_lowercase())
            .collect();
        lines.sort();
        lines
    })
}

fn kind(reply: &Message) -> &'static str {
    match reply.metadata.response_code {
        _ if reply.metadata.truncation => "truncated",
        _ if reply
            .answers
            .iter()
            .any(|record| record.name != reply.queries[0].name) =>
        {
            "chain"
        }
        ResponseCode::NoError if reply.answers.is_empty() => "NODATA",
        ResponseCode::NoError => "records",
        ResponseCode::NXDomain => "NXDOMAIN",
        ResponseCode::Refused => "REFUSED",
        _ => "BADVERS",
    }
}
