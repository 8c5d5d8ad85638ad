//! The DNS role, from a cluster's slices to its CoreDNS.

use std::process::Command;

use anyhow::ensure;
use tombolo_lab::{Setup, Tool, curl, dig, tombolo_binary, tools};

use crate::support::*;

const SERVER: &str = "127.0.0.1:5300";

#[test]
fn records_follow_their_slices_and_a_loser_is_told_who_won() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::api_server())?;
        cluster.kubectl("create namespace xcc-dns")?;
        let one = |name: &str, kind: &str, address: &str| {
            dns_slice(name, "Web.xcc.test.", kind, &[address.to_owned()])
        };
        let tenant =
            one("tenant", "IPv4", "10.0.0.9").replace("namespace: xcc-dns", "namespace: default");
        cluster.apply(
            &[
                one("a", "IPv4", "10.0.0.1"),
                one("b", "IPv4", "10.0.0.2"),
                one("c", "FQDN", "other.xcc.test"),
                tenant,
            ]
            .concat(),
        )?;
        let tombolo = on_host(lab, &cluster, "--roles dns")?;
        let web = || dig(SERVER, "web.xcc.test", "A");
        ensure!(web()? == ["10.0.0.1", "10.0.0.2"]);

        becomes(["DNSConflict"], || events(&cluster, "c"))?;
        ensure!(
            tombolo
                .wait_for_log("DNSConflict")?
                .contains("EndpointSlice xcc-dns/a is older")
        );
        ensure!(
            curl("http://127.0.0.1:9900/metrics")?
                .body
                .contains("tombolo_findings{reason=\"DNSConflict\"} 1")
        );

        cluster.kubectl(
            "-n xcc-dns annotate endpointslice a connectivity.tanzu.vmware.com/dns-hostname-",
        )?;
        becomes(["10.0.0.2"], web)?;
        cluster.kubectl("-n xcc-dns delete endpointslice b")?;
        becomes(["other.xcc.test."], web)
    });
}

#[test]
fn a_route_name_takes_its_address_from_status_without_the_gateways_parameters() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::gateway_api())?;
        cluster.kubectl("create configmap settings --from-literal serviceType=ClusterIP")?;
        let parameters = "spec:\n  infrastructure: {parametersRef: {group: '', kind: ConfigMap, name: settings}}\n  gatewayClassName";
        cluster.apply(
            &SHOP
                .replace("spec:\n  gatewayClassName", parameters)
                .replace("shop.xcc.test", "shop.apps.test"),
        )?;
        let _gateway = on_host(lab, &cluster, "--roles gateway --bind-address 127.0.0.7")?;
        let _dns = on_host(
            lab,
            &cluster,
            "--roles dns --dns-route-zone apps.test --admin-listen 127.0.0.1:0",
        )?;
        becomes(["127.0.0.7"], || dig(SERVER, "shop.apps.test", "A"))
    });
}

#[test]
fn coredns_with_the_applied_block_resolves_names_aliases_and_large_answers() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::api_server())?;
        let corefile = "# Ours.\n.:5353 {\n    hosts {\n        192.0.2.7 lb.example\n    }\n}\n";
        cluster.kubectl(&format!(
            "-n kube-system create configmap coredns --from-file Corefile={}",
            lab.write("Corefile", corefile)?.display()
        ))?;
        let stub = |more: &[&str]| {
            let mut command = Command::new(tombolo_binary()?);
            tools::output(
                command
                    .args(["dns", "stub", "--server", SERVER, "--kubeconfig"])
                    .arg(cluster.kubeconfig())
                    .args(more),
            )
        };
        ensure!(
            stub(&["--apply"])?.contains("updated") && stub(&["--apply"])?.contains("unchanged")
        );
        let edited = cluster.get("-n kube-system configmap coredns")?["data"]["Corefile"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        ensure!(
            edited.starts_with(corefile) && edited.contains(stub(&[])?.trim()),
            "{edited}"
        );
        let _coredns = lab.spawn(
            "coredns",
            Command::new(tools::path(Tool::CoreDns)?)
                .arg("-conf")
                .arg(lab.write("Corefile", edited)?),
        )?;

        let many: Vec<_> = (0..500)
            .map(|n| format!("10.1.{}.{}", n / 250, n % 250 + 1))
            .collect();
        cluster.kubectl("create namespace xcc-dns")?;
        let slices = [
            dns_slice("web", "*.web.xcc.test", "IPv4", &["10.0.0.1".to_owned()]),
            dns_slice(
                "inside",
                "inside.xcc.test",
                "FQDN",
                &["a.web.xcc.test".to_owned()],
            ),
            dns_slice(
                "outside",
                "outside.xcc.test",
                "FQDN",
                &["lb.example".to_owned()],
            ),
            dns_slice("many", "many.xcc.test", "IPv4", &many),
        ];
        cluster.apply(&slices.concat())?;
        let _tombolo = on_host(lab, &cluster, "--roles dns --dns-resolver 127.0.0.1:5353")?;
        let ask = |name: &str| dig("127.0.0.1:53", name, "A");
        becomes(["10.0.0.1"], || ask("a.b.web.xcc.test"))?;
        becomes(["10.0.0.1", "a.web.xcc.test."], || ask("inside.xcc.test"))?;
        becomes(["192.0.2.7", "lb.example."], || ask("outside.xcc.test"))?;
        becomes(500, || Ok(ask("many.xcc.test")?.len()))
    });
}
