//! Names in route zones, where a cluster has peers: what claims one here, and which clusters it leads to.

use std::collections::BTreeSet;

use tombolo_api::gateway::Route;
use tombolo_api::ingress::Ingress;
use tombolo_api::status::{ClusterState, ClusterStatus, NameStatus};
use tombolo_api::{Kind, ObjectRef, Record, Str, keys};
use tombolo_model::dns::{self, Entry};
use tombolo_model::hostname;
use tombolo_model::peers::{Claim, Host, HostHealth, View, answering_clusters};

use crate::certificates;
use crate::dns::{is_in_route_zone, is_name, records_of_routes};
use crate::engine::{Context, Topic};
use crate::gateway::ingress_class;
use crate::references::origin;

/// Short, so that clients follow a failover.
const TTL: u32 = 5;

/// What this cluster would answer, from its own gateway's word and its peers'.
pub(crate) struct Decision {
    pub entry: Entry,
    /// Otherwise it is a guess, as no cluster that we hear from serves the name.
    pub is_served: bool,
}

/// What the proxies are to judge.
pub(crate) fn host(cx: &mut Context<'_>, name: &Str) -> Option<Host> {
    cx.config.peers.as_ref()?;
    let claimants: Vec<_> = cx.members(Topic::DnsName(name.clone())).collect();
    let claims: BTreeSet<_> = claimants
        .into_iter()
        .flat_map(|id| claims(cx, id, name).unwrap_or_default())
        .collect();
    (!claims.is_empty()).then(|| Host {
        claims: claims.into_iter().collect(),
        records: records_of_routes(cx, name)
            .unwrap_or_default()
            .into_iter()
            .collect(),
    })
}

fn claims(cx: &mut Context<'_>, id: &ObjectRef, name: &Str) -> Option<Vec<Claim>> {
    match id.kind {
        Kind::Ingress => {
            let ingress = cx.get(id)?;
            ingress_claims(cx, ingress, name)
        }
        kind if kind.is_route() => {
            let is_draining = cx.get::<Route>(id)?.is_draining;
            let placed = cx
                .route_placement(id)?
                .names
                .iter()
                .filter(|it| it.name == *name);
            let claims = placed.map(|it| Claim {
                route: origin(id),
                listener: it.listener.clone(),
                is_draining,
                lacks_certificate: false,
            });
            Some(claims.collect())
        }
        _ => None,
    }
}

fn ingress_claims(
    cx: &mut Context<'_>,
    ingress: &Record<Ingress>,
    name: &str,
) -> Option<Vec<Claim>> {
    let id = &ingress.meta.id;
    let class = ingress_class::of(cx, ingress.class.as_ref())?;
    let covers =
        |hosts: &[Str]| hosts.is_empty() || hosts.iter().any(|it| hostname::covers(it, name));
    let tls = ingress.tls.iter().find(|it| covers(&it.hosts));
    let secret = tls
        .and_then(|it| it.secret.as_ref())
        .map(|it| id.sibling(Kind::Secret, it));
    let lacks_certificate = secret.is_some_and(|it| certificates::load(cx, &it, "").is_err());
    let mut claims = Vec::new();
    for section in &cx.parent(&class)?.sections {
        let is_tls = section.port == cx.config.ingress_https_port;
        if section.port == cx.config.ingress_http_port || (is_tls && tls.is_some()) {
            claims.push(Claim {
                route: origin(id),
                listener: section.id.clone(),
                is_draining: ingress
                    .annotations
                    .get(keys::DRAINING)
                    .is_some_and(|it| it == "true"),
                lacks_certificate: is_tls && lacks_certificate,
            });
        }
    }
    Some(claims)
}

/// The names in route zones that a route or an Ingress has.
pub(super) fn claimed_by(cx: &mut Context<'_>, id: &ObjectRef) -> Vec<Str> {
    let Some(ingress) = cx.get::<Ingress>(id) else {
        let placed = cx.route_placement(id).into_iter().flat_map(|it| &it.names);
        return placed.map(|it| it.name.clone()).collect();
    };
    let hosts = ingress.rules.iter().filter_map(|rule| rule.host.clone());
    hosts
        .filter(|it| is_in_route_zone(&cx.config.dns, it))
        .collect()
}

/// Unset without peers, and while no proxy has reported.
pub(crate) fn decide(cx: &mut Context<'_>, name: &Str) -> Option<Decision> {
    let (view, own) = view_of(cx, name)?;
    let reports = reports(view, own, name);
    let chosen = answering_clusters(own, &reports);
    let records = records(cx, name, &chosen);
    (!records.is_empty()).then(|| Decision {
        entry: Entry {
            ttl: TTL.min(cx.config.dns.ttl),
            records: records.into(),
        },
        is_served: chosen.iter().any(|(_, health)| health.is_serving),
    })
}

pub(super) fn status(cx: &mut Context<'_>, name: &Str) -> Option<NameStatus> {
    let (view, own) = view_of(cx, name)?;
    let reports = reports(view, own, name);
    let chosen = answering_clusters(own, &reports);
    let describe = |cluster: &Str| {
        let report = reports
            .iter()
            .find(|(it, _)| *it == cluster)
            .map(|(_, it)| *it);
        let is_silent = view
            .peers
            .get(cluster)
            .is_some_and(|it| it.current().is_none());
        let (state, message) = match report {
            None if is_silent => (
                ClusterState::Failing,
                "its gateway does not answer".to_owned(),
            ),
            None => (
                ClusterState::NotShared,
                "its gateway does not have the name".to_owned(),
            ),
            Some(health) => verdict(health, chosen.iter().any(|(it, _)| *it == cluster)),
        };
        ClusterStatus {
            name: cluster.clone(),
            state,
            message,
        }
    };
    let text = |record: dns::Record| match record {
        dns::Record::Address(ip) => Some(ip.to_string()),
        dns::Record::Cname(target) => Some(target.to_string()),
        _ => None,
    };
    Some(NameStatus {
        name: name.clone(),
        answers: records(cx, name, &chosen)
            .into_iter()
            .filter_map(text)
            .collect(),
        clusters: [own]
            .into_iter()
            .chain(view.peers.keys())
            .map(describe)
            .collect(),
    })
}

fn verdict(health: &HostHealth, is_chosen: bool) -> (ClusterState, String) {
    let fault = health.first_fault.as_deref();
    let with_fault =
        |text: &str| fault.map_or_else(|| text.to_owned(), |it| format!("{text}; {it}"));
    if !health.is_serving {
        (
            ClusterState::Failing,
            with_fault("it serves no request for the name"),
        )
    } else if is_chosen {
        (ClusterState::Serving, with_fault("it is in the answer"))
    } else if health.is_standby {
        (
            ClusterState::Standby,
            with_fault("it is drained, or has no weight"),
        )
    } else if fault.is_some() || !health.serves_plain_requests {
        (
            ClusterState::Standby,
            with_fault("it serves only some requests for the name"),
        )
    } else {
        (
            ClusterState::Standby,
            "it is healthy, and this cluster answers with itself first".to_owned(),
        )
    }
}

fn view_of<'w>(cx: &mut Context<'w>, name: &Str) -> Option<(&'w View, &'w Str)> {
    let own = &cx.config.peers.as_ref()?.cluster;
    // A peer has no say over our other zones.
    if !is_in_route_zone(&cx.config.dns, name) || cx.peering()?.peers.is_empty() {
        return None;
    }
    Some((cx.fleet(Topic::DnsName(name.clone()))?, own))
}

fn reports<'a>(view: &'a View, own: &'a Str, name: &str) -> Vec<(&'a Str, &'a HostHealth)> {
    view.clusters(own)
        .filter_map(|(cluster, health)| Some((cluster, health.hosts.get(name)?)))
        .collect()
}

/// The clusters' addresses, or if they have only names, the first: a CNAME stands alone.
fn records(cx: &Context<'_>, name: &Str, chosen: &[(&Str, &HostHealth)]) -> Vec<dns::Record> {
    let all = || chosen.iter().flat_map(|(_, health)| &health.records);
    let addresses: BTreeSet<_> = all()
        .filter(|it| matches!(it, dns::Record::Address(_)))
        .collect();
    if !addresses.is_empty() || cx.config.dns.route_zones.contains(name) {
        return addresses.into_iter().cloned().collect();
    }
    Vec::from_iter(
        all()
            .find(|it| matches!(it, dns::Record::Cname(target) if is_name(target)))
            .cloned(),
    )
}
