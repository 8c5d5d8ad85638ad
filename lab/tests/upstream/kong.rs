//! Kong Ingress Controller's own translation cases, and its CRDs.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use tombolo_lab::{Authority, Lab, Setup, eventually, tombolo_binary};

use crate::support::kong::{FLAGS, Kong, items};
use crate::support::*;

#[test]
fn every_golden_case_gives_the_same_configuration_which_fits_the_schema() {
    tombolo_lab::run(|lab| {
        let secret = Authority::new("test")?
            .issue(&["example.com"])?
            .secret("default", "tls");
        let mut count = 0;
        for entry in std::fs::read_dir(crate::path("kong/golden"))? {
            let (folder, case) = entry.map(|entry| {
                (
                    entry.path(),
                    entry.file_name().to_string_lossy().into_owned(),
                )
            })?;
            let is_grpc = case == "grpcroute-example";
            let listener = if is_grpc {
                "protocol: HTTPS, tls: {certificateRefs: [{name: tls}]}"
            } else {
                "protocol: HTTP"
            };
            let spec = format!(
                "gatewayClassName: kong, listeners: [{{name: proxy, port: 80, {listener}}}]"
            );
            let setup = class("kong", "konghq.com/kic-gateway-controller")
                + &gateway_api("Gateway", "kong", &spec)
                + "---\n"
                + &secret;
            let files = format!(
                "{} {}",
                lab.write("setup.yaml", setup)?.display(),
                folder.join("in.yaml").display()
            );
            let mut runs = vec![("default_golden.yaml", "--kong-service-facades=false")];
            runs.extend(
                (case == "kong-service-facade").then_some(("feature-flag-on_golden.yaml", "")),
            );
            for (golden, flags) in runs {
                let mut ours = if case.starts_with("fallback-config") {
                    after_rejection(lab, &folder, &files, count)?
                } else {
                    render(&files, flags)?
                };
                validate(&ours)?;
                let mut expected = documents(&folder.join(golden))?.remove(0);
                if is_grpc {
                    // The golden file has no Gateway, and its backends do not resolve for want of
                    // defaults.
                    ours.as_object_mut()
                        .map(|config| config.remove("certificates"));
                    for service in expected["services"].as_array_mut().into_iter().flatten() {
                        service
                            .as_object_mut()
                            .map(|service| service.remove("plugins"));
                        service["port"] = 443.into();
                    }
                }
                if case == "ingress-v1-single-service-in-multiple-ingresses" {
                    // Both Ingresses have one host and path. Kong would choose either, so only the winner is sent.
                    let routes = expected["services"][0]["routes"].as_array_mut();
                    routes
                        .context("no routes")?
                        .retain(|it| it["name"] != "foo-namespace.foo-2.foo-svc.example.com.80");
                }
                depart(&mut expected);
                let ours = canonical(ours);
                let expected = canonical(expected);
                ensure!(
                    ours == expected,
                    "{case}/{golden}\n  ours: {ours}\ngolden: {expected}"
                );
                count += 1;
            }
        }
        ensure!(count == 16, "{count} cases ran");
        Ok(())
    });
}

#[test]
fn our_own_case_with_every_feature_fits_the_schema() -> Result<()> {
    validate(&render(
        concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../crates/translate/tests/kong-cases"
        ),
        "",
    )?)
}

#[test]
fn check_agrees_with_kongs_crd_on_policies_and_that_crd_takes_our_status() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::api_server())?;
        cluster.kubectl(&format!(
            "apply --server-side -f {}",
            crate::path("kong/crds").display()
        ))?;
        cluster.kubectl("wait --for condition=Established crd --all")?;
        let policy = |spec: &str| {
            format!(
                "{{apiVersion: configuration.konghq.com/v1beta1, kind: KongUpstreamPolicy, metadata: {{name: p}}, spec: {{{spec}}}}}\n"
            )
        };
        let inputs = [
            "",
            "hashOn: {input: none},",
            "hashOn: {header: a},",
            "hashOn: {cookie: a},",
            "hashOn: {cookie: a, cookiePath: /},",
            "hashOn: {header: a, queryArg: b},",
        ];
        let extras = [
            "",
            "hashOnFallback: {input: ip}",
            "stickySessions: {cookie: s}",
        ];
        let algorithms = ["round-robin", "consistent-hashing", "sticky-sessions"];
        let combined = algorithms.iter().flat_map(|a| {
            inputs
                .iter()
                .flat_map(move |i| extras.map(|e| format!("algorithm: {a}, {i} {e}")))
        });
        let others = [
            "slots: 9",
            "healthchecks: {passive: {healthy: {interval: 1}}}",
            "healthchecks: {active: {httpPath: a}}",
        ];
        for spec in combined.chain(others.map(str::to_owned)) {
            let served = cluster.kubectl(&format!(
                "create --dry-run=server -f {}",
                lab.write("p.yaml", policy(&spec))?.display()
            ));
            // Only the CRD's rules name a line of their own; Kong's further ones point at the
            // object.
            let report = check(&["-o", "json"], policy(&spec).as_bytes())?.1;
            ensure!(
                report.contains("\"field\": \"spec") == served.is_err(),
                "{spec}: {served:?}\n{report}"
            );
        }

        cluster.apply(&policy("algorithm: latency"))?;
        cluster.apply("{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {konghq.com/upstream-policy: p}}, spec: {ports: [{port: 80}]}}")?;
        let _tombolo = on_host(lab, &cluster, FLAGS)?;
        condition(
            &cluster,
            "kongupstreampolicy p",
            "/ancestors/0",
            "Accepted=True",
        )
        .map(drop)
    });
}

/// Makes the changes to a golden file by which we depart from Kong's controller on purpose.
fn depart(golden: &mut Value) {
    for service in golden
        .get_mut("services")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        for route in service["routes"].as_array_mut().into_iter().flatten() {
            // Kong's default differs between versions.
            if route["protocols"].is_null() {
                route["protocols"] = json!(["http", "https"]);
            }
            if route["protocols"] == json!(["grpc", "grpcs"]) {
                // Its listener is for HTTPS, and an exact method matches no longer name.
                route["protocols"] = json!(["grpcs"]);
                for path in route["paths"].as_array_mut().into_iter().flatten() {
                    *path = format!("{}$", path.as_str().unwrap_or_default().replace('.', r"\."))
                        .into();
                }
            }
        }
    }
}

fn render(files: &str, flags: &str) -> Result<Value> {
    let args = format!("render kong {FLAGS} {flags} {files}");
    let output = Command::new(tombolo_binary()?)
        .args(args.split_whitespace())
        .output()?;
    // Some cases hold an object that is refused, and the rest is still rendered.
    ensure!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// What Kong runs after it has rejected the first push, blaming the objects that are marked as
/// broken.
fn after_rejection(lab: &Lab, folder: &Path, files: &str, number: u16) -> Result<Value> {
    let address = format!("127.0.0.1:{}", 8000 + number);
    let kong = Kong::start(&address, None)?;
    for object in documents(&folder.join("in.yaml"))?
        .iter()
        .filter(|it| it["metadata"]["annotations"]["test.konghq.com/broken"] == "true")
    {
        let tags = [
            ("kind", &object["kind"]),
            ("name", &object["metadata"]["name"]),
            ("namespace", &object["metadata"]["namespace"]),
        ];
        kong.state().blamed.push(
            tags.iter()
                .filter_map(|(tag, value)| Some(format!("k8s-{tag}:{}", value.as_str()?)))
                .collect(),
        );
    }
    let tombolo = lab.tombolo(&format!(
        "run --roles gateway --admin-listen 127.0.0.1:0 {FLAGS} --kong-admin-url http://{address} --files {files}"
    ))?;
    tombolo.wait_for_log("pushed the configuration")?;
    ensure!(kong.state().answers == [400, 201]);
    eventually("the configuration", || kong.config())
}

fn documents(path: &Path) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    tombolo_manifest::documents(path, tombolo_manifest::open(path)?, |document| {
        all.push(document.value);
        Ok(())
    })?;
    Ok(all)
}

fn validate(config: &Value) -> Result<()> {
    let mut compiler = boon::Compiler::new();
    let mut schemas = boon::Schemas::new();
    compiler
        .add_resource(
            "urn:kong",
            serde_json::from_str(&crate::read("kong/schema/kong_json_schema.json")?)?,
        )
        .map_err(|e| anyhow!("{e}"))?;
    let schema = compiler
        .compile("urn:kong", &mut schemas)
        .map_err(|error| anyhow!("{error:#}"))?;
    ensure!(
        schemas.validate(&json!({ "servces": [] }), schema).is_err(),
        "the schema takes anything"
    );
    schemas
        .validate(config, schema)
        .map_err(|error| anyhow!("{error:#}"))
}

/// Without ids, tags and order.
fn canonical(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(key, _)| key != "id" && key != "tags")
            .map(|(key, value)| (key, canonical(value)))
            .collect(),
        Value::Array(_) => {
            let mut sorted: Vec<_> = items(&value).cloned().map(canonical).collect();
            sorted.sort_by_key(|item| {
                (
                    item["name"].to_string(),
                    item["service"].to_string(),
                    item["target"].to_string(),
                    item.to_string(),
                )
            });
            sorted.into()
        }
        other => other,
    }
}
