//! `tombolo fleet drain` and `tombolo fleet undrain`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::time::{sleep, timeout};
use tombolo_cluster::ClusterArgs;
use tombolo_fleet::drain::{Progress, Switch};
use tombolo_inspect::printable;

use super::{CALL_TIMEOUT, POLL_INTERVAL, label, subdomain};
use crate::flags::duration;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tombolo fleet drain east --context hub
  tombolo fleet drain east --context east      With no hub")]
pub struct DrainArgs {
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tombolo fleet undrain east --context hub
  tombolo fleet undrain east --context east    With no hub")]
pub struct UndrainArgs {
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
struct Target {
    /// A member of this hub, or this cluster's own name among its peers
    #[arg(value_parser = subdomain)]
    name: String,

    /// The member's namespace on the hub
    #[arg(long, env = "TOMBOLO_NAMESPACE", value_name = "NAME", default_value = "default", value_parser = label)]
    namespace: String,

    /// Fail if it takes longer than this; the change still stands. With 0s, do not wait
    #[arg(long, env = "TOMBOLO_TIMEOUT", value_name = "DURATION", value_parser = duration, default_value = "5m")]
    timeout: Duration,

    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn drain(DrainArgs { target }: &DrainArgs) -> Result<()> {
    let name = &target.name;
    let mut switch = target.set(true).await?;
    say(&format!("Draining {name}."))?;
    match target.wait(&mut switch).await? {
        None => Ok(()),
        Some(Progress::Idle) => say(&format!("{name} is drained: it is out of DNS, and idle.")),
        Some(Progress::OutOfAnswers) => say(&format!(
            "{name} is out of the hub's answers, and their TTL has passed.\n\
             It has no peers, so it still serves what arrives, and the hub cannot know whether anything does:\n\
             open connections, clients that ignore the TTL, and other DNS records may still lead there."
        )),
        Some(_) => bail!("the drain of {name} was ended while it was under way"),
    }
}

pub async fn undrain(UndrainArgs { target }: &UndrainArgs) -> Result<()> {
    let name = &target.name;
    let mut switch = target.set(false).await?;
    if let Some(member) = switch.held_by() {
        say(&format!(
            "A hub drained it through the FleetMember {}. If that hub still runs, undrain it there.",
            printable(member)
        ))?;
    }
    match target.wait(&mut switch).await? {
        None => say(&format!("Undraining {name}.")),
        Some(Progress::Serving) => say(&format!("{name} is no longer drained.")),
        Some(_) => bail!("{name} has been drained again"),
    }
}

impl Target {
    async fn set(&self, drain: bool) -> Result<Switch> {
        let cluster = self.cluster.connect().await?;
        let calls = async {
            let mut switch = Switch::find(&cluster, &self.namespace, &self.name).await?;
            switch.set(drain).await?;
            Ok(switch)
        };
        timeout(CALL_TIMEOUT, calls)
            .await
            .context("the API server did not answer")?
    }

    /// Prints each thing that is waited for, and returns the outcome unless asked not to wait.
    async fn wait(&self, switch: &mut Switch) -> Result<Option<Progress>> {
        if self.timeout.is_zero() {
            return Ok(None);
        }
        let mut cause = "The API server has not answered yet".to_owned();
        let polls = async {
            loop {
                let latest = match switch.progress().await {
                    Ok(Progress::Pending(message)) => message,
                    Ok(outcome) => return Ok(Some(outcome)),
                    Err(fault) if fault.leaves_doubt() => fault.message,
                    Err(fault) => return Err(fault.into()),
                };
                if latest != cause {
                    say(&format!("Waiting: {}", printable(&latest)))?;
                    cause = latest;
                }
                sleep(POLL_INTERVAL).await;
            }
        };
        match timeout(self.timeout, polls).await {
            Ok(outcome) => outcome,
            Err(_) => bail!(
                "gave up after {:?}, and the change still stands: {cause}",
                self.timeout
            ),
        }
    }
}

fn say(line: &str) -> Result<()> {
    Ok(crate::print(&format!("{line}\n"))?)
}
