//! What came of a request, as lines that can be compared.
//!
//! | Fact | Of |
//! | --- | --- |
//! | `status 200`, `header NAME VALUE`, `body TEXT` | The response |
//! | `protocol HTTP/2`, `certificate site`, `tls TLSv1.2 CIPHER` | The client's TLS connection |
//! | `failed`, `timed out` | curl |
//! | `web got GET /a HTTP/1.1`, `web header NAME VALUE`, `web body TEXT` | The backend `web` |
//! | `web tls VERSION CIPHER`, `web sni NAME`, `web certificate` | The connection to it |
//! | `web calls 2`, `web endpoints 2` | All the calls that it got |
//!
//! A URL with a range, such as `/[1-9]`, is many requests. Only their statuses, `count 200 9`,
//! `cookies 1`, `reconnected`, the backends' counts and `mostly web` are kept.
//!
//! A case writes patterns with ` | ` between them. `*` is any text, and `no ` in front of a pattern
//! says that no fact may match it.

use k8s_openapi::jiff::Timestamp;
use k8s_openapi::jiff::fmt::rfc2822::DateTimeParser;

use super::case::Request;

#[derive(Debug, Default)]
pub struct Facts(Vec<String>);

impl Facts {
    pub fn add(&mut self, fact: impl AsRef<str>) {
        let fact = without_dates(&without_ids(fact.as_ref().trim_end()));
        self.0.push(fact.replace('\n', "\\n"));
    }

    pub fn has(&self, pattern: &str) -> bool {
        self.0.iter().any(|fact| matches(pattern, fact))
    }

    /// Those of the patterns that do not hold.
    pub fn unmet<'p>(&self, patterns: Option<&'p str>) -> Vec<&'p str> {
        let is_unmet = |pattern: &&str| match pattern.strip_prefix("no ") {
            Some(absent) => self.has(absent),
            None => !self.has(pattern),
        };
        split(patterns).filter(is_unmet).collect()
    }

    /// A fact that is here twice and there once is left once.
    fn beyond(&self, other: &Self, is_rough: bool) -> Self {
        let mut left = self.0.clone();
        for fact in &other.0 {
            if let Some(at) = left.iter().position(|it| it == fact) {
                left.remove(at);
            }
        }
        if is_rough {
            left.retain(|fact| !matches("count *", fact) && !matches("* calls *", fact));
        }
        Self(left)
    }
}

/// Returns all that is not as the case says.
pub fn faults(request: &Request, of_nginx: Option<&Facts>, of_tombolo: &Facts) -> Vec<String> {
    let mut faults = Vec::new();
    let is_different = request.nginx.is_some() || request.tombolo.is_some();
    if is_different != request.why.is_some() {
        faults.push("a difference and its reason go together".to_owned());
    }
    if !is_different && request.see.is_none() {
        faults.push("the case expects nothing".to_owned());
    }
    for (name, facts) in [("nginx", of_nginx), ("tombolo", Some(of_tombolo))] {
        let Some(facts) = facts else { continue };
        for pattern in facts.unmet(request.see.as_deref()) {
            faults.push(format!("{name} fails: {pattern}, with {:?}", facts.0));
        }
    }
    let Some(of_nginx) = of_nginx else {
        return faults;
    };
    for (name, own, other, allowed) in [
        ("nginx", of_nginx, of_tombolo, request.nginx.as_deref()),
        ("tombolo", of_tombolo, of_nginx, request.tombolo.as_deref()),
    ] {
        let alone = own.beyond(other, request.roughly);
        for pattern in alone.unmet(allowed) {
            faults.push(format!("{name} does not differ by: {pattern}"));
        }
        for fact in alone.0 {
            if !split(allowed).any(|pattern| matches(pattern, &fact)) {
                faults.push(format!("only {name}: {fact}"));
            }
        }
    }
    faults
}

pub fn split(patterns: Option<&str>) -> impl Iterator<Item = &str> {
    patterns
        .into_iter()
        .flat_map(|it| it.split(" | "))
        .map(str::trim)
}

fn matches(pattern: &str, fact: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == fact;
    };
    fact.strip_prefix(start).is_some_and(|tail| {
        (0..=tail.len()).any(|at| tail.get(at..).is_some_and(|it| matches(rest, it)))
    })
}

/// Puts `<id>` for each request ID, and for the value of an affinity cookie.
fn without_ids(fact: &str) -> String {
    let is_in_id = |c: char| c.is_ascii_alphanumeric() || "|-".contains(c);
    let mut plain = String::new();
    for piece in fact.split_inclusive(|c| !is_in_id(c)) {
        let word = piece.trim_end_matches(|c| !is_in_id(c));
        let digits = word.bytes().filter(u8::is_ascii_hexdigit).count();
        let is_cookie = word.contains('|') && digits >= 32;
        if is_cookie || (word.len() == 32 && digits == 32) {
            plain += "<id>";
            plain += &piece[word.len()..];
        } else {
            plain += piece;
        }
    }
    plain
}

/// Puts `<60 min>` for the HTTP date that is an hour from now. Distant dates stay.
fn without_dates(fact: &str) -> String {
    const LENGTH: usize = "Thu, 01 Jan 1970 00:00:01 GMT".len();
    let minutes_until = |date: &str| {
        let time = DateTimeParser::new().parse_timestamp(date).ok()?;
        let minutes = (time.duration_since(Timestamp::now()).as_secs() + 30).div_euclid(60);
        (minutes.abs() < 600_000).then_some(minutes)
    };
    let date = fact
        .find(" GMT")
        .and_then(|at| fact.get((at + 4).checked_sub(LENGTH)?..at + 4));
    match date.zip(date.and_then(minutes_until)) {
        Some((date, minutes)) => fact.replace(date, &format!("<{minutes} min>")),
        None => fact.to_owned(),
    }
}

/// A long body is told by its length.
pub fn of_body(bytes: &[u8]) -> String {
    match bytes.len() {
        ..=400 => format!("body {}", String::from_utf8_lossy(bytes)),
        length => format!("body of {length} bytes"),
    }
}
