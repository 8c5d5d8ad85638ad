//! Carrying a TCP or TLS connection to a backend, byte for byte.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes};
use tokio::time::timeout;
use tombolo_model::{Origin, Protocol};

use super::{Busy, Io, State, Watchdog, Watched};
use crate::Limits;
use crate::reason::{Failure, Reason};
use crate::routing::{stream_rule, stream_upstream};
use crate::snapshot::{Site, Snapshot};
use crate::tls::{Connector, Identity};
use crate::upstream::{Affinity, InFlight, Outcome, Slot, Tried, connect};
use crate::worker::Worker;

/// One TLS record.
const BUFFER_BYTES: usize = 16 * 1024;

/// A connection that has been routed.
pub(super) struct Tunnel {
    client: SocketAddr,
    route: Origin,
    slot: Arc<Slot>,
    affinity: Affinity,
    /// The client's own TLS reaches the backend, so none is added.
    passthrough: bool,
    identity: Option<Arc<Identity>>,
}

impl Tunnel {
    pub fn new(
        snapshot: &Snapshot,
        site: &Site,
        client: SocketAddr,
        name: Option<&str>,
    ) -> Result<Box<Self>, Failure> {
        let listener = site
            .listeners
            .select(name.unwrap_or_default())
            .ok_or(Reason::NoListener)?;
        let rule = stream_rule(snapshot, &listener.id, name)?;
        let (slot, affinity) = stream_upstream(rule, client.ip())?;
        let passthrough = listener.protocol == Protocol::TlsPassthrough;
        let route = rule.route().origin.clone();
        let identity = site.backend_identity.clone();
        Ok(Box::new(Self {
            client,
            route,
            slot,
            affinity,
            passthrough,
            identity,
        }))
    }

    pub async fn run(self: Box<Self>, worker: &Worker, client: Io) -> Result<(), Failure> {
        let started = Instant::now();
        let (backend, target) = Box::pin(self.connect(worker)).await.map_err(|failure| {
            let detail = failure
                .detail
                .as_deref()
                .unwrap_or("no endpoint took the connection");
            failure
                .reason
                .with(&format!("{} to {}: {detail}", self.route, self.slot.id))
        })?;
        let carried = splice(Watched::new(client), backend, worker.limits()).await;
        if worker.shared.options.access_log {
            let (received, sent) = carried.as_ref().ok().copied().flatten().unzip();
            tracing::info!(
                target: "access",
                client = %self.client.ip(),
                route = %self.route,
                endpoint = %target.address,
                received,
                sent,
                duration_ms = started.elapsed().as_millis() as u64,
                "connection",
            );
        }
        carried.map(drop)
    }

    async fn connect(&self, worker: &Worker) -> Result<(Io, InFlight), Failure> {
        let mut tried = Tried::new();
        let mut last = None;
        loop {
            let balancer = self.slot.balancer();
            let target = balancer
                .pick(&self.slot, &self.affinity, &tried)
                .map_err(|failure| last.unwrap_or(failure))?;
            let tls = (balancer.upstream.tls.is_some() && !self.passthrough)
                .then(|| Connector::new(balancer.trust(), self.identity.as_deref(), None));
            let started = Instant::now();
            let patience = balancer.timeouts().connect;
            let connecting = connect(target.address, tls.as_ref());
            let failure = match timeout(
                patience.unwrap_or(worker.limits().connect_timeout),
                connecting,
            )
            .await
            {
                Ok(Ok(backend)) => {
                    balancer.observe(&self.slot, &target, Outcome::Success, started);
                    return Ok((backend, target));
                }
                Ok(Err(failure)) => failure,
                Err(_) => Reason::ConnectTimeout.into(),
            };
            balancer.observe_unreachable(&self.slot, &target, failure.reason, started);
            if tried.len() >= balancer.retries().into() {
                return Err(failure);
            }
            tried.push(target.address);
            last = Some(failure);
        }
    }
}

/// Copies both ways, passing on half-closes. Returns the bytes from and to the client, unless a
/// side broke off.
pub async fn splice(
    mut client: Watched,
    mut backend: impl AsyncRead + AsyncWrite + Unpin,
    limits: &Limits,
) -> Result<Option<(u64, u64)>, Failure> {
    let activity = client.activity.clone();
    let _busy = Busy::new(&activity);
    let mut watchdog = Watchdog::start();
    let mut copy = pin!(copy_bidirectional_with_sizes(
        &mut client,
        &mut backend,
        BUFFER_BYTES,
        BUFFER_BYTES
    ));
    let period = (limits.idle_timeout.min(limits.stall_timeout) / 4).max(Duration::from_millis(10));
    loop {
        if let Ok(copied) = timeout(period, &mut copy).await {
            return Ok(copied.ok());
        }
        if let State::TimedOut(why) = watchdog.look(&activity, limits) {
            return Err(Reason::ClientTimeout.with(why));
        }
    }
}
