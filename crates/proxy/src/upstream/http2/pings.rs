//! Finding out that the other end of a connection has gone silent.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use h2::{Ping, PingPong};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use crate::net::Corked;

/// Silence is counted in looks and not by the clock, which would blame the other end for a pause of this process.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    look: Duration,
    looks_until_ping: u32,
    looks_for_answer: u32,
}

impl Patience {
    /// gRPC servers by default hang up on clients that ping more often than every five minutes.
    pub const BACKEND: Self = Self {
        look: Duration::from_secs(10),
        looks_until_ping: 33,
        looks_for_answer: 2,
    };
    /// A link between clusters can drop every packet, and its requests must not wait for TCP to notice.
    pub const PEER: Self = Self {
        look: Duration::from_millis(250),
        looks_until_ping: 4,
        looks_for_answer: 12,
    };
}

pub(super) struct Pings {
    channel: PingPong,
    patience: Patience,
    looks: Interval,
    silent_looks: u32,
}

impl Pings {
    pub fn new(channel: PingPong, patience: Patience) -> Self {
        let mut looks = interval_at(Instant::now() + patience.look, patience.look);
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            channel,
            patience,
            looks,
            silent_looks: 0,
        }
    }

    /// Is ready once a ping has brought no answer in time. Any byte counts as one, since the pong can be behind much data.
    pub fn poll_silence(&mut self, cx: &mut Context<'_>, io: &Corked) -> Poll<()> {
        let Patience {
            looks_until_ping,
            looks_for_answer,
            ..
        } = self.patience;
        while self.silent_looks < looks_until_ping + looks_for_answer {
            ready!(self.looks.poll_tick(cx));
            self.silent_looks = if io.take_has_read() {
                0
            } else {
                self.silent_looks + 1
            };
            if self.silent_looks == looks_until_ping {
                // The last pong must be taken first. If that has yet to come, its ping stands for this one.
                let _ = self.channel.poll_pong(cx);
                let _ = self.channel.send_ping(Ping::opaque());
            }
        }
        Poll::Ready(())
    }
}
