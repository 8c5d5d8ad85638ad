//! Kong's `cors`, which differs from Gateway API's filter in what it sends and in how it reads an origin.

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE,
    ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::{HeaderName, HeaderValue, Method, StatusCode};
use regex_automata::meta::Regex;
use tombolo_model::kong::builtin;
use tombolo_model::{Str, compile_regex};

use crate::message::Reply;
use crate::policy::{Visit, headers};

const TRUE: HeaderValue = HeaderValue::from_static("true");

pub(super) struct Cors {
    config: builtin::Cors,
    /// Each with whether it names a scheme or a port, and so is compared with more than the host.
    patterns: Vec<(Regex, bool)>,
}

impl Cors {
    pub fn new(config: &builtin::Cors) -> Self {
        let patterns = config
            .origins
            .iter()
            .filter(|it| builtin::Cors::is_pattern(it));
        let compile = |text: &Str| Some((compile_regex(text, true).ok()?, text.contains(':')));
        Self {
            patterns: patterns.filter_map(compile).collect(),
            config: config.clone(),
        }
    }

    pub fn apply(&self, visit: &mut Visit<'_>) -> Result<(), Reply> {
        let config = &self.config;
        let head = &visit.request.head;
        let response = &mut *visit.response;
        let origin = head.get_owned(ORIGIN);
        let is_preflight = head.line.method == Method::OPTIONS
            && origin.is_some()
            && head.contains(ACCESS_CONTROL_REQUEST_METHOD);
        if is_preflight && config.preflight_continue {
            return Ok(());
        }

        let allows_all = config.origins.is_empty() || config.origins.iter().any(|it| it == "*");
        // A browser takes no `*` with credentials.
        let echoed = origin.clone().filter(|_| config.credentials);
        if !allows_all || echoed.is_some() {
            response.append(VARY, HeaderValue::from_static("Origin"));
        }
        if config.credentials && (!allows_all || echoed.is_some()) {
            response.set(ACCESS_CONTROL_ALLOW_CREDENTIALS, Some(TRUE));
        }
        let allowed = if allows_all {
            echoed.or(Some(HeaderValue::from_static("*")))
        } else {
            self.allowed(origin)
        };
        response.set(ACCESS_CONTROL_ALLOW_ORIGIN, allowed);

        let list = |items: &[Str]| headers::value_of(&items.join(",")).filter(|it| !it.is_empty());
        if !is_preflight {
            if let Some(exposed) = list(&config.exposed_headers) {
                response.set(ACCESS_CONTROL_EXPOSE_HEADERS, Some(exposed));
            }
            return Ok(());
        }
        response.set(
            ACCESS_CONTROL_ALLOW_HEADERS,
            list(&config.headers).or(head.get_owned(ACCESS_CONTROL_REQUEST_HEADERS)),
        );
        response.set(ACCESS_CONTROL_ALLOW_METHODS, list(&config.methods));
        response.set(ACCESS_CONTROL_MAX_AGE, config.max_age.map(Into::into));
        if config.private_network
            && head.has_token("access-control-request-private-network", "true")
        {
            response.set(
                HeaderName::from_static("access-control-allow-private-network"),
                Some(TRUE),
            );
        }
        Err(Reply::new(StatusCode::OK))
    }

    fn allowed(&self, origin: Option<HeaderValue>) -> Option<HeaderValue> {
        // With one plain origin, the browser does the comparing.
        if let ([only], []) = (&self.config.origins[..], &self.patterns[..]) {
            return headers::value_of(only);
        }
        let origin = origin?;
        let whole = without_usual_port(origin.to_str().ok()?);
        let authority = whole.split_once("://").map_or(whole, |(_, rest)| rest);
        let host = authority.split(':').next().unwrap_or_default();
        let is_allowed =
            self.config
                .origins
                .iter()
                .any(|it| without_usual_port(it) == whole)
                || self.patterns.iter().any(|(pattern, is_whole)| {
                    pattern.is_match(if *is_whole { whole } else { host })
                });
        headers::value_of(whole).filter(|_| is_allowed)
    }
}

fn without_usual_port(origin: &str) -> &str {
    let port = if origin.starts_with("https://") {
        ":443"
    } else {
        ":80"
    };
    origin.strip_suffix(port).unwrap_or(origin)
}
