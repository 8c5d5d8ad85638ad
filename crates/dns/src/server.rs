//! Binds the sockets, starts the threads, and keeps the table in step with the Model.

use std::io;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::num::NonZeroUsize;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::thread;
use std::time::{Duration, SystemTime};

use prometheus_client::registry::Registry;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tombolo_model::Model;
use tombolo_model::dns::Dns;

use crate::metrics::Metrics;
use crate::name_servers::{self, NameServer};
use crate::resolver::Lookups;
use crate::table::{self, Table};
use crate::{Resolver, tcp, udp};

type Models = watch::Receiver<Option<Arc<Model>>>;

/// How a [`Server`] listens.
#[derive(Clone, Debug)]
pub struct Options {
    /// The address for both UDP and TCP.
    pub listen: SocketAddr,
    /// How many threads answer over UDP.
    pub workers: NonZeroUsize,
    /// Where to look up the targets of CNAMEs that leave the zones.
    pub resolver: Option<Resolver>,
    /// The TTL of the zones' SOA and NS records, and so of negative answers.
    pub zone_ttl: u32,
    /// The servers that the zones are delegated to, with the primary first. With none, each zone
    /// names `ns.dns.ZONE`.
    pub name_servers: Vec<NameServer>,
    /// How long a TCP client has to send a whole query and read its reply.
    pub tcp_idle_timeout: Duration,
    /// At this many connections, a new one closes the oldest.
    pub max_tcp_connections: NonZeroUsize,
}

impl Options {
    /// Returns the defaults: one worker and no resolver.
    pub fn new(listen: SocketAddr) -> Self {
        Self {
            listen,
            workers: NonZeroUsize::MIN,
            resolver: None,
            zone_ttl: 30,
            name_servers: Vec::new(),
            tcp_idle_timeout: Duration::from_secs(15),
            max_tcp_connections: const { NonZeroUsize::new(512).unwrap() },
        }
    }
}

/// Why the server cannot serve.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen for DNS on {address}")]
    Bind {
        address: SocketAddr,
        source: io::Error,
    },
    #[error(
        "cannot find the system's name servers in /etc/resolv.conf; name a resolver by its address instead"
    )]
    SystemResolver(#[source] io::Error),
    #[error("cannot start a DNS thread")]
    Thread(#[source] io::Error),
    #[error("a DNS thread panicked")]
    Panicked,
}

/// A DNS server whose sockets are bound. It answers nothing until it runs and has a Model.
pub struct Server {
    options: Options,
    address: SocketAddr,
    listener: TcpListener,
    sockets: Vec<UdpSocket>,
    resolvers: Vec<SocketAddr>,
    shared: Arc<Shared>,
    serving: watch::Sender<bool>,
}

/// What the server's threads share.
pub(crate) struct Shared {
    table: RwLock<Table>,
    pub metrics: Metrics,
}

impl Server {
    /// Binds the sockets and registers the metrics, whose names start with `dns_`.
    pub fn bind(options: Options, registry: &mut Registry) -> Result<Self, StartError> {
        let resolvers = options
            .resolver
            .map(Resolver::addresses)
            .transpose()
            .map_err(StartError::SystemResolver)?;
        let (address, listener, sockets) =
            bind_both(&options).map_err(|source| StartError::Bind {
                address: options.listen,
                source,
            })?;
        Ok(Self {
            options,
            address,
            listener,
            sockets,
            resolvers: resolvers.unwrap_or_default(),
            shared: Arc::new(Shared {
                table: RwLock::default(),
                metrics: Metrics::register(registry),
            }),
            serving: watch::Sender::new(false),
        })
    }

    /// Returns the bound address, which tells the port if 0 was asked for.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Returns a flag that turns true once the first Model is being served.
    pub fn serving(&self) -> watch::Receiver<bool> {
        self.serving.subscribe()
    }

    /// Serves each Model, on threads of its own, until `drain` is cancelled or this future is
    /// dropped.
    ///
    /// Queries that have arrived by then are still answered. If the Models' sender goes, the last
    /// Model stays up.
    pub async fn run(self, models: Models, drain: CancellationToken) -> Result<(), StartError> {
        let stop = drain.child_token();
        let _stop_when_dropped = stop.clone().drop_guard();
        let (report, mut reports) = mpsc::unbounded_channel();
        let threads = Threads(report);
        threads.clone().spawn("dns", move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            runtime.block_on(self.control(models, stop, threads))
        });
        while let Some(result) = reports.recv().await {
            result?;
        }
        Ok(())
    }

    async fn control(
        self,
        mut models: Models,
        stop: CancellationToken,
        threads: Threads,
    ) -> io::Result<()> {
        models.mark_changed();
        let Some(first) = stop.run_until_cancelled(next_model(&mut models)).await else {
            return Ok(());
        };
        let mut loader = Loader {
            lookups: Lookups::new(self.resolvers, self.shared.clone()),
            shared: self.shared.clone(),
            zone_ttl: self.options.zone_ttl,
            name_servers: self.options.name_servers.clone(),
            loaded: None,
        };
        loader.load(first);

        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        let workers = UdpWorkers {
            sockets: self.sockets.into_iter().map(Arc::new).collect(),
            stop: stop.clone(),
        };
        for socket in &workers.sockets {
            let socket = socket.clone();
            let shared = self.shared.clone();
            let stop = stop.clone();
            threads.spawn("dns-udp", move || udp::serve(&socket, &shared, &stop));
        }
        self.serving.send_replace(true);
        tracing::info!(address = %self.address, "serving DNS");

        let follow = async {
            while let Some(dns) = stop.run_until_cancelled(next_model(&mut models)).await {
                loader.load(dns);
            }
            drop(workers);
        };
        tokio::join!(
            follow,
            tcp::serve(listener, &self.options, &self.shared, &stop)
        );
        Ok(())
    }
}

/// Dropping it ends them, so that none keeps its port after a panic of the control thread.
struct UdpWorkers {
    sockets: Vec<Arc<UdpSocket>>,
    stop: CancellationToken,
}

impl Drop for UdpWorkers {
    fn drop(&mut self) {
        self.stop.cancel();
        for socket in &self.sockets {
            udp::wake(socket);
        }
    }
}

impl Shared {
    pub fn table(&self) -> RwLockReadGuard<'_, Table> {
        self.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn table_mut(&self) -> RwLockWriteGuard<'_, Table> {
        self.table.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Binds TCP and UDP on one port. TCP goes first: workers share their UDP port, and a second server
/// could too.
fn bind_both(options: &Options) -> io::Result<(SocketAddr, TcpListener, Vec<UdpSocket>)> {
    let mut attempts = if options.listen.port() == 0 { 20 } else { 1 };
    loop {
        let listener = tcp::bind(options.listen)?;
        let address = listener.local_addr()?;
        attempts -= 1;
        match udp::bind(address, options.workers) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && attempts > 0 => {}
            sockets => return Ok((address, listener, sockets?)),
        }
    }
}

/// Waits for a Model that has not been seen, which may be for ever.
async fn next_model(models: &mut Models) -> Dns {
    while models.changed().await.is_ok() {
        if let Some(model) = &*models.borrow_and_update() {
            return model.dns.clone();
        }
    }
    std::future::pending().await
}

/// Brings the table and the resolver's work up to date with each Model.
struct Loader {
    shared: Arc<Shared>,
    lookups: Lookups,
    zone_ttl: u32,
    name_servers: Vec<NameServer>,
    loaded: Option<Dns>,
}

impl Loader {
    /// Does the encoding before it takes the lock, and makes the whole change under it, so no query
    /// sees half.
    fn load(&mut self, mut dns: Dns) {
        let own_names = name_servers::add_entries(&mut dns, &self.name_servers, self.zone_ttl);
        let serial = SystemTime::UNIX_EPOCH
            .elapsed()
            .map_or(0, |elapsed| elapsed.as_secs() as u32);
        let mut touched_targets = Vec::new();
        if let Some(loaded) = self
            .loaded
            .as_ref()
            .filter(|loaded| loaded.zones == dns.zones)
        {
            let changes: Vec<_> = table::changes(loaded, &dns).collect();
            if !changes.is_empty() {
                let mut table = self.shared.table_mut();
                touched_targets = table.apply(changes);
                table.stamp(serial, self.zone_ttl);
            }
        } else {
            let mut other = Table::new(&dns);
            other.set_name_servers(&self.name_servers);
            other.stamp(serial, self.zone_ttl);
            let mut table = self.shared.table_mut();
            touched_targets.extend(table.target_names().chain(other.target_names()));
            other.inherit_addresses(&mut table);
            std::mem::swap(&mut *table, &mut other);
        }
        self.lookups.update(touched_targets);
        self.shared
            .metrics
            .names
            .set((self.shared.table().entries() - own_names) as i64);
        self.loaded = Some(dns);
    }
}

/// Starts threads that report how they end. The channel closes when all of them have.
#[derive(Clone)]
struct Threads(mpsc::UnboundedSender<Result<(), StartError>>);

impl Threads {
    fn spawn(&self, name: &str, work: impl FnOnce() -> io::Result<()> + Send + 'static) {
        let report = self.0.clone();
        let spawned = thread::Builder::new().name(name.into()).spawn(move || {
            let _ = report.send(
                match std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)) {
                    Ok(result) => result.map_err(StartError::Thread),
                    Err(_) => Err(StartError::Panicked),
                },
            );
        });
        if let Err(error) = spawned {
            let _ = self.0.send(Err(StartError::Thread(error)));
        }
    }
}
