//! Decides what to write. Nothing here does I/O or reads a clock.

use tombolo_api::Str;

mod copies;
mod departure;
mod drain;
mod gateway_dns;
mod imports;
mod names;
mod outage;
mod peers;
mod planner;
mod report;
mod routes;
mod slices;
mod source;
mod status;
#[cfg(test)]
mod tests;
mod tombstones;
mod withdrawal;
mod write_state;

use crate::Options;
use crate::kinds::Feed;
use crate::object::{Key, Object};
use crate::template::Source;
use crate::world::Place;
pub(crate) use copies::without_replicas;
pub(crate) use departure::cancellation;
pub(crate) use names::groups_of_slice;
pub(crate) use outage::{UNREACHED, is_unreached};
pub(crate) use planner::{Plan, Planner, REMOVAL_DELAY, Wait};
pub(crate) use routes::groups_of as groups_of_routes;
pub(crate) use tombstones::{STRAGGLER_DELAY, Tombstone};
pub(crate) use withdrawal::group_wanting;
pub(crate) use write_state::{WriteId, WriteStates};

/// What is planned as one. Of those that are due, the earlier variants run first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Unit {
    /// A hostname, within a namespace of the hub.
    Name(Key),
    GatewayDns(Key),
    /// A namespace of the hub, and a Service that its members export.
    Import(Str, Key),
    /// What each member should have of a hub object.
    Source(Source),
    /// A member's conditions, tombstones, peers and drain.
    Report(Key),
    /// The copies of a hub object on the member with this name.
    Copies(Source, Str),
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
            Self::Source(source) => source::plan(cx, source),
            Self::Copies(source, member) => {
                copies::plan(cx, source, &source.key.sibling(member), &owner)
            }
        }
    }

    /// The units that an object calls for, be it their subject or something that they left behind.
    pub fn about(place: &Place, feed: &Feed, object: &Object, options: &Options) -> Vec<Self> {
        let key = object.key.clone();
        if let Some(declared) = &object.declared {
            let hostnames = declared.template().into_iter().flat_map(|it| &it.hostnames);
            return hostnames
                .filter(|(_, name)| names::is_published(name, options))
                .map(|(_, name)| Self::Name(key.sibling(name)))
                .chain([Self::Source(declared.source.clone())])
                .collect();
        }
        match (place, feed) {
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
            Self::Source(source) => source.kind.name(),
            Self::Copies(..) => "Copies",
        }
    }

    /// The mark on what the unit writes.
    fn owner(&self) -> String {
        match self {
            Self::Name(key) | Self::GatewayDns(key) | Self::Report(key) => {
                format!("{}/{key}", self.kind())
            }
            Self::Source(source) | Self::Copies(source, _) => source.owner(),
            Self::Import(namespace, service) => format!("{}/{namespace}/{service}", self.kind()),
        }
    }
}
