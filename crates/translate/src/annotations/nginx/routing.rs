//! The annotations for paths, hosts, redirects and headers.

use std::ops::RangeInclusive;

use tombolo_api::{Kind, Str, syntax};
use tombolo_model::Feature;
use tombolo_model::nginx::{SetHeader, Template};

use super::{Annotation, header_map, other_object, permitted_object};
use crate::annotations::table::{Input, ParseError, invalid};
use crate::annotations::values::{expected, go_boolean, integer, items};
use crate::nginx::declared::Declared;

const MAX_ALIASES: usize = 64;

#[rustfmt::skip]
pub(super) const CORS: &[Annotation] = &[
    set!(new "enable-cors", "Every response to an allowed origin gets the CORS headers, and its `OPTIONS` gets 204",
        |it, value| it.cors.is_enabled = go_boolean(value)?),
    Annotation::new("cors-allow-origin", "A list, in which `*.` stands for one label. By default `*`", origins),
    set!(new "cors-allow-methods", "By default `GET, PUT, POST, DELETE, PATCH, OPTIONS`", |it, value| it.cors.methods = Some(list(value)?)),
    set!(new "cors-allow-headers", "By default the usual ones", |it, value| it.cors.headers = Some(list(value)?)),
    set!(new "cors-expose-headers", "By default none", |it, value| it.cors.exposed = Some(list(value)?)),
    set!(new "cors-allow-credentials", "By default `true`", |it, value| it.cors.refuses_credentials = !go_boolean(value)?),
    set!(new "cors-max-age", "By default 1728000", |it, value| it.cors.max_age = Some(integer(value)?)),
];

#[rustfmt::skip]
pub(super) const REDIRECTS: &[Annotation] = &[
    set!(plain "ssl-redirect", "308 to HTTPS for a host that has a certificate. On by default on an nginx-like class",
        |it, value| it.ssl_redirect = go_boolean(value)?),
    set!(plain "force-ssl-redirect", "308 to HTTPS always", |it, value| it.force_ssl_redirect = go_boolean(value)?),
    set!(new "preserve-trailing-slash", "On an nginx-like class that redirect drops a final `/`, unless this is set",
        |it, value| it.redirects.keep_trailing_slash = go_boolean(value)?),
    set!(new "use-port-in-redirects", "Redirects name the port", |it, value| it.redirects.name_the_port = go_boolean(value)?),
    set!(new "relative-redirects", "One to a mere path stays so", |it, value| it.redirects.are_relative = go_boolean(value)?),
    set!(new "app-root", "The host's `/` gets 302 to this path", |it, value| {
        if !value.starts_with('/') || value == "/" {
            return Err(expected("a path below /"));
        }
        it.app_root = Some(it.template(value)?);
    }),
    set!(new "from-to-www-redirect", "The host with or without `www.` leads here", |it, value| it.from_to_www_redirect = go_boolean(value)?),
    set!(new "permanent-redirect", "301 to this URL", |it, value| it.permanent_redirect.url = Some(it.template(value)?)),
    set!(new "permanent-redirect-code", "Another status for it", |it, value| it.permanent_redirect.code = Some(code(value, 300..=308)?)),
    set!(new "temporal-redirect", "302 to this URL, before any other", |it, value| it.temporal_redirect.url = Some(it.template(value)?)),
    set!(new "temporal-redirect-code", "Another status for it", |it, value| it.temporal_redirect.code = Some(code(value, 300..=307)?)),
];

#[rustfmt::skip]
pub(super) const PATHS: &[Annotation] = &[
    set!(plain "use-regex", "Paths are regular expressions, anchored at the start, ignoring case", |it, value| it.use_regex = go_boolean(value)?),
    Annotation::plain_guard("rewrite-target", "The new path, with `$1` to `$9` for the groups. A whole URL gets 302", rewrite_target),
    set!(new "x-forwarded-prefix", "Sent as `X-Forwarded-Prefix` with a rewritten path", |it, value| it.forwarded_prefix = Some(it.template(value)?)),
    Annotation::new("server-alias", "More names for all the host's paths", aliases),
    set!(new "upstream-vhost", "The backend's `Host`", |it, value| it.set_backend_header("host", value)?),
    Annotation::guard("custom-headers", "A ConfigMap of headers for the response", custom_headers),
    set!(new "connection-proxy-header", "With `close`, a connection to the backend serves one request", |it, value| {
        it.proxying.closes_connections = match value.to_ascii_lowercase().as_str() {
            "close" => true,
            "keep-alive" | "upgrade" => false,
            _ => return Err(expected("close or keep-alive")),
        };
    }),
];

fn code(value: &str, range: RangeInclusive<u16>) -> Result<u16, ParseError> {
    let why = || expected(&format!("from {} to {}", range.start(), range.end()));
    value
        .parse()
        .ok()
        .filter(|it| range.contains(it))
        .ok_or_else(why)
}

fn list(value: &str) -> Result<Str, ParseError> {
    let value = value.lines().map(str::trim).collect::<Vec<_>>().join(" ");
    let is_fit = items(&value).all(syntax::is_token);
    is_fit
        .then(|| value.into())
        .ok_or_else(|| expected("a list of names, with commas between them"))
}

fn origins(declared: &mut Declared, input: &mut Input<'_, '_>) -> Result<(), ParseError> {
    if items(input.value).any(|it| it == "*") {
        return Ok(());
    }
    let is_origin = |text: &&str| match text.split_once("://") {
        Some((_, authority)) => authority
            .trim_start_matches("*.")
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-.:".contains(&byte)),
        None => *text == "null",
    };
    // Those that are fit stay, and the others must not leave it open to all.
    declared.cors.origins = Some(
        items(input.value)
            .filter(is_origin)
            .map(|it| it.to_ascii_lowercase().into())
            .collect(),
    );
    match items(input.value).find(|it| !is_origin(it)) {
        Some(unfit) => Err(invalid(format!(
            "holds {unfit:?}, which is no origin such as https://*.shop.test"
        ))),
        None => Ok(()),
    }
}

fn rewrite_target(declared: &mut Declared, input: &mut Input<'_, '_>) -> Result<(), ParseError> {
    let target = input.value;
    let data_plane = input.cx.config.data_plane();
    if Feature::of_text(target).is_some_and(|feature| data_plane.supports(feature).is_err()) {
        return Err(invalid("holds code"));
    }
    let before = declared.rewrite_target.replace(target.into());
    if declared.rewrites_by_script() {
        let is_served = data_plane
            .supports(Feature::NginxAnnotations)
            .map_err(|_| expected("a path with no query"));
        is_served
            .and_then(|()| declared.template(target))
            .inspect_err(|_| declared.rewrite_target = before)?;
        declared.needs_location = true;
    }
    Ok(())
}

fn aliases(declared: &mut Declared, input: &mut Input<'_, '_>) -> Result<(), ParseError> {
    let lower = input.value.to_ascii_lowercase();
    let names: Vec<Str> = items(&lower)
        .flat_map(str::split_whitespace)
        .map(Str::from)
        .collect();
    if names.len() > MAX_ALIASES || !names.iter().all(|name| syntax::is_hostname(name)) {
        return Err(expected(&format!(
            "up to {MAX_ALIASES} host names, with no pattern but a leading *."
        )));
    }
    declared.aliases = names;
    Ok(())
}

fn custom_headers(declared: &mut Declared, input: &mut Input<'_, '_>) -> Result<(), ParseError> {
    let controller = declared.controller.as_deref();
    // There, the list of allowed headers is what keeps another namespace's entries private.
    let id = match controller {
        Some(_) => other_object(input, Kind::ConfigMap)?,
        None => permitted_object(None, input, Kind::ConfigMap)?,
    };
    for (name, value) in header_map(id, input)? {
        let header = SetHeader::always(name, Template::text(value.trim()));
        if controller.is_some_and(|it| !it.allowed_response_headers.contains(&header.name)) {
            return Err(invalid(format!(
                "sets {name}; add that to global-allowed-response-headers in the controller's ConfigMap"
            )));
        }
        declared.custom_headers.set_headers.push(header);
    }
    Ok(())
}
