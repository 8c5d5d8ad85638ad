//! What benchmarks share: their options, the optimised build, and cores of their own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use tombolo_tools::{self as tools, Tool, target_dir};

/// The core of the server under test.
pub const SERVER_CORE: usize = 0;
/// The core of the load generator, and of any backend.
pub const LOAD_CORE: usize = 1;

#[derive(clap::Args)]
pub struct Options {
    /// How long each round of load lasts
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..))]
    pub seconds: u32,
    /// How many rounds to take the median of
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    pub rounds: u32,
    /// Measure this tombolo binary instead of building one as `cargo xtask dist` does
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

impl Options {
    /// Returns the `tombolo` binary to measure, building it if need be.
    pub fn tombolo(&self) -> Result<PathBuf> {
        let program = self.find_or_build()?;
        tools::uncache(&program)?;
        Ok(program)
    }

    fn find_or_build(&self) -> Result<PathBuf> {
        if let Some(binary) = &self.binary {
            return binary
                .canonicalize()
                .with_context(|| format!("cannot find {}", binary.display()));
        }
        static BUILT: OnceLock<PathBuf> = OnceLock::new();
        if let Some(built) = BUILT.get() {
            return Ok(built.clone());
        }
        let built = crate::dist::guided::build()?;
        Ok(BUILT.get_or_init(|| built).clone())
    }
}

/// Returns an empty folder for a benchmark's files, under `target/bench`.
pub fn scratch_dir(name: &str) -> Result<PathBuf> {
    let folder = target_dir().join("bench").join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

/// Returns a command that runs on one core only, and that is told to stop if this process dies.
pub fn pinned(core: usize, program: &Path) -> Result<Command> {
    let mut command = Command::new(tools::path(Tool::Setpriv)?);
    command
        .args(["--pdeathsig", "TERM"])
        .arg(tools::path(Tool::Taskset)?);
    command.args(["--cpu-list", &core.to_string()]).arg(program);
    Ok(command)
}

/// Keeps the calling thread on one core.
pub fn pin_this_thread(core: usize) -> Result<()> {
    let link = fs::read_link("/proc/thread-self")?;
    let id = link.file_name().context("this thread has no id")?;
    let mut taskset = Command::new(tools::path(Tool::Taskset)?);
    taskset
        .args(["--pid", "--cpu-list", &core.to_string()])
        .arg(id);
    tools::output(&mut taskset)?;
    Ok(())
}

/// Returns the median of some samples. There must be at least one.
pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    f64::midpoint(samples[(samples.len() - 1) / 2], samples[samples.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_count_lies_between_two_samples() {
        assert_eq!(median([9.0, 1.0, 2.0]), 2.0);
        assert_eq!(median([9.0, 1.0, 2.0, 4.0]), 3.0);
    }
}
