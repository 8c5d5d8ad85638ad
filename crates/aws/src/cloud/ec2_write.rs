//! Changes EC2. Everything is tagged in the call that creates it.

use aws_sdk_ec2::types::{self as ec2, ResourceType};

use super::ec2_read::{instance, state};
use super::{Cloud, Error, Result, send, text};
use crate::change::{Change, Edit, New, Reply};
use crate::world::{Kind, Rules, State, Tags};

impl Cloud {
    pub(super) async fn apply_ec2(&self, change: &Change) -> Result<Reply> {
        let reply = match change {
            Change::Create(new, tags) => Box::pin(self.create_ec2(new, tags)).await,
            Change::Edit(_, id, edit) => Box::pin(self.edit_ec2(id, edit)).await,
            Change::Delete(kind, id) => Box::pin(self.delete_ec2(*kind, id)).await,
        };
        reply?.ok_or_else(|| Error::unsupported(change))
    }

    async fn create_ec2(&self, new: &New, tags: &Tags) -> Result<Option<Reply>> {
        let client = &self.ec2;
        let on = |kind| {
            ec2::TagSpecification::builder()
                .resource_type(kind)
                .set_tags(Some(tag_list(tags)))
                .build()
        };
        let made = |id: Option<String>| Reply {
            id: id.unwrap_or_default(),
            ..Reply::default()
        };
        Ok(Some(match new {
            New::Vpc(cidr) => {
                let request = client
                    .create_vpc()
                    .cidr_block(cidr.to_string())
                    .tag_specifications(on(ResourceType::Vpc));
                // Taking it as ready lets its id be stored at once. A later pass that finds it
                // pending waits.
                made(request.send().await?.vpc.and_then(|vpc| vpc.vpc_id))
            }
            New::Subnet { vpc, cidr, zone } => {
                let request = client
                    .create_subnet()
                    .vpc_id(vpc)
                    .cidr_block(cidr.to_string())
                    .availability_zone(zone);
                made(
                    request
                        .tag_specifications(on(ResourceType::Subnet))
                        .send()
                        .await?
                        .subnet
                        .and_then(|subnet| subnet.subnet_id),
                )
            }
            New::InternetGateway => {
                let request = client
                    .create_internet_gateway()
                    .tag_specifications(on(ResourceType::InternetGateway));
                made(
                    request
                        .send()
                        .await?
                        .internet_gateway
                        .and_then(|gateway| gateway.internet_gateway_id),
                )
            }
            New::Address => {
                let request = client.allocate_address().domain(ec2::DomainType::Vpc);
                let answer = request
                    .tag_specifications(on(ResourceType::ElasticIp))
                    .send()
                    .await?;
                Reply {
                    address: text(answer.public_ip()),
                    ..made(answer.allocation_id)
                }
            }
            New::NatGateway {
                subnet,
                address,
                token,
                ..
            } => {
                let request = client
                    .create_nat_gateway()
                    .subnet_id(subnet)
                    .allocation_id(address)
                    .client_token(token);
                let gateway = request
                    .tag_specifications(on(ResourceType::Natgateway))
                    .send()
                    .await?
                    .nat_gateway;
                let gateway = gateway.unwrap_or_else(|| ec2::NatGateway::builder().build());
                let state = state(
                    gateway.state().map(|state| state.as_str()),
                    gateway.failure_message(),
                );
                Reply {
                    state,
                    ..made(gateway.nat_gateway_id)
                }
            }
            New::RouteTable { vpc, token } => {
                let request = client.create_route_table().vpc_id(vpc).client_token(token);
                let answer = request
                    .tag_specifications(on(ResourceType::RouteTable))
                    .send()
                    .await?;
                made(answer.route_table.and_then(|table| table.route_table_id))
            }
            New::Group {
                vpc,
                name,
                description,
            } => {
                let request = client
                    .create_security_group()
                    .vpc_id(vpc)
                    .group_name(name)
                    .description(description);
                made(
                    request
                        .tag_specifications(on(ResourceType::SecurityGroup))
                        .send()
                        .await?
                        .group_id,
                )
            }
            New::Bastion {
                instance: wanted,
                group,
                token,
            } => {
                let interface = ec2::InstanceNetworkInterfaceSpecification::builder()
                    .device_index(0)
                    .subnet_id(&wanted.subnet);
                let request = (client
                    .run_instances()
                    .min_count(1)
                    .max_count(1)
                    .client_token(token))
                .image_id(&wanted.image)
                .instance_type(wanted.size.as_str().into())
                .set_key_name(wanted.key.clone())
                .network_interfaces(
                    interface
                        .groups(group)
                        .associate_public_ip_address(true)
                        .build(),
                );
                let answer = request
                    .tag_specifications(on(ResourceType::Instance))
                    .send()
                    .await?;
                let found = answer.instances().first();
                let state = found.map_or(State::Pending, |found| instance(found).state);
                Reply {
                    state,
                    ..made(found.and_then(|found| found.instance_id.clone()))
                }
            }
            _ => return Ok(None),
        }))
    }

    async fn edit_ec2(&self, id: &str, edit: &Edit) -> Result<Option<Reply>> {
        const DEFAULT_ROUTE: &str = "0.0.0.0/0";
        let client = &self.ec2;
        let yes = || ec2::AttributeBooleanValue::builder().value(true).build();
        let only = |target: &String, prefix| target.starts_with(prefix).then(|| target.clone());
        Ok(Some(match edit {
            Edit::Tag(tags) | Edit::Share(tags) => {
                send!(
                    client
                        .create_tags()
                        .resources(id)
                        .set_tags(Some(tag_list(tags)))
                )
            }
            Edit::Untag(keys) => {
                let tags = keys
                    .iter()
                    .map(|key| ec2::Tag::builder().key(key).build())
                    .collect();
                send!(client.delete_tags().resources(id).set_tags(Some(tags)))
            }
            Edit::EnableDnsSupport => send!(
                client
                    .modify_vpc_attribute()
                    .vpc_id(id)
                    .enable_dns_support(yes())
            ),
            Edit::EnableDnsHostnames => send!(
                client
                    .modify_vpc_attribute()
                    .vpc_id(id)
                    .enable_dns_hostnames(yes())
            ),
            Edit::MapPublicAddresses => {
                send!(
                    client
                        .modify_subnet_attribute()
                        .subnet_id(id)
                        .map_public_ip_on_launch(yes())
                )
            }
            Edit::Attach(vpc) => send!(
                client
                    .attach_internet_gateway()
                    .internet_gateway_id(id)
                    .vpc_id(vpc)
            ),
            Edit::Detach(vpc) => send!(
                client
                    .detach_internet_gateway()
                    .internet_gateway_id(id)
                    .vpc_id(vpc)
            ),
            Edit::Associate(subnet) => {
                let answer = client
                    .associate_route_table()
                    .route_table_id(id)
                    .subnet_id(subnet)
                    .send()
                    .await?;
                Reply {
                    id: text(answer.association_id()),
                    ..Reply::default()
                }
            }
            Edit::Disassociate(link) => {
                send!(client.disassociate_route_table().association_id(link))
            }
            Edit::AddRoute(target) => {
                let request = client
                    .create_route()
                    .route_table_id(id)
                    .destination_cidr_block(DEFAULT_ROUTE);
                send!(
                    request
                        .set_gateway_id(only(target, "igw-"))
                        .set_nat_gateway_id(only(target, "nat-"))
                )
            }
            Edit::ReplaceRoute(target) => {
                let request = client
                    .replace_route()
                    .route_table_id(id)
                    .destination_cidr_block(DEFAULT_ROUTE);
                send!(
                    request
                        .set_gateway_id(only(target, "igw-"))
                        .set_nat_gateway_id(only(target, "nat-"))
                )
            }
            Edit::Authorize(rules) => {
                send!(
                    client
                        .authorize_security_group_ingress()
                        .group_id(id)
                        .set_ip_permissions(Some(permissions(rules)))
                )
            }
            Edit::Revoke(rules) => {
                send!(
                    client
                        .revoke_security_group_ingress()
                        .group_id(id)
                        .set_ip_permissions(Some(permissions(rules)))
                )
            }
            _ => return Ok(None),
        }))
    }

    async fn delete_ec2(&self, kind: Kind, id: &str) -> Result<Option<Reply>> {
        let client = &self.ec2;
        Ok(Some(match kind {
            Kind::Vpc => send!(client.delete_vpc().vpc_id(id)),
            Kind::Subnet => send!(client.delete_subnet().subnet_id(id)),
            Kind::InternetGateway => {
                send!(client.delete_internet_gateway().internet_gateway_id(id))
            }
            Kind::Address => send!(client.release_address().allocation_id(id)),
            Kind::RouteTable => send!(client.delete_route_table().route_table_id(id)),
            Kind::SecurityGroup => send!(client.delete_security_group().group_id(id)),
            Kind::NatGateway => Reply {
                state: State::Deleting,
                ..send!(client.delete_nat_gateway().nat_gateway_id(id))
            },
            Kind::Instance => Reply {
                state: State::Deleting,
                ..send!(client.terminate_instances().instance_ids(id))
            },
            _ => return Ok(None),
        }))
    }
}

fn tag_list(tags: &Tags) -> Vec<ec2::Tag> {
    tags.iter()
        .map(|(key, value)| ec2::Tag::builder().key(key).value(value).build())
        .collect()
}

fn permissions(rules: &Rules) -> Vec<ec2::IpPermission> {
    let permissions = rules.iter().map(|(rule, description)| {
        let source = &rule.source;
        let description = Some(description.clone()).filter(|text| !text.is_empty());
        // AWS ignores the ports of a protocol that has none, but moto needs them.
        let (from, to) = rule
            .ports
            .or((rule.protocol != "-1").then_some((-1, -1)))
            .unzip();
        let permission = ec2::IpPermission::builder()
            .ip_protocol(&rule.protocol)
            .set_from_port(from)
            .set_to_port(to);
        if source.starts_with("sg-") {
            permission.user_id_group_pairs(
                ec2::UserIdGroupPair::builder()
                    .group_id(source)
                    .set_description(description)
                    .build(),
            )
        } else if source.starts_with("pl-") {
            permission.prefix_list_ids(
                ec2::PrefixListId::builder()
                    .prefix_list_id(source)
                    .set_description(description)
                    .build(),
            )
        } else if source.contains(':') {
            permission.ipv6_ranges(
                ec2::Ipv6Range::builder()
                    .cidr_ipv6(source)
                    .set_description(description)
                    .build(),
            )
        } else {
            permission.ip_ranges(
                ec2::IpRange::builder()
                    .cidr_ip(source)
                    .set_description(description)
                    .build(),
            )
        }
    });
    permissions.map(|permission| permission.build()).collect()
}
