//! The five algorithms, under real traffic.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use futures::future::join_all;
use tombolo_model::balancing::{Algorithm, Cookie, HashOn};

use crate::support::*;

async fn servers(count: usize) -> Vec<SocketAddr> {
    join_all((0..count).map(|_| async { Server::echo().await.address })).await
}

fn hashing(addresses: &[SocketAddr], input: HashOn, fallback: Option<HashOn>) -> Upstream {
    with_balancing(upstream(addresses.to_vec()), |balancing| {
        (
            balancing.algorithm,
            balancing.hash_on,
            balancing.hash_fallback,
        ) = (Some(Algorithm::ConsistentHashing), Some(input), fallback);
    })
}

fn cookie() -> Cookie {
    Cookie {
        name: "session".into(),
        path: Some("/app".into()),
    }
}

/// The endpoint that answers each of the requests for `/0`, `/1` and so on.
async fn endpoints(rig: &Rig, count: usize) -> Vec<SocketAddr> {
    let mut client = Client::http1(connect(rig.address).await).await;
    let mut endpoints = Vec::new();
    for key in 0..count {
        endpoints.push(client.get(&format!("/{key}")).await.endpoint());
    }
    endpoints
}

fn tally(endpoints: &[SocketAddr]) -> HashMap<SocketAddr, usize> {
    let mut tally = HashMap::new();
    endpoints
        .iter()
        .for_each(|&endpoint| *tally.entry(endpoint).or_default() += 1);
    tally
}

#[tokio::test]
async fn round_robin_is_even_and_weights_are_kept() {
    let all = servers(4).await;
    let backends = vec![backend("app", 9), backend("canary", 1), backend("off", 0)];
    let mut rig = Rig::serving(
        Rule {
            backends,
            ..rule("/", "")
        },
        upstream(all[..3].to_vec()),
    )
    .await;
    rig.upstream("canary", upstream([all[3]])).apply().await;
    let tally = tally(&endpoints(&rig, 200).await);
    assert!(
        all.iter()
            .zip([60, 60, 60, 20])
            .all(|(server, share)| tally[server].abs_diff(share) <= 4),
        "{tally:?}"
    );
}

#[tokio::test]
async fn hashing_is_even_and_the_same_everywhere_and_moves_only_a_lost_endpoints_keys() {
    // With this many keys, chance alone breaks the 15% bound less than once in 100,000 runs.
    const KEYS: usize = 15_000;
    let all = servers(10).await;
    let slots = |upstream: Upstream| {
        let balancing = balancing::Balancing {
            slots: Some(65_536),
            ..(**upstream.balancing.as_ref().unwrap()).clone()
        };
        Upstream {
            balancing: Some(balancing.into()),
            ..upstream
        }
    };
    let rig = Rig::serving(rule("/", "app"), slots(hashing(&all, HashOn::Path, None))).await;
    let before = endpoints(&rig, KEYS).await;
    let tally = tally(&before);
    assert!(
        all.iter()
            .all(|server| tally[server].abs_diff(KEYS / 10) <= KEYS / 10 * 15 / 100),
        "{tally:?}"
    );

    let replica = Rig::serving(
        rule("/", "app"),
        slots(hashing(&all[1..], HashOn::Path, None)),
    )
    .await;
    let after = endpoints(&replica, 2_000).await;
    assert!(
        before
            .iter()
            .zip(after)
            .all(|(&before, after)| (before == after) != (before == all[0]))
    );
}

#[tokio::test]
async fn each_hash_input_ties_requests_to_an_endpoint() {
    let all = servers(3).await;
    let header = || HashOn::Header("x-user".into());
    for (input, fallback, tied) in [
        (HashOn::Ip, None, true),
        (header(), None, true),
        (HashOn::QueryArg("user".into()), None, true),
        (HashOn::UriCapture("user".into()), None, true),
        (HashOn::Cookie(cookie()), None, true),
        (HashOn::Consumer, Some(header()), true),
        (HashOn::Header("x-absent".into()), None, false),
    ] {
        let rule = matching(PathMatch::RegexPrefix("/(?<user>[a-z]+)/".into()), "app");
        let rig = Rig::serving(rule, hashing(&all, input.clone(), fallback)).await;
        let mut reached = Vec::new();
        for n in 0..6 {
            let target = format!(
                "/ann/{n}?n={n}&{}",
                ["user=a&user=b", "user=b&user=a"][n % 2]
            );
            let headers = [
                ("x-user", "ann"),
                ("cookie", &format!("n={n}; session=ann")),
            ];
            reached.push(rig.send(request("GET", &target, &headers)).await.endpoint());
        }
        assert_eq!(tally(&reached).len(), if tied { 1 } else { 3 }, "{input:?}");
    }
}

#[tokio::test]
async fn a_cookie_brings_a_client_back_to_its_backend_and_endpoint() {
    let sticky = |addresses: &[SocketAddr]| {
        with_balancing(upstream(addresses.to_vec()), |balancing| {
            (balancing.algorithm, balancing.sticky_cookie) =
                (Some(Algorithm::StickySessions), Some(cookie()));
        })
    };
    let hashed = |addresses: &[SocketAddr]| hashing(addresses, HashOn::Cookie(cookie()), None);
    for (balancing, is_sticky) in [
        (sticky as fn(&[SocketAddr]) -> Upstream, true),
        (hashed, false),
    ] {
        let all = servers(4).await;
        let rule = Rule {
            backends: vec![backend("app", 1), backend("canary", 1)],
            ..rule("/", "")
        };
        let mut rig = Rig::serving(rule, balancing(&all[..2])).await;
        rig.upstream("canary", balancing(&all[2..])).apply().await;

        let first = rig.get("/").await;
        let (pair, attributes) = first
            .header("set-cookie")
            .unwrap()
            .split_once("; ")
            .unwrap();
        assert_eq!(attributes, "Path=/app; HttpOnly; SameSite=Lax");
        for _ in 0..10 {
            let reply = rig.send(request("GET", "/", &[("cookie", pair)])).await;
            assert_eq!(
                (reply.endpoint(), reply.header("set-cookie")),
                (first.endpoint(), None)
            );
        }
        assert_eq!(tally(&endpoints(&rig, 100).await).len(), 4);

        let rest: Vec<_> = all
            .iter()
            .copied()
            .filter(|&address| address != first.endpoint())
            .collect();
        rig.upstream("app", balancing(&rest))
            .upstream("canary", balancing(&rest))
            .apply()
            .await;
        let moved = rig.send(request("GET", "/", &[("cookie", pair)])).await;
        assert_eq!(
            (moved.status, moved.header("set-cookie").is_some()),
            (200, is_sticky)
        );
    }
}

#[tokio::test]
async fn least_connections_and_latency_shun_a_slow_endpoint() {
    for algorithm in [Algorithm::LeastConnections, Algorithm::Latency] {
        let slow = Server::start(async |_| {
            tokio::time::sleep(Duration::from_secs(2)).await;
            status(200)
        });
        let slow = slow.await.address;
        let fast = Server::echo().await.address;
        let upstream = with_balancing(upstream([slow, fast]), |balancing| {
            balancing.algorithm = Some(algorithm)
        });
        let rig = Rig::serving(rule("/", "app"), upstream).await;
        // Least connections needs requests to overlap; latency must do without.
        let clients = if algorithm == Algorithm::Latency {
            1
        } else {
            4
        };
        let left = std::cell::Cell::new(100);
        let client = async || {
            let mut reached = Vec::new();
            while left.replace(left.get() - 1) > 0 {
                reached.push(rig.get("/").await.endpoint());
            }
            reached
        };
        let tally = tally(&join_all((0..clients).map(|_| client())).await.concat());
        assert!((1..=15).contains(&tally[&slow]), "{algorithm:?}: {tally:?}");
    }
}

#[tokio::test]
async fn an_endpoint_that_hangs_loses_its_traffic_under_every_algorithm() {
    let check = async |algorithm| {
        let hangs = Server::start(|_| std::future::pending()).await;
        let all = [servers(2).await, vec![hangs.address]].concat();
        let upstream = with_balancing(upstream(all), |balancing| {
            balancing.algorithm = Some(algorithm);
            balancing.hash_on = Some(HashOn::Path);
        });
        let impatient = with_policy(rule("/", "app"), |policy| {
            policy.timeouts.request = Some(Duration::from_millis(500))
        });
        let rig = Rig::serving(impatient, upstream).await;
        let mut number = 0;
        let mut in_a_row = 0;
        eventually(async || {
            number += 1;
            let is_served = rig.get(&format!("/{number}")).await.status == 200;
            in_a_row = if is_served { in_a_row + 1 } else { 0 };
            in_a_row == 40
        })
        .await;
    };
    use Algorithm::*;
    futures::future::join_all(
        [RoundRobin, ConsistentHashing, LeastConnections, Latency].map(&check),
    )
    .await;
}

#[tokio::test]
async fn a_later_backend_hashes_by_its_own_policy() {
    let mut rig = Rig::new();
    let backends = vec![backend("plain", 1), backend("hashed", 1)];
    let hashed = servers(3).await;
    rig.route(route(
        "app",
        [Rule {
            backends,
            ..rule("/", "")
        }],
    ));
    rig.upstream("plain", upstream(servers(1).await));
    rig.upstream("hashed", hashing(&hashed, HashOn::Ip, None))
        .apply()
        .await;
    let reached = tally(&endpoints(&rig, 40).await);
    assert_eq!(
        hashed.iter().filter(|it| reached.contains_key(it)).count(),
        1
    );
}
