//! Moves a revision through the stages.
//!
//! Members are given only what the stored state says. So each step is on the hub before it is taken,
//! and any leader carries on from there. A stage is not stored but found: it is the first that has a
//! member whose last good version is another. That way members and stages may change on the way.

use std::collections::BTreeMap;
use std::time::Duration;

use tombolo_api::Str;

use super::{HubObject, Standings};
use crate::keys;
use crate::plan::planner::{Planner, Wait};
use crate::plan::status;
use crate::rollout::{Phase, Rollout};
use crate::template::{Spec, Stage};

/// A stage may be unavailable for this long without its wait starting again. Every change of an
/// autoscaler's makes a workload so for a moment.
const LAPSE: Duration = Duration::from_secs(5);
/// So many lapses start the deadline again too. A stage that has more must not go on for ever.
const MAX_LAPSES: usize = 2;
/// A new leader gives a stage at least this much of its deadline, as the last one may have died before
/// it wrote anything.
const LEADERS_GRACE: Duration = Duration::from_secs(30);

/// The index of each wanted member's stage.
pub(super) type Stages = BTreeMap<Str, usize>;

/// The state that follows the stored one. `standings` are those under the stored one.
pub(super) fn next(
    cx: &mut Planner<'_>,
    hub: &HubObject<'_>,
    spec: &Spec,
    stored: &Rollout,
    stages: &Stages,
    standings: &Standings<'_>,
) -> Rollout {
    // A member that is away for a moment must not be skipped.
    if !cx.are_removals_final(&hub.object.key.namespace) {
        return stored.clone();
    }
    let retry = hub.object.annotations.get(keys::RETRY).cloned();
    let is_retried = stored.phase.has_failed()
        && (stored.generation != hub.object.generation || stored.retry != retry);
    let mut state = stored.clone();
    if state.revision != spec.template.revision || is_retried {
        state = Rollout {
            revision: spec.template.revision.clone(),
            last_good: state.last_good,
            passed: state.passed,
            ..Rollout::default()
        };
    } else if state.phase != Phase::Progressing && state.phase != Phase::Waiting {
        return state;
    }
    state.generation = hub.object.generation;
    state.retry = retry;
    state.trying.retain(|name| stages.contains_key(name));
    state.passed.retain(|_, names| {
        names.retain(|name| stages.contains_key(name));
        !names.is_empty()
    });

    if enter_stage(cx, &mut state, spec, stages) {
        return state;
    }
    let stage = &spec.stages[state.stage - 1];
    let verdicts = state.trying.iter().map(|name| {
        let standing = standings.get(name);
        (name, standing.map_or(Err(Wait::Soon), |it| it.working()))
    });
    let verdicts: Vec<_> = verdicts.collect();
    let is_settled = verdicts.iter().all(|(_, it)| *it != Err(Wait::Soon));
    match status::verdict_of(verdicts) {
        Ok(()) if has_waited(cx, &mut state, stage) => {
            state.pass();
            enter_stage(cx, &mut state, spec, stages);
        }
        Err(Wait::Stuck(fault)) if is_settled && is_overdue(cx, &mut state, stage) => {
            state.fail(stage.deadline, &fault);
        }
        _ => {}
    }
    state
}

/// Gives the revision to the first stage that lacks it. Returns whether that has changed anything.
fn enter_stage(cx: &Planner<'_>, state: &mut Rollout, spec: &Spec, stages: &Stages) -> bool {
    let behind: Vec<_> = stages
        .iter()
        .filter(|(name, _)| state.good_for(name) != Some(&state.revision))
        .collect();
    let Some(first) = behind.iter().map(|(_, stage)| **stage).min() else {
        *state = Rollout::complete(&state.revision);
        return true;
    };
    state.stage = first + 1;
    let has_rest = stages.values().any(|stage| stage + 1 == spec.stages.len());
    state.stages = spec.stages.len() - usize::from(!has_rest);
    let mut has_grown = false;
    for (name, _) in behind.into_iter().filter(|(_, stage)| **stage == first) {
        has_grown |= state.trying.insert(name.clone());
    }
    if has_grown {
        state.phase = Phase::Progressing;
        state.since = Some(cx.next_second());
        state.lapses = 0;
        state.available_since = None;
        state.unavailable_since = None;
    }
    has_grown
}

/// For a stage that is available now.
fn has_waited(cx: &mut Planner<'_>, state: &mut Rollout, stage: &Stage) -> bool {
    state.phase = Phase::Waiting;
    state.unavailable_since = None;
    let since = *state.available_since.get_or_insert(cx.next_second());
    stage.wait.is_zero() || cx.has_lasted(since, stage.wait)
}

/// For a stage that is not.
fn is_overdue(cx: &mut Planner<'_>, state: &mut Rollout, stage: &Stage) -> bool {
    if state.phase == Phase::Waiting {
        let since = *state.unavailable_since.get_or_insert(cx.next_second());
        if !cx.has_lasted(since, LAPSE) {
            return false;
        }
        state.phase = Phase::Progressing;
        state.available_since = None;
        state.unavailable_since = None;
        state.lapses += 1;
        if state.lapses <= MAX_LAPSES {
            state.since = Some(since);
        }
    }
    let since = *state.since.get_or_insert(cx.next_second());
    cx.has_lasted(since, stage.deadline)
        && cx.has_passed(cx.world.started + stage.deadline.min(LEADERS_GRACE))
}
