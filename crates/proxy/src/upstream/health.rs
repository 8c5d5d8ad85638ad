//! Kong's health counters, which active and passive checks share.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tombolo_model::balancing::{ActiveCheck, CheckKind, Healthy, PassiveCheck, Unhealthy};

use super::clock::{micros, now};
use crate::message::Reason;

/// What a probe or a try found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Status(u16),
    Success,
    HttpFailure,
    TcpFailure,
    Timeout,
}

impl Outcome {
    /// What a failed connection says of the endpoint. Our own lack of file descriptors says
    /// nothing.
    pub(super) fn of_connect(reason: Reason) -> Option<Self> {
        match reason {
            Reason::NoSocket => None,
            Reason::ConnectTimeout => Some(Self::Timeout),
            _ => Some(Self::TcpFailure),
        }
    }
}

#[derive(Default)]
pub(super) struct Health {
    /// 0 while healthy, else when the endpoint returns by itself, if ever.
    down_until: AtomicU64,

    counters: Mutex<Counters>,
}

#[derive(Default)]
struct Counters {
    successes: u8,
    http_failures: u8,
    tcp_failures: u8,
    timeouts: u8,
}

/// The limits of one kind of check.
pub(super) struct Rules<'a> {
    healthy: &'a Healthy,
    unhealthy: &'a Unhealthy,
    passive: bool,
    /// Statuses mean nothing: any answer is a success.
    connect_only: bool,
    /// How long an endpoint that these rules eject stays out. Unset means until successes bring it
    /// back.
    cool_down: Option<Duration>,
}

impl<'a> Rules<'a> {
    pub fn active(check: &'a ActiveCheck) -> Self {
        Self {
            healthy: &check.healthy,
            unhealthy: &check.unhealthy,
            passive: false,
            connect_only: false,
            cool_down: None,
        }
    }

    pub fn passive(check: &'a PassiveCheck, cool_down: Option<Duration>) -> Self {
        let connect_only = check.kind == Some(CheckKind::Tcp);
        Self {
            healthy: &check.healthy,
            unhealthy: &check.unhealthy,
            passive: true,
            connect_only,
            cool_down,
        }
    }

    /// A status in neither list stays as it is, and counts for nothing.
    fn classify(&self, outcome: Outcome) -> Outcome {
        let Outcome::Status(status) = outcome else {
            return outcome;
        };
        let listed = |list: &Option<Vec<u16>>, default| {
            list.as_ref().map_or(default, |list| list.contains(&status))
        };
        let (good, bad) = if self.passive {
            (
                matches!(status, 200..=208 | 226 | 300..=308),
                matches!(status, 429 | 500 | 503),
            )
        } else {
            (
                matches!(status, 200 | 302),
                matches!(status, 404 | 429 | 500..=505),
            )
        };
        if self.connect_only {
            Outcome::Success
        } else if self.passive && status == 504 {
            Outcome::Timeout
        } else if listed(&self.healthy.http_statuses, good) {
            Outcome::Success
        } else if listed(&self.unhealthy.http_statuses, bad) {
            Outcome::HttpFailure
        } else {
            outcome
        }
    }
}

impl Health {
    pub fn is_healthy(&self) -> bool {
        has_passed(&self.down_until)
    }

    /// Brings an unhealthy endpoint back after `time` at the latest.
    pub fn restore_within(&self, time: Duration) {
        self.down_until.fetch_min(after(time), Relaxed);
    }

    /// Counts an outcome. If that changes the endpoint's health, returns whether it is healthy now.
    pub fn report(&self, outcome: Outcome, rules: &Rules) -> Option<bool> {
        let outcome = rules.classify(outcome);
        let mut counters = self.counters.lock().unwrap_or_else(PoisonError::into_inner);
        let (limit, counter) = match outcome {
            Outcome::Status(_) => return None,
            Outcome::Success => (rules.healthy.successes, &mut counters.successes),
            Outcome::HttpFailure => (rules.unhealthy.http_failures, &mut counters.http_failures),
            Outcome::TcpFailure => (rules.unhealthy.tcp_failures, &mut counters.tcp_failures),
            Outcome::Timeout => (rules.unhealthy.timeouts, &mut counters.timeouts),
        };
        let limit = limit.filter(|&limit| limit > 0)?;
        let success = outcome == Outcome::Success;
        // Only what speaks against the present state is counted.
        let disagrees = success != self.is_healthy();
        *counter = counter.saturating_add(disagrees.into());
        if disagrees && *counter >= limit {
            *counters = Counters::default();
            self.down_until.store(
                if success {
                    0
                } else {
                    rules.cool_down.map_or(u64::MAX, after)
                },
                Relaxed,
            );
            return Some(success);
        }
        if success {
            *counters = Counters {
                successes: counters.successes,
                ..Counters::default()
            };
        } else {
            counters.successes = 0;
        }
        None
    }
}

fn after(time: Duration) -> u64 {
    now().saturating_add(micros(time))
}

/// Reads the clock only while a time is set.
fn has_passed(time: &AtomicU64) -> bool {
    let at = time.load(Relaxed);
    at == 0
        || (at <= now()
            && time
                .compare_exchange(at, 0, Relaxed, Relaxed)
                .unwrap_or_else(|other| other)
                <= at)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Health after each of the outcomes, with limits of 2 HTTP failures and 2 timeouts.
    fn states(successes: u8, outcomes: &[Outcome]) -> Vec<bool> {
        let check = PassiveCheck {
            kind: None,
            healthy: Healthy {
                successes: Some(successes),
                ..Healthy::default()
            },
            unhealthy: Unhealthy {
                http_failures: Some(2),
                timeouts: Some(2),
                ..Unhealthy::default()
            },
        };
        let health = Health::default();
        let report = |&outcome: &Outcome| {
            health.report(outcome, &Rules::passive(&check, None));
            health.is_healthy()
        };
        outcomes.iter().map(report).collect()
    }

    const GOOD: Outcome = Outcome::Status(200);
    const BAD: Outcome = Outcome::Status(500);

    #[test]
    fn a_success_clears_failures_unless_its_limit_is_zero() {
        assert_eq!(states(1, &[BAD, GOOD, BAD]), [true, true, true]);
        assert_eq!(
            states(0, &[BAD, GOOD, BAD, GOOD]),
            [true, true, false, false]
        );
    }

    #[test]
    fn a_failure_clears_successes() {
        assert_eq!(
            states(2, &[BAD, BAD, GOOD, BAD, GOOD, GOOD]),
            [true, false, false, false, false, true]
        );
    }

    #[test]
    fn kinds_of_failure_are_counted_apart_and_504_is_a_timeout() {
        assert_eq!(
            states(1, &[BAD, Outcome::Timeout, Outcome::Status(504)]),
            [true, true, false]
        );
    }

    #[test]
    fn unlisted_statuses_and_kinds_without_a_limit_count_for_nothing() {
        assert_eq!(
            states(1, &[BAD, Outcome::Status(404), Outcome::TcpFailure, BAD]),
            [true, true, true, false]
        );
    }
}
