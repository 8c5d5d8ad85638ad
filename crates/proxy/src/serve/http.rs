//! A client's HTTP connection, from its first byte to its close.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep, timeout};

use crate::exchange::{Client, Worker, handle};
use crate::message::{CONNECTION_WINDOW, ProxyError, Reason, STREAM_WINDOW};
use crate::net::{Binding, Corked, Io, LocalExecutor, State, Watchdog, Watched, splice};
use crate::tls::Session;

/// How often a connection's limits are looked at: soon while it may be about to go idle, else
/// seldom. A new connection is looked at sooner still, so that a burst of them does not hold
/// buffers all at once.
const FIRST_LOOK: Duration = Duration::from_millis(4);
const SHORT_LOOK: Duration = Duration::from_millis(100);
const LONG_LOOK: Duration = Duration::from_secs(1);
/// How long a connection that we are closing may still deliver what the client had already sent.
const GRACE: Duration = Duration::from_secs(1);
/// An HTTP/2 stream reads on from its backend only while less than this waits to be sent.
const STREAM_SEND_BYTES: usize = 32 * 1024;
const HTTP2_PREFACE: &[u8] = b"PRI ";

/// Between requests, an HTTP/1 connection gives up hyper's state and buffers and waits here, in a
/// few hundred bytes.
pub async fn serve(
    worker: &Rc<Worker>,
    binding: &Arc<Binding>,
    peer: SocketAddr,
    io: Io,
    tls: Option<Box<Session>>,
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
) -> Result<Option<Watched>, ProxyError> {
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
                State::Idle(_) if client.activity.unfinished_bodies.get() == 0 => break None,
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
        Box::pin(splice(io, backend, limits)).await?;
        return Ok(None);
    }
    let unparsed = ended.err().filter(hyper::Error::is_parse).map(|error| {
        if error.is_parse_too_large() {
            Reason::HeadTooLarge
        } else {
            Reason::BadRequest
        }
        .because(&error)
    });
    if let Some(error) = &unparsed {
        client
            .worker
            .report(client.binding.socket, Some(client.peer), error);
    }
    if unparsed.is_some() || client.activity.unfinished_bodies.get() > 0 {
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

async fn serve_http2(client: &Rc<Client>, io: Watched) -> Result<(), ProxyError> {
    let limits = client.worker.limits();
    let io = Corked::new(io);
    let mut connection = http2::Builder::new(LocalExecutor)
        .max_concurrent_streams(limits.max_streams)
        .max_pending_accept_reset_streams(limits.max_resets)
        .max_header_list_size(limits.max_header_bytes.try_into().unwrap_or(u32::MAX))
        .max_send_buf_size(STREAM_SEND_BYTES)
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
