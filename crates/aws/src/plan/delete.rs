//! Taking a cluster down.

use std::collections::BTreeSet;

use super::{Plan, Planner, Step, Todo, ensure, remove};
use crate::change::{Edit, list};
use crate::cluster::{CLOUD_TAG_PREFIX, MARK};
use crate::world::{Kind, LoadBalancer, State};

impl<'a> Planner<'a> {
    pub(super) fn delete(self, step: Step) -> Plan {
        let world = self.world;
        match step {
            Step::Ownership => Ok(()),
            Step::Events => {
                for (arn, rule) in self.owned(&world.rules) {
                    let ids: Vec<_> = rule.targets.keys().cloned().collect();
                    ensure(
                        ids.is_empty(),
                        Kind::Rule,
                        arn,
                        Edit::RemoveTargets {
                            rule: rule.name.clone(),
                            ids,
                        },
                    )?;
                }
                remove(Kind::Rule, self.owned_ids(&world.rules))?;
                remove(Kind::Queue, self.owned_ids(&world.queues))
            }
            Step::LoadBalancer => {
                self.owned(&world.load_balancers)
                    .try_for_each(|(id, balancer)| remove(balancer.kind(), [id]))?;
                remove(Kind::TargetGroup, self.owned_ids(&world.target_groups))
            }
            Step::Bastion => remove_slow(
                Kind::Instance,
                self.owned(&world.bastions)
                    .map(|(id, bastion)| (id, &bastion.state)),
            ),
            Step::SecurityGroups => {
                // A leftover that uses one of these groups cannot wait for its own step.
                let ours: BTreeSet<_> = self.owned_ids(&world.groups).collect();
                let mut users = self
                    .leftover_load_balancers()
                    .filter(|(_, balancer)| balancer.groups.iter().any(|id| ours.contains(id)));
                users.try_for_each(|(id, balancer)| remove(balancer.kind(), [id]))?;
                self.revoke_references(&ours)?;
                remove(Kind::SecurityGroup, ours)
            }
            Step::Leftovers => {
                self.leftover_load_balancers()
                    .try_for_each(|(id, balancer)| remove(balancer.kind(), [id]))?;
                remove(
                    Kind::TargetGroup,
                    world.target_groups.keys().filter(|id| self.is_leftover(id)),
                )?;
                let groups = world
                    .groups
                    .keys()
                    .filter(|id| self.is_leftover(id))
                    .collect();
                self.revoke_references(&groups)?;
                remove(Kind::SecurityGroup, groups)
            }
            Step::RouteTables => self
                .owned(&world.route_tables)
                .filter(|(_, table)| !table.is_main)
                .try_for_each(|(id, table)| {
                    table.subnets.values().try_for_each(|link| {
                        ensure(
                            false,
                            Kind::RouteTable,
                            id,
                            Edit::Disassociate(link.clone()),
                        )
                    })?;
                    remove(Kind::RouteTable, [id])
                }),
            Step::NatGateways => {
                remove_slow(
                    Kind::NatGateway,
                    self.owned(&world.nat_gateways)
                        .map(|(id, gateway)| (id, &gateway.state)),
                )?;
                remove(Kind::Address, self.owned_ids(&world.addresses))
            }
            Step::InternetGateway => {
                self.owned(&world.internet_gateways)
                    .try_for_each(|(id, vpc)| match vpc {
                        Some(vpc) => {
                            ensure(false, Kind::InternetGateway, id, Edit::Detach(vpc.clone()))
                        }
                        None => remove(Kind::InternetGateway, [id]),
                    })
            }
            Step::Subnets => {
                remove(Kind::Subnet, self.owned_ids(&world.subnets))?;
                world.subnets.keys().try_for_each(|id| self.unshare(id))
            }
            Step::Vpc => {
                if self.owned_ids(&world.vpcs).any(|id| id == self.vpc()) {
                    let groups = world
                        .groups
                        .iter()
                        .filter(|(_, group)| group.name != "default")
                        .map(|(id, _)| id);
                    let tables = world
                        .route_tables
                        .iter()
                        .filter(|(_, table)| !table.is_main)
                        .map(|(id, _)| id);
                    let others = list(
                        world
                            .subnets
                            .keys()
                            .chain(groups)
                            .chain(tables)
                            .chain(world.internet_gateway_of(self.vpc())),
                    );
                    if !others.is_empty() {
                        return Err(Todo::Wait(
                            "Deleting",
                            format!(
                                "{} holds what is not this cluster's to delete: {others}",
                                self.vpc()
                            ),
                        ));
                    }
                }
                remove(Kind::Vpc, self.owned_ids(&world.vpcs))
            }
        }
    }

    /// Tells whether one of the cluster's Services made a resource of its VPC.
    fn is_leftover(self, id: &str) -> bool {
        // In a VPC of the user's, this tag alone could as well be of another cluster of the name.
        let is_the_balancer_controllers = self.manages_vpc()
            && self.world.tag(id, "elbv2.k8s.aws/cluster") == Some(&self.cluster.name);
        self.cluster.gates.collect_leftovers
            && (self.world.tag(id, &self.cluster.cloud_tag()) == Some("owned")
                || is_the_balancer_controllers)
            && self.world.tag(id, MARK).is_none()
            && !self
                .cluster
                .spec
                .network
                .security_group_overrides
                .values()
                .any(|group| group == id)
            && self.namesake().is_none()
    }

    fn leftover_load_balancers(self) -> impl Iterator<Item = (&'a String, &'a LoadBalancer)> {
        self.world
            .load_balancers
            .iter()
            .filter(move |(id, balancer)| balancer.vpc == self.vpc() && self.is_leftover(id))
    }

    /// Revokes the rules that name the doomed groups, in the groups that are ours to change.
    fn revoke_references(self, doomed: &BTreeSet<&String>) -> Plan {
        self.world
            .groups
            .iter()
            .filter(|(id, _)| doomed.contains(id) || self.is_leftover(id))
            .try_for_each(|(id, group)| {
                let mut rules = group.rules.clone();
                rules.retain(|rule, _| doomed.contains(&rule.source));
                ensure(
                    rules.is_empty(),
                    Kind::SecurityGroup,
                    id,
                    Edit::Revoke(rules),
                )
            })
    }

    /// Takes our tags off a subnet of the user's. While another cluster uses it, only the tag with
    /// our name goes.
    fn unshare(self, id: &str) -> Plan {
        let Some(tags) = self.world.tags.get(id) else {
            return Ok(());
        };
        let own = self.cluster.cloud_tag();
        let is_shared = tags
            .keys()
            .any(|key| key.starts_with(CLOUD_TAG_PREFIX) && *key != own);
        let keys: BTreeSet<_> = tags
            .keys()
            .filter(|key| self.has_added(id, key) && (!is_shared || **key == own))
            .cloned()
            .collect();
        ensure(keys.is_empty(), Kind::Subnet, id, Edit::Untag(keys))
    }
}

/// Deletes all of them first, and then waits for all of them.
fn remove_slow<'a>(kind: Kind, resources: impl Iterator<Item = (&'a String, &'a State)>) -> Plan {
    let mut deleting = Vec::new();
    for (id, state) in resources {
        remove(kind, state.is_live().then_some(id))?;
        deleting.extend((*state == State::Deleting).then_some(id));
    }
    if deleting.is_empty() {
        Ok(())
    } else {
        Err(Todo::Wait(
            "Deleting",
            format!("waiting for {} to go", list(deleting)),
        ))
    }
}
