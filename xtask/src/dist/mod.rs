//! The release archive, for the platform that builds it.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tombolo_tools::{self as tools, repository, target_dir};

pub mod guided;
mod training;

/// Each shell, and the name under which it looks for completions.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "tombolo.bash"),
    ("fish", "tombolo.fish"),
    ("zsh", "_tombolo"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Leave out tombolo-aws, which takes most of the build's time
    #[arg(long)]
    no_aws: bool,
    /// Only build tombolo, and print its path
    #[arg(long)]
    no_archive: bool,
    /// The Cargo profile. With dist, tombolo is also profiled and built again
    #[arg(long, default_value = "dist")]
    profile: String,
}

pub fn run(args: &Args) -> Result<()> {
    if args.no_archive {
        println!("{}", build("tombolo", &args.profile)?.display());
        return Ok(());
    }
    let name = format!("tombolo-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION"));
    let archives = target_dir().join("archives");
    let folder = archives.join(&name);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(folder.join("completions"))?;

    // One at a time, so that neither gets the features of the other's dependencies.
    for program in ["tombolo"]
        .into_iter()
        .chain((!args.no_aws).then_some("tombolo-aws"))
    {
        fs::copy(build(program, &args.profile)?, folder.join(program))?;
    }
    for file in ["LICENSE", "README.md"] {
        fs::copy(repository().join(file), folder.join(file))?;
    }
    for (shell, file) in COMPLETIONS {
        let script =
            tools::output(Command::new(folder.join("tombolo")).args(["completions", shell]))?;
        fs::write(folder.join("completions").join(file), script)?;
    }
    let archive = archives.join(format!("{name}.tar.gz"));
    tools::run(
        Command::new("tar")
            .arg("-czf")
            .arg(&archive)
            .arg("-C")
            .arg(&archives)
            .arg(&name),
    )?;
    fs::remove_dir_all(folder)?;
    println!("{}", archive.display());
    Ok(())
}

fn build(program: &str, profile: &str) -> Result<PathBuf> {
    if (program, profile) == ("tombolo", "dist") {
        return guided::build();
    }
    let arguments = ["--locked", "--profile", profile, "--package", program];
    tools::run(crate::cargo("build").args(arguments))?;
    let folder = if profile == "dev" { "debug" } else { profile };
    Ok(target_dir().join(folder).join(program))
}
