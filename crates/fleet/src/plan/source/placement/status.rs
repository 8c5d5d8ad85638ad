//! What a Placement's status says, and what the next plan reads back from it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tombolo_api::Str;

use crate::Fault;
use crate::object::Object;
use crate::orders::{History, Receipt};
use crate::plan::planner::{Planner, Wait};
use crate::plan::source::rollout::Stages;
use crate::plan::source::{self, HubObject, Standing, Standings};
use crate::plan::status;
use crate::rollout::{MemberStatus, Phase, Rollout};
use crate::template::ObjectId;
use crate::template::record::{self, Record};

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
pub(super) struct Stored {
    pub rollout: Rollout,
    pub members: BTreeMap<Str, MemberStatus>,
    pub spans: Arc<BTreeMap<ObjectId, Range<i64>>>,
}

impl Stored {
    pub fn of(object: &Object) -> Self {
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

    pub fn history(&self, name: &Str, revision: Option<&Str>) -> History {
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
pub(super) struct Survey<'a> {
    pub hub: &'a HubObject<'a>,
    pub stored: &'a Stored,
    pub state: &'a Rollout,
    pub stages: &'a Stages,
    pub standings: &'a Standings<'a>,
}

impl Survey<'_> {
    /// `None` while it is too early to say. A step of the rollout is stored whatever is known.
    pub fn status(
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
        let mut ready = source::readiness(self.standings);
        let mut available = source::availability(self.hub, self.standings);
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
        let ours = source::conditions(&ready, &available);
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
