//! Byte streams of any kind, and putting back what was read ahead.

use std::any::Any;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use super::tcp::Tcp;

pub type Io = Box<dyn Duplex>;

pub trait Duplex: Any + AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: Any + AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// The socket of a stream whose next bytes are that socket's own: it has no TLS, and nothing was put back.
pub fn plain_socket(io: &Io) -> Option<&Tcp> {
    let stream: &dyn Any = &**io;
    match stream.downcast_ref::<Rewind>() {
        Some(Rewind { unread, io }) if unread.is_empty() => plain_socket(io),
        _ => stream.downcast_ref(),
    }
}

/// A stream that yields `unread`, and then what `io` does.
pub fn rewind(unread: Bytes, io: Io) -> Io {
    if unread.is_empty() {
        io
    } else {
        Box::new(Rewind { unread, io })
    }
}

/// Waits until the other side has sent something, which can then still be read.
pub async fn await_bytes(mut io: Io) -> io::Result<Io> {
    let mut bytes = Vec::with_capacity(2048);
    if io.read_buf(&mut bytes).await? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(rewind(bytes.into(), io))
}

struct Rewind {
    unread: Bytes,
    io: Io,
}

impl AsyncRead for Rewind {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.io).poll_read(cx, buffer);
        }
        let length = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread[..length]);
        // Even an empty slice would keep the allocation.
        self.unread = if length == self.unread.len() {
            Bytes::new()
        } else {
            self.unread.slice(length..)
        };
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Rewind {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        all: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, all)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
