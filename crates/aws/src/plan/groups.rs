//! The security groups and their ingress rules.

use std::collections::BTreeMap;

use ipnet::IpNet;

use super::{Plan, Planner, ensure, fail};
use crate::change::{Change, Edit, New};
use crate::cluster::API_PORT;
use crate::spec::{IngressRule, LoadBalancerKind, Role, Scheme};
use crate::world::{Kind, Rule, Rules};

const ANYWHERE: &str = "0.0.0.0/0";

impl<'a> Planner<'a> {
    pub(super) fn converge_groups(self) -> Plan {
        let cluster = self.cluster;
        let kind = Kind::SecurityGroup;
        let ids = self.groups();
        let mut ours = Vec::new();
        for role in self.roles() {
            let name = cluster.group_name(role);
            let mut tags = cluster.tags(&name, role.name());
            // The cloud provider refuses an instance that has this tag on more than one group.
            tags.remove(&cluster.cloud_tag());
            tags.extend((role == Role::Lb).then(|| (cluster.cloud_tag(), "owned".to_owned())));
            match (
                ids.get(&role),
                cluster.spec.network.security_group_overrides.get(&role),
            ) {
                (Some(_), Some(_)) => {}
                (None, Some(id)) => {
                    return fail(format!(
                        "spec.network.securityGroupOverrides: {id} is not in {}",
                        self.vpc()
                    ));
                }
                (Some(id), None) if self.is_ours(id) => {
                    self.ensure_tags(kind, id, tags)?;
                    ours.push((role, *id));
                }
                (Some(id), None) => {
                    return fail(format!(
                        "the security group {name} ({id}) is not this cluster's; delete it, or name it in securityGroupOverrides"
                    ));
                }
                (None, None) => {
                    let description =
                        format!("Kubernetes cluster {}: {}", cluster.name, role.name());
                    return Err(Change::Create(
                        New::Group {
                            vpc: self.vpc().to_owned(),
                            name,
                            description,
                        },
                        tags,
                    )
                    .into());
                }
            }
        }
        for (role, id) in ours {
            let wanted = self.rules(role, &ids);
            let found = &self.world.groups[id].rules;
            let missing = difference(&wanted, found);
            ensure(missing.is_empty(), kind, id, Edit::Authorize(missing))?;
            // The cloud provider keeps its own rules in the `lb` group.
            let unwanted = difference(found, &wanted);
            ensure(
                unwanted.is_empty() || role == Role::Lb,
                kind,
                id,
                Edit::Revoke(unwanted),
            )?;
        }
        Ok(())
    }

    fn roles(self) -> impl Iterator<Item = Role> {
        let bastion = self.cluster.spec.bastion.enabled.then_some(Role::Bastion);
        bastion
            .into_iter()
            .chain([Role::ApiserverLb, Role::Lb, Role::Controlplane, Role::Node])
    }

    /// Returns the id of each role's group, where that exists.
    pub(super) fn groups(self) -> BTreeMap<Role, &'a String> {
        let find = |role| match self
            .cluster
            .spec
            .network
            .security_group_overrides
            .get(&role)
        {
            Some(id) => self.world.groups.get_key_value(id),
            None => self
                .world
                .groups
                .iter()
                .find(|(_, group)| group.name == self.cluster.group_name(role)),
        };
        self.roles()
            .filter_map(|role| Some((role, find(role)?.0)))
            .collect()
    }

    fn rules(self, role: Role, ids: &BTreeMap<Role, &String>) -> Rules {
        use Role::*;
        let spec = &self.cluster.spec;
        let network = &spec.network;
        let balancer = &spec.load_balancer;
        let port = self.cluster.port;
        let groups = |roles: &[Role]| {
            roles
                .iter()
                .filter_map(|role| ids.get(role))
                .map(|id| id.to_string())
                .collect::<Vec<_>>()
        };
        let ranges = |cidrs: &[IpNet]| {
            cidrs
                .iter()
                .map(|cidr| cidr.trunc().to_string())
                .collect::<Vec<_>>()
        };
        let or_anywhere = |sources: Vec<String>| {
            if sources.is_empty() {
                vec![ANYWHERE.to_owned()]
            } else {
                sources
            }
        };
        let vpc = || {
            self.world
                .vpcs
                .get(self.vpc())
                .map(|vpc| vpc.cidr.to_string())
                .into_iter()
                .collect::<Vec<_>>()
        };
        let gateways = || {
            self.nat_addresses()
                .iter()
                .map(|ip| format!("{ip}/32"))
                .collect::<Vec<_>>()
        };

        let mut rules = Rules::new();
        let mut allow =
            |description: &str, protocol: &str, from: i32, to: i32, sources: Vec<String>| {
                for source in sources {
                    rules
                        .entry(Rule::new(protocol, from, to, &source))
                        .or_insert_with(|| description.to_owned());
                }
            };
        if matches!(role, Controlplane | Node) {
            let machines = || groups(&[Controlplane, Node]);
            match &network.cni {
                Some(cni) => {
                    for rule in &cni.cni_ingress_rules {
                        allow(
                            &rule.description,
                            &rule.protocol,
                            rule.from_port,
                            rule.to_port,
                            machines(),
                        );
                    }
                }
                None => {
                    allow("bgp (calico)", "tcp", 179, 179, machines());
                    allow("IP-in-IP (calico)", "4", -1, 65535, machines());
                }
            }
            allow("SSH", "tcp", 22, 22, groups(&[Bastion]));
        }
        let additional: &[IngressRule] = match role {
            Controlplane => {
                allow(
                    "Kubernetes API",
                    "tcp",
                    API_PORT,
                    API_PORT,
                    groups(&[ApiserverLb, Controlplane, Node]),
                );
                allow("etcd", "tcp", 2379, 2379, groups(&[Controlplane]));
                allow("etcd peer", "tcp", 2380, 2380, groups(&[Controlplane]));
                &network.additional_control_plane_ingress_rules
            }
            Node => {
                allow(
                    "Node Port Services",
                    "tcp",
                    30000,
                    32767,
                    or_anywhere(ranges(&network.node_port_ingress_rule_cidr_blocks)),
                );
                allow(
                    "Kubelet API",
                    "tcp",
                    10250,
                    10250,
                    groups(&[Controlplane, Node]),
                );
                &network.additional_node_ingress_rules
            }
            ApiserverLb => {
                let kubelets = if balancer.scheme == Scheme::Internal {
                    vpc()
                } else {
                    or_anywhere(gateways())
                };
                allow("Kubernetes API", "tcp", port, port, kubelets);
                if balancer.ingress_rules.is_empty() {
                    allow(
                        "Kubernetes API",
                        "tcp",
                        port,
                        port,
                        vec![ANYWHERE.to_owned()],
                    );
                }
                &balancer.ingress_rules
            }
            Lb if balancer.kind == LoadBalancerKind::Nlb => {
                for port in balancer
                    .additional_listeners
                    .iter()
                    .map(|listener| listener.port.into())
                    .chain([port])
                {
                    let clients = if balancer.preserve_client_ip {
                        vec![ANYWHERE.to_owned()]
                    } else {
                        vpc()
                    };
                    allow("Network load balancer", "tcp", port, port, clients);
                }
                &[]
            }
            Bastion if !spec.bastion.disable_ingress_rules => {
                // CAPA's webhook adds `::/0`, which means nothing in a VPC without IPv6.
                let mut sources = or_anywhere(ranges(&spec.bastion.allowed_cidr_blocks));
                sources.retain(|source| !source.contains(':'));
                allow("SSH", "tcp", 22, 22, sources);
                &[]
            }
            Lb | Bastion => &[],
        };
        for rule in additional {
            let mut sources = [
                ranges(&rule.cidr_blocks),
                ranges(&rule.ipv6_cidr_blocks),
                groups(&rule.source_security_group_roles),
            ]
            .concat();
            sources.extend(rule.source_security_group_ids.iter().cloned());
            if rule.from_nat_gateways {
                sources.extend(gateways());
            } else if sources.is_empty() {
                sources = groups(&[Controlplane]);
            }
            allow(
                &rule.description,
                &rule.protocol,
                rule.from_port,
                rule.to_port,
                sources,
            );
        }
        rules
    }
}

fn difference(rules: &Rules, others: &Rules) -> Rules {
    let mut rules = rules.clone();
    rules.retain(|rule, _| !others.contains_key(rule));
    rules
}
