//! Which listener, route and rule take a request. The proxy and `tombolo explain` share this code.
//!
//! The listener is chosen first and alone, by [`Listeners`]. A [`Router`] then tries that
//! listener's candidates, one for each hostname and match of each rule, in the order of
//! [`Criterion`].

use std::borrow::Cow;
use std::sync::Arc;

use http::HeaderMap;
use imbl::OrdMap;
use imbl::ordmap::DiffItem;

use crate::{ListenerId, Origin, Route};

mod candidate;
mod certificates;
mod listeners;
pub mod path;
mod table;
mod trie;

pub use candidate::{Candidate, Criterion, Mismatch};
pub use certificates::{RouteCertificates, wildcard_of};
pub use listeners::{Listeners, NoListener};
pub use path::PathMatcher;
use table::Table;

/// The routes of every listener, each with a `T` that the caller derives from it.
///
/// A clone is free and shares all that later updates leave alone.
pub struct Router<T = ()> {
    routes: OrdMap<Origin, Arc<Route>>,
    tables: OrdMap<ListenerId, Table<T>>,
}

/// A route, and what the caller derived from it.
pub struct Entry<T> {
    pub route: Arc<Route>,
    pub data: T,
}

/// What matching looks at. A TLS, TCP or UDP connection is a request for `/` with its server name,
/// if any, as host.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Without port or final dot, in any case.
    pub host: &'a str,
    /// As [`path::normalize`] returns it.
    pub path: &'a str,
    pub query: &'a str,
    pub method: &'a str,
    pub headers: &'a dyn Headers,
    pub tls: bool,
    pub server_name: Option<&'a str>,
}

/// A request's headers, however they are stored.
pub trait Headers {
    /// The value under a name in lower case. Repeated fields are joined by commas, which RFC 9110
    /// makes equivalent.
    fn joined(&self, name: &str) -> Option<Cow<'_, str>>;
}

impl Headers for HeaderMap {
    fn joined(&self, name: &str) -> Option<Cow<'_, str>> {
        self.get_all(name)
            .iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()))
            .reduce(|joined, value| format!("{joined},{value}").into())
    }
}

/// What became of one candidate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Chosen,
    /// It matches, but the chosen one is ahead on this criterion.
    Outranked(Criterion),
    Mismatch(Mismatch),
}

impl<T> Router<T> {
    /// Catches up with `routes`, at a cost that follows what changed. `derive` runs for new and
    /// changed routes.
    pub fn update(
        &mut self,
        routes: &OrdMap<Origin, Arc<Route>>,
        mut derive: impl FnMut(&Route) -> T,
    ) {
        let previous = std::mem::replace(&mut self.routes, routes.clone());
        for (_, old, new) in changes(&previous, routes) {
            if let Some(route) = old {
                self.remove(route);
            }
            if let Some(route) = new {
                self.insert(Entry {
                    route: route.clone(),
                    data: derive(route),
                });
            }
        }
    }

    /// The best candidate on `listener` that matches.
    pub fn find(&self, listener: &ListenerId, request: &Request) -> Option<&Candidate<T>> {
        self.tables.get(listener)?.find(request)
    }

    /// Every candidate on `listener` in rank order, with why it won or lost.
    pub fn trace(&self, listener: &ListenerId, request: &Request) -> Vec<(&Candidate<T>, Verdict)> {
        let Some(table) = self.tables.get(listener) else {
            return Vec::new();
        };
        let chosen = table.find(request);
        let verdict = |candidate: &Candidate<T>| match (candidate.check(request), chosen) {
            (Err(mismatch), _) => Verdict::Mismatch(mismatch),
            (Ok(()), Some(chosen)) if !std::ptr::eq(chosen, candidate) => {
                Verdict::Outranked(chosen.compare(candidate).1)
            }
            (Ok(()), _) => Verdict::Chosen,
        };
        let mut candidates = table.candidates();
        candidates.sort_by(|a, b| a.compare(b).0);
        candidates
            .into_iter()
            .map(|candidate| (candidate, verdict(candidate)))
            .collect()
    }

    fn insert(&mut self, entry: Entry<T>) {
        let entry = Arc::new(entry);
        for candidate in Candidate::all(&entry) {
            for listener in &entry.route.listeners {
                self.tables
                    .entry(listener.clone())
                    .or_default()
                    .insert(candidate.clone());
            }
        }
    }

    fn remove(&mut self, route: &Route) {
        for listener in &route.listeners {
            let Some(table) = self.tables.get_mut(listener) else {
                continue;
            };
            table.remove(route);
            if table.is_empty() {
                self.tables.remove(listener);
            }
        }
    }
}

impl Router {
    pub fn new(routes: &OrdMap<Origin, Arc<Route>>) -> Self {
        let mut router = Self::default();
        router.update(routes, |_| ());
        router
    }
}

impl<T> Default for Router<T> {
    fn default() -> Self {
        Self {
            routes: OrdMap::new(),
            tables: OrdMap::new(),
        }
    }
}

impl<T> Clone for Router<T> {
    fn clone(&self) -> Self {
        Self {
            routes: self.routes.clone(),
            tables: self.tables.clone(),
        }
    }
}

/// Each key whose value differs between two maps, with its old and its new value.
pub fn changes<'a, K: Ord, V: PartialEq>(
    old: &'a OrdMap<K, V>,
    new: &'a OrdMap<K, V>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    old.diff(new).map(|item| match item {
        DiffItem::Add(key, new) => (key, None, Some(new)),
        DiffItem::Update {
            old: (_, old),
            new: (key, new),
        } => (key, Some(old), Some(new)),
        DiffItem::Remove(key, old) => (key, Some(old), None),
    })
}
