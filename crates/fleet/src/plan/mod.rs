//! Decides what to write. Nothing here does I/O or reads a clock.

use tombolo_api::Str;

mod departure;
mod drain;
mod gateway_dns;
mod imports;
mod manifest;
mod names;
mod outage;
mod peers;
mod placement;
mod planner;
mod report;
mod slices;
mod status;
#[cfg(test)]
mod tests;
mod tombstones;
mod write_state;

use crate::Options;
use crate::kinds::{Component, Feed};
use crate::object::{Key, Object};
use crate::world::Place;
pub(crate) use departure::{cancellation, group_of_route};
pub(crate) use names::{groups_of_slice, hostnames};
pub(crate) use outage::{UNREACHED, is_unreached};
pub(crate) use planner::Planner;
pub(crate) use tombstones::{STRAGGLER_DELAY, Tombstone};
pub(crate) use write_state::{WriteId, WriteStates};

/// What is planned as one. Of those that are due, the earlier variants run first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Unit {
    /// A hostname, within a namespace of the hub.
    Name(Key),
    GatewayDns(Key),
    /// A namespace of the hub, and a Service that its members export.
    Import(Str, Key),
    /// A member's conditions, tombstones, peers and drain.
    Report(Key),
    Placement(Component, Key),
}

impl Unit {
    /// Returns whether the unit has to hear of changes to what it read, even if it has nothing to
    /// write.
    pub fn plan(&self, cx: &mut Planner<'_>) -> bool {
        if !cx.world.knows_members {
            return true;
        }
        let owner = self.owner();
        match self {
            Self::Name(key) => names::plan(cx, key, &owner),
            Self::GatewayDns(key) => gateway_dns::plan(cx, key, &owner),
            Self::Import(namespace, service) => imports::plan(cx, namespace, service, &owner),
            Self::Report(key) => report::plan(cx, key, &owner),
            Self::Placement(kind, key) => placement::plan(cx, *kind, key, &owner),
        }
    }

    /// The units that an object calls for, be it their subject or something that they left behind.
    pub fn about(place: &Place, feed: Feed, object: &Object, options: &Options) -> Vec<Self> {
        let key = object.key.clone();
        match (place, feed) {
            (Place::Hub, Feed::Placed(kind)) => {
                let names = hostnames(kind, object)
                    .into_iter()
                    .filter(|name| names::is_published(name, options));
                names
                    .map(|name| Self::Name(key.sibling(name)))
                    .chain([Self::Placement(kind, key.clone())])
                    .collect()
            }
            (Place::Hub, Feed::GatewayDns) => vec![Self::GatewayDns(key)],
            (Place::Hub, Feed::Reports) => vec![Self::Report(key)],
            (Place::Member(member), Feed::Exports | Feed::Imports) => {
                vec![Self::Import(member.namespace.clone(), key)]
            }
            (_, Feed::DnsSlices | Feed::DnsEndpoints) => {
                let on_hub = match place {
                    Place::Hub => &key,
                    Place::Member(member) => member,
                };
                let owner = object.owner().unwrap_or_default();
                let Some((_, name)) = owner.rsplit_once('/') else {
                    return Vec::new();
                };
                let units = [Self::Name, Self::GatewayDns].map(|unit| unit(on_hub.sibling(name)));
                units
                    .into_iter()
                    .filter(|unit| unit.owner() == owner)
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Name(_) => "Hostname",
            Self::GatewayDns(_) => "GatewayDNS",
            Self::Import(..) => "ServiceExport",
            Self::Report(_) => "FleetMember",
            Self::Placement(kind, _) => kind.name(),
        }
    }

    /// The mark on what the unit writes.
    fn owner(&self) -> String {
        match self {
            Self::Name(key)
            | Self::GatewayDns(key)
            | Self::Report(key)
            | Self::Placement(_, key) => {
                format!("{}/{key}", self.kind())
            }
            Self::Import(namespace, service) => format!("{}/{namespace}/{service}", self.kind()),
        }
    }
}
