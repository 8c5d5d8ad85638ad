//! Carries out one hub object's order on one member.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde_json::json;

use super::planner::{Planner, Wait};
use super::{departure, status, withdrawal};
use crate::availability::PROGRESSING;
use crate::catalog::Wave;
use crate::kinds::Feed;
use crate::manifest::Manifest;
use crate::object::{Key, Object, short_hash};
use crate::orders::{Order, Progress, Receipt};
use crate::template::portable::take;
use crate::template::{Item, ObjectId, Source, SourceKind, Template};
use crate::world::Place;
use crate::write::{Address, Claim};
use crate::{Fault, keys};

/// So many objects cost a plan about as much as a member costs that of a hub object.
const OBJECTS_FOR_A_MEMBER: usize = 4;

/// One hub object's work on one member.
pub(super) struct Job<'w> {
    pub source: &'w Source,
    pub owner: &'w str,
    pub member: Key,
    pub order: &'w Order,
}

/// A copy that the member should have.
struct Wanted<'w> {
    address: Address,
    manifest: Arc<Manifest>,
    /// What it has, if that is ours.
    live: Option<&'w Object>,
}

/// How the wanted copies stand.
struct Placed {
    result: Result<(), Wait>,
    availability: Result<(), Fault>,
    receipt: Receipt,
}

pub(super) fn plan(cx: &mut Planner<'_>, source: &Source, member: &Key, owner: &str) -> bool {
    let Some(order) = cx.order(source, &member.name) else {
        return false;
    };
    let wanted = order.task.template.as_ref().map_or(0, |it| it.items.len());
    cx.pace((wanted + order.task.withdrawn.len()) / OBJECTS_FOR_A_MEMBER);
    let job = Job {
        source,
        owner,
        member: member.clone(),
        order,
    };
    let placed = match &order.task.template {
        Some(template) => job.place(cx, template),
        None => job.placed(Ok(()), Ok(())),
    };
    let lingering = withdrawal::of_all(cx, &job);
    let copies = job.wrapper_copies(cx);
    cx.report(Progress {
        task: order.task.clone(),
        placed: placed.result,
        availability: placed.availability,
        lingering,
        copies,
        receipt: placed.receipt,
    });
    true
}

impl Job<'_> {
    fn place(&self, cx: &mut Planner<'_>, template: &Template) -> Placed {
        let mut addresses = HashSet::new();
        let mut all = Vec::new();
        for item in &template.items {
            let wanted = self.wanted(cx, template, item);
            // Two manifests are one object if they differ in a namespace that their kind lacks.
            let is_twin = matches!(&wanted, Ok(it) if !addresses.insert(it.address.clone()));
            if !is_twin {
                all.push((&item.id, wanted));
            }
        }
        if let Err(wait) = cx.reach(&Place::Member(self.member.clone())) {
            return self.placed(Err(wait), Ok(()));
        }
        let remembered = &self.order.history.receipt;
        let hash = receipt_hash(&all);
        let has_receipt = hash.is_some() && hash == remembered.hash;
        // The receipt cannot be checked until every copy has been read.
        let is_reading = all.iter().any(|(_, it)| matches!(it, Err(Wait::Soon)));
        let mut barrier = (is_reading && remembered.hash.is_some()).then_some(Wait::Soon);

        let mut waits = Vec::new();
        let mut availability = Ok(());
        let mut notes = Vec::new();
        let wave_of = |id: &ObjectId| id.kind.row().wave;
        for wave in all.chunk_by(|(a, _), (b, _)| wave_of(a) == wave_of(b)) {
            let mut next_barrier = barrier.clone();
            for (id, wanted) in wave {
                let state = match wanted {
                    Ok(wanted) => self.place_one(cx, id, wanted, has_receipt, barrier.as_ref()),
                    Err(Wait::Stuck(fault))
                        if fault.reason == Fault::KIND_NOT_SERVED
                            && template.ids.iter().any(|it| it.may_define(&id.kind)) =>
                    {
                        Err(Fault::new("Waiting", "it waits until its kind is served").into())
                    }
                    Err(wait) => Err(wait.clone()),
                };
                if next_barrier.is_none() || id.kind.can_guard() {
                    next_barrier = barrier_behind(id, &state).or(next_barrier);
                }
                if let Ok(wanted) = wanted {
                    let fields = cx.fields_left(&wanted.address);
                    notes.extend(fields.map(|fields| format!("{id}: {fields}")));
                }
                match state {
                    Ok(live) => keep_worst(&mut availability, self.about(id, &live.unavailability)),
                    Err(wait) => waits.push((*id, wait)),
                }
            }
            barrier = next_barrier;
        }

        let result = self.verdict(&waits);
        if result.is_err() {
            return self.placed(result, availability);
        }
        let note = match notes.into_iter().next() {
            None if has_receipt => remembered.note.clone(),
            first => first,
        };
        Placed {
            result,
            availability,
            receipt: Receipt { hash, note },
        }
    }

    /// With the receipt that the member had.
    fn placed(&self, result: Result<(), Wait>, availability: Result<(), Fault>) -> Placed {
        Placed {
            result,
            availability,
            receipt: self.order.history.receipt.clone(),
        }
    }

    fn wanted<'w>(
        &self,
        cx: &mut Planner<'w>,
        template: &Template,
        item: &Item,
    ) -> Result<Wanted<'w>, Wait> {
        let address = cx.locate(&self.member, &item.id)?;
        let live = cx.get(&address)?.filter(|live| self.owns(live));
        let member = cx.member(&self.member).ok_or(Wait::Soon)?;
        let mut manifest = template.render(self.source, item, &member.member.labels, |key| {
            cx.get(&Address::on_hub(Feed::PlaceableSecrets, key))
        })?;
        if live.is_some_and(|live| live.is_autoscaled) {
            manifest = Arc::new(without_replicas(&manifest));
        }
        Ok(Wanted {
            address,
            manifest,
            live,
        })
    }

    fn place_one<'w>(
        &self,
        cx: &mut Planner<'w>,
        id: &ObjectId,
        wanted: &Wanted<'w>,
        has_receipt: bool,
        barrier: Option<&Wait>,
    ) -> Result<&'w Object, Wait> {
        let Wanted {
            address, manifest, ..
        } = wanted;
        if let Some(live) = wanted.live {
            if let Some(patch) = departure::cancellation(live) {
                return Err(cx.patch(address, live, patch));
            }
            if cx.is_in_step(address, live, manifest, has_receipt) {
                return Ok(live);
            }
        }
        if let Some(wait) = barrier {
            return Err(wait.clone());
        }
        // The default of `rollingUpdate` has no manager, so an apply cannot remove it.
        if let Some(live) = wanted.live
            && manifest.content["spec"]["strategy"]["type"] == "Recreate"
            && live.spec()["strategy"]["rollingUpdate"].is_object()
        {
            let strategy = json!({ "type": "Recreate", "rollingUpdate": null });
            return Err(cx.patch(address, live, json!({ "spec": { "strategy": strategy } })));
        }
        let mut claim = self.claim(id);
        claim.adopts |= self.order.task.terms.adopts || manifest.is_set(keys::ADOPT);
        // These outlast their Placement, which must be able to come back to them.
        claim.reclaims |= self.is_placement() && id.is_precious();
        claim.yields = self.is_placement();
        claim.was_in_step = self.order.history.was_in_step;
        Err(cx.apply(address, wanted.live, manifest.clone(), claim))
    }

    pub fn claim(&self, id: &ObjectId) -> Claim {
        let history = &self.order.history;
        Claim {
            adopts: self.order.task.terms.is_inherited,
            uid: history.uids.get(id).cloned(),
            reclaims: history.has_had(id),
            ..Claim::of(self.owner)
        }
    }

    pub fn owns(&self, live: &Object) -> bool {
        live.owner().as_deref() == Some(self.owner)
    }

    pub fn is_placement(&self) -> bool {
        self.source.kind == SourceKind::Placement
    }

    /// A wrapper has one object, which goes without saying.
    fn about(&self, id: &ObjectId, fault: &Option<Fault>) -> Option<Fault> {
        match fault {
            Some(fault) if self.is_placement() => Some(fault.about(id)),
            other => other.clone(),
        }
    }

    fn verdict(&self, waits: &[(&ObjectId, Wait)]) -> Result<(), Wait> {
        if !self.is_placement() {
            return waits.first().map_or(Ok(()), |(_, wait)| Err(wait.clone()));
        }
        status::verdict_of(
            waits
                .iter()
                .map(|(id, wait)| (id, Err(with_advice(id, wait)))),
        )
    }

    fn wrapper_copies(
        &self,
        cx: &mut Planner<'_>,
    ) -> BTreeMap<ObjectId, (String, serde_json::Value)> {
        let mut copies = BTreeMap::new();
        if self.is_placement() {
            return copies;
        }
        let task = &self.order.task;
        let wanted = task.template.iter().flat_map(|it| it.ids.iter());
        for id in wanted.chain(&task.withdrawn) {
            let found = cx.locate(&self.member, id).and_then(|at| cx.get(&at));
            if let Some(copy) = found.ok().flatten().filter(|copy| self.owns(copy)) {
                copies.insert(id.clone(), (copy.uid.clone(), copy.status().clone()));
            }
        }
        copies
    }
}

/// What later waves wait for because of one copy. A refusal holds them up only if it is a guard's.
fn barrier_behind(id: &ObjectId, state: &Result<&Object, Wait>) -> Option<Wait> {
    let waits_for = |what: String| Some(Fault::new("Waiting", format!("it waits {what}")).into());
    match state {
        Err(Wait::Soon) => Some(Wait::Soon),
        Err(Wait::Stuck(_)) if id.kind.can_guard() => {
            waits_for(format!("for {id}, which may guard it"))
        }
        Ok(live) if id.kind.row().wave == Wave::Foundations => {
            let is_coming = live.unavailability.as_ref()?.reason == PROGRESSING;
            is_coming.then(|| waits_for(format!("until {id} is established")))?
        }
        _ => None,
    }
}

/// `None` if every copy shows by itself whether it is in step.
fn receipt_hash(all: &[(&ObjectId, Result<Wanted<'_>, Wait>)]) -> Option<String> {
    let mut text = String::new();
    for wanted in all.iter().filter_map(|(_, wanted)| wanted.as_ref().ok()) {
        let manifest = &wanted.manifest;
        if let Some(live) = wanted.live.filter(|it| it.our_fields != manifest.digest) {
            // The UID is known only on the member, so nobody on the hub can guess a Secret by this.
            text += &format!(
                "{} {} {}\n",
                live.uid,
                manifest.fingerprint(),
                live.our_fields
            );
        }
    }
    (!text.is_empty()).then(|| short_hash(&text))
}

/// A copy that has failed says more than one that is on its way.
fn keep_worst(worst: &mut Result<(), Fault>, other: Option<Fault>) {
    let Some(other) = other else {
        return;
    };
    let is_worse = match worst {
        Ok(()) => true,
        Err(fault) => fault.reason == PROGRESSING && other.reason != PROGRESSING,
    };
    if is_worse {
        *worst = Err(other);
    }
}

/// Says how to let the hub place a kind, where the member has refused to show any of it.
fn with_advice(id: &ObjectId, wait: &Wait) -> Wait {
    match wait {
        Wait::Stuck(fault)
            if fault.reason == "Forbidden" && fault.message.contains(" cannot list ") =>
        {
            let kind = crate::join::PlacedKind::word_for(&id.kind);
            let advice =
                format!("the hub may not place it; add {kind} to --kinds of tombolo fleet join");
            Fault::new(fault.reason, advice).into()
        }
        other => other.clone(),
    }
}

/// The manifest of a copy that an autoscaler has scaled.
pub(crate) fn without_replicas(manifest: &Manifest) -> Manifest {
    manifest.edited(|content| {
        if let Some(spec) = content.get_mut("spec") {
            take(spec, "replicas");
        }
    })
}
