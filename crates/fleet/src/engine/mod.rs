//! The loop that owns the World: it takes in what happened, runs the plans that read it, and starts
//! their writes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::Client;
use prometheus_client::registry::Registry;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tombolo_cluster::Events;
use tombolo_cluster::lease::Leadership;

mod demand;
mod feeds;
mod members;
mod metrics;
mod writes;

use crate::Options;
use crate::kinds::{Component, Feed};
use crate::member::allowance::Allowance;
use crate::member::{self, link};
use crate::object::Key;
use crate::plan::{Planner, Tombstone, Unit, WriteStates};
use crate::world::{Place, Topic, World};
use metrics::Metrics;

/// How many inputs or plans to handle before other tasks get a turn.
const BATCH: usize = 64;
const IDLE: Duration = Duration::from_secs(1);
/// How long the watches outlast the Lease. Listing everything again after each late renewal would
/// make the next one late.
const LINGER: Duration = Duration::from_secs(30);

/// The fleet role of a hub.
pub struct Fleet {
    hub: Client,
    options: Options,
    metrics: Metrics,
}

/// The state of one term as leader. Dropping it ends every watch and write.
struct Engine {
    world: World,
    hub: Client,
    leadership: Leadership,
    metrics: Metrics,
    events: Events,
    inputs: mpsc::Sender<Input>,
    /// The clusters that can be reached.
    sessions: HashMap<Place, feeds::Session>,
    links: HashMap<Key, link::Link>,
    /// What was being read from each member that turned out too large.
    overflows: HashMap<Key, HashSet<Feed>>,
    /// The last number given to a watch or a link, by which inputs from an ended one are told
    /// apart.
    serial: u64,
    units: HashMap<Unit, UnitState>,
    readers: HashMap<Topic, HashSet<Unit>>,
    dirty: BTreeSet<Unit>,
    alarms: BTreeSet<(Instant, Unit)>,
    /// The feeds that no plan reads any more, and since when.
    unread: HashMap<(Place, Feed), Instant>,
    tasks: JoinSet<()>,
}

#[derive(Default)]
struct UnitState {
    reads: HashSet<Topic>,
    write_states: WriteStates,
    tombstones: Vec<(Key, Tombstone)>,
    alarm: Option<Instant>,
    /// Until when it should not run again.
    rests_until: Option<Instant>,
}

enum Input {
    Watched {
        place: Place,
        feed: Feed,
        watch: u64,
        news: feeds::News,
    },
    Link {
        member: Key,
        link: u64,
        state: Result<Client, crate::Fault>,
    },
    Finished(writes::Finished),
}

impl Fleet {
    pub fn new(hub: Client, options: Options, registry: &mut Registry) -> Self {
        Self {
            hub,
            options,
            metrics: Metrics::new(registry),
        }
    }

    /// Works while this replica leads, and never returns. A standby holds no connection to a
    /// member.
    pub async fn run(self, mut leadership: Leadership) {
        loop {
            while !leadership.is_leader() {
                leadership.changed().await;
            }
            let (inputs, inbox) = mpsc::channel(1024);
            self.engine(leadership.clone(), inputs).run(inbox).await;
            self.metrics.forget_members();
        }
    }

    fn engine(&self, leadership: Leadership, inputs: mpsc::Sender<Input>) -> Engine {
        Engine {
            world: World::new(self.options.clone(), Instant::now()),
            hub: self.hub.clone(),
            leadership,
            metrics: self.metrics.clone(),
            events: Events::new(&self.hub, "tombolo.dev/fleet"),
            inputs,
            sessions: HashMap::new(),
            links: HashMap::new(),
            overflows: HashMap::new(),
            serial: 0,
            units: HashMap::new(),
            readers: HashMap::new(),
            dirty: BTreeSet::new(),
            alarms: BTreeSet::new(),
            unread: HashMap::new(),
            tasks: JoinSet::new(),
        }
    }
}

impl Engine {
    async fn run(mut self, mut inbox: mpsc::Receiver<Input>) {
        self.open(Place::Hub, self.hub.clone(), Allowance::unlimited());
        let placed = Component::ALL.iter().copied().map(Feed::Placed);
        for feed in member::FEEDS
            .into_iter()
            .chain([
                Feed::Reports,
                Feed::GatewayDns,
                Feed::Placements,
                Feed::Revisions,
            ])
            .chain(placed)
        {
            self.follow(&Place::Hub, &feed);
        }
        if self.world.options.external_dns {
            self.follow(&Place::Hub, &Feed::DnsEndpoints);
        }
        let mut inputs = Vec::new();
        let mut last_led = Instant::now();
        while last_led.elapsed() < LINGER || self.leadership.is_leader() {
            if self.dirty.is_empty() || !self.leadership.is_leader() {
                let until = self
                    .alarms
                    .first()
                    .map_or(IDLE, |(at, _)| at.saturating_duration_since(Instant::now()));
                tokio::time::timeout(until.min(IDLE), inbox.recv_many(&mut inputs, BATCH))
                    .await
                    .ok();
            } else {
                tokio::task::yield_now().await;
                inputs.extend(std::iter::from_fn(|| inbox.try_recv().ok()).take(BATCH));
            }
            for input in inputs.drain(..) {
                match input {
                    Input::Watched {
                        place,
                        feed,
                        watch,
                        news,
                    } => self.watched(&place, &feed, watch, news),
                    Input::Link {
                        member,
                        link,
                        state,
                    } => self.linked(&member, link, state),
                    Input::Finished(finished) => self.finished(finished),
                }
            }
            while self
                .alarms
                .first()
                .is_some_and(|(at, _)| *at <= Instant::now())
            {
                self.dirty
                    .extend(self.alarms.pop_first().map(|(_, unit)| unit));
            }
            if self.leadership.is_leader() {
                last_led = Instant::now();
                for _ in 0..BATCH {
                    let Some(unit) = self.dirty.pop_first() else {
                        break;
                    };
                    self.plan_unless_resting(unit);
                }
                self.end_unread_watches();
            } else {
                // Our writes have been cut short, and another replica may be making its own.
                let time = Timestamp::now();
                self.world
                    .members
                    .values_mut()
                    .for_each(|member_state| member_state.doubt(time));
            }
            while self.tasks.try_join_next().is_some() {}
        }
    }

    fn plan_unless_resting(&mut self, unit: Unit) {
        let resting = self.units.get_mut(&unit).and_then(|state| {
            let until = state.rests_until.filter(|until| Instant::now() < *until)?;
            Some((state.alarm.replace(until), until))
        });
        let Some((alarm, until)) = resting else {
            return self.plan(unit);
        };
        // The plan will set its own alarm again.
        if let Some(at) = alarm {
            self.alarms.remove(&(at, unit.clone()));
        }
        self.alarms.insert((until, unit));
    }

    fn plan(&mut self, unit: Unit) {
        let mut state = self.units.remove(&unit).unwrap_or_default();
        let mut planner = Planner::new(
            &self.world,
            &state.write_states,
            Instant::now(),
            Timestamp::now(),
        );
        let has_subject = unit.plan(&mut planner);
        let mut plan = planner.finish();
        self.metrics.planned(&unit);

        for topic in &plan.reads {
            if let Topic::Feed(place, feed) = topic {
                self.follow(place, feed);
            }
        }
        let (units, topics) = self.world.publish(&unit, &mut plan);
        self.dirty.extend(units);
        for topic in &topics {
            self.touch(topic);
        }
        if plan.tombstones != state.tombstones {
            self.world
                .exchange_tombstones(&state.tombstones, &plan.tombstones);
            self.dirty.extend(
                plan.tombstones
                    .iter()
                    .map(|(member, _)| Unit::Report(member.clone())),
            );
        }
        let retry = self.start_writes(&unit, &mut state.write_states, plan.writes);
        let is_over = !has_subject && state.write_states.is_empty();
        if is_over {
            plan.reads.clear();
        }
        for topic in state.reads.difference(&plan.reads) {
            if self
                .readers
                .get_mut(topic)
                .is_some_and(|units| units.remove(&unit) && units.is_empty())
            {
                self.readers.remove(topic);
                self.note_unread(topic);
            }
        }
        for topic in plan.reads.difference(&state.reads) {
            self.readers
                .entry(topic.clone())
                .or_default()
                .insert(unit.clone());
        }
        if let Some(at) = state.alarm {
            self.alarms.remove(&(at, unit.clone()));
        }
        if !is_over {
            let alarm = retry.into_iter().chain(plan.alarm).min();
            self.alarms.extend(alarm.map(|at| (at, unit.clone())));
            self.units.insert(
                unit,
                UnitState {
                    reads: plan.reads,
                    write_states: state.write_states,
                    tombstones: plan.tombstones,
                    alarm,
                    rests_until: (!plan.pause.is_zero()).then(|| Instant::now() + plan.pause),
                },
            );
        }
    }

    fn touch(&mut self, topic: &Topic) {
        self.dirty
            .extend(self.readers.get(topic).into_iter().flatten().cloned());
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}
