//! Which topics a new view of the fleet touches. One name's health must not rerun every name.

use std::collections::{BTreeMap, BTreeSet};

use tombolo_api::Str;
use tombolo_model::peers::{ClusterHealth, View};

use super::Topic;
use crate::peers::service;

pub(super) fn changes(own: &Str, old: Option<&View>, new: &View) -> BTreeSet<Topic> {
    let mut topics = BTreeSet::new();
    if old.is_none_or(|old| !has_same_links(old, new)) {
        topics.insert(Topic::Links);
    }
    let old: BTreeMap<_, _> = old.into_iter().flat_map(|it| it.clusters(own)).collect();
    let new: BTreeMap<_, _> = new.clusters(own).collect();
    let silent = ClusterHealth::default();
    for cluster in BTreeSet::from_iter(old.keys().chain(new.keys())) {
        let [old, new] = [&old, &new].map(|all| all.get(cluster).copied().unwrap_or(&silent));
        topics.extend(
            differing(&old.hosts, &new.hosts)
                .cloned()
                .map(Topic::DnsName),
        );
        let services =
            differing(&old.services, &new.services).filter_map(|key| service::of_key(key));
        topics.extend(services.map(Topic::ServiceHealth));
    }
    topics
}

fn has_same_links(old: &View, new: &View) -> bool {
    fn links(view: &View) -> impl PartialEq {
        let peers = view
            .peers
            .iter()
            .map(|(name, it)| (name, &it.link, it.health.is_drained));
        (
            view.own.is_drained,
            view.is_idle,
            &view.listener_error,
            Vec::from_iter(peers),
        )
    }
    links(old) == links(new)
}

fn differing<'a, T: PartialEq>(
    old: &'a BTreeMap<Str, T>,
    new: &'a BTreeMap<Str, T>,
) -> impl Iterator<Item = &'a Str> {
    old.keys()
        .chain(new.keys())
        .filter(|key| old.get(*key) != new.get(*key))
}
