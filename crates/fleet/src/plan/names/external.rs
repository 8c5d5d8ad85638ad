//! A name's healthy addresses as a DNSEndpoint on the hub, which external-dns publishes.

use std::net::IpAddr;

use serde_json::{Value, json};
use tombolo_api::core::Address as Endpoint;

use super::{Survey, answer, best_of};
use crate::keys;
use crate::kinds::Feed;
use crate::object::Key;
use crate::plan::planner::Planner;
use crate::plan::slices::Endpoints;
use crate::write::{Address, Claim};

/// Returns whether the name has a DNSEndpoint.
pub(super) fn publish(
    cx: &mut Planner<'_>,
    host: &Key,
    name: &str,
    owner: &str,
    survey: &Survey,
) -> bool {
    let address = Address::on_hub(Feed::DnsEndpoints, &host.sibling(name));
    // Should one turn up later, it calls for this plan again.
    let Ok(present) = cx.get(&address) else {
        return false;
    };
    if survey.keeps_answers && present.is_some() {
        return true;
    }
    let gateways = answer(None, &best_of(&survey.offers)).gateways;
    if !gateways.is_empty() {
        let manifest = json!({
            "metadata": { "labels": { keys::FLEET: host.namespace } },
            "spec": { "endpoints": record_sets(&host.name, cx.world.options.name_ttl, &gateways) },
        });
        cx.ensure(&address, manifest, Claim::of(owner)).ok();
    } else if present.is_some() {
        cx.discard(&address, owner);
    }
    present.is_some()
}

fn record_sets(host: &str, ttl: u32, gateways: &Endpoints) -> Vec<Value> {
    let type_of = |gateway: &Endpoint| match gateway {
        Endpoint::Ip(IpAddr::V4(_)) => "A",
        Endpoint::Ip(IpAddr::V6(_)) => "AAAA",
        Endpoint::Name(_) => "CNAME",
    };
    let mut sets = Vec::new();
    for record_type in ["A", "AAAA", "CNAME"] {
        let targets: Vec<_> = gateways
            .iter()
            .filter(|gateway| type_of(gateway) == record_type)
            .map(ToString::to_string)
            .collect();
        if !targets.is_empty() {
            sets.push(json!({ "dnsName": host, "recordType": record_type, "recordTTL": ttl, "targets": targets }));
        }
    }
    sets
}
