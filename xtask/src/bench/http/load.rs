//! The loads, and the checks that they were answered properly.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tombolo_tools::{self as tools, Tool};

use super::servers::{HOST, LARGE_BYTES, PREFIX, Proxy, SMALL_BYTES};
use crate::bench::harness::{LOAD_CORE, pinned};

/// Requests a second while latency is measured.
pub const FIXED_RATE: u32 = 3_200;

#[derive(Clone, Copy, PartialEq)]
pub enum Load {
    Plain,
    Tls,
    Http2,
    Handshakes,
    LargeBodies,
}

impl Load {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "HTTP/1.1, 1 KB, 64 connections",
            Self::Tls => "HTTP/1.1 over TLS",
            Self::Http2 => "HTTP/2 over TLS, 8 connections of 8 streams",
            Self::Handshakes => "New TLS connections, 500 a second",
            Self::LargeBodies => "1 MB bodies, 16 connections",
        }
    }

    pub fn per_cpu_second(self, proxy: &Proxy, seconds: u32) -> Result<f64> {
        let plain = proxy.url("http", "small");
        let secure = proxy.url("https", "small");
        let arguments = match self {
            Self::Plain => format!("--h1 -c64 -D{seconds} {plain}"),
            Self::Tls => format!("--h1 -c64 -D{seconds} {secure}"),
            Self::Http2 => format!("-c8 -m8 -D{seconds} {secure}"),
            Self::Handshakes => format!(
                "--h1 -c{0} -n{0} -r5 --rate-period=10ms {secure}",
                500 * seconds
            ),
            Self::LargeBodies => format!("--h1 -c16 -D{seconds} {}", proxy.url("http", "large")),
        };
        let before = proxy.server.cpu_seconds()?;
        let (requests, report) = h2load(
            proxy,
            &arguments,
            if self == Self::LargeBodies {
                LARGE_BYTES
            } else {
                SMALL_BYTES
            },
        )?;
        ensure!(
            self != Self::Http2 || report.contains("protocol: h2"),
            "HTTP/2 was not agreed on:\n{report}"
        );
        Ok(requests / (proxy.server.cpu_seconds()? - before))
    }
}

/// The microseconds of each request at the fixed rate, sorted.
pub fn latencies(proxy: &Proxy, seconds: u32) -> Result<Vec<f64>> {
    let log = proxy.folder.join("latencies");
    let url = proxy.url("http", "small");
    fs::write(&log, "")?;
    h2load(
        proxy,
        &format!(
            "--h1 -c16 --rps={} -D{seconds} --log-file=latencies {url}",
            FIXED_RATE / 16
        ),
        SMALL_BYTES,
    )?;
    let parse = |line: &str| line.rsplit('\t').next()?.parse().ok();
    let mut all: Vec<f64> = fs::read_to_string(log)?
        .lines()
        .map(parse)
        .collect::<Option<_>>()
        .context("a bad log")?;
    all.sort_by(f64::total_cmp);
    Ok(all)
}

/// Resident memory while `count` connections, each of which has made a request, stay open.
pub fn megabytes_when_idle(proxy: &Proxy, count: usize) -> Result<f64> {
    let open = (0..count)
        .map(|_| fetch(proxy.http))
        .collect::<Result<Vec<_>>>();
    let _open = open.with_context(|| {
        format!(
            "opening {count} connections to {}; is `ulimit -n` higher?",
            proxy.name
        )
    })?;
    std::thread::sleep(Duration::from_secs(3));
    proxy.server.resident_megabytes()
}

/// Gets the small file, and returns the connection still open.
pub fn fetch(address: SocketAddr) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    stream.write_all(format!("GET {PREFIX}/small HTTP/1.1\r\nHost: {HOST}\r\n\r\n").as_bytes())?;
    let mut reader = BufReader::new(&stream);
    let mut head = String::new();
    while reader.read_line(&mut head)? > "\r\n".len() {}
    ensure!(head.starts_with("HTTP/1.1 200"), "the answer was:\n{head}");
    reader.read_exact(&mut [0; SMALL_BYTES])?;
    Ok(stream)
}

/// Returns how many requests were answered, all with success and a whole body, and the report.
fn h2load(proxy: &Proxy, arguments: &str, body_bytes: usize) -> Result<(f64, String)> {
    let mut h2load = pinned(LOAD_CORE, &tools::path(Tool::H2load)?)?;
    h2load
        .current_dir(&proxy.folder)
        .args(["--tls13-ciphers=TLS_AES_128_GCM_SHA256", "--groups=X25519"]);
    let report = tools::output(h2load.args(arguments.split(' ')))?;
    let before = |label: &str| {
        let number = report
            .split_once(label)
            .and_then(|(start, _)| start.rsplit([' ', '(']).next()?.parse::<f64>().ok());
        number.with_context(|| format!("h2load did not report {label:?}:\n{report}"))
    };
    let succeeded = before(" succeeded")?;
    let wrong = [" failed", " 3xx", " 4xx", " 5xx"]
        .into_iter()
        .map(before)
        .sum::<Result<f64>>()?;
    let whole = before(") data")? >= succeeded * body_bytes as f64;
    ensure!(
        succeeded > 0.0 && wrong == 0.0 && whole,
        "wrong responses:\n{report}"
    );
    Ok((succeeded, report))
}
