//! Upgrades the soak's hub and members under its load, one replica at a time.
//!
//! The world starts on `$TOMBOLO_LAB_BINARY`, with that program's CRDs and members' permissions.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tombolo_lab::compat::{QUIET, Stored};
use tombolo_lab::{Lab, eventually, tools};

use super::churn::Churn;
use super::settle::{self, CANARY};
use super::traffic::Traffic;
use super::world::{Site, World};

/// How long objects churn on each mixture of versions.
const CHURN: Duration = Duration::from_secs(8);
const RATE: u32 = 100;

#[derive(clap::Args)]
pub struct Args {
    /// The program to upgrade to
    to: PathBuf,
}

pub fn run(lab: &Lab, args: &Args) -> Result<()> {
    let result = upgrade(lab, &args.to);
    let logs = super::save_logs(lab, "upgrade")?;
    result.with_context(|| format!("the upgrade failed; all logs are in {}", logs.display()))
}

fn upgrade(lab: &Lab, program: &Path) -> Result<()> {
    let world = World::start(lab, false)?;
    settle::catch_up(&world).context("before the upgrade")?;
    let churn = Churn::start(&world, 1);
    let traffic = Traffic::start(&world, RATE);
    let crds = tools::output(Command::new(program).arg("crds"))?;
    world.hub.cluster.apply(&crds)?;

    // So each version leads beside the other, and each version's hub meets the other's members.
    let [east, west] = &world.members;
    for site in [east, &world.hub, west] {
        for (index, replica) in site.replicas.iter().enumerate() {
            sleep(CHURN);
            let _paused = churn.pause();
            let kept = replace(&world, site, index, program)
                .and_then(|kept| traffic.verdict().map(|_| kept))
                .with_context(|| format!("upgrading {}", replica.name))?;
            println!(
                "{} is upgraded and leads; none of {kept} objects was remade",
                replica.name
            );
        }
    }
    sleep(CHURN);
    let edits = churn.stop();
    settle::catch_up(&world).context("after the upgrade")?;
    println!("\n{edits} edits");
    println!("{}", traffic.verdict()?);
    println!("{}", world.ledger.verdict()?);
    Ok(())
}

/// Replaces a replica and makes it lead. Returns how many objects were compared.
fn replace(world: &World<'_>, site: &Site, index: usize, program: &Path) -> Result<usize> {
    settle::catch_up(world)?;
    let before = at_rest(world)?;
    let replica = &site.replicas[index];
    replica.terminate()?;
    replica.start_program(world.lab, program)?;
    replica.wait_until_ready()?;
    world.hand_leases_to(&[site], index)?;
    settle::catch_up(world)?;
    let after = at_rest(world)?;
    let remade = before.remade_in(&after);
    ensure!(remade.is_empty(), "{}", remade.join("\n"));
    Ok(before.0.len())
}

fn at_rest(world: &World<'_>) -> Result<Stored> {
    eventually("the clusters to come to rest", || {
        let stored = read(world)?;
        sleep(QUIET);
        ensure!(read(world)? == stored, "they are still changing");
        Ok(stored)
    })
}

/// The objects of all sites, but for the canaries, which each check edits.
fn read(world: &World<'_>) -> Result<Stored> {
    let mut all = Stored::default();
    for site in world.sites() {
        for (id, object) in Stored::read(&site.cluster)?.0 {
            if object["metadata"]["name"] != CANARY {
                all.0.insert(format!("{}: {id}", site.name), object);
            }
        }
    }
    Ok(all)
}
