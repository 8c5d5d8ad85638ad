//! One worker's connections to backends.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpSocket;

use super::connection::{Link, PooledConnection};
use super::{http1, http2};
use crate::message::{ProxyError, Reason};
use crate::net::{Descriptor, Io, Tcp, await_bytes};
use crate::tls::{Connector, Identity, Trust};

const IDLE_SECONDS: u32 = 30;
const MAX_IDLE_PER_ENDPOINT: usize = 1024;

#[derive(Default)]
pub struct Pool(RefCell<HashMap<Key, Rc<Connections>, ahash::RandomState>>);

/// Where a request goes, and how. Requests share a connection only if all of this agrees.
pub struct Remote<'a> {
    pub address: SocketAddr,
    pub http2: bool,
    pub trust: Option<&'a Arc<Trust>>,
    pub identity: Option<&'a Identity>,
}

#[derive(PartialEq, Eq)]
struct Key {
    address: SocketAddr,
    http2: bool,
    tls: Option<(u64, Option<u64>)>,
}

/// An address is seldom called in two ways, and each write to the hasher costs every request.
impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let port = self.address.port();
        match self.address.ip() {
            IpAddr::V4(ip) => state.write_u64(u64::from(ip.to_bits()) << 16 | u64::from(port)),
            IpAddr::V6(ip) => (ip.to_bits(), port).hash(state),
        }
    }
}

/// The connections to one remote.
pub struct Connections {
    address: SocketAddr,
    http2: bool,
    tls: Option<Connector>,
    is_peer: bool,
    /// Each with the seconds it has been idle. The most recently used comes last.
    idle: RefCell<Vec<(Box<http1::Connection>, u32)>>,
    shared: RefCell<Vec<Rc<http2::Connection>>>,
    /// Held while an HTTP/2 connection is being made, so that a burst of requests makes one.
    connecting: tokio::sync::Mutex<()>,
}

impl Pool {
    pub fn to(&self, remote: &Remote) -> Rc<Connections> {
        let &Remote {
            address,
            http2,
            trust,
            identity,
        } = remote;
        let tls = trust.map(|trust| {
            (
                trust.fingerprint,
                identity.map(|identity| identity.fingerprint),
            )
        });
        let new = || Connections {
            address,
            http2,
            tls: trust.map(|trust| {
                Connector::new(trust, identity, Some(if http2 { "h2" } else { "http/1.1" }))
            }),
            is_peer: trust.is_some_and(|trust| trust.is_peer),
            idle: RefCell::default(),
            shared: RefCell::default(),
            connecting: tokio::sync::Mutex::default(),
        };
        self.0
            .borrow_mut()
            .entry(Key {
                address,
                http2,
                tls,
            })
            .or_insert_with(|| Rc::new(new()))
            .clone()
    }

    /// Closes connections that have been idle too long. It is called once a second.
    pub fn tick(&self) {
        self.0.borrow_mut().retain(|_, connections| {
            let mut idle = connections.idle.borrow_mut();
            let mut shared = connections.shared.borrow_mut();
            idle.retain_mut(|(connection, seconds)| {
                *seconds += 1;
                *seconds < IDLE_SECONDS && connection.is_quiet()
            });
            shared.retain(|connection| {
                let seconds = if Rc::strong_count(connection) > 1 {
                    0
                } else {
                    connection.idle_seconds.get() + 1
                };
                connection.idle_seconds.set(seconds);
                seconds < IDLE_SECONDS && !connection.is_spent()
            });
            Rc::strong_count(connections) > 1 || !idle.is_empty() || !shared.is_empty()
        });
    }
}

impl Connections {
    /// An open connection that can take a request now.
    pub fn reuse(self: &Rc<Self>) -> Option<PooledConnection> {
        let link = if self.http2 {
            let shared = self.shared.borrow();
            let connection = shared.iter().find(|connection| connection.has_room())?;
            connection.idle_seconds.set(0);
            Link::Http2(connection.clone(), None)
        } else {
            let mut idle = self.idle.borrow_mut();
            while idle
                .pop_if(|(connection, _)| !connection.is_quiet())
                .is_some()
            {}
            Link::Http1(idle.pop()?.0)
        };
        Some(PooledConnection::new(self, link, true))
    }

    pub async fn open(
        self: &Rc<Self>,
        patience: Duration,
        descriptor: Descriptor,
    ) -> Result<PooledConnection, ProxyError> {
        let open = async {
            if self.http2 {
                self.open_http2(descriptor).await
            } else {
                self.open_http1(descriptor).await
            }
        };
        tokio::time::timeout(patience, open)
            .await
            .map_err(|_| Reason::ConnectTimeout)?
    }

    async fn open_http1(
        self: &Rc<Self>,
        descriptor: Descriptor,
    ) -> Result<PooledConnection, ProxyError> {
        let io = connect(self.address, self.tls.as_ref(), Some(descriptor)).await?;
        Ok(PooledConnection::new(
            self,
            Link::Http1(http1::Connection::new(io)),
            false,
        ))
    }

    async fn open_http2(
        self: &Rc<Self>,
        descriptor: Descriptor,
    ) -> Result<PooledConnection, ProxyError> {
        let _connecting = self.connecting.lock().await;
        if let Some(connection) = self.reuse() {
            return Ok(connection);
        }
        let io = connect(self.address, self.tls.as_ref(), Some(descriptor)).await?;
        let connection = if self.is_peer {
            // In TLS 1.3 a server judges our certificate after we have finished. Its first word shows that it
            // has let us in, and until then no request is put at risk.
            let io = await_bytes(io)
                .await
                .map_err(|error| Reason::BackendTls.because(&error))?;
            http2::Connection::to_peer(io).await?
        } else {
            http2::Connection::to_backend(io, self.tls.is_some()).await?
        };
        self.shared.borrow_mut().push(connection.clone());
        Ok(PooledConnection::new(
            self,
            Link::Http2(connection, None),
            false,
        ))
    }

    /// Keeps the connection if it is fit for another request.
    pub(super) fn take_back(&self, mut connection: Box<http1::Connection>) {
        if !connection.finish() {
            return;
        }
        let mut idle = self.idle.borrow_mut();
        if idle.len() < MAX_IDLE_PER_ENDPOINT {
            idle.push((connection, 0));
        }
    }
}

/// Only probes, which are few, go without a `descriptor`.
pub async fn connect(
    address: SocketAddr,
    tls: Option<&Connector>,
    descriptor: Option<Descriptor>,
) -> Result<Io, ProxyError> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    };
    let socket = socket.map_err(|error| Reason::NoSocket.because(&error))?;
    let stream = socket
        .connect(address)
        .await
        .map_err(|error| Reason::ConnectFailed.because(&error))?;
    let stream = Tcp::new(stream, descriptor);
    match tls {
        Some(tls) => tls
            .connect(stream, address.ip())
            .await
            .map_err(|error| Reason::BackendTls.because(&error)),
        None => Ok(Box::new(stream)),
    }
}
