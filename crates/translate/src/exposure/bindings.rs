//! Shares out local addresses and ports, so that no two Gateways listen in one place.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use tombolo_api::ObjectRef;
use tombolo_model::Socket;

use super::assignments::Assignments;
use super::{Front, Serving};
use crate::config::Exposure;
use crate::engine::{Context, Topic};
use crate::gateway::Plan;

pub(crate) type Bindings = BTreeMap<ObjectRef, Binding>;

#[derive(Default, PartialEq)]
pub(crate) struct Binding {
    /// The local addresses that the Gateway binds.
    pub addresses: Vec<IpAddr>,
    pub ports: BTreeMap<Front, Place>,
}

#[derive(PartialEq)]
pub(crate) enum Place {
    At(Vec<Socket>),
    /// The leader has not recorded a port or an address for it yet.
    Unassigned,
    /// An older Gateway listens there.
    Taken(ObjectRef),
}

pub(crate) fn translate(cx: &mut Context<'_>) {
    let mut plans: Vec<&Plan> = cx
        .members(Topic::Gateways)
        .filter_map(|id| cx.plan(id))
        .collect();
    plans.sort_by_key(|plan| plan.age());
    let bind = cx.config.bind_address;
    let unbound = || {
        plans
            .iter()
            .map(|plan| (plan.id.clone(), Binding::default()))
            .collect()
    };
    let bindings: Bindings = match cx.config.exposure {
        _ if cx.config.kong.is_some() => unbound(),
        Exposure::Services => {
            let assigned = Assignments::reconcile(cx, |next| next.assign_ports(&plans));
            plans
                .iter()
                .map(|plan| (plan.id.clone(), on_pod_ports(plan, bind, &assigned)))
                .collect()
        }
        Exposure::Host {
            pool: Some(pool), ..
        } => {
            let assigned = Assignments::reconcile(cx, |next| next.assign_addresses(&plans, pool));
            on_declared_ports(&plans, |plan| assigned.address(&plan.id))
        }
        Exposure::Host { pool: None, .. } | Exposure::Behind(_) => {
            on_declared_ports(&plans, |_| Some(bind))
        }
        Exposure::Published => unbound(),
    };
    cx.derive(bindings);
}

fn on_pod_ports(plan: &Plan, bind: IpAddr, assigned: &Assignments) -> Binding {
    let place = |front: Front| match assigned.port(&plan.id, front) {
        Some(port) => Place::At(vec![Socket {
            transport: front.0,
            address: SocketAddr::new(bind, port),
        }]),
        None => Place::Unassigned,
    };
    let fronts = plan
        .listeners
        .iter()
        .filter_map(|listener| listener.front());
    Binding {
        addresses: vec![bind],
        ports: fronts.map(|front| (front, place(front))).collect(),
    }
}

/// `plans` come oldest first, and `fallback` gives the address of one that asks for none.
fn on_declared_ports(plans: &[&Plan], fallback: impl Fn(&Plan) -> Option<IpAddr>) -> Bindings {
    let mut claims: BTreeMap<Front, Vec<(IpAddr, &ObjectRef)>> = BTreeMap::new();
    let mut bindings = Bindings::new();
    for plan in plans {
        let binding = bindings.entry(plan.id.clone()).or_default();
        if plan.halt().is_some() {
            continue;
        }
        binding.addresses = if plan.addresses.is_empty() {
            fallback(plan).into_iter().collect()
        } else {
            plan.addresses.clone()
        };
        let addresses = &binding.addresses;
        let fronts: BTreeSet<Front> = plan
            .listeners
            .iter()
            .filter(|l| l.is_valid())
            .filter_map(|l| l.front())
            .collect();
        for front @ (transport, port) in fronts {
            let claimed = claims.entry(front).or_default();
            let overlaps = |theirs: &IpAddr| {
                addresses
                    .iter()
                    .any(|ours| ours == theirs || ours.is_unspecified() || theirs.is_unspecified())
            };
            let place = match claimed.iter().find(|(ip, _)| overlaps(ip)) {
                Some((_, older)) => Place::Taken((*older).clone()),
                None if addresses.is_empty() => Place::Unassigned,
                None => {
                    claimed.extend(addresses.iter().map(|ip| (*ip, &plan.id)));
                    Place::At(
                        addresses
                            .iter()
                            .map(|ip| Socket {
                                transport,
                                address: SocketAddr::new(*ip, port),
                            })
                            .collect(),
                    )
                }
            };
            binding.ports.insert(front, place);
        }
    }
    bindings
}

impl Binding {
    /// The state of each port. `check` tells it for those that have sockets.
    pub(super) fn serving(
        &self,
        mut check: impl FnMut(&[Socket]) -> Serving,
    ) -> BTreeMap<Front, Serving> {
        let state = |(front, place): (&Front, &Place)| {
            let serving = match place {
                Place::At(sockets) => check(sockets),
                Place::Unassigned => Serving::Pending(
                    "Waiting for the leader to assign a place to listen".to_owned(),
                ),
                Place::Taken(older) => Serving::Unavailable(format!(
                    "{older} is older and has port {} on this address; change the port, or run with --address-pool",
                    front.1
                )),
            };
            (*front, serving)
        };
        self.ports.iter().map(state).collect()
    }
}
