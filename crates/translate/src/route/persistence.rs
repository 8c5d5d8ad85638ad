//! A rule's retries and sessions. Neither restricts access, so one that cannot be applied is left out.

use std::sync::Arc;
use std::time::Duration;

use tombolo_api::gateway::{self as api, SessionPersistence};
use tombolo_api::{ObjectRef, Str, syntax};
use tombolo_model::{Feature, PathMatch, Retry, Rule, Session, SessionCarrier};

use super::matches;
use crate::backend_traffic;
use crate::engine::Context;
use crate::references::object_ref;

const DEFAULT_ATTEMPTS: u32 = 2;
const MAX_ATTEMPTS: u32 = 100;
const DEFAULT_BACKOFF: Duration = Duration::from_millis(25);
const IGNORED: &str = "IgnoredField";

pub(super) fn retry(
    cx: &mut Context<'_>,
    route: &ObjectRef,
    declared: &api::Rule,
    field: &str,
) -> Option<Arc<Retry>> {
    let retry = declared.retry.as_ref()?;
    if let Err(why) = cx.config.data_plane().supports(Feature::Retry) {
        cx.warn(route, IGNORED, format_args!("{field}.retry"), why);
        return None;
    }
    let attempts = retry.attempts.unwrap_or(DEFAULT_ATTEMPTS);
    if attempts > MAX_ATTEMPTS {
        cx.warn(
            route,
            IGNORED,
            format_args!("{field}.retry.attempts"),
            format_args!("counts as {MAX_ATTEMPTS}, the most"),
        );
    }
    Some(Arc::new(Retry {
        codes: retry.codes.clone(),
        attempts: attempts.min(MAX_ATTEMPTS) as u16,
        backoff: retry
            .backoff
            .as_deref()
            .and_then(syntax::parse_duration)
            .unwrap_or(DEFAULT_BACKOFF),
    }))
}

/// The rule's own, or else that of the first backend that has one, which then holds for them all.
pub(super) fn session(
    cx: &mut Context<'_>,
    route: &ObjectRef,
    declared: &api::Rule,
    rule: &Rule,
    field: &str,
) -> Option<Arc<Session>> {
    let (settings, path) = match &declared.session_persistence {
        Some(own) => (&**own, common_path(rule)),
        None => {
            let of_backend = |service| {
                backend_traffic::of(cx, &object_ref(service))?
                    .session_persistence
                    .as_ref()
            };
            (rule.services().find_map(of_backend)?, "/".into())
        }
    };
    let field = format!("{field}.sessionPersistence");
    if let Err(why) = cx.config.data_plane().supports(Feature::SessionPersistence) {
        cx.warn(route, IGNORED, field, why);
        return None;
    }
    let SessionPersistence {
        session_name,
        absolute_timeout,
        kind,
        cookie_config: _,
    } = settings;
    // Rules must not share a session.
    let own_name = || {
        let digest = syntax::digest(format!("{route} {}", rule.index).as_bytes());
        format!("tombolo-affinity-{:08x}", digest as u32).into()
    };
    let name: Str = session_name.clone().unwrap_or_else(own_name);
    if !syntax::is_token(&name) || tombolo_model::is_structural_header(&name.to_ascii_lowercase()) {
        cx.warn(
            route,
            IGNORED,
            field,
            format_args!("{name:?} cannot name a cookie or a header"),
        );
        return None;
    }
    let carrier = match kind.as_deref() {
        Some("Header") => SessionCarrier::Header,
        _ => SessionCarrier::Cookie {
            path,
            is_permanent: settings.is_permanent(),
        },
    };
    let timeout = absolute_timeout.as_deref().and_then(syntax::parse_duration);
    Some(Arc::new(Session {
        name,
        carrier,
        timeout: timeout.filter(|it| !it.is_zero()),
    }))
}

/// The longest path under which a browser would send a cookie with every request of the rule.
fn common_path(rule: &Rule) -> Str {
    let whole_segments = |path: &PathMatch| -> Vec<String> {
        let literal = match path {
            PathMatch::Exact(text) | PathMatch::Prefix(text) => format!("{text}/"),
            other => matches::literal_start(other.text()).to_string(),
        };
        let (whole, _) = literal.rsplit_once('/').unwrap_or_default();
        let segments = whole.split('/').filter(|it| !it.is_empty());
        segments
            .take_while(|it| syntax::is_path_text(it) && !it.contains(';'))
            .map(str::to_owned)
            .collect()
    };
    let shared = |a: Vec<String>, b: Vec<String>| {
        a.into_iter()
            .zip(b)
            .take_while(|(a, b)| a == b)
            .map(|(a, _)| a)
            .collect()
    };
    let segments = rule
        .matches
        .iter()
        .map(|it| whole_segments(&it.path))
        .reduce(shared);
    format!("/{}", segments.unwrap_or_default().join("/")).into()
}
