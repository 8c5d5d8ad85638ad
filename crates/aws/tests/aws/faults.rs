//! Crashes, and the ways in which AWS is not moto.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tombolo_lab::{eventually, eventually_within};

use crate::rig::*;

/// Every injected fault costs a backoff.
const PATIENCE: Duration = Duration::from_secs(180);
const FLAGS: &str = "--wait-for-dns=false --leader-elect=false --sync-period 300ms --feature-gates EventBridgeInstanceState=true";

/// Returns a spec with every kind of resource, in one zone, and what it should add to the account.
fn everything(kind: &str) -> (Value, Value) {
    let spec = json!({"bastion": {"enabled": true}, "network": {"vpc": {"availabilityZoneUsageLimit": 1}}, "controlPlaneLoadBalancer": {"loadBalancerType": kind}});
    let mut counts = json!({"Vpcs": 1, "Subnets": 2, "InternetGateways": 1, "Addresses": 1, "NatGateways": 1, "RouteTables": 3, "SecurityGroups": 5, "Reservations": 1, "QueueUrls": 1, "Rules": 1});
    for name in if kind == "nlb" {
        &["LoadBalancers", "TargetGroups"][..]
    } else {
        &["LoadBalancerDescriptions"]
    } {
        counts[name] = json!(1);
    }
    (spec, counts)
}

fn settle(before: &Account, counts: &Value) -> Result<()> {
    eventually("exactly the wanted resources", || {
        let found = added(before)?;
        ensure!(found == *counts, "{found}");
        Ok(())
    })
}

/// Kills the controller after each mutating call, before it hears the answer, until `is_done`.
/// Returns how often.
fn crash_until(rig: &Rig, is_done: impl Fn(&Value) -> bool) -> Result<usize> {
    for crashes in 0..200 {
        relay(json!({"crash": true, "held": 0}))?;
        let _controller = rig.start(FLAGS)?;
        let has_crashed = eventually("a mutating call", || {
            let is_held = relay(json!({}))?["held"] != 0;
            let object = rig.object("a")?;
            ensure!(
                is_held || is_done(&object),
                "{}",
                object["status"]["conditions"]
            );
            Ok(is_held)
        })?;
        if !has_crashed {
            return Ok(crashes);
        }
    }
    anyhow::bail!("the controller makes no progress")
}

fn survives_crashes(kind: &str) {
    run(|rig| {
        let before = account()?;
        let (spec, counts) = everything(kind);
        rig.create("a", spec)?;
        let in_create = crash_until(rig, |object| object["status"]["ready"] == true)?;
        assert_eq!(added(&before)?, counts);
        rig.delete("a")?;
        let in_delete = crash_until(rig, Value::is_null)?;
        println!("{in_create} crashes in create and {in_delete} in delete");
        assert_eq!(in_create + in_delete, writes()?);
        rig.gone("a", &before)
    });
}

#[test]
fn a_crash_after_every_mutating_call_with_a_classic_load_balancer() {
    survives_crashes("classic");
}

#[test]
fn a_crash_after_every_mutating_call_with_a_network_load_balancer() {
    survives_crashes("nlb");
}

#[test]
fn throttling_server_errors_short_pages_stale_reads_and_a_failed_nat_gateway() {
    run(|rig| {
        let before = account()?;
        let (spec, counts) = everything("nlb");
        relay(json!({"flaky": true, "page": 2, "stale": 2, "fail_nat": 1}))?;
        let _controller = rig.start(FLAGS)?;
        rig.create("a", spec)?;
        eventually_within(PATIENCE, "the cluster", || rig.ready("a"))?;
        settle(&before, &counts)?;
        ensure!(
            calls()?
                .iter()
                .filter(|call| *call == "ec2:CreateVpc")
                .count()
                > 1,
            "no duplicate was provoked"
        );
        // One failed and one replaced it. Client tokens have kept the retries from making more.
        assert_eq!(
            items(&aws("ec2/describe_nat_gateways", json!({}))?["NatGateways"]).len(),
            2
        );
        ensure!(
            rig.cluster
                .kubectl("get events -n a")?
                .contains("FailedNATGateway")
        );
        rig.delete("a")?;
        eventually_within(PATIENCE, "the deletion", || rig.gone("a", &before))
    });
}
