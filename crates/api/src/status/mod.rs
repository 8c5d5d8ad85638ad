//! The statuses that translation decides. They carry no times: [`merge`] stamps those.

use std::borrow::Cow;
use std::fmt;

use crate::core::Address;
use crate::gateway::ParentRef;
use crate::{Kind, ObjectRef, Str};

mod fleet;
mod merge;
mod transition;

pub use fleet::{ClusterState, ClusterStatus, FleetHealth, NameStatus};
pub use merge::merge;
pub use transition::set_condition;

/// The most ancestors that a policy's status can list.
pub const MAX_ANCESTORS: usize = 16;

/// Our part of one object's status.
#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    /// The generation of the object that it describes.
    pub generation: u32,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Class {
        conditions: Vec<Condition>,
        features: &'static [&'static str],
    },
    Gateway {
        conditions: Vec<Condition>,
        addresses: Vec<Address>,
        listeners: Vec<ListenerStatus>,
        listener_sets: u32,
    },
    ListenerSet {
        conditions: Vec<Condition>,
        listeners: Vec<ListenerStatus>,
    },
    Route(Vec<Relation>),
    Policy(Vec<Relation>),
    Ingress(Vec<Address>),
    Conditions(Vec<Condition>),
    FleetService {
        conditions: Vec<Condition>,
        health: FleetHealth,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListenerStatus {
    pub name: Str,
    pub kinds: Vec<Kind>,
    pub attached_routes: usize,
    pub conditions: Vec<Condition>,
}

/// How a route stands with one parent, or a policy with one ancestor.
#[derive(Clone, Debug, PartialEq)]
pub struct Relation {
    pub to: ParentRef,
    pub controller: Str,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub kind: &'static str,
    pub status: bool,
    pub reason: &'static str,
    pub message: Cow<'static, str>,
    pub cause: Option<Box<Cause>>,
}

/// What a fault's message says, as data for `check`. It is not written to the object.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    /// The field at fault: from `spec` on, or from within the [`Scope`]. It may be empty.
    pub field: String,
    /// The object that was looked for and does not exist.
    pub missing: Option<ObjectRef>,
}

/// The part of an object that a condition is about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope<'a> {
    Listener(&'a Str),
    /// A route's parent, or a policy's ancestor.
    Parent(&'a ParentRef),
}

/// The types of condition that we write.
pub mod condition {
    pub const ACCEPTED: &str = "Accepted";
    pub const ACTIVE: &str = "Active";
    pub const CONFLICTED: &str = "Conflicted";
    pub const INSECURE_VALIDATION: &str = "InsecureFrontendValidationMode";
    pub const PARTIALLY_INVALID: &str = "PartiallyInvalid";
    pub const PROGRAMMED: &str = "Programmed";
    pub const RESOLVED_REFS: &str = "ResolvedRefs";

    pub const DRAINED: &str = "Drained";
    pub const GUARDS_DELEGATED: &str = "GuardsDelegated";
    pub const REACHABLE: &str = "Reachable";
    pub const SERVING: &str = "Serving";

    /// On any kind but Peer and FleetService, these would be another controller's.
    pub(super) const OF_FLEET: [&str; 5] =
        [ACCEPTED, DRAINED, GUARDS_DELEGATED, REACHABLE, SERVING];
    pub(super) const ALL: [&str; 7] = [
        ACCEPTED,
        ACTIVE,
        CONFLICTED,
        INSECURE_VALIDATION,
        PARTIALLY_INVALID,
        PROGRAMMED,
        RESOLVED_REFS,
    ];
}

impl Condition {
    pub fn new(
        kind: &'static str,
        status: bool,
        reason: &'static str,
        message: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self {
            kind,
            status,
            reason,
            message: message.into(),
            cause: None,
        }
    }

    /// A true condition whose reason is its type.
    pub fn ok(kind: &'static str, message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(kind, true, kind, message)
    }

    /// The condition in one line, with the listener or parent that it is about.
    pub fn describe(&self, scope: Option<Scope<'_>>) -> String {
        let scope = scope.map(|scope| format!("{scope}: ")).unwrap_or_default();
        let status = if self.status { "True" } else { "False" };
        format!(
            "{scope}{}={status} ({}): {}",
            self.kind, self.reason, self.message
        )
    }

    /// Whether it says that something is rejected, unresolved or not served.
    pub fn is_fault(&self) -> bool {
        match self.kind {
            condition::CONFLICTED | condition::PARTIALLY_INVALID => self.status,
            condition::ACTIVE | condition::INSECURE_VALIDATION | condition::DRAINED => false,
            _ => !self.status,
        }
    }
}

impl Status {
    /// Every condition, with the listener, parent or ancestor that it is about, if not the object
    /// as a whole.
    pub fn conditions(&self) -> Vec<(Option<Scope<'_>>, &Condition)> {
        let (own, listeners, relations): (&[Condition], &[ListenerStatus], &[Relation]) =
            match &self.body {
                Body::Class { conditions, .. }
                | Body::Conditions(conditions)
                | Body::FleetService { conditions, .. } => (conditions, &[], &[]),
                Body::Gateway {
                    conditions,
                    listeners,
                    ..
                }
                | Body::ListenerSet {
                    conditions,
                    listeners,
                } => (conditions, listeners, &[]),
                Body::Route(relations) | Body::Policy(relations) => (&[], &[], relations),
                Body::Ingress(_) => (&[], &[], &[]),
            };
        let mut all: Vec<_> = own.iter().map(|condition| (None, condition)).collect();
        for listener in listeners {
            all.extend(
                listener
                    .conditions
                    .iter()
                    .map(|c| (Some(Scope::Listener(&listener.name)), c)),
            );
        }
        for Relation { to, conditions, .. } in relations {
            all.extend(conditions.iter().map(|c| (Some(Scope::Parent(to)), c)));
        }
        all
    }
}

impl fmt::Display for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Listener(name) => write!(f, "listener {name}"),
            Self::Parent(to) => write!(f, "{} {}", to.kind, to.name),
        }
    }
}
