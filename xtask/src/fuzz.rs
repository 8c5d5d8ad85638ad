//! Runs the targets in `fuzz/`, one after another.

use std::fs;
use std::process::Command;

use anyhow::Result;
use tombolo_tools::{self as tools, Tool, repository, target_dir};

#[derive(clap::Args)]
pub struct Args {
    /// The targets to run [default: all]
    targets: Vec<String>,
    /// How long to run each
    #[arg(long, default_value_t = 600)]
    seconds: u32,
}

pub fn run(args: &Args) -> Result<()> {
    let all = tools::output(cargo_fuzz()?.arg("list"))?;
    let targets = if args.targets.is_empty() {
        all.lines().map(Into::into).collect()
    } else {
        args.targets.clone()
    };
    for target in targets {
        // What the fuzzer finds worth keeping goes into the first folder. The others are only read.
        let corpus = target_dir().join("fuzz-corpus").join(&target);
        fs::create_dir_all(&corpus)?;
        let mut command = cargo_fuzz()?;
        // With no sanitizer, stable Rust will do. The parsers have no unsafe code.
        command.args([
            "run",
            "--sanitizer=none",
            "--features=libfuzzer",
            "--codegen-units=16",
            &target,
        ]);
        command.arg(corpus).arg(format!("fuzz/seeds/{target}"));
        if target == "manifest" {
            command.args([
                "crates/translate/tests/cases",
                "crates/translate/tests/kong-cases",
            ]);
        }
        command.args([
            "--",
            "-timeout=10",
            "-rss_limit_mb=1024",
            "-print_final_stats=1",
        ]);
        tools::run(command.arg(format!("-max_total_time={}", args.seconds)))?;
    }
    Ok(())
}

fn cargo_fuzz() -> Result<Command> {
    let mut command = Command::new(tools::path(Tool::CargoFuzz)?);
    command.current_dir(repository());
    Ok(command)
}
