//! One worker's means of calling backends.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::attempts::AttemptError;
use super::clock::now;
use super::pool::Pool;
use super::state::UpstreamState;
use crate::message::Reason;
use crate::metrics::Totals;
use crate::net::{Alarms, Descriptor, Descriptors, Memory, Pipes};

pub struct Caller {
    pub pool: Pool,
    pub alarms: Rc<Alarms>,
    pub pipes: Rc<Pipes>,
    pub totals: Arc<Totals>,
    descriptors: Arc<Descriptors>,
    memory: Arc<Memory>,
    /// For where neither route nor upstream sets one.
    pub(super) connect_timeout: Duration,
}

impl Caller {
    pub fn new(
        totals: Arc<Totals>,
        descriptors: Arc<Descriptors>,
        memory: Arc<Memory>,
        connect_timeout: Duration,
    ) -> Self {
        Self {
            pool: Pool::default(),
            alarms: Rc::default(),
            pipes: Rc::new(Pipes::new(descriptors.clone())),
            totals,
            descriptors,
            memory,
            connect_timeout,
        }
    }

    /// Refuses an upstream that has more than its share of work while memory is short.
    pub(super) fn admit(&self, upstream: &UpstreamState) -> Result<(), Reason> {
        let in_flight = || {
            upstream
                .balancer()
                .endpoint_states()
                .map(|endpoint| endpoint.in_flight())
                .sum()
        };
        if self.memory.admits_request(in_flight) {
            Ok(())
        } else {
            Err(Reason::MemoryLimit)
        }
    }

    /// Whether the upstream's budget covers another attempt, after one that failed for this reason.
    pub(super) fn may_retry(&self, upstream: &UpstreamState, after: Reason) -> bool {
        // A request that reached no backend has added to nobody's load.
        let is_free = matches!(after, Reason::ConnectFailed | Reason::ConnectTimeout);
        let is_granted = is_free
            || upstream
                .retry_budget
                .try_spend(upstream.responses.total(), now());
        if !is_granted {
            self.totals.retries_denied.add(1);
        }
        is_granted
    }

    /// The right to one more connection. Another endpoint of the upstream would fare no better.
    pub(super) fn descriptor_for(
        &self,
        upstream: &UpstreamState,
    ) -> Result<Descriptor, AttemptError> {
        let descriptor = self.descriptors.take_for(&upstream.sockets);
        descriptor.ok_or_else(|| AttemptError::Final(Reason::UpstreamLimit.into()))
    }
}
