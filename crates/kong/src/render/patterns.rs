//! Paths and header values, in the forms that Kong's router compares.

use std::fmt::Write;

use percent_encoding::percent_decode_str;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind, Look};
use tombolo_model::matching::Candidate;
use tombolo_model::{Filter, PathEdit, PathMatch, ValueMatch};

/// Kong decodes every other character of a path before it matches.
const KEPT_ENCODED: &[u8] = b"!*'();:@&=+$,/?%#[]";

/// One of a Kong route's `paths`.
pub(super) struct Path {
    /// One that starts with `~` is a regular expression.
    pub text: String,
    /// What all that it matches starts with, in lower case.
    pub start: String,
    /// It matches nothing longer than that.
    pub is_exact: bool,
}

impl Path {
    /// Kong's prefixes know no segments, so one of ours takes two.
    pub fn all(candidate: &Candidate) -> Vec<Self> {
        let literal = decode(candidate.literal(), str::to_owned);
        let exact = || Self::new(format!("~{}$", escape(&literal)), &literal, true);
        let below = format!("{literal}/");
        let rule = candidate.rule();
        let replaces_prefix = rule.policy().filters.iter().any(|filter| {
            matches!(filter, Filter::Rewrite(it) if matches!(it.path, Some(PathEdit::Prefix(_))))
        });
        let of_pattern = |pattern: &str, end: &str| {
            let text = regex_path(&decode(pattern, escape), rule.is_guarded());
            // The literal start may end in the middle of an encoded character.
            let (start, _) = literal.split_once('%').unwrap_or((&literal, ""));
            vec![Self::new(text + end, start, false)]
        };
        match &candidate.conditions().path {
            PathMatch::Exact(_) => vec![exact()],
            PathMatch::Prefix(_) => {
                let text = match (replaces_prefix, literal.as_str()) {
                    (false, _) => below.clone(),
                    (true, "") => "~/(.*)".to_owned(),
                    (true, _) => format!("~{}(/.*)", escape(&literal)),
                };
                let mut paths = Vec::from_iter((!literal.is_empty()).then(exact));
                paths.push(Self::new(text, &below, false));
                paths
            }
            PathMatch::StartsWith(_) => vec![Self::new(literal.clone(), &literal, false)],
            PathMatch::Regex(pattern) if ends_anchored(pattern) => of_pattern(pattern, ""),
            PathMatch::Regex(pattern) => of_pattern(pattern, "$"),
            PathMatch::RegexPrefix(pattern) => of_pattern(pattern, ""),
        }
    }

    fn new(text: String, start: &str, is_exact: bool) -> Self {
        Self {
            text,
            start: start.to_ascii_lowercase(),
            is_exact,
        }
    }

    pub fn is_regex(&self) -> bool {
        self.text.starts_with('~')
    }

    /// The same as a regular expression, which unlike a prefix can be given a priority.
    pub fn as_regex(&self) -> String {
        if self.is_regex() {
            return self.text.clone();
        }
        format!("~{}", escape(&self.text))
    }
}

fn ends_anchored(pattern: &str) -> bool {
    pattern.strip_suffix('$').is_some_and(|rest| {
        let backslashes = rest.len() - rest.trim_end_matches('\\').len();
        backslashes % 2 == 0
    })
}

/// Kong anchors a pattern at the start by itself, and wants it to begin with a slash.
fn regex_path(pattern: &str, is_guarded: bool) -> String {
    let mut flags = String::new();
    let rest = pattern.trim_start_matches("(?i)");
    if rest != pattern {
        flags.push('i');
    }
    // Kong decodes `%0A`, at which a dot would stop, and the request would go to another route.
    if is_guarded && rest.contains('.') {
        flags.push('s');
    }
    let path = format!("~{}", rest.trim_start_matches('^'));
    if flags.is_empty() {
        return path;
    }
    path.replacen('/', &format!("/(?{flags})"), 1)
}

/// Decodes what Kong decodes, and passes each such run of characters through `quote`.
fn decode(text: &str, quote: fn(&str) -> String) -> String {
    let byte_at = |at: usize| {
        let digits = text.get(at..at + 3)?.strip_prefix('%')?;
        u8::from_str_radix(digits, 16).ok()
    };
    let mut decoded = String::new();
    let mut at = 0;
    while let Some(next) = text[at..].chars().next() {
        let mut end = at;
        while byte_at(end).is_some_and(|byte| !KEPT_ENCODED.contains(&byte)) {
            end += 3;
        }
        if end > at {
            decoded += &quote(&percent_decode_str(&text[at..end]).decode_utf8_lossy());
        } else if let Some(reserved) = byte_at(at) {
            _ = write!(decoded, "%{reserved:02X}");
            end += 3;
        } else {
            decoded.push(next);
            end += next.len_utf8();
        }
        at = end;
    }
    decoded
}

/// Unlike [`regex::escape`] it leaves `-` alone, as Kong's own controller does.
fn escape(path: &str) -> String {
    regex::escape(path).replace("\\-", "-")
}

/// The values of a header, of which any one suffices. One that starts with `~*` is a pattern.
pub(super) fn header_values(value: &ValueMatch) -> Vec<String> {
    let literal = |text: &str| {
        if text.starts_with("~*") {
            return format!("~*^{}$", regex::escape(&text.to_ascii_lowercase()));
        }
        text.to_owned()
    };
    match value {
        ValueMatch::Exact(text) => vec![literal(text)],
        ValueMatch::AnyOf(texts) => texts.iter().map(|text| literal(text)).collect(),
        ValueMatch::Regex(pattern) => vec![format!("~*^(?:{})$", in_lower_case(pattern))],
    }
}

/// Kong puts both a header and its pattern into lower case, which would turn `\S` into `\s`. This
/// pattern has no capital, and matches the lower case of all that the original matches.
fn in_lower_case(pattern: &str) -> String {
    let parse = |unicode| {
        ParserBuilder::new()
            .unicode(unicode)
            .utf8(false)
            .build()
            .parse(pattern)
            .ok()
    };
    let is_at_risk = pattern.contains("[^") || pattern.bytes().any(|it| it.is_ascii_uppercase());
    match parse(false).or_else(|| parse(true)) {
        Some(hir) if is_at_risk => print(&hir),
        _ => pattern.to_owned(),
    }
}

fn print(hir: &Hir) -> String {
    match hir.kind() {
        HirKind::Literal(bytes) => {
            regex::escape(&String::from_utf8_lossy(&bytes.0).to_ascii_lowercase())
        }
        HirKind::Class(class) => print_class(class),
        HirKind::Look(Look::Start | Look::StartLF | Look::StartCRLF) => "^".to_owned(),
        HirKind::Look(Look::End | Look::EndLF | Look::EndCRLF) => "$".to_owned(),
        // `\B` has no spelling in lower case.
        HirKind::Empty | HirKind::Look(Look::WordAsciiNegate | Look::WordUnicodeNegate) => {
            String::new()
        }
        HirKind::Look(_) => r"\b".to_owned(),
        HirKind::Repetition(it) => {
            let most = it.max.map(|most| most.to_string()).unwrap_or_default();
            format!("(?:{}){{{},{most}}}", print(&it.sub), it.min)
        }
        HirKind::Capture(group) => format!("(?:{})", print(&group.sub)),
        HirKind::Concat(parts) => parts.iter().map(print).collect(),
        HirKind::Alternation(parts) => {
            let parts: Vec<_> = parts.iter().map(print).collect();
            format!("(?:{})", parts.join("|"))
        }
    }
}

/// Lists ASCII characters alone. A class that has any other gets them all.
fn print_class(class: &Class) -> String {
    let ranges: Vec<(u32, u32)> = match class {
        Class::Unicode(it) => it
            .iter()
            .map(|it| (it.start().into(), it.end().into()))
            .collect(),
        Class::Bytes(it) => it
            .iter()
            .map(|it| (it.start().into(), it.end().into()))
            .collect(),
    };
    let has = |byte: u8| {
        ranges
            .iter()
            .any(|(low, high)| (*low..=*high).contains(&byte.into()))
    };
    let is_negated = ranges.is_empty() || ranges.iter().any(|(_, high)| *high > 127);
    // No header holds a NUL, so this keeps the list from being empty and changes nothing.
    let mut text = String::from(if is_negated { r"[^\x00" } else { r"[\x00" });
    for byte in (b'\t'..=b'~').filter(|byte| !byte.is_ascii_uppercase()) {
        if (has(byte) || has(byte.to_ascii_uppercase())) == is_negated {
            continue;
        }
        if byte.is_ascii_alphanumeric() {
            text.push(byte.into());
        } else {
            _ = write!(text, r"\x{byte:02x}");
        }
    }
    text + "]"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_pattern_keeps_its_meaning_in_lower_case() {
        for (pattern, matching, other) in [
            (r"Bearer \S+", "Bearer aB.3", "Bearer a b"),
            (r"(?P<id>\D{2})-[A-F0-9]+", "xY-C0", "12-C0"),
            (r"[^a-z]+", "ABC", ""),
            (r"\p{Lu}\W|\Ax\z", "Q!", "7!"),
        ] {
            let [value] = &header_values(&ValueMatch::Regex(pattern.into()))[..] else {
                panic!("one value");
            };
            assert_eq!(*value, value.to_lowercase());
            let regex = regex::Regex::new(&value[2..]).unwrap();
            assert!(regex.is_match(&matching.to_lowercase()), "{value}");
            assert!(!regex.is_match(&other.to_lowercase()), "{value}");
        }
    }

    #[test]
    fn paths_are_decoded_but_for_reserved_characters() {
        assert_eq!(
            decode("/caf%C3%A9/a%20b%2fc%", str::to_owned),
            "/café/a b%2Fc%"
        );
        assert_eq!(decode(r"/a%7C\d+", escape), r"/a\|\d+");
    }
}
