//! Zones and their names. Every name is lower case, with no final dot.

use std::net::IpAddr;
use std::ops::Deref;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::Str;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dns {
    /// The zones that we answer for, route zones included. They may nest.
    pub zones: Arc<[Str]>,
    /// Names inside the zones. `*.suffix` covers any depth below `suffix` that has no nearer entry.
    pub names: OrdMap<Str, Entry>,
}

/// What one name holds. With no records the name still exists, and gets NODATA.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub ttl: u32,
    /// Sorted and distinct. A CNAME stands alone.
    pub records: Records,
}

/// A list of records. Most names have one, which takes no allocation.
#[derive(Clone, Debug, PartialEq)]
pub struct Records(Storage);

#[derive(Clone, Debug, PartialEq)]
enum Storage {
    One(Record),
    Other(Arc<[Record]>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Record {
    Address(IpAddr),
    Cname(Str),
    Srv { port: u16, target: Str },
    Txt(Str),
}

impl Deref for Records {
    type Target = [Record];

    fn deref(&self) -> &[Record] {
        match &self.0 {
            Storage::One(record) => std::slice::from_ref(record),
            Storage::Other(records) => records,
        }
    }
}

impl FromIterator<Record> for Records {
    fn from_iter<I: IntoIterator<Item = Record>>(records: I) -> Self {
        Self(match <[Record; 1]>::try_from(Vec::from_iter(records)) {
            Ok([record]) => Storage::One(record),
            Err(records) => Storage::Other(records.into()),
        })
    }
}

impl From<Vec<Record>> for Records {
    fn from(records: Vec<Record>) -> Self {
        records.into_iter().collect()
    }
}

impl Serialize for Records {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Records {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from)
    }
}
