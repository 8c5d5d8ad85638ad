//! DNS queries per CPU-second beside CoreDNS, Knot and NSD, and memory with many names.

use std::fmt::Write as _;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tombolo_tools::{self as tools, Tool};

use super::harness::{LOAD_CORE, Options, SERVER_CORE, pinned, scratch_dir};
use super::report::{figure, method, number, publish, ratios, table};
use crate::server::{Server, free_address};

const NAMES: u32 = 10_000;
const NAMES_FOR_MEMORY: u32 = 100_000;

/// Makes the command of a server that serves the files of a folder on an address.
type Launcher<'a> = &'a dyn Fn(&Path, SocketAddr) -> Result<Command>;

pub fn run(options: &Options) -> Result<()> {
    let binary = options.tombolo()?;
    let ours: Launcher = &|folder, address| tombolo(&binary, folder, address);
    let launchers: [(&str, Launcher); 4] = [
        ("tombolo", ours),
        ("CoreDNS", &coredns),
        ("Knot", &knot),
        ("NSD", &nsd),
    ];

    let folder = scratch_dir("dns")?;
    write_inputs(&folder, NAMES)?;
    let mut servers = Vec::new();
    for (name, launcher) in launchers {
        servers.push((name, start(name, launcher, &folder)?, Vec::new()));
    }
    // The servers take turns, so that a noisy moment does not fall on one of them alone.
    for _ in 0..options.rounds {
        for (name, (server, address), samples) in &mut servers {
            let before = server.cpu_seconds()?;
            let queries = load(&folder, *address, options.seconds)
                .with_context(|| format!("measuring {name}"))?;
            samples.push(queries / (server.cpu_seconds()? - before));
        }
    }
    let header = [
        "Server",
        "Queries per CPU-second",
        "tombolo's ratio",
        "Resident MB",
    ];
    let mut rows = vec![header.map(str::to_owned).to_vec()];
    let our_samples = servers[0].2.clone();
    for (name, (server, _), samples) in servers {
        rows.push(vec![
            name.to_owned(),
            figure(&samples),
            figure(&ratios(&our_samples, &samples)),
            number(server.resident_megabytes()?),
        ]);
    }

    let folder = scratch_dir("dns-memory")?;
    write_inputs(&folder, NAMES_FOR_MEMORY)?;
    let (server, address) = start("tombolo", ours, &folder)?;
    load(&folder, address, options.seconds)?;
    let memory = format!(
        "With {} names from files, tombolo holds {} MB.",
        number(NAMES_FOR_MEMORY.into()),
        number(server.resident_megabytes()?)
    );
    publish(
        "dns",
        &format!("{}\n{} {memory}", table(&rows), method(options)),
    )
}

/// Writes the same names as slices and as a zone file, and the queries for them.
fn write_inputs(folder: &Path, names: u32) -> Result<()> {
    let mut slices = String::new();
    let mut queries = String::new();
    let mut zone =
        "$ORIGIN xcc.test.\n$TTL 30\n@ SOA ns.dns hostmaster 1 7200 1800 86400 30\n@ NS ns.dns\n"
            .to_owned();
    for index in 0..names {
        let address = Ipv4Addr::from(0x0a00_0001 + index);
        writeln!(zone, "service-{index}.apps A {address}")?;
        writeln!(
            slices,
            "---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: service-{index}
  namespace: xcc-dns
  annotations:
    connectivity.tanzu.vmware.com/dns-hostname: service-{index}.apps.xcc.test
addressType: IPv4
endpoints:
- addresses: [{address}]"
        )?;
        // A prime stride visits every name, in an order unlike that of the files.
        let label = if index % 10 == 9 {
            "missing"
        } else {
            "service"
        };
        writeln!(queries, "{label}-{}.apps.xcc.test A", index * 7919 % names)?;
    }
    for (file, text) in [
        ("slices.yaml", slices),
        ("zone", zone),
        ("queries", queries),
    ] {
        fs::write(folder.join(file), text)?;
    }
    Ok(())
}

fn start(name: &str, launcher: Launcher, folder: &Path) -> Result<(Server, SocketAddr)> {
    let address = free_address()?;
    let mut server = Server::start(
        launcher(folder, address)?.current_dir(folder),
        &folder.join(format!("{name}.log")),
    )?;
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.set_read_timeout(Some(Duration::from_millis(100)))?;
    server.wait_until(|| {
        let query =
            b"\0\x01\0\0\0\x01\0\0\0\0\0\0\x09service-0\x04apps\x03xcc\x04test\0\0\x01\0\x01";
        let mut reply = [0; 512];
        let has_one_answer = |reply: &[u8]| reply[6..8] == [0, 1];
        socket.send_to(query, address).is_ok()
            && socket.recv(&mut reply).is_ok()
            && has_one_answer(&reply)
    })?;
    Ok((server, address))
}

/// Runs dnsperf, checks that the answers were the expected mix, and returns how many there were.
fn load(folder: &Path, address: SocketAddr, seconds: u32) -> Result<f64> {
    let mut dnsperf = pinned(LOAD_CORE, &tools::path(Tool::Dnsperf)?)?;
    dnsperf.args([
        "-s",
        &address.ip().to_string(),
        "-p",
        &address.port().to_string(),
    ]);
    dnsperf
        .args([
            "-l",
            &seconds.to_string(),
            "-c",
            "4",
            "-q",
            "128",
            "-t",
            "1",
            "-d",
        ])
        .arg(folder.join("queries"));
    let report = tools::output(&mut dnsperf)?;
    let figure = |label: &str| {
        let number = report
            .split_once(label)
            .and_then(|(_, rest)| rest.split_whitespace().next()?.parse::<f64>().ok());
        number.with_context(|| format!("dnsperf did not report {label:?}:\n{report}"))
    };
    let completed = figure("Queries completed:")?;
    let hits = figure("NOERROR")?;
    let misses = figure("NXDOMAIN")?;
    ensure!(
        hits + misses == completed && (misses / completed - 0.1).abs() < 0.01,
        "wrong answers:\n{report}"
    );
    Ok(completed)
}

fn tombolo(binary: &Path, _: &Path, address: SocketAddr) -> Result<Command> {
    let mut command = pinned(SERVER_CORE, binary)?;
    command.args([
        "run",
        "--roles",
        "dns",
        "--files",
        "slices.yaml",
        "--workers",
        "1",
    ]);
    command.args([
        "--dns-listen",
        &address.to_string(),
        "--admin-listen",
        &free_address()?.to_string(),
    ]);
    Ok(command)
}

fn coredns(folder: &Path, address: SocketAddr) -> Result<Command> {
    let config = format!(
        "xcc.test:{} {{\n  bind {}\n  file zone\n}}\n",
        address.port(),
        address.ip()
    );
    peer(Tool::CoreDns, &["-conf"], &folder.join("Corefile"), &config)
}

fn knot(folder: &Path, address: SocketAddr) -> Result<Command> {
    let ip = address.ip();
    let port = address.port();
    let storage = folder.display();
    let config = format!(
        r#"server:
  listen: {ip}@{port}
  rundir: "{storage}"
  udp-workers: 1
  tcp-workers: 1
  background-workers: 1
database:
  storage: "{storage}"
zone:
  - domain: xcc.test
    file: "{storage}/zone"
"#
    );
    peer(Tool::Knot, &["-c"], &folder.join("knot.conf"), &config)
}

fn nsd(folder: &Path, address: SocketAddr) -> Result<Command> {
    let ip = address.ip();
    let port = address.port();
    let storage = folder.display();
    let config = format!(
        r#"server:
  ip-address: {ip}@{port}
  server-count: 1
  rrl-ratelimit: 0
  minimal-responses: yes
  username: ""
  database: ""
  zonesdir: "{storage}"
  xfrdir: "{storage}"
  pidfile: "nsd.pid"
  xfrdfile: "nsd.state"
  zonelistfile: "nsd.list"
remote-control:
  control-enable: no
zone:
  name: xcc.test
  zonefile: zone
"#
    );
    peer(Tool::Nsd, &["-d", "-c"], &folder.join("nsd.conf"), &config)
}

/// Saves a peer's configuration and returns its command, with the file as the last argument.
fn peer(tool: Tool, args: &[&str], file: &Path, config: &str) -> Result<Command> {
    fs::write(file, config)?;
    let mut command = pinned(SERVER_CORE, &tools::path(tool)?)?;
    command.args(args).arg(file);
    Ok(command)
}
