//! One request in a format that the operator has chosen.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Instant;

use http::header::HOST;
use tombolo_model::Str;
use tombolo_model::log_format::{Escape, Field, LogFormat, Part};

use super::redact::Redactor;
use super::values::Values;
use super::{Details, Exchange};
use crate::config::CredentialNames;
use crate::exchange::Worker;
use crate::message::{Reason, Request, ResponseHead, headers};
use crate::policy::basic_credentials;

/// A longer header or target is cut here.
const MAX_VALUE_BYTES: usize = 8 * 1024;

/// A request's heads are gone by the time that it ends, so this copies what its format needs.
pub(super) struct Line {
    format: Arc<LogFormat>,
    /// The path and the query.
    target: String,
    /// By the position of the part.
    kept: Vec<Vec<u8>>,
    /// As they were when the request came.
    credential_names: CredentialNames,
}

/// The head of a request as its client sent it.
pub(super) struct Sent<'a> {
    request: &'a Request,
    /// Whether routing has put its own word in the headers that only a proxy may set.
    is_routed: bool,
}

impl Line {
    pub fn new(format: &Arc<LogFormat>, sent: &Sent<'_>, worker: &Worker) -> Self {
        let keep = |part: &Part| match part {
            Part::Field(Field::Header(name)) if *name == HOST.as_str() => sent.authority(),
            Part::Field(Field::Header(name)) => joined(sent.fields(), name),
            Part::Field(Field::ForwardedFor) => joined(sent.fields(), "x-forwarded-for"),
            Part::Field(Field::RemoteUser) => sent.user(),
            _ => Vec::new(),
        };
        let target = sent.target();
        Self {
            format: format.clone(),
            target: target[..target.floor_char_boundary(MAX_VALUE_BYTES)].to_owned(),
            kept: format.parts().iter().map(keep).collect(),
            credential_names: worker.shared.snapshot.load().credential_names.clone(),
        }
    }

    pub fn keep_headers(&mut self, head: &ResponseHead, name_in: fn(&Field) -> Option<&Str>) {
        for (part, kept) in self.format.parts().iter().zip(&mut self.kept) {
            if let Part::Field(field) = part
                && let Some(name) = name_in(field)
            {
                *kept = joined(head.fields(), name);
            }
        }
    }

    pub fn render(&self, exchange: &Exchange, details: &Details, ended: Instant) -> String {
        let rule = exchange.log.declared_rule();
        // A peer's guards are not in our Model, and nor are the plugins of a rule that is closed.
        let has_unknown_guards = exchange.client.peer_session.is_some()
            || rule.is_some_and(|it| it.failure.is_some())
            || exchange.log.reason == Some(Reason::FailedClosed);
        let values = Values {
            exchange,
            details,
            ended,
            target: &self.target,
            redactor: Redactor::new(&self.credential_names, rule, has_unknown_guards),
        };
        let mut line = String::with_capacity(256);
        for (part, kept) in self.format.parts().iter().zip(&self.kept) {
            match part {
                Part::Text(text) => line.push_str(text),
                Part::Field(field) => {
                    let value = values.of(field, kept).unwrap_or_default();
                    match self.format.escape() {
                        // ingress-nginx sets this one, to nothing where there is no canary.
                        Escape::Text if *field == Field::CanaryName && value.is_empty() => {}
                        Escape::Text => push_text(&mut line, &value),
                        Escape::Json => push_json(&mut line, &value),
                    }
                }
            }
        }
        line
    }
}

impl<'a> Sent<'a> {
    pub fn unedited(request: &'a Request) -> Self {
        Self {
            request,
            is_routed: false,
        }
    }

    pub fn routed(request: &'a Request) -> Self {
        Self {
            request,
            is_routed: true,
        }
    }

    pub fn head_bytes(&self) -> u64 {
        let method = self.request.head.line.method.as_str();
        let request_line = method.len() + self.target().len() + "  HTTP/1.1\r\n".len();
        head_bytes(request_line, self.fields())
    }

    fn target(&self) -> &'a str {
        let target = self.request.head.line.target.path_and_query();
        target.map_or("/", |it| it.as_str())
    }

    /// HTTP/2 has it in the target.
    fn authority(&self) -> Vec<u8> {
        match self.request.head.line.target.authority() {
            Some(it) => it.as_str().rsplit('@').next().unwrap_or_default().into(),
            None => joined(self.fields(), HOST.as_str()),
        }
    }

    /// A name that comes with no password is a key.
    fn user(&self) -> Vec<u8> {
        match basic_credentials(&self.request.head) {
            Some((name, password)) if !password.is_empty() => name.into(),
            _ => Vec::new(),
        }
    }

    fn fields(&self) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        let Request { head, facts, .. } = self.request;
        let is_routed = self.is_routed;
        let untouched = head
            .fields()
            .filter(move |(name, _)| !(is_routed && headers::claims_origin(name)));
        let claims = facts.claims.iter();
        untouched.chain(claims.map(|(name, value)| (name.as_str(), value.as_bytes())))
    }
}

pub(super) fn head_bytes<'h>(
    first_line: usize,
    fields: impl Iterator<Item = (&'h str, &'h [u8])>,
) -> u64 {
    let lines = fields.map(|(name, value)| name.len() + value.len() + ": \r\n".len());
    (first_line + lines.sum::<usize>() + "\r\n".len()) as u64
}

fn joined<'h>(fields: impl Iterator<Item = (&'h str, &'h [u8])>, wanted: &str) -> Vec<u8> {
    let values: Vec<_> = fields
        .filter(|(name, _)| headers::is_spelling_of(name, wanted))
        .map(|(_, value)| value)
        .collect();
    let mut joined = values.join(&b", "[..]);
    joined.truncate(MAX_VALUE_BYTES);
    joined
}

fn push_text(line: &mut String, value: &[u8]) {
    if value.is_empty() {
        line.push('-');
    }
    for &byte in value {
        match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => line.push(byte.into()),
            _ => _ = write!(line, "\\x{byte:02X}"),
        }
    }
}

fn push_json(line: &mut String, value: &[u8]) {
    for character in String::from_utf8_lossy(value).chars() {
        match character {
            '"' | '\\' => line.extend(['\\', character]),
            // Some readers end a line at the last two.
            _ if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') => {
                _ = write!(line, "\\u{:04x}", u32::from(character));
            }
            _ => line.push(character),
        }
    }
}
