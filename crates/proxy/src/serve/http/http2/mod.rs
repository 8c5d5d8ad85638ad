//! A client's HTTP/2 connection.

use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::server::{Builder, Handshake};
use h2::{Ping, PingPong};
use tokio::task::spawn_local;

use super::{LONG_LOOK, boxed};
use crate::exchange::{Client, Worker};
use crate::message::http2::{STREAM_SEND_BYTES, STREAM_WINDOW, connection_window};
use crate::message::{ProxyError, Reason};
use crate::net::{Alarms, Corked, Pressure, State, Watchdog, Watched};
use crate::options::Limits;

mod stream;

/// With this many streams yet to run, a worker's connections wait for them. Otherwise each would
/// first make requests of all that it has received, before any could be refused.
const MAX_NEW_STREAMS: u32 = 512;
/// While memory is full, a connection with this many backed-up streams is closed at once.
const MANY_STREAMS: u32 = 16;
/// A peer is pinged at one look in this many, and is gone if it has not answered by the next ping.
const LOOKS_PER_PING: u32 = 5;

enum Protocol {
    Starting(Handshake<Corked, Bytes>),
    Serving(h2::server::Connection<Corked, Bytes>),
}

struct Connection {
    client: Rc<Client>,
    protocol: Protocol,
    /// Set for a peer.
    pings: Option<Pings>,
    watchdog: Watchdog,
    wants_to_leave: bool,
    has_told_to_leave: bool,
}

struct Pings {
    channel: PingPong,
    looks: u32,
    is_unanswered: bool,
}

pub(super) async fn serve(client: Rc<Client>, io: Watched) -> Result<(), ProxyError> {
    let io = Corked::new(io);
    let alarm = client.worker.caller.alarms.add().await;
    alarm.set(LONG_LOOK);
    let mut connection = Connection {
        protocol: Protocol::Starting(builder(client.limits()).handshake(io.clone())),
        client,
        pings: None,
        watchdog: Watchdog::start(),
        wants_to_leave: false,
        has_told_to_leave: false,
    };
    poll_fn(|cx| {
        if alarm.is_due() {
            alarm.set(LONG_LOOK - Alarms::TICK);
            if !connection.look(cx)? {
                return Poll::Ready(Ok(()));
            }
        }
        let client = &connection.client;
        let worker = &client.worker;
        if worker.pressure() == Pressure::Full && client.activity.backed_up() >= MANY_STREAMS {
            return Poll::Ready(Err(Reason::MemoryLimit.into()));
        }
        if worker.new_streams.get() >= MAX_NEW_STREAMS {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }

        let has_ended = connection.poll_streams(cx).is_ready();
        if matches!(io.poll_send(cx), Poll::Ready(Err(_))) || has_ended {
            Poll::Ready(Ok(()))
        } else {
            Poll::Pending
        }
    })
    .await
}

fn builder(limits: &Limits) -> Builder {
    let mut builder = Builder::new();
    builder
        .max_concurrent_streams(limits.max_streams)
        .max_pending_accept_reset_streams(limits.max_resets)
        .max_header_list_size(limits.max_header_bytes.try_into().unwrap_or(u32::MAX))
        .max_send_buffer_size(STREAM_SEND_BYTES)
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(connection_window(limits.max_streams));
    builder
}

impl Connection {
    /// Starts a task for each new stream. Is ready once the connection has ended, in whichever way.
    fn poll_streams(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let client = &self.client;
        let connection = loop {
            match &mut self.protocol {
                Protocol::Serving(connection) => break connection,
                Protocol::Starting(handshake) => {
                    let Ok(mut connection) = ready!(Pin::new(handshake).poll(cx)) else {
                        return Poll::Ready(());
                    };
                    if client.peer_session.is_some() {
                        self.pings = connection.ping_pong().map(Pings::new);
                    }
                    self.protocol = Protocol::Serving(connection);
                }
            }
        };
        if !self.has_told_to_leave && (self.wants_to_leave || client.binding.is_closing()) {
            connection.graceful_shutdown();
            self.has_told_to_leave = true;
        }
        while let Some(Ok((request, respond))) = ready!(connection.poll_accept(cx)) {
            count_new_stream(&client.worker);
            // Boxed, as it is moved several times on its way into a task.
            spawn_local(boxed(|| stream::serve(client.clone(), request, respond)));
        }
        Poll::Ready(())
    }

    /// Fails if the connection has passed a limit, and else returns whether it may go on.
    fn look(&mut self, cx: &mut Context<'_>) -> Result<bool, ProxyError> {
        let client = &self.client;
        let limits = client.limits();
        let pressure = client.worker.pressure();
        match self.watchdog.look(&client.activity, limits, pressure) {
            State::Busy => {}
            // The client has been told to leave, and has had time to take what was left to send.
            State::Idle(idle)
                if self.wants_to_leave && idle > limits.idle_timeout + limits.header_timeout =>
            {
                return Ok(false);
            }
            State::Idle(idle) => self.wants_to_leave |= idle > limits.idle_timeout,
            State::TimedOut(why) => return Err(Reason::ClientTimeout.with(why)),
            State::Evicted => return Err(Reason::MemoryLimit.into()),
        }
        self.wants_to_leave |= (client.peer_session.as_ref()).is_some_and(|it| it.is_refused());
        Ok(self.pings.as_mut().is_none_or(|pings| pings.look(cx)))
    }
}

impl Pings {
    fn new(channel: PingPong) -> Self {
        Self {
            channel,
            looks: 0,
            is_unanswered: false,
        }
    }

    /// Returns whether the peer is still there.
    fn look(&mut self, cx: &mut Context<'_>) -> bool {
        self.looks += 1;
        if self.looks < LOOKS_PER_PING {
            return true;
        }
        self.looks = 0;
        if self.is_unanswered && self.channel.poll_pong(cx).is_pending() {
            return false;
        }
        self.is_unanswered = self.channel.send_ping(Ping::opaque()).is_ok();
        true
    }
}

fn count_new_stream(worker: &Rc<Worker>) {
    worker.new_streams.update(|count| count + 1);
    if worker.new_streams.get() == MAX_NEW_STREAMS {
        let worker = worker.clone();
        // Tasks run in the order of their start, so this one follows those streams.
        spawn_local(async move { worker.new_streams.set(0) });
    }
}
