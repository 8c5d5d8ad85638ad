//! The everyday annotations of ingress-nginx.

use std::time::Duration;

use tombolo_api::{Map, ObjectRef, syntax};
use tombolo_model::{BackendProtocol, Filter, PathEdit, PlainHttp, Rewrite};

use super::{AnnotationError, ParsedAnnotations, boolean, expected, ranges, read_all};
use crate::engine::Context;

pub(super) const PREFIX: &str = "nginx.ingress.kubernetes.io/";

/// `redirects` is the default of `ssl-redirect`, which is on for a class taken over from
/// ingress-nginx.
pub(crate) fn ingress(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    annotations: &Map,
    mut redirects: bool,
    parsed: &mut ParsedAnnotations,
) {
    let mut always_redirects = false;
    let on_kong = cx.config.kong.is_some();
    let failure = read_all(cx, id, annotations, PREFIX, |name, value| {
        let options = &mut parsed.options;
        match name {
            // Kong sets these per Service.
            "backend-protocol"
            | "proxy-connect-timeout"
            | "proxy-read-timeout"
            | "proxy-send-timeout"
                if on_kong =>
            {
                return Err(AnnotationError::Ignored(
                    "is not supported on Kong; annotate the Service with konghq.com/".to_owned(),
                ));
            }
            "rewrite-target" if on_kong && value.contains("$(") => {
                return Err(AnnotationError::Guards("holds code".to_owned()));
            }
            "ssl-redirect" => redirects = boolean(value)?,
            "force-ssl-redirect" => always_redirects = boolean(value)?,
            "use-regex" => parsed.paths_are_patterns |= boolean(value)?,
            "rewrite-target" if !value.starts_with('/') || !syntax::is_path_text(value) => {
                return Err(AnnotationError::Guards(
                    "must be a path with no query".to_owned(),
                ));
            }
            "rewrite-target" => {
                let has_groups = value.contains('$');
                parsed.paths_are_patterns |= has_groups;
                let path = if has_groups {
                    PathEdit::Template(value.into())
                } else {
                    PathEdit::Full(value.into())
                };
                parsed.filters.push(Filter::Rewrite(Rewrite {
                    hostname: None,
                    path: Some(path),
                }));
            }
            "backend-protocol" => options.protocol = Some(protocol(value)?),
            "whitelist-source-range" | "allowlist-source-range" if value.is_empty() => {}
            "whitelist-source-range" | "allowlist-source-range" => {
                let allowed = ranges(value).map_err(AnnotationError::Guards)?;
                // Kong would take an empty list for no restriction.
                if allowed.is_empty() {
                    return Err(AnnotationError::Guards("lists no range".to_owned()));
                }
                options.allowed_sources.get_or_insert(allowed);
            }
            "denylist-source-range" => {
                options.denied_sources = ranges(value).map_err(AnnotationError::Guards)?
            }
            "proxy-body-size" => {
                options.max_body_bytes = Some(size(value)?).filter(|bytes| *bytes > 0)
            }
            "proxy-connect-timeout" => options.timeouts.connect = Some(seconds(value)?),
            "proxy-read-timeout" => options.timeouts.read = Some(seconds(value)?),
            "proxy-send-timeout" => options.timeouts.write = Some(seconds(value)?),
            // Served as an ordinary Ingress, a canary could take all of its host's traffic.
            "canary" => parsed.is_withdrawn = boolean(value)?,
            _ => return Err(AnnotationError::unsupported(name, value)),
        }
        Ok(())
    });
    if parsed.is_withdrawn {
        let message = "canaries are not supported, so this Ingress is not served; use an HTTPRoute with weights";
        cx.error(
            id,
            "UnsupportedAnnotation",
            format_args!("metadata.annotations.{PREFIX}canary"),
            message,
        );
    }
    parsed.failure = parsed.failure.take().or(failure);
    parsed.options.plain_http = if always_redirects {
        Some(PlainHttp::Redirect(308))
    } else {
        redirects.then_some(PlainHttp::RedirectIfCertificate)
    };
}

fn protocol(value: &str) -> Result<BackendProtocol, AnnotationError> {
    match value.to_ascii_uppercase().as_str() {
        "HTTP" => Ok(BackendProtocol::Http1),
        "HTTPS" => Ok(BackendProtocol::Http1Tls),
        "GRPC" => Ok(BackendProtocol::Http2),
        "GRPCS" => Ok(BackendProtocol::Http2Tls),
        _ => Err(expected("HTTP, HTTPS, GRPC or GRPCS")),
    }
}

fn size(value: &str) -> Result<u64, AnnotationError> {
    let lower = value.to_ascii_lowercase();
    let scaled = [('k', 10), ('m', 20), ('g', 30)]
        .into_iter()
        .find_map(|(unit, shift)| Some((lower.strip_suffix(unit)?, shift)));
    let (digits, shift) = scaled.unwrap_or((&lower, 0));
    digits
        .parse::<u64>()
        .ok()
        .and_then(|count| count.checked_mul(1 << shift))
        .ok_or_else(|| expected("a size such as 8m"))
}

fn seconds(value: &str) -> Result<Duration, AnnotationError> {
    let count = value
        .strip_suffix('s')
        .unwrap_or(value)
        .parse::<u32>()
        .ok()
        .filter(|count| *count > 0);
    count
        .map(|count| Duration::from_secs(count.into()))
        .ok_or_else(|| expected("a number of seconds"))
}
