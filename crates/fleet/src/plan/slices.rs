//! The annotated EndpointSlices through which a member's DNS server learns a name.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::{Value, json};
use tombolo_api::core::Address as Endpoint;
use tombolo_api::keys::SERVICE_NAME;

use super::planner::{Planner, Wait};
use crate::kinds::Feed;
use crate::object::{Key, Object, items};
use crate::world::Place;
use crate::write::{Address, Claim};

pub(super) type Endpoints = BTreeSet<Endpoint>;

/// One slice per address type, since a slice cannot change its own. A CNAME stands alone, so a
/// hostname counts only where there is no address.
pub(super) fn render(
    name: &str,
    annotations: &Value,
    endpoints: &Endpoints,
) -> Vec<(String, Value)> {
    let ips = |is_wanted: fn(&IpAddr) -> bool| -> Vec<String> {
        endpoints
            .iter()
            .filter(|it| matches!(it, Endpoint::Ip(ip) if is_wanted(ip)))
            .map(ToString::to_string)
            .collect()
    };
    let alias = endpoints
        .first()
        .filter(|first| matches!(first, Endpoint::Name(_)))
        .map(ToString::to_string);
    let types = [
        ("", "IPv4", ips(IpAddr::is_ipv4)),
        ("-ipv6", "IPv6", ips(IpAddr::is_ipv6)),
        ("-fqdn", "FQDN", Vec::from_iter(alias)),
    ];
    let slices = types.into_iter().filter(|(_, _, addresses)| !addresses.is_empty()).map(|(suffix, kind, addresses)| {
        let name = format!("{name}{suffix}");
        let metadata = json!({ "labels": { SERVICE_NAME: tombolo_api::syntax::to_label(&name, 63) }, "annotations": annotations });
        // An API server adds `conditions`, and the slice must be seen to equal its manifest.
        let endpoints: Value = addresses.chunks(100).map(|addresses| json!({ "addresses": addresses, "conditions": {} })).collect();
        (name, json!({ "metadata": metadata, "addressType": kind, "endpoints": endpoints }))
    });
    slices.collect()
}

/// Gives a member the wanted slices, and then removes the owner's others, but for those that
/// `stays` accepts.
pub(super) fn publish(
    cx: &mut Planner<'_>,
    member: &Key,
    owner: &str,
    wanted: &[(String, Value)],
    stays: impl Fn(&Object) -> bool,
) -> Result<(), Wait> {
    let address = |key: &Key| Address::on(member, Feed::DnsSlices, key);
    let mut result = Ok(());
    for (name, manifest) in wanted {
        let key = Key::new(&cx.world.options.dns_namespace, name);
        result = result.and(
            cx.ensure(&address(&key), manifest.clone(), Claim::of(owner))
                .map(drop),
        );
    }
    let present = existing(cx, member, owner)?;
    if result != Err(Wait::Soon) {
        let stale = present.into_iter().filter(|slice| {
            !stays(slice) && !wanted.iter().any(|(name, _)| slice.key.name == *name)
        });
        stale.for_each(|slice| cx.discard(&address(&slice.key), owner));
    }
    result
}

pub(super) fn existing<'w>(
    cx: &mut Planner<'w>,
    member: &Key,
    owner: &str,
) -> Result<Vec<&'w Object>, Wait> {
    cx.group(&Place::Member(member.clone()), Feed::DnsSlices, owner)
}

/// The addresses in the status of a Service or an Ingress.
pub(super) fn load_balancer(status: &Value) -> Endpoints {
    let entries = items(&status["loadBalancer"]["ingress"]).iter();
    entries
        .filter_map(|entry| entry["ip"].as_str().or(entry["hostname"].as_str()))
        .map(Endpoint::parse)
        .collect()
}
