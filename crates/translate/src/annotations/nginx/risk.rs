//! What the controller's ConfigMap forbids Ingresses to ask for.

use crate::annotations::table::{ParseError, invalid};
use crate::nginx::controller::Controller;

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(crate) enum Risk {
    Low,
    Medium,
    #[default]
    High,
    Critical,
}

#[rustfmt::skip]
const HIGH: [&str; 10] = [
    "auth-signin", "auth-tls-error-page", "auth-tls-match-cn", "auth-url", "mirror-host", "mirror-target",
    "modsecurity-transaction-id", "proxy-ssl-name", "server-alias", "upstream-hash-by",
];

#[rustfmt::skip]
const MEDIUM: [&str; 46] = [
    "affinity-mode", "allowlist-source-range", "app-root", "auth-cache-duration", "auth-cache-key",
    "auth-proxy-set-headers", "auth-realm", "auth-request-redirect", "auth-response-headers", "auth-secret",
    "auth-signin-redirect-param", "auth-tls-secret", "auth-tls-verify-client", "canary-by-cookie", "canary-by-header",
    "canary-by-header-pattern", "canary-by-header-value", "cors-allow-headers", "cors-allow-methods",
    "cors-allow-origin", "cors-expose-headers", "custom-headers", "denylist-source-range", "fastcgi-index",
    "fastcgi-params-configmap", "force-ssl-redirect", "opentelemetry-operation-name", "permanent-redirect",
    "preserve-trailing-slash", "proxy-body-size", "proxy-cookie-domain", "proxy-cookie-path", "proxy-next-upstream",
    "proxy-redirect-from", "proxy-redirect-to", "proxy-ssl-ciphers", "proxy-ssl-secret", "rewrite-target",
    "session-cookie-domain", "session-cookie-expires", "session-cookie-max-age", "session-cookie-name",
    "session-cookie-path", "temporal-redirect", "whitelist-source-range", "x-forwarded-prefix",
];

impl Risk {
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::Low, Self::Medium, Self::High, Self::Critical];
        all.into_iter()
            .find(|risk| format!("{risk:?}").eq_ignore_ascii_case(name))
    }

    fn of(annotation: &str) -> Self {
        match annotation {
            _ if annotation.ends_with("-snippet") => Self::Critical,
            _ if HIGH.contains(&annotation) => Self::High,
            _ if MEDIUM.contains(&annotation) => Self::Medium,
            _ => Self::Low,
        }
    }
}

pub(super) fn check(controller: &Controller, name: &str, value: &str) -> Result<(), ParseError> {
    let risk = Risk::of(name);
    if risk > controller.most_risk {
        return Err(invalid(format!(
            "needs annotations-risk-level: {risk:?} in the ConfigMap"
        )));
    }
    match controller
        .blocked_words
        .iter()
        .find(|word| value.contains(word.as_str()))
    {
        Some(word) => Err(invalid(format!(
            "has {word:?}, which the ConfigMap's annotation-value-word-blocklist forbids"
        ))),
        None => Ok(()),
    }
}
