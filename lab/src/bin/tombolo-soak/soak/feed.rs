//! Faults that take a fed proxy's controller from it. Those of the API server cut both controllers off.

use anyhow::{Context, Result, ensure};
use tombolo_lab::{Signal, eventually};

use super::replica::Replica;
use super::world::{Site, World};

const SUBSCRIBERS: &str = "tombolo_feed_subscribers";

pub fn kill_feeder(world: &World<'_>, member: &Site) -> Result<String> {
    let [mortal, other] = &member.replicas;
    if feeder(member)?.name == other.name {
        freeze_feeder(member)?;
    }
    mortal.kill();
    wait_until_feeding(other)?;
    mortal.start(world.lab)?;
    mortal.wait_until_ready()?;
    Ok(format!("{} feeds in place of {}", other.name, mortal.name))
}

pub fn freeze_feeder(member: &Site) -> Result<String> {
    let frozen = feeder(member)?;
    let other = member
        .replicas
        .iter()
        .find(|it| it.name != frozen.name)
        .context("there is no other")?;
    frozen.down.set(true);
    frozen.signal(Signal::SIGSTOP)?;
    wait_until_feeding(other)?;
    frozen.signal(Signal::SIGCONT)?;
    frozen.wait_until_ready()?;
    Ok(format!("{} feeds in place of {}", other.name, frozen.name))
}

fn feeder(member: &Site) -> Result<&Replica> {
    eventually("one replica to feed", || {
        match member
            .replicas
            .each_ref()
            .map(|it| it.metric(SUBSCRIBERS).ok())
        {
            [Some(1), Some(0)] => Ok(&*member.replicas[0]),
            [Some(0), Some(1)] => Ok(&*member.replicas[1]),
            counts => anyhow::bail!("they have {counts:?} subscribers"),
        }
    })
}

fn wait_until_feeding(replica: &Replica) -> Result<()> {
    eventually(&format!("{} to feed", replica.name), || {
        ensure!(replica.metric(SUBSCRIBERS)? > 0);
        Ok(())
    })
}
