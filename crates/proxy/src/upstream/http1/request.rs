//! Writing a request. Its framing headers are made here, from what is really sent.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::IoSlice;
use std::pin::Pin;
use std::rc::Rc;

use futures::FutureExt;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, COOKIE, HOST, TRAILER, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName};
use http_body_util::BodyExt;
use tokio::io::AsyncWrite;

use crate::message::headers::{content_length, is_hop_by_hop};
use crate::message::{ProxyError, Reason, RequestBody, RequestHead, write_field};
use crate::net::Io;
use crate::upstream::outgoing::Outgoing;

/// Why a request was not sent to its end.
pub(super) enum Unsent {
    /// The backend takes no more. It may have answered all the same.
    Refused,
    /// The body broke off, so the exchange must too.
    Broken(ProxyError),
}

impl Unsent {
    /// Returns whether the whole request was sent, or fails if no response is worth waiting for.
    pub fn judge(sent: Result<(), Self>) -> Result<bool, ProxyError> {
        match sent {
            Ok(()) => Ok(true),
            Err(Self::Refused) => Ok(false),
            Err(Self::Broken(error)) => Err(error),
        }
    }
}

enum Encoding {
    Length(u64),
    /// With the trailers that the request announced.
    Chunked(Vec<HeaderName>),
}

pub(super) fn send(
    io: Rc<RefCell<Io>>,
    request: Outgoing,
) -> impl Future<Output = Result<(), Unsent>> + use<> {
    let mut head = Vec::with_capacity(1024);
    let has_length = request.head.write_to(&mut head, request.host);
    let body = request.body.map(|body| match content_length(request.head) {
        Some(length) => (body, Encoding::Length(length.bytes)),
        None => (body, Encoding::Chunked(announced_trailers(request.head))),
    });
    match &body {
        Some((_, Encoding::Length(length))) => {
            write_field(&mut head, &CONTENT_LENGTH, length.to_string().as_bytes())
        }
        Some((_, Encoding::Chunked(_))) => write_field(&mut head, &TRANSFER_ENCODING, b"chunked"),
        None if has_length => write_field(&mut head, &CONTENT_LENGTH, b"0"),
        None => {}
    }
    head.extend_from_slice(b"\r\n");
    async move {
        match body {
            Some((body, encoding)) => Box::pin(send_body(&io, head, body, encoding)).await,
            None => write(&io, &mut [IoSlice::new(&head)]).await,
        }
    }
}

/// `pending` starts as the head, which leaves with the first frame if that is at hand.
async fn send_body(
    io: &RefCell<Io>,
    mut pending: Vec<u8>,
    mut body: RequestBody,
    mut encoding: Encoding,
) -> Result<(), Unsent> {
    let misfit = || {
        Unsent::Broken(
            Reason::BadRequest.with("the body does not have the length that was announced"),
        )
    };
    let mut trailers = HeaderMap::new();
    loop {
        let frame = match body.frame().now_or_never() {
            Some(frame) => frame,
            None => {
                write(io, &mut [IoSlice::new(&std::mem::take(&mut pending))]).await?;
                body.frame().await
            }
        };
        let Some(frame) = frame.transpose().map_err(Unsent::Broken)? else {
            break;
        };
        let data = match frame.into_data() {
            Ok(data) if data.is_empty() => continue,
            Ok(data) => data,
            Err(frame) => {
                trailers = frame.into_trailers().unwrap_or_default();
                break;
            }
        };
        let end: &[u8] = match &mut encoding {
            Encoding::Length(left) => {
                *left = left.checked_sub(data.len() as u64).ok_or_else(misfit)?;
                b""
            }
            Encoding::Chunked(_) => {
                pending.extend_from_slice(format!("{:x}\r\n", data.len()).as_bytes());
                b"\r\n"
            }
        };
        write(io, &mut [&pending[..], &data, end].map(IoSlice::new)).await?;
        pending.clear();
    }
    match encoding {
        Encoding::Length(0) => {}
        Encoding::Length(_) => return Err(misfit()),
        Encoding::Chunked(announced) => {
            pending.extend_from_slice(b"0\r\n");
            for (name, value) in trailers.iter().filter(|(name, _)| announced.contains(name)) {
                write_field(&mut pending, name, value.as_bytes());
            }
            pending.extend_from_slice(b"\r\n");
        }
    }
    write(io, &mut [IoSlice::new(&pending)]).await
}

/// The first few fields that `Trailer` names, but for those that a backend could mistake for part
/// of the head.
fn announced_trailers(head: &RequestHead) -> Vec<HeaderName> {
    let in_head = |name: &HeaderName| {
        is_hop_by_hop(name) || [AUTHORIZATION, CONTENT_LENGTH, COOKIE, HOST, TRAILER].contains(name)
    };
    let names = head
        .tokens(TRAILER)
        .filter_map(|name| HeaderName::from_bytes(name).ok());
    names.filter(|name| !in_head(name)).take(100).collect()
}

/// Writes and flushes, borrowing the stream only while it is polled.
async fn write(io: &RefCell<Io>, mut parts: &mut [IoSlice<'_>]) -> Result<(), Unsent> {
    IoSlice::advance_slices(&mut parts, 0);
    while !parts.is_empty() {
        let written = poll_fn(|cx| Pin::new(&mut *io.borrow_mut()).poll_write_vectored(cx, parts));
        let Ok(length @ 1..) = written.await else {
            return Err(Unsent::Refused);
        };
        IoSlice::advance_slices(&mut parts, length);
    }
    poll_fn(|cx| Pin::new(&mut *io.borrow_mut()).poll_flush(cx))
        .await
        .map_err(|_| Unsent::Refused)
}
