//! The record that stands for a Kubernetes object.

use std::fmt;
use std::num::NonZeroI64;
use std::ops::Deref;
use std::sync::Arc;

use crate::decode::FieldError;
use crate::{Kind, Map, Str, core, discovery, gateway, ingress, kong, kong_plugin};

/// Names an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectRef {
    pub kind: Kind,
    /// Empty for a kind that has no namespace.
    pub namespace: Str,
    pub name: Str,
}

/// The metadata that every record keeps.
#[derive(Clone, Debug, PartialEq)]
pub struct Meta {
    pub id: ObjectRef,
    pub uid: Option<Str>,
    /// Seconds since the epoch.
    pub created: Option<NonZeroI64>,
    pub generation: u32,
    /// Deleted, but still held by a finalizer or a grace period.
    pub deleting: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record<T> {
    pub meta: Meta,
    pub spec: T,
}

/// An object that could not be decoded, or that an API server would have refused.
#[derive(Clone, Debug, PartialEq)]
pub struct Invalid {
    pub errors: Vec<FieldError>,
    /// The objects of its namespace that it names as targets. It may be meant to protect them.
    pub targets: Vec<Str>,
}

/// A type of record that an [`Object`] can hold.
pub trait Spec: Sized {
    fn of(object: &Object) -> Option<&Arc<Record<Self>>>;
    fn into_object(self, meta: Meta) -> Object;
}

macro_rules! objects {
    ($($variant:ident($spec:ty),)*) => {
        /// A record of any kind. It is cheap to clone.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Object { $($variant(Arc<Record<$spec>>)),* }

        impl Object {
            pub fn meta(&self) -> &Meta { match self { $(Self::$variant(record) => &record.meta),* } }

            /// Copies the record first if it is shared.
            pub fn meta_mut(&mut self) -> &mut Meta {
                match self { $(Self::$variant(record) => &mut Arc::make_mut(record).meta),* }
            }
        }

        $(impl Spec for $spec {
            fn of(object: &Object) -> Option<&Arc<Record<Self>>> {
                if let Object::$variant(record) = object { Some(record) } else { None }
            }

            fn into_object(self, meta: Meta) -> Object {
                Object::$variant(Arc::new(Record { meta, spec: self }))
            }
        })*
    };
}

objects! {
    GatewayClass(gateway::GatewayClass),
    Gateway(gateway::Gateway),
    ListenerSet(gateway::ListenerSet),
    Route(gateway::Route),
    ReferenceGrant(gateway::ReferenceGrant),
    BackendTlsPolicy(gateway::BackendTlsPolicy),
    BackendTrafficPolicy(gateway::BackendTrafficPolicy),
    TrafficPolicy(crate::traffic_policy::TrafficPolicy),
    Peer(crate::peers::Peer),
    FleetService(crate::peers::FleetService),
    IngressClass(ingress::IngressClass),
    Ingress(ingress::Ingress),
    ServiceFacade(kong::ServiceFacade),
    UpstreamPolicy(kong::UpstreamPolicy),
    Plugin(kong_plugin::Plugin),
    Consumer(crate::kong_consumer::Consumer),
    ConsumerGroup(crate::kong_consumer::ConsumerGroup),
    Untranslated(kong_plugin::Untranslated),
    OpaqueSecret(core::OpaqueSecret),
    Service(core::Service),
    EndpointSlice(discovery::EndpointSlice),
    ServiceImport(crate::multicluster::ServiceImport),
    Secret(core::Secret),
    ConfigMap(core::ConfigMap),
    Namespace(core::Namespace),
    Pod(core::Pod),
    Node(core::Node),
    ForeignPolicy(crate::foreign::ForeignPolicy),
    Invalid(Invalid),
}

impl Object {
    pub fn id(&self) -> &ObjectRef {
        &self.meta().id
    }

    /// Empty unless it is of a kind that a policy can select by its labels.
    pub fn labels(&self) -> &Map {
        static NONE: Map = Map::new();
        match self {
            Self::Gateway(gateway) => &gateway.labels,
            Self::ListenerSet(set) => &set.labels,
            Self::Route(route) => &route.labels,
            Self::Service(service) => &service.labels,
            _ => &NONE,
        }
    }
}

impl ObjectRef {
    pub fn new(kind: Kind, namespace: impl Into<Str>, name: impl Into<Str>) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// Names an object of a kind that has no namespace.
    pub fn global(kind: Kind, name: impl Into<Str>) -> Self {
        Self::new(kind, Str::new(), name)
    }

    /// Names another object of the same namespace.
    pub fn sibling(&self, kind: Kind, name: impl Into<Str>) -> Self {
        Self::new(kind, self.namespace.clone(), name)
    }
}

impl Meta {
    /// Sorts the oldest first, with ties broken by namespace and name.
    pub fn age(&self) -> (Option<NonZeroI64>, &Str, &Str) {
        (self.created, &self.id.namespace, &self.id.name)
    }
}

impl<T> Deref for Record<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.spec
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() {
            write!(f, "{} {}", self.kind, self.name)
        } else {
            write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
        }
    }
}
