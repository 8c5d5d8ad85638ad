//! The pieces that Kong's routes are made of: one path each, for one host.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;
use tombolo_model::kong::Plugin;
use tombolo_model::matching::Candidate;
use tombolo_model::{Origin, Str};

use super::listeners::{Host, Port, is_wide};
use super::patterns::Path;
use super::rank::{PathRank, Rank};

/// The requests that one path of a rule asks for, on one host.
pub(super) struct Claim {
    /// It ranks claims as the built-in proxy does.
    pub candidate: Candidate,
    /// The rule, the match and the path, by position.
    pub position: (usize, usize, usize),
    pub host: Host,
    pub path: Path,
    pub criteria: Arc<Criteria>,
    pub outcome: Arc<Outcome>,
    pub schemes: Schemes,
    /// Where the built-in proxy would take these requests.
    pub ports: BTreeSet<(Scheme, Port)>,
}

/// What a request needs beside its host and path. An empty part takes all.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Criteria {
    pub methods: Vec<Str>,
    pub headers: BTreeMap<Str, Vec<String>>,
    pub server_names: Vec<Str>,
}

/// What becomes of a request. Claims of one route that have the same outcome share it.
pub(super) struct Outcome {
    pub service: String,
    /// Of Kong's route, with the plugins that stand for filters and guards.
    pub fields: Value,
    /// Those that annotations name, which are entities of their own.
    pub plugins: Vec<Arc<Plugin>>,
    /// The status that plain HTTP gets in place of all that.
    pub for_plain_http: Option<u16>,
    /// The rule does nothing but redirect to HTTPS.
    pub is_upgrade: bool,
    /// The backend's path depends on what was matched.
    pub edits_path: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scheme {
    Http,
    Https,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Schemes {
    Both,
    /// Kong's router knows no protocols, so a route for HTTPS alone matches plain HTTP as well. One
    /// for HTTP alone is kept from HTTPS by a server name that nobody has.
    Only(Scheme),
}

/// A claim, or a part of one, as Kong gets it.
#[derive(Clone)]
pub(super) struct Entry {
    pub claim: Arc<Claim>,
    pub host: Host,
    pub criteria: Arc<Criteria>,
    pub schemes: Schemes,
    /// Set where the path is a regular expression, or has to become one.
    pub regex_priority: Option<u16>,
    pub for_plain_http: Option<u16>,
}

impl Claim {
    pub fn origin(&self) -> &Origin {
        &self.candidate.route().origin
    }
}

impl Criteria {
    /// It errs towards yes.
    pub fn overlap(&self, other: &Self) -> bool {
        let share_a_value = |ours: &[String], theirs: &[String]| {
            ours.iter().chain(theirs).any(|it| it.starts_with("~*"))
                || ours
                    .iter()
                    .any(|a| theirs.iter().any(|b| a.eq_ignore_ascii_case(b)))
        };
        let share_a_method = self.methods.is_empty()
            || other.methods.is_empty()
            || self.methods.iter().any(|it| other.methods.contains(it));
        share_a_method
            && self.headers.iter().all(|(name, ours)| {
                other
                    .headers
                    .get(name)
                    .is_none_or(|theirs| share_a_value(ours, theirs))
            })
    }

    /// These, and each kind that only `other` has.
    pub fn narrowed_by(&self, other: &Self) -> Self {
        let mut narrowed = self.clone();
        if self.methods.is_empty() {
            narrowed.methods.clone_from(&other.methods);
        }
        if self.server_names.is_empty() {
            narrowed.server_names.clone_from(&other.server_names);
        }
        for (name, values) in &other.headers {
            narrowed
                .headers
                .entry(name.clone())
                .or_insert_with(|| values.clone());
        }
        narrowed
    }
}

impl Schemes {
    pub fn has(self, scheme: Scheme) -> bool {
        self == Self::Both || self == Self::Only(scheme)
    }
}

impl Entry {
    pub fn new(claim: &Arc<Claim>) -> Self {
        Self {
            claim: claim.clone(),
            host: claim.host.clone(),
            criteria: claim.criteria.clone(),
            schemes: claim.schemes,
            regex_priority: claim.path.is_regex().then_some(0),
            for_plain_http: claim.outcome.for_plain_http,
        }
    }

    pub fn rank(&self) -> Rank {
        let Criteria {
            methods,
            headers,
            server_names,
        } = &*self.criteria;
        let has_server_names =
            !server_names.is_empty() || self.schemes == Schemes::Only(Scheme::Http);
        let beside_path = [
            self.host.is_some(),
            !methods.is_empty(),
            !headers.is_empty(),
            has_server_names,
        ];
        let length = self.claim.path.text.len() as u32;
        Rank {
            criteria: 1 + beside_path.into_iter().map(u8::from).sum::<u8>(),
            has_exact_hosts: !is_wide(&self.host),
            headers: u8::try_from(headers.len()).unwrap_or(u8::MAX),
            path: match self.regex_priority {
                Some(priority) => PathRank::Regex { priority },
                None => PathRank::Prefix { length },
            },
        }
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        let Self {
            claim,
            host,
            criteria,
            schemes,
            regex_priority,
            for_plain_http,
        } = self;
        Arc::ptr_eq(claim, &other.claim)
            && *host == other.host
            && *criteria == other.criteria
            && *schemes == other.schemes
            && *regex_priority == other.regex_priority
            && *for_plain_http == other.for_plain_http
    }
}
