//! What was seen in AWS, as plain data. Every map is keyed by the resource's id.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::Ipv4Net;

use crate::plan::Step;

pub type Tags = BTreeMap<String, String>;
pub type ById<T> = BTreeMap<String, T>;

/// The region's VPCs, internet gateways and addresses, what lies in the cluster's VPC, and what has
/// its names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct World {
    pub tags: ById<Tags>,
    pub zones: Vec<String>,
    pub vpcs: ById<Vpc>,
    pub subnets: ById<Subnet>,
    /// Each with the VPC that it is attached to.
    pub internet_gateways: ById<Option<String>>,
    pub addresses: ById<Address>,
    pub nat_gateways: ById<NatGateway>,
    pub route_tables: ById<RouteTable>,
    pub groups: ById<Group>,
    pub bastions: ById<Instance>,
    /// The newest Ubuntu image, looked up only when a bastion needs it.
    pub bastion_image: Option<String>,
    /// The id of a classic load balancer is its name, and that of any other its ARN.
    pub load_balancers: ById<LoadBalancer>,
    pub target_groups: ById<TargetGroup>,
    /// The id of a queue is its URL.
    pub queues: ById<Queue>,
    pub rules: ById<EventRule>,
    /// Read only during deletion, to name what blocks it.
    pub interfaces: ById<Interface>,
    /// The keys of the tags that we have put on each of the user's subnets.
    pub added_tags: ById<BTreeSet<String>>,
    /// The steps whose resources could not be read, each with the error.
    pub unread: BTreeMap<Step, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Vpc,
    Subnet,
    InternetGateway,
    Address,
    NatGateway,
    RouteTable,
    SecurityGroup,
    Instance,
    ClassicLoadBalancer,
    LoadBalancer,
    TargetGroup,
    Listener,
    Queue,
    Rule,
}

/// Where a slow resource is in its life.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum State {
    Pending,
    #[default]
    Ready,
    Failed(String),
    Deleting,
    Gone,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vpc {
    pub cidr: Ipv4Net,
    pub state: State,
    pub dns_support: bool,
    pub dns_hostnames: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Subnet {
    pub cidr: Ipv4Net,
    pub zone: String,
    pub maps_public_addresses: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub ip: String,
    pub is_associated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NatGateway {
    pub subnet: String,
    pub address: String,
    pub state: State,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RouteTable {
    pub is_main: bool,
    /// The id of each associated subnet's association.
    pub subnets: ById<String>,
    /// The target of `0.0.0.0/0`.
    pub default_route: Option<String>,
    pub reaches_internet_gateway: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub name: String,
    pub rules: Rules,
}

/// Ingress rules, each with its description.
pub type Rules = BTreeMap<Rule, String>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    pub protocol: String,
    pub ports: Option<(i32, i32)>,
    /// A range, or the id of a group or a prefix list.
    pub source: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instance {
    pub state: State,
    pub subnet: String,
    pub image: String,
    pub size: String,
    pub key: Option<String>,
    pub private_ip: Option<String>,
    pub public_ip: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LoadBalancer {
    pub name: String,
    pub is_classic: bool,
    pub is_internal: bool,
    pub vpc: String,
    pub dns_name: String,
    pub state: State,
    pub subnets: BTreeSet<String>,
    pub groups: BTreeSet<String>,
    /// By port.
    pub listeners: BTreeMap<i32, Listener>,
    pub is_cross_zone: bool,
    /// These two are for classic load balancers only.
    pub idle_timeout: i32,
    pub health_check: HealthCheck,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listener {
    /// Empty on a classic load balancer.
    pub id: String,
    /// A target group, or on a classic load balancer the instances' port.
    pub target: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HealthCheck {
    pub protocol: String,
    pub port: String,
    pub path: Option<String>,
    pub interval: i32,
    pub timeout: i32,
    pub healthy: i32,
    pub unhealthy: i32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetGroup {
    pub name: String,
    pub port: i32,
    pub health_check: HealthCheck,
    pub attributes: Tags,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queue {
    pub arn: String,
    pub attributes: Tags,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventRule {
    pub name: String,
    /// The ARN of each target.
    pub targets: ById<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Interface {
    pub description: String,
    pub subnet: String,
    pub groups: Vec<String>,
}

impl World {
    pub fn tag(&self, id: &str, key: &str) -> Option<&str> {
        self.tags.get(id)?.get(key).map(String::as_str)
    }

    /// Returns the route table that applies to a subnet: its own, or else the VPC's main one.
    pub fn route_table_of(&self, subnet: &str) -> Option<(&String, &RouteTable)> {
        let own = self
            .route_tables
            .iter()
            .find(|(_, table)| table.subnets.contains_key(subnet));
        own.or_else(|| self.route_tables.iter().find(|(_, table)| table.is_main))
    }

    /// Returns the NAT gateways in a subnet that work or soon will.
    pub fn nat_gateways_in<'a>(
        &'a self,
        subnet: &'a str,
    ) -> impl Iterator<Item = (&'a String, &'a NatGateway)> {
        self.nat_gateways
            .iter()
            .filter(move |(_, gateway)| gateway.subnet == subnet && gateway.state.is_live())
    }

    pub fn internet_gateway_of(&self, vpc: &str) -> Option<&String> {
        self.internet_gateways
            .iter()
            .find(|(_, attached)| attached.as_deref() == Some(vpc))
            .map(|(id, _)| id)
    }

    /// Names what is known to keep a resource from being deleted.
    pub fn blockers(&self, id: &str) -> Vec<String> {
        let is_vpc_wide = id.starts_with("vpc-") || id.starts_with("igw-");
        let interfaces = self.interfaces.iter().filter(|(_, interface)| {
            is_vpc_wide
                || interface.subnet == id
                || interface.groups.iter().any(|group| group == id)
        });
        let groups = self
            .groups
            .iter()
            .filter(|(_, group)| group.rules.keys().any(|rule| rule.source == id));
        let interfaces = interfaces
            .map(|(id, interface)| format!("network interface {id} ({})", interface.description));
        interfaces
            .chain(
                groups.map(|(id, group)| format!("a rule of security group {id} ({})", group.name)),
            )
            .collect()
    }
}

impl State {
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Pending | Self::Ready)
    }
}

impl Rule {
    /// Makes a rule in the form in which AWS reports it, so that the two compare equal.
    pub fn new(protocol: &str, from_port: i32, to_port: i32, source: &str) -> Self {
        let protocol = match protocol {
            "1" => "icmp",
            "6" => "tcp",
            "17" => "udp",
            "58" => "icmpv6",
            other => other,
        };
        let ports =
            matches!(protocol, "tcp" | "udp" | "icmp" | "icmpv6").then_some((from_port, to_port));
        Self {
            protocol: protocol.to_owned(),
            ports,
            source: source.to_owned(),
        }
    }
}

impl LoadBalancer {
    pub fn kind(&self) -> Kind {
        if self.is_classic {
            Kind::ClassicLoadBalancer
        } else {
            Kind::LoadBalancer
        }
    }
}

impl Kind {
    /// Returns the kind as it stands in the reasons of events, and as it stands in a sentence.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Vpc => ("VPC", "VPC"),
            Self::Subnet => ("Subnet", "subnet"),
            Self::InternetGateway => ("InternetGateway", "internet gateway"),
            Self::Address => ("EIP", "elastic IP"),
            Self::NatGateway => ("NATGateway", "NAT gateway"),
            Self::RouteTable => ("RouteTable", "route table"),
            Self::SecurityGroup => ("SecurityGroup", "security group"),
            Self::Instance => ("Bastion", "bastion"),
            Self::ClassicLoadBalancer | Self::LoadBalancer => ("LoadBalancer", "load balancer"),
            Self::TargetGroup => ("TargetGroup", "target group"),
            Self::Listener => ("Listener", "listener"),
            Self::Queue => ("Queue", "queue"),
            Self::Rule => ("Rule", "event rule"),
        }
    }
}
