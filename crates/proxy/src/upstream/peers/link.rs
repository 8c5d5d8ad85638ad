//! The link to a peer: its addresses are resolved and each is polled. It is up while any of them answers.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::net::lookup_host;
use tokio::time::{sleep, timeout};
use tombolo_model::Endpoint;
use tombolo_model::peers::{Link, PeerAddress, PeerView};

use super::peer::Peer;
use super::poll;
use crate::upstream::{Task, spawn_task};

const RESOLVE_INTERVAL: Duration = Duration::from_secs(10);
/// While a name does not resolve or the link is not up.
const RESOLVE_RETRY: Duration = Duration::from_secs(1);
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ADDRESSES: usize = 16;

/// What each address of one peer last said.
struct Views {
    peer: Arc<Peer>,
    by_address: RefCell<BTreeMap<SocketAddr, PeerView>>,
}

pub(super) fn watch(peer: Arc<Peer>, declared: Vec<PeerAddress>) -> Task {
    let literal = |address: &PeerAddress| {
        let ip: Option<IpAddr> = address.host.parse().ok();
        Vec::from_iter(ip.map(|ip| SocketAddr::new(ip, address.port)))
    };
    let mut resolved: Vec<_> = declared.iter().map(literal).collect();
    let views = Rc::new(Views {
        peer,
        by_address: RefCell::default(),
    });
    let mut polls = BTreeMap::new();
    // An IP address can be called at once, however long the names take.
    views.poll(&resolved, &mut polls);
    spawn_task(async move {
        loop {
            let answers = join_all(declared.iter().map(look_up)).await;
            let is_resolved = answers.iter().all(Option::is_some);
            // While lookups fail, the last answer stays.
            for (known, answer) in resolved.iter_mut().zip(answers) {
                if let Some(answer) = answer {
                    *known = answer;
                }
            }
            views.poll(&resolved, &mut polls);
            if polls.is_empty() {
                views.peer.set_link(unresolved(&declared));
            }
            let mut waited = Duration::ZERO;
            while waited < RESOLVE_INTERVAL {
                sleep(RESOLVE_RETRY).await;
                waited += RESOLVE_RETRY;
                if !is_resolved || views.peer.view().link != Link::Up {
                    break;
                }
            }
        }
    })
}

async fn look_up(address: &PeerAddress) -> Option<Vec<SocketAddr>> {
    let lookup = lookup_host((address.host.as_str(), address.port));
    Some(timeout(RESOLVE_TIMEOUT, lookup).await.ok()?.ok()?.collect())
}

fn unresolved(declared: &[PeerAddress]) -> Link {
    let names: Vec<_> = declared.iter().map(|it| it.host.as_str()).collect();
    let names = names.join(" or ");
    Link::Down(format!("cannot resolve {names}; check its Peer's spec.addresses").into())
}

impl Views {
    /// Makes `polls` those of the `resolved` addresses.
    fn poll(self: &Rc<Self>, resolved: &[Vec<SocketAddr>], polls: &mut BTreeMap<SocketAddr, Task>) {
        let distinct: BTreeSet<_> = resolved.iter().flatten().copied().collect();
        let wanted: Vec<_> = distinct.into_iter().take(MAX_ADDRESSES).collect();
        let mut by_address = self.by_address.borrow_mut();
        by_address.retain(|address, _| wanted.contains(address));
        polls.retain(|address, _| wanted.contains(address));
        for address in wanted {
            by_address.entry(address).or_default();
            polls.entry(address).or_insert_with(|| {
                let views = self.clone();
                let report = move |view| views.set(address, view);
                spawn_task(poll::run(self.peer.clone(), address, report))
            });
        }
        self.publish(&by_address);
    }

    fn set(&self, address: SocketAddr, view: PeerView) {
        let mut by_address = self.by_address.borrow_mut();
        by_address.insert(address, view);
        self.publish(&by_address);
    }

    fn publish(&self, by_address: &BTreeMap<SocketAddr, PeerView>) {
        // The balancer turns to a draining endpoint only when no other is left.
        let endpoints = by_address.iter().map(|(&address, view)| Endpoint {
            address,
            draining: view.link != Link::Up,
        });
        self.peer.set_addresses(&endpoints.collect::<Vec<_>>());

        let views = || by_address.values();
        if let Some(view) = views().find(|view| view.link == Link::Up) {
            self.peer.set_view(view.clone());
        } else if views().all(|view| view.link != Link::Unknown)
            && let Some(view) = views().next()
        {
            self.peer.set_link(view.link.clone());
        }
    }
}
