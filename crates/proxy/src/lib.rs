//! The built-in proxy: HTTP/1.1, HTTP/2, gRPC, WebSocket, TLS, TCP and UDP, from a [`Model`].
//!
//! One control thread compiles each Model into a snapshot, binds sockets and runs health probes.
//! Workers carry the traffic, each on its own single-thread runtime with its own connection pool; a
//! connection never leaves its worker.
//!
//! The modules are layers, and each imports only from those below it:
//!
//! | Layer | Holds |
//! | --- | --- |
//! | `serve` | Threads, sockets, and clients' connections: HTTP, tunnels and UDP |
//! | `exchange` | One request, phase by phase |
//! | `config` | The snapshot, and the plan of each rule |
//! | `policy` | Guards and filters, a file for each |
//! | `upstream` | Balancing, health, attempts, and connections to backends and peers |
//! | `message` | Heads, bodies, replies and their reasons; HTTP/1 on the wire |
//! | `tls` | Certificates and handshakes |
//! | `net` | Byte streams, pipes and coarse timers |
//! | `trace` | Spans, and sending them to a collector |
//! | `metrics` | Counters |
//! | `options` | What the operator sets |

#![forbid(unsafe_code)]

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use prometheus_client::registry::Registry;
use tokio::sync::{mpsc, watch};
use tombolo_model::peers::View;
use tombolo_model::{AllowedCallouts, Binds, Model, RunningPolicies, UpstreamId};

mod config;
mod exchange;
mod message;
mod metrics;
mod net;
mod options;
mod policy;
mod serve;
mod tls;
mod trace;
mod upstream;

pub use message::http1;
pub use metrics::BUCKET_MICROS;
pub use net::proxy_protocol;
pub use options::{Limits, LogOutput, Options, OtlpProtocol, RateLimitStore, Tracing};
pub use serve::{PeerReport, RouteReport, TrafficReport};
pub use tls::{Hello, expiry};
pub use upstream::EndpointHealth;

use serve::{Control, Exporter, NginxExporter, Threads, Workers, spawn_thread};

/// A running proxy. Dropping it cuts every connection and stops its threads.
pub struct Proxy {
    workers: Arc<Workers>,
    binds: watch::Receiver<Binds>,
    policies: watch::Receiver<RunningPolicies>,
    applied: watch::Receiver<Option<Arc<Model>>>,
    view: watch::Receiver<Option<Arc<View>>>,
    stop: mpsc::UnboundedSender<Duration>,
    control: Option<JoinHandle<()>>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot start the proxy's threads")]
pub struct StartError(#[from] io::Error);

impl Proxy {
    /// Starts the threads, which serve each Model that `models` brings and keep the last one if it
    /// closes.
    pub fn start(
        options: Options,
        models: watch::Receiver<Option<Arc<Model>>>,
        registry: &mut Registry,
    ) -> Result<Self, StartError> {
        let threads = Threads::start(options)?;
        let workers = threads.workers.clone();
        registry.register_collector(Box::new(Exporter(workers.clone())));
        let control = Control::new(threads);
        let (binds, policies, applied) = control.subscribe();
        let view = control.view();
        let (stop, stopped) = mpsc::unbounded_channel();
        let control = spawn_thread("proxy-control".into(), || control.run(models, stopped))?;
        Ok(Self {
            workers,
            binds,
            policies,
            applied,
            view,
            stop,
            control: Some(control),
        })
    }

    /// Exports what [`Options::max_nginx_metrics`] has it count, under ingress-nginx's names.
    pub fn register_nginx_metrics(&self, registry: &mut Registry, namespace: String, pod: String) {
        let registry = registry.sub_registry_with_prefix("nginx_ingress_controller");
        registry.register_collector(Box::new(NginxExporter {
            workers: self.workers.clone(),
            applied: self.applied(),
            namespace,
            pod,
        }));
    }

    pub fn traffic(&self) -> TrafficReport {
        TrafficReport::of(&self.workers.shared)
    }

    /// The state of each socket. A socket is listed only once the Model that asks for it is being
    /// served.
    pub fn binds(&self) -> watch::Receiver<Binds> {
        self.binds.clone()
    }

    /// The policies of the Model that is being served.
    pub fn policies(&self) -> watch::Receiver<RunningPolicies> {
        self.policies.clone()
    }

    /// The Model that is being served.
    pub fn applied(&self) -> watch::Receiver<Option<Arc<Model>>> {
        self.applied.clone()
    }

    /// The health of this cluster and of its peers, as this proxy sees it. Unset while the Model has no
    /// `peering`, and sent only when it changes.
    pub fn view(&self) -> watch::Receiver<Option<Arc<View>>> {
        self.view.clone()
    }

    /// Replaces [`Options::allowed_callouts`].
    pub fn allow_callouts(&self, allowed: AllowedCallouts) {
        self.workers
            .shared
            .resources
            .allowed_callouts
            .store(Arc::new(allowed));
    }

    /// Whether the first Model is being served.
    pub fn is_ready(&self) -> bool {
        self.applied.borrow().is_some()
    }

    /// The number of a worker that has not run its event loop for many seconds.
    pub fn stuck_worker(&self) -> Option<usize> {
        self.workers.stuck()
    }

    /// Waits until the first Model is being served, or the proxy has stopped.
    pub async fn ready(&self) {
        let _ = self.applied().wait_for(Option::is_some).await;
    }

    /// Stops accepting, lets open requests and connections finish, and cuts those left after
    /// `deadline`.
    pub async fn drain(&self, deadline: Duration) {
        let _ = self.stop.send(deadline);
        self.stop.closed().await;
    }

    /// The endpoints of an upstream as this process sees them now.
    pub fn health(&self, upstream: &UpstreamId) -> Vec<EndpointHealth> {
        self.workers
            .shared
            .snapshot
            .load()
            .upstreams
            .get(upstream)
            .map(|state| state.balancer().health())
            .unwrap_or_default()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.stop.send(Duration::ZERO);
        if let Some(control) = self.control.take() {
            let _ = control.join();
        }
    }
}
