//! The FleetMember that tells how a member stands. Its own object is another controller's, or has
//! no status.

use serde_json::{Value, json};
use tombolo_api::status::condition::DRAINED;

use super::drain;
use super::peers::{self, PEERS_READY};
use super::planner::{Planner, Wait};
use super::status::{self, READY};
use super::tombstones;
use crate::Fault;
use crate::drain::is_asked_for;
use crate::kinds::Feed;
use crate::member::SERVICES_READY;
use crate::object::Key;
use crate::template::portable::take;
use crate::world::Place;
use crate::write::{Address, Claim};

pub(super) fn plan(cx: &mut Planner<'_>, key: &Key, owner: &str) -> bool {
    let address = Address::on_hub(Feed::Reports, key);
    let place = Place::Member(key.clone());
    let Ok(report) = cx.get(&address) else {
        return true;
    };
    let Some(member_state) = cx.member(key) else {
        // A Secret that is deleted only to be made again must not end a drain.
        if report.is_some_and(is_asked_for) && !cx.are_removals_final(&key.namespace) {
            return true;
        }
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
    let peers = peers::plan(cx, key);
    let drain = drain::plan(cx, key, report);
    // A member that has not asked for these has no such condition, and so none that is false.
    let lacks_peers = match &peers {
        Ok(condition) => condition.is_none(),
        Err(Wait::Stuck(fault)) => fault.is_unavailable_kind(),
        Err(Wait::Soon) => false,
    };
    let lacks_drain = drain.condition.is_none();
    let is_obsolete = |condition: &Value| {
        (condition["type"] == PEERS_READY && lacks_peers)
            || (condition["type"] == DRAINED && lacks_drain)
    };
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
            SERVICES_READY,
            "Ready",
            "The member can export and import Services",
        ),
        peers.ok().flatten(),
        drain.condition,
    ];
    if ours[0].is_some() {
        // The status is part of the object, so a generation in it would change with every write.
        let mut conditions = status::conditions(cx, report, ours.into_iter().flatten());
        if let Some(conditions) = conditions.as_array_mut() {
            conditions.retain(|condition| !is_obsolete(condition));
            for condition in conditions {
                take(condition, "observedGeneration");
            }
        }
        let source = member_state.member.source.0.resource().kind;
        let tombstones = tombstones::tend(cx, key, report, member_state.in_doubt_until);
        let status = json!({ "source": source, "conditions": conditions, "tombstones": tombstones, drain::SINCE: drain.out_of_answers_since });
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
        .try_for_each(|feed| cx.table(place, feed.clone()).map(drop))
}
