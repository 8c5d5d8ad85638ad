//! A response's body on its way to the client. The next frame is read only when the client has taken
//! the last.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Full};

use super::client::Client;
use super::state::Exchange;
use crate::message::{BoxError, EditedBody, ProxyError, Reason, ResponseHead};
use crate::net::Pipe;
use crate::upstream::Download;

/// What the responses of one client's connection may read ahead together, and those of one worker.
/// So a few fast ones get large reads, and many stalled ones hold little each.
const CONNECTION_READ_BYTES: usize = 2 * 1024 * 1024;
const WORKER_READ_BYTES: usize = 4 * 1024 * 1024;
/// A stalled client keeps the share that it had when it stalled, which was larger than today's. So it
/// counts as this many responses more.
const STALLED_WEIGHT: usize = 4;
/// So that editing one frame holds its worker for about a millisecond.
const EDITED_READ_BYTES: usize = 64 * 1024;

pub(super) struct Response {
    pub head: ResponseHead,
    pub content: Content,
}

pub(super) enum Content {
    Local(Option<Bytes>),
    Backend(Download),
    Edited(EditedBody),
}

impl Content {
    /// Passes the body, if there is one, through `edit`.
    pub fn edit(&mut self, edit: impl FnOnce(EditedBody) -> EditedBody) {
        let body: EditedBody = match std::mem::replace(self, Self::Local(None)) {
            Self::Local(None) => return,
            Self::Local(Some(bytes)) => Box::pin(Full::new(bytes).map_err(BoxError::from)),
            Self::Backend(mut download) => {
                download.limit_reads(EDITED_READ_BYTES);
                Box::pin(download)
            }
            Self::Edited(body) => body,
        };
        *self = Self::Edited(edit(body));
    }
}

pub struct ResponseBody {
    content: Content,
    exchange: Box<Exchange>,
    /// Unset while we wait for the backend.
    awaits_client: bool,
}

impl ResponseBody {
    pub(super) fn new(content: Content, exchange: Box<Exchange>) -> Self {
        exchange.client.worker.responses.update(|open| open + 1);
        let mut body = Self {
            content,
            exchange,
            awaits_client: false,
        };
        body.set_awaits_client(true);
        body
    }

    /// The next bytes, if they can go on without being read. Otherwise the body is to be polled.
    pub fn take_piped(&mut self) -> Option<Pipe> {
        let Content::Backend(download) = &mut self.content else {
            return None;
        };
        let pipe = download.take_piped(&self.exchange.client.worker.caller.pipes)?;
        self.exchange.log.bytes += pipe.length() as u64;
        self.set_awaits_client(true);
        Some(pipe)
    }

    fn set_awaits_client(&mut self, awaits: bool) {
        let before = std::mem::replace(&mut self.awaits_client, awaits);
        let count = &self.exchange.client.activity.awaiting_client;
        count.update(|count| count + u32::from(awaits) - u32::from(before));
    }

    fn poll_content(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self {
            content, exchange, ..
        } = self;
        if let Content::Backend(download) = content {
            download.limit_reads(read_share(&exchange.client));
        }
        let frame = match content {
            Content::Local(bytes) => bytes.take().map(Frame::data),
            // The error itself goes on, so that an HTTP/2 client gets the backend's reset code.
            Content::Backend(download) => ready!(Pin::new(download).poll_frame(cx))
                .transpose()
                .inspect_err(|error| exchange.log_error(&as_ours(error)))?,
            Content::Edited(body) => ready!(body.as_mut().poll_frame(cx))
                .transpose()
                .inspect_err(|error| exchange.log_error(&as_ours(error)))?,
        };
        if let Some(data) = frame.as_ref().and_then(Frame::data_ref) {
            exchange.log.bytes += data.len() as u64;
        }
        Poll::Ready(frame.map(Ok))
    }
}

impl Drop for ResponseBody {
    fn drop(&mut self) {
        self.set_awaits_client(false);
        self.exchange
            .client
            .worker
            .responses
            .update(|open| open - 1);
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        let polled = this.poll_content(cx);
        this.set_awaits_client(polled.is_ready());
        polled
    }

    fn is_end_stream(&self) -> bool {
        match &self.content {
            Content::Local(bytes) => bytes.is_none(),
            Content::Backend(download) => download.is_end_stream(),
            Content::Edited(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.content {
            Content::Local(bytes) => {
                SizeHint::with_exact(bytes.as_ref().map_or(0, |bytes| bytes.len() as u64))
            }
            Content::Backend(download) => download.size_hint(),
            Content::Edited(_) => SizeHint::default(),
        }
    }
}

/// How far one of this client's responses may read ahead.
fn read_share(client: &Client) -> usize {
    let worker = &client.worker;
    let responses = worker.responses.get() + STALLED_WEIGHT * worker.stalled_clients.get();
    let of_connection = CONNECTION_READ_BYTES / client.activity.open().max(1) as usize;
    of_connection.min(WORKER_READ_BYTES / responses)
}

fn as_ours(error: &BoxError) -> ProxyError {
    error
        .downcast_ref()
        .cloned()
        .unwrap_or_else(|| Reason::BackendReset.because(&**error))
}
