//! Writing a request. Its framing headers are made here, from what is really sent.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::IoSlice;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use futures::poll;
use http::HeaderName;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, COOKIE, HOST, TRAILER, TRANSFER_ENCODING};
use http::uri::PathAndQuery;
use http_body_util::BodyExt;
use tokio::io::AsyncWrite;

use crate::message::headers::{announced_trailers, content_length, is_hop_by_hop};
use crate::message::http1::{BodyEncoder, Malformed};
use crate::message::{ProxyError, Reason, RequestBody, RequestLine, write_field};
use crate::net::{Io, scratch};
use crate::upstream::outgoing::Outgoing;

/// For the rest of the request line, and the framing fields.
const HEAD_SPARE: usize = 64;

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

/// A request, none of which has left.
pub(super) struct Unwritten {
    head: Vec<u8>,
    body: Option<(RequestBody, BodyEncoder)>,
}

/// Sends the rest of a request.
pub(super) type Upload = Pin<Box<dyn Future<Output = Result<(), Unsent>>>>;

impl Unwritten {
    pub fn new(Outgoing { head, host, body }: Outgoing<'_>) -> Self {
        let RequestLine { method, target, .. } = &head.line;
        let target = target.path_and_query().map_or("/", PathAndQuery::as_str);
        let mut bytes = scratch::take(head.most_bytes() + target.len() + HEAD_SPARE);
        bytes.extend_from_slice(method.as_str().as_bytes());
        bytes.push(b' ');
        bytes.extend_from_slice(target.as_bytes());
        bytes.extend_from_slice(b" HTTP/1.1\r\n");
        write_field(&mut bytes, HOST, host);
        head.write_fields(&mut bytes, &[HOST, CONTENT_LENGTH, TRANSFER_ENCODING]);

        let body = body.map(|body| match content_length(head) {
            Some(length) => (body, BodyEncoder::Length(length.bytes)),
            None => {
                let trailers = announced_trailers(head, belongs_in_head);
                (body, BodyEncoder::Chunked(trailers))
            }
        });
        match &body {
            Some((_, BodyEncoder::Length(length))) => {
                let mut digits = itoa::Buffer::new();
                let length = digits.format(*length).as_bytes();
                write_field(&mut bytes, CONTENT_LENGTH, length);
            }
            Some(_) => write_field(&mut bytes, TRANSFER_ENCODING, b"chunked"),
            None if head.contains(CONTENT_LENGTH) => write_field(&mut bytes, CONTENT_LENGTH, b"0"),
            None => {}
        }
        bytes.extend_from_slice(b"\r\n");
        Self { head: bytes, body }
    }

    /// Returns nothing if all of it has left at once, as nearly every one without a body does.
    pub fn start(self, cx: &mut Context<'_>, io: &Rc<RefCell<Io>>) -> Option<Upload> {
        let Self { head, body } = self;
        if let Some((body, encoder)) = body {
            // An upload may last, so it gets a buffer of the size that it needs.
            let upload = Box::pin(send_body(io.clone(), head.clone(), body, encoder));
            scratch::give_back(head);
            return Some(upload);
        }
        let mut stream = io.borrow_mut();
        let sent = match Pin::new(&mut *stream).poll_write(cx, &head) {
            Poll::Ready(Ok(sent)) => sent,
            Poll::Ready(Err(_)) => return Some(Box::pin(async { Err(Unsent::Refused) })),
            Poll::Pending => 0,
        };
        if sent == head.len()
            && matches!(Pin::new(&mut *stream).poll_flush(cx), Poll::Ready(Ok(())))
        {
            scratch::give_back(head);
            return None;
        }
        let io = io.clone();
        Some(Box::pin(async move {
            write(&io, &mut [IoSlice::new(&head[sent..])]).await
        }))
    }
}

/// `pending` starts as the head, which leaves with the first frame if that is at hand.
async fn send_body(
    io: Rc<RefCell<Io>>,
    mut pending: Vec<u8>,
    mut body: RequestBody,
    mut encoder: BodyEncoder,
) -> Result<(), Unsent> {
    let misfit = |Malformed(why)| Unsent::Broken(Reason::BadRequest.with(why));
    let mut trailers = None;
    loop {
        let frame = match poll!(body.frame()) {
            Poll::Ready(frame) => frame,
            Poll::Pending => {
                write(&io, &mut [IoSlice::new(&std::mem::take(&mut pending))]).await?;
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
                trailers = frame.into_trailers().ok();
                break;
            }
        };
        let end = encoder.frame(data.len(), &mut pending).map_err(misfit)?;
        write(&io, &mut [&pending[..], &data, end].map(IoSlice::new)).await?;
        pending.clear();
    }
    encoder
        .finish(trailers.as_ref(), &mut pending)
        .map_err(misfit)?;
    write(&io, &mut [IoSlice::new(&pending)]).await
}

/// A backend could mistake these trailers for part of the head.
fn belongs_in_head(name: &HeaderName) -> bool {
    is_hop_by_hop(name) || [AUTHORIZATION, CONTENT_LENGTH, COOKIE, HOST, TRAILER].contains(name)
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
