//! Traffic past the stated limits, sent to a process that has little memory and CPU time.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::time::Duration;

use anyhow::{Result, ensure};
use tombolo_lab::{Lab, Load, Process, dig, eventually, overload};

use crate::support::*;

const HTTP: &str = "127.0.0.1:8080";
const TLS: &str = "127.0.0.1:8443";
const DNS: &str = "127.0.0.1:5300";
const MAX_CONNECTIONS: usize = 100;

fn capped(lab: &Lab) -> Result<Process> {
    let tls = "gatewayClassName: tombolo, listeners: [{name: tls, protocol: TLS, port: 8443, tls: {mode: Passthrough}}]";
    let manifests = [
        class("tombolo", "tombolo.dev/gateway"),
        gateway("web", "tombolo", 8080),
        gateway_api("Gateway", "tls", tls),
        redirect("a", "web", 301),
        dns_slice("a", "a.xcc.test", "IPv4", &["10.245.0.1".into()]),
    ];
    let mut shell = under_caps();
    shell.arg(tombolo_lab::tombolo_binary()?);
    shell.args([
        "run",
        "--workers",
        "2",
        "--max-connections",
        &MAX_CONNECTIONS.to_string(),
        "--files",
    ]);
    ready(lab.spawn(
        "tombolo",
        shell.arg(lab.write("all.yaml", manifests.concat())?),
    )?)
}

fn still_serves() -> Result<()> {
    answers(&format!("http://{HTTP}/"), 301)?;
    becomes(["10.245.0.1"], || dig(DNS, "a.xcc.test", "A"))
}

fn connect(address: &str) -> Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    // Below every timeout of the server, so that only a refusal ends a wait.
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    stream.set_write_timeout(Some(Duration::from_secs(10)))?;
    Ok(stream)
}

/// Sends `start`, and then `more` until the server hangs up. Returns what the server said.
fn flood(address: &str, start: &[u8], more: &[u8]) -> Result<String> {
    let mut stream = connect(address)?;
    let mut reader = stream.try_clone()?;
    let mut answer = Vec::new();
    let start = start.to_vec();
    let more = more.repeat(1 + 65_536 / more.len());
    let writer = std::thread::spawn(move || {
        stream.write_all(&start)?;
        (0..500_000).try_for_each(|_| stream.write_all(&more))
    });
    let _ = reader.read_to_end(&mut answer);
    let ended = writer
        .join()
        .expect("the writer does not panic")
        .map_err(|error| error.kind());
    ensure!(
        matches!(
            ended,
            Err(ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
        ),
        "the flood ended with {ended:?}"
    );
    Ok(String::from_utf8_lossy(&answer).into())
}

#[test]
fn endless_heads_and_handshakes_are_refused() {
    tombolo_lab::run(|lab| {
        let tombolo = capped(lab)?;
        for (start, more) in [
            ("GET /", "a"),
            ("GET / HTTP/1.1\r\nx: ", "a"),
            ("GET / HTTP/1.1\r\n", "x: a\r\n"),
        ] {
            let answer = flood(HTTP, start.as_bytes(), more.as_bytes())?;
            ensure!(
                answer.starts_with("HTTP/1.1 431"),
                "{start:?} got {answer:?}"
            );
        }
        // SETTINGS, HEADERS that do not end, and CONTINUATION frames of one header each.
        let http2 = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0\0\0\x03\x01\0\0\0\0\x01\x82\x86\x84";
        flood(HTTP, http2, b"\0\0\x05\x09\0\0\0\0\x01\0\x01x\x01a")?;
        // A ClientHello of 65,535 bytes, in records of one byte.
        flood(
            TLS,
            b"\x16\x03\x01\0\x04\x01\0\xff\xff",
            b"\x16\x03\x01\0\x01\x03",
        )?;
        tombolo.wait_for_log("tls_handshake")?;
        still_serves()
    });
}

#[test]
fn connections_past_the_limit_are_closed_and_those_within_it_are_served() {
    tombolo_lab::run(|lab| {
        let tombolo = capped(lab)?;
        let mut within = (0..MAX_CONNECTIONS)
            .map(|_| connect(HTTP))
            .collect::<Result<Vec<_>>>()?;
        for _ in 0..2000 {
            ensure!(connect(HTTP)?.read(&mut [0])? == 0);
        }
        tombolo.wait_for_log("connection_limit")?;
        for stream in &mut within {
            let mut status = [0; 12];
            write!(
                stream,
                "GET / HTTP/1.1\r\nhost: a\r\nx: {}\r\n\r\n",
                "a".repeat(60_000)
            )?;
            stream.read_exact(&mut status)?;
            ensure!(&status == b"HTTP/1.1 301");
        }
        drop(within);
        still_serves()
    });
}

#[test]
fn oversized_dns_messages_are_refused() {
    tombolo_lab::run(|lab| {
        let _tombolo = capped(lab)?;
        ensure!(flood(DNS, &4097_u16.to_be_bytes(), b"\0")?.is_empty());

        let socket = UdpSocket::bind("127.0.0.1:0")?;
        socket.connect(DNS)?;
        socket.set_read_timeout(Some(Duration::from_secs(1)))?;
        // It claims 65,535 questions, and is filled with compression pointers.
        let pointers = (0..10_000_u16)
            .flat_map(|at| [(0xc00c + at % 2000 * 6).to_be_bytes(), [0, 1], [0, 1]])
            .flatten();
        let query: Vec<u8> = b"id\0\0\xff\xff\0\0\0\0\0\0\0\0\x01\0\x01\0"
            .iter()
            .copied()
            .chain(pointers)
            .collect();
        eventually("FORMERR, in a reply no larger than a header", || {
            let mut reply = [0; 512];
            socket.send(&query)?;
            ensure!(
                socket.recv(&mut reply)? == 12 && reply[3] & 0xf == 1,
                "{reply:?}"
            );
            Ok(())
        })?;
        still_serves()
    });
}

#[test]
fn stalled_clients_a_hung_service_and_a_blocked_log_spare_another_service() {
    tombolo_lab::run(|lab| {
        let _backend = echo_backend(lab)?;
        let mut manifests = LOCAL.to_owned();
        for object in overload::objects("local") {
            manifests += &format!("---\n{object}\n");
        }
        let tombolo = ready(lab.tombolo(&format!(
            "run --workers 2 --access-log --max-memory-mib {} --files {}",
            overload::MEMORY_MIB,
            lab.write("all.yaml", manifests)?.display()
        ))?)?;
        answers(&format!("http://{HTTP}/"), 200)?;
        let load = Load::start(HTTP, "localhost", None)?;
        let outcome = overload::strike(lab, &tombolo, HTTP.parse()?, "127.0.0.1:9900".parse()?)?;
        println!(
            "{outcome}; {} other requests, and none failed",
            load.finish()?
        );
        Ok(())
    });
}
