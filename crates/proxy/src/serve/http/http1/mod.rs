//! A client's HTTP/1 connection. Between requests it holds no buffer and no timer.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::{LONG_LOOK, boxed};
use crate::exchange::{Client, StalledClient};
use crate::message::http1::{Inbound, skip_empty_lines};
use crate::message::{ProxyError, Reason};
use crate::net::{Alarm, Alarms, State, Watchdog, Watched, relay};
use crate::upstream::Caller;

mod sender;
mod turn;

pub(super) use turn::Next;
use turn::Turn;

/// How long a connection that we are closing may still deliver what the client had already sent.
const GRACE: Duration = Duration::from_secs(1);

pub struct Connection {
    pub client: Rc<Client>,
    inbound: Rc<RefCell<Inbound>>,
    alarm: Alarm,
}

/// How a wait for the client has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    Arrived,
    Left,
    TimedOut,
}

impl Connection {
    pub async fn new(client: Rc<Client>, io: Watched) -> Self {
        Self {
            alarm: client.worker.caller.alarms.add().await,
            inbound: Rc::new(RefCell::new(Inbound::new(io))),
            client,
        }
    }

    /// Serves requests until the connection is to end. Each is boxed, so that an idle connection does
    /// not hold its state.
    pub async fn serve(&self) -> Next {
        let has_begun = |inbound: &mut Inbound| {
            skip_empty_lines(&mut inbound.unread);
            !inbound.unread.is_empty()
        };
        loop {
            match self.wait_until(has_begun).await {
                Wait::Arrived => {}
                Wait::Left => return Next::Drop,
                Wait::TimedOut => return Next::Close,
            }
            match boxed(|| self.serve_one()).await {
                Next::Request => {}
                last => return last,
            }
        }
    }

    /// Reads until `has_arrived`, for as long as a connection may be idle.
    pub fn wait_until(
        &self,
        has_arrived: impl Fn(&mut Inbound) -> bool,
    ) -> impl Future<Output = Wait> {
        self.alarm.set(self.client.limits().idle_timeout);
        let mut is_closing = false;
        poll_fn(move |cx| {
            let inbound = &mut *self.inbound.borrow_mut();
            loop {
                if has_arrived(inbound) {
                    return Poll::Ready(Wait::Arrived);
                }
                match inbound.poll_more(cx) {
                    Poll::Ready(true) => {}
                    Poll::Ready(false) => return Poll::Ready(Wait::Left),
                    Poll::Pending => break,
                }
            }
            inbound.release_buffer();
            if !is_closing && self.client.binding.is_closing() {
                is_closing = true;
                self.alarm.set(GRACE);
            }
            if self.alarm.is_due() {
                return Poll::Ready(Wait::TimedOut);
            }
            Poll::Pending
        })
    }

    /// Serves one request, for as long as its client is there and within its limits.
    async fn serve_one(&self) -> Next {
        let turn = Turn::new(&self.client, &self.inbound);
        let mut serving = pin!(turn.serve());
        let mut watch = Watch::default();
        self.alarm.set(Duration::ZERO);
        poll_fn(|cx| {
            if let Poll::Ready(next) = serving.as_mut().poll(cx) {
                return Poll::Ready(next);
            }
            if turn.has_client_left(cx) {
                return Poll::Ready(Next::Drop);
            }
            if self.alarm.is_due() {
                match watch.look(&self.client) {
                    Ok(pause) => self.alarm.set(pause),
                    Err(error) => {
                        self.client.report(&error);
                        return Poll::Ready(Next::Drop);
                    }
                }
            }
            Poll::Pending
        })
        .await
    }

    pub fn starts_with(&self, bytes: &[u8]) -> bool {
        self.inbound.borrow().unread.starts_with(bytes)
    }

    /// The stream, for another protocol.
    pub fn into_stream(self) -> (Rc<Client>, Watched) {
        let inbound = Rc::into_inner(self.inbound).expect("a body holds it only weakly");
        (self.client, inbound.into_inner().into_stream())
    }

    /// Hands an upgraded connection to its backend, and closes any other.
    pub async fn finish(self, last: Next) {
        let (client, mut io) = self.into_stream();
        match last {
            Next::Upgrade => {
                let Some(upgrade) = client.upgrade.take() else {
                    return;
                };
                let (backend, _in_flight) = *upgrade;
                let worker = &client.worker;
                let _work = worker.workload.begin();
                let Caller { alarms, pipes, .. } = &*worker.caller;
                if let Err(stalled) = relay(io, backend, client.limits(), alarms, pipes).await {
                    client.report(&stalled.into());
                }
            }
            Next::Linger => {
                let linger = async {
                    io.shutdown().await?;
                    tokio::io::copy(&mut io, &mut tokio::io::sink()).await
                };
                let _ = timeout(GRACE, linger).await;
            }
            Next::Close => _ = timeout(GRACE, io.shutdown()).await,
            Next::Drop | Next::Request => {}
        }
    }
}

/// Looks after a request that has outlasted a tick, which few do.
#[derive(Default)]
struct Watch<'c> {
    watchdog: Option<Watchdog>,
    stalled: Option<StalledClient<'c>>,
}

impl<'c> Watch<'c> {
    /// Fails if the connection has passed a limit, and else returns when to look again.
    #[cold]
    fn look(&mut self, client: &'c Client) -> Result<Duration, ProxyError> {
        let activity = &client.activity;
        let watchdog = self.watchdog.get_or_insert_with(Watchdog::start);
        match watchdog.look(activity, client.limits(), client.worker.pressure()) {
            State::Busy | State::Idle(_) => {}
            State::TimedOut(why) => return Err(Reason::ClientTimeout.with(why)),
            State::Evicted => return Err(Reason::MemoryLimit.into()),
        }
        if activity.is_write_blocked() {
            self.stalled
                .get_or_insert_with(|| StalledClient::new(&client.worker));
        } else {
            self.stalled = None;
        }
        Ok(watchdog.quiet().min(LONG_LOOK).saturating_sub(Alarms::TICK))
    }
}
