//! The certificates that Ingresses bring to their class.

use std::sync::Arc;

use imbl::OrdMap;
use tombolo_model::{Origin, Route, Str};

use super::{Identity, TlsCache, wildcard_of};

/// By the listener's owner and by name.
#[derive(Clone, Default)]
pub struct RouteCertificates(OrdMap<Claim, Arc<Identity>>);

/// Sorts the oldest route first among those that claim a name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    owner: Origin,
    name: Str,
    route: Option<(Option<i64>, Origin)>,
}

impl RouteCertificates {
    pub fn replace(
        &mut self,
        old: Option<&Arc<Route>>,
        new: Option<&Arc<Route>>,
        cache: &mut TlsCache,
    ) {
        for (claim, _) in old.map(|route| claims(route, cache)).unwrap_or_default() {
            self.0.remove(&claim);
        }
        for (claim, identity) in new.map(|route| claims(route, cache)).unwrap_or_default() {
            self.0.entry(claim).or_insert(identity);
        }
    }

    /// The certificate for a name in lower case.
    pub fn find(&self, owner: &Origin, name: &str) -> Option<&Arc<Identity>> {
        if self.0.is_empty() {
            return None;
        }
        let first = |name: &str| {
            let (claim, identity) = self.0.get_next(&Claim {
                owner: owner.clone(),
                name: name.into(),
                route: None,
            })?;
            (claim.owner == *owner && claim.name == name).then_some(identity)
        };
        first(name).or_else(|| first(&wildcard_of(name)?))
    }
}

fn claims(route: &Route, cache: &mut TlsCache) -> Vec<(Claim, Arc<Identity>)> {
    let mut claims = Vec::new();
    for certificate in &route.certificates {
        let Some(identity) = cache.identity(&certificate.certificate) else {
            continue;
        };
        for name in certificate
            .hostname
            .as_ref()
            .map_or(&identity.names[..], std::slice::from_ref)
        {
            claims.extend(route.listeners.iter().map(|listener| {
                let route = Some((route.created, route.origin.clone()));
                (
                    Claim {
                        owner: listener.owner.clone(),
                        name: name.clone(),
                        route,
                    },
                    identity.clone(),
                )
            }));
        }
    }
    claims
}
