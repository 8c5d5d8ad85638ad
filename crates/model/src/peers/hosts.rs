//! Whether this cluster serves a host, and which clusters a name should lead to.

use std::cmp::Reverse;

use super::{Claim, Host, HostHealth};
use crate::{Backend, Filter, Listener, Match, Model, Rule, Socket, Str, UpstreamId, hostname};

/// What only a running proxy knows.
pub trait Local {
    fn is_listening(&self, socket: &Socket) -> bool;
    /// Whether an endpoint of this cluster would get a request now.
    fn can_serve(&self, upstream: &UpstreamId) -> bool;
}

/// Judges every listener, rule and weighted backend that a request for `name` can meet.
pub fn judge_host(model: &Model, name: &str, host: &Host, local: &dyn Local) -> HostHealth {
    let mut judge = Judge {
        model,
        local,
        name,
        has_weight: false,
        is_weighted: false,
        health: HostHealth {
            records: host.records.to_vec(),
            ..HostHealth::default()
        },
    };
    for claim in &host.claims {
        judge.claim(claim);
    }
    let mut health = judge.health;
    health.is_standby = model.peering.as_ref().is_some_and(|it| it.is_drained)
        || host.claims.iter().all(|claim| claim.is_draining)
        || (judge.is_weighted && !judge.has_weight);
    if health.records.is_empty() {
        health.is_serving = false;
        health.serves_plain_requests = false;
        health.add_fault(|| "its Gateway has no address".to_owned());
    }
    health
}

/// The clusters that serve a name best, or `own` alone if it is one of them. Where none serves it, all
/// that have an address are returned: a guess is better than no answer.
pub fn answering_clusters<'a>(
    own: &str,
    clusters: &[(&'a Str, &'a HostHealth)],
) -> Vec<(&'a Str, &'a HostHealth)> {
    let mut best = clusters.to_vec();
    best.retain(|(_, health)| !health.records.is_empty());
    let top = best.iter().map(|(_, health)| health.rank()).max();
    best.retain(|(_, health)| Some(health.rank()) == top);
    if best.iter().any(|(name, _)| *name == own) {
        best.retain(|(name, _)| *name == own);
    }
    best
}

impl HostHealth {
    /// Greater is better.
    pub fn rank(&self) -> impl Ord + use<> {
        (
            self.is_serving,
            self.serves_plain_requests,
            !self.is_standby,
            Reverse(self.faults),
        )
    }

    fn add_fault(&mut self, describe: impl FnOnce() -> String) {
        self.faults += 1;
        self.first_fault.get_or_insert_with(|| describe().into());
    }
}

struct Judge<'a> {
    model: &'a Model,
    local: &'a dyn Local,
    name: &'a str,
    /// Some backend has weights across clusters.
    is_weighted: bool,
    /// Some backend is meant to be served here.
    has_weight: bool,
    health: HostHealth,
}

impl Judge<'_> {
    fn claim(&mut self, claim: &Claim) {
        let id = &claim.listener;
        let describe = || format!("listener {} of {}", id.name, id.owner);
        let Some(listener) = self.listener(claim) else {
            return self
                .health
                .add_fault(|| format!("{} is not valid", describe()));
        };
        if !listener
            .sockets
            .iter()
            .any(|it| self.local.is_listening(it))
        {
            return self
                .health
                .add_fault(|| format!("{} has no open port", describe()));
        }
        if claim.lacks_certificate {
            return self
                .health
                .add_fault(|| format!("{} has no usable certificate", claim.route));
        }
        let Some(route) = self.model.routes.get(&claim.route) else {
            return self
                .health
                .add_fault(|| format!("{} is not served", claim.route));
        };
        for rule in &route.rules {
            let is_for_host = rule
                .host
                .as_ref()
                .is_none_or(|it| hostname::covers(it, self.name));
            if is_for_host {
                self.rule(claim, rule);
            }
        }
    }

    fn listener(&self, claim: &Claim) -> Option<&Listener> {
        let owner = &claim.listener.owner;
        let listeners = match self.model.gateways.get(owner) {
            Some(gateway) => &gateway.listeners,
            None => &self.model.listener_sets.get(owner)?.listeners,
        };
        listeners.iter().find(|it| it.id == claim.listener)
    }

    fn rule(&mut self, claim: &Claim, rule: &Rule) {
        let describe = || format!("rule {} of {}", rule.index, claim.route);
        if rule.failure.is_some() {
            return self
                .health
                .add_fault(|| format!("{} is closed", describe()));
        }
        let filters = &rule.policy().filters;
        // A redirect needs no backend. It does not show that the host is served either, as it may well lead
        // to another listener of ours.
        if filters.iter().any(|it| matches!(it, Filter::Redirect(_))) {
            self.health.is_serving = true;
            return;
        }
        for backend in rule.backends.iter().filter(|it| it.weight > 0) {
            match self.backend(backend) {
                Ok(()) => {
                    self.health.is_serving = true;
                    self.health.serves_plain_requests |=
                        rule.matches.is_empty() || rule.matches.iter().any(is_plain);
                }
                Err(cause) => self.health.add_fault(|| format!("{}: {cause}", describe())),
            }
        }
    }

    fn backend(&mut self, backend: &Backend) -> Result<(), String> {
        let id = backend
            .upstream
            .as_ref()
            .ok_or("a backend does not resolve")?;
        let upstream = self.model.upstreams.get(id);
        let failover = upstream.and_then(|it| it.failover.as_ref());
        match failover.zip(self.model.peering.as_ref()) {
            Some((failover, peering)) if failover.is_standby(&peering.cluster) => {
                self.is_weighted = true
            }
            _ => self.has_weight = true,
        }
        if upstream.is_some_and(|it| it.failure.is_some()) {
            return Err(format!("{} is closed", id.service));
        }
        if !self.local.can_serve(id) {
            return Err(format!("{} has no endpoint that serves", id.service));
        }
        Ok(())
    }
}

fn is_plain(matcher: &Match) -> bool {
    matcher.headers.is_empty() && matcher.query.is_empty()
}
