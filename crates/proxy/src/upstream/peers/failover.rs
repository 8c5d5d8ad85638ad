//! The loop over clusters, for requests and for tunnels. Each has its own loop of attempts.

use super::sharing::{Cluster, Sharing};
use crate::message::{ProxyError, Reason};
use crate::upstream::attempts::AttemptError;
use crate::upstream::{Affinity, Caller, History, UpstreamState};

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
        let mut there = History {
            peer: cluster.peer.as_ref().map(|peer| peer.name.clone()),
            tries: history.tries.clone(),
            ..History::default()
        };
        let outcome = try_cluster(cluster, &mut there).await;
        history.attempts += there.attempts;
        if there.endpoint.is_some() {
            history.endpoint = there.endpoint;
            history.peer = there.peer;
        }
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
