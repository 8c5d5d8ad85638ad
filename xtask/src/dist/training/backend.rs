//! The application behind the proxy. The last word of a path picks the kind of response.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;

use anyhow::Result;

/// It runs until this process ends.
pub fn start() -> Result<SocketAddr> {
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
