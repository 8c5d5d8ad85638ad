//! The Services of every case, whose backends record what they get.
//!
//! Each speaks HTTP/1.1 and HTTP/2, with or without TLS, and answers 200 with `from NAME`. Headers
//! of the request that start with its name change that:
//!
//! | Header | Effect on `web` |
//! | --- | --- |
//! | `web-status: 404` | Its status |
//! | `web-header: NAME:VALUE` | One more header |
//! | `web-body: TEXT`, `web-size: BYTES` | Its body |
//! | `web-delay: MILLISECONDS` | It waits first |
//! | `web-fails: ADDRESS` | That endpoint answers 502 |

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::header::{CONTENT_TYPE, UPGRADE};
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use socket2::{Domain, Socket, Type};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_rustls::TlsAcceptor;

use super::facts::{self, Facts};
use super::stage::{NGINX, Proxy};

/// Each with the backend of each of its endpoints. `dead` refuses connections, `unreachable` never
/// completes one, `stalled` reads nothing, and `slow` takes a tenth of a second.
pub const SERVICES: &[(&str, &[&str])] = &[
    ("web", &["web"]),
    ("other", &["other"]),
    ("canary", &["canary"]),
    ("auth", &["auth"]),
    ("mirror", &["mirror"]),
    ("errors", &["errors"]),
    ("fallback", &["fallback"]),
    ("pool", &["pool"; 6]),
    ("canary-pool", &["canary"; 3]),
    ("empty", &[]),
    ("dead", &["dead"]),
    ("half-dead", &["dead", "web"]),
    ("half-dead-too", &["dead", "web"]),
    ("half-unreachable", &["unreachable", "web"]),
    ("unreachable", &["unreachable"]),
    ("stalled", &["stalled"]),
    ("uneven", &["slow", "web"]),
];
pub const PORT: u16 = 8080;
/// That of `web`, where the backend `cluster-ip` listens on the Service's own port.
pub const CLUSTER_IP: Ipv4Addr = Ipv4Addr::new(127, 0, 100, 1);

const ORDERS: [&str; 6] = ["-status", "-header", "-body", "-size", "-delay", "-fails"];

pub struct Backends {
    calls: Arc<Mutex<Vec<Call>>>,
    /// The sockets that nobody serves.
    _idle: Vec<Socket>,
}

pub struct Call {
    from: Proxy,
    backend: &'static str,
    pub endpoint: SocketAddr,
    facts: Vec<String>,
}

#[derive(Clone)]
struct Endpoint {
    backend: &'static str,
    address: SocketAddr,
    calls: Arc<Mutex<Vec<Call>>>,
    tls: TlsAcceptor,
}

pub fn addresses(service: &str) -> Vec<Ipv4Addr> {
    let mut all = SERVICES.iter().zip(1..);
    let ((_, backends), subnet) = all
        .find(|((name, _), _)| *name == service)
        .expect("a known Service");
    (1..=backends.len() as u8)
        .map(|host| Ipv4Addr::new(127, 0, subnet, host))
        .collect()
}

impl Backends {
    pub fn start(tls: TlsAcceptor) -> Result<Self> {
        let mut endpoints = vec![("cluster-ip", SocketAddr::from((CLUSTER_IP, 80)))];
        for (service, backends) in SERVICES {
            let sockets = addresses(service).into_iter().map(|it| (it, PORT).into());
            endpoints.extend(backends.iter().copied().zip(sockets));
        }
        let calls = Arc::<Mutex<Vec<Call>>>::default();
        let mut idle = Vec::new();
        for (backend, address) in endpoints.into_iter().filter(|(it, _)| *it != "dead") {
            let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
            socket.bind(&address.into())?;
            socket.listen(if backend == "unreachable" { 0 } else { 128 })?;
            match backend {
                // The kernel drops handshakes while this connection fills the queue.
                "unreachable" => idle.extend([socket, TcpStream::connect(address)?.into()]),
                "stalled" => idle.push(socket),
                _ => {
                    socket.set_nonblocking(true)?;
                    let endpoint = Endpoint {
                        backend,
                        address,
                        calls: calls.clone(),
                        tls: tls.clone(),
                    };
                    tokio::spawn(endpoint.listen(socket));
                }
            }
        }
        Ok(Self { calls, _idle: idle })
    }

    pub fn has_call(&self, from: Proxy, backend: &str) -> bool {
        let calls = self.calls.lock().unwrap();
        calls
            .iter()
            .any(|it| it.from == from && it.backend == backend)
    }

    /// The calls that one proxy has made since they were last taken.
    pub fn take(&self, from: Proxy) -> Vec<Call> {
        let mut calls = self.calls.lock().unwrap();
        calls.extract_if(.., |it| it.from == from).collect()
    }
}

/// Of a backend that was called again for one request, the last call is told in full.
pub fn describe(calls: &[Call], is_many: bool, facts: &mut Facts) {
    let mut by_backend = BTreeMap::<&str, Vec<&Call>>::new();
    for call in calls {
        by_backend.entry(call.backend).or_default().push(call);
    }
    for (backend, own) in by_backend {
        let endpoints: BTreeSet<_> = own.iter().map(|it| it.endpoint).collect();
        facts.add(format!("{backend} calls {}", own.len()));
        facts.add(format!("{backend} endpoints {}", endpoints.len()));
        if !is_many {
            for fact in &own[own.len() - 1].facts {
                facts.add(format!("{backend} {fact}"));
            }
        } else if own.len() * 4 > calls.len() * 3 {
            facts.add(format!("mostly {backend}"));
        }
    }
}

impl Endpoint {
    async fn listen(self, socket: Socket) -> Result<()> {
        let listener = tokio::net::TcpListener::from_std(socket.into())?;
        loop {
            let (stream, peer) = listener.accept().await?;
            let from = if peer.ip() == NGINX {
                Proxy::Nginx
            } else {
                Proxy::Tombolo
            };
            tokio::spawn(self.clone().accept(stream, from));
        }
    }

    async fn accept(self, stream: tokio::net::TcpStream, from: Proxy) -> Result<()> {
        const TLS_HANDSHAKE: u8 = 22;
        stream.set_nodelay(true)?;
        let mut first = [0];
        stream.peek(&mut first).await?;
        if first != [TLS_HANDSHAKE] {
            return self.serve(stream, from, Vec::new()).await;
        }
        let stream = self.tls.accept(stream).await?;
        let session = stream.get_ref().1;
        let version = session.protocol_version().context("no version")?;
        let cipher = session.negotiated_cipher_suite().context("no cipher")?;
        let mut facts = vec![format!("tls {version:?} {:?}", cipher.suite())];
        facts.extend(session.server_name().map(|name| format!("sni {name}")));
        facts.extend(session.peer_certificates().map(|_| "certificate".into()));
        self.serve(stream, from, facts).await
    }

    async fn serve(
        self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        from: Proxy,
        facts: Vec<String>,
    ) -> Result<()> {
        let service = service_fn(move |request| self.clone().answer(request, from, facts.clone()));
        let builder = auto::Builder::new(TokioExecutor::new());
        let served = builder.serve_connection_with_upgrades(TokioIo::new(stream), service);
        served.await.map_err(anyhow::Error::from_boxed)
    }

    async fn answer(
        self,
        mut request: Request<Incoming>,
        from: Proxy,
        mut facts: Vec<String>,
    ) -> Result<Response<Full<Bytes>>> {
        if request.headers().contains_key(UPGRADE) {
            tokio::spawn(greet(hyper::upgrade::on(&mut request)));
        }
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let target = head.uri.path_and_query().context("no path")?;
        facts.push(format!("got {} {target} {:?}", head.method, head.version));
        // HTTP/2 has two ways to name the host.
        facts.extend(head.uri.authority().map(|it| format!("header host {it}")));
        for (name, value) in &head.headers {
            if !ORDERS.iter().any(|it| name.as_str().ends_with(it)) {
                let value = String::from_utf8_lossy(value.as_bytes());
                facts.push(format!("header {name} {value}"));
            }
        }
        if !body.is_empty() {
            facts.push(facts::of_body(&body));
        }
        self.calls.lock().unwrap().push(Call {
            from,
            backend: self.backend,
            endpoint: self.address,
            facts,
        });
        self.obey(&head.headers).await
    }

    async fn obey(&self, headers: &HeaderMap) -> Result<Response<Full<Bytes>>> {
        let orders = |kind: &str| {
            let values = headers.get_all(format!("{}-{kind}", self.backend));
            values.into_iter().filter_map(|it| it.to_str().ok())
        };
        let order = |kind| orders(kind).next();
        let usual_delay = if self.backend == "slow" { 100 } else { 0 };
        let delay = order("delay").map_or(Ok(usual_delay), str::parse)?;
        if delay > 0 {
            tokio::time::sleep(Duration::from_millis(delay)).await;
        }

        let status = if order("fails") == Some(&self.address.ip().to_string()) {
            "502"
        } else {
            order("status").unwrap_or("200")
        };
        let mut response = Response::builder()
            .status(status)
            .header("server", "backend");
        for header in orders("header") {
            let (name, value) = header.split_once(':').context("no colon")?;
            response = response.header(name, value);
        }
        let body = match (order("body"), order("size")) {
            (Some(text), _) => text.to_owned(),
            (_, Some(size)) => "x".repeat(size.parse()?),
            _ => format!("from {}", self.backend),
        };
        let mut response = response.body(Full::from(body))?;
        let content_type = response.headers_mut().entry(CONTENT_TYPE);
        content_type.or_insert("text/html".parse()?);
        Ok(response)
    }
}

/// What a backend does once it has answered 101.
async fn greet(upgrade: OnUpgrade) -> Result<()> {
    let mut stream = TokioIo::new(upgrade.await?);
    Ok(stream.write_all(b"from the tunnel").await?)
}
