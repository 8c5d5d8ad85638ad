//! Runs the units that a change has touched, and nothing else.

use std::collections::{BTreeSet, HashMap};
use std::hash::BuildHasher;
use std::sync::Arc;

use imbl::OrdMap;
use tombolo_api::status::Status;
use tombolo_api::{Change, Finding, Kind, Object, ObjectRef, Owned, Store, decode};
use tombolo_model::peers::View;
use tombolo_model::{Model, Observed};

use crate::{Config, Translation};

mod context;
mod fleet;
mod groups;
mod topic;
mod unit;

pub(crate) use context::Context;
use context::{Output, Part, World};
use groups::Member;
pub(crate) use topic::Topic;
pub(crate) use unit::Unit;

/// Holds the Store and everything that follows from it.
pub struct Translator {
    world: World,
    /// What each unit read and made when it last ran. A unit with nothing to remember has no entry.
    runs: HashMap<Arc<Unit>, Run>,
    /// The digest of a topic, and a unit that read it. Two topics with one digest only cost a
    /// needless run.
    readers: BTreeSet<(u64, Option<Arc<Unit>>)>,
    dirty: BTreeSet<Unit>,
    model: Model,
    statuses: OrdMap<ObjectRef, Arc<Status>>,
    /// With the number of units that report each.
    findings: OrdMap<Finding, usize>,
    owned: OrdMap<ObjectRef, Owned>,
}

/// What one [`Translator::settle`] changed.
#[derive(Debug, Default)]
pub struct Delta {
    pub model_changed: bool,
    /// `None` for an object that we no longer have a status for.
    pub statuses: Vec<(ObjectRef, Option<Arc<Status>>)>,
    /// `None` for an object that we no longer want.
    pub owned: Vec<(ObjectRef, Option<Owned>)>,
    /// The findings that are new.
    pub findings: Vec<Finding>,
    /// The findings that no longer hold.
    pub resolved: Vec<Finding>,
    pub units_run: usize,
}

#[derive(Default, PartialEq)]
struct Run {
    reads: Box<[u64]>,
    joins: Box<[Topic]>,
    findings: Box<[Finding]>,
    owned: Box<[ObjectRef]>,
    has_status: bool,
}

impl Translator {
    pub fn new(config: Config) -> Self {
        let mut model = Model::default();
        let zones: BTreeSet<_> = config
            .dns
            .zones
            .iter()
            .chain(&config.dns.route_zones)
            .cloned()
            .collect();
        model.dns.zones = zones.into_iter().collect();
        Self {
            dirty: Unit::initial(&config).collect(),
            world: World::new(config),
            runs: HashMap::new(),
            readers: BTreeSet::new(),
            model,
            statuses: OrdMap::new(),
            findings: OrdMap::new(),
            owned: OrdMap::new(),
        }
    }

    /// Takes a change into the Store. Nothing follows from it before the next [`Self::settle`].
    pub fn apply(&mut self, change: Change) {
        let (old, new) = match change {
            Change::Put(new) if self.world.config.ignored_kinds.contains(&new.id().kind) => return,
            Change::Put(new) if self.world.store.get(new.id()) == Some(&new) => return,
            Change::Put(new) => (self.world.store.put(new.clone()), Some(new)),
            Change::Delete(id) => (self.world.store.remove(&id), None),
        };
        if let Some(old) = &old {
            self.index(old, false);
        }
        if let Some(new) = &new {
            self.index(new, true);
        }
    }

    /// Changes what is known of the data planes.
    pub fn observe(&mut self, change: impl FnOnce(&mut Observed)) {
        let before = self.world.observed.clone();
        change(&mut self.world.observed);
        if self.world.observed == before {
            return;
        }
        self.touch(&Topic::Observed);
        let reports = [before.kong, self.world.observed.kong.clone()];
        for (origin, _) in reports
            .into_iter()
            .flatten()
            .flat_map(|report| report.rejected)
        {
            self.touch(&Topic::Rejection(origin));
        }
    }

    /// Takes in what the proxies know of the fleet.
    pub fn observe_fleet(&mut self, view: Arc<View>) {
        let Some(peers) = &self.world.config.peers else {
            return;
        };
        let topics = fleet::changes(&peers.cluster, self.world.fleet.as_deref(), &view);
        self.world.fleet = Some(view);
        for topic in topics {
            self.touch(&topic);
        }
    }

    /// Brings the Model, statuses and findings up to date.
    pub fn settle(&mut self) -> Delta {
        let mut delta = Delta::default();
        while let Some(unit) = self.dirty.pop_first() {
            let mut cx = Context::new(&self.world, &unit);
            unit.run(&mut cx);
            let output = cx.finish();
            self.commit(unit, output, &mut delta);
            delta.units_run += 1;
        }
        delta
    }

    pub fn config(&self) -> &Config {
        &self.world.config
    }

    pub fn store(&self) -> &Store {
        &self.world.store
    }

    /// The Pods, GatewayClasses or KongClusterPlugins. Kinds that can have many objects are not
    /// indexed this way.
    pub fn all_of(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.world
            .groups
            .members(&Topic::All(kind))
            .filter_map(|id| self.world.store.get(id))
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn statuses(&self) -> &OrdMap<ObjectRef, Arc<Status>> {
        &self.statuses
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.keys()
    }

    /// What there is now, to read at leisure. Taking it costs the same at any size.
    pub fn snapshot(&self) -> Translation {
        Translation {
            store: self.world.store.clone(),
            model: self.model.clone(),
            statuses: self.statuses.clone(),
            findings: self.findings.clone(),
        }
    }

    pub fn owned(&self) -> &OrdMap<ObjectRef, Owned> {
        &self.owned
    }

    fn index(&mut self, object: &Object, present: bool) {
        for topic in Topic::groups_of(object, &self.world.config) {
            self.set_member(topic, Member::Object(object.clone()), present);
        }
        self.touch(&Topic::Object(object.id().clone()));
        self.dirty.extend(Unit::about(object));
    }

    fn set_member(&mut self, topic: Topic, member: Member, present: bool) {
        self.touch(&topic);
        if let Some(parent) = self.world.groups.set(topic, member, present) {
            self.touch(&parent);
        }
    }

    fn touch(&mut self, topic: &Topic) {
        let digest = self.world.hasher.hash_one(topic);
        self.wake(digest);
        self.dirty.extend(topic.unit());
    }

    fn wake(&mut self, digest: u64) {
        let readers = self
            .readers
            .range((digest, None)..)
            .take_while(|(read, _)| *read == digest);
        self.dirty
            .extend(readers.filter_map(|(_, unit)| unit.as_deref().cloned()));
    }

    fn commit(&mut self, unit: Unit, output: Output, delta: &mut Delta) {
        let (unit, old) = self
            .runs
            .remove_entry(&unit)
            .unwrap_or_else(|| (Arc::new(unit), Run::default()));
        let new = Run {
            reads: output.reads.into(),
            joins: output.joins.into(),
            findings: output.findings.into(),
            owned: output.owned.keys().cloned().collect(),
            has_status: output.status.is_some(),
        };
        for digest in only_in(&old.reads, &new.reads) {
            self.readers.remove(&(*digest, Some(unit.clone())));
        }
        self.readers
            .extend(only_in(&new.reads, &old.reads).map(|digest| (*digest, Some(unit.clone()))));

        if self.world.derived.get(&*unit) != output.derived.as_ref() {
            match output.derived {
                Some(derived) => self.world.derived.insert((*unit).clone(), derived),
                None => self.world.derived.remove(&*unit),
            };
            self.wake(self.world.digest_of_result(&unit));
        }
        if let Some(subject) = unit.subject() {
            let left = only_in(&old.joins, &new.joins).map(|topic| (topic, false));
            for (topic, present) in
                left.chain(only_in(&new.joins, &old.joins).map(|topic| (topic, true)))
            {
                let member = Member::Joined(Box::new(subject.clone()));
                self.set_member(topic.clone(), member, present);
            }
            if old.has_status || new.has_status {
                // Most routes of a Gateway have equal statuses, and those that run in a row share
                // one.
                let last = delta.statuses.last().and_then(|(_, last)| last.as_ref());
                let status = output.status.map(|new| {
                    last.filter(|last| ***last == new)
                        .cloned()
                        .unwrap_or_else(|| new.into())
                });
                if replace(&mut self.statuses, subject, status.clone()) {
                    delta.statuses.push((subject.clone(), status));
                }
            }
        }
        delta.model_changed |= output
            .part
            .is_some_and(|part| Part::apply(part, &mut self.model));
        self.commit_findings(&old.findings, &new.findings, delta);
        let dropped = only_in(&old.owned, &new.owned).map(|id| (id.clone(), None));
        for (id, owned) in dropped.chain(
            output
                .owned
                .into_iter()
                .map(|(id, owned)| (id, Some(owned))),
        ) {
            self.commit_owned(id, owned, delta);
        }
        if new != Run::default() {
            self.runs.insert(unit, new);
        }
    }

    fn commit_findings(&mut self, old: &[Finding], new: &[Finding], delta: &mut Delta) {
        for finding in only_in(old, new) {
            match self.findings.remove(finding) {
                Some(count @ 2..) => _ = self.findings.insert(finding.clone(), count - 1),
                _ => delta.resolved.push(finding.clone()),
            }
        }
        for finding in only_in(new, old) {
            let count = self.findings.entry(finding.clone()).or_default();
            *count += 1;
            delta
                .findings
                .extend((*count == 1).then(|| finding.clone()));
        }
    }

    fn commit_owned(&mut self, id: ObjectRef, owned: Option<Owned>, delta: &mut Delta) {
        if !replace(&mut self.owned, &id, owned.clone()) {
            return;
        }
        if self.world.config.standalone
            && let Some(Owned::Apply(manifest)) = &owned
            && let Ok(Some(object)) = decode::from_file((**manifest).clone())
        {
            self.apply(Change::Put(object));
        }
        delta.owned.push((id, owned));
    }
}

/// The items of one sorted list that another lacks.
fn only_in<'a, T: Ord>(these: &'a [T], those: &'a [T]) -> impl Iterator<Item = &'a T> {
    these
        .iter()
        .filter(|item| those.binary_search(item).is_err())
}

/// Sets or removes an entry, and returns whether that changed it.
fn replace<V: Clone + PartialEq>(
    map: &mut OrdMap<ObjectRef, V>,
    id: &ObjectRef,
    value: Option<V>,
) -> bool {
    if map.get(id) == value.as_ref() {
        return false;
    }
    match value {
        Some(value) => map.insert(id.clone(), value),
        None => map.remove(id),
    };
    true
}
