//! The text that every path must start with for a regular expression to match it.

use std::borrow::Cow;

use regex_automata::util::syntax;
use regex_syntax::hir::{Class, Hir, HirKind, Look};

/// The start that all of a pattern's matches share, in the form that [`fold`] gives. It may be
/// shorter than it could be, but never longer.
pub(super) fn of_pattern(pattern: &str) -> String {
    let mut start = String::new();
    if let Ok(hir) = syntax::parse(pattern) {
        extend(&mut start, &hir);
    }
    fold(&start).into_owned()
}

/// Makes the spellings equal that a pattern which ignores case takes for one, as far as ASCII
/// letters go. Unicode counts two more signs as `k` and `s`.
pub(super) fn fold(text: &str) -> Cow<'_, str> {
    if text
        .bytes()
        .all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase())
    {
        return text.into();
    }
    text.chars().map(fold_char).collect()
}

fn fold_char(character: char) -> char {
    match character {
        '\u{212a}' => 'k',
        '\u{17f}' => 's',
        other => other.to_ascii_lowercase(),
    }
}

/// Adds the literal text that `hir` starts with. Returns whether that was all of it.
fn extend(start: &mut String, hir: &Hir) -> bool {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(Look::Start) => true,
        HirKind::Literal(literal) => str::from_utf8(&literal.0)
            .map(|text| start.push_str(text))
            .is_ok(),
        HirKind::Class(Class::Unicode(class)) => {
            let mut members = class
                .iter()
                .flat_map(|range| range.start()..=range.end())
                .map(fold_char);
            match members.next() {
                Some(letter) if members.all(|other| other == letter) => {
                    start.push(letter);
                    true
                }
                _ => false,
            }
        }
        HirKind::Capture(group) => extend(start, &group.sub),
        HirKind::Concat(parts) => parts.iter().all(|part| extend(start, part)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_start_ends_where_matches_may_first_differ() {
        for (pattern, start) in [
            (r"/t7/(\w+)/items", "/t7/"),
            (r"^/(API)/v\.1", "/api/v.1"),
            (r"(?i)/Kiosks(/|$)(.*)", "/kiosks"),
            ("/admins?", "/admin"),
            ("/a|/b", ""),
            ("/[ab]", "/"),
            (".*", ""),
        ] {
            assert_eq!(of_pattern(pattern), start, "{pattern}");
        }
        assert_eq!(fold("/\u{212a}io\u{17f}KÉ"), "/kioskÉ");
    }
}
