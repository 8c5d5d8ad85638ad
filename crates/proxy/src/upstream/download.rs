//! The body of a backend's response.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tokio::time::{Sleep, sleep_until};

use super::connection::PooledConnection;
use super::deadline::{Deadline, after, earlier, overdue};
use super::endpoint::InFlight;
use crate::message::{BoxError, ProxyError, Reason};
use crate::net::{Io, Pipe, Pipes};

/// It holds its connection, and counts against its endpoint, until it is dropped.
pub struct Download {
    connection: PooledConnection,
    pub endpoint: InFlight,
    /// The token that brings a sticky session back to the same endpoint, in whichever cluster.
    pub session: u64,
    timer: Option<Box<Timer>>,
}

pub(super) struct Timer {
    deadline: Deadline,
    read: Option<Duration>,
    /// Set while we wait for the backend.
    running: Option<(Pin<Box<Sleep>>, Reason)>,
}

impl Download {
    pub(super) fn new(
        connection: PooledConnection,
        endpoint: InFlight,
        timer: Option<Box<Timer>>,
    ) -> Self {
        Self {
            connection,
            session: endpoint.token,
            endpoint,
            timer,
        }
    }

    /// Reads no more than about this much ahead of the client.
    pub fn limit_reads(&mut self, bytes: usize) {
        self.connection.limit_reads(bytes);
    }

    /// The next bytes, if they can go on without being read. Otherwise the body is to be polled.
    pub fn take_piped(&mut self, pipes: &Rc<Pipes>) -> Option<Pipe> {
        if self
            .timer
            .as_ref()
            .is_some_and(|it| overdue(it.deadline).is_some())
        {
            return None;
        }
        let pipe = self.connection.take_piped(pipes)?;
        if let Some(timer) = &mut self.timer {
            timer.running = None;
        }
        Some(pipe)
    }

    /// The connection itself, after a response that switched protocols.
    pub fn into_tunnel(self) -> Option<(Io, InFlight)> {
        Some((self.connection.into_io()?, self.endpoint))
    }
}

impl Timer {
    /// Returns nothing where there is no limit to keep.
    pub fn new(deadline: Deadline, read: Option<Duration>) -> Option<Box<Self>> {
        (deadline.is_some() || read.is_some()).then(|| {
            Box::new(Self {
                deadline,
                read,
                running: None,
            })
        })
    }

    fn poll_expired(&mut self, cx: &mut Context<'_>) -> Poll<Reason> {
        if self.running.is_none() {
            let end = earlier(self.deadline, after(Instant::now(), self.read));
            self.running = end.map(|(at, reason)| (Box::pin(sleep_until(at.into())), reason));
        }
        let Some((sleep, reason)) = &mut self.running else {
            return Poll::Pending;
        };
        sleep.as_mut().poll(cx).map(|()| *reason)
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self {
            connection, timer, ..
        } = self.get_mut();
        let Some(timer) = timer else {
            return Pin::new(connection).poll_frame(cx);
        };
        // A backend that always has more ready would never let the timer below run.
        if let Some(reason) = overdue(timer.deadline)
            && !connection.is_end_stream()
        {
            return Poll::Ready(Some(Err(ProxyError::from(reason).into())));
        }
        if let Poll::Ready(frame) = Pin::new(connection).poll_frame(cx) {
            timer.running = None;
            return Poll::Ready(frame);
        }
        let reason = ready!(timer.poll_expired(cx));
        Poll::Ready(Some(Err(ProxyError::from(reason).into())))
    }

    fn is_end_stream(&self) -> bool {
        self.connection.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.connection.size_hint()
    }
}
