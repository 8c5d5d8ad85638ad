//! What tombolo reads of a case.

use std::fs;
use std::net::Ipv4Addr;

use anyhow::Result;
use serde_json::{Value, json};

use super::backends::{self, CLUSTER_IP, PORT, SERVICES};
use super::case::{Case, Entries, Host, Ingress};

pub const CONTROLLER: &str = "ingress-nginx/controller";
const NAMESPACE: &str = "shop";
/// It has the Services too.
const OTHER_NAMESPACE: &str = "blog";

/// All but the EndpointSlices.
pub fn of(case: &Case) -> Result<String> {
    let class = case.class.as_deref().unwrap_or("nginx");
    let mut objects = Vec::new();
    for namespace in [NAMESPACE, OTHER_NAMESPACE] {
        objects.extend(SERVICES.iter().map(|(name, _)| service(namespace, name)));
    }
    let controller = case.config_map.iter().map(|data| (CONTROLLER, data));
    let others = case.config_maps.iter().map(|(id, data)| (&id[..], data));
    for (id, data) in controller.chain(others) {
        objects.push(json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata(id), "data": data,
        }));
    }
    let site = [("tls.crt", "@site.crt"), ("tls.key", "@site.key")];
    let site = site.map(|(key, value)| (key.to_owned(), value.to_owned()));
    if case.hosts.iter().any(|it| it.tls) {
        objects.push(secret("site", &site.into())?);
    }
    for (id, entries) in &case.secrets {
        objects.push(secret(id, entries)?);
    }
    for host in &case.hosts {
        for (age, declared) in host.ingresses().iter().enumerate() {
            objects.push(ingress(class, host, age, declared));
        }
    }
    Ok(objects.iter().map(|it| format!("---\n{it}\n")).collect())
}

/// `is_ready` says which endpoints they list.
pub fn slices(is_ready: impl Fn(Ipv4Addr) -> bool) -> String {
    let mut text = String::new();
    for namespace in [NAMESPACE, OTHER_NAMESPACE] {
        for (name, _) in SERVICES {
            let endpoints: Vec<_> = backends::addresses(name)
                .into_iter()
                .filter(|it| is_ready(*it))
                .map(|it| json!({ "addresses": [it] }))
                .collect();
            let slice = json!({
                "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
                "metadata": {
                    "namespace": namespace, "name": name,
                    "labels": { "kubernetes.io/service-name": name },
                },
                "ports": [{ "port": PORT }], "endpoints": endpoints,
            });
            text += &format!("---\n{slice}\n");
        }
    }
    text
}

/// A Secret's value, with `@FILE` read.
pub fn secret_value(value: &str) -> Result<String> {
    Ok(match value.strip_prefix('@') {
        Some(file) => fs::read_to_string(file)?,
        None => value.to_owned(),
    })
}

fn metadata(id: &str) -> Value {
    let (namespace, name) = id.split_once('/').unwrap_or((NAMESPACE, id));
    json!({ "namespace": namespace, "name": name })
}

fn service(namespace: &str, name: &str) -> Value {
    let mut service = json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": { "namespace": namespace, "name": name },
        "spec": { "selector": { "app": name }, "ports": [{ "port": 80, "targetPort": PORT }] },
    });
    if (namespace, name) == (NAMESPACE, "web") {
        service["spec"]["clusterIP"] = json!(CLUSTER_IP);
    }
    service
}

fn secret(id: &str, entries: &Entries) -> Result<Value> {
    let mut data = Entries::new();
    for (key, value) in entries {
        data.insert(key.clone(), secret_value(value)?);
    }
    let kind = if id == "site" {
        "kubernetes.io/tls"
    } else {
        "Opaque"
    };
    Ok(json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": metadata(id), "type": kind, "stringData": data,
    }))
}

/// The first of `a.test` is named `a`, and the next `a-1`.
fn ingress(class: &str, host: &Host, age: usize, declared: &Ingress) -> Value {
    let label = host.host.trim_end_matches(".test").replace("*.", "any-");
    let name = match age {
        0 => label,
        _ => format!("{label}-{age}"),
    };
    let annotations: Entries = declared
        .annotations
        .iter()
        .map(|(key, value)| (format!("nginx.ingress.kubernetes.io/{key}"), value.clone()))
        .collect();
    let service = declared.service.as_deref().unwrap_or("web");
    let root = declared.paths.is_empty().then_some("/");
    let paths: Vec<_> = (declared.paths.iter().map(String::as_str))
        .chain(root)
        .map(|path| {
            let (kind, path) = path.split_once(' ').unwrap_or(("Prefix", path));
            let backend = json!({ "service": { "name": service, "port": { "number": 80 } } });
            json!({ "path": path, "pathType": kind, "backend": backend })
        })
        .collect();
    let mut ingress = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
        "metadata": {
            "namespace": declared.namespace.as_deref().unwrap_or(NAMESPACE),
            "name": name,
            "creationTimestamp": format!("2024-01-01T00:00:{age:02}Z"),
            "annotations": annotations,
        },
        "spec": {
            "ingressClassName": class,
            "rules": [{ "host": host.host, "http": { "paths": paths } }],
        },
    });
    if host.tls && age == 0 {
        ingress["spec"]["tls"] = json!([{ "hosts": [host.host], "secretName": "site" }]);
    }
    ingress
}
