//! The router against a naive matcher that follows the specification word for word.

use std::cmp::Reverse;
use std::sync::Arc;

use http::HeaderMap;
use imbl::OrdMap;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use tombolo_model::matching::{Candidate, Criterion, Mismatch, Request, Router, Verdict};
use tombolo_model::*;

use crate::get;

type Routes = OrdMap<Origin, Arc<Route>>;

/// A route's name, a rule's position and the match that won.
type Winner = (Str, usize, Match);

const PATTERNS: &[&str] = &["a.test", "x.a.test", "*.a.test", "*.test"];
const HOSTS: &[&str] = &[
    "a.test",
    "X.a.test",
    "y.a.test",
    "z.y.a.test",
    "xa.test",
    "other",
];
const PATHS: &[&str] = &["/", "/a", "/a/", "/ab", "/a/b", "/a/b/c", "/b"];

fn listener(name: &str) -> ListenerId {
    ListenerId {
        owner: Origin::new(OriginKind::Gateway, "ns", "gateway"),
        name: name.into(),
    }
}

fn route(name: &str, rules: Vec<Rule>) -> Route {
    Route {
        origin: Origin::new(OriginKind::HttpRoute, "ns", name),
        created: None,
        listeners: vec![listener("one")],
        hostnames: Vec::new(),
        rules,
        certificates: Vec::new(),
    }
}

fn rule(path: PathMatch) -> Rule {
    Rule {
        matches: vec![Match {
            path,
            ..Match::default()
        }],
        ..Rule::default()
    }
}

fn table(routes: impl IntoIterator<Item = Route>) -> Routes {
    routes
        .into_iter()
        .map(|route| (route.origin.clone(), Arc::new(route)))
        .collect()
}

fn some_of(names: &'static [&'static str]) -> impl Strategy<Value = Vec<Str>> {
    let some =
        subsequence(names, 1..=2).prop_map(|names| names.into_iter().map(Str::from).collect());
    prop_oneof![Just(Vec::new()), some]
}

fn any_match() -> impl Strategy<Value = Match> {
    let kinds: &[fn(Str) -> PathMatch] = &[
        PathMatch::Exact,
        PathMatch::Prefix,
        PathMatch::Prefix,
        PathMatch::StartsWith,
    ];
    let path = prop_oneof![
        8 => (select(kinds), select(PATHS)).prop_map(|(kind, path)| kind(path.into())),
        1 => select(vec![PathMatch::Regex("/a.".into()), PathMatch::RegexPrefix("/a/.".into())]),
    ];
    let field = |name| FieldMatch {
        name,
        value: ValueMatch::Exact("1".into()),
    };
    let fields =
        move || some_of(&["p", "q"]).prop_map(move |names| names.into_iter().map(field).collect());
    (path, some_of(&["GET", "PUT"]), fields(), fields()).prop_map(
        |(path, methods, headers, query)| Match {
            path,
            methods,
            headers,
            query,
        },
    )
}

fn any_route() -> impl Strategy<Value = Route> {
    let rule = (
        vec(any_match(), 1..3),
        prop::option::weighted(0.3, select(PATTERNS)),
        prop::bool::weighted(0.05),
    );
    let rule = rule.prop_map(|(matches, host, is_default)| Rule {
        // A host's default backend is for all its paths.
        matches: if is_default && host.is_some() {
            vec![Match::default()]
        } else {
            matches
        },
        host: host.map(Str::from),
        is_default,
        ..Rule::default()
    });
    let names = (select(&["m", "m-1"][..]), select(&["a", "b", "c", "d"][..]));
    (
        names,
        0..3i64,
        subsequence(&["one", "two"][..], 1..=2),
        some_of(PATTERNS),
        vec(rule, 1..3),
    )
        .prop_map(
            |((namespace, name), created, listeners, hostnames, rules)| Route {
                origin: Origin::new(OriginKind::HttpRoute, namespace, name),
                created: Some(created),
                listeners: listeners.into_iter().map(listener).collect(),
                hostnames,
                ..route("", rules)
            },
        )
}

fn naive(routes: &Routes, on: &ListenerId, request: &Request) -> Option<Winner> {
    let mut matching = Vec::new();
    for route in routes.values().filter(|route| route.listeners.contains(on)) {
        for (position, rule) in route.rules.iter().enumerate() {
            for (index, conditions) in rule.matches.iter().enumerate() {
                let Match {
                    path,
                    methods,
                    headers,
                    query,
                } = conditions;
                let holds = (methods.is_empty() || methods.contains(&request.method.into()))
                    && headers
                        .iter()
                        .all(|field| request.headers.joined(&field.name).is_some())
                    && query
                        .iter()
                        .all(|field| request.query.contains(field.name.as_str()));
                let host = naive_host(route, rule, &request.host.to_lowercase());
                let path = naive_path(path, request.path);
                if let (true, Some(host), Some(path)) = (holds, host, path) {
                    let specific = Reverse((
                        !rule.is_default || rule.host.is_some(),
                        host,
                        !rule.is_default,
                        path,
                        !methods.is_empty(),
                        headers.len(),
                        query.len(),
                    ));
                    let rank = (
                        specific,
                        route.created,
                        &route.origin.namespace,
                        &route.origin.name,
                        position,
                        index,
                    );
                    matching.push((
                        rank,
                        (
                            route.origin.to_string().into(),
                            position,
                            conditions.clone(),
                        ),
                    ));
                }
            }
        }
    }
    matching
        .into_iter()
        .min_by_key(|(rank, _)| *rank)
        .map(|(_, winner)| winner)
}

/// The characters in the best matching exact hostname, and in the best of any kind.
fn naive_host(route: &Route, rule: &Rule, host: &str) -> Option<(usize, usize)> {
    let patterns = rule
        .host
        .clone()
        .map_or(route.hostnames.clone(), |host| vec![host]);
    if patterns.is_empty() {
        return Some((0, 0));
    }
    let one_label = |pattern: &str| pattern.split('.').count() == host.split('.').count();
    let covering = patterns
        .iter()
        .filter(|p| hostname::covers(p, host) && (rule.host.is_none() || one_label(p)));
    covering
        .map(|pattern| {
            (
                if pattern == host { pattern.len() } else { 0 },
                pattern.len(),
            )
        })
        .max()
}

fn naive_path(wanted: &PathMatch, path: &str) -> Option<(u8, usize)> {
    match wanted {
        PathMatch::Exact(exact) => (exact == path).then_some((2, 0)),
        PathMatch::Regex(pattern) => {
            (path.len() == 3 && path.starts_with("/a")).then_some((1, pattern.len()))
        }
        PathMatch::RegexPrefix(pattern) => {
            (path.len() > 3 && path.starts_with("/a/")).then_some((1, pattern.len()))
        }
        PathMatch::StartsWith(start) => {
            path.starts_with(start.as_str()).then_some((0, start.len()))
        }
        PathMatch::Prefix(prefix) => {
            let prefix = prefix.trim_end_matches('/');
            let segments = |text| str::split(text, '/').collect::<Vec<_>>();
            segments(path)
                .starts_with(&segments(prefix))
                .then_some((0, prefix.len()))
        }
    }
}

fn winner(candidate: &Candidate) -> Winner {
    (
        candidate.route().origin.to_string().into(),
        candidate.rule_position(),
        candidate.conditions().clone(),
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn after_any_changes_the_router_agrees_with_the_specification_and_with_a_new_one(
        changes in vec((any_route(), prop::bool::weighted(0.8)), 1..20),
        requests in vec((select(HOSTS), select(PATHS), select(&["GET", "PUT"][..]), some_of(&["p", "q"]), some_of(&["p", "q"])), 20),
    ) {
        let mut routes = Routes::new();
        let mut router = Router::default();
        let mut versions = Vec::new();
        for (route, keep) in changes {
            if keep {
                routes.insert(route.origin.clone(), Arc::new(route));
            } else {
                routes.remove(&route.origin);
            }
            router.update(&routes, |_| ());
            versions.push((routes.clone(), router.clone()));
        }
        let fresh = Router::new(&routes);
        for (host, path, method, headers, query) in requests {
            let headers = headers.iter().map(|name| (name.parse().unwrap(), 1.into())).collect();
            let query: String = query.iter().map(|name| format!("{name}=1&")).collect();
            let request = Request { host, method, query: &query, ..get(path, &headers) };
            for on in ["one", "two"].map(listener) {
                for (routes, router) in &versions {
                    prop_assert_eq!(router.find(&on, &request).map(winner), naive(routes, &on, &request));
                }
                let [trace, expected] = [&router, &fresh].map(|router| {
                    let steps: Vec<_> = router.trace(&on, &request).into_iter().map(|(c, v)| (winner(c), v)).collect();
                    let first = steps.iter().find(|(_, verdict)| !matches!(verdict, Verdict::Mismatch(_)));
                    assert!(first.is_none_or(|(_, verdict)| *verdict == Verdict::Chosen));
                    steps
                });
                prop_assert_eq!(trace, expected);
            }
        }
    }
}

#[test]
fn one_change_among_thousands_derives_one_route() {
    let numbered = |n| {
        route(
            &format!("r{n}"),
            vec![rule(PathMatch::Prefix(format!("/{n}").into()))],
        )
    };
    let mut routes = table((0..5_000).map(numbered));
    let mut router = Router::default();
    router.update(&routes, |_| 0);
    routes.extend(table([Route {
        created: Some(1),
        ..numbered(7)
    }]));
    let mut derived = 0;
    router.update(&routes, |_| {
        derived += 1;
        derived
    });
    let data = |path| {
        router
            .find(&listener("one"), &get(path, &HeaderMap::new()))
            .unwrap()
            .entry()
            .data
    };
    assert_eq!((derived, data("/7/x"), data("/70")), (1, 1, 0));
}

#[test]
fn a_trace_says_why_each_rival_lost() {
    let prefix = |name, path: &str| route(name, vec![rule(PathMatch::Prefix(path.into()))]);
    let routes = table([
        prefix("a", "/"),
        prefix("b", "/api"),
        prefix("c", "/api/"),
        prefix("d", "/other"),
    ]);
    let router = Router::new(&routes);
    let trace = router.trace(&listener("one"), &get("/api", &HeaderMap::new()));
    let steps: Vec<_> = trace
        .into_iter()
        .map(|(step, verdict)| (step.route().origin.name.as_str(), verdict))
        .collect();
    let expected = [
        ("d", Verdict::Mismatch(Mismatch::Path)),
        ("b", Verdict::Chosen),
        ("c", Verdict::Outranked(Criterion::Name)),
        ("a", Verdict::Outranked(Criterion::Path)),
    ];
    assert_eq!(steps, expected);
}

#[test]
fn values_and_options_narrow_a_match() {
    let conditions = Match {
        headers: vec![FieldMatch {
            name: "tier".into(),
            value: ValueMatch::AnyOf(vec!["Gold".into()]),
        }],
        query: vec![FieldMatch {
            name: "q".into(),
            value: ValueMatch::Regex("a \\d".into()),
        }],
        ..Match::default()
    };
    let headers = HeaderMap::from_iter([("tier".parse().unwrap(), "gold".parse().unwrap())]);
    let verdict = |policy: Policy, query, server_name: Option<&str>| {
        let rules = vec![Rule {
            matches: vec![conditions.clone()],
            policy: policy.shared(),
            ..Rule::default()
        }];
        let router = Router::new(&table([route("a", rules)]));
        let request = Request {
            query,
            tls: server_name.is_some(),
            server_name,
            ..get("/", &headers)
        };
        router.trace(&listener("one"), &request).remove(0).1
    };
    let named = || Policy {
        server_names: vec!["a.test".into()],
        ..Policy::default()
    };
    let plain = || Policy {
        plain_http_only: true,
        ..Policy::default()
    };
    assert_eq!(
        verdict(named(), "q=a%201&q=no", Some("a.test")),
        Verdict::Chosen
    );
    assert_eq!(
        verdict(named(), "q=a+1", None),
        Verdict::Mismatch(Mismatch::ServerName)
    );
    assert_eq!(
        verdict(plain(), "q=a+1", Some("a.test")),
        Verdict::Mismatch(Mismatch::PlainHttpOnly)
    );
    assert_eq!(
        verdict(plain(), "q=a+12", None),
        Verdict::Mismatch(Mismatch::Query("q".into()))
    );
}
