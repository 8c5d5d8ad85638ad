//! Classic load balancers.

use aws_sdk_elasticloadbalancing::types as classic;

use super::{Cloud, Error, Result, TAG_BATCH, all, found, send, text};
use crate::change::{Change, Edit, New, Reply};
use crate::cluster::API_PORT;
use crate::world::{HealthCheck, Listener, LoadBalancer, Tags, World};

impl Cloud {
    /// Reads the load balancer of this name in full.
    pub(super) async fn read_classic(&self, name: &str, world: &mut World) -> Result {
        let descriptions = found(all!(
            self.classic
                .describe_load_balancers()
                .load_balancer_names(name)
        ))?;
        self.note_classic(&descriptions.unwrap_or_default(), world)
            .await?;
        if let Some(balancer) = world.load_balancers.get_mut(name) {
            let answer = self
                .classic
                .describe_load_balancer_attributes()
                .load_balancer_name(name)
                .send()
                .await?;
            if let Some(attributes) = answer.load_balancer_attributes {
                balancer.is_cross_zone = attributes
                    .cross_zone_load_balancing
                    .is_some_and(|setting| setting.enabled);
                balancer.idle_timeout = attributes
                    .connection_settings
                    .map_or(0, |settings| settings.idle_timeout);
            }
        }
        Ok(())
    }

    /// Reads enough of every load balancer in a VPC to delete it.
    pub(super) async fn read_classic_in(&self, vpc: &str, world: &mut World) -> Result {
        let mut descriptions = all!(self.classic.describe_load_balancers())?;
        descriptions.retain(|found| found.vpc_id() == Some(vpc));
        self.note_classic(&descriptions, world).await
    }

    async fn note_classic(
        &self,
        descriptions: &[classic::LoadBalancerDescription],
        world: &mut World,
    ) -> Result {
        for batch in descriptions.chunks(TAG_BATCH) {
            let names = batch
                .iter()
                .map(|found| text(found.load_balancer_name()))
                .collect();
            for entry in self
                .classic
                .describe_tags()
                .set_load_balancer_names(Some(names))
                .send()
                .await?
                .tag_descriptions()
            {
                let tags = entry
                    .tags()
                    .iter()
                    .map(|tag| (tag.key.clone(), text(tag.value())));
                world
                    .tags
                    .insert(text(entry.load_balancer_name()), tags.collect());
            }
        }
        world.load_balancers.extend(
            descriptions
                .iter()
                .map(|found| (text(found.load_balancer_name()), load_balancer(found))),
        );
        Ok(())
    }

    pub(super) async fn apply_classic(&self, change: &Change) -> Result<Reply> {
        let client = &self.classic;
        let (name, edit) = match change {
            Change::Create(New::LoadBalancer(new), tags) => {
                let answer = (client.create_load_balancer().load_balancer_name(&new.name))
                    .scheme(if new.is_internal {
                        "internal"
                    } else {
                        "internet-facing"
                    })
                    .set_subnets(Some(new.subnets.iter().cloned().collect()))
                    .set_security_groups(Some(new.groups.iter().cloned().collect()))
                    .set_listeners(Some(
                        new.listeners
                            .keys()
                            .copied()
                            .map(listener)
                            .collect::<Result<_>>()?,
                    ))
                    .set_tags(Some(tag_list(tags)?))
                    .send()
                    .await?;
                return Ok(Reply {
                    id: new.name.clone(),
                    address: text(answer.dns_name()),
                    ..Reply::default()
                });
            }
            Change::Create(..) => return Err(Error::unsupported(change)),
            Change::Delete(_, name) => {
                return Ok(send!(
                    client.delete_load_balancer().load_balancer_name(name)
                ));
            }
            Change::Edit(_, name, edit) => (name, edit),
        };
        Ok(match edit.clone() {
            Edit::Tag(tags) => send!(
                client
                    .add_tags()
                    .load_balancer_names(name)
                    .set_tags(Some(tag_list(&tags)?))
            ),
            Edit::SetGroups(ids) => {
                let request = client
                    .apply_security_groups_to_load_balancer()
                    .load_balancer_name(name);
                send!(request.set_security_groups(Some(Vec::from_iter(ids))))
            }
            Edit::AttachSubnets(ids) => {
                send!(
                    client
                        .attach_load_balancer_to_subnets()
                        .load_balancer_name(name)
                        .set_subnets(Some(Vec::from_iter(ids)))
                )
            }
            Edit::DetachSubnets(ids) => {
                send!(
                    client
                        .detach_load_balancer_from_subnets()
                        .load_balancer_name(name)
                        .set_subnets(Some(Vec::from_iter(ids)))
                )
            }
            Edit::AddListener(port) => {
                send!(
                    client
                        .create_load_balancer_listeners()
                        .load_balancer_name(name)
                        .listeners(listener(port)?)
                )
            }
            Edit::RemoveListener(port) => {
                send!(
                    client
                        .delete_load_balancer_listeners()
                        .load_balancer_name(name)
                        .load_balancer_ports(port)
                )
            }
            Edit::SetHealthCheck(check) => {
                let check = classic::HealthCheck::builder()
                    .target(format!(
                        "{}:{}{}",
                        check.protocol,
                        check.port,
                        check.path.unwrap_or_default()
                    ))
                    .interval(check.interval)
                    .timeout(check.timeout)
                    .healthy_threshold(check.healthy)
                    .unhealthy_threshold(check.unhealthy);
                send!(
                    client
                        .configure_health_check()
                        .load_balancer_name(name)
                        .health_check(check.build()?)
                )
            }
            Edit::SetBalancing {
                is_cross_zone,
                idle_timeout,
            } => {
                let attributes = classic::LoadBalancerAttributes::builder()
                    .cross_zone_load_balancing(
                        classic::CrossZoneLoadBalancing::builder()
                            .enabled(is_cross_zone)
                            .build(),
                    )
                    .connection_settings(
                        classic::ConnectionSettings::builder()
                            .idle_timeout(idle_timeout)
                            .build()?,
                    );
                send!(
                    client
                        .modify_load_balancer_attributes()
                        .load_balancer_name(name)
                        .load_balancer_attributes(attributes.build())
                )
            }
            _ => return Err(Error::unsupported(change)),
        })
    }
}

fn load_balancer(found: &classic::LoadBalancerDescription) -> LoadBalancer {
    let listeners = found
        .listener_descriptions()
        .iter()
        .filter_map(|entry| entry.listener());
    LoadBalancer {
        name: text(found.load_balancer_name()),
        is_classic: true,
        is_internal: found.scheme() == Some("internal"),
        vpc: text(found.vpc_id()),
        dns_name: text(found.dns_name()),
        subnets: found.subnets().iter().cloned().collect(),
        groups: found.security_groups().iter().cloned().collect(),
        listeners: listeners
            .map(|found| {
                (
                    found.load_balancer_port,
                    Listener {
                        id: String::new(),
                        target: found.instance_port.to_string(),
                    },
                )
            })
            .collect(),
        health_check: found.health_check().map(health_check).unwrap_or_default(),
        ..LoadBalancer::default()
    }
}

/// Takes apart a target such as `HTTPS:6443/readyz`.
fn health_check(check: &classic::HealthCheck) -> HealthCheck {
    let (protocol, rest) = check.target.split_once(':').unwrap_or_default();
    let (port, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    HealthCheck {
        protocol: protocol.to_owned(),
        port: port.to_owned(),
        path: (!path.is_empty()).then(|| path.to_owned()),
        interval: check.interval,
        timeout: check.timeout,
        healthy: check.healthy_threshold,
        unhealthy: check.unhealthy_threshold,
    }
}

fn listener(port: i32) -> Result<classic::Listener> {
    Ok(classic::Listener::builder()
        .protocol("TCP")
        .load_balancer_port(port)
        .instance_protocol("TCP")
        .instance_port(API_PORT)
        .build()?)
}

fn tag_list(tags: &Tags) -> Result<Vec<classic::Tag>> {
    tags.iter()
        .map(|(key, value)| Ok(classic::Tag::builder().key(key).value(value).build()?))
        .collect()
}
