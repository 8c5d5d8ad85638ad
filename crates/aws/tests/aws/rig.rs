//! An API server, moto behind the relay, and an independent client.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tombolo_lab::{Cluster, Lab, Process, Setup, Tool, eventually, tools};

pub const CAPA: &str = "infrastructure.cluster.x-k8s.io/v1beta2";
/// Names files or folders of CRDs, joined by colons, to use instead of ours.
const OTHER_CRDS: &str = "TOMBOLO_LAB_AWS_CRDS";

pub struct Rig<'a> {
    pub lab: &'a Lab,
    pub cluster: Cluster,
    _servers: [Process; 3],
}

/// Starts moto, the relay and the client.
pub fn start_aws(lab: &Lab) -> Result<[Process; 3]> {
    let moto = tools::path(Tool::Moto)?;
    let image = json!([{
        "ami_id": "ami-0123abcd", "name": "noble", "owner_id": "099720109477", "public": true, "state": "available",
        "description": "Canonical, Ubuntu, 24.04, amd64 noble image", "virtualization_type": "hvm",
        "architecture": "x86_64", "platform": null, "image_type": "machine", "hypervisor": "xen",
        "root_device_name": "/dev/sda1", "root_device_type": "ebs", "sriov": "simple",
    }]);
    let images = lab.write("images.json", image.to_string())?;
    let python = |name, code| {
        lab.spawn(
            name,
            Command::new(moto.with_file_name("python"))
                .args(["-c", code])
                .env("AWS_EC2_METADATA_DISABLED", "true"),
        )
    };
    Ok([
        lab.spawn(
            "moto",
            Command::new(&moto)
                .args(["-H", "127.0.0.1", "-p", "5000"])
                .env("MOTO_AMIS_PATH", images),
        )?,
        python("relay", include_str!("relay.py"))?,
        python("client", include_str!("client.py"))?,
    ])
}

pub fn run(test: impl FnOnce(&Rig) -> Result<()>) {
    tools::path(Tool::Moto).unwrap();
    tombolo_lab::run(|lab| {
        let servers = start_aws(lab)?;
        let rig = Rig {
            lab,
            cluster: lab.cluster(Setup::api_server())?,
            _servers: servers,
        };
        rig.cluster
            .apply(&bare_crd("infrastructure.cluster.x-k8s.io", "AWSMachine"))?;
        match std::env::var(OTHER_CRDS) {
            Ok(paths) => paths.split(':').try_for_each(|path| {
                rig.cluster
                    .kubectl(&format!("create -f '{path}'"))
                    .map(drop)
            })?,
            Err(_) => rig.cluster.apply(&format!(
                "---\n{}\n{}",
                bare_crd("cluster.x-k8s.io", "Cluster"),
                output("crds")?
            ))?,
        }
        rig.cluster
            .apply(include_str!("../../deploy/infrastructure-components.yaml"))?;
        rig.cluster
            .kubectl("wait crd --all --for condition=Established --timeout 90s")?;
        eventually("moto and the relay", || {
            relay(json!({})).and_then(|_| account())
        })?;
        test(&rig)?;

        let policy = output("policy --instance-events --assume-role any")?;
        calls()?.iter().try_for_each(|call| {
            ensure!(
                policy.contains(&format!("\"{call}\"")),
                "the policy lacks {call}"
            );
            Ok(())
        })
    });
}

impl Rig<'_> {
    /// Starts the controller with the rights that its manifests give it.
    pub fn start(&self, flags: &str) -> Result<Process> {
        let path = self
            .lab
            .dir()
            .join("cluster-0/tombolo-aws-system.tombolo-aws.kubeconfig");
        let kubeconfig = if path.exists() {
            path
        } else {
            self.cluster
                .kubeconfig_for("tombolo-aws-system", "tombolo-aws")?
        };
        let flags = format!(
            "run --kubeconfig {} --poll-interval 300ms --admin-listen 127.0.0.1:0 {flags}",
            kubeconfig.display()
        );
        self.lab.spawn("tombolo-aws", &mut command(&flags))
    }

    /// Makes a Cluster named `demo` and its AWSCluster named `infra`, as Cluster API would leave
    /// them.
    pub fn create(&self, namespace: &str, mut spec: Value) -> Result<()> {
        spec["region"] = json!("eu-west-1");
        let reference = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "AWSCluster", "name": "infra"});
        let owner = json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "name": "demo", "uid": "1"});
        let metadata = json!({"name": "infra", "namespace": namespace, "ownerReferences": [owner], "annotations": {"cluster.x-k8s.io/managed-by": "tombolo"}});
        self.apply(json!([
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
            {"apiVersion": owner["apiVersion"], "kind": "Cluster", "metadata": {"name": "demo", "namespace": namespace}, "spec": {"infrastructureRef": reference}},
            {"apiVersion": CAPA, "kind": "AWSCluster", "metadata": metadata, "spec": spec},
        ]))
    }

    pub fn apply(&self, items: Value) -> Result<()> {
        self.cluster
            .apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())
    }

    pub fn patch(&self, target: &str, patch: Value) -> Result<()> {
        self.cluster
            .kubectl(&format!("patch {target} --type merge --patch '{patch}'"))
            .map(drop)
    }

    /// Returns the AWSCluster, or null.
    pub fn object(&self, namespace: &str) -> Result<Value> {
        let request =
            kube::core::Request::new(format!("/apis/{CAPA}/namespaces/{namespace}/awsclusters"))
                .list(&Default::default())?;
        Ok(self
            .lab
            .block_on(self.cluster.client().request::<Value>(request))?["items"][0]
            .clone())
    }

    /// Waits until the text of a condition holds `text`, and returns the AWSCluster.
    pub fn wait_for(&self, namespace: &str, kind: &str, text: &str) -> Result<Value> {
        eventually(&format!("{text} in {kind}"), || {
            let object = self.object(namespace)?;
            let found = items(&object["status"]["conditions"])
                .iter()
                .find(|condition| condition["type"] == kind);
            ensure!(
                found.is_some_and(|condition| condition.to_string().contains(text)),
                "{}",
                object["status"]["conditions"]
            );
            Ok(object)
        })
    }

    pub fn ready(&self, namespace: &str) -> Result<Value> {
        self.wait_for(namespace, "Ready", "\"True\"")
    }

    pub fn delete(&self, namespace: &str) -> Result<()> {
        self.cluster
            .kubectl(&format!(
                "delete awscluster infra -n {namespace} --wait=false"
            ))
            .map(drop)
    }

    /// Waits until the AWSCluster is gone, and checks that the account is then as it was.
    pub fn gone(&self, namespace: &str, before: &Account) -> Result<()> {
        eventually("the AWSCluster to go", || {
            let object = self.object(namespace)?;
            ensure!(object.is_null(), "{}", object["status"]["conditions"]);
            Ok(())
        })?;
        is_as_before(before)
    }
}

pub fn is_as_before(before: &Account) -> Result<()> {
    for (kind, found) in account()? {
        ensure!(
            found == before[kind],
            "{kind} differ: {} and before {}",
            json!(found),
            json!(before[kind])
        );
    }
    Ok(())
}

pub type Account = BTreeMap<&'static str, Vec<Value>>;

/// Lists every live resource of the kinds that the controller makes.
pub fn account() -> Result<Account> {
    let lists = [
        ("ec2/describe_vpcs", "Vpcs"),
        ("ec2/describe_subnets", "Subnets"),
        ("ec2/describe_internet_gateways", "InternetGateways"),
        ("ec2/describe_addresses", "Addresses"),
        ("ec2/describe_nat_gateways", "NatGateways"),
        ("ec2/describe_route_tables", "RouteTables"),
        ("ec2/describe_security_groups", "SecurityGroups"),
        ("ec2/describe_instances", "Reservations"),
        ("elb/describe_load_balancers", "LoadBalancerDescriptions"),
        ("elbv2/describe_load_balancers", "LoadBalancers"),
        ("elbv2/describe_target_groups", "TargetGroups"),
        ("sqs/list_queues", "QueueUrls"),
        ("events/list_rules", "Rules"),
    ];
    let is_live = |item: &&Value| {
        item["State"] != "deleted" && item["Instances"][0]["State"]["Name"] != "terminated"
    };
    let read = |(call, kind)| {
        Ok((
            kind,
            items(&aws(call, json!({}))?[kind])
                .iter()
                .filter(is_live)
                .cloned()
                .collect(),
        ))
    };
    let mut account: Account = lists.into_iter().map(read).collect::<Result<_>>()?;
    // AWS removes a VPC's default group with the VPC, and moto does not.
    account
        .entry("SecurityGroups")
        .or_default()
        .retain(|group| group["GroupName"] != "default");
    for subnet in account.entry("Subnets").or_default() {
        subnet["AvailableIpAddressCount"] = Value::Null;
    }
    Ok(account)
}

/// Returns how many of each kind there are now beyond those before, leaving out zeroes.
pub fn added(before: &Account) -> Result<Value> {
    let counts = account()?
        .into_iter()
        .map(|(kind, found)| (kind, found.len() - before[kind].len()));
    Ok(json!(
        counts
            .filter(|(_, count)| *count > 0)
            .collect::<BTreeMap<_, _>>()
    ))
}

pub fn aws(call: &str, arguments: Value) -> Result<Value> {
    post(4567, &format!("5000/{call}"), &arguments)
}

/// Is [`aws`] for a call that the relay should see.
pub fn aws_through_relay(call: &str, arguments: Value) -> Result<Value> {
    post(4567, &format!("4566/{call}"), &arguments)
}

/// Makes a VPC with a public and a private subnet, and returns the `spec.network` that names them.
pub fn make_users_network(aws: fn(&str, Value) -> Result<Value>) -> Result<Value> {
    let vpc = aws("ec2/create_vpc", json!({"CidrBlock": "10.9.0.0/16"}))?["Vpc"]["VpcId"].take();
    let subnet = |cidr| -> Result<Value> {
        Ok(aws(
            "ec2/create_subnet",
            json!({"VpcId": vpc, "CidrBlock": cidr, "AvailabilityZone": "eu-west-1a"}),
        )?["Subnet"]["SubnetId"]
            .take())
    };
    let public = subnet("10.9.0.0/24")?;
    let private = subnet("10.9.1.0/24")?;
    let gateway =
        aws("ec2/create_internet_gateway", json!({}))?["InternetGateway"]["InternetGatewayId"]
            .take();
    aws(
        "ec2/attach_internet_gateway",
        json!({"InternetGatewayId": gateway, "VpcId": vpc}),
    )?;
    let table =
        aws("ec2/create_route_table", json!({"VpcId": vpc}))?["RouteTable"]["RouteTableId"].take();
    aws(
        "ec2/create_route",
        json!({"RouteTableId": table, "DestinationCidrBlock": "0.0.0.0/0", "GatewayId": gateway}),
    )?;
    aws(
        "ec2/associate_route_table",
        json!({"RouteTableId": table, "SubnetId": public}),
    )?;
    aws(
        "ec2/create_tags",
        json!({"Resources": [public], "Tags": [{"Key": "kubernetes.io/role/elb", "Value": "1"}]}),
    )?;
    Ok(json!({"vpc": {"id": vpc}, "subnets": [{"id": public}, {"id": private}]}))
}

/// Makes the calls of a journal again, which gives the same resources with the same ids.
pub fn replay(journal: &Value) -> Result<()> {
    post(4566, "replay", journal).map(drop)
}

pub fn relay(settings: Value) -> Result<Value> {
    post(4566, "control", &settings)
}

pub fn calls() -> Result<Vec<String>> {
    Ok(serde_json::from_value(relay(json!({}))?["calls"].take())?)
}

pub fn writes() -> Result<usize> {
    Ok(calls()?
        .iter()
        .filter(|call| {
            ![":Describe", ":Get", ":List", ":Assume"]
                .iter()
                .any(|verb| call.contains(verb))
        })
        .count())
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Runs `tombolo-aws` to its end.
pub fn output(args: &str) -> Result<String> {
    tools::output(&mut command(args))
}

/// Returns the `tombolo-aws` that was built with the tests, or `$TOMBOLO_LAB_AWS_BINARY`.
pub fn binary() -> PathBuf {
    let other = std::env::var_os("TOMBOLO_LAB_AWS_BINARY");
    other.map_or(env!("CARGO_BIN_EXE_tombolo-aws").into(), PathBuf::from)
}

fn command(args: &str) -> Command {
    let services = ["ec2", "elasticloadbalancing", "events", "sqs", "sts"]
        .map(|name| format!("{name}=http://127.0.0.1:4566"));
    let mut command = Command::new(binary());
    command.args(args.split_whitespace()).env_clear().env(
        "TOMBOLO_SERVICE_ENDPOINTS",
        format!("eu-west-1:{}", services.join(",")),
    );
    command.envs([
        ("AWS_ACCESS_KEY_ID", "controller"),
        ("AWS_SECRET_ACCESS_KEY", "secret"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    command
}

fn post(port: u16, path: &str, body: &Value) -> Result<Value> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    let body = body.to_string();
    let mut answer = String::new();
    stream.write_all(
        format!(
            "POST /{path} HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .as_bytes(),
    )?;
    stream.read_to_string(&mut answer)?;
    let (head, body) = answer.split_once("\r\n\r\n").context("no answer")?;
    ensure!(head.starts_with("HTTP/1.0 200"), "{path}: {body}");
    Ok(serde_json::from_str(body)?)
}

pub fn bare_crd(group: &str, kind: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    format!(
        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n\
         metadata: {{name: {plural}.{group}, annotations: {{api-approved.kubernetes.io: unapproved}}}}\n\
         spec: {{group: {group}, scope: Namespaced, names: {{kind: {kind}, plural: {plural}}}, versions: [{{name: v1beta2, served: true, \
         storage: true, schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}]}}\n"
    )
}
