//! Kong's annotations.

use std::sync::Arc;

use tombolo_api::keys::KONG_PLUGINS;
use tombolo_api::{Map, ObjectRef, Str, syntax};
use tombolo_model::kong::Plugin;
use tombolo_model::{BackendProtocol, FieldMatch, ValueMatch, compile_regex};

use super::table::{Input, ParseError, Row, Table, invalid};
use super::values::{boolean, expected, items, millis};
use super::{ParsedAnnotations, ServiceAnnotations};
use crate::engine::Context;
use crate::fault::Fault;
use crate::kong::plugins;

pub(super) const PREFIX: &str = "konghq.com/";

/// Every path of an Ingress gets a copy of its header matches and lists.
const MAX_HEADERS: usize = 16;
const MAX_ITEMS: usize = 256;

/// Those of a route or an Ingress. Dropping one that narrows a route would widen it, so it guards.
pub(super) const ROUTE: Table<ParsedAnnotations> = Table {
    prefix: PREFIX,
    owns: |_| true,
    rows: &[
        Row {
            name: "strip-path",
            guards: false,
            needs: None,
            effect: "Removes the matched path",
            parse: |parsed, input| {
                parsed.policy.strip_path = boolean(input.value)?;
                Ok(())
            },
        },
        Row {
            name: "preserve-host",
            guards: false,
            needs: None,
            effect: "Passes `Host` on, which is the default",
            parse: |parsed, input| {
                parsed.policy.replace_host = !boolean(input.value)?;
                Ok(())
            },
        },
        Row {
            name: "protocols",
            guards: true,
            needs: None,
            effect: "Narrows what matches to plain HTTP or to TLS",
            parse: protocols,
        },
        Row {
            name: "https-redirect-status-code",
            guards: false,
            needs: None,
            effect: "What plain HTTP gets where `protocols` excludes it, by default 426",
            parse: |parsed, input| {
                parsed.redirects.status = match input.value.parse() {
                    Ok(426) => None,
                    Ok(status @ (301 | 302 | 307 | 308)) => Some(status),
                    _ => return Err(expected("301, 302, 307, 308 or 426")),
                };
                Ok(())
            },
        },
        Row {
            name: "methods",
            guards: true,
            needs: None,
            effect: "Narrows what matches to these methods",
            parse: |parsed, input| {
                let methods = input.value.to_ascii_uppercase();
                parsed.methods = list(&methods, syntax::is_token, "HTTP methods")?;
                Ok(())
            },
        },
        Row {
            name: "headers.NAME",
            guards: true,
            needs: None,
            effect: "Narrows what matches to these values of the header, or with `~*` to a pattern",
            parse: header,
        },
        Row {
            name: "snis",
            guards: true,
            needs: None,
            effect: "Narrows what matches to these TLS server names",
            parse: |parsed, input| {
                let names = input.value.to_ascii_lowercase();
                parsed.policy.server_names = list(&names, syntax::is_hostname, "host names")?;
                Ok(())
            },
        },
        Row {
            name: "regex-prefix",
            guards: false,
            needs: None,
            effect: "On an Ingress, replaces `/~`, which marks an `ImplementationSpecific` path as \
                     a regular expression",
            parse: |parsed, input| {
                parsed.regex_marker = (!input.value.is_empty()).then(|| input.value.into());
                Ok(())
            },
        },
        Row {
            name: "plugins",
            guards: true,
            needs: None,
            effect: "The [plugins](#plugins) to run",
            parse: |parsed, input| {
                parsed.policy.plugins = named_plugins(input)?;
                Ok(())
            },
        },
        Row {
            name: "tags",
            guards: false,
            needs: None,
            effect: "None",
            parse: |_, _| Ok(()),
        },
    ],
};

/// Those of a Service or a facade.
pub(super) const SERVICE: Table<ServiceAnnotations> = Table {
    prefix: PREFIX,
    owns: |_| true,
    rows: &[
        Row {
            name: "upstream-policy",
            guards: false,
            needs: None,
            effect: "Names a KongUpstreamPolicy",
            parse: |_, _| Ok(()),
        },
        Row {
            name: "host-header",
            guards: false,
            needs: None,
            effect: "Sent as `Host` by routes that do not preserve the client's",
            parse: |parsed, input| {
                if !syntax::is_path_text(input.value) || input.value.contains('/') {
                    return Err(expected("a host name"));
                }
                parsed.options.host_header = Some(input.value.into());
                Ok(())
            },
        },
        Row {
            name: "path",
            guards: false,
            needs: None,
            effect: "Put in front of the forwarded path",
            parse: |parsed, input| {
                if !input.value.starts_with('/') || !syntax::is_path_text(input.value) {
                    return Err(expected("a path that starts with '/'"));
                }
                parsed.options.path = Some(input.value.into());
                Ok(())
            },
        },
        Row {
            name: "protocol",
            guards: true,
            needs: None,
            effect: "What the backend speaks",
            parse: |parsed, input| {
                parsed.protocol = protocol(input.value)?;
                Ok(())
            },
        },
        Row {
            name: "retries",
            guards: false,
            needs: None,
            effect: "How many more attempts may follow the first",
            parse: |parsed, input| {
                let Ok(retries @ ..=32767) = input.value.parse() else {
                    return Err(expected("0 to 32767"));
                };
                parsed.options.retries = Some(retries);
                Ok(())
            },
        },
        Row {
            name: "connect-timeout",
            guards: false,
            needs: None,
            effect: "Milliseconds to connect to the backend",
            parse: |parsed, input| {
                parsed.options.timeouts.connect = Some(millis(input.value)?);
                Ok(())
            },
        },
        Row {
            name: "read-timeout",
            guards: false,
            needs: None,
            effect: "Milliseconds to wait for more of the response",
            parse: |parsed, input| {
                parsed.options.timeouts.read = Some(millis(input.value)?);
                Ok(())
            },
        },
        Row {
            name: "write-timeout",
            guards: false,
            needs: None,
            effect: "Milliseconds for the backend to take more of the request",
            parse: |parsed, input| {
                parsed.options.timeouts.write = Some(millis(input.value)?);
                Ok(())
            },
        },
        Row {
            name: "tls-verify",
            guards: true,
            needs: None,
            effect: "Cannot be applied, unless it is `false`. Use a BackendTLSPolicy",
            parse: |_, input| match input.value {
                "false" => Err(ParseError::Unknown),
                _ => Err(invalid("is not supported; use a BackendTLSPolicy")),
            },
        },
        Row {
            name: "plugins",
            guards: true,
            needs: None,
            effect: "The [plugins](#plugins) to run",
            parse: |parsed, input| {
                parsed.options.plugins = named_plugins(input)?;
                Ok(())
            },
        },
        Row {
            name: "tags",
            guards: false,
            needs: None,
            effect: "None",
            parse: |_, _| Ok(()),
        },
    ],
};

/// Why a Service or facade with these annotations cannot be served, if plugins are the reason.
pub(crate) fn plugin_fault(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    annotations: &Map,
) -> Option<Fault> {
    let fault = plugins::named(cx, id, annotations.get(KONG_PLUGINS)?).err()?;
    Some(fault.map_message(|why| format!("{KONG_PLUGINS} {why}, so requests get 500")))
}

fn named_plugins(input: &mut Input<'_, '_>) -> Result<Vec<Arc<Plugin>>, ParseError> {
    plugins::named(input.cx, input.owner, input.value).map_err(ParseError::Invalid)
}

fn protocols(parsed: &mut ParsedAnnotations, input: &mut Input<'_, '_>) -> Result<(), ParseError> {
    const PLAIN: [&str; 3] = ["http", "grpc", "ws"];
    const SECURE: [&str; 3] = ["https", "grpcs", "wss"];
    let is_known = |name: &str| PLAIN.contains(&name) || SECURE.contains(&name);
    let protocols = list(input.value, is_known, "http, https, grpc, grpcs, ws or wss")?;
    let only = |these: [&str; 3]| protocols.iter().all(|name| these.contains(&name.as_str()));
    parsed.policy.plain_http_only = only(PLAIN);
    parsed.redirects.https_only = only(SECURE);
    Ok(())
}

fn header(parsed: &mut ParsedAnnotations, input: &mut Input<'_, '_>) -> Result<(), ParseError> {
    if parsed.headers.len() == MAX_HEADERS {
        return Err(invalid(format!(
            "is past the limit of {MAX_HEADERS} headers"
        )));
    }
    let value = match input.value.strip_prefix("~*") {
        Some(pattern) => {
            let anywhere = format!("(?i).*(?:{pattern}).*");
            compile_regex(pattern, false)
                .and_then(|_| compile_regex(&anywhere, true))
                .map_err(|_| invalid("holds a bad regular expression"))?;
            ValueMatch::Regex(anywhere.into())
        }
        None => ValueMatch::AnyOf(list(input.value, syntax::is_header_value, "header values")?),
    };
    let name = input.ending.to_ascii_lowercase().into();
    parsed.headers.push(FieldMatch { name, value });
    Ok(())
}

fn list(value: &str, is_valid: impl Fn(&str) -> bool, what: &str) -> Result<Vec<Str>, ParseError> {
    let all: Vec<Str> = items(value).map(Str::from).collect();
    if all.len() > MAX_ITEMS {
        Err(invalid(format!("lists more than {MAX_ITEMS} items")))
    } else if !all.is_empty() && all.iter().all(|item| is_valid(item)) {
        Ok(all)
    } else {
        Err(invalid(format!("must list {what}")))
    }
}

fn protocol(value: &str) -> Result<Option<BackendProtocol>, ParseError> {
    match value {
        "http" | "ws" => Ok(Some(BackendProtocol::Http1)),
        "https" | "wss" => Ok(Some(BackendProtocol::Http1Tls)),
        "grpc" => Ok(Some(BackendProtocol::Http2)),
        "grpcs" => Ok(Some(BackendProtocol::Http2Tls)),
        "tcp" | "udp" | "tls_passthrough" => Ok(None),
        _ => Err(expected(
            "http, https, grpc, grpcs, ws, wss, tcp, udp or tls_passthrough",
        )),
    }
}
