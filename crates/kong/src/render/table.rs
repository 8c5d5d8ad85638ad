//! Makes Kong choose among the claims on one host as the built-in proxy does.
//!
//! Claims are entered from the weakest to the strongest. Each must get ahead of all before it that
//! could take its requests. Most are ahead as they are. Otherwise its path becomes a regular
//! expression, with a priority. Where the rival is ahead for having more kinds of criteria, the
//! claim gets a twin that has those too, for just the requests that both match.

use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Caveats;
use super::entry::{Claim, Criteria, Entry, Scheme, Schemes};
use super::listeners::Host;
use super::rank::{MAX_REGEX_PRIORITY, Rank};

/// Rules that each match another header would double the twins of every rule above them.
const MAX_TWINS: usize = 16;

#[derive(Default)]
pub(super) struct Table {
    /// The host's own, from the weakest.
    claims: Vec<Arc<Claim>>,
    /// Each with the strength of its claim.
    entries: Vec<(usize, Entry)>,
    /// Positions in `entries`, by the start of the path.
    by_start: BTreeMap<String, Vec<usize>>,
    pub caveats: Caveats,
}

impl Table {
    /// `wider` has the tables of the hosts that cover this one, from the widest.
    pub fn new(host: &Host, mut claims: Vec<Arc<Claim>>, wider: &[Arc<Self>]) -> Self {
        let mut table = Self::default();
        claims.sort_by(|a, b| {
            a.candidate
                .rank(&b.candidate)
                .then(a.position.cmp(&b.position))
        });
        table.claims = table.reachable(claims);
        table.claims.reverse();

        let inherited = || wider.iter().flat_map(|it| &it.claims);
        let mut own: Vec<Entry> = table.claims.iter().map(Entry::new).collect();
        let mut entries = Vec::new();
        if own.iter().any(is_https_only) {
            match upgrade_status(inherited().chain(&table.claims)) {
                Some(status) => {
                    for entry in own.iter_mut().filter(|it| is_https_only(it)) {
                        entry.for_plain_http = Some(status);
                    }
                }
                // Those for HTTPS would refuse the plain requests that wider hosts' rules are for.
                None => {
                    let plain = inherited().filter(|it| it.schemes.has(Scheme::Http));
                    entries.extend(plain.map(|claim| Entry {
                        host: host.clone(),
                        ..plain_only(&Entry::new(claim))
                    }));
                }
            }
        }
        entries.extend(own);

        for (strength, entry) in entries.iter().enumerate() {
            if entry.schemes.has(Scheme::Https) {
                table.enter(strength, entry.clone(), Scheme::Https, wider);
            }
        }
        for (strength, entry) in entries.into_iter().enumerate() {
            if entry.schemes.has(Scheme::Http) {
                table.enter(strength, entry, Scheme::Http, wider);
            }
        }
        table
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().map(|(_, entry)| entry)
    }

    /// Drops each claim whose requests all go to an equal one before it.
    fn reachable(&mut self, mut claims: Vec<Arc<Claim>>) -> Vec<Arc<Claim>> {
        let mut winners = BTreeMap::new();
        claims.retain(|claim| {
            let mut is_reached = false;
            for scheme in [Scheme::Http, Scheme::Https] {
                if !claim.schemes.has(scheme) {
                    continue;
                }
                match winners.entry((claim.path.text.clone(), claim.criteria.clone(), scheme)) {
                    Occupied(winner) => {
                        note_shared_table(&mut self.caveats, winner.get(), claim, scheme)
                    }
                    Vacant(free) => {
                        free.insert(claim.clone());
                        is_reached = true;
                    }
                }
            }
            is_reached
        });
        claims
    }

    /// Puts `entry` ahead of its rivals for the requests of one scheme.
    fn enter(&mut self, strength: usize, entry: Entry, scheme: Scheme, wider: &[Arc<Self>]) {
        let rivals = self.rivals(strength, &entry, scheme, wider);
        let mut contests = BTreeMap::<Arc<Criteria>, (Entry, Vec<Entry>)>::new();
        let mut lost = Vec::new();
        let mut base = entry.clone();
        if scheme == Scheme::Http && entry.schemes == Schemes::Both {
            // It has its place for HTTPS, and must not move.
            base = plain_only(&entry);
        } else {
            contests.insert(entry.criteria.clone(), (entry.clone(), Vec::new()));
        }

        for rival in rivals {
            let mut contender = base.clone();
            if base.rank().has_fewer_criteria_than(rival.rank()) {
                let mut criteria = base.criteria.narrowed_by(&rival.criteria);
                if scheme == Scheme::Http {
                    criteria.server_names.clear();
                }
                contender.criteria = Arc::new(criteria);
            }
            if contests.len() > MAX_TWINS && !contests.contains_key(&contender.criteria) {
                lost.push(rival);
                continue;
            }
            let (_, rivals) = contests
                .entry(contender.criteria.clone())
                .or_insert((contender, Vec::new()));
            rivals.push(rival);
        }

        for (mut contender, rivals) in contests.into_values() {
            raise(&mut contender, &rivals);
            let rank = contender.rank();
            lost.extend(rivals.into_iter().filter(|it| !rank.is_ahead_of(it.rank())));
            let same_start = self
                .by_start
                .entry(contender.claim.path.start.clone())
                .or_default();
            same_start.push(self.entries.len());
            self.entries.push((strength, contender));
        }
        if let Some(rival) = lost.first() {
            let message = format!(
                "Kong may give its requests for {} to {}, as too many rules overlap there",
                entry.claim.candidate.conditions().path.text(),
                rival.claim.origin(),
            );
            self.caveats.add(entry.claim.origin(), message);
        }
    }

    /// The entries that must not get a request that `entry` matches, and that it has yet to get
    /// ahead of.
    fn rivals(
        &mut self,
        strength: usize,
        entry: &Entry,
        scheme: Scheme,
        wider: &[Arc<Self>],
    ) -> Vec<Entry> {
        let claim = &entry.claim;
        let mut caveats = Caveats::default();
        let mut settled = Vec::new();
        let mut rivals = Vec::new();
        for (other_strength, other) in self.overlapping(entry) {
            if *other_strength == strength {
                settled.push(other);
            } else if *other_strength < strength || !other.schemes.has(scheme) {
                rivals.push(other);
            }
            if *other_strength < strength && other.claim.host == claim.host {
                note_shared_table(&mut caveats, claim, &other.claim, scheme);
            }
        }
        for table in wider {
            rivals.extend(table.overlapping(entry).map(|(_, other)| other));
        }

        // The entries that it has for HTTPS match plain HTTP too, and may do.
        let is_settled = |rival: &Entry| {
            settled.iter().any(|own| {
                own.rank().is_ahead_of(rival.rank())
                    && (own.criteria == entry.criteria
                        || *own.criteria == entry.criteria.narrowed_by(&rival.criteria))
            })
        };
        rivals.retain(|rival| !has_same_effect(entry, rival, scheme) && !is_settled(rival));
        let rivals = rivals.into_iter().cloned().collect();
        self.caveats.extend(&caveats);
        rivals
    }

    /// The entries whose paths and criteria could match a request that `entry` matches.
    fn overlapping<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a (usize, Entry)> {
        let path = &entry.claim.path;
        let shorter = path
            .start
            .char_indices()
            .filter_map(|(end, _)| self.by_start.get(&path.start[..end]))
            .flatten()
            .filter(|at| !self.entries[**at].1.claim.path.is_exact);
        let others = self
            .by_start
            .range::<String, _>(&path.start..)
            .take_while(|(start, _)| {
                **start == path.start || (!path.is_exact && start.starts_with(&path.start))
            })
            .flat_map(|(_, positions)| positions);
        shorter
            .chain(others)
            .map(|at| &self.entries[*at])
            .filter(|(_, other)| other.criteria.overlap(&entry.criteria))
    }
}

/// Gives the entry the lowest priority that puts it ahead of them all, if it needs one.
fn raise(entry: &mut Entry, rivals: &[Entry]) {
    let mut ranks: Vec<Rank> = rivals.iter().map(Entry::rank).collect();
    loop {
        let rank = entry.rank();
        let Some(at) = ranks.iter().position(|it| !rank.is_ahead_of(*it)) else {
            return;
        };
        // The one that stopped this priority is the likeliest to stop the next.
        ranks.swap(0, at);
        entry.regex_priority = match entry.regex_priority {
            None => Some(0),
            Some(MAX_REGEX_PRIORITY) => return,
            Some(priority) => Some(priority + 1),
        };
    }
}

fn is_https_only(entry: &Entry) -> bool {
    entry.schemes == Schemes::Only(Scheme::Https)
}

fn plain_only(entry: &Entry) -> Entry {
    Entry {
        schemes: Schemes::Only(Scheme::Http),
        ..entry.clone()
    }
}

/// Set if all that these claims do with plain HTTP is one redirect to HTTPS. Kong's routes for HTTPS
/// can then give it themselves.
fn upgrade_status<'a>(claims: impl Iterator<Item = &'a Arc<Claim>>) -> Option<u16> {
    let statuses: BTreeSet<Option<u16>> = claims
        .filter(|claim| claim.schemes.has(Scheme::Http))
        .map(|claim| {
            claim
                .outcome
                .for_plain_http
                .filter(|_| claim.outcome.is_upgrade)
        })
        .collect();
    match Vec::from_iter(statuses)[..] {
        [status] => status,
        _ => None,
    }
}

/// Whether it is all one which of the two gets a request of this scheme.
fn has_same_effect(entry: &Entry, rival: &Entry, scheme: Scheme) -> bool {
    let outcome = &entry.claim.outcome;
    if !rival.schemes.has(scheme) {
        // A rival for plain HTTP never matches HTTPS.
        return scheme == Scheme::Https
            || (outcome.is_upgrade && rival.for_plain_http == entry.for_plain_http);
    }
    Arc::ptr_eq(outcome, &rival.claim.outcome) && !outcome.edits_path
}

/// The built-in proxy would keep the two apart on some port.
fn note_shared_table(caveats: &mut Caveats, winner: &Arc<Claim>, loser: &Claim, scheme: Scheme) {
    let mut lost = loser.ports.difference(&winner.ports);
    if let Some((_, port)) = lost.find(|(it, _)| *it == scheme) {
        let message = format!(
            "{} may take its requests on port {} of {}, as Kong has one route table for all",
            winner.origin(),
            port.number,
            port.gateway,
        );
        caveats.add(loser.origin(), message);
    }
}
