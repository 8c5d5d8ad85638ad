//! The fleet beside a plain client, and failover between peers. They need clusters, so the lab's own program does the measuring.

use std::process::Command;

use anyhow::Result;
use tombolo_tools::{self as tools, target_dir};

use super::harness::Options;

pub fn run(options: &Options) -> Result<()> {
    // The plain client is optimised too, or it would flatter us.
    tools::run(crate::cargo("build").args(["--profile", "dist", "--package", "tombolo-lab"]))?;
    let mut command = Command::new(target_dir().join("dist/tombolo-lab"));
    command.args(["fleet-bench", "--rounds", &options.rounds.to_string()]);
    tools::run(command.env("TOMBOLO_LAB_BINARY", options.tombolo()?))
}

pub fn failover(options: &Options) -> Result<()> {
    let mut command = crate::lab_program("failover-bench")?;
    command.args(["--rounds", &options.rounds.to_string()]);
    tools::run(command.env("TOMBOLO_LAB_BINARY", options.tombolo()?))
}
