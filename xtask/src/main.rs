//! Project tasks: `cargo xtask --help`.
//!
//! This crate is built on its own, with its own set of features, so each of its dependencies is
//! compiled twice. Tasks that need more are programs of the `lab` package, which is built along
//! with everything else.

mod bench;
mod dist;
mod fuzz;
mod lint;
mod record;
mod release;
mod server;

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;
use clap::Parser;
use tombolo_tools::{repository, run, target_dir};

/// Names the `tombolo` that the lab runs.
const BINARY: &str = "TOMBOLO_LAB_BINARY";

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build everything and run the tests, on real clusters too
    Test {
        /// Passed on to `cargo test`: a name filter, `--test e2e`, `-- --nocapture`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Open a shell whose kubectl points at a new cluster
    Lab(Forwarded),
    /// Run the Gateway API conformance suite
    Conformance(Forwarded),
    /// Run the Multi-Cluster Services conformance suite
    Mcs(Forwarded),
    /// Keep load on a fleet while objects churn and faults strike
    Soak(Forwarded),
    /// Upgrade a hub and two members under load, from a commit to the working tree
    Upgrade {
        /// The commit to start from
        commit: String,
    },
    /// Record what a commit offers and stores, as a format that later builds are held to
    Record(record::Args),
    /// Measure tombolo beside its peers
    Bench(bench::Args),
    /// Fuzz the parsers
    Fuzz(fuzz::Args),
    /// Build an archive of the binaries, the licence and shell completions
    Dist(dist::Args),
    /// Rewrite the files that are made from others: plain manifests, the chart's CRDs, the page
    /// of flags and the tables of annotations
    Generate,
    /// Check formatting, run the linters of every language, and check the licences of dependencies
    Lint,
}

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
struct Forwarded {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

fn main() -> Result<()> {
    // Clap swallows a leading `--`, which the program that gets the arguments needs to see.
    let verbatim = || std::env::args_os().skip(2);
    match Task::parse() {
        Task::Test { args } => {
            build_programs()?;
            let mut test = workspace("test");
            if args.is_empty() && std::env::var_os("RUST_TEST_THREADS").is_none() {
                // Many of these tests mostly wait. The suites that are run by name put load on the cores.
                let threads = std::thread::available_parallelism()?.get() + 2;
                test.env("RUST_TEST_THREADS", threads.to_string());
            }
            run(test.arg("--no-fail-fast").args(verbatim()))
        }
        Task::Lab(_) => Err(lab_program("shell")?.args(verbatim()).exec().into()),
        Task::Conformance(_) => Err(lab_program("conformance")?.args(verbatim()).exec().into()),
        Task::Mcs(_) => Err(lab_program("mcs")?.args(verbatim()).exec().into()),
        Task::Soak(soak) => {
            run(soak_program("soak", &soak.args)?.args(verbatim()))?;
            if soak.args.iter().any(|arg| arg == "--help" || arg == "-h") {
                return Ok(());
            }
            run(soak_program("soak-peers", &soak.args)?.args(verbatim()))
        }
        Task::Upgrade { commit } => upgrade(&commit),
        Task::Record(args) => record::run(&args),
        Task::Bench(args) => bench::run(args),
        Task::Fuzz(args) => fuzz::run(&args),
        Task::Dist(args) => dist::run(&args),
        Task::Generate => {
            build_programs()?;
            run(workspace("test")
                .args(["--test", "e2e", "generated::"])
                .env("UPDATE_GENERATED", "1"))
        }
        Task::Lint => lint::run(),
    }
}

/// Returns a `cargo` command that works in the repository.
fn cargo(subcommand: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` describes this package to us. Build scripts that watch those variables would run
    // again.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            command.env_remove(name);
        }
    }
    command.current_dir(repository()).arg(subcommand);
    command
}

/// Returns a `cargo` command for the one package selection that all tasks use, so that features
/// stay the same.
fn workspace(subcommand: &str) -> Command {
    let mut command = cargo(subcommand);
    command.args(["--workspace", "--exclude", "tombolo-aws"]);
    command
}

fn build_programs() -> Result<()> {
    // Asking for examples turns on the features of dev-dependencies, as `cargo test` will.
    run(workspace("build").args(["--bins", "--examples"]))
}

fn lab_program(subcommand: &str) -> Result<Command> {
    build_programs()?;
    let mut command = Command::new(target_dir().join("debug/tombolo-lab"));
    command.arg(subcommand);
    Ok(command)
}

fn upgrade(commit: &str) -> Result<()> {
    let release = release::Release::unpack(commit)?;
    let old = release.tombolo()?;
    let new = target_dir().join("debug/tombolo");
    build_programs()?;
    let task = |name: &str| {
        let mut command = Command::new(target_dir().join("debug/tombolo-soak"));
        command.env(BINARY, &old).arg(name);
        command
    };
    run(task("upgrade-chart")
        .arg(release.source().join("charts/tombolo"))
        .arg(&new))?;
    run(task("upgrade").arg(&new))
}

/// The full soak runs an optimised `tombolo`, unless the user names one.
fn soak_program(part: &str, args: &[String]) -> Result<Command> {
    build_programs()?;
    let mut command = Command::new(target_dir().join("debug/tombolo-soak"));
    command.arg(part);
    let is_full = !args
        .iter()
        .any(|arg| ["--short", "--help", "-h"].contains(&arg.as_str()));
    if is_full && std::env::var_os(BINARY).is_none() {
        run(cargo("build").args(["--release", "--package", "tombolo"]))?;
        command.env(BINARY, target_dir().join("release/tombolo"));
    }
    Ok(command)
}
