//! Copies that arrive after their removal.

use super::*;

fn copy(name: &str) -> Address {
    Address::on(
        &west(),
        Feed::Copies(Component::ConfigMap),
        &Key::new("default", name),
    )
}

fn place(clusters: &mut Clusters, name: &str) -> Address {
    let address = Address::on_hub(Feed::Placed(Component::ConfigMap), &Key::new("team", name));
    clusters.merge(
        &address,
        &json!({ "spec": { "cluster": "west", "namespace": "default", "name": name } }),
    );
    address
}

fn tombstones(clusters: &Clusters) -> usize {
    items(&clusters.stored[&id(&Address::on_hub(Feed::Reports, &west()))]["status"]["tombstones"])
        .len()
}

/// Places an object and deletes it, and returns what its copy was.
fn place_and_delete(clusters: &mut Clusters) -> Value {
    let address = place(clusters, "web");
    clusters.settle();
    let mut was = clusters.stored[&id(&copy("web"))].clone();
    was["metadata"].as_object_mut().unwrap().remove("uid");
    clusters.delete(&address);
    clusters.settle_for(1);
    assert!(!clusters.stored.contains_key(&id(&address)));
    was
}

#[test]
fn any_leader_removes_a_late_copy_however_long_there_was_none() {
    for (changes_leader, pause) in [(false, 0), (true, 0), (true, 3600)] {
        let mut clusters = team();
        let late = place_and_delete(&mut clusters);
        clusters.wait(60);
        clusters.settle();
        if changes_leader {
            clusters.forget_writes();
        }
        clusters.merge(&copy("web"), &late);
        clusters.wait(pause);
        clusters.settle();
        assert!(
            !clusters.stored.contains_key(&id(&copy("web"))),
            "{changes_leader} {pause}"
        );
        assert_eq!(tombstones(&clusters), usize::from(pause == 0));
    }
}

#[test]
fn a_late_copy_of_a_placement_is_removed_too_be_it_of_any_kind() {
    let mut clusters = team();
    let widget = manifest("example.com/v1", "ClusterWidget", "web", json!({}));
    let (address, object) = placement("team", Some("west"), &[widget]);
    clusters.merge(&address, &object);
    clusters.settle();
    let mut copies = made(&clusters);
    copies.retain(|(place, ..), _| *place != Place::Hub);
    let ((place, feed, key), late) = copies.pop_first().unwrap();
    clusters.delete(&address);
    clusters.settle_for(1);
    assert_eq!((made(&clusters).len(), tombstones(&clusters)), (0, 1));

    clusters.forget_writes();
    clusters.merge(&Address { place, feed, key }, &late);
    clusters.settle();
    assert_eq!(made(&clusters), Stored::new());
}

#[test]
fn a_tombstone_expires_and_none_is_made_without_doubt() {
    let mut clusters = team();
    let restored = place_and_delete(&mut clusters);
    clusters.wait(90);
    clusters.settle();
    place_and_delete(&mut clusters);
    assert_eq!(tombstones(&clusters), 0);
    clusters.merge(&copy("web"), &restored);
    clusters.settle();
    assert!(clusters.stored.contains_key(&id(&copy("web"))));
}

#[test]
fn a_copy_that_is_wanted_again_loses_its_tombstone() {
    let mut clusters = team();
    place_and_delete(&mut clusters);
    place(&mut clusters, "web");
    clusters.settle();
    assert!(clusters.stored.contains_key(&id(&copy("web"))));
    assert_eq!(tombstones(&clusters), 0);
}

#[test]
fn removals_past_the_limit_wait_until_the_doubt_has_passed() {
    let mut clusters = team();
    let addresses: Vec<_> = (0..1003)
        .map(|number| place(&mut clusters, &format!("web-{number}")))
        .collect();
    let left = |clusters: &Clusters| {
        addresses
            .iter()
            .filter(|it| clusters.stored.contains_key(&id(it)))
            .count()
    };
    clusters.settle();
    addresses
        .iter()
        .for_each(|address| clusters.delete(address));
    clusters.settle_for(1);
    assert_eq!(
        (
            made(&clusters).len(),
            tombstones(&clusters),
            left(&clusters)
        ),
        (0, 1000, 3)
    );
    clusters.wait(90);
    (0..64).for_each(|_| _ = clusters.round());
    assert_eq!((tombstones(&clusters), left(&clusters)), (0, 0));
}

#[test]
fn expired_tombstones_are_checked_in_turn_and_dropped_in_one_write() {
    let mut clusters = team();
    let addresses = ["a", "b", "c", "d"].map(|name| place(&mut clusters, name));
    clusters.settle();
    addresses
        .iter()
        .for_each(|address| clusters.delete(address));
    clusters.settle_for(1);
    clusters.wait(90);
    let rounds = [(); 6].map(|()| (clusters.round().0, tombstones(&clusters)));
    assert_eq!(rounds, [(1, 4), (1, 4), (1, 4), (1, 4), (1, 0), (0, 0)]);
}

#[test]
fn a_forged_tombstone_removes_nothing_of_another_namespace() {
    let mut clusters = team();
    clusters.merge(
        &copy("web"),
        &json!({ "metadata": { "annotations": { keys::OWNER: "ConfigMap/rival/web" } } }),
    );
    let forged = ["web", "../rival/web"].map(|source| {
        json!({
            "kind": "ConfigMap", "source": source, "cluster": "west", "namespace": "default", "name": "web",
            "until": "9999-01-01T00:00:00Z",
        })
    });
    clusters.merge(
        &Address::on_hub(Feed::Reports, &west()),
        &json!({ "status": { "tombstones": forged } }),
    );
    clusters.settle();
    assert_eq!(tombstones(&clusters), 2);
    assert!(clusters.stored.contains_key(&id(&copy("web"))));
}
