//! The release archive, for the platform that builds it.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::process::Command;

use anyhow::Result;
use tombolo_tools::{self as tools, repository, target_dir};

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
    /// The Cargo profile
    #[arg(long, default_value = "dist")]
    profile: String,
}

pub fn run(args: &Args) -> Result<()> {
    let name = format!("tombolo-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION"));
    let built = target_dir().join(if args.profile == "dev" {
        "debug"
    } else {
        &args.profile
    });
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
        tools::run(crate::cargo("build").args([
            "--locked",
            "--profile",
            &args.profile,
            "--package",
            program,
        ]))?;
        fs::copy(built.join(program), folder.join(program))?;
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
