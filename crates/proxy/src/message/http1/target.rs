//! Clients send bytes in a target that a URI may not hold, and other servers take them. We escape them.

use percent_encoding::percent_encode_byte;

/// Percent-encodes those bytes of a request line's target that a [`http::Uri`] refuses.
#[cold]
pub(super) fn escape_target(line: &[u8]) -> Vec<u8> {
    let is_utf8 = str::from_utf8(line).is_ok();
    let mut escaped = Vec::with_capacity(line.len());
    let mut is_in_target = false;
    let mut is_in_query = false;
    for &byte in line {
        is_in_target |= byte == b' ';
        is_in_query |= byte == b'?';
        let is_refused = match byte {
            b'<' | b'>' => true,
            b'"' => is_in_query,
            b'`' => !is_in_query,
            0x80.. => !is_utf8,
            _ => false,
        };
        if is_in_target && is_refused {
            escaped.extend_from_slice(percent_encode_byte(byte).as_bytes());
        } else {
            escaped.push(byte);
        }
    }
    escaped
}
