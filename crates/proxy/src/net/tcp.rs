//! A TCP connection, to a client or a backend, set up for small messages.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use smallvec::SmallVec;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::descriptors::Descriptor;

/// Up to this size, copying parts together for `send` costs less than `writev`'s way through the
/// file layer.
const MAX_JOINED: usize = 2048;

pub struct Tcp {
    stream: TcpStream,
    _descriptor: Option<Descriptor>,
}

impl Tcp {
    /// Sends small writes at once, and finds peers that vanish. A socket works without either.
    /// The `descriptor` is given back when the connection closes.
    pub fn new(stream: TcpStream, descriptor: Option<Descriptor>) -> Self {
        let _ = stream.set_nodelay(true);
        let _ = SockRef::from(&stream)
            .set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(300)));
        Self {
            stream,
            _descriptor: descriptor,
        }
    }
}

impl AsyncRead for Tcp {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Tcp {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        all: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        match all {
            [only] => self.poll_write(cx, only),
            _ if all.iter().map(|part| part.len()).sum::<usize>() <= MAX_JOINED => {
                let mut joined = SmallVec::<[u8; MAX_JOINED]>::new();
                for part in all {
                    joined.extend_from_slice(part);
                }
                self.poll_write(cx, &joined)
            }
            _ => Pin::new(&mut self.stream).poll_write_vectored(cx, all),
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
