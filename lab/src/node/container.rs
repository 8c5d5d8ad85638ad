//! A container: a local program with the Pod's network, environment and volumes, in a root of its
//! own.

use std::collections::BTreeMap;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Container, EnvVar, Pod, Probe, Service};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::{Node, Started, cluster_dns, volume};
use crate::Process;
use crate::network::Namespace;

/// What a container sees of the machine: enough to run its programs.
const SYSTEM_FOLDERS: [&str; 9] = [
    "bin",
    "dev",
    "etc/alternatives",
    "etc/ssl",
    "lib",
    "lib64",
    "proc",
    "sys",
    "usr",
];

/// Starts a container. It fails while a Secret or ConfigMap that it needs is missing.
pub async fn start(
    node: &Node,
    pod: &Pod,
    container: &Container,
    network: &Namespace,
) -> Result<Process> {
    let program = node
        .lab
        .program_for(container.image.as_deref().unwrap_or_default())?;
    let root = crate::lab::path(&format!(
        "pods/{}/{}",
        pod.uid().unwrap_or_default(),
        container.name
    ));
    volume::write_all(node, pod, container, &root).await?;
    if node.setup.cluster_dns {
        let server = cluster_dns::address(node.cluster, node.setup.families);
        fs::create_dir_all(root.join("etc"))?;
        fs::write(
            root.join("etc/resolv.conf"),
            cluster_dns::resolv_conf(server, &pod.namespace().unwrap_or_default()),
        )?;
    } else {
        write_hosts(node, &root).await?;
    }

    let mut env = BTreeMap::from([
        ("HOSTNAME".to_owned(), pod.name_any()),
        ("PATH".to_owned(), "/usr/bin:/bin".to_owned()),
        (
            "KUBERNETES_SERVICE_HOST".to_owned(),
            node.kubernetes_service.to_string(),
        ),
        ("KUBERNETES_SERVICE_PORT".to_owned(), "443".to_owned()),
    ]);
    for source in container.env_from.iter().flatten() {
        let secret = source
            .secret_ref
            .as_ref()
            .context("the lab supports envFrom only for Secrets")?;
        for (name, value) in volume::secret(node, pod, &secret.name, secret.optional).await? {
            env.insert(name, String::from_utf8(value)?);
        }
    }
    for variable in container.env.iter().flatten() {
        let value = env_value(node, pod, network.address, variable).await?;
        env.insert(variable.name.clone(), expand(&value, &env));
    }
    // The program takes the place of the command's first word.
    let args = container
        .command
        .iter()
        .flatten()
        .skip(1)
        .chain(container.args.iter().flatten());
    let entrypoint = Path::new("/").join(program.file_name().context("a program needs a name")?);
    let mut command = Command::new(&entrypoint);
    command
        .args(args.map(|arg| expand(arg, &env)))
        .env_clear()
        .envs(&env);

    let key = format!(
        "{}/{}/{}",
        pod.namespace().unwrap_or_default(),
        pod.name_any(),
        container.name
    );
    let log = match container
        .image
        .as_deref()
        .is_some_and(|image| image.contains("echo-basic"))
    {
        true => node.lab.logs.create_minor(&key),
        false => node.lab.logs.create(&key),
    };
    let process = tokio::task::block_in_place(|| {
        network.enter(|| {
            enter_root(&root, &program, &entrypoint)
                .context("cannot prepare the container's files")?;
            Process::spawn(&mut command, log.clone())
        })
    })?;
    let started = Started {
        log,
        process: process.id(),
        env,
    };
    node.containers.lock().unwrap().insert(key, started);
    Ok(process)
}

/// With no DNS server, a container knows the Services that there were at its start.
async fn write_hosts(node: &Node, root: &Path) -> Result<()> {
    let services = Api::<Service>::all(node.client.clone())
        .list(&ListParams::default())
        .await?;
    let line = |service: &Service| {
        let address: IpAddr = service.spec.as_ref()?.cluster_ip.as_ref()?.parse().ok()?;
        Some(format!(
            "{address} {}.{}.svc\n",
            service.name_any(),
            service.namespace()?
        ))
    };
    fs::create_dir_all(root.join("etc"))?;
    Ok(fs::write(
        root.join("etc/hosts"),
        services.iter().filter_map(line).collect::<String>(),
    )?)
}

/// Gives the calling thread a mount namespace whose root holds the volumes, the system's folders
/// and the program.
fn enter_root(root: &Path, program: &Path, entrypoint: &Path) -> Result<()> {
    let bind = |source: &Path, target: &Path| {
        mount(
            Some(source),
            target,
            None::<&str>,
            MsFlags::MS_BIND | MsFlags::MS_REC,
            None::<&str>,
        )
    };
    unshare(CloneFlags::CLONE_NEWNS)?;
    for folder in SYSTEM_FOLDERS {
        let source = Path::new("/").join(folder);
        if source.exists() {
            fs::create_dir_all(root.join(folder))?;
            bind(&source, &root.join(folder))?;
        }
    }
    fs::create_dir_all(root.join("tmp"))?;
    let target = root.join(entrypoint.strip_prefix("/")?);
    fs::write(&target, "")?;
    bind(program, &target)?;
    nix::unistd::chroot(root)?;
    Ok(nix::unistd::chdir("/")?)
}

async fn env_value(node: &Node, pod: &Pod, address: Ipv4Addr, variable: &EnvVar) -> Result<String> {
    let Some(source) = &variable.value_from else {
        return Ok(variable.value.clone().unwrap_or_default());
    };
    let (mut data, key) = if let Some(field) = &source.field_ref {
        let addresses = node.setup.families.addresses(address);
        let addresses: Vec<_> = addresses.iter().map(IpAddr::to_string).collect();
        return match field.field_path.as_str() {
            "status.podIP" => Ok(addresses[0].clone()),
            "status.podIPs" => Ok(addresses.join(",")),
            "status.hostIP" => Ok(node.address().to_string()),
            path => volume::pod_field(pod, path),
        };
    } else if let Some(secret) = &source.secret_key_ref {
        (
            volume::secret(node, pod, &secret.name, secret.optional).await?,
            &secret.key,
        )
    } else if let Some(config_map) = &source.config_map_key_ref {
        (
            volume::config_map(node, pod, &config_map.name, config_map.optional).await?,
            &config_map.key,
        )
    } else {
        bail!(
            "the lab does not support the source of the variable {}",
            variable.name
        );
    };
    Ok(String::from_utf8(data.remove(key).unwrap_or_default())?)
}

/// Replaces each `$(NAME)` by its value.
fn expand(text: &str, env: &BTreeMap<String, String>) -> String {
    env.iter().fold(text.to_owned(), |text, (name, value)| {
        text.replace(&format!("$({name})"), value)
    })
}

/// The state of a container's readiness probe.
///
/// A container that is not ready is probed at every tick, to keep tests short. One that is ready is
/// probed as its Pod asks, since tests depend on how long a failure takes to show.
pub struct Readiness {
    ready: bool,
    failures: i32,
    next: Instant,
}

impl Readiness {
    pub fn new(container: &Container) -> Self {
        let delay = container
            .readiness_probe
            .as_ref()
            .and_then(|probe| probe.initial_delay_seconds);
        Self {
            ready: false,
            failures: 0,
            next: Instant::now() + seconds(delay.unwrap_or(0)),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.ready
    }

    pub async fn check(&mut self, container: &Container, address: IpAddr) {
        let Some(probe) = &container.readiness_probe else {
            self.ready = true;
            return;
        };
        if Instant::now() < self.next {
            return;
        }
        let result = timeout(
            seconds(probe.timeout_seconds.unwrap_or(1)),
            attempt(probe, container, address),
        )
        .await;
        self.failures = if matches!(result, Ok(Ok(()))) {
            0
        } else {
            self.failures.saturating_add(1)
        };
        self.ready = self.failures == 0
            || self.ready && self.failures < probe.failure_threshold.unwrap_or(3);
        if self.ready {
            self.next = Instant::now() + seconds(probe.period_seconds.unwrap_or(10));
        }
    }
}

async fn attempt(probe: &Probe, container: &Container, address: IpAddr) -> Result<()> {
    let port = probe
        .http_get
        .as_ref()
        .map(|get| &get.port)
        .or(probe.tcp_socket.as_ref().map(|tcp| &tcp.port));
    let port = match port.context("the lab runs only httpGet and tcpSocket probes")? {
        IntOrString::Int(number) => *number,
        IntOrString::String(name) => {
            let mut ports = container.ports.iter().flatten();
            ports
                .find(|port| port.name.as_ref() == Some(name))
                .context("no such port")?
                .container_port
        }
    };
    let address = SocketAddr::new(address, port.try_into()?);
    let mut stream = TcpStream::connect(address).await?;
    if let Some(get) = &probe.http_get {
        let path = get.path.as_deref().unwrap_or("/");
        stream
            .write_all(
                format!("GET {path} HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\n\r\n")
                    .as_bytes(),
            )
            .await?;
        let mut response = Vec::new();
        stream.read_to_end(&mut response).await?;
        ensure!(
            matches!(response.get("HTTP/1.1 ".len()), Some(b'2' | b'3')),
            "the probe failed"
        );
    }
    Ok(())
}

fn seconds(count: i32) -> Duration {
    Duration::from_secs(count.unsigned_abs().into())
}
