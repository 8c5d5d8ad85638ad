//! A TCP connection, to a client or a backend, set up for small messages.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use nix::sys::socket::MsgFlags;
use smallvec::SmallVec;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::task::coop;
use tokio::time::{Sleep, sleep_until};

use super::descriptors::Descriptor;
use super::memory::Pressure;

/// Up to this size, copying parts together for `send` costs less than `writev`'s way through the
/// file layer.
const MAX_JOINED: usize = 2048;

/// The largest read while memory is short, which keeps buffers from growing.
const SMALL_READ: usize = 16 * 1024;

pub struct Tcp {
    stream: TcpStream,
    /// Unset for a health probe, which neither counts as traffic nor is slowed with it.
    descriptor: Option<Descriptor>,
    /// What was read while memory was full, since the last wait.
    unpaid: usize,
    wait: Option<Pin<Box<Sleep>>>,
    was_full: bool,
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
            descriptor,
            unpaid: 0,
            wait: None,
            was_full: false,
        }
    }

    pub fn local_address(&self) -> io::Result<std::net::SocketAddr> {
        self.stream.local_addr()
    }

    /// Whether the runtime has heard of nothing to read, which takes no lock to find out.
    pub fn is_known_quiet(&self) -> bool {
        self.stream.try_io(Interest::READABLE, || Ok(())).is_err()
    }

    pub(super) fn stream(&self) -> &TcpStream {
        &self.stream
    }

    #[cold]
    fn poll_read_slowly(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if let Some(wait) = &mut self.wait {
            ready!(wait.as_mut().poll(cx));
            self.wait = None;
        }
        let room = buffer.remaining().min(SMALL_READ);
        let mut part = ReadBuf::new(buffer.initialize_unfilled_to(room));
        ready!(Pin::new(&mut self.stream).poll_read(cx, &mut part))?;
        let length = part.filled().len();
        buffer.advance(length);

        if let Some(memory) = self.descriptor.as_ref().map(Descriptor::memory)
            && memory.pressure() == Pressure::Full
        {
            self.unpaid += length;
            if self.unpaid >= SMALL_READ {
                let turn = memory.pay_for(std::mem::take(&mut self.unpaid));
                self.wait = Some(Box::pin(sleep_until(turn)));
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Tcp {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if let Some(descriptor) = &self.descriptor
            && descriptor.memory().pressure() > Pressure::None
        {
            return self.poll_read_slowly(cx, buffer);
        }
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Tcp {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        // A socket nearly always has room, so the runtime is asked only once it has had none.
        if !self.was_full {
            // A write still uses up the task's turn, or a flood of pipelined requests would hold the worker.
            let turn = ready!(coop::poll_proceed(cx));
            let flags = MsgFlags::MSG_NOSIGNAL.bits();
            match SockRef::from(&self.stream).send_with_flags(bytes, flags) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                sent => {
                    turn.made_progress();
                    return Poll::Ready(sent);
                }
            }
        }
        let polled = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.was_full = polled.is_pending();
        polled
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

#[cfg(test)]
mod tests {
    use futures::poll;
    use tokio::io::AsyncWriteExt;
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_task_that_only_writes_gives_way_to_others() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stream = TcpStream::connect(listener.local_addr().unwrap()).await;
        let mut tcp = Tcp::new(stream.unwrap(), None);
        let mut written = 0;
        while poll!(std::pin::pin!(tcp.write(b"x"))).is_ready() {
            written += 1;
        }
        assert!((1..=128).contains(&written), "{written}");
    }
}
