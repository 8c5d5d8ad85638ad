//! Accepting TCP connections, and finding out what each is for.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tombolo_model::Protocol;

use super::http;
use super::threads::{Permit, Workers};
use super::tunnel::Tunnel;
use crate::config::SocketConfig;
use crate::exchange::{Client, Worker};
use crate::message::{ProxyError, Reason};
use crate::net::{Audience, Binding, Io, Tcp, Watched, await_bytes, proxy_protocol, rewind};
use crate::tls::{Hello, PeerSession, Session};

/// How long to wait after an error such as having no file descriptor left, which would recur at
/// once.
const ERROR_PAUSE: Duration = Duration::from_millis(100);

pub(super) async fn run(
    workers: Arc<Workers>,
    worker: Rc<Worker>,
    binding: Arc<Binding>,
    listener: std::net::TcpListener,
) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    let mut closing = pin!(binding.closing());
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut closing => break,
        };
        match accepted {
            Ok((stream, peer)) => dispatch(&workers, &worker, &binding, stream, peer),
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                worker.report(binding.socket, None, &Reason::AcceptFailed.because(&error));
                tokio::time::sleep(ERROR_PAUSE).await;
            }
        }
    }
    // Closing would reset the connections that the kernel has already accepted for us.
    let listener = listener.into_std()?;
    for (stream, peer) in std::iter::from_fn(|| listener.accept().ok()).take(4096) {
        stream.set_nonblocking(true)?;
        dispatch(
            &workers,
            &worker,
            &binding,
            TcpStream::from_std(stream)?,
            peer,
        );
    }
    Ok(())
}

/// Hands a connection to the least busy worker, for good.
fn dispatch(
    workers: &Arc<Workers>,
    here: &Rc<Worker>,
    binding: &Arc<Binding>,
    stream: TcpStream,
    peer: SocketAddr,
) {
    let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
    let (permit, descriptor) = match workers.admit(workers.least_busy(here.index)) {
        Ok(admitted) => admitted,
        Err(reason) => return here.report(binding.socket, Some(peer), &reason.into()),
    };
    let chosen = permit.worker;
    let binding = binding.clone();
    let start = move |worker: &Rc<Worker>, stream: io::Result<TcpStream>| match stream {
        Ok(stream) => drop(tokio::task::spawn_local(serve(
            worker.clone(),
            binding,
            Box::new(Tcp::new(stream, Some(descriptor))),
            peer,
            permit,
        ))),
        Err(error) => worker.report(
            binding.socket,
            Some(peer),
            &Reason::AcceptFailed.because(&error),
        ),
    };
    if chosen == here.index {
        return start(here, Ok(stream));
    }
    let stream = stream.into_std();
    workers.run_on(chosen, move |there| {
        start(there, stream.and_then(TcpStream::from_std))
    });
}

enum Purpose {
    Http(Io, Option<Rc<Session>>),
    Tunnel(Io, Box<Tunnel>),
    Peer(Io, Box<PeerSession>),
    /// The client left without a word, as a load balancer's health check does.
    None,
}

/// Whether a connection starts with a PROXY header.
#[derive(PartialEq)]
enum ProxyHeader {
    None,
    Believed,
    /// The listener expects one of everybody, but does not trust this peer.
    Ignored,
}

impl ProxyHeader {
    fn expected(worker: &Worker, socket: Option<&SocketConfig>, peer: SocketAddr) -> Self {
        let options = worker.options();
        match socket.and_then(|it| Some((it.protocol, it.settings.as_deref()?))) {
            Some((_, own)) if own.accepts_proxy_protocol && own.trusts(peer.ip()) => Self::Believed,
            Some((_, own)) if own.accepts_proxy_protocol => Self::Ignored,
            Some((Protocol::Tcp, _)) => Self::None,
            _ if options.proxy_protocol
                && (options.trusted_proxies.is_empty() || options.trusts(peer.ip())) =>
            {
                Self::Believed
            }
            _ => Self::None,
        }
    }
}

/// All else is boxed, so that an idle HTTP/1 connection's task holds little more than pointers.
fn serve(
    worker: Rc<Worker>,
    binding: Arc<Binding>,
    io: Box<Tcp>,
    peer: SocketAddr,
    permit: Permit,
) -> impl Future<Output = ()> {
    let starting = Box::pin(start(worker, binding, io, peer));
    async move {
        if let Some(connection) = starting.await {
            let last = connection.serve().await;
            Box::pin(connection.finish(last)).await;
        }
        drop(permit);
    }
}

/// Serves a connection to its end, but returns one of HTTP/1. Each stage is boxed, so that a connection
/// does not hold the memory of its largest one.
async fn start(
    worker: Rc<Worker>,
    binding: Arc<Binding>,
    io: Box<Tcp>,
    mut peer: SocketAddr,
) -> Option<http::Connection> {
    let purpose = Box::pin(timeout(
        worker.limits().header_timeout,
        open(&worker, &binding, io, &mut peer),
    ))
    .await;
    let started = match purpose
        .unwrap_or_else(|_| Err(Reason::ClientTimeout.with("the handshake is incomplete")))
    {
        Ok(Purpose::Http(io, tls)) => {
            let io = Watched::new(io);
            let client = Client::new(&worker, &binding, peer, tls, &io.activity);
            http::start(client, io).await
        }
        Ok(Purpose::Peer(io, session)) => {
            let io = Watched::new(io);
            let client = Client::of_peer(&worker, &binding, peer, session, &io.activity);
            http::start(client, io).await
        }
        Ok(Purpose::Tunnel(io, tunnel)) => Box::pin(tunnel.run(&worker, io)).await.map(|()| None),
        Ok(Purpose::None) => Ok(None),
        Err(error) => Err(error),
    };
    started.unwrap_or_else(|error| {
        worker.report(binding.socket, Some(peer), &error);
        None
    })
}

async fn open(
    worker: &Worker,
    binding: &Binding,
    tcp: Box<Tcp>,
    peer: &mut SocketAddr,
) -> Result<Purpose, ProxyError> {
    if binding.audience == Audience::Peers {
        return Box::pin(open_for_peer(worker, tcp)).await;
    }
    let (header, tells_backend) = {
        let snapshot = worker.shared.snapshot.load();
        let config = snapshot.sockets.get(&binding.socket);
        let settings = config.and_then(|it| it.settings.as_deref());
        (
            ProxyHeader::expected(worker, config.map(|it| &**it), *peer),
            settings.is_some_and(|it| it.sends_proxy_protocol),
        )
    };
    let dialled = tells_backend
        .then(|| tcp.local_address())
        .transpose()
        .map_err(|error| Reason::AcceptFailed.because(&error))?;
    let mut io: Io = tcp;
    if header != ProxyHeader::None {
        let Some((source, rest)) = read_proxy_header(io).await? else {
            return Ok(Purpose::None);
        };
        *peer = source
            .filter(|_| header == ProxyHeader::Believed)
            .unwrap_or(*peer);
        io = rest;
    }
    if let Some(dialled) = dialled {
        io = rewind(proxy_protocol::text_header(*peer, dialled).into(), io);
    }

    let snapshot = worker.shared.snapshot.load_full();
    let config = snapshot
        .sockets
        .get(&binding.socket)
        .ok_or(Reason::NoListener)?;
    config.traffic.share(worker.index).connections.add(1);
    match config.protocol {
        Protocol::Http => return Ok(Purpose::Http(io, None)),
        Protocol::Tcp | Protocol::Udp => {
            let tunnel = Tunnel::new(worker, &snapshot, config, *peer, None, false)?;
            return Ok(Purpose::Tunnel(io, tunnel));
        }
        Protocol::Https | Protocol::TlsPassthrough | Protocol::TlsTerminate => {}
    }

    let Some(hello) = Hello::read(io).await? else {
        return Ok(Purpose::None);
    };
    let name = &*hello.server_name;
    let listener = config
        .listeners
        .select(name)
        .ok_or_else(|| Reason::NoListener.with(name))?;
    let of_route = snapshot.route_certificates.find(&listener.id.owner, name);
    let asked = snapshot
        .hosts
        .find(&listener.id.owner, name, of_route.is_some());
    let is_passthrough = listener.protocol == Protocol::TlsPassthrough
        || (asked.is_passthrough && snapshot.is_passed_through(config, name));
    if listener.protocol == Protocol::Https && !is_passthrough {
        let (io, session) = hello
            .terminate(&listener.tls, of_route, &asked.handshake)
            .await?;
        return Ok(Purpose::Http(io, Some(Rc::new(session))));
    }
    // Routed first, so that a name with no route costs no handshake.
    let tunnel = Tunnel::new(worker, &snapshot, config, *peer, Some(name), is_passthrough)?;
    let io = if is_passthrough {
        hello.pass_through()
    } else {
        hello
            .terminate(&listener.tls, of_route, &asked.handshake)
            .await?
            .0
    };
    Ok(Purpose::Tunnel(io, tunnel))
}

async fn open_for_peer(worker: &Worker, tcp: Io) -> Result<Purpose, ProxyError> {
    let Ok(io) = await_bytes(tcp).await else {
        return Ok(Purpose::None);
    };
    let membership = worker.shared.snapshot.load().fleet.membership.clone();
    let acceptor = membership.as_ref().and_then(|it| it.acceptor.as_ref());
    let (io, session) = acceptor.ok_or(Reason::NoCertificate)?.accept(io).await?;
    Ok(Purpose::Peer(io, Box::new(session)))
}

/// Returns the client that the header names, if any, and the stream after it. Returns nothing if the
/// peer leaves before its first byte.
async fn read_proxy_header(mut io: Io) -> Result<Option<(Option<SocketAddr>, Io)>, ProxyError> {
    let mut bytes = Vec::with_capacity(256);
    loop {
        match io.read_buf(&mut bytes).await {
            Ok(1..) => {}
            _ if bytes.is_empty() => return Ok(None),
            _ => return Err(Reason::BadProxyHeader.into()),
        }
        if let Some(header) = proxy_protocol::parse(&bytes)? {
            let rest = rewind(bytes.split_off(header.length).into(), io);
            return Ok(Some((header.source, rest)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Tokio adds about 100 bytes to a task, and rounds up to a multiple of 128.
    #[test]
    fn an_idle_connection_fits_a_task_of_256_bytes() {
        fn size_of_result<A, B, C, D, E, F>(_: fn(A, B, C, D, E) -> F) -> usize {
            size_of::<F>()
        }
        let bytes = size_of_result(serve);
        assert!(bytes <= 152, "{bytes}");
    }
}
