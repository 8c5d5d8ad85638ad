//! Carrying a TCP or TLS connection to a backend, byte for byte.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use tombolo_model::Origin;

use crate::config::{RulePlan, Snapshot, SocketConfig};
use crate::exchange::Worker;
use crate::message::ProxyError;
use crate::metrics::{Series, Traffic};
use crate::net::{Io, Watched, relay};
use crate::trace::Decision;
use crate::upstream::{Caller, History, Source, StreamCall};

/// A connection that has been routed.
pub(super) struct Tunnel {
    client: SocketAddr,
    route: Origin,
    traffic: Arc<Traffic>,
    series: Option<Arc<Series>>,
    call: StreamCall,
}

impl Tunnel {
    pub fn new(
        worker: &Worker,
        snapshot: &Snapshot,
        socket: &SocketConfig,
        client: SocketAddr,
        server_name: Option<&str>,
        is_passthrough: bool,
    ) -> Result<Box<Self>, ProxyError> {
        let rule = snapshot.stream_rule(socket, client.ip().to_canonical(), server_name)?;
        let (upstream, affinity, meter) = RulePlan::of(rule).choose_for_stream(client.ip())?;
        Ok(Box::new(Self {
            client,
            route: rule.route().origin.clone(),
            traffic: socket.traffic.clone(),
            series: worker.count_stream(meter, &rule.route().origin, &upstream.id),
            call: StreamCall {
                upstream,
                affinity,
                is_passthrough,
                identity: socket.backend_identity.clone(),
            },
        }))
    }

    pub async fn run(self: Box<Self>, worker: &Worker, client: Io) -> Result<(), ProxyError> {
        let started = Instant::now();
        let _work = worker.workload.begin();
        let source = Source {
            client: self.client.ip(),
            gateway: &self.traffic.gateway_header,
            trace: Decision::Untraced,
        };
        let mut history = History::default();
        let connecting = Box::pin(self.call.connect(source, &worker.caller, &mut history));
        let (backend, endpoint) = connecting.await.map_err(|error| self.explain(&error))?;
        let Caller { alarms, pipes, .. } = &*worker.caller;
        let client = Watched::new(client);
        let carried = relay(client, backend, worker.limits(), alarms, pipes).await;
        let (received, sent) = carried.as_ref().ok().copied().flatten().unzip();
        if let Some(series) = &self.series {
            let counts = series.share(worker.index);
            counts.request_bytes.add(received.unwrap_or(0));
            counts.response_bytes.add(sent.unwrap_or(0));
            counts.failovers.add(history.peer.is_some().into());
        }
        if worker.options().access_log {
            tracing::info!(
                target: "access",
                client = %self.client.ip(),
                route = %self.route,
                endpoint = %endpoint.address,
                peer = history.peer.as_deref(),
                received,
                sent,
                duration_ms = started.elapsed().as_millis() as u64,
                "connection",
            );
        }
        carried?;
        Ok(())
    }

    /// A connection has no line of its own in the log of errors, so its error names its route.
    fn explain(&self, error: &ProxyError) -> ProxyError {
        let detail = error
            .detail
            .as_deref()
            .unwrap_or("no endpoint took the connection");
        let upstream = &self.call.upstream.id;
        error
            .reason
            .with(&format!("{} to {upstream}: {detail}", self.route))
    }
}
