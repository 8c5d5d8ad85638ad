//! A client's HTTP/2 connection.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::time::{Instant, sleep};

use super::{LONG_LOOK, elapsed};
use crate::exchange::{Client, Worker, handle};
use crate::message::{ProxyError, Reason, STREAM_WINDOW, connection_window};
use crate::net::{Corked, LocalExecutor, Pressure, State, Watchdog, Watched};

/// A stream reads on from its backend only while less than this waits to be sent.
const STREAM_SEND_BYTES: usize = 32 * 1024;
/// With this many streams yet to run, a worker's connections wait for them. Otherwise each would
/// first make requests of all that it has received, before any could be refused.
const MAX_NEW_STREAMS: u32 = 512;
/// While memory is full, a connection with this many backed-up streams is closed at once.
const MANY_STREAMS: u32 = 16;
/// A peer pings every second. After this much silence we ping it, and after as much again it is gone.
const PEER_SILENCE: Duration = Duration::from_secs(5);

pub(super) async fn serve(client: &Rc<Client>, io: Watched) -> Result<(), ProxyError> {
    let worker = &client.worker;
    let limits = client.limits();
    let io = Corked::new(io);
    let peer = client.peer_session.as_deref();
    let mut builder = Builder::new(LocalExecutor);
    if peer.is_some() {
        builder
            .timer(TokioTimer::new())
            .keep_alive_interval(PEER_SILENCE)
            .keep_alive_timeout(PEER_SILENCE);
    }
    let mut connection = builder
        .max_concurrent_streams(limits.max_streams)
        .max_pending_accept_reset_streams(limits.max_resets)
        .max_header_list_size(limits.max_header_bytes.try_into().unwrap_or(u32::MAX))
        .max_send_buf_size(STREAM_SEND_BYTES)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(connection_window(limits.max_streams))
        .serve_connection(
            TokioIo::new(io.clone()),
            service_fn(|request| {
                count_new_stream(worker);
                // Boxed, as hyper moves it several times on its way into a task.
                Box::pin(handle(client, request))
            }),
        );
    let mut watchdog = Watchdog::start();
    let mut look = pin!(sleep(LONG_LOOK));
    let mut closing = pin!(client.binding.closing());
    let mut leaving = false;
    loop {
        let ended = poll_fn(|cx| {
            if worker.pressure() == Pressure::Full && client.activity.backed_up() >= MANY_STREAMS {
                return Poll::Ready(Err(Reason::MemoryLimit.into()));
            }
            if worker.new_streams.get() >= MAX_NEW_STREAMS {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }

            let ended = Pin::new(&mut connection).poll(cx).is_ready();
            if matches!(io.poll_send(cx), Poll::Ready(Err(_))) || ended {
                Poll::Ready(Ok(()))
            } else {
                Poll::Pending
            }
        });
        let leave = tokio::select! {
            biased;
            ended = ended => return ended,
            () = &mut closing, if !leaving => true,
            () = elapsed(look.as_mut()) => {
                look.as_mut().reset(Instant::now() + LONG_LOOK);
                match watchdog.look(&client.activity, limits, worker.pressure()) {
                    State::Busy => false,
                    // The client has been told to leave, and has had time to take what was left to
                    // send.
                    State::Idle(idle) if leaving && idle > limits.idle_timeout + limits.header_timeout => return Ok(()),
                    State::Idle(idle) => idle > limits.idle_timeout,
                    State::TimedOut(why) => return Err(Reason::ClientTimeout.with(why)),
                    State::Evicted => return Err(Reason::MemoryLimit.into()),
                }
            }
        };
        if (leave || peer.is_some_and(|it| it.is_refused())) && !leaving {
            Pin::new(&mut connection).graceful_shutdown();
            leaving = true;
        }
    }
}

fn count_new_stream(worker: &Rc<Worker>) {
    worker.new_streams.update(|count| count + 1);
    if worker.new_streams.get() == MAX_NEW_STREAMS {
        let worker = worker.clone();
        // Tasks run in the order of their start, so this one follows those streams.
        tokio::task::spawn_local(async move { worker.new_streams.set(0) });
    }
}
