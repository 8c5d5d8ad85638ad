//! Where one route takes requests that another's guard was meant for.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::literal_start::fold;
use super::{Candidate, Entry};
use crate::pattern::can_match_from;
use crate::{DataPlane, PathMatch, Route, compile_regex};

/// The candidates of one route, to be ranked against others'. No pattern is compiled for it.
pub struct Paths {
    route: Arc<Route>,
    pub candidates: Vec<Candidate>,
}

/// Guarded candidates, by the start of their paths.
#[derive(Default)]
pub struct GuardIndex<'a>(BTreeMap<String, Vec<&'a Candidate>>);

impl Paths {
    pub fn of(route: &Arc<Route>) -> Self {
        let entry = Arc::new(Entry {
            route: route.clone(),
            data: (),
        });
        Self {
            route: route.clone(),
            candidates: Candidate::uncompiled(&entry).collect(),
        }
    }
}

impl PartialEq for Paths {
    fn eq(&self, other: &Self) -> bool {
        self.route == other.route
    }
}

impl<'a> GuardIndex<'a> {
    pub fn insert(&mut self, guarded: &'a Candidate) {
        self.0
            .entry(fold(guarded.literal()).into_owned())
            .or_default()
            .push(guarded);
    }

    /// One of them that `rival` takes requests from. A rule with a longer literal path does so by
    /// design, and does not count.
    pub fn overtaken_by(&self, rival: &Candidate, data_plane: DataPlane) -> Option<&'a Candidate> {
        let start = fold(rival.literal());
        let shorter = start
            .char_indices()
            .filter_map(|(end, _)| self.0.get(&start[..end]));
        let longer = self
            .0
            .range(start.to_string()..)
            .take_while(|(key, _)| key.starts_with(&*start));
        let mut related = shorter.chain(longer.map(|(_, all)| all)).flatten().copied();
        related.find(|guarded| outranks(rival, guarded, data_plane) && takes_path(rival, guarded))
    }
}

/// Whether `rival` gets a request that both match, and lets more through.
fn outranks(rival: &Candidate, guarded: &Candidate, data_plane: DataPlane) -> bool {
    let ours = rival.route();
    let theirs = guarded.route();
    if ours.origin == theirs.origin
        || !ours
            .listeners
            .iter()
            .any(|id| theirs.listeners.contains(id))
        || rival.rule().failure.is_some()
        || rival.rule().has_same_guards(guarded.rule())
        || !share_a_method(rival, guarded)
        || rival.compare(guarded).0.is_ge()
    {
        return false;
    }
    if rival.hostname() == guarded.hostname() {
        // Kong's router has no exception for guards.
        return data_plane == DataPlane::Kong || !rival.yields_to(guarded);
    }
    // Each host has its own site, unless the same Service stands behind both.
    rival.hostname().is_some_and(|host| guarded.covers(host))
        && rival
            .rule()
            .services()
            .any(|ours| guarded.rule().services().any(|theirs| ours == theirs))
}

fn share_a_method(a: &Candidate, b: &Candidate) -> bool {
    let a = &a.conditions().methods;
    let b = &b.conditions().methods;
    a.is_empty() || b.is_empty() || a.iter().any(|method| b.contains(method))
}

/// The start of one's path is known to be a start of the other's.
fn takes_path(rival: &Candidate, guarded: &Candidate) -> bool {
    let path = guarded.literal();
    let (pattern, is_whole) = match &rival.conditions().path {
        PathMatch::Regex(pattern) => (pattern, true),
        PathMatch::RegexPrefix(pattern) => (pattern, false),
        _ => return rival.path().remainder(path).is_some(),
    };
    let matches = |path: &str| compile_regex(pattern, is_whole).is_ok_and(|it| it.is_match(path));
    match &guarded.conditions().path {
        PathMatch::Exact(_) => matches(path),
        PathMatch::Prefix(_) => {
            let below = format!("{}/", path.trim_end_matches('/'));
            can_match_from(pattern, is_whole, &below) || matches(path)
        }
        _ => can_match_from(pattern, is_whole, path),
    }
}
