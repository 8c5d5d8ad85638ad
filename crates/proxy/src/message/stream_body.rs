//! The body of a request that has come over HTTP/2.

use std::task::{Context, Poll, ready};

use h2::RecvStream;
use http_body::{Frame, SizeHint};

use super::head::RequestHead;
use super::headers::content_length;
use super::reason::Reason;
use super::upload::Polled;

pub struct StreamBody {
    stream: RecvStream,
    /// How much is left of the length that was announced. The h2 crate holds the client to it.
    remaining: Option<u64>,
    has_all_data: bool,
}

impl StreamBody {
    pub fn new(stream: RecvStream, head: &RequestHead) -> Self {
        Self {
            stream,
            remaining: content_length(head).map(|length| length.bytes),
            has_all_data: false,
        }
    }

    pub(super) fn poll_frame(&mut self, cx: &mut Context<'_>) -> Polled<Reason> {
        if !self.has_all_data {
            if let Some(data) = ready!(self.stream.poll_data(cx)) {
                let data = data.map_err(|_| Reason::BadRequest)?;
                let _ = self.stream.flow_control().release_capacity(data.len());
                if let Some(remaining) = &mut self.remaining {
                    *remaining = remaining.saturating_sub(data.len() as u64);
                }
                return Poll::Ready(Some(Ok(Frame::data(data))));
            }
            self.has_all_data = true;
        }
        let trailers = ready!(self.stream.poll_trailers(cx)).map_err(|_| Reason::BadRequest)?;
        Poll::Ready(trailers.map(Frame::trailers).map(Ok))
    }

    pub(super) fn is_end_stream(&self) -> bool {
        self.stream.is_end_stream()
    }

    pub(super) fn size_hint(&self) -> SizeHint {
        self.remaining.map(SizeHint::with_exact).unwrap_or_default()
    }
}
