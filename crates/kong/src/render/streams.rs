//! TCP, TLS and UDP routes, which Kong matches by port and server name alone.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tombolo_model::{Origin, OriginKind, Protocol};

use super::Caveats;
use super::listeners::{Host, covering};
use super::plan::Plan;

pub(super) fn fields(plan: &Plan) -> Value {
    let listeners = &plan.attachment.listeners;
    let protocol = match plan.route.origin.kind {
        OriginKind::TcpRoute => "tcp",
        OriginKind::UdpRoute => "udp",
        _ if listeners
            .iter()
            .all(|it| it.protocol == Protocol::TlsTerminate) =>
        {
            "tls"
        }
        _ => "tls_passthrough",
    };
    let ports: BTreeSet<u16> = listeners.iter().map(|it| it.port.number).collect();
    let hosts: BTreeSet<Host> = sockets(plan).map(|(_, _, host)| host).collect();
    let server_names: Option<Vec<_>> = hosts.into_iter().collect();
    json!({
        "protocols": [protocol],
        "snis": server_names,
        "destinations": Vec::from_iter(ports.iter().map(|port| json!({ "port": port }))),
    })
}

/// Kong has no order among such routes. Returns those that must go because older ones have all
/// their connections. `plans` come oldest first.
pub(super) fn outranked<'a>(plans: &[&'a Plan], caveats: &mut Caveats) -> BTreeSet<&'a Origin> {
    let mut holders = BTreeMap::new();
    let mut outranked = BTreeSet::new();
    for plan in plans {
        let origin = &plan.route.origin;
        let mut holds_any = false;
        for socket in sockets(plan) {
            holds_any |= *holders.entry(socket).or_insert(origin) == origin;
        }
        if !holds_any {
            outranked.insert(origin);
        }
    }
    for plan in plans {
        let origin = &plan.route.origin;
        for (is_udp, port, host) in sockets(plan) {
            // A route with server names comes before one with none.
            let rivals = covering(&host)
                .into_iter()
                .skip(usize::from(host.is_some()));
            for rival in rivals.filter_map(|host| holders.get(&(is_udp, port, host))) {
                if *rival != origin {
                    caveats.add(
                        origin,
                        format!("on Kong, {rival} may take its connections to port {port}"),
                    );
                }
            }
        }
    }
    outranked
}

/// Whether it is UDP, the port and the server name, of all that the route takes.
fn sockets(plan: &Plan) -> impl Iterator<Item = (bool, u16, Host)> {
    plan.attachment.listeners.iter().flat_map(|listener| {
        let hosts = listener.hosts(&plan.route.hostnames).into_iter();
        hosts.map(|host| {
            (
                listener.protocol == Protocol::Udp,
                listener.port.number,
                host,
            )
        })
    })
}
