//! A hub object's finalizers, owners and record of targets.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use super::HubObject;
use crate::keys;
use crate::kinds::Feed;
use crate::member::Member;
use crate::orders::Terms;
use crate::plan::planner::Planner;
use crate::template::record::{self, Record};
use crate::template::{Members, SourceKind};
use crate::world::Place;

pub(super) fn terms(hub: &HubObject<'_>) -> Terms {
    let object = hub.object;
    let owner = object.owners.iter().find(|it| is_member(it));
    Terms {
        adopts: object.is_set(keys::ADOPT),
        orphans: object.is_set(keys::ORPHAN),
        allows_delete: object.is_set(keys::ALLOW_DELETE),
        is_deleting: object.is_deleting,
        is_inherited: inherited_finalizer(hub).is_some_and(|it| object.finalizers.contains(&it)),
        owner: owner.map(|it| (it.name.clone(), it.uid.clone())),
    }
}

/// `None` if nothing has to change.
pub(super) fn patch(
    cx: &mut Planner<'_>,
    hub: &HubObject<'_>,
    kept: &Record,
    is_placed: bool,
) -> Option<Value> {
    let object = hub.object;
    let inherited = inherited_finalizer(hub);
    let is_finished = object.is_deleting && kept.is_empty();
    let mut finalizers = object.finalizers.clone();
    finalizers.retain(|name| {
        let is_done = match name.as_str() {
            keys::FINALIZER => is_finished,
            _ => inherited.as_ref() == Some(name) && (is_finished || is_placed),
        };
        !is_done
    });
    if object.is_deleting {
        return (finalizers != object.finalizers).then(|| json!({ "finalizers": finalizers }));
    }
    if !finalizers.iter().any(|name| name == keys::FINALIZER) {
        finalizers.push(keys::FINALIZER.to_owned());
    }
    let owners = owners(cx, hub);
    let kind = hub.declared.source.kind;
    let is_noted = record::is_same(kind, kept, &hub.declared.noted);
    (finalizers != object.finalizers || owners != object.owners || !is_noted).then(|| {
        let annotations = json!({ keys::PLACED_ON: record::write(kind, kept) });
        json!({ "finalizers": finalizers, "ownerReferences": owners, "annotations": annotations })
    })
}

fn inherited_finalizer(hub: &HubObject<'_>) -> Option<String> {
    match hub.declared.source.kind {
        SourceKind::Wrapper(kind) => Some(kind.inherited_finalizer()),
        SourceKind::Placement => None,
    }
}

/// An object that names its member is owned by it, and by no other.
fn owners(cx: &mut Planner<'_>, hub: &HubObject<'_>) -> Vec<OwnerReference> {
    let mut owners = hub.object.owners.clone();
    if hub.declared.source.kind == SourceKind::Placement {
        return owners;
    }
    let named = hub.spec().and_then(|spec| match &spec.members {
        Members::Named(name) => Some(name),
        Members::Selected(_) => None,
    });
    let member = named
        .and_then(|name| cx.member(&hub.member_key(name)))
        .map(|member_state| &member_state.member);
    owners.retain(|it| {
        let is_named = named.is_some_and(|name| it.name == **name);
        !is_member(it) || (is_named && member.is_none_or(|member| member.uid == it.uid))
    });
    if !owners.iter().any(is_member) {
        owners.extend(member.and_then(|member| owner_reference(cx, member)));
    }
    owners
}

fn is_member(owner: &OwnerReference) -> bool {
    let group = owner.api_version.split('/').next();
    [Feed::Eks, Feed::Clusters]
        .iter()
        .map(Feed::resource)
        .any(|it| it.kind == owner.kind && Some(it.group) == group)
}

/// A Secret never owns: making it again would delete all that it owned.
fn owner_reference(cx: &mut Planner<'_>, member: &Member) -> Option<OwnerReference> {
    let (feed, key) = &member.source;
    let resource = cx
        .table(&Place::Hub, feed.clone())
        .ok()?
        .resource
        .as_ref()?;
    (*feed != Feed::MemberSecrets && !member.is_deleting).then(|| OwnerReference {
        api_version: resource.api_version.clone(),
        kind: resource.kind.clone(),
        name: key.name.to_string(),
        uid: member.uid.clone(),
        block_owner_deletion: Some(true),
        controller: None,
    })
}
