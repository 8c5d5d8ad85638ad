//! A user's session, and the cookies that hold it.

use http::HeaderValue;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::message::{Request, RequestHead, cookies};

/// A browser keeps 4,096 bytes of one cookie, name included.
const PART_BYTES: usize = 3800;
const MAX_PARTS: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Session {
    /// Those of the ID token.
    pub claims: Value,
    /// In seconds since the epoch.
    pub expires: u64,
    pub refresh_token: Option<String>,
}

pub(super) struct SessionCookie {
    name: String,
    is_secure: bool,
}

impl SessionCookie {
    pub fn of(stem: &str, request: &Request) -> Self {
        let is_secure = request.facts.is_secure;
        // A browser lets no other host of the domain set a cookie with this prefix.
        let prefix = if is_secure { "__Host-" } else { "" };
        Self {
            name: format!("{prefix}{stem}-session"),
            is_secure,
        }
    }

    pub fn read(&self, head: &RequestHead) -> Option<Vec<u8>> {
        let parts: Vec<&[u8]> = (0..MAX_PARTS)
            .map_while(|at| cookies::get(head, &self.part(at)))
            .collect();
        (!parts.is_empty()).then(|| parts.concat())
    }

    /// The `Set-Cookie` values that replace what this request brought. It fails if `text` is too long.
    pub fn write(&self, text: &str, head: &RequestHead) -> Option<Vec<HeaderValue>> {
        let mut parts = text.as_bytes().chunks(PART_BYTES);
        let mut values = Vec::new();
        for name in (0..MAX_PARTS).map(|at| self.part(at)) {
            values.extend(match parts.next() {
                Some(part) => {
                    cookies::to_set(&name, str::from_utf8(part).ok()?, "/", None, self.is_secure)
                }
                None => cookies::get(head, &name)
                    .and_then(|_| cookies::to_set(&name, "", "/", Some(0), self.is_secure)),
            });
        }
        parts.next().is_none().then_some(values)
    }

    fn part(&self, at: usize) -> String {
        format!("{}-{at}", self.name)
    }
}
