//! What the plan of a hub object and those of its members tell each other.
//!
//! The first decides what each member should have, and the others carry that out. So what happens on
//! one member costs no work for the rest.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use tombolo_api::Str;

use crate::object::Object;
use crate::plan::Wait;
use crate::template::{ObjectId, SourceKind, Template};
use crate::{Fault, keys};

/// All that is under way for one hub object, by the member's name.
#[derive(Default)]
pub(crate) struct Ledger {
    pub orders: BTreeMap<Str, Order>,
    pub progress: HashMap<Str, Progress>,
}

#[derive(Clone)]
pub(crate) struct Order {
    pub task: Arc<Task>,
    /// Since when it has withdrawn what it does.
    pub since: Instant,
    /// A change of this alone wakes nobody.
    pub history: History,
}

#[derive(PartialEq)]
pub(crate) struct Task {
    /// `None` leaves the copies as they are. The hub object has recorded all of its objects.
    pub template: Option<Arc<Template>>,
    pub withdrawn: Vec<ObjectId>,
    pub terms: Terms,
}

/// What the hub object's metadata says about its copies.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Terms {
    pub adopts: bool,
    pub orphans: bool,
    pub allows_delete: bool,
    pub is_deleting: bool,
    /// Whether it still has the finalizer of aws-eks-cluster-controller, whose copy has no mark.
    pub is_inherited: bool,
    /// The name and UID of the member that owns it.
    pub owner: Option<(String, String)>,
}

/// What the hub object's status remembers of a member, for any leader.
#[derive(Clone, Default)]
pub(crate) struct History {
    /// Whether the member was in step with this very template, so that any difference is drift.
    pub was_in_step: bool,
    pub receipt: Receipt,
    /// For a wrapper: its copies, which stay ours if an edit wipes their marks.
    pub uids: BTreeMap<ObjectId, String>,
    /// For a Placement: the last of its generations that the member had whole.
    pub placed_at: Option<i64>,
    /// For a Placement: the generations that had each object.
    pub spans: Arc<BTreeMap<ObjectId, Range<i64>>>,
}

/// Lets a new leader see that a member is in step, where the copies alone cannot show it.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Receipt {
    /// A hash of the manifests that differ from what they became, and of what they became.
    pub hash: Option<String>,
    /// Which fields are left to the member's own controllers.
    pub note: Option<String>,
}

/// How far a member has come with its task.
#[derive(PartialEq)]
pub(crate) struct Progress {
    pub task: Arc<Task>,
    pub placed: Result<(), Wait>,
    /// Whether the copies that it has work.
    pub availability: Result<(), Fault>,
    /// What is withdrawn and not gone yet.
    pub lingering: Vec<(ObjectId, Wait)>,
    /// For a wrapper: the UID and status of each copy.
    pub copies: BTreeMap<ObjectId, (String, Value)>,
    pub receipt: Receipt,
}

impl Ledger {
    /// Returns the members whose task has changed.
    pub fn replace_orders(&mut self, orders: BTreeMap<Str, Order>) -> Vec<Str> {
        let mut old = std::mem::replace(&mut self.orders, orders);
        let mut changed = Vec::new();
        for (member, order) in &self.orders {
            let last = old.remove(member);
            if last.is_none_or(|last| !Arc::ptr_eq(&last.task, &order.task)) {
                changed.push(member.clone());
            }
        }
        changed.extend(old.into_keys());
        for member in &changed {
            self.progress.remove(member);
        }
        changed
    }

    /// Returns whether it is news.
    pub fn note(&mut self, member: &Str, progress: Progress) -> bool {
        let is_news = match self.progress.get(member) {
            Some(known) => *known != progress,
            // A member that has not answered counts as on its way already.
            None => progress.placed != Err(Wait::Soon) || !progress.task.withdrawn.is_empty(),
        };
        self.progress.insert(member.clone(), progress);
        is_news
    }
}

impl Terms {
    /// Whether a copy that is withdrawn stays on its member. A Placement's manifest can say so of
    /// itself, and then its copy does.
    pub fn leaves(&self, source: SourceKind, id: &ObjectId, copy: Option<&Object>) -> bool {
        let own = copy.filter(|_| source == SourceKind::Placement);
        let says = |annotation: &str| own.is_some_and(|copy| copy.is_set(annotation));
        let helm_policy = own.and_then(|copy| copy.annotations.get(keys::HELM_POLICY));
        self.orphans
            || says(keys::ORPHAN)
            || helm_policy.is_some_and(|policy| policy == "keep")
            || (id.is_precious() && !self.allows_delete && !says(keys::ALLOW_DELETE))
    }
}

impl History {
    /// Whether a Placement's status says that the member has had this object.
    pub fn has_had(&self, id: &ObjectId) -> bool {
        let times = self.spans.get(id).zip(self.placed_at);
        times.is_some_and(|(span, placed)| span.contains(&placed))
    }
}
