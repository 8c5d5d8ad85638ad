//! The servers that take the training's traffic, and what they serve.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use anyhow::Result;

use crate::server::{Server, openssl};

pub const HOST: &str = "shop.training.test";
pub const APPS: u32 = 1_000;

/// One process. Each has an address of its own, and the same ports.
#[derive(Clone, Copy)]
pub struct Node {
    name: &'static str,
    ip: Ipv4Addr,
    /// Whether it has a peer, and is a name server too.
    is_in_fleet: bool,
}

pub const EAST: Node = Node {
    name: "east",
    ip: Ipv4Addr::new(127, 0, 0, 1),
    is_in_fleet: true,
};
pub const WEST: Node = Node {
    name: "west",
    ip: Ipv4Addr::new(127, 0, 0, 2),
    is_in_fleet: true,
};
pub const ALONE: Node = Node {
    name: "alone",
    ip: Ipv4Addr::new(127, 0, 0, 3),
    is_in_fleet: false,
};

#[derive(Clone, Copy)]
pub enum Listener {
    Http,
    Https,
    Tcp,
    Ingress,
    IngressTls,
    Peer,
    Dns,
    Admin,
}

pub struct Site<'a> {
    program: &'a Path,
    folder: &'a Path,
    /// By listener.
    ports: Vec<u16>,
}

impl<'a> Site<'a> {
    pub fn new(program: &'a Path, folder: &'a Path, backend: SocketAddr) -> Result<Self> {
        // They are held until all are chosen, so that no two are the same.
        let held = (0..=Listener::Admin as usize).map(|_| TcpListener::bind("127.0.0.1:0"));
        let held = held.collect::<io::Result<Vec<_>>>()?;
        let ports = held.iter().map(|it| Ok(it.local_addr()?.port()));
        let site = Self {
            program,
            folder,
            ports: ports.collect::<Result<_>>()?,
        };
        site.write_manifests(backend)?;
        Ok(site)
    }

    pub fn start(&self, node: Node) -> Result<Server> {
        use Listener::{Admin, Dns, Http, Https, Ingress, IngressTls, Peer, Tcp};
        let address = |listener| self.address(node, listener).to_string();
        let mut listeners = vec![Http, Https, Tcp, Ingress, IngressTls, Admin];
        let mut command = Command::new(self.program);
        // The profiler's counters are not atomic, so there is one worker.
        command
            .current_dir(self.folder)
            .env("LLVM_PROFILE_FILE", self.record(node))
            .args("run --files training.yaml --workers 1".split(' '))
            .args(["--bind-address", &node.ip.to_string()])
            .args(["--admin-listen", &address(Admin)])
            .args(["--ingress-http-port", &self.port(Ingress)])
            .args(["--ingress-https-port", &self.port(IngressTls)]);
        if node.is_in_fleet {
            command
                .args(["--roles", "gateway,dns", "--cluster-name", node.name])
                .args(["--peer-secret", "default/site"])
                .args(["--peer-listen", &address(Peer)])
                .args(["--dns-listen", &address(Dns)]);
            listeners.extend([Peer, Dns]);
        } else {
            command.args(["--roles", "gateway"]);
        }
        let mut server = Server::start(&mut command, &self.log(node))?;
        let listens = |&listener| TcpStream::connect(self.address(node, listener)).is_ok();
        server.wait_until(|| listeners.iter().all(listens))?;
        Ok(server)
    }

    pub fn address(&self, node: Node, listener: Listener) -> SocketAddr {
        (node.ip, self.ports[listener as usize]).into()
    }

    pub fn log(&self, node: Node) -> PathBuf {
        self.folder.join(format!("{}.log", node.name))
    }

    /// Where an instrumented program writes its counts as it exits.
    pub fn record(&self, node: Node) -> PathBuf {
        self.folder.join(format!("{}.profraw", node.name))
    }

    fn port(&self, listener: Listener) -> String {
        self.ports[listener as usize].to_string()
    }

    fn write_manifests(&self, backend: SocketAddr) -> Result<()> {
        let folder = self.folder;
        let new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key";
        let names = format!("-subj /CN={HOST} -addext subjectAltName=DNS:east,DNS:west");
        openssl(
            folder,
            &format!("req -x509 {new_key} -out certificate {names}"),
        )?;
        let quoted = |file| anyhow::Ok(format!("{:?}", fs::read_to_string(folder.join(file))?));

        let app = |number| include_str!("app.yaml").replace("$APP", &format!("app-{number}"));
        let mut manifests = include_str!("site.yaml").to_owned();
        manifests.extend((0..APPS).map(app));
        let manifests = manifests
            .replace("$HTTP_PORT", &self.port(Listener::Http))
            .replace("$HTTPS_PORT", &self.port(Listener::Https))
            .replace("$TCP_PORT", &self.port(Listener::Tcp))
            .replace("$PEER_PORT", &self.port(Listener::Peer))
            .replace("$BACKEND_PORT", &backend.port().to_string())
            .replace("$CERTIFICATE", &quoted("certificate")?)
            .replace("$KEY", &quoted("key")?);
        Ok(fs::write(folder.join("training.yaml"), manifests)?)
    }
}
