//! Deriving each snapshot from the last.

use std::sync::Arc;

use tombolo_model::matching::{Listeners, changes};
use tombolo_model::{Gateway, Model, Origin, Protocol, RunningPolicies};

use super::plan::RoutePlan;
use super::snapshot::{Listener, Snapshot, SocketConfig};
use crate::metrics::Traffic;
use crate::options::Options;
use crate::policy::Policies;
use crate::tls::{Identity, Termination, TlsCache};
use crate::upstream::{Peers, Upstreams};

/// It also holds the state that outlives a snapshot: endpoints' health, and TLS session secrets.
pub struct Compiler {
    model: Arc<Model>,
    snapshot: Snapshot,
    upstreams: Upstreams,
    peers: Peers,
    policies: Policies,
    tls: TlsCache,
    workers: usize,
}

impl Compiler {
    pub fn new(options: &Options, policies: Policies) -> Self {
        Self {
            model: Arc::default(),
            snapshot: Snapshot::default(),
            upstreams: Upstreams::new(options.limits.cool_down, policies.allowed_callouts()),
            peers: Peers::default(),
            tls: TlsCache::default(),
            workers: options.workers.get(),
            policies,
        }
    }

    /// The snapshot for `model`, at a cost that follows what changed. Endpoint changes take effect
    /// at once.
    pub fn compile(&mut self, model: &Arc<Model>) -> Snapshot {
        let previous = std::mem::replace(&mut self.model, model.clone());
        self.update_upstreams(&previous, model);
        self.policies.update_consumers(&previous, model);
        self.update_routes(&previous, model);
        self.update_gateways(&previous, model);
        self.snapshot.credential_names.update(&previous, model);
        let Snapshot {
            fleet, upstreams, ..
        } = &mut self.snapshot;
        fleet.update(&previous, model, upstreams, &mut self.peers, &mut self.tls);
        self.snapshot.clone()
    }

    pub fn running_policies(&self) -> RunningPolicies {
        self.policies.running(&self.model)
    }

    /// Forgets what no snapshot, request or connection uses any more.
    pub fn sweep(&mut self) {
        self.policies.sweep();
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
            hosts,
            ..
        } = &mut self.snapshot;
        router.update(&model.routes, |route| {
            RoutePlan::new(route, &mut self.upstreams, &mut self.policies)
        });
        for (_, old, new) in changes(&previous.routes, &model.routes) {
            if let Some(route) = old {
                route_certificates.remove(route);
                hosts.remove(route);
            }
            if let Some(route) = new {
                route_certificates.insert(route, |certificate| self.tls.identity(certificate));
                hosts.insert(route, &mut self.tls);
            }
        }
    }

    fn update_gateways(&mut self, previous: &Model, model: &Model) {
        let gateways: Vec<_> = changes(&previous.gateways, &model.gateways).collect();
        let sets: Vec<_> = changes(&previous.listener_sets, &model.listener_sets).collect();
        // Every old listener goes before any new one comes, since a socket may move between Gateways.
        let of_gateways = gateways
            .iter()
            .filter_map(|(_, old, _)| *old)
            .flat_map(|it| &it.listeners);
        let of_sets = sets
            .iter()
            .filter_map(|(_, old, _)| *old)
            .flat_map(|it| &it.listeners);
        for listener in of_gateways.chain(of_sets) {
            self.remove_listener(listener);
        }
        for (origin, old, new) in gateways {
            let Some(gateway) = new else {
                self.snapshot.traffic.remove(origin);
                continue;
            };
            if old.is_some_and(|old| old.backend_certificate != gateway.backend_certificate) {
                self.replace_backend_identity(origin, gateway);
            }
            self.add_listeners(origin, gateway, &gateway.listeners);
        }
        for set in sets.into_iter().filter_map(|(_, _, new)| new) {
            if let Some(gateway) = model.gateways.get(&set.gateway) {
                self.add_listeners(&set.gateway, gateway, &set.listeners);
            }
        }
    }

    fn remove_listener(&mut self, listener: &tombolo_model::Listener) {
        for socket in &listener.sockets {
            let Some(config) = self.snapshot.sockets.get_mut(socket) else {
                continue;
            };
            let SocketConfig {
                listeners,
                settings,
                ..
            } = Arc::make_mut(config);
            settings.take_if(|_| listener.settings.is_some());
            listeners.set(listener.hostname.as_deref(), None);
            if listeners.is_empty() {
                self.snapshot.sockets.remove(socket);
            }
        }
    }

    fn add_listeners(
        &mut self,
        origin: &Origin,
        gateway: &Gateway,
        listeners: &[tombolo_model::Listener],
    ) {
        let traffic = self
            .snapshot
            .traffic
            .entry(origin.clone())
            .or_insert_with(|| Arc::new(Traffic::new(origin.clone(), self.workers)))
            .clone();
        let backend_identity = self.backend_identity(gateway);
        for listener in listeners {
            let compiled = Arc::new(self.listener(listener));
            for socket in &listener.sockets {
                let config = self.snapshot.sockets.entry(*socket).or_insert_with(|| {
                    Arc::new(SocketConfig {
                        protocol: listener.protocol,
                        listeners: Listeners::default(),
                        traffic: traffic.clone(),
                        backend_identity: backend_identity.clone(),
                        settings: None,
                    })
                });
                let config = Arc::make_mut(config);
                config
                    .listeners
                    .set(listener.hostname.as_deref(), Some(compiled.clone()));
                config.settings = listener.settings.clone().or(config.settings.take());
            }
        }
    }

    /// For the sockets that the Gateway's ListenerSets keep open.
    fn replace_backend_identity(&mut self, origin: &Origin, gateway: &Gateway) {
        let identity = self.backend_identity(gateway);
        for (socket, config) in self.snapshot.sockets.clone() {
            if config.traffic.gateway == *origin {
                let config = SocketConfig {
                    backend_identity: identity.clone(),
                    ..Arc::unwrap_or_clone(config)
                };
                self.snapshot.sockets.insert(socket, Arc::new(config));
            }
        }
    }

    fn backend_identity(&mut self, gateway: &Gateway) -> Option<Arc<Identity>> {
        self.tls.identity(gateway.backend_certificate.as_ref()?)
    }

    fn listener(&mut self, listener: &tombolo_model::Listener) -> Listener {
        let settings = listener.settings.clone().unwrap_or_default();
        let mut identities: Vec<_> = listener
            .certificates
            .iter()
            .filter_map(|certificate| self.tls.identity(certificate))
            .collect();
        if identities.is_empty()
            && settings.has_last_resort_certificate
            && listener.protocol == Protocol::Https
        {
            identities.extend(Identity::last_resort());
        }
        let acceptor = match listener.protocol {
            Protocol::Https | Protocol::TlsTerminate => {
                self.tls.acceptor(&listener.client_validation)
            }
            _ => None,
        };
        Listener {
            id: listener.id.clone(),
            protocol: listener.protocol,
            port: listener.port,
            port_header: listener.port.into(),
            tls: Termination {
                identities,
                acceptor,
                carries_http: listener.protocol == Protocol::Https,
                offers_http2: !settings.is_http2_off,
                choices: settings.tls.clone(),
            },
        }
    }
}
