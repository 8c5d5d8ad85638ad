//! A KongUpstreamPolicy as the fields of Kong's upstream.

use serde_json::{Value, json};
use tombolo_model::balancing::{Balancing, HashOn};

use super::tidy;

/// Only what the policy sets, and the algorithm.
pub(super) fn settings(balancing: &Balancing) -> Value {
    let active = balancing.active.as_ref().map(|check| {
        tidy(json!({
            "type": check.kind,
            "timeout": check.timeout,
            "concurrency": check.concurrency,
            "http_path": check.http_path,
            "https_sni": check.https_sni,
            "https_verify_certificate": check.https_verify_certificate,
            "headers": check.headers,
            "healthy": tidy(json!(check.healthy)),
            "unhealthy": tidy(json!(check.unhealthy)),
        }))
    });
    let passive = (balancing.passive.as_ref())
        .map(|check| tidy(json!({ "type": check.kind, "healthy": tidy(json!(check.healthy)), "unhealthy": tidy(json!(check.unhealthy)) })));
    let mut upstream = json!({
        "algorithm": balancing.algorithm.map_or(json!("round-robin"), |algorithm| json!(algorithm)),
        "slots": balancing.slots,
        "sticky_sessions_cookie": balancing.sticky_cookie.as_ref().map(|cookie| &cookie.name),
        "sticky_sessions_cookie_path": balancing.sticky_cookie.as_ref().map(|cookie| &cookie.path),
        "healthchecks": tidy(json!({ "active": active, "passive": passive, "threshold": balancing.threshold })),
    });
    for (field, input) in [
        ("hash_on", &balancing.hash_on),
        ("hash_fallback", &balancing.hash_fallback),
    ] {
        let (source, name) = match input {
            None => continue,
            Some(HashOn::Ip) => ("ip", None),
            Some(HashOn::Consumer) => ("consumer", None),
            Some(HashOn::Path) => ("path", None),
            Some(HashOn::Header(name)) => ("header", Some(name)),
            Some(HashOn::QueryArg(name)) => ("query_arg", Some(name)),
            Some(HashOn::UriCapture(name)) => ("uri_capture", Some(name)),
            // A fallback cookie has no fields of its own.
            Some(HashOn::Cookie(cookie)) => {
                (upstream["hash_on_cookie"], upstream["hash_on_cookie_path"]) =
                    (json!(cookie.name), json!(cookie.path));
                ("cookie", None)
            }
        };
        upstream[field] = source.into();
        if let Some(name) = name {
            upstream[format!("{field}_{source}")] = name.as_str().into();
        }
    }
    upstream
}
