//! Running a server beside a task, and measuring its use of CPU and memory.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tombolo_tools::{self as tools, Tool};

/// Returns a loopback address whose port is free.
pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}

pub fn openssl(folder: &Path, arguments: &str) -> Result<String> {
    tools::output(
        Command::new(tools::path(Tool::Openssl)?)
            .current_dir(folder)
            .args(arguments.split(' ')),
    )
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

    /// Asks the server to end, and waits until it has.
    pub fn stop(mut self) -> Result<()> {
        let id = self.child.id().to_string();
        tools::run(Command::new("sh").args(["-c", r#"kill -TERM "$1""#, "sh", &id]))?;
        let status = self.child.wait()?;
        ensure!(
            status.success(),
            "a server failed; see {}",
            self.log.display()
        );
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
        self.megabytes("VmRSS:")
    }

    /// The part of that which is no mapped file, so that the kernel can neither share nor reclaim it.
    pub fn anonymous_megabytes(&self) -> Result<f64> {
        self.megabytes("RssAnon:")
    }

    fn megabytes(&self, label: &str) -> Result<f64> {
        let mut kibibytes = 0.0;
        for process in self.processes()? {
            let status = fs::read_to_string(format!("/proc/{}/status", process.id))?;
            let resident = status
                .split_whitespace()
                .skip_while(|word| *word != label)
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
}
