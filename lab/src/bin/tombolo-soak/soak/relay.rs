//! Stands between the replicas and one API server, to record their writes and to spoil their calls.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Method, Request, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use k8s_openapi::jiff::Timestamp;
use kube::config::{KubeConfigOptions, Kubeconfig};
use nix::errno::Errno;
use nix::libc;
use serde_json::{Value, json};
use socket2::{SockFilter, SockRef, Socket};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OnceCell, watch};
use tokio::task::AbortHandle;
use tokio_rustls::TlsAcceptor;
use tombolo_lab::{Authority, Cluster, HOST_ADDRESS};

use super::ledger::{Ledger, Seen};
use super::objects::text;

/// The packet filter `ret #0`. The kernel then acknowledges nothing, not even a keep-alive probe.
const DROP_ALL: [SockFilter; 1] = [SockFilter::new(0x06, 0, 0, 0)];

type Response = http::Response<UnsyncBoxBody<Bytes, anyhow::Error>>;

#[derive(Clone, Default, PartialEq)]
pub enum Mode {
    #[default]
    Pass,
    /// Answers 429, and asks for another try in a second.
    Throttle,
    /// Of every three calls, answers one with 500 at once, and one after making it.
    Fail,
    /// Closes each new connection.
    Cut,
    /// Keeps the writes of these replicas until the mode changes. Renewals pass.
    Hold(Vec<String>),
    DenyLease(String),
}

pub struct Relay {
    address: SocketAddr,
    authority: String,
    listener: TcpListener,
    upstream: kube::Client,
    ledger: Arc<Ledger>,
    mode: watch::Sender<Mode>,
    calls: AtomicU64,
    connections: Mutex<HashMap<SocketAddr, (AbortHandle, Socket)>>,
    /// Closing these would tell the replicas.
    silenced: Mutex<Vec<Socket>>,
}

impl Relay {
    pub async fn start(cluster: &Cluster, ledger: &Arc<Ledger>) -> Result<Arc<Self>> {
        let kubeconfig = Kubeconfig::read_from(cluster.kubeconfig())?;
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        (config.auth_info, config.default_retry) = (Default::default(), false);
        let authority = Authority::new("relay")?;
        let listener = TcpListener::bind((HOST_ADDRESS, 0)).await?;
        let tls = TlsAcceptor::from(
            authority
                .issue(&[&HOST_ADDRESS.to_string()])?
                .server_config()?,
        );
        let relay = Arc::new(Self {
            address: listener.local_addr()?,
            authority: authority.pem(),
            listener,
            upstream: config.try_into()?,
            ledger: ledger.clone(),
            mode: watch::Sender::default(),
            calls: AtomicU64::default(),
            connections: Mutex::default(),
            silenced: Mutex::default(),
        });
        tokio::spawn(relay.clone().accept(tls));
        Ok(relay)
    }

    pub fn kubeconfig(&self, user: Value) -> String {
        let authority = ByteString(self.authority.clone().into_bytes());
        let cluster = json!({ "server": format!("https://{}", self.address), "certificate-authority-data": authority });
        let config = json!({
            "clusters": [{ "name": "relay", "cluster": cluster }],
            "users": [{ "name": "relay", "user": user }],
            "contexts": [{ "name": "relay", "context": { "cluster": "relay", "user": "relay" } }],
            "current-context": "relay",
        });
        config.to_string()
    }

    pub fn set(&self, mode: Mode) {
        self.mode.send_replace(mode);
    }

    pub fn close_connections(&self) {
        for (_, (task, _)) in self.connections.lock().unwrap().drain() {
            task.abort();
            self.ledger.note(Seen::Broken);
        }
    }

    /// Drops every packet: of new connections until [`Self::answer_again`], and of the open ones
    /// for good, as a firewall that has lost its state would. Returns how many were open.
    pub fn fall_silent(&self) -> Result<usize> {
        SockRef::from(&self.listener).attach_filter(&DROP_ALL)?;
        let open = std::mem::take(&mut *self.connections.lock().unwrap());
        let count = open.len();
        for (task, socket) in open.into_values() {
            task.abort();
            socket.attach_filter(&DROP_ALL)?;
            self.silenced.lock().unwrap().push(socket);
        }
        Ok(count)
    }

    pub fn answer_again(&self) -> Result<()> {
        Ok(SockRef::from(&self.listener).detach_filter()?)
    }

    async fn accept(self: Arc<Self>, tls: TlsAcceptor) -> Result<()> {
        loop {
            let (stream, peer) = self.listener.accept().await?;
            if *self.mode.borrow() == Mode::Cut {
                self.ledger.note(Seen::Broken);
                continue;
            }
            let relay = self.clone();
            let tls = tls.clone();
            let socket = SockRef::from(&stream).try_clone()?;
            let mut connections = self.connections.lock().unwrap();
            let task = tokio::spawn(async move {
                relay.serve(tls, stream, peer).await.ok();
                relay.connections.lock().unwrap().remove(&peer);
            });
            connections.insert(peer, (task.abort_handle(), socket));
        }
    }

    async fn serve(
        self: &Arc<Self>,
        tls: TlsAcceptor,
        stream: TcpStream,
        peer: SocketAddr,
    ) -> Result<()> {
        stream.set_nodelay(true)?;
        let sender = Arc::new(OnceCell::new());
        // As on a real server, a call that has arrived is made even if its sender leaves.
        let service = service_fn(|request| {
            let call = tokio::spawn(self.clone().answer(request, peer, sender.clone()));
            async { call.await? }
        });
        let stream = TokioIo::new(tls.accept(stream).await?);
        Ok(hyper::server::conn::http1::Builder::new()
            .serve_connection(stream, service)
            .await?)
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        peer: SocketAddr,
        sender: Arc<OnceCell<String>>,
    ) -> Result<Response> {
        let arrived = self.last_arrival(peer)?;
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect().await?.to_bytes());
        let is_lease = request.uri().path().contains("/leases");
        let writer = match *request.method() {
            Method::GET => None,
            // Every replica reviews tokens, and keeps the feed's certificates.
            _ if request.uri().path().ends_with("/tokenreviews") || is_for_feed(&request) => None,
            _ => Some(sender.get_or_try_init(|| self.identify(peer)).await?),
        };
        if let Some(writer) = writer.filter(|_| !is_lease) {
            self.ledger.wrote(
                writer,
                arrived,
                &format!("{} {}", request.method(), request.uri().path()),
            );
        }
        let mode = self.mode.borrow().clone();
        let turn = self.calls.fetch_add(1, Relaxed) % 3;
        match &mode {
            Mode::Throttle => self.refuse(StatusCode::TOO_MANY_REQUESTS, Seen::Throttled),
            Mode::Fail if turn < 2 => {
                if turn == 1 {
                    self.forward(request, None).await?;
                }
                self.refuse(StatusCode::INTERNAL_SERVER_ERROR, Seen::Failed)
            }
            Mode::DenyLease(denied) if is_lease && writer == Some(denied) => {
                self.refuse(StatusCode::INTERNAL_SERVER_ERROR, Seen::Failed)
            }
            Mode::Hold(held) if !is_lease && writer.is_some_and(|writer| held.contains(writer)) => {
                self.ledger.note(Seen::Held);
                self.mode.subscribe().wait_for(|now| *now != mode).await?;
                let answer = self.forward(request, None).await;
                let is_made = answer
                    .as_ref()
                    .is_ok_and(|answer| answer.status().is_success());
                self.ledger.note(if is_made {
                    Seen::HeldAndMade
                } else {
                    Seen::HeldAndRefused
                });
                answer
            }
            _ => self.forward(request, writer.filter(|_| is_lease)).await,
        }
    }

    /// When the kernel last got data from a peer. Our own clock would add the time for which the
    /// relay was busy.
    #[expect(unsafe_code, reason = "neither nix nor socket2 reads TCP_INFO")]
    fn last_arrival(&self, peer: SocketAddr) -> Result<Timestamp> {
        let connections = self.connections.lock().unwrap();
        let socket = connections
            .get(&peer)
            .context("the sender has gone")?
            .1
            .as_raw_fd();
        let now = Timestamp::now();
        let mut length = size_of::<libc::tcp_info>() as libc::socklen_t;
        // SAFETY: all zeroes are a valid `tcp_info`, the kernel writes at most `length` bytes of
        // it, and the lock keeps the socket open.
        let info = unsafe {
            let mut info: libc::tcp_info = std::mem::zeroed();
            let pointer = (&raw mut info).cast();
            Errno::result(libc::getsockopt(
                socket,
                libc::IPPROTO_TCP,
                libc::TCP_INFO,
                pointer,
                &mut length,
            ))?;
            info
        };
        Ok(now - Duration::from_millis(info.tcpi_last_data_recv.into()))
    }

    async fn identify(&self, peer: SocketAddr) -> Result<String> {
        let ledger = self.ledger.clone();
        let own = self.address;
        // The kernel's table can skip a row while other sockets come and go.
        let found =
            tokio::task::spawn_blocking(move || (0..3).find_map(|_| ledger.sender(peer, own)))
                .await?;
        found.context("the sender has gone")
    }

    /// `claimant` is the sender, if the call takes or renews a Lease.
    async fn forward(
        &self,
        mut request: Request<Bytes>,
        claimant: Option<&String>,
    ) -> Result<Response> {
        request.headers_mut().remove(http::header::HOST);
        let is_watch = request
            .uri()
            .query()
            .is_some_and(|query| query.contains("watch=true"));
        let is_list = request
            .uri()
            .query()
            .is_some_and(|query| query.contains("limit="));
        let path = request.uri().path().to_owned();
        let body = request.body().clone();
        let answer = self
            .upstream
            .send(request.map(Into::into))
            .await
            .inspect_err(|_| self.ledger.note(Seen::Broken))?;
        match (answer.status(), claimant) {
            (StatusCode::UNAUTHORIZED, _) => self.ledger.note(Seen::Unauthorized),
            (StatusCode::NOT_FOUND, _) if is_list || is_watch => self.ledger.missed(&path),
            (status, Some(claimant)) if status.is_success() => {
                let lease: Value = serde_json::from_slice(&body)?;
                self.ledger
                    .renewed(claimant, text(&lease["spec"]["renewTime"]).parse()?);
            }
            _ => {}
        }
        let ledger = self.ledger.clone();
        let inspect = move |frame: hyper::body::Frame<Bytes>| {
            let is_expiry = |data: &Bytes| {
                data.starts_with(br#"{"type":"ERROR""#) && data.trim_ascii().ends_with(b":410}}")
            };
            if is_watch && frame.data_ref().is_some_and(is_expiry) {
                ledger.note(Seen::ExpiredWatch);
            }
            frame
        };
        Ok(answer.map(|body| body.map_frame(inspect).map_err(Into::into).boxed_unsync()))
    }

    fn refuse(&self, code: StatusCode, seen: Seen) -> Result<Response> {
        self.ledger.note(seen);
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "message": "the soak refuses",
        });
        let body = Full::from(status.to_string())
            .map_err(Into::into)
            .boxed_unsync();
        Ok(http::Response::builder()
            .status(code)
            .header("retry-after", 1)
            .body(body)?)
    }
}

fn is_for_feed(request: &Request<Bytes>) -> bool {
    serde_json::from_slice::<Value>(request.body())
        .is_ok_and(|it| it["metadata"]["name"] == "tombolo-feed")
}
