//! A client's HTTP connection, from its first byte to its close.

use std::cell::Cell;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use http::HeaderValue;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep, timeout};

use super::handler::handle;
use super::{CONNECTION_WINDOW, STREAM_WINDOW, headers};
use crate::net::{Activity, Binding, Corked, Io, State, Watchdog, Watched, splice};
use crate::reason::{Failure, Reason};
use crate::tls::Session;
use crate::upstream::InFlight;
use crate::worker::{LocalExecutor, Worker};

/// How often a connection's limits are looked at: soon while it may be about to go idle, else
/// seldom. A new connection is looked at sooner still, so that a burst of them does not hold
/// buffers all at once.
const FIRST_LOOK: Duration = Duration::from_millis(4);
const SHORT_LOOK: Duration = Duration::from_millis(100);
const LONG_LOOK: Duration = Duration::from_secs(1);
/// How long a connection that we are closing may still deliver what the client had already sent.
const GRACE: Duration = Duration::from_secs(1);
const HTTP2_PREFACE: &[u8] = b"PRI ";

/// What the requests of one connection have in common.
pub(super) struct Client {
    pub worker: Rc<Worker>,
    pub binding: Arc<Binding>,
    pub peer: SocketAddr,
    pub peer_header: HeaderValue,
    pub trusted: bool,
    pub tls: Option<Box<Session>>,
    pub activity: Rc<Activity>,
    /// Request bodies that have not been read to their end.
    pub unfinished_bodies: Cell<u32>,
    /// The backend's side of an upgrade that it has agreed to.
    pub upgrade: Cell<Option<(Io, InFlight)>>,
}

/// Between requests, an HTTP/1 connection gives up hyper's state and buffers and waits here, in a
/// few hundred bytes.
pub async fn serve(
    worker: &Rc<Worker>,
    binding: &Arc<Binding>,
    peer: SocketAddr,
    io: Io,
    tls: Option<Box<Session>>,
) -> Result<(), Failure> {
    let mut io = Watched::new(io);
    let client = Rc::new(Client {
        worker: worker.clone(),
        binding: binding.clone(),
        peer,
        peer_header: headers::address(peer.ip()),
        trusted: worker.shared.options.trusts(peer.ip()),
        tls,
        activity: io.activity.clone(),
        unfinished_bodies: Cell::new(0),
        upgrade: Cell::new(None),
    });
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
        return Box::pin(serve_http2(&client, io)).await;
    }
    let born = Instant::now();
    loop {
        let Some(idle) = Box::pin(serve_http1(&client, io, born)).await? else {
            return Ok(());
        };
        io = idle;
        if io.unread().is_empty() && !wait_for_bytes(&client, &mut io).await {
            return Ok(());
        }
    }
}

async fn wait_for_bytes(client: &Client, io: &mut Watched) -> bool {
    let mut limit = pin!(sleep(client.worker.limits().idle_timeout));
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

/// Returns the stream if it has gone idle, and nothing if it has ended.
async fn serve_http1(
    client: &Rc<Client>,
    io: Watched,
    born: Instant,
) -> Result<Option<Watched>, Failure> {
    let limits = client.worker.limits();
    client.activity.keep_heads(true);
    let service = service_fn(|request| handle(client, request));
    let mut connection = http1::Builder::new()
        .max_header_size(limits.max_header_bytes)
        .serve_connection(TokioIo::new(io), service);
    let soon = || born.elapsed().clamp(FIRST_LOOK, SHORT_LOOK);
    let mut watchdog = Watchdog::start();
    let mut look = pin!(sleep(soon()));
    let ended = loop {
        tokio::select! {
            biased;
            ended = &mut connection => break Some(ended),
            () = &mut look => match watchdog.look(&client.activity, limits) {
                State::Busy => look.as_mut().reset(Instant::now() + watchdog.quiet().clamp(soon(), LONG_LOOK)),
                State::Idle(_) if client.unfinished_bodies.get() == 0 => break None,
                // Only hyper knows where such a body ends and the next request starts.
                State::Idle(idle) if idle < limits.idle_timeout && !client.binding.is_closing() => {
                    look.as_mut().reset(Instant::now() + LONG_LOOK);
                }
                State::Idle(_) => return Ok(None),
                State::TimedOut(why) => return Err(Reason::ClientTimeout.with(why)),
            },
        }
    };
    let http1::Parts { io, read_buf, .. } = connection.into_parts();
    let mut io = io.into_inner();
    io.put_back(&read_buf);
    drop(read_buf);
    client.activity.keep_heads(false);

    let Some(ended) = ended else {
        return Ok(Some(io));
    };
    if let (Ok(()), Some((backend, _in_flight))) = (&ended, client.upgrade.take()) {
        return Box::pin(splice(io, backend, limits)).await.map(|_| None);
    }
    let refusal = ended.err().filter(hyper::Error::is_parse).map(|error| {
        if error.is_parse_too_large() {
            Reason::HeadTooLarge
        } else {
            Reason::BadRequest
        }
        .because(&error)
    });
    if let Some(failure) = &refusal {
        client
            .worker
            .report(client.binding.socket, Some(client.peer), failure);
    }
    if refusal.is_some() || client.unfinished_bodies.get() > 0 {
        // Closing with input unread sends a reset, which can destroy the response on its way.
        let linger = async {
            io.shutdown()
                .await
                .and(tokio::io::copy(&mut io, &mut tokio::io::sink()).await)
        };
        let _ = timeout(GRACE, linger).await;
    }
    Ok(None)
}

async fn serve_http2(client: &Rc<Client>, io: Watched) -> Result<(), Failure> {
    let limits = client.worker.limits();
    let io = Corked::new(io);
    let mut connection = http2::Builder::new(LocalExecutor)
        .max_concurrent_streams(limits.max_streams)
        .max_pending_accept_reset_streams(limits.max_resets)
        .max_header_list_size(limits.max_header_bytes.try_into().unwrap_or(u32::MAX))
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .serve_connection(
            TokioIo::new(io.clone()),
            service_fn(|request| handle(client, request)),
        );
    let mut watchdog = Watchdog::start();
    let mut look = pin!(sleep(LONG_LOOK));
    let mut closing = pin!(client.binding.closing());
    let mut leaving = false;
    loop {
        let ended = poll_fn(|cx| {
            let ended = Pin::new(&mut connection).poll(cx).is_ready();
            if matches!(io.poll_send(cx), Poll::Ready(Err(_))) || ended {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        });
        let leave = tokio::select! {
            biased;
            () = ended => return Ok(()),
            () = &mut closing, if !leaving => true,
            () = &mut look => {
                look.as_mut().reset(Instant::now() + LONG_LOOK);
                match watchdog.look(&client.activity, limits) {
                    State::Busy => false,
                    // The client has been told to leave, and has had time to take what was left to
                    // send.
                    State::Idle(idle) if leaving && idle > limits.idle_timeout + limits.header_timeout => return Ok(()),
                    State::Idle(idle) => idle > limits.idle_timeout,
                    State::TimedOut(why) => return Err(Reason::ClientTimeout.with(why)),
                }
            }
        };
        if leave && !leaving {
            Pin::new(&mut connection).graceful_shutdown();
            leaving = true;
        }
    }
}
