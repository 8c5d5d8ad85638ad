//! Decides what to do next. Nothing here does I/O or reads a clock.
//!
//! Each step reads as a list of things that must hold, and stops at the first that does not, with
//! the [`Change`] that makes it hold. The caller makes that change, records it in the [`World`] and
//! asks again.

mod bastion;
mod delete;
mod events;
mod groups;
mod load_balancer;
mod network;
mod ownership;
mod report;
mod subnets;
#[cfg(test)]
mod tests;

pub use ownership::chosen_vpc;

use crate::change::{Change, Edit, Reply};
use crate::cluster::Cluster;
use crate::world::{Kind, Tags, World};

/// A cluster and what was seen of it.
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub cluster: &'a Cluster,
    pub world: &'a World,
}

/// A part of the work that has a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Ownership,
    Vpc,
    Subnets,
    InternetGateway,
    NatGateways,
    RouteTables,
    SecurityGroups,
    Bastion,
    Events,
    LoadBalancer,
    Leftovers,
}

/// Why a step is not done.
#[derive(Clone, Debug, PartialEq)]
pub enum Todo {
    Change(Box<Change>),
    /// A reason for the condition, and a message.
    Wait(&'static str, String),
    Fail(String),
}

type Plan<T = ()> = Result<T, Todo>;

/// Everything that would be changed if AWS were instant, and what would stop it.
#[derive(Debug, Default, PartialEq)]
pub struct Preview {
    /// Each with the stand-in for the id that it would yield.
    pub changes: Vec<(Change, String)>,
    pub stop: Option<Todo>,
}

/// More than any step of a valid spec needs. It ends a plan that would otherwise go round for ever.
pub const MAX_CHANGES_PER_STEP: usize = 2000;

impl Planner<'_> {
    /// Returns `Ok` if the step is done.
    pub fn next(self, step: Step) -> Plan {
        if let Some(error) = self.world.unread.get(&step) {
            return fail(error);
        }
        match step {
            Step::Ownership => self.claim(),
            _ if self.cluster.is_deleting => self.delete(step),
            Step::Vpc => self.converge_vpc(),
            Step::Subnets => self.converge_subnets(),
            Step::InternetGateway | Step::NatGateways | Step::RouteTables
                if !self.manages_vpc() =>
            {
                Ok(())
            }
            Step::InternetGateway => self.converge_internet_gateway(),
            Step::NatGateways => self.converge_nat_gateways(),
            Step::RouteTables => self.converge_route_tables(),
            Step::SecurityGroups => self.converge_groups(),
            Step::Bastion => self.converge_bastion(),
            Step::Events => self.converge_events(),
            Step::LoadBalancer => self.converge_load_balancer(),
            Step::Leftovers => Ok(()),
        }
    }

    /// Requires that a resource has these tags. Others are left alone.
    fn ensure_tags(self, kind: Kind, id: &str, mut tags: Tags) -> Plan {
        tags.retain(|key, value| self.world.tag(id, key) != Some(value));
        ensure(tags.is_empty(), kind, id, Edit::Tag(tags))
    }
}

impl Step {
    /// Returns a cluster's steps, in order.
    pub fn all(cluster: &Cluster) -> Vec<Self> {
        use Step::*;
        let mut steps = if cluster.is_deleting {
            vec![
                Ownership,
                Events,
                LoadBalancer,
                Bastion,
                SecurityGroups,
                Leftovers,
                RouteTables,
                NatGateways,
                InternetGateway,
                Subnets,
                Vpc,
            ]
        } else {
            vec![
                Ownership,
                Vpc,
                Subnets,
                InternetGateway,
                NatGateways,
                RouteTables,
                SecurityGroups,
                Bastion,
                Events,
                LoadBalancer,
            ]
        };
        steps.retain(|step| *step != Events || cluster.gates.instance_events);
        steps
    }

    /// Returns the type of the step's condition, and its reason when the step fails.
    pub fn condition(self) -> (&'static str, &'static str) {
        match self {
            Self::Ownership => ("OwnershipVerified", "OwnershipRefused"),
            Self::Vpc => ("VpcReady", "VpcReconciliationFailed"),
            Self::Subnets => ("SubnetsReady", "SubnetsReconciliationFailed"),
            Self::InternetGateway => ("InternetGatewayReady", "InternetGatewayFailed"),
            Self::NatGateways => ("NatGatewaysReady", "NatGatewaysReconciliationFailed"),
            Self::RouteTables => ("RouteTablesReady", "RouteTableReconciliationFailed"),
            Self::SecurityGroups => (
                "ClusterSecurityGroupsReady",
                "SecurityGroupReconciliationFailed",
            ),
            Self::Bastion => ("BastionHostReady", "BastionHostFailed"),
            Self::Events => ("InstanceEventsReady", "InstanceEventsFailed"),
            Self::LoadBalancer => ("LoadBalancerReady", "LoadBalancerFailed"),
            Self::Leftovers => ("ExternalResourcesReady", "DeletingFailed"),
        }
    }
}

/// Plans every step to its end, recording each change in `world` as if it had been made.
pub fn preview(cluster: &Cluster, world: &mut World) -> Preview {
    let mut preview = Preview::default();
    for step in Step::all(cluster) {
        let limit = preview.changes.len() + MAX_CHANGES_PER_STEP;
        while let Err(todo) = (Planner { cluster, world }).next(step) {
            let change = match todo {
                Todo::Change(change) if preview.changes.len() < limit => *change,
                Todo::Change(change) => {
                    return Preview {
                        stop: fail::<()>(format!("cannot settle: {change}")).err(),
                        ..preview
                    };
                }
                stop => {
                    return Preview {
                        stop: Some(stop),
                        ..preview
                    };
                }
            };
            let prefix = match change.kind() {
                Kind::InternetGateway => "igw".to_owned(),
                Kind::SecurityGroup => "sg".to_owned(),
                kind => kind.names().0.to_lowercase(),
            };
            let mut ids = (1..).map(|number| format!("{prefix}-new{number}"));
            let id = ids
                .find(|id| !world.tags.contains_key(id))
                .unwrap_or_default();
            world.record(
                &change,
                Reply {
                    id: id.clone(),
                    address: id.clone(),
                    ..Reply::default()
                },
            );
            preview.changes.push((change, id));
        }
    }
    preview
}

impl From<Change> for Todo {
    fn from(change: Change) -> Self {
        Self::Change(Box::new(change))
    }
}

/// Requires that something holds, and otherwise asks for the edit.
fn ensure(holds: bool, kind: Kind, id: &str, edit: Edit) -> Plan {
    if holds {
        Ok(())
    } else {
        Err(Change::Edit(kind, id.to_owned(), edit).into())
    }
}

/// Requires that none of these resources exists.
fn remove<'a>(kind: Kind, ids: impl IntoIterator<Item = &'a String>) -> Plan {
    ids.into_iter()
        .next()
        .map_or(Ok(()), |id| Err(Change::Delete(kind, id.clone()).into()))
}

fn fail<T>(message: impl Into<String>) -> Plan<T> {
    Err(Todo::Fail(message.into()))
}
