//! A real CoreDNS, with the block that `tombolo dns stub` adds, in front of the DNS server.

use std::net::Ipv4Addr;
use std::process::Command;

use anyhow::{Result, ensure};
use hickory_proto::op::ResponseCode;
use tombolo_dns::Options;
use tombolo_dns::corefile::Stub;
use tombolo_lab::{Lab, Process, Tool, dig, dns_query, eventually, tools};
use tombolo_model::dns::{Dns, Entry, Record};

use crate::dns_server::serve;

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
shop.example A 192.0.2.4
www.shop.example A 192.0.2.5
www.shop.example AAAA 2001:db8::5
www.shop.example MX 10 legacy.example
";

fn coredns(lab: &Lab, name: &str, corefile: &str) -> Result<Process> {
    let corefile = lab.write(name, corefile)?;
    let process = lab.spawn(
        name,
        Command::new(tools::path(Tool::CoreDns)?)
            .arg("-conf")
            .arg(corefile),
    )?;
    process.wait_for_log("CoreDNS-")?;
    Ok(process)
}

#[test]
fn pods_resolve_our_names_through_coredns() {
    tombolo_lab::run(|lab| {
        let zone = lab.write("world.zone", WORLD)?;
        let _world = coredns(
            lab,
            "world",
            &format!("com {{\n bind 10.245.0.3\n file {}\n}}\n", zone.display()),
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
        serve(
            Options {
                resolver: Some(UPSTREAM.parse()?),
                ..Options::new(TOMBOLO.parse()?)
            },
            dns,
        )?;

        let stub = Stub {
            zones: vec!["xcc.test".into()],
            route_zones: vec!["example.com".into()],
            server: TOMBOLO.parse()?,
        };
        let corefile = stub.apply(&format!(".:53 {{\n    forward . {UPSTREAM}\n}}\n"))?;
        // Here three servers share one host, so each block has to name its address.
        let corefile = corefile.replace("    forward .", "    bind 10.245.0.2\n    forward .");
        let _cluster_dns = coredns(lab, "cluster-dns", &corefile)?;
        let ask = |name, record_type| dig(CLUSTER_DNS, name, record_type);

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
        Ok(())
    });
}
