//! Carrying bytes both ways between a client and a backend.

use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::activity::{Busy, State, Watchdog, Watched};
use super::alarms::Alarms;
use super::io::Io;
use super::memory::Pressure;
use super::pipe::{Pipe, Pipes};
use crate::options::Limits;

/// One TLS record.
const READ_BYTES: usize = 16 * 1024;

/// The connection has outlasted one of its limits, which this names.
pub struct Stalled(pub &'static str);

/// One way through a relay. It holds a buffer only while its receiver takes no more.
#[derive(Default)]
struct Direction {
    unsent: Bytes,
    piped: Option<Pipe>,
    needs_flush: bool,
    /// Whether the last read filled its buffer, so that more is likely to wait.
    is_busy: bool,
    has_ended: bool,
    is_shut: bool,
    bytes: u64,
}

/// Passes on half-closes. Returns the bytes from and to the client, unless a side broke off.
pub async fn relay(
    mut client: Watched,
    backend: Io,
    limits: &Limits,
    alarms: &Rc<Alarms>,
    pipes: &Rc<Pipes>,
) -> Result<Option<(u64, u64)>, Stalled> {
    let mut backend = Watched::new(backend);
    let _busy = Busy::new(&client.activity);
    let mut watchdog = Watchdog::start();
    let period = (limits.idle_timeout.min(limits.stall_timeout) / 4).min(Duration::from_secs(60));
    let alarm = alarms.add().await;
    alarm.set(period);
    let mut up = Direction::default();
    let mut down = Direction::default();
    poll_fn(|cx| {
        let sent_up = up.poll(cx, &mut client, &mut backend, pipes);
        let sent_down = down.poll(cx, &mut backend, &mut client, pipes);
        match (sent_up, sent_down) {
            (Poll::Ready(Err(_)), _) | (_, Poll::Ready(Err(_))) => return Poll::Ready(Ok(None)),
            (Poll::Ready(_), Poll::Ready(_)) => {
                return Poll::Ready(Ok(Some((up.bytes, down.bytes))));
            }
            _ => {}
        }
        if alarm.is_due() {
            alarm.set(period);
            // A relay's buffers are small and its pipes few, so closing it would free little.
            if let State::TimedOut(why) = watchdog.look(&client.activity, limits, Pressure::None) {
                return Poll::Ready(Err(Stalled(why)));
            }
        }
        Poll::Pending
    })
    .await
}

impl Direction {
    /// Is ready once `from` has ended and `to` has been told so.
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut Watched,
        to: &mut Watched,
        pipes: &Rc<Pipes>,
    ) -> Poll<io::Result<()>> {
        while !self.has_ended {
            ready!(self.poll_send_held(cx, to))?;
            if self.is_busy && to.is_plain() {
                self.piped = from.take_piped(pipes)?;
                if let Some(pipe) = &self.piped {
                    self.bytes += pipe.length() as u64;
                    continue;
                }
            }
            ready!(self.poll_copy(cx, from, to))?;
        }
        if !self.is_shut {
            ready!(Pin::new(to).poll_shutdown(cx))?;
            self.is_shut = true;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_send_held(&mut self, cx: &mut Context<'_>, to: &mut Watched) -> Poll<io::Result<()>> {
        if let Some(pipe) = &mut self.piped {
            ready!(to.poll_send_piped(cx, pipe))?;
            self.piped = None;
        }
        ready!(to.poll_write_all(cx, &mut self.unsent))?;
        if self.needs_flush {
            ready!(Pin::new(to).poll_flush(cx))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    /// Reads once, and keeps what `to` does not take at once.
    fn poll_copy(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut Watched,
        to: &mut Watched,
    ) -> Poll<io::Result<()>> {
        let mut space = [MaybeUninit::uninit(); READ_BYTES];
        let mut buffer = ReadBuf::uninit(&mut space);
        self.is_busy = false;
        ready!(Pin::new(from).poll_read(cx, &mut buffer))?;
        let read = buffer.filled();
        if read.is_empty() {
            self.has_ended = true;
            return Poll::Ready(Ok(()));
        }
        self.is_busy = read.len() == READ_BYTES;
        self.bytes += read.len() as u64;
        self.needs_flush = true;
        let sent = match Pin::new(to).poll_write(cx, read)? {
            Poll::Ready(sent) => sent,
            Poll::Pending => 0,
        };
        if sent < read.len() {
            self.unsent = Bytes::copy_from_slice(&read[sent..]);
        }
        Poll::Ready(Ok(()))
    }
}
