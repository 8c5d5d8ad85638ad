//! The control thread's register of peers, with the tasks that watch their links.

use std::collections::HashMap;
use std::sync::Arc;

use tombolo_model::Str;
use tombolo_model::peers::{self as model, Link, PeerAddress, Peering};

use super::link;
use super::peer::{Credentials, Peer};
use crate::tls::{Identity, PeerAcceptor, PeerSession, Trust};
use crate::upstream::Task;

const NO_CERTIFICATE: &str = "this cluster has no certificate to show; check --peer-secret";
const NO_ADDRESS: &str = "it has no address, so it is never called; set its Peer's spec.addresses";

#[derive(Default)]
pub struct Peers(HashMap<Str, Entry>);

struct Entry {
    peer: Arc<Peer>,
    /// The addresses that the task watches.
    link: Option<(Vec<PeerAddress>, Task)>,
}

/// One version of this cluster's place among its peers.
pub struct Membership {
    pub declared: Arc<Peering>,
    /// In the order of those declared.
    pub peers: Vec<Arc<Peer>>,
    /// Unset while this cluster has no certificate.
    pub acceptor: Option<PeerAcceptor>,
}

impl Peers {
    /// A peer that stays keeps its health, its connections and its counts.
    pub fn update(
        &mut self,
        peering: &Arc<Peering>,
        identity: Option<Arc<Identity>>,
    ) -> Membership {
        self.0.retain(|name, _| peering.peer(name).is_some());
        let peers = peering.peers.iter().map(|declared| {
            let entry = self.0.entry(declared.name.clone());
            let entry = entry.or_insert_with(|| Entry {
                peer: Arc::new(Peer::new(&declared.name)),
                link: None,
            });
            entry.update(declared, identity.as_ref());
            entry.peer.clone()
        });
        Membership {
            declared: peering.clone(),
            peers: peers.collect(),
            acceptor: identity.map(|identity| PeerAcceptor::new(&identity, &peering.peers)),
        }
    }
}

impl Entry {
    fn update(&mut self, declared: &model::Peer, identity: Option<&Arc<Identity>>) {
        let peer = &self.peer;
        peer.credentials.store(identity.map(|identity| {
            Arc::new(Credentials {
                trust: Trust::of_peer(declared),
                identity: identity.clone(),
            })
        }));
        let addresses = &declared.addresses;
        if identity.is_none() || addresses.is_empty() {
            let cause = identity.map_or(NO_CERTIFICATE, |_| NO_ADDRESS);
            self.link = None;
            peer.set_link(Link::Down(cause.into()));
        } else if self.link.as_ref().is_none_or(|(old, _)| old != addresses) {
            let task = link::watch(peer.clone(), addresses.clone());
            self.link = Some((addresses.clone(), task));
        }
    }
}

impl Membership {
    /// Whose connection this is, if it is still any peer's.
    pub fn identify(&self, session: &PeerSession) -> Option<&Arc<Peer>> {
        self.peers.get(session.identify(self.acceptor.as_ref()?)?)
    }

    pub(super) fn callable(&self) -> impl Iterator<Item = (&model::Peer, &Arc<Peer>)> {
        let all = self.declared.peers.iter().zip(&self.peers);
        all.filter(|(declared, _)| self.acceptor.is_some() && !declared.addresses.is_empty())
    }
}
