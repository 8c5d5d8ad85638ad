//! What Ingresses ask of a host's handshakes, before any request has said which of them it is for.

use imbl::OrdMap;
use tombolo_model::nginx::Location;
use tombolo_model::{Authorities, Origin, Route, Str};

use crate::tls::{OfHost, TlsCache};

#[derive(Clone, Default)]
pub struct Hosts {
    claims: OrdMap<Claim, Asked>,
    /// How many routes have a [`Location`].
    located: usize,
}

#[derive(Clone, Default)]
pub struct Asked {
    pub handshake: OfHost,
    pub is_passthrough: bool,
}

/// Sorts the oldest route first among those that claim a host.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    owner: Origin,
    /// Empty for a rule that has none.
    host: Str,
    route: Option<(Option<i64>, Origin)>,
}

impl Hosts {
    pub fn insert(&mut self, route: &Route, tls: &mut TlsCache) {
        self.located += usize::from(is_located(route));
        for (claim, location) in claims(route) {
            let certificates = &location.access.certificates;
            let authorities: Vec<Authorities> = certificates
                .iter()
                .map(|it| it.authorities.clone())
                .collect();
            let asked = Asked {
                handshake: OfHost {
                    acceptor: (!authorities.is_empty())
                        .then(|| tls.asking_acceptor(&authorities))
                        .flatten(),
                    choices: location.server.tls.clone(),
                },
                is_passthrough: location.settings.proxying.is_passthrough,
            };
            self.claims.entry(claim).or_default().add(&asked);
        }
    }

    pub fn remove(&mut self, route: &Route) {
        self.located -= usize::from(is_located(route));
        for (claim, _) in claims(route) {
            self.claims.remove(&claim);
        }
    }

    pub fn has_locations(&self) -> bool {
        self.located > 0
    }

    /// For a name in lower case. Rules with no host count for a name that no route has a certificate for.
    pub fn find(&self, owner: &Origin, name: &str, has_certificate: bool) -> Asked {
        if self.claims.is_empty() {
            return Asked::default();
        }
        let wildcards = name
            .match_indices('.')
            .map(|(at, _)| format!("*{}", &name[at..]));
        let mut hosts = std::iter::once(name.to_owned())
            .chain(wildcards)
            .chain((!has_certificate).then(String::new));
        hosts
            .find_map(|host| self.asked_of(owner, &host))
            .unwrap_or_default()
    }

    fn asked_of(&self, owner: &Origin, host: &str) -> Option<Asked> {
        let before_all = Claim {
            owner: owner.clone(),
            host: host.into(),
            route: None,
        };
        let claims = self
            .claims
            .range(before_all..)
            .take_while(|(claim, _)| claim.owner == *owner && claim.host == host);
        let mut all: Option<Asked> = None;
        for (_, asked) in claims {
            all.get_or_insert_default().add(asked);
        }
        all
    }
}

impl Asked {
    fn add(&mut self, other: &Self) {
        let OfHost { acceptor, choices } = &mut self.handshake;
        *acceptor = acceptor.take().or_else(|| other.handshake.acceptor.clone());
        *choices = choices.take().or_else(|| other.handshake.choices.clone());
        self.is_passthrough |= other.is_passthrough;
    }
}

fn is_located(route: &Route) -> bool {
    route.rules.iter().any(|rule| rule.policy().nginx.is_some())
}

fn claims(route: &Route) -> Vec<(Claim, &Location)> {
    let mut claims = Vec::new();
    for rule in &route.rules {
        let asks = |it: &&Location| {
            !it.access.certificates.is_empty()
                || it.server.tls.is_some()
                || it.settings.proxying.is_passthrough
        };
        let Some(location) = rule.policy().nginx.as_deref().filter(asks) else {
            continue;
        };
        for listener in &route.listeners {
            let claim = Claim {
                owner: listener.owner.clone(),
                host: rule.host.clone().unwrap_or_default(),
                route: Some((route.created, route.origin.clone())),
            };
            claims.push((claim, location));
        }
    }
    claims
}
