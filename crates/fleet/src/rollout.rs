//! A Placement's status, as the hub stores it and commands read it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::Client;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tombolo_api::Str;

use crate::member::Condition;
use crate::object::items;
use crate::preview::diff;
use crate::{Fault, keys};

/// How far a revision has come through the stages.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rollout {
    pub revision: Str,
    pub phase: Phase,
    /// The stage that has it on trial, counted from 1, and how many there are.
    #[serde(skip_serializing_if = "is_zero")]
    pub stage: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub stages: usize,
    /// The members that have it on trial, and since when.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub trying: BTreeSet<Str>,
    pub since: Option<Timestamp>,
    pub available_since: Option<Timestamp>,
    pub unavailable_since: Option<Timestamp>,
    /// How often the stage has had to start its wait again.
    #[serde(skip_serializing_if = "is_zero")]
    pub lapses: usize,
    /// Why it has failed.
    pub message: Option<String>,
    /// The last revision that passed every stage.
    pub last_good: Option<Str>,
    /// The members whose last good revision is a later one, by that revision.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub passed: BTreeMap<Str, BTreeSet<Str>>,
    /// The generation and the annotation `tombolo.dev/retry` with which it ran.
    pub generation: Option<i64>,
    pub retry: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub enum Phase {
    /// The stage is not available yet.
    #[default]
    Progressing,
    /// The stage is available, and its wait has not passed.
    Waiting,
    Complete,
    /// The stage missed its deadline, and has gone back.
    RolledBack,
    /// The same, but there was no good version to go back to.
    Stopped,
}

/// An entry of `status.members`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MemberStatus {
    pub cluster: Str,
    pub stage: Option<usize>,
    /// The revision that it should have now.
    pub revision: Option<Str>,
    pub ready: bool,
    pub available: bool,
    pub reason: Option<String>,
    pub message: Option<String>,
    /// Which fields are left to the member's own controllers.
    pub note: Option<String>,
    /// The last generation of the Placement that it had whole.
    pub placed_generation: Option<i64>,
    pub receipt: Option<String>,
}

/// What a command shows of a Placement.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Whether the hub has written a status for the present spec.
    pub is_current: bool,
    pub rollout: Rollout,
    pub members: Vec<MemberStatus>,
    pub conditions: Vec<Condition>,
}

impl Report {
    pub async fn read(hub: &Client, namespace: &str, name: &str) -> Result<Self, Fault> {
        let object = diff::placement(hub, namespace, name).await?;
        let status = &object["status"];
        let rollout = Rollout::of(status);
        let retry = object["metadata"]["annotations"][keys::RETRY].as_str();
        let is_retried = rollout.phase.has_failed() && rollout.retry.as_deref() != retry;
        Ok(Self {
            is_current: status["observedGeneration"] == object["metadata"]["generation"]
                && !is_retried,
            rollout,
            members: MemberStatus::all(status).into_values().collect(),
            conditions: Vec::deserialize(&status["conditions"]).unwrap_or_default(),
        })
    }
}

impl MemberStatus {
    pub(crate) fn all(status: &Value) -> BTreeMap<Str, Self> {
        items(&status["members"])
            .iter()
            .filter_map(|entry| Self::deserialize(entry).ok())
            .map(|entry| (entry.cluster.clone(), entry))
            .collect()
    }
}

impl Phase {
    pub fn has_failed(self) -> bool {
        matches!(self, Self::RolledBack | Self::Stopped)
    }
}

impl Rollout {
    /// Its revision is empty if none has started.
    pub(crate) fn of(status: &Value) -> Self {
        Self::deserialize(&status["rollout"]).unwrap_or_default()
    }

    pub(crate) fn complete(revision: &Str) -> Self {
        Self {
            revision: revision.clone(),
            phase: Phase::Complete,
            last_good: Some(revision.clone()),
            ..Self::default()
        }
    }

    /// The last version that was good for a member's stage.
    pub(crate) fn good_for(&self, member: &Str) -> Option<&Str> {
        let own = self.passed.iter().find(|(_, names)| names.contains(member));
        own.map(|(revision, _)| revision)
            .or(self.last_good.as_ref())
    }

    /// The revision that a member should have now. With none, it is left as it is.
    pub(crate) fn revision_for(&self, member: &Str) -> Option<&Str> {
        let good = self.good_for(member);
        let is_undone = self.phase.has_failed() && good.is_some();
        if self.trying.contains(member) && !is_undone {
            Some(&self.revision)
        } else {
            good
        }
    }

    /// Every revision that some member has or may go back to.
    pub(crate) fn revisions(&self) -> impl Iterator<Item = &Str> {
        let good = self.passed.keys().chain(&self.last_good);
        good.chain([&self.revision])
    }

    /// Makes the revision the last good one of the members that were trying it.
    pub(crate) fn pass(&mut self) {
        let tried = std::mem::take(&mut self.trying);
        self.passed.retain(|_, names| {
            names.retain(|name| !tried.contains(name));
            !names.is_empty()
        });
        self.passed
            .entry(self.revision.clone())
            .or_default()
            .extend(tried);
    }

    pub(crate) fn fail(&mut self, deadline: Duration, fault: &Fault) {
        let can_go_back = self.trying.iter().any(|it| self.good_for(it).is_some());
        let (phase, outcome) = if can_go_back {
            (Phase::RolledBack, "has gone back to its last good version")
        } else {
            (Phase::Stopped, "has no earlier version to go back to")
        };
        let deadline = SignedDuration::try_from(deadline).unwrap_or_default();
        self.phase = phase;
        self.message = Some(format!(
            "stage {} was not available within {deadline:#}, and {outcome}: {fault}",
            self.stage
        ));
    }
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}
