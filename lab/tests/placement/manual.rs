//! The first section of `docs/fleet.md`, run as it is written.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tombolo_lab::{Cluster, Load, Process, eventually, tools};

use crate::shell::{Fleet, has};
use crate::support::answers;
use crate::support::fleet::{run_hub, shows};

const HOST: &str = "shop.fleet.test";

fn block(at: usize) -> Result<String> {
    let page = std::fs::read_to_string(tools::repository().join("docs/fleet.md"))?;
    let block = page.split("```sh\n").nth(at + 1).context("no such block")?;
    Ok(block.split("```").next().unwrap_or_default().to_owned())
}

fn address(member: &Cluster) -> Result<String> {
    member.kubectl("get gateway shop -n shop -o jsonpath={.status.addresses[0].value}")
}

pub fn serves_from_three_members(fleet: &Fleet<'_>) -> Result<()> {
    fleet.run(&(block(0)? + "echo $! > hub.pid"))?;
    let shown = fleet.run(&format!("export TOMBOLO_TIMEOUT=2m\n{}", block(1)?))?;
    has(
        &shown,
        &["Stage 1 of 2 is available", "is available on every member"],
    )?;
    for (member, pods) in fleet.members.iter().zip(["1", "1", "2"]) {
        let (address, trusted) = (address(member)?, fleet.home.join("tls.crt"));
        let request = format!(
            "--cacert {} --resolve {HOST}:443:{address} https://{HOST}/",
            trusted.display()
        );
        let response = answers(&request, 200)?;
        let pod = response.json()?["pod"]
            .as_str()
            .context("no pod")?
            .to_owned();
        member.get(&format!("pod {pod} -n shop"))?;
        shows(
            member,
            "deployment shop -n shop",
            ".status.availableReplicas",
            pods,
        )?;
        shows(member, "discount spring -n shop", ".spec.percent", "10")?;
        shows(
            member,
            "endpointslices -n xcc-dns",
            "..addresses[0]",
            &address,
        )?;
        member.get("fleetservice shop -n shop")?;
    }
    let key = fleet.hub.get("secret shop.shop.shop-tls")?["data"]["tls.key"].to_string();
    let stored = fleet.hub.get("placements,placementrevisions")?.to_string();
    ensure!(key.len() > 100 && !stored.contains(&key[40..80]));
    has(
        &fleet.run("tombolo fleet diff shop")?,
        &["east: no change", "north: no change"],
    )
}

/// The leader dies while the image is on trial. Returns the next, which has the chart's permissions.
pub fn undoes_a_bad_image(fleet: &Fleet<'_>) -> Result<Process> {
    let [east, west, north] = &fleet.members;
    fleet
        .hub
        .apply(include_str!("../../../examples/fleet/hub-rbac.yaml"))?;
    let versions = |member: &Cluster| {
        member.kubectl(
            "get deployment,replicaset,pod -n shop -o jsonpath={..metadata.resourceVersion}",
        )
    };
    let pods = || east.kubectl("get pods -n shop -o jsonpath={..metadata.uid}");
    let before = (versions(west)?, versions(north)?, pods()?);
    let mut loads = Vec::new();
    for member in &fleet.members {
        loads.push(Load::start_brief(
            &format!("{}:80", address(member)?),
            HOST,
        )?);
    }

    // Only the deadline is shortened. The commands that fail on purpose do not end the script.
    fleet.run("sed 's/deadline: 2m/deadline: 12s/' examples/fleet/placement.yaml > short.yaml")?;
    let script = format!("set +e; export TOMBOLO_TIMEOUT=1m\n{}", block(2)?);
    let script = script.replace("examples/fleet/placement.yaml", "short.yaml");
    let has_ended = AtomicBool::new(false);
    let (shown, hub) = std::thread::scope(|scope| {
        let shown = scope.spawn(|| {
            let shown = fleet.run_to(1, &script);
            has_ended.store(true, Ordering::Relaxed);
            shown
        });
        let hub = (|| {
            shows(
                east,
                "deployment shop -n shop",
                "..image",
                "registry.k8s.io/gateway-api/no-such-image:v2",
            )?;
            std::thread::sleep(Duration::from_secs(2));
            ensure!(
                !has_ended.load(Ordering::Relaxed),
                "it ended before its deadline"
            );
            let pid = std::fs::read_to_string(fleet.home.join("hub.pid"))?;
            tools::output(
                std::process::Command::new("bash").args(["-c", &format!("kill -9 {pid}")]),
            )?;
            run_hub(fleet.lab, &fleet.hub, "--dns-route-zone fleet.test")
        })();
        (shown.join().unwrap(), hub)
    });
    let hub = hub?;
    has(
        &shown?,
        &[
            "# west: Deployment shop/shop would change",
            "image: registry.k8s.io/gateway-api/no-such-image:v2",
            "stage 1 was not available within 12s, and has gone back",
        ],
    )?;
    shows(
        east,
        "deployment shop -n shop",
        "..image",
        "registry.k8s.io/gateway-api/echo-basic:v1.5.1",
    )?;
    eventually("east to have only its old pod", || {
        ensure!(pods()? == before.2);
        Ok(())
    })?;
    shows(
        &fleet.hub,
        "placement shop",
        ".status.rollout.phase} {.status.availableMembers",
        "RolledBack 3/3",
    )?;
    for load in loads {
        println!("{} requests, none failed", load.finish()?);
    }
    ensure!(
        (versions(west)?, versions(north)?) == (before.0, before.1),
        "a later stage was touched"
    );

    fleet.run(
        "cp examples/fleet/app/shop.yaml shop/
         tombolo fleet place shop -f shop --base short.yaml | kubectl apply --server-side -f -
         tombolo fleet rollout status shop --timeout 1m",
    )?;
    Ok(hub)
}
