//! Connections to an API server.
//!
//! kube's own have no keep-alive, so a watch on one that has died silently would miss changes for
//! five minutes.

use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::retry::RetryPolicy;
use kube::client::{Body, ClientBuilder, ConfigExt};
use tower::retry::RetryLayer;
use tower::util::BoxService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection is probed after this much silence, and given up once the probes have gone
/// unanswered as long again.
const SILENCE: Duration = Duration::from_secs(10);
const PROBES: u32 = 5;
/// How long the connections that a burst of writes opened are kept.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

pub type Transport = BoxService<Request<Body>, Response<Incoming>, BoxError>;

/// Starts a client. It repeats a call that gets 429, 503 or 504, as late as `Retry-After` asks.
pub fn client_builder(config: &Config) -> kube::Result<ClientBuilder<Transport>> {
    if let Some(proxy_url) = config.proxy_url.clone() {
        return Err(kube::Error::ProxyProtocolUnsupported {
            proxy_url: proxy_url.into(),
        });
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(SILENCE));
    tcp.set_keepalive_interval(Some(SILENCE / PROBES));
    tcp.set_keepalive_retries(Some(PROBES));
    // No probe is sent while a request waits to be acknowledged.
    tcp.set_tcp_user_timeout(Some(2 * SILENCE));
    let pool = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let transport = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(RetryLayer::new(RetryPolicy::server_retry()))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(ClientBuilder::new(
        transport.boxed(),
        &config.default_namespace,
    ))
}
