//! Edits of a response's headers, whoever made the response.

use http::header::{
    CACHE_CONTROL, CONTENT_TYPE, ETAG, EXPIRES, LAST_MODIFIED, LOCATION, REFRESH, SERVER,
    SET_COOKIE, STRICT_TRANSPORT_SECURITY,
};
use http::{HeaderName, HeaderValue};
use jiff::fmt::rfc2822::DateTimePrinter;
use jiff::{SignedDuration, Timestamp};
use tombolo_model::nginx::{Block, Expires, Part, Replacement, SetHeader, Sought, Variable};

use super::forwarding::is_editable;
use super::variables::Scope;
use super::{Location, State, cors};
use crate::message::{Request, ResponseHead};

/// A backend means these for nginx, and no client has ever seen them.
const FOR_NGINX: [&str; 6] = [
    "x-accel-buffering",
    "x-accel-charset",
    "x-accel-expires",
    "x-accel-limit-rate",
    "x-accel-redirect",
    "x-pad",
];

impl Location {
    /// A header whose value cannot be made is left out, as the backend has done its work by now.
    pub fn edit_response(
        &self,
        head: &mut ResponseHead,
        is_backends: bool,
        request: &Request,
        state: &State,
    ) {
        let blocks = state.blocks(self);
        let upstream = (is_backends && blocks.clone().any(reads_response)).then(|| head.clone());
        let scope = Scope {
            upstream: upstream.as_ref(),
            ..Scope::new(self, request, state)
        };

        if is_backends && self.global().is_some() {
            for name in FOR_NGINX {
                head.remove(name);
            }
        }
        if is_backends {
            for name in blocks
                .clone()
                .flat_map(|it| &it.hidden_headers)
                .filter(|it| is_editable(&it.0))
            {
                head.remove(&name.0);
            }
            blocks
                .clone()
                .for_each(|block| edit_urls_and_cookies(block, scope, head));
        }
        self.add_global_headers(head, state);

        let is_plain = matches!(
            head.line.status.as_u16(),
            200 | 201 | 204 | 206 | 301..=304 | 307 | 308
        );
        let (cookies, are_always_set) = &state.cookies;
        for cookie in cookies.iter().filter(|_| is_plain || *are_always_set) {
            head.append(SET_COOKIE, cookie.clone());
        }
        if let Some(declared) = &self.settings().cors {
            cors::apply(
                declared,
                state.unedited.as_ref().unwrap_or(&request.head),
                head,
            );
        }
        for header in blocks.clone().flat_map(|it| &it.set_headers) {
            set(header, scope, head);
        }
        if let Some(expires) = blocks
            .clone()
            .rev()
            .find_map(|it| it.expires)
            .filter(|_| is_plain)
        {
            set_expiry(expires, head);
        }
        let added = blocks
            .rev()
            .map(|it| &it.added_headers)
            .find(|it| !it.is_empty());
        for header in added
            .into_iter()
            .flatten()
            .filter(|it| (is_plain || it.is_always) && is_editable(&it.name.0))
        {
            // A response has only one of each, so an empty value removes it.
            if [ETAG, LAST_MODIFIED].contains(&header.name.0) {
                head.remove(&header.name.0);
            }
            if let Ok(Some(value)) = (Scope {
                sent: Some(head),
                ..scope
            })
            .header(&header.value)
            {
                head.append(header.name.0.clone(), value);
            }
        }
    }

    fn add_global_headers(&self, head: &mut ResponseHead, state: &State) {
        let global = self.global();
        if global.is_some_and(|it| !it.keeps_server_header) {
            head.remove(SERVER);
        }
        if global.is_none_or(|it| it.names_itself) {
            head.set_if_absent(SERVER, HeaderValue::from_static("tombolo"));
        }
        // Behind a load balancer that ends TLS, a site has had no HSTS, and must not gain it.
        if state.connection.tls.is_some()
            && let Some(hsts) = global.and_then(|it| it.hsts.as_ref())
            && let Ok(hsts) = HeaderValue::from_str(hsts)
        {
            head.set(STRICT_TRANSPORT_SECURITY, hsts);
        }
    }
}

fn reads_response(block: &Block) -> bool {
    let added = block.added_headers.iter().map(|it| &it.value);
    let mut variables = added
        .chain(block.set_headers.iter().map(|it| &it.value))
        .flat_map(|it| it.variables());
    variables.any(|it| {
        matches!(
            it,
            Variable::UpstreamHeader(_) | Variable::UpstreamCookie(_) | Variable::UpstreamStatus
        )
    })
}

/// A response's type in lower case, without its parameters.
pub(super) fn media_type(head: &ResponseHead) -> String {
    let whole = String::from_utf8_lossy(head.get(CONTENT_TYPE).unwrap_or_default());
    whole
        .split(';')
        .next()
        .unwrap_or_default()
        .trim()
        .to_ascii_lowercase()
}

fn set(header: &SetHeader, scope: Scope<'_>, head: &mut ResponseHead) -> Option<()> {
    let applies = (header.statuses.is_empty()
        || header.statuses.contains(&head.line.status.as_u16()))
        && (header.types.is_empty()
            || header
                .types
                .iter()
                .any(|it| it.eq_ignore_ascii_case(&media_type(head))));
    if !applies {
        return None;
    }
    if let Some(start) = header.name.strip_suffix('*') {
        head.remove_all(|name| name.starts_with(start.as_bytes()) && is_editable(name));
        return Some(());
    }
    let name: HeaderName = header.name.parse().ok().filter(is_editable)?;
    match (Scope {
        sent: Some(head),
        ..scope
    })
    .header(&header.value)
    .ok()?
    {
        Some(value) => head.set(name, value),
        None => _ = head.remove(name),
    }
    Some(())
}

/// The time so many seconds from now, as HTTP writes it.
pub(super) fn date_in(seconds: i64) -> Option<String> {
    let time = Timestamp::now()
        .checked_add(SignedDuration::from_secs(seconds))
        .ok()?;
    DateTimePrinter::new()
        .timestamp_to_rfc9110_string(&time)
        .ok()
}

fn set_expiry(expires: Expires, head: &mut ResponseHead) -> Option<()> {
    let (date, control) = match expires {
        Expires::Off => return None,
        Expires::Epoch => (
            "Thu, 01 Jan 1970 00:00:01 GMT".to_owned(),
            "no-cache".to_owned(),
        ),
        Expires::Max => (
            "Thu, 31 Dec 2037 23:55:55 GMT".to_owned(),
            "max-age=315360000".to_owned(),
        ),
        Expires::Seconds(seconds @ ..0) => (date_in(seconds)?, "no-cache".to_owned()),
        Expires::Seconds(seconds) => (date_in(seconds)?, format!("max-age={seconds}")),
    };
    head.set(EXPIRES, HeaderValue::try_from(date).ok()?);
    head.set(CACHE_CONTROL, HeaderValue::try_from(control).ok()?);
    Some(())
}

fn edit_urls_and_cookies(block: &Block, scope: Scope<'_>, head: &mut ResponseHead) {
    if !block.redirect_edits.is_empty() {
        edit_values(head, LOCATION, |url| {
            let url = replace(&block.redirect_edits, scope, url, at_start)?;
            let is_relative =
                scope.location.settings().redirects.are_relative || !url.starts_with('/');
            Some(if is_relative {
                url
            } else {
                scope.request.origin() + &url
            })
        });
        edit_values(head, REFRESH, |value| {
            let (wait, url) = value.split_at(value.to_ascii_lowercase().find("url=")? + 4);
            Some(wait.to_owned() + &replace(&block.redirect_edits, scope, url, at_start)?)
        });
    }
    if !block.cookie_paths.is_empty() || !block.cookie_domains.is_empty() {
        edit_values(head, SET_COOKIE, |cookie| {
            let (pair, attributes) = cookie.split_once(';')?;
            let edited = attributes
                .split(';')
                .map(|it| edit_attribute(block, scope, it).unwrap_or_else(|| it.to_owned()));
            Some(format!("{pair};{}", edited.collect::<Vec<_>>().join(";")))
        });
    }
}

fn edit_attribute(block: &Block, scope: Scope<'_>, attribute: &str) -> Option<String> {
    let (name, value) = attribute.split_once('=')?;
    let value = match name.trim().to_ascii_lowercase().as_str() {
        "path" => replace(&block.cookie_paths, scope, value.trim(), at_start)?,
        "domain" => replace(&block.cookie_domains, scope, value.trim(), as_domain)?,
        _ => return None,
    };
    Some(format!("{name}={value}"))
}

fn at_start(value: &str, from: &str, to: &str) -> Option<String> {
    Some(format!("{to}{}", value.strip_prefix(from)?))
}

/// A leading dot counts on neither side, and the cookie's own stays.
fn as_domain(value: &str, from: &str, to: &str) -> Option<String> {
    let bare = value.trim_start_matches('.');
    let dot = &value[..value.len() - bare.len()];
    bare.eq_ignore_ascii_case(from.trim_start_matches('.'))
        .then(|| format!("{dot}{}", to.trim_start_matches('.')))
}

/// What the first replacement that applies makes of `value`.
fn replace(
    replacements: &[Replacement],
    scope: Scope<'_>,
    value: &str,
    by_text: fn(&str, &str, &str) -> Option<String>,
) -> Option<String> {
    replacements
        .iter()
        .find_map(|Replacement { from, to }| match from {
            Sought::Text(from) => by_text(value, &scope.text(from).ok()?, &scope.text(to).ok()?),
            Sought::Pattern(pattern) => {
                let groups = pattern.groups(value)?;
                let parts = to.0.iter().map(|part| match part {
                    Part::Text(text) => text.to_string(),
                    Part::Variable(Variable::Group(at)) => {
                        groups.numbered((*at).into()).unwrap_or_default().to_owned()
                    }
                    Part::Variable(other) => {
                        String::from_utf8_lossy(&scope.value(other)).into_owned()
                    }
                });
                Some(parts.collect())
            }
        })
}

fn edit_values(head: &mut ResponseHead, name: HeaderName, edit: impl Fn(&str) -> Option<String>) {
    let edited = |old: &HeaderValue| edit(old.to_str().ok()?)?.try_into().ok();
    let values = head.owned_fields(|own| own == name);
    let values: Vec<_> = values.map(|(_, old)| edited(&old).unwrap_or(old)).collect();
    head.remove(&name);
    for value in values {
        head.append(name.clone(), value);
    }
}
