//! What a hub does for peers, drains and leaving routes. The tests stand in for the members'
//! controllers, so that they decide what each reports.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tombolo_lab::fleet::{prepare_hub, printed};
use tombolo_lab::{Cluster, Setup, eventually};

use crate::support::fleet::{is_gone, join, placed, reason, run_hub, shows};

const EAST: &str = "192.0.2.1";
const WEST: &str = "192.0.2.2";
const DNS_ENDPOINT: &str = "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dnsendpoints.externaldns.k8s.io
  annotations: {api-approved.kubernetes.io: unapproved}
spec:
  group: externaldns.k8s.io
  scope: Namespaced
  names: {kind: DNSEndpoint, plural: dnsendpoints}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

#[test]
fn a_hub_introduces_its_members_and_passes_a_drain_on() {
    tombolo_lab::run(|lab| {
        let [hub, east, west] = lab.clusters([Setup::api_server(); 3])?;
        prepare_hub(&hub)?;
        for (member, name) in [(&east, "east"), (&west, "west")] {
            install_gateway_crds(member)?;
            join(&hub, member, name, "--kinds Service")?;
            publish_peer(member, name, "first")?;
        }
        let _process = run_hub(lab, &hub, "")?;
        shows(&west, "peer east", ".spec.caBundle", "first")?;
        publish_peer(&east, "east", "second")?;
        shows(&west, "peer east", ".spec.caBundle", "second")?;
        shows(
            &east,
            "peers -l tombolo.dev/self",
            ".items[*].metadata.name",
            "east",
        )?;
        reports(&hub, "east", "PeersReady", "Ready")?;
        hub.apply(&placed(
            "FleetService",
            "shop",
            "",
            "cluster: east, order: [west]",
        ))?;
        shows(&east, "fleetservice shop", ".spec.order[0]", "west")?;

        let refusal = failure(fleet(&hub, "drain east --timeout 1s"))?;
        ensure!(refusal.contains("the change still stands"), "{refusal}");
        for member in [&east, &west] {
            shows(member, "peer east", ".spec.drain", "true")?;
        }
        report_drained(&east, "east")?;
        ensure!(fleet(&hub, "drain east")?.ends_with("and idle.\n"));
        fleet(&hub, "undrain east")?;
        for member in [&east, &west] {
            shows(member, "peer east", ".spec.drain", "")?;
            shows(member, "peer east", ".spec.caBundle", "second")?;
        }

        // A member without the CRD is as healthy as any.
        west.kubectl("delete crd peers.tombolo.dev")?;
        reports(&hub, "west", "PeersReady", "")?;
        reason(&hub, "fleetmember west", "Connected")?;
        install_gateway_crds(&west)?;
        publish_peer(&west, "west", "third")?;
        shows(&east, "peer west", ".spec.caBundle", "third")?;
        hub.kubectl("delete secret west-kubeconfig")?;
        is_gone(&east, "peer west")
    });
}

#[test]
fn with_no_hub_a_cluster_prints_and_drains_its_own_peer() {
    tombolo_lab::run(|lab| {
        let [east, west] = lab.clusters([Setup::api_server(); 2])?;
        let refusal = failure(fleet(&east, "peer"))?;
        ensure!(refusal.contains("has published no Peer"), "{refusal}");
        install_gateway_crds(&east)?;
        install_gateway_crds(&west)?;
        publish_peer(&east, "east", "first")?;

        fleet(&east, "drain east --timeout 0s")?;
        west.apply(&fleet(&east, "peer")?)?;
        let copy = west.get("peer east")?;
        assert_eq!(
            copy["spec"],
            json!({ "addresses": ["east.test:15443"], "caBundle": "first" })
        );
        ensure!(copy["metadata"]["labels"].is_null());
        let refusal = failure(fleet(&west, "drain east"))?;
        ensure!(refusal.contains("is another cluster"), "{refusal}");

        report_drained(&east, "east")?;
        ensure!(fleet(&east, "drain east")?.ends_with("and idle.\n"));
        fleet(&east, "undrain east")?;
        shows(&east, "peer east", ".spec.drain", "")?;
        // What the controller said of the last drain does not count for the next.
        let refusal = failure(fleet(&east, "drain east --timeout 1s"))?;
        ensure!(refusal.contains("has not answered yet"), "{refusal}");
        Ok(())
    });
}

#[test]
fn members_and_routes_leave_the_answers_before_they_go() {
    tombolo_lab::run(|lab| {
        let [hub, east, west] = lab.clusters([Setup::api_server(); 3])?;
        prepare_hub(&hub)?;
        install_crds(&hub, DNS_ENDPOINT)?;
        let flags = "--dns-route-zone fleet.test --fleet-external-dns";
        let process = run_hub(lab, &hub, flags)?;
        let objects = |target: &str| {
            let route = "defaultBackend: {service: {name: web, port: {number: 80}}}, rules: [{host: shop.fleet.test}]";
            placed("ConfigMap", "shop", "", target)
                + &placed("Ingress", "shop", "", &format!("{target}, {route}"))
        };
        hub.apply(&objects("clusterSelector: {}"))?;
        for (member, name, address) in [(&east, "east", EAST), (&west, "west", WEST)] {
            join(&hub, member, name, "--kinds Ingress,ConfigMap")?;
            serve_ingress(member, address)?;
        }
        let leads_to = |in_east: &str, outside: &str| {
            shows(
                &east,
                "endpointslices -n xcc-dns",
                "..addresses[*]",
                in_east,
            )?;
            shows(&hub, "dnsendpoints", "..targets[*]", outside)
        };
        let both = format!("{EAST} {WEST}");
        leads_to(EAST, &both)?;

        let start = Instant::now();
        let said = fleet(&hub, "drain east")?;
        ensure!(said.contains("the hub cannot know"), "{said}");
        ensure!(start.elapsed() >= Duration::from_secs(7));
        leads_to(WEST, WEST)?;
        fleet(&hub, "undrain east")?;
        leads_to(EAST, &both)?;

        let draining = r".metadata.annotations.tombolo\.dev/draining";
        hub.apply(&objects("cluster: west"))?;
        shows(&east, "ingress shop", draining, "true")?;
        hub.apply(&objects("clusterSelector: {}"))?;
        shows(&east, "ingress shop", draining, "")?;
        leads_to(EAST, &both)?;

        let start = Instant::now();
        hub.apply(&objects("cluster: west"))?;
        shows(&east, "ingress shop", draining, "true")?;
        leads_to(WEST, WEST)?;
        drop(process);
        let _process = run_hub(lab, &hub, flags)?;
        is_gone(&east, "configmap shop")?;
        ensure!(start.elapsed() >= Duration::from_secs(7));
        is_gone(&east, "ingress shop")?;
        hub.kubectl("delete ingress.components shop --wait=false")?;
        is_gone(&hub, "dnsendpoints")
    });
}

fn fleet(cluster: &Cluster, args: &str) -> Result<String> {
    let kubeconfig = cluster.kubeconfig().display();
    printed(&format!("fleet {args} --kubeconfig {kubeconfig}"))
}

fn failure(result: Result<String>) -> Result<String> {
    Ok(result.err().context("it succeeded")?.to_string())
}

/// Waits for the reason of a condition of a FleetMember.
fn reports(hub: &Cluster, member: &str, condition: &str, reason: &str) -> Result<()> {
    let path = format!(r#".status.conditions[?(@.type=="{condition}")].reason"#);
    shows(hub, &format!("fleetmember {member}"), &path, reason)
}

fn install_gateway_crds(cluster: &Cluster) -> Result<()> {
    install_crds(cluster, &printed("crds --gateway")?)
}

fn install_crds(cluster: &Cluster, crds: &str) -> Result<()> {
    cluster.apply(crds)?;
    cluster
        .kubectl("wait --for condition=Established crd --all")
        .map(drop)
}

fn publish_peer(cluster: &Cluster, name: &str, authority: &str) -> Result<()> {
    cluster.apply(&format!(
        "apiVersion: tombolo.dev/v1alpha1\nkind: Peer\nmetadata: {{name: {name}, labels: {{tombolo.dev/self: 'true'}}}}\n\
         spec: {{addresses: ['{name}.test:15443'], caBundle: {authority}}}"
    ))
}

fn report_drained(cluster: &Cluster, name: &str) -> Result<()> {
    let generation = &cluster.get(&format!("peer {name}"))?["metadata"]["generation"];
    let drained = json!({ "type": "Drained", "status": "True", "observedGeneration": generation });
    let patch = json!({ "status": { "conditions": [drained] } });
    cluster
        .kubectl(&format!(
            "patch peer {name} --subresource status --type merge -p '{patch}'"
        ))
        .map(drop)
}

/// Gives the placed Ingress an address, and its backend an endpoint.
fn serve_ingress(member: &Cluster, address: &str) -> Result<()> {
    member.apply(
        "apiVersion: discovery.k8s.io/v1\nkind: EndpointSlice\n\
         metadata: {name: web, labels: {kubernetes.io/service-name: web}}\n\
         addressType: IPv4\nendpoints: [{addresses: [10.0.0.1]}]",
    )?;
    let patch = json!({ "status": { "loadBalancer": { "ingress": [{ "ip": address }] } } });
    eventually("the copy", || {
        member.kubectl(&format!(
            "patch ingress shop --subresource status --type merge -p '{patch}'"
        ))
    })
    .map(drop)
}
