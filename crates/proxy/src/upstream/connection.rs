//! A connection from the pool, in either version of HTTP.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::outgoing::{Outgoing, SendError};
use super::pool::Connections;
use super::{http1, http2};
use crate::message::{BoxError, ResponseHead};
use crate::net::{Io, Pipe, Pipes};

/// The use of a connection for one request, and then the body of its response. Dropping it gives
/// the connection back.
pub struct PooledConnection {
    home: Rc<Connections>,
    /// Unset once the connection has left the pool for good.
    link: Option<Link>,
    pub is_reused: bool,
}

pub(super) enum Link {
    Http1(Box<http1::Connection>),
    Http2(Rc<http2::Connection>, Option<Box<http2::Exchange>>),
}

impl PooledConnection {
    pub(super) fn new(home: &Rc<Connections>, link: Link, is_reused: bool) -> Self {
        Self {
            home: home.clone(),
            link: Some(link),
            is_reused,
        }
    }

    pub fn is_http2(&self) -> bool {
        matches!(self.link, Some(Link::Http2(..)))
    }

    /// Returns the head of the response.
    pub(super) async fn send(&mut self, request: Outgoing<'_>) -> Result<ResponseHead, SendError> {
        match self
            .link
            .as_mut()
            .expect("a connection leaves only after its response")
        {
            Link::Http1(connection) => Ok(connection.send(request).await?),
            Link::Http2(connection, exchange) => {
                let (head, begun) = Box::pin(connection.send(request)).await?;
                *exchange = Some(Box::new(begun));
                Ok(head)
            }
        }
    }

    /// An HTTP/2 backend is held to its stream's window instead.
    pub fn limit_reads(&mut self, bytes: usize) {
        if let Some(Link::Http1(connection)) = &mut self.link {
            connection.limit_reads(bytes);
        }
    }

    pub fn take_piped(&mut self, pipes: &Rc<Pipes>) -> Option<Pipe> {
        match self.link.as_mut()? {
            Link::Http1(connection) => connection.take_piped(pipes),
            Link::Http2(..) => None,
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

impl Body for PooledConnection {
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
            Some(Link::Http2(_, Some(exchange))) => Pin::new(&mut exchange.body)
                .poll_frame(cx)
                .map_err(Into::into),
            _ => Poll::Ready(None),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.link {
            Some(Link::Http1(connection)) => connection.is_end_stream(),
            Some(Link::Http2(_, Some(exchange))) => exchange.body.is_end_stream(),
            _ => true,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.link {
            Some(Link::Http1(connection)) => connection.size_hint(),
            Some(Link::Http2(_, Some(exchange))) => exchange.body.size_hint(),
            _ => SizeHint::with_exact(0),
        }
    }
}

impl Drop for PooledConnection {
    fn drop(&mut self) {
        match self.link.take() {
            Some(Link::Http1(connection)) => self.home.take_back(connection),
            Some(Link::Http2(connection, Some(exchange))) => exchange.finish(connection),
            _ => {}
        }
    }
}
