//! Asks the server of `auth-url` about a request.

use std::sync::Arc;
use std::time::Duration;

use http::header::{CONTENT_LENGTH, SET_COOKIE, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, Method, StatusCode};
use tombolo_model::nginx as model;

use super::auth_cache::{Key, Owner};
use super::remote::Remote;
use super::variables::Scope;
use super::{Location, State, forwarding, redirects};
use crate::message::{ProxyError, Reason, Reply, RequestHead, ResponseHead};
use crate::policy::Visit;
use crate::policy::headers::remove_spellings;
use crate::upstream::{Caller, Upstreams};

/// nginx's own default.
const TIMEOUT: Duration = Duration::from_secs(60);

/// A body is read only to keep the connection, which is not worth more than this.
const DRAIN_BYTES: usize = 64 * 1024;
const DRAIN_TIME: Duration = Duration::from_millis(20);

pub(super) struct ExternalAuth {
    declared: Arc<model::ExternalAuth>,
    remote: Remote,
    method: Method,
    copied: Vec<HeaderName>,
    owner: Owner,
}

impl ExternalAuth {
    pub fn new(declared: &Arc<model::ExternalAuth>, upstreams: &mut Upstreams) -> Self {
        let copied = declared.response_headers.iter().map(|it| it.0.clone());
        Self {
            remote: Remote::new(&declared.remote, upstreams),
            method: declared
                .method
                .as_ref()
                .and_then(|it| it.parse().ok())
                .unwrap_or(Method::GET),
            copied: copied.filter(forwarding::is_editable).collect(),
            owner: Owner::new(),
            declared: declared.clone(),
        }
    }

    /// Whether the backend gets this header from the server, and never from the client.
    pub fn copies(&self, name: &HeaderName) -> bool {
        self.copied.contains(name)
    }

    /// For a request that gets in without the server's word, as the backend believes these.
    pub fn remove_claims(&self, head: &mut RequestHead) {
        remove_spellings(head, &self.copied);
    }

    pub async fn check(
        &self,
        location: &Location,
        visit: &mut Visit<'_>,
        state: &mut State,
    ) -> Result<(), Reply> {
        let answer = self
            .answer(Scope::new(location, visit.request, state), visit)
            .await;
        let answer =
            answer.map_err(|error| unavailable(&error.to_string(), error.detail.as_deref()))?;

        let cookies = answer
            .get_all(SET_COOKIE)
            .filter_map(|it| HeaderValue::from_bytes(it).ok());
        state.cookies = (cookies.collect(), self.declared.always_sets_cookies);
        let setting: Vec<_> = state
            .blocks(location)
            .flat_map(|it| it.after_auth.clone())
            .collect();
        for (variable, template) in setting {
            let scope = Scope {
                upstream: Some(&answer),
                ..Scope::new(location, visit.request, state)
            };
            let value = scope.expand(&template)?;
            state.set(&variable, value);
        }

        let scope = Scope::new(location, visit.request, state);
        match (answer.line.status, &self.declared.sign_in) {
            (status, _) if status.is_success() => {}
            (StatusCode::UNAUTHORIZED, Some(url)) => {
                return Err(redirects::to(scope, 302, scope.expand(url)?)?);
            }
            (StatusCode::UNAUTHORIZED, None) => {
                let mut reply = Reply::from(Reason::Unauthenticated);
                let challenges = answer.owned_fields(|name| name == WWW_AUTHENTICATE);
                reply.headers.extend(challenges);
                return Err(reply);
            }
            (StatusCode::FORBIDDEN, _) => {
                return Err(Reason::Forbidden
                    .with("the auth server has refused it")
                    .into());
            }
            (status, _) => return Err(unavailable(&format!("it answered {status}"), None)),
        }
        let head = &mut visit.request.head;
        remove_spellings(head, &self.copied);
        let copied = answer.owned_fields(|name| self.copied.iter().any(|it| it == name));
        for (name, value) in copied.filter(|(_, value)| !value.is_empty()) {
            head.append(name, value);
        }
        Ok(())
    }

    async fn answer(
        &self,
        scope: Scope<'_>,
        visit: &Visit<'_>,
    ) -> Result<Arc<ResponseHead>, ProxyError> {
        let cache = &visit.resources.shared.auth_cache;
        let cached = self.cache_key(scope)?.zip(self.declared.cache.as_ref());
        if let Some(answer) = cached.as_ref().and_then(|(key, _)| cache.get(key)) {
            return Ok(answer);
        }
        let answer = Arc::new(self.ask(scope, visit.caller).await?);
        if let Some((key, declared)) = cached {
            cache.keep(key, &answer, &declared.lifetimes);
        }
        Ok(answer)
    }

    /// Clients that have nothing for the key would otherwise share one verdict.
    fn cache_key(&self, scope: Scope<'_>) -> Result<Option<Key>, Reason> {
        let Some(cache) = &self.declared.cache else {
            return Ok(None);
        };
        let value = scope.expand(&cache.key)?;
        Ok((!value.is_empty()).then(|| Key {
            owner: self.owner,
            host: scope.request.host().to_ascii_lowercase(),
            path: scope.location.declared.path.clone(),
            value,
        }))
    }

    async fn ask(&self, scope: Scope<'_>, caller: &Caller) -> Result<ResponseHead, ProxyError> {
        let mut question = self.remote.request(scope, &self.declared.remote)?;
        let head = &mut question.head;
        head.line.method = self.method.clone();
        for name in ["x-forwarded-proto", "x-forwarded-host", "x-forwarded-port"] {
            head.remove(name);
        }
        if matches!(self.method, Method::POST | Method::PUT | Method::PATCH) {
            head.set(CONTENT_LENGTH, HeaderValue::from(0));
        }
        forwarding::name_client(scope.location, &scope.request.facts, head);
        forwarding::apply(head, forwarding::expand(scope, &self.declared.headers)?);

        let sent = tokio::time::timeout(TIMEOUT, question.send(caller)).await;
        let (answer, body) = sent.map_err(|_| Reason::BackendTimeout)??;
        let drain =
            http_body_util::BodyExt::collect(http_body_util::Limited::new(body, DRAIN_BYTES));
        let _ = tokio::time::timeout(DRAIN_TIME, drain).await;
        Ok(answer)
    }
}

fn unavailable(what: &str, detail: Option<&str>) -> Reply {
    let why = format!("the auth server: {what} {}", detail.unwrap_or_default());
    Reply::with_status(
        Reason::AuthUnavailable.with(why.trim_end()),
        StatusCode::INTERNAL_SERVER_ERROR,
    )
}
