//! A real CoreDNS, with the block that `tombolo dns stub` adds, in front of the DNS server.

use std::net::{Ipv4Addr, UdpSocket};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use hickory_proto::op::{Message, Query, ResponseCode};
use hickory_proto::rr::{Name, RecordType};
use tombolo_dns::Options;
use tombolo_dns::corefile::Stub;
use tombolo_lab::{Lab, Process, Tool, dig, dns_query, eventually, tools};
use tombolo_model::dns::{Dns, Entry, Record};

use super::dns_server::serve;

const TOMBOLO: &str = "10.245.0.1:53";
const CLUSTER_DNS: &str = "10.245.0.2:53";
/// Stands for the rest of the world.
const UPSTREAM: &str = "10.245.0.3:53";

const WORLD: &str = "
$ORIGIN com.
$TTL 60
@ SOA ns hostmaster 1 7200 1800 86400 30
lb.cloud A 192.0.2.1
example A 192.0.2.2
legacy.example A 192.0.2.3
cached.example A 192.0.2.6
shop.example A 192.0.2.4
www.shop.example A 192.0.2.5
www.shop.example AAAA 2001:db8::5
www.shop.example MX 10 legacy.example
";

fn coredns(lab: &Lab, version: Tool, name: &str, corefile: &str) -> Result<Process> {
    let corefile = lab.write(name, corefile)?;
    let process = lab.spawn(
        name,
        Command::new(tools::path(version)?)
            .arg("-conf")
            .arg(corefile),
    )?;
    process.wait_for_log("CoreDNS-")?;
    Ok(process)
}

pub fn resolves_ours_and_the_rest(lab: &Lab, version: Tool) -> Result<()> {
    let zone = lab.write("world.zone", WORLD)?;
    let world = coredns(
        lab,
        Tool::CoreDns,
        "world",
        &format!(
            "com {{\n bind 10.245.0.3\n log\n file {}\n}}\n",
            zone.display()
        ),
    )?;

    let address = |index: u32| Record::Address(Ipv4Addr::from(0x0a00_0000 + index).into());
    let mut dns = Dns {
        zones: ["xcc.test".into(), "example.com".into()].into(),
        ..Dns::default()
    };
    for (name, records) in [
        ("*.gateway.xcc.test", vec![address(1)]),
        (
            "inside.xcc.test",
            vec![Record::Cname("a.b.gateway.xcc.test".into())],
        ),
        (
            "outside.xcc.test",
            vec![Record::Cname("lb.cloud.com".into())],
        ),
        ("many.xcc.test", (0..500).map(address).collect()),
        ("www.shop.example.com", vec![address(2)]),
        ("many.example.com", (0..500).map(address).collect()),
    ] {
        dns.names.insert(
            name.into(),
            Entry {
                ttl: 30,
                records: records.into(),
            },
        );
    }
    let stub = Stub {
        zones: vec!["xcc.test".into()],
        route_zones: vec!["example.com".into()],
        server: TOMBOLO.parse()?,
    };
    let root = format!(
        ".:53 {{
        bind 10.245.0.2
        rewrite name alias.example.com legacy.example.com
        hosts {{
            192.0.2.9 pinned.example.com
            fallthrough
        }}
        cache 30
        forward . {UPSTREAM}
    }}"
    );
    // Here three servers share one host, so the block of our own zone has to name its address too.
    let corefile = stub
        .apply(&root)?
        .replace("xcc.test {", "xcc.test {\n bind 10.245.0.2");
    let _cluster_dns = coredns(lab, version, "cluster-dns", &corefile)?;
    let ask = |name, record_type| dig(CLUSTER_DNS, name, record_type);

    // CoreDNS gives up on a server that is silent, and so answers within a client's patience.
    let silent = UdpSocket::bind(TOMBOLO)?;
    eventually("CoreDNS to give up on us", || {
        let socket = UdpSocket::bind("0.0.0.0:0")?;
        socket.set_read_timeout(Some(Duration::from_millis(1500)))?;
        without_edns(&socket, "legacy.example.com")
    })?;
    drop(silent);
    serve(
        Options {
            resolver: Some(UPSTREAM.parse()?),
            ..Options::new(TOMBOLO.parse()?)
        },
        dns,
    )?;
    super::becomes(["10.0.0.2"], || ask("www.shop.example.com", "A"))?;

    eventually("the outside target", || {
        ensure!(ask("outside.xcc.test", "A")? == ["192.0.2.1", "lb.cloud.com."]);
        Ok(())
    })?;
    assert_eq!(ask("web.gateway.xcc.test", "A")?, ["10.0.0.1"]);
    assert_eq!(
        ask("inside.xcc.test", "A")?,
        ["10.0.0.1", "a.b.gateway.xcc.test."]
    );
    assert_eq!(ask("many.xcc.test", "A")?.len(), 500);

    // In a route zone, the addresses of a name that we hold are ours alone.
    assert_eq!(ask("www.shop.example.com", "A")?, ["10.0.0.2"]);
    assert_eq!(ask("www.shop.example.com", "AAAA")?, [""; 0]);
    assert_eq!(ask("many.example.com", "A")?.len(), 500);
    // All else resolves as it did without us: the apex, other names, a name above ours, other
    // types.
    assert_eq!(ask("example.com", "A")?, ["192.0.2.2"]);
    assert_eq!(ask("legacy.example.com", "A")?, ["192.0.2.3"]);
    assert_eq!(ask("shop.example.com", "A")?, ["192.0.2.4"]);
    assert_eq!(
        ask("www.shop.example.com", "MX")?,
        ["10 legacy.example.com."]
    );

    for name in ["nothing.xcc.test", "nothing.example.com"] {
        assert_eq!(
            dns_query(CLUSTER_DNS, name, "A")?.metadata.response_code,
            ResponseCode::NXDomain
        );
    }

    // So do pinned and rewritten names, and the cache serves the others.
    assert_eq!(ask("pinned.example.com", "A")?, ["192.0.2.9"]);
    assert_eq!(ask("alias.example.com", "A")?, ["192.0.2.3"]);
    for _ in 0..20 {
        assert_eq!(ask("cached.example.com", "A")?, ["192.0.2.6"]);
    }
    world.wait_for_log("cached.example.com")?;
    assert_eq!(world.logs().matches("cached.example.com").count(), 1);

    let socket = UdpSocket::bind("0.0.0.0:0")?;
    socket.set_read_timeout(Some(Duration::from_secs(10)))?;
    for name in ["many.example.com", "legacy.example.com"] {
        let answer = without_edns(&socket, name)?;
        assert!(answer.len() <= 512, "{name}: {} bytes", answer.len());
        assert!(Message::from_vec(&answer)?.edns.is_none(), "{name}");
    }
    Ok(())
}

fn without_edns(socket: &UdpSocket, name: &str) -> Result<Vec<u8>> {
    let mut query = Message::query();
    query.add_query(Query::query(Name::from_ascii(name)?, RecordType::A));
    socket.send_to(&query.to_vec()?, CLUSTER_DNS)?;
    let mut answer = vec![0; 4096];
    let length = socket.recv(&mut answer)?;
    answer.truncate(length);
    Ok(answer)
}
