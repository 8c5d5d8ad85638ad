//! A hub and its members, each with no more permissions than the docs give it.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tombolo_lab::fleet::printed;
use tombolo_lab::{Cluster, Lab, Process, curl, eventually, tombolo_binary};

/// Also removes the Lease of an earlier process, to save waiting for it to run out.
pub fn hub_command(hub: &Cluster, flags: &str) -> Result<Command> {
    hub.kubectl("delete lease tombolo-fleet -n tombolo-system --ignore-not-found")?;
    let mut command = Command::new(tombolo_binary()?);
    command.args(
        "run --roles fleet --admin-listen 127.0.0.1:9800"
            .split(' ')
            .chain(flags.split_whitespace()),
    );
    command
        .arg("--kubeconfig")
        .arg(hub.kubeconfig_for("tombolo-system", "tombolo-fleet")?);
    Ok(command)
}

pub fn run_hub(lab: &Lab, hub: &Cluster, flags: &str) -> Result<Process> {
    lab.spawn("hub", &mut hub_command(hub, flags)?)
}

/// Makes a cluster a member of the namespace `default`. An API server alone issues no token, so
/// this fills the Secret.
pub fn join(hub: &Cluster, member: &Cluster, name: &str, flags: &str) -> Result<()> {
    member.apply(&printed(&format!("fleet join {name} {flags}"))?)?;
    let token = member.kubectl("create token tombolo-fleet -n kube-system")?;
    let authority =
        member.kubectl("config view --raw -o jsonpath={..certificate-authority-data}")?;
    let patch = serde_json::json!({ "stringData": { "token": token.trim() }, "data": { "ca.crt": authority } });
    member.kubectl(&format!(
        "patch secret tombolo-fleet -n kube-system -p '{patch}'"
    ))?;
    let server = member.api_address();
    let kubeconfig = member.kubeconfig().display();
    hub.apply(&printed(&format!(
        "fleet join {name} --print hub --server https://{server} --kubeconfig {kubeconfig}"
    ))?)
}

/// A hub object whose copy has the same name. `spec` is the inside of a flow map.
pub fn placed(kind: &str, name: &str, metadata: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: components.eks.amazonaws.com/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}, {metadata}}}\n\
         spec: {{name: {name}, namespace: default, {spec}}}\n"
    )
}

/// Waits until a JSONPath of what `kubectl get` finds gives `expected`. What is not found gives
/// nothing.
pub fn shows(cluster: &Cluster, what: &str, path: &str, expected: &str) -> Result<()> {
    eventually(&format!("{what} to show {expected:?} at {path}"), || {
        let found = cluster.kubectl(&format!(
            "get {what} --ignore-not-found -o 'jsonpath={{{path}}}'"
        ))?;
        ensure!(found.trim() == expected, "found {found:?}");
        Ok(())
    })
    .with_context(|| match cluster.get(what) {
        Ok(object) => format!("in {object}"),
        Err(error) => format!("{error:#}"),
    })
}

/// Waits for the reason of the condition `Ready`.
pub fn reason(cluster: &Cluster, what: &str, expected: &str) -> Result<()> {
    shows(
        cluster,
        what,
        r#".status.conditions[?(@.type=="Ready")].reason"#,
        expected,
    )
}

pub fn is_gone(cluster: &Cluster, what: &str) -> Result<()> {
    shows(cluster, what, "..metadata.name", "")
}

/// Waits until the hub's samples of a metric stand still, and returns them.
pub fn at_rest(metric: &str) -> Result<Vec<String>> {
    eventually("the hub to rest", || {
        let before = samples(metric)?;
        std::thread::sleep(Duration::from_secs(1));
        ensure!(samples(metric)? == before);
        Ok(before)
    })
}

/// Waits until a new leader has planned all copies, and fails if it wrote anything.
pub fn has_written_nothing() -> Result<()> {
    eventually("the new leader to plan", || {
        let plans = at_rest("fleet_reconciles_total")?;
        ensure!(plans.iter().any(|it| it.contains("Copies")), "{plans:?}");
        Ok(())
    })?;
    let writes = samples("fleet_writes_total")?;
    ensure!(writes.is_empty(), "{writes:?}");
    Ok(())
}

fn samples(metric: &str) -> Result<Vec<String>> {
    let all = curl("http://127.0.0.1:9800/metrics")?.body;
    let start = format!("tombolo_{metric}{{");
    let mut found: Vec<_> = all
        .lines()
        .filter(|it| it.starts_with(&start))
        .map(str::to_owned)
        .collect();
    found.sort();
    Ok(found)
}
