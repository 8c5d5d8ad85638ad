//! All that has been observed, as plain data.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use k8s_openapi::jiff::Timestamp;
use tombolo_api::Str;
use tombolo_api::keys::{OWN_PEER, SERVICE_NAME};
use tombolo_cluster::watch::ReadError;

use crate::kinds::Feed;
use crate::member::Member;
use crate::object::{Key, Object};
use crate::orders::Ledger;
use crate::plan::{Plan, REMOVAL_DELAY, STRAGGLER_DELAY, Tombstone, Unit};
use crate::template::Source;
use crate::{Fault, Options, drain, peer, plan};

pub(crate) struct World {
    pub options: Options,
    pub tables: HashMap<(Place, Feed), Table>,
    pub members: BTreeMap<Key, MemberState>,
    /// Whether every kind that can define a member has been read. Until then, a member that is not
    /// known may exist.
    pub knows_members: bool,
    /// When this replica began to lead.
    pub started: Instant,
    pub members_known_at: Instant,
    /// When a member last left each namespace, as far as that still matters.
    pub departures: HashMap<Str, Instant>,
    /// By member, the tombstones that plans are asking for.
    pub asked_tombstones: HashMap<Key, BTreeSet<Tombstone>>,
    /// For each hub object that has given orders.
    pub ledgers: HashMap<Source, Ledger>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Place {
    Hub,
    Member(Key),
}

/// A member, and how our connection to it stands.
pub(crate) struct MemberState {
    pub member: Member,
    /// Why it cannot be reached, and since when it has not been.
    pub outage: Option<(Fault, Instant)>,
    /// Until when a write whose end we have not seen may still create a copy.
    pub in_doubt_until: Timestamp,
}

/// What a plan can read, and so be woken by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    /// Which members a namespace has, and whether they can be reached.
    Members(Str),
    Member(Key),
    /// Whether a hub object has given orders.
    Orders(Source),
    /// Its order for the member with this name.
    Order(Source, Str),
    /// Whether a feed can be read.
    Feed(Place, Feed),
    Object(Place, Feed, Key),
    Group(Place, Feed, String),
}

/// The objects of one feed. They outlast a failure to read it.
#[derive(Default)]
pub(crate) struct Table {
    pub objects: HashMap<Key, Arc<Object>>,
    groups: HashMap<String, BTreeSet<Key>>,
    /// Counts the lists. With none, nothing is known.
    pub lists: u64,
    pub failure: Option<ReadError>,
    /// The latest change that the watch has delivered.
    pub revision: u64,
    /// The version in which the cluster serves it.
    pub resource: Option<kube::api::ApiResource>,
    /// For a kind that was looked up in the cluster: whether it has namespaces.
    pub is_namespaced: Option<bool>,
}

impl World {
    pub fn new(options: Options, now: Instant) -> Self {
        let (tables, members, asked_tombstones, ledgers) = Default::default();
        Self {
            options,
            tables,
            members,
            knows_members: false,
            started: now,
            members_known_at: now,
            departures: HashMap::new(),
            asked_tombstones,
            ledgers,
        }
    }

    pub fn remove_member(&mut self, key: &Key, now: Instant) {
        self.members.remove(key);
        self.forget(&Place::Member(key.clone()));
        self.departures.retain(|_, at| now < *at + REMOVAL_DELAY);
        self.departures.insert(key.namespace.clone(), now);
    }

    /// Makes a cluster's objects unknown.
    pub fn forget(&mut self, place: &Place) {
        self.tables.retain(|(of, _), _| of != place);
    }

    /// Takes the orders or the progress out of a unit's plan. Returns the units that have to run
    /// because of them, and the topics that have changed.
    pub fn publish(&mut self, unit: &Unit, plan: &mut Plan) -> (Vec<Unit>, Vec<Topic>) {
        let mut units = Vec::new();
        let mut topics = Vec::new();
        match unit {
            Unit::Source(source) => {
                let old = self.ledgers.remove(source);
                if old.is_some() != plan.orders.is_some() {
                    topics.push(Topic::Orders(source.clone()));
                }
                let mut ledger = old.unwrap_or_default();
                let has_orders = plan.orders.is_some();
                let orders = plan.orders.take().unwrap_or_default();
                for member in ledger.replace_orders(orders) {
                    topics.push(Topic::Order(source.clone(), member.clone()));
                    units.push(Unit::Copies(source.clone(), member));
                }
                if has_orders {
                    self.ledgers.insert(source.clone(), ledger);
                }
            }
            Unit::Copies(source, member) => {
                if let Some(ledger) = self.ledgers.get_mut(source)
                    && let Some(progress) = plan.progress.take()
                    && ledger.note(member, progress)
                {
                    units.push(Unit::Source(source.clone()));
                }
            }
            _ => {}
        }
        (units, topics)
    }

    /// Replaces the tombstones that a unit asked for with those that it asks for now.
    pub fn exchange_tombstones(&mut self, old: &[(Key, Tombstone)], new: &[(Key, Tombstone)]) {
        for (member, tombstone) in old {
            if self
                .asked_tombstones
                .get_mut(member)
                .is_some_and(|asked| asked.remove(tombstone) && asked.is_empty())
            {
                self.asked_tombstones.remove(member);
            }
        }
        for (member, tombstone) in new {
            self.asked_tombstones
                .entry(member.clone())
                .or_default()
                .insert(tombstone.clone());
        }
    }
}

impl MemberState {
    /// It starts in doubt, since another leader may just have written to it.
    pub fn new(member: Member, outage: Option<(Fault, Instant)>, time: Timestamp) -> Self {
        Self {
            member,
            outage,
            in_doubt_until: time + STRAGGLER_DELAY,
        }
    }

    pub fn is_too_large(&self) -> bool {
        self.outage
            .as_ref()
            .is_some_and(|(fault, _)| fault.reason == Fault::TOO_LARGE)
    }

    pub fn doubt(&mut self, time: Timestamp) {
        self.in_doubt_until = time + STRAGGLER_DELAY;
    }
}

impl Table {
    pub fn group(&self, name: &str) -> impl Iterator<Item = &Object> + use<'_> {
        self.groups
            .get(name)
            .into_iter()
            .flatten()
            .map(|key| &*self.objects[key])
    }

    /// Sets or removes an object, and returns the one that was there.
    pub fn set(&mut self, feed: &Feed, key: &Key, new: Option<Arc<Object>>) -> Option<Arc<Object>> {
        let old = self.objects.remove(key);
        for name in old.iter().flat_map(|old| groups_of(feed, old)) {
            if self
                .groups
                .get_mut(&name)
                .is_some_and(|keys| keys.remove(key) && keys.is_empty())
            {
                self.groups.remove(&name);
            }
        }
        if let Some(new) = new {
            for name in groups_of(feed, &new) {
                self.groups.entry(name).or_default().insert(key.clone());
            }
            self.objects.insert(key.clone(), new);
        }
        old
    }
}

/// The groups by which plans look an object up.
pub(crate) fn groups_of(feed: &Feed, object: &Object) -> Vec<String> {
    let sibling = |name: &str| object.key.sibling(name).to_string();
    match feed {
        Feed::Placed(_) | Feed::Placements | Feed::Revisions => {
            let Some(declared) = &object.declared else {
                return Vec::new();
            };
            let mut groups = plan::groups_of_routes(declared);
            if *feed == Feed::Revisions {
                // The mark of one that was copied from another namespace names a stranger.
                groups.extend(object.owner().filter(|it| *it == declared.source.owner()));
            } else {
                let wanted = declared.template().into_iter().flat_map(|it| it.ids.iter());
                groups.extend(wanted.map(|id| plan::group_wanting(&object.key.namespace, id)));
            }
            groups
        }
        Feed::GatewayDns => vec![object.key.namespace.to_string()],
        Feed::ServiceSlices => object
            .labels
            .get(SERVICE_NAME)
            .map(|name| sibling(name))
            .into_iter()
            .collect(),
        Feed::Reports if drain::is_asked_for(object) => vec![object.key.namespace.to_string()],
        Feed::DnsSlices => {
            let mut groups = plan::groups_of_slice(object);
            groups.extend(object.owner());
            groups
        }
        Feed::Peers if peer::is_own(object) => vec![OWN_PEER.to_owned()],
        Feed::Peers => {
            let unreached = plan::is_unreached(object).then(|| plan::UNREACHED.to_owned());
            object.owner().into_iter().chain(unreached).collect()
        }
        Feed::ImportedSlices => object.owner().into_iter().collect(),
        _ => Vec::new(),
    }
}
