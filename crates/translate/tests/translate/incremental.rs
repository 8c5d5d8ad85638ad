//! Translating change by change gives what translating from scratch does, at a cost that follows the change.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tombolo_api::{Change, Object};
use tombolo_translate::{Config, Exposure, Translator};

use crate::{CLASS, apply, config, key_pair, manifest, objects, secret, translate};

/// Every object of every golden case. They use few names, so many are rival versions of one object.
static POOL: LazyLock<Vec<Object>> = LazyLock::new(|| {
    let folder = |name| std::fs::read_dir(format!("{}/tests/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let cases = folder("cases").chain(folder("kong-cases"));
    let mut paths: Vec<_> =
        cases.map(|entry| entry.unwrap().path()).filter(|path| path.extension().unwrap() == "yaml").collect();
    paths.sort();
    let mut texts: Vec<_> = paths.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect();
    texts.extend([key_pair(), key_pair()].map(|(certificate, key)| secret("cert", &certificate, &key)));
    texts.iter().flat_map(|text| objects(text)).collect()
});

fn exposures() -> impl Strategy<Value = Exposure> {
    let advertise = [127, 0, 0, 1].into();
    let pool = Some("127.9.0.0/29".parse().unwrap());
    prop::sample::select(vec![
        Exposure::Host { advertise, pool: None },
        Exposure::Host { advertise, pool },
        Exposure::Services,
        Exposure::Published,
    ])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_sequence_of_changes_ends_where_a_fresh_start_does(
        exposure in exposures(),
        on_kong in prop::bool::weighted(0.25),
        start in Just((0..POOL.len()).collect::<Vec<_>>()).prop_shuffle(),
        changes in prop::collection::vec((0..POOL.len(), prop::bool::weighted(0.75), prop::bool::weighted(0.6)), 1..50),
    ) {
        let config = Config { exposure, kong: on_kong.then(Default::default), ..config() };
        let mut translator = Translator::new(config.clone());
        // What the writer would know, from the deltas alone.
        let mut written = BTreeMap::new();
        start.iter().for_each(|at| translator.apply(Change::Put(POOL[*at].clone())));
        for (at, puts, settles) in changes.into_iter().chain([(0, true, true)]) {
            let object = &POOL[at];
            translator.apply(if puts { Change::Put(object.clone()) } else { Change::Delete(object.id().clone()) });
            if !settles {
                continue;
            }
            written.extend(translator.settle().statuses);
            written.retain(|_, status| status.is_some());

            // The Store hands out its objects in a random order.
            let mut fresh = Translator::new(config.clone());
            translator.store().iter().for_each(|object| fresh.apply(Change::Put(object.clone())));
            fresh.settle();
            prop_assert_eq!(translator.model(), fresh.model());
            prop_assert_eq!(translator.statuses(), fresh.statuses());
            prop_assert_eq!(translator.owned(), fresh.owned());
            prop_assert!(translator.findings().eq(fresh.findings()));
            prop_assert!(written.values().flatten().eq(fresh.statuses().values()));
        }
    }
}

fn route(n: usize, path: &str) -> String {
    let spec = format!(
        "parentRefs: [{{name: web}}], hostnames: [shop.test, r{n}.apps.test], \
         rules: [{{matches: [{{path: {{value: {path}}}}}], backendRefs: [{{name: s{n}, port: 80}}]}}]"
    );
    manifest("HTTPRoute", &format!("name: r{n}"), &spec)
}

fn slice(n: usize, address: &str) -> String {
    format!(
        r#"---
{{"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
  "metadata": {{"name": "s{n}", "labels": {{"kubernetes.io/service-name": "s{n}"}},
    "annotations": {{"connectivity.tanzu.vmware.com/dns-hostname": "s{n}.xcc.test"}}}},
  "ports": [{{"port": 8080}}], "endpoints": [{{"addresses": ["{address}"]}}]}}
"#
    )
}

#[test]
fn an_edit_reruns_as_many_units_at_5000_routes_as_at_50() {
    let costs = |routes: usize| {
        let mut manifests = CLASS.to_owned();
        manifests += &manifest(
            "Gateway",
            "name: web",
            "gatewayClassName: tombolo, listeners: [{name: http, port: 80, protocol: HTTP}]",
        );
        for n in 0..routes {
            let service = format!(
                r#"{{"apiVersion": "v1", "kind": "Service", "metadata": {{"name": "s{n}"}}, "spec": {{"ports": [{{"port": 80}}]}}}}"#
            );
            manifests += &format!("{}{}---\n{service}\n", route(n, &format!("/{n}")), slice(n, "10.0.0.1"));
        }
        let mut translator = translate(config(), &manifests);
        assert_eq!((translator.model().routes.len(), translator.model().upstreams.len()), (routes, routes));
        [route(7, "/edited"), slice(7, "10.0.0.2"), route(routes, "/new"), route(7, "/edited")]
            .map(|edit| apply(&mut translator, &edit))
    };
    assert_eq!(costs(50), [2, 2, 3, 0]);
    assert_eq!(costs(5000), [2, 2, 3, 0]);
}
