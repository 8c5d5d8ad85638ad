//! The FleetMember that tells how a member stands. Its own object is another controller's, or has
//! no status.

use serde_json::json;

use super::manifest;
use super::planner::{Planner, Wait};
use super::status::{self, READY};
use super::tombstones;
use crate::Fault;
use crate::kinds::Feed;
use crate::object::Key;
use crate::world::Place;
use crate::write::{Address, Claim};

pub(super) fn plan(cx: &mut Planner<'_>, key: &Key, owner: &str) -> bool {
    let address = Address::on_hub(Feed::Reports, key);
    let place = Place::Member(key.clone());
    let Ok(report) = cx.get(&address) else {
        return true;
    };
    let Some(member_state) = cx.member(key) else {
        report.inspect(|_| cx.discard(&address, owner));
        return false;
    };
    let reached = cx.reach(&place);
    let dns = reached.clone().and_then(|()| {
        can_read(
            cx,
            &place,
            &[
                Feed::DnsSlices,
                Feed::Namespaces,
                Feed::Services,
                Feed::ServiceSlices,
            ],
        )?;
        // Only a member that serves Gateways needs to let us read them.
        if !cx.world.options.route_zones.is_empty() {
            super::planner::unserved_is_empty(can_read(cx, &place, &[Feed::Gateways]))?;
        }
        let namespace = &cx.world.options.dns_namespace;
        let missing = || {
            Fault::new(
                "NamespaceMissing",
                format!("the member has no namespace {namespace}; see tombolo fleet join"),
            )
        };
        cx.get(&Address::on(
            key,
            Feed::Namespaces,
            &Key::new("", namespace),
        ))?
        .map(drop)
        .ok_or_else(|| missing().into())
    });
    let services = reached
        .clone()
        .and_then(|()| can_read(cx, &place, &[Feed::Exports, Feed::Imports]));
    let ours = [
        status::settled(&reached, READY, "Connected", "The hub reaches the member"),
        status::settled(
            &dns,
            "DNSReady",
            "Ready",
            "Names can be published in the member",
        ),
        status::settled(
            &services,
            "MultiClusterServicesReady",
            "Ready",
            "The member can export and import Services",
        ),
    ];
    if ours[0].is_some() {
        // The status is part of the object, so a generation in it would change with every write.
        let mut conditions = status::conditions(cx, report, ours.into_iter().flatten());
        for condition in conditions.as_array_mut().into_iter().flatten() {
            manifest::take(condition, "observedGeneration");
        }
        let source = member_state.member.source.0.resource().kind;
        let tombstones = tombstones::tend(cx, key, report, member_state.in_doubt_until);
        let status =
            json!({ "source": source, "conditions": conditions, "tombstones": tombstones });
        cx.ensure(
            &address,
            json!({ "metadata": { "labels": member_state.member.labels }, "status": status }),
            Claim::of(owner),
        )
        .ok();
    }
    true
}

fn can_read(cx: &mut Planner<'_>, place: &Place, feeds: &[Feed]) -> Result<(), Wait> {
    feeds
        .iter()
        .try_for_each(|feed| cx.table(place, *feed).map(drop))
}
