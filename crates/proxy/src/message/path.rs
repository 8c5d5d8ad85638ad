//! Putting paths together.

use std::borrow::Cow;
use std::fmt::Write;

/// An absolute path, with exactly one slash where the two parts meet.
pub fn join(start: &str, rest: &str) -> String {
    let root = if start.starts_with('/') { "" } else { "/" };
    let start = format!("{root}{start}");
    if rest.is_empty() {
        start
    } else {
        format!(
            "{}/{}",
            start.trim_end_matches('/'),
            rest.trim_start_matches('/')
        )
    }
}

/// Encodes what a path cannot hold, and leaves alone what is encoded already.
pub fn escape(text: &str) -> Cow<'_, str> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"/%-._~!$&'()*+,;=:@".contains(&byte);
    if text.bytes().all(allowed) {
        return text.into();
    }
    let mut escaped = String::new();
    for byte in text.bytes() {
        let _ = if allowed(byte) {
            escaped.write_char(byte.into())
        } else {
            write!(escaped, "%{byte:02X}")
        };
    }
    escaped.into()
}
