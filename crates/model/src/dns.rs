//! Zones and their names. Every name is lower case, with no final dot.

use std::net::IpAddr;
use std::sync::Arc;

use imbl::OrdMap;
use serde::Serialize;

use crate::Str;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Dns {
    /// The zones that we answer for, route zones included. They may nest.
    pub zones: Arc<[Str]>,
    /// Names inside the zones. `*.suffix` covers any depth below `suffix` that has no nearer entry.
    pub names: OrdMap<Str, Entry>,
}

/// What one name holds. With no records the name still exists, and gets NODATA.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Entry {
    pub ttl: u32,
    /// Sorted and distinct. A CNAME stands alone.
    pub records: Arc<[Record]>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Record {
    Address(IpAddr),
    Cname(Str),
    Srv { port: u16, target: Str },
    Txt(Str),
}
