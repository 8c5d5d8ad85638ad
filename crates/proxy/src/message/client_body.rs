//! A request's body as the client sends it.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use tokio::runtime::Handle;

use super::http1::InboundBody;
use super::http2::StreamBody;
use super::reason::{ProxyError, Reason};
use super::tally::{Tallies, Tally};
use super::tee::Tee;
use super::upload::Polled;
use crate::net::{Activity, Busy};

/// How long the unwanted rest of an HTTP/2 upload is read and thrown away.
const LINGER: Duration = Duration::from_millis(250);

pub struct ClientBody {
    /// Unset only while it is dropped.
    incoming: Option<BodySource>,
    /// Whether a rest that nobody wants is read for a while, on HTTP/2.
    lingers: bool,
    activity: Rc<Activity>,
    /// What a guard has read already.
    ahead: VecDeque<Frame<Bytes>>,
    /// Whether that is all of it.
    is_gathered: bool,
    /// How many more bytes the route allows.
    allowance: u64,
    pub tally: Tally,
    /// Each gets a copy of every frame.
    pub(super) tees: Vec<Tee>,
    /// Unset once the body has ended.
    busy: Option<Busy>,
    /// Unset while we wait for the client, and once the body has ended.
    awaits_backend: bool,
}

pub enum BodySource {
    Http1(InboundBody),
    Http2(StreamBody),
}

impl ClientBody {
    pub fn new(
        activity: &Rc<Activity>,
        incoming: BodySource,
        lingers: bool,
        tallies: &Tallies,
    ) -> Box<Self> {
        activity.awaiting_backend.update(|count| count + 1);
        Box::new(Self {
            awaits_backend: true,
            incoming: Some(incoming),
            lingers,
            ahead: VecDeque::new(),
            is_gathered: false,
            activity: activity.clone(),
            allowance: u64::MAX,
            tally: tallies.take(),
            tees: Vec::new(),
            busy: Some(Busy::new(activity)),
        })
    }

    /// Makes the body fail once it has brought more than this.
    pub fn limit(&mut self, bytes: u64) {
        self.allowance = self.allowance.min(bytes);
    }

    /// Returns all of the body, which can then still be read.
    pub async fn read_ahead(&mut self, max_bytes: usize) -> Result<Bytes, ProxyError> {
        Ok(self.gather(max_bytes).await?.ok_or(Reason::BodyTooLarge)?)
    }

    /// As [`Self::read_ahead`], but returns nothing for a longer body, which can still be read too.
    pub async fn gather(&mut self, max_bytes: usize) -> Result<Option<Bytes>, ProxyError> {
        let mut read = Vec::new();
        let mut trailers = None;
        while read.len() <= max_bytes
            && let Some(frame) = poll_fn(|cx| self.poll_incoming(cx)).await
        {
            match frame?.into_data() {
                Ok(data) => read.extend_from_slice(&data),
                Err(frame) => trailers = Some(frame),
            }
            if read.len() as u64 > self.allowance {
                return Err(Reason::BodyTooLarge.into());
            }
        }
        self.is_gathered = read.len() <= max_bytes;
        let read = Bytes::from(read);
        if !read.is_empty() {
            self.ahead.push_front(Frame::data(read.clone()));
        }
        self.ahead.extend(trailers);
        Ok(self.is_gathered.then_some(read))
    }

    fn poll_incoming(&mut self, cx: &mut Context<'_>) -> Polled<ProxyError> {
        if let Some(frame) = self.ahead.pop_front() {
            return Poll::Ready(Some(Ok(frame)));
        }
        let Some(incoming) = &mut self.incoming else {
            return Poll::Ready(None);
        };
        let polled = Pin::new(incoming).poll_frame(cx);
        if let Poll::Ready(Some(Ok(frame))) = &polled {
            let length = frame.data_ref().map_or(0, Bytes::len);
            self.tally.update(|bytes| bytes + length as u64);
        }
        self.set_awaits_backend(polled.is_ready() && self.busy.is_some());
        polled
    }

    fn set_awaits_backend(&mut self, awaits: bool) {
        let before = std::mem::replace(&mut self.awaits_backend, awaits);
        self.activity
            .awaiting_backend
            .update(|count| count + u32::from(awaits) - u32::from(before));
    }
}

impl Drop for ClientBody {
    fn drop(&mut self) {
        self.set_awaits_backend(false);
        // Dropping the rest resets the stream, and curl 7.88 loses a response that comes together with
        // its reset. A stream that lingers still counts against its connection's limit.
        if self.lingers
            && self.busy.is_some()
            && let Some(BodySource::Http2(mut rest)) = self.incoming.take()
            && !rest.is_end_stream()
            && let Ok(runtime) = Handle::try_current()
        {
            let discard = async move { while let Some(Ok(_)) = rest.frame().await {} };
            runtime.spawn(tokio::time::timeout(LINGER, discard));
        }
    }
}

impl Body for ClientBody {
    type Data = Bytes;
    type Error = ProxyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<ProxyError> {
        let frame = ready!(self.poll_incoming(cx)).transpose()?;
        if let Some(frame) = &frame {
            let length = frame.data_ref().map_or(0, |data| data.len() as u64);
            self.allowance = self
                .allowance
                .checked_sub(length)
                .ok_or_else(|| ProxyError::from(Reason::BodyTooLarge))?;
            self.tees.retain(|tee| tee.push(frame));
        }
        let has_ended = frame.as_ref().is_none_or(Frame::is_trailers)
            || (self.ahead.is_empty() && self.incoming.as_ref().is_none_or(Body::is_end_stream));
        if has_ended && self.busy.take().is_some() {
            self.set_awaits_backend(false);
            for tee in self.tees.drain(..) {
                tee.finish();
            }
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.busy.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.ahead.front().and_then(Frame::data_ref) {
            Some(whole) if self.is_gathered => SizeHint::with_exact(whole.len() as u64),
            Some(_) => SizeHint::default(),
            None => self
                .incoming
                .as_ref()
                .map(Body::size_hint)
                .unwrap_or_default(),
        }
    }
}

impl Body for BodySource {
    type Data = Bytes;
    type Error = ProxyError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<ProxyError> {
        match self.get_mut() {
            Self::Http1(body) => body.poll_frame(cx),
            Self::Http2(body) => Pin::new(body)
                .poll_frame(cx)
                .map_err(|error| Reason::BadRequest.because(&error)),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Http1(body) => body.is_end_stream(),
            Self::Http2(body) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Http1(body) => body.size_hint(),
            Self::Http2(body) => body.size_hint(),
        }
    }
}
