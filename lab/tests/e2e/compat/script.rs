//! Runs an input that lists calls of `tombolo`, `curl` and `dig`, one a line.

use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tombolo_lab::compat::{self, Format, Interface};
use tombolo_lab::{Cluster, curl, dig, tombolo_binary};

/// Describes the outcome of each line. `tombolo` runs among the inputs, and on `cluster`.
pub fn run(format: &Format, input: &str, cluster: Option<&Cluster>) -> Result<Interface> {
    let mut interface = Interface::default();
    for line in format.input(input)?.lines() {
        if line.starts_with('#') {
            continue;
        }
        let (program, args) = line.split_once(' ').context("no arguments")?;
        let mut outcome = match program {
            "tombolo" => command(format, args, cluster)?,
            "curl" => request(args)?,
            "dig" => {
                let (server, name) = args.split_once(' ').context("no name")?;
                json!(dig(server, name, "A")?.join(" "))
            }
            _ => bail!("{input} calls {program}"),
        };
        compat::mask_prose(&mut outcome);
        interface.add(program, args, outcome);
    }
    Ok(interface)
}

fn command(format: &Format, args: &str, cluster: Option<&Cluster>) -> Result<Value> {
    let mut command = Command::new(tombolo_binary()?);
    command
        .env_clear()
        .current_dir(format.inputs())
        .args(shlex::split(args).context("a quote is left open")?);
    if let Some(cluster) = cluster {
        command.env("KUBECONFIG", cluster.kubeconfig());
    }
    let output = command.output()?;
    let text = str::from_utf8(&output.stdout)?;
    let mut outcome = json!({ "exit": output.status.code() });
    match serde_json::from_str(text) {
        Ok(value) => outcome["json"] = value,
        Err(_) => outcome["yaml"] = compat::documents(text)?.into(),
    }
    Ok(outcome)
}

/// Of pages, metrics and refusals, only the status and the type count.
fn request(args: &str) -> Result<Value> {
    let response = curl(args)?;
    let content_type = response.header("content-type").unwrap_or_default();
    let mut outcome = json!({ "status": response.status, "type": content_type });
    if content_type.starts_with("application/json") {
        outcome["body"] = response.json()?;
    } else if content_type.starts_with("text/plain") && response.status == 200 {
        outcome["body"] = response.body.lines().collect();
    }
    Ok(outcome)
}
