//! What a client connection is doing, so that one coarse timer can enforce all its limits.
//!
//! Requests set flags and touch no timer. A [`Watchdog`] looks at the flags now and then.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

use super::head::ArrivingHead;
use super::io::{Io, Rewind};
use super::memory::Pressure;
use crate::options::Limits;

/// While memory is tight, a connection may hold buffers this long with no byte moving.
const STALL_WHEN_TIGHT: Duration = Duration::from_secs(2);
/// An incomplete head counts as a buffer from this size.
const LARGE_HEAD: usize = 16 * 1024;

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
    /// Request bodies that go on only once a backend takes more.
    pub awaiting_backend: Cell<u32>,
    /// On HTTP/1, the bytes that have come since the connection was last busy.
    head: RefCell<Option<ArrivingHead>>,
    holds_head_back: Cell<bool>,
    /// On HTTP/1, the bytes of a response that hyper has taken since it last flushed, and the task
    /// that waits to give it more.
    unflushed: Cell<usize>,
    awaiting_flush: Cell<Option<Waker>>,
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

    pub fn is_write_blocked(&self) -> bool {
        self.write_blocked.get()
    }

    /// How many responses and request bodies keep data here until their receiver takes it.
    pub fn backed_up(&self) -> u32 {
        let responses = self
            .awaiting_client
            .get()
            .max(self.write_blocked.get().into());
        responses + self.awaiting_backend.get()
    }

    /// Starts keeping request heads. If the first `is_prepared`, it is not held back.
    pub fn keep_heads(&self, is_prepared: bool) {
        self.head.replace(Some(ArrivingHead::new(is_prepared)));
    }

    pub fn stop_keeping_heads(&self) {
        self.head.take();
        self.holds_head_back.set(false);
    }

    /// Whether hyper has nothing left to do but wait for a head that it must not get as it is.
    pub fn awaits_unusual_head(&self) -> bool {
        self.holds_head_back.get() && self.open.get() == 0 && !self.write_blocked.get()
    }

    /// Waits while hyper has `limit` bytes or more to write. Left alone, it gathers 400 KiB for a
    /// client that reads nothing.
    pub fn poll_room(&self, cx: &mut Context<'_>, limit: usize) -> Poll<()> {
        if self.unflushed.get() < limit {
            return Poll::Ready(());
        }
        self.awaiting_flush.set(Some(cx.waker().clone()));
        Poll::Pending
    }

    pub fn add_unflushed(&self, bytes: usize) {
        self.unflushed.update(|unflushed| unflushed + bytes);
    }

    /// Lets `inspect` see the head that has just been parsed, as far as it was kept, and forgets
    /// it.
    pub fn take_head<R>(&self, inspect: impl FnOnce(&[u8]) -> R) -> R {
        let mut head = self.head.borrow_mut();
        let result = inspect(head.as_ref().map_or(&[], |head| &head.bytes));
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
    /// It holds buffers that the process needs back.
    Evicted,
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

    pub fn look(&mut self, activity: &Activity, limits: &Limits, pressure: Pressure) -> State {
        let now = Instant::now();
        if activity.moved.take() {
            self.last_moved = now;
        }
        let head_bytes = activity
            .head
            .borrow()
            .as_ref()
            .map_or(0, |head| head.bytes.len());
        let must_give_way = match pressure {
            Pressure::None => false,
            Pressure::Tight => self.quiet() >= STALL_WHEN_TIGHT,
            Pressure::Full => true,
        };
        if must_give_way && (activity.backed_up() > 0 || head_bytes >= LARGE_HEAD) {
            return State::Evicted;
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
        if head_bytes == 0 {
            State::Idle(now - self.last_busy)
        } else if now > self.head_deadline(limits) {
            State::TimedOut("the request head is incomplete")
        } else {
            State::Busy
        }
    }

    /// When the head that is arriving must be whole.
    pub fn head_deadline(&mut self, limits: &Limits) -> Instant {
        *self.head_started.get_or_insert_with(Instant::now) + limits.header_timeout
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
        let Self { stream, activity } = &mut *self;
        activity.moved.set(true);
        if activity.open.get() == 0
            && let Some(head) = &mut *activity.head.borrow_mut()
        {
            let fresh = &buffer.filled()[before..];
            // After a body that was not read to its end, only hyper knows where a head starts.
            head.is_prepared |= activity.unfinished_bodies.get() > 0;
            if !head.try_extend(fresh) {
                stream.unread = [fresh, &stream.unread].concat().into();
                buffer.set_filled(before);
                activity.holds_head_back.set(true);
                return Poll::Pending;
            }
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
        if result.is_ready()
            && self.activity.unflushed.take() > 0
            && let Some(task) = self.activity.awaiting_flush.take()
        {
            task.wake();
        }
        result
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let result = Pin::new(&mut self.stream).poll_shutdown(cx);
        self.activity.write_blocked.set(result.is_pending());
        result
    }
}
