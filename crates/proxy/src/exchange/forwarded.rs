//! The headers that say where a request came from.

use std::net::{IpAddr, SocketAddr};

use http::{HeaderName, HeaderValue};
use tombolo_model::ListenerSettings;

use super::client::Client;
use crate::message::{Facts, RequestHead, headers};

const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const X_FORWARDED_PORT: HeaderName = HeaderName::from_static("x-forwarded-port");
const X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
const X_REAL_IP: HeaderName = HeaderName::from_static("x-real-ip");

/// Behind trusted proxies, the sender is the last address in `X-Forwarded-For` that is not one of
/// them. Returns it, and whether the request left it over TLS.
pub(super) fn sender(client: &Client, head: &RequestHead) -> (IpAddr, bool) {
    let mut address = client.peer.ip();
    let mut is_secure = client.tls.is_some();
    if !client.is_trusted {
        return (address, is_secure);
    }
    is_secure = names_https(head).unwrap_or(is_secure);
    for hop in head.tokens(X_FORWARDED_FOR).rev().map_while(parse_hop) {
        address = hop.to_canonical();
        if !client.worker.options().trusts(address) {
            break;
        }
    }
    (address, is_secure)
}

/// The sender by a listener's own settings, if they name a header for it and trust the peer.
pub(super) fn named_sender(
    client: &Client,
    settings: &ListenerSettings,
    head: &RequestHead,
) -> Option<IpAddr> {
    let header = settings.client_address_header.as_deref()?;
    let mut hops = head.tokens(header).rev().map_while(parse_hop);
    let mut named = None;
    while settings.trusts(named.unwrap_or(client.peer.ip()))
        && let Some(hop) = hops.next()
    {
        named = Some(hop.to_canonical());
    }
    named
}

/// Puts back the `X-Forwarded-*` headers that cleaning has taken, if the listener believes the peer.
pub(super) fn believe(
    client: &Client,
    settings: &ListenerSettings,
    head: &mut RequestHead,
    claims: &[(HeaderName, HeaderValue)],
    is_secure: &mut bool,
) {
    if client.is_trusted || !settings.believes_forwarded || !settings.trusts(client.peer.ip()) {
        return;
    }
    for (name, value) in claims
        .iter()
        .filter(|(name, _)| name.as_str().starts_with("x-forwarded-"))
    {
        head.append(name, value);
    }
    *is_secure = names_https(head).unwrap_or(*is_secure);
}

fn names_https(head: &RequestHead) -> Option<bool> {
    Some(
        head.tokens(X_FORWARDED_PROTO)
            .next()?
            .eq_ignore_ascii_case(b"https"),
    )
}

/// Some load balancers add the port.
fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?;
    hop.parse()
        .or_else(|_| hop.parse().map(|hop: SocketAddr| hop.ip()))
        .ok()
}

/// Adds this hop to the `X-Forwarded-*` headers that cleaning has left.
pub(super) fn add_hop(
    head: &mut RequestHead,
    client: &Client,
    authority: Option<&HeaderValue>,
    port: &HeaderValue,
) {
    static HTTP: HeaderValue = HeaderValue::from_static("http");
    static HTTPS: HeaderValue = HeaderValue::from_static("https");
    let has_hops = head.contains(X_FORWARDED_FOR);
    head.append(X_FORWARDED_FOR, &client.peer_header);
    if has_hops {
        head.join(X_FORWARDED_FOR, ", ");
    }
    let scheme = if client.tls.is_some() { &HTTPS } else { &HTTP };
    head.set_if_absent(X_FORWARDED_PROTO, scheme);
    head.set_if_absent(X_FORWARDED_PORT, port);
    if let Some(authority) = authority {
        head.set_if_absent(X_FORWARDED_HOST, authority);
    }
}

/// Backends behind an Ingress are used to this header.
pub(super) fn add_real_ip(head: &mut RequestHead, client: &Client, facts: &Facts) {
    if facts.sender == client.peer.ip() {
        head.set(X_REAL_IP, &client.peer_header);
    } else {
        head.set(X_REAL_IP, headers::address(facts.sender));
    }
}
