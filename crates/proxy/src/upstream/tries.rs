//! A record of each attempt of one request. It is kept only for a log or a trace that needs it.

use std::cell::{Cell, Ref, RefCell};
use std::net::SocketAddr;
use std::time::Instant;

use http::HeaderValue;
use tombolo_model::Str;

use crate::message::Reason;
use crate::trace::Context;

/// Past this, each try takes the place of the last.
const MAX_TRIES: usize = 16;

#[derive(Default)]
pub struct Tries {
    /// Set where each try is a span within this one.
    pub parent: Cell<Option<Context>>,
    all: RefCell<Vec<Try>>,
}

pub struct Try {
    pub endpoint: SocketAddr,
    /// Set if that is another cluster's gateway.
    pub peer: Option<Str>,
    pub span: Option<Context>,
    pub started: Instant,
    pub connected: Option<Instant>,
    /// When the head of the response came, and its status.
    pub answered: Option<(Instant, u16)>,
    pub error: Option<Reason>,
    /// Unset for one that lasts as long as the request.
    pub ended: Option<Instant>,
}

impl Tries {
    pub fn all(&self) -> Ref<'_, Vec<Try>> {
        self.all.borrow()
    }

    pub(super) fn begin(&self, endpoint: SocketAddr, peer: Option<Str>, started: Instant) {
        // A response that is followed by another try was dropped after its head.
        self.update(|last| last.ended = last.ended.or(last.answered.map(|(at, _)| at)));
        let mut all = self.all.borrow_mut();
        all.truncate(MAX_TRIES - 1);
        all.push(Try {
            endpoint,
            peer,
            span: self.parent.get().map(Context::child),
            started,
            connected: None,
            answered: None,
            error: None,
            ended: None,
        });
    }

    /// Returns the `traceparent` that the endpoint is to get, if the try is a span.
    pub(super) fn connect(&self) -> Option<HeaderValue> {
        self.update(|last| last.connected = Some(Instant::now()));
        Some(self.all().last()?.span?.to_header())
    }

    pub(super) fn answer(&self, status: u16) {
        self.update(|last| last.answered = Some((Instant::now(), status)));
    }

    pub(super) fn fail(&self, reason: Reason) {
        self.update(|last| {
            last.error = Some(reason);
            last.ended = Some(Instant::now());
        });
    }

    fn update(&self, edit: impl FnOnce(&mut Try)) {
        if let Some(last) = self.all.borrow_mut().last_mut() {
            edit(last);
        }
    }
}
