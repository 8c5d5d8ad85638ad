//! The chart's dashboard and alerts.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tombolo_lab::fleet::prepare_hub;
use tombolo_lab::{Cluster, Lab, Process, Setup, Tool, curl, eventually, tools};

use crate::clusters::{self, ALIVE, DEAD};
use crate::support::fleet::{join, placed};
use crate::support::kong::Kong;
use crate::support::*;

const ALERTS: &str = include_str!("../../../charts/tombolo/files/alerts.yaml");
const DASHBOARD: &str = include_str!("../../../charts/tombolo/files/dashboard.json");

/// A backend with a health check, and an Ingress that gives a finding.
const OBJECTS: &str = "---
{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {konghq.com/upstream-policy: checked}}, spec: {ports: [{port: 80}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{name: '', port: 3000}]
endpoints: [{addresses: [10.245.0.1]}]
---
apiVersion: configuration.konghq.com/v1beta1
kind: KongUpstreamPolicy
metadata: {name: checked}
spec: {healthchecks: {active: {httpPath: /health, healthy: {interval: 1, successes: 1}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, annotations: {nginx.ingress.kubernetes.io/no-such-thing: x}}
spec: {ingressClassName: tombolo, defaultBackend: {service: {name: web, port: {number: 80}}}}
";

/// The admin ports of east, of west, and of [`other_roles`].
const TARGETS: [&str; 5] = [
    "127.0.0.1:9900",
    "127.0.0.2:9900",
    "127.0.0.1:9600",
    "127.0.0.1:9700",
    "127.0.0.1:9800",
];

#[test]
fn each_alert_fires_in_a_case_of_its_own() -> Result<()> {
    let promtool = |args: [&str; 3]| {
        let mut command = Command::new(tools::path(Tool::Promtool)?);
        tools::output(command.current_dir(tools::repository()).args(args))
    };
    promtool(["check", "rules", "charts/tombolo/files/alerts.yaml"])?;
    promtool(["test", "rules", "lab/tests/signals/alerts.yaml"])?;
    let alerts: Vec<_> = ALERTS
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- alert: "))
        .collect();
    ensure!(alerts.len() > 20, "{alerts:?}");
    for alert in alerts {
        let case = format!("alertname=\"{alert}\"");
        ensure!(
            include_str!("alerts.yaml").contains(&case),
            "{alert} has no case"
        );
    }
    Ok(())
}

#[test]
fn every_query_of_the_dashboard_and_every_metric_of_the_alerts_has_data() {
    tombolo_lab::run(|lab| {
        let flags = "--otlp-endpoint http://127.0.0.1:4318";
        let _clusters = clusters::start(lab, [flags; 3])?;
        clusters::set_endpoints(lab, "east", "shop", &[])?;
        clusters::set_endpoints(lab, "east", "cart", &[ALIVE, DEAD])?;
        clusters::set_endpoints(lab, "west", "cart", &[])?;
        let expiry = clusters::set_certificate(lab, 5)?;
        let _kong = Kong::start("127.0.0.1:8001", None)?;
        let cluster = lab.cluster(Setup::api_server())?;
        let _others = other_roles(lab, &cluster)?;
        let _prometheus = prometheus(lab)?;

        let mut waiting = dashboard_queries()?;
        let words = ALERTS.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let metrics = words.filter(|word| word.starts_with("tombolo_"));
        waiting.extend(metrics.map(str::to_owned));
        waiting.extend([
            format!("sum(up) == {}", TARGETS.len()),
            format!(r#"tombolo_certificate_expiry_timestamp_seconds{{secret="default/shop-tls"}} == {expiry}"#),
            r#"tombolo_route_requests_total{route="peers",upstream="Service default/shop:80"}"#.into(),
            r#"rate(nginx_ingress_controller_requests{ingress="web",status="200"}[1m]) > 0"#.into(),
            "histogram_quantile(0.5, rate(nginx_ingress_controller_response_duration_seconds_bucket[1m]))".into(),
        ]);
        eventually("data for every query", || {
            for request in [
                "http://127.0.0.1:8080/ -H 'Host: shop.test' -d body",
                "http://127.0.0.1:8080/admin -H 'Host: shop.test'",
                "http://127.0.0.1:8080/ -H 'Host: cart.test'",
                "http://127.0.0.2:8080/ -H 'Host: cart.test'",
                "http://127.0.0.1/",
            ] {
                curl(request)?;
            }
            waiting.retain(|query| !has_data(query).unwrap_or(false));
            ensure!(waiting.is_empty(), "these have none: {waiting:#?}");
            Ok(())
        })
    });
}

/// A gateway, DNS server and hub on a cluster; a proxy on the feed; and a controller of Kong.
fn other_roles(lab: &Lab, cluster: &Cluster) -> Result<[Process; 3]> {
    install_kong_crds(cluster)?;
    prepare_hub(cluster)?;
    join(cluster, cluster, "east", "--kinds ConfigMap")?;
    cluster.apply(&(OBJECTS.to_owned() + &placed("ConfigMap", "settings", "", "cluster: east")))?;
    let file = lab.write("objects.yaml", OBJECTS)?;
    let kong = "--roles controller --kong-admin-url http://127.0.0.1:8001";
    let file = file.display();
    Ok([
        on_host(
            lab,
            cluster,
            "--roles gateway,dns,fleet --nginx-metrics --admin-listen 127.0.0.1:9600",
        )?,
        lab.tombolo(
            "run --roles proxy --feed https://127.0.0.1:9902 --admin-listen 127.0.0.1:9700",
        )?,
        ready(lab.tombolo(&format!(
            "run --files {file} {kong} --admin-listen 127.0.0.1:9800"
        ))?)?,
    ])
}

fn prometheus(lab: &Lab) -> Result<Process> {
    let config = json!({
        "global": { "scrape_interval": "1s" },
        "scrape_configs": [{ "job_name": "tombolo", "static_configs": [{ "targets": TARGETS }] }],
    });
    lab.write("prometheus.yml", config.to_string())?;
    let mut command = Command::new(tools::path(Tool::Prometheus)?);
    command.current_dir(lab.dir());
    lab.spawn(
        "prometheus",
        command.args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=series",
            "--web.listen-address=127.0.0.1:9090",
        ]),
    )
}

/// With the variables as Grafana would fill them in at first.
fn dashboard_queries() -> Result<BTreeSet<String>> {
    let dashboard: Value = serde_json::from_str(DASHBOARD)?;
    let panels = dashboard["panels"].as_array().context("no panels")?;
    let targets = panels.iter().filter_map(|it| it["targets"].as_array());
    let queries: BTreeSet<_> = targets
        .flatten()
        .filter_map(|it| it["expr"].as_str())
        .map(|it| it.replace("$__rate_interval", "1m").replace("$route", ".*"))
        .collect();
    ensure!(queries.len() > 30, "{queries:?}");
    Ok(queries)
}

/// A quantile of nothing is NaN, which Grafana does not draw.
fn has_data(query: &str) -> Result<bool> {
    let query = shlex::try_quote(query)?;
    let url = "http://127.0.0.1:9090/api/v1/query";
    let answer = curl(&format!("{url} --data-urlencode query={query}"))?.json()?;
    let series = answer["data"]["result"].as_array().context("no result")?;
    Ok(series.iter().any(|it| it["value"][1] != "NaN"))
}
