//! Builds a commit of this repository's history, under `target/commits/`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use tombolo_tools::{self as tools, repository, target_dir};

use crate::{cargo, workspace};

/// An unpacked commit.
pub struct Release {
    folder: PathBuf,
}

impl Release {
    pub fn unpack(commit: &str) -> Result<Self> {
        let revision = format!("{commit}^{{commit}}");
        let hash =
            tools::output(git().args(["rev-parse", "--verify", "--end-of-options", &revision]))
                .with_context(|| format!("this clone has no commit {commit}"))?;
        let hash = hash.trim();
        let release = Self {
            folder: target_dir().join("commits").join(hash),
        };
        // The wrapper is written last, so an unpacking that was interrupted starts again.
        if !release.wrapper().exists() {
            let archive = release.folder.join("source.tar");
            fs::create_dir_all(release.source())?;
            tools::run(git().args(["archive", hash, "--output"]).arg(&archive))?;
            tools::run(
                Command::new("tar")
                    .current_dir(release.source())
                    .arg("-xf")
                    .arg(&archive),
            )?;
            fs::remove_file(archive)?;
            fs::write(release.wrapper(), "#!/bin/sh\nexec \"$@\"\n")?;
            fs::set_permissions(release.wrapper(), fs::Permissions::from_mode(0o755))?;
        }
        Ok(release)
    }

    pub fn source(&self) -> PathBuf {
        self.folder.join("source")
    }

    /// Builds `tombolo`, and returns its path.
    pub fn tombolo(&self) -> Result<PathBuf> {
        self.build(&mut workspace("build"), "tombolo")
    }

    /// Builds `tombolo-aws`, and returns its path.
    pub fn tombolo_aws(&self) -> Result<PathBuf> {
        self.build(
            cargo("build").args(["--package", "tombolo-aws"]),
            "tombolo-aws",
        )
    }

    /// Shares compiled dependencies with the working tree, through one build directory.
    ///
    /// Cargo knows a workspace's own crates by their relative paths, so it would take the commit's
    /// for the working tree's. It does keep apart what each workspace wrapper has compiled, and so
    /// every commit has a wrapper of its own, which does nothing.
    fn build(&self, command: &mut Command, binary: &str) -> Result<PathBuf> {
        let outputs = self.folder.join("target");
        command
            .current_dir(self.source())
            .env("CARGO_BUILD_BUILD_DIR", target_dir())
            .env("CARGO_TARGET_DIR", &outputs)
            .env("CARGO_INCREMENTAL", "0")
            .env("RUSTC_WORKSPACE_WRAPPER", self.wrapper())
            // Asking for examples gives dependencies the features that they have in tests.
            .args(["--locked", "--examples", "--bin", binary]);
        tools::run(command)?;
        Ok(outputs.join("debug").join(binary))
    }

    fn wrapper(&self) -> PathBuf {
        self.folder.join("rustc-wrapper")
    }
}

fn git() -> Command {
    let mut command = Command::new("git");
    command.current_dir(repository());
    command
}
