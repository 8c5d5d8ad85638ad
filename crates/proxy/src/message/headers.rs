//! The headers that a proxy must check or remove.

use http::header::{
    CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, HOST, TE, TRANSFER_ENCODING, UPGRADE,
};
use http::{HeaderName, HeaderValue, StatusCode, Version};
use smallvec::SmallVec;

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
        (None, Ok(host)) => Ok(host),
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
pub fn has_ambiguous_framing(head: &RequestHead, raw: &[u8]) -> bool {
    let mut encodings = head.get_all(TRANSFER_ENCODING);
    let Some(encoding) = encodings.next() else {
        return false;
    };
    let is_length = |line: &[u8]| {
        line.get(..15)
            .is_some_and(|name| name.eq_ignore_ascii_case(b"content-length:"))
    };
    let lines = raw.trim_ascii_start().split(|&byte| byte == b'\n');
    encodings.next().is_some()
        || !encoding.eq_ignore_ascii_case(b"chunked")
        || lines
            .take_while(|line| !line.trim_ascii().is_empty())
            .any(is_length)
}

pub struct ContentLength {
    pub bytes: u64,
    pub is_repeated: bool,
}

/// The length on which all `Content-Length` values agree.
pub fn content_length<Line>(head: &Head<Line>) -> Option<ContentLength> {
    let parse = |digits: &[u8]| {
        if digits.is_empty() {
            return None;
        }
        let length = digits.iter().try_fold(0_i64, |length, &digit| {
            let digit = char::from(digit).to_digit(10)?;
            length.checked_mul(10)?.checked_add(digit.into())
        })?;
        u64::try_from(length).ok()
    };
    let mut lengths = head.tokens(CONTENT_LENGTH).map(parse);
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

pub fn is_grpc(head: &RequestHead) -> bool {
    if !head.has(&CONTENT_TYPE) {
        return false;
    }
    let rest = head
        .get(CONTENT_TYPE)
        .and_then(|value| value.strip_prefix(b"application/grpc"));
    matches!(rest, Some([] | [b'+' | b';', ..]))
}

/// Whether a header describes one connection or its framing, which each hop does for itself.
#[inline(always)]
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
pub fn clean_request(head: &mut RequestHead, is_trusted: bool) -> Option<HeaderValue> {
    if head.line.version == Version::HTTP_2 {
        head.join(COOKIE, b"; ", None);
    }
    let unwanted = unwanted(head, |name| {
        name == "expect" || is_peers(name) || (!is_trusted && claims_origin(name))
    });
    if unwanted.is_empty() {
        return None;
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
    for name in unwanted {
        head.remove(name);
    }
    if wants_trailers {
        head.set(TE, HeaderValue::from_static("trailers"));
    }
    upgrade
}

/// Whether a backend would take this header for a proxy's word on the client.
#[inline]
pub fn claims_origin(name: &str) -> bool {
    // Many servers read an underscore as a dash.
    let starts_with = |prefix: &str| {
        name.len() >= prefix.len()
            && name
                .bytes()
                .zip(prefix.bytes())
                .all(|(a, b)| a == b || (a, b) == (b'_', b'-'))
    };
    // Going by the first byte spares nearly every header the comparisons.
    match name.as_bytes() {
        [b'f', ..] => name == "forwarded",
        // A CGI program would find it in HTTP_PROXY, and send its own requests there.
        [b'p', ..] => name == "proxy",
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
fn is_peers(name: &str) -> bool {
    name.starts_with("tombolo-peer-")
}

pub fn remove_peers(head: &mut RequestHead) {
    let names = head.names().filter(|name| is_peers(name.as_str()));
    for name in names.cloned().collect::<Vec<_>>() {
        head.remove(name);
    }
}

pub fn claims(head: &RequestHead) -> Vec<(HeaderName, HeaderValue)> {
    let claims = head
        .fields()
        .filter(|(name, _)| claims_origin(name.as_str()));
    claims
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// Whether some server could take the one name for the other.
pub fn is_spelling_of(name: &str, other: &str) -> bool {
    let is_same = |(a, b): (u8, u8)| {
        a.eq_ignore_ascii_case(&b) || !(a.is_ascii_alphanumeric() || b.is_ascii_alphanumeric())
    };
    name.len() == other.len() && name.bytes().zip(other.bytes()).all(is_same)
}

pub fn new_request_id() -> HeaderValue {
    format!("{:032x}", rand::random::<u128>())
        .parse()
        .expect("hexadecimal digits are visible ASCII")
}

pub fn remove_underscored(head: &mut RequestHead) {
    let names = head.names().filter(|name| name.as_str().contains('_'));
    for name in names.cloned().collect::<Vec<_>>() {
        head.remove(name);
    }
}

pub fn clean_response(head: &mut ResponseHead) {
    for name in unwanted(head, is_peers) {
        if head.remove(&name) && name == TRANSFER_ENCODING {
            head.remove(CONTENT_LENGTH);
        }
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

/// The hop-by-hop headers that are present, those that `Connection` names, and those that `also`
/// picks.
fn unwanted<Line>(head: &Head<Line>, also: impl Fn(&str) -> bool) -> SmallVec<[HeaderName; 4]> {
    let mut names = SmallVec::new();
    for name in head.names() {
        if is_hop_by_hop(name) || also(name.as_str()) {
            names.push(name.clone());
        }
    }
    if names.contains(&CONNECTION) {
        let named = head
            .tokens(CONNECTION)
            .filter(|token| !token.eq_ignore_ascii_case(b"keep-alive"))
            .filter_map(|token| HeaderName::from_bytes(token).ok());
        names.extend(named.filter(|name| name != HOST));
    }
    names
}
