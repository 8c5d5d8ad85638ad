//! The certificates that Ingresses bring to their class.

use std::sync::Arc;

use imbl::OrdMap;

use crate::{Certificate, Origin, Route, Str};

/// By the listener's owner and by name, each as the `T` that the caller derives from it.
#[derive(Clone)]
pub struct RouteCertificates<T>(OrdMap<Claim, T>);

/// Sorts the oldest route first among those that claim a name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    owner: Origin,
    name: Str,
    route: Option<(Option<i64>, Origin)>,
}

impl<T: Clone> RouteCertificates<T> {
    /// A certificate for which `derive` gives nothing is left out.
    pub fn insert(
        &mut self,
        route: &Route,
        mut derive: impl FnMut(&Arc<Certificate>) -> Option<T>,
    ) {
        for (claim, certificate) in claims(route) {
            if let Some(derived) = derive(certificate) {
                self.0.entry(claim).or_insert(derived);
            }
        }
    }

    pub fn remove(&mut self, route: &Route) {
        for (claim, _) in claims(route) {
            self.0.remove(&claim);
        }
    }

    /// The certificate for a name in lower case: one for the very name, else a wildcard.
    pub fn find(&self, owner: &Origin, name: &str) -> Option<&T> {
        if self.0.is_empty() {
            return None;
        }
        let oldest = |name: &str| {
            let before_all = Claim {
                owner: owner.clone(),
                name: name.into(),
                route: None,
            };
            let (claim, derived) = self.0.get_next(&before_all)?;
            (claim.owner == *owner && claim.name == name).then_some(derived)
        };
        oldest(name).or_else(|| oldest(&wildcard_of(name)?))
    }
}

impl<T> Default for RouteCertificates<T> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

/// The pattern that covers `name` in a certificate, where a wildcard stands for exactly one label.
pub fn wildcard_of(name: &str) -> Option<String> {
    name.split_once('.')
        .map(|(_, parent)| format!("*.{parent}"))
}

fn claims(route: &Route) -> Vec<(Claim, &Arc<Certificate>)> {
    let mut claims = Vec::new();
    for offered in &route.certificates {
        let names = match &offered.hostname {
            Some(name) => std::slice::from_ref(name),
            None => &offered.certificate.names,
        };
        for name in names {
            for listener in &route.listeners {
                let claim = Claim {
                    owner: listener.owner.clone(),
                    name: name.clone(),
                    route: Some((route.created, route.origin.clone())),
                };
                claims.push((claim, &offered.certificate));
            }
        }
    }
    claims
}
