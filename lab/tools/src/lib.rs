//! Installs the programs that tests and benchmarks run: pinned, once, on first use.
//!
//! They go into `.tools/` in the repository, or into `$TOMBOLO_LAB_TOOLS`. Installing needs only
//! Python, and any number of processes may ask at once. To add a program, add a [`Tool`] and say
//! where it comes from in `Tool::source`.
//!
//! `xtask` depends on this crate and is built before everything else, so keep its dependencies
//! tiny.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

const RATTLER: &str = "py-rattler==0.30.0";
const KUBERNETES: Source = Source::Conda(&["kubernetes-server=1.34.3", "kubernetes-client=1.34.3"]);

/// A program that [`path`] can provide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    CargoDeny,
    CargoFuzz,
    /// Cluster API's core manager.
    ClusterApi,
    Clusterctl,
    /// An old version, which needs no build.
    CoreDns,
    CoreDnsCurrent,
    Curl,
    Dnsperf,
    /// The conformance suite's backend: HTTP, gRPC, TCP and UDP echo servers.
    EchoBasic,
    Etcd,
    Go,
    H2load,
    H2spec,
    Haproxy,
    Helm,
    Knot,
    KubeApiserver,
    KubeControllerManager,
    KubeProxy,
    Kubectl,
    /// Speaks the protocol of `kubectl exec` for the stand-in node.
    KubeletExec,
    /// A stand-in for AWS. The `python` beside it has boto3.
    Moto,
    Mypy,
    Netcat,
    Nft,
    Nginx,
    Node,
    Nsd,
    Nsenter,
    Nslookup,
    Oauth2Proxy,
    Openssl,
    /// The OpenTelemetry Collector's receiver, which prints the spans that it gets.
    OtlpReceiver,
    Prometheus,
    Promtool,
    Ruff,
    Runc,
    Setpriv,
    Shellcheck,
    Socat,
    Taskset,
    Traefik,
    Unshare,
    Valgrind,
    Valkey,
    /// Sends commands to a running valgrind.
    Vgdb,
}

enum Source {
    /// Packages of conda-forge.
    Conda(&'static [&'static str]),
    /// The system's program if it has one that is recent enough; else packages of conda-forge.
    SystemOrConda(&'static [&'static str]),
    /// Packages of PyPI.
    Pip(&'static [&'static str]),
    /// A crate of crates.io, built here.
    Crate(&'static str),
    /// A Go package, at the version that `conformance/go.mod` requires.
    Go(&'static str),
    /// A folder of the repository with a Go module of its own.
    GoModule(&'static str),
    /// The system's program, from the named Debian package. `cargo xtask test` may need only
    /// essential ones.
    System(&'static str),
}

impl Tool {
    /// Returns the program's file name, and where it comes from.
    fn source(self) -> (&'static str, Source) {
        let util_linux = Source::SystemOrConda(&["util-linux=2.42.2"]);
        match self {
            Self::CargoDeny => ("cargo-deny", Source::Conda(&["cargo-deny=0.19.0"])),
            Self::CargoFuzz => ("cargo-fuzz", Source::Crate("cargo-fuzz@0.13.2")),
            Self::ClusterApi => ("cluster-api", Source::Go("sigs.k8s.io/cluster-api/core")),
            Self::Clusterctl => (
                "clusterctl",
                Source::Go("sigs.k8s.io/cluster-api/cmd/clusterctl"),
            ),
            Self::CoreDns => ("coredns", Source::Conda(&["coredns=1.8.4"])),
            Self::CoreDnsCurrent => ("coredns", Source::Go("./coredns")),
            Self::Curl => ("curl", Source::SystemOrConda(&["curl=8.23.0"])),
            Self::Dnsperf => ("dnsperf", Source::System("dnsperf")),
            Self::EchoBasic => (
                "echo-basic",
                Source::Go("sigs.k8s.io/gateway-api/conformance/echo-basic"),
            ),
            Self::Etcd => ("etcd", Source::Conda(&["etcd=3.4.16"])),
            Self::Go => ("go", Source::SystemOrConda(&["go-nocgo=1.26.3"])),
            Self::H2load => ("h2load", Source::System("nghttp2-client")),
            Self::H2spec => (
                "h2spec",
                Source::Go("github.com/summerwind/h2spec/cmd/h2spec"),
            ),
            Self::Haproxy => ("haproxy", Source::System("haproxy")),
            Self::Helm => ("helm", Source::Conda(&["kubernetes-helm=4.2.0"])),
            Self::Knot => ("knotd", Source::System("knot")),
            Self::KubeApiserver => ("kube-apiserver", KUBERNETES),
            Self::KubeControllerManager => ("kube-controller-manager", KUBERNETES),
            Self::KubeProxy => ("kube-proxy", Source::Conda(&["kubernetes-node=1.34.3"])),
            Self::Kubectl => ("kubectl", KUBERNETES),
            Self::KubeletExec => ("kubelet-exec", Source::Go("./exec")),
            Self::Moto => ("moto_server", Source::Pip(&["moto[server]==5.2.1"])),
            Self::Mypy => ("mypy", Source::Pip(&["mypy==1.18.2", RATTLER])),
            Self::Netcat => ("nc", Source::System("netcat-openbsd")),
            Self::Nft => ("nft", Source::System("nftables")),
            Self::Nginx => ("nginx", Source::Conda(&["nginx=1.31.1"])),
            Self::Node => ("node", Source::SystemOrConda(&["nodejs=22"])),
            Self::Nsd => ("nsd", Source::System("nsd")),
            Self::Nsenter => ("nsenter", Source::System("util-linux")),
            Self::Nslookup => ("nslookup", Source::System("bind9-dnsutils")),
            Self::Oauth2Proxy => ("oauth2-proxy", Source::Conda(&["oauth2-proxy=7.15.1"])),
            Self::Openssl => ("openssl", Source::System("openssl")),
            Self::OtlpReceiver => ("otlp-receiver", Source::GoModule("lab/tools/otlp-receiver")),
            Self::Prometheus => ("prometheus", Source::System("prometheus")),
            Self::Promtool => ("promtool", Source::System("prometheus")),
            Self::Ruff => ("ruff", Source::Pip(&["ruff==0.14.0"])),
            Self::Runc => ("runc", Source::System("runc")),
            Self::Setpriv => ("setpriv", Source::System("util-linux")),
            Self::Shellcheck => ("shellcheck", Source::Conda(&["shellcheck=0.11.0"])),
            Self::Socat => ("socat", Source::System("socat")),
            Self::Taskset => ("taskset", util_linux),
            Self::Traefik => ("traefik", Source::Conda(&["traefik=3.7.1"])),
            Self::Unshare => ("unshare", util_linux),
            Self::Valgrind => ("valgrind", Source::System("valgrind")),
            Self::Valkey => ("valkey-server", Source::Conda(&["valkey-server=9.1.0"])),
            Self::Vgdb => ("vgdb", Source::System("valgrind")),
        }
    }

    /// Tells whether the system's copy will do. Go must be able to read the conformance module
    /// without a download.
    fn is_recent(self, program: &Path) -> bool {
        let mut go = Command::new(program);
        go.current_dir(repository().join("conformance"))
            .env("GOTOOLCHAIN", "local")
            .args(["list", "-m"]);
        self != Self::Go || output(&mut go).is_ok()
    }
}

/// Returns the path of a program, installing it if need be.
///
/// A lab has no network, so a test that needs an unusual tool calls this before it enters the lab.
pub fn path(tool: Tool) -> Result<PathBuf> {
    let (program, source) = tool.source();
    let prefix = match source {
        Source::Conda(specs) => conda(specs),
        Source::SystemOrConda(specs) => {
            match on_system(program).filter(|path| tool.is_recent(path)) {
                Some(path) => return Ok(path),
                None => conda(specs),
            }
        }
        Source::Pip(specs) => pip(specs),
        Source::Crate(spec) => install_once(&spec.replace('@', "-"), |prefix| {
            run(Command::new("cargo")
                .args(["install", "--locked", "--debug", spec, "--root"])
                .arg(prefix))
        }),
        Source::Go(package) => {
            install_once(&format!("{program}-{}", go_modules_digest()?), |prefix| {
                run(go()?
                    .args(["build", "-o"])
                    .arg(prefix.join("bin").join(program))
                    .arg(package))
            })
        }
        Source::GoModule(folder) => {
            let folder = repository().join(folder);
            let version = digest(&[folder.join("go.mod"), folder.join("main.go")])?;
            install_once(&format!("{program}-{version}"), |prefix| {
                let binary = prefix.join("bin").join(program);
                run(go()?.current_dir(&folder).args(["build", "-o"]).arg(binary))
            })
        }
        Source::System(package) => {
            return on_system(program).with_context(|| {
                format!("{program} is not installed; on Debian and Ubuntu: apt install {package}")
            });
        }
    };
    let prefix = prefix.with_context(|| format!("cannot install {program}"))?;
    let mut candidates = ["bin", "sbin"]
        .into_iter()
        .map(|folder| prefix.join(folder).join(program));
    candidates
        .find(|path| path.is_file())
        .with_context(|| format!("{} holds no {program}", prefix.display()))
}

/// Returns the folder of the official Gateway API CRDs, with `standard` and `experimental` in it.
pub fn gateway_api_crds() -> Result<PathBuf> {
    install_once(
        &format!("gateway-api-crds-{}", go_modules_digest()?),
        |prefix| {
            let module = go_module("sigs.k8s.io/gateway-api")?;
            for channel in ["standard", "experimental"] {
                fs::create_dir_all(prefix.join(channel))?;
                for entry in fs::read_dir(module.join("config/crd").join(channel))? {
                    let entry = entry?;
                    let text = fs::read_to_string(entry.path())?;
                    // This leaves out the admission policy, which would refuse a test's older CRDs.
                    if text.contains("\nkind: CustomResourceDefinition") {
                        fs::write(prefix.join(channel).join(entry.file_name()), text)?;
                    }
                }
            }
            Ok(())
        },
    )
}

/// Returns the folder that has the `node_modules` of the tests' scripts.
pub fn node_packages() -> Result<PathBuf> {
    const PACKAGES: [&str; 2] = ["oidc-provider@8.8.1", "playwright-core@1.64.1"];
    let node = path(Tool::Node)?;
    install_once(&PACKAGES.join("+").replace('@', "-"), |prefix| {
        // npm is a script, and this Node.js need not be on the path.

        let mut npm = Command::new(&node);
        npm.arg(node.with_file_name("npm")).args([
            "install",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
            "--no-update-notifier",
            "--prefix",
        ]);
        run(npm.arg(prefix).args(PACKAGES).stdout(Stdio::null()))
    })
}

/// Returns the folder of a Go module: one that `conformance/go.mod` requires, or `MODULE@VERSION`.
pub fn go_module(module: &str) -> Result<PathBuf> {
    let name = format!("{}-{}", module.replace('/', "-"), go_modules_digest()?);
    let prefix = install_once(&name, |prefix| {
        let described = output(go()?.args(["mod", "download", "-json", module]))?;
        let folder = described
            .lines()
            .find_map(|line| line.trim().strip_prefix("\"Dir\": \""));
        fs::create_dir_all(prefix)?;
        let folder = folder
            .context("it has no folder")?
            .trim_end_matches(['"', ',']);
        Ok(std::os::unix::fs::symlink(folder, prefix.join("source"))?)
    })?;
    Ok(prefix.join("source").canonicalize()?)
}

/// Returns a `go` command that works in the conformance module.
pub fn go() -> Result<Command> {
    let mut command = Command::new(path(Tool::Go)?);
    command
        .current_dir(repository().join("conformance"))
        .env("CGO_ENABLED", "0")
        .env("GOWORK", "off");
    // It may belong to a Go that is too old.
    command.env_remove("GOROOT");
    Ok(command)
}

/// Installs several programs.
pub fn install(tools: &[Tool]) -> Result<()> {
    for tool in tools {
        path(*tool)?;
    }
    Ok(())
}

/// Returns the root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .expect("this crate lies two folders deep")
}

/// Returns Cargo's target folder.
pub fn target_dir() -> PathBuf {
    repository().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// Finds a program on `PATH`, or in the `sbin` folders that an ordinary user's `PATH` lacks.
pub fn on_system(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/sbin".into(), "/sbin".into()]);
    folders
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

/// Drops a program from the kernel's cache. A file that was just written is cached in large pieces, and each is
/// mapped whole. So whatever wrote the program would decide a quarter of its resident memory.
pub fn uncache(program: &Path) -> Result<()> {
    File::open(program)?.sync_all()?;
    run(Command::new("dd")
        .args(["iflag=nocache", "count=0", "status=none"])
        .arg(format!("if={}", program.display())))
}

/// Runs a command to its end with its output shown, and fails if it does.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

/// Runs a command to its end and returns its standard output. If it fails, the error holds all that
/// it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{command:?} ended with {}\n{stdout}{stderr}",
        output.status
    );
    Ok(stdout.into_owned())
}

/// It changes with the version of any module.
fn go_modules_digest() -> Result<String> {
    digest(&[repository().join("conformance/go.mod")])
}

fn digest(files: &[PathBuf]) -> Result<String> {
    let mut hasher = DefaultHasher::new();
    for file in files {
        fs::read(file)?.hash(&mut hasher);
    }
    Ok(format!("{:08x}", hasher.finish() as u32))
}

fn conda(specs: &[&str]) -> Result<PathBuf> {
    install_once(&specs.join("+"), |prefix| {
        let mut python = Command::new(pip(&[RATTLER])?.join("bin/python"));
        python.env("RATTLER_CACHE_DIR", prefix.with_file_name("cache"));
        run(python
            .args(["-c", include_str!("conda_install.py")])
            .arg(prefix)
            .args(specs))
    })
}

fn pip(specs: &[&str]) -> Result<PathBuf> {
    install_once(&specs.join("+"), |prefix| {
        output(Command::new("python3").args(["-m", "venv"]).arg(prefix))
            .context("Python 3 with its venv module is needed; on Debian and Ubuntu: apt install python3-venv")?;
        // Most of what moto brings is never imported, so Python may compile on demand.
        run(Command::new(prefix.join("bin/python"))
            .args(["-m", "pip", "install", "--no-compile"])
            .args(specs)
            .stdout(Stdio::null()))
    })
}

/// Fills a folder of the given name unless that was done before. An interrupted installation starts
/// afresh.
fn install_once(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let root =
        repository().join(env::var_os("TOMBOLO_LAB_TOOLS").unwrap_or_else(|| ".tools".into()));
    let name = name.replace("==", "-").replace(['=', '[', ']'], "-");
    let prefix = root.join(&name);
    let done = prefix.join(".installed");
    if done.exists() {
        return Ok(prefix);
    }
    fs::create_dir_all(&root).with_context(|| format!("cannot create {}", root.display()))?;
    let lock = File::create(root.join(format!("{name}.lock")))?;
    lock.lock()?;
    if !done.exists() {
        eprintln!("Installing {name} into {}", root.display());
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        install(&prefix)?;
        File::create(done)?;
    }
    Ok(prefix)
}
