//! One listener's candidates, indexed by host and then by path.

use std::sync::Arc;

use super::candidate::{Candidate, Place, places};
use super::trie::{HostTrie, Trie};
use super::{Request, literal_start};
use crate::{PathMatch, Route, Str};

pub(super) struct Table<T> {
    hosts: HostTrie<HostPaths<T>>,
    defaults: Option<Bucket<T>>,
}

struct HostPaths<T> {
    exact: Trie<Bucket<T>>,
    /// By their literal start, so that a request meets only those that could match.
    patterns: Trie<Bucket<T>>,
    prefixes: Trie<Bucket<T>>,
}

/// Candidates that the index cannot tell apart, in rank order.
type Bucket<T> = Arc<Vec<Candidate<T>>>;

fn first<'a, T>(bucket: &'a Bucket<T>, request: &Request) -> Option<&'a Candidate<T>> {
    bucket
        .iter()
        .find(|candidate| candidate.check(request).is_ok())
}

impl<T> Table<T> {
    pub fn find<'a>(&'a self, request: &Request) -> Option<&'a Candidate<T>> {
        self.hosts
            .find(request.host, |paths| paths.find(request))
            .or_else(|| first(self.defaults.as_ref()?, request))
    }

    pub fn candidates(&self) -> Vec<&Candidate<T>> {
        let tries = self
            .hosts
            .values()
            .flat_map(|paths| [&paths.exact, &paths.patterns, &paths.prefixes]);
        tries
            .flat_map(Trie::values)
            .chain(&self.defaults)
            .flat_map(|bucket| bucket.iter())
            .collect()
    }

    pub fn is_empty(&self) -> bool {
        self.hosts.is_empty() && self.defaults.is_none()
    }

    pub fn insert(&mut self, candidate: Candidate<T>) {
        let entry = candidate.entry().clone();
        let place = candidate.place().clone();
        let literal = candidate.literal().clone();
        self.edit(&entry.route, &place, &literal, |bucket| {
            let at = bucket.partition_point(|other| other.compare(&candidate).0.is_le());
            // Nearly every bucket holds one candidate.
            bucket.reserve_exact(usize::from(bucket.is_empty()));
            bucket.insert(at, candidate);
        });
    }

    /// `literal` must give for each path what its candidates had.
    pub fn remove(&mut self, route: &Route, literal: fn(&PathMatch) -> Str) {
        for place in places(route) {
            self.edit(
                route,
                &place,
                &literal(&place.conditions(route).path),
                |bucket| bucket.retain(|candidate| candidate.route().origin != route.origin),
            );
        }
    }

    fn edit(
        &mut self,
        route: &Route,
        place: &Place,
        literal: &str,
        edit: impl FnOnce(&mut Vec<Candidate<T>>),
    ) {
        let edit = |slot: &mut Option<Bucket<T>>| {
            edit(Arc::make_mut(slot.get_or_insert_default()));
            slot.take_if(|bucket| bucket.is_empty());
        };
        let rule = place.rule(route);
        if rule.is_default && rule.host.is_none() {
            return edit(&mut self.defaults);
        }
        self.hosts.edit(place.hostname.as_deref(), |slot| {
            let paths = slot.get_or_insert_with(HostPaths::new);
            let trie = match place.conditions(route).path {
                _ if rule.is_implied => &mut paths.prefixes,
                PathMatch::Exact(_) => &mut paths.exact,
                PathMatch::Regex(_) | PathMatch::RegexPrefix(_) => &mut paths.patterns,
                PathMatch::Prefix(_) | PathMatch::StartsWith(_) => &mut paths.prefixes,
            };
            trie.edit(literal.as_bytes(), edit);
            slot.take_if(|paths| {
                paths.exact.is_empty() && paths.patterns.is_empty() && paths.prefixes.is_empty()
            });
        });
    }
}

impl<T> HostPaths<T> {
    fn new() -> Self {
        Self {
            exact: Trie::default(),
            patterns: Trie::default(),
            prefixes: Trie::default(),
        }
    }

    fn find<'a>(&'a self, request: &Request) -> Option<&'a Candidate<T>> {
        let path = request.path.as_bytes();
        let exact = self.exact.find(path, |length, bucket| {
            if length == path.len() {
                first(bucket, request)
            } else {
                None
            }
        });
        if exact.is_some() {
            return exact;
        }
        if !self.patterns.is_empty()
            && let Some(candidate) = self.find_from_patterns(request)
        {
            return Some(candidate);
        }
        self.prefixes.find(path, |_, bucket| first(bucket, request))
    }

    /// The best pattern that matches, unless it would take a path that another object guards.
    fn find_from_patterns<'a>(&'a self, request: &Request) -> Option<&'a Candidate<T>> {
        let mut matching = Vec::new();
        let folded = literal_start::fold(request.path);
        self.patterns.find(folded.as_bytes(), |_, bucket| {
            matching.extend(first(bucket, request));
            None::<()>
        });
        if matching.is_empty() {
            return None;
        }
        let prefix = self
            .prefixes
            .find(request.path.as_bytes(), |_, bucket| first(bucket, request));
        matching.extend(prefix);
        // The one with the longest literal start yields to nobody, so one is always left.
        let yields =
            |candidate: &Candidate<T>| matching.iter().any(|other| candidate.yields_to(other));
        matching
            .iter()
            .copied()
            .filter(|candidate| !yields(candidate))
            .min_by(|a, b| a.compare(b).0)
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

impl<T> Clone for HostPaths<T> {
    fn clone(&self) -> Self {
        Self {
            exact: self.exact.clone(),
            patterns: self.patterns.clone(),
            prefixes: self.prefixes.clone(),
        }
    }
}
