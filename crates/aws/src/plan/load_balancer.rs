//! The API server's load balancer, classic or network.

use std::collections::{BTreeMap, BTreeSet};

use super::subnets::exposure;
use super::{Plan, Planner, Todo, ensure, fail, remove};
use crate::change::{Change, Edit, New};
use crate::cluster::{API_PORT, MARK, digest};
use crate::spec::{self, LoadBalancerKind, Role, Scheme};
use crate::world::{HealthCheck, Kind, Listener, LoadBalancer, State, Tags, TargetGroup};

const IDLE_TIMEOUT: i32 = 600;
const NAME_FIELD: &str = "spec.controlPlaneLoadBalancer.name";

impl<'a> Planner<'a> {
    pub(super) fn converge_load_balancer(self) -> Plan {
        let cluster = self.cluster;
        let spec = &cluster.spec.load_balancer;
        let name = cluster.load_balancer_name();
        let endpoint = &cluster.spec.control_plane_endpoint.host;
        if let Some(recorded) = cluster.recorded_load_balancer("name") {
            let is_classic = cluster.recorded_load_balancer("arn").is_none();
            if recorded != name
                || spec.kind
                    != if is_classic {
                        LoadBalancerKind::Classic
                    } else {
                        LoadBalancerKind::Nlb
                    }
            {
                return fail(format!(
                    "the name and type of the load balancer {recorded} cannot change; set them back"
                ));
            }
        }
        if spec.kind == LoadBalancerKind::Disabled {
            let wait = Todo::Wait(
                "WaitForExternalControlPlaneEndpoint",
                "set spec.controlPlaneEndpoint".to_owned(),
            );
            return if endpoint.is_empty() {
                Err(wait)
            } else {
                Ok(())
            };
        }
        let tags = cluster.tags(&name, "apiserver");
        let Some((id, found)) = self.load_balancer() else {
            if !endpoint.is_empty()
                && (cluster.recorded_load_balancer("name").is_some() || endpoint.contains(".elb."))
            {
                return fail(format!(
                    "the load balancer {name} is gone, and a new one would not have the address {endpoint}"
                ));
            }
            let is_classic = spec.kind == LoadBalancerKind::Classic;
            let new = LoadBalancer {
                name,
                is_classic,
                is_internal: spec.scheme == Scheme::Internal,
                vpc: self.vpc().to_owned(),
                subnets: self.load_balancer_subnets(&BTreeSet::new())?,
                groups: self.load_balancer_groups(),
                listeners: is_classic
                    .then(|| (cluster.port, Listener::classic()))
                    .into_iter()
                    .collect(),
                ..LoadBalancer::default()
            };
            return Err(Change::Create(New::LoadBalancer(new), tags).into());
        };
        if let Some(other) = self.world.tag(id, MARK).filter(|_| !self.is_ours(id)) {
            return fail(format!(
                "the load balancer {name} belongs to the cluster {other}; choose another in {NAME_FIELD}"
            ));
        }
        if found.vpc != self.vpc() {
            return fail(format!(
                "the load balancer {name} is in {}, not in {}; choose another in {NAME_FIELD}",
                found.vpc,
                self.vpc()
            ));
        }
        if found.is_internal != (spec.scheme == Scheme::Internal) {
            return fail(format!(
                "spec.controlPlaneLoadBalancer.scheme: {name} has the other scheme, which cannot change"
            ));
        }
        if self.is_ours(id) {
            self.ensure_tags(found.kind(), id, tags)?;
            let groups = self.load_balancer_groups();
            // A network load balancer that was made without groups can never have any.
            let is_fixed = !found.is_classic && found.groups.is_empty();
            ensure(
                found.groups == groups || is_fixed,
                found.kind(),
                id,
                Edit::SetGroups(groups),
            )?;
            if found.is_classic {
                self.converge_classic(id, found)
            } else {
                self.converge_network(id, found)
            }?;
        }
        match &found.state {
            State::Failed(cause) => fail(format!("the load balancer {name} failed: {cause}")),
            State::Ready if !found.dns_name.is_empty() => Ok(()),
            _ => Err(Todo::Wait(
                "WaitForDNSName",
                format!("waiting for the load balancer {name}"),
            )),
        }
    }

    /// Returns the load balancer that has the cluster's name and type, whoever owns it.
    pub fn load_balancer(self) -> Option<(&'a String, &'a LoadBalancer)> {
        let kind = self.cluster.spec.load_balancer.kind;
        let name = self.cluster.load_balancer_name();
        let mut all = self
            .world
            .load_balancers
            .iter()
            .filter(|_| kind != LoadBalancerKind::Disabled);
        all.find(|(_, found)| {
            found.name == name && found.is_classic == (kind == LoadBalancerKind::Classic)
        })
    }

    fn converge_classic(self, id: &str, found: &LoadBalancer) -> Plan {
        let kind = found.kind();
        let port = self.cluster.port;
        let subnets = self.load_balancer_subnets(&found.subnets)?;
        // AWS allows neither two subnets in one zone nor none at all.
        let extra = &found.subnets - &subnets;
        let missing = &subnets - &found.subnets;
        ensure(
            extra.is_empty() || extra == found.subnets,
            kind,
            id,
            Edit::DetachSubnets(extra),
        )?;
        ensure(missing.is_empty(), kind, id, Edit::AttachSubnets(missing))?;
        for (at, listener) in &found.listeners {
            ensure(
                *at == port && *listener == Listener::classic(),
                kind,
                id,
                Edit::RemoveListener(*at),
            )?;
        }
        ensure(
            found.listeners.contains_key(&port),
            kind,
            id,
            Edit::AddListener(port),
        )?;
        let check = self.api_health_check();
        ensure(
            found.health_check == check,
            kind,
            id,
            Edit::SetHealthCheck(check),
        )?;
        let is_cross_zone = self.cluster.spec.load_balancer.cross_zone_load_balancing;
        let is_set = found.is_cross_zone == is_cross_zone && found.idle_timeout == IDLE_TIMEOUT;
        ensure(
            is_set,
            kind,
            id,
            Edit::SetBalancing {
                is_cross_zone,
                idle_timeout: IDLE_TIMEOUT,
            },
        )
    }

    fn converge_network(self, id: &str, found: &LoadBalancer) -> Plan {
        let cluster = self.cluster;
        let world = self.world;
        let kind = found.kind();
        let spec = &cluster.spec.load_balancer;
        let subnets = self.load_balancer_subnets(&found.subnets)?;
        ensure(
            found.subnets == subnets,
            kind,
            id,
            Edit::SetSubnets(subnets),
        )?;
        let is_cross_zone = spec.cross_zone_load_balancing;
        ensure(
            found.is_cross_zone == is_cross_zone,
            kind,
            id,
            Edit::SetBalancing {
                is_cross_zone,
                idle_timeout: 0,
            },
        )?;

        let mut wanted = BTreeMap::from([(
            cluster.port,
            ("apiserver-target-", API_PORT, self.api_health_check()),
        )]);
        for listener in &spec.additional_listeners {
            let port = i32::from(listener.port);
            let check = health_check(listener.health_check.as_ref(), "TCP", port, "/");
            if wanted
                .insert(port, ("additional-listener-", port, check))
                .is_some()
            {
                return fail(format!(
                    "spec.controlPlaneLoadBalancer.additionalListeners: {port} is the API server's port"
                ));
            }
        }
        let mut used = Vec::new();
        for (&listen, (prefix, port, check)) in &wanted {
            let listener = found.listeners.get(&listen);
            let fits = |(id, group): &(&String, &TargetGroup)| {
                self.is_ours(id) && group.name.starts_with(prefix) && group.port == *port
            };
            let fitting = world.target_groups.iter().filter(fits);
            let Some((target, group)) = fitting
                .min_by_key(|(id, _)| listener.is_none_or(|listener| listener.target != **id))
            else {
                let name = format!(
                    "{prefix}{}",
                    digest(&format!("{} {} {port}", cluster.mark(), self.vpc()), 12)
                );
                let tags = cluster.tags(&found.name, "apiserver");
                let group = TargetGroup {
                    name,
                    port: *port,
                    health_check: check.clone(),
                    attributes: Tags::new(),
                };
                return Err(Change::Create(
                    New::TargetGroup {
                        vpc: self.vpc().to_owned(),
                        group,
                    },
                    tags,
                )
                .into());
            };
            let tags = cluster.tags(&found.name, "apiserver");
            self.ensure_tags(Kind::TargetGroup, target, tags.clone())?;
            ensure(
                group.health_check == *check,
                Kind::TargetGroup,
                target,
                Edit::SetHealthCheck(check.clone()),
            )?;
            let mut attributes = target_attributes(spec.preserve_client_ip);
            attributes.retain(|key, value| group.attributes.get(key) != Some(value));
            ensure(
                attributes.is_empty(),
                Kind::TargetGroup,
                target,
                Edit::SetAttributes(attributes),
            )?;
            let Some(listener) = listener else {
                let new = New::Listener {
                    load_balancer: id.to_owned(),
                    port: listen,
                    target: target.clone(),
                };
                return Err(Change::Create(new, tags).into());
            };
            remove(
                Kind::Listener,
                (listener.target != *target).then_some(&listener.id),
            )?;
            used.push(target);
        }
        let unwanted = found
            .listeners
            .iter()
            .filter(|(port, _)| !wanted.contains_key(port));
        remove(Kind::Listener, unwanted.map(|(_, listener)| &listener.id))?;
        remove(
            Kind::TargetGroup,
            self.owned_ids(&world.target_groups)
                .filter(|id| !used.contains(id)),
        )
    }

    fn api_health_check(self) -> HealthCheck {
        let spec = &self.cluster.spec.load_balancer;
        health_check(
            spec.health_check.as_ref(),
            spec.health_check_protocol.as_deref().unwrap_or("TCP"),
            API_PORT,
            "/readyz",
        )
    }

    /// Returns the given subnets, or else one in each zone, keeping those that are in use.
    fn load_balancer_subnets(self, current: &BTreeSet<String>) -> Plan<BTreeSet<String>> {
        let spec = &self.cluster.spec.load_balancer;
        if let Some(id) = spec
            .subnets
            .iter()
            .find(|id| !self.world.subnets.contains_key(*id))
        {
            return fail(format!(
                "spec.controlPlaneLoadBalancer.subnets: {id} is not in {}",
                self.vpc()
            ));
        }
        if !spec.subnets.is_empty() {
            return Ok(spec.subnets.clone());
        }
        let is_public = spec.scheme == Scheme::InternetFacing;
        let in_use = current
            .iter()
            .filter_map(|id| Some((self.world.subnets.get(id)?.zone.clone(), id.clone())));
        let mut by_zone: BTreeMap<_, _> = in_use.collect();
        for subnet in self
            .subnets()?
            .into_iter()
            .filter(|subnet| subnet.is_public == is_public)
        {
            by_zone
                .entry(subnet.availability_zone)
                .or_insert(subnet.resource_id);
        }
        if by_zone.is_empty() {
            return fail(format!(
                "spec.controlPlaneLoadBalancer.scheme: this scheme needs a {} subnet",
                exposure(is_public)
            ));
        }
        Ok(by_zone.into_values().collect())
    }

    fn load_balancer_groups(self) -> BTreeSet<String> {
        let own = self.groups().remove(&Role::ApiserverLb);
        own.into_iter()
            .chain(&self.cluster.spec.load_balancer.additional_security_groups)
            .cloned()
            .collect()
    }
}

fn health_check(
    given: Option<&spec::HealthCheck>,
    protocol: &str,
    port: i32,
    path: &str,
) -> HealthCheck {
    let given = given.cloned().unwrap_or_default();
    let protocol = given.protocol.unwrap_or_else(|| protocol.to_owned());
    HealthCheck {
        path: protocol
            .starts_with("HTTP")
            .then(|| given.path.unwrap_or_else(|| path.to_owned())),
        protocol,
        port: given.port.unwrap_or_else(|| port.to_string()),
        interval: given.interval_seconds.unwrap_or(10),
        timeout: given.timeout_seconds.unwrap_or(5),
        healthy: given.threshold_count.unwrap_or(5),
        unhealthy: given.unhealthy_threshold_count.unwrap_or(3),
    }
}

fn target_attributes(preserve_client_ip: bool) -> Tags {
    let attributes = [
        (
            "target_health_state.unhealthy.connection_termination.enabled",
            "false",
        ),
        (
            "target_health_state.unhealthy.draining_interval_seconds",
            "300",
        ),
        (
            "preserve_client_ip.enabled",
            if preserve_client_ip { "true" } else { "false" },
        ),
    ];
    attributes
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}
