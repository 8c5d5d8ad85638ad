//! The plan of a Placement: which revision each member gets, and the next step of its rollout.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tombolo_api::Str;

mod status;

use super::rollout::{self, Stages};
use super::{Assignment, HubObject, revisions, targets};
use crate::object::{Object, fields};
use crate::orders::History;
use crate::plan::planner::{Planner, Wait};
use crate::rollout::Rollout;
use crate::template::{Spec, record};
use status::{Stored, Survey};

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
