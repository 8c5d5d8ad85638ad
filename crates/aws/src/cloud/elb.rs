//! Network load balancers, with their listeners and target groups.

use aws_sdk_elasticloadbalancingv2::types as elb;

use super::{Cloud, Error, Result, TAG_BATCH, all, found, send, text};
use crate::change::{Change, Edit, New, Reply};
use crate::world::{HealthCheck, Kind, Listener, LoadBalancer, State, Tags, TargetGroup, World};

const CROSS_ZONE: &str = "load_balancing.cross_zone.enabled";

/// Sets the health check on a request to create or to modify a target group.
macro_rules! with_health_check {
    ($request:expr, $check:expr) => {
        $request
            .health_check_protocol($check.protocol.as_str().into())
            .health_check_port(&$check.port)
            .set_health_check_path($check.path.clone())
            .health_check_interval_seconds($check.interval)
            .health_check_timeout_seconds($check.timeout)
            .healthy_threshold_count($check.healthy)
            .unhealthy_threshold_count($check.unhealthy)
    };
}

impl Cloud {
    /// Reads the load balancer of this name in full, and the VPC's target groups that have CAPA's
    /// names.
    pub(super) async fn read_network(&self, name: &str, vpc: &str, world: &mut World) -> Result {
        for found in
            found(all!(self.elb.describe_load_balancers().names(name)))?.unwrap_or_default()
        {
            let arn = text(found.load_balancer_arn());
            let mut balancer = load_balancer(&found);
            let answer = self
                .elb
                .describe_load_balancer_attributes()
                .load_balancer_arn(&arn)
                .send()
                .await?;
            balancer.is_cross_zone = answer
                .attributes()
                .iter()
                .any(|entry| (entry.key(), entry.value()) == (Some(CROSS_ZONE), Some("true")));
            for listener in all!(self.elb.describe_listeners().load_balancer_arn(&arn))? {
                let target = text(
                    listener
                        .default_actions()
                        .first()
                        .and_then(|action| action.target_group_arn()),
                );
                balancer.listeners.insert(
                    listener.port().unwrap_or_default(),
                    Listener {
                        id: text(listener.listener_arn()),
                        target,
                    },
                );
            }
            world.load_balancers.insert(arn, balancer);
        }
        self.read_target_groups(vpc, world).await?;
        world.target_groups.retain(|_, group| {
            ["apiserver-target-", "additional-listener-"]
                .iter()
                .any(|prefix| group.name.starts_with(prefix))
        });
        for (arn, group) in &mut world.target_groups {
            let answer = self
                .elb
                .describe_target_group_attributes()
                .target_group_arn(arn)
                .send()
                .await?;
            group.attributes = answer
                .attributes()
                .iter()
                .map(|entry| (text(entry.key()), text(entry.value())))
                .collect();
        }
        self.read_network_tags(world).await
    }

    /// Reads enough of every load balancer and target group in a VPC to delete it.
    pub(super) async fn read_network_in(&self, vpc: &str, world: &mut World) -> Result {
        for found in all!(self.elb.describe_load_balancers())?
            .iter()
            .filter(|found| found.vpc_id() == Some(vpc))
        {
            world
                .load_balancers
                .insert(text(found.load_balancer_arn()), load_balancer(found));
        }
        self.read_target_groups(vpc, world).await?;
        self.read_network_tags(world).await
    }

    async fn read_target_groups(&self, vpc: &str, world: &mut World) -> Result {
        for found in all!(self.elb.describe_target_groups())?
            .iter()
            .filter(|found| found.vpc_id() == Some(vpc))
        {
            let protocol = text(
                found
                    .health_check_protocol()
                    .map(|protocol| protocol.as_str()),
            );
            let health_check = HealthCheck {
                path: found
                    .health_check_path
                    .clone()
                    .filter(|_| protocol.starts_with("HTTP")),
                protocol,
                port: text(found.health_check_port()),
                interval: found.health_check_interval_seconds().unwrap_or_default(),
                timeout: found.health_check_timeout_seconds().unwrap_or_default(),
                healthy: found.healthy_threshold_count().unwrap_or_default(),
                unhealthy: found.unhealthy_threshold_count().unwrap_or_default(),
            };
            let name = text(found.target_group_name());
            let port = found.port().unwrap_or_default();
            world.target_groups.insert(
                text(found.target_group_arn()),
                TargetGroup {
                    name,
                    port,
                    health_check,
                    attributes: Tags::new(),
                },
            );
        }
        Ok(())
    }

    async fn read_network_tags(&self, world: &mut World) -> Result {
        let balancers = world
            .load_balancers
            .iter()
            .filter(|(_, balancer)| !balancer.is_classic)
            .map(|(arn, _)| arn);
        let arns: Vec<_> = balancers
            .chain(world.target_groups.keys())
            .cloned()
            .collect();
        for batch in arns.chunks(TAG_BATCH) {
            for entry in self
                .elb
                .describe_tags()
                .set_resource_arns(Some(batch.to_vec()))
                .send()
                .await?
                .tag_descriptions()
            {
                let tags = entry
                    .tags()
                    .iter()
                    .map(|tag| (text(tag.key()), text(tag.value())));
                world
                    .tags
                    .insert(text(entry.resource_arn()), tags.collect());
            }
        }
        Ok(())
    }

    pub(super) async fn apply_network(&self, change: &Change) -> Result<Reply> {
        let client = &self.elb;
        let made = |arn: Option<&str>| Reply {
            id: text(arn),
            ..Reply::default()
        };
        Ok(match change.clone() {
            Change::Create(New::LoadBalancer(new), tags) => {
                let answer = (client
                    .create_load_balancer()
                    .name(new.name)
                    .r#type(elb::LoadBalancerTypeEnum::Network))
                .scheme(
                    if new.is_internal {
                        "internal"
                    } else {
                        "internet-facing"
                    }
                    .into(),
                )
                .set_subnets(Some(Vec::from_iter(new.subnets)))
                .set_security_groups(Some(Vec::from_iter(new.groups)))
                .set_tags(tag_list(tags))
                .send()
                .await?;
                let found = answer.load_balancers().first();
                let LoadBalancer {
                    dns_name, state, ..
                } = found.map(load_balancer).unwrap_or_default();
                Reply {
                    address: dns_name,
                    state,
                    ..made(found.and_then(|found| found.load_balancer_arn()))
                }
            }
            Change::Create(New::TargetGroup { vpc, group }, tags) => {
                let request = client
                    .create_target_group()
                    .name(group.name)
                    .vpc_id(vpc)
                    .protocol(elb::ProtocolEnum::Tcp)
                    .port(group.port);
                let answer = with_health_check!(request, group.health_check)
                    .set_tags(tag_list(tags))
                    .send()
                    .await?;
                made(
                    answer
                        .target_groups()
                        .first()
                        .and_then(|group| group.target_group_arn()),
                )
            }
            Change::Create(
                New::Listener {
                    load_balancer,
                    port,
                    target,
                },
                tags,
            ) => {
                let forward = elb::Action::builder()
                    .r#type(elb::ActionTypeEnum::Forward)
                    .target_group_arn(target)
                    .build();
                let request = client
                    .create_listener()
                    .load_balancer_arn(load_balancer)
                    .protocol(elb::ProtocolEnum::Tcp)
                    .port(port);
                let answer = request
                    .default_actions(forward)
                    .set_tags(tag_list(tags))
                    .send()
                    .await?;
                made(
                    answer
                        .listeners()
                        .first()
                        .and_then(|listener| listener.listener_arn()),
                )
            }
            Change::Edit(_, arn, Edit::Tag(tags)) => {
                send!(
                    client
                        .add_tags()
                        .resource_arns(arn)
                        .set_tags(tag_list(tags))
                )
            }
            Change::Edit(_, arn, Edit::SetGroups(ids)) => {
                send!(
                    client
                        .set_security_groups()
                        .load_balancer_arn(arn)
                        .set_security_groups(Some(Vec::from_iter(ids)))
                )
            }
            Change::Edit(_, arn, Edit::SetSubnets(ids)) => {
                send!(
                    client
                        .set_subnets()
                        .load_balancer_arn(arn)
                        .set_subnets(Some(Vec::from_iter(ids)))
                )
            }
            Change::Edit(_, arn, Edit::SetBalancing { is_cross_zone, .. }) => {
                let attribute = elb::LoadBalancerAttribute::builder()
                    .key(CROSS_ZONE)
                    .value(is_cross_zone.to_string())
                    .build();
                send!(
                    client
                        .modify_load_balancer_attributes()
                        .load_balancer_arn(arn)
                        .attributes(attribute)
                )
            }
            Change::Edit(_, arn, Edit::SetHealthCheck(check)) => {
                send!(with_health_check!(
                    client.modify_target_group().target_group_arn(arn),
                    check
                ))
            }
            Change::Edit(_, arn, Edit::SetAttributes(attributes)) => {
                let list = attributes.into_iter().map(|(key, value)| {
                    elb::TargetGroupAttribute::builder()
                        .key(key)
                        .value(value)
                        .build()
                });
                send!(
                    client
                        .modify_target_group_attributes()
                        .target_group_arn(arn)
                        .set_attributes(Some(list.collect()))
                )
            }
            Change::Delete(Kind::LoadBalancer, arn) => {
                send!(client.delete_load_balancer().load_balancer_arn(arn))
            }
            Change::Delete(Kind::TargetGroup, arn) => {
                send!(client.delete_target_group().target_group_arn(arn))
            }
            Change::Delete(Kind::Listener, arn) => {
                send!(client.delete_listener().listener_arn(arn))
            }
            _ => return Err(Error::unsupported(change)),
        })
    }
}

fn load_balancer(found: &elb::LoadBalancer) -> LoadBalancer {
    LoadBalancer {
        name: text(found.load_balancer_name()),
        is_internal: found.scheme() == Some(&elb::LoadBalancerSchemeEnum::Internal),
        vpc: text(found.vpc_id()),
        dns_name: text(found.dns_name()),
        state: match found.state().and_then(|state| state.code()) {
            Some(elb::LoadBalancerStateEnum::Provisioning) => State::Pending,
            Some(elb::LoadBalancerStateEnum::Failed) => {
                State::Failed(text(found.state().and_then(|state| state.reason())))
            }
            _ => State::Ready,
        },
        subnets: found
            .availability_zones()
            .iter()
            .map(|zone| text(zone.subnet_id()))
            .collect(),
        groups: found.security_groups().iter().cloned().collect(),
        ..LoadBalancer::default()
    }
}

fn tag_list(tags: Tags) -> Option<Vec<elb::Tag>> {
    Some(
        tags.into_iter()
            .map(|(key, value)| elb::Tag::builder().key(key).value(value).build())
            .collect(),
    )
}
