//! Stalled clients, a hung Service and a blocked log, all at once.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;

use crate::{HOST_ADDRESS, Lab, Process, curl, eventually};

/// The limit that the process must have been given.
pub const MEMORY_MIB: u64 = 256;
const CONNECTIONS: usize = 1000;
const STREAMS: u32 = 64;
const DURATION: Duration = Duration::from_secs(10);

/// The two Services, each with a route for the host `NAME.test`.
const HUNG: (&str, u16) = ("hung", 9101);
const BULKY: (&str, u16) = ("bulky", 9102);
const BULKY_BYTES: usize = 48 * 1024;

/// Routes from the Gateway of this name, their Services and their slices.
pub fn objects(gateway: &str) -> Vec<Value> {
    let of_service = |(name, port): (&str, u16)| {
        [
            json!({
                "apiVersion": "v1", "kind": "Service", "metadata": { "name": name },
                "spec": { "ports": [{ "port": 80 }] },
            }),
            json!({
                "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
                "metadata": { "name": name, "labels": { "kubernetes.io/service-name": name } },
                "addressType": "IPv4",
                "ports": [{ "port": port }],
                "endpoints": [{ "addresses": [HOST_ADDRESS] }],
            }),
            json!({
                "apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": { "name": name },
                "spec": {
                    "parentRefs": [{ "name": gateway }],
                    "hostnames": [format!("{name}.test")],
                    "rules": [{ "backendRefs": [{ "name": name, "port": 80 }] }],
                },
            }),
        ]
    };
    [HUNG, BULKY].into_iter().flat_map(of_service).collect()
}

/// Overloads a process that serves [`objects`] at `gateway`. It fails unless both probes answer
/// throughout, work is shed, and memory stays under the limit and then comes back.
pub fn strike(
    lab: &Lab,
    tombolo: &Process,
    gateway: SocketAddr,
    admin: SocketAddr,
) -> Result<String> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let memory_mib = || anyhow::Ok(tombolo.memory_kib("RssAnon")? / 1024);
    let shed = || {
        let metrics = curl(&format!("http://{admin}/metrics"))?.body;
        let series = r#"tombolo_proxy_errors_total{reason="memory_limit"} "#;
        let count = metrics.lines().find_map(|line| line.strip_prefix(series));
        anyhow::Ok(count.context("no such series")?.parse::<u64>()?)
    };
    let mut tasks = JoinSet::new();
    tasks.spawn(serve(HUNG.1, None));
    tasks.spawn(serve(BULKY.1, Some(BULKY_BYTES)));
    eventually("the routes to be served", || {
        ensure!(curl(&format!("-H 'Host: {}.test' http://{gateway}/", BULKY.0))?.status == 200);
        Ok(())
    })?;
    let before_mib = memory_mib()?;
    let shed_before = shed()?;

    let blocked = tombolo.block_log()?;
    for number in 0..CONNECTIONS {
        let stream = lab.block_on(TcpStream::connect(gateway))?;
        tasks.spawn(stall(stream, number));
    }
    let began = Instant::now();
    let mut peak_mib = 0;
    while began.elapsed() < DURATION || shed()? == shed_before {
        ensure!(
            began.elapsed() < 6 * DURATION,
            "nothing was shed, at {peak_mib} MiB"
        );
        for probe in ["healthz", "readyz"] {
            let answer = curl(&format!("--max-time 5 http://{admin}/{probe}"))?;
            ensure!(answer.status == 200, "/{probe} gave {answer:?}");
            peak_mib = peak_mib.max(memory_mib()?);
        }
        ensure!(peak_mib < MEMORY_MIB, "memory reached {peak_mib} MiB");
        std::thread::sleep(Duration::from_millis(20));
    }
    drop(blocked);
    lab.block_on(tasks.shutdown());

    let after_mib = eventually("memory to come back", || {
        let after_mib = memory_mib()?;
        ensure!(
            after_mib <= before_mib + 24,
            "{after_mib} MiB, from {before_mib}"
        );
        Ok(after_mib)
    })?;
    Ok(format!(
        "shed {} times; memory went from {before_mib} to {peak_mib} to {after_mib} MiB",
        shed()? - shed_before
    ))
}

/// Answers each request with this many bytes, or else reads nothing.
async fn serve(port: u16, length: Option<usize>) -> Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::UNSPECIFIED, port).into())?;
    let listener = socket.listen(4096)?;
    let mut connections = JoinSet::new();
    loop {
        let (mut stream, _) = listener.accept().await?;
        connections.spawn(async move {
            let Some(length) = length else {
                return std::future::pending().await;
            };
            let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n");
            while stream.read(&mut [0; 1024]).await? > 0 {
                stream
                    .write_all((head.clone() + &"x".repeat(length)).as_bytes())
                    .await?;
            }
            anyhow::Ok(())
        });
    }
}

/// Opens many streams and grants none a window. Of four connections, one also uploads.
async fn stall(mut stream: TcpStream, number: usize) -> Result<()> {
    const DATA: u8 = 0;
    const HEADERS: u8 = 1;
    const SETTINGS: u8 = 4;
    const ACK: u8 = 1;
    const END_STREAM: u8 = 1;
    const END_HEADERS: u8 = 4;
    const NO_WINDOW: [u8; 6] = [0, 4, 0, 0, 0, 0];
    // In HPACK's static table.
    const GET: u8 = 0x82;
    const POST: u8 = 0x83;
    const HTTP_ROOT_AUTHORITY: [u8; 3] = [0x86, 0x84, 0x01];

    let head = |method: u8, (service, _): (&str, u16)| {
        let host = format!("{service}.test");
        [
            &[method][..],
            &HTTP_ROOT_AUTHORITY,
            &[host.len() as u8],
            host.as_bytes(),
        ]
        .concat()
    };
    stream
        .write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        .await?;
    stream.write_all(&frame(SETTINGS, 0, 0, &NO_WINDOW)).await?;
    stream.read_u8().await?;
    let mut frames = frame(SETTINGS, ACK, 0, &[]);
    if number.is_multiple_of(4) {
        frames.extend(frame(HEADERS, END_HEADERS, 1, &head(POST, HUNG)));
        frames.extend(frame(DATA, 0, 1, &[0; 16 * 1024]).repeat(30));
    }
    for index in 1..STREAMS {
        let service = if index % 4 == 0 { HUNG } else { BULKY };
        frames.extend(frame(
            HEADERS,
            END_HEADERS | END_STREAM,
            2 * index + 1,
            &head(GET, service),
        ));
    }
    stream.write_all(&frames).await?;
    drop(frames);
    std::future::pending().await
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}
