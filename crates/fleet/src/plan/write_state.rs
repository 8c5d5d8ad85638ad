//! What a unit remembers of its writes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tombolo_cluster::Backoff;

use crate::Fault;
use crate::object::{Object, digest_of};
use crate::write::{Address, Done, Write};

/// So many repairs of one object, each soon after the last, are a fight with another controller.
const FIGHT_REPAIRS: u32 = 5;
const FIGHT_INTERVAL: Duration = Duration::from_secs(2);
const FIGHT_PAUSE: Duration = Duration::from_secs(10);

pub(crate) type WriteStates = HashMap<WriteId, WriteState>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct WriteId {
    pub address: Address,
    pub is_status: bool,
}

/// How a unit's writes to one object have gone.
pub(crate) struct WriteState {
    pub is_in_flight: bool,
    pub outcome: Option<Outcome>,
    pub fault: Option<Fault>,
    /// The last write, and when it may be repeated.
    last: Option<(Write, Instant)>,
    backoff: Backoff,
}

pub(crate) enum Outcome {
    /// With digests of what was sent and of the fields that it gave us.
    Applied {
        manifest: u64,
        uid: String,
        fields: u64,
        repairs: u32,
        at: Instant,
    },
    /// The cluster itself has said so, while the feed showed this UID.
    Gone(Option<String>),
}

impl WriteState {
    /// Notes that the object is as it should be.
    pub fn settle(&mut self) {
        (self.last, self.fault) = (None, None);
        self.backoff.reset();
    }

    /// Until when a write has to wait, if it is the last one again or the next round of a fight.
    pub fn hold(&self, write: &Write) -> Option<Instant> {
        match (&self.outcome, write) {
            (
                Some(Outcome::Applied {
                    manifest: last,
                    repairs: FIGHT_REPAIRS..,
                    at,
                    ..
                }),
                Write::Apply { manifest, .. },
            ) if *last == digest_of(manifest) => Some(*at + FIGHT_PAUSE),
            _ => self
                .last
                .as_ref()
                .filter(|(last, _)| last == write)
                .map(|(_, until)| *until),
        }
    }

    /// Notes how a write has ended.
    pub fn finish(&mut self, write: Write, result: Result<Done, Fault>, now: Instant) {
        self.is_in_flight = false;
        let before = self.outcome.take();
        match result {
            // The write was overtaken by events, which the next plan will see.
            Err(fault) if fault.is_stale() => {
                self.outcome = before.filter(|it| !matches!(it, Outcome::Gone(_)))
            }
            Err(fault) => self.fault = Some(fault),
            Ok(done) => {
                self.fault = None;
                self.outcome = match (done, &write) {
                    (Done::Wrote(object), Write::Apply { manifest, .. }) => {
                        Some(applied(before, digest_of(manifest), &object, now))
                    }
                    (Done::Gone, Write::Remove { seen, .. }) => Some(Outcome::Gone(seen.clone())),
                    _ => None,
                };
            }
        }
        self.last = Some((write, now + self.backoff.next_delay()));
    }
}

fn applied(before: Option<Outcome>, manifest: u64, object: &Object, now: Instant) -> Outcome {
    let repairs = match before {
        Some(Outcome::Applied {
            manifest: same,
            repairs,
            at,
            ..
        }) if same == manifest && now < at + FIGHT_INTERVAL => repairs + 1,
        _ => 0,
    };
    Outcome::Applied {
        manifest,
        uid: object.uid.clone(),
        fields: object.our_fields,
        repairs,
        at: now,
    }
}

impl Default for WriteState {
    fn default() -> Self {
        let backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(20));
        Self {
            is_in_flight: false,
            outcome: None,
            fault: None,
            last: None,
            backoff,
        }
    }
}
