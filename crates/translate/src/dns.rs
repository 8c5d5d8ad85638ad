//! DNS names: those of annotated EndpointSlices, and the hostnames of routes.

use std::collections::BTreeSet;
use std::fmt::Display;

use tombolo_api::core::Address;
use tombolo_api::discovery::{AddressType, EndpointSlice, canonical_name};
use tombolo_api::gateway::Route;
use tombolo_api::ingress::Ingress;
use tombolo_api::{Kind, Meta, ObjectRef, Record, Str, keys};
use tombolo_model::dns::{self, Entry};

use crate::config::{DnsConfig, Exposure};
use crate::engine::{Context, Topic};
use crate::gateway::ingress_class;
use crate::peers::names;

type Slice = Record<EndpointSlice>;

/// A week. Resolvers cap their caches about there.
const MAX_TTL: u32 = 604_800;

pub(crate) fn translate(cx: &mut Context<'_>, name: &Str) {
    let mut slices: Vec<&Slice> = cx.all(Topic::DnsName(name.clone())).collect();
    slices.sort_by_key(|slice| slice.meta.age());
    let declared = if slices.is_empty() {
        crate::imports::entry(cx, name).or_else(|| from_routes(cx, name))
    } else {
        from_slices(cx, name, &slices)
    };
    let entry = from_peers(cx, name, &slices).or(declared);
    let host = names::host(cx, name);
    cx.put_name(name.clone(), entry, host);
}

/// What the gateways say beats a hub's answer, since a hub sees only statuses and may be down. It does not beat
/// a slice that somebody wrote.
fn from_peers(cx: &mut Context<'_>, name: &Str, slices: &[&Slice]) -> Option<Entry> {
    let decision = names::decide(cx, name)?;
    check_name(&cx.config.dns, name).ok()?;
    let rivals = if slices.is_empty() {
        wildcards_over(cx, name)
    } else {
        slices.to_vec()
    };
    let is_hubs = |slice: &&Slice| slice.extra.as_ref().is_some_and(|it| it.is_hubs_answer);
    // The hub also knows of members that are no peers of ours.
    let wins = rivals.is_empty() || (decision.is_served && rivals.iter().all(is_hubs));
    wins.then_some(decision.entry)
}

/// Has the unit's route claim a hostname, if that lies in a route zone.
pub(crate) fn claim(cx: &mut Context<'_>, name: &str) -> bool {
    let publishes = is_in_route_zone(&cx.config.dns, name);
    if publishes {
        cx.join(Topic::DnsName(name.into()));
    }
    publishes
}

/// `slices` come oldest first.
fn from_slices(cx: &mut Context<'_>, name: &str, slices: &[&Slice]) -> Option<Entry> {
    let config = &cx.config.dns;
    zones(config).next()?;
    if let Err((reason, why)) = check_name(config, name) {
        for slice in slices.iter() {
            cx.error(&slice.meta.id, reason, annotation(keys::DNS_HOSTNAME), &why);
        }
        return None;
    }
    let mut records = BTreeSet::new();
    let mut ttl = None::<u32>;
    let mut winner: Option<&Slice> = None;
    for slice in slices {
        let own = slice_records(cx, name, slice);
        let Some(first) = own.first() else { continue };
        let winner = *winner.get_or_insert(slice);
        let is_alias = |slice: &Slice| slice.address_type() == AddressType::Fqdn;
        if (is_alias(winner) || is_alias(slice)) && !records.is_empty() && !records.contains(first)
        {
            let message = format_args!(
                "a CNAME cannot share the name {name}, and {} is older, so it wins",
                winner.meta.id
            );
            cx.error(
                &slice.meta.id,
                "DNSConflict",
                annotation(keys::DNS_HOSTNAME),
                message,
            );
            continue;
        }
        records.extend(own);
        let own_ttl = slice_ttl(cx, slice);
        ttl = Some(ttl.map_or(own_ttl, |ttl| ttl.min(own_ttl)));
    }
    Some(Entry {
        ttl: ttl.unwrap_or(config.ttl),
        records: records.into_iter().collect(),
    })
}

fn check_name(config: &DnsConfig, name: &str) -> Result<(), (&'static str, String)> {
    if !is_name(name.strip_prefix("*.").unwrap_or(name)) || name.len() > 253 {
        return Err((
            "InvalidDNSName",
            format!("{name:?} is not a DNS name; only its first label may be \"*\""),
        ));
    }
    if !zones(config).any(|zone| is_within(name, zone)) {
        let known: Vec<_> = zones(config).map(Str::as_str).collect();
        return Err((
            "DNSNameOutsideZones",
            format!(
                "{name} is in none of the zones {}; add one with --dns-zone",
                known.join(", ")
            ),
        ));
    }
    Ok(())
}

/// The records of a slice's ready endpoints: addresses, or at most one CNAME.
fn slice_records(cx: &mut Context<'_>, name: &str, slice: &Slice) -> Vec<dns::Record> {
    let id = &slice.meta.id;
    let config = &cx.config.dns;
    let mut records = Vec::new();
    for endpoint in slice.endpoints().iter().filter(|endpoint| endpoint.ready) {
        let record = match (&endpoint.address, slice.address_type()) {
            (Address::Ip(ip), AddressType::Ipv4) if ip.is_ipv4() => Ok(dns::Record::Address(*ip)),
            (Address::Ip(ip), AddressType::Ipv6) if ip.is_ipv6() => Ok(dns::Record::Address(*ip)),
            (Address::Name(target), AddressType::Fqdn) if is_name(&canonical_name(target)) => {
                Ok(dns::Record::Cname(canonical_name(target)))
            }
            (_, AddressType::Ipv4) => Err("an IPv4 address"),
            (_, AddressType::Ipv6) => Err("an IPv6 address"),
            (_, AddressType::Fqdn) => Err("a DNS name"),
        };
        match record {
            Ok(record) => records.push(record),
            Err(kind) => cx.error(
                id,
                "InvalidAddress",
                "endpoints",
                format_args!(
                    "{:?} is not {kind}, and is skipped",
                    endpoint.address.to_string()
                ),
            ),
        }
    }
    let Some(alias @ dns::Record::Cname(target)) = records.first() else {
        return records;
    };
    if zones(config).any(|zone| zone == name) {
        cx.error(
            id,
            "DNSConflict",
            "addressType",
            format_args!("a CNAME cannot stand at the top of the zone {name}"),
        );
        return Vec::new();
    }
    if records.iter().any(|record| record != alias) {
        cx.error(
            id,
            "DNSConflict",
            "endpoints",
            format_args!("a CNAME has one target, so only {target} is served"),
        );
    }
    if !config.has_resolver && !zones(config).any(|zone| is_within(target, zone)) {
        let message = format_args!(
            "{target} is outside our zones, so pods get no address for it without --dns-resolver"
        );
        cx.warn(id, "UnresolvedCNAME", "endpoints", message);
    }
    vec![alias.clone()]
}

fn slice_ttl(cx: &mut Context<'_>, slice: &Slice) -> u32 {
    let Some(text) = slice.extra.as_ref().and_then(|extra| extra.ttl.as_ref()) else {
        return cx.config.dns.ttl;
    };
    text.trim()
        .parse()
        .ok()
        .filter(|ttl| *ttl <= MAX_TTL)
        .unwrap_or_else(|| {
            let message =
                format_args!("must be a number of seconds up to {MAX_TTL}, and is ignored");
            cx.warn(
                &slice.meta.id,
                "IgnoredAnnotation",
                annotation(keys::DNS_TTL),
                message,
            );
            cx.config.dns.ttl
        })
}

/// The addresses of the route with the oldest claim, unless a slice's wildcard covers the name.
fn from_routes(cx: &mut Context<'_>, name: &Str) -> Option<Entry> {
    if cx.count(Topic::DnsName(name.clone())) == 0
        || check_name(&cx.config.dns, name).is_err()
        || !wildcards_over(cx, name).is_empty()
    {
        return None;
    }
    Some(Entry {
        ttl: cx.config.dns.ttl,
        records: records_of_routes(cx, name)?.into_iter().collect(),
    })
}

/// The slices of the nearest wildcard that covers a name.
fn wildcards_over<'w>(cx: &mut Context<'w>, name: &str) -> Vec<&'w Slice> {
    for (dot, _) in name.match_indices('.') {
        let wildcard = format!("*{}", &name[dot..]);
        if check_name(&cx.config.dns, &wildcard).is_ok() {
            let slices: Vec<_> = cx.all(Topic::DnsName(wildcard.into())).collect();
            if !slices.is_empty() {
                return slices;
            }
        }
    }
    Vec::new()
}

/// What leads a client to the route with the oldest claim.
pub(crate) fn records_of_routes(cx: &mut Context<'_>, name: &Str) -> Option<BTreeSet<dns::Record>> {
    let claimants: Vec<&ObjectRef> = cx.members(Topic::DnsName(name.clone())).collect();
    let claims = claimants
        .into_iter()
        .filter_map(|id| addresses(cx, id, name))
        .filter(|(_, addresses)| !addresses.is_empty());
    let (claimant, addresses) = claims.min_by_key(|(meta, _)| (meta.age(), meta.id.kind))?;
    let mut records: BTreeSet<_> = (addresses.iter())
        .filter_map(|address| {
            if let Address::Ip(ip) = address {
                Some(dns::Record::Address(*ip))
            } else {
                None
            }
        })
        .collect();
    if let (true, Some(Address::Name(target))) = (records.is_empty(), addresses.first())
        && !zones(&cx.config.dns).any(|zone| zone == name)
    {
        records.insert(dns::Record::Cname(canonical_name(target)));
    }
    for address in &addresses {
        if let Address::Name(target) = address
            && !records.contains(&dns::Record::Cname(canonical_name(target)))
        {
            let message = format_args!(
                "{name} does not lead to {target}: a CNAME cannot share a name with any other record"
            );
            cx.warn(&claimant.id, "DNSConflict", "", message);
        }
    }
    Some(records)
}

/// Where a route or an Ingress serves a name. The addresses of older Gateways come first.
fn addresses<'w>(
    cx: &mut Context<'w>,
    id: &ObjectRef,
    name: &Str,
) -> Option<(&'w Meta, Vec<Address>)> {
    if id.kind == Kind::Ingress {
        let ingress = cx.get::<Ingress>(id)?;
        if cx.config.exposure == Exposure::Published {
            return Some((&ingress.meta, ingress.published.to_vec()));
        }
        let class = ingress_class::of(cx, ingress.class.as_ref())?;
        return Some((&ingress.meta, cx.exposed(&class)?.addresses.clone()));
    }
    let claims = cx.route_placement(id)?.names.iter();
    let mut gateways: Vec<_> = claims
        .filter(|it| it.name == *name)
        .filter_map(|it| Some((cx.plan(&it.gateway)?, cx.exposed(&it.gateway)?)))
        .collect();
    gateways.sort_by_key(|(plan, _)| plan.age());
    let addresses = gateways.iter().flat_map(|(_, exposed)| &exposed.addresses);
    Some((&cx.get::<Route>(id)?.meta, addresses.cloned().collect()))
}

fn zones(config: &DnsConfig) -> impl Iterator<Item = &Str> {
    config.zones.iter().chain(&config.route_zones)
}

pub(crate) fn is_in_route_zone(config: &DnsConfig, name: &str) -> bool {
    config.route_zones.iter().any(|zone| is_within(name, zone))
}

fn is_within(name: &str, zone: &str) -> bool {
    name.strip_suffix(zone)
        .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// Looser than a host name: service labels such as `_grpc` are fine.
pub(crate) fn is_name(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

fn annotation(key: &str) -> impl Display {
    format!("metadata.annotations.{key}")
}
