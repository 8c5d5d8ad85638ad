//! Taking a member out of service, and bringing it back.

use super::*;

fn set_drain(clusters: &mut Clusters, member: &Key, drain: bool) {
    let address = Address::on_hub(Feed::Reports, member);
    clusters.merge(&address, &json!({ "spec": { "drain": drain } }));
    clusters.settle();
}

fn progress(clusters: &Clusters) -> Option<String> {
    reported(clusters, &east(), "Drained")
}

/// Whether east's Peer is drained, in east and in west.
fn drained_peers(clusters: &Clusters) -> [bool; 2] {
    [east(), west()].map(|at| clusters.stored[&id(&peer(&at, "east"))]["spec"]["drain"] == true)
}

fn peered_shop() -> Clusters {
    let mut clusters = shop();
    publish_peer(&mut clusters, &east(), "east");
    publish_peer(&mut clusters, &west(), "west");
    clusters.settle();
    clusters
}

#[test]
fn a_member_without_peers_is_drained_once_its_answers_have_expired_under_any_leader() {
    let mut clusters = shop();
    set_drain(&mut clusters, &east(), true);
    assert_eq!(answers(&clusters), [WEST, WEST]);
    clusters.wait(7);
    clusters.restart();
    clusters.settle();
    assert_eq!(progress(&clusters).unwrap(), "False/Draining");
    clusters.wait(1);
    clusters.settle();
    assert_eq!(progress(&clusters).unwrap(), "True/OutOfAnswers");

    set_drain(&mut clusters, &east(), false);
    assert_eq!(answers(&clusters), [EAST, WEST]);
    assert_eq!(progress(&clusters), None);
    set_drain(&mut clusters, &east(), true);
    assert_eq!(progress(&clusters).unwrap(), "False/Draining");
}

#[test]
fn a_member_that_alone_serves_a_name_keeps_it_and_is_not_drained() {
    let mut clusters = shop();
    clusters.delete(&web(&west(), Feed::ServiceSlices));
    set_drain(&mut clusters, &east(), true);
    clusters.outlast_answers();
    assert_eq!(answers(&clusters), [EAST, EAST]);
    assert_eq!(progress(&clusters).unwrap(), "False/StillAnswering");
}

#[test]
fn a_member_with_peers_is_drained_once_its_controller_says_so_of_this_generation() {
    let mut clusters = peered_shop();
    set_drain(&mut clusters, &east(), true);
    assert_eq!(drained_peers(&clusters), [true, true]);
    for (observed, expected) in [(1, "False/Draining"), (2, "True/Idle")] {
        let conditions =
            json!([{ "type": "Drained", "status": "True", "observedGeneration": observed }]);
        let patch =
            json!({ "metadata": { "generation": 2 }, "status": { "conditions": conditions } });
        clusters.merge(&peer(&east(), "east"), &patch);
        clusters.outlast_answers();
        assert_eq!(progress(&clusters).unwrap(), expected);
    }
    set_drain(&mut clusters, &east(), false);
    assert_eq!(drained_peers(&clusters), [false, false]);
    assert_eq!(progress(&clusters), None);
}

#[test]
fn the_others_hear_of_the_drain_of_a_member_that_the_hub_cannot_read() {
    let mut clusters = peered_shop();
    clusters.cut_off(&east());
    clusters.restart();
    set_drain(&mut clusters, &east(), true);
    assert_eq!(drained_peers(&clusters), [false, true]);
    assert_eq!(progress(&clusters).unwrap(), "False/Unreachable");
}

#[test]
fn a_drain_that_was_set_in_the_member_stays_and_counts() {
    let mut clusters = peered_shop();
    clusters.merge(
        &peer(&east(), "east"),
        &json!({ "spec": { "drain": true } }),
    );
    set_drain(&mut clusters, &east(), true);
    set_drain(&mut clusters, &east(), false);
    assert_eq!(drained_peers(&clusters), [true, false]);
    assert_eq!(answers(&clusters), [WEST, WEST]);
}

#[test]
fn an_older_hubs_slices_are_left_alone_until_a_drain() {
    let mut clusters = shop();
    clusters.delete(&web(&west(), Feed::ServiceSlices));
    clusters.settle();
    for (place, feed, key) in made(&clusters).into_keys() {
        let unmark = json!({ "metadata": { "annotations": { keys::LEADS_TO: null } } });
        clusters.merge(&Address { place, feed, key }, &unmark);
    }
    let before = made(&clusters);
    clusters.restart();
    clusters.settle();
    let annotations = |stored: Stored| -> Vec<Value> {
        stored
            .values()
            .map(|it| it["metadata"]["annotations"].clone())
            .collect()
    };
    assert_eq!(annotations(made(&clusters)), annotations(before));

    set_drain(&mut clusters, &east(), true);
    assert_eq!(progress(&clusters).unwrap(), "False/StillAnswering");
}
