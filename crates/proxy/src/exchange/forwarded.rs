//! The headers that say where a request came from.

use std::net::{IpAddr, SocketAddr};

use http::{HeaderName, HeaderValue};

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
    if let Some(scheme) = head.tokens(X_FORWARDED_PROTO).next() {
        is_secure = scheme.eq_ignore_ascii_case(b"https");
    }
    for hop in head.tokens(X_FORWARDED_FOR).rev().map_while(parse_hop) {
        address = hop.to_canonical();
        if !client.worker.options().trusts(address) {
            break;
        }
    }
    (address, is_secure)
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
    const HTTP: HeaderValue = HeaderValue::from_static("http");
    const HTTPS: HeaderValue = HeaderValue::from_static("https");
    head.reserve(4);
    head.join(X_FORWARDED_FOR, b", ", Some(&client.peer_header));
    head.set_if_absent(X_FORWARDED_PROTO, || {
        if client.tls.is_some() { HTTPS } else { HTTP }
    });
    head.set_if_absent(X_FORWARDED_PORT, || port.clone());
    if let Some(authority) = authority {
        head.set_if_absent(X_FORWARDED_HOST, || authority.clone());
    }
}

/// Backends behind an Ingress are used to this header.
pub(super) fn add_real_ip(head: &mut RequestHead, client: &Client, facts: &Facts) {
    let value = if facts.sender == client.peer.ip() {
        client.peer_header.clone()
    } else {
        headers::address(facts.sender)
    };
    head.set(X_REAL_IP, value);
}
