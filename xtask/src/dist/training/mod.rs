//! The traffic by which the program is optimised: a mix of what gateways and name servers see. East takes it
//! all, and passes some to west, its peer.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use anyhow::Result;
use tombolo_tools::{self as tools, Tool};

use crate::server::{Server, openssl};

mod backend;
mod queries;

const HOST: &str = "shop.training.test";
const APPS: u32 = 1_000;
const BURSTS_OF_QUERIES: u32 = 10_000;

const BROWSER: &[&str] = &[
    "-HConnection: keep-alive",
    "-HAccept-Language: en-GB,en;q=0.8",
    "-HSec-Fetch-Mode: navigate",
    "-HUpgrade-Insecure-Requests: 1",
    "-HReferer: https://shop.training.test/catalogue?page=2",
    "-HCookie: session=0d9a7c1be2f34856a1c0; theme=dark",
    "--compressed",
];
const FORM: &[&str] = &["--data", "name=lamp&count=2"];

#[derive(Clone, Copy)]
enum Listener {
    Http,
    Https,
    Tcp,
    Ingress,
    IngressTls,
    Peer,
    Dns,
    Admin,
}

/// A free port for each listener, which east and west both use, each on an address of its own.
struct Ports(Vec<u16>);

impl Ports {
    fn new() -> Result<Self> {
        // They are held until all are chosen, so that no two are the same.
        let held = (0..=Listener::Admin as usize).map(|_| TcpListener::bind("127.0.0.1:0"));
        let held = held.collect::<io::Result<Vec<_>>>()?;
        let ports = held.iter().map(|it| Ok(it.local_addr()?.port()));
        Ok(Self(ports.collect::<Result<_>>()?))
    }

    fn of(&self, listener: Listener) -> u16 {
        self.0[listener as usize]
    }
}

/// How many requests go where, with which of curl's options.
const MIX: [(u32, Listener, &str, &[&str]); 20] = [
    (20_000, Listener::Http, "/small", &[]),
    (20_000, Listener::Http, "/catalogue/lamps/small", BROWSER),
    (10_000, Listener::Https, "/small", &["--http1.1"]),
    (15_000, Listener::Https, "/small", &["--http2"]),
    (5_000, Listener::Https, "/catalogue/chunked", BROWSER),
    (4_000, Listener::Http, "/chunked", &[]),
    (2_000, Listener::Http, "/unchanged", &[]),
    (4_000, Listener::Http, "/small", FORM),
    (2_000, Listener::Https, "/small", FORM),
    (300, Listener::Http, "/large", &[]),
    (200, Listener::Https, "/large", &[]),
    (
        1_000,
        Listener::Https,
        "/small",
        &["--http1.1", "-HConnection: close"],
    ),
    (4_000, Listener::Http, "/edited/small", &[]),
    (4_000, Listener::Http, "/http2/small", &[]),
    (
        4_000,
        Listener::Http,
        "/guarded/chunked",
        &["-ustaff:secret", "--compressed"],
    ),
    (10_000, Listener::Http, "/far/small", &[]),
    (1_000, Listener::Http, "/far/small", FORM),
    (8_000, Listener::Ingress, "/api/small", BROWSER),
    (10_000, Listener::Tcp, "/small", &[]),
    (300, Listener::Tcp, "/large", &[]),
];

/// Returns the records that the instrumented program writes as it exits. It fails unless every request succeeds.
pub fn run(program: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
    run_up_to(u32::MAX, program, folder)
}

fn run_up_to(most_requests: u32, program: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
    let backend = backend::start()?;
    let ports = Ports::new()?;
    write_manifests(folder, &ports, backend)?;
    let west = start(program, folder, &ports, "west", "127.0.0.2")?;
    let mut east = start(program, folder, &ports, "east", "127.0.0.1")?;
    east.wait_until(|| {
        fs::read_to_string(folder.join("east.log")).is_ok_and(|log| log.contains("peer is up"))
    })?;

    for (count, listener, path, options) in MIX {
        let count = count.min(most_requests);
        let scheme = match listener {
            Listener::Https => "https",
            _ => "http",
        };
        let mut curl = Command::new(tools::path(Tool::Curl)?);
        curl.args("--no-progress-meter --fail --fail-early --insecure --noproxy *".split(' '))
            .args("--parallel --parallel-max 16 --output /dev/null".split(' '))
            .args([
                "--connect-to",
                &format!("::127.0.0.1:{}", ports.of(listener)),
            ])
            .args(options)
            .arg(format!("{scheme}://{HOST}{path}?n=[1-{count}]"));
        tools::run(&mut curl)?;
    }
    let name_server = SocketAddr::from(([127, 0, 0, 1], ports.of(Listener::Dns)));
    queries::send(name_server, BURSTS_OF_QUERIES.min(most_requests))?;

    east.stop()?;
    west.stop()?;
    Ok(["east", "west"].map(|name| record(folder, name)).into())
}

fn record(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.profraw"))
}

fn write_manifests(folder: &Path, ports: &Ports, backend: SocketAddr) -> Result<()> {
    let new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key";
    let names = format!("-subj /CN={HOST} -addext subjectAltName=DNS:east,DNS:west");
    openssl(
        folder,
        &format!("req -x509 {new_key} -out certificate {names}"),
    )?;
    let quoted = |file| anyhow::Ok(format!("{:?}", fs::read_to_string(folder.join(file))?));

    let mut manifests = include_str!("site.yaml").to_owned();
    manifests.extend(
        (0..APPS).map(|number| include_str!("app.yaml").replace("$APP", &format!("app-{number}"))),
    );
    let manifests = manifests
        .replace("$HTTP_PORT", &ports.of(Listener::Http).to_string())
        .replace("$HTTPS_PORT", &ports.of(Listener::Https).to_string())
        .replace("$TCP_PORT", &ports.of(Listener::Tcp).to_string())
        .replace("$PEER_PORT", &ports.of(Listener::Peer).to_string())
        .replace("$BACKEND_PORT", &backend.port().to_string())
        .replace("$CERTIFICATE", &quoted("certificate")?)
        .replace("$KEY", &quoted("key")?);
    Ok(fs::write(folder.join("training.yaml"), manifests)?)
}

fn start(program: &Path, folder: &Path, ports: &Ports, name: &str, ip: &str) -> Result<Server> {
    let address = |listener| format!("{ip}:{}", ports.of(listener));
    let mut command = Command::new(program);
    // The profiler's counters are not atomic, so there is one worker.
    command
        .current_dir(folder)
        .env("LLVM_PROFILE_FILE", record(folder, name))
        .args("run --roles gateway,dns --files training.yaml --workers 1".split(' '))
        .args(["--cluster-name", name, "--peer-secret", "default/site"])
        .args(["--bind-address", ip])
        .args(["--peer-listen", &address(Listener::Peer)])
        .args(["--dns-listen", &address(Listener::Dns)])
        .args(["--admin-listen", &address(Listener::Admin)])
        .args([
            "--ingress-http-port",
            &ports.of(Listener::Ingress).to_string(),
        ])
        .args([
            "--ingress-https-port",
            &ports.of(Listener::IngressTls).to_string(),
        ]);
    let mut server = Server::start(&mut command, &folder.join(format!("{name}.log")))?;
    server.wait_until(|| (ports.0.iter()).all(|&port| TcpStream::connect((ip, port)).is_ok()))?;
    Ok(server)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_request_is_served() {
        let folder = tools::target_dir().join("tmp/training");
        fs::create_dir_all(&folder).unwrap();
        run_up_to(3, &tools::target_dir().join("debug/tombolo"), &folder).unwrap();
    }
}
