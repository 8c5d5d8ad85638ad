//! The one loop of attempts, for requests and for tunnels: pick an endpoint, try it, and go on to
//! another where that is safe.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Instant;

use smallvec::SmallVec;
use tombolo_model::Str;
use tombolo_model::balancing::Algorithm;

use super::affinity::Affinity;
use super::balancer::{Balancer, sample_latency};
use super::caller::Caller;
use super::clock::now;
use super::endpoint::{EndpointState, InFlight};
use super::health::Outcome;
use super::state::UpstreamState;
use super::tries::Tries;
use crate::message::{ProxyError, Reason};

/// How often one request may meet a pooled connection that the backend had given up. These cost it
/// no retry.
const MAX_STALE: u16 = 3;

/// How far the attempts got, for the logs.
#[derive(Default)]
pub struct History {
    pub attempts: u16,
    /// That of the last attempt.
    pub endpoint: Option<SocketAddr>,
    /// Set if that endpoint is another cluster's gateway.
    pub peer: Option<Str>,
    pub tries: Option<Rc<Tries>>,
}

/// One attempt, on one endpoint.
pub(super) struct Attempt<'a> {
    upstream: &'a UpstreamState,
    affinity: &'a Affinity,
    pub balancer: &'a Balancer,
    pub endpoint: &'a EndpointState,
    pub started: Instant,
    pub is_retry: bool,
    /// Unset once a pooled connection has proved stale, as the others will be too.
    pub may_reuse: bool,
    pub tries: Option<&'a Tries>,
}

/// Why an attempt failed, which says what may follow it.
pub(super) enum AttemptError {
    Final(ProxyError),
    /// The connection was at fault, not the endpoint.
    Stale(ProxyError),
    /// Another endpoint may be tried, or after the last, another cluster.
    Elsewhere(ProxyError),
}

impl AttemptError {
    fn reason(&self) -> Reason {
        let (Self::Final(error) | Self::Stale(error) | Self::Elsewhere(error)) = self;
        error.reason
    }
}

impl From<AttemptError> for ProxyError {
    fn from(error: AttemptError) -> Self {
        let (AttemptError::Final(error)
        | AttemptError::Stale(error)
        | AttemptError::Elsewhere(error)) = error;
        error
    }
}

/// Returns what the attempt that succeeded gave, and its endpoint.
pub(super) async fn run<T>(
    caller: &Caller,
    upstream: &UpstreamState,
    affinity: &Affinity,
    history: &mut History,
    try_once: impl AsyncFn(&Attempt<'_>) -> Result<T, AttemptError>,
) -> Result<(T, InFlight), AttemptError> {
    caller
        .admit(upstream)
        .map_err(|reason| AttemptError::Final(reason.into()))?;
    let mut failed = SmallVec::<[SocketAddr; 1]>::new();
    let mut stale = 0;
    let mut last_error = None;
    let mut retry_after = None;
    loop {
        // Each attempt sees the latest endpoints, which matters most while pods are being replaced.
        let balancer = upstream.owned_balancer();
        let picked = match affinity.tried() {
            None => balancer.pick(upstream, affinity, &failed),
            Some(tried) => balancer
                .pick(upstream, affinity, &[tried, &failed].concat())
                .or_else(|_| balancer.pick(upstream, affinity, &failed)),
        };
        let endpoint = match picked {
            Ok(endpoint) => endpoint,
            Err(error) if error.reason == Reason::FailedClosed => {
                return Err(AttemptError::Final(last_error.unwrap_or(error)));
            }
            // How the last endpoint failed says more than that none is left.
            Err(error) => return Err(AttemptError::Elsewhere(last_error.unwrap_or(error))),
        };
        // Only now, as a retry that has no endpoint to go to costs nothing.
        if let Some(reason) = retry_after.take()
            && !caller.may_retry(upstream, reason)
        {
            return Err(AttemptError::Final(
                last_error.unwrap_or_else(|| reason.into()),
            ));
        }
        let attempt = Attempt {
            upstream,
            affinity,
            balancer: &balancer,
            endpoint: &endpoint,
            started: Instant::now(),
            is_retry: history.attempts > 0,
            may_reuse: stale == 0,
            tries: history.tries.as_deref(),
        };
        if let Some(tries) = attempt.tries {
            tries.begin(endpoint.address, history.peer.clone(), attempt.started);
        }
        endpoint.suspicion.note_attempt(now);
        history.attempts += 1;
        history.endpoint = Some(endpoint.address);
        let error = match try_once(&attempt).await {
            Ok(success) => return Ok((success, endpoint)),
            Err(error) => error,
        };
        if let Some(tries) = attempt.tries {
            tries.fail(error.reason());
        }
        let error = match error {
            AttemptError::Final(_) => return Err(error),
            AttemptError::Stale(error) if stale < MAX_STALE => {
                stale += 1;
                error
            }
            AttemptError::Stale(error) | AttemptError::Elsewhere(error) => {
                // A shared upstream tries its own endpoints before any peer's, whoever counts the tries.
                let is_unsent = error.reason.is_unsent();
                let is_left_to_caller =
                    affinity.tried().is_some() && !(is_unsent && upstream.is_shared());
                if failed.len() >= balancer.retries().into() || is_left_to_caller {
                    return Err(if is_unsent {
                        AttemptError::Elsewhere(error)
                    } else {
                        AttemptError::Final(error)
                    });
                }
                failed.push(endpoint.address);
                retry_after = Some(error.reason);
                error
            }
        };
        last_error = Some(error);
    }
}

impl Attempt<'_> {
    /// Tells the endpoint's health and latency how it went.
    pub fn observe(&self, outcome: Outcome) {
        if self.affinity.algorithm() == Some(Algorithm::Latency) {
            sample_latency(self.endpoint, outcome, self.started);
        }
        self.balancer
            .observe(self.upstream, self.endpoint, outcome, self.started);
    }

    pub fn observe_unreachable(&self, reason: Reason) {
        self.balancer
            .observe_unreachable(self.upstream, self.endpoint, reason, self.started);
    }
}
