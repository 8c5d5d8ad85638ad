//! One tombolo process, which may be killed and started again.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, ensure};
use tombolo_lab::{Lab, Process, Signal, eventually, overload, tombolo_binary};

use super::client::Client;
use super::ledger::{LEASE_DURATION, Ledger};

pub const ADMIN_PORT: u16 = 9900;
const DNS_PORT: u16 = 5300;

pub struct Replica {
    pub name: String,
    pub address: Ipv4Addr,
    /// Holds while it is dead, frozen or not yet ready.
    pub down: Spell,
    /// Holds while it has no file descriptors to spare.
    pub starved: Spell,
    /// The port that was assigned to the Gateway under load.
    pub gateway_port: OnceLock<u16>,
    flags: String,
    ledger: Arc<Ledger>,
    process: Mutex<Option<Process>>,
}

/// A state that comes and goes. The count is odd while it holds.
#[derive(Default)]
pub struct Spell(AtomicU64);

impl Replica {
    pub fn new(name: String, address: Ipv4Addr, flags: &str, ledger: &Arc<Ledger>) -> Arc<Self> {
        let flags = format!(
            "run {flags} --namespace tombolo-system --lease-duration {LEASE_DURATION:?} --dns-route-zone fleet.test
             --workers 2 --bind-address {address} --admin-listen {address}:{ADMIN_PORT} --dns-listen {address}:{DNS_PORT}"
        );
        let (down, starved, gateway_port, process) = Default::default();
        Arc::new(Self {
            name,
            address,
            down,
            starved,
            gateway_port,
            flags,
            ledger: ledger.clone(),
            process,
        })
    }

    pub fn start(&self, lab: &Lab) -> Result<()> {
        self.start_program(lab, &tombolo_binary()?)
    }

    pub fn start_program(&self, lab: &Lab, program: &Path) -> Result<()> {
        self.kill();
        let process = lab.spawn(
            &self.name,
            // Not a flag, which the program of an older commit would refuse.
            Command::new(program)
                .args(self.flags.split_whitespace())
                .env("TOMBOLO_MAX_MEMORY_MIB", overload::MEMORY_MIB.to_string()),
        )?;
        self.ledger.enrol(&self.name, process.id());
        *self.process.lock().unwrap() = Some(process);
        Ok(())
    }

    /// From then on it must answer every request.
    pub fn wait_until_ready(&self) -> Result<()> {
        eventually(&format!("{} to be ready", self.name), || {
            self.admin("/readyz")
        })?;
        self.down.set(false);
        Ok(())
    }

    pub fn kill(&self) {
        self.down.set(true);
        self.process.lock().unwrap().take();
    }

    /// Takes it out of the load, as its Service would, and waits for it to end by itself.
    pub fn terminate(&self) -> Result<()> {
        self.down.set(true);
        let process = self.process.lock().unwrap().take();
        let process = process.context("it was killed")?;
        process.signal(Signal::SIGTERM)?;
        let status = process.wait()?;
        ensure!(status.success(), "{} ended with {status}", self.name);
        Ok(())
    }

    pub fn with_process<T>(&self, act: impl FnOnce(&Process) -> Result<T>) -> Result<T> {
        act(self
            .process
            .lock()
            .unwrap()
            .as_ref()
            .context("it was killed")?)
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        self.with_process(|process| process.signal(signal))
    }

    pub fn id(&self) -> Result<u32> {
        self.with_process(|process| Ok(process.id()))
    }

    pub fn gateway(&self) -> SocketAddr {
        (
            self.address,
            *self
                .gateway_port
                .get()
                .expect("a member's replica has a Gateway"),
        )
            .into()
    }

    pub fn dns(&self) -> SocketAddr {
        (self.address, DNS_PORT).into()
    }

    pub fn descriptors(&self) -> Result<usize> {
        Ok(std::fs::read_dir(format!("/proc/{}/fd", self.id()?))?.count())
    }

    /// The value of one series, or zero if there is none.
    pub fn metric(&self, series: &str) -> Result<u64> {
        let metrics = self.admin("/metrics")?;
        let value = metrics
            .lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        Ok(value.map_or(Ok(0), str::parse)?)
    }

    pub fn admin(&self, path: &str) -> Result<String> {
        let answer = Client::new((self.address, ADMIN_PORT).into()).get("localhost", path)?;
        ensure!(
            answer.status().is_success(),
            "{} answered {path} with {}",
            self.name,
            answer.body()
        );
        Ok(answer.into_body())
    }
}

impl Spell {
    pub fn set(&self, holds: bool) {
        self.0.update(SeqCst, SeqCst, |count| {
            count + u64::from((count % 2 == 1) != holds)
        });
    }

    pub fn mark(&self) -> u64 {
        self.0.load(SeqCst)
    }

    /// Whether it held at the mark or at any moment after.
    pub fn has_held_since(&self, mark: u64) -> bool {
        mark % 2 == 1 || self.mark() != mark
    }
}
