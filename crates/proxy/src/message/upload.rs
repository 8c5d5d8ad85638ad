//! A request's body on its way to a backend. It streams, but its start is kept so that a try can be
//! repeated.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use http_body::{Body, Frame};

use super::reason::{ProxyError, Reason};

/// A try that has taken more of a body than this cannot be repeated.
const MAX_REPLAY_BYTES: usize = 64 * 1024;

pub(super) type Polled<E> = Poll<Option<Result<Frame<Bytes>, E>>>;

/// One body, shared by all the tries of a call.
pub struct Upload(Rc<RefCell<Source>>);

struct Source {
    body: Pin<Box<dyn Body<Data = Bytes, Error = ProxyError>>>,
    /// The frames read so far. Those of a try that can no longer be repeated are dropped once it
    /// has sent them.
    kept: Vec<Frame<Bytes>>,
    kept_bytes: usize,
    max_kept_bytes: usize,
    replayable: bool,
    /// The number of the try that may read, and how many kept frames it has taken.
    reader: u32,
    position: usize,
    ended: bool,
    progress: Progress,
    error: Option<ProxyError>,
}

#[derive(Clone, Copy)]
pub enum Progress {
    /// For the client to send more.
    Waiting,
    /// The backend has had a frame to take since then.
    Writing(Instant),
    Done(Instant),
}

impl Upload {
    pub fn new(body: impl Body<Data = Bytes, Error = ProxyError> + 'static) -> Self {
        Self(Rc::new(RefCell::new(Source {
            body: Box::pin(body),
            kept: Vec::new(),
            kept_bytes: 0,
            max_kept_bytes: MAX_REPLAY_BYTES,
            replayable: true,
            reader: 0,
            position: 0,
            ended: false,
            progress: Progress::Waiting,
            error: None,
        })))
    }

    /// The body from its start, for a new try. Earlier tries get an error from here on.
    pub fn replay(&self) -> RequestBody {
        self.recall();
        RequestBody {
            source: self.0.clone(),
            reader: self.0.borrow().reader,
        }
    }

    /// Takes the body from the try that has it.
    pub fn recall(&self) {
        let mut source = self.0.borrow_mut();
        source.reader += 1;
        source.position = 0;
        source.progress = Progress::Waiting;
    }

    /// Lets a try take this much and still be repeated.
    pub fn keep_up_to(&self, bytes: usize) {
        self.0.borrow_mut().max_kept_bytes = bytes;
    }

    /// Says that no other try will follow.
    pub fn commit(&self) {
        let mut source = self.0.borrow_mut();
        source.replayable = false;
        let sent = std::mem::take(&mut source.position);
        source.kept.drain(..sent);
    }

    pub fn is_replayable(&self) -> bool {
        self.0.borrow().replayable
    }

    pub fn progress(&self) -> Progress {
        self.0.borrow().progress
    }

    /// What went wrong on the client's side, if anything did.
    pub fn error(&self) -> Option<ProxyError> {
        self.0.borrow().error.clone()
    }
}

impl Source {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Polled<ProxyError> {
        if let Some(frame) = self.kept.get(self.position) {
            self.position += 1;
            return Poll::Ready(Some(Ok(copy(frame))));
        }
        if self.ended {
            return Poll::Ready(None);
        }
        let frame = ready!(self.body.as_mut().poll_frame(cx)).transpose()?;
        self.ended = frame.is_none() || self.body.is_end_stream();
        if let Some(frame) = &frame {
            self.kept_bytes = self.kept_bytes.saturating_add(weight(frame));
            self.replayable &= self.kept_bytes <= self.max_kept_bytes;
            if self.replayable {
                self.kept.push(copy(frame));
            } else {
                self.kept.clear();
            }
            self.position = self.kept.len();
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_sent(&self) -> bool {
        self.ended && self.position == self.kept.len()
    }
}

/// One try's view of an [`Upload`].
pub struct RequestBody {
    source: Rc<RefCell<Source>>,
    reader: u32,
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = ProxyError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<ProxyError> {
        let mut source = self.source.borrow_mut();
        if source.reader != self.reader {
            return Poll::Ready(Some(Err(Reason::BackendReset.into())));
        }
        source.progress = Progress::Waiting;
        let frame = ready!(source.poll_next(cx));
        let now = Instant::now();
        source.progress = if source.is_sent() {
            Progress::Done(now)
        } else {
            Progress::Writing(now)
        };
        Poll::Ready(frame.map(|frame| frame.map_err(|error| source.error.insert(error).clone())))
    }

    fn is_end_stream(&self) -> bool {
        let source = self.source.borrow();
        source.reader == self.reader && source.is_sent()
    }
}

pub(super) fn copy(frame: &Frame<Bytes>) -> Frame<Bytes> {
    match frame.trailers_ref() {
        Some(trailers) => Frame::trailers(trailers.clone()),
        None => Frame::data(frame.data_ref().cloned().unwrap_or_default()),
    }
}

/// What keeping a frame costs. Even a tiny one holds on to some of a read buffer.
pub(super) fn weight(frame: &Frame<Bytes>) -> usize {
    frame.data_ref().map_or(0, Bytes::len).max(1024)
}
