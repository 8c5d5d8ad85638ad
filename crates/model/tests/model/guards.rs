//! No spelling of a path, and no wider pattern, gets a request round a guard.

use std::sync::Arc;

use http::HeaderMap;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use tombolo_model::matching::{Criterion, Router, Verdict, path};
use tombolo_model::*;

use crate::get;

fn listener() -> ListenerId {
    ListenerId {
        owner: Origin::new(OriginKind::Gateway, "ns", "gateway"),
        name: "web".into(),
    }
}

/// The first path is guarded. Each is that of an object of its own.
fn router(kind: OriginKind, guarded: PathMatch, open: &[PathMatch]) -> Router {
    let nobody = Sources {
        allow: Some(Vec::new()),
        deny: Vec::new(),
    };
    let guards = Guards {
        sources: Some(nobody.into()),
        ..Guards::default()
    };
    let mut policy = Policy {
        guards,
        ..Policy::default()
    }
    .shared();
    let mut routes = imbl::OrdMap::new();
    for (at, path) in [&guarded].into_iter().chain(open).enumerate() {
        let rule = Rule {
            matches: vec![Match {
                path: path.clone(),
                ..Match::default()
            }],
            policy: policy.take(),
            ..Rule::default()
        };
        let route = Route {
            origin: Origin::new(kind, "ns", at.to_string()),
            created: None,
            listeners: vec![listener()],
            hostnames: Vec::new(),
            rules: vec![rule],
            certificates: Vec::new(),
        };
        routes.insert(route.origin.clone(), Arc::new(route));
    }
    Router::new(&routes)
}

/// Whether a request gets to a backend without meeting the guard.
fn is_open(router: &Router, sent: &str) -> bool {
    let Some(path) = path::normalize(sent) else {
        return false;
    };
    let headers = HeaderMap::new();
    let request = get(&path, &headers);
    router.find(&listener(), &request).is_some_and(|chosen| {
        !chosen.rule().is_guarded() && router.evaded_guard(&listener(), &request, chosen).is_none()
    })
}

/// Rules whose literal start is shorter than any guarded path's.
fn wider() -> impl Strategy<Value = PathMatch> {
    select(vec![
        PathMatch::Prefix("/".into()),
        PathMatch::StartsWith("/a".into()),
        PathMatch::Regex(".*".into()),
        PathMatch::Regex("/(admin|about|a-very-long-alternative).*".into()),
        PathMatch::RegexPrefix("(?i)/(.*)".into()),
        PathMatch::RegexPrefix("(?i)/a[a-z]*".into()),
    ])
}

/// A way to write `/admin/café:x/users` that some backend reads as that.
fn spelling() -> impl Strategy<Value = String> {
    const SLASHES: &[&str] = &[
        "/", "/", "//", "%2F", "%2f", "%5C", "\\", "/./", "%2F.%2F", "/x/../", ";v=1/", ";/",
    ];
    let letter = |character: char| {
        let bytes = character.to_string().into_bytes();
        let upper: String = bytes.iter().map(|byte| format!("%{byte:02X}")).collect();
        let plain = character.to_string();
        select(vec![plain.clone(), plain, upper.to_lowercase(), upper]).boxed()
    };
    let pieces: Vec<_> = "admin/café:x/users"
        .chars()
        .map(|character| match character {
            '/' => select(SLASHES).prop_map(str::to_owned).boxed(),
            other => letter(other),
        })
        .collect();
    (select(vec!["/", "//", "/%2F", "/;x/"]), pieces)
        .prop_map(|(root, pieces)| root.to_owned() + &pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 512,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_guarded_path_is_refused_in_any_spelling_beside_any_wider_rule(
        kind in select(vec![OriginKind::Ingress, OriginKind::HttpRoute]),
        guarded in select(vec![
            PathMatch::Prefix("/admin".into()),
            PathMatch::StartsWith("/admin/".into()),
            PathMatch::Prefix("/admin/caf%C3%A9:x".into()),
            PathMatch::Exact("/admin/caf%c3%a9%3Ax/users".into()),
            PathMatch::RegexPrefix("(?i)/admin/".into()),
        ]),
        open in vec(wider(), 1..4),
        sent in spelling(),
    ) {
        prop_assert!(!is_open(&router(kind, guarded, &open), &sent));
    }
}

#[test]
fn other_paths_and_longer_rules_stay_open_however_they_are_spelt() {
    let open = [
        PathMatch::Regex("/.*".into()),
        PathMatch::Prefix("/admin/public".into()),
        PathMatch::Regex("/admin/v[0-9]/health".into()),
    ];
    let router = router(
        OriginKind::Ingress,
        PathMatch::Prefix("/admin".into()),
        &open,
    );
    for sent in [
        "/files/a%2Fb",
        "/administrator;x",
        "/admin/public/a%2Fb",
        "/admin/v1/health",
    ] {
        assert!(is_open(&router, sent), "{sent}");
    }
    let headers = HeaderMap::new();
    let verdicts = router.trace(&listener(), &get("/admin/users", &headers));
    let verdicts: Vec<_> = verdicts.into_iter().map(|(_, verdict)| verdict).collect();
    assert!(
        verdicts.contains(&Verdict::Outranked(Criterion::Guard)),
        "{verdicts:?}"
    );
}
