//! How an object fares, and what is wrong with it.

use std::collections::BTreeSet;

use serde::Serialize;
use tombolo_api::status::Status;
use tombolo_api::{ObjectRef, Severity};
use tombolo_translate::Translation;

/// How something fares. The worse sorts later.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    #[default]
    Ok,
    Degraded,
    Broken,
}

impl From<Severity> for Health {
    fn from(severity: Severity) -> Self {
        if severity == Severity::Error {
            Self::Broken
        } else {
            Self::Degraded
        }
    }
}

/// What is wrong with an object, from its status and its findings, with each message once.
pub fn faults(translation: &Translation, id: &ObjectRef) -> Vec<(Health, String)> {
    let all = faults_with_reasons(translation, id).into_iter();
    all.map(|(health, _, text)| (health, text)).collect()
}

pub fn faults_with_reasons(
    translation: &Translation,
    id: &ObjectRef,
) -> Vec<(Health, &'static str, String)> {
    let conditions = translation
        .statuses
        .get(id)
        .map(|status| Status::conditions(status))
        .unwrap_or_default();
    let mut all = Vec::new();
    let mut seen = BTreeSet::new();
    // A listener's own fault says more than its Gateway's summary of it, so those come first.
    let (scoped, own): (Vec<_>, Vec<_>) = conditions
        .into_iter()
        .filter(|(_, c)| c.is_fault())
        .partition(|(scope, _)| scope.is_some());
    for (scope, condition) in scoped.into_iter().chain(own) {
        if seen.insert(&condition.message) {
            all.push((Health::Broken, condition.reason, condition.describe(scope)));
        }
    }
    all.extend(
        translation
            .findings_on(id)
            .map(|finding| (finding.severity.into(), finding.reason, finding.text())),
    );
    all
}
