//! What a hub object asks for. The wrapper kinds and Placement are two adapters onto one
//! [`Template`], and what a member gets is a pure function of that and of the member's labels.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tombolo_api::{Map, Selector, Str};

mod id;
mod overrides;
pub(crate) mod placement;
pub(crate) mod portable;
pub(crate) mod record;
mod repeats;
pub(crate) mod secret;
#[cfg(test)]
mod tests;
pub(crate) mod wrapper;

use crate::Fault;
use crate::kinds::{Component, Feed};
use crate::manifest::Manifest;
use crate::object::{Key, Object, items};
pub(crate) use id::{Kind, ObjectId};
use overrides::Override;
use record::Record;

/// A hub object that places copies.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Source {
    pub kind: SourceKind,
    pub key: Key,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum SourceKind {
    /// One of `components.eks.amazonaws.com`, which has one copy on each member.
    Wrapper(Component),
    Placement,
}

/// A hub object, read once for all plans.
pub(crate) struct Declared {
    pub source: Source,
    pub spec: Result<Spec, Invalid>,
    /// Where it says that copies may be.
    pub noted: Record,
}

pub(crate) struct Spec {
    pub template: Arc<Template>,
    pub members: Members,
    /// Empty if a change goes to all at once. Otherwise the last one selects every member.
    pub stages: Vec<Stage>,
}

pub(crate) enum Members {
    Named(Str),
    Selected(Selector),
}

pub(crate) struct Stage {
    pub selector: Selector,
    pub wait: Duration,
    pub deadline: Duration,
}

/// The objects that each member gets. It may hold secrets, so it never prints.
pub(crate) struct Template {
    /// A digest of all that follows.
    pub revision: Str,
    /// In the order of their waves.
    pub items: Vec<Item>,
    pub ids: Arc<BTreeSet<ObjectId>>,
    /// Each route with each hostname that it has on some member.
    pub hostnames: BTreeSet<(ObjectId, Str)>,
    overrides: Vec<Override>,
}

pub(crate) struct Item {
    pub id: ObjectId,
    /// Where the hub object has it, such as `spec.manifests[2]`.
    pub field: String,
    pub content: Content,
}

pub(crate) enum Content {
    /// The same on every member.
    Fixed(Arc<Manifest>),
    /// As its author wrote it, for overrides to change.
    Overridden(Value),
    /// That of the hub's Secret with this name.
    Secret(Str),
}

/// What is wrong with a hub object, in words that say how to mend it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field}: {message}")]
pub struct Invalid {
    pub field: String,
    pub message: String,
}

impl Declared {
    /// `None` for an object of another kind.
    pub fn read(feed: &Feed, object: &Object) -> Option<Self> {
        let (kind, name) = match feed {
            Feed::Placed(kind) => (SourceKind::Wrapper(*kind), object.key.name.clone()),
            Feed::Placements => (SourceKind::Placement, object.key.name.clone()),
            Feed::Revisions => (SourceKind::Placement, placement::of_revision(object)?),
            _ => return None,
        };
        let source = Source {
            kind,
            key: object.key.sibling(name),
        };
        let spec = match feed {
            Feed::Placed(kind) => wrapper::read(&source, *kind, object),
            Feed::Revisions => placement::read_revision(&source, object),
            _ => placement::read(&source, object.spec()),
        };
        Some(Self {
            noted: record::noted(kind, object),
            source,
            spec,
        })
    }

    pub fn template(&self) -> Option<&Arc<Template>> {
        self.spec.as_ref().ok().map(|spec| &spec.template)
    }

    pub fn selects(&self, member: &Key, labels: &Map) -> bool {
        self.spec.as_ref().is_ok_and(|spec| match &spec.members {
            Members::Named(name) => *name == member.name,
            Members::Selected(selector) => selector.matches(labels),
        })
    }
}

impl Spec {
    /// The index of the first stage that selects a member.
    pub fn stage_of(&self, labels: &Map) -> usize {
        let mut stages = self.stages.iter();
        let found = stages.position(|stage| stage.selector.matches(labels));
        found.unwrap_or_default()
    }
}

impl Template {
    fn new(
        revision: Str,
        mut items: Vec<Item>,
        hostnames: BTreeSet<(ObjectId, Str)>,
        overrides: Vec<Override>,
    ) -> Self {
        items.sort_by_key(|item| item.id.kind.row().wave);
        let ids = items.iter().map(|item| item.id.clone()).collect();
        Self {
            revision,
            ids: Arc::new(ids),
            items,
            hostnames,
            overrides,
        }
    }

    /// What a member with these labels gets for an item. `hub_secret` finds a Secret of the source's
    /// namespace.
    pub fn render<'o, E: From<Fault>>(
        &self,
        source: &Source,
        item: &Item,
        labels: &Map,
        hub_secret: impl FnOnce(&Key) -> Result<Option<&'o Object>, E>,
    ) -> Result<Arc<Manifest>, E> {
        let manifest = match &item.content {
            Content::Fixed(manifest) => return Ok(manifest.clone()),
            Content::Overridden(original) => {
                let patched = overrides::apply(&self.overrides, &item.id, original, labels)
                    .map_err(|invalid| Fault::new("OverrideFailed", invalid.to_string()))?;
                portable::manifest(source, &item.id, patched)
            }
            Content::Secret(name) => {
                let key = source.key.sibling(name);
                secret::copy(source, &key, hub_secret(&key)?)?
            }
        };
        Ok(Arc::new(manifest))
    }

    pub fn is_overridden(&self, id: &ObjectId, labels: &Map) -> bool {
        let mut overrides = self.overrides.iter();
        overrides.any(|it| it.targets(id) && it.selector.matches(labels))
    }

    /// The selectors of its overrides.
    pub fn override_selectors(&self) -> impl Iterator<Item = &Selector> {
        self.overrides.iter().map(|it| &it.selector)
    }
}

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        self.revision == other.revision
    }
}

impl Source {
    /// The mark on its copies.
    pub fn owner(&self) -> String {
        format!("{}/{}", self.kind.name(), self.key)
    }

    /// A manifest with the marks of its copies.
    fn mark(&self, manifest: Value) -> Manifest {
        Manifest::new(manifest, &self.owner(), Some(&self.key.namespace))
    }
}

impl SourceKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Wrapper(kind) => kind.name(),
            Self::Placement => "Placement",
        }
    }

    pub fn feed(self) -> Feed {
        match self {
            Self::Wrapper(kind) => Feed::Placed(kind),
            Self::Placement => Feed::Placements,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name(), self.key)
    }
}

impl Invalid {
    pub(crate) fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            message: message.into(),
        }
    }
}

impl From<&Invalid> for Fault {
    fn from(invalid: &Invalid) -> Self {
        Self::new("Invalid", invalid.to_string())
    }
}

/// The hostnames in the spec of a route.
pub(crate) fn hostnames(kind: Component, spec: &Value) -> Vec<&str> {
    match kind {
        Component::HTTPRoute => items(&spec["hostnames"])
            .iter()
            .filter_map(Value::as_str)
            .collect(),
        Component::Ingress => items(&spec["rules"])
            .iter()
            .filter_map(|rule| rule["host"].as_str())
            .collect(),
        _ => Vec::new(),
    }
}

/// The entries of [`Template::hostnames`] for one manifest.
fn hostnames_of(id: &ObjectId, manifest: &Value) -> Vec<(ObjectId, Str)> {
    let Some(kind) = id.kind.route() else {
        return Vec::new();
    };
    hostnames(kind, &manifest["spec"])
        .into_iter()
        .map(|name| (id.clone(), name.into()))
        .collect()
}
