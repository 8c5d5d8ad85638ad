//! The process under test, on a core of its own, and what it uses.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tombolo_lab::{Cluster, Lab, Process, Tool, tombolo_binary, tools};

use super::traffic::PATIENCE;

pub struct Gateway(Process);

impl Gateway {
    pub fn tombolo(lab: &Lab, flags: &str) -> Result<Self> {
        Self::tombolo_on(0, lab, flags)
    }

    pub fn tombolo_on(core: u8, lab: &Lab, flags: &str) -> Result<Self> {
        let mut command = pinned(core, &tombolo_binary()?)?;
        command.args([
            "run",
            "--admin-listen",
            "127.0.0.1:0",
            "--dns-listen",
            "127.0.0.1:0",
        ]);
        lab.spawn("tombolo", command.args(flags.split_whitespace()))
            .map(Self)
    }

    /// With neither of its throttles. It has no setting for the rate of its calls to the API
    /// server.
    pub fn traefik(lab: &Lab, cluster: &Cluster, port: u16) -> Result<Self> {
        let mut command = pinned(0, &tools::path(Tool::Traefik)?)?;
        command.env("KUBECONFIG", cluster.kubeconfig()).args([
            "--global.checkNewVersion=false",
            "--global.sendAnonymousUsage=false",
            "--providers.providersThrottleDuration=0",
            "--providers.kubernetesGateway=true",
            "--providers.kubernetesGateway.throttleDuration=0",
            &format!("--entryPoints.http.address=127.0.0.1:{port}"),
        ]);
        lab.spawn("traefik", &mut command).map(Self)
    }

    /// Of the threads that live, to the nanosecond.
    pub fn cpu_seconds(&self) -> Result<f64> {
        ensure!(self.0.exit_status().is_none(), "the gateway has ended");
        let nanoseconds = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse::<f64>()
                .ok()
        };
        Ok(fs::read_dir(format!("/proc/{}/task", self.0.id()))?
            .flatten()
            .filter_map(nanoseconds)
            .sum::<f64>()
            / 1e9)
    }

    /// Waits until the process has nothing left to do, and returns its CPU seconds so far.
    pub fn settle(&self) -> Result<f64> {
        const WINDOW: Duration = Duration::from_millis(200);
        let started = Instant::now();
        let mut before = self.cpu_seconds()?;
        loop {
            std::thread::sleep(WINDOW);
            let now = self.cpu_seconds()?;
            if now - before < WINDOW.as_secs_f64() / 100.0 {
                return Ok(now);
            }
            ensure!(started.elapsed() < PATIENCE, "the gateway stays busy");
            before = now;
        }
    }

    /// Resident now, and at the most.
    pub fn megabytes(&self) -> Result<[f64; 2]> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let field = |name| {
            let kibibytes = status
                .split_whitespace()
                .skip_while(|word| *word != name)
                .nth(1)
                .context(name)?;
            anyhow::Ok(kibibytes.parse::<f64>()? * 1024.0 / 1e6)
        };
        Ok([field("VmRSS:")?, field("VmHWM:")?])
    }

    /// The part of resident memory that is not the program's own file, which all replicas of a node share.
    pub fn private_megabytes(&self) -> Result<f64> {
        Ok(self.0.memory_kib("RssAnon")? as f64 * 1024.0 / 1e6)
    }

    pub fn record_memory(&self, contender: &str) -> Result<()> {
        let [resident, peak] = self.megabytes()?;
        super::record(contender, "mb", resident);
        super::record(contender, "peak-mb", peak);
        Ok(())
    }
}

fn pinned(core: u8, program: &Path) -> Result<Command> {
    let mut command = Command::new(tools::path(Tool::Taskset)?);
    command.args(["--cpu-list", &core.to_string()]).arg(program);
    Ok(command)
}
