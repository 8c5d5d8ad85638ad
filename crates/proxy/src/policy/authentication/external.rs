//! External authorisation: another server is asked about each request. If it fails, so does the request.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST, LOCATION, SET_COOKIE};
use http::{HeaderName, HeaderValue, Method, StatusCode};
use tombolo_model::{Question, VerdictCache, is_structural_header};

use super::verdicts::Scope;
use super::{Identity, Outcome, Refusal, envoy};
use crate::message::{ProxyError, Reason, Reply, Request, RequestHead};
use crate::policy::{Visit, headers};
use crate::upstream::{Caller, Subrequest, UpstreamState, Upstreams, unix_millis};

pub(super) const MAX_ANSWER_BYTES: usize = 256 * 1024;

pub(in crate::policy) struct External {
    declared: tombolo_model::External,
    upstream: Arc<UpstreamState>,
    scope: Scope,
}

pub(super) type Fields = Vec<(HeaderName, HeaderValue)>;

/// What the server has said, in either protocol.
pub(super) enum Answer {
    Passed {
        for_backend: Fields,
        removed: Vec<HeaderName>,
        for_client: Fields,
    },
    Denied {
        status: StatusCode,
        headers: Fields,
        body: Bytes,
    },
}

impl External {
    pub(super) fn new(declared: &tombolo_model::External, upstreams: &mut Upstreams) -> Self {
        Self {
            declared: declared.clone(),
            upstream: upstreams.state(&declared.upstream),
            scope: Scope::new(),
        }
    }

    pub(super) async fn identify(&self, visit: &mut Visit<'_>) -> Outcome {
        let verdicts = &visit.resources.shared.verdicts;
        let cache = self.declared.cache.as_ref();
        let key = cache.and_then(|it| cache_key(it, visit.request));
        if let Some(identity) = key.as_ref().and_then(|key| verdicts.get(self.scope, key)) {
            return Ok(identity);
        }
        let body = match (&mut visit.request.body, self.declared.max_body_bytes) {
            (Some(body), Some(limit)) => body
                .read_ahead(limit as usize)
                .await
                .map_err(|it| Refusal::Answer(it.into()))?,
            _ => Bytes::new(),
        };
        let asking = self.ask(visit.request, body, visit.caller);
        let answer = tokio::time::timeout(self.declared.timeout, asking).await;
        let answer = answer
            .unwrap_or_else(|_| Err(Reason::BackendTimeout.into()))
            .map_err(|error| {
                let detail = error.detail.as_deref().unwrap_or(error.reason.code());
                Refusal::unavailable(format_args!("{}: {detail}", self.upstream.id))
            })?;

        match answer {
            Answer::Denied {
                status,
                headers,
                body,
            } => Err(Refusal::Answer(self.denial(
                status,
                headers,
                body,
                visit.request,
            ))),
            Answer::Passed {
                for_backend,
                removed,
                for_client,
            } => {
                let identity = self.identity(for_backend, removed);
                // What it has for this client must not be lost to the next request.
                if let (Some(cache), Some(key), true) = (cache, key, for_client.is_empty()) {
                    verdicts.keep(
                        self.scope,
                        &key,
                        &identity,
                        unix_millis() + cache.ttl.as_millis() as u64,
                    );
                }
                for (name, value) in for_client.into_iter().filter(is_passable) {
                    visit.response.append(name, value);
                }
                Ok(identity)
            }
        }
    }

    async fn ask(
        &self,
        request: &Request,
        body: Bytes,
        caller: &Caller,
    ) -> Result<Answer, ProxyError> {
        let mut head = self.forwarded(request);
        let passes: fn(&StatusCode) -> bool = match &self.declared.question {
            Question::Grpc => {
                return envoy::check(&self.upstream, request, &head, body, caller).await;
            }
            Question::Described(target) => {
                head.line.method = Method::GET;
                head.line.target = target.parse().map_err(|_| Reason::BadPath)?;
                describe(request, &mut head);
                StatusCode::is_success
            }
            Question::Repeated(prefix) => {
                head.line.target = format!("{prefix}{}", request.normal_target())
                    .parse()
                    .map_err(|_| Reason::BadPath)?;
                head.set(CONTENT_LENGTH, HeaderValue::from(0));
                |status| *status == StatusCode::OK
            }
        };
        let (head, body) = Subrequest::new(&self.upstream, head, body)
            .fetch(caller, MAX_ANSWER_BYTES)
            .await?;
        let status = head.line.status;
        let fields = head.owned_fields(|_| true);
        if passes(&status) {
            let (for_client, mut for_backend): (Fields, Fields) =
                fields.partition(|(name, _)| name == SET_COOKIE);
            for_backend.retain(|(name, _)| match &self.declared.response_headers {
                Some(listed) => listed.iter().any(|it| it == name.as_str()),
                // These describe the answer's body, and would belie the request's.
                None => !name.as_str().starts_with("content-"),
            });
            return Ok(Answer::Passed {
                for_backend,
                removed: Vec::new(),
                for_client,
            });
        }
        if !status.is_redirection() && !status.is_client_error() && !status.is_success() {
            return Err(Reason::BadResponse.with(&format!("it answers {status}")));
        }
        // A client would take any other 2xx for the backend's.
        let status = if status.is_success() {
            StatusCode::FORBIDDEN
        } else {
            status
        };
        Ok(Answer::Denied {
            status,
            headers: fields.collect(),
            body: body.to_bytes(),
        })
    }

    /// The request's head, with the headers that the server is to get.
    fn forwarded(&self, request: &Request) -> RequestHead {
        let line = &request.head.line;
        let mut head = RequestHead::new(line.method.clone(), line.target.clone());
        let is_listed = |name: &str| {
            self.declared
                .request_headers
                .as_ref()
                .is_none_or(|all| all.iter().any(|it| it == name))
        };
        let is_sent = |name: &str| {
            name == HOST
                || name.starts_with("x-forwarded-")
                || (is_listed(name) && !is_structural_header(name))
        };
        for (name, value) in request.head.owned_fields(is_sent) {
            head.append(name, value);
        }
        if let Some(host) = &request.facts.authority {
            head.set(HOST, host.clone());
        }
        head
    }

    fn identity(&self, mut headers: Fields, mut removed: Vec<HeaderName>) -> Arc<Identity> {
        headers.retain(is_passable);
        removed.retain(|name| !is_structural_header(name.as_str()));
        removed.extend(headers.iter().map(|(name, _)| name.clone()));
        let first_listed = self.declared.response_headers.iter().flatten().next();
        let name = headers
            .iter()
            .find(|(name, _)| first_listed.is_some_and(|it| it == name.as_str()));
        let name = name.map(|(_, value)| String::from_utf8_lossy(value.as_bytes()).into_owned());
        Arc::new(Identity {
            name,
            headers,
            removed,
            ..Identity::default()
        })
    }

    fn denial(
        &self,
        status: StatusCode,
        mut headers: Fields,
        body: Bytes,
        request: &Request,
    ) -> Reply {
        headers.retain(is_passable);
        let reason = if status == StatusCode::UNAUTHORIZED {
            Reason::Unauthenticated
        } else {
            Reason::Forbidden
        };
        let error = Some(reason.with(&format!("{} answers {status}", self.upstream.id)));
        let wants_sign_in =
            status == StatusCode::UNAUTHORIZED && headers::is_navigation(&request.head);
        let Some(location) = self.sign_in_url(request).filter(|_| wants_sign_in) else {
            return Reply {
                status,
                headers,
                body: Some(body).filter(|it| !it.is_empty()),
                error,
            };
        };
        headers.retain(|(name, _)| name == SET_COOKIE);
        headers.push((LOCATION, location));
        Reply {
            status: StatusCode::FOUND,
            headers,
            body: None,
            error,
        }
    }

    fn sign_in_url(&self, request: &Request) -> Option<HeaderValue> {
        let url = self.declared.sign_in_url.as_ref()?;
        let wanted = format!("{}{}", request.origin(), request.normal_target());
        let wanted: String = form_urlencoded::byte_serialize(wanted.as_bytes()).collect();
        let separator = if url.contains('?') { '&' } else { '?' };
        headers::value_of(&format!("{url}{separator}rd={wanted}"))
    }
}

fn is_passable((name, _): &(HeaderName, HeaderValue)) -> bool {
    !is_structural_header(name.as_str())
}

/// In the headers of Traefik and in those of ingress-nginx, as servers read one set or the other.
fn describe(request: &Request, head: &mut RequestHead) {
    let method = request.head.line.method.to_string();
    let target = request.normal_target();
    let descriptions = [
        ("x-forwarded-method", method.clone()),
        ("x-original-method", method),
        ("x-original-url", format!("{}{target}", request.origin())),
        ("x-original-uri", target.clone()),
        ("x-auth-request-redirect", target.clone()),
        ("x-forwarded-uri", target),
        ("x-real-ip", request.facts.sender.to_string()),
    ];
    let descriptions = descriptions.map(|(name, value)| (HeaderName::from_static(name), value));
    headers::remove_spellings(head, &descriptions.each_ref().map(|(name, _)| name.clone()));
    for (name, value) in descriptions {
        if let Some(value) = headers::value_of(&value) {
            head.set(name, value);
        }
    }
}

/// A request with none of the headers is nobody's in particular, and is always asked about.
fn cache_key(cache: &VerdictCache, request: &Request) -> Option<Vec<u8>> {
    let mut key = format!("{} {}", request.facts.sender, request.origin());
    if !cache.is_for_any_path {
        key += &format!(" {} {}", request.head.line.method, request.normal_target());
    }
    let mut key = key.into_bytes();
    let anonymous = key.len();
    for name in &cache.key_headers {
        for value in request.head.get_all(name.as_str()) {
            key.extend([b"\n", name.as_bytes(), b":", value].concat());
        }
    }
    (key.len() > anonymous).then_some(key)
}
