//! The chart on IPv6-only and dual-stack clusters.

use std::net::SocketAddr;

use anyhow::{Context, ensure};
use tombolo_lab::{Families, Setup, eventually};

use crate::support::kong::items;
use crate::support::*;

#[test]
fn on_ipv6_alone() {
    serves_on(Families::Ipv6);
}

#[test]
fn on_both_families() {
    serves_on(Families::Dual);
}

fn serves_on(families: Families) {
    let setup = Setup::real(families);
    setup.install_tools().unwrap();
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(setup)?;
        cluster.kubectl("create namespace xcc-dns")?;
        cluster.install_chart("--set pods.replicas=1,dns.routeZones={xcc.test},service.ipFamilyPolicy=PreferDualStack")?;
        cluster.add_dns_stub()?;
        cluster.apply(SHOP)?;
        cluster.kubectl("run client --image netshoot -- sleep 600")?;
        cluster.kubectl("wait --for condition=Programmed gateway/shop --timeout 90s")?;

        let gateway = cluster.get("gateway shop")?;
        let addresses: Vec<_> = items(&gateway["status"]["addresses"]).collect();
        ensure!(addresses.len() == families.all().len(), "{addresses:?}");
        for address in addresses {
            let address = address["value"].as_str().context("no address")?;
            let socket = SocketAddr::new(address.parse()?, 8080);
            answers(
                &format!("--globoff -H 'Host: shop.xcc.test' http://{socket}/"),
                200,
            )?;
            eventually("a pod to resolve the route's name", || {
                let found = cluster.kubectl("exec client -- nslookup shop.xcc.test.")?;
                ensure!(found.contains(&format!("Address: {address}\n")), "{found}");
                Ok(())
            })?;
        }
        Ok(())
    });
}
