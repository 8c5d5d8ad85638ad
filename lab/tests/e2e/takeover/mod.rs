//! Taking over from ingress-nginx.

use std::process::Command;

use anyhow::{Context, Result};
use tombolo_lab::{Cluster, tombolo_binary};

mod page;
mod preflight;
mod settings;

const NGINX: &str = "nginx.ingress.kubernetes.io";

/// One that leads a host to the Service `web`. `metadata` and `more` are the insides of flow maps.
fn ingress(metadata: &str, host: &str, more: &str) -> String {
    let path = "{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}";
    format!(
        "---\napiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {{{metadata}}}\n\
         spec: {{rules: [{{host: {host}, http: {{paths: [{path}]}}}}], {more}}}\n"
    )
}

/// A Service with one port, 80, and a slice that leads it to port 3000 of the test's own network.
fn service(namespace: &str, name: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Service, metadata: {{name: {name}, namespace: {namespace}}}, spec: {{ports: [{{port: 80}}]}}}}\n\
         ---\n{{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, \
         metadata: {{name: {name}, namespace: {namespace}, labels: {{kubernetes.io/service-name: {name}}}}}, \
         ports: [{{port: 3000}}], endpoints: [{{addresses: [10.245.0.9]}}]}}\n"
    )
}

/// The exit status of a command that reads the cluster, and its standard output.
fn tombolo(cluster: &Cluster, args: &str) -> Result<(i32, String)> {
    let output = Command::new(tombolo_binary()?)
        .args(args.split_whitespace())
        .env("KUBECONFIG", cluster.kubeconfig())
        .output()?;
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    let status = output.status.code().context("killed")?;
    Ok((status, String::from_utf8(output.stdout)?))
}
