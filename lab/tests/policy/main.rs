//! Traffic policy among real peers: an OpenID provider, oauth2-proxy, Chromium and Valkey.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tombolo_lab::{Lab, Process, Tool, tools};

#[path = "../support/mod.rs"]
mod support;

mod login;
mod shared_limits;

use support::*;

/// One of several that serve the same manifests on port 8080, each at 127.0.0.`number`.
fn replica(lab: &Lab, number: u8, files: &Path, flags: &str) -> Result<Process> {
    let address = format!("127.0.0.{number}");
    ready(lab.tombolo(&format!(
        "run --roles gateway --files {} --bind-address {address} --admin-listen {address}:9900 --drain-timeout 1s {flags}",
        files.display()
    ))?)
}

fn valkey(lab: &Lab) -> Result<Process> {
    let mut command = Command::new(tools::path(Tool::Valkey)?);
    command.current_dir(lab.dir()).args([
        "--bind",
        "127.0.0.1",
        "--save",
        "",
        "--requirepass",
        "sesame",
    ]);
    let process = lab.spawn("valkey", &mut command)?;
    process.wait_for_log("Ready to accept")?;
    Ok(process)
}
