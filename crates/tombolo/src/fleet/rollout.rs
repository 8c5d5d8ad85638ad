//! `tombolo fleet rollout status`: follows a Placement until it is available or has failed.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::time::{sleep, timeout};
use tombolo_cluster::ClusterArgs;
use tombolo_fleet::rollout::{Phase, Report};

use super::{CALL_TIMEOUT, POLL_INTERVAL, label, subdomain};
use crate::flags::duration;
use crate::output::{Format, OutputFlag};
use crate::printable;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tombolo fleet rollout status shop --context hub
  tombolo fleet rollout status shop --timeout 0s -o json

Exit status: 0 it is available on every member, 1 it has failed or is not there yet.")]
pub struct RolloutArgs {
    /// The name of the Placement
    #[arg(value_parser = subdomain)]
    name: String,

    /// Its namespace on the hub
    #[arg(long, env = "TOMBOLO_NAMESPACE", value_name = "NAME", default_value = "default", value_parser = label)]
    namespace: String,

    /// Stop waiting after this long; the rollout goes on. With 0s, only show how it stands
    #[arg(long, env = "TOMBOLO_TIMEOUT", value_name = "DURATION", value_parser = duration, default_value = "1h")]
    timeout: Duration,

    #[command(flatten)]
    output: OutputFlag,

    #[command(flatten)]
    cluster: ClusterArgs,
}

/// How a Placement stands, in a sentence.
enum Verdict {
    Done(String),
    Failed(String),
    Pending(String),
}

pub async fn status(args: &RolloutArgs) -> Result<()> {
    let hub = args.cluster.connect().await?;
    let read = || {
        timeout(
            CALL_TIMEOUT,
            Report::read(&hub, &args.namespace, &args.name),
        )
    };
    let mut report = read().await.context("the API server did not answer")??;
    let follow = async |report: &mut Report| {
        let mut shown = String::new();
        while let Verdict::Pending(line) = verdict(report) {
            if line != shown && args.output.format == Format::Text {
                crate::print(&format!("{}\n", printable(&line)))?;
                shown = line;
            }
            sleep(POLL_INTERVAL).await;
            match read().await {
                Ok(Ok(latest)) => *report = latest,
                Ok(Err(fault)) if !fault.leaves_doubt() => bail!(fault),
                // The hub may be restarting.
                _ => {}
            }
        }
        Ok(())
    };
    if !args.timeout.is_zero() {
        timeout(args.timeout, follow(&mut report))
            .await
            .unwrap_or(Ok(()))?;
    }
    args.output.format.print(&report, || table(&report))?;
    match verdict(&report) {
        Verdict::Done(line) if args.output.format == Format::Text => {
            Ok(crate::print(&format!("{line}\n"))?)
        }
        Verdict::Done(_) => Ok(()),
        Verdict::Failed(why) => bail!(why),
        Verdict::Pending(line) => bail!("it is not finished. {line}"),
    }
}

fn verdict(report: &Report) -> Verdict {
    let rollout = &report.rollout;
    let failing = report.conditions.iter().find(|it| it.status != "True");
    match failing {
        _ if !report.is_current || report.conditions.is_empty() => Verdict::Pending(
            "Waiting for the hub's fleet role to take up the latest change".to_owned(),
        ),
        None => Verdict::Done(format!(
            "Revision {} is available on every member.",
            rollout.revision
        )),
        Some(it) if it.reason == "Invalid" => Verdict::Failed(it.message.clone()),
        Some(it) if rollout.phase.has_failed() => Verdict::Failed(format!(
            "{}. To try again, change the Placement or set its annotation tombolo.dev/retry",
            it.message
        )),
        Some(_) if rollout.phase == Phase::Waiting && rollout.unavailable_since.is_none() => {
            let (stage, stages) = (rollout.stage, rollout.stages);
            Verdict::Pending(format!(
                "Stage {stage} of {stages} is available, and has to stay so for its wait"
            ))
        }
        Some(_) => {
            // `Available` comes last, and has the faults of `Ready` too.
            let last = report.conditions.iter().rfind(|it| it.status != "True");
            Verdict::Pending(format!("Waiting: {}", last.map_or("", |it| &it.message)))
        }
    }
}

fn table(report: &Report) -> String {
    let yes_or_no = |holds: bool| if holds { "yes" } else { "no" }.to_owned();
    let mut rows = vec![
        [
            "MEMBER",
            "STAGE",
            "REVISION",
            "READY",
            "AVAILABLE",
            "PROBLEM",
        ]
        .map(str::to_owned),
    ];
    for member in &report.members {
        let problem = member
            .message
            .as_ref()
            .or(member.reason.as_ref())
            .or(member.note.as_ref());
        rows.push(
            [
                member.cluster.to_string(),
                member
                    .stage
                    .map_or("-".to_owned(), |stage| stage.to_string()),
                member.revision.as_deref().unwrap_or("-").to_owned(),
                yes_or_no(member.ready),
                yes_or_no(member.available),
                problem.cloned().unwrap_or_default(),
            ]
            .map(|cell| printable(&cell)),
        );
    }
    let widths: Vec<usize> = (0..rows[0].len())
        .map(|column| {
            rows.iter()
                .map(|row| row[column].len())
                .max()
                .unwrap_or_default()
                + 3
        })
        .collect();
    let line = |row: &[String; 6]| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}"));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
