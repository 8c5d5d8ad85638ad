//! The headers that a proxy must check or remove.

use std::collections::BTreeSet;

use http::header::{
    CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, HOST, TE, TRAILER, TRANSFER_ENCODING, UPGRADE,
};
use http::{HeaderName, HeaderValue, StatusCode, Version};

use super::head::{Head, Repeated, RequestHead, ResponseHead};
use super::reason::{ProxyError, Reason};

pub const X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// The authority that a request is for. Only HTTP/1.0 may leave it out.
pub fn authority(head: &RequestHead) -> Result<Option<HeaderValue>, Reason> {
    match (head.line.target.authority(), head.get_only(HOST)) {
        (_, Err(Repeated)) => Err(Reason::BadHost),
        (Some(authority), _) => authority
            .as_str()
            .parse()
            .map(Some)
            .map_err(|_| Reason::BadHost),
        (None, Ok(None)) if head.line.version != Version::HTTP_10 => Err(Reason::BadHost),
        (None, Ok(host)) => host
            .map(HeaderValue::from_bytes)
            .transpose()
            .map_err(|_| Reason::BadHost),
    }
}

/// An authority without its port and final dot.
pub fn host(authority: &HeaderValue) -> Option<&str> {
    const IS_IN_NAME: [bool; 256] = {
        let mut table = [false; 256];
        let mut byte = 0_u8;
        while byte.is_ascii() {
            table[byte as usize] =
                byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_');
            byte += 1;
        }
        table
    };
    let authority = str::from_utf8(authority.as_bytes()).ok()?;
    let (host, port) = if authority.starts_with('[') {
        let (host, port) = authority.split_at(authority.find(']')? + 1);
        host[1..host.len() - 1].parse::<std::net::Ipv6Addr>().ok()?;
        (host, port)
    } else {
        let in_name = |byte: &u8| IS_IN_NAME[usize::from(*byte)];
        authority.split_at(authority.bytes().take_while(in_name).count())
    };
    let digits = if port.is_empty() {
        port
    } else {
        port.strip_prefix(':')?
    };
    (digits.bytes().all(|byte| byte.is_ascii_digit()) && host.len() <= 254)
        .then(|| host.strip_suffix('.').unwrap_or(host))
}

/// Whether two readers could disagree on where the body ends.
pub fn has_ambiguous_framing(head: &RequestHead) -> bool {
    match head.get_only(TRANSFER_ENCODING) {
        Ok(None) => false,
        Ok(Some(only)) => !only.eq_ignore_ascii_case(b"chunked") || head.contains(CONTENT_LENGTH),
        Err(Repeated) => true,
    }
}

pub struct ContentLength {
    pub bytes: u64,
    pub is_repeated: bool,
}

/// The length on which all `Content-Length` values agree.
pub fn content_length<Line>(head: &Head<Line>) -> Option<ContentLength> {
    if let Ok(only) = head.get_only(CONTENT_LENGTH)
        && let Some(bytes) = parse_length(only?)
    {
        let is_repeated = false;
        return Some(ContentLength { bytes, is_repeated });
    }
    let mut lengths = head.tokens(CONTENT_LENGTH).map(parse_length);
    let bytes = lengths.next()??;
    let mut is_repeated = false;
    for other in lengths {
        if other != Some(bytes) {
            return None;
        }
        is_repeated = true;
    }
    Some(ContentLength { bytes, is_repeated })
}

/// Takes only digits, up to what a signed 64-bit number holds.
pub(super) fn parse_length(digits: &[u8]) -> Option<u64> {
    if digits.is_empty() {
        return None;
    }
    let length = digits.iter().try_fold(0_i64, |length, &digit| {
        let digit = char::from(digit).to_digit(10)?;
        length.checked_mul(10)?.checked_add(digit.into())
    })?;
    u64::try_from(length).ok()
}

/// The first few fields that `Trailer` names, without those that `is_barred`.
pub fn announced_trailers<Line>(
    head: &Head<Line>,
    is_barred: fn(&HeaderName) -> bool,
) -> Vec<HeaderName> {
    let names = head
        .tokens(TRAILER)
        .filter_map(|name| HeaderName::from_bytes(name).ok());
    names.filter(|name| !is_barred(name)).take(100).collect()
}

pub fn is_grpc(head: &RequestHead) -> bool {
    let rest = head
        .get(CONTENT_TYPE)
        .and_then(|value| value.strip_prefix(b"application/grpc"));
    matches!(rest, Some([] | [b'+' | b';', ..]))
}

/// Whether a header describes one connection or its framing, which each hop does for itself.
#[inline(always)]
pub fn is_hop_by_hop(name: impl AsRef<[u8]>) -> bool {
    matches!(
        name.as_ref(),
        b"connection"
            | b"keep-alive"
            | b"proxy-connection"
            | b"proxy-authenticate"
            | b"proxy-authorization"
            | b"te"
            | b"transfer-encoding"
            | b"upgrade"
            | b"http2-settings"
    )
}

/// Makes a request's headers fit to forward, and returns the protocol that the client asks to
/// upgrade to.
pub fn clean_request(head: &mut RequestHead, is_trusted: bool) -> Option<HeaderValue> {
    if head.line.version == Version::HTTP_2 {
        head.join(COOKIE, "; ");
    }
    let wants_trailers = head.has_token(TE, "trailers");
    // After an upgrade to h2c the client could send any request past the routes.
    let may_upgrade = head.line.version == Version::HTTP_11
        && head.has_token(CONNECTION, "upgrade")
        && !head.has_token(UPGRADE, "h2c");
    let upgrade = if may_upgrade {
        head.get_owned(UPGRADE)
    } else {
        None
    };
    remove_named_by_connection(head);
    head.remove_all(|name| {
        is_hop_by_hop(name)
            || name == b"expect"
            || is_peers(name)
            || (!is_trusted && claims_origin(name))
    });
    if wants_trailers {
        head.set(TE, HeaderValue::from_static("trailers"));
    }
    upgrade
}

/// Whether a backend would take this header for a proxy's word on the client.
#[inline]
pub fn claims_origin(name: impl AsRef<[u8]>) -> bool {
    let name = name.as_ref();
    // Many servers read an underscore as a dash.
    let starts_with = |prefix: &str| {
        name.len() >= prefix.len()
            && name
                .iter()
                .zip(prefix.bytes())
                .all(|(&a, b)| a == b || (a, b) == (b'_', b'-'))
    };
    // Going by the first byte spares nearly every header the comparisons.
    match name {
        [b'f', ..] => name == b"forwarded",
        // A CGI program would find it in HTTP_PROXY, and send its own requests there.
        [b'p', ..] => name == b"proxy",
        [b's', ..] => starts_with("ssl-client-"),
        [b'x', ..] => {
            starts_with("x-forwarded-")
                || starts_with("x-original-forwarded-")
                || starts_with("x-real-ip")
                || (name.len() == "x-scheme".len() && starts_with("x-scheme"))
        }
        _ => false,
    }
}

/// Whether a header is one gateway's word to another. Only the peer listener believes it, and no client or
/// backend gets it.
#[inline(always)]
fn is_peers(name: &[u8]) -> bool {
    name.starts_with(b"tombolo-peer-")
}

pub fn remove_peers(head: &mut RequestHead) {
    head.remove_all(is_peers);
}

pub fn claims(head: &RequestHead) -> Vec<(HeaderName, HeaderValue)> {
    head.owned_fields(|name| claims_origin(name)).collect()
}

/// Whether some server could take the one name for the other.
pub fn is_spelling_of(name: impl AsRef<[u8]>, other: &str) -> bool {
    let name = name.as_ref();
    let is_same = |(a, b): (&u8, u8)| {
        a.eq_ignore_ascii_case(&b) || !(a.is_ascii_alphanumeric() || b.is_ascii_alphanumeric())
    };
    name.len() == other.len() && name.iter().zip(other.bytes()).all(is_same)
}

pub fn new_request_id() -> HeaderValue {
    format!("{:032x}", rand::random::<u128>())
        .parse()
        .expect("hexadecimal digits are visible ASCII")
}

pub fn remove_underscored(head: &mut RequestHead) {
    head.remove_all(|name| name.contains(&b'_'));
}

pub fn clean_response(head: &mut ResponseHead) {
    if head.contains(TRANSFER_ENCODING) {
        head.remove(CONTENT_LENGTH);
    }
    remove_named_by_connection(head);
    head.remove_all(|name| is_hop_by_hop(name) || is_peers(name));
}

/// The h2 crate refuses to send a head that has any of these. With trailers, it also leaves their stream open.
const BARRED_FROM_HTTP2: [&str; 6] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

pub fn remove_barred_from_http2_trailers(trailers: &mut http::HeaderMap) {
    for name in BARRED_FROM_HTTP2 {
        trailers.remove(name);
    }
}

pub fn remove_barred_from_http2<Line>(head: &mut Head<Line>) {
    remove_named_by_connection(head);
    for name in BARRED_FROM_HTTP2 {
        head.remove(name);
    }
}

/// The protocol that a backend's response switches to, if any.
#[inline(always)]
pub fn switched_to(head: &ResponseHead, is_asked: bool) -> Result<Option<HeaderValue>, ProxyError> {
    if head.line.status != StatusCode::SWITCHING_PROTOCOLS {
        return Ok(None);
    }
    match head.get_owned(UPGRADE) {
        Some(protocol) if is_asked => Ok(Some(protocol)),
        _ => Err(Reason::BadResponse.with("the backend switched protocols unasked")),
    }
}

pub fn set_upgrade<Line>(head: &mut Head<Line>, protocol: HeaderValue) {
    head.set(CONNECTION, HeaderValue::from_static("upgrade"));
    head.set(UPGRADE, protocol);
}

pub fn address(address: impl std::fmt::Display) -> HeaderValue {
    address
        .to_string()
        .parse()
        .expect("an address prints as visible ASCII")
}

/// Removes the headers that `Connection` marks as hop-by-hop.
fn remove_named_by_connection<Line>(head: &mut Head<Line>) {
    if matches!(
        head.get_only(CONNECTION),
        Ok(None | Some(b"keep-alive" | b"Keep-Alive"))
    ) {
        return;
    }
    let named: BTreeSet<_> = head
        .tokens(CONNECTION)
        .map(<[u8]>::to_ascii_lowercase)
        .collect();
    head.remove_all(|name| name != b"host" && named.contains(name));
}
