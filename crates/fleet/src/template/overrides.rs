//! Patches that change a manifest for some members.

use json_patch::PatchOperation;
use serde::Deserialize;
use serde_json::Value;
use tombolo_api::{Map, Selector};

use super::placement::MAX_BYTES;
use super::{Invalid, ObjectId};
use crate::spec::{OverrideSpec, Target};

/// The deepest that a patch may reach or build.
const MAX_DEPTH: usize = 64;
/// Each of these can double an object, which must then be measured.
const MAX_MOVES: usize = 8;

pub(super) struct Override {
    field: String,
    pub selector: Selector,
    target: Target,
    patch: Patch,
}

enum Patch {
    Merge(Value),
    Json(Vec<PatchOperation>),
}

impl Override {
    pub fn new(at: usize, spec: OverrideSpec) -> Result<Self, Invalid> {
        let field = format!("spec.overrides[{at}]");
        let patch = match (spec.patch, spec.json_patch) {
            (Some(patch), None) => Patch::Merge(patch.into()),
            (None, Some(steps)) => Patch::Json(operations(&field, &steps)?),
            _ => return Err(Invalid::new(field, "set either patch or jsonPatch")),
        };
        Ok(Self {
            field,
            selector: spec.cluster_selector,
            target: spec.target,
            patch,
        })
    }

    pub fn targets(&self, id: &ObjectId) -> bool {
        let agrees = |wanted: &Option<String>, actual: &str| {
            wanted.as_deref().is_none_or(|wanted| wanted == actual)
        };
        self.target.kind == *id.kind.name
            && agrees(&self.target.group, &id.kind.group)
            && agrees(&self.target.namespace, &id.key.namespace)
            && agrees(&self.target.name, &id.key.name)
    }

    /// The fault of one that no manifest answers to.
    pub fn missed(&self, ids: &[&ObjectId]) -> Invalid {
        let of_kind = ids.iter().filter(|id| self.target.kind == *id.kind.name);
        let names: Vec<_> = of_kind.take(5).map(|id| id.key.to_string()).collect();
        let message = match &names[..] {
            [] => format!("spec.manifests has no {}", self.target.kind),
            _ => format!(
                "it matches no {} of spec.manifests, which has {}",
                self.target.kind,
                names.join(", ")
            ),
        };
        Invalid::new(format!("{}.target", self.field), message)
    }

    pub fn apply(&self, id: &ObjectId, manifest: &mut Value) -> Result<(), Invalid> {
        let before = identity(manifest);
        match &self.patch {
            Patch::Merge(patch) => json_patch::merge(manifest, patch),
            Patch::Json(operations) => {
                for (at, operation) in operations.iter().enumerate() {
                    run(operation, manifest).map_err(|why| {
                        let field = format!("{}.jsonPatch[{at}]", self.field);
                        Invalid::new(field, format!("on {id}: {why}"))
                    })?;
                }
            }
        }
        if identity(manifest) != before {
            let message =
                format!("it may not change the apiVersion, kind, namespace or name of {id}");
            return Err(Invalid::new(&self.field, message));
        }
        super::placement::refuse_secret_values(id, manifest, &self.field)
    }
}

/// A manifest after the overrides that select a member, in their order.
pub(super) fn apply(
    overrides: &[Override],
    id: &ObjectId,
    original: &Value,
    labels: &Map,
) -> Result<Value, Invalid> {
    let mut manifest = original.clone();
    for each in overrides {
        if each.targets(id) && each.selector.matches(labels) {
            each.apply(id, &mut manifest)?;
        }
    }
    Ok(manifest)
}

fn operations(field: &str, steps: &[Value]) -> Result<Vec<PatchOperation>, Invalid> {
    let mut operations = Vec::new();
    for (at, step) in steps.iter().enumerate() {
        let invalid = |message: String| Invalid::new(format!("{field}.jsonPatch[{at}]"), message);
        let operation =
            PatchOperation::deserialize(step).map_err(|error| invalid(error.to_string()))?;
        if operation.path().count() > MAX_DEPTH {
            return Err(invalid(format!("its path has more than {MAX_DEPTH} parts")));
        }
        operations.push(operation);
    }
    if operations.iter().filter(|it| can_grow(it)).count() > MAX_MOVES {
        let message = format!("it has more than {MAX_MOVES} moves and copies; use add and remove");
        return Err(Invalid::new(format!("{field}.jsonPatch"), message));
    }
    Ok(operations)
}

fn run(operation: &PatchOperation, manifest: &mut Value) -> Result<(), String> {
    json_patch::patch(manifest, std::slice::from_ref(operation))
        .map_err(|error| format!("{}: {}", error.path, error.kind))?;
    if can_grow(operation)
        && (depth(manifest) > MAX_DEPTH || manifest.to_string().len() > MAX_BYTES)
    {
        return Err("the result is too large or too deep".to_owned());
    }
    Ok(())
}

fn can_grow(operation: &PatchOperation) -> bool {
    matches!(operation, PatchOperation::Move(_) | PatchOperation::Copy(_))
}

fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Object(fields) => fields.values().map(depth).max(),
        Value::Array(items) => items.iter().map(depth).max(),
        _ => None,
    };
    deepest.map_or(0, |below| below + 1)
}

fn identity(manifest: &Value) -> [Value; 4] {
    let metadata = &manifest["metadata"];
    [
        &manifest["apiVersion"],
        &manifest["kind"],
        &metadata["namespace"],
        &metadata["name"],
    ]
    .map(Value::clone)
}
