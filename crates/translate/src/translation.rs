//! The result of one round of translation, for those who only look.

use std::sync::Arc;

use imbl::OrdMap;
use tombolo_api::status::Status;
use tombolo_api::{Finding, ObjectRef, Severity, Store};
use tombolo_model::Model;

/// It shares its memory with the [`Translator`](crate::Translator), which goes on without it.
pub struct Translation {
    pub store: Store,
    pub model: Model,
    pub statuses: OrdMap<ObjectRef, Arc<Status>>,
    pub(crate) findings: OrdMap<Finding, usize>,
}

impl Translation {
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.keys()
    }

    pub fn findings_on<'a>(&'a self, id: &'a ObjectRef) -> impl Iterator<Item = &'a Finding> {
        let before_all = Finding {
            object: id.clone(),
            severity: Severity::Error,
            reason: "",
            field: String::new(),
            message: String::new(),
            missing: None,
        };
        self.findings
            .range(before_all..)
            .map(|(finding, _)| finding)
            .take_while(move |finding| finding.object == *id)
    }
}
