//! Hostnames as Gateway API reads them: lower case, with `*.suffix` standing for one or more
//! labels.

/// Whether `pattern` covers `name`, which may itself be a wildcard.
pub fn covers(pattern: &str, name: &str) -> bool {
    match pattern.strip_prefix('*') {
        Some(suffix) => name.len() > suffix.len() && name.ends_with(suffix),
        None => pattern == name,
    }
}

/// The narrower of two hostnames, if they have any name in common.
pub fn intersect<'a>(a: &'a str, b: &'a str) -> Option<&'a str> {
    if covers(a, b) {
        Some(b)
    } else {
        covers(b, a).then_some(a)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_covers_any_depth_but_not_the_bare_domain() {
        assert!(covers("*.example.com", "a.example.com"));
        assert!(covers("*.example.com", "a.b.example.com"));
        assert!(!covers("*.example.com", "example.com"));
        assert!(!covers("*.example.com", "badexample.com"));
    }

    #[test]
    fn the_intersection_is_the_narrower_name() {
        assert_eq!(intersect("*.com", "*.example.com"), Some("*.example.com"));
        assert_eq!(intersect("a.example.com", "*.com"), Some("a.example.com"));
        assert_eq!(intersect("a.com", "b.com"), None);
    }
}
