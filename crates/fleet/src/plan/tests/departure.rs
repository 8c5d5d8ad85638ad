//! Copies that leave a member while clients may still be sent to it.

use tombolo_api::keys::DRAINING;

use super::*;

const KINDS: [Component; 2] = [Component::Deployment, Component::HTTPRoute];

fn shop_with_workload() -> Clusters {
    let mut clusters = shop();
    aim(&mut clusters, Component::Deployment, None);
    clusters
}

/// Sends a hub object to one member, or to all.
fn aim(clusters: &mut Clusters, kind: Component, member: Option<&str>) {
    let (address, object) = placed("team", kind, member, json!({}));
    clusters.merge(&address, &object);
    clusters.settle();
}

/// Whether east has the workload and the route.
fn in_east(clusters: &Clusters) -> [bool; 2] {
    KINDS.map(|kind| {
        clusters
            .stored
            .contains_key(&id(&web(&east(), Feed::Copies(kind))))
    })
}

fn annotations(clusters: &Clusters, kind: Component) -> &Value {
    &clusters.stored[&id(&web(&east(), Feed::Copies(kind)))]["metadata"]["annotations"]
}

#[test]
fn a_route_and_its_workload_stay_until_the_answers_have_expired_under_any_leader() {
    let mut clusters = shop_with_workload();
    for kind in KINDS {
        aim(&mut clusters, kind, Some("west"));
    }
    assert_eq!(answers(&clusters), [WEST, WEST]);
    assert_eq!(
        annotations(&clusters, Component::HTTPRoute)[DRAINING],
        "true"
    );
    clusters.wait(7);
    clusters.restart();
    clusters.settle();
    assert_eq!(in_east(&clusters), [true, true]);
    clusters.wait(1);
    clusters.settle();
    assert_eq!(in_east(&clusters), [false, false]);
}

#[test]
fn copies_that_are_wanted_again_lose_their_marks() {
    let mut clusters = shop_with_workload();
    let unmarked = KINDS.map(|kind| annotations(&clusters, kind).clone());
    for member in [Some("west"), None] {
        for kind in KINDS {
            aim(&mut clusters, kind, member);
        }
    }
    clusters.outlast_answers();
    assert_eq!(
        KINDS.map(|kind| annotations(&clusters, kind).clone()),
        unmarked
    );
    assert_eq!(answers(&clusters), [EAST, WEST]);
}

#[test]
fn a_workload_that_leaves_alone_waits_only_a_moment() {
    let mut clusters = shop_with_workload();
    aim(&mut clusters, Component::Deployment, Some("west"));
    clusters.wait(2);
    clusters.settle();
    assert_eq!(in_east(&clusters), [false, true]);
}

#[test]
fn a_leaving_route_answers_while_no_other_can() {
    let mut clusters = shop();
    clusters.delete(&web(&west(), Feed::ServiceSlices));
    aim(&mut clusters, Component::HTTPRoute, Some("west"));
    assert_eq!(answers(&clusters), [EAST, EAST]);
}

#[test]
fn copies_that_no_name_leads_to_are_not_drained() {
    let mut clusters = shop_with_workload();
    let (address, _) = route("team", None, "Gateway", "shop");
    clusters.merge(
        &address,
        &json!({ "spec": { "hostnames": ["shop.example.com"] } }),
    );
    for kind in KINDS {
        aim(&mut clusters, kind, Some("west"));
    }
    clusters.settle_for(1);
    assert_eq!(in_east(&clusters), [false, false]);
}
