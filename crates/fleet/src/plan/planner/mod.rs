//! A plan's only way to read and to ask for writes, which records both.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use tombolo_api::Str;
use tombolo_cluster::watch::ReadError;

mod writes;

use super::tombstones::{STRAGGLER_DELAY, Tombstone};
use super::write_state::{WriteId, WriteStates};
use crate::kinds::Feed;
use crate::object::{Key, Object};
use crate::orders::{Order, Progress};
use crate::template::{ObjectId, Source};
use crate::world::{MemberState, Place, Table, Topic, World};
use crate::write::{Address, Write};
use crate::{Fault, member};

/// How long a member must stay away to count as removed. A Secret is often deleted only to be made
/// again.
pub(crate) const REMOVAL_DELAY: Duration = Duration::from_secs(3);
/// A plan that reads more members or objects than this pauses between runs, for so long for each.
/// Otherwise news from each would have it read them all, at a cost that grows with their square.
const UNPACED: usize = 8;
const PAUSE_FOR_EACH: Duration = Duration::from_millis(2);
const MAX_PAUSE: Duration = Duration::from_millis(500);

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
    /// How long the unit should not run again.
    pub pause: Duration,
    /// Of a hub object, by the member's name.
    pub orders: Option<BTreeMap<Str, Order>>,
    /// Of a member's copies.
    pub progress: Option<Progress>,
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
        self.plan.reads.insert(Topic::Member(key.clone()));
        self.world.members.get(key)
    }

    /// Says how many members or objects the plan reads.
    pub fn pace(&mut self, count: usize) {
        let excess = u32::try_from(count.saturating_sub(UNPACED)).unwrap_or(u32::MAX);
        self.plan.pause = PAUSE_FOR_EACH.saturating_mul(excess).min(MAX_PAUSE);
    }

    /// A hub object's order for a member.
    pub fn order(&mut self, source: &Source, member: &Str) -> Option<&'w Order> {
        let topic = Topic::Order(source.clone(), member.clone());
        self.plan.reads.insert(topic);
        self.last_order(source, member)
    }

    /// The same for the plan that gave it.
    pub fn last_order(&self, source: &Source, member: &Str) -> Option<&'w Order> {
        self.world.ledgers.get(source)?.orders.get(member)
    }

    /// Whether a hub object has been planned, and is valid.
    pub fn has_orders(&mut self, source: &Source) -> bool {
        self.plan.reads.insert(Topic::Orders(source.clone()));
        self.world.ledgers.contains_key(source)
    }

    /// Only for the hub object's own plan, which any progress wakes.
    pub fn progress(&self, source: &Source, member: &Str) -> Option<&'w Progress> {
        self.world.ledgers.get(source)?.progress.get(member)
    }

    pub fn give_orders(&mut self, orders: BTreeMap<Str, Order>) {
        self.plan.orders = Some(orders);
    }

    pub fn report(&mut self, progress: Progress) {
        self.plan.progress = Some(progress);
    }

    /// Where a member has an object, once it is known whether its kind has namespaces there.
    pub fn locate(&mut self, member: &Key, id: &ObjectId) -> Result<Address, Wait> {
        let mut address = Address::on(member, id.kind.feed(), &id.key);
        if matches!(address.feed, Feed::OtherCopies(_)) {
            let read = self.table(&address.place, address.feed.clone());
            let table = self
                .world
                .tables
                .get(&(address.place.clone(), address.feed.clone()));
            match table.and_then(|table| table.is_namespaced) {
                Some(true) => {}
                Some(false) => address.key = Key::new("", &id.key.name),
                None => return Err(read.err().unwrap_or(Wait::Soon)),
            }
        }
        Ok(address)
    }

    /// Whether the members that are absent from a namespace have been so for long enough to count as
    /// removed.
    pub fn are_removals_final(&mut self, namespace: &Str) -> bool {
        let last = self.world.departures.get(namespace);
        self.has_passed(*last.unwrap_or(&self.world.members_known_at) + REMOVAL_DELAY)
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
            address.feed.clone(),
            address.key.clone(),
        ));
        Ok(self
            .table(&address.place, address.feed.clone())?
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
            .insert(Topic::Group(place.clone(), feed.clone(), name.to_owned()));
        Ok(self.table(place, feed)?.group(name).collect())
    }

    pub fn table(&mut self, place: &Place, feed: Feed) -> Result<&'w Table, Wait> {
        self.plan
            .reads
            .insert(Topic::Feed(place.clone(), feed.clone()));
        let table = self.world.tables.get(&(place.clone(), feed.clone()));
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
}

/// Takes a kind that the cluster does not serve for one of which it has no objects.
pub(super) fn unserved_is_empty<T: Default>(read: Result<T, Wait>) -> Result<T, Wait> {
    match read {
        Err(Wait::Stuck(fault)) if fault.reason == Fault::KIND_NOT_SERVED => Ok(T::default()),
        read => read,
    }
}

/// The same, also for a kind that we may not read.
pub(super) fn unavailable_is_empty<T: Default>(read: Result<T, Wait>) -> Result<T, Wait> {
    match read {
        Err(Wait::Stuck(fault)) if fault.is_unavailable_kind() => Ok(T::default()),
        read => read,
    }
}

impl From<Fault> for Wait {
    fn from(fault: Fault) -> Self {
        Self::Stuck(fault)
    }
}
