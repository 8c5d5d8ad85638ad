//! Steady HTTP load, to show that nothing fails while something changes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::{Authority, eventually};

const TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(5);
/// How many requests each client sends before it connects anew. The last never does, unless told
/// to.
const CLIENTS: [usize; 3] = [1, 50, usize::MAX];

/// Clients that send `GET /` until [`Load::finish`], and never retry.
pub struct Load {
    shared: Arc<Shared>,
    clients: Vec<JoinHandle<Result<()>>>,
}

struct Shared {
    address: SocketAddr,
    host: String,
    tls: Option<Arc<ClientConfig>>,
    answered: AtomicUsize,
    stop: AtomicBool,
}

impl Load {
    /// With an `authority` the requests go over TLS. Returns once some have been answered.
    pub fn start(address: &str, host: &str, authority: Option<&Authority>) -> Result<Self> {
        Self::of_clients(&CLIENTS, address, host, authority)
    }

    /// For a TCP port, where nobody can tell a client to leave: each does so by itself.
    pub fn start_brief(address: &str, host: &str) -> Result<Self> {
        Self::of_clients(&CLIENTS[..2], address, host, None)
    }

    fn of_clients(
        clients: &[usize],
        address: &str,
        host: &str,
        authority: Option<&Authority>,
    ) -> Result<Self> {
        let shared = Arc::new(Shared {
            address: address.parse()?,
            host: host.to_owned(),
            tls: authority.map(trusting).transpose()?,
            answered: AtomicUsize::new(0),
            stop: AtomicBool::new(false),
        });
        let spawn = |requests| {
            let shared = shared.clone();
            std::thread::spawn(move || shared.run(requests))
        };
        let load = Self {
            clients: clients.iter().copied().map(spawn).collect(),
            shared,
        };
        load.wait_for_more()?;
        Ok(load)
    }

    /// Returns how many requests were answered, or the first that got anything but 200.
    pub fn finish(self) -> Result<usize> {
        self.wait_for_more()?;
        self.shared.stop.store(true, Ordering::Relaxed);
        self.clients
            .into_iter()
            .try_for_each(|client| client.join().map_err(|_| anyhow!("a client panicked"))?)?;
        Ok(self.shared.answered.load(Ordering::Relaxed))
    }

    fn wait_for_more(&self) -> Result<()> {
        let target = self.shared.answered.load(Ordering::Relaxed) + 30;
        eventually("requests to be answered", || {
            ensure!(
                self.shared.answered.load(Ordering::Relaxed) >= target
                    || self.clients.iter().any(JoinHandle::is_finished)
            );
            Ok(())
        })
    }
}

impl Shared {
    fn run(&self, requests: usize) -> Result<()> {
        while !self.stop.load(Ordering::Relaxed) {
            let stream =
                TcpStream::connect_timeout(&self.address, TIMEOUT).context("cannot connect")?;
            stream.set_read_timeout(Some(TIMEOUT))?;
            stream.set_nodelay(true)?;
            match &self.tls {
                Some(config) => {
                    let connection =
                        ClientConnection::new(config.clone(), self.host.clone().try_into()?)?;
                    self.converse(StreamOwned::new(connection, stream), requests)?;
                }
                None => self.converse(stream, requests)?,
            }
        }
        Ok(())
    }

    fn converse(&self, stream: impl Read + Write, requests: usize) -> Result<()> {
        let mut stream = BufReader::new(stream);
        for sent in (0..requests).take_while(|_| !self.stop.load(Ordering::Relaxed)) {
            let context = || format!("request {sent} of a connection to {}", self.address);
            let is_last = self.exchange(&mut stream).with_context(context)?;
            self.answered.fetch_add(1, Ordering::Relaxed);
            std::thread::sleep(PAUSE);
            if is_last {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether the server asked to close the connection.
    fn exchange(&self, stream: &mut BufReader<impl Read + Write>) -> Result<bool> {
        stream
            .get_mut()
            .write_all(format!("GET / HTTP/1.1\r\nHost: {}\r\n\r\n", self.host).as_bytes())?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(
                stream.read_line(&mut head)? > 0,
                "the connection was closed"
            );
        }
        let head = head.to_lowercase();
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "))
            .context("no content-length")?;
        let mut body = vec![0; length.parse()?];
        stream.read_exact(&mut body)?;
        ensure!(
            head.starts_with("http/1.1 200"),
            "{head}{}",
            String::from_utf8_lossy(&body)
        );
        Ok(head.contains("connection: close"))
    }
}

fn trusting(authority: &Authority) -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.pem().as_bytes())?)?;
    let builder = ClientConfig::builder_with_provider(crate::certificate::provider())
        .with_safe_default_protocol_versions()?;
    Ok(Arc::new(
        builder.with_root_certificates(roots).with_no_client_auth(),
    ))
}
