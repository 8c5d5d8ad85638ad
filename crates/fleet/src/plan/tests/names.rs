//! Where a name leads, as listeners, rules and whole members fail.

use super::*;

fn edit_route(clusters: &mut Clusters, spec: &Value) {
    let (address, _) = route("team", None, "Gateway", "shop");
    clusters.merge(&address, &json!({ "spec": spec }));
}

/// Places another route for the same host.
fn add_route(clusters: &mut Clusters, member: Option<&str>, spec: &Value) {
    let (mut address, route) = route("team", member, "Gateway", "shop");
    address.key.name = "other".into();
    clusters.merge(&address, &route);
    clusters.merge(&address, &json!({ "spec": spec }));
    clusters.merge(&address, &json!({ "spec": { "name": "other" } }));
}

fn stored_of(clusters: &Clusters, place: Place, feed: Feed) -> Vec<&Value> {
    let stored = clusters.stored.iter();
    stored
        .filter(|((at, of, _), _)| *at == place && *of == feed)
        .map(|(_, object)| object)
        .collect()
}

/// Has east's gateway say whether it reaches west's.
fn witness(clusters: &mut Clusters, reason: &str) {
    let status = if reason == "Reachable" {
        "True"
    } else {
        "False"
    };
    let conditions = json!([{ "type": "Reachable", "status": status, "reason": reason }]);
    clusters.merge(
        &peer(&east(), "west"),
        &json!({ "status": { "conditions": conditions } }),
    );
    clusters.settle();
}

#[test]
fn a_member_whose_listener_has_lost_its_secret_is_out_even_if_it_still_redirects() {
    let mut clusters = shop();
    let listeners = json!([
        { "name": "http", "protocol": "HTTP", "port": 80 },
        { "name": "https", "protocol": "HTTPS", "port": 443 },
        { "name": "blog", "protocol": "HTTPS", "port": 443, "hostname": "blog.fleet.test" },
    ]);
    for member in [east(), west()] {
        clusters.merge(
            &web(&member, Feed::Gateways),
            &json!({ "spec": { "listeners": listeners } }),
        );
    }
    let break_listener = |clusters: &mut Clusters, name: &str| {
        let conditions = json!([{ "type": "Programmed", "status": "False" }]);
        let status = json!({ "listeners": [{ "name": name, "conditions": conditions }] });
        clusters.merge(&web(&east(), Feed::Gateways), &json!({ "status": status }));
        clusters.settle();
    };
    break_listener(&mut clusters, "blog");
    assert_eq!(answers(&clusters), [EAST, WEST]);

    let on =
        |listener: &str| json!([{ "kind": "Gateway", "name": "web", "sectionName": listener }]);
    edit_route(&mut clusters, &json!({ "parentRefs": on("https") }));
    break_listener(&mut clusters, "http");
    assert_eq!(answers(&clusters), [EAST, WEST]);
    break_listener(&mut clusters, "https");
    assert_eq!(answers(&clusters), [WEST, WEST]);

    let rules = json!([{ "filters": [{ "type": "RequestRedirect" }] }]);
    add_route(
        &mut clusters,
        None,
        &json!({ "parentRefs": on("http"), "rules": rules }),
    );
    clusters.settle();
    assert_eq!(answers(&clusters), [WEST, WEST]);
}

#[test]
fn a_canary_on_one_member_attracts_nobody() {
    let mut clusters = shop();
    let matches = json!([{ "headers": [{ "name": "canary", "value": "yes" }] }]);
    let rules = json!([{ "matches": matches, "backendRefs": [{ "name": "web" }] }]);
    add_route(&mut clusters, Some("west"), &json!({ "rules": rules }));
    clusters.settle();
    assert_eq!(answers(&clusters), [EAST, WEST]);

    edit_route(
        &mut clusters,
        &json!({ "cluster": "east", "clusterSelector": null }),
    );
    clusters.outlast_answers();
    assert_eq!(answers(&clusters), [EAST, EAST]);
}

#[test]
fn one_dead_backend_of_a_split_counts() {
    let mut clusters = shop();
    let backends = json!([{ "name": "web", "weight": 90 }, { "name": "next", "weight": 10 }]);
    edit_route(
        &mut clusters,
        &json!({ "rules": [{ "backendRefs": backends }] }),
    );
    let slice = json!({ "metadata": { "labels": { SERVICE_NAME: "next" } }, "endpoints": [{}] });
    clusters.merge(
        &Address::on(&west(), Feed::ServiceSlices, &Key::new("default", "next")),
        &slice,
    );
    clusters.settle();
    assert_eq!(answers(&clusters), [WEST, WEST]);
}

#[test]
fn a_member_whose_api_server_alone_is_lost_stays_while_a_peer_reaches_it() {
    let mut clusters = shop();
    clusters.delete(&web(&east(), Feed::ServiceSlices));
    clusters.cut_off(&west());
    clusters.wait(60);
    witness(&mut clusters, "Reachable");
    assert_eq!(resolve(&clusters, east(), SHOP), [WEST]);
    witness(&mut clusters, "Unreachable");
    assert_eq!(resolve(&clusters, east(), SHOP), [EAST, WEST]);
}

#[test]
fn a_dns_endpoint_holds_the_healthy_addresses_for_as_long_as_the_name_exists() {
    let published = |clusters: &Clusters| -> Vec<Value> {
        let stored = stored_of(clusters, Place::Hub, Feed::DnsEndpoints);
        stored
            .iter()
            .map(|it| it["spec"]["endpoints"].clone())
            .collect()
    };
    let records = |targets: &[&str]| json!([{ "dnsName": SHOP, "recordType": "A", "recordTTL": 5, "targets": targets }]);
    let mut clusters = shop();
    witness(&mut clusters, "Pending");
    assert_eq!(published(&clusters), [records(&[EAST, WEST])]);
    witness(&mut clusters, "Unreachable");
    assert_eq!(published(&clusters), [records(&[EAST])]);

    clusters.delete(&route("team", None, "Gateway", "shop").0);
    clusters.restart();
    clusters.settle();
    assert!(published(&clusters).is_empty());
}

#[test]
fn the_imported_endpoints_of_a_lost_member_get_no_traffic() {
    let usable = |clusters: &Clusters| {
        let slices = stored_of(clusters, Place::Member(east()), Feed::ImportedSlices);
        let endpoints = slices.iter().flat_map(|slice| items(&slice["endpoints"]));
        endpoints
            .filter(|it| it["conditions"]["ready"] != false)
            .count()
    };
    for (exporters, restarts) in [(1, false), (1, true), (2, false), (2, true)] {
        let mut clusters = team();
        for member in &[west(), east()][..exporters] {
            clusters.merge(&web(member, Feed::Exports), &json!({}));
        }
        clusters.settle();
        clusters.cut_off(&west());
        if restarts {
            clusters.restart();
        }
        clusters.wait(29);
        clusters.settle();
        assert_eq!(usable(&clusters), exporters, "{exporters} {restarts}");
        clusters.wait(1);
        clusters.settle();
        assert_eq!(usable(&clusters), exporters - 1, "{exporters} {restarts}");
    }
}
