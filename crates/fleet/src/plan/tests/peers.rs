//! Which member is told of which other.

use super::*;

fn peered() -> Clusters {
    let mut clusters = team();
    publish_peer(&mut clusters, &east(), "east");
    publish_peer(&mut clusters, &west(), "west");
    clusters.settle();
    clusters
}

/// The names of a member's Peers.
fn peers_of(clusters: &Clusters, member: &Key) -> Vec<String> {
    let place = Place::Member(member.clone());
    let stored = clusters.stored.keys();
    stored
        .filter(|(at, feed, _)| *at == place && *feed == Feed::Peers)
        .map(|(_, _, key)| key.name.to_string())
        .collect()
}

#[test]
fn a_peer_reaches_only_the_members_of_its_namespace_that_have_one() {
    let mut clusters = peered();
    let without_peers = Key::new("team", "north");
    let rival = Key::new("rival", "south");
    clusters.join(&without_peers);
    clusters.join(&rival);
    publish_peer(&mut clusters, &rival, "south");
    let renewed =
        json!({ "spec": { "caBundle": "second" }, "status": { "conditions": holds("Reachable") } });
    clusters.merge(&peer(&west(), "west"), &renewed);
    clusters.settle();

    assert_eq!(peers_of(&clusters, &east()), ["east", "west"]);
    assert_eq!(peers_of(&clusters, &rival), ["south"]);
    assert!(peers_of(&clusters, &without_peers).is_empty());
    let copy = &clusters.stored[&id(&peer(&east(), "west"))];
    assert_eq!(
        copy["spec"],
        json!({ "addresses": ["team/west:15443"], "caBundle": "second" })
    );
    assert_eq!(copy["metadata"]["labels"], json!({ keys::FLEET: "team" }));
    assert!(copy["status"].is_null());
    assert_eq!(
        reported(&clusters, &east(), "PeersReady").unwrap(),
        "True/Ready"
    );
    assert_eq!(reported(&clusters, &without_peers, "PeersReady"), None);
}

#[test]
fn a_member_cannot_pass_for_another() {
    let mut clusters = team();
    let north = Key::new("team", "north");
    clusters.join(&north);
    publish_peer(&mut clusters, &east(), "east");
    publish_peer(&mut clusters, &north, "west");
    clusters.settle();
    assert_eq!(peers_of(&clusters, &east()), ["east"]);
    assert_eq!(peers_of(&clusters, &north), ["west"]);
    assert_eq!(
        reported(&clusters, &north, "PeersReady").unwrap(),
        "False/NameMismatch"
    );
}

#[test]
fn a_copy_outlasts_an_outage_and_a_restart_but_not_its_member() {
    let mut clusters = peered();
    clusters.cut_off(&west());
    clusters.restart();
    clusters.wait(3600);
    clusters.settle();
    assert_eq!(peers_of(&clusters, &east()), ["east", "west"]);

    clusters.remove(&west());
    clusters.settle();
    assert_eq!(
        peers_of(&clusters, &east()),
        ["east", "west"],
        "its Secret may be on its way back"
    );
    clusters.wait(3);
    clusters.settle();
    assert_eq!(peers_of(&clusters, &east()), ["east"]);
}

#[test]
fn a_copy_goes_with_its_original_and_so_does_the_condition() {
    let mut clusters = peered();
    clusters.delete(&peer(&west(), "west"));
    clusters.settle();
    assert_eq!(peers_of(&clusters, &east()), ["east"]);
    assert_eq!(reported(&clusters, &west(), "PeersReady"), None);
}

#[test]
fn an_administrators_peer_is_neither_changed_nor_deleted() {
    let mut clusters = team();
    let address = peer(&east(), "west");
    clusters.merge(&address, &json!({ "spec": { "addresses": ["tunnel:1"] } }));
    let written = clusters.stored[&id(&address)].clone();
    publish_peer(&mut clusters, &east(), "east");
    publish_peer(&mut clusters, &west(), "west");
    clusters.settle();
    clusters.remove(&west());
    clusters.outlast_answers();
    assert_eq!(clusters.stored[&id(&address)], written);
}
