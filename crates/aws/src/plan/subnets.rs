//! The subnets: the default layout, the given ones, and the user's own.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::{Plan, Planner, Todo, ensure, fail};
use crate::change::{Change, Edit, New};
use crate::cluster::plain_tags;
use crate::spec::{Subnet, SubnetSchema, ZoneSelection};
use crate::world::{Kind, Tags};

impl Planner<'_> {
    pub(super) fn converge_subnets(self) -> Plan {
        let subnets = self.subnets()?;
        if !self.manages_vpc() {
            return subnets.iter().try_for_each(|subnet| self.share(subnet));
        }
        if !subnets.iter().any(|subnet| subnet.is_public) {
            return fail("spec.network.subnets: a VPC that tombolo manages needs a public subnet");
        }
        for subnet in subnets.iter().filter(|subnet| !subnet.is_public) {
            if !subnets
                .iter()
                .any(|other| other.is_public && other.availability_zone == subnet.availability_zone)
            {
                return fail(format!(
                    "spec.network.subnets: {} needs a public subnet in its zone, for a NAT gateway",
                    subnet.id
                ));
            }
        }
        for subnet in &subnets {
            let id = &subnet.resource_id;
            let tags = self.subnet_tags(subnet);
            match (self.world.subnets.get(id), subnet.cidr_block) {
                (Some(found), _) if self.is_ours(id) => {
                    self.ensure_tags(Kind::Subnet, id, tags)?;
                    ensure(
                        found.maps_public_addresses || !subnet.is_public,
                        Kind::Subnet,
                        id,
                        Edit::MapPublicAddresses,
                    )?;
                }
                (Some(_), _) => {}
                (None, Some(cidr)) if !subnet.availability_zone.is_empty() => {
                    let vpc = self.vpc().to_owned();
                    let zone = subnet.availability_zone.clone();
                    return Err(Change::Create(New::Subnet { vpc, cidr, zone }, tags).into());
                }
                (None, _) => {
                    return fail(format!(
                        "spec.network.subnets: give {} a cidrBlock and an availabilityZone",
                        subnet.id
                    ));
                }
            }
        }
        Ok(())
    }

    /// Returns the cluster's subnets, filled in from AWS. One that does not exist yet has an empty
    /// `resource_id`.
    pub(super) fn subnets(self) -> Plan<Vec<Subnet>> {
        let world = self.world;
        let is_managed = self.manages_vpc();
        let mut subnets = self.cluster.spec.network.subnets.clone();
        if subnets.is_empty() {
            if !is_managed {
                return fail(format!(
                    "spec.network.subnets: list the subnets of {} that the cluster may use",
                    self.vpc()
                ));
            }
            subnets = self.default_subnets()?;
        }
        for subnet in &mut subnets {
            let by_id = [&subnet.resource_id, &subnet.id]
                .into_iter()
                .find_map(|id| world.subnets.get_key_value(id));
            let cidr = subnet.cidr_block.map(|cidr| cidr.trunc());
            let Some((id, found)) = by_id.or_else(|| {
                world
                    .subnets
                    .iter()
                    .find(|(_, found)| Some(found.cidr) == cidr)
            }) else {
                if !is_managed {
                    return fail(format!(
                        "spec.network.subnets: {} is not in {}",
                        subnet.id,
                        self.vpc()
                    ));
                }
                (subnet.resource_id, subnet.cidr_block) = (String::new(), cidr);
                continue;
            };
            subnet.resource_id.clone_from(id);
            subnet.availability_zone.clone_from(&found.zone);
            subnet.cidr_block = Some(found.cidr);
            if !is_managed {
                subnet.is_public = world
                    .route_table_of(id)
                    .is_some_and(|(_, table)| table.reaches_internet_gateway);
            }
        }
        Ok(subnets)
    }

    fn default_subnets(self) -> Plan<Vec<Subnet>> {
        let vpc = &self.cluster.spec.network.vpc;
        let mut zones = self.world.zones.clone();
        match vpc.availability_zone_selection {
            ZoneSelection::Ordered => zones.sort(),
            // A restart must choose the same zones.
            ZoneSelection::Random => zones.sort_by_key(|zone| self.cluster.token(zone)),
        }
        zones.truncate(vpc.availability_zone_usage_limit.unwrap_or(3));
        if zones.is_empty() {
            return fail("the region has no available zone");
        }
        let cidr = self
            .world
            .vpcs
            .get(self.vpc())
            .map(|vpc| vpc.cidr)
            .unwrap_or_default();
        let too_small = || {
            Todo::Fail(format!(
                "{cidr} is too small for {} zones; list the subnets, or use fewer zones",
                zones.len()
            ))
        };
        let large = split(cidr, zones.len() + 1).ok_or_else(too_small)?;
        let small = split(large[0], zones.len()).ok_or_else(too_small)?;
        let (public, private) = match vpc.subnet_schema {
            SubnetSchema::PreferPrivate => (&small[..], &large[1..]),
            SubnetSchema::PreferPublic => (&large[1..], &small[..]),
        };
        let subnet = |zone: &String, cidr, is_public| Subnet {
            id: self.subnet_name(is_public, zone),
            cidr_block: Some(cidr),
            availability_zone: zone.clone(),
            is_public,
            ..Subnet::default()
        };
        let pairs = zones.iter().enumerate().map(|(at, zone)| {
            [
                subnet(zone, public[at], true),
                subnet(zone, private[at], false),
            ]
        });
        Ok(pairs.flatten().collect())
    }

    fn subnet_name(self, is_public: bool, zone: &str) -> String {
        format!(
            "{}-subnet-{}-{zone}",
            self.cluster.name,
            exposure(is_public)
        )
    }

    fn subnet_tags(self, subnet: &Subnet) -> Tags {
        let is_named = !subnet.id.starts_with("subnet-");
        let name = if is_named {
            subnet.id.clone()
        } else {
            self.subnet_name(subnet.is_public, &subnet.availability_zone)
        };
        let mut tags = plain_tags(&subnet.tags);
        let own_name = tags.remove("Name");
        tags.extend(self.cluster.tags(&name, exposure(subnet.is_public)));
        tags.extend(own_name.map(|name| ("Name".to_owned(), name)));
        tags.extend(self.service_tags(subnet, "owned"));
        tags
    }

    /// Returns the tags by which Services of type LoadBalancer find subnets.
    fn service_tags(self, subnet: &Subnet, relation: &str) -> Tags {
        let role = if subnet.is_public {
            "kubernetes.io/role/elb"
        } else {
            "kubernetes.io/role/internal-elb"
        };
        Tags::from([
            (self.cluster.cloud_tag(), relation.to_owned()),
            (role.to_owned(), "1".to_owned()),
        ])
    }

    /// Tags a subnet of the user's, but never overwrites a tag that someone else has set.
    fn share(self, subnet: &Subnet) -> Plan {
        let id = &subnet.resource_id;
        let mut tags = plain_tags(&subnet.tags);
        tags.extend(plain_tags(&self.cluster.spec.additional_tags));
        tags.extend(self.service_tags(subnet, "shared"));
        tags.retain(|key, value| {
            self.world
                .tag(id, key)
                .is_none_or(|found| found != value && self.has_added(id, key))
        });
        ensure(
            tags.is_empty() || !self.cluster.gates.tag_user_subnets,
            Kind::Subnet,
            id,
            Edit::Share(tags),
        )
    }
}

pub(super) fn exposure(is_public: bool) -> &'static str {
    if is_public { "public" } else { "private" }
}

/// Cuts a range into the least power of two of blocks that is at least `count`, if AWS allows
/// blocks so small.
fn split(cidr: Ipv4Net, count: usize) -> Option<Vec<Ipv4Net>> {
    let length = cidr.prefix_len() + u8::try_from(count.next_power_of_two().ilog2()).ok()?;
    Some(
        cidr.subnets(length)
            .ok()
            .filter(|_| length <= 28)?
            .collect(),
    )
}

/// The range of a VPC for which the spec gives none.
pub(super) const DEFAULT_CIDR: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 16);
