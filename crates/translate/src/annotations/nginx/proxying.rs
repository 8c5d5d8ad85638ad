//! The annotations for how a backend is called, and for what happens when that fails.

use std::time::Duration;

use tombolo_api::{Kind, ObjectRef};
use tombolo_model::nginx::{NextUpstream, Replacement};
use tombolo_model::{BackendProtocol, PatternBudget};

use super::{Annotation, field, permitted_object};
use crate::annotations::table::{Input, ParseError, invalid};
use crate::annotations::values::{either, expected, go_boolean, integer, items, seconds, size};
use crate::engine::Context;
use crate::nginx::declared::Declared;
use crate::nginx::remote::Url;
use crate::nginx::{snippet, tls};
use crate::route::backends;

const STREAMED: &str = "None: bodies are streamed";
const MOST_TRIES: u16 = 16;

#[rustfmt::skip]
pub(super) const ERRORS: &[Annotation] = &[
    Annotation::new("default-backend", "A Service that takes the requests while the backend has no endpoints, and serves custom errors", |it, input| {
        let service = input.owner.sibling(Kind::Service, input.value);
        let found = backends::first_port(input.cx, &service).map_err(|fault| fault.map_message(|why| format!("cannot be applied: {why}")));
        it.errors.stand_in = Some(found.map_err(ParseError::Invalid)?);
        Ok(())
    }),
    set!(new "custom-http-errors", "Responses with these statuses give way to that Service's, or to `--nginx-default-backend`'s, or to a 404", |it, value| {
        let status = |item: &str| item.parse().ok().filter(|it| (300..=599).contains(it)).ok_or_else(|| expected("statuses from 300 to 599"));
        it.errors.statuses = items(value).map(status).collect::<Result<_, _>>()?;
    }),
    set!(new "disable-proxy-intercept-errors", "The backend's own do not", |it, value| it.errors.spare_backends = go_boolean(value)?),
    set!(new "mirror-target", "A URL that gets a copy of each request. `$request_uri` copies the path",
        |it, value| it.mirror.target = Some(Url::parse(value, &mut it.names).map_err(invalid)?)),
    set!(new "mirror-host", "The copy's `Host`", |it, value| it.mirror.host = Some(it.template(value)?)),
    set!(new "mirror-request-body", "`off` leaves its body out", |it, value| it.mirror.omits_body = !either(value, "on", "off")?),
];

#[rustfmt::skip]
pub(super) const PROXYING: &[Annotation] = &[
    Annotation::of_backend("backend-protocol", "`HTTP`, `HTTPS`, `GRPC`, `GRPCS`, or `AUTO_HTTP` for the client's scheme. `FCGI` answers 500", protocol),
    set!(plain "proxy-body-size", "A larger body gets 413. `0` is no limit", |it, value| it.max_body_bytes = Some(size(value)?).filter(|it| *it > 0)),
    Annotation::of_backend("proxy-connect-timeout", "Seconds to connect to the backend", |it, input| {
        it.timeouts.connect = Some(timeout(it, input)?);
        Ok(())
    }),
    Annotation::of_backend("proxy-read-timeout", "Seconds to wait for more of the response", |it, input| {
        it.timeouts.read = Some(timeout(it, input)?);
        Ok(())
    }),
    Annotation::of_backend("proxy-send-timeout", "Seconds for the backend to take more of the request", |it, input| {
        it.timeouts.write = Some(timeout(it, input)?);
        Ok(())
    }),
    Annotation::new("proxy-next-upstream", "After what another endpoint is tried: `error`, `timeout`, `invalid_header`, `http_NNN`, \
        `non_idempotent`, or `off`", next_upstream),
    set!(new "proxy-next-upstream-tries", "How many in all, by default 3 and at most 16",
        |it, value| it.next_upstream().tries = Some(integer(value)?).filter(|it| (1..=MOST_TRIES).contains(it)).unwrap_or(MOST_TRIES)),
    set!(new "proxy-next-upstream-timeout", "The seconds after which no other begins",
        |it, value| it.next_upstream().within = Some(Duration::from_secs(integer::<u32>(value)?.into())).filter(|it| !it.is_zero())),
    set!(new "proxy-request-buffering", "With `on`, a chunked body of up to 1 MiB reaches the backend with its length",
        |it, value| it.proxying.buffers_requests = either(value, "on", "off")?),
    set!(new "proxy-cookie-domain", "`FROM TO`, for that attribute of the backend's cookies", |it, value| it.block.cookie_domains = replacement(it, value)?),
    set!(new "proxy-cookie-path", "Likewise", |it, value| it.block.cookie_paths = replacement(it, value)?),
    set!(new "proxy-redirect-from", "The start of a backend's `Location` to replace", |it, value| it.proxy_redirect_from = Some(value.into())),
    set!(new "proxy-redirect-to", "What replaces it", |it, value| it.proxy_redirect_to = Some(value.into())),
    Annotation::plain("proxy-http-version", "`1.1`, which is what backends get in any case", |_, input| match input.value {
        "1.1" => Ok(()),
        _ => Err(expected("1.1")),
    }),
    Annotation::moot("proxy-buffering", STREAMED),
    Annotation::moot("proxy-buffer-size", STREAMED),
    Annotation::moot("proxy-buffers-number", STREAMED),
    Annotation::moot("proxy-busy-buffers-size", STREAMED),
    Annotation::moot("proxy-max-temp-file-size", STREAMED),
    Annotation::moot("client-body-buffer-size", STREAMED),
];

#[rustfmt::skip]
pub(super) const TLS: &[Annotation] = &[
    set!(guard "ssl-passthrough", "TLS for the host goes to the backend of `/` as it is. Source lists still hold",
        |it, value| it.proxying.is_passthrough = go_boolean(value)?),
    set!(new "ssl-ciphers", "Narrows the host's ciphers of TLS 1.2", |it, value| host_tls(it).ciphers = Some(tls::ciphers(value).map_err(invalid)?)),
    set!(new "ssl-prefer-server-ciphers", "`false` lets the client's order of them count", |it, value| host_tls(it).prefers_own_order = go_boolean(value)?),
    Annotation::guard("proxy-ssl-secret", "A Secret with the backend's `ca.crt`, and with `tls.crt` and `tls.key` to show it", |it, input| {
        it.backend_tls.secret = Some(permitted_object(it.controller.as_deref(), input, Kind::Secret)?);
        Ok(())
    }),
    set!(guard "proxy-ssl-verify", "`on` checks the backend's certificate",
        |it, value| it.backend_tls.verifies = either(value, "on", "off").or_else(|error| go_boolean(value).map_err(|_| error))?),
    set!(new "proxy-ssl-verify-depth", "How many intermediates it may have, by default 1", |it, value| it.backend_tls.depth = Some(integer(value)?)),
    set!(new "proxy-ssl-name", "The name that it must have", |it, value| it.backend_tls.name = Some(value.to_ascii_lowercase().into())),
    set!(new "proxy-ssl-server-name", "`on` sends that name as SNI", |it, value| it.backend_tls.sends_name = either(value, "on", "off")?),
    set!(new "proxy-ssl-protocols", "Narrows TLS to the backend to 1.2 or to 1.3",
        |it, value| it.backend_tls.choices.only_version = tls::only_version(value).map_err(invalid)?),
    set!(new "proxy-ssl-ciphers", "Narrows its ciphers of TLS 1.2", |it, value| it.backend_tls.choices.ciphers = Some(tls::ciphers(value).map_err(invalid)?)),
];

fn host_tls(declared: &mut Declared) -> &mut tombolo_model::TlsChoices {
    let of_class = declared
        .controller
        .as_ref()
        .map(|it| it.listener.tls.clone());
    declared
        .tls
        .get_or_insert_with(|| tombolo_model::TlsChoices {
            prefers_own_order: true,
            ..of_class.unwrap_or_default()
        })
}

fn protocol(declared: &mut Declared, input: &mut Input<'_, '_>) -> Result<(), ParseError> {
    declared.protocol = Some(match input.value.to_ascii_uppercase().as_str() {
        "HTTP" => BackendProtocol::Http1,
        "HTTPS" => BackendProtocol::Http1Tls,
        "GRPC" => BackendProtocol::Http2,
        "GRPCS" => BackendProtocol::Http2Tls,
        "AUTO_HTTP" => {
            declared.proxying.follows_scheme = true;
            declared.needs_location = true;
            BackendProtocol::Http1
        }
        "FCGI" => {
            let why = "FastCGI is not supported, so requests get 500; put a web server beside the backend";
            input.cx.error(
                input.owner,
                crate::annotations::table::UNSUPPORTED,
                field("backend-protocol"),
                why,
            );
            declared
                .block
                .extend(&tombolo_model::nginx::Block::closed(why.into()));
            declared.needs_location = true;
            return Ok(());
        }
        _ => return Err(expected("HTTP, HTTPS, GRPC, GRPCS or AUTO_HTTP")),
    });
    Ok(())
}

/// Where ingress-nginx's defaults hold, so does its reading: with a unit, it used the default.
fn timeout(declared: &Declared, input: &Input<'_, '_>) -> Result<Duration, ParseError> {
    let is_strict = declared.controller.is_some() || input.owner.kind == Kind::ConfigMap;
    if is_strict && input.value.ends_with('s') {
        return Err(expected("a bare number of seconds"));
    }
    seconds(input.value)
}

fn next_upstream(declared: &mut Declared, input: &mut Input<'_, '_>) -> Result<(), ParseError> {
    let mut next = NextUpstream {
        on_error: false,
        on_timeout: false,
        on_bad_response: false,
        statuses: Vec::new(),
        any_method: declared
            .controller
            .as_ref()
            .is_some_and(|it| it.retries_any_method),
        ..*declared.next_upstream()
    };
    for word in input.value.split_whitespace() {
        match word {
            "error" => next.on_error = true,
            "timeout" => next.on_timeout = true,
            "invalid_header" => next.on_bad_response = true,
            "non_idempotent" => next.any_method = true,
            "off" => {}
            _ if let Some(Ok(status @ 400..=599)) = word.strip_prefix("http_").map(str::parse) => {
                next.statuses.push(status)
            }
            _ => return Err(expected("words such as error, timeout, http_503 or off")),
        }
    }
    *declared.next_upstream() = next;
    Ok(())
}

fn replacement(declared: &mut Declared, value: &str) -> Result<Vec<Replacement>, ParseError> {
    // The second may be quoted, as in `/ "/; Secure"`.
    match value.split_once(char::is_whitespace) {
        Some((from, to)) => {
            let [from, to] = [from, to].map(|it| it.trim().trim_matches(['"', '\'']));
            Ok(vec![
                snippet::replacement(&mut declared.names, &mut PatternBudget::default(), from, to)
                    .map_err(invalid)?,
            ])
        }
        None if value == "off" => Ok(Vec::new()),
        None => Err(expected("FROM TO, or off")),
    }
}

/// Two annotations make the one edit.
pub(super) fn settle_redirect_edit(
    cx: &mut Context<'_>,
    ingress: &ObjectRef,
    declared: &mut Declared,
) {
    let is_set = |text: &&tombolo_api::Str| !["off", "default"].contains(&text.as_str());
    let (Some(from), Some(to)) = (
        declared.proxy_redirect_from.as_ref().filter(is_set),
        declared.proxy_redirect_to.as_ref().filter(is_set),
    ) else {
        return;
    };
    match snippet::replacement(&mut declared.names, &mut PatternBudget::default(), from, to) {
        Ok(edit) => declared.block.redirect_edits.push(edit),
        Err(why) => cx.warn(
            ingress,
            "IgnoredAnnotation",
            field("proxy-redirect-from"),
            format_args!("{why}, and has no effect"),
        ),
    }
}
