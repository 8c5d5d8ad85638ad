//! A client's HTTP/1 connection, as its task and the body of its request share it.
//!
//! The body reads for itself, in whichever task sends it on. The connection's task reads only while
//! no body is unfinished, and does all the writing.

use std::cell::{Cell, RefCell};
use std::io;
use std::mem::MaybeUninit;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use bytes::BytesMut;
use http_body::SizeHint;
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};

use super::framing::{Framing, Step};
use crate::message::reason::Reason;
use crate::message::upload::Polled;
use crate::net::{ReadSize, Watched, rewind};

/// Enough for nearly every head.
const HEAD_READ: usize = 4096;

pub struct Inbound {
    pub io: Watched,
    pub unread: BytesMut,
}

/// The body of a request.
pub struct InboundBody {
    inbound: Rc<RefCell<Inbound>>,
    progress: Rc<BodyProgress>,
    read_size: ReadSize,
}

/// What the connection's task learns of an [`InboundBody`].
pub struct BodyProgress {
    framing: Cell<Framing>,
    /// Set once the body has failed or been dropped.
    is_abandoned: Cell<bool>,
    interim: Cell<Interim>,
    connection: Cell<Option<Waker>>,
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
            connection: Cell::new(None),
        });
        let body = Self {
            inbound: inbound.clone(),
            progress: progress.clone(),
            read_size: ReadSize::default(),
        };
        (body, progress)
    }

    pub fn poll_frame(&mut self, cx: &mut Context<'_>) -> Polled<Reason> {
        let progress = &self.progress;
        if progress.is_whole() {
            return Poll::Ready(None);
        }
        if progress.is_abandoned.get() {
            return Poll::Ready(Some(Err(Reason::BadRequest)));
        }
        if progress.interim.get() == Interim::Expected {
            progress.interim.set(Interim::Due);
            progress.wake_connection();
        }
        let inbound = &mut *self.inbound.borrow_mut();
        let frame = ready!(progress.poll_frame(cx, inbound, &mut self.read_size));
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
    ) -> Polled<Reason> {
        loop {
            match self.next(&mut inbound.unread)? {
                Step::Frame(frame) => return Poll::Ready(Some(Ok(frame))),
                Step::End => return Poll::Ready(None),
                Step::More => {}
            }
            let Ok(1..) = ready!(inbound.poll_body(cx, size)) else {
                return Poll::Ready(Some(Err(Reason::BadRequest)));
            };
        }
    }

    /// Malformed bytes stay in `unread`, so they fail every later step too.
    fn next(&self, unread: &mut BytesMut) -> Result<Step, Reason> {
        let mut framing = self.framing.get();
        let step = framing.next(unread);
        self.framing.set(framing);
        step.map_err(|_| Reason::BadRequest)
    }

    fn wake_connection(&self) {
        if let Some(task) = self.connection.take() {
            task.wake();
        }
    }
}
