//! What else a backend may take a normalised path for.
//!
//! Most decode `%2F` before they route. Windows takes `\` for `/`, and Java's servers drop `;x` from
//! a segment. So `/admin%2Fusers` misses the prefix `/admin` here, and still reaches `/admin` there.

use percent_encoding::percent_decode_str;

use crate::{PathMatch, Str};

/// Whether every backend reads this path as we do.
pub(super) fn is_plain(path: &str) -> bool {
    path.bytes()
        .all(|byte| byte.is_ascii() && !matches!(byte, b'%' | b'\\' | b';'))
}

/// Backends differ in whether they decode before or after they drop parameters.
pub(super) fn of_path(path: &str) -> [String; 2] {
    [
        tidy(&without_parameters(&decode(path))),
        tidy(&decode(&without_parameters(path))),
    ]
}

/// What a reading is compared with, in place of the `literal` that a path is.
pub(super) fn of_literal(wanted: &PathMatch, literal: &Str) -> Str {
    if is_plain(literal) || wanted.is_pattern() {
        return literal.clone();
    }
    let [reading, _] = of_path(literal);
    reading.into()
}

fn decode(path: &str) -> String {
    percent_decode_str(path)
        .decode_utf8_lossy()
        .replace('\\', "/")
}

fn without_parameters(path: &str) -> String {
    let segments: Vec<_> = path
        .split('/')
        .map(|segment| segment.split_once(';').map_or(segment, |(name, _)| name))
        .collect();
    segments.join("/")
}

/// Drops the empty and `.` segments that decoding can bring. A normalised path hides no `..`.
fn tidy(path: &str) -> String {
    let is_nothing = |segment: &str| matches!(segment, "" | ".");
    let mut tidy = String::with_capacity(path.len());
    for segment in path.split('/').filter(|segment| !is_nothing(segment)) {
        tidy.push('/');
        tidy.push_str(segment);
    }
    if path.rsplit('/').next().is_some_and(is_nothing) {
        tidy.push('/');
    }
    tidy
}
