//! Passes a FleetMember's `spec.drain` on to its cluster, and reports how far the drain has come.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tombolo_api::Str;
use tombolo_api::keys::DNS_HOSTNAME;
use tombolo_api::status::condition::DRAINED;

use super::planner::{Planner, Wait};
use super::status::Condition;
use super::{names, peers};
use crate::drain::{self, OUT_OF_ANSWERS, Progress};
use crate::kinds::Feed;
use crate::object::{Key, Object, text};
use crate::world::Place;
use crate::{Fault, keys};

/// The field of a FleetMember's status that says since when no answer leads to it.
pub(super) const SINCE: &str = "outOfAnswersSince";

/// What a FleetMember should say of a drain.
#[derive(Default)]
pub(super) struct Report {
    pub condition: Option<Condition>,
    pub out_of_answers_since: Option<Timestamp>,
}

/// The members of a namespace whose FleetMembers ask for a drain.
pub(super) fn members(cx: &mut Planner<'_>, namespace: &Str) -> Result<BTreeSet<Key>, Wait> {
    match cx.group(&Place::Hub, Feed::Reports, namespace) {
        Ok(drained) => Ok(drained.iter().map(|it| it.key.clone()).collect()),
        Err(Wait::Soon) => Err(Wait::Soon),
        // A hub without FleetMembers must still publish names.
        Err(Wait::Stuck(_)) => Ok(BTreeSet::new()),
    }
}

pub(super) fn plan(cx: &mut Planner<'_>, member: &Key, report: Option<&Object>) -> Report {
    let Some(report) = report.filter(|report| drain::is_asked_for(report)) else {
        return Report {
            condition: release(cx, member).err().map(pending),
            out_of_answers_since: None,
        };
    };
    let gateway = drain_gateway(cx, member);
    let stored = text(&report.status()[SINCE]).parse().ok();
    let answers = check_answers(cx, member);
    let since = match answers {
        Ok(()) => stored.or(Some(cx.next_second())),
        Err(Wait::Soon) => stored,
        Err(Wait::Stuck(_)) => None,
    };
    let has_expired = since.is_some_and(|since| names::have_expired(cx, since));
    let condition = match answers.and(gateway) {
        Err(wait) => pending(wait),
        Ok(_) if !has_expired => {
            pending(Fault::new("Draining", "Clients may still hold answers that lead to it").into())
        }
        Ok(Gateway::Idle) => Condition::new(
            DRAINED,
            true,
            "Idle",
            "No answer leads to the member, and its gateway is idle",
        ),
        Ok(Gateway::Unknown) => Condition::new(
            DRAINED,
            true,
            OUT_OF_ANSWERS,
            "No answer leads to the member. It has no peers, so nothing tells whether it is idle",
        ),
    };
    Report {
        condition: Some(condition),
        out_of_answers_since: since,
    }
}

enum Gateway {
    Idle,
    /// The member has no peers.
    Unknown,
}

fn drain_gateway(cx: &mut Planner<'_>, member: &Key) -> Result<Gateway, Wait> {
    let own = match peers::own(cx, member) {
        Ok(Some(own)) => own,
        Ok(None) => return Ok(Gateway::Unknown),
        // It lacks the CRD, or has not let us read it.
        Err(Wait::Stuck(fault)) if fault.is_unavailable_kind() => return Ok(Gateway::Unknown),
        Err(wait) => return Err(wait),
    };
    let address = peers::address(member, &member.name);
    cx.reach(&address.place)?;
    match drain::of_peer(own) {
        Progress::Serving => {
            let metadata = json!({ "annotations": { keys::DRAINED_BY: member.to_string() } });
            let fields = json!({ "metadata": metadata, "spec": { "drain": true } });
            Err(cx.apply_fields(&address, own, fields))
        }
        Progress::Pending(message) => Err(Fault::new("Draining", message).into()),
        Progress::OutOfAnswers | Progress::Idle => Ok(Gateway::Idle),
    }
}

/// Takes back a drain of ours. One that the member's administrator has set stays.
fn release(cx: &mut Planner<'_>, member: &Key) -> Result<(), Wait> {
    let Ok(Some(own)) = peers::own(cx, member) else {
        return Ok(());
    };
    if own.annotations.get(keys::DRAINED_BY) != Some(&member.to_string()) {
        return Ok(());
    }
    let address = peers::address(member, &member.name);
    cx.reach(&address.place)?;
    Err(cx.apply_fields(&address, own, json!({})))
}

/// Succeeds if no member that the hub reaches has an answer that leads to this one.
fn check_answers(cx: &mut Planner<'_>, member: &Key) -> Result<(), Wait> {
    let group = names::group_leading_to(&member.name);
    let unmarked = names::group_unmarked(&member.namespace);
    for (asker, _) in cx.members(&member.namespace) {
        let place = Place::Member(asker.clone());
        let slices = cx
            .reach(&place)
            .and_then(|()| cx.group(&place, Feed::DnsSlices, &group));
        let name = match slices {
            Ok(slices) => slices
                .into_iter()
                .find_map(|slice| slice.annotations.get(DNS_HOSTNAME)),
            Err(Wait::Soon) => return Err(Wait::Soon),
            Err(Wait::Stuck(_)) => None,
        };
        if let Some(name) = name {
            let message = format!(
                "{name} still leads to it, and will unless another member serves that name"
            );
            return Err(Fault::new("StillAnswering", message).into());
        }
        let unclear = cx
            .reach(&place)
            .and_then(|()| cx.group(&place, Feed::DnsSlices, &unmarked));
        if unclear.is_ok_and(|slices| !slices.is_empty()) {
            return Err(Wait::Soon);
        }
    }
    Ok(())
}

fn pending(wait: Wait) -> Condition {
    match wait {
        Wait::Soon => Condition::new(DRAINED, false, "Draining", "The hub is telling the members"),
        Wait::Stuck(fault) => Condition::new(DRAINED, false, fault.reason, &fault.message),
    }
}
