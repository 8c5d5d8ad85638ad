//! What the requests of one connection have in common.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use http::HeaderValue;

use super::worker::Worker;
use crate::message::{ProxyError, headers};
use crate::net::{Activity, Binding, Io};
use crate::options::Limits;
use crate::tls::{PeerSession, Session};
use crate::upstream::InFlight;

pub struct Client {
    pub worker: Rc<Worker>,
    pub binding: Arc<Binding>,
    pub peer: SocketAddr,
    pub(super) peer_header: HeaderValue,
    /// Whether the peer is a proxy whose `X-Forwarded-*` headers are believed.
    pub(super) is_trusted: bool,
    pub tls: Option<Rc<Session>>,
    /// Set, in place of `tls`, on a connection from another cluster's gateway.
    pub peer_session: Option<Box<PeerSession>>,
    pub activity: Rc<Activity>,
    /// Set where its listener's differ from the process's.
    limits: Option<Box<Limits>>,
    /// The backend's side of an upgrade that it has agreed to.
    pub upgrade: Cell<Option<Box<(Io, InFlight)>>>,
}

impl Client {
    pub fn new(
        worker: &Rc<Worker>,
        binding: &Arc<Binding>,
        peer: SocketAddr,
        tls: Option<Rc<Session>>,
        activity: &Rc<Activity>,
    ) -> Rc<Self> {
        let snapshot = worker.shared.snapshot.load();
        let socket = snapshot.sockets.get(&binding.socket);
        let settings = socket.and_then(|it| it.settings.as_deref());
        Rc::new(Self {
            limits: settings.map(|it| Box::new(worker.limits().under(it))),
            worker: worker.clone(),
            binding: binding.clone(),
            peer,
            peer_header: headers::address(peer.ip()),
            is_trusted: worker.options().trusts(peer.ip()),
            tls,
            peer_session: None,
            activity: activity.clone(),
            upgrade: Cell::new(None),
        })
    }

    pub fn of_peer(
        worker: &Rc<Worker>,
        binding: &Arc<Binding>,
        peer: SocketAddr,
        session: Box<PeerSession>,
        activity: &Rc<Activity>,
    ) -> Rc<Self> {
        Rc::new(Self {
            limits: Some(Box::new(worker.limits().for_peers())),
            worker: worker.clone(),
            binding: binding.clone(),
            peer,
            peer_header: headers::address(peer.ip()),
            is_trusted: false,
            tls: None,
            peer_session: Some(session),
            activity: activity.clone(),
            upgrade: Cell::new(None),
        })
    }

    pub fn limits(&self) -> &Limits {
        self.limits.as_deref().unwrap_or(self.worker.limits())
    }

    /// Counts and logs an error that belongs to no request.
    pub fn report(&self, error: &ProxyError) {
        self.worker
            .report(self.binding.socket, Some(self.peer), error);
    }

    /// Unset without TLS, and empty if the client sent none.
    pub(super) fn server_name(&self) -> Option<&str> {
        self.tls.as_ref().map(|tls| &*tls.server_name)
    }
}
