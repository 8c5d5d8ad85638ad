//! The current objects.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::{Object, ObjectRef};

/// Every object that a source has told us of, by kind, namespace and name.
#[derive(Clone, Debug, Default)]
pub struct Store {
    objects: HashTable<Object>,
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
        self.objects
            .find(self.hasher.hash_one(id), |object| object.id() == id)
    }

    pub fn len(&self) -> usize {
        self.objects.len()
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// Every object, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter()
    }

    /// Returns the object that was replaced.
    pub fn put(&mut self, object: Object) -> Option<Object> {
        let hash = |object: &Object| self.hasher.hash_one(object.id());
        match self
            .objects
            .entry(hash(&object), |other| other.id() == object.id(), hash)
        {
            Entry::Occupied(mut entry) => Some(std::mem::replace(entry.get_mut(), object)),
            Entry::Vacant(entry) => {
                entry.insert(object);
                None
            }
        }
    }

    pub fn remove(&mut self, id: &ObjectRef) -> Option<Object> {
        let entry = self
            .objects
            .find_entry(self.hasher.hash_one(id), |object| object.id() == id)
            .ok()?;
        Some(entry.remove().0)
    }
}
