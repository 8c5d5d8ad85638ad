//! The loads, and the checks that they were answered properly.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tombolo_tools::{self as tools, Tool};

use super::policies::{AUTHORIZATION, TEXT_BYTES};
use super::servers::{HOST, LARGE_BYTES, PREFIX, Proxy, SMALL_BYTES};
use super::slow_clients::SlowClients;
use crate::bench::harness::{LOAD_CORE, pinned};

/// Requests a second while latency is measured.
pub const FIXED_RATE: u32 = 3_200;

/// What a browser sends beside `Host`, some 500 bytes.
const BROWSER_HEADERS: [&str; 10] = [
    "user-agent: Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
    "accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
    "accept-language: en-GB,en;q=0.7,de;q=0.3",
    "accept-encoding: gzip, deflate, br, zstd",
    "referer: https://app-1234.bench.test/app-1234/catalogue?page=2&sort=price",
    "cookie: session=6f1c0a9e4b7d42c8a35e9d017b2f8c64; theme=dark; consent=essential; basket=3",
    "upgrade-insecure-requests: 1",
    "sec-fetch-dest: document",
    "sec-fetch-mode: navigate",
    "sec-fetch-site: same-origin",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Load {
    Plain,
    Browser,
    Token,
    SlowClients,
    Tls,
    Http2,
    Handshakes,
    LargeBodies,
    LargeBodiesOverTls,
    Policies,
}

impl Load {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Plain => "HTTP/1.1, 1 KB, 64 connections",
            Self::Browser => "HTTP/1.1 with a browser's ten headers",
            Self::Token => "HTTP/1.1 with a JWT",
            Self::SlowClients => "1,000 connections, each four requests a second",
            Self::Tls => "HTTP/1.1 over TLS",
            Self::Http2 => "HTTP/2 over TLS, 8 connections of 8 streams",
            Self::Handshakes => "New TLS connections, 500 a second",
            Self::LargeBodies => "1 MB bodies, 16 connections",
            Self::LargeBodiesOverTls => "1 MB bodies over TLS",
            Self::Policies => "A password, a rate limit and gzip, 8 KB",
        }
    }

    pub fn per_cpu_second(self, proxy: &Proxy, seconds: u32) -> Result<f64> {
        let shape = match self {
            Self::Plain | Self::Browser | Self::Token | Self::Tls => format!("-c64 -D{seconds}"),
            Self::Http2 => format!("-c8 -m8 -D{seconds}"),
            Self::Handshakes => format!("-c{0} -n{0} -r5 --rate-period=10ms", 500 * seconds),
            Self::LargeBodies | Self::LargeBodiesOverTls | Self::Policies => {
                format!("-c16 -D{seconds}")
            }
            Self::SlowClients => {
                let clients = SlowClients::connect(proxy.http)?;
                return per_cpu_second(proxy, || clients.run_for(seconds));
            }
        };
        per_cpu_second(proxy, || self.h2load(proxy, &shape))
    }

    /// Sends this load's kind of request on one connection, each after the last is answered.
    pub fn one_at_a_time(self, proxy: &Proxy, requests: usize) -> Result<()> {
        let answered = self.h2load(proxy, &format!("-c1 -m1 -n{requests}"))?;
        ensure!(
            answered == requests as f64,
            "{answered} of {requests} requests were answered"
        );
        Ok(())
    }

    /// Sends this load's kind of request, as many and as fast as the arguments in `shape` say.
    /// Returns how many were answered, all with success and a whole body.
    fn h2load(self, proxy: &Proxy, shape: &str) -> Result<f64> {
        let scheme = match self {
            Self::Tls | Self::Http2 | Self::Handshakes | Self::LargeBodiesOverTls => "https",
            _ => "http",
        };
        // With the bounds of a body's mean size, which show that it came whole, or compressed.
        let (file, body_bytes) = match self {
            Self::LargeBodies | Self::LargeBodiesOverTls => ("large", LARGE_BYTES..usize::MAX),
            Self::Policies => ("text", TEXT_BYTES / 8..TEXT_BYTES / 4),
            _ => ("small", SMALL_BYTES..usize::MAX),
        };
        let mut h2load = pinned(LOAD_CORE, &tools::path(Tool::H2load)?)?;
        h2load
            .current_dir(&proxy.folder)
            .args(["--tls13-ciphers=TLS_AES_128_GCM_SHA256", "--groups=X25519"])
            .args(shape.split(' '));
        if self != Self::Http2 {
            h2load.arg("--h1");
        }
        if self == Self::Browser {
            h2load.args(BROWSER_HEADERS.map(|header| format!("--header={header}")));
        }
        if self == Self::Policies {
            h2load.args(["--header", AUTHORIZATION, "--header=accept-encoding: gzip"]);
        }
        if self == Self::Token {
            h2load.arg("--header").arg(fs::read_to_string(
                proxy.folder.join(super::token::HEADER_FILE),
            )?);
        }
        let report = tools::output(h2load.args(proxy.url(scheme, file).split(' ')))?;
        ensure!(
            self != Self::Http2 || report.contains("protocol: h2"),
            "HTTP/2 was not agreed on:\n{report}"
        );
        answered(&report, body_bytes)
    }
}

/// `send` returns how many requests it made.
fn per_cpu_second(proxy: &Proxy, send: impl FnOnce() -> Result<f64>) -> Result<f64> {
    let before = proxy.server.cpu_seconds()?;
    let requests = send()?;
    Ok(requests / (proxy.server.cpu_seconds()? - before))
}

/// The microseconds of each request at the fixed rate, sorted.
pub fn latencies(proxy: &Proxy, seconds: u32) -> Result<Vec<f64>> {
    let log = proxy.folder.join("latencies");
    fs::write(&log, "")?;
    let rate = FIXED_RATE / 16;
    let shape = format!("-c16 --rps={rate} -D{seconds} --log-file=latencies");
    Load::Plain.h2load(proxy, &shape)?;
    let parse = |line: &str| line.rsplit('\t').next()?.parse().ok();
    let mut all: Vec<f64> = fs::read_to_string(log)?
        .lines()
        .map(parse)
        .collect::<Option<_>>()
        .context("a bad log")?;
    all.sort_by(f64::total_cmp);
    Ok(all)
}

/// Opens `count` connections, makes a request on each, and waits until the proxy has settled.
pub fn leave_idle(proxy: &Proxy, count: usize) -> Result<Vec<TcpStream>> {
    let open = (0..count)
        .map(|_| fetch(proxy.http))
        .collect::<Result<Vec<_>>>();
    let open = open.with_context(|| {
        format!(
            "opening {count} connections to {}; is `ulimit -n` higher?",
            proxy.name
        )
    })?;
    std::thread::sleep(Duration::from_secs(3));
    Ok(open)
}

/// Gets the small file, and returns the connection still open.
pub fn fetch(address: SocketAddr) -> Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    send_request(&stream)?;
    read_response(&stream)?;
    Ok(stream)
}

/// The status with which a request for the small file is answered.
pub fn status(address: SocketAddr) -> Result<u16> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    send_request(&stream)?;
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start)?;
    Ok(str::from_utf8(&start["HTTP/1.1 ".len()..])?.parse()?)
}

/// Asks for the small file.
pub fn send_request(mut stream: &TcpStream) -> Result<()> {
    let request = format!("GET {PREFIX}/small HTTP/1.1\r\nHost: {HOST}\r\n\r\n");
    Ok(stream.write_all(request.as_bytes())?)
}

/// Reads the small file, and fails on any other answer.
pub fn read_response(stream: &TcpStream) -> Result<()> {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while reader.read_line(&mut head)? > "\r\n".len() {}
    ensure!(head.starts_with("HTTP/1.1 200"), "the answer was:\n{head}");
    reader.read_exact(&mut [0; SMALL_BYTES])?;
    Ok(())
}

/// Reads from h2load's report how many requests were answered, and fails if any went wrong.
fn answered(report: &str, body_bytes: Range<usize>) -> Result<f64> {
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
    let whole = body_bytes.contains(&((before(") data")? / succeeded) as usize));
    ensure!(
        succeeded > 0.0 && wrong == 0.0 && whole,
        "wrong responses:\n{report}"
    );
    Ok(succeeded)
}
