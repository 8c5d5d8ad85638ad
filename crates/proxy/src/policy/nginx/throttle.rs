//! `limit-rate`: slows a response down.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame};
use tokio::time::{Instant, Sleep, sleep};

use super::Location;
use crate::message::{BoxError, EditedBody};

/// A response goes in so many pieces each second.
const PIECES: u64 = 10;

struct Throttled {
    body: EditedBody,
    bytes_per_second: u64,
    /// How much may still go at once.
    free: u64,
    unsent: Bytes,
    pause: Pin<Box<Sleep>>,
}

impl Location {
    pub fn throttle(&self, body: EditedBody) -> EditedBody {
        let limits = &self.settings().limits;
        let Some(bytes_per_second @ 1..) = limits.bytes_per_second else {
            return body;
        };
        Box::pin(Throttled {
            body,
            bytes_per_second,
            // As in nginx, the first second's share goes at once.
            free: limits
                .unthrottled_bytes
                .unwrap_or(0)
                .saturating_add(bytes_per_second),
            unsent: Bytes::new(),
            pause: Box::pin(sleep(Duration::ZERO)),
        })
    }
}

impl Body for Throttled {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        if this.unsent.is_empty() {
            match ready!(this.body.as_mut().poll_frame(cx)?).map(Frame::into_data) {
                Some(Ok(data)) => this.unsent = data,
                end => return Poll::Ready(end.and_then(Result::err).map(Ok)),
            }
        }
        if this.free == 0 {
            ready!(this.pause.as_mut().poll(cx));
            this.free = this.bytes_per_second.div_ceil(PIECES);
        }
        let length = this.free.min(this.unsent.len() as u64);
        this.free -= length;
        if this.free == 0 {
            this.pause
                .as_mut()
                .reset(Instant::now() + Duration::from_millis(1000 / PIECES));
        }
        Poll::Ready(Some(Ok(Frame::data(this.unsent.split_to(length as usize)))))
    }
}
