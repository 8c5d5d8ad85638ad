//! A unit's only way to read and to write, which records both.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use imbl::OrdMap;
use tombolo_api::status::{Body, Status};
use tombolo_api::{
    Finding, Map, Meta, Object, ObjectRef, Owned, Record, Severity, Spec, Store, Str,
};
use tombolo_model::matching::Paths;
use tombolo_model::peers::{self, View};
use tombolo_model::{self as model, Model, Observed, Origin, UpstreamId};

use super::groups::Groups;
use super::{Topic, Unit};
use crate::Config;
use crate::class::Class;
use crate::exposure::Exposed;
use crate::exposure::bindings::Bindings;
use crate::fault::Fault;
use crate::gateway::Plan;
use crate::gateway::conflicts::Conflicts;
use crate::gateway::parent::Parent;
use crate::gateway::set::{DeclaredSet, SettledSet};
use crate::nginx::controller::Controller;
use crate::nginx::host::{Host, HostPart};
use crate::route::Placement;

/// Everything that units read.
pub(super) struct World {
    pub config: Config,
    pub store: Store,
    pub observed: Observed,
    /// From the proxies, once they have reported.
    pub fleet: Option<Arc<View>>,
    pub groups: Groups,
    pub derived: HashMap<Unit, Derived>,
    pub hasher: RandomState,
}

pub(crate) struct Context<'w> {
    pub config: &'w Config,
    world: &'w World,
    unit: &'w Unit,
    output: Output,
}

#[derive(Default)]
pub(super) struct Output {
    pub reads: Vec<u64>,
    pub joins: Vec<Topic>,
    pub findings: Vec<Finding>,
    pub owned: BTreeMap<ObjectRef, Owned>,
    pub derived: Option<Derived>,
    pub status: Option<Status>,
    pub part: Option<Part>,
}

/// A unit's entry in the Model. `None` removes it.
pub(super) enum Part {
    Gateway(Origin, Option<model::Gateway>),
    ListenerSet(Origin, Option<model::ListenerSet>),
    Route(Origin, Option<Arc<model::Route>>),
    Upstream(UpstreamId, Option<model::Upstream>),
    Policy(Origin, Option<Arc<model::TrafficPolicy>>),
    Consumer(Origin, Option<model::kong::Consumer>),
    Name(Str, Option<model::dns::Entry>, Option<peers::Host>),
    Peering(Arc<peers::Peering>),
    Kong(Arc<model::kong::Kong>),
}

macro_rules! derived {
    ($($getter:ident($($id:ident)?): $unit:ident => $variant:ident($value:ty),)*) => {
        /// What a unit leaves for later ones. They run again only if it differs from last time.
        #[derive(PartialEq)]
        pub(crate) enum Derived { $($variant(Box<$value>),)* Host(Box<Host>) }

        $(impl From<$value> for Derived {
            fn from(value: $value) -> Self { Self::$variant(Box::new(value)) }
        })*

        impl<'w> Context<'w> {
            $(pub fn $getter(&mut self, $($id: &ObjectRef)?) -> Option<&'w $value> {
                match self.result(&Unit::$unit$(($id.clone()))?)? {
                    Derived::$variant(value) => Some(value),
                    _ => None,
                }
            })*
        }
    };
}

derived! {
    certificate(id): Certificate => Certificate(Result<Arc<model::Certificate>, String>),
    class(id): Class => Class(Class),
    plan(id): Gateway => Plan(Plan),
    declared_set(id): DeclaredSet => DeclaredSet(DeclaredSet),
    conflicts(id): Conflicts => Conflicts(Conflicts),
    settled_set(id): SettledSet => SettledSet(SettledSet),
    policy(id): Policy => Policy(crate::policy::ResolvedPolicy),
    parent(id): Parent => Parent(Parent),
    bindings(): Bindings => Bindings(Bindings),
    own_exposure(id): Exposure => Exposed(Exposed),
    shared_exposure(id): SharedExposure => Shared(crate::exposure::shared::Shared),
    import_names(id): Import => Names(crate::imports::Names),
    route_placement(id): Route => Placement(Placement),
    ingress_paths(id): Ingress => Paths(Paths),
    nginx_controller(): NginxController => Controller(Arc<Controller>),
    host_part(id): HostPart => HostPart(HostPart),
    peering(): Peering => Peering(Arc<peers::Peering>),
}

impl From<Host> for Derived {
    fn from(host: Host) -> Self {
        Self::Host(Box::new(host))
    }
}

impl World {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            store: Store::default(),
            observed: Observed::default(),
            fleet: None,
            groups: Groups::default(),
            derived: HashMap::new(),
            hasher: RandomState::new(),
        }
    }

    pub fn digest_of_result(&self, unit: &Unit) -> u64 {
        self.hasher.hash_one((u8::MAX, unit))
    }
}

impl<'w> Context<'w> {
    pub(super) fn new(world: &'w World, unit: &'w Unit) -> Self {
        Self {
            config: &world.config,
            world,
            unit,
            output: Output::default(),
        }
    }

    pub(super) fn finish(mut self) -> Output {
        fn tidy<T: Ord>(items: &mut Vec<T>) {
            items.sort_unstable();
            items.dedup();
        }
        tidy(&mut self.output.reads);
        tidy(&mut self.output.joins);
        tidy(&mut self.output.findings);
        self.output
    }

    /// The object, unless it is absent or invalid.
    pub fn get<T: Spec>(&mut self, id: &ObjectRef) -> Option<&'w Record<T>> {
        if self.unit.subject() != Some(id) {
            self.read(&Topic::Object(id.clone()));
        }
        self.world.store.get(id).and_then(T::of).map(Arc::as_ref)
    }

    /// Those of an object that a policy can select by them.
    pub fn labels(&mut self, id: &ObjectRef) -> Option<&'w Map> {
        self.read(&Topic::Object(id.clone()));
        self.world.store.get(id).map(Object::labels)
    }

    /// The members of a group that have this type.
    pub fn all<T: Spec + 'w>(
        &mut self,
        topic: Topic,
    ) -> impl Iterator<Item = &'w Record<T>> + use<'w, T> {
        let store = &self.world.store;
        self.members(topic)
            .filter_map(|id| store.get(id).and_then(T::of).map(Arc::as_ref))
    }

    pub fn members(&mut self, topic: Topic) -> impl Iterator<Item = &'w ObjectRef> + use<'w> {
        self.read(&topic);
        self.world.groups.members(&topic)
    }

    pub fn children(&mut self, parent: Topic) -> impl Iterator<Item = &'w Topic> + use<'w> {
        self.read(&parent);
        self.world.groups.children(&parent)
    }

    pub fn count(&mut self, topic: Topic) -> usize {
        self.read(&topic);
        self.world.groups.count(&topic)
    }

    pub fn observed(&mut self) -> &'w Observed {
        self.read(&Topic::Observed);
        &self.world.observed
    }

    /// What the proxies know of the fleet. The unit is woken only by the part of it that `about` names.
    pub fn fleet(&mut self, about: Topic) -> Option<&'w View> {
        self.read(&about);
        self.world.fleet.as_deref()
    }

    /// Why Kong left an object out. Unlike [`Self::observed`], it wakes the unit only when this
    /// changes.
    pub fn rejection(&mut self, origin: Origin) -> Option<&'w Str> {
        let why = self
            .world
            .observed
            .kong
            .as_ref()
            .and_then(|report| report.rejected.get(&origin));
        self.read(&Topic::Rejection(origin));
        why
    }

    /// Unset for a host on which no Ingress asks for anything.
    pub fn nginx_host(&mut self, class: &Str, name: Option<&Str>) -> Option<&'w Host> {
        match self.result(&Unit::Host(class.clone(), name.cloned()))? {
            Derived::Host(host) => Some(host),
            _ => None,
        }
    }

    /// What [`Unit::NginxController`] derived when it last ran.
    pub fn last_controller(&self) -> Option<&'w Arc<Controller>> {
        match self.world.derived.get(&Unit::NginxController)? {
            Derived::Controller(controller) => Some(controller),
            _ => None,
        }
    }

    fn read(&mut self, topic: &Topic) {
        if topic.unit().as_ref() != Some(self.unit) {
            self.output.reads.push(self.world.hasher.hash_one(topic));
        }
    }

    fn result(&mut self, unit: &Unit) -> Option<&'w Derived> {
        debug_assert!(unit < self.unit, "{:?} reads the later {unit:?}", self.unit);
        self.output.reads.push(self.world.digest_of_result(unit));
        self.world.derived.get(unit)
    }

    pub fn derive(&mut self, result: impl Into<Derived>) {
        self.output.derived = Some(result.into());
    }

    /// Adds the unit's subject to a group.
    pub fn join(&mut self, topic: Topic) {
        self.output.joins.push(topic);
    }

    /// Sets the status of the unit's subject.
    pub fn set_status(&mut self, subject: &Meta, body: Body) {
        self.output.status = Some(Status {
            generation: subject.generation,
            body,
        });
    }

    pub fn own(&mut self, id: ObjectRef, owned: Owned) {
        self.output.owned.insert(id, owned);
    }

    pub fn error(
        &mut self,
        object: &ObjectRef,
        reason: &'static str,
        field: impl Display,
        message: impl Display,
    ) {
        self.fault(object, Fault::new(reason, message.to_string()).at(field));
    }

    pub fn warn(
        &mut self,
        object: &ObjectRef,
        reason: &'static str,
        field: impl Display,
        message: impl Display,
    ) {
        let fault = Fault::new(reason, message.to_string()).at(field);
        self.report(Severity::Warning, object, fault);
    }

    /// Reports a fault that has no place in the object's status.
    pub fn fault(&mut self, object: &ObjectRef, fault: Fault) {
        self.report(Severity::Error, object, fault);
    }

    fn report(&mut self, severity: Severity, object: &ObjectRef, fault: Fault) {
        self.output.findings.push(Finding {
            object: object.clone(),
            severity,
            reason: fault.reason,
            field: fault.field,
            message: fault.message,
            missing: fault.missing.map(|id| *id),
        });
    }

    pub fn put_gateway(&mut self, origin: Origin, gateway: Option<model::Gateway>) {
        self.output.part = Some(Part::Gateway(origin, gateway));
    }

    pub fn put_listener_set(&mut self, origin: Origin, set: Option<model::ListenerSet>) {
        self.output.part = Some(Part::ListenerSet(origin, set));
    }

    pub fn put_route(&mut self, origin: Origin, route: Option<Arc<model::Route>>) {
        self.output.part = Some(Part::Route(origin, route));
    }

    pub fn put_upstream(&mut self, id: UpstreamId, upstream: Option<model::Upstream>) {
        self.output.part = Some(Part::Upstream(id, upstream));
    }

    pub fn put_policy(&mut self, origin: Origin, policy: Option<Arc<model::TrafficPolicy>>) {
        self.output.part = Some(Part::Policy(origin, policy));
    }

    pub fn put_consumer(&mut self, origin: Origin, consumer: Option<model::kong::Consumer>) {
        self.output.part = Some(Part::Consumer(origin, consumer));
    }

    pub fn put_kong(&mut self, kong: model::kong::Kong) {
        self.output.part = Some(Part::Kong(Arc::new(kong)));
    }

    pub fn put_name(
        &mut self,
        name: Str,
        entry: Option<model::dns::Entry>,
        host: Option<peers::Host>,
    ) {
        self.output.part = Some(Part::Name(name, entry, host));
    }

    pub fn put_peering(&mut self, peering: Arc<peers::Peering>) {
        self.output.part = Some(Part::Peering(peering));
    }
}

impl Part {
    /// Returns whether the Model changed. An equal entry is left in place, so that data planes see
    /// no difference.
    pub(super) fn apply(self, model: &mut Model) -> bool {
        fn set<K: Ord + Clone, V: PartialEq + Clone>(
            map: &mut OrdMap<K, V>,
            key: K,
            value: Option<V>,
        ) -> bool {
            if map.get(&key) == value.as_ref() {
                return false;
            }
            match value {
                Some(value) => map.insert(key, value),
                None => map.remove(&key),
            };
            true
        }
        match self {
            Self::Gateway(origin, gateway) => {
                set(&mut model.gateways, origin, gateway.map(Arc::new))
            }
            Self::ListenerSet(origin, new) => {
                set(&mut model.listener_sets, origin, new.map(Arc::new))
            }
            Self::Route(origin, route) => set(&mut model.routes, origin, route),
            Self::Upstream(id, upstream) => set(&mut model.upstreams, id, upstream.map(Arc::new)),
            Self::Policy(origin, policy) => set(&mut model.policies, origin, policy),
            Self::Consumer(origin, consumer) => {
                set(&mut model.consumers, origin, consumer.map(Arc::new))
            }
            Self::Kong(kong) => std::mem::replace(&mut model.kong, kong) != model.kong,
            Self::Name(name, entry, host) => {
                set(&mut model.hosts, name.clone(), host.map(Arc::new))
                    | set(&mut model.dns.names, name, entry)
            }
            Self::Peering(peering) => model.peering.replace(peering) != model.peering,
        }
    }
}
