//! Which resources are this cluster's, and the takeover of those that CAPA made.
//!
//! CAPA's tag holds only a cluster's name, which a cluster in another namespace may share. So we
//! change only what carries our [`MARK`], and delete only what carries both.

use super::{Plan, Planner, ensure, fail};
use crate::change::Edit;
use crate::cluster::{CLOUD_TAG_PREFIX, Cluster, MARK, is_plain};
use crate::world::{ById, Kind, Tags, World};

/// Returns the id of the cluster's VPC: the one in the spec, or else the first that we made for it.
pub fn chosen_vpc<'a>(cluster: &'a Cluster, world: &'a World) -> Option<&'a String> {
    let given = Some(&cluster.spec.network.vpc.id).filter(|id| !id.is_empty());
    given.or_else(|| {
        world
            .vpcs
            .keys()
            .find(|id| Planner { cluster, world }.is_ours(id))
    })
}

impl<'a> Planner<'a> {
    /// Returns the id of the cluster's VPC, which is empty before there is one.
    pub(super) fn vpc(self) -> &'a str {
        chosen_vpc(self.cluster, self.world).map_or("", String::as_str)
    }

    pub(super) fn manages_vpc(self) -> bool {
        self.is_ours(self.vpc())
    }

    pub(super) fn is_ours(self, id: &str) -> bool {
        self.world
            .tag(id, MARK)
            .and_then(|mark| mark.split_once('/'))
            == Some((&self.cluster.namespace, &self.cluster.name))
    }

    /// Tells whether CAPA's tag gives a resource to some cluster of this name.
    pub(super) fn has_owner_tag(self, id: &str) -> bool {
        self.world.tag(id, &self.cluster.owner_tag()) == Some("owned")
    }

    /// Returns the resources that we may delete.
    pub(super) fn owned<T>(
        self,
        resources: &'a ById<T>,
    ) -> impl Iterator<Item = (&'a String, &'a T)> {
        resources
            .iter()
            .filter(move |(id, _)| self.is_ours(id) && self.has_owner_tag(id))
    }

    /// Returns the ids of [`Planner::owned`].
    pub(super) fn owned_ids<T>(self, resources: &'a ById<T>) -> impl Iterator<Item = &'a String> {
        self.owned(resources).map(|(id, _)| id)
    }

    /// Tells whether we put a tag on a subnet of the user's. The record is an annotation, which
    /// anyone who may edit the AWSCluster can write, so it is not believed about a tag that shows
    /// ownership or that a cluster made itself.
    pub(super) fn has_added(self, id: &str, key: &str) -> bool {
        let is_recorded = self
            .world
            .added_tags
            .get(id)
            .is_some_and(|keys| keys.contains(key));
        let is_plain = is_plain(key) && !key.starts_with(CLOUD_TAG_PREFIX);
        let is_another_clusters = self.world.tag(id, MARK).is_some() && !self.is_ours(id);
        let is_our_own =
            key == self.cluster.cloud_tag() && self.world.tag(id, key) == Some("shared");
        is_recorded && (is_our_own || (is_plain && !is_another_clusters))
    }

    /// Returns a sign that another cluster of this name lives in the VPC.
    pub(super) fn namesake(self) -> Option<&'a str> {
        let mut ids = [self.vpc()]
            .into_iter()
            .chain(self.world.groups.keys().map(String::as_str));
        ids.find(|id| self.has_owner_tag(id) && !self.is_ours(id))
    }

    /// Marks what CAPA made for this cluster, and refuses a VPC in which a namesake lives.
    pub(super) fn claim(self) -> Plan {
        let Self { cluster, world } = self;
        let is_unmarked = |id: &str| self.has_owner_tag(id) && world.tag(id, MARK).is_none();
        // Anyone can name a VPC in the spec. Only a controller writes the status, so that is the
        // proof.
        let recorded_groups = cluster.recorded_groups();
        let is_takeover = recorded_groups
            .values()
            .any(|id| world.groups.contains_key(*id) && is_unmarked(id))
            || world.load_balancers.iter().any(|(id, balancer)| {
                is_unmarked(id)
                    && balancer.vpc == self.vpc()
                    && cluster.recorded_load_balancer("dnsName") == Some(&balancer.dns_name)
            });
        let is_home = self.manages_vpc() || world.groups.keys().any(|id| self.is_ours(id));

        if is_takeover
            && !is_home
            && !cluster.is_deleting
            && let Some(problem) = &cluster.unfit_machine
        {
            return fail(problem);
        }
        if is_takeover && let Some(error) = world.unread.values().next() {
            return fail(error);
        }
        if is_takeover || is_home {
            let mark = Tags::from([(MARK.to_owned(), cluster.mark())]);
            // CAPA leaves the queue and the rule without tags.
            let untagged = world
                .queues
                .keys()
                .map(|id| (Kind::Queue, id))
                .chain(world.rules.keys().map(|id| (Kind::Rule, id)));
            for (kind, id) in
                untagged.filter(|(_, id)| is_takeover && world.tag(id, MARK).is_none())
            {
                let mut tags = mark.clone();
                tags.insert(cluster.owner_tag(), "owned".to_owned());
                self.ensure_tags(kind, id, tags)?;
            }
            for (kind, id) in self.in_vpc() {
                ensure(!is_unmarked(id), kind, id, Edit::Tag(mark.clone()))?;
            }
        }
        match self.namesake().filter(|_| !cluster.is_deleting) {
            None => Ok(()),
            Some(id) => fail(match world.tag(id, MARK) {
                Some(other) => {
                    format!(
                        "{id} belongs to the cluster {other}, which has the same name; use another VPC or name"
                    )
                }
                None => format!(
                    "{id} belongs to a cluster named {}, and the status does not show that it is this one; if it is, tag {id} with {MARK}={}",
                    cluster.name,
                    cluster.mark()
                ),
            }),
        }
    }

    /// Lists what is in the VPC or tied to it. What proves a takeover comes last, so that a crash
    /// cannot lose the proof.
    fn in_vpc(self) -> Vec<(Kind, &'a String)> {
        let world = self.world;
        let gateways = || {
            world
                .nat_gateways
                .iter()
                .filter(|(_, gateway)| gateway.state.is_live())
        };
        let mut all = Vec::new();
        all.extend(
            world
                .vpcs
                .keys()
                .filter(|id| *id == self.vpc())
                .map(|id| (Kind::Vpc, id)),
        );
        all.extend(world.subnets.keys().map(|id| (Kind::Subnet, id)));
        all.extend(
            world
                .internet_gateway_of(self.vpc())
                .map(|id| (Kind::InternetGateway, id)),
        );
        all.extend(gateways().map(|(_, gateway)| (Kind::Address, &gateway.address)));
        all.extend(gateways().map(|(id, _)| (Kind::NatGateway, id)));
        all.extend(world.route_tables.keys().map(|id| (Kind::RouteTable, id)));
        all.extend(
            world
                .bastions
                .iter()
                .filter(|(_, bastion)| bastion.state.is_live())
                .map(|(id, _)| (Kind::Instance, id)),
        );
        all.extend(world.target_groups.keys().map(|id| (Kind::TargetGroup, id)));
        let balancers = world
            .load_balancers
            .iter()
            .filter(|(_, balancer)| balancer.vpc == self.vpc());
        all.extend(balancers.map(|(id, balancer)| (balancer.kind(), id)));
        all.extend(world.groups.keys().map(|id| (Kind::SecurityGroup, id)));
        all
    }
}
