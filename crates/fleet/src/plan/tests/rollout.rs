//! A change moves through the stages, or goes back.

use super::placement::{WORKLOAD, copy, edit, place, reasons, status, workload};
use super::*;

const WAIT: u64 = 60;
const DEADLINE: u64 = 120;

fn north() -> Key {
    Key::new("team", "north")
}

/// East comes first, then west, and then the rest. All have the image `first`.
fn staged() -> Clusters {
    let mut clusters = team();
    clusters.join(&north());
    place(&mut clusters, &[workload("first")]);
    let stage = |name: &str| json!({ "clusterSelector": { "matchLabels": { "name": name } }, "wait": format!("{WAIT}s"), "deadline": format!("{DEADLINE}s") });
    edit(
        &mut clusters,
        json!({ "stages": [stage("east"), stage("west")] }),
    );
    clusters
}

fn images(clusters: &Clusters) -> [&str; 3] {
    [east(), west(), north()]
        .map(|member| copy(clusters, &member, WORKLOAD).map_or("", |it| text(&it["spec"]["image"])))
}

fn phase(clusters: &Clusters) -> &str {
    text(&status(clusters)["rollout"]["phase"])
}

fn revisions(clusters: &Clusters) -> usize {
    let stored = clusters.stored.keys();
    stored
        .filter(|(_, feed, _)| *feed == Feed::Revisions)
        .count()
}

/// Has a member's copy fail or recover by itself.
fn set_available(clusters: &mut Clusters, member: &Key, pods: usize) {
    let address = web(member, Feed::Copies(Component::Deployment));
    clusters.merge(
        &address,
        &json!({ "status": { "availableReplicas": pods } }),
    );
    clusters.settle();
}

#[test]
fn each_stage_waits_for_the_one_before_under_any_leader() {
    let mut clusters = staged();
    assert_eq!(reasons(&clusters), ["Placed", "Available"]);
    place(&mut clusters, &[workload("second")]);
    clusters.settle_for(WAIT - 1);
    assert_eq!(images(&clusters), ["second", "first", "first"]);
    assert_eq!(reasons(&clusters), ["RollingOut", "RollingOut"]);
    clusters.restart();
    clusters.settle_for(2);
    assert_eq!(images(&clusters), ["second", "second", "first"]);
    clusters.restart();
    clusters.settle_for(WAIT + 1);
    assert_eq!(images(&clusters), ["second"; 3]);
    assert_eq!(reasons(&clusters), ["Placed", "Available"]);
    assert_eq!((phase(&clusters), revisions(&clusters)), ("Complete", 1));
}

#[test]
fn a_stage_that_misses_its_deadline_goes_back_with_nothing_made_again() {
    let mut clusters = staged();
    let settings = |name: &str| manifest("v1", "ConfigMap", name, json!(null));
    place(&mut clusters, &[workload("first"), settings("old")]);
    for _ in 0..2 {
        clusters.settle_for(WAIT + 1);
    }
    let old = copy(&clusters, &east(), "ConfigMap/default/old").cloned();

    place(&mut clusters, &[workload("bad"), settings("new")]);
    clusters.settle_for(DEADLINE - 1);
    assert_eq!(images(&clusters), ["bad", "first", "first"]);
    clusters.restart();
    clusters.settle_for(2);
    clusters.settle_for(1);
    assert_eq!(images(&clusters), ["first"; 3]);
    assert_eq!(reasons(&clusters), ["RolledBack", "RolledBack"]);
    assert_eq!(
        copy(&clusters, &east(), "ConfigMap/default/old").cloned(),
        old
    );
    assert!(old.is_some() && copy(&clusters, &east(), "ConfigMap/default/new").is_none());
    let message = text(&status(&clusters)["rollout"]["message"]);
    assert!(
        message.starts_with("stage 1 was not available within 2m"),
        "{message}"
    );

    clusters.restart();
    clusters.settle_for(3600);
    assert_eq!(images(&clusters), ["first"; 3]);
    let retry = json!({ "metadata": { "annotations": { keys::RETRY: "1" } } });
    clusters.merge(&placement("team", None, &[]).0, &retry);
    clusters.settle();
    assert_eq!(images(&clusters), ["bad", "first", "first"]);
}

#[test]
fn stages_that_have_passed_keep_their_version_until_the_next_reaches_them() {
    let mut clusters = staged();
    place(&mut clusters, &[workload("second")]);
    clusters.settle_for(WAIT + 1);
    clusters.settle_for(WAIT + 1);
    place(&mut clusters, &[workload("third")]);
    clusters.settle_for(WAIT + 1);
    set_available(&mut clusters, &west(), 0);
    clusters.settle_for(DEADLINE + 1);
    assert_eq!(images(&clusters), ["third", "second", "second"]);

    place(&mut clusters, &[workload("bad")]);
    clusters.settle_for(DEADLINE + 1);
    assert_eq!(images(&clusters), ["third", "second", "second"]);
    assert_eq!(revisions(&clusters), 3);
}

#[test]
fn a_lapse_starts_the_wait_again_unless_it_is_brief() {
    for (lapse, has_passed) in [(2, true), (10, false)] {
        let mut clusters = staged();
        place(&mut clusters, &[workload("second")]);
        set_available(&mut clusters, &east(), 0);
        clusters.settle_for(lapse);
        set_available(&mut clusters, &east(), 1);
        clusters.settle_for(WAIT - 1);
        assert_eq!(images(&clusters)[1] == "second", has_passed, "{lapse}");
    }
}

#[test]
fn a_stage_that_was_available_gets_its_deadline_again_but_not_for_ever() {
    let mut clusters = staged();
    place(&mut clusters, &[workload("second")]);
    for expected in ["Progressing", "Progressing", "RolledBack"] {
        set_available(&mut clusters, &east(), 1);
        clusters.settle_for(WAIT - 1);
        set_available(&mut clusters, &east(), 0);
        clusters.settle_for(DEADLINE - 1);
        assert_eq!(phase(&clusters), expected);
    }
}

#[test]
fn a_member_that_leaves_another_namespace_holds_up_no_stage() {
    let mut clusters = staged();
    clusters.remove(&Key::new("rival", "east"));
    place(&mut clusters, &[workload("second")]);
    assert_eq!(images(&clusters)[0], "second");
}

#[test]
fn a_first_version_that_fails_stops_and_a_member_that_is_away_holds_its_stage() {
    let mut clusters = team();
    let stages =
        json!([{ "clusterSelector": { "matchLabels": { "name": "east" } }, "deadline": "1m" }]);
    edit(
        &mut clusters,
        json!({ "clusterSelector": {}, "manifests": [workload("bad")], "stages": stages }),
    );
    clusters.settle_for(61);
    assert_eq!(
        (phase(&clusters), images(&clusters)),
        ("Stopped", ["bad", "", ""])
    );

    let mut clusters = staged();
    clusters.cut_off(&east());
    place(&mut clusters, &[workload("second")]);
    clusters.settle_for(DEADLINE + 1);
    assert_eq!(
        (phase(&clusters), images(&clusters)),
        ("RolledBack", ["first"; 3])
    );
}

#[test]
fn a_lost_status_or_revision_deletes_nothing_and_skips_no_stage() {
    let mut clusters = staged();
    place(&mut clusters, &[workload("bad")]);
    let mut stored = clusters.stored.clone();
    stored.retain(|(_, feed, _), _| *feed == Feed::Revisions);
    for (place, feed, key) in stored.into_keys() {
        clusters.delete(&Address { place, feed, key });
    }
    clusters.settle_for(2);
    assert_eq!(status(&clusters)["members"][1]["reason"], "RevisionMissing");
    clusters.merge(&placement("team", None, &[]).0, &json!({ "status": null }));
    clusters.restart();
    clusters.settle_for(DEADLINE + 1);
    assert_eq!(images(&clusters), ["bad", "first", "first"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    /// Each step is an image, how many rounds the leader gets, whether it dies, and how long all rests.
    #[test]
    fn a_bad_image_never_leaves_the_first_stage(
        steps in prop::collection::vec((prop::sample::select(&["bad", "a", "b"][..]), 0..12_usize, any::<bool>(), 0..150_u64), 1..8),
    ) {
        let mut clusters = staged();
        for (image, rounds, crashes, seconds) in &steps {
            let (address, object) = placement("team", None, &[workload(image)]);
            clusters.merge(&address, &object);
            for _ in 0..*rounds {
                clusters.round();
                clusters.wait(*seconds);
                let [_, west, north] = images(&clusters);
                prop_assert!(!["bad", ""].contains(&west) && !["bad", ""].contains(&north));
            }
            if *crashes {
                clusters.restart();
            }
        }
        for _ in 0..3 {
            clusters.settle_for(DEADLINE + 1);
        }
        match steps[steps.len() - 1].0 {
            "bad" => prop_assert!(!images(&clusters).contains(&"bad")),
            last => prop_assert_eq!(images(&clusters), [last; 3]),
        }
    }
}
