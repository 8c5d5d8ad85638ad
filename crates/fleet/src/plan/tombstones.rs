//! Removes a copy that comes back after its removal.
//!
//! A former leader's apply, or one of ours that got no answer, can create a copy late, when the hub
//! object has already forgotten the target. A copy without a hub object may also have been left on
//! purpose, so it cannot just be collected. While a member may have such a write on its way, each
//! removal is therefore recorded in its FleetMember before the target is forgotten, and any leader
//! acts on that record.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::planner::{Planner, Wait, unserved_is_empty};
use crate::Fault;
use crate::kinds::{Component, Feed};
use crate::object::{Key, Object, items, text};
use crate::template::record::{self, CopyLocation};
use crate::template::{ObjectId, Source, SourceKind};
use crate::write::{Address, Claim, Removal};

/// How long a write may still take effect after its sender has given up. An API server allows a
/// call 60 s.
pub(crate) const STRAGGLER_DELAY: Duration = Duration::from_secs(90);
/// Keeps a FleetMember well within the size of an object. Further removals wait for room.
const MAX_TOMBSTONES: usize = 1000;
/// Tombstones expire together, and each then costs a call. Making them in turns spares the member a
/// burst of new connections. Each turn reads the whole list, so a long one gets wider turns and not
/// more of them.
const MAX_TURNS: usize = 64;

/// A copy that has been removed.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tombstone {
    pub(super) source: Source,
    pub(super) id: ObjectId,
}

/// Each with the time at which it expires.
type Tombstones = BTreeMap<Tombstone, Timestamp>;

/// Succeeds once the target of a removed copy may be forgotten.
pub(super) fn record(cx: &mut Planner<'_>, member: &Key, tombstone: Tombstone) -> Result<(), Wait> {
    let Some(member_state) = cx.member(member) else {
        return Ok(());
    };
    if cx.has_come(member_state.in_doubt_until) {
        return Ok(());
    }
    let report = match cx.get(&Address::on_hub(Feed::Reports, member)) {
        Ok(report) => report,
        Err(Wait::Soon) => return Err(Wait::Soon),
        // A hub without FleetMembers has nowhere to keep it, and must still be able to delete.
        Err(Wait::Stuck(_)) => return Ok(()),
    };
    let stored_id = tombstone.id.stored();
    let is_stored = entries(report).iter().any(|entry| {
        (entry["source"] == *tombstone.source.key.name || entry["object"] == stored_id)
            && read(member, entry).is_some_and(|(stored, _)| stored == tombstone)
    });
    cx.ask_for(member, tombstone);
    match is_stored {
        true => Ok(()),
        false if entries(report).len() < MAX_TOMBSTONES => Err(Wait::Soon),
        false => Err(Fault::new(
            "Terminating",
            "the copy is gone, but an interrupted write could bring it back",
        )
        .into()),
    }
}

/// Acts on a member's tombstones, and returns those that its FleetMember should hold.
pub(super) fn tend(
    cx: &mut Planner<'_>,
    member: &Key,
    report: Option<&Object>,
    in_doubt_until: Timestamp,
) -> Value {
    let stored = entries(report)
        .iter()
        .filter_map(|entry| read(member, entry))
        .take(MAX_TOMBSTONES);
    let mut kept = unspent(cx, member, stored.collect());
    for tombstone in cx.world.asked_tombstones.get(member).into_iter().flatten() {
        if kept.len() == MAX_TOMBSTONES {
            break;
        }
        kept.entry(tombstone.clone()).or_insert(in_doubt_until);
    }
    let entries = kept
        .iter()
        .map(|(tombstone, until)| write(member, tombstone, *until));
    Some(entries.collect::<Vec<_>>())
        .filter(|entries| !entries.is_empty())
        .into()
}

/// Removes the copies that are back. A tombstone is spent once its copy is wanted again, or is gone
/// for good.
fn unspent(cx: &mut Planner<'_>, member: &Key, mut stored: Tombstones) -> Tombstones {
    let turn = stored.len().div_ceil(MAX_TURNS);
    let mut calls = 0;
    let mut gone = Vec::new();
    stored.retain(|tombstone, until| {
        match is_wanted_again(cx, member, tombstone) {
            Ok(false) => {}
            Ok(true) => return false,
            Err(_) => return true,
        }
        let has_expired = cx.has_come(*until);
        let address = match cx.locate(member, &tombstone.id) {
            Ok(address) => address,
            Err(Wait::Stuck(fault)) if fault.reason == Fault::KIND_NOT_SERVED => {
                return !has_expired;
            }
            Err(_) => return true,
        };
        let owner = tombstone.source.owner();
        let is_back = cx
            .get(&address)
            .is_ok_and(|live| live.is_some_and(|it| it.owner().as_ref() == Some(&owner)));
        if is_back || (has_expired && calls < turn) {
            match cx.remove(&address, Claim::of(&owner), Removal::Delete) {
                Ok(()) if has_expired => gone.push(tombstone.clone()),
                Err(Wait::Soon) => calls += 1,
                Ok(()) | Err(Wait::Stuck(_)) => {}
            }
        }
        true
    });
    // One write of the FleetMember drops them all.
    if calls == 0 {
        for tombstone in &gone {
            stored.remove(tombstone);
        }
    }
    stored
}

fn entries(report: Option<&Object>) -> &[Value] {
    report.map_or(&[], |report| items(&report.status()["tombstones"]))
}

/// Whether the hub object answers for the copy again.
fn is_wanted_again(
    cx: &mut Planner<'_>,
    member: &Key,
    tombstone: &Tombstone,
) -> Result<bool, Wait> {
    let Tombstone { source, id } = tombstone;
    let found = unserved_is_empty(cx.get(&Address::on_hub(source.kind.feed(), &source.key)))?;
    let declared = found.and_then(|object| object.declared.as_deref());
    if !declared.is_some_and(|it| record::has(&it.noted, &member.name, id)) {
        return Ok(false);
    }
    if !cx.has_orders(source) {
        return Err(Wait::Soon);
    }
    let order = cx.order(source, &member.name).ok_or(Wait::Soon)?;
    Ok(!order.task.withdrawn.contains(id))
}

fn write(member: &Key, Tombstone { source, id }: &Tombstone, until: Timestamp) -> Value {
    let SourceKind::Wrapper(kind) = source.kind else {
        return json!({ "placement": source.key.name, "object": id, "until": until });
    };
    let mut entry = json!(CopyLocation::new(&member.name, id));
    entry["kind"] = json!(kind.name());
    entry["source"] = json!(source.key.name);
    entry["until"] = json!(until);
    entry
}

/// Whoever can edit a FleetMember can forge an entry, so it can only name a copy of that namespace
/// on that member.
fn read(member: &Key, entry: &Value) -> Option<(Tombstone, Timestamp)> {
    let until = text(&entry["until"]).parse().ok()?;
    let (kind, name, id) = match entry["placement"].as_str() {
        Some(name) => (
            SourceKind::Placement,
            name,
            text(&entry["object"]).parse().ok()?,
        ),
        None => {
            let kind: Component = text(&entry["kind"]).parse().ok()?;
            let location = CopyLocation::deserialize(entry).ok();
            let id = location
                .filter(|it| it.cluster == member.name)?
                .id(kind.into());
            (SourceKind::Wrapper(kind), text(&entry["source"]), id)
        }
    };
    let source = Source {
        kind,
        key: member.sibling(name),
    };
    id.is_valid().then_some((Tombstone { source, id }, until))
}
