//! One change to AWS, and its effect on a [`World`].
//!
//! The controller records each effect instead of reading it back, because AWS's reads lag behind
//! its writes. `plan` records effects without making the changes.

use std::collections::BTreeSet;
use std::fmt;

use ipnet::Ipv4Net;

use crate::world::*;

/// One mutating call.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Create(New, Tags),
    Edit(Kind, String, Edit),
    Delete(Kind, String),
}

/// A resource to create.
#[derive(Clone, Debug, PartialEq)]
pub enum New {
    Vpc(Ipv4Net),
    Subnet {
        vpc: String,
        cidr: Ipv4Net,
        zone: String,
    },
    InternetGateway,
    Address,
    /// `replaces` says what became of the gateway before it, if that failed.
    NatGateway {
        subnet: String,
        address: String,
        token: String,
        replaces: Option<String>,
    },
    RouteTable {
        vpc: String,
        token: String,
    },
    Group {
        vpc: String,
        name: String,
        description: String,
    },
    Bastion {
        instance: Instance,
        group: String,
        token: String,
    },
    LoadBalancer(LoadBalancer),
    TargetGroup {
        vpc: String,
        group: TargetGroup,
    },
    Listener {
        load_balancer: String,
        port: i32,
        target: String,
    },
    Queue {
        name: String,
        attributes: Tags,
    },
    Rule {
        name: String,
        pattern: String,
    },
}

/// A change to a resource that exists.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Tag(Tags),
    /// Tags a subnet of the user's. The keys must be stored first, so that deletion can take them
    /// off again.
    Share(Tags),
    Untag(BTreeSet<String>),
    EnableDnsSupport,
    EnableDnsHostnames,
    MapPublicAddresses,
    Attach(String),
    Detach(String),
    Associate(String),
    Disassociate(String),
    AddRoute(String),
    ReplaceRoute(String),
    Authorize(Rules),
    Revoke(Rules),
    SetGroups(BTreeSet<String>),
    /// Gives a network load balancer exactly these subnets.
    SetSubnets(BTreeSet<String>),
    AttachSubnets(BTreeSet<String>),
    DetachSubnets(BTreeSet<String>),
    AddListener(i32),
    RemoveListener(i32),
    SetBalancing {
        is_cross_zone: bool,
        idle_timeout: i32,
    },
    SetHealthCheck(HealthCheck),
    SetAttributes(Tags),
    PutTarget {
        rule: String,
        id: String,
        arn: String,
    },
    RemoveTargets {
        rule: String,
        ids: Vec<String>,
    },
}

/// What AWS answered to a change.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// The id of a new resource or association.
    pub id: String,
    /// The IP address, DNS name or ARN of a new resource.
    pub address: String,
    pub state: State,
}

impl Change {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Edit(kind, ..) | Self::Delete(kind, _) => *kind,
            Self::Create(new, _) => match new {
                New::Vpc(_) => Kind::Vpc,
                New::Subnet { .. } => Kind::Subnet,
                New::InternetGateway => Kind::InternetGateway,
                New::Address => Kind::Address,
                New::NatGateway { .. } => Kind::NatGateway,
                New::RouteTable { .. } => Kind::RouteTable,
                New::Group { .. } => Kind::SecurityGroup,
                New::Bastion { .. } => Kind::Instance,
                New::LoadBalancer(balancer) => balancer.kind(),
                New::TargetGroup { .. } => Kind::TargetGroup,
                New::Listener { .. } => Kind::Listener,
                New::Queue { .. } => Kind::Queue,
                New::Rule { .. } => Kind::Rule,
            },
        }
    }

    /// Returns what follows `Successful` or `Failed` in the reason of an event.
    pub fn reason(&self) -> String {
        let verb = match self {
            Self::Create(..) => "Create",
            Self::Edit(_, _, Edit::Tag(_) | Edit::Share(_)) => "Tag",
            Self::Edit(..) => "Modify",
            Self::Delete(..) => "Delete",
        };
        format!("{verb}{}", self.kind().names().0)
    }

    /// Tells whether the change takes something away, so that its absence means success.
    pub fn is_removal(&self) -> bool {
        use Edit::*;
        matches!(
            self,
            Self::Delete(..)
                | Self::Edit(
                    _,
                    _,
                    Untag(_) | Detach(_) | Disassociate(_) | RemoveTargets { .. }
                )
        )
    }
}

impl World {
    /// Takes in the effect of a change that succeeded.
    pub fn record(&mut self, change: &Change, reply: Reply) {
        match change.clone() {
            Change::Create(new, tags) => {
                self.tags.insert(reply.id.clone(), tags);
                self.create(new, reply);
            }
            Change::Edit(_, id, edit) => _ = self.edit(&id, edit, reply),
            Change::Delete(kind, id) => _ = self.delete(kind, &id, reply.state),
        }
    }

    fn create(&mut self, new: New, Reply { id, address, state }: Reply) {
        match new {
            New::Vpc(cidr) => {
                _ = self.vpcs.insert(
                    id,
                    Vpc {
                        cidr,
                        state,
                        dns_support: true,
                        dns_hostnames: false,
                    },
                )
            }
            New::Subnet { cidr, zone, .. } => {
                _ = self.subnets.insert(
                    id,
                    Subnet {
                        cidr,
                        zone,
                        maps_public_addresses: false,
                    },
                )
            }
            New::InternetGateway => _ = self.internet_gateways.insert(id, None),
            New::Address => {
                _ = self.addresses.insert(
                    id,
                    Address {
                        ip: address,
                        is_associated: false,
                    },
                )
            }
            New::NatGateway {
                subnet, address, ..
            } => {
                _ = self.nat_gateways.insert(
                    id,
                    NatGateway {
                        subnet,
                        address,
                        state,
                    },
                )
            }
            New::RouteTable { .. } => _ = self.route_tables.entry(id).or_default(),
            New::Group { name, .. } => {
                _ = self.groups.insert(
                    id,
                    Group {
                        name,
                        rules: Rules::new(),
                    },
                )
            }
            New::Bastion { instance, .. } => {
                _ = self.bastions.insert(id, Instance { state, ..instance })
            }
            New::LoadBalancer(new) => {
                _ = self.load_balancers.insert(
                    id,
                    LoadBalancer {
                        dns_name: address,
                        state,
                        ..new
                    },
                )
            }
            New::TargetGroup { group, .. } => _ = self.target_groups.insert(id, group),
            New::Listener {
                load_balancer,
                port,
                target,
            } => {
                self.load_balancers
                    .entry(load_balancer)
                    .or_default()
                    .listeners
                    .insert(port, Listener { id, target });
            }
            New::Queue { attributes, .. } => {
                _ = self.queues.insert(
                    id,
                    Queue {
                        arn: address,
                        attributes,
                    },
                )
            }
            New::Rule { name, .. } => {
                _ = self.rules.insert(
                    id,
                    EventRule {
                        name,
                        targets: ById::new(),
                    },
                )
            }
        }
    }

    fn edit(&mut self, id: &str, edit: Edit, reply: Reply) -> Option<()> {
        let balancer = self.load_balancers.get_mut(id);
        match edit {
            Edit::Tag(tags) => self.tags.entry(id.to_owned()).or_default().extend(tags),
            Edit::Share(tags) => {
                self.added_tags
                    .entry(id.to_owned())
                    .or_default()
                    .extend(tags.keys().cloned());
                self.tags.entry(id.to_owned()).or_default().extend(tags);
            }
            Edit::Untag(keys) => self.tags.get_mut(id)?.retain(|key, _| !keys.contains(key)),
            Edit::EnableDnsSupport => self.vpcs.get_mut(id)?.dns_support = true,
            Edit::EnableDnsHostnames => self.vpcs.get_mut(id)?.dns_hostnames = true,
            Edit::MapPublicAddresses => self.subnets.get_mut(id)?.maps_public_addresses = true,
            Edit::Attach(vpc) => *self.internet_gateways.get_mut(id)? = Some(vpc),
            Edit::Detach(_) => *self.internet_gateways.get_mut(id)? = None,
            Edit::Associate(subnet) => {
                _ = self
                    .route_tables
                    .get_mut(id)?
                    .subnets
                    .insert(subnet, reply.id)
            }
            Edit::Disassociate(link) => self
                .route_tables
                .get_mut(id)?
                .subnets
                .retain(|_, other| *other != link),
            Edit::AddRoute(target) | Edit::ReplaceRoute(target) => {
                let table = self.route_tables.get_mut(id)?;
                table.reaches_internet_gateway = target.starts_with("igw-");
                table.default_route = Some(target);
            }
            Edit::Authorize(rules) => self.groups.get_mut(id)?.rules.extend(rules),
            Edit::Revoke(rules) => self
                .groups
                .get_mut(id)?
                .rules
                .retain(|rule, _| !rules.contains_key(rule)),
            Edit::SetGroups(groups) => balancer?.groups = groups,
            Edit::SetSubnets(subnets) => balancer?.subnets = subnets,
            Edit::AttachSubnets(subnets) => balancer?.subnets.extend(subnets),
            Edit::DetachSubnets(subnets) => {
                balancer?.subnets.retain(|subnet| !subnets.contains(subnet))
            }
            Edit::AddListener(port) => _ = balancer?.listeners.insert(port, Listener::classic()),
            Edit::RemoveListener(port) => _ = balancer?.listeners.remove(&port),
            Edit::SetBalancing {
                is_cross_zone,
                idle_timeout,
            } => {
                let balancer = balancer?;
                (balancer.is_cross_zone, balancer.idle_timeout) = (is_cross_zone, idle_timeout);
            }
            Edit::SetHealthCheck(check) => match balancer {
                Some(balancer) => balancer.health_check = check,
                None => self.target_groups.get_mut(id)?.health_check = check,
            },
            Edit::SetAttributes(attributes) => match self.queues.get_mut(id) {
                Some(queue) => queue.attributes.extend(attributes),
                None => self
                    .target_groups
                    .get_mut(id)?
                    .attributes
                    .extend(attributes),
            },
            Edit::PutTarget {
                id: target, arn, ..
            } => _ = self.rules.get_mut(id)?.targets.insert(target, arn),
            Edit::RemoveTargets { .. } => self.rules.get_mut(id)?.targets.clear(),
        }
        Some(())
    }

    fn delete(&mut self, kind: Kind, id: &str, state: State) -> Option<()> {
        let state = if state == State::Deleting {
            state
        } else {
            State::Gone
        };
        match kind {
            Kind::Vpc => _ = self.vpcs.remove(id),
            Kind::Subnet => _ = self.subnets.remove(id),
            Kind::InternetGateway => _ = self.internet_gateways.remove(id),
            Kind::Address => _ = self.addresses.remove(id),
            Kind::NatGateway => self.nat_gateways.get_mut(id)?.state = state,
            Kind::RouteTable => _ = self.route_tables.remove(id),
            Kind::SecurityGroup => _ = self.groups.remove(id),
            Kind::Instance => self.bastions.get_mut(id)?.state = state,
            Kind::ClassicLoadBalancer | Kind::LoadBalancer => _ = self.load_balancers.remove(id),
            Kind::TargetGroup => _ = self.target_groups.remove(id),
            Kind::Listener => {
                for balancer in self.load_balancers.values_mut() {
                    balancer.listeners.retain(|_, listener| listener.id != id);
                }
            }
            Kind::Queue => _ = self.queues.remove(id),
            Kind::Rule => _ = self.rules.remove(id),
        }
        Some(())
    }
}

impl Listener {
    /// Returns the listener of a classic load balancer that leads to the Kubernetes API.
    pub fn classic() -> Self {
        Self {
            id: String::new(),
            target: crate::cluster::API_PORT.to_string(),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = self.kind().names().1;
        match self {
            Self::Delete(_, id) => write!(f, "delete {noun} {id}"),
            Self::Edit(_, id, edit) => write!(f, "change {noun} {id}: {edit}"),
            Self::Create(new, tags) => {
                write!(
                    f,
                    "create {noun} {}",
                    tags.get("Name").map_or("", String::as_str)
                )?;
                match new {
                    New::Vpc(cidr) => write!(f, ", {cidr}"),
                    New::Subnet { cidr, zone, .. } => write!(f, ", {cidr} in {zone}"),
                    New::NatGateway { subnet, .. } => write!(f, " in {subnet}"),
                    New::Bastion { instance, .. } => {
                        write!(f, ", {} from {}", instance.size, instance.image)
                    }
                    New::LoadBalancer(balancer) => write!(f, " in {}", list(&balancer.subnets)),
                    New::Listener { port, .. } => write!(f, " on port {port}"),
                    _ => Ok(()),
                }
            }
        }
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(tags) | Self::Share(tags) => {
                write!(
                    f,
                    "tag {}",
                    list(tags.iter().map(|(key, value)| format!("{key}={value}")))
                )
            }
            Self::Untag(keys) => write!(f, "remove the tags {}", list(keys)),
            Self::EnableDnsSupport => write!(f, "enable DNS support"),
            Self::EnableDnsHostnames => write!(f, "enable DNS hostnames"),
            Self::MapPublicAddresses => write!(f, "map public addresses at launch"),
            Self::Attach(vpc) => write!(f, "attach to {vpc}"),
            Self::Detach(vpc) => write!(f, "detach from {vpc}"),
            Self::Associate(subnet) => write!(f, "associate with {subnet}"),
            Self::Disassociate(link) => write!(f, "remove the association {link}"),
            Self::AddRoute(target) | Self::ReplaceRoute(target) => {
                write!(f, "route 0.0.0.0/0 to {target}")
            }
            Self::Authorize(rules) => write!(f, "allow {}", list(rules.keys())),
            Self::Revoke(rules) => write!(f, "revoke {}", list(rules.keys())),
            Self::SetGroups(groups) => write!(f, "use the security groups {}", list(groups)),
            Self::SetSubnets(subnets) => write!(f, "use the subnets {}", list(subnets)),
            Self::AttachSubnets(subnets) => write!(f, "attach to {}", list(subnets)),
            Self::DetachSubnets(subnets) => write!(f, "detach from {}", list(subnets)),
            Self::AddListener(port) => write!(f, "listen on port {port}"),
            Self::RemoveListener(port) => write!(f, "stop listening on port {port}"),
            Self::SetBalancing { is_cross_zone, .. } => {
                write!(
                    f,
                    "set attributes, with cross-zone balancing {is_cross_zone}"
                )
            }
            Self::SetHealthCheck(check) => write!(
                f,
                "check health by {} every {} s",
                check.protocol, check.interval
            ),
            Self::SetAttributes(attributes) => write!(f, "set {}", list(attributes.keys())),
            Self::PutTarget { id, .. } => write!(f, "send to {id}"),
            Self::RemoveTargets { ids, .. } => write!(f, "stop sending to {}", list(ids)),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ports {
            Some((from, to)) if from == to => write!(f, "{} {from}", self.protocol)?,
            Some((from, to)) => write!(f, "{} {from}-{to}", self.protocol)?,
            None => write!(f, "protocol {}", self.protocol)?,
        }
        write!(f, " from {}", self.source)
    }
}

/// Joins items with commas.
pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}
