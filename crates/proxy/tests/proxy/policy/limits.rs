//! Rate limits, in one process.

use super::*;

#[tokio::test]
async fn a_limit_says_when_to_come_back_and_survives_an_edit_of_its_route() {
    let mut site = Site::with_policy(
        "rateLimits: [{requests: 1, per: 1h, burst: 2}], exceptPaths: [/health]",
        "",
    )
    .await;
    assert_eq!(
        [site.status("/", &[]).await, site.status("/", &[]).await],
        [200, 200]
    );
    site.apply(&http_route("app", &format!("{{name: renamed, {TO_APP}}}")))
        .await;
    let reply = site.get("/", &[("x-forwarded-for", "192.0.2.1")]).await;
    assert_eq!((reply.status, site.rig.errors("rate_limited")), (429, 1));
    let wait: u32 = reply.header("retry-after").unwrap().parse().unwrap();
    assert!((3500..=3600).contains(&wait));
    assert_eq!(
        reply.header("ratelimit"),
        Some(&*format!("\"default\";r=0;t={wait}"))
    );
    assert_eq!(
        [
            reply.header("ratelimit-limit"),
            reply.header("ratelimit-remaining")
        ],
        [Some("1"), Some("0")]
    );
    assert_eq!(site.status("/health", &[]).await, 200);
}

#[tokio::test]
async fn each_identity_or_value_has_its_own_allowance_and_strangers_spend_nobodys() {
    let keys = "authentication: [{apiKey: {secretName: keys}}]";
    for (by, statuses) in [
        ("Identity", [401, 200, 429, 200]),
        ("Header, header: X-API-Key", [401, 200, 429, 200]),
        ("Route", [401, 200, 429, 429]),
        ("Address", [401, 429, 429, 429]),
    ] {
        let spec = format!("{keys}, rateLimits: [{{requests: 1, per: 1h, by: {by}}}]");
        let site = Site::with_policy(&spec, &secret("keys", "a: k1, b: k2")).await;
        for (key, status) in ["wrong", "k1", "k1", "k2"].into_iter().zip(statuses) {
            assert_eq!(
                site.status("/", &[("x-api-key", key)]).await,
                status,
                "{by} {key}"
            );
        }
    }
}

#[tokio::test]
async fn a_policy_that_reaches_a_rule_twice_counts_once_and_the_least_body_limit_holds() {
    let twice = policy(
        "twice",
        &format!("{ON_GATEWAY}, {ON_ROUTE}"),
        "rateLimits: [{requests: 2, per: 1h}], maxBodyBytes: 4",
    );
    let site = Site::with_policy("maxBodyBytes: 100", &twice).await;
    for (body, status) in [("12345", 413), ("1234", 200), ("", 200), ("", 429)] {
        assert_eq!(site.rig.send(post("/", full(body))).await.status, status);
    }
}
