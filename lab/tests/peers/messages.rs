//! Forms of HTTP/1 messages, through three proxies.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use tombolo_lab::{Tool, tools};

use crate::support::*;
use Verdict::{Ambiguous, Passes};

#[derive(Clone, Copy)]
enum Verdict {
    /// Here, and through nginx or HAProxy.
    Passes,
    /// Refused here for this reason, whatever they do.
    Ambiguous(&'static str),
}

#[rustfmt::skip]
const REQUESTS: &[(&str, &[u8], Verdict)] = &[
    ("plain", b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", Passes),
    ("HTTP/1.0 with no host", b"GET / HTTP/1.0\r\n\r\n", Passes),
    ("an absolute target", b"GET http://a.test/b HTTP/1.1\r\nHost: a.test\r\n\r\n", Passes),
    ("bare line feeds", b"GET / HTTP/1.1\nHost: a.test\n\n", Passes),
    ("an empty line first", b"\r\nGET / HTTP/1.1\r\nHost: a.test\r\n\r\n", Passes),
    ("two spaces", b"GET  /  HTTP/1.1\r\nHost: a.test\r\n\r\n", Passes),
    ("a method of WebDAV", b"PROPFIND / HTTP/1.1\r\nHost: a.test\r\n\r\n", Passes),
    ("quotes and brackets in a query", b"GET /?a=\"b\"&c<d>&e[]={f}|^`\\ HTTP/1.1\r\nHost: a.test\r\n\r\n", Passes),
    ("brackets in a path", b"GET /a<b>/{c}|\"d\"^`[e] HTTP/1.1\r\nHost: a.test\r\n\r\n", Passes),
    ("Latin-1 in a query", b"GET /?caf\xe9 HTTP/1.1\r\nHost: a.test\r\n\r\n", Passes),
    ("Latin-1 in a path", b"GET /caf\xe9 HTTP/1.1\r\nHost: a.test\r\n\r\n", Passes),
    ("a stray % in a query", b"GET /?a=100% HTTP/1.1\r\nHost: a.test\r\n\r\n", Passes),
    ("a fragment", b"GET /a#b HTTP/1.1\r\nHost: a.test\r\n\r\n", Passes),
    ("an encoded slash", b"GET /a%2Fb HTTP/1.1\r\nHost: a.test\r\n\r\n", Passes),
    ("a host with a dot and a port", b"GET / HTTP/1.1\r\nHost: A.test.:80\r\n\r\n", Passes),
    ("a host with an underscore", b"GET / HTTP/1.1\r\nHost: a_b.test\r\n\r\n", Passes),
    ("an IPv6 host", b"GET / HTTP/1.1\r\nHost: [::1]:80\r\n\r\n", Passes),
    ("an empty value", b"GET / HTTP/1.1\r\nHost: a.test\r\nX-A:\r\n\r\n", Passes),
    ("Latin-1 and a tab in a value", b"GET / HTTP/1.1\r\nHost: a.test\r\nX-A: caf\xe9\tb\r\n\r\n", Passes),
    ("a dot and an underscore in a name", b"GET / HTTP/1.1\r\nHost: a.test\r\nX.a_b: c\r\n\r\n", Passes),
    ("a GET with a body", b"GET / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 1\r\n\r\na", Passes),
    ("a POST with no length", b"POST / HTTP/1.1\r\nHost: a.test\r\n\r\n", Passes),
    ("a length with zeros", b"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 001\r\n\r\na", Passes),
    ("chunks with an extension and a trailer", b"POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n1;b=c\r\na\r\n0\r\nX-A: b\r\n\r\n", Passes),
    ("Chunked in capitals", b"POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: Chunked\r\n\r\n0\r\n\r\n", Passes),
    ("a length and chunks", b"POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n", Ambiguous("the body has two ends")),
    ("two lengths", b"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", Ambiguous("the body has two ends")),
    ("a space before a colon", b"GET / HTTP/1.1\r\nHost: a.test\r\nContent-Length : 0\r\n\r\n", Ambiguous("servers differ on the name")),
    ("a folded line", b"GET / HTTP/1.1\r\nHost: a.test\r\nX-A: b\r\n c\r\n\r\n", Ambiguous("servers differ on where the field ends")),
    ("two hosts", b"GET / HTTP/1.1\r\nHost: a.test\r\nHost: b.test\r\n\r\n", Ambiguous("it has two hosts")),
    ("a space in a target", b"GET /a b HTTP/1.1\r\nHost: a.test\r\n\r\n", Ambiguous("servers differ on where the target ends")),
    ("a NUL in a path", b"GET /a\0b HTTP/1.1\r\nHost: a.test\r\n\r\n", Ambiguous("servers differ on where the path ends")),
];

#[rustfmt::skip]
const RESPONSES: &[(&str, &[u8], Verdict)] = &[
    ("plain", b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", Passes),
    ("HTTP/1.0, ended by a close", b"HTTP/1.0 200 OK\r\n\r\nok", Passes),
    ("no phrase", b"HTTP/1.1 200\r\nContent-Length: 2\r\n\r\nok", Passes),
    ("Latin-1 in the phrase", b"HTTP/1.1 200 caf\xe9\r\nContent-Length: 2\r\n\r\nok", Passes),
    ("two spaces", b"HTTP/1.1  200  OK\r\nContent-Length: 2\r\n\r\nok", Passes),
    ("bare line feeds", b"HTTP/1.1 200 OK\nContent-Length: 2\n\nok", Passes),
    ("a 100 that nobody asked for", b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", Passes),
    ("early hints", b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", Passes),
    ("two equal lengths", b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nok", Passes),
    ("Latin-1 in a value", b"HTTP/1.1 200 OK\r\nX-A: caf\xe9\r\nContent-Length: 2\r\n\r\nok", Passes),
    ("an empty value", b"HTTP/1.1 200 OK\r\nX-A:\r\nContent-Length: 2\r\n\r\nok", Passes),
    ("a folded line", b"HTTP/1.1 200 OK\r\nX-A: b\r\n c\r\nContent-Length: 2\r\n\r\nok", Ambiguous("servers differ on where the field ends")),
    ("chunks with an extension and a trailer", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nok\r\n0\r\nX-A: b\r\n\r\n", Passes),
    ("a space after the size of a chunk", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2 \r\nok\r\n0\r\n\r\n", Passes),
    ("more than its length", b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok\r\n", Passes),
    ("two lengths", b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\nContent-Length: 2\r\n\r\nok", Ambiguous("the body has two ends")),
];

const NGINX: u16 = 8001;
const HAPROXY: u16 = 8002;
const TOMBOLO: u16 = 8080;

#[test]
fn what_nginx_or_haproxy_passes_we_pass_unless_it_is_ambiguous() {
    crate::run(&[Tool::Nginx, Tool::Haproxy], |lab| {
        let backend = TcpListener::bind("127.0.0.1:3000")?;
        std::thread::spawn(move || {
            for stream in backend.incoming().flatten() {
                std::thread::spawn(move || answer(stream));
            }
        });
        let _nginx = crate::nginx(
            lab,
            &format!(
                "server {{ listen {NGINX}; location / {{ proxy_pass http://127.0.0.1:3000; }} }}"
            ),
        )?;
        let config = format!(
            "listen test\n mode http\n bind :{HAPROXY}\n option http-server-close\n server test 127.0.0.1:3000\n \
             timeout connect 5s\n timeout client 5s\n timeout server 5s\n"
        );
        let mut haproxy = Command::new(tools::path(Tool::Haproxy)?);
        let _haproxy = lab.spawn(
            "haproxy",
            haproxy.arg("-f").arg(lab.write("haproxy.cfg", config)?),
        )?;
        let _tombolo = crate::tombolo(lab, LOCAL)?;
        for port in [NGINX, HAPROXY, TOMBOLO] {
            answers(&format!("http://127.0.0.1:{port}/"), 200)?;
        }

        let many_fields = format!(
            "GET / HTTP/1.1\r\nHost: a.test\r\n{}\r\n",
            "X-A: b\r\n".repeat(150)
        );
        let mut forms = vec![(
            "request: 150 fields".to_owned(),
            many_fields.into_bytes(),
            Passes,
        )];
        for (name, request, verdict) in REQUESTS {
            forms.push((format!("request: {name}"), request.to_vec(), *verdict));
        }
        for (index, (name, _, verdict)) in RESPONSES.iter().enumerate() {
            let request = format!("GET /response/{index} HTTP/1.1\r\nHost: a.test\r\n\r\n");
            forms.push((format!("response: {name}"), request.into_bytes(), *verdict));
        }

        let mut wrong = Vec::new();
        for (name, request, verdict) in forms {
            let nginx = passes(NGINX, &request)?;
            let haproxy = passes(HAPROXY, &request)?;
            let ours = passes(TOMBOLO, &request)?;
            let (is_right, reason) = match verdict {
                Passes => (ours && (nginx || haproxy), ""),
                Ambiguous(reason) => (!ours, reason),
            };
            let row = format!(
                "{name:52} nginx {nginx:5}  HAProxy {haproxy:5}  tombolo {ours:5}  {reason}"
            );
            println!("{row}");
            if !is_right {
                wrong.push(row);
            }
        }
        ensure!(wrong.is_empty(), "\n{}", wrong.join("\n"));
        Ok(())
    });
}

/// Whether the backend's status and body come back.
fn passes(port: u16, request: &[u8]) -> Result<bool> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_read_timeout(Some(Duration::from_secs(2)))?;
    stream.write_all(request)?;
    let mut received = String::new();
    let mut buffer = [0; 4096];
    while let Ok(length @ 1..) = stream.read(&mut buffer) {
        received += &String::from_utf8_lossy(&buffer[..length]);
        let words: Vec<_> = received.split_whitespace().collect();
        if words.contains(&"200") && words.contains(&"ok") {
            return Ok(true);
        }
    }
    Ok(false)
}

fn answer(mut stream: TcpStream) -> Result<()> {
    let mut line = Vec::new();
    BufReader::new(&stream).read_until(b'\n', &mut line)?;
    let line = String::from_utf8_lossy(&line);
    let index = line
        .strip_prefix("GET /response/")
        .and_then(|rest| rest.split(' ').next()?.parse::<usize>().ok());
    stream.write_all(match index {
        Some(index) => RESPONSES[index].1,
        None => b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok",
    })?;
    // Closing with a body unread would send a reset.
    stream.shutdown(std::net::Shutdown::Write)?;
    std::io::copy(&mut stream, &mut std::io::sink())?;
    Ok(())
}
