//! Gathering small writes into one.
//!
//! The h2 crate flushes after each frame of data, which makes a TLS record and a system call of
//! every response.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::activity::Watched;

/// With this much gathered, a write must wait for it to leave.
pub(super) const MAX_GATHERED: usize = 48 * 1024;

/// A stream that ignores flushes. Whoever polls its user must call [`Corked::poll_send`]
/// afterwards.
#[derive(Clone)]
pub struct Corked(Rc<RefCell<(Watched, BytesMut)>>);

impl Corked {
    pub fn new(io: Watched) -> Self {
        Self(Rc::new(RefCell::new((io, BytesMut::new()))))
    }

    /// Sends what has been gathered.
    pub fn poll_send(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let (io, gathered) = &mut *self.0.borrow_mut();
        while !gathered.is_empty() {
            match ready!(Pin::new(&mut *io).poll_write(cx, gathered))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                length => gathered.advance(length),
            }
        }
        // An idle connection holds no buffer.
        *gathered = BytesMut::new();
        Pin::new(io).poll_flush(cx)
    }
}

impl AsyncRead for Corked {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.borrow_mut().0).poll_read(cx, buffer)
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
        if self.0.borrow().1.len() >= MAX_GATHERED {
            ready!(self.poll_send(cx))?;
        }
        let gathered = &mut self.0.borrow_mut().1;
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
        Pin::new(&mut self.0.borrow_mut().0).poll_shutdown(cx)
    }
}
