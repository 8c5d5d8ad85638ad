//! A response's body on its way to the client. The next frame is read only when the client has
//! taken the last.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tokio::time::{Sleep, sleep_until};

use super::BoxError;
use super::call::{Deadline, after, earlier};
use super::record::Record;
use crate::reason::{Failure, Reason};
use crate::upstream::{InFlight, Lease};

pub(super) struct ResponseBody {
    pub content: Content,
    pub record: Box<Record>,
}

pub(super) enum Content {
    Local(Option<Bytes>),
    Backend(Download),
}

/// A backend's body, which holds its connection and counts against its endpoint until it is
/// dropped.
pub(super) struct Download {
    pub body: Lease,
    pub target: InFlight,
    timer: Option<Box<Timer>>,
}

struct Timer {
    deadline: Deadline,
    read: Option<Duration>,
    /// Set while we wait for the backend.
    running: Option<(Pin<Box<Sleep>>, Reason)>,
}

impl Download {
    pub fn new(body: Lease, target: InFlight, deadline: Deadline, read: Option<Duration>) -> Self {
        let timer = (deadline.is_some() || read.is_some()).then(|| {
            Box::new(Timer {
                deadline,
                read,
                running: None,
            })
        });
        Self {
            body,
            target,
            timer,
        }
    }
}

impl Timer {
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

fn failure_of(error: &BoxError) -> Failure {
    error
        .downcast_ref()
        .cloned()
        .unwrap_or_else(|| Reason::BackendReset.because(&**error))
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self { content, record } = self.get_mut();
        let frame = match content {
            Content::Local(bytes) => bytes.take().map(Frame::data),
            Content::Backend(Download { body, timer, .. }) => {
                match (Pin::new(body).poll_frame(cx), timer) {
                    (Poll::Pending, None) => return Poll::Pending,
                    (Poll::Pending, Some(timer)) => {
                        let failure = Failure::from(ready!(timer.poll_expired(cx)));
                        record.fail(&failure);
                        return Poll::Ready(Some(Err(failure.into())));
                    }
                    (Poll::Ready(frame), timer) => {
                        timer.iter_mut().for_each(|timer| timer.running = None);
                        // The error itself goes on, so that an HTTP/2 client gets the backend's
                        // reset code.
                        frame
                            .transpose()
                            .inspect_err(|error| record.fail(&failure_of(error)))?
                    }
                }
            }
        };
        record.bytes += frame
            .as_ref()
            .and_then(Frame::data_ref)
            .map_or(0, |data| data.len() as u64);
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        match &self.content {
            Content::Local(bytes) => bytes.is_none(),
            Content::Backend(download) => download.body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.content {
            Content::Local(bytes) => {
                SizeHint::with_exact(bytes.as_ref().map_or(0, |bytes| bytes.len() as u64))
            }
            Content::Backend(download) => download.body.size_hint(),
        }
    }
}
