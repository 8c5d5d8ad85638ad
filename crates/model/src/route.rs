//! Routes of every kind, Ingresses included, in one form.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use crate::nginx::Location;
use crate::{Certificate, Filter, ListenerId, Origin, Policy, Str, UpstreamId};

/// A route. Its origin's kind tells what it carries: TLS, TCP and UDP routes have rules with
/// backends alone, and a GRPCRoute's methods are matches on the path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Route {
    pub origin: Origin,
    /// Seconds since the epoch. The older route wins a tie, then the first by namespace and name.
    pub created: Option<i64>,
    /// The listeners that accepted it. One that is invalid is missing from its Gateway.
    pub listeners: Vec<ListenerId>,
    /// As declared: exact names, or `*.suffix` for one or more labels. Empty means whatever the
    /// listener takes.
    pub hostnames: Vec<Str>,
    pub rules: Vec<Rule>,
    /// An Ingress's certificates, which its listeners serve. The older route wins a name.
    pub certificates: Vec<HostCertificate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostCertificate {
    /// An exact name, or `*.suffix` for exactly one label. Unset means the names in the
    /// certificate.
    pub hostname: Option<Str>,
    #[serde(with = "crate::shared")]
    pub certificate: Arc<Certificate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    /// The position in the manifest, which dropped rules do not shift.
    pub index: u32,
    pub name: Option<Str>,
    /// An Ingress rule's host: an exact name, or `*.suffix` for exactly one label.
    pub host: Option<Str>,
    /// An Ingress's default backend: it takes what nothing else on the listener matches. With a `host`,
    /// it takes that host's other requests, which then reach no wider host's rules.
    pub is_default: bool,
    /// No manifest spells it out, so its exact path ranks as a prefix, and after any other that is as long.
    pub is_implied: bool,
    /// Any one suffices. An HTTP rule has at least one.
    pub matches: Vec<Match>,
    /// Unset where it is the default. Rules that have the same policy may share it.
    #[serde(with = "crate::shared")]
    pub policy: Option<Arc<Policy>>,
    /// With none, or no weight at all, requests get 500 unless a filter answers.
    pub backends: Vec<Backend>,

    /// Why matching requests get 500: something that may restrict them cannot be applied.
    pub failure: Option<Str>,
}

/// Conditions that must all hold. Regular expressions are known to compile with
/// [`compile_regex`](crate::compile_regex).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Match {
    pub path: PathMatch,
    /// Any one suffices. Empty matches all.
    pub methods: Vec<Str>,
    /// Names are lower case. One can repeat, where an annotation narrows a rule further.
    pub headers: Vec<FieldMatch>,
    /// Names are distinct.
    pub query: Vec<FieldMatch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PathMatch {
    Exact(Str),
    /// Whole segments. A final slash means nothing.
    Prefix(Str),
    /// The start of the path, byte for byte, as Kong and ingress-nginx read
    /// `ImplementationSpecific`. It ranks among the prefixes by length.
    StartsWith(Str),
    /// Must match the whole path.
    Regex(Str),
    /// Must match at the start of the path.
    RegexPrefix(Str),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldMatch {
    pub name: Str,
    pub value: ValueMatch,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ValueMatch {
    Exact(Str),
    /// Must match the whole value.
    Regex(Str),
    /// Any of these, ignoring case.
    AnyOf(Vec<Str>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backend {
    pub weight: u32,
    /// Unset where the reference does not resolve: its share of requests gets 500, and of
    /// connections is closed.
    pub upstream: Option<UpstreamId>,
    pub filters: Vec<Filter>,
}

impl Route {
    /// Whether any of its rules may call this upstream.
    pub fn calls(&self, upstream: &UpstreamId) -> bool {
        self.rules.iter().any(|rule| {
            let of_location = rule.policy().nginx.iter().flat_map(|it| it.upstreams());
            let backends = rule.backends.iter().flat_map(|it| &it.upstream);
            backends.chain(of_location).any(|it| it == upstream)
        })
    }
}

impl Rule {
    /// Whether some requests are meant to be kept from its backends.
    pub fn is_guarded(&self) -> bool {
        self.failure.is_some() || self.policy().restricts_access()
    }

    /// Those of its backends that resolve.
    pub fn services(&self) -> impl Iterator<Item = &Origin> {
        self.backends
            .iter()
            .filter_map(|backend| Some(&backend.upstream.as_ref()?.service))
    }

    /// That of its first match, as its manifest has it.
    pub fn declared_path(&self) -> &Str {
        static NONE: Str = Str::new();
        match (&self.policy().nginx, self.matches.first()) {
            (Some(location), _) => &location.path,
            (None, Some(first)) => first.path.text(),
            (None, None) => &NONE,
        }
    }

    /// Whether a request that gets past one rule would get past the other.
    pub fn has_same_guards(&self, other: &Self) -> bool {
        let ours = self.policy();
        let theirs = other.policy();
        self.failure == other.failure
            && ours.guards == theirs.guards
            && ours.guarding_policies().eq(theirs.guarding_policies())
            && ours.guarding_plugins().eq(theirs.guarding_plugins())
            && Location::has_same_guards(ours.nginx.as_deref(), theirs.nginx.as_deref())
    }

    pub fn policy(&self) -> &Policy {
        static DEFAULT: LazyLock<Policy> = LazyLock::new(Policy::default);
        self.policy.as_deref().unwrap_or_else(|| &DEFAULT)
    }
}

impl PartialEq for Route {
    fn eq(&self, other: &Self) -> bool {
        let Self {
            origin,
            created,
            listeners,
            hostnames,
            rules,
            certificates,
        } = self;
        *origin == other.origin
            && *created == other.created
            && *listeners == other.listeners
            && *hostnames == other.hostnames
            && *certificates == other.certificates
            && same_rules(rules, &other.rules)
    }
}

/// An Ingress can have thousands of paths that share one policy with thousands of ranges, so a
/// shared policy is compared once and not for each rule.
fn same_rules(ours: &[Rule], theirs: &[Rule]) -> bool {
    let mut last_compared = None;
    ours.len() == theirs.len()
        && ours.iter().zip(theirs).all(|(ours, theirs)| {
            let Rule {
                index,
                name,
                host,
                is_default,
                is_implied,
                matches,
                policy,
                backends,
                failure,
            } = ours;
            let pair = Some([policy, &theirs.policy].map(|it| it.as_ref().map(Arc::as_ptr)));
            let is_compared = std::mem::replace(&mut last_compared, pair) == pair;
            *index == theirs.index
                && *name == theirs.name
                && *host == theirs.host
                && *is_default == theirs.is_default
                && *is_implied == theirs.is_implied
                && *matches == theirs.matches
                && *backends == theirs.backends
                && *failure == theirs.failure
                && (is_compared || *policy == theirs.policy)
        })
}

impl PathMatch {
    /// The path or the pattern.
    pub fn text(&self) -> &Str {
        let (Self::Exact(text)
        | Self::Prefix(text)
        | Self::StartsWith(text)
        | Self::Regex(text)
        | Self::RegexPrefix(text)) = self;
        text
    }

    pub fn is_pattern(&self) -> bool {
        matches!(self, Self::Regex(_) | Self::RegexPrefix(_))
    }
}

impl Default for PathMatch {
    fn default() -> Self {
        Self::Prefix(arcstr::literal!("/"))
    }
}
