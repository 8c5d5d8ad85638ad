//! Creates, repairs and deletes one object of ours.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::Value;
use tombolo_api::{Kind, ObjectRef, Owned, keys, syntax};

use super::{Error, Live, Write, Writer};
use crate::FIELD_MANAGER;
use crate::watch::{dynamic_api, resource};

impl Writer {
    /// `None` if the object is as it should be. `live` is known only for objects that bear our
    /// mark.
    pub(super) fn object_write(&self, id: &ObjectRef, live: Option<&Live>) -> Option<Write> {
        if !self.options.writes_objects || id.kind.has_status() {
            return None;
        }
        let api = dynamic_api(
            &self.client,
            Some(&id.namespace),
            &resource(id.kind, id.kind.versions()[0]),
        );
        match (self.owned.get(id), live) {
            (Some(Owned::Apply(wanted)), live) => self.apply(api, id, wanted, live),
            (None, Some(live)) => self.delete(api, id, live),
            (Some(Owned::Keep), _) | (None, None) => None,
        }
    }

    fn apply(
        &self,
        api: Api<DynamicObject>,
        id: &ObjectRef,
        wanted: &Value,
        live: Option<&Live>,
    ) -> Option<Write> {
        // The digest shows when we have stopped wanting a field, which comparing the wanted ones
        // cannot.
        let digest = format!("{:016x}", syntax::digest(wanted.to_string().as_bytes()));
        let mut manifest = wanted.clone();
        manifest["metadata"]["annotations"][keys::APPLIED_DIGEST] = digest.into();
        if let Some(live) = live {
            let current = live.value();
            let mut fields = manifest
                .as_object()?
                .iter()
                .filter(|(field, _)| !["apiVersion", "kind"].contains(&field.as_str()));
            if fields.all(|(field, value)| is_within(value, &current[field])) {
                return None;
            }
            manifest["metadata"]["resourceVersion"] = (*live.resource_version).into();
        }
        let name = id.name.clone();
        let instance = self.options.instance.clone();
        let is_new = live.is_none();
        Some(Box::pin(async move {
            if is_new && let Some(found) = api.get_metadata_opt(&name).await? {
                let is_ours = found
                    .labels()
                    .get(keys::INSTANCE)
                    .is_some_and(|mark| *mark == *instance);
                return Err(if is_ours {
                    Error::Changed
                } else {
                    Error::NotOurs
                });
            }
            let written = api
                .patch(
                    &name,
                    &PatchParams::apply(FIELD_MANAGER).force(),
                    &Patch::Apply(manifest),
                )
                .await?;
            Ok(written.metadata.resource_version)
        }))
    }

    fn delete(&self, api: Api<DynamicObject>, id: &ObjectRef, live: &Live) -> Option<Write> {
        let metadata = &live.value()["metadata"];
        // An owner that we cannot read is not an owner that is gone.
        let owners = match metadata["labels"].get(keys::GATEWAY_NAME) {
            Some(_) => [Kind::Gateway, Kind::GatewayClass],
            None if id.namespace == self.options.namespace => [Kind::Ingress, Kind::IngressClass],
            // It belongs to an installation elsewhere that has the same controller name.
            None => return None,
        };
        if metadata.get("deletionTimestamp").is_some()
            || self.unread.iter().any(|(kind, _)| owners.contains(kind))
        {
            return None;
        }
        let preconditions = Preconditions {
            uid: Some(live.uid.to_string()),
            resource_version: Some(live.resource_version.to_string()),
        };
        let name = id.name.clone();
        Some(Box::pin(async move {
            api.delete(&name, &DeleteParams::default().preconditions(preconditions))
                .await?;
            Ok(None)
        }))
    }

    /// The Gateway that an object of ours is made for.
    pub(super) fn owner_of(&self, id: &ObjectRef) -> Option<ObjectReference> {
        let Some(Owned::Apply(wanted)) = self.owned.get(id) else {
            return None;
        };
        let owner: ObjectReference =
            serde_json::from_value(wanted["metadata"]["ownerReferences"][0].clone()).ok()?;
        Some(ObjectReference {
            namespace: Some(id.namespace.to_string()),
            ..owner
        })
    }
}

/// Whether `live` has every field of `wanted`. The API server adds defaults, and leaves out what is
/// empty.
fn is_within(wanted: &Value, live: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields
            .iter()
            .all(|(field, value)| is_within(value, &live[field])),
        Value::Array(items) => {
            let live = live.as_array().map_or(&[][..], Vec::as_slice);
            items.len() == live.len()
                && items
                    .iter()
                    .all(|item| live.iter().any(|live| is_within(item, live)))
        }
        _ => wanted == live,
    }
}
