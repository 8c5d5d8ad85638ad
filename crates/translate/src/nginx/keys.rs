//! The keys of the controller's ConfigMap. Many have the name of an annotation, and are its default.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;
use tombolo_api::{Map, ObjectRef, Str};
use tombolo_model::nginx::{
    Block, Blocked, FieldName, Global, Part, SetHeader, Template, Variable,
};
use tombolo_model::{Compression, Encoding, Feature, ListenerSettings, PatternBudget};

use super::controller::Controller;
use super::snippet::{self, Place};
use super::{telemetry, tls};
use crate::annotations::nginx::{self as annotations, Risk, header_map, other_object};
use crate::annotations::table::{Input, ParseError, Row, invalid, may_restrict};
use crate::annotations::values::{expected, go_boolean, integer, items, ranges, size};
use crate::engine::Context;
use crate::fault::Fault;

/// The keys that are the defaults of the annotations of their names.
const DEFAULTS: [&str; 35] = [
    "client-body-buffer-size",
    "custom-http-errors",
    "denylist-source-range",
    "disable-proxy-intercept-errors",
    "enable-opentelemetry",
    "force-ssl-redirect",
    "limit-rate",
    "limit-rate-after",
    "load-balance",
    "opentelemetry-operation-name",
    "opentelemetry-trust-incoming-span",
    "preserve-trailing-slash",
    "proxy-body-size",
    "proxy-buffer-size",
    "proxy-buffering",
    "proxy-buffers-number",
    "proxy-busy-buffers-size",
    "proxy-connect-timeout",
    "proxy-cookie-domain",
    "proxy-cookie-path",
    "proxy-http-version",
    "proxy-max-temp-file-size",
    "proxy-next-upstream",
    "proxy-next-upstream-timeout",
    "proxy-next-upstream-tries",
    "proxy-read-timeout",
    "proxy-redirect-from",
    "proxy-redirect-to",
    "proxy-request-buffering",
    "proxy-send-timeout",
    "relative-redirects",
    "service-upstream",
    "ssl-redirect",
    "use-port-in-redirects",
    "whitelist-source-range",
];

/// Those that size or tune nginx, that only its admission webhook reads, or that ingress-nginx accepts
/// and never applies. One that ends in `-` stands for all that start so.
const MOOT: [&str; 51] = [
    "access-log-params",
    "app-root",
    "brotli-level",
    "brotli-types",
    "client-body-timeout",
    "client-header-",
    "debug-connections",
    "default-type",
    "disable-ipv6",
    "disable-ipv6-dns",
    "enable-access-log-for-default-backend",
    "enable-aio-write",
    "enable-auth-access-log",
    "enable-multi-accept",
    "enable-serial-reloads",
    "error-log-level",
    "grpc-buffer-size-kb",
    "gzip-disable",
    "gzip-level",
    "gzip-types",
    "http2-max-",
    "ignore-invalid-headers",
    "keep-alive-requests",
    "limit-conn-zone-variable",
    "lua-shared-dicts",
    "map-hash-",
    "max-worker-",
    "nginx-status-",
    "proxy-headers-hash-",
    "proxy-protocol-header-timeout",
    "proxy-ssl-location-only",
    "proxy-stream-next-",
    "proxy-stream-responses",
    "reuse-port",
    "server-name-hash-",
    "ssl-buffer-size",
    "ssl-dh-param",
    "ssl-early-data",
    "ssl-ecdh-curve",
    "ssl-session-",
    "strict-validate-path-type",
    "upstream-hash-by",
    "upstream-hash-by-",
    "upstream-keepalive-",
    "variables-hash-",
    "worker-cpu-affinity",
    "worker-processes",
    "otel-max-",
    "otel-schedule-delay-millis",
    "geoip2-autoreload-in-minutes",
    "opentelemetry-config",
];

/// The settings, and what several keys decide together.
#[derive(Default)]
pub(crate) struct Reading {
    controller: Controller,
    global: Global,
    block: Block,
    listener: ListenerSettings,
    hsts: Hsts,
    uses_real_ip: bool,
    address_header: Option<Str>,
    encodings: Vec<Encoding>,
    min_bytes: Option<u64>,
    retries_any_method: bool,
    is_log_off: bool,
}

#[derive(Default)]
struct Hsts {
    is_off: bool,
    max_age: Option<u64>,
    omits_subdomains: bool,
    preloads: bool,
}

type Key = Row<Reading>;

macro_rules! switch {
    ($name:literal, $effect:literal, |$reading:ident, $on:ident| $set:expr) => {
        Key::new($name, $effect, |$reading, input| {
            let $on = go_boolean(input.value)?;
            $set;
            Ok(())
        })
    };
}

#[rustfmt::skip]
pub(crate) const KEYS: &[Key] = &[
    switch!("use-forwarded-headers", "Believes the client's address, scheme, host and port that a trusted proxy names",
        |it, on| it.listener.believes_forwarded = on),
    switch!("enable-real-ip", "Believes the address alone", |it, on| it.uses_real_ip = on),
    switch!("use-proxy-protocol", "Connections start with a PROXY header", |it, on| it.listener.accepts_proxy_protocol = on),
    Key::guard("proxy-real-ip-cidr", "The trusted proxies. By default, everybody", |it, input| {
        it.listener.trusted_proxies = Some(ranges(input.value).map_err(invalid)?);
        Ok(())
    }),
    Key::guard("forwarded-for-header", "The header in which they name the client", |it, input| {
        it.address_header = Some(annotations::header_name(input.value)?.into());
        Ok(())
    }),
    switch!("compute-full-forwarded-for", "`X-Forwarded-For` lists every hop", |it, on| it.global.forwards_all_hops = on),
    Key::new("keep-alive", "Seconds that a client's connection may be idle", |it, input| {
        it.listener.idle_timeout = Some(Duration::from_secs(integer::<u32>(input.value)?.max(1).into()));
        Ok(())
    }),
    Key::new("large-client-header-buffers", "Raises the limit on a request's head to their sum, up to 256 KiB", header_buffers),
    switch!("retry-non-idempotent", "As `non_idempotent` in `proxy-next-upstream`", |it, on| it.retries_any_method = on),
    Key::new("http-redirect-code", "The status of a redirect to HTTPS", |it, input| {
        it.global.https_redirect_status = status(input.value, &[301, 302, 307, 308])?;
        Ok(())
    }),
    switch!("hsts", "Responses over TLS get `Strict-Transport-Security`", |it, on| it.hsts.is_off = !on),
    Key::new("hsts-max-age", "Its seconds", |it, input| {
        it.hsts.max_age = Some(integer(input.value)?);
        Ok(())
    }),
    switch!("hsts-include-subdomains", "It covers subdomains", |it, on| it.hsts.omits_subdomains = !on),
    switch!("hsts-preload", "It has `preload`", |it, on| it.hsts.preloads = on),
    Key::guard("ssl-protocols", "Narrows TLS to 1.2 or to 1.3. Older versions are never spoken", |it, input| {
        it.listener.tls.only_version = tls::only_version(input.value).map_err(invalid)?;
        Ok(())
    }),
    Key::new("ssl-ciphers", "Narrows the ciphers of TLS 1.2", |it, input| {
        it.listener.tls.ciphers = Some(tls::ciphers(input.value).map_err(invalid)?);
        it.listener.tls.prefers_own_order = true;
        Ok(())
    }),
    switch!("use-http2", "Offers HTTP/2", |it, on| it.listener.is_http2_off = !on),
    switch!("ssl-reject-handshake", "A name with no certificate gets no self-signed one",
        |it, on| it.listener.has_last_resort_certificate = !on),
    Key::guard("proxy-set-headers", "A ConfigMap of headers for every backend", |it, input| {
        let names = &mut it.controller.defaults.names;
        for (name, value) in header_map(other_object(input, tombolo_api::Kind::ConfigMap)?, input)? {
            it.block.backend_headers.extend(snippet::backend_header(names, name, value).map_err(invalid)?);
        }
        Ok(())
    }),
    Key::new("add-headers", "A ConfigMap of headers for every response", |it, input| {
        for (name, value) in header_map(other_object(input, tombolo_api::Kind::ConfigMap)?, input)? {
            let value = it.controller.defaults.names.template(value.trim()).map_err(invalid)?;
            it.block.set_headers.push(SetHeader::always(name, value));
        }
        Ok(())
    }),
    Key::new("hide-headers", "Backends' headers that clients do not get", |it, input| {
        it.block.hidden_headers = items(input.value).map(annotations::header_name).collect::<Result<_, _>>()?;
        Ok(())
    }),
    switch!("server-tokens", "Responses have `Server: tombolo`", |it, on| it.global.names_itself = on),
    switch!("allow-backend-server-header", "They keep the backend's `Server`", |it, on| it.global.keeps_server_header = on),
    switch!("enable-underscores-in-headers", "Headers with `_` in their names are passed on", |it, on| it.listener.drops_underscores = !on),
    switch!("generate-request-id", "A request with no `X-Request-ID` gets one", |it, on| it.global.makes_request_ids = on),
    switch!("proxy-add-original-uri-header", "Backends get `X-Original-URI`", |it, on| {
        let name = FieldName(HeaderName::from_static("x-original-uri"));
        it.block.backend_headers.extend(on.then(|| (name, Template(vec![Part::Variable(Variable::RequestUri)]))));
    }),
    Key::guard("block-cidrs", "These clients get 403", |it, input| {
        it.global.blocked_ranges = ranges(input.value).map_err(invalid)?;
        Ok(())
    }),
    Key::guard("block-user-agents", "So do these. `~` starts a pattern, and `~*` one that ignores case", |it, input| {
        it.global.blocked_user_agents = blocked(input.value)?;
        Ok(())
    }),
    Key::guard("block-referers", "Likewise", |it, input| {
        it.global.blocked_referers = blocked(input.value)?;
        Ok(())
    }),
    Key::new("no-auth-locations", "Ingresses' paths that start so need no password and no auth server", |it, input| {
        it.controller.paths_without_auth = list(input.value);
        Ok(())
    }),
    Key::new("no-tls-redirect-locations", "Those that start so are not sent to HTTPS", |it, input| {
        it.controller.paths_without_redirect = list(input.value);
        Ok(())
    }),
    Key::new("limit-req-status-code", "What a request past its rate gets", |it, input| {
        it.global.rate_limit_status = error_status(input.value)?;
        Ok(())
    }),
    Key::new("limit-conn-status-code", "What one past `limit-connections` gets", |it, input| {
        it.global.connection_limit_status = error_status(input.value)?;
        Ok(())
    }),
    switch!("allow-snippet-annotations", "Snippets are read, if the risk level is `Critical` too", |it, on| it.controller.allows_snippets = on),
    switch!("allow-cross-namespace-resources", "Annotations may name other namespaces' Secrets and ConfigMaps",
        |it, on| it.controller.allows_other_namespaces = on),
    Key::guard("annotations-risk-level", "An Ingress with a riskier annotation answers 500", |it, input| {
        it.controller.most_risk = Risk::named(input.value).ok_or_else(|| expected("Low, Medium, High or Critical"))?;
        Ok(())
    }),
    Key::guard("annotation-value-word-blocklist", "So does one with such a word in an annotation", |it, input| {
        it.controller.blocked_words = list(input.value);
        Ok(())
    }),
    Key::new("global-allowed-response-headers", "Those that `custom-headers` may set", |it, input| {
        it.controller.allowed_response_headers = list(&input.value.to_ascii_lowercase());
        Ok(())
    }),
    Key::guard("server-snippet", "A [snippet](#snippets) for every host", |it, input| {
        it.controller.server_snippet = Some(annotations::whole_snippet(input.value, Place::Server)?);
        Ok(())
    }),
    Key::guard("location-snippet", "One for every path", |it, input| {
        let snippet = annotations::whole_snippet(input.value, Place::Location)?;
        it.controller.defaults.names.extend(&snippet.names);
        it.controller.location_snippet = Some(snippet);
        Ok(())
    }),
    switch!("use-gzip", "Text is compressed", |it, on| it.encodings.extend(on.then_some(Encoding::Gzip))),
    switch!("enable-brotli", "Likewise", |it, on| it.encodings.splice(..0, on.then_some(Encoding::Brotli))),
    Key::new("gzip-min-length", "From this many bytes on", min_length),
    Key::new("brotli-min-length", "Likewise", min_length),
    Key::new("skip-access-log-urls", "Requests for these leave no line in the access log", |it, input| {
        it.global.unlogged_targets = list(input.value);
        Ok(())
    }),
    switch!("disable-access-log", "No request does", |it, on| it.is_log_off |= on),
    switch!("disable-http-access-log", "Likewise", |it, on| it.is_log_off |= on),
    Key::new("log-format-upstream", "The [line of the access log](access-log.md#ingress-nginx)", |it, input| {
        it.global.log_format = Some(telemetry::log_format(input));
        Ok(())
    }),
    Key::new("log-format-escape-json", "Its values are escaped for JSON", |it, input| {
        if go_boolean(input.value)? && it.global.log_format.is_none() {
            it.global.log_format = Some(telemetry::log_format(input));
        }
        Ok(())
    }),
    Key::new("otlp-collector-host", "None if `--otlp-endpoint` names [that host](tracing.md#ingress-nginx)", |_, input| telemetry::check_collector(input)),
    Key::new("otlp-collector-port", "None: the flag has the port", |_, input| integer::<u16>(input.value).map(drop)),
    Key::new("otel-service-name", "The service of the spans", |it, input| {
        it.controller.defaults.tracing.service_name = Some(input.value.into());
        Ok(())
    }),
    Key::new("otel-sampler", "Which traces are recorded: `AlwaysOn`, `AlwaysOff` or `TraceIdRatioBased`", |it, input| {
        it.controller.defaults.tracing.ratio = Some(telemetry::sampler(input)?);
        Ok(())
    }),
    Key::new("otel-sampler-ratio", "The share, with the last of those", |_, input| telemetry::ratio(input.value).map(drop)),
    switch!("otel-sampler-parent-based", "`false` lets the sampler overrule a client's choice", |it, on| it.controller.defaults.tracing.overrules_parent = !on),
];

/// Returns the faults that must close the class. It reports the others itself.
pub(super) fn read(cx: &mut Context<'_>, id: &ObjectRef, data: &Map) -> (Controller, Vec<Fault>) {
    let mut controller = Controller::with_defaults(cx.config.data_plane());
    let mut reading = Reading {
        global: Arc::unwrap_or_clone(std::mem::take(&mut controller.global)),
        listener: Arc::unwrap_or_clone(std::mem::take(&mut controller.listener)),
        controller,
        ..Reading::default()
    };
    let mut closing = Vec::new();
    for (key, value) in data {
        let input = Input {
            cx,
            owner: id,
            ending: "",
            value: value.trim(),
            all: data,
        };
        let Err((fault, guards)) = reading.set(key, input) else {
            continue;
        };
        let field = format!("data.{key}");
        if guards && !cx.config.nginx.ignored_keys.contains(key) {
            closing.push(fault.map_message(|why| format!("{why}, and may restrict access; once something else does that, --nginx-ignore-key={key} serves without it")).at(field));
        } else {
            cx.warn(
                id,
                "IgnoredKey",
                field,
                format_args!("{fault}, and has no effect"),
            );
        }
    }
    let controller = reading.finish();
    let listener = &controller.listener;
    if listener.client_address_header.is_some() && listener.trusted_proxies.is_none() {
        cx.warn(id, "TrustsEverybody", "data.proxy-real-ip-cidr", "is not set, so any client can choose the address that allow-lists and limits see; list your load balancers");
    }
    (controller, closing)
}

impl Reading {
    /// The error says whether the key may restrict access.
    fn set(&mut self, key: &str, input: Input<'_, '_>) -> Result<(), (Fault, bool)> {
        let is_moot = |name: &&str| *name == key || (name.ends_with('-') && key.starts_with(name));
        let as_annotation = if key.starts_with("global-auth-") {
            key.strip_prefix("global-")
        } else {
            DEFAULTS.contains(&key).then_some(key)
        };
        let value = input.value;
        // An empty list of exceptions is not the default one.
        if (value.is_empty() && !key.starts_with("no-")) || MOOT.iter().any(is_moot) {
            return Ok(());
        }
        let (outcome, guards) = if let Some(row) = as_annotation.and_then(annotations::row) {
            (row.apply(&mut self.controller.defaults, input), row.guards)
        } else if let Some(row) = KEYS.iter().find(|row| row.name == key) {
            (row.apply(self, input), row.guards)
        } else if ["false", "off"].contains(&value) {
            (Ok(()), false)
        } else {
            (Err(unsupported(key)), may_restrict(key, value))
        };
        outcome.map_err(|error| (error.into_fault(), guards))
    }

    fn finish(mut self) -> Controller {
        let Hsts {
            is_off,
            max_age,
            omits_subdomains,
            preloads,
        } = self.hsts;
        let subdomains = if omits_subdomains {
            ""
        } else {
            "; includeSubDomains"
        };
        let preload = if preloads { "; preload" } else { "" };
        self.global.hsts = (!is_off).then(|| {
            format!(
                "max-age={}{subdomains}{preload}",
                max_age.unwrap_or(31_536_000)
            )
            .into()
        });
        self.global.compression = (!self.encodings.is_empty()).then(|| Compression {
            encodings: self.encodings,
            min_bytes: self.min_bytes.unwrap_or(256),
        });
        self.block.is_logged = self.is_log_off.then_some(false);
        self.global.block = Arc::new(self.block);
        self.global.follows_forwarded_host = self.listener.believes_forwarded;
        self.global.address_header.clone_from(&self.address_header);
        // A PROXY header names the client already.
        if (self.uses_real_ip || self.listener.believes_forwarded)
            && !self.listener.accepts_proxy_protocol
        {
            self.listener.client_address_header =
                Some(self.address_header.unwrap_or("x-forwarded-for".into()));
        }
        let defaults = &mut self.controller.defaults;
        if self.retries_any_method {
            defaults.next_upstream().any_method = true;
        }
        Controller {
            global_auth: std::mem::take(&mut defaults.auth),
            retries_any_method: self.retries_any_method,
            global: Arc::new(self.global),
            listener: Arc::new(self.listener),
            ..self.controller
        }
    }
}

fn unsupported(key: &str) -> ParseError {
    invalid(match key {
        "enable-modsecurity" | "enable-owasp-modsecurity-crs" | "modsecurity-snippet" => {
            "asks for a firewall, which tombolo is not; put one in front"
        }
        "worker-shutdown-timeout" => "is a matter of the process; use --drain-timeout",
        _ => "is not supported",
    })
}

impl Key {
    const fn new(
        name: &'static str,
        effect: &'static str,
        parse: fn(&mut Reading, &mut Input<'_, '_>) -> Result<(), ParseError>,
    ) -> Self {
        Self {
            name,
            guards: false,
            needs: Some(Feature::NginxAnnotations),
            effect,
            parse,
        }
    }

    const fn guard(
        name: &'static str,
        effect: &'static str,
        parse: fn(&mut Reading, &mut Input<'_, '_>) -> Result<(), ParseError>,
    ) -> Self {
        Self {
            guards: true,
            ..Self::new(name, effect, parse)
        }
    }
}

fn list(value: &str) -> Vec<Str> {
    items(value).map(Str::from).collect()
}

fn status(value: &str, allowed: &[u16]) -> Result<u16, ParseError> {
    value
        .parse()
        .ok()
        .filter(|it| allowed.contains(it))
        .ok_or_else(|| expected(&format!("one of {allowed:?}")))
}

fn error_status(value: &str) -> Result<u16, ParseError> {
    value
        .parse()
        .ok()
        .filter(|it| (400..=599).contains(it))
        .ok_or_else(|| expected("a status from 400 to 599"))
}

fn min_length(reading: &mut Reading, input: &mut Input<'_, '_>) -> Result<(), ParseError> {
    reading.min_bytes = Some(size(input.value)?);
    Ok(())
}

fn header_buffers(reading: &mut Reading, input: &mut Input<'_, '_>) -> Result<(), ParseError> {
    const MOST: u64 = 256 * 1024;
    let (count, each) = input
        .value
        .split_once(' ')
        .ok_or_else(|| expected("a number and a size, such as 4 16k"))?;
    let bytes = integer::<u64>(count)?.saturating_mul(size(each.trim())?);
    reading.listener.max_header_bytes = Some(bytes.min(MOST) as usize);
    Ok(())
}

fn blocked(value: &str) -> Result<Vec<Blocked>, ParseError> {
    let mut names = super::variables::Names::default();
    let mut budget = PatternBudget::default();
    let mut read = |item: &str| {
        let item = item.trim_matches(['"', '\'']);
        match (item.strip_prefix("~*"), item.strip_prefix('~')) {
            (Some(pattern), _) => names
                .pattern(&format!("(?i){pattern}"), &mut budget)
                .map(Blocked::Pattern),
            (None, Some(pattern)) => names.pattern(pattern, &mut budget).map(Blocked::Pattern),
            (None, None) => Ok(Blocked::Text(item.into())),
        }
    };
    items(value)
        .map(|item| read(item).map_err(invalid))
        .collect()
}

/// For the manual, in Markdown.
pub(crate) fn to_markdown() -> String {
    let quoted = |names: &[&str]| {
        names
            .iter()
            .map(|name| {
                format!(
                    "`{}`",
                    if name.ends_with('-') {
                        format!("{name}*")
                    } else {
                        (*name).to_owned()
                    }
                )
            })
            .collect::<Vec<_>>()
            .join(", ")
    };
    format!(
        "{}\nThese are the defaults of the annotations of their names, as `global-auth-*` are of `auth-*`: {}.\n\nThese have no meaning here, and are accepted: {}.\n",
        crate::annotations::table::to_markdown("Key", KEYS),
        quoted(&DEFAULTS),
        quoted(&MOOT),
    )
}
