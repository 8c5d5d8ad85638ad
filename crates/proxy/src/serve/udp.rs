//! UDP sessions: each client address gets a socket of its own to one endpoint.
//!
//! Nothing is queued. A datagram that a socket has no room for is dropped.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use socket2::{Domain, SockRef, Type};
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::threads::{Permit, Workers};
use crate::config::RulePlan;
use crate::exchange::{Work, Worker};
use crate::message::{ProxyError, Reason};
use crate::net::Binding;
use crate::net::Descriptor;
use crate::net::datagram::{self, Flow};
use crate::upstream::{InFlight, UpstreamState};

struct Relay {
    workers: Arc<Workers>,
    worker: Rc<Worker>,
    binding: Arc<Binding>,
    socket: UdpSocket,
    sessions: RefCell<Sessions>,
    /// Serves every socket of the relay, as no datagram is held across a wait.
    buffer: RefCell<Box<[u8]>>,
}

/// Each with the task that carries its replies.
type Sessions = HashMap<Flow, (Rc<Session>, JoinHandle<()>)>;

struct Session {
    socket: UdpSocket,
    upstream: Arc<UpstreamState>,
    endpoint: InFlight,
    last_sent: Cell<Instant>,
    _permit: (Permit, Descriptor),
    _work: Work,
}

pub(super) async fn run(
    workers: Arc<Workers>,
    worker: Rc<Worker>,
    binding: Arc<Binding>,
    socket: std::net::UdpSocket,
) -> io::Result<()> {
    let socket = UdpSocket::from_std(socket)?;
    let buffer = RefCell::new(vec![0; usize::from(u16::MAX)].into());
    let relay = Rc::new(Relay {
        workers,
        worker,
        binding,
        socket,
        sessions: RefCell::default(),
        buffer,
    });
    let mut closing = pin!(relay.binding.closing());
    loop {
        let forward = || {
            let mut buffer = relay.buffer.borrow_mut();
            let (length, flow) = datagram::receive(&relay.socket, &mut buffer)?;
            if let Err(error) = relay.forward(flow, &buffer[..length]) {
                relay.report(flow, &error);
            }
            Ok(())
        };
        tokio::select! {
            _ = relay.socket.async_io(Interest::READABLE, forward) => {}
            () = &mut closing => break,
        }
    }
    // The sessions share the socket, whose port must be free when this returns.
    for (_, replies) in relay.sessions.take().into_values() {
        replies.abort();
        let _ = replies.await;
    }
    Ok(())
}

impl Relay {
    fn forward(self: &Rc<Self>, flow: Flow, bytes: &[u8]) -> Result<(), ProxyError> {
        let snapshot = self.worker.shared.snapshot.load();
        let config = snapshot
            .sockets
            .get(&self.binding.socket)
            .ok_or(Reason::NoListener)?;
        let rule = snapshot.stream_rule(config, flow.peer.ip().to_canonical(), None)?;
        let mut sessions = self.sessions.borrow_mut();
        let stands = |session: &Session| {
            session.endpoint.is_usable() && RulePlan::of(rule).uses(&session.upstream)
        };
        if !sessions
            .get(&flow)
            .is_some_and(|(session, _)| stands(session))
        {
            if let Some((_, replies)) = sessions.remove(&flow) {
                replies.abort();
            }
            if sessions.len() >= self.worker.limits().max_udp_sessions {
                return Err(Reason::ConnectionLimit.into());
            }
            let _permit = self.workers.admit(self.worker.index)?;
            let (upstream, affinity, meter) =
                RulePlan::of(rule).choose_for_stream(flow.peer.ip().to_canonical())?;
            let endpoint = upstream.balancer().pick(&upstream, &affinity, &[])?;
            let socket =
                connect(endpoint.address).map_err(|error| Reason::NoSocket.because(&error))?;
            config.traffic.share(self.worker.index).connections.add(1);
            let route = &rule.route().origin;
            self.worker.count_stream(meter, route, &upstream.id);
            if self.worker.shared.options.access_log {
                let client = flow.peer.ip();
                let endpoint = endpoint.address;
                tracing::info!(target: "access", %client, %route, %endpoint, "session");
            }
            let session = Rc::new(Session {
                socket,
                upstream,
                endpoint,
                last_sent: Cell::new(Instant::now()),
                _permit,
                _work: self.worker.workload.begin(),
            });
            sessions.insert(
                flow,
                (
                    session.clone(),
                    tokio::task::spawn_local(self.clone().reply(flow, session)),
                ),
            );
        }
        let (session, _) = &sessions[&flow];
        session.last_sent.set(Instant::now());
        // Tokio would refuse to send on a new socket until it has seen it become writable.
        let _ = SockRef::from(&session.socket).send(bytes);
        Ok(())
    }

    async fn reply(self: Rc<Self>, flow: Flow, session: Rc<Session>) {
        let idle_timeout = self.worker.limits().udp_idle_timeout;
        let mut patience = idle_timeout;
        while !patience.is_zero() {
            let reply = || {
                let mut buffer = self.buffer.borrow_mut();
                let length = (&*SockRef::from(&session.socket)).read(&mut buffer)?;
                let _ = datagram::send(&self.socket, &buffer[..length], flow);
                Ok(())
            };
            match timeout(
                patience,
                session
                    .socket
                    .async_io(Interest::READABLE | Interest::ERROR, reply),
            )
            .await
            {
                Ok(Ok(())) => patience = idle_timeout,
                Err(_) => patience = idle_timeout.saturating_sub(session.last_sent.get().elapsed()),
                Ok(Err(error)) => {
                    let Session {
                        upstream,
                        endpoint,
                        last_sent,
                        ..
                    } = &*session;
                    upstream.balancer().observe_unreachable(
                        upstream,
                        endpoint,
                        Reason::ConnectFailed,
                        last_sent.get(),
                    );
                    self.report(
                        flow,
                        &Reason::ConnectFailed.with(&format!("{}: {error}", endpoint.address)),
                    );
                    break;
                }
            }
        }
        self.sessions.borrow_mut().remove(&flow);
    }

    fn report(&self, flow: Flow, error: &ProxyError) {
        self.worker
            .report(self.binding.socket, Some(flow.peer), error);
    }
}

fn connect(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    socket.set_nonblocking(true)?;
    socket.connect(&address.into())?;
    UdpSocket::from_std(socket.into())
}
