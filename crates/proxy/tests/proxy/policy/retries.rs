//! The retries that a rule asks for.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::*;

/// A route with these fields, to a backend that fails as many calls as `/COUNT/HOW` says. Also returns
/// how many it has had since the last success.
async fn retrying(fields: &str) -> (Site, Arc<AtomicUsize>) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let server = Server::start(move |request| {
        let calls = counted.clone();
        async move {
            let (count, how) = request.uri().path()[1..].split_once('/').unwrap();
            if calls.fetch_add(1, Ordering::Relaxed) >= count.parse().unwrap() {
                return echo(request).await;
            }
            match how.parse() {
                Ok(code) => status(code),
                Err(_) => std::future::pending().await,
            }
        }
    });
    let manifests = http_route("app", &format!("{{{fields}, {TO_APP}}}"))
        + &service("app", &[server.await.address]);
    (Site::new(&manifests).await, calls)
}

#[tokio::test]
async fn listed_statuses_and_timeouts_are_retried_with_their_body_after_the_backoff() {
    let (site, calls) = retrying(
        "retry: {codes: [503], attempts: 2, backoff: 40ms}, timeouts: {backendRequest: 1s}",
    )
    .await;
    for (path, status, expected) in [
        ("/2/503", 200, 3),
        ("/3/503", 503, 3),
        ("/1/500", 500, 1),
        ("/1/hang", 200, 2),
    ] {
        let started = Instant::now();
        let reply = site.rig.send(post(path, full("body"))).await;
        assert_eq!(
            (reply.status, calls.swap(0, Ordering::Relaxed)),
            (status, expected),
            "{path}"
        );
        assert_eq!(reply.body.ends_with("\nbody"), status == 200);
        assert!(started.elapsed() >= Duration::from_millis(40) * (expected as u32 - 1));
    }
}

#[tokio::test]
async fn the_requests_timeout_and_the_services_budget_end_the_retries() {
    let (site, _) =
        retrying("retry: {codes: [500], backoff: 1h}, timeouts: {request: 200ms}").await;
    assert_eq!(site.status("/9/500", &[]).await, 504);

    let (mut site, calls) = retrying("retry: {codes: [500], attempts: 9, backoff: 1ms}").await;
    let spec = "spec: {targetRefs: [{group: '', kind: Service, name: app}], \
        retryConstraint: {budget: {percent: 0}, minRetryRate: {count: 3, interval: 1h}}}";
    site.apply(&object(
        "gateway.networking.x-k8s.io/v1alpha1",
        "XBackendTrafficPolicy",
        "name: app",
        spec,
    ))
    .await;
    assert_eq!(
        (
            site.status("/9/500", &[]).await,
            calls.load(Ordering::Relaxed)
        ),
        (503, 4)
    );
    assert_eq!(site.rig.errors("retry_budget"), 1);
}
