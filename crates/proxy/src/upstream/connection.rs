//! One exchange with a backend, in either version of HTTP.

use std::error::Error;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::HOST;
use http::uri::{Authority, Scheme};
use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri, Version};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::http1;
use super::pool::{Connections, Multiplexed};
use crate::http::{BoxError, RequestBody};
use crate::net::Io;
use crate::reason::{Failure, Reason};

/// A request for a backend.
pub struct Outgoing<'a> {
    pub method: &'a Method,
    /// The path and query.
    pub uri: &'a Uri,
    /// It counts, and not the one among `headers`.
    pub host: &'a HeaderValue,
    pub headers: &'a HeaderMap,
    pub body: Option<RequestBody>,
}

/// The use of a connection for one request, and then the body of its response. Dropping it gives
/// the connection back.
pub struct Lease {
    home: Rc<Connections>,
    /// Unset once the connection has left the pool for good.
    link: Option<Link>,
    pub reused: bool,
}

pub(super) enum Link {
    Http1(Box<http1::Connection>),
    Http2(Rc<Multiplexed>, Option<Box<Incoming>>),
}

pub struct SendError {
    pub failure: Failure,
    /// The request was never sent, or the backend has said that it did not act on it.
    pub untouched: bool,
}

impl Lease {
    pub(super) fn new(home: &Rc<Connections>, link: Link, reused: bool) -> Self {
        Self {
            home: home.clone(),
            link: Some(link),
            reused,
        }
    }

    /// Returns the head of the response.
    pub async fn send(&mut self, request: Outgoing<'_>) -> Result<Response<()>, SendError> {
        match self
            .link
            .as_mut()
            .expect("a connection leaves only after its response")
        {
            Link::Http1(connection) => Ok(connection.send(request).await?),
            Link::Http2(connection, body) => {
                let response = Box::pin(send_http2(&self.home, connection, request)).await?;
                Ok(response.map(|incoming| *body = Some(Box::new(incoming))))
            }
        }
    }

    /// The connection, after a response that switched protocols.
    pub fn into_io(mut self) -> Option<Io> {
        match self.link.take()? {
            Link::Http1(connection) => connection.into_io(),
            Link::Http2(..) => None,
        }
    }
}

async fn send_http2(
    home: &Connections,
    connection: &Rc<Multiplexed>,
    Outgoing {
        method,
        uri,
        host,
        headers,
        body,
    }: Outgoing<'_>,
) -> Result<Response<Incoming>, SendError> {
    let mut parts = uri.clone().into_parts();
    parts.scheme = Some(if home.is_tls() {
        Scheme::HTTPS
    } else {
        Scheme::HTTP
    });
    parts.authority =
        Some(Authority::try_from(host.as_bytes()).map_err(|_| Failure::from(Reason::BadHost))?);
    let mut request = Request::new(body.unwrap_or_default());
    *request.uri_mut() = Uri::from_parts(parts).map_err(|_| Failure::from(Reason::BadPath))?;
    (*request.method_mut(), *request.version_mut()) = (method.clone(), Version::HTTP_2);
    request.headers_mut().clone_from(headers);
    request.headers_mut().remove(HOST);

    let response = connection.sender.borrow_mut().try_send_request(request);
    response.await.map_err(|mut error| {
        let unsent = error.take_message().is_some();
        let error = error.into_error();
        let cause = error
            .source()
            .and_then(|cause| cause.downcast_ref::<h2::Error>());
        let going_away = cause.is_some_and(h2::Error::is_go_away);
        if going_away {
            home.forget(connection);
        }
        let refused = cause
            .filter(|cause| cause.is_remote())
            .and_then(h2::Error::reason)
            .is_some_and(|reason| {
                reason == h2::Reason::REFUSED_STREAM
                    || (going_away && reason == h2::Reason::NO_ERROR)
            });
        SendError {
            failure: Reason::BackendReset.because(&error),
            untouched: unsent || refused,
        }
    })
}

impl From<Failure> for SendError {
    fn from(failure: Failure) -> Self {
        Self {
            failure,
            untouched: false,
        }
    }
}

impl Body for Lease {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match &mut self.get_mut().link {
            Some(Link::Http1(connection)) => connection
                .poll_frame(cx)
                .map(Result::transpose)
                .map_err(Into::into),
            Some(Link::Http2(_, Some(body))) => Pin::new(body).poll_frame(cx).map_err(Into::into),
            _ => Poll::Ready(None),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.link {
            Some(Link::Http1(connection)) => connection.is_end_stream(),
            Some(Link::Http2(_, Some(body))) => body.is_end_stream(),
            _ => true,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.link {
            Some(Link::Http1(connection)) => connection.size_hint(),
            Some(Link::Http2(_, Some(body))) => body.size_hint(),
            _ => SizeHint::with_exact(0),
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(Link::Http1(mut connection)) = self.link.take()
            && connection.finish()
        {
            self.home.keep(connection);
        }
    }
}
