//! Deriving each snapshot from the last.

use std::collections::BTreeMap;
use std::sync::Arc;

use tombolo_model::matching::{Listeners, changes};
use tombolo_model::{Gateway, Model, Origin, Protocol, Socket};

use super::plan::RoutePlan;
use super::snapshot::{Listener, Snapshot, SocketConfig};
use crate::metrics::Traffic;
use crate::options::Options;
use crate::tls::{Termination, TlsCache};
use crate::upstream::Upstreams;

/// It also holds the state that outlives a snapshot: endpoints' health, and TLS session secrets.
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
        self.update_upstreams(&previous, model);
        self.update_routes(&previous, model);
        self.update_gateways(&previous, model);
        self.snapshot.clone()
    }

    /// Forgets what no snapshot, request or connection uses any more.
    pub fn sweep(&mut self) {
        self.upstreams.sweep();
        self.tls.sweep();
    }

    fn update_upstreams(&mut self, previous: &Model, model: &Model) {
        for (id, _, upstream) in changes(&previous.upstreams, &model.upstreams) {
            match upstream {
                Some(upstream) => {
                    let state = self.upstreams.set(id, upstream);
                    self.snapshot.upstreams.insert(id.clone(), state);
                }
                None => {
                    self.upstreams.retire(id);
                    self.snapshot.upstreams.remove(id);
                }
            }
        }
    }

    fn update_routes(&mut self, previous: &Model, model: &Model) {
        let Snapshot {
            router,
            route_certificates,
            ..
        } = &mut self.snapshot;
        router.update(&model.routes, |route| {
            RoutePlan::new(route, &mut self.upstreams)
        });
        for (_, old, new) in changes(&previous.routes, &model.routes) {
            if let Some(route) = old {
                route_certificates.remove(route);
            }
            if let Some(route) = new {
                route_certificates.insert(route, |certificate| self.tls.identity(certificate));
            }
        }
    }

    fn update_gateways(&mut self, previous: &Model, model: &Model) {
        let changed: Vec<_> = changes(&previous.gateways, &model.gateways).collect();
        // Every old socket goes before any new one comes, since a socket may move between Gateways.
        for old in changed.iter().filter_map(|(_, old, _)| *old) {
            for socket in old.listeners.iter().flat_map(|it| &it.sockets) {
                self.snapshot.sockets.remove(socket);
            }
        }
        for (origin, _, gateway) in changed {
            match gateway {
                Some(gateway) => self.add_gateway(origin, gateway),
                None => _ = self.snapshot.traffic.remove(origin),
            }
        }
    }

    fn add_gateway(&mut self, origin: &Origin, gateway: &Gateway) {
        let traffic = self
            .snapshot
            .traffic
            .entry(origin.clone())
            .or_insert_with(|| Arc::new(Traffic::new(origin.clone(), self.workers)))
            .clone();
        let backend_identity = gateway
            .backend_certificate
            .as_ref()
            .and_then(|certificate| self.tls.identity(certificate));
        let mut sockets = BTreeMap::<Socket, Vec<Arc<Listener>>>::new();
        for listener in &gateway.listeners {
            let compiled = Arc::new(self.listener(listener));
            for socket in &listener.sockets {
                sockets.entry(*socket).or_default().push(compiled.clone());
            }
        }
        for (socket, listeners) in sockets {
            let config = SocketConfig {
                protocol: listeners[0].protocol,
                listeners: Listeners::new(listeners, |listener| listener.hostname.as_deref()),
                traffic: traffic.clone(),
                backend_identity: backend_identity.clone(),
            };
            self.snapshot.sockets.insert(socket, Arc::new(config));
        }
    }

    fn listener(&mut self, listener: &tombolo_model::Listener) -> Listener {
        let identities = listener
            .certificates
            .iter()
            .filter_map(|certificate| self.tls.identity(certificate))
            .collect();
        let acceptor = match listener.protocol {
            Protocol::Https | Protocol::TlsTerminate => {
                self.tls.acceptor(&listener.client_validation)
            }
            _ => None,
        };
        Listener {
            id: listener.id.clone(),
            protocol: listener.protocol,
            hostname: listener.hostname.clone(),
            port: listener.port,
            port_header: listener.port.into(),
            tls: Termination {
                identities,
                acceptor,
                carries_http: listener.protocol == Protocol::Https,
            },
        }
    }
}
