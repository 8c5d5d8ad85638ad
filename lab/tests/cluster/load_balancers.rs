//! The chart behind clouds' load balancers, none of which can run here.

use std::collections::VecDeque;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tombolo_lab::compat::documents;
use tombolo_lab::{Cluster, Setup, curl, tools};

use crate::support::kong::items;
use crate::support::*;

const LAG: Duration = Duration::from_secs(30);

#[test]
fn an_upgrade_fails_no_request_behind_a_load_balancer_that_lags() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::full())?;
        let helm = |args: &str| {
            cluster.helm(&format!(
                "{args} tombolo charts/tombolo -n tombolo-system --wait"
            ))
        };
        helm("install --create-namespace --set dns.enabled=false,pods.replicas=1")?;
        cluster.apply(SHOP)?;
        let address = cluster.load_balancer("default", "tombolo-shop")?;
        answers(
            &format!("-H 'Host: shop.xcc.test' http://{address}:8080/"),
            200,
        )?;

        let old = ready_targets(&cluster)?;
        let mut seen = VecDeque::from([(Instant::now(), old.clone())]);
        thread::scope(|scope| {
            let upgrade = scope.spawn(|| helm("upgrade --reuse-values --set image.tag=next"));
            loop {
                seen.push_back((Instant::now(), ready_targets(&cluster)?));
                while seen.get(1).is_some_and(|(at, _)| at.elapsed() > LAG) {
                    seen.pop_front();
                }
                let (_, targets) = &seen[0];
                ensure!(!targets.is_empty(), "the load balancer has no target");
                for target in targets {
                    let response = curl(&format!("-H 'Host: shop.xcc.test' http://{target}/"))?;
                    ensure!(response.status == 200, "{target}: {response:?}");
                }
                if !targets.iter().any(|it| old.contains(it)) {
                    return upgrade.join().expect("helm does not panic").map(drop);
                }
                thread::sleep(Duration::from_millis(200));
            }
        })
    });
}

fn ready_targets(cluster: &Cluster) -> Result<Vec<String>> {
    let slice = cluster.get("endpointslice tombolo-shop-ipv4")?;
    let port = &slice["ports"][0]["port"];
    let ready = items(&slice["endpoints"]).filter(|it| it["conditions"]["ready"] == true);
    ready
        .map(|it| {
            Ok(format!(
                "{}:{port}",
                it["addresses"][0].as_str().context("no address")?
            ))
        })
        .collect()
}

#[test]
fn each_platforms_values_reach_the_service() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::node())?;
        for platform in ["eks", "gke", "aks", "metallb", "openshift"] {
            let file = tools::repository().join(format!("examples/values/{platform}.yaml"));
            let values = documents(&std::fs::read_to_string(&file)?)?.remove(0);
            cluster.install_chart(&format!(
                "-f {} --set dns.enabled=false,pods.replicas=1",
                file.display()
            ))?;
            let wanted = &values["service"];
            let policy = wanted["externalTrafficPolicy"]
                .as_str()
                .unwrap_or("Cluster");
            let annotations = wanted["annotations"]
                .as_object()
                .cloned()
                .unwrap_or_default();
            becomes((annotations, json!(policy)), || {
                let service = cluster.get("service ingress-tombolo -n tombolo-system")?;
                let mut annotations = service["metadata"]["annotations"]
                    .as_object()
                    .cloned()
                    .unwrap_or_default();
                annotations.retain(|key, _| !key.starts_with("tombolo.dev/"));
                Ok((
                    annotations,
                    service["spec"]["externalTrafficPolicy"].clone(),
                ))
            })?;
        }
        let proxy = cluster.get("deployment tombolo-proxy -n tombolo-system")?;
        ensure!(proxy["spec"]["template"]["spec"]["securityContext"]["runAsUser"] == Value::Null);
        let account = "system:serviceaccount:tombolo-system:tombolo-controller";
        cluster
            .kubectl(&format!(
                "auth can-i create endpointslices --subresource restricted --as {account}"
            ))
            .map(drop)
    });
}
