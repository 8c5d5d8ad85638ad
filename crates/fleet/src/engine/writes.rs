//! Starts the writes of plans: one at a time for each object, and a repeated one ever more slowly.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tracing::warn;

use super::{Engine, Input};
use crate::Problem;
use crate::object::digest_of;
use crate::plan::{Outcome, Slot, SlotId, Slots, Unit};
use crate::world::Place;
use crate::write::{Done, Target, Write};

const TIMEOUT: Duration = Duration::from_secs(20);
/// So many repairs of one object, each soon after the last, are a fight with another controller.
const FIGHT_REPAIRS: u32 = 5;
const FIGHT_INTERVAL: Duration = Duration::from_secs(2);
const FIGHT_PAUSE: Duration = Duration::from_secs(10);

pub(super) struct Finished {
    unit: Unit,
    id: SlotId,
    write: Write,
    /// How often the feed had been listed when the write began.
    lists: u64,
    result: Result<Done, Problem>,
}

impl Engine {
    /// Returns when a write that has to wait may be tried.
    pub(super) fn start_writes(
        &mut self,
        unit: &Unit,
        slots: &mut Slots,
        writes: HashMap<SlotId, Option<Write>>,
    ) -> Option<Instant> {
        slots.retain(|id, slot| slot.is_in_flight || writes.contains_key(id));
        let mut retries = Vec::new();
        for (id, write) in writes {
            let slot = slots.entry(id.clone()).or_default();
            match write {
                _ if slot.is_in_flight => {}
                None => {
                    slot.last = None;
                    slot.problem = None;
                    slot.backoff.reset();
                }
                Some(write) => match hold(slot, &write).filter(|until| Instant::now() < *until) {
                    Some(until) => retries.push(until),
                    None => slot.is_in_flight = self.start(unit.clone(), id, write),
                },
            }
        }
        retries.into_iter().min()
    }

    fn start(&mut self, unit: Unit, id: SlotId, write: Write) -> bool {
        let address = id.address.clone();
        let table = self.table(&address.place, address.feed);
        let (lists, resource) = (table.lists, table.resource.clone());
        let Some(session) = self.sessions.get(&address.place) else { return false };
        let (lane, leadership, inputs) = (session.lane(address.feed), self.leadership.clone(), self.inputs.clone());
        let (client, hub, versions) =
            (session.client.clone(), self.hub.clone(), address.feed.resource().all_versions());
        self.tasks.spawn(async move {
            let interrupted = || Err(Problem::new("Stale", "the connection or the Lease was lost"));
            let mut result = interrupted();
            // An empty list does not tell which version the cluster serves.
            let resources = resource.map_or_else(|| versions.collect(), |known| vec![known]);
            if let Ok(_permit) = lane.acquire().await {
                for resource in resources {
                    let target =
                        Target { client: client.clone(), hub: hub.clone(), resource, address: address.clone() };
                    let timed = tokio::time::timeout(TIMEOUT, leadership.guard(target.perform(&write))).await;
                    result = match timed {
                        Ok(guarded) => guarded.unwrap_or_else(interrupted),
                        Err(_) => Err(Problem::new("Unreachable", "the call timed out")),
                    };
                    if !result.as_ref().is_err_and(|problem| problem.reason == "NotFound") {
                        break;
                    }
                }
            }
            inputs.send(Input::Finished(Finished { unit, id, write, lists, result })).await.ok();
        });
        true
    }

    pub(super) fn finished(&mut self, Finished { unit, id, write, lists, result }: Finished) {
        let address = &id.address;
        self.metrics.wrote(&address.place, result.as_ref().err());
        if let Ok(Done::Wrote(object)) = &result
            && let Some(table) = self.world.tables.get(&(address.place.clone(), address.feed))
            && table.lists == lists
            && table.revision < object.revision()
            && table.objects.get(&object.key).is_none_or(|known| known.revision() < object.revision())
        {
            self.set(&address.place, address.feed, &address.key, Some(object.clone()));
        }
        let Some(slot) = self.units.get_mut(&unit).and_then(|state| state.slots.get_mut(&id)) else { return };
        slot.is_in_flight = false;
        match (&write, &result) {
            (Write::Remove { claim, removal, .. }, Ok(_)) => {
                slot.removed = Some((claim.clone(), removal.clone(), Instant::now()));
            }
            (Write::Apply { .. }, _) => slot.removed = None,
            _ => {}
        }
        let before = slot.outcome.take();
        match (result, &write) {
            // The write was overtaken by events, which the next plan will see.
            (Err(problem), _) if problem.reason == "Stale" => {
                slot.outcome = before.filter(|it| !matches!(it, Outcome::Gone(_)))
            }
            (Err(problem), _) => {
                if slot.problem.as_ref() != Some(&problem) {
                    let cluster =
                        if let Place::Member(key) = &address.place { key.to_string() } else { "hub".to_owned() };
                    warn!(%cluster, kind = address.feed.resource().kind, object = %address.key, "cannot write: {problem}");
                }
                slot.problem = Some(problem);
            }
            (Ok(done), write) => {
                slot.problem = None;
                slot.outcome = match (done, write) {
                    (Done::Wrote(object), Write::Apply { manifest, .. }) => {
                        Some(applied(before, digest_of(manifest), &object))
                    }
                    (Done::Gone, Write::Remove { seen, .. }) => Some(Outcome::Gone(seen.clone())),
                    _ => None,
                };
            }
        }
        slot.last = Some((write, Instant::now() + slot.backoff.next_delay()));
        self.dirty.insert(unit);
    }
}

fn applied(before: Option<Outcome>, manifest: u64, object: &crate::object::Object) -> Outcome {
    let repairs = match before {
        Some(Outcome::Applied { manifest: same, repairs, at, .. })
            if same == manifest && at.elapsed() < FIGHT_INTERVAL =>
        {
            repairs + 1
        }
        _ => 0,
    };
    Outcome::Applied { manifest, uid: object.uid.clone(), fields: object.our_fields, repairs, at: Instant::now() }
}

/// Until when a write has to wait, if it is the last one again or the next round of a fight.
fn hold(slot: &Slot, write: &Write) -> Option<Instant> {
    match (&slot.outcome, write) {
        (
            Some(Outcome::Applied { manifest: last, repairs: FIGHT_REPAIRS.., at, .. }),
            Write::Apply { manifest, .. },
        ) if *last == digest_of(manifest) => Some(*at + FIGHT_PAUSE),
        _ => slot.last.as_ref().filter(|(last, _)| last == write).map(|(_, until)| *until),
    }
}
