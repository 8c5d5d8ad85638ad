//! Runs the `compat::` tests on the programs of a commit, so that they write their records.

use std::process::Command;

use anyhow::{Result, ensure};
use tombolo_tools::{self as tools, repository};

use crate::release::Release;
use crate::{BINARY, cargo, workspace};

#[derive(clap::Args)]
pub struct Args {
    /// The number of the format. Its inputs must be in compat/format-NUMBER/inputs
    format: u32,
    /// The commit to record
    commit: String,
    /// Record only this program
    #[arg(long)]
    program: Option<Program>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Program {
    Tombolo,
    TomboloAws,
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
        tools::run(tests.arg("compat::"))
    };
    if args.program != Some(Program::TomboloAws) {
        let mut tests = workspace("test");
        tests.args(["--test", "e2e"]);
        record(tests.env(BINARY, release.tombolo()?))?;
    }
    if args.program != Some(Program::Tombolo) {
        let mut tests = cargo("test");
        tests.args(["--package", "tombolo-aws", "--test", "aws"]);
        record(tests.env("TOMBOLO_LAB_AWS_BINARY", release.tombolo_aws()?))?;
    }
    Ok(())
}
