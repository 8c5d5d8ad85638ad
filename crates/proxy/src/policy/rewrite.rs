//! New paths, for rewrites and redirects. The query always passes through as it was sent.

use http::Uri;
use tombolo_model::matching::{PathMatcher, path};
use tombolo_model::{Groups, PathEdit};

use crate::message::path::{escape, join};
use crate::message::{Reason, Request};

/// A change of path, with the match whose prefix or groups it refers to.
pub type Edit<'a> = (&'a PathEdit, PathMatcher<'a>);

/// What to ask the backend for. It is unset if that is what the client asked for.
pub fn forwarded_target(
    request: &Request,
    edit: Option<Edit<'_>>,
    base: Option<&str>,
    keeps_spelling: impl FnOnce() -> bool,
) -> Result<Option<Uri>, Reason> {
    // A whole URL may have a query and no path, which no backend would take.
    let sent = request.head.line.target.path_and_query();
    let is_as_sent = (request.facts.normal_path.is_none()
        || (keeps_spelling() && !has_dot_segment(request.head.line.target.path())))
        && sent.is_some_and(|sent| sent.as_str().starts_with('/'));
    if edit.is_none() && base.is_none() && is_as_sent {
        return Ok(None);
    }
    let target = target(request, edit, base)?;
    target.try_into().map(Some).map_err(|_| Reason::BadPath)
}

/// A backend that does not resolve it would see another path than the guards did.
fn has_dot_segment(path: &str) -> bool {
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    decoded
        .split('/')
        .any(|segment| matches!(segment, "." | ".."))
}

/// The request's path and query, after `edit` and with `base` in front.
pub(super) fn target(
    request: &Request,
    edit: Option<Edit<'_>>,
    base: Option<&str>,
) -> Result<String, Reason> {
    let matched = request.path();
    let mut queries = Vec::new();
    let mut path = match edit {
        None => matched.to_owned(),
        Some((PathEdit::Full(path), _)) => join(&escape(path), ""),
        Some((PathEdit::Prefix(prefix), matcher)) => join(
            &escape(prefix),
            matcher.remainder(matched).unwrap_or_default(),
        ),
        Some((PathEdit::Template(template), matcher)) => {
            let groups = matcher.captures(matched);
            let (path, query) = match template.split_once('?') {
                Some((path, query)) => (path, Some(query)),
                None => (template.as_str(), None),
            };
            queries.extend(query.map(|query| expand(query, groups.as_ref(), as_query_value)));
            join(&expand(path, groups.as_ref(), str::to_owned), "")
        }
    };
    if let Some(base) = base {
        path = join(&escape(base), if path == "/" { "" } else { &path });
    }
    // Cutting `/a` from `/a../b` must not reach above the place where the rest is put.
    if path::climbs(&path) {
        return Err(Reason::BadPath);
    }
    queries.extend(request.query().map(str::to_owned));
    if queries.is_empty() {
        return Ok(path);
    }
    Ok(format!("{path}?{}", queries.join("&")))
}

/// Puts the groups, each through `quote`, in place of `$1` to `$9`.
fn expand(template: &str, groups: Option<&Groups<'_>>, quote: impl Fn(&str) -> String) -> String {
    let template = escape(template);
    let mut pieces = template.split('$');
    let mut expanded = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.as_bytes().first() {
            Some(digit @ b'1'..=b'9') => {
                let group = groups.and_then(|groups| groups.numbered(usize::from(digit - b'0')));
                expanded.extend([&quote(group.unwrap_or_default()), &piece[1..]]);
            }
            _ => expanded.extend(["$", piece]),
        }
    }
    expanded
}

/// What a group holds is one value of the query, whatever characters it has.
fn as_query_value(group: &str) -> String {
    group
        .replace('&', "%26")
        .replace('+', "%2B")
        .replace(';', "%3B")
}
