//! An HTTP/2 connection to a backend or a peer, which many requests share.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use http::header::HOST;
use http::uri::{Authority, Scheme};
use http::{Uri, Version};
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::spawn_local;

use super::outgoing::{Outgoing, SendError};
use crate::message::{
    ProxyError, Reason, RequestBody, ResponseHead, STREAM_WINDOW, connection_window,
};
use crate::net::{Batched, Io, LocalExecutor};

/// More requests than this get another connection.
const MAX_STREAMS: usize = 100;
/// gRPC servers by default hang up on clients that ping more often than every five minutes.
const PING_INTERVAL: Duration = Duration::from_secs(330);
/// A link between clusters can drop every packet, and its requests must not wait for TCP to notice.
const PEER_PING_INTERVAL: Duration = Duration::from_secs(1);
const PEER_PING_TIMEOUT: Duration = Duration::from_secs(3);

/// Each reference beyond the pool's is an open stream.
pub(super) struct Connection {
    sender: RefCell<SendRequest<RequestBody>>,
    scheme: Scheme,
    /// Follows the limit that the backend announces.
    max_streams: Rc<Cell<usize>>,
    /// Set once the backend has said that it takes no more requests.
    is_leaving: Cell<bool>,
    pub idle_seconds: Cell<u32>,
}

impl Connection {
    pub async fn to_backend(io: Io, is_tls: bool) -> Result<Rc<Self>, ProxyError> {
        let mut builder = Builder::new(LocalExecutor);
        builder.keep_alive_interval(PING_INTERVAL);
        Self::handshake(builder, io, is_tls).await
    }

    pub async fn to_peer(io: Io) -> Result<Rc<Self>, ProxyError> {
        let mut builder = Builder::new(LocalExecutor);
        builder
            .keep_alive_interval(PEER_PING_INTERVAL)
            .keep_alive_timeout(PEER_PING_TIMEOUT)
            .keep_alive_while_idle(true);
        Self::handshake(builder, Batched::new(io), true).await
    }

    async fn handshake(
        mut builder: Builder<LocalExecutor>,
        io: impl AsyncRead + AsyncWrite + Unpin + 'static,
        is_tls: bool,
    ) -> Result<Rc<Self>, ProxyError> {
        let (sender, mut driver) = builder
            .timer(TokioTimer::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(connection_window(MAX_STREAMS as u32))
            .max_header_list_size(256 * 1024)
            .handshake(TokioIo::new(io))
            .await
            .map_err(|error| Reason::ConnectFailed.because(&error))?;
        let max_streams = Rc::new(Cell::new(MAX_STREAMS));
        let connection = Rc::new(Self {
            sender: RefCell::new(sender),
            scheme: if is_tls { Scheme::HTTPS } else { Scheme::HTTP },
            max_streams: max_streams.clone(),
            is_leaving: Cell::new(false),
            idle_seconds: Cell::new(0),
        });
        spawn_local(poll_fn(move |cx| {
            max_streams.set(driver.current_max_send_streams().clamp(1, MAX_STREAMS));
            Pin::new(&mut driver).poll(cx)
        }));
        Ok(connection)
    }

    /// Whether it can take one more request now.
    pub fn has_room(self: &Rc<Self>) -> bool {
        !self.is_leaving.get()
            && self.sender.borrow().is_ready()
            && Rc::strong_count(self) <= self.max_streams.get()
    }

    /// Whether it will never take another.
    pub fn is_spent(&self) -> bool {
        self.is_leaving.get() || self.sender.borrow().is_closed()
    }

    pub async fn send(&self, request: Outgoing<'_>) -> Result<(ResponseHead, Incoming), SendError> {
        let Outgoing { head, host, body } = request;
        let authority = Authority::try_from(host).map_err(|_| ProxyError::from(Reason::BadHost))?;
        let mut parts = head.line.target.clone().into_parts();
        parts.scheme = Some(self.scheme.clone());
        parts.authority = Some(authority);
        let uri = Uri::from_parts(parts).map_err(|_| ProxyError::from(Reason::BadPath))?;
        let mut request = http::Request::new(body.unwrap_or_default());
        let (line, mut fields) = head.clone().into_map();
        fields.remove(HOST);
        *request.method_mut() = line.method;
        *request.uri_mut() = uri;
        *request.version_mut() = Version::HTTP_2;
        *request.headers_mut() = fields;

        let response = self.sender.borrow_mut().try_send_request(request);
        match response.await {
            Ok(response) => {
                let (parts, body) = response.into_parts();
                Ok((parts.into(), body))
            }
            Err(mut error) => {
                let is_unsent = error.take_message().is_some();
                Err(self.judge(&error.into_error(), is_unsent))
            }
        }
    }

    fn judge(&self, error: &hyper::Error, is_unsent: bool) -> SendError {
        let cause = error
            .source()
            .and_then(|cause| cause.downcast_ref::<h2::Error>());
        let is_go_away = cause.is_some_and(h2::Error::is_go_away);
        if is_go_away {
            self.is_leaving.set(true);
        }
        let is_refused = match cause
            .filter(|cause| cause.is_remote())
            .and_then(h2::Error::reason)
        {
            Some(h2::Reason::REFUSED_STREAM) => true,
            Some(h2::Reason::NO_ERROR) => is_go_away,
            _ => false,
        };
        SendError {
            error: Reason::BackendReset.because(error),
            is_untouched: is_unsent || is_refused,
        }
    }
}
