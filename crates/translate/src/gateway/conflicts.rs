//! Listeners that traffic could not tell apart.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tombolo_api::{ObjectRef, Str};
use tombolo_model::{ListenerId, Protocol, Transport};

use super::Listener;
use crate::engine::{Context, Topic};
use crate::fault::Fault;

/// The listeners on each port: by family of protocols, then by hostname.
type Ports = BTreeMap<(Transport, u16), BTreeMap<Family, BTreeMap<Option<Str>, Vec<usize>>>>;

/// Protocols of one family can share a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Family {
    Http,
    Tls,
    Raw,
}

/// The listeners of a Gateway's ListenerSets that lose a dispute, each with why.
#[derive(PartialEq)]
pub(crate) struct Conflicts(BTreeMap<ListenerId, Fault>);

impl Conflicts {
    pub(super) fn apply(&self, listeners: &mut [Listener]) {
        for listener in listeners {
            if let Some(fault) = self.0.get(&listener.id()) {
                listener.rejection = Some(fault.clone());
                listener.is_conflicted = true;
            }
        }
    }
}

/// Records what the unit's subject claims on `gateway`.
pub(super) fn enter(cx: &mut Context<'_>, gateway: &ObjectRef, listeners: &[Listener]) {
    for listener in listeners.iter().filter(|it| !it.is_conflicted) {
        if let (Some(front), Some(protocol)) = (listener.front(), listener.protocol) {
            let family = family(protocol);
            let hostname = listener.hostname.clone();
            cx.join(Topic::OnPort(gateway.clone(), front, family));
            cx.join(Topic::OnHost(gateway.clone(), front, family, hostname));
        }
    }
}

/// Reads only the ListenerSets that are in a dispute, which is nearly always none.
pub(crate) fn translate(cx: &mut Context<'_>, gateway: &ObjectRef) {
    let mut disputes: Vec<&Topic> = cx.children(Topic::SharedHostsOf(gateway.clone())).collect();
    let ports: Vec<&Topic> = cx.children(Topic::PortsOf(gateway.clone())).collect();
    let is_one_port = |a: &&Topic, b: &&Topic| matches!((a, b), (Topic::OnPort(_, a, _), Topic::OnPort(_, b, _)) if a == b);
    disputes.extend(
        ports
            .chunk_by(is_one_port)
            .filter(|families| families.len() > 1)
            .flatten(),
    );
    if disputes.is_empty() {
        return;
    }

    let owners: BTreeSet<&ObjectRef> = disputes
        .into_iter()
        .flat_map(|dispute| cx.members(dispute.clone()))
        .collect();
    let mut sets: Vec<_> = owners
        .into_iter()
        .filter_map(|id| cx.declared_set(id))
        .collect();
    // The sort is stable, so namespace and name break ties.
    sets.sort_by_key(|set| set.created);
    let own = cx
        .plan(gateway)
        .into_iter()
        .flat_map(|plan| &plan.listeners);
    let mut listeners: Vec<_> = own
        .chain(sets.iter().flat_map(|set| &set.listeners))
        .cloned()
        .collect();
    mark(&mut listeners);
    let losers = listeners.into_iter().filter(|it| it.is_conflicted);
    cx.derive(Conflicts(
        losers
            .filter_map(|it| Some((it.id(), it.rejection?)))
            .collect(),
    ));
}

/// Rejects the losers. Indistinct listeners of one owner all lose; otherwise the earlier owner
/// wins.
pub(super) fn mark(listeners: &mut [Listener]) {
    let sizes: Vec<usize> = listeners
        .chunk_by(|a, b| a.owner == b.owner)
        .map(<[_]>::len)
        .collect();
    let mut winners = Ports::new();
    let mut start = 0;
    for size in sizes {
        let range = start..start + size;
        start += size;
        // One that has lost to an earlier owner takes none of its siblings with it.
        reject_clashes(&winners, listeners, range.clone());
        let mut own = Ports::new();
        claim_all(&mut own, listeners, range.clone());
        reject_clashes(&own, listeners, range.clone());
        claim_all(&mut winners, listeners, range);
    }
}

fn reject_clashes(ports: &Ports, listeners: &mut [Listener], range: Range<usize>) {
    for at in range {
        if !listeners[at].is_conflicted
            && let Some(fault) = clash(ports, listeners, at)
        {
            listeners[at].rejection = Some(fault);
            listeners[at].is_conflicted = true;
        }
    }
}

fn claim_all(ports: &mut Ports, listeners: &[Listener], range: Range<usize>) {
    for (at, listener) in range
        .map(|at| (at, &listeners[at]))
        .filter(|(_, listener)| !listener.is_conflicted)
    {
        if let (Some(front), Some(protocol)) = (listener.front(), listener.protocol) {
            let hostnames = ports
                .entry(front)
                .or_default()
                .entry(family(protocol))
                .or_default();
            hostnames
                .entry(listener.hostname.clone())
                .or_default()
                .push(at);
        }
    }
}

fn clash(ports: &Ports, listeners: &[Listener], at: usize) -> Option<Fault> {
    let listener = &listeners[at];
    let families = ports.get(&listener.front()?)?;
    let own = family(listener.protocol?);
    let other_family = families.iter().find(|(family, _)| **family != own);
    if let Some(rival) = other_family.and_then(|(_, hostnames)| hostnames.values().flatten().next())
    {
        let message = format!(
            "{} uses port {} for another protocol",
            listeners[*rival].id(),
            listener.port
        );
        return Some(Fault::new("ProtocolConflict", message));
    }
    let rival = families
        .get(&own)?
        .get(&listener.hostname)?
        .iter()
        .find(|rival| **rival != at)?;
    Some(Fault::new(
        "HostnameConflict",
        format!("{} has the same port and hostname", listeners[*rival].id()),
    ))
}

fn family(protocol: Protocol) -> Family {
    match protocol {
        Protocol::Http => Family::Http,
        Protocol::Https | Protocol::TlsPassthrough | Protocol::TlsTerminate => Family::Tls,
        Protocol::Tcp | Protocol::Udp => Family::Raw,
    }
}
