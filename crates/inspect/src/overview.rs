//! One row for each name, gateway, route, backend and member, with how it fares and what it leads
//! to.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tombolo_api::core::Address;
use tombolo_api::peers::Peer;
use tombolo_api::status::{Body, ClusterStatus};
use tombolo_api::{Kind, Object, ObjectRef, Str};
use tombolo_fleet::member;

use tombolo_model::{Model, Origin, OriginKind, Route, UpstreamId};
use tombolo_translate::{Translation, object_ref, origin};

use crate::health::faults_with_reasons;
use crate::text::{or_none, record};
use crate::{Health, Unhealthy, fleet};

#[derive(Default, PartialEq, Serialize)]
pub struct Overview {
    pub names: Vec<Row>,
    pub gateways: Vec<Row>,
    pub routes: Vec<Row>,
    pub backends: Vec<Row>,
    pub members: Vec<Row>,
    /// Any other object that has a problem.
    pub others: Vec<Row>,
}

#[derive(Default, PartialEq, Serialize)]
pub struct Row {
    pub id: String,
    pub kind: &'static str,
    pub namespace: Str,
    pub name: String,
    pub health: Health,
    pub detail: String,
    pub problems: Vec<String>,
    /// The reasons of the problems, by which the page groups them.
    #[serde(skip)]
    pub causes: BTreeSet<String>,
    /// Whether the only problem is that no endpoint is ready, which no controller can help.
    #[serde(skip)]
    pub only_lacks_endpoints: bool,
    /// The ids of the rows that a request passes next.
    pub next: Vec<String>,
}

impl Overview {
    pub fn of_members(members: &[member::Report]) -> Self {
        Self {
            members: members.iter().map(member).collect(),
            ..Self::default()
        }
    }

    pub fn new(
        translation: &Translation,
        unhealthy: Unhealthy<'_>,
        members: &[member::Report],
    ) -> Self {
        let model = &translation.model;
        let mut overview = Self::of_members(members);
        let mut owners = BTreeMap::new();
        let mut ports = BTreeMap::<_, BTreeSet<u16>>::new();
        for (gateway, listener) in model.listeners() {
            // A Gateway that shares a class's address has its listeners there.
            let gateway = match listener.id.owner.kind {
                OriginKind::Gateway => &listener.id.owner,
                _ => gateway,
            };
            owners.insert(&listener.id, gateway);
            ports.entry(gateway).or_default().insert(listener.port);
        }
        let mut attached: BTreeMap<ObjectRef, BTreeSet<String>> = BTreeMap::new();
        for route in model.routes.values() {
            for gateway in route.listeners.iter().filter_map(|id| owners.get(id)) {
                attached
                    .entry(object_ref(gateway))
                    .or_default()
                    .insert(route.origin.to_string());
            }
        }

        let objects = translation
            .statuses
            .keys()
            .chain(translation.findings().map(|finding| &finding.object))
            .cloned();
        let mut by_address: BTreeMap<String, Vec<String>> = BTreeMap::new();
        let mut shared = Vec::new();
        for id in objects
            .chain(model.gateways.keys().map(object_ref))
            .collect::<BTreeSet<_>>()
        {
            let mut row = Row::of(translation, &id);
            if matches!(id.kind, Kind::Gateway | Kind::IngressClass) {
                let addresses: Vec<_> = addresses(translation, &id)
                    .iter()
                    .map(ToString::to_string)
                    .collect();
                for address in &addresses {
                    by_address
                        .entry(address.clone())
                        .or_default()
                        .push(row.id.clone());
                }
                let ports = ports.get(&origin(&id)).into_iter().flatten();
                row.next = attached
                    .remove(&id)
                    .unwrap_or_default()
                    .into_iter()
                    .collect();
                row.detail = format!("{} on {}", or_none(addresses), or_none(ports));
                overview
                    .gateways
                    .push(row.soften(!is_down(translation, &id)));
            } else if id.kind.is_route() || id.kind == Kind::Ingress {
                let served = model.routes.get(&origin(&id));
                overview.routes.push(route(
                    row,
                    served.map(AsRef::as_ref),
                    translation.store.get(&id),
                ));
            } else if let Some(health) =
                fleet::health_of(translation, &id).filter(|it| !it.clusters.is_empty())
            {
                shared.push(fleet_service(row, &health.clusters));
            } else if let Some(Object::Peer(peer)) = translation.store.get(&id) {
                overview.members.push(self::peer(row, peer));
            } else if !row.problems.is_empty() {
                overview.others.push(row);
            }
        }
        overview.backends = model
            .upstreams
            .keys()
            .map(|id| backend(translation, id, unhealthy))
            .chain(shared)
            .collect();
        let reported = fleet::names(translation);
        for (name, entry) in &model.dns.names {
            let reported = reported.get(name.as_str());
            let records = reported.map_or_else(
                || entry.records.iter().map(record).collect(),
                |it| it.answers.clone(),
            );
            let clusters = reported.map_or(&[][..], |it| &it.clusters);
            let next = records
                .iter()
                .filter_map(|record| by_address.get(record))
                .flatten()
                .cloned()
                .collect();
            let health = if !clusters.is_empty() {
                fleet::overall(clusters)
            } else if records.is_empty() {
                Health::Degraded
            } else {
                Health::Ok
            };
            let mut row = Row {
                id: name.to_string(),
                kind: "Name",
                name: name.to_string(),
                health,
                next,
                detail: or_none(records),
                ..Row::default()
            };
            row.add_failing(clusters);
            overview.names.push(row);
        }
        overview
    }

    pub fn sections(&mut self) -> [(&'static str, &mut Vec<Row>); 6] {
        [
            ("names", &mut self.names),
            ("gateways", &mut self.gateways),
            ("routes", &mut self.routes),
            ("backends", &mut self.backends),
            ("members", &mut self.members),
            ("others", &mut self.others),
        ]
    }
}

impl Row {
    fn of(translation: &Translation, id: &ObjectRef) -> Self {
        let mut row = Self {
            id: id.to_string(),
            kind: id.kind.name(),
            namespace: id.namespace.clone(),
            name: id.name.to_string(),
            ..Self::default()
        };
        for (health, cause, text) in faults_with_reasons(translation, id) {
            row.add_problem(health, cause, text);
        }
        row
    }

    /// The row is then at best of this health.
    pub fn add_problem(&mut self, health: Health, cause: &str, text: String) {
        self.health = self.health.max(health);
        self.causes.insert(cause.to_owned());
        self.problems.push(text);
    }

    fn add_failing(&mut self, clusters: &[ClusterStatus]) {
        for cluster in fleet::failing(clusters) {
            self.add_problem(Health::Degraded, "ClusterFailing", cluster.to_string());
        }
    }

    /// Something that still serves in part is only degraded.
    fn soften(self, serves: bool) -> Self {
        Self {
            health: if serves {
                self.health.min(Health::Degraded)
            } else {
                Health::Broken
            },
            ..self
        }
    }
}

/// Whether a Gateway or an Ingress class serves nothing.
pub fn is_down(translation: &Translation, id: &ObjectRef) -> bool {
    let status = translation
        .statuses
        .get(id)
        .map(|status| status.conditions())
        .unwrap_or_default();
    status.iter().any(|(scope, condition)| {
        scope.is_none() && condition.kind == "Programmed" && !condition.status
    }) || !has_listeners(&translation.model, &origin(id))
}

fn has_listeners(model: &Model, gateway: &Origin) -> bool {
    model
        .gateways
        .get(gateway)
        .is_some_and(|it| !it.listeners.is_empty())
        || model.listener_sets.contains_key(gateway)
        || model
            .listener_sets
            .values()
            .any(|set| set.gateway == *gateway)
}

/// Where clients reach a Gateway. An Ingress class has no status, so its Ingresses tell.
pub fn addresses(translation: &Translation, id: &ObjectRef) -> Vec<Address> {
    let of = |id: &ObjectRef| match (
        translation.statuses.get(id).map(|status| &status.body),
        translation.store.get(id),
    ) {
        (Some(Body::Gateway { addresses, .. } | Body::Ingress(addresses)), _)
            if !addresses.is_empty() =>
        {
            addresses.clone()
        }
        (_, Some(Object::Ingress(ingress))) => ingress.published.to_vec(),
        _ => Vec::new(),
    };
    if id.kind != Kind::IngressClass {
        return of(id);
    }
    let class = origin(id);
    let mut ingresses = translation.model.routes.values().filter(|route| {
        let mut listeners = route.listeners.iter();
        route.origin.kind == OriginKind::Ingress && listeners.any(|it| it.owner == class)
    });
    ingresses
        .next()
        .map(|route| of(&object_ref(&route.origin)))
        .unwrap_or_default()
}

/// The hostnames that a route or an Ingress declares. Empty means any.
pub fn hostnames(object: &Object) -> Vec<&Str> {
    match object {
        Object::Route(route) => route.hostnames.iter().collect(),
        Object::Ingress(ingress) => ingress
            .rules
            .iter()
            .map(|rule| rule.host.as_ref())
            .collect::<Option<_>>()
            .unwrap_or_default(),
        _ => Vec::new(),
    }
}

fn route(mut row: Row, served: Option<&Route>, object: Option<&Object>) -> Row {
    let hosts: BTreeSet<_> = object
        .map(hostnames)
        .unwrap_or_default()
        .into_iter()
        .collect();
    row.detail = if hosts.is_empty() {
        "any host".to_owned()
    } else {
        or_none(hosts)
    };
    let rules = || served.into_iter().flat_map(|route| &route.rules);
    let upstreams = rules()
        .flat_map(|rule| &rule.backends)
        .filter_map(|backend| backend.upstream.as_ref());
    row.next = upstreams
        .map(ToString::to_string)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    if served.is_none() && row.problems.is_empty() {
        let problem = "its Gateway is not served".to_owned();
        row.add_problem(Health::Broken, "GatewayNotServed", problem);
    }
    row.soften(rules().any(|rule| {
        rule.failure.is_none()
            && (rule.backends.is_empty() || rule.backends.iter().any(|it| it.upstream.is_some()))
    }))
}

fn backend(translation: &Translation, id: &UpstreamId, unhealthy: Unhealthy<'_>) -> Row {
    let upstream = &translation.model.upstreams[id];
    let mut row = Row {
        id: id.to_string(),
        name: format!("{}:{}", id.service.name, id.port),
        ..Row::of(translation, &object_ref(&id.service))
    };
    let failing: Vec<_> = unhealthy(id);
    let healthy = upstream.endpoints.len().saturating_sub(failing.len());
    row.detail = match &upstream.external_name {
        Some(name) => name.to_string(),
        None => format!("{healthy}/{} endpoints", upstream.endpoints.len()),
    };
    if let Some(why) = &upstream.failure {
        row.add_problem(Health::Broken, "FailedClosed", why.to_string());
    }
    for endpoint in failing {
        let problem = format!("{endpoint} fails its health checks");
        row.add_problem(Health::Broken, "UnhealthyEndpoints", problem);
    }
    if upstream.endpoints.is_empty() && upstream.external_name.is_none() {
        row.only_lacks_endpoints = row.problems.is_empty();
        let problem = "no endpoint is ready".to_owned();
        row.add_problem(Health::Broken, "NoEndpoints", problem);
    }
    row.health = if row.problems.is_empty() {
        Health::Ok
    } else {
        Health::Broken
    };
    let serves = healthy > 0
        || upstream.external_name.is_some()
        || fleet::has_fallback(translation, upstream);
    row.soften(upstream.failure.is_none() && serves)
}

fn fleet_service(mut row: Row, clusters: &[ClusterStatus]) -> Row {
    let able = clusters.iter().filter(|it| it.can_serve());
    row.detail = format!("in {}", or_none(able.map(|it| &it.name)));
    row.add_failing(clusters);
    row.health = row.health.max(fleet::overall(clusters));
    row
}

fn peer(row: Row, peer: &Peer) -> Row {
    let drained = if peer.is_drained() { ", drained" } else { "" };
    Row {
        detail: format!("at {}{drained}", or_none(peer.addresses.iter().flatten())),
        ..row
    }
}

fn member(report: &member::Report) -> Row {
    let failing = report
        .conditions
        .iter()
        .filter(|condition| condition.status != "True" && !condition.is_unasked());
    let causes = failing.clone().map(|it| it.reason.to_string()).collect();
    let problems: Vec<_> = failing
        .map(|it| {
            format!(
                "{}={} ({}): {}",
                it.r#type, it.status, it.reason, it.message
            )
        })
        .collect();
    let row = Row {
        id: format!("Member {}/{}", report.namespace, report.name),
        kind: "Member",
        namespace: report.namespace.as_str().into(),
        name: report.name.clone(),
        health: if problems.is_empty() {
            Health::Ok
        } else {
            Health::Broken
        },
        detail: format!("from its {}", report.source),
        problems,
        causes,
        ..Row::default()
    };
    row.soften(
        report
            .conditions
            .first()
            .is_some_and(|ready| ready.status == "True"),
    )
}
