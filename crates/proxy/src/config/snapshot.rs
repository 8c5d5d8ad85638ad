//! A Model in the form that workers serve from, and how one is derived from the last.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::HeaderValue;
use imbl::OrdMap;
use tombolo_model::matching::{Listeners, Router, changes};
use tombolo_model::{Gateway, ListenerId, Model, Origin, Protocol, Socket, Str, UpstreamId};

use crate::Options;
use crate::metrics::Traffic;
use crate::routing::RoutePlan;
use crate::tls::{Acceptor, Identity, RouteCertificates, TlsCache};
use crate::upstream::{Slot, Upstreams};

/// Everything is persistent, so a snapshot shares with the last all that did not change.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub sites: OrdMap<Socket, Arc<Site>>,
    pub router: Router<RoutePlan>,
    pub route_certificates: RouteCertificates,
    pub upstreams: OrdMap<UpstreamId, Arc<Slot>>,
    pub traffic: OrdMap<Origin, Arc<Traffic>>,
}

/// What one socket serves.
pub struct Site {
    /// That of any of its listeners. Only those over TLS can differ from each other.
    pub protocol: Protocol,
    pub listeners: Listeners<Arc<Listener>>,
    pub traffic: Arc<Traffic>,
    pub backend_identity: Option<Arc<Identity>>,
}

pub struct Listener {
    pub id: ListenerId,
    pub protocol: Protocol,
    pub hostname: Option<Str>,
    pub port: u16,
    pub port_header: HeaderValue,
    pub identities: Vec<Arc<Identity>>,
    /// Unset where the listener does not terminate TLS, or could not check clients as it must.
    pub acceptor: Option<Arc<Acceptor>>,
}

pub struct Compiler {
    model: Arc<Model>,
    snapshot: Snapshot,
    upstreams: Upstreams,
    tls: TlsCache,
    workers: usize,
}

impl Compiler {
    pub fn new(options: &Options) -> Self {
        Self {
            model: Arc::default(),
            snapshot: Snapshot::default(),
            upstreams: Upstreams::new(options.limits.cool_down),
            tls: TlsCache::default(),
            workers: options.workers.get(),
        }
    }

    /// The snapshot for `model`, at a cost that follows what changed. Endpoint changes take effect
    /// at once.
    pub fn compile(&mut self, model: &Arc<Model>) -> Snapshot {
        let previous = std::mem::replace(&mut self.model, model.clone());
        for (id, _, upstream) in changes(&previous.upstreams, &model.upstreams) {
            match upstream {
                Some(upstream) => drop(
                    self.snapshot
                        .upstreams
                        .insert(id.clone(), self.upstreams.set(id, upstream)),
                ),
                None => {
                    self.upstreams.retire(id);
                    self.snapshot.upstreams.remove(id);
                }
            }
        }

        self.snapshot.router.update(&model.routes, |route| {
            RoutePlan::new(route, &mut self.upstreams)
        });
        for (_, old, new) in changes(&previous.routes, &model.routes) {
            let certificates = &mut self.snapshot.route_certificates;
            if let Some(route) = old {
                certificates.remove(route);
            }
            if let Some(route) = new {
                certificates.insert(route, |certificate| self.tls.identity(certificate));
            }
        }

        // Every old socket goes before any new one comes, since a socket may move between Gateways.
        let gateways: Vec<_> = changes(&previous.gateways, &model.gateways).collect();
        for listener in gateways
            .iter()
            .filter_map(|(_, old, _)| *old)
            .flat_map(|old| &old.listeners)
        {
            for socket in &listener.sockets {
                self.snapshot.sites.remove(socket);
            }
        }
        for (origin, _, gateway) in gateways {
            match gateway {
                Some(gateway) => self.add_gateway(origin, gateway),
                None => drop(self.snapshot.traffic.remove(origin)),
            }
        }
        self.snapshot.clone()
    }

    /// Forgets what no snapshot, request or connection uses any more.
    pub fn sweep(&mut self) {
        self.upstreams.sweep();
        self.tls.sweep();
    }

    fn add_gateway(&mut self, origin: &Origin, gateway: &Gateway) {
        let traffic = self.snapshot.traffic.entry(origin.clone());
        let traffic = traffic
            .or_insert_with(|| Arc::new(Traffic::new(origin.clone(), self.workers)))
            .clone();
        let backend_identity = gateway
            .backend_certificate
            .as_ref()
            .and_then(|c| self.tls.identity(c));
        let mut sockets = BTreeMap::<Socket, Vec<Arc<Listener>>>::new();
        for listener in &gateway.listeners {
            let terminates = matches!(listener.protocol, Protocol::Https | Protocol::TlsTerminate);
            let compiled = Arc::new(Listener {
                id: listener.id.clone(),
                protocol: listener.protocol,
                hostname: listener.hostname.clone(),
                port: listener.port,
                port_header: listener.port.into(),
                identities: listener
                    .certificates
                    .iter()
                    .filter_map(|c| self.tls.identity(c))
                    .collect(),
                acceptor: terminates
                    .then(|| self.tls.acceptor(&listener.client_validation))
                    .flatten(),
            });
            for socket in &listener.sockets {
                sockets.entry(*socket).or_default().push(compiled.clone());
            }
        }
        for (socket, listeners) in sockets {
            let site = Site {
                protocol: listeners[0].protocol,
                listeners: Listeners::new(listeners, |listener| listener.hostname.as_deref()),
                traffic: traffic.clone(),
                backend_identity: backend_identity.clone(),
            };
            self.snapshot.sites.insert(socket, Arc::new(site));
        }
    }
}
