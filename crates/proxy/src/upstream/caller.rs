//! One worker's means of calling backends.

use std::sync::Arc;
use std::time::Duration;

use super::attempts::AttemptError;
use super::pool::Pool;
use super::state::UpstreamState;
use crate::message::Reason;
use crate::metrics::Totals;
use crate::net::{Descriptor, Descriptors};

pub struct Caller {
    pub pool: Pool,
    pub totals: Arc<Totals>,
    descriptors: Arc<Descriptors>,
    /// For where neither route nor upstream sets one.
    pub(super) connect_timeout: Duration,
}

impl Caller {
    pub fn new(
        totals: Arc<Totals>,
        descriptors: Arc<Descriptors>,
        connect_timeout: Duration,
    ) -> Self {
        Self {
            pool: Pool::default(),
            totals,
            descriptors,
            connect_timeout,
        }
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
