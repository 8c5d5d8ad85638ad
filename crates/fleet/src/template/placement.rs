//! Turns a Placement, or a revision of one, into a template.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tombolo_api::{Selector, Str, syntax};

use super::overrides::Override;
use super::{Content, Invalid, Item, Kind, Members, ObjectId, Source, Spec, Stage, Template};
use super::{hostnames_of, portable};
use crate::kinds::Component;
use crate::object::{Object, items, pick, short_hash, text};
use crate::spec::{PlacementSpec, SecretSpec, StageSpec};

/// Of the spec as JSON. With its status and its record, a Placement must fit the 1.5 MiB of etcd.
pub const MAX_BYTES: usize = 1024 * 1024;
pub const MAX_OBJECTS: usize = 500;
/// Each costs a watch on each member.
const MAX_KINDS: usize = 50;
const MAX_OVERRIDES: usize = 200;
const MAX_STAGES: usize = 20;
const DEFAULT_DEADLINE: Duration = Duration::from_secs(600);
/// The fields of the spec that a rollout carries from stage to stage.
const REVISED: [&str; 4] = ["manifests", "secrets", "overrides", "targetNamespace"];

/// The manifests of a spec, each with its field.
type Manifests = BTreeMap<ObjectId, (String, Value)>;

pub(crate) fn read(source: &Source, spec: &Value) -> Result<Spec, Invalid> {
    let revised = revised(spec);
    if revised.len() > MAX_BYTES {
        let message = format!(
            "it takes {} KiB, and at most {} are allowed; split it into several Placements",
            revised.len().div_ceil(1024),
            MAX_BYTES / 1024
        );
        return Err(Invalid::new("spec", message));
    }
    let mut spec: PlacementSpec = serde_path_to_error::deserialize(spec).map_err(|error| {
        let field = format!("spec.{}", error.path());
        Invalid::new(field.trim_end_matches('.'), error.inner().to_string())
    })?;
    let Some(selector) = spec.cluster_selector.take() else {
        let message = "it is missing; to select every member, set it to {}";
        return Err(Invalid::new("spec.clusterSelector", message));
    };
    Ok(Spec {
        members: Members::Selected(selector),
        stages: stages(std::mem::take(&mut spec.stages))?,
        template: Arc::new(template(source, short_hash(&revised).into(), spec)?),
    })
}

/// What a revision stores. It is text, since a patch's nulls would not survive being applied.
pub(crate) fn revised(spec: &Value) -> String {
    pick(spec, &REVISED).to_string()
}

/// The name of a revision's Placement.
pub(super) fn of_revision(revision: &Object) -> Option<Str> {
    revision.spec()["placement"].as_str().map(Str::from)
}

/// A revision is found by the hash of what it holds, so an edit of it can only make it missing.
pub(super) fn read_revision(source: &Source, revision: &Object) -> Result<Spec, Invalid> {
    let stored = serde_json::from_str::<serde_json::Map<_, _>>(text(&revision.spec()["content"]));
    let mut spec = stored.map_err(|error| Invalid::new("spec.content", error.to_string()))?;
    spec.insert("clusterSelector".to_owned(), json!({}));
    read(source, &spec.into())
}

fn template(source: &Source, revision: Str, spec: PlacementSpec) -> Result<Template, Invalid> {
    at_most(
        "spec.overrides",
        spec.overrides.len(),
        MAX_OVERRIDES,
        "overrides",
    )?;
    let namespace = spec.target_namespace.as_deref().unwrap_or("default");
    let mut manifests = Manifests::new();
    gather("spec.manifests", spec.manifests, namespace, &mut manifests)?;
    let count = manifests.len() + spec.secrets.len();
    at_most("spec.manifests", count, MAX_OBJECTS, "objects")?;
    let kinds: BTreeSet<_> = manifests.keys().map(|id| &id.kind).collect();
    at_most("spec.manifests", kinds.len(), MAX_KINDS, "kinds")?;

    let mut overrides = Vec::new();
    for (at, spec) in spec.overrides.into_iter().enumerate() {
        let parsed = Override::new(at, spec)?;
        if !manifests.keys().any(|id| parsed.targets(id)) {
            return Err(parsed.missed(&Vec::from_iter(manifests.keys())));
        }
        overrides.push(parsed);
    }

    let mut all = Vec::new();
    let mut hostnames = BTreeSet::new();
    for (id, (field, manifest)) in manifests {
        let own: Vec<_> = overrides.iter().filter(|it| it.targets(&id)).collect();
        hostnames.extend(possible_hostnames(&id, &manifest, &own));
        let content = if own.is_empty() {
            Content::Fixed(Arc::new(portable::manifest(source, &id, manifest)))
        } else {
            Content::Overridden(manifest)
        };
        all.push(Item { id, field, content });
    }
    for (at, spec) in spec.secrets.iter().enumerate() {
        let item = secret(at, spec, namespace)?;
        if let Some(twin) = all.iter().find(|other| other.id == item.id) {
            let message = format!("{} is also {}", item.id, twin.field);
            return Err(Invalid::new(item.field, message));
        }
        all.push(item);
    }
    Ok(Template::new(revision, all, hostnames, overrides))
}

/// Adds manifests, and the items of lists. As with kubectl, the last of two twins counts.
fn gather(
    list: &str,
    manifests: Vec<Value>,
    namespace: &str,
    found: &mut Manifests,
) -> Result<(), Invalid> {
    for (at, manifest) in manifests.into_iter().enumerate() {
        let field = format!("{list}[{at}]");
        if manifest["kind"] == "List" {
            let inner = items(&manifest["items"]).to_vec();
            gather(&format!("{field}.items"), inner, namespace, found)?;
            continue;
        }
        let id = identify(&manifest, namespace)
            .map_err(|it| Invalid::new(format!("{field}.{}", it.field), it.message))?;
        refuse_secret_values(&id, &manifest, &field)?;
        found.insert(id, (field, manifest));
    }
    Ok(())
}

/// The field of an error is counted from the manifest.
pub(crate) fn identify(manifest: &Value, default_namespace: &str) -> Result<ObjectId, Invalid> {
    let api_version = text(&manifest["apiVersion"]);
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    if !syntax::is_label(version) || !(group.is_empty() || syntax::is_subdomain(group)) {
        return Err(Invalid::new("apiVersion", "expected one such as apps/v1"));
    }
    let kind = Kind {
        name: text(&manifest["kind"]).into(),
        group: group.into(),
    };
    if !kind.is_valid() {
        return Err(Invalid::new("kind", "expected one such as Deployment"));
    }
    let metadata = &manifest["metadata"];
    for field in ["labels", "annotations"] {
        if !metadata[field].is_null() && !metadata[field].is_object() {
            return Err(Invalid::new(format!("metadata.{field}"), "expected a map"));
        }
    }
    let namespace = match text(&metadata["namespace"]) {
        "" => default_namespace,
        own => own,
    };
    let id = ObjectId::new(kind, namespace, text(&metadata["name"]));
    if !id.key.namespace.is_empty() && !syntax::is_label(namespace) {
        let message = format!("{namespace:?} is not the name of a namespace");
        return Err(Invalid::new("metadata.namespace", message));
    }
    if !id.is_valid() {
        let message = "expected a name of letters, digits and -._:@; generateName cannot be placed";
        return Err(Invalid::new("metadata.name", message));
    }
    Ok(id)
}

/// A Secret with no values may stay, as one that asks for a token does.
pub(super) fn refuse_secret_values(
    id: &ObjectId,
    manifest: &Value,
    field: &str,
) -> Result<(), Invalid> {
    if id.kind.component() == Some(Component::Secret) && has_values(manifest) {
        let message = format!(
            "the values of {id} would be shown to all who may read Placements; \
             keep it as a Secret on the hub and list it in spec.secrets, as tombolo fleet place does"
        );
        return Err(Invalid::new(field, message));
    }
    Ok(())
}

pub(crate) fn has_values(secret: &Value) -> bool {
    ["data", "stringData"]
        .iter()
        .any(|field| !secret[field].is_null() && secret[field] != json!({}))
}

/// Those of a route as it is written, after each override alone, and after each in turn.
fn possible_hostnames(
    id: &ObjectId,
    manifest: &Value,
    overrides: &[&Override],
) -> Vec<(ObjectId, Str)> {
    if id.kind.route().is_none() {
        return Vec::new();
    }
    let mut found = hostnames_of(id, manifest);
    let mut in_turn = manifest.clone();
    for each in overrides {
        let mut alone = manifest.clone();
        for patched in [&mut alone, &mut in_turn] {
            if each.apply(id, patched).is_ok() {
                found.extend(hostnames_of(id, patched));
            }
        }
    }
    found
}

fn secret(at: usize, spec: &SecretSpec, default_namespace: &str) -> Result<Item, Invalid> {
    let field = format!("spec.secrets[{at}]");
    let namespace = spec.namespace.as_deref().unwrap_or(default_namespace);
    let name = spec.target_name.as_deref().unwrap_or(&spec.name);
    let id = ObjectId::new(Component::Secret.into(), namespace, name);
    if !id.is_valid() || !syntax::is_subdomain(&spec.name) {
        let message = "name, namespace and targetName must be valid names";
        return Err(Invalid::new(field, message));
    }
    Ok(Item {
        id,
        field,
        content: Content::Secret(spec.name.as_str().into()),
    })
}

fn stages(specs: Vec<StageSpec>) -> Result<Vec<Stage>, Invalid> {
    at_most("spec.stages", specs.len(), MAX_STAGES, "stages")?;
    let mut stages = Vec::new();
    for (at, spec) in specs.into_iter().enumerate() {
        let duration = |name: &str, text: Option<String>, default: Duration| {
            let parsed = text.map_or(Some(default), |text| syntax::parse_duration(&text));
            parsed.ok_or_else(|| {
                let field = format!("spec.stages[{at}].{name}");
                Invalid::new(field, "expected a duration such as 30s, 5m or 1h")
            })
        };
        stages.push(Stage {
            selector: spec.cluster_selector,
            wait: duration("wait", spec.wait, Duration::ZERO)?,
            deadline: duration("deadline", spec.deadline, DEFAULT_DEADLINE)?,
        });
    }
    if let Some(last) = stages.last() {
        stages.push(Stage {
            selector: Selector::default(),
            wait: Duration::ZERO,
            deadline: last.deadline,
        });
    }
    Ok(stages)
}

fn at_most(field: &str, count: usize, limit: usize, what: &str) -> Result<(), Invalid> {
    if count > limit {
        let message = format!(
            "it has {count} {what}, and at most {limit} are allowed; split it into several Placements"
        );
        return Err(Invalid::new(field, message));
    }
    Ok(())
}
