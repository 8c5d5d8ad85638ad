//! What a client connection is doing, so that one coarse timer can enforce all its limits.
//!
//! Requests set flags and touch no timer. A [`Watchdog`] looks at the flags now and then.

use std::cell::Cell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Buf;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

use super::io::{Io, plain_socket};
use super::memory::Pressure;
use super::pipe::{Pipe, Pipes};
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
    /// On HTTP/1, how much has come of a head that is not yet whole.
    pub head_bytes: Cell<usize>,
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
        let head_bytes = activity.head_bytes.get();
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
    fn head_deadline(&mut self, limits: &Limits) -> Instant {
        *self.head_started.get_or_insert_with(Instant::now) + limits.header_timeout
    }

    /// How long no byte has moved, as of the last look.
    pub fn quiet(&self) -> Duration {
        self.last_moved.elapsed()
    }
}

/// A stream that records its [`Activity`].
pub struct Watched {
    stream: Io,
    pub activity: Rc<Activity>,
}

impl Watched {
    pub fn new(stream: Io) -> Self {
        Self {
            stream,
            activity: Rc::default(),
        }
    }

    pub fn map(self, wrap: impl FnOnce(Io) -> Io) -> Self {
        Self {
            stream: wrap(self.stream),
            activity: self.activity,
        }
    }

    /// Whether a [`Pipe`] can be sent to it.
    pub fn is_plain(&self) -> bool {
        plain_socket(&self.stream).is_some()
    }

    pub(super) fn take_piped(&self, pipes: &Rc<Pipes>) -> io::Result<Option<Pipe>> {
        let Some(socket) = plain_socket(&self.stream) else {
            return Ok(None);
        };
        let pipe = pipes.take_from(socket, u64::MAX)?;
        self.activity.moved.update(|moved| moved || pipe.is_some());
        Ok(pipe)
    }

    /// Writes all of `bytes` and then frees them, so that an idle connection holds no buffer.
    pub(super) fn poll_write_all(
        &mut self,
        cx: &mut Context<'_>,
        bytes: &mut (impl Buf + Default),
    ) -> Poll<io::Result<()>> {
        while bytes.has_remaining() {
            match ready!(Pin::new(&mut *self).poll_write(cx, bytes.chunk()))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                all if all == bytes.remaining() => *bytes = Default::default(),
                some => bytes.advance(some),
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Sends all that the pipe holds.
    pub fn poll_send_piped(&self, cx: &mut Context<'_>, pipe: &mut Pipe) -> Poll<io::Result<()>> {
        let socket = plain_socket(&self.stream).ok_or(io::ErrorKind::Unsupported)?;
        while pipe.length() > 0 {
            ready!(self.wrote(pipe.poll_send(cx, socket)))?;
        }
        Poll::Ready(Ok(()))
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
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.activity.moved.set(true);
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
