//! Keeps a hub object's copies on its members, and nowhere else.
//!
//! A target is recorded on the hub before it is written to, and forgotten only when its cluster has
//! said that the copy is gone. So a process may die between any two writes.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tombolo_api::{Str, syntax};

use super::planner::{Planner, Wait};
use super::status::{self, READY};
use super::tombstones::{self, Tombstone};
use super::{departure, manifest};
use crate::kinds::{Component, Feed};
use crate::member::{self, Member};
use crate::object::{Key, Object, items};
use crate::spec::{self, PlacedSpec};
use crate::write::{Address, Claim, Removal};
use crate::{Fault, keys};

/// Where a copy is, or should be.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct CopyLocation {
    pub cluster: Str,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    namespace: Str,
    name: Str,
}

struct Placement<'w> {
    kind: Component,
    object: &'w Object,
    owner: &'w str,
    /// Whether it still has the finalizer of aws-eks-cluster-controller, whose copy carries no
    /// mark.
    is_inherited: bool,
    /// What each copy should hold.
    manifest: Value,
    reported: BTreeMap<CopyLocation, &'w str>,
}

pub(super) fn plan(cx: &mut Planner<'_>, kind: Component, key: &Key, owner: &str) -> bool {
    let address = Address::on_hub(Feed::Placed(kind), key);
    let Ok(Some(object)) = cx.get(&address) else {
        return false;
    };
    let is_inherited = object.finalizers.contains(&kind.inherited_finalizer());
    let manifest = manifest::of(kind, object);
    let reported = reported(object);
    let placement = Placement {
        kind,
        object,
        owner,
        is_inherited,
        manifest,
        reported,
    };
    let named = match targets(cx, kind, object) {
        Ok(named) => named,
        Err(fault) if !object.is_deleting => {
            let conditions = status::conditions(
                cx,
                Some(object),
                status::settled(&Err(fault.into()), READY, "", ""),
            );
            cx.set_status(
                &address,
                object,
                json!({ "conditions": conditions, "members": object.status()["members"] }),
            );
            return true;
        }
        Err(_) => BTreeSet::new(),
    };
    let noted = noted(object);
    let mut recorded: BTreeSet<_> = placement.reported.keys().chain(&noted).cloned().collect();
    let wanted = if object.is_deleting {
        recorded.extend(named.into_iter().filter(|_| placement.is_inherited));
        BTreeSet::new()
    } else {
        named
    };

    let mut kept = BTreeSet::new();
    let mut states = Vec::new();
    let is_held = object.finalizers.iter().any(|name| name == keys::FINALIZER);
    for target in &wanted {
        let member = key.sibling(&target.cluster);
        let exists = cx.member(&member).is_some();
        if exists || (noted.contains(target) && !cx.are_removals_final()) {
            kept.insert(target.clone());
        }
        let state = match (exists, is_held && noted.contains(target)) {
            (false, _) => Err(member::not_found(&member).into()),
            (true, false) => Err(Wait::Soon),
            (true, true) => placement.place(cx, target),
        };
        states.push((target, state));
    }
    let is_placed = !states.is_empty() && states.iter().all(|(_, state)| state.is_ok());
    for target in recorded.difference(&wanted) {
        if let Err(wait) = placement.withdraw(cx, target) {
            kept.insert(target.clone());
            states.push((target, Err(wait)));
        }
    }
    // One write at a time: the second would only find its version stale.
    match placement.metadata(cx, &noted, &kept, is_placed) {
        Some(metadata) => _ = cx.patch(&address, object, json!({ "metadata": metadata })),
        None => placement
            .status(cx, &states)
            .into_iter()
            .for_each(|status| cx.set_status(&address, object, status)),
    }
    true
}

/// Where the spec says that copies should be.
pub(super) fn targets(
    cx: &mut Planner<'_>,
    kind: Component,
    object: &Object,
) -> Result<BTreeSet<CopyLocation>, Fault> {
    let spec: PlacedSpec = spec::read(object);
    let namespace = if kind.is_namespaced() {
        spec.namespace.as_str()
    } else {
        ""
    };
    let target = |cluster: &str| CopyLocation {
        cluster: cluster.into(),
        namespace: namespace.into(),
        name: spec.name.as_str().into(),
    };
    if !target("").is_valid(kind) {
        return Err(Fault::new(
            "Invalid",
            "spec.name and spec.namespace must be valid names",
        ));
    }
    match &spec.cluster {
        Some(cluster) => Ok([target(cluster)].into()),
        None => {
            let selector = spec.cluster_selector.parse()?;
            let members = cx.members(&object.key.namespace).into_iter();
            Ok(members
                .filter(|(_, it)| selector.matches(&it.member.labels))
                .map(|(key, _)| target(&key.name))
                .collect())
        }
    }
}

/// Where the hub has recorded that copies may be.
pub(super) fn noted(object: &Object) -> BTreeSet<CopyLocation> {
    object
        .annotations
        .get(keys::PLACED_ON)
        .and_then(|list| serde_json::from_str(list).ok())
        .unwrap_or_default()
}

/// The copies that status knows of, with their UIDs. Unlike the annotation, it survives
/// `kubectl replace`.
fn reported(object: &Object) -> BTreeMap<CopyLocation, &str> {
    let entries = items(&object.status()["members"]).iter();
    entries
        .filter_map(|entry| {
            Some((
                CopyLocation::deserialize(entry).ok()?,
                entry["uid"].as_str()?,
            ))
        })
        .collect()
}

impl CopyLocation {
    pub fn address(&self, kind: Component, source: &Key) -> Address {
        Address::on(
            &source.sibling(&self.cluster),
            Feed::Copies(kind),
            &Key::new(&self.namespace, &self.name),
        )
    }

    /// Both names go into a URL. Those of RBAC objects may hold more than a DNS name does.
    pub fn is_valid(&self, kind: Component) -> bool {
        let is_plain = self
            .name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._:@".contains(c));
        let is_scoped = if kind.is_namespaced() {
            syntax::is_label(&self.namespace)
        } else {
            self.namespace.is_empty()
        };
        is_plain && is_scoped && !matches!(self.name.as_str(), "" | "." | "..")
    }
}

impl Placement<'_> {
    fn place<'w>(&self, cx: &mut Planner<'w>, target: &CopyLocation) -> Result<&'w Object, Wait> {
        let address = target.address(self.kind, &self.object.key);
        let mut manifest = self.manifest.clone();
        if let Some(live) = cx
            .get(&address)?
            .filter(|live| live.owner().as_deref() == Some(self.owner))
        {
            if let Some(patch) = departure::cancellation(live) {
                cx.reach(&address.place)?;
                return Err(cx.patch(&address, live, patch));
            }
            if live.is_autoscaled {
                manifest
                    .get_mut("spec")
                    .map(|spec| manifest::take(spec, "replicas"));
            }
            // The default of `rollingUpdate` has no manager, so an apply cannot remove it.
            if manifest["spec"]["strategy"]["type"] == "Recreate"
                && live.spec()["strategy"]["rollingUpdate"].is_object()
            {
                cx.reach(&address.place)?;
                return Err(cx.patch(
                    &address,
                    live,
                    json!({ "spec": { "strategy": { "type": "Recreate", "rollingUpdate": null } } }),
                ));
            }
        }
        cx.ensure(
            &address,
            manifest,
            self.claim(target, self.object.is_set(keys::ADOPT)),
        )
    }

    /// Succeeds when there is nothing more to do about a target.
    fn withdraw(&self, cx: &mut Planner<'_>, target: &CopyLocation) -> Result<(), Wait> {
        let address = target.address(self.kind, &self.object.key);
        if !target.is_valid(self.kind) {
            return Ok(());
        }
        let key = self.object.key.sibling(&target.cluster);
        let Some(member_state) = cx.member(&key) else {
            return if self.object.is_set(keys::ORPHAN) || cx.are_removals_final() {
                Ok(())
            } else {
                Err(Wait::Soon)
            };
        };
        let member = &member_state.member;
        let was_replaced = self
            .object
            .owners
            .iter()
            .any(|it| is_member(it) && it.name == *target.cluster && it.uid != member.uid);
        if self.object.is_deleting && (member.is_cascading || was_replaced) {
            return Ok(());
        }
        let is_precious = matches!(
            self.kind,
            Component::Namespace | Component::CustomResourceDefinition
        ) || (self.kind == Component::ConfigMap
            && address.key == Key::new("kube-system", "aws-auth"));
        if self.object.is_set(keys::ORPHAN)
            || (is_precious && !self.object.is_set(keys::ALLOW_DELETE))
        {
            // Taking the marks off is a courtesy, which must not hold up the way out.
            let released = cx.remove(&address, self.claim(target, false), Removal::Release);
            return if released == Err(Wait::Soon) {
                released
            } else {
                Ok(())
            };
        }
        departure::prepare(cx, self.kind, self.object, target, member)?;
        let removal = Removal::DeleteUnlessLeaving(member.source.0, member.source.1.clone());
        cx.remove(&address, self.claim(target, false), removal)
            .map_err(|wait| match wait {
                Wait::Stuck(Fault { reason, message }) => {
                    let hint = format!(
                        "to leave it there, set the annotation {}: \"true\"",
                        keys::ORPHAN
                    );
                    Fault::new(
                        reason,
                        format!(
                            "waiting to delete {} {} ({message}); {hint}",
                            self.kind.name(),
                            address.key
                        ),
                    )
                    .into()
                }
                Wait::Soon => Wait::Soon,
            })?;
        let source = self.object.key.name.clone();
        tombstones::record(
            cx,
            &key,
            Tombstone {
                kind: self.kind,
                source,
                target: target.clone(),
            },
        )
    }

    fn claim(&self, target: &CopyLocation, adopts: bool) -> Claim {
        let uid = self.reported.get(target).map(|uid| (*uid).to_owned());
        Claim {
            owner: self.owner.to_owned(),
            adopts: adopts || self.is_inherited,
            uid,
        }
    }

    /// The hub object's finalizers, owners and record of targets, if any has to change.
    fn metadata(
        &self,
        cx: &mut Planner<'_>,
        noted: &BTreeSet<CopyLocation>,
        kept: &BTreeSet<CopyLocation>,
        is_placed: bool,
    ) -> Option<Value> {
        let object = self.object;
        let inherited = self.kind.inherited_finalizer();
        let is_finished = object.is_deleting && kept.is_empty();
        let mut finalizers = object.finalizers.clone();
        finalizers.retain(|name| {
            !(*name == keys::FINALIZER && is_finished
                || *name == inherited && (is_finished || is_placed))
        });
        if object.is_deleting {
            return (finalizers != object.finalizers).then(|| json!({ "finalizers": finalizers }));
        }
        if !finalizers.iter().any(|name| name == keys::FINALIZER) {
            finalizers.push(keys::FINALIZER.to_owned());
        }
        let spec: PlacedSpec = spec::read(object);
        let cluster = spec.cluster.as_deref();
        let member = cluster
            .and_then(|name| cx.member(&object.key.sibling(name)))
            .map(|member_state| &member_state.member);
        let mut owners = object.owners.clone();
        owners.retain(|it| {
            !is_member(it)
                || (Some(it.name.as_str()) == cluster
                    && member.is_none_or(|member| member.uid == it.uid))
        });
        if !owners.iter().any(is_member) {
            owners.extend(member.and_then(|member| owner_reference(cx, member)));
        }
        (finalizers != object.finalizers || owners != object.owners || kept != noted).then(|| {
            let annotations = json!({ keys::PLACED_ON: json!(kept).to_string() });
            json!({ "finalizers": finalizers, "ownerReferences": owners, "annotations": annotations })
        })
    }

    fn status(
        &self,
        cx: &mut Planner<'_>,
        states: &[(&CopyLocation, Result<&Object, Wait>)],
    ) -> Option<Value> {
        let waits = states
            .iter()
            .filter_map(|(target, state)| Some((target.cluster.as_str(), state.as_ref().err()?)));
        let verdict = match states {
            [] if self.object.is_deleting => return None,
            [] => Err(Fault::new(
                "NoMembers",
                "spec.clusterSelector matches no member of this namespace",
            )
            .into()),
            _ => status::verdict(waits),
        };
        let ready = status::settled(&verdict, READY, "Placed", "Every copy is in step")?;
        let mut status = json!({});
        let mut members = Vec::new();
        for (target, state) in states {
            let mut entry = json!(target);
            let seen = cx
                .get(&target.address(self.kind, &self.object.key))
                .ok()
                .flatten();
            let copy = seen.filter(|copy| copy.owner().as_deref() == Some(self.owner));
            entry["uid"] = json!(
                copy.map(|copy| copy.uid.clone())
                    .or_else(|| self.claim(target, false).uid)
            );
            entry["status"] = json!(copy.map(Object::status));
            entry["ready"] = json!(state.is_ok());
            if let Err(Wait::Stuck(fault)) = state {
                (entry["reason"], entry["message"]) = (json!(fault.reason), json!(fault.message));
            }
            if self.object.spec()["cluster"] == *target.cluster
                && status == json!({})
                && entry["status"].is_object()
            {
                status = entry["status"].clone();
            }
            members.push(entry);
        }
        status["status"] = match ready.reason.as_str() {
            _ if self.object.is_deleting => json!("Deleting"),
            "Placed" => json!("Created"),
            "MemberNotFound" => json!("EKS Cluster not found"),
            reason => json!(reason),
        };
        status["observedGeneration"] = json!(self.object.generation);
        status["conditions"] = status::conditions(cx, Some(self.object), [ready]);
        status["members"] = members.into();
        Some(status)
    }
}

fn is_member(owner: &OwnerReference) -> bool {
    let group = owner.api_version.split('/').next();
    [Feed::Eks, Feed::Clusters]
        .map(Feed::resource)
        .iter()
        .any(|it| it.kind == owner.kind && Some(it.group) == group)
}

/// A Secret never owns: making it again would delete all that it owned.
fn owner_reference(cx: &mut Planner<'_>, member: &Member) -> Option<OwnerReference> {
    let (feed, key) = &member.source;
    let resource = cx
        .table(&crate::world::Place::Hub, *feed)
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
