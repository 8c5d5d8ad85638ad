//! Listeners that traffic could not tell apart.

use std::collections::BTreeMap;
use std::ops::Range;

use tombolo_api::Str;
use tombolo_model::{Protocol, Transport};

use super::Listener;
use crate::fault::Fault;

/// The listeners on each port: by family of protocols, then by hostname.
type Ports = BTreeMap<(Transport, u16), BTreeMap<Family, BTreeMap<Option<Str>, Vec<usize>>>>;

/// Protocols of one family can share a port.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Family {
    Http,
    Tls,
    Raw,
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
