//! The spec of an AWSCluster: the fields that are implemented, CAPA's defaults, and what is
//! refused. The CRD is derived from these types, and their doc comments are its descriptions.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::{IpNet, Ipv4Net};
use kube::CustomResource;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tombolo_api::aws::Partition;
use tombolo_api::schema::keep_unknown_fields;

use crate::crds::Status;
use crate::world::Tags;

/// What the user asks for.
// Fields that start with an underscore are for CAPA's machine controller.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, CustomResource)]
#[expect(clippy::duplicated_attributes, reason = "columns may share a type")]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta2",
    kind = "AWSCluster",
    root = "AwsCluster",
    doc = "The AWS network that a cluster stands on.",
    shortname = "awsc",
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta1", "v1beta2"),
    namespaced,
    status = "Status",
    printcolumn(name = "Ready", type_ = "boolean", json_path = ".status.ready"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].reason"#
    ),
    printcolumn(name = "VPC", type_ = "string", json_path = ".spec.network.vpc.id"),
    printcolumn(
        name = "Endpoint",
        type_ = "string",
        json_path = ".spec.controlPlaneEndpoint.host"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = keep_unknown_fields)]
pub struct Spec {
    #[schemars(transform = set_once)]
    pub region: String,
    pub partition: String,
    pub ssh_key_name: Option<String>,
    pub additional_tags: Tags,
    pub bastion: Bastion,
    pub control_plane_endpoint: Endpoint,
    #[serde(rename = "controlPlaneLoadBalancer")]
    pub load_balancer: LoadBalancer,
    pub identity_ref: IdentityRef,
    pub network: Network,
    #[serde(rename = "imageLookupFormat")]
    #[schemars(skip)]
    _image_lookup_format: String,
    #[serde(rename = "imageLookupOrg")]
    #[schemars(skip)]
    _image_lookup_org: String,
    #[serde(rename = "imageLookupBaseOS")]
    #[schemars(skip)]
    _image_lookup_base_os: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = keep_unknown_fields)]
pub struct Bastion {
    pub enabled: bool,
    pub ami: String,
    pub instance_type: String,
    pub disable_ingress_rules: bool,
    #[serde(rename = "allowedCIDRBlocks")]
    #[schemars(with = "Vec<String>")]
    pub allowed_cidr_blocks: Vec<IpNet>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = keep_unknown_fields)]
pub struct Endpoint {
    #[schemars(transform = set_once)]
    pub host: String,
    #[serde(rename = "port")]
    _port: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(transform = keep_unknown_fields)]
pub struct IdentityRef {
    pub kind: IdentityKind,
    pub name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum IdentityKind {
    #[default]
    #[serde(rename = "AWSClusterControllerIdentity")]
    Controller,
    #[serde(rename = "AWSClusterStaticIdentity")]
    Static,
    #[serde(rename = "AWSClusterRoleIdentity")]
    Role,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = keep_unknown_fields)]
pub struct LoadBalancer {
    #[schemars(transform = set_once)]
    pub name: String,
    #[serde(rename = "loadBalancerType")]
    // CAPA has more types, and the controller says that it lacks them.
    #[schemars(with = "String")]
    pub kind: LoadBalancerKind,
    pub scheme: Scheme,
    pub cross_zone_load_balancing: bool,
    pub subnets: BTreeSet<String>,
    pub additional_security_groups: Vec<String>,
    pub health_check_protocol: Option<String>,
    pub health_check: Option<HealthCheck>,
    pub ingress_rules: Vec<IngressRule>,
    pub additional_listeners: Vec<Listener>,
    #[serde(rename = "preserveClientIP")]
    pub preserve_client_ip: bool,
    pub dns_resolution_check: DnsResolutionCheck,
    #[serde(rename = "disableHostsRewrite")]
    #[schemars(skip)]
    _disable_hosts_rewrite: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum DnsResolutionCheck {
    #[default]
    Enabled,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LoadBalancerKind {
    #[default]
    Classic,
    Nlb,
    Disabled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scheme {
    #[default]
    InternetFacing,
    Internal,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = keep_unknown_fields)]
pub struct HealthCheck {
    #[schemars(skip)]
    pub protocol: Option<String>,
    #[schemars(skip)]
    pub port: Option<String>,
    #[schemars(skip)]
    pub path: Option<String>,
    pub interval_seconds: Option<i32>,
    pub timeout_seconds: Option<i32>,
    pub threshold_count: Option<i32>,
    pub unhealthy_threshold_count: Option<i32>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = keep_unknown_fields)]
pub struct Listener {
    #[schemars(default)]
    pub port: u16,
    pub health_check: Option<HealthCheck>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = keep_unknown_fields)]
pub struct Network {
    pub vpc: Vpc,
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["id"]))]
    pub subnets: Vec<Subnet>,
    pub cni: Option<Cni>,
    #[schemars(with = "BTreeMap<String, String>")]
    pub security_group_overrides: BTreeMap<Role, String>,
    pub additional_control_plane_ingress_rules: Vec<IngressRule>,
    pub additional_node_ingress_rules: Vec<IngressRule>,
    #[schemars(with = "Vec<String>")]
    pub node_port_ingress_rule_cidr_blocks: Vec<IpNet>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = keep_unknown_fields)]
pub struct Vpc {
    #[schemars(transform = set_once)]
    pub id: String,
    #[schemars(with = "Option<String>")]
    pub cidr_block: Option<Ipv4Net>,
    pub tags: Tags,
    pub availability_zone_usage_limit: Option<usize>,
    pub availability_zone_selection: ZoneSelection,
    pub subnet_schema: SubnetSchema,
    #[serde(rename = "internetGatewayId")]
    _internet_gateway_id: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum ZoneSelection {
    #[default]
    Ordered,
    Random,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum SubnetSchema {
    #[default]
    PreferPrivate,
    PreferPublic,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = keep_unknown_fields, extend("required" = ["id"]))]
pub struct Subnet {
    pub id: String,
    #[serde(rename = "resourceID")]
    pub resource_id: String,
    #[schemars(with = "Option<String>")]
    pub cidr_block: Option<Ipv4Net>,
    pub availability_zone: String,
    pub is_public: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route_table_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nat_gateway_id: Option<String>,
    #[serde(skip_serializing_if = "Tags::is_empty")]
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = keep_unknown_fields)]
pub struct Cni {
    pub cni_ingress_rules: Vec<IngressRule>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = keep_unknown_fields)]
pub struct IngressRule {
    pub description: String,
    pub protocol: String,
    pub from_port: i32,
    pub to_port: i32,
    #[schemars(with = "Vec<String>")]
    pub cidr_blocks: Vec<IpNet>,
    #[schemars(with = "Vec<String>")]
    pub ipv6_cidr_blocks: Vec<IpNet>,
    pub source_security_group_ids: Vec<String>,
    #[schemars(with = "Vec<String>")]
    pub source_security_group_roles: Vec<Role>,
    #[serde(rename = "natGatewaysIPsSource")]
    pub from_nat_gateways: bool,
}

/// What a security group is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Bastion,
    ApiserverLb,
    Lb,
    Controlplane,
    Node,
}

/// A field that cannot be used, and what to do about it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("spec.{field}: {problem}")]
pub struct SpecError {
    pub field: String,
    problem: String,
}

/// Fields that are implemented for one value only, which is what CAPA writes when the user says
/// nothing.
const ONLY_VALUES: [(&str, &str); 3] = [
    ("zoneType", "availability-zone"),
    ("targetGroupIPType", "ipv4"),
    ("protocol", "TCP"),
];

impl Spec {
    /// Decodes and checks a `v1beta2` spec.
    pub fn parse(spec: &Value) -> Result<Self, SpecError> {
        let (spec, unknown) = Self::decode(spec)?;
        if let Some(field) = unknown.first() {
            require(
                false,
                field,
                "tombolo does not implement this field; remove it",
            )?;
        }
        spec.check_region()?;
        spec.check()?;
        spec.check_network()?;
        spec.check_load_balancer()?;
        Ok(spec)
    }

    /// What is deleted is found by its tags, so nothing that is merely refused stands in the way.
    pub fn parse_for_deletion(spec: &Value) -> Result<Self, SpecError> {
        let (spec, _) = Self::decode(spec)?;
        spec.check_region()?;
        Ok(spec)
    }

    /// Also returns the fields that ask for something that is not implemented.
    fn decode(spec: &Value) -> Result<(Self, Vec<String>), SpecError> {
        let mut value = if spec.is_null() {
            Value::Object(Default::default())
        } else {
            spec.clone()
        };
        drop_unset(&mut value);
        let mut unknown = Vec::new();
        let mut note = |path: serde_ignored::Path| unknown.push(segments(&path));
        let mut spec: Self =
            serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&value, &mut note))
                .map_err(|error| SpecError {
                field: error.path().to_string(),
                problem: error.inner().to_string(),
            })?;
        let mut refused = Vec::new();
        for path in unknown {
            let given = value
                .pointer(&format!("/{}", path.join("/")))
                .unwrap_or(&Value::Null);
            let is_default = ONLY_VALUES
                .iter()
                .any(|(key, only)| path.last().is_some_and(|last| last == key) && given == only);
            let is_off =
                given == false || given == "" || given.as_array().is_some_and(Vec::is_empty);
            let index = |part: &String| {
                if part.parse::<usize>().is_ok() {
                    format!("[{part}]")
                } else {
                    format!(".{part}")
                }
            };
            let field: String = path.iter().map(index).collect();
            if !is_default && !is_off {
                refused.push(field.trim_start_matches('.').to_owned());
            }
        }
        if spec.identity_ref.name.is_empty() {
            spec.identity_ref.name = "default".to_owned();
        }
        Ok((spec, refused))
    }

    fn check_region(&self) -> Result<(), SpecError> {
        let is_label = !self.region.is_empty()
            && self
                .region
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        require(is_label, "region", "name a region, such as eu-west-1")
    }

    fn check(&self) -> Result<(), SpecError> {
        let partition = Partition::of(&self.region).name;
        let matches = self.partition.is_empty() || self.partition == partition;
        require(
            matches,
            "partition",
            &format!("{} is in the partition {partition}", self.region),
        )?;
        for (key, value) in &self.additional_tags {
            let field = format!("additionalTags.{key}");
            require(
                !key.starts_with("aws:") && !key.starts_with("tombolo.dev/"),
                &field,
                "this prefix is reserved",
            )?;
            let fits = (1..=128).contains(&key.chars().count()) && value.chars().count() <= 256;
            require(
                fits,
                &field,
                "a key has 1 to 128 characters, and a value at most 256",
            )?;
        }
        let is_clear =
            !self.bastion.disable_ingress_rules || self.bastion.allowed_cidr_blocks.is_empty();
        require(
            is_clear,
            "bastion.allowedCIDRBlocks",
            "remove it, or else disableIngressRules",
        )
    }

    fn check_network(&self) -> Result<(), SpecError> {
        let Network { vpc, subnets, .. } = &self.network;
        let has_size =
            |cidr: Option<Ipv4Net>| cidr.is_none_or(|cidr| (16..=28).contains(&cidr.prefix_len()));
        require(
            has_size(vpc.cidr_block),
            "network.vpc.cidrBlock",
            "AWS allows /16 to /28",
        )?;
        require(
            vpc.availability_zone_usage_limit != Some(0),
            "network.vpc.availabilityZoneUsageLimit",
            "use 1 or more",
        )?;
        require(
            subnets.len() <= 200,
            "network.subnets",
            "a VPC holds at most 200",
        )?;
        for (at, subnet) in subnets.iter().enumerate() {
            let field = |name| format!("network.subnets[{at}].{name}");
            let is_new = subnets[..at].iter().all(|other| other.id != subnet.id);
            require(
                !subnet.id.is_empty() && is_new,
                &field("id"),
                "give each subnet its own name, or its id in AWS",
            )?;
            require(
                has_size(subnet.cidr_block),
                &field("cidrBlock"),
                "AWS allows /16 to /28",
            )?;
            let mut pairs = subnets[..at]
                .iter()
                .filter_map(|other| other.cidr_block.zip(subnet.cidr_block));
            let overlaps = pairs.any(|(one, other)| one.contains(&other) || other.contains(&one));
            require(
                !overlaps,
                &field("cidrBlock"),
                "it overlaps an earlier subnet",
            )?;
        }
        let may_override = self.network.security_group_overrides.is_empty() || !vpc.id.is_empty();
        require(
            may_override,
            "network.securityGroupOverrides",
            "this needs a VPC of your own in network.vpc.id",
        )?;
        let cni = self
            .network
            .cni
            .as_ref()
            .map_or(&[][..], |cni| &cni.cni_ingress_rules);
        self.check_rules("network.cni.cniIngressRules", cni)?;
        self.check_rules(
            "network.additionalNodeIngressRules",
            &self.network.additional_node_ingress_rules,
        )?;
        self.check_rules(
            "network.additionalControlPlaneIngressRules",
            &self.network.additional_control_plane_ingress_rules,
        )
    }

    fn check_rules(&self, field: &str, rules: &[IngressRule]) -> Result<(), SpecError> {
        for (at, rule) in rules.iter().enumerate() {
            let field = |name| format!("{field}[{at}].{name}");
            let is_known = matches!(&*rule.protocol, "tcp" | "udp" | "icmp" | "-1")
                || rule.protocol.parse::<u8>().is_ok();
            require(
                is_known,
                &field("protocol"),
                "use tcp, udp, icmp, -1 or a protocol number",
            )?;
            let is_range =
                0 <= rule.from_port && rule.from_port <= rule.to_port && rule.to_port <= 65535;
            require(
                is_range || !matches!(&*rule.protocol, "tcp" | "udp"),
                &field("toPort"),
                "use fromPort to 65535",
            )?;
            let exists =
                self.bastion.enabled || !rule.source_security_group_roles.contains(&Role::Bastion);
            require(
                exists,
                &field("sourceSecurityGroupRoles"),
                "the bastion is not enabled",
            )?;
        }
        Ok(())
    }

    fn check_load_balancer(&self) -> Result<(), SpecError> {
        let balancer = &self.load_balancer;
        let field = |name| format!("controlPlaneLoadBalancer.{name}");
        let is_name = balancer.name.len() <= 32
            && balancer
                .name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        require(
            is_name,
            &field("name"),
            "use at most 32 letters, digits and dashes",
        )?;
        let is_network = balancer.kind == LoadBalancerKind::Nlb;
        for (name, is_set) in [
            (
                "additionalListeners",
                !balancer.additional_listeners.is_empty(),
            ),
            ("healthCheck", balancer.health_check.is_some()),
            ("preserveClientIP", balancer.preserve_client_ip),
        ] {
            require(
                is_network || !is_set,
                &field(name),
                "this needs loadBalancerType: nlb",
            )?;
        }
        let protocol = balancer.health_check_protocol.as_deref().unwrap_or("TCP");
        let is_known =
            matches!(protocol, "TCP" | "HTTP" | "HTTPS") || (protocol == "SSL" && !is_network);
        require(
            is_known,
            &field("healthCheckProtocol"),
            "use TCP, HTTP or HTTPS, or SSL with a classic load balancer",
        )?;
        let ports: BTreeSet<u16> = balancer
            .additional_listeners
            .iter()
            .map(|listener| listener.port)
            .collect();
        require(
            ports.len() == balancer.additional_listeners.len(),
            &field("additionalListeners"),
            "a port is listed twice",
        )?;
        self.check_rules(&field("ingressRules"), &balancer.ingress_rules)
    }
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bastion => "bastion",
            Self::ApiserverLb => "apiserver-lb",
            Self::Lb => "lb",
            Self::Controlplane => "controlplane",
            Self::Node => "node",
        }
    }
}

impl IdentityKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Controller => "AWSClusterControllerIdentity",
            Self::Static => "AWSClusterStaticIdentity",
            Self::Role => "AWSClusterRoleIdentity",
        }
    }
}

/// A transform for text that cannot change once it is set.
fn set_once(schema: &mut Schema) {
    let rule = json!({
        "rule": "oldSelf == '' || self == oldSelf",
        "message": "cannot change once it is set",
    });
    schema.insert("x-kubernetes-validations".into(), json!([rule]));
    // The API server refuses a rule whose cost it cannot bound.
    schema.insert("maxLength".into(), 512.into());
}

fn require(holds: bool, field: &str, problem: &str) -> Result<(), SpecError> {
    if holds {
        Ok(())
    } else {
        Err(SpecError {
            field: field.to_owned(),
            problem: problem.to_owned(),
        })
    }
}

/// Removes nulls, as the API server does, and the empty strings that Go programs write for an unset
/// range.
fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, value| !(value.is_null() || key == "cidrBlock" && value == ""));
            for field in fields.values_mut() {
                drop_unset(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_unset(item);
            }
        }
        _ => {}
    }
}

fn segments(path: &serde_ignored::Path) -> Vec<String> {
    use serde_ignored::Path::*;
    match path {
        Root => Vec::new(),
        Seq { parent, index } => [segments(parent), vec![index.to_string()]].concat(),
        Map { parent, key } => [segments(parent), vec![key.clone()]].concat(),
        Some { parent } | NewtypeStruct { parent } | NewtypeVariant { parent } => segments(parent),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(mut spec: Value) -> Option<String> {
        spec["region"] = "eu-west-1".into();
        Spec::parse(&spec).err().map(|refusal| refusal.field)
    }

    #[test]
    fn what_is_not_implemented_is_refused_by_name() {
        for (spec, field) in [
            (json!({"s3Bucket": {"name": "b"}}), "s3Bucket"),
            (
                json!({"network": {"vpc": {"ipv6": {}}}}),
                "network.vpc.ipv6",
            ),
            (
                json!({"network": {"subnets": [{"id": "a", "zoneType": "local-zone"}]}}),
                "network.subnets[0].zoneType",
            ),
            (
                json!({"controlPlaneLoadBalancer": {"loadBalancerType": "alb"}}),
                "controlPlaneLoadBalancer.loadBalancerType",
            ),
            (
                json!({"controlPlaneLoadBalancer": {"healthCheck": {}}}),
                "controlPlaneLoadBalancer.healthCheck",
            ),
            (
                json!({"network": {"vpc": {"cidrBlock": "10.0.0.0/8"}}}),
                "network.vpc.cidrBlock",
            ),
            (
                json!({"additionalTags": {"tombolo.dev/cluster": "other/c"}}),
                "additionalTags.tombolo.dev/cluster",
            ),
            (json!({"partition": "aws-cn"}), "partition"),
        ] {
            assert_eq!(refused(spec).as_deref(), Some(field));
        }
    }

    #[test]
    fn what_capa_writes_by_itself_is_accepted() {
        let subnet =
            json!({"id": "a", "isIpv6": false, "zoneType": "availability-zone", "cidrBlock": ""});
        let spec = json!({"partition": "aws", "bastion": null, "network": {"subnets": [subnet]}, "imageLookupOrg": "1"});
        assert_eq!(refused(spec), None);
    }
}
