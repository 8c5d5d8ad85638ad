//! Gathering the writes of a connection that hyper drives in a task of its own.
//!
//! [`Corked`](super::Corked) needs whoever polls its user to send. Here another task does, which runs after all that
//! are already due. So requests that came in together leave in one TLS record and one system call.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Io;
use super::cork::MAX_GATHERED;

/// How often the sender goes to the back of the queue first. A body that came with its head reaches the connection
/// that many tasks after it, and would otherwise cost each gateway a second write.
const TURNS: u8 = 3;

pub struct Batched(Rc<RefCell<Shared>>);

/// Only the sending task writes to `io`, since a socket remembers one waker for that.
struct Shared {
    io: Io,
    gathered: BytesMut,
    sender: Waker,
    turns_left: u8,
    /// The user, while it waits for room.
    writer: Option<Waker>,
    error: Option<io::ErrorKind>,
    is_dropped: bool,
}

impl Batched {
    pub fn new(io: Io) -> Self {
        let shared = Rc::new(RefCell::new(Shared {
            io,
            gathered: BytesMut::new(),
            sender: Waker::noop().clone(),
            turns_left: 0,
            writer: None,
            error: None,
            is_dropped: false,
        }));
        let for_sender = shared.clone();
        tokio::task::spawn_local(poll_fn(move |cx| for_sender.borrow_mut().poll_sender(cx)));
        Self(shared)
    }
}

impl Shared {
    fn poll_sender(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.sender.clone_from(cx.waker());
        if self.turns_left > 0 {
            self.turns_left -= 1;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let sent = self.poll_send(cx);
        if self.is_dropped {
            // One try must do, or a link that drops every packet would hold the socket.
            _ = Pin::new(&mut self.io).poll_shutdown(cx);
            return Poll::Ready(());
        }
        self.error = ready!(sent).err().map(|error| error.kind());
        if let Some(writer) = self.writer.take() {
            writer.wake();
        }
        if self.error.is_some() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.gathered.is_empty() {
            match ready!(Pin::new(&mut self.io).poll_write(cx, &self.gathered))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                length => self.gathered.advance(length),
            }
        }
        Pin::new(&mut self.io).poll_flush(cx)
    }
}

impl Drop for Batched {
    fn drop(&mut self) {
        let mut shared = self.0.borrow_mut();
        shared.is_dropped = true;
        shared.sender.wake_by_ref();
    }
}

impl AsyncRead for Batched {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.borrow_mut().io).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Batched {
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
        let mut shared = self.0.borrow_mut();
        if let Some(error) = shared.error {
            return Poll::Ready(Err(error.into()));
        }
        if shared.gathered.len() >= MAX_GATHERED {
            shared.writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        if shared.gathered.is_empty() {
            shared.turns_left = TURNS;
            shared.sender.wake_by_ref();
        }
        for bytes in all {
            shared.gathered.extend_from_slice(bytes);
        }
        Poll::Ready(Ok(all.iter().map(|bytes| bytes.len()).sum()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// The stream ends when this is dropped.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
    use tokio::task::LocalSet;

    use super::*;

    #[tokio::test]
    async fn far_more_than_is_gathered_arrives_whole_through_a_narrow_pipe_and_then_the_end() {
        let (near, mut far) = duplex(1000);
        let bytes: Vec<u8> = (0..10 * MAX_GATHERED).map(|it| (it % 251) as u8).collect();
        let exchange = async {
            let mut batched = Batched::new(Box::new(near));
            let mut received = vec![0; bytes.len()];
            let write = async {
                for chunk in bytes.chunks(7000) {
                    batched.write_all(chunk).await?;
                }
                Ok(())
            };
            tokio::try_join!(write, far.read_exact(&mut received)).unwrap();
            assert_eq!(received, bytes);
            drop(batched);
            assert_eq!(far.read(&mut received).await.unwrap(), 0);
        };
        LocalSet::new().run_until(exchange).await;
    }

    #[tokio::test]
    async fn a_writer_that_waits_for_room_learns_that_the_stream_broke() {
        let (near, far) = duplex(1000);
        drop(far);
        let write = async {
            let mut batched = Batched::new(Box::new(near));
            batched.write_all(&[0; MAX_GATHERED]).await.unwrap();
            batched.write_all(b"more").await.unwrap_err().kind()
        };
        assert_eq!(
            LocalSet::new().run_until(write).await,
            io::ErrorKind::BrokenPipe
        );
    }
}
