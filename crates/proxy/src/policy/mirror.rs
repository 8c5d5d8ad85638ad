//! Copies of requests, whose responses are thrown away. A mirror that cannot keep up is dropped,
//! never waited for.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame};
use http_body_util::BodyExt;

use super::call::{Call, Limits, Trail};
use super::request_body::{ClientBody, Upload, copy, weight};
use crate::reason::Reason;
use crate::routing::Spread;
use crate::upstream::{Affinity, Slot, Upstreams};
use crate::worker::Worker;

const MAX_CALLS: usize = 1024;
const MAX_QUEUED_BYTES: usize = 16 * 1024 * 1024;
const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Mirror {
    slot: Arc<Slot>,
    numerator: u64,
    denominator: u64,
    spread: Spread,
}

/// What all the mirrors of one worker are using.
#[derive(Default)]
pub struct MirrorBudget {
    calls: Cell<usize>,
    queued_bytes: Cell<usize>,
}

impl Mirror {
    pub fn new(mirror: &tombolo_model::Mirror, upstreams: &mut Upstreams) -> Self {
        let numerator = mirror.numerator.into();
        let denominator = mirror.denominator.into();
        Self {
            slot: upstreams.slot(&mirror.upstream),
            numerator,
            denominator,
            spread: Spread::default(),
        }
    }

    pub fn start(&self, worker: &Rc<Worker>, primary: &Call, body: Option<&mut ClientBody>) {
        if primary.upgrade || self.spread.below(self.denominator) >= self.numerator {
            return;
        }
        if worker.mirrors.calls.get() >= MAX_CALLS {
            return worker.shared.totals.mirrors_dropped.add(1);
        }
        let upload = body.map(|body| {
            let budget = worker.mirrors.clone();
            let queue = Rc::new(RefCell::new(Queue {
                frames: VecDeque::new(),
                end: None,
                reader: None,
                budget,
            }));
            body.tees.push(Tee(Rc::downgrade(&queue)));
            Upload::new(MirrorBody(queue))
        });
        let call = Call {
            method: primary.method.clone(),
            uri: primary.uri.clone(),
            headers: primary.headers.clone(),
            upload,
            slot: self.slot.clone(),
            affinity: Affinity::default(),
            identity: primary.identity.clone(),
            limits: Limits::default(),
            ..*primary
        };
        let worker = worker.clone();
        worker.mirrors.calls.update(|calls| calls + 1);
        tokio::task::spawn_local(async move {
            let exchange = async {
                let mut download = call
                    .run(&worker, &mut Trail::default())
                    .await
                    .ok()?
                    .into_body();
                // Reading the response to its end keeps the connection fit for reuse.
                while let Some(frame) = download.body.frame().await {
                    frame.ok()?;
                }
                Some(())
            };
            if tokio::time::timeout(TIMEOUT, exchange).await != Ok(Some(())) {
                worker.shared.totals.mirrors_dropped.add(1);
            }
            worker.mirrors.calls.update(|calls| calls - 1);
        });
    }
}

struct Queue {
    frames: VecDeque<Frame<Bytes>>,
    /// Set once no more frames will come: true if the body is whole.
    end: Option<bool>,
    reader: Option<Waker>,
    budget: Rc<MirrorBudget>,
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

/// Feeds a mirror's body. Dropping it before [`Tee::finish`] breaks the mirrored request off.
pub(super) struct Tee(Weak<RefCell<Queue>>);

impl Tee {
    /// Returns whether the mirror is still being fed.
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
        queue.reader.take().into_iter().for_each(Waker::wake);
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

struct MirrorBody(Rc<RefCell<Queue>>);

impl Body for MirrorBody {
    type Data = Bytes;
    type Error = Reason;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Reason>>> {
        let mut queue = self.0.borrow_mut();
        match (queue.pop(), queue.end) {
            (Some(frame), _) => Poll::Ready(Some(Ok(frame))),
            (None, Some(true)) => Poll::Ready(None),
            (None, Some(false)) => Poll::Ready(Some(Err(Reason::BadRequest))),
            (None, None) => {
                queue.reader = Some(cx.waker().clone());
                Poll::Pending
            }
        }
    }
}
