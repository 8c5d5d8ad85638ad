//! Formatting checks and linters, for every language in the repository.

use std::process::Command;

use anyhow::{Result, ensure};
use tombolo_tools::{self as tools, Tool, repository, target_dir};

use crate::cargo;

pub fn run() -> Result<()> {
    tools::run(cargo("fmt").args(["--all", "--check"]))?;
    // A test that runs only when named is not among all targets.
    for targets in ["--all-targets", "--test=*"] {
        let mut clippy = cargo("clippy");
        // Nothing is linked, so libFuzzer need not be compiled.
        clippy.env("CUSTOM_LIBFUZZER_PATH", target_dir().join("libfuzzer.a"));
        tools::run(clippy.args([
            "--workspace",
            "--all-features",
            "--locked",
            targets,
            "--",
            "-D",
            "warnings",
        ]))?;
    }
    let mut deny = Command::new(tools::path(Tool::CargoDeny)?);
    tools::run(deny.current_dir(repository()).args([
        "--workspace",
        "--locked",
        "check",
        "licenses",
        "sources",
    ]))?;

    for module in ["conformance", "lab/tools/otlp-receiver"] {
        let go = |task: &str| -> Result<Command> {
            let mut command = tools::go()?;
            command
                .current_dir(repository().join(module))
                .args([task, "./..."]);
            Ok(command)
        };
        let unformatted = tools::output(&mut go("fmt")?)?;
        ensure!(
            unformatted.is_empty(),
            "go fmt has changed these files:\n{unformatted}"
        );
        tools::run(&mut go("vet")?)?;
    }

    check(Tool::Shellcheck, &[], &["*.sh", ".ci/run"])?;
    check(Tool::Ruff, &["check", "--no-cache"], &["*.py"])?;
    check(
        Tool::Mypy,
        &[
            "--strict",
            "--cache-dir",
            &target_dir().join("mypy").to_string_lossy(),
        ],
        &["*.py"],
    )
}

/// Runs a linter on the files that match the patterns and that git does not ignore.
fn check(tool: Tool, args: &[&str], patterns: &[&str]) -> Result<()> {
    let list = ["ls-files", "--cached", "--others", "--exclude-standard"];
    let files = tools::output(
        Command::new("git")
            .current_dir(repository())
            .args(list)
            .args(patterns),
    )?;
    tools::run(
        Command::new(tools::path(tool)?)
            .current_dir(repository())
            .args(args)
            .args(files.lines()),
    )
}
