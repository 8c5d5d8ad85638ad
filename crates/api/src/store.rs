//! The current objects.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::{Object, ObjectRef};

/// Enough that copying one takes microseconds, at any number of objects that fits in a cluster.
const SHARDS: usize = 256;

/// Every object that a source has told us of, by kind, namespace and name.
///
/// A clone costs the same at any size. It shares the shards, and a write copies only its own.
#[derive(Clone, Debug)]
pub struct Store {
    shards: Vec<Arc<HashTable<Object>>>,
    hasher: RandomState,
}

/// What a source says of one object.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Put(Object),
    Delete(ObjectRef),
}

impl Store {
    pub fn get(&self, id: &ObjectRef) -> Option<&Object> {
        let hash = self.hasher.hash_one(id);
        self.shards[shard_of(hash)].find(hash, |object| object.id() == id)
    }

    pub fn len(&self) -> usize {
        self.shards.iter().map(|shard| shard.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Every object, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &Object> {
        self.shards.iter().flat_map(|shard| shard.iter())
    }

    /// Returns the object that was replaced.
    pub fn put(&mut self, object: Object) -> Option<Object> {
        let hash_of = |object: &Object| self.hasher.hash_one(object.id());
        let hash = hash_of(&object);
        let shard = Arc::make_mut(&mut self.shards[shard_of(hash)]);
        match shard.entry(hash, |other| other.id() == object.id(), hash_of) {
            Entry::Occupied(mut entry) => Some(std::mem::replace(entry.get_mut(), object)),
            Entry::Vacant(entry) => {
                entry.insert(object);
                None
            }
        }
    }

    pub fn remove(&mut self, id: &ObjectRef) -> Option<Object> {
        let hash = self.hasher.hash_one(id);
        let shard = Arc::make_mut(&mut self.shards[shard_of(hash)]);
        let entry = shard.find_entry(hash, |object| object.id() == id).ok()?;
        Some(entry.remove().0)
    }
}

impl Default for Store {
    fn default() -> Self {
        Self {
            shards: (0..SHARDS).map(|_| Arc::default()).collect(),
            hasher: RandomState::new(),
        }
    }
}

/// A table uses the lowest bits of a hash and the highest, so those between choose the shard.
fn shard_of(hash: u64) -> usize {
    (hash >> 32) as usize % SHARDS
}
