//! The annotations that keep clients out, or slow them.

use std::time::Duration;

use tombolo_api::{Kind, syntax};
use tombolo_model::nginx::Demand;
use tombolo_model::{PatternBudget, is_structural_header};

use super::{Annotation, header_map, header_name, permitted_object, sibling, snippets};
use crate::annotations::table::{Input, ParseError, invalid};
use crate::annotations::values::{expected, go_boolean, integer, items, nginx_time, ranges};
use crate::nginx::declared::Declared;
use crate::nginx::remote::Url;
use crate::nginx::snippet::{self, Place};

const POOLED: &str = "None: connections to the server are always reused";

#[rustfmt::skip]
pub(super) const EXTERNAL: &[Annotation] = &[
    set!(guard "auth-url", "Is asked about each request. 2xx passes, 401 and 403 refuse, and anything else is 500. \
        An outside host or another namespace needs `--allow-callout`",
        |it, value| it.auth.url = Some(Url::parse(value, &mut it.names).map_err(invalid)?)),
    set!(guard "auth-method", "The method to ask with", |it, value| it.auth.method = Some(method(value)?.into())),
    set!(new "auth-signin", "Where a 401 leads, with the way back in `rd`", |it, value| {
        it.template(value)?;
        it.auth.sign_in = Some(value.into());
    }),
    set!(new "auth-signin-redirect-param", "Another name for `rd`",
        |it, value| it.auth.sign_in_parameter = Some(header_name(value).map(|_| value.replace('$', ""))?.into())),
    set!(guard "auth-response-headers", "The headers of its answer that the backend gets, in place of the client's", |it, value| {
        it.auth.response_headers = items(value).map(header_name).collect::<Result<_, _>>()?;
        it.auth.response_headers.retain(|name| !is_structural_header(name.0.as_str()));
    }),
    Annotation::guard("auth-proxy-set-headers", "A ConfigMap of more headers to send it", auth_headers),
    set!(new "auth-request-redirect", "Sent as `X-Auth-Request-Redirect`", |it, value| it.auth.request_redirect = Some(it.template(value)?)),
    set!(new "auth-always-set-cookie", "Its cookies reach the client with errors too", |it, value| it.auth.always_sets_cookies = go_boolean(value)?),
    set!(new "auth-cache-key", "Its answers are kept by this value, unless that is empty", |it, value| it.auth.cache_key = Some(it.template(value)?)),
    set!(new "auth-cache-duration", "Which and for how long, by default `200 202 401 5m`", |it, value| it.auth.cache_lifetimes = lifetimes(value)?),
    Annotation::guard("auth-snippet", "`proxy_set_header` for the call", auth_snippet),
    set!(plain "enable-global-auth", "`false` leaves the ConfigMap's `global-auth-url` out", |it, value| it.is_out_of_global_auth = !go_boolean(value)?),
    Annotation::moot("auth-keepalive", POOLED),
    Annotation::moot("auth-keepalive-requests", POOLED),
    Annotation::moot("auth-keepalive-timeout", POOLED),
    Annotation::moot("auth-keepalive-share-vars", POOLED),
];

#[rustfmt::skip]
pub(super) const PASSWORDS: &[Annotation] = &[
    set!(guard "auth-type", "`basic` asks for a password, which the backend does not get", |it, value| it.password.is_wanted = match value {
        "basic" => true,
        "digest" => return Err(invalid("digest is not supported; make the Secret anew with htpasswd -B, and set basic")),
        _ => return Err(expected("basic")),
    }),
    Annotation::guard("auth-secret", "The Secret with the passwords", |it, input| {
        it.password.secret = Some(permitted_object(it.controller.as_deref(), input, Kind::OpaqueSecret)?);
        Ok(())
    }),
    set!(guard "auth-secret-type", "`auth-file` has htpasswd text under `auth`, and `auth-map` a key for each user",
        |it, value| it.password.is_map = match value {
            "auth-file" => false,
            "auth-map" => true,
            _ => return Err(expected("auth-file or auth-map")),
        }),
    set!(new "auth-realm", "What the browser is told", |it, value| {
        if !syntax::is_header_value(value) || value.contains(['"', '\\']) {
            return Err(invalid("may hold no quote, backslash or control character"));
        }
        it.password.realm = value.into();
    }),
];

#[rustfmt::skip]
pub(super) const CERTIFICATES: &[Annotation] = &[
    Annotation::guard("auth-tls-secret", "The whole host asks for a certificate from the Secret's `ca.crt` that `ca.crl` does not list. \
        Others get 400", |it, input| {
        it.certificate.secret = Some(permitted_object(it.controller.as_deref(), input, Kind::Secret)?);
        Ok(())
    }),
    set!(guard "auth-tls-verify-client", "`on`, `optional`, `optional_no_ca` or `off`", |it, value| match value {
        "on" => it.certificate.demand = Some(Demand::Required),
        "optional" => it.certificate.demand = Some(Demand::Optional),
        "optional_no_ca" => it.certificate.demand = Some(Demand::Unchecked),
        "off" => it.certificate.is_off = true,
        _ => return Err(expected("on, off, optional or optional_no_ca")),
    }),
    set!(new "auth-tls-verify-depth", "How many intermediates it may have, by default 1", |it, value| it.certificate.depth = Some(integer(value)?)),
    set!(new "auth-tls-error-page", "Where a client goes in place of the 400", |it, value| it.certificate.error_page = Some(it.template(value)?)),
    set!(guard "auth-tls-match-cn", "A pattern that its subject must match, or it gets 403",
        |it, value| it.certificate.subject = Some(it.names.pattern(value, &mut PatternBudget::default()).map_err(invalid)?)),
    set!(new "auth-tls-pass-certificate-to-upstream", "The backend gets it in `ssl-client-cert`",
        |it, value| it.certificate.is_passed_on = go_boolean(value)?),
];

#[rustfmt::skip]
pub(super) const SOURCES: &[Annotation] = &[
    Annotation::plain_guard("allowlist-source-range", "Other clients get 403", allow),
    Annotation::plain_guard("whitelist-source-range", "Its older name", |it, input| match sibling(input.all, "allowlist-source-range") {
        Some(_) => Ok(()),
        None => allow(it, input),
    }),
    set!(plain_guard "denylist-source-range", "These clients get 403", |it, value| it.deny = ranges(value).map_err(invalid)?),
    set!(new "satisfy", "With `any`, one of address, password and auth server suffices", |it, value| it.any_suffices = match value {
        "any" => true,
        "all" => false,
        _ => return Err(expected("any or all")),
    }),
];

#[rustfmt::skip]
pub(super) const LIMITS: &[Annotation] = &[
    set!(new "limit-rps", "Requests a second from one address, over all the Ingress's paths. More get 503",
        |it, value| it.limits.per_second = integer(value)?),
    set!(new "limit-rpm", "Requests a minute", |it, value| it.limits.per_minute = integer(value)?),
    set!(new "limit-burst-multiplier", "So many times the limit may come at once, by default 5",
        |it, value| it.limits.burst_multiplier = Some(integer::<u16>(value)?.into()).filter(|it| *it > 0)),
    set!(new "limit-connections", "Requests in progress from one address", |it, value| it.limits.others.at_once = Some(integer(value)?).filter(|it| *it > 0)),
    set!(new "limit-allowlist", "The clients that these limits leave out", |it, value| it.limits.others.exempt = ranges(value).map_err(invalid)?),
    Annotation::new("limit-whitelist", "Its older name", |it, input| {
        if sibling(input.all, "limit-allowlist").is_none() {
            it.limits.others.exempt = ranges(input.value).map_err(invalid)?;
        }
        Ok(())
    }),
    set!(new "limit-rate", "KiB a second for each response", |it, value| it.limits.others.bytes_per_second = kibibytes(value)?),
    set!(new "limit-rate-after", "The KiB that go at full speed first", |it, value| it.limits.others.unthrottled_bytes = kibibytes(value)?),
];

fn method(value: &str) -> Result<&str, ParseError> {
    let known = [
        "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE",
    ];
    known
        .contains(&value)
        .then_some(value)
        .ok_or_else(|| expected("a method such as GET or POST"))
}

fn kibibytes(value: &str) -> Result<Option<u64>, ParseError> {
    let count: u32 = integer(value)?;
    Ok((count > 0).then(|| u64::from(count) * 1024))
}

fn allow(declared: &mut Declared, input: &mut Input<'_, '_>) -> Result<(), ParseError> {
    let allowed = ranges(input.value).map_err(invalid)?;
    // Kong would take an empty list for no restriction.
    if allowed.is_empty() {
        return Err(invalid("lists no range"));
    }
    declared.allow = Some(allowed);
    Ok(())
}

fn auth_headers(declared: &mut Declared, input: &mut Input<'_, '_>) -> Result<(), ParseError> {
    let id = permitted_object(declared.controller.as_deref(), input, Kind::ConfigMap)?;
    for (name, value) in header_map(id, input)? {
        let header = snippet::backend_header(&mut declared.names, name, value).map_err(invalid)?;
        declared.auth.headers.extend(header);
    }
    Ok(())
}

fn auth_snippet(declared: &mut Declared, input: &mut Input<'_, '_>) -> Result<(), ParseError> {
    snippets::require_allowed(declared, input)?;
    let snippet = snippets::whole_snippet(input.value, Place::Auth)?;
    declared.names.extend(&snippet.names);
    let headers = snippet
        .block
        .input_headers
        .iter()
        .chain(&snippet.block.backend_headers);
    declared.auth.headers.extend(headers.cloned());
    Ok(())
}

/// Reads a list such as `200 202 10m, 401 30s`.
fn lifetimes(value: &str) -> Result<Vec<(u16, Duration)>, ParseError> {
    let malformed = || expected("statuses and a time, such as 200 202 5m");
    let mut lifetimes = Vec::new();
    for item in items(value) {
        let mut statuses = Vec::new();
        let mut time = Duration::ZERO;
        for word in item.split_whitespace() {
            match word.parse::<u16>() {
                Ok(status) => statuses.push(status),
                Err(_) => time += nginx_time(word).ok_or_else(malformed)?,
            }
        }
        if time.is_zero() {
            return Err(malformed());
        }
        if statuses.is_empty() {
            statuses.push(200);
        }
        lifetimes.extend(statuses.into_iter().map(|status| (status, time)));
    }
    Ok(lifetimes)
}
