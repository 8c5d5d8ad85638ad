//! How far each subscription has been read, by which two replicas can tell which of them is ahead.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};

use tombolo_api::{ObjectRef, Str};

/// By the name of each subscription's query.
#[derive(Default)]
pub struct Progress {
    readings: BTreeMap<Str, Reading>,
    hasher: RandomState,
}

#[derive(Default)]
pub struct Reading {
    /// Every change up to this resource version has been read.
    pub version: u64,
    /// Of the resource versions of all its objects. Every replica that has those has the same.
    pub digest: u64,
    /// By a hash of each object's name.
    versions: HashMap<u64, u64>,
    /// That of the cluster when the list that is on its way began.
    listing: u64,
}

impl Progress {
    pub fn readings(&self) -> impl Iterator<Item = (&Str, &Reading)> {
        self.readings.iter().filter(|(_, it)| it.version > 0)
    }

    pub(crate) fn begin_list(&mut self, query: &str, version: u64) {
        self.reading(query).listing = version;
    }

    /// The listed objects follow.
    pub(crate) fn end_list(&mut self, query: &str) {
        let reading = self.reading(query);
        *reading = Reading {
            version: reading.listing,
            ..Reading::default()
        };
    }

    pub(crate) fn see(&mut self, query: &str, id: &ObjectRef, version: u64, exists: bool) {
        let key = self.hasher.hash_one(id);
        let reading = self.reading(query);
        reading.version = reading.version.max(version);
        if let Some(old) = reading.versions.remove(&key) {
            reading.digest ^= scatter(old);
        }
        if exists {
            reading.versions.insert(key, version);
            reading.digest ^= scatter(version);
        }
    }

    fn reading(&mut self, query: &str) -> &mut Reading {
        self.readings.entry(query.into()).or_default()
    }
}

/// Keeps neighbouring versions from cancelling out. Replicas of different releases must agree on it.
fn scatter(version: u64) -> u64 {
    let product = u128::from(version) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}
