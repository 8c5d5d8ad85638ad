//! Keeps credentials out of the values that are logged.

use percent_encoding::percent_decode;
use tombolo_model::log_format::is_credential;
use tombolo_model::{Rule, Str};

use crate::message::headers::is_spelling_of;

const REDACTED: &[u8] = b"REDACTED";

pub(super) struct Redactor<'a> {
    /// Where the rule's guards look for credentials.
    names: Vec<&'a Str>,
}

impl<'a> Redactor<'a> {
    pub fn new(rule: Option<&'a Rule>) -> Self {
        let names = rule.map(|it| it.policy().credential_names());
        Self {
            names: names.unwrap_or_default(),
        }
    }

    /// The value of a header or a parameter, which may itself be a URL.
    pub fn value(&self, name: &str, value: &[u8]) -> Vec<u8> {
        if !value.is_empty() && self.hides(name) {
            return REDACTED.into();
        }
        self.url(value)
    }

    pub fn url(&self, url: &[u8]) -> Vec<u8> {
        match url.iter().position(|byte| b"?#".contains(byte)) {
            Some(at) => [&url[..=at], &self.query(&url[at + 1..])].concat(),
            None => url.into(),
        }
    }

    pub fn query(&self, query: &[u8]) -> Vec<u8> {
        // With the last two, a URL within a value has its own parameters looked at.
        let is_separator = |byte: &u8| b"&?#".contains(byte);
        let mut redacted = Vec::with_capacity(query.len());
        for pair in query.split_inclusive(is_separator) {
            match pair.iter().position(|byte| *byte == b'=') {
                Some(at) if self.hides(&percent_decode(&pair[..at]).decode_utf8_lossy()) => {
                    redacted.extend(&pair[..=at]);
                    redacted.extend(REDACTED);
                    redacted.extend(pair.last().filter(|it| is_separator(it)));
                }
                _ => redacted.extend(pair),
            }
        }
        redacted
    }

    fn hides(&self, name: &str) -> bool {
        is_credential(name) || self.names.iter().any(|it| is_spelling_of(name, it))
    }
}
