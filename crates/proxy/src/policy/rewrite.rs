//! New paths for rewrites, and new locations for redirects. The query always passes through as it
//! was sent.

use std::borrow::Cow;
use std::fmt::Write;

use http::{HeaderValue, Uri};
use tombolo_model::matching::{Candidate, path};
use tombolo_model::{PathEdit, Redirect};

use crate::reason::Reason;
use crate::routing::RoutePlan;

/// A request's path and query, and the match that took it.
pub(super) struct Target<'a> {
    pub path: &'a str,
    pub query: Option<&'a str>,
    pub candidate: &'a Candidate<RoutePlan>,
}

/// The scheme, host and port by which a client has reached us.
pub(super) struct Reached<'a> {
    pub secure: bool,
    pub host: &'a str,
    /// Unset where it is the scheme's own.
    pub port: Option<u16>,
}

impl Target<'_> {
    /// The path and query to forward, after `edit` and with `base` in front. It is unset if that
    /// changes nothing.
    pub fn forwarded(
        &self,
        original: &Uri,
        edit: Option<&PathEdit>,
        base: Option<&str>,
    ) -> Result<Option<Uri>, Reason> {
        if edit.is_none()
            && base.is_none()
            && self.path == original.path()
            && original.authority().is_none()
        {
            return Ok(None);
        }
        self.edited(edit, base)?
            .try_into()
            .map(Some)
            .map_err(|_| Reason::BadPath)
    }

    pub fn location(&self, redirect: &Redirect, reached: &Reached) -> Result<HeaderValue, Reason> {
        let scheme =
            redirect
                .scheme
                .as_deref()
                .unwrap_or(if reached.secure { "https" } else { "http" });
        let host = redirect.hostname.as_deref().unwrap_or(reached.host);
        if host.is_empty() {
            return Err(Reason::BadHost);
        }
        let port = match (
            scheme,
            redirect
                .port
                .or(reached.port.filter(|_| redirect.scheme.is_none())),
        ) {
            (_, None) | ("http", Some(80)) | ("https", Some(443)) => String::new(),
            (_, Some(port)) => format!(":{port}"),
        };
        let target = self.edited(redirect.path.as_ref(), None)?;
        format!("{scheme}://{host}{port}{target}")
            .try_into()
            .map_err(|_| Reason::BadPath)
    }

    fn edited(&self, edit: Option<&PathEdit>, base: Option<&str>) -> Result<String, Reason> {
        let mut queries = Vec::new();
        let mut path = match edit {
            None => self.path.to_owned(),
            Some(PathEdit::Full(path)) => join(&escape(path), ""),
            Some(PathEdit::Prefix(prefix)) => join(
                &escape(prefix),
                self.candidate
                    .path()
                    .remainder(self.path)
                    .unwrap_or_default(),
            ),
            Some(PathEdit::Template(template)) => {
                let (path, query) = template
                    .split_once('?')
                    .map_or((&**template, None), |(p, q)| (p, Some(q)));
                // What a group holds is one value of the query, whatever characters it has.
                let as_value = |group: &str| {
                    group
                        .replace('&', "%26")
                        .replace('+', "%2B")
                        .replace(';', "%3B")
                };
                queries.extend(query.map(|query| self.expand(query, as_value)));
                join(&self.expand(path, str::to_owned), "")
            }
        };
        if let Some(base) = base {
            path = join(&escape(base), if path == "/" { "" } else { &path });
        }
        // Cutting `/a` from `/a../b` must not reach above the place where the rest is put.
        if path::climbs(&path) {
            return Err(Reason::BadPath);
        }
        queries.extend(self.query.map(str::to_owned));
        Ok(if queries.is_empty() {
            path
        } else {
            format!("{path}?{}", queries.join("&"))
        })
    }

    fn expand(&self, template: &str, quote: impl Fn(&str) -> String) -> String {
        let groups = self.candidate.path().captures(self.path);
        let template = escape(template);
        let mut pieces = template.split('$');
        let mut expanded = String::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            match piece.as_bytes().first() {
                Some(digit @ b'1'..=b'9') => {
                    let group = groups
                        .as_ref()
                        .and_then(|groups| groups.numbered(usize::from(digit - b'0')));
                    expanded.extend([&quote(group.unwrap_or_default()), &piece[1..]]);
                }
                _ => expanded.extend(["$", piece]),
            }
        }
        expanded
    }
}

/// An absolute path, with exactly one slash where the two parts meet.
fn join(start: &str, rest: &str) -> String {
    let root = if start.starts_with('/') { "" } else { "/" };
    let start = format!("{root}{start}");
    if rest.is_empty() {
        start
    } else {
        format!(
            "{}/{}",
            start.trim_end_matches('/'),
            rest.trim_start_matches('/')
        )
    }
}

/// Encodes what a path cannot hold, and leaves alone what is encoded already.
fn escape(text: &str) -> Cow<'_, str> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"/%-._~!$&'()*+,;=:@".contains(&byte);
    if text.bytes().all(allowed) {
        return text.into();
    }
    let mut escaped = String::new();
    for byte in text.bytes() {
        let _ = if allowed(byte) {
            escaped.write_char(byte.into())
        } else {
            write!(escaped, "%{byte:02X}")
        };
    }
    escaped.into()
}
