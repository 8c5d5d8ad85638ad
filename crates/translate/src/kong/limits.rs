//! What Kong cannot express. The renderer relies on the Model holding none of it.

use tombolo_api::{Map, keys};
use tombolo_model::{Filter, Match, PathEdit, PathMatch, Redirect, Rule};

use crate::engine::Context;
use crate::references::object_ref;
use crate::upstream::BackendService;

/// Refuses matches that Kong's router lacks.
pub(crate) fn matches(cx: &Context<'_>, matches: &[Match]) -> Result<(), String> {
    for (at, matcher) in matches
        .iter()
        .enumerate()
        .filter(|_| cx.config.kong.is_some())
    {
        if !matcher.query.is_empty() {
            return Err(format!("matches[{at}]: Kong cannot match query parameters"));
        }
        if let PathMatch::Regex(pattern) | PathMatch::RegexPrefix(pattern) = &matcher.path
            && (!pattern
                .trim_start_matches("(?i)")
                .trim_start_matches('^')
                .starts_with('/')
                || has_bare_alternatives(pattern))
        {
            return Err(format!(
                "matches[{at}]: on Kong a path's regular expression must start with '/', and keep '|' within a group"
            ));
        }
    }
    Ok(())
}

/// Whether a `|` stands outside every group, where an anchor at either end would bind only one side
/// of it.
fn has_bare_alternatives(pattern: &str) -> bool {
    let mut depth = 0;
    let mut chars = pattern.chars();
    while let Some(next) = chars.next() {
        match next {
            '\\' => _ = chars.next(),
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            '|' if depth == 0 => return true,
            _ => {}
        }
    }
    false
}

/// Refuses a rule that Kong could match but not carry out.
pub(crate) fn rule(cx: &mut Context<'_>, rule: &Rule) -> Result<(), &'static str> {
    if cx.config.kong.is_none() {
        return Ok(());
    }
    if rule
        .request_timeout
        .is_some_and(|timeout| !timeout.is_zero())
    {
        return Err("Kong has no timeouts.request; use timeouts.backendRequest");
    }
    if rule
        .backends
        .iter()
        .any(|backend| !backend.filters.is_empty())
    {
        return Err("Kong cannot filter for one backend alone");
    }
    let services = rule
        .backends
        .iter()
        .filter_map(|backend| backend.upstream.as_ref());
    let mut annotations: Vec<Map> = services
        .filter_map(|id| Some(BackendService::find(cx, &object_ref(&id.service))?.annotations()))
        .collect();
    annotations
        .iter_mut()
        .for_each(|annotations| _ = annotations.remove(keys::KONG_UPSTREAM_POLICY));
    if annotations.windows(2).any(|pair| pair[0] != pair[1]) {
        return Err("on Kong the Services of a rule must have the same konghq.com/ annotations");
    }
    rule.filters.iter().try_for_each(filter)
}

fn filter(filter: &Filter) -> Result<(), &'static str> {
    // Kong's transformer plugins run what follows `$(` as Lua.
    let plain = |text: &str| {
        if text.contains("$(") {
            Err("Kong would run \"$(\" as code")
        } else {
            Ok(())
        }
    };
    match filter {
        Filter::Mirror(_) => Err("Kong cannot mirror requests"),
        Filter::RequestHeaders(edits) | Filter::ResponseHeaders(edits) => edits
            .set
            .iter()
            .chain(&edits.add)
            .try_for_each(|(_, value)| plain(value)),
        Filter::Rewrite(rewrite) => match &rewrite.path {
            Some(PathEdit::Full(path) | PathEdit::Prefix(path) | PathEdit::Template(path)) => {
                plain(path)
            }
            None => Ok(()),
        },
        Filter::Redirect(Redirect {
            hostname: Some(_),
            path: None | Some(PathEdit::Full(_)),
            ..
        })
        | Filter::Cors(_) => Ok(()),
        Filter::Redirect(Redirect {
            scheme: Some(scheme),
            hostname: None,
            port: None,
            path: None,
            status,
        }) if scheme == "https" && *status != 303 => Ok(()),
        Filter::Redirect(_) => Err(
            "Kong redirects only to HTTPS, or to a hostname with the whole path kept or replaced",
        ),
    }
}
