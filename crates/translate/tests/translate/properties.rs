//! What is served depends on the objects alone: not on their order, nor on the changes that led to
//! them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::json;
use tombolo_api::{Change, Kind, Object, decode};
use tombolo_model::kong::Report;
use tombolo_model::{Bind, Observed};
use tombolo_translate::{Config, Exposure, Translator};

use crate::{key_pair, objects, secret};

/// Every object of every golden case, and more. They use few names, so many are rival versions of
/// one object.
static POOL: LazyLock<Vec<Object>> = LazyLock::new(|| {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
    let paths = tombolo_manifest::discover(&tests).unwrap();
    let mut texts: Vec<_> = paths
        .iter()
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect();
    texts.extend(
        [key_pair(), key_pair()].map(|(certificate, key)| secret("cert", &certificate, &key)),
    );
    texts.push(crate::peers::manifests());
    texts
        .iter()
        .flat_map(|text| objects(text))
        .chain(["True", "False"].into_iter().flat_map(pod_and_node))
        .collect()
});

/// Only a cluster has these.
fn pod_and_node(ready: &str) -> [Object; 2] {
    let status = json!({ "podIPs": [{ "ip": "10.1.0.7" }], "conditions": [{ "type": "Ready", "status": ready }] });
    let metadata = json!({ "name": "a", "namespace": "default", "labels": { "topology.kubernetes.io/zone": ready } });
    let metadata = serde_json::from_value(metadata).unwrap();
    let body = json!({ "spec": { "nodeName": "a" }, "status": status });
    [Kind::Pod, Kind::Node].map(|kind| decode::from_cluster(kind, &metadata, &body).unwrap())
}

#[derive(Clone, Debug)]
enum Step {
    Put(usize),
    Delete(usize),
    /// The data planes report on what is served. This chooses a socket and a route that fail.
    Observe(Index),
}

/// Half of the steps draw evenly from the kinds, so that the rare ones change too.
fn steps() -> impl Strategy<Value = Step> {
    let of_kind = |kind| {
        select(
            (0..POOL.len())
                .filter(|at| POOL[*at].id().kind == kind)
                .collect::<Vec<_>>(),
        )
    };
    let object = prop_oneof![0..POOL.len(), select(Kind::ALL).prop_flat_map(of_kind)];
    prop_oneof![
        6 => object.clone().prop_map(Step::Put),
        3 => object.prop_map(Step::Delete),
        1 => any::<Index>().prop_map(Step::Observe),
    ]
}

fn configs() -> impl Strategy<Value = Config> {
    let advertise = [127, 0, 0, 1].into();
    let exposures = select(vec![
        Exposure::Host {
            advertise,
            pool: None,
        },
        Exposure::Host {
            advertise,
            pool: Some("127.9.0.0/29".parse().unwrap()),
        },
        Exposure::Services,
        Exposure::Published,
    ]);
    (
        exposures,
        prop::bool::weighted(0.3),
        prop::bool::weighted(0.7),
    )
        .prop_map(|(exposure, on_kong, standalone)| {
            let mut config = Config {
                exposure,
                standalone,
                kong: on_kong.then(Default::default),
                peers: (!on_kong).then(crate::peers::config),
                ..crate::takeover::config()
            };
            config.ingress_classes.push("kong".into());
            config
        })
}

fn shuffled() -> impl Strategy<Value = Vec<usize>> {
    Just((0..POOL.len()).collect::<Vec<_>>()).prop_shuffle()
}

fn observe(translator: &Translator, failing: Index) -> Observed {
    let model = translator.model();
    let fails = |at: usize, count: usize| at == failing.index(count + 1);
    let listeners = model.listeners();
    let sockets: Vec<_> = listeners
        .flat_map(|(_, listener)| &listener.sockets)
        .collect();
    let bind = |at| {
        if fails(at, sockets.len()) {
            Bind::InUse
        } else {
            Bind::Listening
        }
    };
    let ports = sockets
        .iter()
        .skip(failing.index(2))
        .map(|socket| (socket.transport, socket.address.port()));
    let routes = model
        .routes
        .keys()
        .enumerate()
        .filter(|(at, _)| fails(*at, model.routes.len()));
    let rejected = routes
        .map(|(_, route)| (route.clone(), "no".into()))
        .collect();
    Observed {
        policies: Some(
            model
                .policies
                .values()
                .map(|it| (it.revision, failing.index(2) == 0))
                .collect(),
        ),
        pod_policies: None,
        binds: Some(
            sockets
                .iter()
                .enumerate()
                .map(|(at, socket)| (**socket, bind(at)))
                .collect(),
        ),
        pods: Some([("a".into(), ports.collect())].into()),
        kong: Some(Report {
            is_loaded: true,
            rejected,
            ..Report::default()
        }),
    }
}

fn agree(a: &Translator, b: &Translator) -> Result<(), TestCaseError> {
    prop_assert_eq!(a.model(), b.model());
    prop_assert_eq!(a.statuses(), b.statuses());
    prop_assert_eq!(a.owned(), b.owned());
    prop_assert_eq!(Vec::from_iter(a.findings()), Vec::from_iter(b.findings()));
    Ok(())
}

#[test]
fn the_pool_has_a_valid_object_of_every_kind() {
    let has = |kind: &Kind| {
        POOL.iter()
            .any(|object| object.id().kind == *kind && !matches!(object, Object::Invalid(_)))
    };
    let missing: Vec<_> = Kind::ALL.iter().filter(|kind| !has(kind)).collect();
    assert!(
        missing.is_empty(),
        "add {missing:?} to a golden case, or to tests/other-kinds.yaml"
    );
}

fn settings(cases: u32, seed: u64) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[test]
fn any_sequence_of_changes_ends_where_a_fresh_start_does() {
    // Each case takes seconds, so threads share them.
    std::thread::scope(|scope| {
        for seed in 2..6 {
            scope.spawn(move || {
                let steps = prop::collection::vec((steps(), prop::bool::weighted(0.6)), 1..50);
                proptest!(settings(12, seed), |(config in configs(), start in shuffled(), steps in steps)| {
                    follow_changes(&config, &start, steps)?;
                });
            });
        }
    });
}

/// Takes the steps, and after each that settles compares with a fresh start.
fn follow_changes(
    config: &Config,
    start: &[usize],
    steps: Vec<(Step, bool)>,
) -> Result<(), TestCaseError> {
    let mut translator = Translator::new(config.clone());
    let mut observed = Observed::default();
    let mut view = None;
    // What the writer would know, from the deltas alone.
    let mut written = BTreeMap::new();
    for at in start {
        translator.apply(Change::Put(POOL[*at].clone()));
    }
    for (step, settles) in steps.into_iter().chain([(Step::Put(0), true)]) {
        match step {
            Step::Put(at) => translator.apply(Change::Put(POOL[at].clone())),
            Step::Delete(at) => translator.apply(Change::Delete(POOL[at].id().clone())),
            Step::Observe(failing) => {
                observed = observe(&translator, failing);
                translator.observe_fleet(
                    view.insert(crate::peers::some_view(failing.index(64)))
                        .clone(),
                );
            }
        }
        translator.observe(|known| known.clone_from(&observed));
        if !settles {
            continue;
        }
        written.extend(translator.settle().statuses);
        written.retain(|_, status| status.is_some());

        let mut fresh = Translator::new(config.clone());
        fresh.observe(|known| known.clone_from(&observed));
        if let Some(view) = &view {
            fresh.observe_fleet(view.clone());
        }
        for object in translator.store().iter() {
            fresh.apply(Change::Put(object.clone()));
        }
        fresh.settle();
        agree(&translator, &fresh)?;
        prop_assert!(written.values().flatten().eq(fresh.statuses().values()));
    }
    Ok(())
}

proptest! {
    #![proptest_config(settings(48, 2))]

    #[test]
    fn the_order_of_objects_never_matters(config in configs(), choice in shuffled(), order in shuffled()) {
        let chosen: BTreeMap<_, _> = choice.into_iter().map(|at| (POOL[at].id(), at)).collect();
        let mut sorted = Translator::new(config.clone());
        let mut mixed = Translator::new(config.clone());
        for at in chosen.values() {
            sorted.apply(Change::Put(POOL[*at].clone()));
        }
        for at in order.into_iter().filter(|at| chosen[POOL[*at].id()] == *at) {
            mixed.apply(Change::Put(POOL[at].clone()));
            // From files, ports and addresses are recorded at once, and rightly stay with whoever
            // came first.
            if !config.standalone {
                mixed.settle();
            }
        }
        _ = (sorted.settle(), mixed.settle());
        agree(&sorted, &mixed)?;
        crate::assert_survives_a_round_trip(sorted.model());
    }
}
