//! Gathering small writes into one.
//!
//! The h2 crate flushes after each frame of data, which makes a TLS record and a system call of
//! every response.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::activity::Watched;

/// With this much gathered, a write must wait for it to leave.
const MAX_GATHERED: usize = 48 * 1024;

/// A stream that ignores flushes. Whoever polls its user must call [`Corked::poll_send`]
/// afterwards.
#[derive(Clone)]
pub struct Corked(Rc<RefCell<Shared>>);

struct Shared {
    io: Watched,
    gathered: BytesMut,
    has_read: bool,
    writes: u64,
}

impl Corked {
    pub fn new(io: Watched) -> Self {
        Self(Rc::new(RefCell::new(Shared {
            io,
            gathered: BytesMut::new(),
            has_read: false,
            writes: 0,
        })))
    }

    /// Sends what has been gathered.
    pub fn poll_send(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Shared { io, gathered, .. } = &mut *self.0.borrow_mut();
        ready!(io.poll_write_all(cx, gathered))?;
        Pin::new(io).poll_flush(cx)
    }

    /// How many writes it has taken.
    pub fn writes(&self) -> u64 {
        self.0.borrow().writes
    }

    /// Whether anything has been read since the last call.
    pub fn take_has_read(&self) -> bool {
        std::mem::take(&mut self.0.borrow_mut().has_read)
    }
}

impl AsyncRead for Corked {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Shared { io, has_read, .. } = &mut *self.0.borrow_mut();
        ready!(Pin::new(io).poll_read(cx, buffer))?;
        *has_read = true;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Corked {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        all: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if self.0.borrow().gathered.len() >= MAX_GATHERED {
            ready!(self.poll_send(cx))?;
        }
        let Shared {
            gathered, writes, ..
        } = &mut *self.0.borrow_mut();
        *writes += 1;
        if gathered.is_empty() {
            gathered.reserve(MAX_GATHERED / 3);
        }
        for bytes in all {
            gathered.extend_from_slice(bytes);
        }
        Poll::Ready(Ok(all.iter().map(|bytes| bytes.len()).sum()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        Pin::new(&mut self.0.borrow_mut().io).poll_shutdown(cx)
    }
}
