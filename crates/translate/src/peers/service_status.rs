//! A FleetService's status: whether it applies, and how each cluster fares.

use std::collections::BTreeSet;

use tombolo_api::core::Service;
use tombolo_api::peers::FleetService;
use tombolo_api::status::condition::{ACCEPTED, GUARDS_DELEGATED, SERVING};
use tombolo_api::status::{Body, ClusterState, ClusterStatus, Condition, FleetHealth};
use tombolo_api::{Kind, ObjectRef, Record, Str, syntax};
use tombolo_model::peers::{ClusterHealth, Failover, Link, Peering, View};

use super::{names, service};
use crate::config::Exposure;
use crate::engine::{Context, Topic};
use crate::fault::{Fault, unless};
use crate::references::missing;

/// The most names that a status lists, and the most routes that its message does.
const MAX_NAMES: usize = 16;
const MAX_ROUTES: usize = 5;

pub(crate) fn translate(cx: &mut Context<'_>, id: &ObjectRef) {
    let Some(shared) = cx.get::<FleetService>(id) else {
        return;
    };
    let Some(peering) = cx.peering() else {
        return super::report_unused(cx, id);
    };
    let service = id.sibling(Kind::Service, &id.name);
    let ports = ports(cx, shared, &service);
    let accepted =
        "Its requests may go to peers, and theirs are taken as their gateways let them through";
    let mut conditions = vec![unless(ports.as_ref().err(), ACCEPTED, accepted)];
    let mut health = FleetHealth::default();
    if let Ok(ports) = ports {
        let terms = service::terms(shared, &peering.cluster);
        report_unknown_clusters(cx, shared, peering);
        health = match cx.fleet(Topic::Links) {
            Some(view) => observe(
                cx,
                &Judge {
                    peering,
                    view,
                    terms: &terms,
                    service: &service,
                    ports: &ports,
                },
            ),
            None if cx.config.exposure == Exposure::Published => shared.reported.clone(),
            None => health,
        };
        conditions.extend(serving(&health.clusters));
        conditions.extend(delegated_guards(cx, &service, peering, &terms));
    }
    cx.set_status(&shared.meta, Body::FleetService { conditions, health });
}

fn ports(cx: &mut Context<'_>, shared: &FleetService, id: &ObjectRef) -> Result<Vec<u16>, Fault> {
    let service = cx.get::<Service>(id).ok_or_else(|| {
        missing(cx, id, "ServiceNotFound")
            .map_message(|cause| {
                format!("{cause}; a FleetService has its Service's name, and that needs no pods")
            })
            .at("metadata.name")
    })?;
    let ports: Vec<_> = service::shared_ports(shared, service).collect();
    let unknown = shared.ports.iter().flatten().find(|it| !ports.contains(it));
    match unknown {
        Some(port) if ports.is_empty() => {
            Err(Fault::new("PortNotFound", format!("{id} has no TCP port {port}")).at("spec.ports"))
        }
        None if ports.is_empty() => Err(Fault::new(
            "PortNotFound",
            format!("{id} has no TCP port, and UDP cannot fail over"),
        )),
        Some(port) => {
            let shared_id = id.sibling(Kind::FleetService, &id.name);
            cx.warn(
                &shared_id,
                "PortNotFound",
                "spec.ports",
                format_args!("{id} has no TCP port {port}"),
            );
            Ok(ports)
        }
        None => Ok(ports),
    }
}

fn report_unknown_clusters(cx: &mut Context<'_>, shared: &Record<FleetService>, peering: &Peering) {
    let id = &shared.meta.id;
    let known = || {
        peering
            .peers
            .iter()
            .map(|it| &it.name)
            .chain([&peering.cluster])
            .map(Str::as_str)
    };
    for (field, name) in shared
        .named_clusters()
        .filter(|(_, name)| !known().any(|it| it == *name))
    {
        let hint = syntax::nearest(name, known())
            .map(|it| format!("; did you mean {it}?"))
            .unwrap_or_default();
        cx.warn(
            id,
            "PeerNotFound",
            field,
            format_args!("{name} is neither this cluster nor an accepted Peer{hint}"),
        );
    }
    if peering.peers.is_empty() {
        cx.warn(
            id,
            "PeerNotFound",
            "",
            "this cluster has no accepted Peer, so nothing can fail over",
        );
    }
}

fn observe(cx: &mut Context<'_>, judge: &Judge<'_>) -> FleetHealth {
    cx.fleet(Topic::ServiceHealth(judge.service.clone()));
    let peers = judge
        .peering
        .peers
        .iter()
        .map(|peer| judge.peer(&peer.name, peer.is_drained));
    let routes: Vec<_> = cx.members(Topic::RoutesTo(judge.service.clone())).collect();
    let names: BTreeSet<Str> = routes
        .into_iter()
        .flat_map(|route| names::claimed_by(cx, route))
        .collect();
    FleetHealth {
        clusters: [judge.own()].into_iter().chain(peers).collect(),
        names: names
            .iter()
            .take(MAX_NAMES)
            .filter_map(|name| names::status(cx, name))
            .collect(),
    }
}

struct Judge<'a> {
    peering: &'a Peering,
    view: &'a View,
    terms: &'a Failover,
    service: &'a ObjectRef,
    ports: &'a [u16],
}

impl Judge<'_> {
    fn own(&self) -> ClusterStatus {
        let name = &self.peering.cluster;
        let (state, message) = self
            .endpoints(name, &self.view.own, self.peering.is_drained)
            .unwrap_or_else(|| {
                (
                    ClusterState::Unknown,
                    "no proxy has reported on it".to_owned(),
                )
            });
        ClusterStatus {
            name: name.clone(),
            state,
            message,
        }
    }

    fn peer(&self, name: &Str, is_drained: bool) -> ClusterStatus {
        let Failover { order, .. } = self.terms;
        let has_weight = !self.terms.weights.is_empty() && !self.terms.is_standby(name);
        let (state, message) = match self.view.peers.get(name).map(|it| (&it.link, &it.health)) {
            _ if !order.is_empty() && !order.contains(name) && !has_weight => {
                (ClusterState::NotShared, "spec.order leaves it out".to_owned())
            }
            None | Some((Link::Unknown, _)) => (ClusterState::Unknown, "it has not answered yet".to_owned()),
            Some((Link::Down(cause), _)) => (ClusterState::Failing, cause.to_string()),
            Some((Link::Up, health)) => self.endpoints(name, health, is_drained).unwrap_or_else(|| {
                let own = &self.peering.cluster;
                (ClusterState::NotShared, format!("it needs this Service, and a FleetService that takes requests from {own}"))
            }),
        };
        ClusterStatus {
            name: name.clone(),
            state,
            message,
        }
    }

    /// The worst port counts. Unset if the cluster reports on none.
    fn endpoints(
        &self,
        name: &str,
        health: &ClusterHealth,
        is_drained: bool,
    ) -> Option<(ClusterState, String)> {
        let reports = self.ports.iter().filter_map(|port| {
            Some((
                port,
                health.services.get(&service::key(self.service, *port))?,
            ))
        });
        let (port, worst) = reports.min_by_key(|(_, it)| it.serving)?;
        let mut message = format!(
            "{} of {} endpoints serve port {port}",
            worst.serving, worst.endpoints
        );
        let state = if worst.serving == 0 {
            ClusterState::Failing
        } else if is_drained || health.is_drained {
            message += ", and it is drained";
            ClusterState::Standby
        } else if self.terms.is_standby(name) {
            message += ", and it has no weight";
            ClusterState::Standby
        } else {
            ClusterState::Serving
        };
        Some((state, message))
    }
}

fn serving(clusters: &[ClusterStatus]) -> Option<Condition> {
    let able: Vec<_> = clusters
        .iter()
        .filter(|it| it.can_serve())
        .map(|it| it.name.as_str())
        .collect();
    let own = clusters.first()?;
    Some(match able[..] {
        [] => Condition::new(
            SERVING,
            false,
            "NoEndpoints",
            "No cluster can take its requests; see status.clusters",
        ),
        _ => {
            let reason = match (own.can_serve(), able.len()) {
                (false, _) => "FailedOver",
                (true, 1) => "LocalOnly",
                (true, _) => SERVING,
            };
            Condition::new(
                SERVING,
                true,
                reason,
                format!("Its requests can go to {}", able.join(", ")),
            )
        }
    })
}

fn delegated_guards(
    cx: &mut Context<'_>,
    service: &ObjectRef,
    peering: &Peering,
    terms: &Failover,
) -> Option<Condition> {
    let trusted: Vec<_> = peering
        .peers
        .iter()
        .map(|it| it.name.as_str())
        .filter(|it| terms.takes_from(it))
        .collect();
    let guarded = cx.members(Topic::GuardedRoutesTo(service.clone()));
    let routes: Vec<_> = guarded.take(MAX_ROUTES).map(ToString::to_string).collect();
    (!trusted.is_empty() && !routes.is_empty()).then(|| {
        let message = format!(
            "Requests from {} do not pass the guards of {}; keep the same guards there, or narrow spec.from",
            trusted.join(", "),
            routes.join(", ")
        );
        Condition::ok(GUARDS_DELEGATED, message)
    })
}
