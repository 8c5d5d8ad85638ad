//! The plan and the status of an object of `components.eks.amazonaws.com`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use tombolo_api::Str;

use super::{Assignment, HubObject, Standing, Standings, metadata, targets};
use crate::kinds::Component;
use crate::object::items;
use crate::orders::{History, Receipt};
use crate::plan::planner::{Planner, Wait};
use crate::plan::status;
use crate::template::record::{self, CopyLocation, Record};
use crate::template::{Kind, ObjectId};

/// The entries of `status.members` that know of a copy, by the member's name.
type Entries<'w> = BTreeMap<Str, BTreeMap<ObjectId, &'w Value>>;

pub(super) fn plan(cx: &mut Planner<'_>, hub: &HubObject<'_>, kind: Component) {
    let entries = entries(hub, &kind.into());
    let mut reported = Record::new();
    for (name, copies) in &entries {
        record::add(reported.entry(name.clone()).or_default(), copies.keys());
    }
    let history_of = |name: &Str| history(hub, entries.get(name));
    let mut assignments = BTreeMap::new();
    if let Ok(spec) = &hub.declared.spec {
        let is_inherited = metadata::terms(hub).is_inherited;
        for name in targets(cx, &hub.declared.source, spec) {
            if !hub.object.is_deleting {
                let assignment = Assignment {
                    template: Some(spec.template.clone()),
                    spared: Vec::new(),
                    history: history_of(&name),
                };
                assignments.insert(name, assignment);
            } else if is_inherited {
                // The controller that we replace has recorded nothing.
                record::add(reported.entry(name).or_default(), spec.template.ids.iter());
            }
        }
    }

    let (standings, kept) = hub.command(cx, reported, assignments, history_of);
    let mut wanted = standings.values().filter(|it| it.is_wanted).peekable();
    let is_placed = wanted.peek().is_some() && wanted.all(|it| it.placed.is_ok());
    if hub.record(cx, &kept, is_placed).is_ok()
        && let Some(status) = status(cx, hub, &standings, &entries)
    {
        cx.set_status(&hub.address, hub.object, status);
    }
}

fn entries<'w>(hub: &HubObject<'w>, kind: &Kind) -> Entries<'w> {
    let mut entries = Entries::new();
    for entry in items(&hub.object.status()["members"]) {
        if let Ok(location) = CopyLocation::deserialize(entry)
            && entry["uid"].is_string()
        {
            let id = location.id(kind.clone());
            entries
                .entry(location.cluster)
                .or_default()
                .insert(id, entry);
        }
    }
    entries
}

fn history(hub: &HubObject<'_>, entries: Option<&BTreeMap<ObjectId, &Value>>) -> History {
    let mut history = History::default();
    for (id, entry) in entries.into_iter().flatten() {
        history.was_in_step |= entry["ready"] == true && is_status_current(hub);
        if let Some(uid) = entry["uid"].as_str() {
            history.uids.insert(id.clone(), uid.to_owned());
        }
        if let Some(hash) = entry["receipt"].as_str() {
            history.receipt = Receipt {
                hash: Some(hash.to_owned()),
                note: None,
            };
        }
    }
    history
}

fn is_status_current(hub: &HubObject<'_>) -> bool {
    hub.object.status()["observedGeneration"].as_i64() == hub.object.generation
}

/// `None` while it is too early to say.
fn status(
    cx: &Planner<'_>,
    hub: &HubObject<'_>,
    standings: &Standings<'_>,
    entries: &Entries<'_>,
) -> Option<Value> {
    let object = hub.object;
    if object.is_deleting && standings.is_empty() {
        return None;
    }
    let ready = super::readiness(standings);
    let reason = match &ready {
        Ok(()) => "Created",
        Err(Wait::Stuck(fault)) => fault.reason,
        Err(Wait::Soon) => return None,
    };

    let mut members = Vec::new();
    let wanted = hub.spec().and_then(|spec| spec.template.ids.first());
    for (name, standing) in standings.iter().filter(|(_, it)| it.is_wanted) {
        let id = wanted?;
        let old = entries.get(name).and_then(|copies| copies.get(id)).copied();
        match old {
            // What was last said stands until there is news.
            Some(old) if standing.placed == Err(Wait::Soon) && is_status_current(hub) => {
                members.push(old.clone());
            }
            _ => members.push(wanted_entry(name, id, standing, old)),
        }
    }
    for (name, standing) in standings {
        for (id, wait) in &standing.lingering {
            let old = entries.get(name).and_then(|copies| copies.get(id)).copied();
            members.push(entry(name, id, standing, old, Some(wait)));
        }
    }

    let named = members
        .iter()
        .find(|it| it["cluster"] == object.spec()["cluster"] && it["status"].is_object());
    let mut status = named.map_or(json!({}), |entry| entry["status"].clone());
    status["status"] = json!(match reason {
        _ if object.is_deleting => "Deleting",
        "MemberNotFound" => "EKS Cluster not found",
        other => other,
    });
    status["observedGeneration"] = json!(object.generation);
    let ours = super::conditions(&ready, &super::availability(hub, standings));
    status["conditions"] = status::conditions(cx, Some(object), ours);
    status["members"] = members.into();
    Some(status)
}

fn wanted_entry(name: &Str, id: &ObjectId, standing: &Standing<'_>, old: Option<&Value>) -> Value {
    let mut entry = entry(name, id, standing, old, standing.placed.as_ref().err());
    entry["available"] = json!(standing.working().is_ok());
    entry["receipt"] = json!(standing.progress.and_then(|it| it.receipt.hash.as_ref()));
    entry
}

fn entry(
    name: &Str,
    id: &ObjectId,
    standing: &Standing<'_>,
    old: Option<&Value>,
    wait: Option<&Wait>,
) -> Value {
    let mut entry = json!(CopyLocation::new(name, id));
    match standing.progress.and_then(|it| it.copies.get(id)) {
        Some((uid, status)) => {
            entry["uid"] = json!(uid);
            entry["status"] = status.clone();
        }
        None => entry["uid"] = json!(old.map(|old| &old["uid"])),
    }
    entry["ready"] = json!(wait.is_none());
    if let Some(Wait::Stuck(fault)) = wait {
        entry["reason"] = json!(fault.reason);
        entry["message"] = json!(fault.message);
    }
    entry
}
