//! One listener's candidates, indexed by host and then by path.

use std::sync::Arc;

use super::candidate::{Candidate, Place, places};
use super::trie::{HostTrie, Trie};
use super::{Request, path};
use crate::{PathMatch, Route};

pub(super) struct Table<T> {
    hosts: HostTrie<Paths<T>>,
    defaults: Option<Bucket<T>>,
}

struct Paths<T> {
    exact: Trie<Bucket<T>>,
    patterns: Option<Bucket<T>>,
    prefixes: Trie<Bucket<T>>,
}

/// Candidates that the index cannot tell apart, in rank order.
type Bucket<T> = Arc<Vec<Candidate<T>>>;

impl<T> Table<T> {
    pub fn find<'a>(&'a self, request: &Request) -> Option<&'a Candidate<T>> {
        let first = |bucket: &'a Bucket<T>| {
            bucket
                .iter()
                .find(|candidate| candidate.check(request).is_ok())
        };
        let path = request.path.as_bytes();
        let on_host = |paths: &'a Paths<T>| {
            (paths.exact.find(path, |length, bucket| {
                if length == path.len() {
                    first(bucket)
                } else {
                    None
                }
            }))
            .or_else(|| paths.patterns.as_ref().and_then(first))
            .or_else(|| paths.prefixes.find(path, |_, bucket| first(bucket)))
        };
        self.hosts
            .find(request.host, on_host)
            .or_else(|| self.defaults.as_ref().and_then(first))
    }

    pub fn candidates(&self) -> Vec<&Candidate<T>> {
        let buckets = self.hosts.values().flat_map(|p| {
            p.exact
                .values()
                .chain(&p.patterns)
                .chain(p.prefixes.values())
        });
        buckets
            .chain(&self.defaults)
            .flat_map(|bucket| bucket.iter())
            .collect()
    }

    pub fn is_empty(&self) -> bool {
        self.hosts.is_empty() && self.defaults.is_none()
    }

    pub fn insert(&mut self, candidate: Candidate<T>) {
        let entry = candidate.entry().clone();
        self.edit(&entry.route, &candidate.place().clone(), |bucket| {
            let at = bucket.partition_point(|other| other.compare(&candidate).0.is_le());
            // Nearly every bucket holds one candidate.
            bucket.reserve_exact(usize::from(bucket.is_empty()));
            bucket.insert(at, candidate);
        });
    }

    pub fn remove(&mut self, route: &Route) {
        for place in places(route) {
            self.edit(route, &place, |bucket| {
                bucket.retain(|candidate| candidate.route().origin != route.origin)
            });
        }
    }

    fn edit(&mut self, route: &Route, place: &Place, edit: impl FnOnce(&mut Vec<Candidate<T>>)) {
        let edit = |slot: &mut Option<Bucket<T>>| {
            edit(Arc::make_mut(slot.get_or_insert_default()));
            slot.take_if(|bucket| bucket.is_empty());
        };
        if place.rule(route).is_default {
            return edit(&mut self.defaults);
        }
        self.hosts.edit(place.hostname.as_deref(), |slot| {
            let paths = slot.get_or_insert_with(|| Paths {
                exact: Trie::default(),
                patterns: None,
                prefixes: Trie::default(),
            });
            match &place.conditions(route).path {
                PathMatch::Regex(_) | PathMatch::RegexPrefix(_) => edit(&mut paths.patterns),
                exact @ PathMatch::Exact(_) => {
                    paths.exact.edit(path::literal(exact).as_bytes(), edit)
                }
                prefix => paths.prefixes.edit(path::literal(prefix).as_bytes(), edit),
            }
            slot.take_if(|paths| {
                paths.exact.is_empty() && paths.patterns.is_none() && paths.prefixes.is_empty()
            });
        });
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            hosts: HostTrie::default(),
            defaults: None,
        }
    }
}

impl<T> Clone for Table<T> {
    fn clone(&self) -> Self {
        Self {
            hosts: self.hosts.clone(),
            defaults: self.defaults.clone(),
        }
    }
}

impl<T> Clone for Paths<T> {
    fn clone(&self) -> Self {
        Self {
            exact: self.exact.clone(),
            patterns: self.patterns.clone(),
            prefixes: self.prefixes.clone(),
        }
    }
}
