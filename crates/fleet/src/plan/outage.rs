//! Tells a member that is gone from one whose API server alone is.

use tombolo_api::status::condition::REACHABLE;

use super::planner::Planner;
use super::{peers, status};
use crate::object::Key;

/// Whether the hub has not reached a member for the grace period, and no peer reaches its gateway.
pub(super) fn is_lost(cx: &mut Planner<'_>, member: &Key) -> bool {
    let outage = cx.member(member).and_then(|state| state.outage.as_ref());
    outage.is_some_and(|(_, since)| cx.has_passed(*since + cx.world.options.grace))
        && is_reached_by_peers(cx, member) != Some(true)
}

/// What the members that the hub reaches say of another's gateway. It is unset if none says anything.
pub(super) fn is_reached_by_peers(cx: &mut Planner<'_>, member: &Key) -> Option<bool> {
    let mut is_reached = None;
    for (witness, state) in cx.members(&member.namespace) {
        if witness == member || state.outage.is_some() {
            continue;
        }
        let Ok(Some(peer)) = cx.get(&peers::address(witness, &member.name)) else {
            continue;
        };
        if status::has(peer.status(), REACHABLE, "True") {
            return Some(true);
        }
        if status::has(peer.status(), REACHABLE, "False") {
            is_reached = Some(false);
        }
    }
    is_reached
}
