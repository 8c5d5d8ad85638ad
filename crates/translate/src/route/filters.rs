//! The filters of a rule or a backend.

use std::fmt::Display;

use tombolo_api::gateway as api;
use tombolo_api::{ObjectRef, Str, syntax};
use tombolo_model::{Cors, Filter, HeaderEdits, Mirror, PathEdit, Redirect, Rewrite};

use super::backends;
use crate::engine::Context;
use crate::fault::Fault;

/// Why the requests of a rule must fail. Skipping a filter could let through what it was meant to
/// stop.
pub(super) enum RuleError {
    /// The rule is dropped.
    Invalid(Fault),
    Unresolved(Fault),
}

impl RuleError {
    pub fn invalid(field: impl Display, why: impl Into<String>) -> Self {
        Self::Invalid(Fault::new("UnsupportedValue", why).at(field))
    }
}

/// A mirror whose backend does not resolve is left out, and noted in `unresolved`.
pub(super) fn translate(
    cx: &mut Context<'_>,
    route: &ObjectRef,
    declared: &[api::Filter],
    field: &str,
    unresolved: &mut Vec<Fault>,
) -> Result<Vec<Filter>, RuleError> {
    let mut filters = Vec::with_capacity(declared.len());
    for (at, filter) in declared.iter().enumerate() {
        let field = format!("{field}.filters[{at}]");
        if let Some(to) = &filter.extension_ref {
            let message = format!(
                "tombolo cannot run the extension {} {}, so the rule answers 500",
                to.kind, to.name
            );
            return Err(RuleError::Unresolved(
                Fault::new("InvalidKind", message).at(field),
            ));
        }
        // The rule has it among its guards.
        if filter.external_auth.is_some() {
            continue;
        }
        if let Some(mirror) = &filter.request_mirror {
            let (numerator, denominator) = mirror.share();
            match backends::resolve(cx, route, &mirror.backend_ref) {
                Ok(upstream) => filters.push(Filter::Mirror(Mirror {
                    upstream,
                    numerator,
                    denominator,
                })),
                Err(fault) => unresolved.push(fault.at(field)),
            }
            continue;
        }
        filters.push(plain(filter).map_err(|why| RuleError::invalid(field, why))?);
    }
    Ok(filters)
}

/// External authorisation, an extension, or a type that we do not know.
pub(super) fn may_guard(filter: &api::Filter) -> bool {
    filter.request_header_modifier.is_none()
        && filter.response_header_modifier.is_none()
        && filter.request_redirect.is_none()
        && filter.url_rewrite.is_none()
        && filter.request_mirror.is_none()
        && filter.cors.is_none()
}

/// A filter that refers to nothing.
fn plain(filter: &api::Filter) -> Result<Filter, String> {
    if let Some(edits) = &filter.request_header_modifier {
        Ok(Filter::RequestHeaders(header_edits(edits)?))
    } else if let Some(edits) = &filter.response_header_modifier {
        Ok(Filter::ResponseHeaders(header_edits(edits)?))
    } else if let Some(redirect) = &filter.request_redirect {
        Ok(Filter::Redirect(Redirect {
            scheme: redirect.scheme.clone(),
            hostname: redirect.hostname.clone(),
            port: redirect.port,
            path: redirect.path.as_ref().map(path_edit).transpose()?,
            status: redirect.status_code.unwrap_or(302),
        }))
    } else if let Some(rewrite) = &filter.url_rewrite {
        let path = rewrite.path.as_ref().map(path_edit).transpose()?;
        Ok(Filter::Rewrite(Rewrite {
            hostname: rewrite.hostname.clone(),
            path,
        }))
    } else if let Some(cors) = &filter.cors {
        let lists = [
            &cors.allow_origins,
            &cors.allow_methods,
            &cors.allow_headers,
            &cors.expose_headers,
        ];
        lists
            .into_iter()
            .flatten()
            .try_for_each(|item| header_value(item).map(drop))?;
        Ok(Filter::Cors(Cors {
            allow_origins: cors.allow_origins.clone(),
            allow_methods: cors.allow_methods.clone(),
            allow_headers: cors.allow_headers.clone(),
            expose_headers: cors.expose_headers.clone(),
            allow_credentials: cors.allow_credentials,
            max_age: cors.max_age.unwrap_or(5),
        }))
    } else {
        Err(format!(
            "the filter type {:?} is not supported",
            filter.kind
        ))
    }
}

fn header_edits(edits: &api::HeaderModifier) -> Result<HeaderEdits, String> {
    let name = |name: &Str| {
        if !syntax::is_token(name) {
            return Err(format!("{name:?} is not a header name"));
        }
        if ["content-length", "transfer-encoding"]
            .iter()
            .any(|framing| name.eq_ignore_ascii_case(framing))
        {
            return Err(format!("{name} frames the message and cannot be edited"));
        }
        Ok(name.clone())
    };
    let pairs = |headers: &[api::Header]| -> Result<Vec<_>, String> {
        headers
            .iter()
            .map(|header| Ok((name(&header.name)?, header_value(&header.value)?)))
            .collect()
    };
    Ok(HeaderEdits {
        set: pairs(&edits.set)?,
        add: pairs(&edits.add)?,
        remove: edits.remove.iter().map(name).collect::<Result<_, _>>()?,
    })
}

/// The error leaves the value out, as it may be a credential.
fn header_value(value: &Str) -> Result<Str, String> {
    if syntax::is_header_value(value) {
        Ok(value.clone())
    } else {
        Err("a header value holds a control character".to_owned())
    }
}

fn path_edit(declared: &api::PathModifier) -> Result<PathEdit, String> {
    let check = |path: &Str| {
        if syntax::is_path_text(path) && (path.is_empty() || path.starts_with('/')) {
            return Ok(path.clone());
        }
        Err(format!(
            "{path:?} must start with '/', and percent-encode what a URL path cannot hold"
        ))
    };
    match (&declared.replace_full_path, &declared.replace_prefix_match) {
        (Some(path), None) => check(path).map(PathEdit::Full),
        (None, Some(prefix)) => check(prefix).map(PathEdit::Prefix),
        _ => Err(format!(
            "the path type {:?} is not supported",
            declared.kind
        )),
    }
}
