//! Which listener, route and rule take a request. The proxy and `tombolo explain` share this code.
//!
//! The listener is chosen first and alone, by [`Listeners`]. A [`Router`] then tries that
//! listener's candidates, one for each hostname and match of each rule, in the order of
//! [`Criterion`].

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use http::HeaderMap;
use imbl::OrdMap;
use imbl::ordmap::DiffItem;

use crate::{ListenerId, Origin, PathMatch, Route, Rule, Str};

mod candidate;
mod certificates;
mod listeners;
mod literal_start;
mod overlap;
pub mod path;
mod readings;
mod table;
mod trie;

pub use candidate::{Candidate, Criterion, Mismatch};
pub use certificates::{RouteCertificates, wildcard_of};
pub use listeners::{Listeners, NoListener};
pub use overlap::{GuardIndex, Paths};
pub use path::PathMatcher;
use table::Table;

/// The routes of every listener, each with a `T` that the caller derives from it.
///
/// A clone is free and shares all that later updates leave alone.
pub struct Router<T = ()> {
    routes: OrdMap<Origin, Arc<Route>>,
    tables: Tables<T>,
    /// Only the guarded candidates, for the other readings of a path.
    guarded: Tables<T>,
}

type Tables<T> = OrdMap<ListenerId, Table<T>>;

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

    /// A guarded candidate that a backend could take the request to be for, although `chosen` has
    /// taken it. Such a request must be refused: the backend that it is going to may be the very one
    /// that the guard protects.
    pub fn evaded_guard(
        &self,
        listener: &ListenerId,
        request: &Request,
        chosen: &Candidate<T>,
    ) -> Option<&Candidate<T>> {
        if self.guarded.is_empty() || readings::is_plain(request.path) {
            return None;
        }
        let table = self.guarded.get(listener)?;
        let chosen = chosen.for_readings();
        readings::of_path(request.path).iter().find_map(|path| {
            let reading = Request { path, ..*request };
            let guarded = table.find(&reading)?;
            // One that matches the path as it was sent has had its turn, and lost.
            let is_ahead = guarded.compare(&chosen).0.is_lt() || chosen.yields_to(guarded);
            let would_win =
                (is_ahead && !guarded.matches_as_sent(request)) || chosen.check(&reading).is_err();
            (would_win && !chosen.rule().has_same_guards(guarded.rule())).then_some(guarded)
        })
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
                match chosen.compare(candidate) {
                    (Ordering::Greater, _) => Verdict::Outranked(Criterion::Guard),
                    (_, criterion) => Verdict::Outranked(criterion),
                }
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
                let table = self.tables.entry(listener.clone()).or_default();
                table.insert(candidate.clone());
                if candidate.rule().is_guarded() {
                    let table = self.guarded.entry(listener.clone()).or_default();
                    table.insert(candidate.for_readings());
                }
            }
        }
    }

    fn remove(&mut self, route: &Route) {
        remove_from(&mut self.tables, route, path::literal);
        if route.rules.iter().any(Rule::is_guarded) {
            remove_from(&mut self.guarded, route, |wanted| {
                readings::of_literal(wanted, &path::literal(wanted))
            });
        }
    }
}

fn remove_from<T>(tables: &mut Tables<T>, route: &Route, literal: fn(&PathMatch) -> Str) {
    for listener in &route.listeners {
        let Some(table) = tables.get_mut(listener) else {
            continue;
        };
        table.remove(route, literal);
        if table.is_empty() {
            tables.remove(listener);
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
            guarded: OrdMap::new(),
        }
    }
}

impl<T> Clone for Router<T> {
    fn clone(&self) -> Self {
        Self {
            routes: self.routes.clone(),
            tables: self.tables.clone(),
            guarded: self.guarded.clone(),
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
