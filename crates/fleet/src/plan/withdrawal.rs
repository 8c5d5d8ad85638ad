//! Takes the copies that an order withdraws off its member, or passes them to another hub object.

use std::time::Duration;

use serde_json::json;

use super::copies::Job;
use super::departure;
use super::planner::{Planner, Wait, unavailable_is_empty};
use super::tombstones::{self, Tombstone};
use crate::catalog::Wave;
use crate::kinds::Feed;
use crate::member::Member;
use crate::object::Object;
use crate::template::{ObjectId, record};
use crate::world::Place;
use crate::write::{Address, Claim, Removal};
use crate::{Fault, keys};

/// How long a copy waits for another hub object to ask for it. A file of manifests is applied an
/// object at a time, in any order.
const HANDOVER_DELAY: Duration = Duration::from_secs(1);

/// Returns those that are not gone yet.
pub(super) fn of_all(cx: &mut Planner<'_>, job: &Job<'_>) -> Vec<(ObjectId, Wait)> {
    let mut lingering: Vec<(ObjectId, Wait)> = Vec::new();
    let withdrawn = &job.order.task.withdrawn;
    // Routes go first, while what they lead to is still there, and what holds other objects last.
    let turn = |id: &ObjectId| match id.kind.row().wave {
        _ if id.kind.route().is_some() => 0,
        Wave::Entrances => 1,
        Wave::Workloads | Wave::Settings => 2,
        Wave::Foundations => 3,
    };
    for now in 0..4 {
        // A refusal holds up only a guard, which must outlast what it guards.
        let earlier = lingering.first().cloned();
        let under_way = lingering
            .iter()
            .find(|(_, wait)| is_under_way(wait))
            .cloned();
        for id in withdrawn.iter().filter(|id| turn(id) == now) {
            let barrier = if id.kind.can_guard() {
                &earlier
            } else {
                &under_way
            };
            if let Err(wait) = withdraw(cx, job, id, barrier.as_ref()) {
                lingering.push((id.clone(), wait));
            }
        }
    }
    lingering
}

/// The group of the hub's objects that want one object on some member.
pub(crate) fn group_wanting(hub_namespace: &str, id: &ObjectId) -> String {
    format!("{hub_namespace} wants {}", id.stored())
}

fn is_under_way(wait: &Wait) -> bool {
    match wait {
        Wait::Soon => true,
        Wait::Stuck(fault) => fault.reason == departure::DRAINING_REASON,
    }
}

/// Succeeds when there is nothing more to do about a copy.
fn withdraw(
    cx: &mut Planner<'_>,
    job: &Job<'_>,
    id: &ObjectId,
    barrier: Option<&(ObjectId, Wait)>,
) -> Result<(), Wait> {
    let terms = &job.order.task.terms;
    if !id.is_valid() {
        return Ok(());
    }
    let Some(member_state) = cx.member(&job.member) else {
        let is_final = terms.orphans || cx.are_removals_final(&job.member.namespace);
        return is_final.then_some(()).ok_or(Wait::Soon);
    };
    let member = &member_state.member;
    let was_replaced = terms
        .owner
        .as_ref()
        .is_some_and(|(name, uid)| *name == *job.member.name && *uid != member.uid);
    if terms.is_deleting && (member.is_cascading || was_replaced) {
        return Ok(());
    }
    let address = match cx.locate(&job.member, id) {
        Ok(address) if is_wanted_elsewhere(job, id, &address) => return Ok(()),
        Ok(address) => address,
        Err(Wait::Stuck(it)) if it.reason == Fault::KIND_NOT_SERVED || terms.orphans => {
            return Ok(());
        }
        Err(wait) => return Err(with_way_out(id, wait)),
    };
    let seen = cx.get(&address);
    if seen.as_ref().is_err_and(|wait| *wait == Wait::Soon) && !terms.orphans {
        return Err(Wait::Soon);
    }
    let copy = seen.ok().flatten().filter(|copy| job.owns(copy));
    let writable = copy.filter(|it| !it.is_deleting && cx.reach(&address.place).is_ok());
    if let Some(copy) = writable {
        match hand_over(cx, job, id, &address, copy, member) {
            Err(Wait::Stuck(_)) if terms.orphans => {}
            other => other?,
        }
    }
    let is_young = writable.is_some() && !cx.has_passed(job.order.since + HANDOVER_DELAY);

    if terms.leaves(job.source.kind, id, copy) {
        if is_young {
            return Err(Wait::Soon);
        }
        // Taking the marks off is a courtesy, which must not hold up the way out.
        return match cx.remove(&address, job.claim(id), Removal::Release) {
            Err(Wait::Soon) => Err(Wait::Soon),
            _ => Ok(()),
        };
    }
    if let Some(copy) = writable {
        match barrier {
            Some((_, Wait::Soon)) => return Err(Wait::Soon),
            Some((other, Wait::Stuck(fault))) => {
                return Err(Fault::new(fault.reason, format!("it waits for {other}")).into());
            }
            None => departure::prepare(cx, job, id, &address, copy, member)?,
        }
    }
    if is_young {
        return Err(Wait::Soon);
    }
    let (feed, key) = member.source.clone();
    // A copy of a Placement's that has lost its marks may have been released by its own wish.
    let claim = Claim {
        reclaims: false,
        ..job.claim(id)
    };
    match cx.remove(&address, claim, Removal::DeleteUnlessLeaving(feed, key)) {
        // A Placement records what it could never make, too.
        Err(Wait::Stuck(fault))
            if fault.reason == "Forbidden"
                && job.is_placement()
                && copy.is_none()
                && !job.order.history.has_had(id) =>
        {
            Ok(())
        }
        Err(wait) => Err(with_way_out(id, wait)),
        Ok(()) => {
            let tombstone = Tombstone {
                source: job.source.clone(),
                id: id.clone(),
            };
            tombstones::record(cx, &job.member, tombstone)
        }
    }
}

/// Whether the order wants the same object under another namespace, which its kind does not have.
fn is_wanted_elsewhere(job: &Job<'_>, id: &ObjectId, address: &Address) -> bool {
    let mut wanted = job.order.task.template.iter().flat_map(|it| it.ids.iter());
    address.key != id.key && wanted.any(|it| it.kind == id.kind && it.key.name == id.key.name)
}

/// Succeeds if no other hub object wants the copy. Otherwise that one becomes its owner, once it has
/// recorded it.
fn hand_over(
    cx: &mut Planner<'_>,
    job: &Job<'_>,
    id: &ObjectId,
    address: &Address,
    copy: &Object,
    member: &Member,
) -> Result<(), Wait> {
    let group = group_wanting(&job.member.namespace, id);
    let wrappers = id.kind.component().map(Feed::Placed);
    for feed in wrappers.into_iter().chain([Feed::Placements]) {
        for object in unavailable_is_empty(cx.group(&Place::Hub, feed, &group))? {
            let Some(heir) = object.declared.as_deref().filter(|_| !object.is_deleting) else {
                continue;
            };
            if heir.source == *job.source || !heir.selects(&job.member, &member.labels) {
                continue;
            }
            if !record::has(&heir.noted, &job.member.name, id) {
                let message = format!("it passes to {}, which has yet to record it", heir.source);
                return Err(Fault::new("HandingOver", message).into());
            }
            let annotations = json!({ keys::OWNER: heir.source.owner() });
            let patch = json!({ "metadata": { "annotations": annotations } });
            return Err(cx.patch(address, copy, patch));
        }
    }
    Ok(())
}

fn with_way_out(id: &ObjectId, wait: Wait) -> Wait {
    let Wait::Stuck(Fault { reason, message }) = wait else {
        return wait;
    };
    let message = format!(
        "waiting to delete {id} ({message}); to leave it there, set the annotation {}: \"true\"",
        keys::ORPHAN
    );
    Fault::new(reason, message).into()
}
