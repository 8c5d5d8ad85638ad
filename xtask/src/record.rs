//! Runs the `compat::` tests on the programs of a commit, so that they write their records.

use std::process::Command;

use anyhow::{Result, ensure};
use tombolo_tools::{self as tools, repository};

use crate::release::Release;
use crate::workspace;

#[derive(clap::Args)]
pub struct Args {
    /// The number of the format. Its inputs must be in compat/format-NUMBER/inputs
    format: u32,
    /// The commit to record
    commit: String,
    /// Run only the tests whose names contain this
    #[arg(long, default_value = "compat::")]
    only: String,
}

pub fn run(args: &Args) -> Result<()> {
    let folder = repository().join(format!("compat/format-{}", args.format));
    ensure!(
        folder.join("inputs").is_dir(),
        "{} has no inputs; start from a copy of the last format's",
        folder.display()
    );
    let release = Release::unpack(&args.commit)?;
    let record = |tests: &mut Command| {
        tests
            .env("TOMBOLO_LAB_RECORD", &folder)
            .env("TOMBOLO_LAB_SOURCE", release.source());
        tools::run(tests.arg(&args.only))
    };
    record(
        workspace("test")
            .args(["--test", "e2e"])
            .env("TOMBOLO_LAB_BINARY", release.tombolo()?),
    )
}
