//! Names across members: the hostname of a placed route, GatewayDNS and Multi-Cluster Services.

use anyhow::{Context, Result, ensure};
use tombolo_lab::fleet::{prepare_hub, printed};
use tombolo_lab::{Cluster, LoadBalancers, Setup, dig, dns_query};

use crate::support::fleet::{at_rest, has_written_nothing, is_gone, join, reason, run_hub, shows};
use crate::support::{answers, becomes, condition, gateway_api, in_pods, on_host, pod};

const NAME: &str = "shop.fleet.test";
const DNS: [&str; 2] = ["127.0.0.1:5301", "127.0.0.1:5302"];

#[test]
fn names_lead_to_the_members_that_work() {
    scenario(LoadBalancers::Addresses);
}

#[test]
fn names_work_with_load_balancers_that_have_only_hostnames() {
    scenario(LoadBalancers::Hostnames);
}

fn scenario(load_balancers: LoadBalancers) {
    tombolo_lab::run(|lab| {
        let member = Setup {
            load_balancers,
            ..Setup::full()
        };
        let [hub, east, west] = lab.clusters([Setup::api_server(), member, member])?;
        prepare_hub(&hub)?;
        let mut servers = Vec::new();
        for (at, (member, name)) in [(&east, "east"), (&west, "west")].into_iter().enumerate() {
            member.apply(&printed("crds --member")?)?;
            join(
                &hub,
                member,
                name,
                "--kinds Deployment,Service,HTTPRoute --multi-cluster-services",
            )?;
            in_pods(member)?;
            member.apply(include_str!("../../../../examples/fleet/member.yaml"))?;
            let flags = format!(
                "--roles dns --dns-route-zone fleet.test --dns-listen {} --admin-listen 127.0.0.1:0",
                DNS[at]
            );
            servers.push(on_host(lab, member, &flags)?);
        }
        let process = run_hub(lab, &hub, "--dns-route-zone fleet.test --fleet-grace 2s")?;
        hub.apply(include_str!("../../../../examples/fleet/shop.yaml"))?;
        let service = becomes(true, || {
            Ok(gateway_service(&east).is_ok() && gateway_service(&west).is_ok())
        })
        .and_then(|()| gateway_service(&east))?;
        let gateways = [
            east.load_balancer("default", &service)?,
            west.load_balancer("default", &gateway_service(&west)?)?,
        ];
        let leads_to = |from: usize, name: &str, to: usize| -> Result<()> {
            becomes(gateways[to].as_str(), || {
                Ok(dig(DNS[from], name, "A")?
                    .join(" ")
                    .trim_end_matches('.')
                    .to_owned())
            })?;
            let address = gateways[to]
                .trim_start_matches("lb-")
                .trim_end_matches(".elb.test")
                .replace('-', ".");
            answers(&format!("-H 'Host: {NAME}' http://{address}/"), 200).map(drop)
        };
        leads_to(0, NAME, 0)?;
        leads_to(1, NAME, 1)?;
        east.kubectl("scale deployment shop --replicas 0")?;
        leads_to(0, NAME, 1)?;
        ensure!(dns_query(DNS[0], NAME, "A")?.answers[0].ttl == 5);
        east.kubectl("scale deployment shop --replicas 1")?;
        leads_to(0, NAME, 0)?;

        let gateway_dns = "apiVersion: connectivity.tanzu.vmware.com/v1alpha1\nkind: GatewayDNS\nmetadata: {name: all}";
        hub.apply(&format!(
            "{gateway_dns}\nspec: {{service: default/{service}}}"
        ))?;
        let of_west = "any.gateway.west.default.clusters.xcc.test";
        leads_to(0, of_west, 1)?;
        reason(&hub, "gatewaydns all", "Published")?;
        if load_balancers == LoadBalancers::Hostnames {
            return Ok(());
        }
        imports(&east, &west, &gateways[0])?;

        at_rest("fleet_writes_total")?;
        drop(process);
        let process = run_hub(lab, &hub, "--dns-route-zone fleet.test --fleet-grace 2s")?;
        has_written_nothing()?;

        // A lost member leaves the fleet's name and the imports, but keeps its own name.
        east.kubectl("scale deployment shop --replicas 0")?;
        leads_to(0, NAME, 1)?;
        west.stop_api_server();
        becomes(2, || Ok(dig(DNS[0], NAME, "A")?.len()))?;
        becomes(0, || {
            Ok(dig(DNS[0], "pods.default.svc.clusterset.local", "A")?.len())
        })?;
        east.kubectl("scale deployment shop --replicas 1")?;
        drop(process);
        leads_to(0, of_west, 1)?;
        leads_to(1, NAME, 1)?;
        let process = run_hub(lab, &hub, "--dns-route-zone fleet.test --fleet-grace 2s")?;
        leads_to(0, NAME, 0)?;
        leads_to(0, of_west, 1)?;
        reason(&east, "serviceimport pods", "Ready")?;

        // What is deleted while the hub is down is still cleared away.
        drop(process);
        hub.kubectl("delete gatewaydns all")?;
        hub.kubectl("delete httproute.components shop --wait=false")?;
        let _process = run_hub(lab, &hub, "--dns-route-zone fleet.test")?;
        is_gone(&east, "endpointslices -n xcc-dns")
    });
}

fn gateway_service(member: &Cluster) -> Result<String> {
    let services = member.get("services -l gateway.networking.k8s.io/gateway-name=edge")?;
    Ok(services["items"][0]["metadata"]["name"]
        .as_str()
        .context("no Service")?
        .to_owned())
}

fn imports(east: &Cluster, west: &Cluster, east_gateway: &str) -> Result<()> {
    let export = |name: &str| {
        format!(
            "---\napiVersion: multicluster.x-k8s.io/v1beta1\nkind: ServiceExport\nmetadata: {{name: {name}}}\n"
        )
    };
    west.kubectl("expose deployment shop --name pods --cluster-ip None --port 3000")?;
    west.apply(&(export("shop") + &export("pods") + &export("absent")))?;
    condition(west, "serviceexport absent", "", "Valid=False/NoService")?;
    let west_pod = west.kubectl("get pods -l app=shop -o jsonpath={..metadata.name}")?;
    for (service, port) in [("shop", 80), ("pods", 3000)] {
        let name = format!("{service}.default.svc.clusterset.local");
        becomes(west_pod.trim(), || {
            pod(&format!(
                "http://{}:{port}/",
                dig(DNS[0], &name, "A")?.first().context("no address")?
            ))
        })?;
    }
    ensure!(
        dig(
            DNS[0],
            "_http._tcp.shop.default.svc.clusterset.local",
            "SRV"
        )?
        .concat()
        .ends_with(" 80 shop.default.svc.clusterset.local.")
    );
    let backend = "{group: multicluster.x-k8s.io, kind: ServiceImport, name: shop, port: 80}";
    east.apply(&gateway_api(
        "HTTPRoute",
        "far",
        &format!("parentRefs: [{{name: edge}}], hostnames: [far.test], rules: [{{backendRefs: [{backend}]}}]"),
    ))?;
    becomes(west_pod.trim(), || {
        pod(&format!("-H 'Host: far.test' http://{east_gateway}/"))
    })?;

    east.kubectl("expose deployment shop --name pods --port 81")?;
    east.apply(&export("pods"))?;
    condition(
        west,
        "serviceexport pods",
        "",
        "Conflict=True/PortConflict,TypeConflict",
    )?;
    shows(
        east,
        "serviceimport pods",
        ".status.clusters[*].cluster",
        "east west",
    )?;
    east.kubectl("delete serviceexport pods")?;
    west.kubectl("delete serviceexport shop")?;
    is_gone(east, "serviceimport shop")?;
    shows(
        east,
        "endpointslices -l multicluster.kubernetes.io/service-name",
        r"..labels.multicluster\.kubernetes\.io/service-name",
        "pods",
    )
}
