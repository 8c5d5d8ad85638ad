//! One way for a rule to match: whether it does, and how it ranks.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use regex_automata::meta::Regex;

use super::path::{self, PathMatcher};
use super::{Entry, Request, readings};
use crate::{Match, PathMatch, Route, Rule, Str, ValueMatch, compile_regex};

/// One match of one rule, under one of its hostnames.
pub struct Candidate<T = ()> {
    entry: Arc<Entry<T>>,
    place: Place,
    /// The path to compare with, normalised as requests are, or a pattern's literal start.
    literal: Str,
    /// The compiled expressions of the path, the headers and the query, in that order, if there are
    /// any.
    patterns: Option<Patterns>,
}

type Patterns = Arc<[Option<Arc<Regex>>]>;
/// A route's expressions, by pattern and by whether it must match the whole text. An annotation
/// repeats its own in every match.
type Compiled<'r> = HashMap<(&'r str, bool), Option<Arc<Regex>>>;

/// Where in its route a candidate comes from.
#[derive(Clone)]
pub(super) struct Place {
    pub hostname: Option<Str>,
    rule: u32,
    conditions: u32,
}

/// What ranks candidates, from the weightiest down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Criterion {
    /// Anything comes before an Ingress's default backend.
    DefaultBackend,
    /// An exact name, then the longest wildcard, then none.
    Hostname,
    /// A guarded path comes before another object's pattern whose literal start is shorter.
    Guard,
    /// An exact path, then the longest regular expression, then the longest prefix.
    Path,
    Method,
    Headers,
    Query,
    ServerName,
    Age,
    Name,
    RuleOrder,
}

/// The first condition that a request fails.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mismatch {
    Hostname,
    Path,
    Method,
    Header(Str),
    Query(Str),
    PlainHttpOnly,
    ServerName,
}

impl<T> Candidate<T> {
    pub(super) fn all(entry: &Arc<Entry<T>>) -> impl Iterator<Item = Self> {
        let mut last = None::<Self>;
        let mut compiled = Compiled::new();
        places(&entry.route).map(move |place| {
            let conditions = place.conditions(&entry.route);
            let (literal, patterns) = match last.take() {
                Some(last) if std::ptr::eq(last.conditions(), conditions) => {
                    (last.literal, last.patterns)
                }
                _ => (
                    path::literal(&conditions.path),
                    compile(conditions, &mut compiled),
                ),
            };
            last.insert(Self {
                entry: entry.clone(),
                place,
                literal,
                patterns,
            })
            .clone()
        })
    }

    /// As [`Self::all`], for ranking alone: no pattern is compiled, so none matches.
    pub(super) fn uncompiled(entry: &Arc<Entry<T>>) -> impl Iterator<Item = Self> {
        places(&entry.route).map(|place| Self {
            entry: entry.clone(),
            literal: path::literal(&place.conditions(&entry.route).path),
            place,
            patterns: None,
        })
    }

    pub fn entry(&self) -> &Arc<Entry<T>> {
        &self.entry
    }

    pub fn route(&self) -> &Route {
        &self.entry.route
    }

    pub fn rule(&self) -> &Rule {
        self.place.rule(self.route())
    }

    /// The rule's position in [`Route::rules`].
    pub fn rule_position(&self) -> usize {
        self.place.rule as usize
    }

    /// The match's position in [`Rule::matches`].
    pub fn match_position(&self) -> usize {
        self.place.conditions as usize
    }

    /// `Less` if this one is tried before `other`.
    pub fn rank(&self, other: &Self) -> Ordering {
        self.compare(other).0
    }

    pub fn conditions(&self) -> &Match {
        self.place.conditions(self.route())
    }

    pub fn hostname(&self) -> Option<&str> {
        self.place.hostname.as_deref()
    }

    /// The path in its normal form, or the text that every match of a pattern starts with.
    pub fn literal(&self) -> &Str {
        &self.literal
    }

    /// The same, for matching paths that have been read in another way.
    pub(super) fn for_readings(&self) -> Self {
        Self {
            literal: readings::of_literal(&self.conditions().path, &self.literal),
            ..self.clone()
        }
    }

    /// For one made by [`Self::for_readings`]: whether the one that it was made from matches.
    pub(super) fn matches_as_sent(&self, request: &Request) -> bool {
        let original = match self.conditions().path {
            PathMatch::Regex(_) | PathMatch::RegexPrefix(_) => self.clone(),
            ref literal => Self {
                literal: path::literal(literal),
                ..self.clone()
            },
        };
        original.check(request).is_ok()
    }

    /// Whether this is a pattern that ranks first only for being one, while another object guards a
    /// narrower part of the paths.
    pub(super) fn yields_to(&self, other: &Self) -> bool {
        self.conditions().path.is_pattern()
            && other.literal.len() > self.literal.len()
            && other.rule().is_guarded()
            && other.route().origin != self.route().origin
            && !other.rule().has_same_guards(self.rule())
    }

    pub(super) fn place(&self) -> &Place {
        &self.place
    }

    pub fn path(&self) -> PathMatcher<'_> {
        PathMatcher {
            wanted: &self.conditions().path,
            literal: &self.literal,
            pattern: self.pattern(0),
        }
    }

    pub(super) fn check(&self, request: &Request) -> Result<(), Mismatch> {
        let Match {
            methods,
            headers,
            query,
            ..
        } = self.conditions();
        if !self.covers(request.host) {
            return Err(Mismatch::Hostname);
        }
        self.path().remainder(request.path).ok_or(Mismatch::Path)?;
        if !methods.is_empty() && !methods.iter().any(|method| method == request.method) {
            return Err(Mismatch::Method);
        }
        for (index, field) in headers.iter().enumerate() {
            if !request
                .headers
                .joined(&field.name)
                .is_some_and(|value| self.accepts(1 + index, &field.value, &value))
            {
                return Err(Mismatch::Header(field.name.clone()));
            }
        }
        for (index, field) in query.iter().enumerate() {
            let first = form_urlencoded::parse(request.query.as_bytes())
                .find(|(name, _)| *name == *field.name);
            if !first.is_some_and(|(_, value)| {
                self.accepts(1 + headers.len() + index, &field.value, &value)
            }) {
                return Err(Mismatch::Query(field.name.clone()));
            }
        }
        let Some(policy) = &self.rule().policy else {
            return Ok(());
        };
        if policy.plain_http_only && request.tls {
            return Err(Mismatch::PlainHttpOnly);
        }
        let named = |name: &str| {
            policy
                .server_names
                .iter()
                .any(|pattern| covers(pattern, name, false))
        };
        if !policy.server_names.is_empty() && !request.server_name.is_some_and(named) {
            return Err(Mismatch::ServerName);
        }
        Ok(())
    }

    /// `Less` if this one is tried before `other`, with the criterion that decides.
    pub(super) fn compare(&self, other: &Self) -> (Ordering, Criterion) {
        let a = self.conditions();
        let b = other.conditions();
        let ours = &self.route().origin;
        let theirs = &other.route().origin;
        let names = (&ours.namespace, &ours.name, ours.kind).cmp(&(
            &theirs.namespace,
            &theirs.name,
            theirs.kind,
        ));
        let order = (self.place.rule, self.place.conditions)
            .cmp(&(other.place.rule, other.place.conditions));
        [
            (
                self.is_last_resort().cmp(&other.is_last_resort()),
                Criterion::DefaultBackend,
            ),
            (
                other.host_rank().cmp(&self.host_rank()),
                Criterion::Hostname,
            ),
            (
                self.rule().is_default.cmp(&other.rule().is_default),
                Criterion::DefaultBackend,
            ),
            (other.path_rank().cmp(&self.path_rank()), Criterion::Path),
            (
                self.rule().is_implied.cmp(&other.rule().is_implied),
                Criterion::Path,
            ),
            (
                a.methods.is_empty().cmp(&b.methods.is_empty()),
                Criterion::Method,
            ),
            (b.headers.len().cmp(&a.headers.len()), Criterion::Headers),
            (b.query.len().cmp(&a.query.len()), Criterion::Query),
            (
                other.needs_server_name().cmp(&self.needs_server_name()),
                Criterion::ServerName,
            ),
            (
                self.route().created.cmp(&other.route().created),
                Criterion::Age,
            ),
            (names, Criterion::Name),
        ]
        .into_iter()
        .find(|(ordering, _)| ordering.is_ne())
        .unwrap_or((order, Criterion::RuleOrder))
    }

    fn host_rank(&self) -> Option<(bool, usize)> {
        self.hostname()
            .map(|name| (!name.starts_with('*'), name.len()))
    }

    fn is_last_resort(&self) -> bool {
        self.rule().is_default && self.rule().host.is_none()
    }

    fn path_rank(&self) -> (u8, usize, Option<&Str>) {
        match &self.conditions().path {
            PathMatch::Exact(_) if !self.rule().is_implied => (2, 0, None),
            PathMatch::Regex(pattern) | PathMatch::RegexPrefix(pattern) => {
                // Of two as long, ingress-nginx tries the later in the alphabet first.
                let location = self.rule().policy().nginx.as_ref();
                let is_nginx_like = location.is_some_and(|it| it.settings.is_nginx_like);
                (1, pattern.len(), is_nginx_like.then_some(pattern))
            }
            _ => (0, self.literal.len(), None),
        }
    }

    fn needs_server_name(&self) -> bool {
        !self.rule().policy().server_names.is_empty()
    }

    pub(super) fn covers(&self, host: &str) -> bool {
        self.hostname()
            .is_none_or(|pattern| covers(pattern, host, self.rule().host.is_some()))
    }

    fn pattern(&self, index: usize) -> Option<&Regex> {
        self.patterns.as_ref()?[index].as_deref()
    }

    fn accepts(&self, index: usize, wanted: &ValueMatch, value: &str) -> bool {
        match wanted {
            ValueMatch::Exact(wanted) => wanted == value,
            ValueMatch::Regex(_) => self
                .pattern(index)
                .is_some_and(|pattern| pattern.is_match(value)),
            ValueMatch::AnyOf(wanted) => wanted
                .iter()
                .any(|wanted| wanted.eq_ignore_ascii_case(value)),
        }
    }
}

impl<T> Clone for Candidate<T> {
    fn clone(&self) -> Self {
        let Self {
            entry,
            place,
            literal,
            patterns,
        } = self;
        Self {
            entry: entry.clone(),
            place: place.clone(),
            literal: literal.clone(),
            patterns: patterns.clone(),
        }
    }
}

impl Place {
    pub fn rule<'r>(&self, route: &'r Route) -> &'r Rule {
        &route.rules[self.rule as usize]
    }

    /// A rule with no matches takes everything.
    pub fn conditions<'r>(&self, route: &'r Route) -> &'r Match {
        static EVERYTHING: LazyLock<Match> = LazyLock::new(Match::default);
        self.rule(route)
            .matches
            .get(self.conditions as usize)
            .unwrap_or_else(|| &EVERYTHING)
    }
}

pub(super) fn places(route: &Route) -> impl Iterator<Item = Place> {
    route
        .rules
        .iter()
        .zip(0..)
        .flat_map(move |(rule, position)| {
            let hostnames = rule
                .host
                .as_ref()
                .map_or(&route.hostnames[..], std::slice::from_ref);
            (0..rule.matches.len().max(1) as u32).flat_map(move |conditions| {
                (0..hostnames.len().max(1)).map(move |host| Place {
                    hostname: hostnames.get(host).cloned(),
                    rule: position,
                    conditions,
                })
            })
        })
}

fn compile<'r>(conditions: &'r Match, compiled: &mut Compiled<'r>) -> Option<Patterns> {
    let mut once = |pattern: &'r Str, whole| {
        compiled
            .entry((pattern, whole))
            .or_insert_with(|| compile_regex(pattern, whole).ok().map(Arc::new))
            .clone()
    };
    let path = match &conditions.path {
        PathMatch::Regex(pattern) => once(pattern, true),
        PathMatch::RegexPrefix(pattern) => once(pattern, false),
        _ => None,
    };
    let fields = conditions
        .headers
        .iter()
        .chain(&conditions.query)
        .map(|field| match &field.value {
            ValueMatch::Regex(pattern) => once(pattern, true),
            _ => None,
        });
    let patterns: Arc<[_]> = std::iter::once(path).chain(fields).collect();
    patterns.iter().any(Option::is_some).then_some(patterns)
}

/// Like [`crate::hostname::covers`], for a name in any case, and with Ingress's narrower wildcard
/// as an option.
fn covers(pattern: &str, name: &str, one_label: bool) -> bool {
    let Some(suffix) = pattern.strip_prefix('*') else {
        return pattern.eq_ignore_ascii_case(name);
    };
    let (labels, rest) = name
        .as_bytes()
        .split_at(name.len().saturating_sub(suffix.len()));
    !labels.is_empty()
        && rest.eq_ignore_ascii_case(suffix.as_bytes())
        && !(one_label && labels.contains(&b'.'))
}

impl fmt::Display for Criterion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DefaultBackend => "a default backend takes only what no rule matches",
            Self::Hostname => "the winner's hostname is more specific",
            Self::Guard => "the winner guards a longer path, which no wider pattern may take",
            Self::Path => "the winner's path is more specific",
            Self::Method => "the winner also matches the method",
            Self::Headers => "the winner matches more headers",
            Self::Query => "the winner matches more query parameters",
            Self::ServerName => "the winner also matches the TLS server name",
            Self::Age => "the winner is as specific, and older",
            Self::Name => {
                "the winner is as specific and as old, and comes first by namespace and name"
            }
            Self::RuleOrder => "the winner is as specific, and comes earlier in the route",
        })
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hostname => f.write_str("the hostname does not match"),
            Self::Path => f.write_str("the path does not match"),
            Self::Method => f.write_str("the method does not match"),
            Self::Header(name) => write!(f, "header {name} does not match"),
            Self::Query(name) => write!(f, "query parameter {name} does not match"),
            Self::PlainHttpOnly => f.write_str("the route takes only plain HTTP"),
            Self::ServerName => f.write_str("the TLS server name does not match"),
        }
    }
}
