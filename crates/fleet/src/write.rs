//! The writes that a plan can ask for, and how each is made.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::{Api, Client};
use serde_json::{Value, json};
use tombolo_cluster::watch::dynamic_api;
use tombolo_cluster::{absent_is_none, status_code};

use crate::kinds::Feed;
use crate::managed_fields::{Likeness, foreign_set, leave_to, take_rekeyed, union};
use crate::manifest::Manifest;
use crate::member::allowance::Allowance;
use crate::object::{Key, Object, is_ours};
use crate::world::Place;
use crate::{Fault, keys, plan};

/// No object has this version, so an apply that names it can only create.
const NO_VERSION: &str = "1";

/// An object in a cluster, and the feed that shows it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub place: Place,
    pub feed: Feed,
    pub key: Key,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Write {
    /// Server-side apply. `version` is that of our copy, if we know of one.
    Apply {
        manifest: Arc<Manifest>,
        version: Option<String>,
        claim: Claim,
        tactic: Tactic,
    },
    /// A merge patch.
    Patch(Value),
    /// A merge patch that prepares a [`Removal::DeleteUnlessLeaving`], on the same terms.
    PatchUnlessLeaving(Value, Feed, Key),
    PatchStatus(Value),
    /// Makes sure that the cluster holds no copy of ours. `seen` is the UID that the feed shows.
    Remove {
        seen: Option<String>,
        claim: Claim,
        removal: Removal,
    },
}

/// How an apply treats what others have written to our copy.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tactic {
    Plain,
    /// It first takes back the items of lists that were ours until their key was edited.
    Rekey,
    /// It leaves out the fields that a controller has changed.
    Yield,
}

/// Which remote objects count as ours, and how far.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Claim {
    pub owner: String,
    /// Whether one with no owner does.
    pub adopts: bool,
    /// The copy that we last saw, which stays ours if an edit wipes its marks.
    pub uid: Option<String>,
    /// Whether one with no owner does if we have written to it.
    pub reclaims: bool,
    /// Whether a controller that keeps changing a field may have it.
    pub yields: bool,
    /// Whether the copy is known to have held this manifest.
    pub was_in_step: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Removal {
    Delete,
    /// Deletes, unless the hub shows that this object, a member's own, is going. Watches of
    /// different kinds are not in step, so only a fresh read tells a cascade from a user's wish.
    DeleteUnlessLeaving(Feed, Key),
    /// Takes our marks off.
    Release,
}

pub(crate) enum Done {
    Wrote(Arc<Object>),
    /// With the fields that were left out, in words.
    Yielded(Arc<Object>, String),
    Gone,
}

/// One object of one cluster, ready to be written.
pub(crate) struct RemoteObject {
    pub client: Client,
    pub allowance: Allowance,
    pub hub: Client,
    pub resource: ApiResource,
    pub address: Address,
}

impl Address {
    pub fn on_hub(feed: Feed, key: &Key) -> Self {
        Self {
            place: Place::Hub,
            feed,
            key: key.clone(),
        }
    }

    pub fn on(member: &Key, feed: Feed, key: &Key) -> Self {
        Self {
            place: Place::Member(member.clone()),
            feed,
            key: key.clone(),
        }
    }
}

impl Claim {
    /// Only what carries this owner's mark.
    pub fn of(owner: &str) -> Self {
        Self {
            owner: owner.to_owned(),
            ..Self::default()
        }
    }

    pub fn covers(&self, object: &Object) -> bool {
        match object.owner() {
            Some(owner) => owner == self.owner,
            None => {
                self.adopts
                    || self.uid.as_ref() == Some(&object.uid)
                    || (self.reclaims && object.our_fields != 0)
            }
        }
    }
}

impl RemoteObject {
    pub async fn perform(&self, write: &Write) -> Result<Done, Fault> {
        let written = match write {
            Write::Apply {
                manifest,
                version: Some(version),
                tactic,
                ..
            } => match tactic {
                Tactic::Plain => self.update(manifest, version).await?,
                Tactic::Rekey => self.repair(manifest, version).await?,
                Tactic::Yield => return self.give_way(manifest, version).await,
            },
            Write::Apply {
                manifest,
                version: None,
                claim,
                ..
            } => self.create(manifest, claim).await?,
            Write::Patch(patch) => self.merge(patch).await?,
            Write::PatchUnlessLeaving(patch, feed, key) => {
                self.check_member_stays(feed, key).await?;
                self.merge(patch).await?
            }
            Write::PatchStatus(patch) => {
                self.api()
                    .patch_status(self.name(), &params(), &Patch::Merge(patch))
                    .await?
            }
            Write::Remove { claim, removal, .. } => {
                return self.remove(claim, removal).await.map(|()| Done::Gone);
            }
        };
        Ok(Done::Wrote(Arc::new(self.read(written))))
    }

    async fn create(&self, manifest: &Manifest, claim: &Claim) -> Result<DynamicObject, Fault> {
        match self.apply(manifest, NO_VERSION).await {
            Err(error) if status_code(&error) == Some(409) => {}
            result => return Ok(result?),
        }
        let raw = self.api().get(self.name()).await?;
        let existing = self.read(raw.clone());
        if !claim.covers(&existing) {
            return Err(Fault::not_ours(&self.resource.kind, &existing));
        }
        let mut version = existing.version;
        if let Some(managers) = self.take_over(raw).filter(|_| existing.our_fields == 0) {
            let patch =
                json!({ "metadata": { "resourceVersion": version, "managedFields": managers } });
            version = self
                .merge(&patch)
                .await?
                .metadata
                .resource_version
                .unwrap_or_default();
        }
        Ok(self.apply(manifest, &version).await?)
    }

    async fn update(&self, manifest: &Manifest, version: &str) -> kube::Result<DynamicObject> {
        let refusal = match self.apply(manifest, version).await {
            Err(error) if status_code(&error) == Some(422) => error,
            result => return result,
        };
        match self.take_back(manifest, version, Likeness::Name).await? {
            Some(version) => self.apply(manifest, &version).await,
            None => Err(refusal),
        }
    }

    async fn repair(&self, manifest: &Manifest, version: &str) -> kube::Result<DynamicObject> {
        let later = self.take_back(manifest, version, Likeness::Content).await?;
        self.update(manifest, later.as_deref().unwrap_or(version))
            .await
    }

    /// An apply removes only what is ours, and an edit of a list item's key has made it another's.
    /// Returns the object's new version, if it had such items.
    async fn take_back(
        &self,
        manifest: &Manifest,
        version: &str,
        likeness: Likeness,
    ) -> kube::Result<Option<String>> {
        let raw = self.api().get(self.name()).await?;
        let Some(managers) = reclaim(raw, manifest, likeness) else {
            return Ok(None);
        };
        let patch =
            json!({ "metadata": { "resourceVersion": version, "managedFields": managers } });
        Ok(self.merge(&patch).await?.metadata.resource_version)
    }

    /// What kubectl has changed is a person's doing, and is put back however often it happens.
    async fn give_way(&self, manifest: &Manifest, version: &str) -> Result<Done, Fault> {
        let raw = self.api().get(self.name()).await?;
        let live = json!(raw);
        let mut notes = Vec::new();
        let rest = manifest.edited(|content| {
            for entry in raw.metadata.managed_fields.iter().flatten() {
                let manager = entry.manager.as_deref().unwrap_or_default();
                let Some(set) = foreign_set(entry).filter(|_| !manager.starts_with("kubectl"))
                else {
                    continue;
                };
                let mut paths = Vec::new();
                leave_to(set, &live, content, "", &mut paths);
                if !paths.is_empty() {
                    notes.push(format!("{} is left to {manager}", paths.join(", ")));
                }
            }
        });
        let written = Arc::new(self.read(self.update(&rest, version).await?));
        Ok(if notes.is_empty() {
            Done::Wrote(written)
        } else {
            Done::Yielded(written, notes.join("; "))
        })
    }

    /// Hands us the content that an adopted object's makers wrote. Were it shared, nothing could
    /// ever be removed.
    fn take_over(&self, raw: DynamicObject) -> Option<Vec<Value>> {
        let mut taken = json!({});
        let mut managers = Vec::new();
        for mut entry in raw
            .metadata
            .managed_fields?
            .into_iter()
            .filter(|entry| !is_ours(entry))
        {
            let is_maker = entry.subresource.as_deref().is_none_or(str::is_empty)
                && entry.manager.as_deref() != Some("kube-controller-manager");
            if let Some(Value::Object(fields)) = entry
                .fields_v1
                .as_mut()
                .filter(|_| is_maker)
                .map(|set| &mut set.0)
            {
                let metadata = fields.remove("f:metadata");
                union(&mut taken, Value::Object(std::mem::take(fields)));
                fields.extend(metadata.map(|metadata| ("f:metadata".to_owned(), metadata)));
            }
            managers.push(json!(entry));
        }
        // A hub object that names no number of replicas must not reset it.
        taken
            .get_mut("f:spec")
            .and_then(Value::as_object_mut)
            .map(|spec| spec.remove("f:replicas"));
        managers.push(json!({
            "manager": keys::FIELD_MANAGER, "operation": "Apply", "apiVersion": self.resource.api_version,
            "fieldsType": "FieldsV1", "fieldsV1": taken,
        }));
        Some(managers)
    }

    async fn remove(&self, claim: &Claim, removal: &Removal) -> Result<(), Fault> {
        let Some(existing) = self.get().await?.filter(|existing| claim.covers(existing)) else {
            return Ok(());
        };
        if *removal == Removal::Release {
            let mut patch = plan::cancellation(&existing).unwrap_or_default();
            patch["metadata"]["resourceVersion"] = json!(existing.version);
            patch["metadata"]["labels"][keys::FLEET] = Value::Null;
            patch["metadata"]["annotations"][keys::OWNER] = Value::Null;
            return Ok(self.merge(&patch).await.map(drop)?);
        }
        if let Removal::DeleteUnlessLeaving(feed, key) = removal {
            self.check_member_stays(feed, key).await?;
        }
        if !existing.is_deleting {
            let preconditions = Preconditions {
                uid: Some(existing.uid.clone()),
                resource_version: None,
            };
            self.api()
                .delete(
                    self.name(),
                    &DeleteParams::background().preconditions(preconditions),
                )
                .await?;
        }
        let Some(left) = self.get().await?.filter(|left| left.uid == existing.uid) else {
            return Ok(());
        };
        let holders = if left.finalizers.is_empty() {
            "its contents".to_owned()
        } else {
            left.finalizers.join(", ")
        };
        Err(Fault::new(
            "Terminating",
            format!("{} {} waits for {holders}", self.resource.kind, left.key),
        ))
    }

    async fn check_member_stays(&self, feed: &Feed, key: &Key) -> Result<(), Fault> {
        if self.is_leaving(feed, key).await? {
            return Err(Fault::new(
                "MemberLeaving",
                "the member is being removed, so its copy will stay",
            ));
        }
        Ok(())
    }

    async fn is_leaving(&self, feed: &Feed, key: &Key) -> Result<bool, Fault> {
        let namespaces = dynamic_api(&self.hub, None, &Feed::Namespaces.resource().best());
        if namespaces
            .get(&key.namespace)
            .await?
            .metadata
            .deletion_timestamp
            .is_some()
        {
            return Ok(true);
        }
        for resource in feed.resource().all_versions() {
            if let Some(found) = absent_is_none(
                dynamic_api(&self.hub, Some(&key.namespace), &resource)
                    .get(&key.name)
                    .await,
            )? {
                return Ok(crate::member::is_cascading(&Object::new(feed, found)));
            }
        }
        Ok(true)
    }

    /// Returns the object in the version of its feed, whichever the manifest has.
    async fn apply(&self, manifest: &Manifest, version: &str) -> kube::Result<DynamicObject> {
        let (resource, patch) = manifest.patch(&self.resource, self.name(), Some(version));
        let written = dynamic_api(&self.client, Some(&self.address.key.namespace), &resource)
            .patch(self.name(), &params().force(), &patch)
            .await?;
        if resource == self.resource {
            return Ok(written);
        }
        // What is read now could hold another's later edit, which would then pass for our own.
        let read = self.api().get(self.name()).await?;
        if read.metadata.resource_version == written.metadata.resource_version {
            return Ok(read);
        }
        let overtaken = kube::core::Status::failure("the object has changed again", "Conflict");
        Err(kube::Error::Api(overtaken.with_code(409).boxed()))
    }

    async fn merge(&self, patch: &Value) -> kube::Result<DynamicObject> {
        self.api()
            .patch(self.name(), &params(), &Patch::Merge(patch))
            .await
    }

    async fn get(&self) -> kube::Result<Option<Object>> {
        Ok(absent_is_none(self.api().get(self.name()).await)?.map(|raw| self.read(raw)))
    }

    fn read(&self, raw: DynamicObject) -> Object {
        self.allowance.hold(Object::new(&self.address.feed, raw))
    }

    fn api(&self) -> Api<DynamicObject> {
        dynamic_api(
            &self.client,
            Some(&self.address.key.namespace),
            &self.resource,
        )
    }

    fn name(&self) -> &str {
        &self.address.key.name
    }
}

pub(crate) fn params() -> PatchParams {
    PatchParams::apply(keys::FIELD_MANAGER)
}

/// The object's managers once we own its rekeyed items again, if it has any.
fn reclaim(
    raw: DynamicObject,
    manifest: &Manifest,
    likeness: Likeness,
) -> Option<Vec<ManagedFieldsEntry>> {
    let mut managers = raw.metadata.managed_fields?;
    let others = managers.iter_mut().filter(|entry| !is_ours(entry));
    let taken: Vec<Value> = others
        .filter_map(|entry| {
            take_rekeyed(
                &mut entry.fields_v1.as_mut()?.0,
                &raw.data,
                &manifest.content,
                likeness,
            )
        })
        .collect();
    if taken.is_empty() {
        return None;
    }
    let ours = managers
        .iter_mut()
        .find(|entry| is_ours(entry))?
        .fields_v1
        .as_mut()?;
    for set in taken {
        union(&mut ours.0, set);
    }
    Some(managers)
}
