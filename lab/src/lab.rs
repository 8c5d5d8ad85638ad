//! The lab itself: what its clusters and programs share.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use nix::mount::{MsFlags, mount};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tombolo_tools::{self as tools, Tool};

use crate::network::Network;
use crate::process::{Logs, split};
use crate::{Authority, Cluster, Process, Setup};

/// The lab's folder. `/run` is a tmpfs that only the lab sees.
const DIR: &str = "/run/lab";
pub(crate) const ETCD_URL: &str = "http://127.0.0.1:2379";

/// A private network and file system on which to start clusters and programs. [`run`](crate::run)
/// provides one.
pub struct Lab {
    pub(crate) shared: Arc<Shared>,
    etcd: Mutex<Option<Process>>,
    clusters: AtomicU8,
}

/// The parts of the lab that its background tasks need.
pub(crate) struct Shared {
    pub runtime: &'static Runtime,
    pub network: Network,
    pub authority: Authority,
    pub logs: Logs,
    images: Mutex<HashMap<String, PathBuf>>,
}

impl Lab {
    /// Prepares the namespaces that this process has just entered.
    pub(crate) fn new() -> Result<Self> {
        ensure!(std::process::id() == 1, "not inside the lab's namespaces");
        mount(
            Some("tmpfs"),
            "/run",
            Some("tmpfs"),
            MsFlags::empty(),
            None::<&str>,
        )
        .context("cannot mount /run")?;
        fs::create_dir(DIR)?;
        // The process exits with the lab, so the runtime stays, and stays entered, for good.
        let runtime: &Runtime = Box::leak(Box::new(
            tokio::runtime::Builder::new_multi_thread()
                .worker_threads(2)
                .enable_all()
                .build()?,
        ));
        std::mem::forget(runtime.enter());
        let shared = Shared {
            runtime,
            network: Network::new().context("cannot build the lab's network")?,
            authority: Authority::new("lab")?,
            logs: Logs::default(),
            images: Mutex::default(),
        };
        Ok(Self {
            shared: Arc::new(shared),
            etcd: Mutex::default(),
            clusters: AtomicU8::new(0),
        })
    }

    /// Starts a cluster and waits until it is ready. Keep the value: dropping it stops the control
    /// plane.
    pub fn cluster(&self, setup: Setup) -> Result<Cluster> {
        self.start_etcd()?;
        Cluster::start(
            self.shared.clone(),
            self.clusters.fetch_add(1, Ordering::Relaxed),
            setup,
        )
    }

    /// Starts several clusters side by side, which is quicker than one after another.
    pub fn clusters<const N: usize>(&self, setups: [Setup; N]) -> Result<[Cluster; N]> {
        let started = std::thread::scope(|scope| {
            let threads = setups.map(|setup| scope.spawn(move || self.cluster(setup)));
            threads
                .into_iter()
                .map(|thread| thread.join().expect("a cluster starts"))
                .collect::<Result<Vec<_>>>()
        })?;
        Ok(started
            .try_into()
            .ok()
            .expect("there is a cluster for each setup"))
    }

    /// Starts the built `tombolo` binary. Keep the value: dropping it kills the process.
    pub fn tombolo(&self, args: &str) -> Result<Process> {
        self.spawn(
            "tombolo",
            Command::new(tombolo_binary()?).args(split(args)?),
        )
    }

    /// Starts any program, with its output in a log of the given name.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        Process::spawn(command, self.shared.logs.create(name))
    }

    /// Makes Pods run `program` for an image, which is matched without its registry, folders and
    /// tag.
    pub fn add_image(&self, name: &str, program: &Path) {
        self.shared
            .images
            .lock()
            .unwrap()
            .insert(name.to_owned(), program.to_owned());
    }

    /// Returns a folder that goes when the lab does.
    pub fn dir(&self) -> &Path {
        Path::new(DIR)
    }

    /// Writes a file under [`Lab::dir`], replacing it atomically, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        write(name, contents)
    }

    /// Runs async code, such as a call of [`Cluster::client`].
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.shared.runtime.block_on(future)
    }

    /// Saves the whole log of every program and container, past and present, as a file each.
    pub fn save_logs(&self, folder: &Path) -> Result<()> {
        self.shared.logs.save(folder)
    }

    pub(crate) fn logs(&self) -> Logs {
        self.shared.logs.clone()
    }

    /// Kills the etcd of all clusters. Its data stays.
    pub fn stop_etcd(&self) {
        self.etcd.lock().unwrap().take();
    }

    /// Discards etcd's history up to now.
    pub fn compact_etcd(&self) -> Result<()> {
        let status = call_etcd("maintenance/status", &json!({}))?;
        let revision = &status["header"]["revision"];
        call_etcd("kv/compaction", &json!({ "revision": revision })).map(drop)
    }

    /// Starts etcd, unless it runs.
    pub fn start_etcd(&self) -> Result<()> {
        let mut etcd = self.etcd.lock().unwrap();
        if etcd.is_none() {
            let mut command = Command::new(tools::path(Tool::Etcd)?);
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64").args(split(&format!(
                "--data-dir {DIR}/etcd --listen-client-urls {ETCD_URL} --advertise-client-urls {ETCD_URL}
                 --heartbeat-interval 10 --election-timeout 100 --logger zap --log-level error"
            ))?);
            *etcd = Some(Process::spawn(
                &mut command,
                self.shared.logs.create_minor("etcd"),
            )?);
            crate::eventually("etcd", || crate::curl(&format!("--fail {ETCD_URL}/health")))?;
        }
        Ok(())
    }
}

impl Shared {
    /// Returns the program that stands in for an image.
    pub fn program_for(&self, image: &str) -> Result<PathBuf> {
        let name = image
            .rsplit('/')
            .next()
            .and_then(|last| last.split([':', '@']).next())
            .unwrap_or(image);
        if let Some(program) = self.images.lock().unwrap().get(name) {
            return Ok(program.clone());
        }
        match name {
            "coredns" => tools::path(Tool::CoreDns),
            "coredns-current" => tools::path(Tool::CoreDnsCurrent),
            // These run the machine's own tools.
            "netshoot" => Ok("/usr/bin/env".into()),
            "socat" => Ok("/bin/sh".into()),
            "echo-basic" => tools::path(Tool::EchoBasic),
            "tombolo" => tombolo_binary(),
            _ => anyhow::bail!(
                "the lab has no program for the image {image}; use coredns, echo-basic or tombolo"
            ),
        }
    }
}

/// Returns the `tombolo` binary that was built along with this program, or `$TOMBOLO_LAB_BINARY`.
pub fn tombolo_binary() -> Result<PathBuf> {
    if let Some(path) = env::var_os("TOMBOLO_LAB_BINARY") {
        return Ok(tools::repository().join(path));
    }
    let program = env::current_exe()?;
    let mut candidates = program
        .ancestors()
        .skip(1)
        .take(2)
        .map(|folder| folder.join("tombolo"));
    candidates
        .find(|path| path.is_file())
        .context("the tombolo binary is not built; run `cargo xtask test`")
}

/// Calls etcd's JSON gateway.
pub(crate) fn call_etcd(path: &str, body: &Value) -> Result<Value> {
    // A CRD is too long for an argument.
    let name = format!("etcd-call-{}", nix::unistd::gettid());
    let file = write(&name, body.to_string())?;
    crate::curl(&format!(
        "--fail --data-binary @{} {ETCD_URL}/v3/{path}",
        file.display()
    ))?
    .json()
}

/// Returns a path in the lab's folder.
pub(crate) fn path(name: &str) -> PathBuf {
    Path::new(DIR).join(name)
}

pub(crate) fn write(name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
    // The draft lies outside the lab's folder, where no program that watches files will see it.
    let path = path(name);
    let draft = format!("/run/draft-{}", nix::unistd::gettid());
    fs::create_dir_all(path.parent().context("a file needs a name")?)?;
    fs::write(&draft, contents)?;
    fs::rename(draft, &path)?;
    Ok(path)
}
