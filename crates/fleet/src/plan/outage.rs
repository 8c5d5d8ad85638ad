//! What members' peers tell of them: a gateway can outlive its API server, or die behind it.

use std::collections::BTreeSet;

use tombolo_api::Str;
use tombolo_api::status::condition::REACHABLE;

use super::planner::Planner;
use super::{peers, status};
use crate::kinds::Feed;
use crate::object::{Key, Object, items};
use crate::world::Place;

/// The group of a member's Peers that it has tried and failed to reach.
pub(crate) const UNREACHED: &str = "unreached";

/// Whether the hub has not reached a member for the grace period, and no peer reaches its gateway.
pub(super) fn is_lost(cx: &mut Planner<'_>, member: &Key) -> bool {
    let outage = cx.member(member).and_then(|state| state.outage.as_ref());
    outage.is_some_and(|(_, since)| cx.has_passed(*since + cx.world.options.grace))
        && !is_reached_by_a_peer(cx, member)
}

/// The members whose gateways some peer fails to reach, and none reaches.
pub(super) fn unreached(cx: &mut Planner<'_>, namespace: &Str) -> BTreeSet<Key> {
    let mut members = BTreeSet::new();
    for witness in witnesses(cx, namespace) {
        let failing = cx.group(&Place::Member(witness.clone()), Feed::Peers, UNREACHED);
        members.extend(
            failing
                .into_iter()
                .flatten()
                .map(|it| witness.sibling(&it.key.name)),
        );
    }
    members.retain(|member| !is_reached_by_a_peer(cx, member));
    members
}

/// A Peer that is new, or has no address, is not `Reachable` either, but has not been tried.
pub(crate) fn is_unreached(peer: &Object) -> bool {
    items(&peer.status()["conditions"])
        .iter()
        .any(|it| it["type"] == REACHABLE && it["reason"] == "Unreachable")
}

fn is_reached_by_a_peer(cx: &mut Planner<'_>, member: &Key) -> bool {
    let witnesses = witnesses(cx, &member.namespace);
    witnesses
        .into_iter()
        .filter(|it| *it != member)
        .any(|witness| {
            let peer = cx.get(&peers::address(witness, &member.name));
            matches!(peer, Ok(Some(peer)) if status::has(peer.status(), REACHABLE, "True"))
        })
}

/// The members of which the hub's knowledge is current.
fn witnesses<'w>(cx: &mut Planner<'w>, namespace: &Str) -> Vec<&'w Key> {
    let members = cx.members(namespace).into_iter();
    members
        .filter(|(_, state)| state.outage.is_none())
        .map(|(key, _)| key)
        .collect()
}
