//! Reads EC2.
//!
//! Lists are narrowed by VPC and never by ownership, so that a resource that has lost such a tag is
//! still seen.

use aws_sdk_ec2::types::{self as ec2, Filter, VpcAttributeName};
use tombolo_api::aws::Partition;

use super::{Cloud, Result, all, text};
use crate::cluster::{Cluster, MARK, ROLE_TAG};
use crate::world::*;

/// The largest page that every list allows.
const PAGE: i32 = 100;

impl Cloud {
    /// Reads what belongs to no VPC.
    pub(super) async fn read_region(&self, cluster: &Cluster, world: &mut World) -> Result {
        for vpc in all!(self.ec2.describe_vpcs().max_results(PAGE))? {
            let id = note(world, vpc.vpc_id(), vpc.tags());
            let state = state(vpc.state().map(|state| state.as_str()), None);
            world.vpcs.insert(
                id,
                Vpc {
                    cidr: text(vpc.cidr_block()).parse().unwrap_or_default(),
                    state,
                    ..Vpc::default()
                },
            );
        }
        for gateway in all!(self.ec2.describe_internet_gateways().max_results(PAGE))? {
            let id = note(world, gateway.internet_gateway_id(), gateway.tags());
            world.internet_gateways.insert(
                id,
                gateway
                    .attachments()
                    .first()
                    .map(|link| text(link.vpc_id())),
            );
        }
        for address in self.ec2.describe_addresses().send().await?.addresses() {
            let id = note(world, address.allocation_id(), address.tags());
            let is_associated = address.association_id().is_some_and(|id| !id.is_empty());
            world.addresses.insert(
                id,
                Address {
                    ip: text(address.public_ip()),
                    is_associated,
                },
            );
        }
        if cluster.spec.network.subnets.is_empty() && !cluster.is_deleting {
            let request = self
                .ec2
                .describe_availability_zones()
                .filters(filter("state", "available"));
            let zones = request
                .filters(filter("zone-type", "availability-zone"))
                .send()
                .await?;
            world.zones = zones
                .availability_zones()
                .iter()
                .map(|zone| text(zone.zone_name()))
                .collect();
        }
        Ok(())
    }

    pub(super) async fn read_vpc(&self, cluster: &Cluster, vpc: &str, world: &mut World) -> Result {
        let in_vpc = || filter("vpc-id", vpc);
        if !cluster.is_deleting
            && (world.tag(vpc, MARK).is_some() || world.tag(vpc, &cluster.owner_tag()).is_some())
        {
            let attribute = |name| {
                self.ec2
                    .describe_vpc_attribute()
                    .vpc_id(vpc)
                    .attribute(name)
                    .send()
            };
            let is_on = |value: Option<ec2::AttributeBooleanValue>| {
                value.and_then(|value| value.value) == Some(true)
            };
            let found = world.vpcs.entry(vpc.to_owned()).or_default();
            found.dns_support = is_on(
                attribute(VpcAttributeName::EnableDnsSupport)
                    .await?
                    .enable_dns_support,
            );
            found.dns_hostnames = is_on(
                attribute(VpcAttributeName::EnableDnsHostnames)
                    .await?
                    .enable_dns_hostnames,
            );
        }
        for subnet in all!(
            self.ec2
                .describe_subnets()
                .filters(in_vpc())
                .max_results(PAGE)
        )? {
            let id = note(world, subnet.subnet_id(), subnet.tags());
            let cidr = text(subnet.cidr_block()).parse().unwrap_or_default();
            let zone = text(subnet.availability_zone());
            world.subnets.insert(
                id,
                Subnet {
                    cidr,
                    zone,
                    maps_public_addresses: subnet.map_public_ip_on_launch() == Some(true),
                },
            );
        }
        for gateway in all!(
            self.ec2
                .describe_nat_gateways()
                .filter(in_vpc())
                .max_results(PAGE)
        )? {
            let id = note(world, gateway.nat_gateway_id(), gateway.tags());
            let address = text(
                gateway
                    .nat_gateway_addresses()
                    .first()
                    .and_then(|address| address.allocation_id()),
            );
            let state = state(
                gateway.state().map(|state| state.as_str()),
                gateway.failure_message(),
            );
            world.nat_gateways.insert(
                id,
                NatGateway {
                    subnet: text(gateway.subnet_id()),
                    address,
                    state,
                },
            );
        }
        for table in all!(
            self.ec2
                .describe_route_tables()
                .filters(in_vpc())
                .max_results(PAGE)
        )? {
            let id = note(world, table.route_table_id(), table.tags());
            world.route_tables.insert(id, route_table(&table));
        }
        for group in all!(
            self.ec2
                .describe_security_groups()
                .filters(in_vpc())
                .max_results(PAGE)
        )? {
            let id = note(world, group.group_id(), group.tags());
            world.groups.insert(
                id,
                Group {
                    name: text(group.group_name()),
                    rules: rules(group.ip_permissions()),
                },
            );
        }
        let bastions = self
            .ec2
            .describe_instances()
            .filters(in_vpc())
            .filters(filter(&format!("tag:{ROLE_TAG}"), "bastion"));
        for found in all!(bastions.max_results(PAGE))?
            .iter()
            .flat_map(|reservation| reservation.instances())
        {
            let id = note(world, found.instance_id(), found.tags());
            world.bastions.insert(id, instance(found));
        }
        if cluster.is_deleting {
            for found in all!(
                self.ec2
                    .describe_network_interfaces()
                    .filters(in_vpc())
                    .max_results(PAGE)
            )? {
                let user = found
                    .attachment()
                    .and_then(|link| link.instance_id())
                    .filter(|id| !id.is_empty());
                let interface = Interface {
                    description: text(user.or(found.description())),
                    subnet: text(found.subnet_id()),
                    groups: found
                        .groups()
                        .iter()
                        .map(|group| text(group.group_id()))
                        .collect(),
                };
                world
                    .interfaces
                    .insert(text(found.network_interface_id()), interface);
            }
        }
        Ok(())
    }

    /// Looks up the newest Ubuntu image, if a bastion is to be made from it.
    pub(super) async fn read_bastion_image(&self, cluster: &Cluster, world: &mut World) -> Result {
        let bastion = &cluster.spec.bastion;
        let mark = cluster.mark();
        let exists = world
            .bastions
            .iter()
            .any(|(id, found)| found.state.is_live() && world.tag(id, MARK) == Some(&mark));
        if exists || cluster.is_deleting || !bastion.enabled || !bastion.ami.is_empty() {
            return Ok(());
        }
        let canonical = match Partition::of(&cluster.spec.region).name {
            "aws-us-gov" => "513442679011",
            "aws-cn" => "837727238323",
            _ => "099720109477",
        };
        let filters = [
            filter("owner-id", canonical),
            filter("architecture", "x86_64"),
            filter("state", "available"),
            filter("virtualization-type", "hvm"),
            filter(
                "description",
                "Canonical??Ubuntu??24.04??amd64?noble?image*",
            ),
        ];
        let images = all!(self.ec2.describe_images().set_filters(Some(filters.into())))?;
        world.bastion_image = images
            .into_iter()
            .max_by_key(|image| image.creation_date.clone())
            .and_then(|image| image.image_id);
        Ok(())
    }
}

/// Reads the state of a VPC, a NAT gateway or an instance. A stopped instance still counts as
/// there.
pub(super) fn state(name: Option<&str>, failure: Option<&str>) -> State {
    match name.unwrap_or_default() {
        "pending" => State::Pending,
        "failed" => State::Failed(failure.unwrap_or("AWS gives no reason").to_owned()),
        "deleting" | "shutting-down" => State::Deleting,
        "deleted" | "terminated" => State::Gone,
        _ => State::Ready,
    }
}

pub(super) fn instance(found: &ec2::Instance) -> Instance {
    Instance {
        state: state(
            found
                .state()
                .and_then(|state| state.name())
                .map(|name| name.as_str()),
            None,
        ),
        subnet: text(found.subnet_id()),
        image: text(found.image_id()),
        size: text(found.instance_type().map(|size| size.as_str())),
        key: found.key_name.clone(),
        private_ip: found.private_ip_address.clone(),
        public_ip: found.public_ip_address.clone(),
    }
}

fn route_table(table: &ec2::RouteTable) -> RouteTable {
    let default_route = table
        .routes()
        .iter()
        .find(|route| route.destination_cidr_block() == Some("0.0.0.0/0"));
    let subnet = |link: &ec2::RouteTableAssociation| {
        Some((
            link.subnet_id.clone()?,
            link.route_table_association_id.clone()?,
        ))
    };
    RouteTable {
        is_main: table
            .associations()
            .iter()
            .any(|link| link.main() == Some(true)),
        subnets: table.associations().iter().filter_map(subnet).collect(),
        default_route: default_route
            .map(|route| text(route.nat_gateway_id().or(route.gateway_id()))),
        reaches_internet_gateway: table
            .routes()
            .iter()
            .any(|route| text(route.gateway_id()).starts_with("igw-")),
    }
}

fn rules(permissions: &[ec2::IpPermission]) -> Rules {
    let mut rules = Rules::new();
    for permission in permissions {
        let from = permission.from_port().unwrap_or(-1);
        let to = permission.to_port().unwrap_or(-1);
        let sources = (permission
            .ip_ranges()
            .iter()
            .map(|range| (range.cidr_ip(), range.description())))
        .chain(
            permission
                .ipv6_ranges()
                .iter()
                .map(|range| (range.cidr_ipv6(), range.description())),
        )
        .chain(
            permission
                .user_id_group_pairs()
                .iter()
                .map(|pair| (pair.group_id(), pair.description())),
        )
        .chain(
            permission
                .prefix_list_ids()
                .iter()
                .map(|list| (list.prefix_list_id(), list.description())),
        );
        for (source, description) in sources {
            rules.insert(
                Rule::new(&text(permission.ip_protocol()), from, to, &text(source)),
                text(description),
            );
        }
    }
    rules
}

/// Stores a resource's tags, and returns its id.
fn note(world: &mut World, id: Option<&str>, tags: &[ec2::Tag]) -> String {
    world.tags.insert(
        text(id),
        tags.iter()
            .map(|tag| (text(tag.key()), text(tag.value())))
            .collect(),
    );
    text(id)
}

fn filter(name: &str, value: &str) -> Filter {
    Filter::builder().name(name).values(value).build()
}
