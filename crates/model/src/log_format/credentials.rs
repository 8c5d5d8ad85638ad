//! Which headers and query parameters hold credentials, and so stay out of logs.

use crate::kong::builtin::Builtin;
use crate::{Authentication, Policy, Str, TrafficPolicy};

/// Compared without case and punctuation.
const NAMES: [&str; 7] = ["auth", "code", "key", "pass", "pwd", "sig", "ticket"];
const ENDINGS: [&str; 18] = [
    "accesskey",
    "apikey",
    "assertion",
    "authorization",
    "cookie",
    "credential",
    "credentials",
    "jwt",
    "passwd",
    "password",
    "secret",
    "secretkey",
    "session",
    "sessionid",
    "signature",
    "subscriptionkey",
    "token",
    "tokenhint",
];

/// Whether the name of a header or a parameter says that it holds a credential.
pub fn is_credential(name: &str) -> bool {
    let letters = name.chars().filter(char::is_ascii_alphanumeric);
    let name: String = letters.map(|it| it.to_ascii_lowercase()).collect();
    NAMES.contains(&name.as_str()) || ENDINGS.iter().any(|ending| name.ends_with(ending))
}

impl TrafficPolicy {
    /// The headers from which it reads keys, or would if it had not failed.
    pub fn credential_names(&self) -> impl Iterator<Item = &Str> {
        let read = self
            .authentication
            .iter()
            .filter_map(|method| match method {
                Authentication::ApiKey(it) => Some(&it.header),
                _ => None,
            });
        read.chain(&self.unread_credentials)
    }
}

impl Policy {
    /// The headers and parameters from which its guards read keys and tokens.
    pub fn credential_names(&self) -> Vec<&Str> {
        let mut names = Vec::new();
        for attached in &self.attached {
            names.extend(attached.policy.credential_names());
        }
        for plugin in self.plugins.iter().filter_map(|it| it.builtin.as_ref()) {
            match plugin.expose() {
                Builtin::KeyAuth(it) => names.extend(&it.key_names),
                Builtin::Jwt(it) => names.extend(it.header_names.iter().chain(&it.uri_param_names)),
                _ => {}
            }
        }
        names
    }
}
