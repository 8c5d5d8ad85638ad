//! The one spelling of a path that is both matched and forwarded.

use std::borrow::Cow;

use regex_automata::meta::Regex;

use super::literal_start;
use crate::{Groups, PathMatch, Str};

/// The path condition of one [`Candidate`](super::Candidate).
#[derive(Clone, Copy)]
pub struct PathMatcher<'a> {
    pub(super) wanted: &'a PathMatch,
    pub(super) literal: &'a str,
    pub(super) pattern: Option<&'a Regex>,
}

impl PathMatcher<'_> {
    /// What follows the matched part of `path`, or nothing if the path does not match.
    pub fn remainder<'p>(&self, path: &'p str) -> Option<&'p str> {
        let rest = || path.strip_prefix(self.literal);
        match self.wanted {
            PathMatch::Exact(_) => rest().filter(|rest| rest.is_empty()),
            PathMatch::Prefix(_) => rest().filter(|rest| rest.is_empty() || rest.starts_with('/')),
            PathMatch::StartsWith(_) => rest(),
            PathMatch::Regex(_) | PathMatch::RegexPrefix(_) => {
                Some(&path[self.pattern?.find(path)?.end()..])
            }
        }
    }

    /// The groups of the regular expression, if it is one.
    pub fn captures<'p>(&self, path: &'p str) -> Option<Groups<'p>> {
        Groups::find(self.pattern?, path)
    }
}

/// Decodes escapes of unreserved characters, merges slashes and resolves dot segments.
///
/// Returns nothing for a path that backends could read in more than one way: one that does not
/// start with a slash, has a broken escape, or hides `..` beside an encoded slash, a backslash or a
/// semicolon.
pub fn normalize(path: &str) -> Option<Cow<'_, str>> {
    if !path.starts_with('/') {
        return None;
    }
    if !may_be_abnormal(path.as_bytes()) {
        return Some(Cow::Borrowed(path));
    }
    let decoded = decode_unreserved(path)?;
    let mut normal = String::with_capacity(decoded.len());
    let mut is_directory = false;
    for segment in decoded.split('/') {
        is_directory = matches!(segment, "" | "." | "..");
        if segment == ".." {
            normal.truncate(normal.rfind('/').unwrap_or(0));
        } else if !is_directory {
            normal.push('/');
            normal.push_str(segment);
        }
    }
    if is_directory {
        normal.push('/');
    }
    (!climbs(&normal)).then_some(Cow::Owned(normal))
}

fn may_be_abnormal(path: &[u8]) -> bool {
    // With no early exit and no branch, the compiler makes vector instructions of this.
    path.iter()
        .zip(&path[1..])
        .fold(false, |found, (&last, &byte)| {
            let follows_slash = (last == b'/') & ((byte == b'/') | (byte == b'.'));
            found | follows_slash | (byte == b'%') | (byte == b'\\')
        })
}

/// Whether some backend could find a `..` segment in `path`.
pub fn climbs(path: &str) -> bool {
    if !path.contains("..") {
        return false;
    }
    let path = path
        .to_ascii_lowercase()
        .replace("%2f", "/")
        .replace("%5c", "/");
    path.split(['/', '\\'])
        .any(|segment| segment == ".." || segment.starts_with("..;"))
}

/// What a normalised path is compared with. For a regular expression it is the literal start.
pub(super) fn literal(wanted: &PathMatch) -> Str {
    let text = match wanted {
        PathMatch::Exact(text) | PathMatch::Prefix(text) | PathMatch::StartsWith(text) => text,
        PathMatch::Regex(pattern) | PathMatch::RegexPrefix(pattern) => {
            return literal_start::of_pattern(pattern).into();
        }
    };
    let normal = normalize(text).unwrap_or(Cow::Borrowed(text));
    let literal = if matches!(wanted, PathMatch::Prefix(_)) {
        normal.trim_end_matches('/')
    } else {
        &normal
    };
    if text == literal {
        text.clone()
    } else {
        literal.into()
    }
}

fn decode_unreserved(path: &str) -> Option<String> {
    let mut pieces = path.split('%');
    let mut decoded = String::from(pieces.next()?);
    for piece in pieces {
        let digits = piece
            .get(..2)
            .filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
        let byte = u8::from_str_radix(digits, 16).ok()?;
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            decoded.push(char::from(byte));
            decoded.push_str(&piece[2..]);
        } else {
            decoded.push('%');
            decoded.push_str(piece);
        }
    }
    Some(decoded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equivalent_spellings_become_one() {
        for (path, normal) in [
            ("/", "/"),
            ("/a/b/", "/a/b/"),
            ("//a///b", "/a/b"),
            ("/a/./b/../c", "/a/c"),
            ("/a/b/..", "/a/"),
            ("/../../a", "/a"),
            ("/a/%2e%2E/%61dmin", "/admin"),
            ("/a%2Fb%20c/%252e", "/a%2Fb%20c/%252e"),
            ("/.well-known/a..b", "/.well-known/a..b"),
        ] {
            assert_eq!(normalize(path).as_deref(), Some(normal), "{path}");
        }
    }

    #[test]
    fn ambiguous_paths_are_refused() {
        for path in [
            "",
            "*",
            "/%",
            "/%2",
            "/%+1",
            "/%%32%65",
            "/a/..%2Fb",
            "/a%5c%2e%2e",
            "/a\\..\\b",
            "/a/..;/b",
        ] {
            assert_eq!(normalize(path), None, "{path}");
        }
    }
}
