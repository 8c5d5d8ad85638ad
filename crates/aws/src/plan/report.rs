//! What a finished step writes into the AWSCluster, for Cluster API and for CAPA's machine
//! controller.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::{Planner, Step};
use crate::crds::Contract;
use crate::world::State;

impl Planner<'_> {
    /// Fills in the spec and status of the AWSCluster with the outcome of a step.
    pub fn report(self, step: Step, object: &mut Value) {
        let world = self.world;
        match step {
            Step::Vpc => {
                let id = self.vpc();
                let vpc = &mut object["spec"]["network"]["vpc"];
                vpc["id"] = json!(id);
                vpc["cidrBlock"] = json!(world.vpcs.get(id).map(|vpc| vpc.cidr));
                if self.manages_vpc() {
                    vpc["tags"] = json!(self.vpc_tags());
                }
            }
            Step::InternetGateway => {
                set(
                    &mut object["spec"]["network"]["vpc"],
                    "internetGatewayId",
                    world.internet_gateway_of(self.vpc()).map(|id| json!(id)),
                );
            }
            Step::Subnets | Step::RouteTables => self.report_subnets(step, object),
            Step::NatGateways => {
                object["status"]["networkStatus"]["natGatewaysIPs"] = json!(self.nat_addresses())
            }
            Step::SecurityGroups => {
                let groups = self.groups().into_iter().map(|(role, id)| {
                    (
                        role.name().to_owned(),
                        json!({"id": id, "name": world.groups[id].name}),
                    )
                });
                object["status"]["networkStatus"]["securityGroups"] =
                    Value::Object(groups.collect());
            }
            Step::Bastion => set(&mut object["status"], "bastion", self.bastion_status()),
            Step::LoadBalancer => set(
                &mut object["status"]["networkStatus"],
                "apiServerElb",
                self.load_balancer_status(),
            ),
            Step::Ownership | Step::Events | Step::Leftovers => {}
        }
    }

    /// Writes the endpoint, the failure domains and `ready`, once every step is done.
    pub fn report_ready(self, contract: Contract, object: &mut Value) {
        let balancer = self.load_balancer().map(|(_, balancer)| balancer);
        if let Some(balancer) =
            balancer.filter(|_| self.cluster.spec.control_plane_endpoint.host.is_empty())
        {
            object["spec"]["controlPlaneEndpoint"] =
                json!({"host": balancer.dns_name, "port": self.cluster.port});
        }
        let zones = self.load_balancer_zones();
        let private = self
            .subnets()
            .unwrap_or_default()
            .into_iter()
            .filter(|subnet| !subnet.is_public);
        let domains = private.map(|subnet| {
            let is_served = balancer.is_none() || zones.contains(&subnet.availability_zone);
            (subnet.availability_zone, is_served)
        });
        let domains = BTreeMap::from_iter(domains).into_iter();
        let status = &mut object["status"];
        status["ready"] = json!(true);
        match contract {
            Contract::V1beta1 => {
                let domain = |(zone, is_served)| (zone, json!({"controlPlane": is_served}));
                status["failureDomains"] = Value::Object(domains.map(domain).collect());
            }
            Contract::V1beta2 => {
                let domain = |(zone, is_served)| json!({"name": zone, "controlPlane": is_served});
                status["failureDomains"] = domains.map(domain).collect();
                status["initialization"] = json!({"provisioned": true});
            }
        }
    }

    fn report_subnets(self, step: Step, object: &mut Value) {
        let Ok(subnets) = self.subnets() else { return };
        let network = &mut object["spec"]["network"];
        let entries = subnets.into_iter().enumerate().map(|(at, mut subnet)| {
            // Fields that we only tolerate stay as they are.
            let mut entry = network["subnets"][at]
                .as_object()
                .cloned()
                .unwrap_or_else(Map::new);
            if step == Step::RouteTables {
                subnet.route_table_id = self
                    .world
                    .route_table_of(&subnet.resource_id)
                    .map(|(id, _)| id.clone());
                let gateway = self
                    .world
                    .nat_gateways_in(&subnet.resource_id)
                    .next()
                    .map(|(id, _)| id.clone());
                subnet.nat_gateway_id = gateway;
                entry.remove("natGatewayId");
            }
            entry.extend(json!(subnet).as_object().cloned().unwrap_or_default());
            Value::Object(entry)
        });
        network["subnets"] = Value::Array(entries.collect());
    }

    fn bastion_status(self) -> Option<Value> {
        let (id, bastion) = self.bastion()?;
        let mut status = json!({"id": id, "type": bastion.size, "imageId": bastion.image, "subnetId": bastion.subnet});
        set(
            &mut status,
            "instanceState",
            (bastion.state == State::Ready && bastion.public_ip.is_some())
                .then(|| json!("running")),
        );
        for (field, value) in [
            ("sshKeyName", &bastion.key),
            ("privateIp", &bastion.private_ip),
            ("publicIp", &bastion.public_ip),
        ] {
            set(&mut status, field, value.as_ref().map(|value| json!(value)));
        }
        Some(status)
    }

    fn load_balancer_status(self) -> Option<Value> {
        let (id, balancer) = self.load_balancer()?;
        let spec = &self.cluster.spec.load_balancer;
        let mut status = json!({
            "name": balancer.name,
            "dnsName": balancer.dns_name,
            "scheme": spec.scheme,
            "loadBalancerType": spec.kind,
            "availabilityZones": self.load_balancer_zones(),
            "subnetIds": balancer.subnets,
            "securityGroupIds": balancer.groups,
            "tags": self.world.tags.get(id).cloned().unwrap_or_default(),
        });
        set(
            &mut status,
            "arn",
            (!balancer.is_classic).then(|| json!(id)),
        );
        Some(status)
    }

    fn load_balancer_zones(self) -> BTreeSet<String> {
        let subnets = self
            .load_balancer()
            .into_iter()
            .flat_map(|(_, balancer)| &balancer.subnets);
        subnets
            .filter_map(|id| Some(self.world.subnets.get(id)?.zone.clone()))
            .collect()
    }
}

/// Sets a field, or removes it.
fn set(object: &mut Value, field: &str, value: Option<Value>) {
    match (value, object.as_object_mut()) {
        (Some(value), _) => object[field] = value,
        (None, Some(fields)) => _ = fields.remove(field),
        (None, None) => *object = json!({}),
    }
}
