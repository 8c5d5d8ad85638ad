//! How other clusters fare, from the statuses of FleetServices.

use std::collections::BTreeMap;

use tombolo_api::status::{Body, ClusterState, ClusterStatus, FleetHealth, NameStatus};
use tombolo_api::{Kind, ObjectRef};
use tombolo_model::Upstream;
use tombolo_translate::Translation;

use crate::Health;

/// Each cluster's health for a shared upstream, this one's first. Empty until a proxy has reported.
pub fn clusters<'a>(translation: &'a Translation, upstream: &Upstream) -> &'a [ClusterStatus] {
    let id = upstream
        .failover
        .as_ref()
        .and_then(|it| it.namespace_and_name());
    let id = id.map(|(namespace, name)| ObjectRef::new(Kind::FleetService, namespace, name));
    id.and_then(|id| health_of(translation, &id))
        .map_or(&[], |it| &it.clusters)
}

/// Whether a peer would take what this cluster cannot. Until a proxy has reported, any peer may.
pub fn has_fallback(translation: &Translation, upstream: &Upstream) -> bool {
    let has_peers = || {
        translation
            .model
            .peering
            .iter()
            .any(|it| !it.peers.is_empty())
    };
    match clusters(translation, upstream) {
        [] => upstream.failover.is_some() && has_peers(),
        [_own, peers @ ..] => peers.iter().any(ClusterStatus::can_serve),
    }
}

pub fn health_of<'a>(translation: &'a Translation, id: &ObjectRef) -> Option<&'a FleetHealth> {
    match &translation.statuses.get(id)?.body {
        Body::FleetService { health, .. } => Some(health),
        _ => None,
    }
}

pub fn services(translation: &Translation) -> impl Iterator<Item = (&ObjectRef, &FleetHealth)> {
    let first = ObjectRef::global(Kind::FleetService, "");
    translation
        .statuses
        .range(first..)
        .map(|(id, _)| id)
        .take_while(|id| id.kind == Kind::FleetService)
        .filter_map(|id| Some((id, health_of(translation, id)?)))
}

/// The names on which the gateways have reported.
pub fn names(translation: &Translation) -> BTreeMap<&str, &NameStatus> {
    let names = services(translation).flat_map(|(_, it)| &it.names);
    names.map(|it| (it.name.as_str(), it)).collect()
}

pub fn failing(clusters: &[ClusterStatus]) -> impl Iterator<Item = &ClusterStatus> {
    clusters
        .iter()
        .filter(|it| it.state == ClusterState::Failing)
}

pub fn overall(clusters: &[ClusterStatus]) -> Health {
    if !clusters.iter().any(ClusterStatus::can_serve) {
        Health::Broken
    } else if failing(clusters).next().is_some() {
        Health::Degraded
    } else {
        Health::Ok
    }
}
