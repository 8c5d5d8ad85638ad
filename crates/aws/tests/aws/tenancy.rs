//! Whose resources and whose credentials a cluster may use.

use anyhow::ensure;
use serde_json::{Value, json};

use crate::rig::*;

fn one_zone() -> Value {
    json!({"network": {"vpc": {"availabilityZoneUsageLimit": 1}}})
}

#[test]
fn a_namespace_cannot_use_an_identity_that_does_not_allow_it() {
    run(|rig| {
        let source = json!({"kind": "AWSClusterStaticIdentity", "name": "keys"});
        let role = json!({"roleARN": "arn:aws:iam::123456789012:role/r", "sourceIdentityRef": source, "allowedNamespaces": {"list": ["other"]}});
        rig.apply(json!([
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys", "namespace": "tombolo-aws-system"}, "stringData": {"AccessKeyID": "static", "SecretAccessKey": "hush-hush"}},
            {"apiVersion": CAPA, "kind": source["kind"], "metadata": {"name": "keys"}, "spec": {"secretRef": "keys"}},
            {"apiVersion": CAPA, "kind": "AWSClusterRoleIdentity", "metadata": {"name": "role"}, "spec": role},
        ]))?;
        let controller = rig.start("--wait-for-dns=false --log-level info,tombolo_aws=trace")?;
        let mut spec = one_zone();
        spec["identityRef"] = json!({"kind": "AWSClusterRoleIdentity", "name": "role"});
        rig.create("a", spec)?;
        rig.wait_for("a", "PrincipalUsageAllowed", "\"PrincipalUsageUnauthorized")?;
        rig.patch(
            "awsclusterroleidentity role",
            json!({"spec": {"allowedNamespaces": {"list": ["a"]}}}),
        )?;
        rig.wait_for(
            "a",
            "PrincipalUsageAllowed",
            "SourcePrincipalUsageUnauthorized",
        )?;
        ensure!(calls()?.is_empty());
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": "a"}});
        rig.patch(
            "awsclusterstaticidentity keys",
            json!({"spec": {"allowedNamespaces": {"selector": selector}}}),
        )?;
        rig.ready("a")?;
        let keys = relay(json!({}))?["keys"].take();
        ensure!(
            calls()?[0] == "sts:AssumeRole" && items(&keys).contains(&json!("static")),
            "{keys}"
        );
        ensure!(
            !items(&keys).contains(&json!("controller"))
                && !controller.logs().contains("hush-hush")
        );
        Ok(())
    });
}

#[test]
fn malformed_clusters_hold_up_no_other() {
    run(|rig| {
        let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
        rig.create("deep", json!({"network": {"junk": deep}}))?;
        rig.create(
            "odd",
            json!({"network": {"vpc": {"cidrBlock": "10.0.0.0/99"}}}),
        )?;
        let _controller = rig.start("--leader-elect=false --wait-for-dns=false --concurrency 1")?;
        rig.wait_for("odd", "SpecSupported", "network.vpc.cidrBlock")?;
        rig.create("a", one_zone())?;
        rig.ready("a").map(drop)
    });
}

#[test]
fn an_unannotated_cluster_is_taken_only_when_asked() {
    run(|rig| {
        rig.create("a", one_zone())?;
        rig.cluster
            .kubectl("annotate awscluster infra -n a cluster.x-k8s.io/managed-by-")?;
        rig.create("b", json!({"s3Bucket": {"name": "bucket"}}))?;
        let controller = rig.start("--leader-elect=false --concurrency 1")?;
        rig.wait_for("b", "SpecSupported", "s3Bucket")?;
        ensure!(calls()?.is_empty() && rig.object("a")?["metadata"]["finalizers"].is_null());
        drop(controller);
        let _controller =
            rig.start("--leader-elect=false --wait-for-dns=false --take-unannotated")?;
        rig.ready("a").map(drop)
    });
}

#[test]
fn a_namesake_touches_nothing_and_a_takeover_needs_fit_machines() {
    run(|rig| {
        let empty = account()?;
        let controller = rig.start("--wait-for-dns=false --leader-elect=false")?;
        rig.create("a", one_zone())?;
        let object = rig.ready("a")?;
        let first = account()?;
        for (spec, condition) in [
            (one_zone(), "LoadBalancerReady"),
            (
                json!({"network": object["spec"]["network"]}),
                "OwnershipVerified",
            ),
        ] {
            rig.create("b", spec)?;
            rig.wait_for("b", condition, "belongs to the cluster a/demo")?;
            rig.delete("b")?;
            rig.gone("b", &first)?;
        }

        // Without our own tag, the cluster is as CAPA leaves it.
        drop(controller);
        let marked = aws(
            "ec2/describe_tags",
            json!({"Filters": [{"Name": "key", "Values": ["tombolo.dev/cluster"]}]}),
        )?;
        let ids: Vec<_> = items(&marked["Tags"])
            .iter()
            .map(|tag| &tag["ResourceId"])
            .collect();
        let mark = json!([{"Key": "tombolo.dev/cluster"}]);
        aws("ec2/delete_tags", json!({"Resources": ids, "Tags": mark}))?;
        aws(
            "elb/remove_tags",
            json!({"LoadBalancerNames": ["demo-apiserver"], "Tags": mark}),
        )?;
        rig.apply(json!([{"apiVersion": CAPA, "kind": "AWSMachine", "metadata": {"name": "m1", "namespace": "a", "labels": {"cluster.x-k8s.io/cluster-name": "demo"}}}]))?;
        let before = writes()?;
        let _controller = rig.start("--wait-for-dns=false --leader-elect=false")?;
        rig.wait_for(
            "a",
            "Ready",
            "m1 does not name the security group demo-node",
        )?;
        ensure!(writes()? == before);
        let groups = ["node", "lb"].map(
            |role| json!({"id": object["status"]["networkStatus"]["securityGroups"][role]["id"]}),
        );
        rig.patch(
            "awsmachine m1 -n a",
            json!({"spec": {"additionalSecurityGroups": groups}}),
        )?;
        rig.ready("a")?;
        assert_eq!(added(&first)?, json!({}));
        rig.cluster.kubectl("delete awsmachine m1 -n a")?;
        rig.delete("a")?;
        rig.gone("a", &empty)
    });
}
