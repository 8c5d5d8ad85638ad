//! This cluster among its peers, and the status of each Peer.

use std::net::Ipv6Addr;
use std::sync::Arc;

use tombolo_api::peers::Peer;
use tombolo_api::status::condition::{ACCEPTED, DRAINED, REACHABLE};
use tombolo_api::status::{Body, Condition};
use tombolo_api::{Kind, ObjectRef, Record, syntax};
use tombolo_model::peers::{self as model, Link, PeerAddress, Peering, View};
use tombolo_model::{Authorities, Certificate};

use crate::certificates;
use crate::config::{Exposure, PeersConfig};
use crate::engine::{Context, Topic};
use crate::fault::{Fault, unless};

pub(crate) mod names;
pub(crate) mod service;
pub(crate) mod service_status;

const NO_CERTIFICATE: &str = "InvalidPeerCertificate";

pub(crate) fn translate(cx: &mut Context<'_>) {
    let Some(config) = &cx.config.peers else {
        return;
    };
    let (own, others): (Vec<_>, Vec<_>) = cx
        .all::<Peer>(Topic::All(Kind::Peer))
        .partition(|it| it.meta.id.name == config.cluster);
    let peering = Arc::new(Peering {
        cluster: config.cluster.clone(),
        is_drained: own.iter().any(|it| it.is_drained()),
        certificate: certificate(cx, config).ok(),
        peers: others
            .into_iter()
            .filter_map(|it| resolve(it).ok())
            .collect(),
    });
    cx.derive(peering.clone());
    cx.put_peering(peering);
}

pub(crate) fn status(cx: &mut Context<'_>, id: &ObjectRef) {
    let Some(peer) = cx.get::<Peer>(id) else {
        return;
    };
    let Some(config) = &cx.config.peers else {
        return report_unused(cx, id);
    };
    let view = cx.fleet(Topic::Links);
    let is_own = id.name == config.cluster;
    let fault = if is_own { None } else { resolve(peer).err() };
    let accepted = if is_own {
        "It is this cluster"
    } else {
        "It may call this cluster"
    };
    let mut conditions = vec![unless(fault.as_ref(), ACCEPTED, accepted)];
    if fault.is_none() {
        conditions.extend(match certificate(cx, config) {
            _ if cx.config.exposure == Exposure::Published => reported_reach(peer),
            Err(fault) => Some(fault.denies(REACHABLE)),
            Ok(_) if is_own => view.map(|view| own_reach(peer, view)),
            Ok(_) => view.and_then(|view| reach(peer, view)),
        });
    }
    if is_own && let Some(view) = view {
        conditions.push(drained(peer, view));
    }
    cx.set_status(&peer.meta, Body::Conditions(conditions));
}

/// It gets no status, since another installation in this cluster may be writing one.
fn report_unused(cx: &mut Context<'_>, id: &ObjectRef) {
    let message = "it has no effect here, as this cluster has no name among peers; pass --cluster-name, or set the chart's clusterName and peers.enabled";
    cx.warn(id, "NoClusterName", "", message);
}

fn certificate(cx: &mut Context<'_>, config: &PeersConfig) -> Result<Arc<Certificate>, Fault> {
    let PeersConfig { cluster, secret } = config;
    let found = certificates::load(cx, secret, NO_CERTIFICATE).map_err(|fault| {
        fault.map_message(|cause| format!("this cluster has no certificate for peers: {cause}"))
    })?;
    if !found.names.contains(cluster) {
        let message = format!(
            "the certificate in {secret} must have the DNS name {cluster}, which is this cluster's"
        );
        return Err(Fault::new(NO_CERTIFICATE, message));
    }
    Ok(found)
}

fn resolve(peer: &Record<Peer>) -> Result<model::Peer, Fault> {
    let id = &peer.meta.id;
    let invalid = |message: String| Fault::new("Invalid", message);
    if !syntax::is_label(&id.name) {
        return Err(
            invalid("must be that cluster's --cluster-name, which has no dots".into())
                .at("metadata.name"),
        );
    }
    let address = |(at, text): (usize, &String)| {
        parse_address(text).ok_or_else(|| {
            invalid(format!(
                "{text:?} must be HOST:PORT, such as 198.51.100.7:15443"
            ))
            .at(format_args!("spec.addresses[{at}]"))
        })
    };
    let addresses = peer.addresses.iter().flatten().enumerate().map(address);
    let certificates = certificates::roots(id, peer.ca_bundle.as_deref().map(str::as_bytes)).map_err(|_| {
        let message = "must hold a certificate in PEM form, not in base64; `tombolo fleet peer` in that cluster prints it";
        invalid(message.into()).at("spec.caBundle")
    })?;
    Ok(model::Peer {
        name: id.name.clone(),
        addresses: addresses.collect::<Result<_, _>>()?,
        authorities: Authorities {
            sources: vec![id.to_string().into()],
            certificates,
        },
        is_drained: peer.is_drained(),
    })
}

/// Parses `HOST:PORT`, where an IPv6 address is in brackets.
pub fn parse_address(text: &str) -> Option<PeerAddress> {
    let (host, port) = text.rsplit_once(':')?;
    let host = match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        Some(inner) => inner.parse::<Ipv6Addr>().ok()?.to_string(),
        None => Some(host.to_ascii_lowercase())
            .filter(|it| syntax::is_subdomain(it.trim_end_matches('.')))?,
    };
    Some(PeerAddress {
        host: host.into(),
        port: port.parse().ok().filter(|it| *it != 0)?,
    })
}

fn has_address(peer: &Peer) -> bool {
    peer.addresses.iter().flatten().next().is_some()
}

fn reach(peer: &Record<Peer>, view: &View) -> Option<Condition> {
    let unreachable =
        |reason, message: &str| Condition::new(REACHABLE, false, reason, message.to_owned());
    if !has_address(peer) {
        return Some(unreachable(
            "NoAddress",
            "It has no address, so it is never called",
        ));
    }
    Some(match &view.peers.get(&peer.meta.id.name)?.link {
        Link::Up => Condition::ok(REACHABLE, "Its gateway answers"),
        Link::Down(cause) => unreachable("Unreachable", cause),
        Link::Unknown => unreachable("Pending", "It has not answered yet"),
    })
}

fn own_reach(peer: &Peer, view: &View) -> Condition {
    match &view.listener_error {
        Some(cause) => Condition::new(REACHABLE, false, "NotListening", cause.to_string()),
        None if peer.is_published && !has_address(peer) => {
            let message = "It has no address yet; wait for the load balancer of --peer-service, or pass --peer-address";
            Condition::new(REACHABLE, false, "NoAddress", message)
        }
        None => Condition::ok(REACHABLE, "The peer listener is open"),
    }
}

/// For a command, which has no proxy to ask.
fn reported_reach(peer: &Peer) -> Option<Condition> {
    let (is_reachable, message) = peer.reported.as_ref()?;
    let reason = if *is_reachable {
        REACHABLE
    } else {
        "Unreachable"
    };
    Some(Condition::new(
        REACHABLE,
        *is_reachable,
        reason,
        message.to_string(),
    ))
}

fn drained(peer: &Peer, view: &View) -> Condition {
    let pending = |reason, message: &'static str| Condition::new(DRAINED, false, reason, message);
    if !peer.is_drained() {
        pending("InService", "It is not asked to drain")
    } else if !view.own.is_drained {
        pending("Draining", "Some proxy has not heard of the drain yet")
    } else if !view.is_idle {
        pending(
            "Draining",
            "Requests are still open or arriving, and go to peers where those take them",
        )
    } else {
        Condition::ok(DRAINED, "No request is open or arriving")
    }
}
