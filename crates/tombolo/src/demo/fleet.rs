//! `tombolo demo --fleet`: three clusters on loopback, each a process of its own with a folder of manifests.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::process::{Child, Command};
use tokio::time::sleep;
use tombolo_api::{Kind, keys};
use tombolo_feed::authority::{Authorities, PEERS};
use tombolo_http_client::{Client, Limits};

const MANIFESTS: &str = include_str!("cluster.yaml");
const NAMES: [&str; 3] = ["east", "west", "north"];
const LIMITS: Limits = Limits {
    timeout: Duration::from_secs(1),
    max_body_bytes: 4096,
    skip_body_of: None,
};

/// Each has its own address, so that DNS answers tell them apart, and the same ports.
struct Cluster {
    name: &'static str,
    ip: Ipv4Addr,
    folder: PathBuf,
    authorities: Authorities,
}

#[derive(Clone, Copy)]
struct Ports {
    gateway: u16,
    peers: u16,
    dns: u16,
    admin: u16,
}

pub(super) async fn run(folder: &Path) -> Result<()> {
    let stop = tombolo_process::shutdown_signal().context("cannot listen for signals")?;
    let ports = Ports::find()?;
    let [east, west, north] = [0, 1, 2].map(|at| Cluster::new(at, folder));
    let clusters = [east?, west?, north?];
    let mut children = Vec::new();
    for cluster in &clusters {
        cluster.write(&clusters, ports).await?;
        children.push(cluster.start(ports)?);
    }
    let announce = async {
        for (cluster, child) in clusters.iter().zip(&mut children) {
            cluster.wait_until_ready(child, ports).await?;
        }
        let east = children[0].id().context("east has stopped")?;
        crate::print(&guide(folder, &clusters, ports, east))?;
        std::future::pending().await
    };
    let result = tokio::select! {
        result = announce => result,
        () = stop => Ok(()),
    };
    for child in &mut children {
        child.kill().await.ok();
    }
    result
}

impl Ports {
    fn find() -> Result<Self> {
        let sockets = [(); 4].map(|()| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let [gateway, peers, dns, admin] = sockets
            .each_ref()
            .map(|it| Some(it.as_ref().ok()?.local_addr().ok()?.port()));
        let ports = || {
            Some(Self {
                gateway: gateway?,
                peers: peers?,
                dns: dns?,
                admin: admin?,
            })
        };
        ports().context("cannot find free ports on loopback")
    }
}

impl Cluster {
    fn new(at: u8, parent: &Path) -> Result<Self> {
        let name = NAMES[usize::from(at)];
        let mut authorities = Authorities::default();
        authorities.renew(&PEERS, Timestamp::now())?;
        Ok(Self {
            name,
            ip: Ipv4Addr::new(127, 0, 10, at + 1),
            folder: parent.join(name),
            authorities,
        })
    }

    fn at(&self, port: u16) -> SocketAddr {
        (self.ip, port).into()
    }

    async fn write(&self, all: &[Self], ports: Ports) -> Result<()> {
        std::fs::create_dir(&self.folder)?;
        let backend = super::start_backend(self.name, true).await?;
        std::fs::write(
            self.folder.join("shop.yaml"),
            MANIFESTS.replace("$GATEWAY_PORT", &ports.gateway.to_string()),
        )?;
        std::fs::write(
            self.folder.join("pods.yaml"),
            super::slice("shop", "shop", backend),
        )?;
        write(&self.folder.join("self.yaml"), &[self.peer(ports)])?;
        let others = all.iter().filter(|it| it.name != self.name);
        let mut objects: Vec<_> = others.map(|it| it.peer(ports)).collect();
        let leaf = self
            .authorities
            .issue(&PEERS, self.name, Timestamp::now())?;
        objects.push(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": "tombolo-peers" },
            "type": keys::TLS_SECRET,
            "stringData": { "tls.crt": leaf.certificate.pem(), "tls.key": leaf.key.serialize_pem() },
        }));
        write(&self.folder.join("peers.yaml"), &objects)
    }

    fn peer(&self, ports: Ports) -> Value {
        json!({
            "apiVersion": Kind::Peer.api_version(),
            "kind": Kind::Peer.name(),
            "metadata": { "name": self.name },
            "spec": { "addresses": [self.at(ports.peers)], "caBundle": self.authorities.certificates(), "drain": false },
        })
    }

    fn start(&self, ports: Ports) -> Result<Child> {
        let log = std::fs::File::create(self.folder.with_extension("log"))?;
        let mut files = OsString::from("--files=");
        files.push(&self.folder);
        Command::new(std::env::current_exe()?)
            .args([
                "run",
                "--workers=1",
                "--dns-route-zone=fleet.test",
                "--drain-timeout=1s",
            ])
            .arg(files)
            .arg(format!("--cluster-name={}", self.name))
            .arg(format!("--bind-address={}", self.ip))
            .arg(format!("--peer-listen={}", self.at(ports.peers)))
            .arg(format!("--dns-listen={}", self.at(ports.dns)))
            .arg(format!("--admin-listen={}", self.at(ports.admin)))
            .stdin(Stdio::null())
            .stderr(log)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start {}", self.name))
    }

    async fn wait_until_ready(&self, child: &mut Child, ports: Ports) -> Result<()> {
        while child.try_wait()?.is_none() {
            let request = http::Request::get(format!("http://{}/readyz", self.at(ports.admin)))
                .body(Bytes::new())?;
            if Client::plain()
                .send(request, LIMITS)
                .await
                .is_ok_and(|it| it.status().is_success())
            {
                return Ok(());
            }
            sleep(Duration::from_millis(50)).await;
        }
        bail!(
            "{} stopped: {}",
            self.name,
            std::fs::read_to_string(self.folder.with_extension("log"))?.trim()
        )
    }
}

fn write(path: &Path, objects: &[Value]) -> Result<()> {
    let mut text = String::new();
    for object in objects {
        text += "---\n";
        text += &serde_saphyr::to_string(object)?;
    }
    Ok(std::fs::write(path, text)?)
}

fn guide(folder: &Path, [east, west, north]: &[Cluster; 3], ports: Ports, east_pid: u32) -> String {
    format!(
        "
Three clusters are running, each from its own folder in {folder}
east is {east_ip}, west is {west_ip} and north is {north_ip}. Stop them with Ctrl-C.

In another terminal, keep asking east's gateway:

  while sleep 0.5; do curl -s -H 'Host: shop.fleet.test' http://{gateway}/; done

In a third, break east. No request fails.

  # Take its only pod away, and bring it back. West answers meanwhile.
  sed -i 's/ready: true/ready: false/' {folder}/east/pods.yaml
  sed -i 's/ready: false/ready: true/' {folder}/east/pods.yaml

  # Drain it, and end the drain.
  sed -i 's/drain: false/drain: true/' {folder}/east/self.yaml
  sed -i 's/drain: true/drain: false/' {folder}/east/self.yaml

  # Its name follows its health. Ask after each of those.
  dig @{east_ip} -p {dns} shop.fleet.test +short

  # Freeze all of it, and thaw it. Its clients hang, and the others know within 2 s.
  kill -STOP {east_pid}
  kill -CONT {east_pid}

  # Each cluster's health, and why, is on the status pages: http://{east_admin}/ and http://{west_admin}/
",
        folder = folder.display(),
        east_ip = east.ip,
        west_ip = west.ip,
        north_ip = north.ip,
        gateway = east.at(ports.gateway),
        dns = ports.dns,
        east_admin = east.at(ports.admin),
        west_admin = west.at(ports.admin),
    )
}
