//! Starts the writes of plans: one at a time for each object, and a repeated one ever more slowly.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use tracing::warn;

use super::{Engine, Input};
use crate::Fault;
use crate::plan::{Unit, WriteId, WriteStates};
use crate::world::Place;
use crate::write::{Done, RemoteObject, Write};

const TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct Finished {
    unit: Unit,
    id: WriteId,
    write: Write,
    /// How often the feed had been listed when the write began.
    lists: u64,
    result: Result<Done, Fault>,
}

impl Engine {
    /// Returns when a write that has to wait may be tried.
    pub(super) fn start_writes(
        &mut self,
        unit: &Unit,
        write_states: &mut WriteStates,
        writes: HashMap<WriteId, Option<Write>>,
    ) -> Option<Instant> {
        write_states.retain(|id, write_state| write_state.is_in_flight || writes.contains_key(id));
        let mut retries = Vec::new();
        for (id, write) in writes {
            let write_state = write_states.entry(id.clone()).or_default();
            match write {
                _ if write_state.is_in_flight => {}
                None => write_state.settle(),
                Some(write) => match write_state
                    .hold(&write)
                    .filter(|until| Instant::now() < *until)
                {
                    Some(until) => retries.push(until),
                    None => write_state.is_in_flight = self.start(unit.clone(), id, write),
                },
            }
        }
        retries.into_iter().min()
    }

    fn start(&mut self, unit: Unit, id: WriteId, write: Write) -> bool {
        let address = id.address.clone();
        let table = self.table(&address.place, &address.feed);
        let lists = table.lists;
        let resource = table.resource.clone();
        let Some(session) = self.sessions.get(&address.place) else {
            return false;
        };
        let lane = session.lane(&address.feed);
        let leadership = self.leadership.clone();
        let inputs = self.inputs.clone();
        let client = session.client.clone();
        let allowance = session.allowance.clone();
        let hub = self.hub.clone();
        let resources = resource.map_or_else(
            // An empty list does not tell which version the cluster serves.
            || address.feed.resource().all_versions().collect(),
            |known| vec![known],
        );
        self.tasks.spawn(async move {
            let interrupted = || {
                Err(Fault::new(
                    Fault::STALE,
                    "the connection or the Lease was lost",
                ))
            };
            let mut result = interrupted();
            if let Ok(_permit) = lane.acquire().await {
                for resource in resources {
                    let target = RemoteObject {
                        client: client.clone(),
                        allowance: allowance.clone(),
                        hub: hub.clone(),
                        resource,
                        address: address.clone(),
                    };
                    let timed =
                        tokio::time::timeout(TIMEOUT, leadership.guard(target.perform(&write)))
                            .await;
                    result = match timed {
                        Ok(guarded) => guarded.unwrap_or_else(interrupted),
                        Err(_) => Err(Fault::new("Unreachable", "the call timed out")),
                    };
                    if !result
                        .as_ref()
                        .is_err_and(|fault| fault.reason == "NotFound")
                    {
                        break;
                    }
                }
            }
            inputs
                .send(Input::Finished(Finished {
                    unit,
                    id,
                    write,
                    lists,
                    result,
                }))
                .await
                .ok();
        });
        true
    }

    pub(super) fn finished(
        &mut self,
        Finished {
            unit,
            id,
            write,
            lists,
            result,
        }: Finished,
    ) {
        let address = &id.address;
        self.metrics.wrote(&address.place, result.as_ref().err());
        if let Ok(Done::Wrote(object) | Done::Yielded(object, _)) = &result
            && let Some(table) = self
                .world
                .tables
                .get(&(address.place.clone(), address.feed.clone()))
            && table.lists == lists
            && table.revision < object.revision()
            && table
                .objects
                .get(&object.key)
                .is_none_or(|known| known.revision() < object.revision())
        {
            self.set(
                &address.place,
                &address.feed,
                &address.key,
                Some(object.clone()),
            );
        }
        if let (Write::Apply { .. }, Place::Member(member)) = (&write, &address.place)
            && result.as_ref().is_err_and(Fault::leaves_doubt)
            && let Some(member_state) = self.world.members.get_mut(member)
        {
            member_state.doubt(Timestamp::now());
        }
        let Some(write_state) = self
            .units
            .get_mut(&unit)
            .and_then(|state| state.write_states.get_mut(&id))
        else {
            return;
        };
        let cluster = || match &address.place {
            Place::Member(key) => key.to_string(),
            Place::Hub => "hub".to_owned(),
        };
        let kind = address.feed.resource().kind;
        if let Ok(Done::Yielded(_, left)) = &result {
            warn!(cluster = %cluster(), kind, object = %address.key, "a controller keeps changing it: {left}");
        }
        if let Some(fault) = result
            .as_ref()
            .err()
            .filter(|it| !it.is_stale() && write_state.fault.as_ref() != Some(it))
        {
            warn!(cluster = %cluster(), kind, object = %address.key, "cannot write: {fault}");
        }
        write_state.finish(write, result, Instant::now());
        self.dirty.insert(unit);
    }
}
