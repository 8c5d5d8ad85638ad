//! One name for the whole fleet: the hostname of a placed route leads to the members where it
//! works.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tombolo_api::core::Address as Endpoint;
use tombolo_api::keys::{DNS_HOSTNAME, DNS_TTL};
use tombolo_api::syntax;

mod external;
mod listeners;
mod offer;

use super::planner::{Planner, Wait, unserved_is_empty};
use super::slices::{self, Endpoints};
use super::{drain, outage, peers, routes, source};
use crate::object::{Key, Object};
use crate::template::{Declared, ObjectId, record};
use crate::write::Address;
use crate::{Options, keys};
use offer::Offer;

/// The TTL of the answers that a member with peers makes itself, in seconds.
const PEERS_TTL: u32 = 5;
/// For a changed answer to reach the DNS servers, and a request that was just sent to arrive.
const EXPIRY_MARGIN: Duration = Duration::from_secs(2);

/// What the members have for a name.
#[derive(Default)]
struct Survey {
    offers: BTreeMap<Key, Offer>,
    /// A member that we know nothing of may well be in today's answers.
    keeps_answers: bool,
    /// Some member of the namespace is drained.
    has_drain: bool,
}

/// Where copies of routes for a name may be, each with whether it is to stay.
type Copies = BTreeMap<(Key, ObjectId), bool>;

#[derive(Default)]
struct Answer<'a> {
    gateways: Endpoints,
    /// Whose they are.
    members: Vec<&'a str>,
}

pub(super) fn plan(cx: &mut Planner<'_>, key: &Key, owner: &str) -> bool {
    let Ok(versions) = versions(cx, key) else {
        return true;
    };
    let Ok(copies) = copies(cx, key, &versions) else {
        return true;
    };
    let Ok(survey) = survey(cx, key, &copies) else {
        return true;
    };
    let name = format!("fleet-{}", syntax::to_label(&key.to_string(), 52));
    let mut has_records = false;
    let members = cx.members(&key.namespace);
    cx.pace(members.len());
    let best = best_of(&survey.offers);
    for (member, _) in members {
        let existing = slices::existing(cx, member, owner).unwrap_or_default();
        let has_answer = !existing.is_empty();
        has_records |= has_answer;
        let is_local = survey.offers.get(member).is_some_and(Offer::is_flawless);
        if survey.keeps_answers && has_answer && !is_local {
            continue;
        }
        let answer = answer(Some(member), &best);
        // An upgrade rewrites nothing, so an older hub's slices are marked only once a drain needs it.
        let is_marked = survey.has_drain
            || existing
                .iter()
                .all(|slice| slice.annotations.contains_key(keys::LEADS_TO));
        let annotations = json!({
            DNS_HOSTNAME: key.name,
            DNS_TTL: cx.world.options.name_ttl.to_string(),
            keys::LEADS_TO: is_marked.then(|| answer.members.join(",")),
        });
        let wanted = slices::render(&name, &annotations, &answer.gateways);
        slices::publish(cx, member, owner, &wanted, |_| false).ok();
    }
    if cx.world.options.external_dns {
        has_records |= external::publish(cx, key, &name, owner, &survey);
    }
    has_records || !versions.is_empty()
}

/// The hub objects and revisions that declare a name, if it is published.
fn versions<'w>(cx: &mut Planner<'w>, key: &Key) -> Result<Vec<&'w Declared>, Wait> {
    if !is_published(&key.name, &cx.world.options) {
        return Ok(Vec::new());
    }
    routes::declaring(cx, &key.to_string())
}

fn copies(cx: &mut Planner<'_>, key: &Key, versions: &[&Declared]) -> Result<Copies, Wait> {
    let mut copies = Copies::new();
    for version in versions {
        // A revision has the routes, and its Placement the members.
        let source = &version.source;
        let found = cx.get(&Address::on_hub(source.kind.feed(), &source.key));
        let object = unserved_is_empty(found)?.filter(|it| !it.is_deleting);
        let Some(declared) = object.and_then(|it| it.declared.as_deref()) else {
            continue;
        };
        let wanted = match &declared.spec {
            Ok(spec) => source::targets(cx, source, spec),
            // A bad edit changes nothing.
            Err(_) => declared.noted.keys().cloned().collect(),
        };
        if wanted.is_empty() {
            continue;
        }
        let hostnames = version.template().into_iter().flat_map(|it| &it.hostnames);
        for (id, _) in hostnames.filter(|(_, name)| *name == key.name) {
            for member in &wanted {
                copies.insert((key.sibling(member), id.clone()), true);
            }
        }
        // A copy that is leaving stands by until one that stays can take over.
        let recorded = record::objects(&declared.noted);
        for id in recorded.iter().filter(|id| id.kind.route().is_some()) {
            for (member, _) in declared.noted.iter().filter(|(_, ids)| ids.contains(id)) {
                copies.entry((key.sibling(member), id.clone())).or_default();
            }
        }
    }
    Ok(copies)
}

fn survey(cx: &mut Planner<'_>, key: &Key, copies: &Copies) -> Result<Survey, Wait> {
    let mut survey = Survey::default();
    let mut has_unknown = false;
    for ((member, id), is_wanted) in copies {
        let Some(member_state) = cx.member(member) else {
            continue;
        };
        match offer::of(cx, member, id, &key.name) {
            Ok(mut offer) => {
                offer.has_lasting_route &= is_wanted;
                survey.offers.entry(member.clone()).or_default().add(offer);
            }
            Err(_) if !is_wanted => {}
            Err(wait) => {
                has_unknown = true;
                let may_be_known_soon = wait == Wait::Soon || member_state.outage.is_some();
                survey.keeps_answers |= may_be_known_soon && !outage::is_lost(cx, member);
            }
        }
    }
    survey.offers.retain(|_, offer| !offer.gateways.is_empty());

    let drained = drain::members(cx, &key.namespace)?;
    survey.has_drain = !drained.is_empty();
    let unreached = outage::unreached(cx, &key.namespace);
    for (member, offer) in &mut survey.offers {
        let own_peer = peers::own(cx, member).ok().flatten();
        offer.health.is_standby = !offer.has_lasting_route
            || drained.contains(member)
            || own_peer.is_some_and(crate::drain::is_asked_for);
        // The cause may lie in the link between the clusters, so it rules nobody out.
        if unreached.contains(member) {
            offer.health.faults += 1;
        }
        if outage::is_lost(cx, member) {
            offer.health.is_serving = false;
        }
    }
    let is_served = survey.offers.values().any(|offer| offer.health.is_serving);
    survey.keeps_answers |= has_unknown && !is_served;
    Ok(survey)
}

/// The offers that no other beats, by the member's name.
fn best_of(offers: &BTreeMap<Key, Offer>) -> Vec<(&Key, &Offer)> {
    let best = offers.values().map(Offer::rank).max();
    offers
        .iter()
        .filter(|(_, offer)| Some(offer.rank()) == best)
        .collect()
}

/// The asker's own gateways if none does better, and else those of all the best. Where nothing
/// works, all.
fn answer<'a>(asker: Option<&Key>, best: &[(&'a Key, &'a Offer)]) -> Answer<'a> {
    let own = asker.and_then(|asker| best.binary_search_by_key(&asker, |(key, _)| key).ok());
    let chosen = match own {
        Some(own) if best[own].1.health.is_serving => vec![best[own]],
        Some(own) => [&best[own..=own], &best[..own], &best[own + 1..]].concat(),
        None => best.to_vec(),
    };
    let is_ip = |gateway: &&Endpoint| matches!(gateway, Endpoint::Ip(_));
    let mut answer = Answer::default();
    for (member, offer) in &chosen {
        if offer.gateways.iter().any(|it| is_ip(&it)) {
            let ips = offer.gateways.iter().filter(is_ip);
            answer.gateways.extend(ips.cloned());
            answer.members.push(&member.name);
        }
    }
    // A CNAME stands alone.
    if let Some((member, offer)) = chosen.first().filter(|_| answer.gateways.is_empty()) {
        answer.gateways.extend(offer.gateways.first().cloned());
        answer.members.push(&member.name);
    }
    answer
}

/// Whether every answer that was given before a time has expired.
pub(super) fn have_expired(cx: &mut Planner<'_>, since: Timestamp) -> bool {
    let ttl = cx.world.options.name_ttl.max(PEERS_TTL);
    cx.has_lasted(since, Duration::from_secs(ttl.into()) + EXPIRY_MARGIN)
}

/// The groups of a slice that tell whose addresses it holds.
pub(crate) fn groups_of_slice(slice: &Object) -> Vec<String> {
    let Some(members) = slice.annotations.get(keys::LEADS_TO) else {
        let owner = slice.owner().unwrap_or_default();
        let namespace = owner
            .strip_prefix("Hostname/")
            .and_then(|key| key.split('/').next());
        return Vec::from_iter(namespace.map(group_unmarked));
    };
    members.split(',').map(group_leading_to).collect()
}

pub(super) fn group_leading_to(member: &str) -> String {
    format!("to {member}")
}

/// The group of the slices, for the names of a hub's namespace, that may lead to any member.
pub(super) fn group_unmarked(namespace: &str) -> String {
    format!("unmarked of {namespace}")
}

pub(super) fn is_published(name: &str, options: &Options) -> bool {
    let is_within = |zone: &String| {
        name.strip_suffix(zone)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    syntax::is_hostname(name) && options.route_zones.iter().any(is_within)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the members a, b and c are told, given their gateways and which of them work.
    fn answers(gateways: [&str; 3], working: [bool; 3]) -> [String; 3] {
        let keys = ["a", "b", "c"].map(|name| Key::new("team", name));
        let offer = |at: usize| {
            let mut offer = Offer::default();
            offer.gateways.insert(Endpoint::parse(gateways[at]));
            offer.health.is_serving = working[at];
            offer
        };
        let offers = keys.iter().cloned().zip((0..3).map(offer)).collect();
        keys.map(|key| {
            answer(Some(&key), &best_of(&offers))
                .gateways
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(" ")
        })
    }

    #[test]
    fn the_local_gateway_comes_first_then_the_healthy_then_all() {
        let ips = ["1.1.1.1", "2.2.2.2", "3.3.3.3"];
        let names = ["z.elb", "y.elb", "x.elb"];
        assert_eq!(
            answers(ips, [false, true, true]),
            ["2.2.2.2 3.3.3.3", "2.2.2.2", "3.3.3.3"]
        );
        assert_eq!(answers(ips, [false; 3]), ["1.1.1.1 2.2.2.2 3.3.3.3"; 3]);
        assert_eq!(
            answers(names, [false, true, true]),
            ["y.elb", "y.elb", "x.elb"]
        );
        assert_eq!(answers(names, [false; 3]), names);
    }
}
