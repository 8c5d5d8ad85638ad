//! A controller's end of the feed. It has a thread of its own, so that neither a large Model nor many
//! subscribers hold up a watch or the Lease.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use prometheus_client::registry::Registry;
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::publisher::Publisher;
use crate::{Edition, Roles};

mod calls;
mod metrics;

use calls::Calls;

const MAX_CONNECTIONS: usize = 4096;
/// Those of one address that have not shown a token yet. So no pod can take all of the above.
const MAX_STRANGERS: usize = 16;
/// How long a connection has for its handshake and a good token.
const ADMISSION: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(20);

/// What the feed asks of the cluster.
pub trait Host: Send + Sync + 'static {
    /// The name and the roles of a token's owner, unless it is no good token.
    fn identify<'a>(
        &'a self,
        token: &'a str,
    ) -> BoxFuture<'a, Result<Option<(String, Roles)>, String>>;

    /// The latest version of one source of a [`Position`](crate::Position).
    fn present_version<'a>(&'a self, source: &'a str) -> BoxFuture<'a, Option<u64>>;

    /// Whether a Gateway's Service leads to any of these.
    fn lists(&self, addresses: Vec<IpAddr>) -> BoxFuture<'_, bool>;
}

pub struct Inputs {
    pub editions: watch::Receiver<Option<Edition>>,
    /// Until there is one, connections are closed.
    pub tls: watch::Receiver<Option<Arc<ServerConfig>>>,
    /// While it is false, this replica may be out of date, and sends its subscribers to look for another.
    pub is_in_touch: watch::Receiver<bool>,
    pub host: Arc<dyn Host>,
}

/// Serves until `inputs.editions` closes. The receiver then gets why.
pub fn start(
    listener: std::net::TcpListener,
    inputs: Inputs,
    registry: &mut Registry,
) -> io::Result<tokio::sync::oneshot::Receiver<io::Result<()>>> {
    listener.set_nonblocking(true)?;
    let metrics = metrics::Metrics::register(registry);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let (end, ended) = tokio::sync::oneshot::channel();
    let serve = async move || {
        let (publisher, publishing) = Publisher::new(inputs.editions.clone());
        let listener = TcpListener::from_std(listener)?;
        tokio::spawn(accept(
            listener,
            Arc::new(Calls::new(inputs, publisher, metrics)),
        ));
        Ok(publishing.await?)
    };
    std::thread::Builder::new()
        .name("feed".to_owned())
        .spawn(move || end.send(runtime.block_on(serve())).ok())?;
    Ok(ended)
}

async fn accept(listener: TcpListener, calls: Arc<Calls>) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let mut strangers = HashMap::<IpAddr, Arc<Semaphore>>::new();
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "the feed cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        strangers.retain(|_, it| Arc::strong_count(it) > 1);
        let of_peer = strangers
            .entry(peer.ip())
            .or_insert_with(|| Arc::new(Semaphore::new(MAX_STRANGERS)));
        let (Ok(place), Ok(as_stranger)) = (
            places.clone().try_acquire_owned(),
            of_peer.clone().try_acquire_owned(),
        ) else {
            calls.metrics.refuse("connection_limit");
            continue;
        };
        let calls = calls.clone();
        tokio::spawn(async move {
            if let Err(error) = serve(stream, peer, calls, as_stranger).await {
                tracing::debug!(%peer, %error, "a connection to the feed failed");
            }
            drop(place);
        });
    }
}

async fn serve(
    stream: TcpStream,
    peer: SocketAddr,
    calls: Arc<Calls>,
    as_stranger: OwnedSemaphorePermit,
) -> io::Result<()> {
    let tls = calls
        .inputs
        .tls
        .borrow()
        .clone()
        .ok_or_else(|| io::Error::other("there is no certificate yet"))?;
    stream.set_nodelay(true)?;
    let admitted = Arc::new(Notify::new());
    let service = service_fn(|request| {
        let calls = calls.clone();
        let admitted = admitted.clone();
        async move { Ok::<_, Infallible>(calls.answer(request, peer, &admitted).await) }
    });
    let serving = async {
        let stream = TlsAcceptor::from(tls).accept(stream).await?;
        http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .max_concurrent_streams(1)
            .max_header_list_size(16 * 1024)
            .max_send_buf_size(64 * 1024)
            .serve_connection(TokioIo::new(stream), service)
            .await
            .map_err(io::Error::other)
    };
    let admission = async {
        timeout(ADMISSION, admitted.notified()).await?;
        drop(as_stranger);
        std::future::pending().await
    };
    tokio::select! {
        served = serving => served,
        late = admission => late,
    }
}
