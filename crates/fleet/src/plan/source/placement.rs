//! The plan and the status of a Placement.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tombolo_api::Str;

use super::rollout::{self, Stages};
use super::{Assignment, HubObject, Standing, Standings, revisions, targets};
use crate::Fault;
use crate::object::{Object, fields};
use crate::orders::{History, Receipt};
use crate::plan::planner::{Planner, Wait};
use crate::plan::status;
use crate::rollout::{MemberStatus, Phase, Rollout};
use crate::template::record::{self, Record};
use crate::template::{ObjectId, Spec};

/// So many members get a message, of at most so many bytes. The rest get only a reason.
const MAX_MESSAGES: usize = 10;
const MAX_MESSAGE_BYTES: usize = 400;

/// An entry of `status.objects`.
#[derive(Deserialize, Serialize)]
struct Listed {
    name: ObjectId,
    /// The generation of the Placement with which it came.
    since: i64,
    /// The first that lacked it again.
    until: Option<i64>,
}

/// What the status said before this plan.
struct Stored {
    rollout: Rollout,
    members: BTreeMap<Str, MemberStatus>,
    spans: Arc<BTreeMap<ObjectId, Range<i64>>>,
}

pub(super) fn plan(cx: &mut Planner<'_>, hub: &HubObject<'_>) {
    let source = &hub.declared.source;
    let stored = Stored::of(hub.object);
    let spec = hub.spec();
    let stages = spec.map_or_else(Stages::new, |spec| stages(cx, hub, spec));
    // With no stages there is no step to store first.
    let in_force = match spec {
        Some(spec) if spec.stages.is_empty() => Rollout::complete(&spec.template.revision),
        _ => stored.rollout.clone(),
    };

    let mut assignments = BTreeMap::new();
    let mut unassigned = Vec::new();
    for (spec, name) in spec
        .iter()
        .flat_map(|spec| stages.keys().map(move |name| (spec, name)))
    {
        let history = stored.history(name, in_force.revision_for(name));
        let (assignment, wait) = assignment(cx, hub, spec, &in_force, name, history);
        assignments.insert(name.clone(), assignment);
        unassigned.extend(wait.map(|wait| (name, wait)));
    }
    let objects = stored.spans.keys().cloned().collect();
    let reported = record::of_pairs(stored.members.keys().cloned(), objects);
    let (mut standings, kept) =
        hub.command(cx, reported, assignments, |name| stored.history(name, None));
    for (name, wait) in unassigned {
        if let Some(standing) = standings.get_mut(name) {
            standing.placed = Err(wait);
        }
    }

    let mut state = in_force.clone();
    let mut setback = None;
    let mut needed = BTreeSet::new();
    if let Some(spec) = spec {
        match revisions::store(cx, hub, &spec.template) {
            _ if spec.stages.is_empty() => {}
            Ok(()) => state = rollout::next(cx, hub, spec, &in_force, &stages, &standings),
            Err(wait) => setback = Some(wait),
        }
        let all = stored.rollout.revisions().chain(state.revisions());
        needed.extend(all.chain([&spec.template.revision]).cloned());
    }
    revisions::keep_only(cx, source, &needed);

    match hub.record(cx, &kept, false) {
        Ok(()) => {}
        Err(Wait::Soon) => return,
        Err(Wait::Stuck(fault)) => {
            state = in_force.clone();
            setback = Some(fault.about("cannot record the copies on the hub").into());
        }
    }
    for (name, standing) in &mut standings {
        if standing.is_wanted && state.revision_for(name) != in_force.revision_for(name) {
            standing.placed = Err(Wait::Soon);
        }
    }
    let survey = Survey {
        hub,
        stored: &stored,
        state: &state,
        stages: &stages,
        standings: &standings,
    };
    let has_stepped = state != in_force;
    if let Some(status) = survey.status(cx, &kept, setback, has_stepped) {
        cx.set_status(&hub.address, hub.object, status);
    }
}

/// All that was known stays, for when the spec is mended.
pub(super) fn while_invalid(object: &Object) -> Value {
    let mut status = fields(object.status());
    status.insert("observedGeneration".to_owned(), json!(object.generation));
    status.into()
}

fn stages(cx: &mut Planner<'_>, hub: &HubObject<'_>, spec: &Spec) -> Stages {
    let mut stages = Stages::new();
    for name in targets(cx, &hub.declared.source, spec) {
        if let Some(state) = cx.member(&hub.member_key(&name)) {
            stages.insert(name, spec.stage_of(&state.member.labels));
        }
    }
    stages
}

/// With why the member is left as it is, if it has a revision that cannot be read.
fn assignment(
    cx: &mut Planner<'_>,
    hub: &HubObject<'_>,
    spec: &Spec,
    state: &Rollout,
    name: &Str,
    history: History,
) -> (Assignment, Option<Wait>) {
    let mut find = |revision: &Str| {
        if *revision == spec.template.revision {
            return Ok(spec.template.clone());
        }
        revisions::find(cx, &hub.declared.source, revision)
    };
    let mut assignment = Assignment {
        template: None,
        spared: Vec::new(),
        history,
    };
    // What is on its way to a member stays if it is there already, as after a handover.
    let is_undone = state.phase.has_failed() && state.revision == spec.template.revision;
    if !(is_undone && state.trying.contains(name)) {
        assignment.spared.push(spec.template.clone());
    }
    let Some(revision) = state.revision_for(name) else {
        return (assignment, None);
    };
    // Nothing is pruned on trial, so that going back makes nothing again.
    match state
        .good_for(name)
        .filter(|good| *good != revision)
        .map(&mut find)
    {
        Some(Ok(good)) => assignment.spared.push(good),
        Some(Err(Wait::Soon)) => return (assignment, Some(Wait::Soon)),
        _ => {}
    }
    match find(revision) {
        Ok(template) => {
            assignment.template = Some(template);
            (assignment, None)
        }
        Err(wait) => (assignment, Some(wait)),
    }
}

impl Stored {
    fn of(object: &Object) -> Self {
        let status = object.status();
        let listed = Vec::<Listed>::deserialize(&status["objects"]).unwrap_or_default();
        Self {
            rollout: Rollout::of(status),
            members: MemberStatus::all(status),
            spans: Arc::new(
                listed
                    .into_iter()
                    .map(|it| (it.name, it.since..it.until.unwrap_or(i64::MAX)))
                    .collect(),
            ),
        }
    }

    fn history(&self, name: &Str, revision: Option<&Str>) -> History {
        let entry = self.members.get(name).cloned().unwrap_or_default();
        History {
            was_in_step: entry.ready && entry.revision.as_ref() == revision,
            receipt: Receipt {
                hash: entry.receipt,
                note: entry.note,
            },
            uids: BTreeMap::new(),
            placed_at: entry.placed_generation,
            spans: self.spans.clone(),
        }
    }
}

/// All that the status is made from.
struct Survey<'a> {
    hub: &'a HubObject<'a>,
    stored: &'a Stored,
    state: &'a Rollout,
    stages: &'a Stages,
    standings: &'a Standings<'a>,
}

impl Survey<'_> {
    /// `None` while it is too early to say. A step of the rollout is stored whatever is known.
    fn status(
        &self,
        cx: &Planner<'_>,
        kept: &Record,
        setback: Option<Wait>,
        has_stepped: bool,
    ) -> Option<Value> {
        let object = self.hub.object;
        let has_begun = self
            .hub
            .spec()
            .is_none_or(|it| it.template.revision == self.state.revision);
        let is_retried =
            self.state.phase.has_failed() && self.state.generation != object.generation;
        let mut ready = super::readiness(self.standings);
        let mut available = super::availability(self.hub, self.standings);
        match setback {
            Some(Wait::Soon) => return None,
            Some(wait) => (ready, available) = (Err(wait.clone()), Err(wait)),
            None if object.is_deleting && self.standings.is_empty() => return None,
            None if object.is_deleting => {}
            None if !has_begun || is_retried => return None,
            None if ready == Err(Wait::Soon) && !has_stepped => return None,
            None if self.state.phase != Phase::Complete => {
                ready = Err(self.under_way(&ready).into());
                available = Err(self.under_way(&available).into());
            }
            None => {}
        }
        if ready == Err(Wait::Soon) {
            if !has_stepped {
                return None;
            }
            // What was said of another generation must not stand beside this step.
            ready = Err(Fault::new("RollingOut", "the last changes are being made").into());
        }
        if available == Err(Wait::Soon) {
            available = ready.clone();
        }

        let members = self.members();
        let working = members.iter().filter(|entry| entry.available).count();
        let objects = record::objects(kept).into_iter().map(|id| self.listed(id));
        let ours = super::conditions(&ready, &available);
        Some(json!({
            "observedGeneration": object.generation,
            "conditions": status::conditions(cx, Some(object), ours),
            "availableMembers": format!("{working}/{}", self.stages.len()),
            "rollout": self.state,
            "members": members,
            "objects": Vec::from_iter(objects),
        }))
    }

    fn listed(&self, name: ObjectId) -> Listed {
        let generation = self.hub.object.generation.unwrap_or_default();
        let is_wanted = self
            .hub
            .spec()
            .is_none_or(|it| it.template.ids.contains(&name));
        let (since, until) = match self.stored.spans.get(&name) {
            Some(span) if span.end == i64::MAX => (span.start, generation),
            // While it is being deleted, nothing changes any more.
            Some(span) if !is_wanted || self.hub.object.is_deleting => {
                return Listed {
                    name,
                    since: span.start,
                    until: Some(span.end),
                };
            }
            _ => (generation, generation),
        };
        Listed {
            name,
            since,
            until: (!is_wanted).then_some(until),
        }
    }

    /// Why a condition is false while some members lack the present revision.
    fn under_way(&self, verdict: &Result<(), Wait>) -> Fault {
        let Rollout { stage, stages, .. } = self.state;
        let failure = self.state.message.clone().unwrap_or_default();
        match (self.state.phase, verdict) {
            (Phase::RolledBack, _) => Fault::new("RolledBack", failure),
            (Phase::Stopped, _) => Fault::new("RolloutStopped", failure),
            (_, Err(Wait::Stuck(fault))) => Fault::new(
                "RollingOut",
                format!("at stage {stage} of {stages}: {fault}"),
            ),
            _ => Fault::new("RollingOut", format!("at stage {stage} of {stages}")),
        }
    }

    fn members(&self) -> Vec<MemberStatus> {
        let mut members: Vec<_> = self
            .standings
            .iter()
            .map(|(name, standing)| self.member(name, standing))
            .collect();
        let messages = members
            .iter_mut()
            .flat_map(|it| [&mut it.message, &mut it.note]);
        for (at, slot) in messages.filter(|it| it.is_some()).enumerate() {
            match slot {
                Some(text) if at < MAX_MESSAGES => {
                    text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
                }
                _ => *slot = None,
            }
        }
        members
    }

    fn member(&self, name: &Str, standing: &Standing<'_>) -> MemberStatus {
        let old = self.stored.members.get(name).cloned().unwrap_or_default();
        let spec = self.hub.spec();
        let revision = self.state.revision_for(name).filter(|_| standing.is_wanted);
        let readiness = standing.readiness();
        let is_staged = spec.is_some_and(|spec| !spec.stages.is_empty());
        let stage = self.stages.get(name).filter(|_| is_staged).map(|at| at + 1);
        // What was last said stands until there is news.
        if standing.placed == Err(Wait::Soon)
            && revision.is_some()
            && old.revision.as_ref() == revision
        {
            return MemberStatus { stage, ..old };
        }
        let has_copies = revision.is_some();
        let working = standing.working();
        let (reason, message) = match (&readiness, &working) {
            (Err(Wait::Stuck(fault)), _) | (_, Err(Wait::Stuck(fault))) => {
                (Some(fault.reason), Some(fault.message.clone()))
            }
            (_, Ok(())) if has_copies => (None, None),
            _ => (Some("Pending"), None),
        };
        let is_present = spec.is_some_and(|spec| revision == Some(&spec.template.revision));
        let receipt = standing.progress.map(|it| it.receipt.clone());
        let receipt = receipt.unwrap_or(Receipt {
            hash: old.receipt,
            note: old.note,
        });
        MemberStatus {
            cluster: name.clone(),
            stage,
            revision: revision.cloned(),
            ready: has_copies && readiness.is_ok(),
            available: has_copies && working.is_ok(),
            reason: reason.map(str::to_owned),
            message,
            note: receipt.note,
            placed_generation: if is_present && readiness.is_ok() {
                self.hub.object.generation
            } else {
                old.placed_generation
            },
            receipt: receipt.hash,
        }
    }
}
