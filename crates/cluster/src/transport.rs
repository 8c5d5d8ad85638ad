//! Connections to an API server.
//!
//! kube's own have no keep-alive, so a watch on one that has died silently would miss changes for
//! five minutes.

use std::time::Duration;

use http::uri::Scheme;
use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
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
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(SILENCE));
    tcp.set_keepalive_interval(Some(SILENCE / PROBES));
    tcp.set_keepalive_retries(Some(PROBES));
    // No probe is sent while a request waits to be acknowledged.
    tcp.set_tcp_user_timeout(Some(2 * SILENCE));
    let mut pools = hyper_util::client::legacy::Builder::new(TokioExecutor::new());
    pools
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT);
    // kube has already left the proxy out where NO_PROXY names the server.
    let pool = match &config.proxy_url {
        None => pools
            .build(config.rustls_https_connector_with_connector(tcp)?)
            .boxed_clone(),
        Some(url) => {
            let tunnel = tunnel(url, &config.cluster_url, tcp)?;
            pools
                .build(config.rustls_https_connector_with_connector(tunnel)?)
                .boxed_clone()
        }
    };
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

/// Reaches `server` by `CONNECT` through an HTTP proxy, with the credentials in that proxy's URL.
fn tunnel(proxy: &Uri, server: &Uri, tcp: HttpConnector) -> kube::Result<Tunnel<HttpConnector>> {
    let matcher = Matcher::builder().all(proxy.to_string()).build();
    let intercept = matcher.intercept(server);
    let Some(intercept) = intercept.filter(|it| it.uri().scheme() == Some(&Scheme::HTTP)) else {
        // The error prints the URL, which may hold a password.
        let scheme = proxy.scheme_str().unwrap_or_default();
        let host = proxy.host().unwrap_or_default();
        let shown: Uri = format!("{scheme}://{host}").parse().unwrap_or_default();
        return Err(kube::Error::ProxyProtocolUnsupported {
            proxy_url: shown.into(),
        });
    };
    let tunnel = Tunnel::new(intercept.uri().clone(), tcp);
    Ok(match intercept.basic_auth() {
        Some(credentials) => tunnel.with_auth(credentials.clone()),
        None => tunnel,
    })
}
