//! Failover as a user sets it up and looks at it. The soak strikes the chart's pods with every fault.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use tombolo_lab::fleet::printed;
use tombolo_lab::{Cluster, Lab, Load, Process, Setup, curl, dig, eventually, tools};

use crate::support::*;

const SHARED: &str =
    "---\napiVersion: tombolo.dev/v1alpha1\nkind: FleetService\nmetadata: {name: web}\n";
const ZONE: &str = "--dns-route-zone fleet.test";

#[test]
fn the_lines_that_the_fleet_demo_prints_move_requests_and_fail_none() {
    tombolo_lab::run(|lab| {
        let demo = lab.tombolo("demo --fleet")?;
        let pages = demo.wait_for_log("status pages")?;
        let guide = demo.logs();
        let line = |part: &str| {
            guide
                .lines()
                .find(|it| it.contains(part))
                .with_context(|| format!("no line with {part}"))
        };
        let shell = |line: &str| tools::run(Command::new("sh").args(["-c", line]));
        let run = |part: &str| shell(line(part)?);
        let request = line("do curl")?
            .split_once("do curl")
            .and_then(|(_, it)| it.strip_suffix("; done"))
            .context("no loop")?;
        let words: Vec<_> = line("dig @")?.split_whitespace().collect();
        let answer = || dig(format!("{}:{}", &words[1][1..], words[3]), words[4], "A");
        let is_served_by =
            |cluster: &str| becomes(true, || Ok(curl(request)?.body.contains(cluster)));

        let gateway = request.split('/').nth(2).context("no address")?;
        let load = Load::start(gateway, words[4], None)?;
        for fault in ["s/ready: true", "s/drain: false"] {
            is_served_by("east")?;
            becomes(["127.0.10.1"], answer)?;
            run(fault)?;
            is_served_by("west")?;
            becomes(["127.0.10.2", "127.0.10.3"], answer)?;
            let repair = guide.lines().skip_while(|it| !it.contains(fault)).nth(1);
            shell(repair.context("no line undoes it")?)?;
        }
        is_served_by("east")?;
        load.finish()?;

        let overview = format!(
            "{}api/overview",
            pages.rsplit(' ').next().context("no page")?
        );
        let says_east_fails = || Ok(curl(&overview)?.body.contains("east is Failing"));
        becomes(false, says_east_fails)?;
        run("kill -STOP")?;
        becomes(true, says_east_fails)?;
        run("kill -CONT")?;
        becomes(false, says_east_fails)
    });
}

#[test]
fn two_clusters_with_no_hub_are_introduced_renew_their_keys_and_tell_what_is_wrong() {
    tombolo_lab::run(|lab| {
        let [east, west] = lab.clusters([Setup::gateway_api(); 2])?;
        let _backend = echo_backend(lab)?;
        let _east = start(lab, &east, "east", "10.245.0.1")?;
        let _west = start(lab, &west, "west", "10.245.0.2")?;
        west.apply(
            "{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{port: 3000}], \
             metadata: {name: web, labels: {kubernetes.io/service-name: web}}, endpoints: [{addresses: [10.245.0.9]}]}",
        )?;
        let on = |cluster: &Cluster, args: &str| {
            printed(&format!(
                "{args} --kubeconfig {}",
                cluster.kubeconfig().display()
            ))
        };
        let request = "-H 'Host: shop.fleet.test' http://10.245.0.1:8080/";

        east.apply(&eventually("west's Peer", || on(&west, "fleet peer"))?)?;
        condition(&east, "peer west", "", "Reachable=False/Unreachable")?;
        answers(request, 503)?;
        west.apply(&eventually("east's Peer", || on(&east, "fleet peer"))?)?;
        condition(&east, "peer west", "", "Reachable=True")?;
        condition(&east, "fleetservice web", "", "Serving=False/NoEndpoints")?;
        becomes("NotShared", || {
            east.kubectl("get fleetservice web -o jsonpath={.status.clusters[1].state}")
        })?;
        answers(request, 503)?;
        west.apply(SHARED)?;
        answers(request, 200)?;
        condition(&east, "fleetservice web", "", "Serving=True/FailedOver")?;
        becomes(["10.245.0.2"], || {
            dig("10.245.0.1:5300", "shop.fleet.test", "A")
        })?;

        let flags = format!("--cluster-name east {ZONE}");
        eventually("explain to show both clusters", || {
            let chain = on(
                &east,
                &format!("explain http://shop.fleet.test:8080/ {flags}"),
            )?;
            for text in [
                "resolves to 10.245.0.2",
                "so it goes to a peer",
                "west is Serving: 1 of 1 endpoints serve port 80",
            ] {
                ensure!(chain.contains(text), "{chain}");
            }
            Ok(())
        })?;
        let tables = on(&east, &format!("status {flags}"))?;
        for text in [
            "peer/west",
            "fleetservice/web",
            "east is Failing: 0 of 0 endpoints",
        ] {
            ensure!(tables.contains(text), "{tables}");
        }
        ensure!(!tables.contains("Broken"), "{tables}");
        assert_eq!(curl("http://10.245.0.1:9901/peerz")?.status, 403);

        let load = Load::start("10.245.0.1:8080", "shop.fleet.test", None)?;
        for cluster in [&east, &west] {
            renew_key(cluster)?;
        }
        load.finish()?;

        west.kubectl("delete peer east")?;
        answers(request, 503).map(drop)
    });
}

/// Only east shares its Service so far.
fn start(lab: &Lab, cluster: &Cluster, name: &str, address: &str) -> Result<Process> {
    cluster.apply(&printed("crds --gateway")?)?;
    cluster.kubectl("wait --for condition=Established crd --all")?;
    cluster.apply(
        &[
            class("tombolo", "tombolo.dev/gateway").as_str(),
            &gateway("shop", "tombolo", 8080),
            &gateway_api("HTTPRoute", "shop", "parentRefs: [{name: shop}], hostnames: [shop.fleet.test], rules: [{backendRefs: [{name: web, port: 80}]}]"),
            "---\n{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}\n",
            if name == "east" { SHARED } else { "" },
        ]
        .concat(),
    )?;
    let listen = format!(
        "--bind-address {address} --peer-listen {address}:15443 --dns-listen {address}:5300 \
         --admin-listen {address}:9900 --probe-listen {address}:9901"
    );
    on_host(
        lab,
        cluster,
        &format!("--cluster-name {name} {ZONE} {listen}"),
    )
}

/// Makes the certificate look old, and waits for the next.
fn renew_key(cluster: &Cluster) -> Result<()> {
    let entry = |key: &str| {
        cluster.kubectl(&format!(r#"get secret tombolo-peers -o 'go-template={{{{index .data "{key}" | base64decode}}}}'"#))
    };
    let mut state: serde_json::Value = serde_json::from_str(&entry("authorities.json")?)?;
    state["issued"] = 0.into();
    let (certificate, authority) = (entry("tls.crt")?, entry("ca.crt")?);
    // The controller looks again when the certificate's entry changes.
    let edited = format!("{certificate}\n");
    let patch = serde_json::json!({ "stringData": { "authorities.json": state.to_string(), "tls.crt": edited } });
    cluster.kubectl(&format!("patch secret tombolo-peers -p '{patch}'"))?;
    becomes(false, || Ok(entry("tls.crt")?.starts_with(&certificate)))?;
    assert_eq!(entry("ca.crt")?, authority);
    Ok(())
}
