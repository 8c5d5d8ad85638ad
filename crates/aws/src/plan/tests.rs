//! Properties of the planner, over generated specs.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::cluster::{Gates, MARK};

fn cluster(namespace: &str, spec: &Value) -> Cluster {
    let object = json!({"metadata": {"namespace": namespace}, "spec": spec});
    Cluster::new(
        &object,
        "c",
        &Value::Null,
        Gates {
            instance_events: true,
            ..Gates::default()
        },
    )
    .unwrap()
}

fn empty_region() -> World {
    let zones = ["d", "b", "a", "c"].map(str::to_owned).into();
    World {
        zones,
        bastion_image: Some("ami-1".to_owned()),
        ..World::default()
    }
}

fn resource_count(world: &World) -> usize {
    let network = [
        world.vpcs.len(),
        world.subnets.len(),
        world.internet_gateways.len(),
        world.addresses.len(),
        world.route_tables.len(),
    ];
    let services = [
        world.groups.len(),
        world.load_balancers.len(),
        world.target_groups.len(),
        world.queues.len(),
        world.rules.len(),
    ];
    let slow = world
        .nat_gateways
        .values()
        .map(|gateway| &gateway.state)
        .chain(world.bastions.values().map(|bastion| &bastion.state));
    network.iter().chain(&services).sum::<usize>() + slow.filter(|state| state.is_live()).count()
}

/// Applies the first changes of a plan, as a controller that then crashes would.
fn apply(world: &mut World, plan: &Preview, count: usize) {
    for (change, id) in plan.changes.iter().take(count) {
        world.record(
            change,
            Reply {
                id: id.clone(),
                address: id.clone(),
                ..Reply::default()
            },
        );
    }
}

prop_compose! {
    fn specs()(zones in 1..6_usize, length in 16..22, flags in any::<[bool; 8]>(), ports in prop::collection::btree_set(1..99_u16, 0..3)) -> Value {
        let rules: Vec<_> = ports.iter().map(|port| json!({"protocol": if port.is_multiple_of(2) { "udp" } else { "50" }, "fromPort": port, "toPort": port})).collect();
        let listeners: Vec<_> = ports.iter().filter(|_| flags[0]).map(|port| json!({"port": port})).collect();
        json!({
            "region": "eu-west-1",
            "additionalTags": if flags[1] { json!({"Name": "one", "team": "a"}) } else { json!({}) },
            "bastion": {"enabled": flags[2]},
            "network": {
                "vpc": {
                    "cidrBlock": format!("10.1.0.0/{length}"),
                    "availabilityZoneUsageLimit": zones,
                    "availabilityZoneSelection": if flags[3] { "Random" } else { "Ordered" },
                    "subnetSchema": if flags[4] { "PreferPublic" } else { "PreferPrivate" },
                },
                "cni": flags[5].then(|| json!({"cniIngressRules": rules})),
                "additionalNodeIngressRules": rules,
            },
            "controlPlaneLoadBalancer": {
                "loadBalancerType": if flags[0] { "nlb" } else { "classic" },
                "scheme": if flags[6] { "internal" } else { "internet-facing" },
                "crossZoneLoadBalancing": flags[7],
                "additionalListeners": listeners,
            },
        })
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_plan_applied_once_leaves_an_empty_plan(spec in specs(), crash in 0..70_usize, lost in any::<prop::sample::Index>()) {
        let cluster = cluster("a", &spec);
        let mut world = empty_region();
        let mut complete = world.clone();
        let whole = preview(&cluster, &mut complete);
        prop_assert_eq!(&whole.stop, &None);
        apply(&mut world, &whole, crash);
        let rest = preview(&cluster, &mut world.clone());
        apply(&mut world, &rest, usize::MAX);
        prop_assert_eq!(preview(&cluster, &mut world), Preview::default());
        prop_assert_eq!(resource_count(&world), resource_count(&complete));

        // Drift is repaired without making anything anew.
        let before = world.clone();
        let id = (*lost.get(&world.route_tables.keys().chain(world.groups.keys()).chain(world.subnets.keys()).collect::<Vec<_>>())).clone();
        world.tags.get_mut(&id).unwrap().retain(|key, _| key == MARK);
        world.groups.values_mut().for_each(|group| group.rules.clear());
        world.route_tables.values_mut().for_each(|table| table.default_route = None);
        preview(&cluster, &mut world);
        prop_assert_eq!(world, before);
    }

    #[test]
    fn deletion_at_any_point_leaves_nothing(spec in specs(), crash in 0..90_usize) {
        let cluster = cluster("a", &spec);
        let mut world = empty_region();
        apply(&mut world, &preview(&cluster, &mut empty_region()), crash);
        prop_assert_eq!(preview(&Cluster { is_deleting: true, ..cluster }, &mut world).stop, None);
        prop_assert_eq!(resource_count(&world), 0);
    }

    #[test]
    fn a_namesake_that_names_the_vpc_changes_nothing(mut spec in specs(), is_deleting: bool, is_capas: bool) {
        let mut world = empty_region();
        preview(&cluster("a", &spec), &mut world);
        if is_capas {
            world.tags.values_mut().for_each(|tags| _ = tags.remove(MARK));
        }
        spec["network"]["vpc"]["id"] = json!(world.vpcs.keys().next());
        let plan = preview(&Cluster { is_deleting, ..cluster("b", &spec) }, &mut world);
        prop_assert_eq!(plan.changes, []);
        prop_assert_eq!(plan.stop.is_none(), is_deleting);
    }
}

#[test]
fn a_forged_record_of_added_tags_changes_no_tag_of_another_cluster() {
    let mut world = empty_region();
    preview(&cluster("a", &json!({"region": "r"})), &mut world);
    let before = world.tags.clone();
    let subnets: Value = world.subnets.keys().map(|id| json!({"id": id})).collect();
    let spec = json!({
        "region": "r",
        "network": {"vpc": {"id": world.vpcs.keys().next()}, "subnets": subnets},
        "additionalTags": {"Name": "taken", "kubernetes.io/cluster/c": "taken"},
    });
    let rival = || Cluster {
        name: "rival".to_owned(),
        ..cluster("b", &spec)
    };
    for is_deleting in [false, true] {
        let forged = world
            .subnets
            .keys()
            .map(|id| (id.clone(), world.tags[id].keys().cloned().collect()));
        world.added_tags = forged.collect();
        let plan = preview(
            &Cluster {
                is_deleting,
                ..rival()
            },
            &mut world,
        );
        assert!(
            plan.changes
                .iter()
                .any(|(change, _)| change.kind() == Kind::Subnet),
            "{plan:?}"
        );
        for (id, key, value) in before
            .iter()
            .flat_map(|(id, tags)| tags.iter().map(move |(key, value)| (id, key, value)))
        {
            assert_eq!(world.tag(id, key), Some(value.as_str()), "{key} of {id}");
        }
    }
}

#[test]
fn a_name_too_long_for_the_rule_is_refused_before_the_queue_is_made() {
    for (length, fits) in [(55, true), (56, false)] {
        let mut world = empty_region();
        let plan = preview(
            &Cluster {
                name: "c".repeat(length),
                ..cluster("a", &json!({"region": "r"}))
            },
            &mut world,
        );
        assert_eq!(
            (plan.stop.is_none(), world.queues.len()),
            (fits, usize::from(fits)),
            "{:?}",
            plan.stop
        );
    }
}

#[test]
fn the_default_subnets_are_capas() {
    let mut world = empty_region();
    preview(&cluster("a", &json!({"region": "r"})), &mut world);
    let subnets = world
        .subnets
        .iter()
        .map(|(id, subnet)| format!("{} {}", world.tag(id, "Name").unwrap(), subnet.cidr));
    let expected = [
        "c-subnet-public-a 10.0.0.0/20",
        "c-subnet-private-a 10.0.64.0/18",
        "c-subnet-public-b 10.0.16.0/20",
        "c-subnet-private-b 10.0.128.0/18",
        "c-subnet-public-c 10.0.32.0/20",
        "c-subnet-private-c 10.0.192.0/18",
    ];
    assert_eq!(subnets.collect::<Vec<_>>(), expected);
}
