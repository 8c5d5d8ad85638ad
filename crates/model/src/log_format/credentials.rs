//! Which headers and query parameters hold credentials, and so stay out of logs.

use crate::kong::builtin::Builtin;
use crate::{Authentication, Policy, Str};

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

impl Policy {
    /// The headers and parameters from which its guards read keys and tokens.
    pub fn credential_names(&self) -> Vec<&Str> {
        let mut names = Vec::new();
        for attached in &self.attached {
            for method in &attached.policy.authentication {
                if let Authentication::ApiKey(it) = method {
                    names.push(&it.header);
                }
            }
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
