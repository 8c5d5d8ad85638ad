//! Sending one response to an HTTP/1 client. What is at hand leaves in one write, and nothing waits
//! here while the backend pauses.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::{HeaderMap, StatusCode};
use http_body::{Body, Frame};
use tokio::io::AsyncWrite;

use crate::exchange::ResponseBody;
use crate::message::ResponseHead;
use crate::message::http1::{
    BodyEncoder, BodyProgress, BodySize, Inbound, Malformed, Terms, write_response_head,
};
use crate::net::{Pipe, Watched, scratch};

/// Up to this much is copied together. More is written from where it lies.
const MAX_GATHERED: usize = 16 * 1024;
/// For the status line and the framing fields.
const HEAD_SPARE: usize = 64;
/// Less than this is copied at a lower cost than that of a pipe's system calls.
const MIN_PIPED: u64 = 16 * 1024;

pub(super) struct Sender<'c> {
    inbound: &'c RefCell<Inbound>,
    /// Unset once all of the body has been taken. So the request is logged before its last bytes leave.
    source: Option<Source>,
    unsent: Unsent,
    is_cut: bool,
}

/// The response has not reached the client whole.
pub(super) struct Cut;

struct Source {
    body: ResponseBody,
    encoder: BodyEncoder,
}

/// The parts leave in this order.
#[derive(Default)]
struct Unsent {
    gathered: Vec<u8>,
    large: Bytes,
    /// Empty whenever `large` is.
    after_large: Vec<u8>,
    piped: Option<Pipe>,
    needs_flush: bool,
}

impl<'c> Sender<'c> {
    pub fn new(inbound: &'c RefCell<Inbound>) -> Self {
        Self {
            inbound,
            source: None,
            unsent: Unsent::default(),
            is_cut: false,
        }
    }

    /// Tells a client that waits for it to send its body. Called until there is a response.
    pub fn continue_if_due(&mut self, cx: &mut Context<'_>, body: &BodyProgress) {
        if body.take_continue() {
            self.unsent.push(b"HTTP/1.1 100 Continue\r\n\r\n");
        }
        // If the connection has failed, the body's next read says so.
        let _ = self.poll_send(cx);
    }

    /// Begins a response that says no more than its status, and is the last.
    #[cold]
    pub fn begin_last(&mut self, status: StatusCode, terms: &mut Terms) {
        terms.keep_alive = false;
        let head = ResponseHead::new(status);
        write_response_head(head, BodySize::Exact(0), terms, &mut self.unsent.gathered);
    }

    pub fn begin(&mut self, head: ResponseHead, body: ResponseBody, terms: &mut Terms) {
        let status = head.line.status;
        // A rule can ask for such a status, after which the client would wait for another.
        if status.is_informational() && status != StatusCode::SWITCHING_PROTOCOLS {
            return self.begin_last(StatusCode::INTERNAL_SERVER_ERROR, terms);
        }
        let size = match body.size_hint().exact() {
            _ if body.is_end_stream() => BodySize::Exact(0),
            Some(length) => BodySize::Exact(length),
            None => BodySize::Unknown,
        };
        let small_body = match size {
            BodySize::Exact(length) if length <= MAX_GATHERED as u64 => length as usize,
            _ => 0,
        };
        let gathered = &mut self.unsent.gathered;
        if gathered.is_empty() {
            *gathered = scratch::take(head.most_bytes() + HEAD_SPARE + small_body);
        }
        let encoder = write_response_head(head, size, terms, gathered);
        self.source = encoder.map(|encoder| Source { body, encoder });
    }

    /// Sends the response that has been begun. What came before a failure of its body is sent too.
    pub fn poll_finish(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Cut>> {
        while self.source.is_some() {
            if self.unsent.is_full() {
                ready!(self.poll_send(cx))?;
            }
            match self.poll_take(cx) {
                Poll::Ready(Ok(())) => {}
                Poll::Ready(Err(Cut)) => {
                    self.source = None;
                    self.is_cut = true;
                }
                Poll::Pending => {
                    ready!(self.poll_send(cx))?;
                    return Poll::Pending;
                }
            }
        }
        ready!(self.poll_send(cx))?;
        Poll::Ready(if self.is_cut { Err(Cut) } else { Ok(()) })
    }

    /// Takes the next piece of the body.
    fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Cut>> {
        let Some(Source { body, encoder }) = &mut self.source else {
            return Poll::Ready(Ok(()));
        };
        let unsent = &mut self.unsent;
        if encoder.has_left(MIN_PIPED)
            && self.inbound.borrow().io.is_plain()
            && let Some(pipe) = body.take_piped()
        {
            encoder.frame(pipe.length(), &mut unsent.gathered)?;
            unsent.piped = Some(pipe);
        } else {
            let frame = ready!(Pin::new(&mut *body).poll_frame(cx)).transpose();
            match frame.map_err(|_| Cut)?.map(Frame::into_data) {
                Some(Ok(data)) if data.is_empty() => {}
                Some(Ok(data)) => {
                    let tail = encoder.frame(data.len(), &mut unsent.gathered)?;
                    unsent.push_data(data);
                    unsent.push(tail);
                }
                Some(Err(last)) => return Poll::Ready(self.end(last.trailers_ref())),
                None => return Poll::Ready(self.end(None)),
            }
        }
        if body.is_end_stream() {
            self.end(None)?;
        }
        Poll::Ready(Ok(()))
    }

    fn end(&mut self, trailers: Option<&HeaderMap>) -> Result<(), Cut> {
        if let Some(Source { encoder, .. }) = &self.source {
            encoder.finish(trailers, self.unsent.last())?;
        }
        self.source = None;
        Ok(())
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Cut>> {
        let io = &mut self.inbound.borrow_mut().io;
        self.unsent.poll_send(cx, io).map_err(|_| Cut)
    }
}

impl Unsent {
    /// Whether it must be sent before more is added.
    fn is_full(&self) -> bool {
        self.gathered.len() >= MAX_GATHERED || !self.large.is_empty() || self.piped.is_some()
    }

    fn last(&mut self) -> &mut Vec<u8> {
        if self.large.is_empty() {
            &mut self.gathered
        } else {
            &mut self.after_large
        }
    }

    fn push(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.last().extend_from_slice(bytes);
        }
    }

    fn push_data(&mut self, data: Bytes) {
        if self.gathered.len() + data.len() <= MAX_GATHERED {
            self.gathered.extend_from_slice(&data);
        } else {
            self.large = data;
        }
    }

    /// Leaves no buffer behind.
    fn poll_send(&mut self, cx: &mut Context<'_>, io: &mut Watched) -> Poll<io::Result<()>> {
        loop {
            let parts = [&self.gathered[..], &self.large, &self.after_large];
            let sent = match parts {
                [[], [], _] => break,
                [only, [], _] => ready!(Pin::new(&mut *io).poll_write(cx, only))?,
                _ => ready!(Pin::new(&mut *io).poll_write_vectored(cx, &parts.map(IoSlice::new)))?,
            };
            if sent == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            self.needs_flush = true;
            self.advance(sent);
        }
        if let Some(pipe) = &mut self.piped {
            ready!(io.poll_send_piped(cx, pipe))?;
            self.piped = None;
        }
        if self.needs_flush {
            ready!(Pin::new(io).poll_flush(cx))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    fn advance(&mut self, sent: usize) {
        let Some(sent) = sent.checked_sub(self.gathered.len()) else {
            self.gathered.drain(..sent);
            return;
        };
        scratch::give_back(std::mem::take(&mut self.gathered));
        if sent < self.large.len() {
            self.large.advance(sent);
        } else if !self.large.is_empty() {
            let large = std::mem::take(&mut self.large);
            self.gathered = std::mem::take(&mut self.after_large);
            self.gathered.drain(..sent - large.len());
        }
    }
}

impl From<Malformed> for Cut {
    fn from(_: Malformed) -> Self {
        Self
    }
}
