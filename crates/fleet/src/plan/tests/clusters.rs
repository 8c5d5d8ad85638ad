//! Stands in for the engine and the API servers, so that whole plans can be run thousands of times.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::kinds::{Component, Feed};
use crate::member::{self, Member};
use crate::object::{Key, Object, digest_of, items};
use crate::plan::{Planner, Tombstone, Unit, WriteStates};
use crate::world::{MemberState, Place, Topic, World};
use crate::write::{Address, Done, Write};
use crate::{Fault, Options, keys};

pub type Stored = BTreeMap<(Place, Feed, Key), Value>;

/// A plan takes several rounds, since each step waits for the answer to the one before.
const MAX_ROUNDS: usize = 16;

pub struct Clusters {
    pub stored: Stored,
    world: World,
    write_states: HashMap<Unit, WriteStates>,
    tombstones: HashMap<Unit, Vec<(Key, Tombstone)>>,
    /// The last manifest that we applied to each object.
    applied: Stored,
    uids: u64,
    now: Instant,
    time: Timestamp,
}

impl Clusters {
    pub fn new() -> Self {
        let options = Options {
            access: member::Restrictions::default(),
            dns_namespace: "xcc-dns".to_owned(),
            domain_suffix: "xcc.test".to_owned(),
            route_zones: vec!["fleet.test".to_owned()],
            name_ttl: 5,
            grace: Duration::from_secs(30),
            external_dns: true,
        };
        let now = Instant::now();
        let time = Timestamp::UNIX_EPOCH;
        let world = World {
            knows_members: true,
            ..World::new(options, now)
        };
        let (stored, write_states, tombstones) = Default::default();
        let mut clusters = Self {
            stored,
            world,
            write_states,
            tombstones,
            applied: Stored::new(),
            uids: 0,
            now,
            time,
        };
        clusters.wait(60);
        clusters
    }

    pub fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
        self.time += Duration::from_secs(seconds);
    }

    pub fn join(&mut self, key: &Key) {
        let secret = Object {
            key: key.clone(),
            ..Object::default()
        };
        let member = Member::find(key, |feed, _| {
            (feed == Feed::MemberSecrets).then_some(&secret)
        })
        .unwrap();
        self.world
            .members
            .insert(key.clone(), MemberState::new(member, None, self.time));
    }

    /// As when a member's object is deleted from the hub.
    pub fn remove(&mut self, key: &Key) {
        self.world.members.remove(key);
        self.world.forget(&Place::Member(key.clone()));
        self.world.last_departure = self.now;
    }

    /// Stops a member's API server.
    pub fn cut_off(&mut self, key: &Key) {
        let outage = (Fault::new("Unreachable", "no answer"), self.now);
        self.world.members.get_mut(key).unwrap().outage = Some(outage);
    }

    /// As when a new leader has never reached the members that are cut off.
    pub fn restart(&mut self) {
        self.forget_writes();
        let members = &self.world.members;
        self.world.tables.retain(|(place, _), _| match place {
            Place::Hub => true,
            Place::Member(key) => members[key].outage.is_none(),
        });
    }

    /// Merges fields into an object, making it if need be. `None` if an API server could not read
    /// the result.
    pub fn merge(&mut self, address: &Address, patch: &Value) -> Option<Arc<Object>> {
        let Address { key, feed, .. } = address;
        self.uids += 1;
        let new = json!({ "metadata": { "namespace": key.namespace, "name": key.name, "uid": self.uids.to_string() } });
        let mut raw = self.stored.get(&id(address)).cloned().unwrap_or(new);
        merge(&mut raw, patch);
        let object = Arc::new(Object::new(
            *feed,
            serde_json::from_value(raw.clone()).ok()?,
        ));
        self.stored.insert(id(address), raw);
        self.show(address, Some(object.clone()));
        if object.is_deleting && object.finalizers.is_empty() {
            self.erase(address);
        }
        Some(object)
    }

    pub fn delete(&mut self, address: &Address) {
        self.merge(
            address,
            &json!({ "metadata": { "deletionTimestamp": "2026-01-01T00:00:00Z" } }),
        );
    }

    /// As when another replica becomes the leader.
    pub fn forget_writes(&mut self) {
        self.write_states.clear();
        self.tombstones.clear();
        self.world.asked_tombstones.clear();
        self.world
            .members
            .values_mut()
            .for_each(|member_state| member_state.doubt(self.time));
    }

    /// Runs rounds until no write succeeds, and returns how many writes the plans still ask for.
    pub fn settle(&mut self) -> usize {
        for _ in 0..MAX_ROUNDS {
            if let (0, refused) = self.round() {
                return refused;
            }
        }
        panic!("the plans still write after {MAX_ROUNDS} rounds");
    }

    /// Settles, and again once every answer has expired.
    pub fn outlast_answers(&mut self) -> usize {
        self.settle();
        self.wait(8);
        self.settle()
    }

    /// Plans every unit once and makes its writes. Returns how many succeeded and how many were
    /// refused.
    pub fn round(&mut self) -> (usize, usize) {
        let mut units: BTreeSet<_> = self
            .world
            .members
            .keys()
            .cloned()
            .map(Unit::Report)
            .collect();
        for ((place, feed), table) in &self.world.tables {
            units.extend(
                table
                    .objects
                    .values()
                    .flat_map(|it| Unit::about(place, *feed, it, &self.world.options)),
            );
        }
        units.extend(self.write_states.keys().cloned());
        let mut made = 0;
        let mut refused = 0;
        for unit in units {
            let mut write_states = self.write_states.remove(&unit).unwrap_or_default();
            let mut planner = Planner::new(&self.world, &write_states, self.now, self.time);
            unit.plan(&mut planner);
            let plan = planner.finish();
            let asked = self
                .tombstones
                .insert(unit.clone(), plan.tombstones.clone())
                .unwrap_or_default();
            self.world.exchange_tombstones(&asked, &plan.tombstones);
            made += usize::from(asked != plan.tombstones);
            for topic in plan.reads {
                if let Topic::Feed(place, feed) = topic
                    && self.is_reachable(&place)
                {
                    made += usize::from(self.list(place, feed));
                }
            }
            write_states.retain(|id, _| plan.writes.contains_key(id));
            for (id, write) in plan.writes {
                let Some(write) = write else { continue };
                let result = self
                    .perform(&id.address, &write)
                    .ok_or_else(|| Fault::new("Rejected", "it is invalid"));
                *(if result.is_ok() {
                    &mut made
                } else {
                    &mut refused
                }) += 1;
                write_states
                    .entry(id)
                    .or_default()
                    .finish(write, result, self.now);
            }
            self.write_states.insert(unit, write_states);
        }
        (made, refused)
    }

    fn perform(&mut self, address: &Address, write: &Write) -> Option<Done> {
        let patch = match write {
            Write::Patch(patch)
            | Write::PatchUnlessLeaving(patch, ..)
            | Write::PatchStatus(patch) => patch.clone(),
            Write::Apply { manifest, .. } => {
                let before = self.applied.insert(id(address), manifest.clone());
                let mut patch = manifest.clone();
                drop_unnamed(&before.unwrap_or_default(), &mut patch);
                let fields = json!({ "f:digest": digest_of(manifest) });
                patch["metadata"]["managedFields"] = json!([{ "manager": keys::FIELD_MANAGER, "operation": "Apply", "fieldsV1": fields }]);
                if address.feed == Feed::Copies(Component::HTTPRoute) {
                    let accepted = json!([{ "type": "Accepted", "status": "True" }]);
                    let parents = items(&manifest["spec"]["parentRefs"]).iter();
                    let parents: Value = parents
                        .map(|to| json!({ "parentRef": to, "conditions": accepted }))
                        .collect();
                    patch["status"] = json!({ "parents": parents });
                }
                patch
            }
            Write::Remove { .. } => {
                self.erase(address);
                return Some(Done::Gone);
            }
        };
        self.merge(address, &patch).map(Done::Wrote)
    }

    fn is_reachable(&self, place: &Place) -> bool {
        let Place::Member(key) = place else {
            return true;
        };
        self.world
            .members
            .get(key)
            .is_some_and(|it| it.outage.is_none())
    }

    fn erase(&mut self, address: &Address) {
        self.applied.remove(&id(address));
        self.stored.remove(&id(address));
        self.show(address, None);
    }

    fn show(&mut self, Address { place, feed, key }: &Address, object: Option<Arc<Object>>) {
        self.list(place.clone(), *feed);
        self.world
            .tables
            .entry((place.clone(), *feed))
            .or_default()
            .set(*feed, key, object);
    }

    /// Returns whether it is the feed's first list.
    fn list(&mut self, place: Place, feed: Feed) -> bool {
        let table = self.world.tables.entry((place, feed)).or_default();
        table.resource.get_or_insert_with(|| feed.resource().best());
        std::mem::replace(&mut table.lists, 1) == 0
    }
}

pub fn id(address: &Address) -> (Place, Feed, Key) {
    (address.place.clone(), address.feed, address.key.clone())
}

/// Turns a manifest into a merge patch that also removes what only the one before it named.
fn drop_unnamed(before: &Value, manifest: &mut Value) {
    let (Some(before), Some(fields)) = (before.as_object(), manifest.as_object_mut()) else {
        return;
    };
    for (name, old) in before {
        let absent = if old.is_object() {
            json!({})
        } else {
            Value::Null
        };
        drop_unnamed(old, fields.entry(name).or_insert(absent));
    }
}

/// RFC 7386, but that resource versions are not kept.
fn merge(value: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else {
        return *value = patch.clone();
    };
    let mut fields = value.as_object().cloned().unwrap_or_default();
    for (name, change) in changes
        .iter()
        .filter(|(name, _)| *name != "resourceVersion")
    {
        match change {
            Value::Null => _ = fields.remove(name),
            _ => merge(fields.entry(name).or_insert(Value::Null), change),
        }
    }
    *value = fields.into();
}
