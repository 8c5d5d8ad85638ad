//! `tombolo run`: wires one source of Models to the sinks that its roles ask for.
//!
//! ```text
//! files or cluster ──> control ──> Model ──> proxy, dns, kong, feed
//!                       ^   └────> writer
//!                       └── binds, pods' ports
//!
//! feed ──> Model ──> proxy, dns
//! ```

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use futures::FutureExt;
use futures::future::BoxFuture;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use prometheus_client::registry::Registry;
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;
use tombolo_model::Model;
use tombolo_process::{LogQueue, Readiness, Server};
use tombolo_proxy::Proxy;
use tombolo_translate::Config;
use tracing::info;

mod admin;
mod args;
mod certificates;
mod cluster;
mod control;
mod feed;
mod files;
mod fleet;
mod kong;
mod memory;
mod page;
mod peers;
mod pods;
mod shutdown;
mod signals;
mod subscriptions;

pub use args::Args;
use args::Role;
use control::{Control, Input};
pub use fleet::MemberFlags;

/// So many leave enough unused memory behind that it is worth handing back.
const MANY_CHANGES: usize = 1000;

/// A process that has bound its ports and is on its way to being ready.
pub struct Running {
    pub admin_address: SocketAddr,
    pub dns_address: Option<SocketAddr>,
    pub readiness: Readiness,
    args: Args,
    signal: BoxFuture<'static, ()>,
    parts: Parts,
}

/// What the pieces of a process share while it is put together.
struct Parts {
    readiness: Readiness,
    registry: Registry,
    /// For metrics under other programs' names.
    foreign_registry: Registry,
    access_log: Option<LogQueue>,
    inputs: mpsc::Sender<Input>,
    models: watch::Sender<Option<Arc<Model>>>,
    /// An error from any of these ends the process.
    tasks: JoinSet<Result<()>>,
    control: Option<Control>,
    proxy: Option<Arc<Proxy>>,
    /// Set by the fleet role.
    hub: Option<kube::Client>,
    dns: Option<JoinHandle<()>>,
    stop_dns: CancellationToken,
    /// The campaigns for Leases.
    leases: JoinSet<()>,
    /// Cancelled as soon as shutdown begins.
    resign: CancellationToken,
}

/// Binds every port, so that a mistake fails at once, and starts everything.
pub async fn start(args: Args, log: Option<&LogQueue>) -> Result<Running> {
    let signal = tombolo_process::shutdown_signal()
        .context("cannot listen for signals")?
        .boxed();
    feed::check_roles(&args)?;
    peers::check_flags(&args)?;
    if args.uses_kong() && !args.has(Role::Controller) {
        bail!("with Kong as the data plane, --roles must include controller or gateway");
    }
    raise_file_limit();
    let admin = Server::bind(args.admin_listen)
        .await
        .context("cannot open the admin port; see --admin-listen")?;
    let probe = match args.probe_listen {
        Some(address) => Some(
            Server::bind(address)
                .await
                .context("cannot open the probe port; see --probe-listen")?,
        ),
        None => None,
    };
    let (inputs, inbox) = mpsc::channel(1024);
    let mut parts = Parts {
        readiness: Readiness::default(),
        registry: Registry::with_prefix("tombolo"),
        foreign_registry: Registry::default(),
        access_log: None,
        inputs,
        models: watch::Sender::new(None),
        tasks: JoinSet::new(),
        control: None,
        proxy: None,
        hub: None,
        dns: None,
        stop_dns: CancellationToken::new(),
        leases: JoinSet::new(),
        resign: CancellationToken::new(),
    };
    tombolo_process::count_tasks(&mut parts.registry);
    if let Some(log) = log {
        log.register(&mut parts.registry);
    }
    let expiries = certificates::Expiries(parts.models.subscribe());
    parts.registry.register_collector(Box::new(expiries));
    let dns_address = if args.has(Role::Dns) {
        Some(parts.start_dns(&args)?)
    } else {
        None
    };
    if args.has(Role::Proxy) {
        parts.start_proxy(&args)?;
    }
    if args.has(Role::Fleet) {
        fleet::start(&args, &mut parts).await?;
    }
    if args.feed.is_fed() {
        feed::source::start(&args, &mut parts, inbox)?;
    } else if !args.files.is_empty() {
        files::start(&args, &mut parts, inbox)?;
    } else if args.handles_gateways() || args.has(Role::Dns) {
        cluster::start(&args, &mut parts, inbox).await?;
    }

    let admin_address = admin.local_addr();
    let registry = Arc::new(std::mem::take(&mut parts.registry));
    let foreign_registry = Arc::new(std::mem::take(&mut parts.foreign_registry));
    let servers = [admin::for_operators(admin, &parts)]
        .into_iter()
        .chain(probe.map(|probe| admin::for_probes(probe, &parts)));
    for server in servers {
        let server = server.with_registry(foreign_registry.clone());
        tokio::spawn(server.serve(
            parts.readiness.clone(),
            registry.clone(),
            CancellationToken::new(),
        ));
    }
    info!(version = env!("CARGO_PKG_VERSION"), admin = %admin_address, dns = dns_address.map(tracing::field::display), "started");
    let readiness = parts.readiness.clone();
    tokio::spawn(async move {
        readiness.ready().await;
        info!("ready");
    });
    Ok(Running {
        admin_address,
        dns_address,
        readiness: parts.readiness.clone(),
        args,
        signal,
        parts,
    })
}

impl Running {
    /// Serves until a signal, and then drains.
    pub async fn serve(mut self) -> Result<()> {
        loop {
            tokio::select! {
                () = &mut self.signal => break,
                Some(ended) = self.parts.tasks.join_next() => ended??,
            }
        }
        shutdown::run(&self.args, self.parts).await;
        Ok(())
    }
}

impl Parts {
    fn start_dns(&mut self, args: &Args) -> Result<SocketAddr> {
        let default = match args.files[..] {
            [] if args.connection.is_in_pod() => crate::addresses::wildcard(),
            [] => Ipv4Addr::UNSPECIFIED.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let mut options =
            tombolo_dns::Options::new(args.dns_listen.unwrap_or((default, 5300).into()));
        options.workers = args.workers.unwrap_or(options.workers);
        options.resolver = args.translation.dns_resolver;
        options.zone_ttl = args.translation.dns_ttl;
        options.name_servers = args.dns_name_server.clone();
        let server = tombolo_dns::Server::bind(options, &mut self.registry)
            .context("cannot serve DNS; see --dns-listen")?;
        let address = server.local_addr();
        let mut serving = server.serving();
        let gate = self.readiness.gate("dns");
        tokio::spawn(async move {
            if serving.wait_for(|serving| *serving).await.is_ok() {
                gate.open();
            }
        });
        let (failed, failure) = tokio::sync::oneshot::channel();
        let running = server.run(self.models.subscribe(), self.stop_dns.clone());
        self.dns = Some(tokio::spawn(async move { _ = failed.send(running.await) }));
        self.tasks
            .spawn(async move { failure.await?.context("the DNS server stopped") });
        Ok(address)
    }

    fn start_proxy(&mut self, args: &Args) -> Result<()> {
        // Clap would quote a bad URL, with its password.
        let store = args
            .translation
            .rate_limit_store
            .as_ref()
            .map(|url| url.parse());
        let options = tombolo_proxy::Options {
            allowed_callouts: args.translation.allowed_callouts(),
            rate_limit_store: store
                .transpose()
                .map_err(|why| anyhow!("--rate-limit-store: {why}"))?,
            peer_listen: args.peers.peer_listen,
            ..args.proxy.options(args.workers)
        };
        let options = args.signals.apply(options, &args.translation, self)?;
        let proxy = Proxy::start(options, self.models.subscribe(), &mut self.registry)?;
        args.signals.register(&proxy, self);
        let proxy = self.proxy.insert(Arc::new(proxy)).clone();
        let inputs = self.inputs.clone();
        let mut policies = proxy.policies();
        tokio::spawn(async move {
            while policies.changed().await.is_ok() {
                let current = policies.borrow_and_update().clone();
                _ = inputs.send(Input::Policies(current)).await;
            }
        });
        let inputs = self.inputs.clone();
        let gate = self.readiness.gate("proxy");
        self.tasks.spawn(async move {
            proxy.ready().await;
            let mut binds = proxy.binds();
            loop {
                let current = binds.borrow_and_update().clone();
                inputs
                    .send(Input::Binds(current))
                    .await
                    .context("translation stopped")?;
                gate.open();
                if binds.changed().await.is_err() {
                    bail!("the proxy stopped");
                }
            }
        });
        Ok(())
    }
}

/// The usual soft limit, 1,024, is far too few connections.
fn raise_file_limit() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        setrlimit(Resource::RLIMIT_NOFILE, hard, hard).ok();
    }
}

/// Hands back the memory that this thread used in passing. The allocator would wait for its next
/// allocation.
fn release_memory_after(changes: usize) {
    if changes >= MANY_CHANGES {
        mimalloc::collect(true);
    }
}

/// Leaves out of translation what no role of this process needs.
fn narrow_to_roles(args: &Args, config: &mut Config) {
    if !args.translates_names() {
        config.dns.zones.clear();
        config.dns.route_zones.clear();
    }
}
