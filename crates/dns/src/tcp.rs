//! DNS over TCP, after RFC 7766: pipelined queries, an idle timeout and a cap on connections.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::Options;
use crate::answer::answer;
use crate::metrics::Tally;
use crate::reply::Transport;
use crate::server::Shared;

/// No query that we can answer comes near this.
const MAX_QUERY_LEN: usize = 4096;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

pub fn bind(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    Ok(socket.into())
}

/// Accepts connections until `stop`, and then gives those that are in the middle of a query a
/// moment to finish.
pub async fn serve(
    listener: TcpListener,
    options: &Options,
    shared: &Arc<Shared>,
    stop: &CancellationToken,
) {
    let mut tasks = JoinSet::new();
    let mut oldest_first = VecDeque::<AbortHandle>::new();
    loop {
        shared.metrics.tcp_connections.set(tasks.len() as i64);
        let accepted = tokio::select! {
            biased;
            () = stop.cancelled() => break,
            Some(_) = tasks.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a DNS connection");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        // Turning newcomers away instead would let a few idle clients shut everyone else out.
        oldest_first.retain(|task| !task.is_finished());
        if oldest_first.len() >= options.max_tcp_connections.get()
            && let Some(oldest) = oldest_first.pop_front()
        {
            oldest.abort();
            shared.metrics.tcp_evictions.inc();
        }
        oldest_first.push_back(tasks.spawn(converse(
            stream,
            options.tcp_idle_timeout,
            shared.clone(),
            stop.clone(),
        )));
    }
    drop(listener);
    let _ = timeout(DRAIN_TIMEOUT, async {
        while tasks.join_next().await.is_some() {}
    })
    .await;
}

/// Answers a connection's queries in order. An error only means that the connection is over.
async fn converse(
    stream: TcpStream,
    idle: Duration,
    shared: Arc<Shared>,
    stop: CancellationToken,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::with_capacity(1024, stream);
    loop {
        // One deadline covers the whole exchange, so that trickling bytes gains a client nothing.
        let deadline = Instant::now() + idle;
        tokio::select! {
            biased;
            filled = timeout_at(deadline, stream.fill_buf()) => { filled??; }
            () = stop.cancelled() => return Ok(()),
        }
        timeout_at(deadline, exchange(&mut stream, &shared)).await??;
    }
}

async fn exchange(stream: &mut BufReader<TcpStream>, shared: &Shared) -> io::Result<()> {
    let length = usize::from(stream.read_u16().await?);
    if length > MAX_QUERY_LEN {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut query = vec![0; length];
    stream.read_exact(&mut query).await?;

    let mut reply = Vec::with_capacity(512);
    let mut tally = Tally::default();
    let sent = answer(&shared.table(), &query, Transport::Tcp, &mut reply);
    tally.count(sent);
    shared.metrics.record(Transport::Tcp, tally);
    if sent.is_none() {
        return Err(io::ErrorKind::InvalidData.into());
    }
    reply.splice(..0, (reply.len() as u16).to_be_bytes());
    stream.write_all(&reply).await
}
