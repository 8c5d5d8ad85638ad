//! The flags of `tombolo run`.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::ArgAction;
use ipnet::IpNet;
use tombolo_api::Str;
use tombolo_cluster::ClusterArgs;

use super::memory;
use crate::flags::{TranslationFlags, duration};

#[derive(Clone, clap::Parser)]
#[command(after_help = "Examples:
  tombolo run --files manifests/
  tombolo run --kubeconfig ~/.kube/config --address-pool 10.245.0.0/24
  tombolo run --roles dns --dns-listen 0.0.0.0:53")]
pub struct Args {
    /// Serve from these manifests and not from a cluster (repeatable; folders are read recursively)
    #[arg(long, env = "TOMBOLO_FILES", value_name = "PATH", num_args = 1..)]
    pub files: Vec<PathBuf>,

    /// What this process does
    #[arg(
        long,
        env = "TOMBOLO_ROLES",
        value_name = "ROLE",
        value_delimiter = ',',
        default_value = "gateway,dns"
    )]
    pub roles: Vec<Role>,

    /// Serves /healthz, /readyz, /metrics and the status page
    #[arg(
        long,
        env = "TOMBOLO_ADMIN_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:9900"
    )]
    pub admin_listen: SocketAddr,

    /// Serves health and metrics alone, for a pod's address. `:PORT` is on all addresses
    #[arg(long, env = "TOMBOLO_PROBE_LISTEN", value_name = "ADDRESS", value_parser = crate::addresses::listen)]
    pub probe_listen: Option<SocketAddr>,

    /// Threads for the proxy, and as many for DNS [default: the CPU limit]
    #[arg(long, env = "TOMBOLO_WORKERS", value_name = "COUNT")]
    pub workers: Option<NonZeroUsize>,

    /// In a pod, the longest time to keep accepting after SIGTERM while traffic moves away
    #[arg(long, env = "TOMBOLO_SHUTDOWN_DELAY", value_name = "DURATION", value_parser = duration, default_value = "10s")]
    pub shutdown_delay: Duration,

    /// The longest time to wait for requests in flight once nothing is accepted
    #[arg(long, env = "TOMBOLO_DRAIN_TIMEOUT", value_name = "DURATION", value_parser = duration, default_value = "15s")]
    pub drain_timeout: Duration,

    #[command(flatten)]
    pub translation: TranslationFlags,

    /// Where DNS is served, over UDP and TCP [default: 127.0.0.1:5300 with files,
    /// port 5300 of :: in a pod that has IPv6, else 0.0.0.0:5300]
    #[arg(
        long,
        env = "TOMBOLO_DNS_LISTEN",
        value_name = "ADDRESS",
        help_heading = "DNS"
    )]
    pub dns_listen: Option<SocketAddr>,

    /// A server that the zones are delegated to, with its address if its name lies in one of them.
    /// The first is the primary (repeatable) [default: ns.dns.ZONE]
    #[arg(
        long,
        env = "TOMBOLO_DNS_NAME_SERVER",
        value_name = "NAME[=IP]",
        value_delimiter = ',',
        help_heading = "DNS"
    )]
    pub dns_name_server: Vec<tombolo_dns::NameServer>,

    #[command(flatten)]
    pub kong: super::kong::Flags,
    #[command(flatten)]
    pub proxy: ProxyFlags,
    #[command(flatten)]
    pub signals: super::signals::SignalFlags,
    #[command(flatten)]
    pub connection: ClusterArgs,
    #[command(flatten)]
    pub cluster: ClusterFlags,

    #[command(flatten)]
    pub feed: super::feed::FeedFlags,
    #[command(flatten)]
    pub peers: super::peers::PeerFlags,
    #[command(flatten)]
    pub fleet: super::fleet::FleetFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Role {
    /// Carries traffic, and only reads from the cluster
    Proxy,
    /// Writes status and Services, and takes no traffic
    Controller,
    /// Both proxy and controller
    Gateway,
    /// Answers DNS queries
    Dns,
    /// On a hub: places objects on members, and publishes names across them
    Fleet,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Proxy")]
pub struct ProxyFlags {
    /// Believe the X-Forwarded-* headers of clients in this range (repeatable)
    #[arg(
        long,
        env = "TOMBOLO_TRUSTED_PROXIES",
        value_name = "CIDR",
        value_delimiter = ','
    )]
    trusted_proxies: Vec<IpNet>,

    /// Expect a PROXY protocol header on every TCP connection
    #[arg(long, env = "TOMBOLO_PROXY_PROTOCOL")]
    proxy_protocol: bool,

    /// The largest request head
    #[arg(long, env = "TOMBOLO_MAX_HEADER_BYTES", value_name = "BYTES", default_value_t = limits().max_header_bytes)]
    max_header_bytes: usize,

    /// The most client connections at once
    #[arg(long, env = "TOMBOLO_MAX_CONNECTIONS", value_name = "COUNT", default_value_t = limits().max_connections)]
    max_connections: usize,

    /// The memory that the whole process keeps within, by slowing and shedding traffic [default: the container's limit]
    #[arg(long, env = "TOMBOLO_MAX_MEMORY_MIB", value_name = "MIB", value_parser = clap::value_parser!(u32).range(32..))]
    max_memory_mib: Option<u32>,

    /// The most HTTP/2 streams at once on one connection
    #[arg(long, env = "TOMBOLO_MAX_STREAMS", value_name = "COUNT", default_value_t = limits().max_streams)]
    max_streams: u32,

    /// The longest time for a client to send a request head
    #[arg(long, env = "TOMBOLO_HEADER_TIMEOUT", value_name = "DURATION", value_parser = duration)]
    #[arg(default_value = seconds(limits().header_timeout))]
    header_timeout: Duration,

    /// The longest time that a client connection may be idle
    #[arg(long, env = "TOMBOLO_IDLE_TIMEOUT", value_name = "DURATION", value_parser = duration)]
    #[arg(default_value = seconds(limits().idle_timeout))]
    idle_timeout: Duration,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// Our own namespace, for the Lease and the port assignments [default: $POD_NAMESPACE, or the
    /// context's]
    #[arg(long, env = "TOMBOLO_NAMESPACE", value_name = "NAME")]
    pub namespace: Option<Str>,

    /// Read only these namespaces (repeatable) [default: all]
    #[arg(
        long,
        env = "TOMBOLO_WATCH_NAMESPACES",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub watch_namespaces: Vec<Str>,

    /// Read Secrets only in these namespaces (repeatable) [default: those that are watched]
    #[arg(
        long,
        env = "TOMBOLO_SECRET_NAMESPACES",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub secret_namespaces: Vec<Str>,

    /// How clients reach Gateways
    #[arg(
        long,
        env = "TOMBOLO_EXPOSURE",
        value_name = "HOW",
        default_value = "auto"
    )]
    pub exposure: ExposureFlag,

    /// The labels of the proxy pods in our namespace, which Gateways' Services lead to
    #[arg(
        long,
        env = "TOMBOLO_PROXY_SELECTOR",
        value_name = "LABELS",
        default_value = "app.kubernetes.io/name=tombolo"
    )]
    pub proxy_selector: String,

    /// With false, serve beside another controller and leave every status to it
    #[arg(long, env = "TOMBOLO_WRITE_STATUS", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(default_value_t = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub write_status: bool,

    /// The longest time without a leader after one has died
    #[arg(long, env = "TOMBOLO_LEASE_DURATION", value_name = "DURATION", value_parser = lease_duration, default_value = "15s")]
    pub lease_duration: Duration,

    /// Exit if the first sync takes longer than this
    #[arg(long, env = "TOMBOLO_SYNC_TIMEOUT", value_name = "DURATION", value_parser = duration, default_value = "2m")]
    pub sync_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ExposureFlag {
    /// Services in a pod, unless there is an --address-pool or a --publish-service; else host
    Auto,
    /// Each Gateway binds its listeners' own ports
    Host,
    /// Each Gateway gets a Service that leads to the proxy pods
    Services,
}

impl Args {
    pub fn has(&self, role: Role) -> bool {
        if role == Role::Proxy && self.uses_kong() {
            return false;
        }
        self.roles.contains(&role)
            || (matches!(role, Role::Proxy | Role::Controller)
                && self.roles.contains(&Role::Gateway))
    }

    /// A process that is fed leaves that to its controller.
    pub fn uses_kong(&self) -> bool {
        self.translation.uses_kong() && !self.feed.is_fed()
    }

    /// Whether it works out DNS names: for itself, for its feed or for peers.
    pub fn translates_names(&self) -> bool {
        self.has(Role::Dns) || self.feed.offers_names() || self.translation.cluster_name.is_some()
    }

    /// Whether this process is a proxy, a controller or both.
    pub fn handles_gateways(&self) -> bool {
        self.has(Role::Proxy) || self.has(Role::Controller)
    }
}

impl ProxyFlags {
    pub fn options(&self, workers: Option<NonZeroUsize>) -> tombolo_proxy::Options {
        let defaults = tombolo_proxy::Options::default();
        tombolo_proxy::Options {
            workers: workers.unwrap_or(defaults.workers),
            trusted_proxies: self.trusted_proxies.clone(),
            proxy_protocol: self.proxy_protocol,
            memory_in_use: memory::in_use,
            release_memory: || mimalloc::collect(true),
            limits: tombolo_proxy::Limits {
                max_header_bytes: self.max_header_bytes,
                header_timeout: self.header_timeout,
                idle_timeout: self.idle_timeout,
                max_connections: self.max_connections,
                max_streams: self.max_streams,
                max_memory: self
                    .max_memory_mib
                    .map_or_else(memory::limit, |mib| (mib as usize) << 20),
                ..defaults.limits
            },
            ..defaults
        }
    }
}

fn limits() -> tombolo_proxy::Limits {
    tombolo_proxy::Limits::default()
}

/// clap keeps a default for the life of the process.
fn seconds(default: Duration) -> &'static str {
    format!("{}s", default.as_secs()).leak()
}

fn lease_duration(text: &str) -> Result<Duration, &'static str> {
    duration(text).and_then(|found| {
        if found.as_secs() >= 2 && found.subsec_nanos() == 0 {
            Ok(found)
        } else {
            Err("expected whole seconds, at least 2s")
        }
    })
}
