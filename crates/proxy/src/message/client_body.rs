//! A request's body as the client sends it.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::reason::Reason;
use super::tee::Tee;
use super::upload::Polled;
use crate::net::{Activity, Busy};

pub struct ClientBody {
    incoming: Incoming,
    activity: Rc<Activity>,
    /// How many more bytes the route allows.
    allowance: u64,
    /// Each gets a copy of every frame.
    pub(super) tees: Vec<Tee>,
    /// Unset once the body has ended.
    busy: Option<Busy>,
}

impl ClientBody {
    /// Returns nothing for a request that has no body.
    pub fn new(activity: &Rc<Activity>, incoming: Incoming) -> Option<Self> {
        if incoming.is_end_stream() {
            return None;
        }
        activity
            .unfinished_bodies
            .update(|count| count.wrapping_add(1));
        Some(Self {
            incoming,
            activity: activity.clone(),
            allowance: u64::MAX,
            tees: Vec::new(),
            busy: Some(Busy::new(activity)),
        })
    }

    /// Makes the body fail once it has brought more than this.
    pub fn limit(&mut self, bytes: u64) {
        self.allowance = bytes;
    }
}

impl Body for ClientBody {
    type Data = Bytes;
    type Error = Reason;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<Reason> {
        let frame = ready!(Pin::new(&mut self.incoming).poll_frame(cx))
            .transpose()
            .map_err(|_| Reason::BadRequest)?;
        if let Some(frame) = &frame {
            let length = frame.data_ref().map_or(0, |data| data.len() as u64);
            self.allowance = self
                .allowance
                .checked_sub(length)
                .ok_or(Reason::BodyTooLarge)?;
            self.tees.retain(|tee| tee.push(frame));
        }
        let has_ended =
            frame.as_ref().is_none_or(Frame::is_trailers) || self.incoming.is_end_stream();
        if has_ended && self.busy.take().is_some() {
            self.activity
                .unfinished_bodies
                .update(|count| count.wrapping_sub(1));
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
        self.incoming.size_hint()
    }
}
