//! What the process keeps of one peer, from one Model to the next.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use tombolo_model::peers::{Link, PeerView};
use tombolo_model::{Endpoint, Origin, OriginKind, Str, Transport, UpstreamId};

use crate::metrics::PeerTraffic;
use crate::tls::{Identity, Trust};
use crate::upstream::UpstreamState;
use crate::upstream::clock::micros;

/// For TCP, TLS and the peer's first word together.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Peer {
    pub name: Str,
    pub traffic: PeerTraffic,
    /// Its endpoints are the addresses of the peer listener.
    pub(super) upstream: UpstreamState,
    /// Unset while this cluster has no certificate.
    pub(super) credentials: ArcSwapOption<Credentials>,
    view: ArcSwap<PeerView>,
    /// A moving average in microseconds, or 0 before the first answer.
    round_trip: AtomicU64,
}

pub(super) struct Credentials {
    pub trust: Arc<Trust>,
    pub identity: Arc<Identity>,
}

impl Peer {
    pub(super) fn new(name: &Str) -> Self {
        let id = UpstreamId {
            service: Origin::new(OriginKind::Peer, "", name.clone()),
            port: 0,
            transport: Transport::Tcp,
            without_balancing: false,
        };
        Self {
            name: name.clone(),
            traffic: PeerTraffic::default(),
            upstream: UpstreamState::new(&id),
            credentials: ArcSwapOption::empty(),
            view: ArcSwap::default(),
            round_trip: AtomicU64::new(0),
        }
    }

    /// It is the same allocation until it changes.
    pub fn view(&self) -> Arc<PeerView> {
        self.view.load_full()
    }

    pub fn round_trip(&self) -> Option<Duration> {
        let micros = self.round_trip.load(Relaxed);
        (micros != 0).then(|| Duration::from_micros(micros))
    }

    pub(super) fn sample_round_trip(&self, sample: Duration) {
        let average = self
            .round_trip()
            .map_or(sample, |old| (old * 7 + sample) / 8);
        self.round_trip.store(micros(average).max(1), Relaxed);
    }

    pub(super) fn set_addresses(&self, endpoints: &[Endpoint]) {
        let current = self.upstream.owned_balancer();
        if current.endpoints() != endpoints {
            self.upstream
                .rebuild(&current.upstream, endpoints, Duration::ZERO);
        }
    }

    pub(super) fn set_view(&self, view: PeerView) {
        let last = self.view();
        if last.link == view.link && Arc::ptr_eq(&last.health, &view.health) {
            return;
        }
        let peer = &self.name;
        match &view.link {
            link if *link == last.link => {}
            Link::Up => tracing::info!(%peer, "peer is up"),
            Link::Down(cause) => tracing::warn!(%peer, %cause, "peer is down"),
            Link::Unknown => {}
        }
        self.view.store(Arc::new(view));
    }

    /// What it last said stays.
    pub(super) fn set_link(&self, link: Link) {
        let health = self.view().health.clone();
        self.set_view(PeerView { link, health });
    }
}
