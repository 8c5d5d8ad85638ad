//! A client's HTTP connection, from its first byte to its close.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::task::coop;
use tokio::time::{Instant, Sleep, sleep, timeout};

use crate::exchange::{Client, Worker};
use crate::message::ProxyError;
use crate::net::{Binding, Io, Watched};
use crate::tls::{PeerSession, Session};

mod http1;
mod http2;

/// How often a busy connection's limits are looked at.
const LONG_LOOK: Duration = Duration::from_secs(1);
/// How long a connection that we are closing may still deliver what the client had already sent.
const GRACE: Duration = Duration::from_secs(1);
const HTTP2_PREFACE: &[u8] = b"PRI ";

/// Between requests, an HTTP/1 connection gives up hyper's state and buffers and waits here, in a
/// few hundred bytes.
pub async fn serve(
    worker: &Rc<Worker>,
    binding: &Arc<Binding>,
    peer: SocketAddr,
    io: Io,
    tls: Option<Rc<Session>>,
) -> Result<(), ProxyError> {
    let mut io = Watched::new(io);
    let client = Client::new(worker, binding, peer, tls, &io.activity);
    while io.unread().len() < HTTP2_PREFACE.len() && HTTP2_PREFACE.starts_with(io.unread()) {
        if !wait_for_bytes(&client, &mut io).await {
            return Ok(());
        }
    }
    if client
        .tls
        .as_ref()
        .map_or(io.unread().starts_with(HTTP2_PREFACE), |tls| tls.http2)
    {
        return Box::pin(http2::serve(&client, io)).await;
    }
    let born = Instant::now();
    loop {
        let Some(idle) = Box::pin(http1::serve(&client, io, born)).await? else {
            return Ok(());
        };
        io = idle;
        if io.unread().is_empty() && !wait_for_bytes(&client, &mut io).await {
            return Ok(());
        }
    }
}

/// A connection from another cluster's gateway. It is not used before we have spoken, so HTTP/2 starts at
/// once. One of HTTP/1 carries a single upgrade.
pub async fn serve_peer(
    worker: &Rc<Worker>,
    binding: &Arc<Binding>,
    peer: SocketAddr,
    io: Io,
    session: Box<PeerSession>,
) -> Result<(), ProxyError> {
    let mut io = Watched::new(io);
    let is_http2 = session.http2;
    let client = Client::of_peer(worker, binding, peer, session, &io.activity);
    if is_http2 {
        return Box::pin(http2::serve(&client, io)).await;
    }
    if wait_for_bytes(&client, &mut io).await {
        Box::pin(http1::serve(&client, io, Instant::now())).await?;
    }
    Ok(())
}

/// Waits for `timer` in a task that every request wakes. Only the first poll hands it the task's
/// waker, which stays the same.
fn elapsed(mut timer: Pin<&mut Sleep>) -> impl Future<Output = ()> {
    let mut has_waker = false;
    poll_fn(move |cx| {
        if has_waker && !timer.is_elapsed() {
            return Poll::Pending;
        }
        has_waker = true;
        // In a task that has used up its turn, the timer would not take the waker.
        pin!(coop::unconstrained(timer.as_mut())).poll(cx)
    })
}

async fn wait_for_bytes(client: &Client, io: &mut Watched) -> bool {
    let mut limit = pin!(sleep(client.limits().idle_timeout));
    let mut closing = false;
    loop {
        tokio::select! {
            biased;
            more = io.read_ahead() => return more,
            () = &mut limit => break,
            () = client.binding.closing(), if !closing => {
                closing = true;
                limit.as_mut().reset(Instant::now() + GRACE);
            }
        }
    }
    let _ = Box::pin(timeout(GRACE, io.shutdown())).await;
    false
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_timer_wakes_a_task_that_had_used_up_its_turn() {
        let waiting = tokio::spawn(async {
            while coop::has_budget_remaining() {
                coop::consume_budget().now_or_never();
            }
            elapsed(pin!(sleep(Duration::from_millis(5)))).await;
        });
        assert!(timeout(Duration::from_secs(5), waiting).await.is_ok());
    }
}
