//! What the tests of a running tombolo share.

#![allow(dead_code, reason = "each test binary uses a part")]

pub mod coredns;
pub mod dns_server;
pub mod fleet;

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tombolo_lab::{Cluster, Lab, Process, Response, Tool, curl, eventually, tools};

pub mod kong;

pub const SHOP: &str = include_str!("../../../examples/cluster/shop.yaml");
pub const LOCAL: &str = include_str!("../../../examples/local.yaml");

/// The backend that [`LOCAL`] leads to.
pub fn echo_backend(lab: &Lab) -> Result<Process> {
    lab.spawn("echo", &mut Command::new(tools::path(Tool::EchoBasic)?))
}

/// tombolo beside the cluster, as an administrator. It returns once the process is ready.
pub fn on_host(lab: &Lab, cluster: &Cluster, args: &str) -> Result<Process> {
    ready(lab.tombolo(&format!(
        "run --kubeconfig {} {args}",
        cluster.kubeconfig().display()
    ))?)
}

pub fn ready(process: Process) -> Result<Process> {
    process.wait_for_log("INFO ready")?;
    Ok(process)
}

/// Runs the program that its arguments name, with 400 MB of data and 40 CPU-seconds.
pub fn under_caps() -> Command {
    let mut shell = Command::new("sh");
    shell.args([
        "-c",
        r#"ulimit -d 400000 && ulimit -t 40 && exec "$@""#,
        "sh",
    ]);
    shell
}

/// The chart's controller and two proxies, with the classes named `tombolo`.
pub fn in_pods(cluster: &Cluster) -> Result<()> {
    cluster
        .install_chart("--set dns.enabled=false,controller.replicas=1")
        .map(drop)
}

pub fn roll_out(cluster: &Cluster, what: &str) -> Result<()> {
    cluster
        .kubectl(&format!("rollout status {what} --timeout=120s"))
        .map(drop)
}

/// A Deployment of `echo-basic` and its Service. Answers name their `pod`, which starts with
/// `name`.
pub fn backend(name: &str, port: u16) -> String {
    let start = SHOP
        .find("apiVersion: v1\nkind: Service")
        .expect("the example's Service");
    format!(
        "---\n{}",
        SHOP[start..]
            .replace("web", name)
            .replace("port: 80\n", &format!("port: {port}\n"))
    )
}

/// One object of a Gateway API kind. `spec` is the inside of a flow map.
pub fn gateway_api(kind: &str, name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: gateway.networking.k8s.io/v1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n"
    )
}

pub fn class(name: &str, controller: &str) -> String {
    gateway_api(
        "GatewayClass",
        name,
        &format!("controllerName: {controller}"),
    )
}

pub fn gateway(name: &str, class: &str, port: u16) -> String {
    gateway_api(
        "Gateway",
        name,
        &format!(
            "gatewayClassName: {class}, listeners: [{{name: http, protocol: HTTP, port: {port}}}]"
        ),
    )
}

/// A route that needs no backend: it redirects everything with this status.
pub fn redirect(name: &str, gateway: &str, status: u16) -> String {
    let rule = format!(
        "{{filters: [{{type: RequestRedirect, requestRedirect: {{scheme: https, statusCode: {status}}}}}]}}"
    );
    gateway_api(
        "HTTPRoute",
        name,
        &format!("parentRefs: [{{name: {gateway}}}], rules: [{rule}]"),
    )
}

/// An annotated slice in the namespace `xcc-dns`.
pub fn dns_slice(name: &str, hostname: &str, address_type: &str, addresses: &[String]) -> String {
    let endpoints: Vec<_> = addresses
        .iter()
        .map(|address| serde_json::json!({ "addresses": [address] }))
        .collect();
    format!(
        "---\napiVersion: discovery.k8s.io/v1\nkind: EndpointSlice\naddressType: {address_type}\nendpoints: {}\n\
         metadata: {{name: {name}, namespace: xcc-dns, annotations: {{connectivity.tanzu.vmware.com/dns-hostname: '{hostname}'}}}}\n",
        Value::from(endpoints)
    )
}

/// Waits until the conditions under a JSON pointer into the status have `Type=Status/Reason` at the
/// current generation.
pub fn condition(cluster: &Cluster, object: &str, within: &str, expected: &str) -> Result<Value> {
    eventually(&format!("{object} to have {expected}"), || {
        let found = cluster.get(object)?;
        let conditions = found
            .pointer(&format!("/status{within}/conditions"))
            .and_then(Value::as_array)
            .context("no conditions")?;
        let text = |condition: &Value| {
            format!(
                "{}={}/{}",
                condition["type"], condition["status"], condition["reason"]
            )
            .replace('"', "")
        };
        let matching = conditions.iter().find(|c| {
            text(c).starts_with(expected)
                && c["observedGeneration"] == found["metadata"]["generation"]
        });
        matching
            .cloned()
            .with_context(|| format!("it has {conditions:?}"))
    })
}

/// Waits until `curl` with these arguments gets this status.
pub fn answers(args: &str, status: u16) -> Result<Response> {
    eventually(&format!("{status} from {args}"), || {
        let response = curl(args)?;
        ensure!(response.status == status, "{response:?}");
        Ok(response)
    })
}

/// Waits until `get` gives `expected`.
pub fn becomes<T: PartialEq<U> + std::fmt::Debug, U: std::fmt::Debug>(
    expected: U,
    mut get: impl FnMut() -> Result<T>,
) -> Result<()> {
    eventually(&format!("{expected:?}"), || {
        let found = get()?;
        ensure!(found == expected, "found {found:?}");
        Ok(())
    })
}

/// The sorted reasons of the events about objects of this name.
pub fn events(cluster: &Cluster, name: &str) -> Result<Vec<String>> {
    let listed = cluster.kubectl(&format!(
        "get events -A --field-selector involvedObject.name={name} -o jsonpath={{..reason}}"
    ))?;
    let mut reasons: Vec<_> = listed.split_whitespace().map(str::to_owned).collect();
    reasons.sort();
    Ok(reasons)
}

/// The pod that answers.
pub fn pod(args: &str) -> Result<String> {
    Ok(curl(args)?.json()?["pod"]
        .as_str()
        .context("no pod")?
        .to_owned())
}

/// Installs Kong's kinds, as CRDs that take any content.
pub fn install_kong_crds(cluster: &Cluster) -> Result<()> {
    for (group, version, kind, plural) in [
        (
            "configuration.konghq.com",
            "v1beta1",
            "KongUpstreamPolicy",
            "kongupstreampolicies",
        ),
        (
            "incubator.ingress-controller.konghq.com",
            "v1alpha1",
            "KongServiceFacade",
            "kongservicefacades",
        ),
        (
            "configuration.konghq.com",
            "v1",
            "KongPlugin",
            "kongplugins",
        ),
        (
            "configuration.konghq.com",
            "v1",
            "KongClusterPlugin",
            "kongclusterplugins",
        ),
        (
            "configuration.konghq.com",
            "v1",
            "KongConsumer",
            "kongconsumers",
        ),
        (
            "configuration.konghq.com",
            "v1beta1",
            "TCPIngress",
            "tcpingresses",
        ),
    ] {
        let scope = if kind == "KongClusterPlugin" {
            "Cluster"
        } else {
            "Namespaced"
        };
        cluster.install_crd(&format!("{group}/{version}"), kind, plural, scope)?;
    }
    Ok(())
}

/// The exit status and standard output of `tombolo check -`.
pub fn check(args: &[&str], input: &[u8]) -> Result<(i32, String)> {
    let mut command = Command::new(tombolo_lab::tombolo_binary()?);
    let mut child = command
        .args(["check", "-"])
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    child.stdin.take().context("no input")?.write_all(input)?;
    let output = child.wait_with_output()?;
    Ok((
        output.status.code().context("killed")?,
        String::from_utf8(output.stdout)?,
    ))
}
