//! Gives a member the Peers of the other members of its namespace. It hands out who they are, and
//! never how they are: each gateway judges that by itself.

use serde_json::{Value, json};
use tombolo_api::keys::OWN_PEER;

use super::drain;
use super::planner::{Planner, Wait};
use super::status::{self, Condition};
use crate::kinds::Feed;
use crate::object::{Key, Object};
use crate::world::Place;
use crate::write::{Address, Claim};
use crate::{Fault, peer};

pub(super) const PEERS_READY: &str = "PeersReady";

/// Returns the condition of a member that publishes a Peer, and none for any other.
pub(super) fn plan(cx: &mut Planner<'_>, member: &Key) -> Result<Option<Condition>, Wait> {
    let place = Place::Member(member.clone());
    let owner = format!("Peers/{}", member.namespace);
    let published = cx.group(&place, Feed::Peers, OWN_PEER)?;
    let takes_part = published.iter().any(|it| it.key.name == member.name);
    let copies = cx.group(&place, Feed::Peers, &owner)?;
    let drained = drain::members(cx, &member.namespace)?;

    let mut waits = Vec::new();
    for (other, _) in cx.members(&member.namespace) {
        let has_copy = copies.iter().any(|copy| copy.key.name == other.name);
        if other != member && (takes_part || has_copy) {
            let result = copy(cx, member, other, &owner, drained.contains(other));
            waits.extend(result.err().map(|wait| (other.name.as_str(), wait)));
        }
    }
    for copy in copies {
        let has_left = cx.member(&member.sibling(&copy.key.name)).is_none();
        if has_left && cx.are_removals_final(&member.namespace) {
            cx.discard(&address(member, &copy.key.name), &owner);
        }
    }

    let verdict = match published.first() {
        None => return Ok(None),
        Some(_) if takes_part => {
            // An outage has a condition of its own.
            cx.reach(&place)?;
            status::verdict(waits.iter().map(|(name, wait)| (*name, wait)))
        }
        Some(own) => {
            let message = format!(
                "the member calls itself {}, so it gets no peers; set its clusterName or --cluster-name to {}",
                own.key.name, member.name
            );
            Err(Fault::new("NameMismatch", message).into())
        }
    };
    let message = "The member has a Peer for each other member that publishes one";
    let condition = status::settled(&verdict, PEERS_READY, "Ready", message);
    condition.map(Some).ok_or(Wait::Soon)
}

/// Keeps `member`'s copy of the Peer of `other` in step.
fn copy(
    cx: &mut Planner<'_>,
    member: &Key,
    other: &Key,
    owner: &str,
    is_drained: bool,
) -> Result<(), Wait> {
    let address = address(member, &other.name);
    let present = cx.get(&address)?;
    if present.is_some_and(|it| peer::is_own(it) || it.owner().as_deref() != Some(owner)) {
        // It is an administrator's, and stands in for ours.
        return Ok(());
    }
    let mut spec: Value = match (own(cx, other), present) {
        (Ok(Some(original)), _) => peer::shared_spec(original),
        // What cannot be read is not gone, and can still be drained.
        (Err(_), Some(copy)) => peer::shared_spec(copy),
        (Ok(None), Some(_)) => {
            cx.discard(&address, owner);
            return Ok(());
        }
        (Ok(None) | Err(_), None) => return Ok(()),
    };
    spec["drain"] = json!(is_drained.then_some(true));
    cx.ensure(&address, json!({ "spec": spec }), Claim::of(owner))
        .map(drop)
}

/// The Peer that a member publishes. One under another name does not count, or a member could pass
/// for any other.
pub(super) fn own<'w>(cx: &mut Planner<'w>, member: &Key) -> Result<Option<&'w Object>, Wait> {
    let found = cx.get(&address(member, &member.name))?;
    Ok(found.filter(|it| peer::is_own(it)))
}

pub(super) fn address(member: &Key, peer: &str) -> Address {
    Address::on(member, Feed::Peers, &Key::new("", peer))
}
