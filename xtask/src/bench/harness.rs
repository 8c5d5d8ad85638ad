//! What benchmarks share: the optimised build, pinned servers, and their use of CPU and memory.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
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
    /// Measure this tombolo binary instead of building one with the dist profile
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

impl Options {
    /// Returns the `tombolo` binary to measure, building it if need be.
    pub fn tombolo(&self) -> Result<PathBuf> {
        if let Some(binary) = &self.binary {
            return binary
                .canonicalize()
                .with_context(|| format!("cannot find {}", binary.display()));
        }
        tools::run(crate::cargo("build").args(["--profile", "dist", "--package", "tombolo"]))?;
        Ok(target_dir().join("dist/tombolo"))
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

/// Returns a loopback address whose port is free.
pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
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

/// A running server with the processes that it forked. Dropping it ends them all.
pub struct Server {
    child: Child,
    log: PathBuf,
}

impl Server {
    /// Starts a server in a process group of its own, with its output in the file `log`.
    pub fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::create(log)?;
        command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file);
        Ok(Self {
            child: command
                .spawn()
                .with_context(|| format!("cannot run {command:?}"))?,
            log: log.to_owned(),
        })
    }

    /// Waits until `ready` holds. It fails if the server exits, or after two minutes.
    pub fn wait_until(&mut self, mut ready: impl FnMut() -> bool) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(120);
        while !ready() {
            ensure!(
                self.child.try_wait()?.is_none(),
                "a server exited; see {}",
                self.log.display()
            );
            ensure!(
                Instant::now() < deadline,
                "a server did not get ready; see {}",
                self.log.display()
            );
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    /// Waits until the server has finished what a load left it to do, such as closing connections.
    pub fn wait_until_idle(&self) -> Result<()> {
        const WINDOW: Duration = Duration::from_millis(50);
        for _ in 0..200 {
            let before = self.cpu_seconds()?;
            std::thread::sleep(WINDOW);
            if self.cpu_seconds()? - before < WINDOW.as_secs_f64() / 20.0 {
                return Ok(());
            }
        }
        bail!(
            "a server stays busy with no load; see {}",
            self.log.display()
        )
    }

    /// Returns the CPU time that the processes' live threads have used so far, in user and kernel
    /// mode.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let mut nanoseconds = 0;
        for process in self.processes()? {
            for thread in fs::read_dir(format!("/proc/{}/task", process.id))? {
                let Ok(times) = fs::read_to_string(thread?.path().join("schedstat")) else {
                    continue;
                };
                nanoseconds += times.split(' ').next().unwrap_or_default().parse::<u64>()?;
            }
        }
        Ok(nanoseconds as f64 / 1e9)
    }

    /// Returns the resident memory of the processes, in megabytes.
    pub fn resident_megabytes(&self) -> Result<f64> {
        let mut kibibytes = 0.0;
        for process in self.processes()? {
            let status = fs::read_to_string(format!("/proc/{}/status", process.id))?;
            let resident = status
                .split_whitespace()
                .skip_while(|word| *word != "VmRSS:")
                .nth(1);
            kibibytes += resident.unwrap_or("0").parse::<f64>()?;
        }
        Ok(kibibytes * 1024.0 / 1e6)
    }

    /// Lists the server and its descendants.
    fn processes(&self) -> Result<Vec<Process>> {
        let mut others: Vec<_> = fs::read_dir("/proc")?
            .filter_map(|entry| {
                Process::parse(&fs::read_to_string(entry.ok()?.path().join("stat")).ok()?)
            })
            .collect();
        let mut tree: Vec<_> = others
            .extract_if(.., |process| process.id == self.child.id())
            .collect();
        let mut next = 0;
        while let Some(parent) = tree.get(next).map(|process| process.id) {
            tree.extend(others.extract_if(.., |process| process.parent == parent));
            next += 1;
        }
        Ok(tree)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let ids = self
            .processes()
            .unwrap_or_default()
            .into_iter()
            .map(|process| process.id.to_string());
        let _ = Command::new("sh")
            .args(["-c", r#"kill -KILL "$@""#, "sh"])
            .args(ids)
            .output();
        let _ = self.child.wait();
    }
}

#[derive(Debug, PartialEq)]
struct Process {
    id: u32,
    parent: u32,
}

impl Process {
    /// Reads a line of `/proc/PID/stat`, whose second field may hold spaces and parentheses.
    fn parse(stat: &str) -> Option<Self> {
        let parent = stat.rsplit_once(") ")?.1.split(' ').nth(1)?;
        Some(Self {
            id: stat.split(' ').next()?.parse().ok()?,
            parent: parent.parse().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stat_line_gives_the_parent() {
        let stat = "12 (nsd: a) b) S 7 12 12 0 -1 4194560 90 0 0 0 300 40 2 1 20 0 1 0";
        assert_eq!(Process::parse(stat), Some(Process { id: 12, parent: 7 }));
    }

    #[test]
    fn the_median_of_an_even_count_lies_between_two_samples() {
        assert_eq!(median([9.0, 1.0, 2.0]), 2.0);
        assert_eq!(median([9.0, 1.0, 2.0, 4.0]), 3.0);
    }
}
