//! DNS over UDP: each worker blocks on a socket of its own, and answers all that has arrived in one
//! batch.

mod batch;

use std::io::{self, ErrorKind};
use std::net::{Shutdown, SocketAddr, UdpSocket};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use nix::sys::socket::{setsockopt, sockopt};
use nix::{libc, setsockopt_impl, sockopt_impl};
use socket2::{Domain, SockRef, Socket, Type};
use tokio_util::sync::CancellationToken;

use self::batch::Batch;
use crate::answer::{answer, send_to_tcp};
use crate::metrics::Tally;
use crate::reply::Transport;
use crate::server::Shared;

/// How long a reply waits for room in the socket, and a worker after an error.
const PATIENCE: Duration = Duration::from_millis(200);
/// How long a stopping worker goes on if queries keep coming.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);
/// Room for a burst. The kernel grants what its own limit allows.
const RECEIVE_BUFFER_BYTES: usize = 2 << 20;

sockopt_impl!(
    MtuDiscovery,
    SetOnly,
    libc::IPPROTO_IP,
    libc::IP_MTU_DISCOVER,
    libc::c_int
);

/// Returns a socket for each worker. The kernel spreads queries over them.
pub fn bind(address: SocketAddr, workers: NonZeroUsize) -> io::Result<Vec<UdpSocket>> {
    let reuse_port = workers.get() > 1;
    (0..workers.get())
        .map(|_| bind_one(address, reuse_port))
        .collect()
}

fn bind_one(address: SocketAddr, reuse_port: bool) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    socket.set_reuse_port(reuse_port)?;
    socket.set_write_timeout(Some(PATIENCE))?;
    let _ = socket.set_recv_buffer_size(RECEIVE_BUFFER_BYTES);
    // Fragments are easy to forge (RFC 9715), and a reply that is never split spares the kernel an ID for it.
    let _ = setsockopt(&socket, MtuDiscovery, &libc::IP_PMTUDISC_DO);
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // A wildcard socket must learn which address was asked, since clients ignore a reply from any
    // other.
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => setsockopt(&socket, sockopt::Ipv4PacketInfo, &true)?,
        SocketAddr::V6(_) => setsockopt(&socket, sockopt::Ipv6RecvPacketInfo, &true)?,
    }
    socket.bind(&address.into())?;
    Ok(socket.into())
}

/// Ends a worker's wait for a query. A timeout would do that too, at the cost of a timer for every batch.
pub fn wake(socket: &UdpSocket) {
    // The kernel reports that the socket is not connected, and wakes its reader all the same.
    let _ = SockRef::from(socket).shutdown(Shutdown::Read);
}

/// Answers queries until `stop` and a [`wake`], and then those that are still queued.
pub fn serve(socket: &UdpSocket, shared: &Shared, stop: &CancellationToken) -> io::Result<()> {
    let mut batch = Batch::new();
    while !stop.is_cancelled() {
        serve_batch(socket, shared, &mut batch);
    }
    socket.set_nonblocking(true)?;
    let deadline = Instant::now() + DRAIN_TIMEOUT;
    while serve_batch(socket, shared, &mut batch) && Instant::now() < deadline {}
    Ok(())
}

/// Returns whether anything had arrived.
fn serve_batch(socket: &UdpSocket, shared: &Shared, batch: &mut Batch) -> bool {
    if let Err(error) = batch.receive(socket) {
        if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) {
            tracing::warn!(%error, "cannot receive DNS queries");
            std::thread::sleep(PATIENCE);
        }
        return false;
    }
    let mut tally = Tally::default();
    let table = shared.table();
    for (query, reply) in batch.exchanges() {
        tally.count(answer(&table, query, Transport::Udp, reply));
    }
    drop(table);
    shared.metrics.record(Transport::Udp, tally);
    batch.send(socket, |query, reply| {
        send_to_tcp(query, reply);
        shared.metrics.truncated.inc();
    });
    true
}
