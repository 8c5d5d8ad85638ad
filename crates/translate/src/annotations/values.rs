//! The forms that annotations' values take.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;

use super::table::{ParseError, invalid};

pub(super) fn expected(what: &str) -> ParseError {
    invalid(format!("must be {what}"))
}

pub(super) fn boolean(value: &str) -> Result<bool, ParseError> {
    value
        .to_ascii_lowercase()
        .parse()
        .map_err(|_| expected("true or false"))
}

/// Bytes, as nginx writes them.
pub(super) fn size(value: &str) -> Result<u64, ParseError> {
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

pub(super) fn seconds(value: &str) -> Result<Duration, ParseError> {
    match value.strip_suffix('s').unwrap_or(value).parse::<u32>() {
        Ok(count @ 1..) => Ok(Duration::from_secs(count.into())),
        _ => Err(expected("a number of seconds")),
    }
}

pub(super) fn millis(value: &str) -> Result<Duration, ParseError> {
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
