//! Translation, from manifests to the Model and statuses.

use std::path::Path;

use serde_json::Value;
use tombolo_api::{Change, Object};
use tombolo_model::Model;
use tombolo_translate::{Config, Translator};

mod certificates;
mod exposure;
mod golden;
mod guards;
mod incremental;
mod kong;
mod kong_agrees;
mod kong_router;
mod peers;
mod properties;
mod signals;
mod takeover;
mod tenants;

fn objects(manifests: &str) -> Vec<Object> {
    let mut objects = Vec::new();
    tombolo_manifest::objects(Path::new("test"), manifests.as_bytes(), |object, _| {
        objects.push(object)
    })
    .unwrap();
    objects
}

/// The defaults for files, with a route zone and the classes of two other controllers.
fn config() -> Config {
    let mut config = Config::default();
    config.dns.route_zones.push("apps.test".into());
    config.ingress_classes.push("nginx".into());
    config
        .controller_names
        .push("konghq.com/kic-gateway-controller".into());
    config
}

fn translate(config: Config, manifests: &str) -> Translator {
    let mut translator = Translator::new(config);
    apply(&mut translator, manifests);
    translator
}

/// Returns how many units ran.
fn apply(translator: &mut Translator, manifests: &str) -> usize {
    for object in objects(manifests) {
        translator.apply(Change::Put(object));
    }
    translator.settle().units_run
}

/// Every condition and finding, one a line. A condition that is no fault is shown without its
/// message.
fn report(translator: &Translator) -> String {
    let mut lines = Vec::new();
    for (id, status) in translator.statuses() {
        let conditions = status.conditions();
        lines.push(id.to_string());
        let merged = tombolo_api::status::merge(id.kind, Some(status), &Value::Null, &[], None);
        for (field, value) in merged.as_object().unwrap() {
            match field.as_str() {
                "addresses" | "loadBalancer" => lines.push(format!("  {field}: {value}")),
                "attachedListenerSets" if value != 0 => lines.push(format!("  {field}: {value}")),
                "listeners" => lines.extend(value.as_array().unwrap().iter().map(|listener| {
                    format!(
                        "  listener {}: {} attached",
                        listener["name"].as_str().unwrap(),
                        listener["attachedRoutes"]
                    )
                })),
                _ => {}
            }
        }
        for group in conditions.chunk_by(|a, b| a.0 == b.0) {
            let scope = group[0]
                .0
                .as_ref()
                .map(|scope| format!("{scope}: "))
                .unwrap_or_default();
            let fine = group
                .iter()
                .filter(|(_, c)| !c.is_fault() && c.reason != "NoConflicts")
                .map(|(_, c)| c.reason);
            lines.push(
                format!("  {scope}{}", fine.collect::<Vec<_>>().join(", "))
                    .trim_end()
                    .to_owned(),
            );
            let faults = group.iter().filter(|(_, condition)| condition.is_fault());
            lines.extend(
                faults.map(|(_, c)| {
                    format!("    {}={} {}: {}", c.kind, c.status, c.reason, c.message)
                }),
            );
        }
    }
    lines.extend(translator.findings().map(|f| {
        format!(
            "{:?} {} on {}: {}",
            f.severity,
            f.reason,
            f.object,
            f.text()
        )
    }));
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}

#[track_caller]
fn assert_survives_a_round_trip(model: &Model) {
    let text = serde_json::to_string(model).unwrap();
    assert_eq!(serde_json::from_str::<Model>(&text).unwrap(), *model);
}

#[track_caller]
fn assert_reports(translator: &Translator, text: &str) {
    let report = report(translator);
    assert!(report.contains(text), "no {text:?} in:\n{report}");
}

const CLASS: &str = "
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: tombolo}
spec: {controllerName: tombolo.dev/gateway}
---
";

/// One document of a Gateway API kind. `metadata` and `spec` are the insides of flow maps.
fn manifest(kind: &str, metadata: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: gateway.networking.k8s.io/v1\nkind: {kind}\nmetadata: {{{metadata}}}\nspec: {{{spec}}}\n"
    )
}

fn secret(name: &str, certificate: &str, key: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, type: kubernetes.io/tls, \
         stringData: {{tls.crt: {certificate:?}, tls.key: {key:?}, ca.crt: {certificate:?}}}}}\n"
    )
}

/// A new certificate and its key, in PEM form.
fn key_pair() -> (String, String) {
    let pair = rcgen::generate_simple_self_signed(["example.com".to_owned()]).unwrap();
    (pair.cert.pem(), pair.signing_key.serialize_pem())
}

fn kong_config(model: &Model) -> Value {
    serde_json::from_str(&tombolo_kong::render(model, &Default::default()).config).unwrap()
}
