//! The loop over clusters, for requests and for tunnels. Each has its own loop of attempts.

use super::sharing::{Cluster, Sharing};
use crate::message::{ProxyError, Reason};
use crate::upstream::attempts::AttemptError;
use crate::upstream::{Affinity, Caller, History, UpstreamState};

/// The attempts in one cluster. Dropping it adds them to the request's, so they count even if the
/// client leaves meanwhile.
struct Visit<'a> {
    whole: &'a mut History,
    there: History,
}

impl<'a> Visit<'a> {
    fn new(cluster: &Cluster, whole: &'a mut History) -> Self {
        let there = History {
            peer: cluster.peer.as_ref().map(|peer| peer.name.clone()),
            tries: whole.tries.clone(),
            ..History::default()
        };
        Self { whole, there }
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.whole.attempts += self.there.attempts;
        if self.there.endpoint.is_some() {
            self.whole.endpoint = self.there.endpoint;
            self.whole.peer = self.there.peer.take();
        }
    }
}

pub(super) async fn run<T>(
    caller: &Caller,
    upstream: &UpstreamState,
    sharing: &Sharing,
    affinity: &Affinity,
    history: &mut History,
    try_cluster: impl AsyncFn(&Cluster, &mut History) -> Result<T, AttemptError>,
) -> Result<T, ProxyError> {
    let itinerary = {
        let balancer = upstream.balancer();
        if let Some(why) = &balancer.upstream.failure {
            return Err(Reason::FailedClosed.with(why));
        }
        sharing.itinerary(&balancer, affinity)
    };
    if history.attempts > 0 {
        caller.totals.retries.add(1);
    }
    let mut errors: Vec<(&Cluster, ProxyError)> = Vec::new();
    for cluster in itinerary {
        // Going on is free unless a backend may have seen the request.
        if let Some((_, error)) = errors.last()
            && !error.reason.is_unsent()
        {
            if upstream.balancer().retries() == 0 || !caller.may_retry(upstream, error.reason) {
                return Err(error.clone());
            }
            caller.totals.retries.add(1);
        }
        let outcome = {
            let mut visit = Visit::new(cluster, history);
            try_cluster(cluster, &mut visit.there).await
        };
        match outcome {
            Ok(success) => return Ok(success),
            Err(AttemptError::Final(error)) => return Err(error),
            Err(AttemptError::Stale(error) | AttemptError::Elsewhere(error)) => {
                errors.push((cluster, error));
            }
        }
    }
    Err(sum_up(&errors))
}

fn sum_up(errors: &[(&Cluster, ProxyError)]) -> ProxyError {
    // With no peer to call, the upstream fails as any other does.
    if let [(_, only)] = errors {
        return only.clone();
    }
    if let Some((_, error)) = errors.iter().find(|(_, it)| !it.reason.is_unsent()) {
        return error.clone();
    }
    let causes = errors.iter().map(|(cluster, error)| {
        let cause = error.detail.as_deref().unwrap_or(error.reason.code());
        format!("{}: {cause}", cluster.name)
    });
    Reason::NoCluster.with(&causes.collect::<Vec<_>>().join("; "))
}
