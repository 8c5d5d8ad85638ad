//! A second reader of a request's body. One that cannot keep up is cut off, never waited for.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http_body::{Body, Frame};

use super::client_body::ClientBody;
use super::reason::{ProxyError, Reason};
use super::upload::{Polled, Upload, copy, weight};

const MAX_QUEUED_BYTES: usize = 16 * 1024 * 1024;

/// What all the copies of one worker hold.
#[derive(Default)]
pub struct TeeBudget {
    queued_bytes: Cell<usize>,
}

/// A copy of the body, which gets each frame when the body's own reader does.
pub fn tee(body: &mut ClientBody, budget: &Rc<TeeBudget>) -> Upload {
    let queue = Rc::new(RefCell::new(Queue {
        frames: VecDeque::new(),
        end: None,
        reader: None,
        budget: budget.clone(),
    }));
    body.tees.push(Tee(Rc::downgrade(&queue)));
    Upload::new(CopiedBody(queue))
}

struct Queue {
    frames: VecDeque<Frame<Bytes>>,
    /// Set once no more frames will come: true if the body is whole.
    end: Option<bool>,
    reader: Option<Waker>,
    budget: Rc<TeeBudget>,
}

impl Queue {
    fn pop(&mut self) -> Option<Frame<Bytes>> {
        self.frames.pop_front().inspect(|frame| {
            self.budget
                .queued_bytes
                .update(|bytes| bytes - weight(frame))
        })
    }

    fn clear(&mut self) {
        while self.pop().is_some() {}
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Feeds a copy. Dropping it before [`Tee::finish`] breaks the copy off.
pub(super) struct Tee(Weak<RefCell<Queue>>);

impl Tee {
    /// Returns whether the copy is still being fed.
    pub fn push(&self, frame: &Frame<Bytes>) -> bool {
        let pushed = self.with_queue(|queue| {
            let bytes = queue.budget.queued_bytes.get() + weight(frame);
            if bytes <= MAX_QUEUED_BYTES {
                queue.budget.queued_bytes.set(bytes);
                queue.frames.push_back(copy(frame));
            }
            bytes <= MAX_QUEUED_BYTES
        });
        pushed == Some(true)
    }

    pub fn finish(self) {
        self.with_queue(|queue| queue.end = Some(true));
    }

    fn with_queue<R>(&self, change: impl FnOnce(&mut Queue) -> R) -> Option<R> {
        let queue = self.0.upgrade()?;
        let mut queue = queue.borrow_mut();
        if let Some(reader) = queue.reader.take() {
            reader.wake();
        }
        Some(change(&mut queue))
    }
}

impl Drop for Tee {
    fn drop(&mut self) {
        self.with_queue(|queue| {
            if !*queue.end.get_or_insert(false) {
                queue.clear();
            }
        });
    }
}

struct CopiedBody(Rc<RefCell<Queue>>);

impl Body for CopiedBody {
    type Data = Bytes;
    type Error = ProxyError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<ProxyError> {
        let mut queue = self.0.borrow_mut();
        match (queue.pop(), queue.end) {
            (Some(frame), _) => Poll::Ready(Some(Ok(frame))),
            (None, Some(true)) => Poll::Ready(None),
            (None, Some(false)) => Poll::Ready(Some(Err(Reason::BadRequest.into()))),
            (None, None) => {
                queue.reader = Some(cx.waker().clone());
                Poll::Pending
            }
        }
    }
}
