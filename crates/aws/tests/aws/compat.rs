//! Today's build against the records of each release. `docs/upgrading.md` says what they promise.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tombolo_lab::compat::{self, Format, Stored};
use tombolo_lab::{Signal, curl, eventually};

use crate::rig::*;

const FLAGS: &str =
    "--wait-for-dns=false --sync-period 300ms --feature-gates EventBridgeInstanceState=true";
const NAMESPACES: [&str; 2] = ["own", "guest"];

#[test]
fn commands_flags_and_crd_fields() -> Result<()> {
    for format in Format::all()? {
        format.hold("aws-commands", &compat::commands("tombolo-aws", &binary())?)?;
        format.hold("aws-crds", &compat::crds(&output("crds")?)?)?;
    }
    Ok(())
}

#[test]
fn todays_build_carries_on_from_what_was_made() {
    run(|rig| {
        for format in Format::all()? {
            let before = account()?;
            if format.is_recording() {
                record(rig, &format)?;
            } else {
                replay(&format.read("aws-calls")?)?;
                Stored::restore(&format.read("aws-stored")?, &rig.cluster)?;
            }
            carry_on(rig, &format, &before)?;
        }
        Ok(())
    });
}

/// An account cannot be saved, so the record is the calls that made it.
fn record(rig: &Rig, format: &Format) -> Result<()> {
    relay(json!({"journal": []}))?;
    let network = make_users_network(aws_through_relay)?;
    let manifests = format.input("aws.yaml")?;
    rig.cluster
        .apply(&manifests.replace("$USERS_NETWORK", &network.to_string()))?;
    let controller = rig.start(FLAGS)?;
    for namespace in NAMESPACES {
        rig.ready(namespace)?;
    }
    controller.signal(Signal::SIGTERM)?;
    controller.wait()?;
    format.write("aws-calls", &relay(json!({}))?["journal"])?;
    relay(json!({"journal": null}))?;
    let mut stored = Stored::read(&rig.cluster)?;
    stored.0.retain(|id, _| !id.contains("tombolo-aws"));
    format.write("aws-stored", &stored.into_record())
}

fn carry_on(rig: &Rig, format: &Format, empty_account: &Account) -> Result<()> {
    for namespace in NAMESPACES {
        rig.ready(namespace)?;
    }
    let stored = Stored::read(&rig.cluster)?;
    let first_call = calls()?.len();
    let writes_before = writes()?;
    let controller = rig.start(FLAGS)?;
    let started = controller.wait_for_log("admin=")?;
    let (_, admin) = started.split_once("admin=").context("no address")?;
    let metrics = || anyhow::Ok(curl(&format!("http://{admin}/metrics"))?.body);
    eventually("three passes over each cluster", || {
        let text = metrics()?;
        let settled = text
            .lines()
            .find_map(|line| line.strip_prefix(r#"tombolo_aws_passes_total{outcome="settled"} "#));
        let has_settled = settled.unwrap_or("0").parse::<usize>()? >= 3 * NAMESPACES.len();
        ensure!(has_settled || writes()? > writes_before, "{text}");
        Ok(())
    })?;
    ensure!(
        writes()? == writes_before,
        "the account was changed: {:?}",
        &calls()?[first_call..]
    );
    let remade = stored.remade_in(&Stored::read(&rig.cluster)?);
    ensure!(remade.is_empty(), "{}", remade.join("\n"));

    // Deleting shows that the finalizer, the tags and the note of added tags are still known.
    for namespace in NAMESPACES {
        rig.delete(namespace)?;
    }
    eventually("the AWSClusters to go", || {
        for namespace in NAMESPACES {
            let object = rig.object(namespace)?;
            ensure!(object.is_null(), "{}", object["status"]["conditions"]);
        }
        Ok(())
    })?;
    let users_network = json!({"Vpcs": 1, "Subnets": 2, "InternetGateways": 1, "RouteTables": 2});
    let left = added(empty_account)?;
    ensure!(left == users_network, "the account still has {left}");
    ensure!(
        !json!(account()?).to_string().contains("/cluster"),
        "a tag is left"
    );
    format.hold("aws-metrics", &compat::metrics(&metrics()?)?)
}
