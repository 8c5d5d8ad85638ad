//! A response that the proxy makes itself.

use bytes::Bytes;
use http::header::{ALLOW, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, StatusCode};

use super::reason::{ProxyError, Reason};

/// Any phase ends a request by returning one: a redirect, the answer to a preflight, or an error.
pub struct Reply {
    pub status: StatusCode,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub body: Option<Bytes>,
    /// Set where the request was refused or has failed.
    pub error: Option<ProxyError>,
}

impl Reply {
    pub fn new(status: StatusCode) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: None,
            error: None,
        }
    }

    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.push((name, value));
        self
    }

    /// An error with another status than its reason's own.
    #[cold]
    pub fn with_status(error: ProxyError, status: StatusCode) -> Self {
        let reason = error.reason;
        let plain_text = HeaderValue::from_static("text/plain; charset=utf-8");
        let mut headers = vec![(CONTENT_TYPE, plain_text)];
        if reason == Reason::MethodNotAllowed {
            let methods = "GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS";
            headers.push((ALLOW, HeaderValue::from_static(methods)));
        }
        Self {
            status,
            headers,
            body: Some(format!("{status}: {}\n", reason.code()).into()),
            error: Some(error),
        }
    }
}

impl From<ProxyError> for Reply {
    #[cold]
    fn from(error: ProxyError) -> Self {
        let status = error.reason.status();
        Self::with_status(error, status)
    }
}

impl From<Reason> for Reply {
    fn from(reason: Reason) -> Self {
        ProxyError::from(reason).into()
    }
}
