//! What an operator sets for the whole proxy.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Uri};
use ipnet::IpNet;
use nix::sys::resource::{Resource, getrlimit};
use tombolo_model::log_format::LogFormat;
use tombolo_model::{AllowedCallouts, ListenerSettings, Str};

#[derive(Clone, Debug)]
pub struct Options {
    /// Threads that carry traffic. The default follows the process's CPU affinity and its
    /// container's CPU limit.
    pub workers: NonZeroUsize,
    /// Peers whose `X-Forwarded-*` headers are believed.
    pub trusted_proxies: Vec<IpNet>,
    /// TCP connections start with a PROXY protocol header: those from `trusted_proxies`, or all if
    /// that is empty.
    pub proxy_protocol: bool,
    /// Logs each request and each forwarded connection, at level info with target `access`.
    pub access_log: bool,
    /// With this, a request's line goes to `access_log_output` instead.
    pub access_log_format: Option<Arc<LogFormat>>,
    pub access_log_output: LogOutput,
    /// How many pairs of a route and an upstream get metrics of their own. With 0, none are kept.
    pub max_route_metrics: usize,
    /// Likewise, for sets of ingress-nginx's labels.
    pub max_nginx_metrics: usize,
    pub tracing: Option<Tracing>,
    /// The hosts, other than Services, that policies may call.
    pub allowed_callouts: AllowedCallouts,
    /// Where replicas share their counts of requests.
    pub rate_limit_store: Option<RateLimitStore>,
    /// Where other clusters' gateways call. It is bound while the Model has `peering` with a certificate.
    pub peer_listen: Option<SocketAddr>,
    pub limits: Limits,
    /// Measures what counts against [`Limits::max_memory`].
    pub memory_in_use: fn() -> usize,
    /// Gives the calling thread's freed memory back to the system.
    pub release_memory: fn(),
}

#[derive(Clone, Debug)]
pub struct Limits {
    /// The largest request head.
    pub max_header_bytes: usize,
    /// How long a client may take over a PROXY header and TLS handshake, and over each request
    /// head.
    pub header_timeout: Duration,
    /// How long a connection may go without a request, or its client take nothing of a response.
    pub idle_timeout: Duration,
    /// How long a connection with an open request or tunnel may carry no byte either way.
    pub stall_timeout: Duration,
    /// How long to wait for a connection to a backend, TLS included, where neither route nor
    /// upstream says.
    pub connect_timeout: Duration,
    /// Client connections and UDP sessions of the whole process.
    pub max_connections: usize,
    /// Sockets of clients and backends together. The default leaves some of the process's limit.
    pub max_descriptors: usize,
    /// Bytes of the whole process. Near this, reading slows and work is shed.
    pub max_memory: usize,
    /// Open streams on one client's HTTP/2 connection.
    pub max_streams: u32,
    /// Streams that an HTTP/2 client may open and reset before we have looked at them.
    pub max_resets: usize,
    /// Sessions on one UDP socket.
    pub max_udp_sessions: usize,
    /// How long a UDP session may carry no datagram.
    pub udp_idle_timeout: Duration,
    /// How long an endpoint that passive checks ejected stays out, when no probe could bring it
    /// back.
    pub cool_down: Duration,
}

/// Takes whole lines. Workers call it, so it must not wait.
#[derive(Clone)]
pub struct LogOutput(Arc<dyn Fn(&str) + Send + Sync>);

#[derive(Clone, Debug)]
pub struct Tracing {
    /// The collector's URL, with HTTP or HTTPS.
    pub endpoint: Uri,
    pub protocol: OtlpProtocol,
    /// For each call to the collector.
    pub headers: HeaderMap,
    /// The share of new traces that are recorded, from 0 to 1.
    pub ratio: f64,
    /// Whether a client's trace is continued, and its choice to record it followed. A peer's always is.
    pub trusts_clients: bool,
    pub service_name: Str,
    /// What else tells this process from others.
    pub resource: Vec<(&'static str, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OtlpProtocol {
    Http,
    Grpc,
}

impl LogOutput {
    pub fn new(write: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self(Arc::new(write))
    }

    pub(crate) fn write(&self, line: &str) {
        (self.0)(line);
    }
}

impl std::fmt::Debug for LogOutput {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("LogOutput")
    }
}

/// A Redis or Valkey. It never prints, as its URL may hold a password.
#[derive(Clone)]
pub struct RateLimitStore(pub(crate) redis::Client);

impl std::str::FromStr for RateLimitStore {
    type Err = &'static str;

    fn from_str(url: &str) -> Result<Self, Self::Err> {
        redis::Client::open(url)
            .map(Self)
            .map_err(|_| "expected redis://[USER:PASSWORD@]HOST[:PORT], or rediss:// for TLS")
    }
}

impl std::fmt::Debug for RateLimitStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("RateLimitStore(..)")
    }
}

impl Options {
    pub(crate) fn trusts(&self, peer: IpAddr) -> bool {
        self.trusted_proxies
            .iter()
            .any(|range| range.contains(&peer))
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            workers: std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            trusted_proxies: Vec::new(),
            proxy_protocol: false,
            access_log: false,
            access_log_format: None,
            access_log_output: LogOutput::new(|line| print!("{line}")),
            max_route_metrics: 5000,
            max_nginx_metrics: 0,
            tracing: None,
            allowed_callouts: AllowedCallouts::default(),
            rate_limit_store: None,
            peer_listen: None,
            limits: Limits::default(),
            memory_in_use: || 0,
            release_memory: || (),
        }
    }
}

impl Limits {
    pub(crate) fn under(&self, listener: &ListenerSettings) -> Self {
        Self {
            idle_timeout: listener.idle_timeout.unwrap_or(self.idle_timeout),
            max_header_bytes: self
                .max_header_bytes
                .max(listener.max_header_bytes.unwrap_or(0)),
            ..self.clone()
        }
    }

    /// A peer's connection carries the requests of many clients, each with what its gateway has added.
    pub(crate) fn for_peers(&self) -> Self {
        Self {
            max_header_bytes: (2 * self.max_header_bytes).max(256 * 1024),
            max_streams: self.max_streams.max(128),
            max_resets: self.max_resets.max(4096),
            ..self.clone()
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_header_bytes: 64 * 1024,
            header_timeout: Duration::from_secs(15),
            // Above the 60 s of cloud load balancers, so that they close first.
            idle_timeout: Duration::from_secs(75),
            stall_timeout: Duration::from_secs(3600),
            connect_timeout: Duration::from_secs(5),
            max_connections: 100_000,
            max_descriptors: descriptors_for_traffic(),
            max_memory: usize::MAX,
            max_streams: 256,
            max_resets: 128,
            max_udp_sessions: 16_384,
            udp_idle_timeout: Duration::from_secs(30),
            cool_down: Duration::from_secs(10),
        }
    }
}

fn descriptors_for_traffic() -> usize {
    let Ok((limit, _)) = getrlimit(Resource::RLIMIT_NOFILE) else {
        return usize::MAX;
    };
    let kept_back = (limit / 4).min(1024);
    (limit - kept_back).try_into().unwrap_or(usize::MAX)
}
