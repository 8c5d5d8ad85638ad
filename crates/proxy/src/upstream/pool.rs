//! One worker's connections to backends.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hyper::client::conn::http2;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpSocket;
use tokio::task::spawn_local;

use super::http1;
use super::lease::{Lease, Link};
use crate::http::{CONNECTION_WINDOW, RequestBody, STREAM_WINDOW};
use crate::net::{Io, Tcp};
use crate::reason::{Failure, Reason};
use crate::tls::{Connector, Identity, Trust};
use crate::worker::LocalExecutor;

const IDLE_SECONDS: u32 = 30;
const MAX_IDLE_PER_ENDPOINT: usize = 1024;
/// Few enough that stalled streams cannot use up a shared connection's window and starve the rest.
const MAX_STREAMS: usize = 100;
/// gRPC servers by default hang up on clients that ping more often than every five minutes.
const PING_INTERVAL: Duration = Duration::from_secs(330);

#[derive(Default)]
pub struct Pool(RefCell<HashMap<Key, Rc<Connections>>>);

/// Where a request goes, and how. Requests share a connection only if all of this agrees.
pub struct Destination<'a> {
    pub address: SocketAddr,
    pub http2: bool,
    pub trust: Option<&'a Arc<Trust>>,
    pub identity: Option<&'a Identity>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    address: SocketAddr,
    http2: bool,
    tls: Option<(u64, Option<u64>)>,
}

/// The connections to one destination.
pub struct Connections {
    address: SocketAddr,
    http2: bool,
    tls: Option<Connector>,
    /// Each with the seconds it has been idle. The most recently used comes last.
    idle: RefCell<Vec<(Box<http1::Connection>, u32)>>,
    shared: RefCell<Vec<Rc<Multiplexed>>>,
    /// Held while an HTTP/2 connection is being made, so that a burst of requests makes one.
    connecting: tokio::sync::Mutex<()>,
}

/// An HTTP/2 connection. Each reference beyond the pool's is an open stream.
pub(super) struct Multiplexed {
    pub sender: RefCell<http2::SendRequest<RequestBody>>,
    idle_seconds: Cell<u32>,
    /// Follows the limit that the backend announces.
    max_streams: Rc<Cell<usize>>,
}

impl Pool {
    pub fn to(&self, destination: &Destination) -> Rc<Connections> {
        let &Destination {
            address,
            http2,
            trust,
            identity,
        } = destination;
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
                seconds < IDLE_SECONDS && !connection.sender.borrow().is_closed()
            });
            Rc::strong_count(connections) > 1 || !idle.is_empty() || !shared.is_empty()
        });
    }
}

impl Connections {
    /// An open connection that can take a request now.
    pub fn reuse(self: &Rc<Self>) -> Option<Lease> {
        let link = if self.http2 {
            let shared = self.shared.borrow();
            let connection = shared.iter().find(|connection| {
                connection.sender.borrow().is_ready()
                    && Rc::strong_count(connection) <= connection.max_streams.get()
            })?;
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
        Some(Lease::new(self, link, true))
    }

    pub async fn open(self: &Rc<Self>, patience: Duration) -> Result<Lease, Failure> {
        let open = async {
            if self.http2 {
                self.open_http2().await
            } else {
                self.open_http1().await
            }
        };
        tokio::time::timeout(patience, open)
            .await
            .map_err(|_| Reason::ConnectTimeout)?
    }

    async fn open_http1(self: &Rc<Self>) -> Result<Lease, Failure> {
        let io = connect(self.address, self.tls.as_ref()).await?;
        Ok(Lease::new(
            self,
            Link::Http1(http1::Connection::new(io)),
            false,
        ))
    }

    async fn open_http2(self: &Rc<Self>) -> Result<Lease, Failure> {
        let _connecting = self.connecting.lock().await;
        if let Some(lease) = self.reuse() {
            return Ok(lease);
        }
        let io = TokioIo::new(connect(self.address, self.tls.as_ref()).await?);
        let (sender, mut driver) = http2::Builder::new(LocalExecutor)
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(
                CONNECTION_WINDOW.max(STREAM_WINDOW * MAX_STREAMS as u32),
            )
            .max_header_list_size(256 * 1024)
            .handshake(io)
            .await
            .map_err(|error| Reason::ConnectFailed.because(&error))?;
        let max_streams = Rc::new(Cell::new(MAX_STREAMS));
        let connection = Rc::new(Multiplexed {
            sender: RefCell::new(sender),
            idle_seconds: Cell::new(0),
            max_streams: max_streams.clone(),
        });
        spawn_local(poll_fn(move |cx| {
            max_streams.set(driver.current_max_send_streams().clamp(1, MAX_STREAMS));
            Pin::new(&mut driver).poll(cx)
        }));
        self.shared.borrow_mut().push(connection.clone());
        Ok(Lease::new(self, Link::Http2(connection, None), false))
    }

    pub(super) fn is_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Takes back a connection that is fit for another request.
    pub(super) fn keep(&self, connection: Box<http1::Connection>) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() < MAX_IDLE_PER_ENDPOINT {
            idle.push((connection, 0));
        }
    }

    /// Gives no more requests to a connection.
    pub(super) fn forget(&self, connection: &Rc<Multiplexed>) {
        self.shared
            .borrow_mut()
            .retain(|other| !Rc::ptr_eq(other, connection));
    }
}

pub async fn connect(address: SocketAddr, tls: Option<&Connector>) -> Result<Io, Failure> {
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
    let stream = Tcp::new(stream);
    match tls {
        Some(tls) => tls
            .connect(stream, address.ip())
            .await
            .map_err(|error| Reason::BackendTls.because(&error)),
        None => Ok(Box::new(stream)),
    }
}
