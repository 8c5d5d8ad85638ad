//! Commands, CRDs, JSON outputs, the admin port and metrics.

use anyhow::{Result, ensure};
use tombolo_lab::compat::{self, Format};
use tombolo_lab::fleet::{prepare_hub, printed};
use tombolo_lab::{Lab, Setup, curl, eventually, tombolo_binary};

use super::script;
use crate::support::fleet::{join, reason};
use crate::support::kong::Kong;
use crate::support::{answers, install_kong_crds, on_host, ready};

const ADMIN: &str = "http://127.0.0.1:9900";
const KONG_ADMIN: &str = "http://127.0.0.1:9800";

#[test]
fn commands_and_flags() -> Result<()> {
    let today = compat::commands("tombolo", &tombolo_binary()?)?;
    for format in Format::all()? {
        format.hold("commands", &today)?;
    }
    Ok(())
}

#[test]
fn crd_fields() -> Result<()> {
    let today = compat::crds(&(printed("crds")? + &printed("crds --member")?))?;
    for format in Format::all()? {
        format.hold("crds", &today)?;
    }
    Ok(())
}

#[test]
fn outputs_for_files() -> Result<()> {
    for format in Format::all()? {
        format.hold("outputs", &script::run(&format, "outputs.txt", None)?)?;
    }
    Ok(())
}

#[test]
fn what_a_running_process_tells() {
    tombolo_lab::run(|lab| {
        let _kong = Kong::start("127.0.0.1:8001", None)?;
        for format in Format::all()? {
            hold_running_process(lab, &format)?;
        }
        Ok(())
    });
}

/// One cluster is the hub and its only member, and a second process drives Kong, so that every
/// metric has a series.
fn hold_running_process(lab: &Lab, format: &Format) -> Result<()> {
    let cluster = lab.cluster(Setup::api_server())?;
    install_kong_crds(&cluster)?;
    prepare_hub(&cluster)?;
    join(&cluster, &cluster, "east", "--kinds ConfigMap")?;
    cluster.apply(&format.input("running.yaml")?)?;
    let flags =
        "--roles gateway,dns,fleet --probe-listen 10.245.0.1:9901 --advertise-address 10.245.0.2";
    let _all = on_host(lab, &cluster, flags)?;
    let _pusher = ready(lab.tombolo(&format!(
        "run --files {} --roles controller --kong-admin-url http://127.0.0.1:8001 --admin-listen 127.0.0.1:9800",
        format.inputs().join("running.yaml").display()
    ))?)?;
    answers("http://127.0.0.1/healthz", 200)?;
    reason(&cluster, "configmap.components settings", "Placed")?;
    cluster
        .kubectl("wait ingress web --for jsonpath={.status.loadBalancer.ingress} --timeout 90s")?;
    eventually("a push to Kong", || {
        let text = curl(&format!("{KONG_ADMIN}/metrics"))?.body;
        ensure!(text.contains(r#"tombolo_kong_instances{state="current"} 1"#));
        Ok(())
    })?;

    format.hold_at_rest("metrics", || {
        let all = curl(&format!("{ADMIN}/metrics"))?.body;
        let pusher = curl(&format!("{KONG_ADMIN}/metrics"))?.body;
        compat::metrics(&(all + &pusher))
    })?;
    format.hold_at_rest("running", || {
        script::run(format, "running.txt", Some(&cluster))
    })
}
