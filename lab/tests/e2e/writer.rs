//! What the writer must not delete.

use anyhow::{Result, ensure};
use tombolo_lab::{Cluster, Setup};

use crate::support::*;

const FLAGS: &str = "--roles controller --exposure services --admin-listen 127.0.0.1:0";

#[test]
fn a_gateways_service_stays_while_gateways_cannot_be_read_and_goes_once_they_can() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::gateway_api())?;
        let serve = |is_served: bool| {
            let change = |at| {
                format!(
                    r#"{{"op":"replace","path":"/spec/versions/{at}/served","value":{is_served}}}"#
                )
            };
            let patch = format!("--type json -p '[{},{}]'", change(0), change(1));
            cluster.kubectl(&format!(
                "patch crd gateways.gateway.networking.k8s.io {patch}"
            ))
        };
        cluster
            .apply(&(class("tombolo", "tombolo.dev/gateway") + &gateway("kept", "tombolo", 80)))?;
        cluster.apply(&(gateway("gone", "tombolo", 80) + &redirect("a", "kept", 301)))?;
        let first = on_host(lab, &cluster, &format!("{FLAGS} --lease-duration 3s"))?;
        becomes(true, || Ok(services(&cluster, "default")?.len() == 2))?;
        condition(&cluster, "httproute a", "/parents/0", "Accepted=True")?;
        let both = services(&cluster, "default")?;

        // The route's status goes with the Gateways, after the writer has dealt with their
        // Services.
        serve(false)?;
        becomes("", || {
            cluster.kubectl("get httproute a -o jsonpath={.status.parents[*].controllerName}")
        })?;
        ensure!(services(&cluster, "default")? == both);

        // No garbage collector runs here, and the next process never sees the Gateway.
        drop(first);
        serve(true)?;
        becomes(true, || Ok(cluster.kubectl("delete gateway gone").is_ok()))?;
        serve(false)?;
        becomes(true, || Ok(cluster.kubectl("get gateways").is_err()))?;
        let _second = on_host(lab, &cluster, FLAGS)?;
        cluster.apply(&class("later", "tombolo.dev/gateway"))?;
        condition(&cluster, "gatewayclass later", "", "Accepted=True")?;
        ensure!(services(&cluster, "default")? == both);
        serve(true)?;
        becomes(&both[1..], || services(&cluster, "default"))
    });
}

#[test]
fn two_installations_with_one_controller_name_leave_each_others_objects_alone() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::api_server())?;
        let mut running = Vec::new();
        for name in ["one", "two"] {
            cluster.kubectl(&format!("create namespace {name}"))?;
            cluster.kubectl(&format!(
                "create ingress {name} --class {name} --rule {name}.test/=web:80"
            ))?;
            running.push(on_host(
                lab,
                &cluster,
                &format!("{FLAGS} --namespace {name} --ingress-class {name}"),
            )?);
            becomes(1, || Ok(services(&cluster, name)?.len()))?;
        }
        let made = [services(&cluster, "one")?, services(&cluster, "two")?];
        // A repair shows that each has been through all that it saw before.
        for name in ["one", "two"] {
            cluster.kubectl(&format!(
                "delete endpointslice ingress-{name}-ipv4 -n {name}"
            ))?;
            becomes(true, || {
                Ok(cluster
                    .get(&format!("endpointslice ingress-{name}-ipv4 -n {name}"))
                    .is_ok())
            })?;
        }
        ensure!(made == [services(&cluster, "one")?, services(&cluster, "two")?]);
        let deletions = cluster.kubectl("get --raw /metrics")?;
        let is_deletion = |line: &str| {
            line.starts_with("apiserver_request_total")
                && line.contains(r#"verb="DELETE""#)
                && ["\"services\"", "\"configmaps\""]
                    .iter()
                    .any(|kind| line.contains(kind))
        };
        ensure!(!deletions.lines().any(is_deletion));
        Ok(())
    });
}

/// The name and UID of each Service that tombolo made.
fn services(cluster: &Cluster, namespace: &str) -> Result<Vec<String>> {
    let columns = "--no-headers -o custom-columns=NAME:.metadata.name,UID:.metadata.uid";
    let listed = cluster.kubectl(&format!(
        "get services -n {namespace} -l tombolo.dev/instance {columns}"
    ))?;
    Ok(listed.lines().map(str::to_owned).collect())
}
