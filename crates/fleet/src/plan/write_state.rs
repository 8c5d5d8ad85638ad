//! What a unit remembers of its writes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tombolo_cluster::Backoff;

use crate::Fault;
use crate::manifest::Manifest;
use crate::object::Object;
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
        /// The fields that it has left to another writer, in words.
        left: Option<String>,
    },
    /// The cluster itself has said so, while the feed showed this UID.
    Gone(Option<String>),
}

impl WriteId {
    /// For all but an object's status.
    pub fn of(address: &Address) -> Self {
        Self {
            address: address.clone(),
            is_status: false,
        }
    }
}

impl WriteState {
    /// How often in quick succession a manifest has been applied again, if it was the last one.
    pub fn repairs_of(&self, manifest: &Manifest) -> Option<u32> {
        match &self.outcome {
            Some(Outcome::Applied {
                manifest: last,
                repairs,
                ..
            }) if *last == manifest.fingerprint() => Some(*repairs),
            _ => None,
        }
    }

    /// Whether applying it now would be the last round before a fight's pause.
    pub fn is_fighting(&self, manifest: &Manifest, now: Instant) -> bool {
        self.repairs_of(manifest) == Some(FIGHT_REPAIRS - 1)
            && matches!(&self.outcome, Some(Outcome::Applied { at, .. }) if now < *at + FIGHT_INTERVAL)
    }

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
            ) if *last == manifest.fingerprint() => Some(*at + FIGHT_PAUSE),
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
                        Some(applied(before, manifest, &object, None, now))
                    }
                    (Done::Yielded(object, left), Write::Apply { manifest, .. }) => {
                        Some(applied(None, manifest, &object, Some(left), now))
                    }
                    (Done::Gone, Write::Remove { seen, .. }) => Some(Outcome::Gone(seen.clone())),
                    _ => None,
                };
            }
        }
        self.last = Some((write, now + self.backoff.next_delay()));
    }
}

fn applied(
    before: Option<Outcome>,
    manifest: &Manifest,
    object: &Object,
    left: Option<String>,
    now: Instant,
) -> Outcome {
    let manifest = manifest.fingerprint();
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
        left,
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
