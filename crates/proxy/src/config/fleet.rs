//! What a snapshot holds of peers, and of the upstreams that are shared with them.

use std::sync::Arc;

use imbl::OrdMap;
use tombolo_model::matching::changes;
use tombolo_model::{Model, Str, Transport, Upstream, UpstreamId};

use crate::tls::{Identity, TlsCache};
use crate::upstream::{Membership, Peers, UpstreamState};

#[derive(Clone, Default)]
pub struct Fleet {
    /// Unset unless this cluster has a name among peers.
    pub membership: Option<Arc<Membership>>,
    /// Those that have `failover`.
    pub upstreams: OrdMap<UpstreamId, Arc<UpstreamState>>,
    /// The one of them that serves peers' requests for each Service.
    pub services: OrdMap<Str, Arc<UpstreamState>>,
    /// What each Gateway presents to backends, by the name that peers give it.
    pub backend_identities: OrdMap<String, Arc<Identity>>,
}

impl Fleet {
    /// `states` are those of `model`'s upstreams.
    pub(super) fn update(
        &mut self,
        previous: &Model,
        model: &Model,
        states: &OrdMap<UpstreamId, Arc<UpstreamState>>,
        peers: &mut Peers,
        tls: &mut TlsCache,
    ) {
        let has_new_peers = previous.peering != model.peering;
        if has_new_peers {
            self.update_membership(model, peers, tls);
        }
        self.update_upstreams(previous, model, states);
        if has_new_peers {
            self.rank_clusters();
        }
        for (origin, _, gateway) in changes(&previous.gateways, &model.gateways) {
            match gateway.and_then(|it| tls.identity(it.backend_certificate.as_ref()?)) {
                Some(identity) => self.backend_identities.insert(origin.to_string(), identity),
                None => self.backend_identities.remove(&origin.to_string()),
            };
        }
    }

    /// Brings each upstream's order of clusters up to date with their health.
    pub fn rank_clusters(&self) {
        for state in self.upstreams.values() {
            state.share(self.membership.as_deref());
        }
    }

    fn update_membership(&mut self, model: &Model, peers: &mut Peers, tls: &mut TlsCache) {
        let Some(peering) = &model.peering else {
            *peers = Peers::default();
            self.membership = None;
            return;
        };
        let identity = peering.certificate.as_ref().and_then(|it| tls.identity(it));
        self.membership = Some(Arc::new(peers.update(peering, identity)));
    }

    fn update_upstreams(
        &mut self,
        previous: &Model,
        model: &Model,
        states: &OrdMap<UpstreamId, Arc<UpstreamState>>,
    ) {
        let service =
            |upstream: Option<&Arc<Upstream>>| Some(upstream?.failover.as_ref()?.service.clone());
        let mut has_new_services = false;
        for (id, old, new) in changes(&previous.upstreams, &model.upstreams) {
            if id.transport != Transport::Tcp {
                continue;
            }
            has_new_services |= service(old) != service(new);
            if let (Some(_), Some(state)) = (service(new), states.get(id)) {
                state.share(self.membership.as_deref());
                self.upstreams.insert(id.clone(), state.clone());
            } else if let Some(state) = self.upstreams.remove(id) {
                state.share(None);
            }
        }
        if has_new_services {
            self.services.clear();
            // Of two for one Service, that with its balancing sorts first.
            for (id, state) in &self.upstreams {
                if let Some(service) = service(model.upstreams.get(id)) {
                    self.services.entry(service).or_insert(state.clone());
                }
            }
        }
    }
}
