//! Spans, over both of OTLP's protocols.

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use std::process::Command;
use tombolo_lab::{Lab, Process, Signal, Tool, curl, eventually, tools};

use crate::clusters::{self, DEAD};

const HTTP: &str = "--otlp-endpoint http://127.0.0.1:4318";
const GRPC: &str = "--otlp-endpoint http://127.0.0.1:4317 --otlp-protocol grpc";
const TRACE: &str = "0af7651916cd43dd8448eb211c80319d";
const CLIENTS_SPAN: &str = "00000000000000a1";

const INGRESSES: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: nginx}
data: {otlp-collector-host: 127.0.0.1, otel-service-name: edge, otel-sampler: AlwaysOn}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: traced
  annotations:
    nginx.ingress.kubernetes.io/enable-opentelemetry: 'true'
    nginx.ingress.kubernetes.io/opentelemetry-operation-name: $request_method $ingress_name $uri
    nginx.ingress.kubernetes.io/opentelemetry-trust-incoming-span: 'false'
spec:
  ingressClassName: nginx
  rules: [{host: traced.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: cart, port: {number: 80}}}}]}}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: quiet}
spec:
  ingressClassName: nginx
  rules: [{host: quiet.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: cart, port: {number: 80}}}}]}}]
";

#[test]
fn one_trace_covers_the_guards_each_try_and_the_hop_to_another_cluster() {
    tools::path(Tool::OtlpReceiver).unwrap();
    tombolo_lab::run(|lab| {
        let collector = collector(lab)?;
        let logged = format!("{HTTP} --access-log-format 'line $otel_trace_id $http_x_staff'");
        let processes = clusters::start(lab, [&logged, GRPC, HTTP])?;
        clusters::set_endpoints(lab, "east", "shop", &[DEAD])?;
        // Once east has given its endpoint up, it tries it only now and then.
        let mut number = 0;
        let (trace, echoed) = eventually("a try here, and then a hop", || {
            number += 1;
            let trace = format!("{number:032x}");
            let response = curl(&format!(
                "http://127.0.0.1:8080/admin?token=hidden -H 'Host: shop.test' -H 'X-Staff: sesame' \
                 -H 'traceparent: 00-{trace}-{CLIENTS_SPAN}-01'"
            ))?;
            let metrics = curl("http://127.0.0.1:9900/metrics")?.body;
            ensure!(metrics.contains("route_retries_total{"));
            Ok((trace, response.json()?))
        })?;

        let all = eventually("six spans", || {
            let mut all = spans(&collector)?;
            all.retain(|it| it["traceId"] == trace);
            ensure!(all.len() == 6, "{all:#?}");
            Ok(all)
        })?;
        let find = |cluster: &str, name: &str, parent: &Value| {
            let is_it = |it: &&Value| {
                it["k8s.cluster.name"] == cluster
                    && it["name"] == name
                    && it["parentSpanId"] == *parent
            };
            let found = all.iter().find(is_it);
            found.with_context(|| format!("{cluster} has no {name:?} within {parent}: {all:#?}"))
        };
        let east = find("east", "GET /admin", &CLIENTS_SPAN.into())?;
        find("east", "guards", &east["spanId"])?;
        let failed = find("east", "try Service default/shop:80", &east["spanId"])?;
        let hop = find("east", "hop to west", &east["spanId"])?;
        let west = find("west", "GET", &hop["spanId"])?;
        let served = find("west", "try Service default/shop:80", &west["spanId"])?;

        ensure!(failed["error.type"] == "connect_failed" && failed["status"]["code"] == 2);
        ensure!(east["http.response.status_code"] == "200" && east["kind"] == 2);
        ensure!(east["tombolo.route"] == "HTTPRoute default/shop");
        ensure!(west["tombolo.from_peer"] == "east");
        let span = served["spanId"].as_str().context("no id")?;
        ensure!(echoed["headers"]["Traceparent"][0] == format!("00-{trace}-{span}-01"));
        let nanos = |span: &Value, key: &str| span[key].as_str()?.parse::<u64>().ok();
        ensure!(nanos(east, "startTimeUnixNano") < nanos(hop, "startTimeUnixNano"));
        ensure!(nanos(hop, "startTimeUnixNano") < nanos(hop, "endTimeUnixNano"));
        ensure!(!collector.logs().contains("hidden") && !collector.logs().contains("sesame"));
        processes[0].wait_for_log(&format!("line {trace} REDACTED"))?;
        Ok(())
    });
}

#[test]
fn an_ingress_is_traced_as_its_annotations_say_and_the_last_spans_leave_at_shutdown() {
    tools::path(Tool::OtlpReceiver).unwrap();
    tombolo_lab::run(|lab| {
        let collector = collector(lab)?;
        lab.write("east/ingresses.yaml", INGRESSES)?;
        let flags = format!("{GRPC} --ingress-class nginx --nginx-configmap default/nginx");
        let processes = clusters::start(lab, [&flags, "", ""])?;
        let parent = format!("00-{TRACE}-{CLIENTS_SPAN}-01");
        let passed_on = |host: &str| -> Result<Value> {
            let request =
                format!("http://127.0.0.1/a -H 'Host: {host}' -H 'traceparent: {parent}'");
            Ok(curl(&request)?.json()?["headers"]["Traceparent"][0].take())
        };
        ensure!(passed_on("quiet.test")? == parent);
        ensure!(passed_on("traced.test")? != parent);
        processes[0].signal(Signal::SIGTERM)?;
        processes[0].wait_for_log("stopped")?;

        collector.wait_for_log("GET traced /a")?;
        let all = spans(&collector)?;
        let own = all.iter().find(|it| it["name"] == "GET traced /a");
        ensure!(
            own.is_some_and(|it| it["service.name"] == "edge"),
            "{all:#?}"
        );
        ensure!(all.iter().all(|it| it["traceId"] != TRACE), "{all:#?}");
        ensure!(!processes[0].logs().contains("IgnoredKey"));
        Ok(())
    });
}

fn collector(lab: &Lab) -> Result<Process> {
    let mut command = Command::new(tools::path(Tool::OtlpReceiver)?);
    let process = lab.spawn("collector", &mut command)?;
    process.wait_for_log("receiving")?;
    Ok(process)
}

/// Each with its attributes and those of its resource among its fields.
fn spans(collector: &Process) -> Result<Vec<Value>> {
    let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut all = Vec::new();
    for line in collector
        .logs()
        .lines()
        .filter(|it| it.contains("resourceSpans"))
    {
        for batch in items(&serde_json::from_str::<Value>(line)?["resourceSpans"]) {
            for span in items(&batch["scopeSpans"][0]["spans"]) {
                let mut fields: Map<_, _> = span.as_object().cloned().context("no span")?;
                let attributes = fields.remove("attributes").unwrap_or_default();
                for it in [items(&batch["resource"]["attributes"]), items(&attributes)].concat() {
                    let key = it["key"].as_str().context("no key")?;
                    let value = it["value"].as_object().and_then(|it| it.values().next());
                    fields.insert(key.to_owned(), value.context("no value")?.clone());
                }
                all.push(fields.into());
            }
        }
    }
    Ok(all)
}
