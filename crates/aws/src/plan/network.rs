//! The VPC, its gateways and its routes.

use std::collections::BTreeSet;

use super::subnets::{DEFAULT_CIDR, exposure};
use super::{Plan, Planner, Todo, ensure, fail, remove};
use crate::change::{Change, Edit, New, list};
use crate::cluster::{ROLE_TAG, plain_tags};
use crate::spec::Subnet;
use crate::world::{Kind, State, Tags};

impl<'a> Planner<'a> {
    pub(super) fn converge_vpc(self) -> Plan {
        let id = self.vpc();
        let spec = &self.cluster.spec;
        if id.is_empty() {
            let cidr = spec.network.vpc.cidr_block.unwrap_or(DEFAULT_CIDR).trunc();
            return Err(Change::Create(New::Vpc(cidr), self.vpc_tags()).into());
        }
        let Some(vpc) = self.world.vpcs.get(id) else {
            return fail(format!(
                "spec.network.vpc.id: {id} is not in {}",
                spec.region
            ));
        };
        if !self.manages_vpc() {
            return Ok(());
        }
        if spec
            .network
            .vpc
            .cidr_block
            .is_some_and(|cidr| cidr.trunc() != vpc.cidr)
        {
            return fail(format!(
                "spec.network.vpc.cidrBlock: the range of a VPC cannot change; set it back to {}",
                vpc.cidr
            ));
        }
        if !spec.network.security_group_overrides.is_empty() {
            return fail("spec.network.securityGroupOverrides: this needs a VPC of your own");
        }
        // A duplicate is empty, because nothing is built in a VPC before its id is stored.
        remove(
            Kind::Vpc,
            self.owned_ids(&self.world.vpcs)
                .filter(|other| *other != id),
        )?;
        if vpc.state == State::Pending {
            return Err(Todo::Wait(
                "VpcCreationStarted",
                format!("waiting for {id}"),
            ));
        }
        self.ensure_tags(Kind::Vpc, id, self.vpc_tags())?;
        ensure(vpc.dns_support, Kind::Vpc, id, Edit::EnableDnsSupport)?;
        ensure(vpc.dns_hostnames, Kind::Vpc, id, Edit::EnableDnsHostnames)
    }

    pub(super) fn vpc_tags(self) -> Tags {
        let mut tags = plain_tags(&self.cluster.spec.network.vpc.tags);
        tags.extend(self.cluster.common_tags("vpc"));
        tags
    }

    pub(super) fn converge_internet_gateway(self) -> Plan {
        let kind = Kind::InternetGateway;
        let tags = self.cluster.common_tags("igw");
        let mut spare = self
            .owned(&self.world.internet_gateways)
            .filter(|(_, vpc)| vpc.is_none())
            .map(|(id, _)| id);
        let Some(id) = self.world.internet_gateway_of(self.vpc()) else {
            return Err(match spare.next() {
                Some(id) => {
                    Change::Edit(kind, id.clone(), Edit::Attach(self.vpc().to_owned())).into()
                }
                None => Change::Create(New::InternetGateway, tags).into(),
            });
        };
        remove(kind, spare)?;
        if self.is_ours(id) {
            self.ensure_tags(kind, id, tags)
        } else {
            Ok(())
        }
    }

    pub(super) fn converge_nat_gateways(self) -> Plan {
        let world = self.world;
        let subnets = self.subnets()?;
        let zones: BTreeSet<_> = subnets
            .iter()
            .filter(|subnet| !subnet.is_public)
            .map(|subnet| &subnet.availability_zone)
            .collect();
        for zone in zones {
            if self.nat_gateways_of(&subnets, zone).is_empty()
                && let Some(subnet) = subnets
                    .iter()
                    .find(|subnet| subnet.is_public && subnet.availability_zone == *zone)
            {
                return Err(self.new_nat_gateway(subnet).into());
            }
        }
        let is_routed = |id: &String| {
            world
                .route_tables
                .values()
                .any(|table| table.default_route.as_ref() == Some(id))
        };
        let mut pending = Vec::new();
        for subnet in &subnets {
            let mut gateways: Vec<_> = world
                .nat_gateways_in(&subnet.resource_id)
                .filter(|(id, _)| self.is_ours(id))
                .collect();
            gateways.sort_by_key(|(id, _)| !is_routed(id));
            let Some(((id, gateway), duplicates)) = gateways.split_first() else {
                continue;
            };
            remove(
                Kind::NatGateway,
                duplicates
                    .iter()
                    .map(|(id, _)| *id)
                    .filter(|id| self.has_owner_tag(id)),
            )?;
            self.ensure_tags(Kind::NatGateway, id, self.cluster.common_tags("nat"))?;
            if self.is_ours(&gateway.address) {
                self.ensure_tags(
                    Kind::Address,
                    &gateway.address,
                    self.cluster.common_tags("eip-common"),
                )?;
            }
            pending.extend((gateway.state == State::Pending).then(|| (*id).clone()));
        }
        remove(Kind::Address, self.spare_addresses())?;
        if pending.is_empty() {
            Ok(())
        } else {
            Err(Todo::Wait(
                "NatGatewaysCreationStarted",
                format!("waiting for {}", list(pending)),
            ))
        }
    }

    fn new_nat_gateway(self, subnet: &Subnet) -> Change {
        let Some(address) = self.spare_addresses().next().cloned() else {
            return Change::Create(New::Address, self.cluster.common_tags("eip-common"));
        };
        let dead = || {
            self.world
                .nat_gateways
                .iter()
                .filter(|(_, gateway)| gateway.subnet == subnet.resource_id)
        };
        let replaces = dead().find_map(|(id, gateway)| match &gateway.state {
            State::Failed(cause) => Some(format!("NAT gateway {id} failed: {cause}")),
            _ => None,
        });
        // The gateways before it are part of the token, or AWS would answer with one of them. The
        // address is not, so that a stale read that hides a gateway and its address cannot make a
        // second gateway.
        let before = dead().map(|(id, _)| id).collect::<Vec<_>>();
        let tags = self.cluster.common_tags("nat");
        let token =
            self.cluster
                .token((&subnet.resource_id, &subnet.nat_gateway_id, before, &tags));
        Change::Create(
            New::NatGateway {
                subnet: subnet.resource_id.clone(),
                address,
                token,
                replaces,
            },
            tags,
        )
    }

    /// Returns our addresses that no gateway has or is about to have.
    fn spare_addresses(self) -> impl Iterator<Item = &'a String> {
        let is_taken = move |id: &String| {
            let mut gateways = self.world.nat_gateways.values();
            gateways.any(|gateway| {
                gateway.address == *id
                    && (gateway.state.is_live() || gateway.state == State::Deleting)
            })
        };
        let free = self
            .owned(&self.world.addresses)
            .filter(move |(id, address)| !address.is_associated && !is_taken(id));
        free.map(|(id, _)| id)
            .filter(move |id| self.world.tag(id, ROLE_TAG) == Some("common"))
    }

    fn nat_gateways_of(self, subnets: &[Subnet], zone: &str) -> Vec<String> {
        let public = subnets
            .iter()
            .filter(|subnet| subnet.is_public && subnet.availability_zone == zone);
        public
            .flat_map(|subnet| self.world.nat_gateways_in(&subnet.resource_id))
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Returns the public addresses from which the private subnets reach the internet.
    pub(super) fn nat_addresses(self) -> Vec<String> {
        let subnets = self.subnets().unwrap_or_default();
        let gateways = subnets
            .iter()
            .flat_map(|subnet| self.world.nat_gateways_in(&subnet.resource_id));
        gateways
            .filter_map(|(_, gateway)| Some(self.world.addresses.get(&gateway.address)?.ip.clone()))
            .collect()
    }

    pub(super) fn converge_route_tables(self) -> Plan {
        let world = self.world;
        let kind = Kind::RouteTable;
        let subnets = self.subnets()?;
        let spare = || {
            self.owned(&world.route_tables)
                .filter(|(_, table)| table.subnets.is_empty() && !table.is_main)
                .map(|(id, _)| id)
        };
        for subnet in subnets
            .iter()
            .filter(|subnet| self.is_ours(&subnet.resource_id))
        {
            let mut tags = self.cluster.common_tags(&format!(
                "rt-{}-{}",
                exposure(subnet.is_public),
                subnet.availability_zone
            ));
            tags.insert(self.cluster.cloud_tag(), "owned".to_owned());
            let Some((id, table)) = world
                .route_tables
                .iter()
                .find(|(_, table)| table.subnets.contains_key(&subnet.resource_id))
            else {
                if let Some(id) =
                    spare().find(|id| world.tag(id, "Name") == tags.get("Name").map(String::as_str))
                {
                    return ensure(false, kind, id, Edit::Associate(subnet.resource_id.clone()));
                }
                let token =
                    self.cluster
                        .token((&subnet.resource_id, &subnet.route_table_id, &tags));
                return Err(Change::Create(
                    New::RouteTable {
                        vpc: self.vpc().to_owned(),
                        token,
                    },
                    tags,
                )
                .into());
            };
            if !self.is_ours(id) {
                continue;
            }
            if table.subnets.len() > 1 {
                return ensure(
                    false,
                    kind,
                    id,
                    Edit::Disassociate(table.subnets[&subnet.resource_id].clone()),
                );
            }
            self.ensure_tags(kind, id, tags)?;
            let targets = if subnet.is_public {
                world
                    .internet_gateway_of(self.vpc())
                    .cloned()
                    .into_iter()
                    .collect()
            } else {
                self.nat_gateways_of(&subnets, &subnet.availability_zone)
            };
            let Some(target) = targets.first().cloned() else {
                return fail(format!("{} has no gateway", subnet.id));
            };
            match &table.default_route {
                None => ensure(false, kind, id, Edit::AddRoute(target))?,
                Some(current) => ensure(
                    targets.contains(current),
                    kind,
                    id,
                    Edit::ReplaceRoute(target),
                )?,
            }
        }
        remove(kind, spare())
    }
}
