//! The small grammars of names and values in Kubernetes objects.

use std::time::Duration;

/// An RFC 1123 label in lower case.
pub fn is_label(text: &str) -> bool {
    text.len() <= 63 && is_unbounded_label(text)
}

fn is_unbounded_label(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('-')
        && !text.ends_with('-')
        && text
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// An RFC 1123 subdomain in lower case, as most object names are.
pub fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_unbounded_label)
}

/// A subdomain that may start with `*.`.
pub fn is_hostname(text: &str) -> bool {
    text.len() <= 253 && is_subdomain(text.strip_prefix("*.").unwrap_or(text))
}

/// An HTTP token, such as a header name or a method.
pub fn is_token(text: &str) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
}

/// Text that can stand in an HTTP header.
pub fn is_header_value(text: &str) -> bool {
    text.bytes()
        .all(|byte| byte == b'\t' || !byte.is_ascii_control())
}

/// Text made of what RFC 3986 allows in a path.
pub fn is_path_text(text: &str) -> bool {
    let bytes = text.as_bytes();
    bytes.iter().enumerate().all(|(at, byte)| match byte {
        b'%' => bytes
            .get(at + 1..at + 3)
            .is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit)),
        _ => byte.is_ascii_alphanumeric() || b"-/._~!$&'()*+,;=:@".contains(byte),
    })
}

/// A Gateway API duration: up to four parts such as `1h`, `30m`, `5s` or `250ms`.
pub fn parse_duration(mut text: &str) -> Option<Duration> {
    let mut total = 0;
    for _ in 0..4 {
        let digits = text.bytes().take_while(u8::is_ascii_digit).count();
        let amount: u64 = text.get(..digits).filter(|_| digits <= 5)?.parse().ok()?;
        let (rest, millis) = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000)]
            .into_iter()
            .find_map(|(unit, millis)| Some((text[digits..].strip_prefix(unit)?, millis)))?;
        total += amount * millis;
        text = rest;
        if text.is_empty() {
            return Some(Duration::from_millis(total));
        }
    }
    None
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let lower = word.to_lowercase();
    let most = word.len().div_ceil(4).min(3);
    candidates
        .into_iter()
        .filter(|candidate| *candidate != word && candidate.len().abs_diff(word.len()) <= most)
        .map(|candidate| {
            (
                strsim::osa_distance(&lower, &candidate.to_lowercase()),
                candidate,
            )
        })
        .filter(|(distance, _)| *distance <= most)
        .min()
        .map(|(_, candidate)| candidate)
}

/// A digest that is the same in every release and on every machine (64-bit FNV-1a). It resists no
/// attacker.
pub fn digest(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
    })
}

/// Turns text into a label of at most `limit` bytes. Text that has to change gets a digest, which
/// keeps it distinct.
pub fn to_label(text: &str, limit: usize) -> String {
    if text.len() <= limit && is_label(text) {
        return text.to_owned();
    }
    let plain = text.chars().map(|c| {
        if c.is_ascii_alphanumeric() {
            c.to_ascii_lowercase()
        } else {
            '-'
        }
    });
    let stem: String = plain.take(limit - 9).collect();
    format!(
        "{}-{:08x}",
        stem.trim_matches('-'),
        digest(text.as_bytes()) as u32
    )
    .trim_start_matches('-')
    .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_follow_the_gateway_api_grammar() {
        assert_eq!(
            parse_duration("1h30m5s250ms"),
            Some(Duration::from_millis(5_405_250))
        );
        assert_eq!(parse_duration("0s"), Some(Duration::ZERO));
        for bad in ["", "5", "1.5s", "-1s", "100000s", "1d", "1s1s1s1s1s"] {
            assert_eq!(parse_duration(bad), None, "{bad}");
        }
    }

    #[test]
    fn derived_labels_are_stable_valid_and_distinct() {
        assert_eq!(digest(b"a"), 0xaf63_dc4c_8601_ec8c);
        assert_eq!(to_label("web", 63), "web");
        assert_ne!(to_label("a.b", 63), to_label("a/b", 63));
        assert!(is_label(&to_label(&"long.".repeat(40), 63)));
    }

    #[test]
    fn only_a_near_miss_is_suggested() {
        assert_eq!(
            nearest("hostname", ["rules", "hostnames"]),
            Some("hostnames")
        );
        assert_eq!(nearest("colour", ["rules", "hostnames"]), None);
    }
}
