//! The everyday annotations of ingress-nginx.

use std::sync::Arc;

use tombolo_api::syntax;
use tombolo_model::{BackendProtocol, Feature, Filter, PathEdit, Rewrite, Sources};

use super::ParsedAnnotations;
use super::table::{Input, ParseError, Row, Table, UNSUPPORTED, invalid};
use super::values::{boolean, expected, ranges, seconds, size};

pub(super) const PREFIX: &str = "nginx.ingress.kubernetes.io/";

pub(super) const INGRESS: Table<ParsedAnnotations> = Table {
    prefix: PREFIX,
    owns: |_| true,
    rows: &[
        Row {
            name: "ssl-redirect",
            guards: false,
            needs: None,
            effect: "308 to HTTPS for a host that has a certificate",
            parse: |parsed, input| {
                parsed.redirects.if_certificate = boolean(input.value)?;
                Ok(())
            },
        },
        Row {
            name: "force-ssl-redirect",
            guards: false,
            needs: None,
            effect: "308 to HTTPS always",
            parse: |parsed, input| {
                parsed.redirects.always = boolean(input.value)?;
                Ok(())
            },
        },
        Row {
            name: "use-regex",
            guards: false,
            needs: None,
            effect: "Paths but `Exact` ones are regular expressions, anchored at the start, \
                     ignoring case",
            parse: |parsed, input| {
                parsed.paths_are_patterns |= boolean(input.value)?;
                Ok(())
            },
        },
        Row {
            name: "rewrite-target",
            guards: true,
            needs: None,
            effect: "The new path. With `$1` to `$9` it implies `use-regex`",
            parse: rewrite_target,
        },
        Row {
            name: "backend-protocol",
            guards: false,
            needs: Some(Feature::BackendSettingsOnRoute),
            effect: "`HTTP`, `HTTPS`, `GRPC` or `GRPCS`",
            parse: |parsed, input| {
                parsed.policy.protocol = Some(protocol(input.value)?);
                Ok(())
            },
        },
        Row {
            name: "allowlist-source-range",
            guards: true,
            needs: None,
            effect: "Other clients get 403",
            parse: allow_sources,
        },
        Row {
            name: "whitelist-source-range",
            guards: true,
            needs: None,
            effect: "The same, where `allowlist-source-range` is not set",
            parse: allow_sources,
        },
        Row {
            name: "denylist-source-range",
            guards: true,
            needs: None,
            effect: "These clients get 403",
            parse: deny_sources,
        },
        Row {
            name: "proxy-body-size",
            guards: false,
            needs: None,
            effect: "A larger body gets 413. `0` is no limit",
            parse: |parsed, input| {
                let bytes = size(input.value)?;
                parsed.policy.guards.max_body_bytes = (bytes > 0).then_some(bytes);
                Ok(())
            },
        },
        Row {
            name: "proxy-connect-timeout",
            guards: false,
            needs: Some(Feature::BackendSettingsOnRoute),
            effect: "Seconds to connect to the backend",
            parse: |parsed, input| {
                parsed.policy.timeouts.io.connect = Some(seconds(input.value)?);
                Ok(())
            },
        },
        Row {
            name: "proxy-read-timeout",
            guards: false,
            needs: Some(Feature::BackendSettingsOnRoute),
            effect: "Seconds to wait for more of the response",
            parse: |parsed, input| {
                parsed.policy.timeouts.io.read = Some(seconds(input.value)?);
                Ok(())
            },
        },
        Row {
            name: "proxy-send-timeout",
            guards: false,
            needs: Some(Feature::BackendSettingsOnRoute),
            effect: "Seconds for the backend to take more of the request",
            parse: |parsed, input| {
                parsed.policy.timeouts.io.write = Some(seconds(input.value)?);
                Ok(())
            },
        },
        Row {
            name: "canary",
            guards: false,
            needs: None,
            effect: "`true` keeps the Ingress from being served, and is reported",
            parse: canary,
        },
    ],
};

fn rewrite_target(
    parsed: &mut ParsedAnnotations,
    input: &mut Input<'_, '_>,
) -> Result<(), ParseError> {
    let target = input.value;
    if let Some(feature) = Feature::of_text(target)
        && input.cx.config.data_plane().supports(feature).is_err()
    {
        return Err(invalid("holds code"));
    }
    if !target.starts_with('/') || !syntax::is_path_text(target) {
        return Err(expected("a path with no query"));
    }
    let path = if target.contains('$') {
        parsed.paths_are_patterns = true;
        PathEdit::Template(target.into())
    } else {
        PathEdit::Full(target.into())
    };
    parsed.policy.filters.push(Filter::Rewrite(Rewrite {
        hostname: None,
        path: Some(path),
    }));
    Ok(())
}

fn allow_sources(
    parsed: &mut ParsedAnnotations,
    input: &mut Input<'_, '_>,
) -> Result<(), ParseError> {
    if input.value.is_empty() {
        return Ok(());
    }
    let allowed = ranges(input.value).map_err(invalid)?;
    // Kong would take an empty list for no restriction.
    if allowed.is_empty() {
        return Err(invalid("lists no range"));
    }
    // The keys are sorted, so the newer name comes first.
    sources(parsed).allow.get_or_insert(allowed);
    Ok(())
}

fn deny_sources(
    parsed: &mut ParsedAnnotations,
    input: &mut Input<'_, '_>,
) -> Result<(), ParseError> {
    let denied = ranges(input.value).map_err(invalid)?;
    if !denied.is_empty() {
        sources(parsed).deny = denied;
    }
    Ok(())
}

fn sources(parsed: &mut ParsedAnnotations) -> &mut Sources {
    Arc::make_mut(parsed.policy.guards.sources.get_or_insert_default())
}

/// Served as an ordinary Ingress, a canary could take all of its host's traffic.
fn canary(parsed: &mut ParsedAnnotations, input: &mut Input<'_, '_>) -> Result<(), ParseError> {
    parsed.is_withdrawn = boolean(input.value)?;
    if parsed.is_withdrawn {
        input.cx.error(
            input.owner,
            UNSUPPORTED,
            format_args!("metadata.annotations.{PREFIX}canary"),
            "canaries are not supported, so this Ingress is not served; use an HTTPRoute with \
             weights",
        );
    }
    Ok(())
}

fn protocol(value: &str) -> Result<BackendProtocol, ParseError> {
    match value.to_ascii_uppercase().as_str() {
        "HTTP" => Ok(BackendProtocol::Http1),
        "HTTPS" => Ok(BackendProtocol::Http1Tls),
        "GRPC" => Ok(BackendProtocol::Http2),
        "GRPCS" => Ok(BackendProtocol::Http2Tls),
        _ => Err(expected("HTTP, HTTPS, GRPC or GRPCS")),
    }
}
