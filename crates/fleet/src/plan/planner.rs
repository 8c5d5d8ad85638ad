//! A plan's only way to read and to ask for writes, which records both.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tombolo_api::Str;
use tombolo_cluster::watch::ReadError;

use super::tombstones::{STRAGGLER_DELAY, Tombstone};
use super::write_state::{Outcome, WriteId, WriteStates};
use crate::kinds::Feed;
use crate::member::Member;
use crate::object::{Key, Object, digest_of, without_nulls};
use crate::world::{MemberState, Place, Table, Topic, World};
use crate::write::{Address, Claim, Removal, Write};
use crate::{Fault, keys, member};

/// How long a member must stay away to count as removed. A Secret is often deleted only to be made
/// again.
const REMOVAL_DELAY: Duration = Duration::from_secs(3);

pub(crate) struct Planner<'w> {
    pub world: &'w World,
    pub now: Instant,
    pub time: Timestamp,
    write_states: &'w WriteStates,
    plan: Plan,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub reads: HashSet<Topic>,
    /// `None` where the object is as it should be.
    pub writes: HashMap<WriteId, Option<Write>>,
    /// What members' FleetMembers should hold, for `World::exchange_tombstones`.
    pub tombstones: Vec<(Key, Tombstone)>,
    pub alarm: Option<Instant>,
}

/// Why something is not known or not done yet.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Wait {
    /// It is on its way, and not worth a word in status.
    Soon,
    Stuck(Fault),
}

impl<'w> Planner<'w> {
    pub fn new(
        world: &'w World,
        write_states: &'w WriteStates,
        now: Instant,
        time: Timestamp,
    ) -> Self {
        Self {
            world,
            now,
            time,
            write_states,
            plan: Plan::default(),
        }
    }

    pub fn finish(self) -> Plan {
        self.plan
    }

    /// The members of a namespace, by name.
    pub fn members(&mut self, namespace: &Str) -> Vec<(&'w Key, &'w MemberState)> {
        self.plan.reads.insert(Topic::Members(namespace.clone()));
        self.world
            .members
            .range(Key::new(namespace, "")..)
            .take_while(|(key, _)| key.namespace == *namespace)
            .collect()
    }

    pub fn member(&mut self, key: &Key) -> Option<&'w MemberState> {
        self.plan
            .reads
            .insert(Topic::Members(key.namespace.clone()));
        self.world.members.get(key)
    }

    /// Whether the members that are absent have been so for long enough to count as removed.
    pub fn are_removals_final(&mut self) -> bool {
        self.has_passed(self.world.last_departure + REMOVAL_DELAY)
    }

    /// If the time has not come, the plan runs again when it does.
    pub fn has_passed(&mut self, at: Instant) -> bool {
        if self.now < at {
            self.plan.alarm = Some(self.plan.alarm.map_or(at, |alarm| alarm.min(at)));
        }
        self.now >= at
    }

    /// The same for a time that is stored, and so may be any.
    pub fn has_come(&mut self, time: Timestamp) -> bool {
        let left = Duration::try_from(time.duration_since(self.time)).unwrap_or_default();
        self.has_passed(self.now + left.min(STRAGGLER_DELAY))
    }

    /// Whether so much time has passed since one that is stored.
    pub fn has_lasted(&mut self, since: Timestamp, duration: Duration) -> bool {
        self.has_come(since.checked_add(duration).unwrap_or(Timestamp::MAX))
    }

    /// The time to store for something that happens now. It is coarse, so that a write that fails
    /// is the same write when it is planned again, and backs off.
    pub fn next_second(&self) -> Timestamp {
        Timestamp::from_second(self.time.as_second() + 1).unwrap_or(self.time)
    }

    /// Leaves the write to the member's report, which makes one for all that have asked.
    pub fn ask_for(&mut self, member: &Key, tombstone: Tombstone) {
        self.plan.tombstones.push((member.clone(), tombstone));
    }

    /// The object as it was last seen, even in a cluster that cannot be reached now.
    pub fn get(&mut self, address: &Address) -> Result<Option<&'w Object>, Wait> {
        self.plan.reads.insert(Topic::Object(
            address.place.clone(),
            address.feed,
            address.key.clone(),
        ));
        Ok(self
            .table(&address.place, address.feed)?
            .objects
            .get(&address.key)
            .map(|object| &**object))
    }

    pub fn group(
        &mut self,
        place: &Place,
        feed: Feed,
        name: &str,
    ) -> Result<Vec<&'w Object>, Wait> {
        self.plan
            .reads
            .insert(Topic::Group(place.clone(), feed, name.to_owned()));
        Ok(self.table(place, feed)?.group(name).collect())
    }

    pub fn table(&mut self, place: &Place, feed: Feed) -> Result<&'w Table, Wait> {
        self.plan.reads.insert(Topic::Feed(place.clone(), feed));
        let table = self.world.tables.get(&(place.clone(), feed));
        let reachable = self.reach(place);
        if let Some(table) = table.filter(|table| table.lists > 0) {
            return Ok(table);
        }
        reachable?;
        let plural = feed.resource().plural;
        Err(match table.and_then(|table| table.failure.as_ref()) {
            None => Wait::Soon,
            Some(ReadError::Missing) => Fault::new(
                Fault::KIND_NOT_SERVED,
                format!("the cluster does not serve {plural}; install their CRD"),
            )
            .into(),
            Some(ReadError::Forbidden(why)) => Fault::new("Forbidden", why).into(),
            Some(ReadError::Other(why)) => {
                Fault::new("Unreachable", format!("cannot read {plural}: {why}")).into()
            }
        })
    }

    /// Succeeds if the cluster can be written to.
    pub fn reach(&mut self, place: &Place) -> Result<(), Wait> {
        let Place::Member(key) = place else {
            return Ok(());
        };
        match &self
            .member(key)
            .ok_or_else(|| member::not_found(key))?
            .outage
        {
            None => Ok(()),
            Some((fault, _)) if fault.reason == member::CONNECTING => Err(Wait::Soon),
            Some((fault, _)) => Err(fault.clone().into()),
        }
    }

    /// Has an object hold what `manifest` says, under our marks, and returns it once it does.
    pub fn ensure(
        &mut self,
        address: &Address,
        manifest: Value,
        claim: Claim,
    ) -> Result<&'w Object, Wait> {
        let live = self
            .get(address)?
            .filter(|live| live.owner().as_ref() == Some(&claim.owner));
        self.reach(&address.place)?;
        let mut manifest = without_nulls(manifest);
        manifest["metadata"]["annotations"][keys::OWNER] = json!(claim.owner);
        if let Place::Member(member) = &address.place {
            manifest["metadata"]["labels"][keys::FLEET] = json!(member.namespace);
        }
        let id = WriteId {
            address: address.clone(),
            is_status: false,
        };
        if let (
            Some(live),
            Some(Outcome::Applied {
                manifest: sent,
                uid,
                fields,
                ..
            }),
        ) = (live, self.outcome(&id))
            && (*sent, uid, *fields) == (digest_of(&manifest), &live.uid, live.our_fields)
        {
            self.plan.writes.insert(id, None);
            return Ok(live);
        }
        let version = live
            .filter(|live| live.our_fields != 0)
            .map(|live| live.version.clone());
        Err(self.write(
            id,
            Write::Apply {
                manifest,
                version,
                claim,
            },
        ))
    }

    /// Succeeds once the cluster itself has said that it holds no copy of ours. A feed could be
    /// behind.
    pub fn remove(
        &mut self,
        address: &Address,
        claim: Claim,
        removal: Removal,
    ) -> Result<(), Wait> {
        let seen = self
            .get(address)
            .ok()
            .flatten()
            .map(|live| live.uid.clone());
        self.reach(&address.place)?;
        let id = WriteId {
            address: address.clone(),
            is_status: false,
        };
        if matches!(self.outcome(&id), Some(Outcome::Gone(then)) if seen.is_none() || *then == seen)
        {
            self.plan.writes.insert(id, None);
            return Ok(());
        }
        Err(self.write(
            id,
            Write::Remove {
                seen,
                claim,
                removal,
            },
        ))
    }

    /// Removes an object of ours that a feed shows.
    pub fn discard(&mut self, address: &Address, owner: &str) {
        self.remove(address, Claim::of(owner), Removal::Delete).ok();
    }

    /// Merges `patch` into the object, unless that has changed since it was read.
    pub fn patch(&mut self, address: &Address, object: &Object, mut patch: Value) -> Wait {
        patch["metadata"]["resourceVersion"] = json!(object.version);
        self.write(
            WriteId {
                address: address.clone(),
                is_status: false,
            },
            Write::Patch(patch),
        )
    }

    /// The same, unless a fresh read shows that the member is being removed.
    pub fn patch_unless_leaving(
        &mut self,
        address: &Address,
        object: &Object,
        mut patch: Value,
        member: &Member,
    ) -> Wait {
        patch["metadata"]["resourceVersion"] = json!(object.version);
        let (feed, key) = member.source.clone();
        self.write(
            WriteId {
                address: address.clone(),
                is_status: false,
            },
            Write::PatchUnlessLeaving(patch, feed, key),
        )
    }

    /// Makes `fields` all that we own of an object that is another's.
    pub fn apply_fields(&mut self, address: &Address, object: &Object, fields: Value) -> Wait {
        self.write(
            WriteId {
                address: address.clone(),
                is_status: false,
            },
            Write::Apply {
                manifest: fields,
                version: Some(object.version.clone()),
                claim: Claim::default(),
            },
        )
    }

    pub fn set_status(&mut self, address: &Address, object: &Object, status: Value) {
        let status = without_nulls(status);
        if status != *object.status() && self.reach(&address.place).is_ok() {
            let patch = json!({ "metadata": { "resourceVersion": object.version }, "status": replacing(object.status(), status) });
            self.write(
                WriteId {
                    address: address.clone(),
                    is_status: true,
                },
                Write::PatchStatus(patch),
            );
        }
    }

    /// As [`Self::set_status`], with a field that an older CRD drops. That one is tried only once.
    pub fn set_status_with(
        &mut self,
        address: &Address,
        object: &Object,
        mut status: Value,
        (field, value): (&str, Value),
    ) {
        let id = WriteId {
            address: address.clone(),
            is_status: true,
        };
        let was_written = self
            .write_states
            .get(&id)
            .is_some_and(|it| !it.is_in_flight && it.fault.is_none());
        if was_written && without_nulls(status.clone()) == *object.status() {
            self.plan.writes.insert(id, None);
            return;
        }
        status[field] = value;
        self.set_status(address, object, status);
    }

    fn outcome(&self, id: &WriteId) -> Option<&'w Outcome> {
        self.write_states
            .get(id)
            .filter(|write_state| !write_state.is_in_flight)?
            .outcome
            .as_ref()
    }

    fn write(&mut self, id: WriteId, write: Write) -> Wait {
        let fault = self
            .write_states
            .get(&id)
            .and_then(|write_state| write_state.fault.clone());
        self.plan.writes.insert(id, Some(write));
        fault.map_or(Wait::Soon, Wait::Stuck)
    }
}

/// Takes a kind that the cluster does not serve for one of which it has no objects.
pub(super) fn unserved_is_empty<T: Default>(read: Result<T, Wait>) -> Result<T, Wait> {
    match read {
        Err(Wait::Stuck(fault)) if fault.reason == Fault::KIND_NOT_SERVED => Ok(T::default()),
        read => read,
    }
}

/// The merge patch that turns `old` into `new`.
fn replacing(old: &Value, mut new: Value) -> Value {
    if let (Value::Object(old), Value::Object(new)) = (old, &mut new) {
        for (key, old) in old {
            let value = new.entry(key).or_insert(Value::Null);
            *value = replacing(old, value.take());
        }
    }
    new
}

impl From<Fault> for Wait {
    fn from(fault: Fault) -> Self {
        Self::Stuck(fault)
    }
}
