//! The dashboard and the alert rules.

use std::collections::BTreeSet;

use anyhow::ensure;
use tombolo_lab::fleet::prepare_hub;
use tombolo_lab::{Setup, curl, eventually};

use crate::support::fleet::{join, placed};
use crate::support::kong::Kong;
use crate::support::*;

const ALERTS: &str = include_str!("../../../charts/tombolo/files/alerts.yaml");
const DASHBOARD: &str = include_str!("../../../charts/tombolo/files/dashboard.json");

/// A backend with a health check, which is tombolo's own probe port, and an Ingress that gives a
/// finding.
const OBJECTS: &str = "---
{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {konghq.com/upstream-policy: checked}}, spec: {ports: [{port: 80}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{name: '', port: 9901}]
endpoints: [{addresses: [10.245.0.1]}]
---
apiVersion: configuration.konghq.com/v1beta1
kind: KongUpstreamPolicy
metadata: {name: checked}
spec: {healthchecks: {active: {httpPath: /healthz, healthy: {interval: 1, successes: 1}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, annotations: {nginx.ingress.kubernetes.io/no-such-thing: x}}
spec: {ingressClassName: tombolo, defaultBackend: {service: {name: web, port: {number: 80}}}}
";

#[test]
fn every_metric_that_they_name_is_exported() {
    tombolo_lab::run(|lab| {
        serde_json::from_str::<serde_json::Value>(DASHBOARD)?;
        let words = [ALERTS, DASHBOARD]
            .map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
        let named: BTreeSet<_> = words
            .into_iter()
            .flatten()
            .filter(|word| word.starts_with("tombolo_"))
            .collect();
        ensure!(named.len() > 15, "{named:?}");

        let cluster = lab.cluster(Setup::api_server())?;
        let _kong = Kong::start("127.0.0.1:8001", None)?;
        install_kong_crds(&cluster)?;
        prepare_hub(&cluster)?;
        join(&cluster, &cluster, "east", "--kinds ConfigMap")?;
        cluster
            .apply(&(OBJECTS.to_owned() + &placed("ConfigMap", "settings", "", "cluster: east")))?;
        let _all = on_host(
            lab,
            &cluster,
            "--roles gateway,dns,fleet --probe-listen 10.245.0.1:9901",
        )?;
        let file = lab.write("objects.yaml", OBJECTS)?;
        let flags = "--roles controller --kong-admin-url http://127.0.0.1:8001 --admin-listen 127.0.0.1:9800";
        let _pusher = ready(lab.tombolo(&format!("run --files {} {flags}", file.display()))?)?;
        let _fed = lab.tombolo(
            "run --roles proxy --feed https://127.0.0.1:9902 --admin-listen 127.0.0.1:9700",
        )?;
        answers("http://127.0.0.1/healthz", 200)?;

        eventually("every metric", || {
            let text = curl("http://127.0.0.1:9900/metrics")?.body
                + &curl("http://127.0.0.1:9800/metrics")?.body
                + &curl("http://127.0.0.1:9700/metrics")?.body;
            let exported: BTreeSet<_> = text
                .lines()
                .filter_map(|line| line.split(['{', ' ']).next())
                .collect();
            ensure!(
                named.is_subset(&exported),
                "missing: {:?}",
                named.difference(&exported).collect::<Vec<_>>()
            );
            Ok(())
        })
    });
}
