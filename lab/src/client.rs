//! HTTP and DNS clients.

use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hickory_proto::op::{Message, Query};
use hickory_proto::rr::Name;
use tombolo_tools::{self as tools, Tool};

use crate::process::split;

const DNS_TIMEOUT: Duration = Duration::from_secs(5);

/// What [`curl`] received.
#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// The fields of the final response, with lower-case names.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Response {
    /// Returns the first value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    /// Parses the body. That of `echo-basic` has `pod`, `namespace`, `method`, `host`, `path` and
    /// `headers`.
    pub fn json(&self) -> Result<serde_json::Value> {
        serde_json::from_str(&self.body).with_context(|| format!("the body is not JSON: {self:?}"))
    }
}

/// Runs `curl` for one URL. Any HTTP status is a success; a failure to get one is an error.
pub fn curl(args: &str) -> Result<Response> {
    let dump = crate::lab::path(&format!("curl-headers-{}", nix::unistd::gettid()));
    let mut command = Command::new(tools::path(Tool::Curl)?);
    command
        .args([
            "--disable",
            "--silent",
            "--show-error",
            "--max-time",
            "20",
            "--dump-header",
        ])
        .arg(&dump);
    let body = tools::output(command.args(split(args)?))?;
    let heads = std::fs::read_to_string(dump)?;
    let head = heads
        .split("\r\n\r\n")
        .filter(|head| head.starts_with("HTTP/"))
        .last()
        .context("no response")?;
    let status = head
        .split_whitespace()
        .nth(1)
        .context("no status")?
        .parse()?;
    let fields = head.lines().skip(1).filter_map(|line| line.split_once(':'));
    let headers = fields
        .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
        .collect();
    Ok(Response {
        status,
        headers,
        body,
    })
}

/// Returns the data of a DNS answer, sorted: the lines of `dig +short`. The server is
/// `address:port`.
///
/// It runs the system's `dig`. That cannot be installed without root, so where it is missing
/// [`dns_query`] asks.
pub fn dig(server: impl ToString, name: &str, record_type: &str) -> Result<Vec<String>> {
    let server: SocketAddr = server.to_string().parse()?;
    let mut lines: Vec<_> = match tools::on_system("dig") {
        Some(dig) => {
            let args = format!(
                "-r +short +tries=1 @{} -p {} {name} {record_type}",
                server.ip(),
                server.port()
            );
            let output = tools::output(Command::new(dig).args(split(&args)?))?;
            output
                .lines()
                .filter(|line| !line.starts_with(';'))
                .map(str::to_owned)
                .collect()
        }
        None => dns_query(server, name, record_type)?
            .answers
            .iter()
            .map(|record| record.data.to_string())
            .collect(),
    };
    lines.sort();
    Ok(lines)
}

/// Asks a DNS server as a stub resolver would: over UDP, and again over TCP if the answer is
/// truncated.
pub fn dns_query(server: impl ToString, name: &str, record_type: &str) -> Result<Message> {
    let server: SocketAddr = server.to_string().parse()?;
    let mut query = Message::query();
    query.metadata.recursion_desired = true;
    query.add_query(Query::query(Name::from_ascii(name)?, record_type.parse()?));
    let request = query.to_vec()?;

    let any: IpAddr = if server.is_ipv4() {
        Ipv4Addr::UNSPECIFIED.into()
    } else {
        Ipv6Addr::UNSPECIFIED.into()
    };
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect(server)?;
    socket.set_read_timeout(Some(DNS_TIMEOUT))?;
    socket.send(&request)?;
    let mut buffer = vec![0; 4096];
    let length = socket
        .recv(&mut buffer)
        .with_context(|| format!("no answer from {server}"))?;
    let mut answer = Message::from_vec(&buffer[..length])?;

    if answer.metadata.truncation {
        let mut stream = TcpStream::connect(server)?;
        stream.set_read_timeout(Some(DNS_TIMEOUT))?;
        stream.write_all(&[&u16::try_from(request.len())?.to_be_bytes(), &request[..]].concat())?;
        let mut length = [0; 2];
        stream.read_exact(&mut length)?;
        buffer.resize(u16::from_be_bytes(length).into(), 0);
        stream.read_exact(&mut buffer)?;
        answer = Message::from_vec(&buffer)?;
    }
    ensure!(
        answer.metadata.id == query.metadata.id,
        "{server} answered another query"
    );
    Ok(answer)
}
