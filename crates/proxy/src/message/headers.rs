//! The headers that a proxy must check, remove or add.

use std::net::IpAddr;

use http::header::{
    CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, Entry, HOST, TE, TRANSFER_ENCODING, UPGRADE,
};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Version};
use smallvec::SmallVec;

use super::connection::Client;
use crate::reason::Reason;

pub const X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const X_FORWARDED_PORT: HeaderName = HeaderName::from_static("x-forwarded-port");
const X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
const X_REAL_IP: HeaderName = HeaderName::from_static("x-real-ip");

/// The authority that a request is for. Only HTTP/1.0 may leave it out.
pub fn authority(head: &Parts) -> Result<Option<HeaderValue>, Reason> {
    let mut hosts = head.headers.get_all(HOST).iter();
    match (head.uri.authority(), hosts.next(), hosts.next()) {
        (Some(authority), _, None) => authority
            .as_str()
            .parse()
            .map(Some)
            .map_err(|_| Reason::BadHost),
        (None, Some(host), None) => Ok(Some(host.clone())),
        (None, None, _) if head.version == Version::HTTP_10 => Ok(None),
        _ => Err(Reason::BadHost),
    }
}

/// An authority without its port and final dot.
pub fn host(authority: &HeaderValue) -> Option<&str> {
    let authority = authority.to_str().ok()?;
    let (host, port) = if authority.starts_with('[') {
        let (host, port) = authority.split_at(authority.find(']')? + 1);
        host[1..host.len() - 1].parse::<std::net::Ipv6Addr>().ok()?;
        (host, port)
    } else {
        let in_name = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_');
        authority.split_at(authority.bytes().take_while(|&byte| in_name(byte)).count())
    };
    let digits = if port.is_empty() {
        port
    } else {
        port.strip_prefix(':')?
    };
    (digits.bytes().all(|byte| byte.is_ascii_digit()) && host.len() <= 254)
        .then(|| host.strip_suffix('.').unwrap_or(host))
}

/// Whether two readers could disagree on where the body ends. hyper drops a `Content-Length` that
/// comes with `Transfer-Encoding`, so that one is looked for in the `raw` head.
pub fn has_ambiguous_framing(headers: &HeaderMap, raw: &[u8]) -> bool {
    let mut encodings = headers.get_all(TRANSFER_ENCODING).iter();
    let Some(encoding) = encodings.next() else {
        return false;
    };
    let is_length = |line: &[u8]| {
        line.get(..15)
            .is_some_and(|name| name.eq_ignore_ascii_case(b"content-length:"))
    };
    let lines = raw.trim_ascii_start().split(|&byte| byte == b'\n');
    encodings.next().is_some()
        || !encoding.as_bytes().eq_ignore_ascii_case(b"chunked")
        || lines
            .take_while(|line| !line.trim_ascii().is_empty())
            .any(is_length)
}

pub fn is_grpc(headers: &HeaderMap) -> bool {
    let rest = headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.as_bytes().strip_prefix(b"application/grpc"));
    matches!(rest, Some([] | [b'+' | b';', ..]))
}

/// Whether a header describes one connection or its framing, which each hop does for itself.
pub fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-connection"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "te"
            | "transfer-encoding"
            | "upgrade"
            | "http2-settings"
    )
}

/// Makes a request's headers fit to forward, and returns the protocol that the client asks to
/// upgrade to.
pub fn clean_request(head: &mut Parts, trusted: bool) -> Option<HeaderValue> {
    let headers = &mut head.headers;
    if head.version == Version::HTTP_2 {
        join(headers, COOKIE, b"; ", None);
    }
    // Many servers read an underscore as a dash.
    let claims_origin = |name: &str| {
        let dashed = |prefix: &str| {
            name.len() >= prefix.len()
                && name
                    .bytes()
                    .zip(prefix.bytes())
                    .all(|(a, b)| a == b || (a, b) == (b'_', b'-'))
        };
        name == "forwarded" || dashed("x-forwarded-") || dashed("x-real-ip")
    };
    let unwanted = unwanted(headers, |name| {
        name == "expect" || (!trusted && claims_origin(name))
    });
    if unwanted.is_empty() {
        return None;
    }
    let wants_trailers = has_token(headers, TE, "trailers");
    // After an upgrade to h2c the client could send any request past the routes.
    let may_upgrade = head.version == Version::HTTP_11
        && has_token(headers, CONNECTION, "upgrade")
        && !has_token(headers, UPGRADE, "h2c");
    let upgrade = headers.get(UPGRADE).filter(|_| may_upgrade).cloned();
    for name in unwanted {
        headers.remove(name);
    }
    if wants_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    upgrade
}

pub fn clean_response(headers: &mut HeaderMap) {
    for name in unwanted(headers, |_| false) {
        if headers.remove(&name).is_some() && name == TRANSFER_ENCODING {
            headers.remove(CONTENT_LENGTH);
        }
    }
}

pub fn set_upgrade(headers: &mut HeaderMap, protocol: HeaderValue) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, protocol);
}

/// Who sent a request, as far as we can believe it.
pub struct Sender {
    pub address: IpAddr,
    /// Whether the request left its sender over TLS.
    pub secure: bool,
}

impl Sender {
    /// Behind trusted proxies, the sender is the last address in `X-Forwarded-For` that is not one
    /// of them.
    pub fn of(client: &Client, headers: &HeaderMap) -> Self {
        let mut sender = Self {
            address: client.peer.ip(),
            secure: client.tls.is_some(),
        };
        if !client.trusted {
            return sender;
        }
        if let Some(scheme) = tokens(headers, X_FORWARDED_PROTO).next() {
            sender.secure = scheme.eq_ignore_ascii_case(b"https");
        }
        let parse = |hop: &str| {
            hop.parse()
                .or_else(|_| hop.parse().map(|hop: std::net::SocketAddr| hop.ip()))
                .ok()
        };
        for hop in tokens(headers, X_FORWARDED_FOR)
            .rev()
            .map_while(|hop| parse(str::from_utf8(hop).ok()?))
        {
            sender.address = hop.to_canonical();
            if !client.worker.shared.options.trusts(sender.address) {
                break;
            }
        }
        sender
    }
}

/// Adds this hop to the `X-Forwarded-*` headers that [`clean_request`] has left.
pub fn add_forwarded(
    headers: &mut HeaderMap,
    client: &Client,
    authority: Option<&HeaderValue>,
    port: &HeaderValue,
) {
    const HTTP: HeaderValue = HeaderValue::from_static("http");
    const HTTPS: HeaderValue = HeaderValue::from_static("https");
    headers.reserve(4);
    join(headers, X_FORWARDED_FOR, b", ", Some(&client.peer_header));
    headers
        .entry(X_FORWARDED_PROTO)
        .or_insert(if client.tls.is_some() { HTTPS } else { HTTP });
    headers
        .entry(X_FORWARDED_PORT)
        .or_insert_with(|| port.clone());
    if let Some(authority) = authority {
        headers
            .entry(X_FORWARDED_HOST)
            .or_insert_with(|| authority.clone());
    }
}

/// Backends behind an Ingress are used to this header.
pub fn add_real_ip(headers: &mut HeaderMap, client: &Client, sender: IpAddr) {
    headers.insert(
        X_REAL_IP,
        if sender == client.peer.ip() {
            client.peer_header.clone()
        } else {
            address(sender)
        },
    );
}

pub fn address(address: impl std::fmt::Display) -> HeaderValue {
    address
        .to_string()
        .parse()
        .expect("an address prints as visible ASCII")
}

pub fn new_request_id() -> HeaderValue {
    format!("{:032x}", rand::random::<u128>())
        .parse()
        .expect("hexadecimal digits are visible ASCII")
}

/// The hop-by-hop headers that are present, those that `Connection` names, and those that `also`
/// picks.
fn unwanted(headers: &HeaderMap, also: impl Fn(&str) -> bool) -> SmallVec<[HeaderName; 4]> {
    let mut names: SmallVec<_> = headers
        .keys()
        .filter(|name| is_hop_by_hop(name) || also(name.as_str()))
        .cloned()
        .collect();
    if names.contains(&CONNECTION) {
        let named =
            tokens(headers, CONNECTION).filter(|token| !token.eq_ignore_ascii_case(b"keep-alive"));
        names.extend(
            named
                .filter_map(|token| HeaderName::from_bytes(token).ok())
                .filter(|name| name != HOST),
        );
    }
    names
}

/// Makes one field of all those called `name`, followed by `last`.
fn join(headers: &mut HeaderMap, name: HeaderName, separator: &[u8], last: Option<&HeaderValue>) {
    match (headers.entry(name), last) {
        (Entry::Vacant(entry), Some(last)) => drop(entry.insert(last.clone())),
        (Entry::Occupied(mut entry), _) if entry.iter().chain(last).nth(1).is_some() => {
            let values: Vec<_> = entry
                .iter()
                .chain(last)
                .map(HeaderValue::as_bytes)
                .collect();
            entry.insert(
                values
                    .join(separator)
                    .try_into()
                    .expect("valid values stay valid when joined"),
            );
        }
        _ => {}
    }
}

/// The items of a list that may be spread over several fields.
pub fn tokens(headers: &HeaderMap, name: HeaderName) -> impl DoubleEndedIterator<Item = &[u8]> {
    headers
        .get_all(name)
        .into_iter()
        .flat_map(|value| value.as_bytes().split(|&byte| byte == b','))
        .map(<[u8]>::trim_ascii)
}

pub fn has_token(headers: &HeaderMap, name: HeaderName, wanted: &str) -> bool {
    tokens(headers, name).any(|token| token.eq_ignore_ascii_case(wanted.as_bytes()))
}
