//! A hub gets 10 or 100 members, and then objects for all of them.
//!
//! The members are one API server, which the hub cannot know: it connects to, watches and remembers
//! each apart.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tombolo_lab::fleet::prepare_hub;
use tombolo_lab::{Cluster, Lab, Setup, eventually_within};

use super::gateway::Gateway;
use super::record;
use super::traffic::PATIENCE;

const FLEETS: [usize; 2] = [10, 100];
/// In each of two batches.
const OBJECTS: usize = 50;
const DATA_BYTES: usize = 1_000;
/// The time between two probes of a member.
const PAUSE: Duration = Duration::from_secs(3);
const PLACEMENTS: &str = "placements.tombolo.dev";
const PLACED: &str = "configmaps.components.eks.amazonaws.com";

pub fn run(lab: &Lab, rounds: u32) -> Result<()> {
    let [hub, member] = lab.clusters([Setup::api_server(); 2])?;
    prepare_hub(&hub)?;
    let kubeconfig = std::fs::read_to_string(member.kubeconfig())?;
    for _ in 0..rounds {
        for members in FLEETS {
            measure(lab, &hub, &kubeconfig, members)?;
        }
    }
    Ok(())
}

fn measure(lab: &Lab, hub: &Cluster, kubeconfig: &str, members: usize) -> Result<()> {
    let record =
        |part: &str, unit: &str, value: f64| record(&format!("{part}-{members}"), unit, value);
    let fleet = Gateway::tombolo(
        lab,
        &format!("--roles fleet --kubeconfig {}", hub.kubeconfig().display()),
    )?;
    // The probes never stop, so the process cannot be seen to settle.
    let after_a_pause = || {
        std::thread::sleep(PAUSE);
        anyhow::Ok((fleet.cpu_seconds()?, fleet.megabytes()?[0]))
    };
    // With one of each in place, the code that they need is resident already.
    join(hub, kubeconfig, 1)?;
    place(hub, 1)?;
    let (_, empty) = after_a_pause()?;

    join(hub, kubeconfig, members)?;
    place(hub, 1)?;
    let (before, joined) = after_a_pause()?;
    let (after, _) = after_a_pause()?;
    record(
        "member",
        "kb",
        (joined - empty) * 1e3 / (members - 1) as f64,
    );
    record(
        "member",
        "cpu-us",
        (after - before) * 1e6 / PAUSE.as_secs_f64() / members as f64,
    );

    // The first batch pays for the connections that writes use, so only the second is counted.
    place(hub, OBJECTS)?;
    let (before, first) = after_a_pause()?;
    place(hub, 2 * OBJECTS)?;
    let (after, second) = after_a_pause()?;
    let copies = (members * OBJECTS) as f64;
    record("copy", "kb", (second - first) * 1e3 / copies);
    record("copy", "cpu-us", (after - before) * 1e6 / copies);
    record("hub", "mb", second);

    place_together(hub)?;
    let (last, _) = after_a_pause()?;
    record("listed", "cpu-us", (last - after) * 1e6 / copies);

    hub.kubectl(&format!("delete {PLACED},{PLACEMENTS} --all"))?;
    drop(fleet);
    hub.kubectl("delete secrets,fleetmembers,leases --all --wait=false")
        .map(drop)
}

fn join(hub: &Cluster, kubeconfig: &str, count: usize) -> Result<()> {
    let secret = |n| {
        let metadata =
            json!({ "name": format!("member-{n}"), "labels": { "tombolo.dev/member": "true" } });
        json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": { "value": kubeconfig } })
    };
    apply_and_wait(hub, (0..count).map(secret), "fleetmembers", count)
}

fn place(hub: &Cluster, count: usize) -> Result<()> {
    let object = |n| {
        let name = format!("settings-{n}");
        let data = json!({ "key": "x".repeat(DATA_BYTES) });
        json!({
            "apiVersion": "components.eks.amazonaws.com/v1alpha1", "kind": "ConfigMap", "metadata": { "name": name },
            "spec": { "clusterSelector": {}, "namespace": "default", "name": name, "data": data },
        })
    };
    apply_and_wait(hub, (0..count).map(object), PLACED, count)
}

/// As many objects as a batch, in one Placement.
fn place_together(hub: &Cluster) -> Result<()> {
    let manifest = |n| {
        let data = json!({ "key": "x".repeat(DATA_BYTES) });
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": format!("listed-{n}") }, "data": data })
    };
    let placement = json!({
        "apiVersion": "tombolo.dev/v1alpha1", "kind": "Placement", "metadata": { "name": "listed" },
        "spec": { "clusterSelector": {}, "manifests": Vec::from_iter((0..OBJECTS).map(manifest)) },
    });
    apply_and_wait(hub, [placement].into_iter(), PLACEMENTS, 1)
}

/// Waits until `count` objects of `resource` are ready.
fn apply_and_wait(
    hub: &Cluster,
    items: impl Iterator<Item = Value>,
    resource: &str,
    count: usize,
) -> Result<()> {
    hub.apply(
        &json!({ "apiVersion": "v1", "kind": "List", "items": items.collect::<Value>() })
            .to_string(),
    )?;
    eventually_within(PATIENCE, resource, || {
        let states = hub.kubectl(&format!(
            r#"get {resource} -o 'jsonpath={{.items[*].status.conditions[?(@.type=="Ready")].status}}'"#
        ))?;
        ensure!(states.matches("True").count() == count, "Ready is {states}");
        Ok(())
    })
}
