//! The forms that annotations' values take.

use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use ipnet::IpNet;

use super::table::{ParseError, invalid};

pub(crate) fn expected(what: &str) -> ParseError {
    invalid(format!("must be {what}"))
}

pub(crate) fn boolean(value: &str) -> Result<bool, ParseError> {
    value
        .to_ascii_lowercase()
        .parse()
        .map_err(|_| expected("true or false"))
}

/// As Go reads one, in any case.
pub(crate) fn go_boolean(value: &str) -> Result<bool, ParseError> {
    match value {
        "1" | "t" | "T" => Ok(true),
        "0" | "f" | "F" => Ok(false),
        _ => boolean(value),
    }
}

/// Whether it is the first of two words.
pub(crate) fn either(value: &str, first: &str, second: &str) -> Result<bool, ParseError> {
    match [first, second]
        .iter()
        .position(|it| it.eq_ignore_ascii_case(value))
    {
        Some(at) => Ok(at == 0),
        None => Err(expected(&format!("{first} or {second}"))),
    }
}

pub(crate) fn integer<T: FromStr>(value: &str) -> Result<T, ParseError> {
    value
        .parse()
        .map_err(|_| expected("a whole number with no unit, and not too large"))
}

/// A time as nginx writes one, such as `90`, `1h30m` or `1M`.
pub(crate) fn nginx_time(mut text: &str) -> Option<Duration> {
    const DAY: u64 = 86_400_000;
    const UNITS: [(&str, u64); 9] = [
        ("ms", 1),
        ("s", 1000),
        ("m", 60_000),
        ("h", 3_600_000),
        ("d", DAY),
        ("w", 7 * DAY),
        ("M", 30 * DAY),
        ("y", 365 * DAY),
        ("", 1000),
    ];
    let mut millis = 0_u64;
    loop {
        let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let count: u32 = digits.parse().ok()?;
        let (rest, unit) = UNITS
            .into_iter()
            .find_map(|(name, unit)| Some((rest.strip_prefix(name)?, unit)))?;
        millis = millis
            .checked_add(u64::from(count).checked_mul(unit)?)
            .filter(|it| *it <= 36_500 * DAY)?;
        text = rest;
        if text.is_empty() {
            return Some(Duration::from_millis(millis));
        }
    }
}

/// Bytes, as nginx writes them.
pub(crate) fn size(value: &str) -> Result<u64, ParseError> {
    let lower = value.to_ascii_lowercase();
    let (digits, shift) = [('k', 10), ('m', 20), ('g', 30)]
        .into_iter()
        .find_map(|(unit, shift)| Some((lower.strip_suffix(unit)?, shift)))
        .unwrap_or((&lower, 0));
    digits
        .parse::<u64>()
        .ok()
        .and_then(|count| count.checked_mul(1 << shift))
        .ok_or_else(|| expected("a size such as 8m"))
}

pub(crate) fn seconds(value: &str) -> Result<Duration, ParseError> {
    match value.strip_suffix('s').unwrap_or(value).parse::<u32>() {
        Ok(count @ 1..) => Ok(Duration::from_secs(count.into())),
        _ => Err(expected("a number of seconds")),
    }
}

pub(crate) fn millis(value: &str) -> Result<Duration, ParseError> {
    match value.parse::<u32>() {
        Ok(count @ 1..) => Ok(Duration::from_millis(count.into())),
        _ => Err(expected("a number of milliseconds")),
    }
}

pub(crate) fn items(value: &str) -> impl Iterator<Item = &str> {
    value
        .split([',', '\n'])
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

/// A list of ranges or single addresses.
pub(crate) fn ranges(value: &str) -> Result<Vec<IpNet>, String> {
    let range = |item: &str| {
        item.parse()
            .or_else(|_| item.parse::<IpAddr>().map(IpNet::from))
            .map_err(|_| format!("holds {item:?}, which is no address or CIDR range"))
    };
    items(value).map(range).collect()
}
