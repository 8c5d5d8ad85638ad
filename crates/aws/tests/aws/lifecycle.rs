//! Clusters from creation to deletion.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tombolo_lab::{eventually, tools};

use crate::rig::*;

#[test]
fn an_old_manifest_is_printed_in_todays_form() {
    let file = tools::repository().join("examples/aws/v1alpha3.yaml");
    let printed: Value =
        serde_saphyr::from_str(&output(&format!("plan --convert {}", file.display())).unwrap())
            .unwrap();
    assert_eq!(printed["apiVersion"], CAPA);
    assert_eq!(
        printed["spec"]["controlPlaneLoadBalancer"]["scheme"],
        "internet-facing"
    );
    assert_eq!(
        printed["spec"]["network"]["subnets"][1]["id"],
        "old-subnet-private-eu-west-1a"
    );
}

#[test]
fn plan_reads_templates_and_exits_with_1_on_a_refusal() {
    let convert = |spec: Value| {
        let template = json!({"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": "AWSClusterTemplate", "metadata": {"name": "t"}, "spec": {"template": {"spec": spec}}});
        let file = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("template.json");
        std::fs::write(&file, template.to_string()).unwrap();
        output(&format!("plan --convert {}", file.display()))
    };
    let printed = convert(
        json!({"region": "eu-west-1", "controlPlaneLoadBalancer": {"dnsResolutionCheck": "None"}}),
    )
    .unwrap();
    assert!(
        printed.contains("v1beta2") && printed.contains("AWSClusterTemplate"),
        "{printed}"
    );
    let error = convert(json!({"region": "eu-west-1", "s3Bucket": {"name": "b"}}))
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("exit status: 1") && error.contains("spec.s3Bucket"),
        "{error}"
    );
}

/// Waits for two more passes, checks that they change nothing, and returns how many calls one
/// makes.
fn quiet_pass() -> Result<usize> {
    let start = calls()?.len();
    let writes_before = writes()?;
    let length = eventually("two passes", || {
        let calls = calls()?;
        let starts: Vec<_> = (start..calls.len())
            .filter(|at| calls[*at] == "ec2:DescribeVpcs")
            .collect();
        Ok(starts.get(2).context("not yet")? - starts[1])
    })?;
    ensure!(
        writes()? == writes_before,
        "a converged cluster was changed: {:?}",
        &calls()?[start..]
    );
    Ok(length)
}

#[test]
fn a_default_cluster() {
    run(|rig| {
        let before = account()?;
        let example = tools::repository().join("examples/aws/cluster.yaml");
        let plan = output(&format!("plan {}", example.display()))?;
        ensure!(
            plan.contains("+ create VPC demo-vpc, 10.0.0.0/16") && writes()? == 0,
            "{plan}"
        );

        let _controller = rig.start("--sync-period 300ms")?;
        rig.create("a", json!({}))?;
        ensure!(
            rig.wait_for("a", "LoadBalancerReady", "WaitForDNSNameResolve")?["status"]["ready"]
                == false
        );
        relay(json!({"dns": "localhost"}))?;
        let object = rig.ready("a")?;
        assert_eq!(
            object["spec"]["controlPlaneEndpoint"],
            json!({"host": "localhost", "port": 6443})
        );
        assert_eq!(
            object["status"]["failureDomains"]["eu-west-1c"],
            json!({"controlPlane": true})
        );
        let expected = json!({"Vpcs": 1, "Subnets": 6, "InternetGateways": 1, "Addresses": 3, "NatGateways": 3, "RouteTables": 7, "SecurityGroups": 4, "LoadBalancerDescriptions": 1});
        assert_eq!(added(&before)?, expected);
        assert_eq!(
            (writes()?, quiet_pass()?),
            (47, 13),
            "docs/performance.md gives these counts"
        );

        let vpc = &object["spec"]["network"]["vpc"]["id"];
        let private = &object["spec"]["network"]["subnets"][1];
        let node = &object["status"]["networkStatus"]["securityGroups"]["node"]["id"];
        let node_ports = json!({"GroupId": node, "IpPermissions": [{"IpProtocol": "tcp", "FromPort": 30000, "ToPort": 32767, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}]});
        rig.patch("cluster demo -n a", json!({"spec": {"paused": true}}))?;
        rig.wait_for("a", "Paused", "\"True\"")?;
        aws("ec2/revoke_security_group_ingress", node_ports)?;
        aws(
            "ec2/delete_route",
            json!({"RouteTableId": private["routeTableId"], "DestinationCidrBlock": "0.0.0.0/0"}),
        )?;
        aws(
            "ec2/delete_tags",
            json!({"Resources": [vpc], "Tags": [{"Key": "Name"}]}),
        )?;
        let file = rig.lab.write("live.json", object.to_string())?;
        let plan = output(&format!("plan {}", file.display()))?;
        ensure!(
            plan.contains("0 to create, 3 to change, 0 to delete") && writes()? == 47,
            "{plan}"
        );
        rig.patch("cluster demo -n a", json!({"spec": {"paused": false}}))?;
        eventually("the drift to be repaired", || {
            let now = json!(account()?).to_string();
            ensure!(
                now.contains("32767")
                    && now.contains("demo-vpc")
                    && now
                        .matches("\"DestinationCidrBlock\":\"0.0.0.0/0\"")
                        .count()
                        == 6
            );
            Ok(())
        })?;

        // A Service has left a load balancer and a group behind, and someone else a subnet.
        let tags = json!([{"Key": "kubernetes.io/cluster/demo", "Value": "owned"}]);
        let group = json!({"VpcId": vpc, "GroupName": "k8s-elb", "Description": "d", "TagSpecifications": [{"ResourceType": "security-group", "Tags": tags}]});
        let group = aws("ec2/create_security_group", group)?["GroupId"].take();
        let listeners = json!([{"Protocol": "TCP", "LoadBalancerPort": 80, "InstancePort": 80}]);
        aws(
            "elb/create_load_balancer",
            json!({"LoadBalancerName": "web", "Listeners": listeners, "Subnets": [private["resourceID"]], "SecurityGroups": [group], "Tags": tags}),
        )?;
        let tags = json!([{"Key": "elbv2.k8s.aws/cluster", "Value": "demo"}]);
        aws(
            "elbv2/create_load_balancer",
            json!({"Name": "k8s-web", "Type": "network", "Subnets": [private["resourceID"]], "Tags": tags}),
        )?;
        let foreign = aws(
            "ec2/create_subnet",
            json!({"VpcId": vpc, "CidrBlock": "10.0.48.0/24"}),
        )?["Subnet"]["SubnetId"]
            .take();
        rig.apply(json!([{"apiVersion": CAPA, "kind": "AWSMachine", "metadata": {"name": "m1", "namespace": "a", "labels": {"cluster.x-k8s.io/cluster-name": "demo"}}}]))?;
        rig.delete("a")?;
        rig.wait_for("a", "Ready", "AWSMachines to go: m1")?;
        ensure!(writes()? == 50);
        rig.cluster.kubectl("delete awsmachine m1 -n a")?;
        rig.wait_for("a", "VpcReady", foreign.as_str().context("no id")?)?;
        aws("ec2/delete_subnet", json!({"SubnetId": foreign}))?;
        rig.gone("a", &before)
    });
}

#[test]
fn a_cluster_in_the_users_vpc() {
    run(|rig| {
        let network = make_users_network(aws)?;
        let before = account()?;

        let _controller = rig.start("--wait-for-dns=false --sync-period 300ms")?;
        rig.create(
            "a",
            json!({"network": network, "s3Bucket": {"name": "bucket"}}),
        )?;
        rig.wait_for("a", "SpecSupported", "spec.s3Bucket")?;
        ensure!(calls()?.is_empty());
        rig.patch("awscluster infra -n a", json!({"spec": {"s3Bucket": null}}))?;
        let object = rig.ready("a")?;
        assert_eq!(object["spec"]["network"]["subnets"][0]["isPublic"], true);
        assert_eq!(
            added(&before)?,
            json!({"SecurityGroups": 4, "LoadBalancerDescriptions": 1})
        );
        assert_eq!(
            json!(account()?["Subnets"])
                .to_string()
                .matches("kubernetes.io/cluster/demo")
                .count(),
            2
        );
        assert_eq!(
            (writes()?, quiet_pass()?),
            (12, 11),
            "docs/performance.md gives these counts"
        );

        // With its Cluster gone nothing is deleted unasked, and an unknown field holds nothing up.
        rig.patch(
            "awscluster infra -n a",
            json!({"spec": {"s3Bucket": {"name": "bucket"}}}),
        )?;
        rig.cluster.kubectl("delete cluster demo -n a")?;
        rig.delete("a")?;
        rig.wait_for("a", "Ready", "ClusterMissing")?;
        ensure!(writes()? == 12);
        rig.cluster
            .kubectl("annotate awscluster infra -n a tombolo.dev/delete-without-cluster=true")?;
        rig.gone("a", &before)
    });
}

#[test]
fn a_bastion_an_internal_network_load_balancer_and_events() {
    run(|rig| {
        let before = account()?;
        relay(json!({"deny": "sqs:"}))?;
        let _controller =
            rig.start("--wait-for-dns=false --sync-period 300ms --feature-gates EventBridgeInstanceState=true")?;
        rig.create("a", json!({"bastion": {"enabled": true}, "controlPlaneLoadBalancer": {"loadBalancerType": "nlb", "scheme": "internal"}}))?;
        rig.wait_for("a", "InstanceEventsReady", "\"Error\"")?;
        ensure!(account()?["LoadBalancers"].is_empty());
        relay(json!({"deny": ""}))?;
        rig.ready("a")?;
        let now = account()?;
        let balancer = &now["LoadBalancers"][0];
        assert_eq!(
            json!([
                balancer["LoadBalancerName"],
                balancer["Scheme"],
                balancer["Type"]
            ]),
            json!(["a-demo-apiserver", "internal", "network"])
        );
        assert_eq!(
            now["Reservations"][0]["Instances"][0]["ImageId"],
            "ami-0123abcd"
        );
        assert_eq!(
            json!([
                now["Rules"][0]["State"],
                now["TargetGroups"][0]["Port"],
                now["QueueUrls"].len()
            ]),
            json!(["DISABLED", 6443, 1])
        );
        aws("events/enable_rule", json!({"Name": "demo-ec2-rule"}))?;
        assert_eq!(
            (writes()?, quiet_pass()?),
            (56, 22),
            "docs/performance.md gives these counts"
        );

        rig.patch(
            "awscluster infra -n a",
            json!({"spec": {"bastion": {"enabled": false}}}),
        )?;
        eventually("the bastion to go", || {
            ensure!(
                account()?["Reservations"].is_empty()
                    && rig.object("a")?["status"]["bastion"].is_null()
            );
            Ok(())
        })?;
        rig.delete("a")?;
        rig.gone("a", &before)
    });
}
