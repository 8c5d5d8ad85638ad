//! A client's HTTP/1 connection, as its task and the body of its request share it.
//!
//! The body reads for itself, in whichever task sends it on. The connection's task reads only while
//! no body is unfinished, and does all the writing.

use std::cell::{Cell, RefCell};
use std::io;
use std::mem::MaybeUninit;
use std::pin::{Pin, pin};
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker, ready};

use bytes::{Bytes, BytesMut};
use http_body::SizeHint;
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};

use super::framing::{Framing, Malformed, Step};
use crate::message::reason::{ProxyError, Reason};
use crate::message::upload::Polled;
use crate::net::{ReadSize, Watched, rewind};

/// Enough for nearly every head.
const HEAD_READ: usize = 4096;
/// What may stand between two chunks' data at no charge: two line breaks and a size.
const FREE_FRAMING_BYTES: usize = 32;
/// For a body's chunk extensions and trailers together, which no limit on its size counts.
const MAX_EXTRA_BYTES: usize = 32 * 1024;

pub struct Inbound {
    pub io: Watched,
    pub unread: BytesMut,
}

/// The body of a request.
pub struct InboundBody {
    /// Whoever holds the body must not keep the connection open.
    inbound: Weak<RefCell<Inbound>>,
    progress: Rc<BodyProgress>,
    read_size: ReadSize,
}

/// What the connection's task learns of an [`InboundBody`].
pub struct BodyProgress {
    framing: Cell<Framing>,
    /// Set once the body has failed or been dropped.
    is_abandoned: Cell<bool>,
    interim: Cell<Interim>,
    extra_bytes: Cell<usize>,
    connection: Cell<Option<Waker>>,
    reader: Cell<Option<Waker>>,
}

/// The state of a `100 Continue`.
#[derive(Clone, Copy, PartialEq)]
enum Interim {
    None,
    /// The client waits for one, but nobody has asked for the body yet.
    Expected,
    Due,
}

impl Inbound {
    pub fn new(io: Watched) -> Self {
        Self {
            io,
            unread: BytesMut::new(),
        }
    }

    /// Adds to what is unread, holding no buffer while it waits. Returns false at the end of the stream.
    pub fn poll_more(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let mut space = [MaybeUninit::uninit(); HEAD_READ];
        let mut buffer = ReadBuf::uninit(&mut space);
        let read = ready!(Pin::new(&mut self.io).poll_read(cx, &mut buffer));
        if self.unread.is_empty() {
            self.unread = buffer.filled().into();
        } else {
            self.unread.extend_from_slice(buffer.filled());
        }
        Poll::Ready(read.is_ok() && !buffer.filled().is_empty())
    }

    /// Frees the buffer if it holds nothing.
    pub fn release_buffer(&mut self) {
        if self.unread.is_empty() {
            self.unread = BytesMut::new();
        }
    }

    /// The stream from its first unread byte on, for another protocol.
    pub fn into_stream(self) -> Watched {
        self.io.map(|io| rewind(self.unread.freeze(), io))
    }

    fn poll_body(&mut self, cx: &mut Context<'_>, size: &mut ReadSize) -> Poll<io::Result<usize>> {
        self.unread.reserve(size.next());
        let polled = pin!(self.io.read_buf(&mut self.unread)).poll(cx);
        match polled {
            Poll::Ready(Ok(length)) => size.learn(length),
            _ => self.release_buffer(),
        }
        polled
    }
}

impl InboundBody {
    pub fn new(
        inbound: &Rc<RefCell<Inbound>>,
        framing: Framing,
        expects_continue: bool,
    ) -> (Self, Rc<BodyProgress>) {
        let interim = if expects_continue {
            Interim::Expected
        } else {
            Interim::None
        };
        let progress = Rc::new(BodyProgress {
            framing: Cell::new(framing),
            is_abandoned: Cell::new(false),
            interim: Cell::new(interim),
            extra_bytes: Cell::new(0),
            connection: Cell::new(None),
            reader: Cell::new(None),
        });
        let body = Self {
            inbound: Rc::downgrade(inbound),
            progress: progress.clone(),
            read_size: ReadSize::default(),
        };
        (body, progress)
    }

    pub fn poll_frame(&mut self, cx: &mut Context<'_>) -> Polled<ProxyError> {
        let progress = &self.progress;
        if progress.is_whole() {
            return Poll::Ready(None);
        }
        let (Some(inbound), false) = (self.inbound.upgrade(), progress.is_abandoned.get()) else {
            return Poll::Ready(Some(Err(broken_off())));
        };
        if progress.interim.get() == Interim::Expected {
            progress.interim.set(Interim::Due);
            progress.wake_connection();
        }
        let polled = progress.poll_frame(cx, &mut inbound.borrow_mut(), &mut self.read_size);
        let Poll::Ready(frame) = polled else {
            progress.reader.set(Some(cx.waker().clone()));
            return Poll::Pending;
        };
        progress.is_abandoned.set(matches!(frame, Some(Err(_))));
        if progress.is_released() {
            progress.wake_connection();
        }
        Poll::Ready(frame)
    }

    pub fn is_end_stream(&self) -> bool {
        self.progress.is_whole()
    }

    pub fn size_hint(&self) -> SizeHint {
        let remaining = self.progress.framing.get().remaining();
        remaining.map(SizeHint::with_exact).unwrap_or_default()
    }
}

impl Drop for InboundBody {
    fn drop(&mut self) {
        self.progress.is_abandoned.set(true);
        self.progress.wake_connection();
    }
}

impl BodyProgress {
    /// Whether the next byte of the connection belongs to the next request.
    pub fn is_whole(&self) -> bool {
        self.framing.get() == Framing::Done
    }

    /// Whether the body will read no more.
    pub fn is_released(&self) -> bool {
        self.is_whole() || self.is_abandoned.get()
    }

    /// Has the task woken when the body is released, or a `100 Continue` falls due.
    pub fn notify(&self, cx: &Context<'_>) {
        if !self.is_released() {
            self.connection.set(Some(cx.waker().clone()));
        }
    }

    /// Makes an unfinished body fail, in whichever task waits for it.
    pub fn abandon(&self) {
        self.is_abandoned.set(true);
        if let Some(task) = self.reader.take().filter(|_| !self.is_whole()) {
            task.wake();
        }
    }

    /// Whether a `100 Continue` is to be sent now. It says so only once.
    pub fn take_continue(&self) -> bool {
        let is_due = self.interim.get() == Interim::Due;
        if is_due {
            self.interim.set(Interim::None);
        }
        is_due
    }

    /// Passes over the rest of a released body, if that has come or is one read away. Returns
    /// whether the body is whole.
    pub fn skip_rest(&self, cx: &mut Context<'_>, inbound: &mut Inbound) -> bool {
        let mut may_read = true;
        loop {
            match self.next(&mut inbound.unread) {
                Ok(Step::End) => return true,
                Ok(Step::Frame(_)) => {}
                Ok(Step::More) if std::mem::take(&mut may_read) => {
                    let _ = inbound.poll_body(cx, &mut ReadSize::default());
                }
                Ok(Step::More) | Err(_) => return false,
            }
        }
    }

    fn poll_frame(
        &self,
        cx: &mut Context<'_>,
        inbound: &mut Inbound,
        size: &mut ReadSize,
    ) -> Polled<ProxyError> {
        loop {
            match self.next(&mut inbound.unread)? {
                Step::Frame(frame) => return Poll::Ready(Some(Ok(frame))),
                Step::End => return Poll::Ready(None),
                Step::More => {}
            }
            let Ok(1..) = ready!(inbound.poll_body(cx, size)) else {
                return Poll::Ready(Some(Err(broken_off())));
            };
        }
    }

    /// Once it has failed, it always does.
    fn next(&self, unread: &mut BytesMut) -> Result<Step, ProxyError> {
        let before = unread.len();
        let mut framing = self.framing.get();
        let step = framing
            .next(unread)
            .map_err(|Malformed(why)| Reason::BadRequest.with(why));
        let data = match &step {
            Ok(Step::Frame(frame)) => frame.data_ref().map_or(0, Bytes::len),
            _ => 0,
        };
        let extra = (before - unread.len() - data).saturating_sub(FREE_FRAMING_BYTES);
        self.extra_bytes.update(|bytes| bytes + extra);
        if self.extra_bytes.get() > MAX_EXTRA_BYTES {
            return Err(
                Reason::BadRequest.with("the chunks' extensions and the trailers pass 32 KiB")
            );
        }
        self.framing.set(framing);
        step
    }

    fn wake_connection(&self) {
        if let Some(task) = self.connection.take() {
            task.wake();
        }
    }
}

fn broken_off() -> ProxyError {
    Reason::BadRequest.with("the body broke off")
}
