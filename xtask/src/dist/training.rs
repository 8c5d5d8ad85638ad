//! The traffic by which the proxy is optimised: a mix of what gateways see, sent with curl. Whatever it
//! leaves out still works, and is built small and not fast.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::thread;

use anyhow::Result;
use tombolo_tools::{self as tools, Tool};

use crate::server::{Server, free_address, openssl};

/// The file that the instrumented program writes as it exits.
pub const RECORD: &str = "tombolo.profraw";
const HOST: &str = "shop.training.test";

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
}

/// How many requests go where, with which of curl's options.
const MIX: [(u32, Listener, &str, &[&str]); 18] = [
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
    (8_000, Listener::Ingress, "/api/small", BROWSER),
    (10_000, Listener::Tcp, "/small", &[]),
    (300, Listener::Tcp, "/large", &[]),
];

/// Leaves [`RECORD`] in `folder`. It fails unless every request succeeds.
pub fn run(program: &Path, folder: &Path) -> Result<()> {
    run_up_to(u32::MAX, program, folder)
}

fn run_up_to(most_requests: u32, program: &Path, folder: &Path) -> Result<()> {
    let ports = (0..=Listener::IngressTls as usize).map(|_| Ok(free_address()?.port()));
    let ports = ports.collect::<Result<Vec<_>>>()?;
    let port = |listener: Listener| ports[listener as usize].to_string();
    let new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key";
    openssl(
        folder,
        &format!("req -x509 {new_key} -out certificate -subj /CN={HOST}"),
    )?;
    let quoted = |file| anyhow::Ok(format!("{:?}", fs::read_to_string(folder.join(file))?));
    let manifests = include_str!("training.yaml")
        .replace("$HTTP_PORT", &port(Listener::Http))
        .replace("$HTTPS_PORT", &port(Listener::Https))
        .replace("$TCP_PORT", &port(Listener::Tcp))
        .replace("$BACKEND_PORT", &start_backend()?.port().to_string())
        .replace("$CERTIFICATE", &quoted("certificate")?)
        .replace("$KEY", &quoted("key")?);
    fs::write(folder.join("training.yaml"), manifests)?;

    let mut command = Command::new(program);
    // The profiler's counters are not atomic, so there is one worker.
    command
        .current_dir(folder)
        .env("LLVM_PROFILE_FILE", RECORD)
        .args("run --roles gateway --files training.yaml --workers 1".split(' '))
        .args(["--admin-listen", &free_address()?.to_string()])
        .args(["--ingress-http-port", &port(Listener::Ingress)])
        .args(["--ingress-https-port", &port(Listener::IngressTls)]);
    let mut proxy = Server::start(&mut command, &folder.join("tombolo.log"))?;
    proxy.wait_until(|| {
        (ports.iter()).all(|&port| TcpStream::connect(("127.0.0.1", port)).is_ok())
    })?;

    for (count, listener, path, options) in MIX {
        let count = count.min(most_requests);
        let scheme = match listener {
            Listener::Https | Listener::IngressTls => "https",
            Listener::Http | Listener::Tcp | Listener::Ingress => "http",
        };
        let mut curl = Command::new(tools::path(Tool::Curl)?);
        curl.args("--no-progress-meter --fail --fail-early --insecure --noproxy *".split(' '))
            .args("--parallel --parallel-max 16 --output /dev/null".split(' '))
            .args(["--connect-to", &format!("::127.0.0.1:{}", port(listener))])
            .args(options)
            .arg(format!("{scheme}://{HOST}{path}?n=[1-{count}]"));
        tools::run(&mut curl)?;
    }
    proxy.stop()
}

/// It runs until this process ends.
fn start_backend() -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || answer_all(stream));
        }
    });
    Ok(address)
}

fn answer_all(mut stream: TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    loop {
        let mut head = String::new();
        while reader.read_line(&mut head)? > "\r\n".len() {}
        let Some((path, _)) = head.split_once('?') else {
            return Ok(());
        };
        let length = head
            .lines()
            .find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
        io::copy(
            &mut reader.by_ref().take(length.unwrap_or(0)),
            &mut io::sink(),
        )?;
        stream.write_all(response_to(path).as_bytes())?;
    }
}

fn response_to(path: &str) -> String {
    const FIELDS: &str = "Server: backend\r\nDate: Thu, 01 Jan 2026 00:00:00 GMT\r\nContent-Type: application/json\r\n\
                          Connection: keep-alive\r\nCache-Control: private, max-age=60\r\nETag: \"5f3a-1c\"\r\n";
    let text = |lines| "{\"name\": \"A lamp\", \"price\": 40}\n".repeat(lines);
    let sized = |body: String| {
        let length = body.len();
        format!("HTTP/1.1 200 OK\r\n{FIELDS}Content-Length: {length}\r\n\r\n{body}")
    };
    match path.rsplit('/').next() {
        Some("unchanged") => format!("HTTP/1.1 304 Not Modified\r\n{FIELDS}\r\n"),
        Some("large") => sized(text(30_000)),
        Some("chunked") => {
            let chunk = text(100);
            let chunks = format!("{:x}\r\n{chunk}\r\n", chunk.len()).repeat(3);
            format!(
                "HTTP/1.1 200 OK\r\n{FIELDS}Transfer-Encoding: chunked\r\n\r\n{chunks}0\r\n\r\n"
            )
        }
        _ => sized(text(40)),
    }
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
