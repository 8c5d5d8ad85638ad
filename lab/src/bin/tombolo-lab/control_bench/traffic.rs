//! The one backend behind every endpoint, and a client that checks where its requests arrive.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::objects;

pub const BACKEND_PORT: u16 = 3000;
/// The most that a gateway gets for anything.
pub const PATIENCE: Duration = Duration::from_secs(600);
const SHORTEST_PAUSE: Duration = Duration::from_micros(200);

/// Answers with the address that was called. It keeps no connection, so that none counts as a
/// gateway's memory.
pub fn start_backend() -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, BACKEND_PORT))?;
    let answer = |stream: TcpStream| -> Result<()> {
        read_head(&mut BufReader::new(&stream))?;
        let body = stream.local_addr()?.ip().to_string();
        let response = format!(
            "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        Ok((&stream).write_all(response.as_bytes())?)
    };
    std::thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|stream| _ = answer(stream))
    });
    Ok(())
}

pub struct Client {
    address: SocketAddr,
    stream: Option<BufReader<TcpStream>>,
}

impl Client {
    pub fn new(port: u16) -> Self {
        Self::of((Ipv4Addr::LOCALHOST, port).into())
    }

    pub fn of(address: SocketAddr) -> Self {
        Self {
            address,
            stream: None,
        }
    }

    /// Asks until `route` leads to the endpoints of Service `n`, and returns when it first did.
    ///
    /// The pause between requests is a fiftieth of the wait so far, so that a slow gateway does
    /// little else for them.
    pub fn reach(&mut self, route: &str, n: usize, moved: bool) -> Result<Instant> {
        let started = Instant::now();
        let wanted = objects::addresses(n, moved);
        let request = format!(
            "GET {} HTTP/1.1\r\nHost: {}\r\n\r\n",
            objects::path(n),
            objects::host(route)
        );
        loop {
            let answer = self.exchange(&request).inspect_err(|_| self.stream = None);
            if let Ok(Some(address)) = answer {
                if wanted.contains(&address) {
                    return Ok(Instant::now());
                }
                ensure!(
                    objects::addresses(n, !moved).contains(&address),
                    "{route} led to {address}"
                );
            }
            ensure!(
                started.elapsed() < PATIENCE,
                "{route} does not serve: {answer:?}"
            );
            std::thread::sleep(SHORTEST_PAUSE.max(started.elapsed() / 50));
        }
    }

    /// The address that answered, if the status is 200.
    fn exchange(&mut self, request: &str) -> Result<Option<Ipv4Addr>> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => self
                .stream
                .insert(BufReader::new(TcpStream::connect(self.address)?)),
        };
        stream.get_mut().write_all(request.as_bytes())?;
        let head = read_head(stream)?.to_ascii_lowercase();
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "))
            .context("no length")?;
        let mut body = String::new();
        stream.take(length.parse()?).read_to_string(&mut body)?;
        Ok(head
            .starts_with("http/1.1 200")
            .then(|| body.parse())
            .transpose()?)
    }
}

fn read_head(stream: &mut impl BufRead) -> Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(
            stream.read_line(&mut head)? > 0,
            "the connection was closed"
        );
    }
    Ok(head)
}
