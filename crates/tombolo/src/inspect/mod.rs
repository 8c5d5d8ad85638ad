//! Seeing what is served and why: `tombolo explain`, `tombolo status` and the status page.
//!
//! All three read a [`Translator`](tombolo_translate::Translator), so they cannot disagree with
//! what `run` does.

use std::io::IsTerminal;

use serde::Serialize;
use tombolo_api::status::Status;
use tombolo_api::{ObjectRef, Severity};
use tombolo_model::UpstreamId;
use tombolo_proxy::EndpointHealth;
use tombolo_translate::Translator;

pub mod explain;
pub mod overview;
pub mod snapshot;
pub mod status;

/// How something fares. The worse sorts later.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    #[default]
    Ok,
    Degraded,
    Broken,
}

/// What a running proxy knows of an upstream's endpoints. A command has no proxy, and gets nothing.
pub type Probe<'a> = &'a dyn Fn(&UpstreamId) -> Vec<EndpointHealth>;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
}

impl Format {
    /// `text` is called only for that format.
    pub fn print(
        self,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        let text = match self {
            Self::Text => text(),
            Self::Json => serde_json::to_string_pretty(value)? + "\n",
            Self::Yaml => serde_saphyr::to_string(value)?,
        };
        Ok(crate::print(&text)?)
    }
}

impl Health {
    /// Colours text if standard output is a terminal.
    pub fn paint(self, text: &str) -> String {
        let code = match self {
            Self::Ok => 32,
            Self::Degraded => 33,
            Self::Broken => 31,
        };
        let has_colour = std::io::stdout().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        if has_colour {
            format!("\x1b[{code}m{text}\x1b[0m")
        } else {
            text.to_owned()
        }
    }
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
pub fn problems(translator: &Translator, id: &ObjectRef) -> Vec<(Health, String)> {
    let conditions = translator
        .statuses()
        .get(id)
        .map(|status| Status::conditions(status))
        .unwrap_or_default();
    let mut all: Vec<(Health, String)> = Vec::new();
    let mut seen = std::collections::BTreeSet::new();
    // A listener's own fault says more than its Gateway's summary of it, so those come first.
    let (scoped, own): (Vec<_>, Vec<_>) = conditions
        .into_iter()
        .filter(|(_, c)| c.is_fault())
        .partition(|(scope, _)| scope.is_some());
    for (scope, condition) in scoped.into_iter().chain(own) {
        if seen.insert(&condition.message) {
            all.push((Health::Broken, condition.describe(scope)));
        }
    }
    all.extend(
        translator
            .findings_on(id)
            .map(|finding| (finding.severity.into(), finding.text())),
    );
    all
}
