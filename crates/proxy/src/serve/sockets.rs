//! Binding and closing the sockets that the Model asks for.
//!
//! Each is bound once, without `SO_REUSEPORT`, so that a port that any other process holds is found
//! to be in use. A socket knows only its address: it stays open while listeners, and even Gateways,
//! come and go behind it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use socket2::{Domain, Type};
use tokio::sync::oneshot;
use tombolo_model::{Bind, Binds, Socket, Transport};

use super::threads::Workers;
use super::{accept, udp};
use crate::net::{Audience, Binding, datagram};

/// The kernel lowers this to its own limit.
const BACKLOG: i32 = 65_535;

pub struct Sockets {
    workers: Arc<Workers>,
    audience: Audience,
    wanted: BTreeSet<Socket>,
    open: BTreeMap<Socket, Open>,
    failed: Binds,
}

struct Open {
    binding: Arc<Binding>,
    /// Its sender is dropped once the socket is closed.
    closed: oneshot::Receiver<()>,
}

impl Sockets {
    pub fn new(workers: Arc<Workers>, audience: Audience) -> Self {
        Self {
            workers,
            audience,
            wanted: BTreeSet::new(),
            open: BTreeMap::new(),
            failed: Binds::new(),
        }
    }

    /// Closes all other sockets, and waits until their ports are free.
    pub async fn want(&mut self, wanted: BTreeSet<Socket>) {
        let unwanted: Vec<_> = self
            .open
            .extract_if(.., |socket, _| !wanted.contains(socket))
            .collect();
        for (_, Open { binding, .. }) in &unwanted {
            binding.close();
        }
        if !unwanted.is_empty() {
            // Idle connections wait for nothing but their client and their alarm.
            for index in 0..self.workers.count() {
                self.workers
                    .run_on(index, |worker| worker.caller.alarms.wake_all());
            }
        }
        for (_, open) in unwanted {
            let _ = open.closed.await;
        }
        self.failed.retain(|socket, _| wanted.contains(socket));
        self.wanted = wanted;
    }

    /// Tries to bind what is wanted and not yet open.
    pub fn bind(&mut self) -> Binds {
        self.open
            .retain(|_, open| open.closed.try_recv() == Err(oneshot::error::TryRecvError::Empty));
        for &socket in &self.wanted {
            if self.open.contains_key(&socket) {
                continue;
            }
            match self.open(socket) {
                Ok(open) => {
                    tracing::info!(%socket, "listening");
                    self.failed.remove(&socket);
                    self.open.insert(socket, open);
                }
                Err(error) => {
                    let bind = match error.kind() {
                        io::ErrorKind::AddrInUse => Bind::InUse,
                        io::ErrorKind::AddrNotAvailable => Bind::AddressNotLocal,
                        _ => Bind::Failed(error.to_string().into()),
                    };
                    if self.failed.insert(socket, bind.clone()) != Some(bind) {
                        tracing::warn!(%socket, %error, "cannot listen; trying again every second");
                    }
                }
            }
        }
        self.open
            .keys()
            .map(|&socket| (socket, Bind::Listening))
            .chain(self.failed.clone())
            .collect()
    }

    fn open(&self, socket: Socket) -> io::Result<Open> {
        let Socket { transport, address } = socket;
        let tcp = transport == Transport::Tcp;
        let raw = socket2::Socket::new(
            Domain::for_address(address),
            if tcp { Type::STREAM } else { Type::DGRAM },
            None,
        )?;
        raw.set_nonblocking(true)?;
        // For UDP this option would let two processes share the port.
        raw.set_reuse_address(tcp)?;
        if address.is_ipv6() {
            let ipv4 = SocketAddr::from((Ipv4Addr::UNSPECIFIED, address.port()));
            raw.set_only_v6(self.wanted.contains(&Socket {
                transport,
                address: ipv4,
            }))?;
        }
        if !tcp {
            datagram::ask_for_local_address(&raw, address)?;
        }
        raw.bind(&address.into())?;
        if tcp {
            raw.listen(BACKLOG)?;
        }

        let binding = Arc::new(Binding::new(socket, self.audience));
        let (alive, closed) = oneshot::channel();
        let open = Open {
            binding: binding.clone(),
            closed,
        };
        let workers = self.workers.clone();
        let home = self.open.len() % workers.shared.options.workers;
        self.workers.run_on(home, move |worker| {
            let worker = worker.clone();
            tokio::task::spawn_local(async move {
                let served = match transport {
                    Transport::Tcp => accept::run(workers, worker, binding, raw.into()).await,
                    Transport::Udp => udp::run(workers, worker, binding, raw.into()).await,
                };
                if let Err(error) = served {
                    tracing::warn!(%socket, %error, "cannot serve a socket; binding it again");
                }
                drop(alive);
            });
        });
        Ok(open)
    }
}
