//! Keeps credentials out of the values that are logged.

use std::borrow::Cow;

use percent_encoding::percent_decode;
use tombolo_model::log_format::is_credential;
use tombolo_model::{Rule, Str};

use crate::config::CredentialNames;
use crate::message::headers::is_spelling_of;

const REDACTED: &[u8] = b"REDACTED";
/// What has been percent-encoded more often than this is hidden unread.
const MAX_ENCODINGS: usize = 4;

pub(super) struct Redactor<'a> {
    of_snapshot: &'a CredentialNames,
    /// The rule may come from a later snapshot.
    of_rule: Vec<&'a Str>,
    hides_every_parameter: bool,
}

impl<'a> Redactor<'a> {
    pub fn new(
        of_snapshot: &'a CredentialNames,
        rule: Option<&'a Rule>,
        hides_every_parameter: bool,
    ) -> Self {
        let of_rule = rule.map(|it| it.policy().credential_names());
        Self {
            of_snapshot,
            of_rule: of_rule.unwrap_or_default(),
            hides_every_parameter,
        }
    }

    /// The value of a header or a parameter, which may itself be a URL.
    pub fn value(&self, name: &str, value: &[u8]) -> Vec<u8> {
        let before_query = &value[..query_mark(value).unwrap_or(value.len())];
        if !value.is_empty() && (self.hides(name) || self.holds_credential(before_query)) {
            return REDACTED.into();
        }
        self.url(value)
    }

    /// The value of one parameter.
    pub fn argument(&self, name: &str, value: &[u8]) -> Vec<u8> {
        if !value.is_empty() && self.hides_every_parameter {
            return REDACTED.into();
        }
        self.value(name, value)
    }

    pub fn url(&self, url: &[u8]) -> Vec<u8> {
        match query_mark(url) {
            Some(at) => [&url[..=at], &self.query(&url[at + 1..])].concat(),
            None => url.into(),
        }
    }

    pub fn query(&self, query: &[u8]) -> Vec<u8> {
        let is_separator = |byte: &u8| b"&#".contains(byte);
        let mut redacted = Vec::with_capacity(query.len());
        for pair in query.split_inclusive(is_separator) {
            match self.start_of_secret(pair) {
                Some(at) => {
                    redacted.extend(&pair[..at]);
                    redacted.extend(REDACTED);
                    redacted.extend(pair.last().filter(|it| is_separator(it)));
                }
                None => redacted.extend(pair),
            }
        }
        redacted
    }

    /// A `?` can start the parameters of a URL within a value, but ends no secret.
    fn start_of_secret(&self, pair: &[u8]) -> Option<usize> {
        let mut start = 0;
        for piece in pair.split(|byte| *byte == b'?') {
            let equals = piece.iter().position(|byte| *byte == b'=');
            let name = &piece[..equals.unwrap_or(piece.len())];
            if self.holds_credential(name) {
                return Some(start);
            }
            if let Some(at) = equals
                && (self.hides_every_parameter
                    || self.hides(&percent_decode(name).decode_utf8_lossy())
                    || self.holds_credential(&piece[at + 1..]))
            {
                return Some(start + at + 1);
            }
            start += piece.len() + 1;
        }
        None
    }

    /// Whether the text has a parameter that is hidden, as it stands or once it is decoded.
    fn holds_credential(&self, text: &[u8]) -> bool {
        let mut text = Cow::Borrowed(text);
        for _ in 0..=MAX_ENCODINGS {
            let pieces = text.split_inclusive(|byte| b"&?#;=".contains(byte));
            let mut names = pieces.filter_map(|it| it.strip_suffix(b"="));
            if names.any(|it| self.hides(&String::from_utf8_lossy(it))) {
                return true;
            }
            match Cow::from(percent_decode(&text)) {
                Cow::Borrowed(_) => return false,
                Cow::Owned(decoded) => text = Cow::Owned(decoded),
            }
        }
        true
    }

    fn hides(&self, name: &str) -> bool {
        is_credential(name)
            || self.of_snapshot.contains(name)
            || self.of_rule.iter().any(|it| is_spelling_of(name, it))
    }
}

fn query_mark(url: &[u8]) -> Option<usize> {
    url.iter().position(|byte| b"?#".contains(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_whole_however_it_is_wrapped() {
        let names = CredentialNames::default();
        let redactor = Redactor::new(&names, None, false);
        let encoded = "https%3A%2F%2Fh%2Fx%3Faccess_token%3DS";
        let harmless = "rd=https%3A%2F%2Fh%2Fx%3Fpage%3D2&q=100%&next=/b?c=d";
        for (query, expected) in [
            ("password=ab?cd&a=1", "password=REDACTED&a=1"),
            ("next=/b?pwd=ab?c=d", "next=/b?pwd=REDACTED"),
            (&format!("rd={encoded}&a=1"), "rd=REDACTED&a=1"),
            (
                &format!("rd={}", encoded.replace('%', "%25")),
                "rd=REDACTED",
            ),
            (&format!("{encoded}&a=1"), "REDACTED&a=1"),
            ("rd=token%25252525253DS", "rd=REDACTED"),
            ("a=1;token=S", "a=REDACTED"),
            (harmless, harmless),
        ] {
            assert_eq!(
                redactor.query(query.as_bytes()),
                expected.as_bytes(),
                "{query}"
            );
        }
        assert_eq!(redactor.argument("rd", encoded.as_bytes()), REDACTED);
    }
}
