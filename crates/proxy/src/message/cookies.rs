//! Cookies that the proxy reads and sets itself.

use http::HeaderValue;
use http::header::COOKIE;

use super::head::RequestHead;

pub fn get<'h>(head: &'h RequestHead, name: &str) -> Option<&'h [u8]> {
    pairs(head).find_map(|pair| pair.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
}

pub fn get_in_any_case<'h>(head: &'h RequestHead, name: &str) -> Option<&'h [u8]> {
    find_in_any_case(pairs(head), name)
}

/// The value of the first `name=value`.
pub fn find_in_any_case<'h>(
    mut pairs: impl Iterator<Item = &'h [u8]>,
    name: &str,
) -> Option<&'h [u8]> {
    pairs.find_map(|pair| {
        let (own, rest) = pair.split_at_checked(name.len())?;
        rest.strip_prefix(b"=")
            .filter(|_| own.eq_ignore_ascii_case(name.as_bytes()))
    })
}

/// Keeps the cookies whose names start so from the backend.
pub fn remove(head: &mut RequestHead, start: &str) {
    let kept: Vec<&[u8]> = pairs(head)
        .filter(|pair| !pair.starts_with(start.as_bytes()))
        .collect();
    match HeaderValue::try_from(kept.join(&b"; "[..])) {
        Ok(rest) if !rest.is_empty() => head.set(COOKIE, rest),
        _ => _ = head.remove(COOKIE),
    }
}

/// A `Set-Cookie` value. A `max_age` of zero removes the cookie.
pub fn to_set(
    name: &str,
    value: &str,
    path: &str,
    max_age: Option<u64>,
    is_secure: bool,
) -> Option<HeaderValue> {
    let max_age = max_age
        .map(|seconds| format!("; Max-Age={seconds}"))
        .unwrap_or_default();
    let secure = if is_secure { "; Secure" } else { "" };
    // With Strict, a link from another site would arrive with no session.
    format!("{name}={value}; Path={path}{max_age}; HttpOnly; SameSite=Lax{secure}")
        .try_into()
        .ok()
}

fn pairs(head: &RequestHead) -> impl Iterator<Item = &[u8]> {
    head.get_all(COOKIE)
        .flat_map(|field| field.split(|&byte| byte == b';'))
        .map(<[u8]>::trim_ascii)
}
