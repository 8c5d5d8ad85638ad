//! Shares out local addresses and ports, so that no two Gateways listen in one place.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use tombolo_api::{Kind, ObjectRef};
use tombolo_model::Socket;

use super::assignments::Assignments;
use super::{Front, Serving};
use crate::config::Exposure;
use crate::engine::{Context, Topic};
use crate::gateway::{Listener, Plan};

pub(crate) type Bindings = BTreeMap<ObjectRef, Binding>;

#[derive(Default, PartialEq)]
pub(crate) struct Binding {
    /// The local addresses that the Gateway binds.
    pub addresses: Vec<IpAddr>,
    pub ports: BTreeMap<Front, Place>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Place {
    At(Vec<Socket>),
    /// The leader has not recorded a port or an address for it yet.
    Unassigned,
    /// An older Gateway listens there.
    Taken(ObjectRef),
}

/// What a Gateway and its ListenerSets ask for.
pub(super) struct Demand<'w> {
    pub plan: &'w Plan,
    /// The port of every listener, with the Gateway's own first.
    pub fronts: Vec<Front>,
    /// Those with a valid listener.
    valid: BTreeSet<Front>,
}

pub(crate) fn translate(cx: &mut Context<'_>) {
    let mut demands: Vec<_> = cx
        .members(Topic::Gateways)
        .filter_map(|id| Demand::of(cx, id))
        .collect();
    demands.sort_by_key(|demand| demand.plan.age());
    let bind = cx.config.bind_address;
    let each = |binding: &dyn Fn(&Demand<'_>) -> Binding| -> Bindings {
        demands
            .iter()
            .map(|demand| (demand.plan.id.clone(), binding(demand)))
            .collect()
    };
    let bindings = match cx.config.exposure {
        _ if cx.config.kong.is_some() => each(&|_| Binding::default()),
        Exposure::Services => {
            let assigned = Assignments::of_ports(cx, &demands);
            each(&|demand| on_pod_ports(demand, bind, &assigned))
        }
        Exposure::Host {
            pool: Some(pool), ..
        } => {
            let assigned = Assignments::of_addresses(cx, &demands, pool);
            on_declared_ports(&demands, |plan| assigned.address(&plan.id))
        }
        Exposure::Host { pool: None, .. } | Exposure::Behind(_) => {
            on_declared_ports(&demands, |_| Some(bind))
        }
        Exposure::Published => each(&|_| Binding::default()),
    };
    cx.derive(bindings);
}

impl<'w> Demand<'w> {
    fn of(cx: &mut Context<'w>, id: &ObjectRef) -> Option<Self> {
        let plan = cx.plan(id)?;
        let front = |topic: &Topic| match topic {
            Topic::OnPort(_, front, _) | Topic::ValidOnPort(_, front) => Some(*front),
            _ => None,
        };
        let own = || plan.listeners.iter();
        let of_sets = cx.children(Topic::PortsOf(id.clone())).filter_map(front);
        let valid_of_sets = cx
            .children(Topic::ValidPortsOf(id.clone()))
            .filter_map(front);
        let valid = own().filter(|it| it.is_valid()).filter_map(Listener::front);
        Some(Self {
            plan,
            fronts: own().filter_map(Listener::front).chain(of_sets).collect(),
            valid: valid.chain(valid_of_sets).collect(),
        })
    }
}

fn on_pod_ports(demand: &Demand<'_>, bind: IpAddr, assigned: &Assignments) -> Binding {
    let place = |front: Front| match assigned.port(&demand.plan.id, front) {
        Some(port) => Place::At(vec![Socket {
            transport: front.0,
            address: SocketAddr::new(bind, port),
        }]),
        None => Place::Unassigned,
    };
    let fronts = demand.fronts.iter().copied();
    Binding {
        addresses: vec![bind],
        ports: fronts.map(|front| (front, place(front))).collect(),
    }
}

/// `demands` come oldest first, and `fallback` gives the address of one that asks for none.
fn on_declared_ports(
    demands: &[Demand<'_>],
    fallback: impl Fn(&Plan) -> Option<IpAddr>,
) -> Bindings {
    let mut claims: BTreeMap<Front, Vec<(IpAddr, &ObjectRef)>> = BTreeMap::new();
    let mut bindings = Bindings::new();
    for Demand { plan, valid, .. } in demands {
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
        for &front @ (transport, port) in valid {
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
                Place::Taken(older) if older.kind == Kind::IngressClass => {
                    Serving::Unavailable(format!(
                        "{older} has port {} on this address; change the port, or share the address: \
                         set spec.addresses to [{{type: tombolo.dev/IngressClass, value: {}}}]",
                        front.1, older.name
                    ))
                }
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
