//! A client's request, with what the proxy has found out about it.

use std::net::IpAddr;

use http::{HeaderName, HeaderValue};

use super::client_body::ClientBody;
use super::head::RequestHead;
use super::headers;

pub struct Request {
    /// Edited in place, into what the backend gets.
    pub head: RequestHead,
    /// Unset if there is none, and once a call has taken it.
    pub body: Option<Box<ClientBody>>,
    pub facts: Facts,
}

/// What routing settles. Unlike the head, none of it can be changed by a filter.
pub struct Facts {
    /// Who sent the request, as far as we can believe it.
    pub sender: IpAddr,
    /// Whether the request left its sender over TLS.
    pub is_secure: bool,
    pub is_grpc: bool,
    /// Whether it asks to switch protocols, and may.
    pub is_upgrade: bool,
    /// Only HTTP/1.0 may leave it out.
    pub authority: Option<HeaderValue>,
    /// The port that the client dialled. Unset where it is the scheme's own.
    pub port: Option<u16>,
    /// The normalised path, where it differs from the one that was sent.
    pub normal_path: Option<String>,
    /// Whether a route brings a certificate for the host. Looked up only where the rule asks.
    pub has_certificate: bool,
    /// The path that a plugin has put in place of the matched one, for the backend alone.
    pub replaced_path: Option<tombolo_model::Str>,
    /// What the peer sent in the headers that only a proxy may set. Kept only where a rule may read them.
    pub claims: Vec<(HeaderName, HeaderValue)>,
}

impl Request {
    /// The normalised path, which is the one that was matched.
    pub fn path(&self) -> &str {
        match &self.facts.normal_path {
            Some(path) => path,
            None => self.head.line.target.path(),
        }
    }

    pub fn query(&self) -> Option<&str> {
        self.head.line.target.query()
    }

    /// The normalised path, and the query.
    pub fn normal_target(&self) -> String {
        match self.query() {
            Some(query) => format!("{}?{query}", self.path()),
            None => self.path().to_owned(),
        }
    }

    pub fn scheme(&self) -> &'static str {
        if self.facts.is_secure {
            "https"
        } else {
            "http"
        }
    }

    /// As the client sent it.
    pub fn authority(&self) -> &str {
        self.facts
            .authority
            .as_ref()
            .and_then(|it| it.to_str().ok())
            .unwrap_or_default()
    }

    /// What the client's URL has before its path.
    pub fn origin(&self) -> String {
        format!("{}://{}", self.scheme(), self.authority())
    }

    /// Without port or final dot, and empty if there is no authority.
    pub fn host(&self) -> &str {
        self.facts
            .authority
            .as_ref()
            .and_then(headers::host)
            .unwrap_or_default()
    }
}
