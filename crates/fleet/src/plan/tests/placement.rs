//! What a Placement puts on its members, and takes off them.

use super::*;
use crate::template::ObjectId;

const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";

/// A member's copy of an object such as `Deployment.apps/default/web`.
pub fn copy<'c>(clusters: &'c Clusters, member: &Key, name: &str) -> Option<&'c Value> {
    let object: ObjectId = name.parse().unwrap();
    let address = Address::on(member, object.kind.feed(), &object.key);
    clusters.stored.get(&id(&address))
}

pub fn status(clusters: &Clusters) -> &Value {
    &clusters.stored[&id(&placement("team", None, &[]).0)]["status"]
}

/// The reasons of `Ready` and `Available`.
pub fn reasons(clusters: &Clusters) -> [&str; 2] {
    [0, 1].map(|at| text(&status(clusters)["conditions"][at]["reason"]))
}

/// Merges fields into the Placement's spec, and lets all settle.
pub fn edit(clusters: &mut Clusters, spec: Value) {
    clusters.merge(&placement("team", None, &[]).0, &json!({ "spec": spec }));
    clusters.settle();
}

pub fn place(clusters: &mut Clusters, manifests: &[Value]) {
    edit(
        clusters,
        json!({ "clusterSelector": {}, "manifests": manifests }),
    );
}

pub fn workload(image: &str) -> Value {
    manifest("apps/v1", "Deployment", "web", json!({ "image": image }))
}

fn shop_route() -> Value {
    let spec = json!({
        "parentRefs": [{ "kind": "Gateway", "name": "web" }], "hostnames": [SHOP], "rules": [{ "backendRefs": [{ "name": "web" }] }],
    });
    manifest(GATEWAY_API, "HTTPRoute", "web", spec)
}

pub const WORKLOAD: &str = "Deployment.apps/default/web";
const ROUTE: &str = "HTTPRoute.gateway.networking.k8s.io/default/web";

#[test]
fn ready_says_that_copies_are_in_step_and_available_that_they_work() {
    let mut clusters = team();
    let broken = json!([{
        "clusterSelector": { "matchLabels": { "name": "west" } }, "target": { "kind": "Deployment" },
        "patch": { "spec": { "image": "bad" } },
    }]);
    place(&mut clusters, &[workload("good")]);
    assert_eq!(reasons(&clusters), ["Placed", "Available"]);
    edit(&mut clusters, json!({ "overrides": broken }));
    assert_eq!(reasons(&clusters), ["Placed", "Progressing"]);
    assert_eq!(
        status(&clusters)["conditions"][1]["message"],
        "west: Deployment default/web: 0 of 1 pods are available"
    );
    assert_eq!(status(&clusters)["availableMembers"], "1/2");

    let (address, wrapper) = placed(
        "team",
        Component::Deployment,
        None,
        json!({ "image": "bad" }),
    );
    clusters.merge(&address, &wrapper);
    clusters.merge(&address, &json!({ "spec": { "name": "other" } }));
    clusters.settle();
    let status = &clusters.stored[&id(&address)]["status"];
    assert_eq!(
        [0, 1].map(|at| &status["conditions"][at]["status"]),
        ["True", "False"]
    );
    assert_eq!(status["members"][0]["available"], false);
}

#[test]
fn a_route_gets_its_name_and_what_it_leads_to_outlasts_the_answers() {
    let mut clusters = team();
    place(&mut clusters, &[shop_route(), workload("good")]);
    assert_eq!(answers(&clusters), [EAST, WEST]);
    edit(
        &mut clusters,
        json!({ "clusterSelector": { "matchLabels": { "name": "west" } } }),
    );
    assert_eq!(answers(&clusters), [WEST, WEST]);
    let in_east =
        |clusters: &Clusters| [ROUTE, WORKLOAD].map(|it| copy(clusters, &east(), it).is_some());
    clusters.settle_for(7);
    assert_eq!(in_east(&clusters), [true, true]);
    clusters.outlast_answers();
    assert_eq!(in_east(&clusters), [false, false]);
    assert_eq!(reasons(&clusters), ["Placed", "Available"]);
}

#[test]
fn a_bad_edit_is_named_and_changes_nothing() {
    let mut clusters = team();
    place(&mut clusters, &[shop_route()]);
    let before = made(&clusters);
    place(&mut clusters, &[json!({ "kind": "Service" })]);
    clusters.restart();
    clusters.outlast_answers();
    assert_eq!(reasons(&clusters), ["Invalid", "Invalid"]);
    assert_eq!(made(&clusters), before);
}

#[test]
fn what_leaves_the_list_goes_unless_it_is_precious_or_asks_to_stay() {
    let mut clusters = team();
    let mut kept = manifest("v1", "ConfigMap", "kept", json!(null));
    kept["metadata"]["annotations"] = json!({ keys::HELM_POLICY: "keep" });
    let namespace = manifest("v1", "Namespace", "shop", json!(null));
    let all = [workload("good"), kept, namespace.clone()];
    place(&mut clusters, &all);
    place(&mut clusters, &[]);
    clusters.settle_for(1);
    let left = [WORKLOAD, "ConfigMap/default/kept", "Namespace/shop"];
    assert_eq!(
        left.map(|it| copy(&clusters, &east(), it).is_some()),
        [false, true, true]
    );
    assert_eq!(status(&clusters)["objects"], json!([]));

    place(&mut clusters, &[namespace]);
    assert_eq!(reasons(&clusters), ["Placed", "Available"]);
}

#[test]
fn a_copy_that_was_left_in_place_is_not_deleted_by_the_next_leader() {
    let mut clusters = team();
    let mut kept = manifest("v1", "PersistentVolumeClaim", "data", json!(null));
    kept["metadata"]["annotations"] = json!({ keys::ORPHAN: "true" });
    place(&mut clusters, &[kept]);
    // West keeps the object in the record.
    clusters.cut_off(&west());
    clusters.delete(&placement("team", None, &[]).0);
    clusters.settle_for(1);
    clusters.restart();
    clusters.settle_for(2);
    assert!(copy(&clusters, &east(), "PersistentVolumeClaim/default/data").is_some());
}

#[test]
fn status_knows_which_generations_had_an_object() {
    let mut clusters = team();
    place(&mut clusters, &[workload("good")]);
    clusters.cut_off(&west());
    place(&mut clusters, &[]);
    clusters.settle_for(1);
    assert_eq!(
        status(&clusters)["objects"],
        json!([{ "name": WORKLOAD, "since": 1, "until": 2 }])
    );
    assert_eq!(
        [0, 1].map(|at| &status(&clusters)["members"][at]["placedGeneration"]),
        [2, 1]
    );
}

#[test]
fn no_route_is_placed_before_its_guard() {
    let mut clusters = team();
    let policy: ObjectId = "TrafficPolicy.tombolo.dev/default/staff".parse().unwrap();
    clusters.merge(
        &Address::on(&east(), policy.kind.feed(), &policy.key),
        &json!({}),
    );
    let guard = manifest("tombolo.dev/v1alpha1", "TrafficPolicy", "staff", json!({}));
    place(&mut clusters, &[shop_route(), guard]);
    assert_eq!(
        [east(), west()].map(|it| copy(&clusters, &it, ROUTE).is_some()),
        [false, true]
    );
}

#[test]
fn a_copy_passes_to_another_hub_object_in_either_order_and_keeps_its_name() {
    for heir_comes_first in [true, false] {
        let mut clusters = shop();
        let uid = copy(&clusters, &east(), ROUTE).unwrap()["metadata"]["uid"].clone();
        let mut steps = [
            placement("team", Some("east"), &[shop_route()]),
            route("team", Some("west"), "Gateway", "shop"),
        ];
        steps.rotate_left(usize::from(!heir_comes_first));
        for (address, object) in steps {
            clusters.merge(&address, &object);
            for _ in 0..12 {
                clusters.round();
                assert!(!heir_comes_first || answers(&clusters) == [EAST, WEST]);
            }
        }
        clusters.outlast_answers();
        let metadata = &copy(&clusters, &east(), ROUTE).unwrap()["metadata"];
        assert_eq!(metadata["uid"], uid);
        assert_eq!(
            metadata["annotations"],
            json!({ keys::OWNER: "Placement/team/shop" })
        );
        assert_eq!(answers(&clusters), [EAST, WEST]);
    }
}

#[test]
fn only_a_placeable_secret_that_opens_no_cluster_is_copied() {
    let mut clusters = team();
    let address = Address::on_hub(Feed::PlaceableSecrets, &Key::new("team", "db"));
    edit(
        &mut clusters,
        json!({ "clusterSelector": {}, "secrets": [{ "name": "db", "namespace": "shop" }] }),
    );
    assert_eq!(reasons(&clusters)[0], "SecretNotFound");
    for value in ["c2VjcmV0", "cm90YXRlZA=="] {
        let labels = json!({ keys::PLACEABLE: "true" });
        clusters.merge(
            &address,
            &json!({ "metadata": { "labels": labels }, "data": { "key": value } }),
        );
        clusters.settle();
        assert_eq!(
            copy(&clusters, &west(), "Secret/shop/db").unwrap()["data"]["key"],
            value
        );
        let mut on_hub = clusters.stored.clone();
        on_hub.retain(|(place, feed, _), _| *place == Place::Hub && *feed != address.feed);
        assert!(on_hub.values().all(|it| !it.to_string().contains(value)));
    }
    for label in [keys::MEMBER, keys::CLUSTER_NAME] {
        clusters.merge(
            &address,
            &json!({ "metadata": { "labels": { label: "x" } }, "data": { "key": "bm8=" } }),
        );
        clusters.settle();
        assert_eq!(reasons(&clusters)[0], "SecretRefused");
        assert_ne!(
            copy(&clusters, &west(), "Secret/shop/db").unwrap()["data"]["key"],
            "bm8="
        );
        clusters.merge(
            &address,
            &json!({ "metadata": { "labels": { label: null } }, "data": { "key": "" } }),
        );
    }
}

#[test]
fn a_kind_with_no_namespaces_stays_when_its_manifests_namespace_changes() {
    let mut clusters = team();
    place(
        &mut clusters,
        &[manifest(
            "example.com/v1",
            "ClusterWidget",
            "one",
            json!({}),
        )],
    );
    let before = copy(&clusters, &east(), "ClusterWidget.example.com/one").cloned();
    edit(&mut clusters, json!({ "targetNamespace": "other" }));
    clusters.outlast_answers();
    assert!(before.is_some());
    assert_eq!(
        copy(&clusters, &east(), "ClusterWidget.example.com/one").cloned(),
        before
    );
    assert_eq!(reasons(&clusters), ["Placed", "Available"]);
}

#[test]
fn status_and_record_stay_small_with_100_members_that_all_fail() {
    let mut clusters = Clusters::new();
    for number in 0..100 {
        clusters.join(&Key::new("team", format!("member-{number}")));
    }
    let named = |number: usize| {
        manifest(
            "apps/v1",
            "Deployment",
            &format!("web-{number}"),
            json!({ "image": "bad" }),
        )
    };
    place(&mut clusters, &Vec::from_iter((0..10).map(named)));
    assert_eq!(status(&clusters)["availableMembers"], "0/100");
    let metadata = &clusters.stored[&id(&placement("team", None, &[]).0)]["metadata"];
    let bytes = status(&clusters).to_string().len() + metadata.to_string().len();
    assert!(bytes < 20_000, "{bytes}");
}
