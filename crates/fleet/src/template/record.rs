//! The hub object's record of every place where a copy may be.
//!
//! A wrapper lists each copy. A Placement lists members and objects, and means every pair, so that
//! the record grows with their sum. A pair that has no copy costs one call when it is withdrawn.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tombolo_api::Str;

use super::{Kind, ObjectId, SourceKind};
use crate::keys;
use crate::object::{Key, Object};

/// By the member's name.
pub(crate) type Record = BTreeMap<Str, Arc<BTreeSet<ObjectId>>>;

/// Where a wrapper's copy is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct CopyLocation {
    pub cluster: Str,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    namespace: Str,
    name: Str,
}

#[derive(Default, Serialize, Deserialize)]
struct Pairs {
    members: Vec<Str>,
    objects: BTreeSet<ObjectId>,
}

pub(super) fn noted(kind: SourceKind, object: &Object) -> Record {
    let Some(text) = object.annotations.get(keys::PLACED_ON) else {
        return Record::new();
    };
    match kind {
        SourceKind::Wrapper(kind) => {
            let copies: Vec<CopyLocation> = serde_json::from_str(text).unwrap_or_default();
            of_copies(&kind.into(), &copies)
        }
        SourceKind::Placement => {
            let pairs: Pairs = serde_json::from_str(text).unwrap_or_default();
            of_pairs(pairs.members, pairs.objects)
        }
    }
}

/// The text of the annotation.
pub(crate) fn write(kind: SourceKind, record: &Record) -> String {
    if kind == SourceKind::Placement {
        let members = record.keys().cloned().collect();
        let objects = objects(record);
        return json!(Pairs { members, objects }).to_string();
    }
    let mut copies = Vec::new();
    for (member, ids) in record {
        copies.extend(ids.iter().map(|id| CopyLocation::new(member, id)));
    }
    json!(copies).to_string()
}

/// Whether two records would be written alike.
pub(crate) fn is_same(kind: SourceKind, a: &Record, b: &Record) -> bool {
    match kind {
        SourceKind::Wrapper(_) => a == b,
        SourceKind::Placement => a.keys().eq(b.keys()) && objects(a) == objects(b),
    }
}

fn of_copies<'a>(kind: &Kind, copies: impl IntoIterator<Item = &'a CopyLocation>) -> Record {
    let mut record = Record::new();
    for copy in copies {
        let ids = record.entry(copy.cluster.clone()).or_default();
        Arc::make_mut(ids).insert(copy.id(kind.clone()));
    }
    record
}

pub(crate) fn of_pairs(
    members: impl IntoIterator<Item = Str>,
    objects: BTreeSet<ObjectId>,
) -> Record {
    let objects = Arc::new(objects);
    members
        .into_iter()
        .map(|member| (member, objects.clone()))
        .collect()
}

/// The objects that some member may have.
pub(crate) fn objects(record: &Record) -> BTreeSet<ObjectId> {
    let mut all = BTreeSet::new();
    let mut last = None;
    for ids in record.values() {
        // Members mostly share one set.
        if last.replace(ids).is_none_or(|last| !Arc::ptr_eq(last, ids)) {
            all.extend(ids.iter().cloned());
        }
    }
    all
}

/// Adds to a set, which stays shared if it has them all.
pub(crate) fn add<'a>(
    ids: &mut Arc<BTreeSet<ObjectId>>,
    more: impl IntoIterator<Item = &'a ObjectId>,
) {
    for id in more {
        if !ids.contains(id) {
            Arc::make_mut(ids).insert(id.clone());
        }
    }
}

pub(crate) fn has(record: &Record, member: &str, id: &ObjectId) -> bool {
    record.get(member).is_some_and(|ids| ids.contains(id))
}

impl CopyLocation {
    pub fn new(member: &Str, id: &ObjectId) -> Self {
        Self {
            cluster: member.clone(),
            namespace: id.key.namespace.clone(),
            name: id.key.name.clone(),
        }
    }

    pub fn id(&self, kind: Kind) -> ObjectId {
        ObjectId {
            key: Key::new(&self.namespace, &self.name),
            kind,
        }
    }
}
