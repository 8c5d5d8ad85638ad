//! Users' regular expressions, and their limits.

use regex::{Error, Regex, RegexBuilder};

/// The longest that Gateway API allows anywhere. Parsing alone can take thousands of times a pattern's length.
const MAX_PATTERN_BYTES: usize = 4096;
/// The most memory that one compiled regular expression may take.
const MAX_COMPILED_BYTES: usize = 256 * 1024;

/// Compiles a user's pattern, anchored at the start and, if `whole`, at the end.
pub fn compile_regex(pattern: &str, whole: bool) -> Result<Regex, Error> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(Error::Syntax(format!("it is longer than {MAX_PATTERN_BYTES} bytes")));
    }
    // Parsed alone first, so that an unbalanced bracket cannot pair up with the anchoring group.
    if let Err(error @ Error::Syntax(_)) = RegexBuilder::new(pattern).size_limit(0).build() {
        return Err(error);
    }
    let anchored = format!("^(?:{pattern}){}", if whole { "$" } else { "" });
    let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build();
    build(&anchored).or_else(|_| build(&with_ascii_classes(&anchored)))
}

/// Gives `\w`, `\d` and `\s` the meaning that they have in RE2 and PCRE. Over all of Unicode, `\w{8}` is too large.
fn with_ascii_classes(pattern: &str) -> String {
    let (mut out, mut chars) = (String::with_capacity(pattern.len()), pattern.chars());
    while let Some(next) = chars.next() {
        match (next == '\\').then(|| chars.next()).flatten() {
            Some('w') => out += "[[:word:]]",
            Some('W') => out += "[[:^word:]]",
            Some('d') => out += "[[:digit:]]",
            Some('D') => out += "[[:^digit:]]",
            Some('s') => out += "[[:space:]]",
            Some('S') => out += "[[:^space:]]",
            escaped => out.extend([next].into_iter().chain(escaped)),
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everyday_patterns_fit() {
        for (pattern, path) in [
            (r"/users/[\w-]{1,64}/orders/\d{1,20}", "/users/ada_l-1/orders/42"),
            (r"(?i)/files/[^/]{1,128}\.PDF", "/Files/a.pdf"),
            (r"/\S+/[^\W\d]\D", "/a.b/c-"),
            (r"/a\\w", r"/a\w"),
        ] {
            let regex = compile_regex(pattern, true).unwrap();
            assert!(regex.is_match(path) && !regex.is_match(&format!("{path} ")), "{pattern}");
        }
    }

    #[test]
    fn classes_cover_unicode_where_that_fits() {
        assert!(compile_regex(r"\w+", true).unwrap().is_match("café"));
        assert!(!compile_regex(r"\w{1,64}", true).unwrap().is_match("café"));
    }

    #[test]
    fn a_bracket_cannot_escape_the_anchors() {
        assert!(compile_regex("/a)|(?:/b", true).is_err());
    }
}
