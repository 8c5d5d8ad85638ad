//! The body of a request or a response that comes on a stream.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::RecvStream;
use http_body::{Body, Frame, SizeHint};

use crate::message::head::Head;
use crate::message::headers::content_length;
use crate::message::upload::Polled;

pub struct StreamBody {
    stream: RecvStream,
    /// How much is left of the length that was announced. The h2 crate holds the sender to it.
    remaining: Option<u64>,
    has_all_data: bool,
}

impl StreamBody {
    pub fn new<Line>(stream: RecvStream, head: &Head<Line>) -> Self {
        Self {
            stream,
            remaining: content_length(head).map(|length| length.bytes),
            has_all_data: false,
        }
    }

    /// For the response to `HEAD`, whose length is that of another.
    pub fn empty(stream: RecvStream) -> Self {
        Self {
            stream,
            remaining: Some(0),
            has_all_data: false,
        }
    }
}

impl Body for StreamBody {
    type Data = Bytes;
    type Error = h2::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<h2::Error> {
        if !self.has_all_data {
            if let Some(data) = ready!(self.stream.poll_data(cx)).transpose()? {
                let _ = self.stream.flow_control().release_capacity(data.len());
                if let Some(remaining) = &mut self.remaining {
                    *remaining = remaining.saturating_sub(data.len() as u64);
                }
                return Poll::Ready(Some(Ok(Frame::data(data))));
            }
            self.has_all_data = true;
        }
        let trailers = ready!(self.stream.poll_trailers(cx))?;
        Poll::Ready(trailers.map(Frame::trailers).map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.remaining.map(SizeHint::with_exact).unwrap_or_default()
    }
}
