//! An HTTP/2 connection to a backend or a peer, which many requests share.
//!
//! A request writes to its stream from its own task. The connection's task runs after all that are already due, so
//! requests that came in together leave in one TLS record and one system call.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use h2::client::{Builder, SendRequest};
use http::header::{HOST, TE};
use http::uri::{Authority, Scheme};
use http::{HeaderValue, Method, Uri, Version};
use http_body::Body;
use tokio::task::spawn_local;

use super::outgoing::{Outgoing, SendError};
use crate::message::http2::{STREAM_SEND_BYTES, STREAM_WINDOW, StreamBody, connection_window};
use crate::message::{ProxyError, Reason, RequestHead, ResponseHead, headers};
use crate::net::{Corked, Io, Watched};

mod exchange;
mod pings;

pub(super) use exchange::Exchange;
use exchange::upload_until;
use pings::{Patience, Pings};

/// More requests than this get another connection.
const MAX_STREAMS: usize = 100;
const MAX_HEAD_BYTES: u32 = 256 * 1024;

/// Each reference beyond the pool's is an open stream.
pub(super) struct Connection {
    sender: RefCell<SendRequest<Bytes>>,
    scheme: Scheme,
    news: Rc<News>,
    pub idle_seconds: Cell<u32>,
}

/// What the connection's task has learnt.
struct News {
    /// Follows the limit that the backend announces.
    max_streams: Cell<usize>,
    has_gone_silent: Cell<bool>,
    writes: Cell<u64>,
}

impl Connection {
    pub async fn to_backend(io: Io, is_tls: bool) -> Result<Rc<Self>, ProxyError> {
        let scheme = if is_tls { Scheme::HTTPS } else { Scheme::HTTP };
        Self::handshake(io, scheme, Patience::BACKEND).await
    }

    pub async fn to_peer(io: Io) -> Result<Rc<Self>, ProxyError> {
        Self::handshake(io, Scheme::HTTPS, Patience::PEER).await
    }

    async fn handshake(io: Io, scheme: Scheme, patience: Patience) -> Result<Rc<Self>, ProxyError> {
        let io = Corked::new(Watched::new(io));
        let (sender, driver) = Builder::new()
            .enable_push(false)
            .initial_max_send_streams(MAX_STREAMS)
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(connection_window(MAX_STREAMS as u32))
            .max_header_list_size(MAX_HEAD_BYTES)
            .max_send_buffer_size(STREAM_SEND_BYTES)
            .handshake(io.clone())
            .await
            .map_err(|error| Reason::ConnectFailed.because(&error))?;
        let news = Rc::new(News {
            max_streams: Cell::new(MAX_STREAMS),
            has_gone_silent: Cell::new(false),
            writes: Cell::new(0),
        });
        spawn_local(drive(driver, io, patience, news.clone()));
        Ok(Rc::new(Self {
            sender: RefCell::new(sender),
            scheme,
            news,
            idle_seconds: Cell::new(0),
        }))
    }

    /// Whether it can take one more request now.
    pub fn has_room(self: &Rc<Self>) -> bool {
        Rc::strong_count(self) <= self.news.max_streams.get() && !self.is_closing()
    }

    /// Whether the pool has no more use for it. A backend that allows no streams may never allow any again.
    pub fn is_spent(&self) -> bool {
        self.news.max_streams.get() == 0 || self.is_closing()
    }

    /// Whether it will never take another request, as it has ended or the backend has said so.
    fn is_closing(&self) -> bool {
        let mut cx = Context::from_waker(Waker::noop());
        let readiness = self.sender.borrow_mut().poll_ready(&mut cx);
        matches!(readiness, Poll::Ready(Err(_)))
    }

    /// Returns as soon as the response has a head. Dropping it before then resets the stream.
    pub async fn send(
        &self,
        Outgoing { head, host, body }: Outgoing<'_>,
    ) -> Result<(ResponseHead, Exchange), SendError> {
        let request = self.to_request(head, host)?;
        let body = body.filter(|body| !body.is_end_stream());
        let writes = self.news.writes.get();
        // A sender remembers a stream that waits for its turn, and refuses the next. A copy takes that with it.
        let sent = self
            .sender
            .borrow()
            .clone()
            .send_request(request, body.is_none());
        let (response, stream) = sent.map_err(|error| self.judge(&error, self.is_closing()))?;
        let response = match body {
            Some(body) => upload_until(response, body, stream).await,
            None => response.await.map(|response| (response, None)),
        };
        let (response, upload) = response.map_err(|error| {
            let is_unsent = self.news.writes.get() == writes;
            self.judge(&error, is_unsent || is_refusal(&error))
        })?;

        let (parts, stream) = response.into_parts();
        let response = ResponseHead::from(parts);
        let body = if head.line.method == Method::HEAD {
            StreamBody::empty(stream)
        } else {
            StreamBody::new(stream, &response)
        };
        Ok((response, Exchange { body, upload }))
    }

    fn to_request(&self, head: &RequestHead, host: &[u8]) -> Result<http::Request<()>, ProxyError> {
        let mut head = head.clone();
        let takes_trailers = head.has_token(TE, "trailers");
        head.remove(HOST);
        headers::remove_barred_from_http2(&mut head);
        let (line, mut fields) = head.into_map();
        if takes_trailers {
            fields.insert(TE, HeaderValue::from_static("trailers"));
        }
        let mut target = line.target.into_parts();
        target.scheme = Some(self.scheme.clone());
        target.authority = Some(Authority::try_from(host).map_err(|_| Reason::BadHost)?);

        let mut request = http::Request::new(());
        *request.method_mut() = line.method;
        *request.uri_mut() = Uri::from_parts(target).map_err(|_| Reason::BadPath)?;
        *request.version_mut() = Version::HTTP_2;
        *request.headers_mut() = fields;
        Ok(request)
    }

    fn judge(&self, error: &h2::Error, is_untouched: bool) -> SendError {
        let error = if self.news.has_gone_silent.get() {
            Reason::BackendReset.with("the connection answers no ping")
        } else {
            Reason::BackendReset.because(error)
        };
        SendError {
            error,
            is_untouched,
        }
    }
}

/// Runs until the connection ends, which it does by itself once no stream and no sender is left.
fn drive(
    mut driver: h2::client::Connection<Corked, Bytes>,
    io: Corked,
    patience: Patience,
    news: Rc<News>,
) -> impl Future<Output = ()> {
    let channel = driver.ping_pong().expect("nobody else has taken it");
    let mut pings = Pings::new(channel, patience);
    poll_fn(move |cx| {
        let has_ended = Pin::new(&mut driver).poll(cx).is_ready();
        news.writes.set(io.writes());
        if matches!(io.poll_send(cx), Poll::Ready(Err(_))) || has_ended {
            return Poll::Ready(());
        }
        let max_streams = driver.max_concurrent_send_streams().min(MAX_STREAMS);
        news.max_streams.set(max_streams);
        let silence = pings.poll_silence(cx, &io);
        news.has_gone_silent.set(silence.is_ready());
        silence
    })
}

/// Whether the backend has said that it did not act on the request.
fn is_refusal(error: &h2::Error) -> bool {
    match error.reason().filter(|_| error.is_remote()) {
        Some(h2::Reason::REFUSED_STREAM) => true,
        Some(h2::Reason::NO_ERROR) => error.is_go_away(),
        _ => false,
    }
}
