//! The `tombolo` that is shipped and benchmarked: the `dist` profile, with the proxy optimised by a
//! record of which of its branches run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tombolo_tools::{self as tools, repository, target_dir};

use super::training;

/// Returns the program. Its folder is apart from Cargo's usual ones, as Cargo does not know of the added flags.
pub fn build() -> Result<PathBuf> {
    let profdata = llvm_profdata()?;
    let target = target_dir().join("guided");
    let program = target.join("dist/tombolo");
    let records = target.join("records");
    let profile = target.join("proxy.profdata");

    compile("generate", &target, &profile)?;
    if records.exists() {
        fs::remove_dir_all(&records)?;
    }
    fs::create_dir_all(&records)?;
    training::run(&program, &records)?;
    let record = records.join(training::RECORD);
    tools::run(
        Command::new(profdata)
            .arg("merge")
            .arg(record)
            .arg("-o")
            .arg(&profile),
    )?;
    compile("use", &target, &profile)?;
    Ok(program)
}

fn compile(stage: &str, target: &Path, profile: &Path) -> Result<()> {
    let cargo = |subcommand, package| {
        let mut command = crate::cargo(subcommand);
        command.args(["--locked", "--profile", "dist", "--package", package]);
        command.env("CARGO_TARGET_DIR", target);
        command
    };
    tools::run(&mut cargo("clean", "tombolo-proxy"))?;
    tools::run(
        cargo("build", "tombolo")
            .env(
                "RUSTC_WRAPPER",
                repository().join("xtask/src/dist/rustc.sh"),
            )
            .env("TOMBOLO_PGO_STAGE", stage)
            .env("TOMBOLO_PGO_PROFILE", profile),
    )
}

/// The one of the compiler's own LLVM, as no other reads its records.
fn llvm_profdata() -> Result<PathBuf> {
    let libraries = tools::output(Command::new("rustc").args(["--print", "target-libdir"]))?;
    let program = Path::new(libraries.trim()).with_file_name("bin/llvm-profdata");
    if !program.exists() {
        tools::run(Command::new("rustup").args(["component", "add", "llvm-tools"])).context(
            "cannot install llvm-profdata; `cargo build --profile dist` does without it",
        )?;
    }
    ensure!(program.exists(), "{} is missing", program.display());
    Ok(program)
}
