//! An HTTP/1.1 connection to a backend, driven by the task of the request that uses it.
//!
//! hyper's client runs each connection in a task of its own, behind channels, and wants a copy of
//! the headers for each try. That came to an eighth of a small request's cost. Here `request`
//! writes from borrowed headers, and `response` reads with the parser that hyper uses.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::FutureExt;

use http_body::{Frame, SizeHint};
use tokio::io::AsyncReadExt;
use tokio::task::{JoinHandle, coop, spawn_local};

use super::outgoing::Outgoing;
use crate::message::{ProxyError, Reason, ResponseHead};
use crate::net::{Io, rewind};

mod request;
pub mod response;

use request::Unsent;
use response::{Framing, HeadReader, Step};

const MIN_READ: usize = 8 * 1024;
const MAX_READ: usize = 256 * 1024;
/// How long a request's body may go on after the whole response has come.
const LATE_UPLOAD: Duration = Duration::from_secs(30);

pub(super) struct Connection {
    /// Shared with an upload while there is one.
    io: Rc<RefCell<Io>>,
    unread: BytesMut,
    next_read: usize,
    /// Whether `unread` may be larger than an idle connection should hold.
    has_grown: bool,
    /// Of the response body that is being read.
    framing: Framing,
    /// Unset from the start of a request until its response allows another.
    keep_alive: bool,
    /// The rest of a request that was answered before it had been sent.
    upload: Option<JoinHandle<Result<(), Unsent>>>,
}

impl Connection {
    pub fn new(io: Io) -> Box<Self> {
        Box::new(Self {
            io: Rc::new(RefCell::new(io)),
            unread: BytesMut::new(),
            next_read: MIN_READ,
            has_grown: false,
            framing: Framing::Done,
            keep_alive: false,
            upload: None,
        })
    }

    /// Sends a request, and returns the head of the response as soon as there is one.
    pub async fn send(&mut self, request: Outgoing<'_>) -> Result<ResponseHead, ProxyError> {
        self.keep_alive = false;
        let mut reader = HeadReader::new(&request.head.line.method);
        let mut upload = Some(Box::pin(request::send(self.io.clone(), request)));
        let mut is_whole = true;
        let response = poll_fn(|cx| {
            if let Some(Poll::Ready(sent)) = upload.as_mut().map(|upload| upload.as_mut().poll(cx))
            {
                upload = None;
                is_whole = Unsent::judge(sent)?;
            }
            loop {
                if ready!(self.poll_read(cx))
                    .map_err(|error| Reason::BackendReset.because(&error))?
                    == 0
                {
                    return Poll::Ready(Err(
                        Reason::BackendReset.with("the connection closed before a response")
                    ));
                }
                if let Some(response) = reader.read(&mut self.unread)? {
                    return Poll::Ready(Ok(response));
                }
            }
        })
        .await?;
        self.framing = response.framing;
        self.keep_alive = response.keep_alive && is_whole;
        // The response's reader may wait for a client that wants to finish sending first.
        self.upload = upload.map(spawn_local);
        Ok(response.head)
    }

    pub fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Frame<Bytes>>, ProxyError>> {
        loop {
            match self.framing.next(&mut self.unread)? {
                Step::Frame(frame) => return Poll::Ready(Ok(Some(frame))),
                Step::End => return Poll::Ready(Ok(None)),
                Step::More => self.poll_upload(cx)?,
            }
            match ready!(self.poll_read(cx)) {
                Ok(1..) => {}
                Ok(0) => self.framing.close()?,
                // Many servers end TLS with no close_notify. A body's own framing still shows a cut.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    self.framing.close()?
                }
                Err(error) => return Poll::Ready(Err(Reason::BackendReset.because(&error))),
            }
        }
    }

    /// Holds for the next read.
    pub fn limit_reads(&mut self, bytes: usize) {
        self.next_read = self.next_read.min(bytes).max(MIN_READ);
    }

    pub fn is_end_stream(&self) -> bool {
        self.framing == Framing::Done
    }

    pub fn size_hint(&self) -> SizeHint {
        self.framing
            .remaining()
            .map(SizeHint::with_exact)
            .unwrap_or_default()
    }

    /// Ends an exchange, and returns whether another may follow.
    pub fn finish(&mut self) -> bool {
        let _ = self.poll_upload(&mut Context::from_waker(std::task::Waker::noop()));
        let in_step = self.keep_alive && self.is_end_stream() && self.unread.is_empty();
        if in_step && let Some(mut upload) = self.upload.take() {
            spawn_local(async move {
                let _ = tokio::time::timeout(LATE_UPLOAD, &mut upload).await;
                upload.abort();
            });
            return false;
        }
        self.next_read = MIN_READ;
        if std::mem::take(&mut self.has_grown) {
            self.unread = BytesMut::new();
        }
        in_step
    }

    /// Whether the backend has neither closed an idle connection nor spoken on it. It costs no
    /// system call if so.
    pub fn is_quiet(&mut self) -> bool {
        coop::unconstrained(self.io.borrow_mut().read(&mut [0]))
            .now_or_never()
            .is_none()
    }

    /// The stream, after a response that switched protocols.
    pub fn into_io(mut self) -> Option<Io> {
        let io = self.io.clone();
        let unread = self.unread.split().freeze();
        drop(self);
        Some(rewind(unread, Rc::into_inner(io)?.into_inner()))
    }

    fn poll_upload(&mut self, cx: &mut Context<'_>) -> Result<(), ProxyError> {
        let Some(Poll::Ready(sent)) = self.upload.as_mut().map(|upload| Pin::new(upload).poll(cx))
        else {
            return Ok(());
        };
        self.upload = None;
        let judged = Unsent::judge(sent.unwrap_or(Err(Unsent::Refused)));
        self.keep_alive &= matches!(judged, Ok(true));
        judged.map(drop)
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        self.unread.reserve(self.next_read);
        self.has_grown |= self.unread.capacity() > MIN_READ;
        let length = ready!(pin!(self.io.borrow_mut().read_buf(&mut self.unread)).poll(cx))?;
        self.next_read = if length >= self.next_read {
            MAX_READ
        } else {
            (2 * length).clamp(MIN_READ, MAX_READ)
        };
        Poll::Ready(Ok(length))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(upload) = &self.upload {
            upload.abort();
        }
    }
}
