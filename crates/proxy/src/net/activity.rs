//! What a client connection is doing, so that one coarse timer can enforce all its limits.
//!
//! Requests set flags and touch no timer. A [`Watchdog`] looks at the flags now and then.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

use super::io::{Io, Rewind};
use crate::options::Limits;

#[derive(Default)]
pub struct Activity {
    /// How many [`Busy`] guards there are, and how many there have been.
    open: Cell<u32>,
    opened: Cell<u32>,
    moved: Cell<bool>,
    write_blocked: Cell<bool>,
    /// Responses that go on only once the client takes more. An HTTP/2 client can stall one by
    /// granting no window, and then no write blocks.
    pub awaiting_client: Cell<u32>,
    /// On HTTP/1, the bytes that have come since the connection was last busy.
    head: RefCell<Option<Vec<u8>>>,
    /// Request bodies that have not been read to their end.
    pub unfinished_bodies: Cell<u32>,
}

/// Marks a connection as having a request, a request body or a tunnel open.
pub struct Busy(Rc<Activity>);

impl Activity {
    /// How many requests, request bodies and tunnels are open.
    pub fn open(&self) -> u32 {
        self.open.get()
    }

    /// Starts or stops keeping request heads. Either frees what was kept.
    pub fn keep_heads(&self, keep: bool) {
        self.head.replace(keep.then(Vec::new));
    }

    /// Lets `inspect` see the head that has just been parsed, as far as it was kept, and forgets
    /// it.
    pub fn take_head<R>(&self, inspect: impl FnOnce(&[u8]) -> R) -> R {
        let mut head = self.head.borrow_mut();
        let result = inspect(head.as_deref().unwrap_or_default());
        if let Some(head) = &mut *head {
            head.clear();
        }
        result
    }
}

impl Busy {
    pub fn new(activity: &Rc<Activity>) -> Self {
        activity.open.update(|open| open + 1);
        activity.opened.update(|opened| opened.wrapping_add(1));
        Self(activity.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.open.update(|open| open - 1);
    }
}

pub enum State {
    Busy,
    /// Nothing has been open for this long.
    Idle(Duration),
    TimedOut(&'static str),
}

pub struct Watchdog {
    opened: u32,
    last_busy: Instant,
    last_moved: Instant,
    head_started: Option<Instant>,
}

impl Watchdog {
    pub fn start() -> Self {
        let now = Instant::now();
        Self {
            opened: 0,
            last_busy: now,
            last_moved: now,
            head_started: None,
        }
    }

    pub fn look(&mut self, activity: &Activity, limits: &Limits) -> State {
        let now = Instant::now();
        if activity.moved.take() {
            self.last_moved = now;
        }
        let opened =
            std::mem::replace(&mut self.opened, activity.opened.get()) != activity.opened.get();
        if opened || activity.open.get() > 0 || activity.write_blocked.get() {
            self.last_busy = now;
            self.head_started = None;
            let is_up_to_client =
                activity.write_blocked.get() || activity.awaiting_client.get() > 0;
            return match self.quiet() {
                quiet if is_up_to_client && quiet > limits.idle_timeout => {
                    State::TimedOut("the client takes nothing of what is sent")
                }
                quiet if quiet > limits.stall_timeout => {
                    State::TimedOut("nothing moves either way")
                }
                _ => State::Busy,
            };
        }
        if activity.head.borrow().as_ref().is_none_or(Vec::is_empty) {
            State::Idle(now - self.last_busy)
        } else if now - *self.head_started.get_or_insert(now) > limits.header_timeout {
            State::TimedOut("the request head is incomplete")
        } else {
            State::Busy
        }
    }

    /// How long no byte has moved, as of the last look.
    pub fn quiet(&self) -> Duration {
        self.last_moved.elapsed()
    }
}

/// A client's stream, which records its [`Activity`].
pub struct Watched {
    stream: Rewind,
    pub activity: Rc<Activity>,
}

impl Watched {
    pub fn new(io: Io) -> Self {
        Self {
            stream: Rewind {
                unread: Bytes::new(),
                io,
            },
            activity: Rc::default(),
        }
    }

    /// What has been read ahead, and will be read again.
    pub fn unread(&self) -> &[u8] {
        &self.stream.unread
    }

    pub fn put_back(&mut self, bytes: &[u8]) {
        self.stream.unread = [bytes, self.unread()].concat().into();
    }

    /// Adds to what is unread, holding no buffer while it waits. Returns false at the end of the
    /// stream.
    pub async fn read_ahead(&mut self) -> bool {
        poll_fn(|cx| {
            let mut space = [MaybeUninit::uninit(); 4096];
            let mut buffer = ReadBuf::uninit(&mut space);
            let read = ready!(Pin::new(&mut self.stream.io).poll_read(cx, &mut buffer));
            self.stream.unread = [self.unread(), buffer.filled()].concat().into();
            Poll::Ready(read.is_ok() && !buffer.filled().is_empty())
        })
        .await
    }

    fn wrote(&self, result: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        self.activity.write_blocked.set(result.is_pending());
        self.activity
            .moved
            .update(|moved| moved || result.is_ready());
        result
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.activity.moved.set(true);
        if let (0, Some(head)) = (
            self.activity.open.get(),
            &mut *self.activity.head.borrow_mut(),
        ) {
            head.extend_from_slice(&buffer.filled()[before..]);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.wrote(result)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        all: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.stream).poll_write_vectored(cx, all);
        self.wrote(result)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let result = Pin::new(&mut self.stream).poll_flush(cx);
        self.activity.write_blocked.set(result.is_pending());
        result
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let result = Pin::new(&mut self.stream).poll_shutdown(cx);
        self.activity.write_blocked.set(result.is_pending());
        result
    }
}
