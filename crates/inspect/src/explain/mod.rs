//! Why a request goes where it goes.

use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use serde::Serialize;

use crate::Health;

mod backends;
mod checks;
mod nginx;
mod trace;

pub use trace::{has_route, trace};

/// A request as a client would send it.
pub struct Question {
    /// What the client looks up and connects to.
    name: String,
    port: u16,
    pub is_tls: bool,
    /// From the `Host` header, if there is one.
    pub host: String,
    path: String,
    query: String,
    method: Method,
    headers: HeaderMap,
}

/// One link of the chain.
#[derive(Serialize)]
pub struct Step {
    pub stage: &'static str,
    pub health: Health,
    pub text: String,
    /// Rivals, endpoints, and where the chain breaks, its causes and fixes.
    pub notes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum QuestionError {
    #[error("{0:?} is not a URL")]
    Url(String),
    #[error("only http and https URLs can be explained")]
    Scheme,
    #[error("the URL has no host")]
    Host,
    #[error("{0:?} is not a header of the form `Name: value`")]
    Header(String),
    #[error("{0:?} is not a method")]
    Method(String),
}

impl Question {
    /// A URL with no scheme means HTTP.
    pub fn new<'a>(
        url: &str,
        method: &str,
        headers: impl Iterator<Item = &'a str>,
    ) -> Result<Self, QuestionError> {
        let full = if url.contains("://") {
            url.to_owned()
        } else {
            format!("http://{url}")
        };
        let uri: Uri = full
            .parse()
            .map_err(|_| QuestionError::Url(url.to_owned()))?;
        let scheme = uri
            .scheme_str()
            .filter(|scheme| ["http", "https"].contains(scheme));
        let is_tls = scheme.ok_or(QuestionError::Scheme)? == "https";
        let mut map = HeaderMap::new();
        for header in headers {
            let parsed = header.split_once(':').and_then(|(name, value)| {
                Some((
                    HeaderName::try_from(name.trim()).ok()?,
                    HeaderValue::try_from(value.trim()).ok()?,
                ))
            });
            let (name, value) = parsed.ok_or_else(|| QuestionError::Header(header.to_owned()))?;
            map.append(name, value);
        }
        let bare = |host: &str| {
            host.trim_matches(['[', ']'])
                .trim_end_matches('.')
                .to_ascii_lowercase()
        };
        let name = bare(uri.host().ok_or(QuestionError::Host)?);
        let host = map
            .get(http::header::HOST)
            .and_then(|host| http::uri::Authority::try_from(host.as_bytes()).ok());
        Ok(Self {
            host: host.map_or_else(|| name.clone(), |host| bare(host.host())),
            name,
            port: uri.port_u16().unwrap_or(if is_tls { 443 } else { 80 }),
            is_tls,
            path: uri.path().to_owned(),
            query: uri.query().unwrap_or_default().to_owned(),
            method: method
                .to_ascii_uppercase()
                .parse()
                .map_err(|_| QuestionError::Method(method.to_owned()))?,
            headers: map,
        })
    }
}

impl Step {
    pub fn new(stage: &'static str, health: Health, text: impl Into<String>) -> Self {
        Self {
            stage,
            health,
            text: text.into(),
            notes: Vec::new(),
        }
    }

    pub fn note(self, note: impl Into<String>) -> Self {
        self.notes([note.into()])
    }

    /// Keeps the first few, which callers make the most telling.
    fn notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        const SHOWN: usize = 10;
        let mut notes = notes.into_iter();
        self.notes.extend(notes.by_ref().take(SHOWN));
        if let more @ 1.. = notes.count() {
            self.notes.push(format!("and {more} more"));
        }
        self
    }
}
