//! The format of a line in the access log, or of a span's name: text with nginx's variables in it.

use serde::{Deserialize, Serialize};

use crate::Str;

mod credentials;
mod field;

pub use credentials::is_credential;
pub use field::Field;

/// The line that ingress-nginx writes unless it is given another.
pub const INGRESS_NGINX: &str = "$remote_addr - $remote_user [$time_local] \"$request\" $status \
    $body_bytes_sent \"$http_referer\" \"$http_user_agent\" $request_length $request_time \
    [$proxy_upstream_name] [$proxy_alternative_upstream_name] $upstream_addr \
    $upstream_response_length $upstream_response_time $upstream_status $req_id";

/// It is serialised as its text, so an older proxy logs a variable that it lacks as empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Source", into = "Source")]
pub struct LogFormat {
    source: Source,
    parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Source {
    text: Str,
    escape: Escape,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Text(Str),
    Field(Field),
}

/// How values are kept from ending a line or a string.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Escape {
    /// As `\x22`, with `-` for an empty value.
    Text,
    Json,
}

/// Each message completes a sentence that starts with the name of the format.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum FormatError {
    #[error("has a '$' with no variable's name after it")]
    Nameless,
    #[error("has the unknown variable ${0}")]
    Unknown(String),
    #[error("has ${0}, which may hold a credential and is never logged")]
    Credential(String),
    #[error("is not JSON once its variables are filled in; put quotes round all but the numbers")]
    NotJson,
}

impl LogFormat {
    /// What an error names is logged as empty.
    pub fn parse(text: &str, escape: Escape) -> (Self, Vec<FormatError>) {
        // A request gets one line, however the format was folded.
        let line = text.trim().replace(['\n', '\r'], " ");
        let mut parts = Vec::new();
        let mut errors = Vec::new();
        let mut rest = line.as_str();
        while let Some((before, after)) = rest.split_once('$') {
            parts.push(Part::Text(before.into()));
            let (field, after) = match split_name(after) {
                Some((name, after)) => (Field::named(name), after),
                None => (Err(FormatError::Nameless), after),
            };
            parts.push(Part::Field(field.unwrap_or_else(|error| {
                errors.push(error);
                Field::Empty
            })));
            rest = after;
        }
        parts.push(Part::Text(rest.into()));
        let source = Source {
            text: text.into(),
            escape,
        };
        (Self { source, parts }, errors)
    }

    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    pub fn escape(&self) -> Escape {
        self.source.escape
    }

    /// Whether every line is JSON, whatever a client sends.
    fn is_always_json(&self) -> bool {
        let sample = self.parts.iter().map(|part| match part {
            Part::Text(text) => text.as_str(),
            Part::Field(field) if field.is_always_a_number() => "1",
            Part::Field(_) => "x",
        });
        serde_json::from_str::<serde::de::IgnoredAny>(&sample.collect::<String>()).is_ok()
    }
}

/// Allows no error. A format that starts with `{` is JSON.
impl std::str::FromStr for LogFormat {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        let escape = if text.trim_start().starts_with('{') {
            Escape::Json
        } else {
            Escape::Text
        };
        let (format, errors) = Self::parse(text, escape);
        if let Some(error) = errors.into_iter().next() {
            return Err(error);
        }
        if escape == Escape::Json && !format.is_always_json() {
            return Err(FormatError::NotJson);
        }
        Ok(format)
    }
}

impl From<Source> for LogFormat {
    fn from(source: Source) -> Self {
        Self::parse(&source.text, source.escape).0
    }
}

impl From<LogFormat> for Source {
    fn from(format: LogFormat) -> Self {
        format.source
    }
}

/// The name of a variable at the start of what follows a `$`, and the text after it.
pub fn split_name(text: &str) -> Option<(&str, &str)> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (name, rest) = if let Some(inner) = text.strip_prefix('{') {
        inner.split_once('}')?
    } else if text.starts_with(|c| matches!(c, '1'..='9')) {
        text.split_at(1)
    } else {
        text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()))
    };
    (!name.is_empty() && name.chars().all(is_in_name)).then_some((name, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_that_could_leak_or_break_is_refused() {
        for good in [INGRESS_NGINX, r#"{"s": $status, "p": "${uri}"}"#] {
            assert!(good.parse::<LogFormat>().is_ok(), "{good}");
        }
        let credential = |name: &str| FormatError::Credential(name.into());
        for (bad, error) in [
            ("$ 5", FormatError::Nameless),
            ("$stauts", FormatError::Unknown("stauts".into())),
            ("$http_authorization", credential("http_authorization")),
            ("$http_x_api_key", credential("http_x_api_key")),
            ("$sent_http_set_cookie", credential("sent_http_set_cookie")),
            ("$cookie_id", credential("cookie_id")),
            ("$arg_access_token", credential("arg_access_token")),
            (r#"{"p": $uri}"#, FormatError::NotJson),
        ] {
            assert_eq!(bad.parse::<LogFormat>(), Err(error));
        }
    }
}
