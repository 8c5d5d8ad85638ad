//! Kong's annotations, and the plugins that they name.

use std::sync::Arc;
use std::time::Duration;

use tombolo_api::kong_plugin::Plugin;
use tombolo_api::{Kind, Map, ObjectRef, Str, syntax};
use tombolo_model::{
    self as model, BackendProtocol, FieldMatch, PlainHttp, UpstreamOptions, ValueMatch,
    compile_regex,
};

use super::{AnnotationError, ParsedAnnotations, boolean, expected, items, read_all};
use crate::engine::{Context, Topic};
use crate::gateway::ingress_class;
use crate::kong::plugins;

pub(super) const PREFIX: &str = "konghq.com/";
const PLUGINS: &str = "konghq.com/plugins";
/// Every path of an Ingress gets a copy of its header matches and lists.
const MAX_HEADERS: usize = 16;
const MAX_ITEMS: usize = 256;

/// Reads the annotations of a route or an Ingress.
pub(crate) fn route(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    annotations: &Map,
    parsed: &mut ParsedAnnotations,
) {
    let mut for_plain_http = PlainHttp::Refuse;
    let plugins = plugins_of(cx, id, annotations);
    let failure = read_all(cx, id, annotations, PREFIX, |name, value| {
        let options = &mut parsed.options;
        match name {
            "strip-path" => options.strip_path = Some(boolean(value)?),
            "preserve-host" => options.preserve_host = Some(boolean(value)?),
            "regex-prefix" => {
                parsed.regex_marker = Some(value.into()).filter(|marker: &Str| !marker.is_empty())
            }
            "methods" => {
                parsed.methods = list(
                    &value.to_ascii_uppercase(),
                    syntax::is_token,
                    "HTTP methods",
                )?
            }
            "snis" => {
                options.server_names = list(
                    &value.to_ascii_lowercase(),
                    syntax::is_hostname,
                    "host names",
                )?
            }
            // The keys are sorted, so this comes before `protocols`.
            "https-redirect-status-code" => match value.parse() {
                Ok(426) => {}
                Ok(status @ (301 | 302 | 307 | 308)) => {
                    for_plain_http = PlainHttp::Redirect(status)
                }
                _ => return Err(expected("301, 302, 307, 308 or 426")),
            },
            "protocols" => {
                let known =
                    |name: &str| ["http", "https", "grpc", "grpcs", "ws", "wss"].contains(&name);
                let protocols = list(value, known, "http, https, grpc, grpcs, ws or wss")?;
                let secure = protocols
                    .iter()
                    .filter(|name| ["https", "grpcs", "wss"].contains(&name.as_str()))
                    .count();
                options.plain_http_only = secure == 0;
                if secure == protocols.len() {
                    options.plain_http = Some(for_plain_http);
                }
            }
            "plugins" => options.plugins = plugins.clone().map_err(AnnotationError::Guards)?,
            "tags" => {}
            _ => match name.strip_prefix("headers.") {
                Some(_) if parsed.headers.len() == MAX_HEADERS => {
                    return Err(AnnotationError::Guards(format!(
                        "is past the limit of {MAX_HEADERS} headers"
                    )));
                }
                Some(header) => parsed.headers.push(header_match(header, value)?),
                None => return Err(AnnotationError::unsupported(name, value)),
            },
        }
        Ok(())
    });
    parsed.failure = parsed.failure.take().or(failure);
}

/// What the annotations of a Service or a facade ask for.
#[derive(Default)]
pub(crate) struct ServiceAnnotations {
    pub options: UpstreamOptions,
    pub protocol: Option<BackendProtocol>,
    pub failure: Option<Str>,
}

pub(crate) fn service(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    annotations: &Map,
) -> ServiceAnnotations {
    let mut parsed = ServiceAnnotations::default();
    let plugins = plugins_of(cx, id, annotations);
    parsed.failure = read_all(cx, id, annotations, PREFIX, |name, value| {
        let options = &mut parsed.options;
        match name {
            "host-header" if syntax::is_path_text(value) && !value.contains('/') => {
                options.host_header = Some(value.into())
            }
            "host-header" => return Err(expected("a host name")),
            "path" if value.starts_with('/') && syntax::is_path_text(value) => {
                options.path = Some(value.into())
            }
            "path" => return Err(expected("a path that starts with '/'")),
            "retries" => {
                options.retries = Some(
                    value
                        .parse()
                        .ok()
                        .filter(|n| *n <= 32767)
                        .ok_or_else(|| expected("0 to 32767"))?,
                )
            }
            "connect-timeout" => options.timeouts.connect = Some(millis(value)?),
            "read-timeout" => options.timeouts.read = Some(millis(value)?),
            "write-timeout" => options.timeouts.write = Some(millis(value)?),
            "protocol" => parsed.protocol = protocol(value)?,
            "plugins" => options.plugins = plugins.clone().map_err(AnnotationError::Guards)?,
            "upstream-policy" | "tags" => {}
            // Ignoring these would reach the backend without the check that they ask for.
            "tls-verify" if value != "false" => {
                return Err(AnnotationError::Guards(
                    "is not supported; use a BackendTLSPolicy".to_owned(),
                ));
            }
            _ => return Err(AnnotationError::unsupported(name, value)),
        }
        Ok(())
    });
    parsed
}

/// Why a Service or facade with these annotations cannot be served, if plugins are the reason.
pub(crate) fn plugin_failure(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    annotations: &Map,
) -> Option<String> {
    plugins_of(cx, id, annotations)
        .err()
        .map(|why| format!("{PLUGINS} {why}, so requests get 500"))
}

/// Fails a route that a global plugin covers but cannot guard. `class` is unset for a Gateway API
/// route.
pub(crate) fn global_plugins(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    class: Option<&ObjectRef>,
    parsed: &mut ParsedAnnotations,
) {
    let failure = if cx.config.kong.is_some() {
        plugins::global(cx)
            .1
            .map(|why| format!("{why}, so requests get 500"))
    } else {
        let global = cx
            .all::<Plugin>(Topic::All(Kind::KongClusterPlugin))
            .filter(|plugin| plugin.is_global);
        let is_waived = cx.config.ignore_global_plugins;
        let mut covering = global.filter(|plugin| {
            ingress_class::of(cx, plugin.class.as_ref())
                .is_some_and(|theirs| class.is_none_or(|class| *class == theirs))
        });
        covering.next().filter(|_| !is_waived).map(|plugin| {
            let id = &plugin.meta.id;
            format!("{id} covers every route and only Kong can run it, so requests get 500; --kong-ignore-global-plugins waives it")
        })
    };
    if let Some(why) = failure {
        cx.error(id, "UnsupportedPlugin", "", &why);
        parsed.failure.get_or_insert(why.into());
    }
}

fn plugins_of(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    annotations: &Map,
) -> Result<Vec<Arc<model::kong::Plugin>>, String> {
    plugins::named(cx, id, annotations.get(PLUGINS).map_or("", |list| list))
}

/// A list that narrows a route. Dropping a bad one would widen the route.
fn list(
    value: &str,
    is_valid: impl Fn(&str) -> bool,
    what: &str,
) -> Result<Vec<Str>, AnnotationError> {
    let all: Vec<Str> = items(value).map(Str::from).collect();
    if all.len() > MAX_ITEMS {
        Err(AnnotationError::Guards(format!(
            "lists more than {MAX_ITEMS} items"
        )))
    } else if !all.is_empty() && all.iter().all(|item| is_valid(item)) {
        Ok(all)
    } else {
        Err(AnnotationError::Guards(format!("must list {what}")))
    }
}

fn header_match(name: &str, value: &str) -> Result<FieldMatch, AnnotationError> {
    let value = match value.strip_prefix("~*") {
        Some(pattern) => {
            let anywhere = format!("(?i).*(?:{pattern}).*");
            let compiled =
                compile_regex(pattern, false).and_then(|_| compile_regex(&anywhere, true));
            compiled.map_err(|_| {
                AnnotationError::Guards("holds a bad regular expression".to_owned())
            })?;
            ValueMatch::Regex(anywhere.into())
        }
        None => ValueMatch::AnyOf(list(value, syntax::is_header_value, "header values")?),
    };
    Ok(FieldMatch {
        name: name.to_ascii_lowercase().into(),
        value,
    })
}

fn protocol(value: &str) -> Result<Option<BackendProtocol>, AnnotationError> {
    Ok(match value {
        "http" | "ws" => Some(BackendProtocol::Http1),
        "https" | "wss" => Some(BackendProtocol::Http1Tls),
        "grpc" => Some(BackendProtocol::Http2),
        "grpcs" => Some(BackendProtocol::Http2Tls),
        "tcp" | "udp" | "tls_passthrough" => None,
        _ => {
            return Err(AnnotationError::Guards(
                "must be http, https, grpc, grpcs, ws, wss, tcp, udp or tls_passthrough".to_owned(),
            ));
        }
    })
}

fn millis(value: &str) -> Result<Duration, AnnotationError> {
    let count = value.parse::<u32>().ok().filter(|count| *count > 0);
    count
        .map(|count| Duration::from_millis(count.into()))
        .ok_or_else(|| expected("a number of milliseconds"))
}
