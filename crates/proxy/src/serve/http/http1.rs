//! A client's HTTP/1 connection, for as long as it is busy.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use hyper::server::conn::http1::{Builder, Parts};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{GRACE, LONG_LOOK, elapsed};
use crate::exchange::{Client, StalledClient, handle};
use crate::message::{MAX_FIELDS, ProxyError, Reason};
use crate::net::{State, Watchdog, Watched, escape_target, splice};

/// Limits are looked at soon while a connection may be about to go idle. A new one is looked at
/// sooner still, so that a burst of them does not hold buffers all at once.
const FIRST_LOOK: Duration = Duration::from_millis(4);
const SHORT_LOOK: Duration = Duration::from_millis(100);

/// Why hyper has handed the stream back.
enum Stop {
    Ended(hyper::Result<()>),
    Idle,
    /// Idle for too long, after a request whose body was not read to its end.
    Abandoned,
    UnusualHead,
}

/// Returns the stream if it has gone idle, and nothing if it has ended.
pub(super) async fn serve(
    client: &Rc<Client>,
    mut io: Watched,
    born: Instant,
) -> Result<Option<Watched>, ProxyError> {
    let limits = client.limits();
    let mut watchdog = Watchdog::start();
    let mut is_prepared = false;
    loop {
        let stop;
        (stop, io) = run_hyper(client, io, is_prepared, &mut watchdog, born).await?;
        match stop {
            Stop::Ended(ended) => return finish(client, io, ended).await.map(|()| None),
            Stop::Idle => return Ok(Some(io)),
            Stop::Abandoned => return Ok(None),
            Stop::UnusualHead => {
                let preparing = prepare_head(&mut io, limits.max_header_bytes);
                timeout_at(watchdog.head_deadline(limits), preparing)
                    .await
                    .map_err(|_| Reason::ClientTimeout.with("the request head is incomplete"))?;
                is_prepared = true;
            }
        }
    }
}

async fn run_hyper(
    client: &Rc<Client>,
    io: Watched,
    is_prepared: bool,
    watchdog: &mut Watchdog,
    born: Instant,
) -> Result<(Stop, Watched), ProxyError> {
    let limits = client.limits();
    let activity = &client.activity;
    activity.keep_heads(is_prepared);
    let mut builder = Builder::new();
    builder
        .max_header_size(limits.max_header_bytes)
        .allow_multiple_spaces_in_request_line_delimiters(true);
    if is_prepared {
        builder.max_headers(MAX_FIELDS);
    }
    let service = service_fn(|request| handle(client, request));
    let mut connection = builder.serve_connection(TokioIo::new(io), service);
    let soon = || born.elapsed().clamp(FIRST_LOOK, SHORT_LOOK);
    let mut look = pin!(sleep(soon()));
    let mut stalled = None;
    let stop = loop {
        let stopped = poll_fn(|cx| match Pin::new(&mut connection).poll(cx) {
            Poll::Pending if activity.awaits_unusual_head() => Poll::Ready(Stop::UnusualHead),
            polled => polled.map(Stop::Ended),
        });
        tokio::select! {
            biased;
            stop = stopped => break stop,
            () = elapsed(look.as_mut()) => {}
        }
        let pause = match watchdog.look(activity, limits, client.worker.pressure()) {
            State::Busy => watchdog.quiet().clamp(soon(), LONG_LOOK),
            State::Idle(_) if activity.unfinished_bodies.get() == 0 => break Stop::Idle,
            // Only hyper knows where such a body ends and the next request starts.
            State::Idle(idle) if idle < limits.idle_timeout && !client.binding.is_closing() => {
                LONG_LOOK
            }
            State::Idle(_) => break Stop::Abandoned,
            State::TimedOut(why) => return Err(Reason::ClientTimeout.with(why)),
            State::Evicted => return Err(Reason::MemoryLimit.into()),
        };
        if activity.is_write_blocked() && watchdog.quiet() >= FIRST_LOOK {
            stalled.get_or_insert_with(|| StalledClient::new(&client.worker));
        } else {
            stalled = None;
        }
        look.as_mut().reset(Instant::now() + pause);
    };
    let Parts { io, read_buf, .. } = connection.into_parts();
    let mut io = io.into_inner();
    io.put_back(&read_buf);
    activity.stop_keeping_heads();
    Ok((stop, io))
}

/// Reads the next request line, and puts it back as hyper accepts it. One that is cut off or too
/// long is left for hyper to refuse.
async fn prepare_head(io: &mut Watched, max_bytes: usize) {
    let mut received = Vec::with_capacity(4096);
    let mut has_begun = false;
    while received.len() <= max_bytes {
        let start = received.len();
        let Ok(1..) = io.read_buf(&mut received).await else {
            break;
        };
        let mut fresh = &received[start..];
        if !has_begun {
            fresh = fresh.trim_ascii_start();
            has_begun = !fresh.is_empty();
        }
        if fresh.contains(&b'\n') {
            break;
        }
    }
    io.put_back(&escape_target(&received));
}

/// Hands an upgraded connection to its backend, and closes any other.
async fn finish(
    client: &Client,
    mut io: Watched,
    ended: hyper::Result<()>,
) -> Result<(), ProxyError> {
    if let (Ok(()), Some((backend, _in_flight))) = (&ended, client.upgrade.take()) {
        let _work = client.worker.workload.begin();
        Box::pin(splice(io, backend, client.limits())).await?;
        return Ok(());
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
    Ok(())
}
