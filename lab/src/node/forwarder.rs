//! Relays one port of a Service to its endpoints, in place of kube-proxy, which needs programs that
//! only root can install. As with kube-proxy, a TCP connection outlives any change of endpoints and
//! a UDP flow does not.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::RETRY;

const UDP_IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_DATAGRAM: usize = 65536;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Protocol {
    Tcp,
    Udp,
}

/// A forwarded port. Dropping it closes the port.
pub struct Forwarder {
    backends: watch::Sender<Vec<SocketAddr>>,
    task: JoinHandle<()>,
}

impl Forwarder {
    pub fn start(runtime: &Handle, protocol: Protocol, address: SocketAddr) -> Self {
        let (sender, receiver) = watch::channel(Vec::new());
        let mut backends = Backends { receiver, turn: 0 };
        let task = runtime.spawn(async move {
            let _ = backends.receiver.changed().await;
            // Binding fails while an earlier forwarder of this port is still closing.
            loop {
                let _ = match protocol {
                    Protocol::Tcp => forward_tcp(address, &mut backends).await,
                    Protocol::Udp => forward_udp(address, &mut backends).await,
                };
                sleep(RETRY).await;
            }
        });
        Self {
            backends: sender,
            task,
        }
    }

    /// Sets where new connections go. The list must not be empty.
    pub fn set_backends(&self, mut backends: Vec<SocketAddr>) {
        backends.sort();
        self.backends.send_replace(backends);
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Backends {
    receiver: watch::Receiver<Vec<SocketAddr>>,
    turn: usize,
}

impl Backends {
    fn next(&mut self) -> SocketAddr {
        self.turn += 1;
        let backends = self.receiver.borrow();
        backends[self.turn % backends.len()]
    }
}

async fn forward_tcp(address: SocketAddr, backends: &mut Backends) -> io::Result<()> {
    let listener = TcpListener::bind(address).await?;
    loop {
        let (mut client, _) = listener.accept().await?;
        let backend = backends.next();
        tokio::spawn(async move {
            if relay(&mut client, backend).await.is_err() {
                let _ = client.set_zero_linger();
            }
        });
    }
}

/// Copies both ways, passing on a half-close. After a failure, closing either socket resets it.
async fn relay(client: &mut TcpStream, backend: SocketAddr) -> io::Result<()> {
    let mut server = TcpStream::connect(backend).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let result = tokio::io::copy_bidirectional(client, &mut server).await;
    result
        .map(drop)
        .inspect_err(|_| drop(server.set_zero_linger()))
}

/// The datagrams between one client and its backend.
struct Flow {
    backend: SocketAddr,
    socket: Arc<UdpSocket>,
    replies: JoinHandle<()>,
}

impl Drop for Flow {
    fn drop(&mut self) {
        self.replies.abort();
    }
}

async fn forward_udp(address: SocketAddr, backends: &mut Backends) -> io::Result<()> {
    let front = Arc::new(UdpSocket::bind(address).await?);
    let mut flows: HashMap<SocketAddr, Flow> = HashMap::new();
    let mut buffer = vec![0; MAX_DATAGRAM];
    loop {
        let (length, client) = front.recv_from(&mut buffer).await?;
        flows.retain(|_, flow| {
            !flow.replies.is_finished() && backends.receiver.borrow().contains(&flow.backend)
        });
        if let std::collections::hash_map::Entry::Vacant(entry) = flows.entry(client) {
            let backend = backends.next();
            let socket = Arc::new(UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?);
            socket.connect(backend).await?;
            let replies = tokio::spawn(return_replies(socket.clone(), front.clone(), client));
            entry.insert(Flow {
                backend,
                socket,
                replies,
            });
        }
        let _ = flows[&client].socket.send(&buffer[..length]).await;
    }
}

async fn return_replies(socket: Arc<UdpSocket>, front: Arc<UdpSocket>, client: SocketAddr) {
    let mut buffer = vec![0; MAX_DATAGRAM];
    while let Ok(Ok(length)) = timeout(UDP_IDLE_TIMEOUT, socket.recv(&mut buffer)).await {
        let _ = front.send_to(&buffer[..length], client).await;
    }
}
