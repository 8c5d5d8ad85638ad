//! Stands in for the engine and the API servers, so that whole plans can be run thousands of times.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::kinds::{Component, Feed};
use crate::member::{self, Member};
use crate::object::{Key, Object, items};
use crate::plan::{Planner, Tombstone, Unit, WriteStates};
use crate::world::{MemberState, Place, Topic, World};
use crate::write::{Address, Done, Removal, Write};
use crate::{Fault, Options, keys};

pub type Stored = BTreeMap<(Place, Feed, Key), Value>;

/// A plan takes several rounds, since each step waits for the answer to the one before.
const MAX_ROUNDS: usize = 32;

pub struct Clusters {
    pub stored: Stored,
    /// How many applies and patches have been sent.
    pub writes: usize,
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
            writes: 0,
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

    pub fn label(&mut self, member: &Key, key: &str, value: &str) {
        let labels = &mut self.world.members.get_mut(member).unwrap().member.labels;
        labels.insert(key.into(), value.into());
    }

    /// As when a member's object is deleted from the hub.
    pub fn remove(&mut self, key: &Key) {
        self.world.remove_member(key, self.now);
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
        let old_spec = raw["spec"].clone();
        merge(&mut raw, patch);
        if *feed == Feed::Placements && raw["spec"] != old_spec {
            raw["metadata"]["generation"] =
                json!(raw["metadata"]["generation"].as_i64().unwrap_or(0) + 1);
        }
        let object = Arc::new(Object::new(feed, serde_json::from_value(raw.clone()).ok()?));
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
        self.world.ledgers.clear();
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
        self.settle_for(8);
        self.settle_for(2)
    }

    /// Settles, and again after some seconds.
    pub fn settle_for(&mut self, seconds: u64) -> usize {
        self.settle();
        self.wait(seconds);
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
                    .flat_map(|it| Unit::about(place, feed, it, &self.world.options)),
            );
        }
        units.extend(self.write_states.keys().cloned());
        let mut made = 0;
        let mut refused = 0;
        while let Some(unit) = units.pop_first() {
            let mut write_states = self.write_states.remove(&unit).unwrap_or_default();
            let mut planner = Planner::new(&self.world, &write_states, self.now, self.time);
            unit.plan(&mut planner);
            let mut plan = planner.finish();
            let (woken, topics) = self.world.publish(&unit, &mut plan);
            made += woken.len() + topics.len();
            units.extend(woken.into_iter().filter(|other| *other > unit));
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
            Write::Apply {
                manifest,
                version,
                claim,
                ..
            } => {
                let existing = self
                    .world
                    .tables
                    .get(&(address.place.clone(), address.feed.clone()));
                let existing = existing.and_then(|table| table.objects.get(&address.key));
                if version.is_none() && existing.is_some_and(|it| !claim.covers(it)) {
                    return None;
                }
                let manifest = &manifest.content;
                let before = self.applied.insert(id(address), manifest.clone());
                let mut patch = manifest.clone();
                drop_unnamed(&before.unwrap_or_default(), &mut patch);
                let fields = field_set(manifest);
                patch["metadata"]["managedFields"] = json!([{ "manager": keys::FIELD_MANAGER, "operation": "Apply", "fieldsV1": fields }]);
                if address.feed == Feed::Copies(Component::HTTPRoute) {
                    let accepted = json!([{ "type": "Accepted", "status": "True" }]);
                    let parents = items(&manifest["spec"]["parentRefs"]).iter();
                    let parents: Value = parents
                        .map(|to| json!({ "parentRef": to, "conditions": accepted }))
                        .collect();
                    patch["status"] = json!({ "parents": parents });
                    // As a CRD's defaults do, this makes the copy differ from its manifest.
                    if let Some(Value::Object(rule)) = patch.pointer_mut("/spec/rules/0") {
                        rule.entry("matches").or_insert(json!([{}]));
                    }
                }
                if address.feed == Feed::Copies(Component::Deployment) {
                    let available = usize::from(manifest["spec"]["image"] != "bad");
                    patch["status"] = json!({ "replicas": 1, "updatedReplicas": 1, "availableReplicas": available });
                }
                patch
            }
            Write::Remove { claim, removal, .. } => {
                let stored = self.stored.get(&id(address)).cloned();
                let live = stored.and_then(|raw| Object::parse(&address.feed, raw).ok());
                match (live.filter(|live| claim.covers(live)), removal) {
                    (None, _) => {}
                    (Some(_), Removal::Release) => {
                        let marks = json!({ "labels": { keys::FLEET: null }, "annotations": { keys::OWNER: null } });
                        self.merge(address, &json!({ "metadata": marks }));
                    }
                    (Some(_), _) => self.erase(address),
                }
                return Some(Done::Gone);
            }
        };
        self.writes += 1;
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
        self.list(place.clone(), feed.clone());
        self.world
            .tables
            .entry((place.clone(), feed.clone()))
            .or_default()
            .set(feed, key, object);
    }

    /// Returns whether it is the feed's first list.
    fn list(&mut self, place: Place, feed: Feed) -> bool {
        let table = self.world.tables.entry((place, feed.clone())).or_default();
        table.resource = feed.resource().all_versions().next();
        table.is_namespaced = Some(feed.resource().kind != "ClusterWidget");
        std::mem::replace(&mut table.lists, 1) == 0
    }
}

pub fn id(address: &Address) -> (Place, Feed, Key) {
    (
        address.place.clone(),
        address.feed.clone(),
        address.key.clone(),
    )
}

/// The managed fields of a manifest, were all its lists atomic.
fn field_set(manifest: &Value) -> Value {
    let fields = manifest.as_object().into_iter().flatten();
    fields
        .map(|(name, value)| (format!("f:{name}"), field_set(value)))
        .collect()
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
