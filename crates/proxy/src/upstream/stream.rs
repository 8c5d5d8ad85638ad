//! Opening a TCP or TLS connection to an upstream, for a tunnel.

use std::sync::Arc;

use tokio::time::timeout;

use super::affinity::Affinity;
use super::attempts::{self, Attempt, AttemptError, History};
use super::caller::Caller;
use super::endpoint::InFlight;
use super::health::Outcome;
use super::peers::Source;
use super::pool::connect;
use super::state::UpstreamState;
use crate::message::{ProxyError, Reason};
use crate::net::Io;
use crate::tls::{Connector, Identity};

pub struct StreamCall {
    pub upstream: Arc<UpstreamState>,
    pub affinity: Affinity,
    /// The client's own TLS reaches the backend, so none is added.
    pub is_passthrough: bool,
    pub identity: Option<Arc<Identity>>,
}

impl StreamCall {
    pub async fn connect(
        &self,
        source: Source<'_>,
        caller: &Caller,
        history: &mut History,
    ) -> Result<(Io, InFlight), ProxyError> {
        match self.upstream.sharing() {
            None => Ok(self.connect_to_endpoints(caller, history).await?),
            Some(sharing) => {
                Box::pin(self.connect_to_any_cluster(&sharing, source, caller, history)).await
            }
        }
    }

    pub(super) async fn connect_to_endpoints(
        &self,
        caller: &Caller,
        history: &mut History,
    ) -> Result<(Io, InFlight), AttemptError> {
        let try_once = async |attempt: &Attempt<'_>| self.try_once(attempt, caller).await;
        attempts::run(caller, &self.upstream, &self.affinity, history, try_once).await
    }

    async fn try_once(&self, attempt: &Attempt<'_>, caller: &Caller) -> Result<Io, AttemptError> {
        let balancer = attempt.balancer;
        let tls = (balancer.upstream.tls.is_some() && !self.is_passthrough)
            .then(|| Connector::new(balancer.trust(), self.identity.as_deref(), None));
        let patience = balancer
            .timeouts()
            .connect
            .unwrap_or(caller.connect_timeout);
        let descriptor = caller.descriptor_for(&self.upstream)?;
        let connecting = connect(attempt.endpoint.address, tls.as_ref(), Some(descriptor));
        let error = match timeout(patience, connecting).await {
            Ok(Ok(backend)) => {
                attempt.observe(Outcome::Success);
                return Ok(backend);
            }
            Ok(Err(error)) => error,
            Err(_) => Reason::ConnectTimeout.into(),
        };
        // No byte has left the client's side yet, so any other endpoint may be tried.
        attempt.observe_unreachable(error.reason);
        Err(AttemptError::Elsewhere(error))
    }
}
