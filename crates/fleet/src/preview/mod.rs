//! What hub objects would place, for commands that look before anything is applied. It is the hub's
//! own rendering, so they cannot disagree with it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use tombolo_api::{Map, Selector};

pub mod diff;
pub(crate) mod lint;

use crate::kinds::{Component, Feed};
use crate::manifest::Manifest;
use crate::member::{self, Member};
use crate::object::{Key, Object, items, text};
use crate::template::{Content, Declared, Item, Members, ObjectId, Spec, portable};
use crate::{Fault, Invalid, keys};
pub use lint::{Mistake, in_copy};

/// The objects of a hub, as files have them. `Tag` is the caller's note of where one stands.
pub struct Hub<Tag> {
    sources: Vec<(Tag, Object)>,
    /// Those that define members, and the placeable Secrets.
    others: BTreeMap<(Feed, Key), Object>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cluster {
    pub namespace: String,
    pub name: String,
    pub labels: Map,
}

/// One object that a member would get.
pub struct Copy<'h, Tag> {
    pub tag: &'h Tag,
    /// Such as `Placement team/shop`.
    pub source: String,
    /// Where the hub object has it. Empty if its spec is the copy's.
    pub field: &'h str,
    /// Such as `Deployment shop/web`.
    pub name: String,
    /// Counted from 1, if the source has stages.
    pub stage: Option<usize>,
    pub is_overridden: bool,
    /// The whole object. It may be a Secret.
    pub manifest: Result<Value, Fault>,
}

impl<Tag> Default for Hub<Tag> {
    fn default() -> Self {
        Self {
            sources: Vec::new(),
            others: BTreeMap::new(),
        }
    }
}

impl<Tag> Hub<Tag> {
    /// Takes in a document. Returns what is wrong with it, or `None` unless its kind is one of the
    /// hub's CRDs. `namespace` is for one that names none.
    pub fn add(&mut self, tag: Tag, document: &Value, namespace: &str) -> Option<Vec<Mistake>> {
        let feeds = feeds_of(document);
        let mut mistakes = lint::in_hub_object(document);
        let mut tag = Some(tag);
        let spec = &document["spec"];
        let is_base = spec["manifests"].is_null() && spec["overrides"].is_array();
        for feed in feeds {
            let mut document = document.clone();
            if document["kind"] == "Secret" && document["apiVersion"] == "v1" {
                portable::fold_string_data(&mut document);
            }
            let mut object = match Object::parse(&feed, with_namespace(document, namespace)) {
                Ok(object) => object,
                Err(error) => {
                    let invalid = Invalid::new("metadata", error.to_string());
                    mistakes
                        .iter_mut()
                        .for_each(|all| all.push(invalid.clone().into()));
                    continue;
                }
            };
            let Some(declared) = &mut object.declared else {
                self.others.insert((feed, object.key.clone()), object);
                continue;
            };
            // The schema's word on the same field is the more exact.
            if let (Err(invalid), Some(all)) = (&declared.spec, &mut mistakes)
                && all.is_empty()
            {
                all.push(if is_base {
                    let message =
                        "it has none, so it serves only as the --base of tombolo fleet place";
                    Mistake {
                        invalid: Invalid::new("spec.manifests", message),
                        is_certain: false,
                    }
                } else {
                    invalid.clone().into()
                });
            }
            let source = declared.source.clone();
            self.sources
                .retain(|(_, other)| declaration(other).is_none_or(|it| it.source != source));
            self.sources.extend(tag.take().map(|tag| (tag, object)));
        }
        mistakes
    }

    pub fn has_sources(&self) -> bool {
        !self.sources.is_empty()
    }

    /// The members that the objects define.
    pub fn members(&self) -> Vec<Cluster> {
        let mut found = BTreeMap::new();
        for (feed, key) in self
            .others
            .keys()
            .filter(|(feed, _)| member::FEEDS.contains(feed))
        {
            let key = member::named_by(feed, key);
            let get = |feed, key: &Key| self.others.get(&(feed, key.clone()));
            found.extend(Member::find(&key, get).map(|member| (key, member.labels)));
        }
        found
            .into_iter()
            .map(|(key, labels)| Cluster::new(&key, labels))
            .collect()
    }

    /// One member for each name, selector and override, named after its labels.
    pub fn imagined_members(&self) -> Vec<Cluster> {
        let mut found = Vec::new();
        for (_, declared, spec) in self.specs() {
            let key = &declared.source.key;
            let base = match &spec.members {
                Members::Named(name) => {
                    found.push(Cluster::new(&key.sibling(name), Map::new()));
                    continue;
                }
                Members::Selected(selector) => example_of(selector),
            };
            let stages = spec.stages.iter().map(|stage| &stage.selector);
            let narrower = spec
                .template
                .override_selectors()
                .chain(stages)
                .map(example_of);
            for mut labels in narrower.chain([Map::new()]) {
                labels.extend(base.clone());
                let pairs: Vec<_> = labels
                    .iter()
                    .map(|(key, value)| format!("{key}={value}"))
                    .collect();
                let name = match &pairs[..] {
                    [] => "any member".to_owned(),
                    _ => format!("a member with {}", pairs.join(",")),
                };
                found.push(Cluster::new(&key.sibling(name), labels));
            }
        }
        found.sort();
        found.dedup();
        found
    }

    /// The selectors and names that match none of these members.
    pub fn idle_selectors(&self, members: &[Cluster]) -> Vec<(&Tag, Invalid)> {
        let mut idle = Vec::new();
        for (tag, declared, spec) in self.specs() {
            let chosen: Vec<_> = members
                .iter()
                .filter(|it| it.is_selected_by(declared))
                .collect();
            let mut note =
                |field: String| idle.push((tag, Invalid::new(field, "it matches no member")));
            if chosen.is_empty() {
                note(match spec.members {
                    Members::Named(_) => "spec.cluster".to_owned(),
                    Members::Selected(_) => "spec.clusterSelector".to_owned(),
                });
                continue;
            }
            for (at, selector) in spec.template.override_selectors().enumerate() {
                if !chosen.iter().any(|it| selector.matches(&it.labels)) {
                    note(format!("spec.overrides[{at}].clusterSelector"));
                }
            }
            // The last stage is nobody's own.
            for at in 0..spec.stages.len().saturating_sub(1) {
                if !chosen.iter().any(|it| spec.stage_of(&it.labels) == at) {
                    note(format!("spec.stages[{at}].clusterSelector"));
                }
            }
        }
        idle
    }

    /// What a member would get, once every stage has passed.
    pub fn copies(&self, member: &Cluster) -> Vec<Copy<'_, Tag>> {
        let mut copies = Vec::new();
        for (tag, declared, spec) in self.specs().filter(|(_, it, _)| member.is_selected_by(it)) {
            for item in &spec.template.items {
                let manifest = self.render(declared, spec, item, member);
                copies.push(Copy {
                    tag,
                    source: declared.source.to_string(),
                    field: &item.field,
                    name: item.id.to_string(),
                    stage: (!spec.stages.is_empty()).then(|| spec.stage_of(&member.labels) + 1),
                    is_overridden: spec.template.is_overridden(&item.id, &member.labels),
                    manifest: manifest.map(|manifest| whole(&item.id, &manifest)),
                });
            }
        }
        copies
    }

    /// Reads the Secrets that the objects name and the files lack from a live hub.
    pub async fn fetch_secrets(&mut self, hub: &kube::Client) -> Result<(), Fault> {
        let mut wanted = Vec::new();
        for (_, declared, spec) in self.specs() {
            for item in &spec.template.items {
                if let Content::Secret(name) = &item.content {
                    wanted.push((Feed::PlaceableSecrets, declared.source.key.sibling(name)));
                }
            }
        }
        wanted.retain(|id| !self.others.contains_key(id));
        for (feed, key) in wanted {
            if let Some(secret) = diff::get(hub, &feed, &key).await? {
                self.others.insert((feed, key), secret);
            }
        }
        Ok(())
    }

    fn render(
        &self,
        declared: &Declared,
        spec: &Spec,
        item: &Item,
        member: &Cluster,
    ) -> Result<Arc<Manifest>, Fault> {
        spec.template
            .render(&declared.source, item, &member.labels, |key| {
                Ok(self.others.get(&(Feed::PlaceableSecrets, key.clone())))
            })
    }

    fn specs(&self) -> impl Iterator<Item = (&Tag, &Declared, &Spec)> {
        self.sources.iter().filter_map(|(tag, object)| {
            let declared = declaration(object)?;
            Some((tag, declared, declared.spec.as_ref().ok()?))
        })
    }
}

impl Cluster {
    fn new(key: &Key, labels: Map) -> Self {
        Self {
            namespace: key.namespace.to_string(),
            name: key.name.to_string(),
            labels,
        }
    }

    fn is_selected_by(&self, declared: &Declared) -> bool {
        let key = Key::new(&self.namespace, &self.name);
        key.namespace == declared.source.key.namespace && declared.selects(&key, &self.labels)
    }
}

impl From<&member::Report> for Cluster {
    fn from(report: &member::Report) -> Self {
        Self::new(
            &Key::new(&report.namespace, &report.name),
            report.labels.clone(),
        )
    }
}

/// Whether a document is a Placement or a wrapper.
pub fn is_source(document: &Value) -> bool {
    let mut feeds = feeds_of(document).into_iter();
    feeds.any(|feed| matches!(feed, Feed::Placements | Feed::Placed(_)))
}

fn declaration(object: &Object) -> Option<&Declared> {
    object.declared.as_deref()
}

/// The hub's feeds that would show a document.
fn feeds_of(document: &Value) -> Vec<Feed> {
    let group = text(&document["apiVersion"])
        .rsplit_once('/')
        .map_or("", |(group, _)| group);
    let has_label = |label: &str| document["metadata"]["labels"][label].is_string();
    let wrappers = Component::ALL.iter().copied().map(Feed::Placed);
    let others = [Feed::Placements, Feed::PlaceableSecrets];
    let mut feeds: Vec<_> = wrappers.chain(others).chain(member::FEEDS).collect();
    feeds.retain(|feed| {
        let resource = feed.resource();
        let label = feed.query("").labels;
        resource.group == group
            && document["kind"] == resource.kind
            && label.is_none_or(|label| has_label(&label))
    });
    feeds
}

fn with_namespace(mut document: Value, namespace: &str) -> Value {
    if let Some(Value::Object(metadata)) = document.get_mut("metadata") {
        metadata.entry("namespace").or_insert(json!(namespace));
    }
    document
}

/// Labels that a selector matches, if it can match any.
fn example_of(selector: &Selector) -> Map {
    let selector = json!(selector);
    let labels = selector["matchLabels"].as_object().into_iter().flatten();
    let mut example: Map = labels
        .map(|(key, value)| (key.into(), text(value).into()))
        .collect();
    for requirement in items(&selector["matchExpressions"]) {
        if matches!(text(&requirement["operator"]), "In" | "Exists") {
            example.insert(
                text(&requirement["key"]).into(),
                text(&requirement["values"][0]).into(),
            );
        }
    }
    example
}

/// A manifest as its author would write it: with its kind and name, and without our marks.
fn whole(id: &ObjectId, manifest: &Manifest) -> Value {
    let mut object = manifest.content.clone();
    object["apiVersion"] = match (&manifest.api_version, id.kind.component()) {
        (None, Some(kind)) => json!(kind.remote().best().api_version),
        (own, _) => json!(own),
    };
    object["kind"] = json!(id.kind.name);
    let metadata = &mut object["metadata"];
    metadata["name"] = json!(id.key.name);
    if !id.key.namespace.is_empty() {
        metadata["namespace"] = json!(id.key.namespace);
    }
    for (field, mark) in [("labels", keys::FLEET), ("annotations", keys::OWNER)] {
        portable::take(&mut metadata[field], mark);
        if metadata[field] == json!({}) {
            portable::take(metadata, field);
        }
    }
    object
}
