//! Judging this cluster's Services and hosts, and what each peer may hear of them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use tombolo_model::peers::{ClusterHealth, Local, Peering, ServiceHealth, judge_host};
use tombolo_model::{Bind, Binds, Model, Socket, Str, UpstreamId};

use crate::config::{Fleet, Snapshot};
use crate::upstream::{HealthAnswer, UpstreamState, Watched, Watchlist};

struct Judge<'a> {
    snapshot: &'a Snapshot,
    binds: &'a Binds,
    /// The upstreams that the verdict rests on.
    read: RefCell<Vec<Watched>>,
}

/// Leaves in `watchlist` the upstreams whose health the verdict depends on.
pub(super) fn judge(
    model: &Model,
    snapshot: &Snapshot,
    binds: &Binds,
    watchlist: &mut Watchlist,
) -> ClusterHealth {
    let judge = Judge {
        snapshot,
        binds,
        read: RefCell::default(),
    };
    let mut health = ClusterHealth {
        is_drained: model.peering.as_ref().is_some_and(|it| it.is_drained),
        ..ClusterHealth::default()
    };
    for (service, state) in &snapshot.fleet.services {
        health
            .services
            .insert(service.clone(), judge.read(state, false));
    }
    // A Service may have a second upstream, without its balancing, which is ranked by its own health.
    for state in snapshot.fleet.upstreams.values() {
        judge.read(state, false);
    }
    for (name, host) in &model.hosts {
        let verdict = judge_host(model, name, host, &judge);
        health.hosts.insert(name.clone(), verdict);
    }
    watchlist.replace(judge.read.into_inner());
    health
}

/// A peer hears only of the Services that it may call. Those that may call the same share an answer.
pub(super) fn answers(
    health: &ClusterHealth,
    peering: &Peering,
    fleet: &Fleet,
) -> HashMap<Str, HealthAnswer> {
    let mut by_hidden = HashMap::new();
    let mut answers = HashMap::new();
    for peer in &peering.peers {
        let mut hidden = Vec::new();
        for (service, state) in &fleet.services {
            let sharing = state.sharing();
            if !sharing.is_some_and(|it| it.failover.takes_from(&peer.name)) {
                hidden.push(service);
            }
        }
        let answer = by_hidden.entry(hidden).or_insert_with_key(|hidden| {
            let mut told = health.clone();
            for service in hidden {
                told.services.remove(*service);
            }
            HealthAnswer::new(&told)
        });
        answers.insert(peer.name.clone(), answer.clone());
    }
    answers
}

impl Judge<'_> {
    fn read(&self, state: &Arc<UpstreamState>, is_named: bool) -> ServiceHealth {
        let health = state.balancer().service_health();
        self.read.borrow_mut().push(Watched {
            state: state.clone(),
            health,
            is_named,
        });
        health
    }
}

impl Local for Judge<'_> {
    fn is_listening(&self, socket: &Socket) -> bool {
        self.binds.get(socket) == Some(&Bind::Listening)
    }

    fn can_serve(&self, upstream: &UpstreamId) -> bool {
        let state = self.snapshot.upstreams.get(upstream);
        state.is_some_and(|state| self.read(state, true).serving > 0)
    }
}
