//! The CORS filter. It alone decides what a browser may do: a backend's own CORS headers are
//! replaced.

use std::collections::BTreeSet;

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE,
    ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::{HeaderValue, Method, StatusCode};
use tombolo_model::{Str, hostname};

use crate::message::{Reply, RequestHead, ResponseHead};

pub(super) struct Cors {
    origins: Vec<String>,
    methods: Names,
    headers: Names,
    exposed: Names,
    credentials: bool,
    max_age: HeaderValue,
}

enum Names {
    Any,
    These(Option<HeaderValue>),
}

impl Cors {
    pub fn new(cors: &tombolo_model::Cors) -> Self {
        Self {
            origins: cors
                .allow_origins
                .iter()
                .map(|origin| origin.to_ascii_lowercase())
                .collect(),
            methods: Names::new(&cors.allow_methods),
            headers: Names::new(&cors.allow_headers),
            exposed: Names::new(&cors.expose_headers),
            credentials: cors.allow_credentials,
            max_age: cors.max_age.into(),
        }
    }

    /// The request's origin, if it has one that is allowed.
    pub fn allowed_origin(&self, head: &RequestHead) -> Option<HeaderValue> {
        let value = head.get_owned(ORIGIN)?;
        let origin = value.to_str().ok()?.to_ascii_lowercase();
        let allows = |pattern: &String| match (split(pattern), split(&origin)) {
            (Some(wanted), Some(got)) => {
                (wanted.0, wanted.2) == (got.0, got.2) && hostname::covers(wanted.1, got.1)
            }
            _ => pattern == "*",
        };
        self.origins.iter().any(allows).then_some(value)
    }

    /// Answers a preflight request. The headers that every response gets come later.
    pub fn preflight(&self, head: &RequestHead, is_allowed: bool) -> Result<(), Reply> {
        if head.line.method != Method::OPTIONS || !head.contains(ORIGIN) {
            return Ok(());
        }
        let Some(method) = head.get_owned(ACCESS_CONTROL_REQUEST_METHOD) else {
            return Ok(());
        };
        let mut reply = Reply::new(StatusCode::NO_CONTENT);
        if is_allowed {
            let headers = head.get_owned(ACCESS_CONTROL_REQUEST_HEADERS);
            for (name, value) in [
                (
                    ACCESS_CONTROL_ALLOW_METHODS,
                    self.methods.value(Some(method)),
                ),
                (ACCESS_CONTROL_ALLOW_HEADERS, self.headers.value(headers)),
                (ACCESS_CONTROL_MAX_AGE, Some(self.max_age.clone())),
            ] {
                reply.headers.extend(value.map(|value| (name, value)));
            }
        }
        let varies = "Access-Control-Request-Method, Access-Control-Request-Headers";
        Err(reply.with_header(VARY, HeaderValue::from_static(varies)))
    }

    pub fn apply(&self, origin: Option<HeaderValue>, response: &mut ResponseHead) {
        for name in [
            ACCESS_CONTROL_ALLOW_ORIGIN,
            ACCESS_CONTROL_ALLOW_CREDENTIALS,
            ACCESS_CONTROL_EXPOSE_HEADERS,
        ] {
            response.remove(name);
        }
        if let Some(origin) = origin {
            // With credentials a browser takes `*` for the name of a header, so the names are spelt
            // out.
            let all = match self.exposed {
                Names::Any if self.credentials => {
                    let names: BTreeSet<_> = response.fields().map(|(name, _)| name).collect();
                    list(names.into_iter())
                }
                _ => Some(HeaderValue::from_static("*")),
            };
            if let Some(names) = self.exposed.value(all) {
                response.set(ACCESS_CONTROL_EXPOSE_HEADERS, names);
            }
            response.set(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            if self.credentials {
                response.set(
                    ACCESS_CONTROL_ALLOW_CREDENTIALS,
                    HeaderValue::from_static("true"),
                );
            }
        }
        response.append(VARY, HeaderValue::from_static("Origin"));
    }
}

impl Names {
    fn new(names: &[Str]) -> Self {
        if names.iter().any(|name| name == "*") {
            Self::Any
        } else {
            Self::These(list(names.iter().map(Str::as_str)))
        }
    }

    fn value(&self, any: Option<HeaderValue>) -> Option<HeaderValue> {
        match self {
            Self::Any => any,
            Self::These(names) => names.clone(),
        }
    }
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> Option<HeaderValue> {
    HeaderValue::try_from(names.collect::<Vec<_>>().join(", "))
        .ok()
        .filter(|list| !list.is_empty())
}

/// An origin's scheme, host and port.
fn split(origin: &str) -> Option<(&str, &str, u16)> {
    let (scheme, authority) = origin.split_once("://")?;
    match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => Some((scheme, host, port.parse().ok()?)),
        _ => Some((scheme, authority, if scheme == "https" { 443 } else { 80 })),
    }
}
