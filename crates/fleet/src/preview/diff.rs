//! What applying hub objects would change on one member. The member itself says what it would make of
//! each manifest, in a dry run.

use std::collections::{BTreeMap, BTreeSet};

use kube::Client;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use tombolo_cluster::watch::{ReadError, dynamic_api};
use tombolo_cluster::{absent_is_none, status_code};

use super::{Cluster, Hub, declaration, whole};
use crate::discovery::{self, Served};
use crate::kinds::{Component, Feed};
use crate::manifest::Manifest;
use crate::object::{Key, Object};
use crate::template::portable::take;
use crate::template::{Declared, Kind, ObjectId};
use crate::write::{Claim, params};
use crate::{Fault, keys, plan};

/// One object that would not stay as it is.
pub struct Change {
    /// Such as `Deployment shop/web`.
    pub name: String,
    pub outcome: Outcome,
}

/// No object in it has a Secret's values.
pub enum Outcome {
    Created(Value),
    Changed {
        before: Value,
        after: Value,
    },
    Deleted(Value),
    /// It would lose our marks, and stay.
    Left,
    Refused(Fault),
}

/// The hub's own versions of the objects, which know where their copies are.
pub struct Stored(Vec<Object>);

/// One member, as far as it has been asked.
struct Survey<'a> {
    client: &'a Client,
    /// `None` for a kind that it does not serve.
    kinds: BTreeMap<Kind, Option<Served>>,
}

/// An object's place on a member that serves its kind.
struct Slot<'a> {
    served: &'a Served,
    namespace: &'a str,
    live: Option<DynamicObject>,
}

impl<Tag> Hub<Tag> {
    pub async fn stored(&self, hub: &Client) -> Result<Stored, Fault> {
        let mut stored = Vec::new();
        for (_, declared, _) in self.specs() {
            let source = &declared.source;
            stored.extend(get(hub, &source.kind.feed(), &source.key).await?);
        }
        Ok(Stored(stored))
    }

    /// Whether a member has or would get any copy.
    pub fn concerns(&self, stored: &Stored, member: &Cluster) -> bool {
        self.specs().any(|(_, it, _)| member.is_selected_by(it))
            || stored.on(member).next().is_some()
    }

    /// Writes nothing.
    pub async fn diff(
        &self,
        stored: &Stored,
        member: &Cluster,
        client: &Client,
    ) -> Result<Vec<Change>, Fault> {
        let mut survey = Survey {
            client,
            kinds: BTreeMap::new(),
        };
        let mut changes = Vec::new();
        let mut note = |id: &ObjectId, outcome: Result<Option<Outcome>, Fault>| match outcome {
            Err(fault) if fault.leaves_doubt() => Err(fault),
            outcome => {
                let outcome = outcome.unwrap_or_else(|fault| Some(Outcome::Refused(fault)));
                let name = id.to_string();
                changes.extend(outcome.map(|outcome| Change { name, outcome }));
                Ok(())
            }
        };
        let chosen: Vec<_> = self.sources_for(member).collect();
        let wanted: BTreeSet<&ObjectId> = chosen
            .iter()
            .filter_map(|(_, declared)| declared.template())
            .flat_map(|template| template.ids.iter())
            .collect();
        // These may pass their copies to one another.
        let owners: Vec<_> = self.specs().map(|(_, it, _)| it.source.owner()).collect();
        for (object, declared) in chosen {
            let Ok(spec) = &declared.spec else { continue };
            for item in &spec.template.items {
                let outcome = match self.render(declared, spec, item, member) {
                    Ok(manifest) => {
                        let claim = Claim {
                            adopts: object.is_set(keys::ADOPT) || manifest.is_set(keys::ADOPT),
                            reclaims: item.id.is_precious(),
                            ..Claim::of(&declared.source.owner())
                        };
                        survey
                            .place(&item.id, &manifest, &claim, &owners, &wanted)
                            .await
                    }
                    Err(fault) => Err(fault),
                };
                note(&item.id, outcome)?;
            }
        }
        for (declared, id) in stored.on(member).filter(|(_, id)| !wanted.contains(id)) {
            let mut sources = self.sources.iter().map(|(_, object)| object);
            let new =
                sources.find(|it| declaration(it).is_some_and(|it| it.source == declared.source));
            if let Some(new) = new {
                note(id, survey.withdraw(id, declared, new).await)?;
            }
        }
        Ok(changes)
    }

    fn sources_for(&self, member: &Cluster) -> impl Iterator<Item = (&Object, &Declared)> {
        self.sources
            .iter()
            .filter_map(|(_, object)| Some((object, declaration(object)?)))
            .filter(|(_, declared)| member.is_selected_by(declared))
    }
}

impl Stored {
    /// The copies that a member may have.
    fn on(&self, member: &Cluster) -> impl Iterator<Item = (&Declared, &ObjectId)> {
        let all = self.0.iter().filter_map(declaration);
        all.filter(|it| it.source.key.namespace == member.namespace)
            .filter_map(|it| Some((it, it.noted.get(member.name.as_str())?)))
            .flat_map(|(declared, ids)| ids.iter().map(move |id| (declared, id)))
    }
}

impl Survey<'_> {
    async fn place(
        &mut self,
        id: &ObjectId,
        manifest: &Manifest,
        claim: &Claim,
        siblings: &[String],
        wanted: &BTreeSet<&ObjectId>,
    ) -> Result<Option<Outcome>, Fault> {
        let client = self.client;
        let as_written = || Ok(Some(Outcome::Created(shown(id, whole(id, manifest), None))));
        let Some(slot) = self.find(id).await? else {
            if wanted.iter().any(|it| it.may_define(&id.kind)) {
                return as_written();
            }
            let message = format!("the cluster does not serve {}; install its CRD", id.kind);
            return Err(Fault::new(Fault::KIND_NOT_SERVED, message));
        };
        let live = slot
            .live
            .clone()
            .map(|raw| Object::new(&id.kind.feed(), raw));
        if let Some(live) = &live
            && !claim.covers(live)
            && live.owner().is_none_or(|owner| !siblings.contains(&owner))
        {
            return Err(Fault::not_ours(&id.kind.name, live));
        }
        let scaled = live
            .filter(|it| it.is_autoscaled)
            .map(|_| plan::without_replicas(manifest));
        let (resource, patch) =
            scaled
                .as_ref()
                .unwrap_or(manifest)
                .patch(&slot.served.resource, &id.key.name, None);
        let api = dynamic_api(client, Some(slot.namespace), &resource);
        let params = params().force().dry_run();
        let after = match api.patch(&id.key.name, &params, &patch).await {
            Err(error)
                if status_code(&error) == Some(404)
                    && wanted.contains(&ObjectId::new(
                        Component::Namespace.into(),
                        "",
                        slot.namespace,
                    )) =>
            {
                return as_written();
            }
            result => json!(result?),
        };
        let before = match slot.live {
            None => return as_written(),
            Some(live) if resource == slot.served.resource => json!(live),
            Some(_) => json!(api.get(&id.key.name).await?),
        };
        let after = shown(id, after, Some(&before));
        let before = shown(id, before, None);
        Ok((before != after).then_some(Outcome::Changed { before, after }))
    }

    async fn withdraw(
        &mut self,
        id: &ObjectId,
        declared: &Declared,
        new: &Object,
    ) -> Result<Option<Outcome>, Fault> {
        let Some(raw) = self.find(id).await?.and_then(|slot| slot.live) else {
            return Ok(None);
        };
        let live = Object::new(&id.kind.feed(), raw.clone());
        if live.owner() != Some(declared.source.owner()) {
            return Ok(None);
        }
        let terms = crate::orders::Terms {
            orphans: new.is_set(keys::ORPHAN),
            allows_delete: new.is_set(keys::ALLOW_DELETE),
            ..Default::default()
        };
        Ok(Some(
            if terms.leaves(declared.source.kind, id, Some(&live)) {
                Outcome::Left
            } else {
                Outcome::Deleted(shown(id, json!(raw), None))
            },
        ))
    }

    async fn find<'a>(&'a mut self, id: &'a ObjectId) -> Result<Option<Slot<'a>>, Fault> {
        if !self.kinds.contains_key(&id.kind) {
            let served = match discovery::find(self.client, &id.kind).await {
                Ok(served) => Some(served),
                Err(ReadError::Missing) => None,
                Err(other) => return Err(Fault::new("Unreachable", other.to_string())),
            };
            self.kinds.insert(id.kind.clone(), served);
        }
        let Some(served) = self.kinds[&id.kind].as_ref().filter(|_| id.is_valid()) else {
            return Ok(None);
        };
        let namespace = if served.is_namespaced {
            &id.key.namespace
        } else {
            ""
        };
        let api = dynamic_api(self.client, Some(namespace), &served.resource);
        let live = absent_is_none(api.get(&id.key.name).await)?;
        Ok(Some(Slot {
            served,
            namespace,
            live,
        }))
    }
}

/// An object without its bookkeeping or a Secret's values. Those that differ from `earlier` say so.
fn shown(id: &ObjectId, mut object: Value, earlier: Option<&Value>) -> Value {
    take(&mut object, "status");
    let metadata = &mut object["metadata"];
    for field in [
        "managedFields",
        "resourceVersion",
        "generation",
        "uid",
        "creationTimestamp",
    ] {
        take(metadata, field);
    }
    if let Some(annotations) = metadata.get_mut("annotations") {
        take(annotations, keys::LAST_APPLIED);
    }
    if id.kind.component() == Some(Component::Secret) {
        take(&mut object, "stringData");
        let values = take(&mut object, "data").unwrap_or_default();
        for (key, value) in values.as_object().into_iter().flatten() {
            let is_changed = earlier.is_some_and(|it| it["data"][key] != *value);
            object["data"][key] = json!(if is_changed {
                "(hidden, new)"
            } else {
                "(hidden)"
            });
        }
    }
    object
}

/// A Placement as the hub has it.
pub async fn placement(hub: &Client, namespace: &str, name: &str) -> Result<Value, Fault> {
    let api = dynamic_api(hub, Some(namespace), &Feed::Placements.resource().best());
    let found = absent_is_none(api.get(name).await)?;
    found.map(|raw| json!(raw)).ok_or_else(|| {
        let message =
            format!("there is no Placement {namespace}/{name}; see --namespace and --context");
        Fault::new("NotFound", message)
    })
}

pub(super) async fn get(hub: &Client, feed: &Feed, key: &Key) -> Result<Option<Object>, Fault> {
    let api = dynamic_api(hub, Some(&key.namespace), &feed.resource().best());
    let found = absent_is_none(api.get(&key.name).await)?;
    Ok(found.map(|raw| Object::new(feed, raw)))
}
