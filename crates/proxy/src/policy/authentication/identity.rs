//! Who a client has proved to be.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::{HeaderName, HeaderValue};
use serde_json::Value;
use tombolo_model::Str;

use crate::message::RequestHead;
use crate::policy::headers;

#[derive(Default)]
pub(in crate::policy) struct Identity {
    /// The user, the client or the token's subject.
    pub name: Option<String>,
    /// Null for a method that has none.
    pub(super) claims: Value,
    /// What the backend is told.
    pub(super) headers: Vec<(HeaderName, HeaderValue)>,
    /// What is taken from the request first, in any spelling.
    pub(super) removed: Vec<HeaderName>,
}

impl Identity {
    pub(super) fn named(name: &str) -> Arc<Self> {
        Arc::new(Self {
            name: Some(name.to_owned()),
            ..Self::default()
        })
    }

    pub(super) fn of_claims(claims: Value, to_headers: &BTreeMap<Str, Str>) -> Arc<Self> {
        let header = |(path, name): (&Str, &Str)| {
            let text = match claim(&claims, path) {
                Value::Null => return None,
                Value::Array(items) => items.iter().map(text_of).collect::<Vec<_>>().join(","),
                other => text_of(other),
            };
            Some((name.parse().ok()?, headers::value_of(&text)?))
        };
        Arc::new(Self {
            name: claims["sub"].as_str().map(str::to_owned),
            headers: to_headers.iter().filter_map(header).collect(),
            removed: Vec::new(),
            claims,
        })
    }

    pub fn has_claims(&self, required: &BTreeMap<Str, Vec<Str>>) -> bool {
        required.iter().all(|(path, wanted)| {
            let is_wanted = |text: &str| wanted.iter().any(|it| it == text);
            match claim(&self.claims, path) {
                Value::Null | Value::Object(_) => false,
                Value::Array(items) => items.iter().any(|it| is_wanted(&text_of(it))),
                // OAuth lists scopes in one string.
                Value::String(list) if path == "scope" || path == "scp" => {
                    list.split(' ').any(is_wanted)
                }
                other => is_wanted(&text_of(other)),
            }
        })
    }

    pub(super) fn tell_backend(&self, head: &mut RequestHead) {
        headers::remove_spellings(head, &self.removed);
        for (name, _) in &self.headers {
            head.remove(name);
        }
        for (name, value) in &self.headers {
            head.append(name.clone(), value.clone());
        }
    }

    /// About what keeping it costs, beyond the credential that its claims came from.
    pub(super) fn header_bytes(&self) -> usize {
        self.headers
            .iter()
            .map(|(name, value)| name.as_str().len() + value.len() + 64)
            .sum()
    }
}

/// A name that has dots of its own, such as a URL, comes before a path into nested claims.
fn claim<'a>(claims: &'a Value, path: &str) -> &'a Value {
    claims
        .get(path)
        .unwrap_or_else(|| path.split('.').fold(claims, |value, name| &value[name]))
}

fn text_of(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}
