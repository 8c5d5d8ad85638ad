//! The pod ports and pool addresses given to Gateways, as one ConfigMap records them.
//!
//! Every replica binds only what is recorded, and only the leader records more, so they all agree,
//! also after a restart. Values are handed out in a circle: one that is freed is reused last.
//!
//! What the record lacks is first looked for in the cluster, which still sends traffic there. If it
//! were shared out anew, one Gateway could get another's.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::sync::Arc;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tombolo_api::core::{Address, ConfigMap};
use tombolo_api::gateway::Gateway;
use tombolo_api::{ObjectRef, Owned, keys};
use tombolo_model::Transport;

use super::bindings::Demand;
use super::{Front, service};
use crate::engine::Context;
use crate::gateway::Plan;

/// Below the ephemeral range, and above our own admin and probe ports.
const POD_PORTS: RangeInclusive<u128> = 10_000..=29_999;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Assignments {
    /// By Gateway and port, such as `Gateway shop/web 443/TCP`.
    ports: BTreeMap<String, u16>,
    /// By Gateway.
    addresses: BTreeMap<String, IpAddr>,
    last_port: Option<u16>,
    last_address: Option<IpAddr>,
    /// Kong has run a configuration of ours, so a push can no longer wipe what its own controller
    /// made.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_taken_over_kong: bool,
}

impl Assignments {
    pub(super) fn of_ports(cx: &mut Context<'_>, demands: &[Demand<'_>]) -> Self {
        let mut recorded = Self::recorded(cx);
        let mut used: BTreeSet<u16> = recorded.ports.values().copied().collect();
        for Demand { plan, fronts, .. } in demands {
            for &front in fronts {
                if recorded.port(&plan.id, front).is_none()
                    && let Some(port) = service::live_port(cx, &plan.id, front)
                    && POD_PORTS.contains(&port.into())
                    && (used.insert(port) || recorded.port(&plan.id, twin(front)) == Some(port))
                {
                    recorded.ports.insert(port_key(&plan.id, front), port);
                }
            }
        }
        recorded.propose(cx, |next| next.assign_ports(demands));
        recorded
    }

    pub(super) fn of_addresses(cx: &mut Context<'_>, demands: &[Demand<'_>], pool: IpNet) -> Self {
        let mut recorded = Self::recorded(cx);
        let plans: Vec<&Plan> = demands.iter().map(|demand| demand.plan).collect();
        let mut used: BTreeSet<IpAddr> = recorded.addresses.values().copied().collect();
        for plan in plans.iter().filter(|plan| plan.addresses.is_empty()) {
            if recorded.address(&plan.id).is_none()
                && let Some(gateway) = cx.get::<Gateway>(&plan.id)
                && let [Address::Ip(address)] = gateway.published[..]
                && pool.contains(&address)
                && used.insert(address)
            {
                recorded.addresses.insert(plan.id.to_string(), address);
            }
        }
        recorded.propose(cx, |next| next.assign_addresses(&plans, pool));
        recorded
    }

    /// A record that is missing or garbled is an empty one.
    pub fn recorded(cx: &mut Context<'_>) -> Self {
        let text = cx
            .get::<ConfigMap>(&cx.config.assignments())
            .and_then(|map| map.data.get(ConfigMap::ASSIGNMENTS));
        text.and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    /// Asks for the record to become what `update` makes of this one.
    pub fn propose(&self, cx: &mut Context<'_>, update: impl FnOnce(&mut Self)) {
        let id = cx.config.assignments();
        let mut next = self.clone();
        update(&mut next);
        let manifest = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "namespace": id.namespace,
                "name": id.name,
                "labels": { keys::MANAGED_BY: "tombolo", keys::INSTANCE: cx.config.instance() },
            },
            "data": { ConfigMap::ASSIGNMENTS: json!(next).to_string() },
        });
        cx.own(id, Owned::Apply(Arc::new(manifest)));
    }

    pub fn port(&self, gateway: &ObjectRef, front: Front) -> Option<u16> {
        self.ports.get(&port_key(gateway, front)).copied()
    }

    pub fn address(&self, gateway: &ObjectRef) -> Option<IpAddr> {
        self.addresses.get(&gateway.to_string()).copied()
    }

    fn assign_ports(&mut self, demands: &[Demand<'_>]) {
        // TCP and UDP on one port share a pod port, as AWS's load balancers have one target for both.
        // Only one of such a pair is given a port of its own.
        let mut wanted = Vec::new();
        let mut sharing = Vec::new();
        for Demand { plan, fronts, .. } in demands {
            let fronts_wanted: BTreeSet<&Front> = fronts.iter().collect();
            for &front in fronts {
                let shares = fronts_wanted.contains(&twin(front))
                    && match (self.port(&plan.id, front), self.port(&plan.id, twin(front))) {
                        (None, Some(_)) => true,
                        (own, other) => own == other && front.0 == Transport::Udp,
                    };
                if shares {
                    sharing.push((&plan.id, front));
                } else {
                    wanted.push(port_key(&plan.id, front));
                }
            }
        }
        let circle = Circle {
            range: POD_PORTS,
            reserved: BTreeSet::new(),
            number: u128::from,
        };
        circle.assign(&mut self.ports, &mut self.last_port, wanted, |number| {
            number as u16
        });
        for (gateway, front) in sharing {
            if let Some(port) = self.port(gateway, twin(front)) {
                self.ports.insert(port_key(gateway, front), port);
            }
        }
    }

    fn assign_addresses(&mut self, plans: &[&Plan], pool: IpNet) {
        let number = |ip: IpAddr| match ip {
            IpAddr::V4(ip) => ip.to_bits().into(),
            IpAddr::V6(ip) => ip.to_bits(),
        };
        let address = |number: u128| match pool {
            IpNet::V4(_) => Ipv4Addr::from_bits(number as u32).into(),
            IpNet::V6(_) => Ipv6Addr::from_bits(number).into(),
        };
        // The first and last addresses of a range name the network and its broadcast.
        let edge = u128::from(pool.max_prefix_len() - pool.prefix_len() > 1);
        let range = number(pool.network()) + edge..=number(pool.broadcast()) - edge;
        let served = plans.iter().filter(|plan| plan.halt().is_none());
        let reserved = served
            .flat_map(|plan| &plan.addresses)
            .map(|ip| number(*ip))
            .collect();
        let wanted = plans
            .iter()
            .filter(|plan| plan.addresses.is_empty())
            .map(|plan| plan.id.to_string());
        Circle {
            range,
            reserved,
            number,
        }
        .assign(
            &mut self.addresses,
            &mut self.last_address,
            wanted.collect(),
            address,
        );
    }
}

/// The same port on the other transport.
fn twin((transport, port): Front) -> Front {
    match transport {
        Transport::Tcp => (Transport::Udp, port),
        Transport::Udp => (Transport::Tcp, port),
    }
}

fn port_key(gateway: &ObjectRef, (transport, port): Front) -> String {
    format!("{gateway} {port}/{transport}")
}

struct Circle<T> {
    range: RangeInclusive<u128>,
    /// Never handed out, though whoever already has one keeps it.
    reserved: BTreeSet<u128>,
    number: fn(T) -> u128,
}

impl<T: Copy> Circle<T> {
    /// Frees what is no longer wanted, and serves the rest in order while values last.
    fn assign(
        self,
        held: &mut BTreeMap<String, T>,
        last: &mut Option<T>,
        wanted: Vec<String>,
        value: impl Fn(u128) -> T,
    ) {
        let keys: BTreeSet<&String> = wanted.iter().collect();
        let mut used = BTreeSet::new();
        held.retain(|key, held| {
            let number = (self.number)(*held);
            keys.contains(key) && self.range.contains(&number) && used.insert(number)
        });
        let start = *self.range.start();
        let end = *self.range.end();
        let after = last
            .map(self.number)
            .filter(|last| (start..end).contains(last))
            .map_or(start, |last| last + 1);
        let mut free = (after..=end)
            .chain(start..after)
            .filter(|number| !used.contains(number) && !self.reserved.contains(number));
        for key in wanted {
            if !held.contains_key(&key)
                && let Some(number) = free.next()
            {
                held.insert(key, *last.insert(value(number)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn held_values_stay_and_a_freed_one_is_reused_last() {
        let mut held = BTreeMap::new();
        let mut last = None;
        let mut assign = |wanted: &str| {
            let circle = Circle {
                range: 1..=3,
                reserved: BTreeSet::new(),
                number: |number| number,
            };
            circle.assign(
                &mut held,
                &mut last,
                wanted.split(' ').map(str::to_owned).collect(),
                |number| number,
            );
            held.iter()
                .map(|(key, number)| format!("{key}{number}"))
                .collect::<String>()
        };
        assert_eq!(assign("a b"), "a1b2");
        assert_eq!(assign("c b"), "b2c3");
        assert_eq!(assign("b c d e"), "b2c3d1");
    }
}
