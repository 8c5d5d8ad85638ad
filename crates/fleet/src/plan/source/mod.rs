//! Decides what each member should have of a hub object, and says how that stands.
//!
//! A target is recorded on the hub before it is ordered, and forgotten only when its cluster has said
//! that the copy is gone. So a process may die between any two writes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;
use tombolo_api::Str;

mod metadata;
mod placement;
mod revisions;
mod rollout;
mod wrapper;

use super::planner::{Planner, Wait};
use super::status::{self, AVAILABLE, Condition, READY};
use crate::object::{Key, Object};
use crate::orders::{History, Order, Progress, Task, Terms};
use crate::template::record::{self, Record};
use crate::template::{Declared, Members, ObjectId, Source, SourceKind, Spec, Template};
use crate::write::Address;
use crate::{Fault, keys, member};

/// A hub object, as one plan sees it.
struct HubObject<'w> {
    address: Address,
    object: &'w Object,
    declared: &'w Declared,
}

/// What a member that the spec asks for should have.
struct Assignment {
    /// `None` leaves it as it is.
    template: Option<Arc<Template>>,
    /// Other templates whose objects stay, if the member has them.
    spared: Vec<Arc<Template>>,
    history: History,
}

/// How one member stands.
struct Standing<'w> {
    /// Whether the spec asks for it.
    is_wanted: bool,
    /// Whether it has what it was assigned.
    placed: Result<(), Wait>,
    /// Whether that works. It says nothing unless all is placed.
    availability: Result<(), Fault>,
    lingering: Vec<(ObjectId, Wait)>,
    progress: Option<&'w Progress>,
}

type Standings<'w> = BTreeMap<Str, Standing<'w>>;

pub(super) fn plan(cx: &mut Planner<'_>, source: &Source) -> bool {
    let address = Address::on_hub(source.kind.feed(), &source.key);
    let found = cx.get(&address);
    let Ok(Some(object)) = found else {
        if found.is_ok() && source.kind == SourceKind::Placement {
            revisions::keep_only(cx, source, &BTreeSet::new());
        }
        return false;
    };
    let Some(declared) = object.declared.as_deref() else {
        return false;
    };
    let hub = HubObject {
        address,
        object,
        declared,
    };
    match (&declared.spec, source.kind) {
        (Err(invalid), _) if !object.is_deleting => hub.refuse(cx, invalid.into()),
        (_, SourceKind::Wrapper(kind)) => wrapper::plan(cx, &hub, kind),
        (_, SourceKind::Placement) => placement::plan(cx, &hub),
    }
    true
}

/// The names of the members that a spec asks for. One that it names may not exist.
pub(super) fn targets(cx: &mut Planner<'_>, source: &Source, spec: &Spec) -> Vec<Str> {
    match &spec.members {
        Members::Named(name) => vec![name.clone()],
        Members::Selected(selector) => cx
            .members(&source.key.namespace)
            .into_iter()
            .filter(|(_, state)| selector.matches(&state.member.labels))
            .map(|(key, _)| key.name.clone())
            .collect(),
    }
}

impl<'w> HubObject<'w> {
    /// The spec, unless every copy is to go.
    fn spec(&self) -> Option<&'w Spec> {
        let spec = self.declared.spec.as_ref().ok();
        spec.filter(|_| !self.object.is_deleting)
    }

    fn member_key(&self, name: &Str) -> Key {
        self.object.key.sibling(name)
    }

    /// Says what is wrong, and leaves every copy as it is.
    fn refuse(&self, cx: &mut Planner<'_>, fault: Fault) {
        let ours = [READY, AVAILABLE].map(|kind| Condition::unless(Some(&fault), kind, "", ""));
        let old = self.object.status();
        let mut status = match self.declared.source.kind {
            SourceKind::Wrapper(_) => json!({ "members": old["members"] }),
            SourceKind::Placement => placement::while_invalid(self.object),
        };
        status["conditions"] = status::conditions(cx, Some(self.object), ours);
        cx.set_status(&self.address, self.object, status);
    }

    /// Gives every member its order. Returns how each stands, and what has to stay in the record.
    ///
    /// `reported` is what status knows of. Unlike the annotation, it survives `kubectl replace`.
    fn command<'p>(
        &self,
        cx: &mut Planner<'p>,
        reported: Record,
        mut assignments: BTreeMap<Str, Assignment>,
        history_of: impl Fn(&Str) -> History,
    ) -> (Standings<'p>, Record) {
        let mut recorded = self.declared.noted.clone();
        for (name, ids) in reported {
            let all = recorded.entry(name).or_insert_with(|| ids.clone());
            if **all != *ids {
                record::add(all, ids.iter());
            }
        }
        let names: BTreeSet<Str> = assignments.keys().chain(recorded.keys()).cloned().collect();
        cx.pace(names.len());

        let terms = metadata::terms(self);
        let mut orders = BTreeMap::new();
        let mut standings = Standings::new();
        let mut kept = Record::new();
        for name in names {
            let had = recorded.remove(&name).unwrap_or_default();
            let (standing, ids) = match assignments.remove(&name) {
                Some(assignment) => self.assign(cx, &name, assignment, had, &terms, &mut orders),
                None => {
                    let task = Task {
                        template: None,
                        withdrawn: had.iter().cloned().collect(),
                        terms: terms.clone(),
                    };
                    let (order, standing) = self.order(cx, &name, task, history_of(&name));
                    orders.insert(name.clone(), order);
                    (standing.unwanted(), Arc::default())
                }
            };
            let mut ids: Arc<BTreeSet<ObjectId>> = ids;
            record::add(&mut ids, standing.lingering.iter().map(|(id, _)| id));
            if !ids.is_empty() {
                kept.insert(name.clone(), ids);
            }
            if standing.is_wanted || !standing.lingering.is_empty() {
                standings.insert(name, standing);
            }
        }
        cx.give_orders(orders);
        (standings, kept)
    }

    /// Returns how a wanted member stands, and the objects that it may have and keep.
    fn assign<'p>(
        &self,
        cx: &mut Planner<'p>,
        name: &Str,
        assignment: Assignment,
        had: Arc<BTreeSet<ObjectId>>,
        terms: &Terms,
        orders: &mut BTreeMap<Str, Order>,
    ) -> (Standing<'p>, Arc<BTreeSet<ObjectId>>) {
        let Assignment {
            template,
            spared,
            history,
        } = assignment;
        let mut ids = template
            .as_ref()
            .map_or_else(|| had.clone(), |it| it.ids.clone());
        for other in &spared {
            record::add(&mut ids, other.ids.iter());
        }
        let noted = self.declared.noted.get(name);
        let is_held = self
            .object
            .finalizers
            .iter()
            .any(|it| it == keys::FINALIZER);
        let is_recorded = template.as_ref().is_none_or(|template| {
            template.ids.is_empty()
                || (is_held && noted.is_some_and(|it| template.ids.is_subset(it)))
        });
        let key = self.member_key(name);
        let exists = cx.member(&key).is_some();
        let task = Task {
            template: template.filter(|_| exists),
            withdrawn: had.difference(&ids).cloned().collect(),
            terms: terms.clone(),
        };
        if exists && !is_recorded {
            // Its last order stands until the record allows the next.
            let last = cx.last_order(&self.declared.source, name);
            orders.extend(last.map(|order| (name.clone(), order.clone())));
            return (Standing::pending(&task), ids);
        }
        let (order, mut standing) = self.order(cx, name, task, history);
        orders.insert(name.clone(), order);
        if !exists {
            standing.placed = Err(member::not_found(&key).into());
            if noted.is_none() || cx.are_removals_final(&key.namespace) {
                ids = Arc::default();
            }
        }
        (standing, ids)
    }

    fn order<'p>(
        &self,
        cx: &mut Planner<'p>,
        name: &Str,
        task: Task,
        history: History,
    ) -> (Order, Standing<'p>) {
        let source = &self.declared.source;
        let last = cx.last_order(source, name);
        let since = last
            .filter(|last| last.task.withdrawn == task.withdrawn)
            .map_or(cx.now, |last| last.since);
        let task = last
            .filter(|last| *last.task == task)
            .map_or_else(|| Arc::new(task), |last| last.task.clone());
        let progress = cx.progress(source, name);
        let standing = match progress.filter(|it| Arc::ptr_eq(&it.task, &task)) {
            Some(progress) => Standing {
                is_wanted: true,
                placed: progress.placed.clone(),
                availability: progress.availability.clone(),
                lingering: progress.lingering.clone(),
                progress: Some(progress),
            },
            None => Standing::pending(&task),
        };
        let order = Order {
            task,
            since,
            history,
        };
        (order, standing)
    }

    /// Writes the finalizer and the record if they have to change. Status waits for that, since a
    /// second write would only find its version stale.
    fn record(&self, cx: &mut Planner<'_>, kept: &Record, is_placed: bool) -> Result<(), Wait> {
        let Some(metadata) = metadata::patch(cx, self, kept, is_placed) else {
            return Ok(());
        };
        cx.pace(0);
        Err(cx.patch(&self.address, self.object, json!({ "metadata": metadata })))
    }
}

impl Standing<'_> {
    /// That of a member whose plan has not answered yet.
    fn pending(task: &Task) -> Self {
        let withdrawn = task.withdrawn.iter().cloned();
        Self {
            is_wanted: true,
            placed: Err(Wait::Soon),
            availability: Ok(()),
            lingering: withdrawn.map(|id| (id, Wait::Soon)).collect(),
            progress: None,
        }
    }

    fn unwanted(self) -> Self {
        Self {
            is_wanted: false,
            placed: Ok(()),
            ..self
        }
    }

    /// Whether it has what it should and nothing else. A fault comes before what is on its way.
    fn readiness(&self) -> Result<(), Wait> {
        let lingering = self.lingering.iter().map(|(_, wait)| wait);
        let mut waits = self.placed.as_ref().err().into_iter().chain(lingering);
        let stuck = waits.clone().find(|wait| **wait != Wait::Soon);
        stuck.or(waits.next()).cloned().map_or(Ok(()), Err)
    }

    /// Whether it has what it should, and that works.
    fn working(&self) -> Result<(), Wait> {
        self.placed.clone()?;
        Ok(self.availability.clone()?)
    }
}

/// Whether every member is in step.
fn readiness(standings: &Standings<'_>) -> Result<(), Wait> {
    if standings.is_empty() {
        return Err(no_members());
    }
    status::verdict_of(standings.iter().map(|(name, it)| (name, it.readiness())))
}

/// Whether it works on every member that should have it.
fn availability(hub: &HubObject<'_>, standings: &Standings<'_>) -> Result<(), Wait> {
    if hub.object.is_deleting {
        return Err(Fault::new("Terminating", "it is being deleted").into());
    }
    let mut wanted = standings.iter().filter(|(_, it)| it.is_wanted).peekable();
    if wanted.peek().is_none() {
        return Err(no_members());
    }
    status::verdict_of(wanted.map(|(name, it)| (name, it.working())))
}

fn no_members() -> Wait {
    let message = "spec.clusterSelector matches no member of this namespace";
    Fault::new("NoMembers", message).into()
}

/// `Ready` and `Available`, as far as they are settled.
fn conditions(ready: &Result<(), Wait>, available: &Result<(), Wait>) -> Vec<Condition> {
    let ready = status::settled(ready, READY, "Placed", "Every copy is in step");
    let available = status::settled(available, AVAILABLE, "Available", "Every copy works");
    ready.into_iter().chain(available).collect()
}
