//! Login with OpenID Connect: the code flow, with PKCE, state and nonce. All state is in cookies, so any
//! replica can take any step.

use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, LOCATION, SET_COOKIE};
use http::{HeaderValue, StatusCode};
use oauth2::{CsrfToken, PkceCodeChallenge};
use serde::{Deserialize, Serialize};

use super::sealed::Sealer;
use super::verdicts::Scope;
use super::{Identity, Issuer, Outcome, Refusal, passwords};
use crate::message::{Reason, Reply, Request, RequestHead, cookies};
use crate::policy::Visit;
use crate::upstream::unix_seconds;

mod provider;
mod renewals;
mod session;

use provider::Provider;
use renewals::Renewals;
use session::{Session, SessionCookie};

/// How long a user may take at the provider.
const LOGIN_SECONDS: u64 = 900;
/// A longer one would not fit into a cookie, and leads to `/`.
const MAX_RETURN_BYTES: usize = 2048;

pub(in crate::policy) struct Oidc {
    declared: tombolo_model::Oidc,
    pub(super) issuer: Arc<Issuer>,
    provider: Provider,
    renewals: Renewals,
    sealer: Sealer,
    /// What the names of this policy's cookies start with.
    stem: String,
    scope: Scope,
}

/// A login that is under way. Each has a cookie of its own, so that several tabs can log in at once.
#[derive(Serialize, Deserialize)]
struct Login {
    state: String,
    nonce: String,
    verifier: String,
    /// The path and query that the user asked for.
    return_to: String,
    expires: u64,
}

impl Oidc {
    pub(super) fn new(policy: &str, declared: &tombolo_model::Oidc, issuer: Arc<Issuer>) -> Self {
        let [a, b, c, d, ..] = passwords::digest(policy.as_bytes());
        Self {
            provider: Provider::new(declared, issuer.clone()),
            renewals: Renewals::new(),
            sealer: Sealer::new(
                declared.cookie_secret.expose(),
                &[policy, &declared.issuer.url, &declared.client_id],
            ),
            stem: format!("tombolo-{:08x}", u32::from_be_bytes([a, b, c, d])),
            scope: Scope::new(),
            declared: declared.clone(),
            issuer,
        }
    }

    pub(super) async fn identify(&self, visit: &mut Visit<'_>) -> Outcome {
        let cookie = SessionCookie::of(&self.stem, visit.request);
        let sealed = cookie.read(&visit.request.head).ok_or(Refusal::Absent)?;
        let purpose = purpose("session", visit.request);
        let credential = [purpose.as_bytes(), &sealed].join(&b' ');
        let verdicts = &visit.resources.shared.verdicts;
        if let Some(identity) = verdicts.get(self.scope, &credential) {
            return Ok(identity);
        }

        let session: Session = self
            .sealer
            .open(&purpose, &sealed)
            .ok_or(Refusal::Wrong("the session cookie does not open"))?;
        let identity = |session: Session| {
            Identity::of_claims(session.claims, &self.declared.claims_to_headers)
        };
        if unix_seconds() < session.expires {
            let expires = session.expires.saturating_mul(1000);
            let identity = identity(session);
            verdicts.keep(self.scope, &credential, &identity, expires);
            return Ok(identity);
        }
        let token = session
            .refresh_token
            .ok_or(Refusal::Wrong("the session has expired"))?;
        let renew = self.provider.refresh(&token, &session.claims, visit.caller);
        let store = visit.resources.store.as_deref();
        let renewed = self
            .renewals
            .once(&token, store, &self.sealer, renew)
            .await?;
        for value in self
            .cookies_for(&renewed, visit.request)
            .map_err(Refusal::Answer)?
        {
            visit.response.append(SET_COOKIE, value);
        }
        // No shared cache may hand this cookie to another.
        visit
            .response
            .append(CACHE_CONTROL, HeaderValue::from_static("private"));
        Ok(identity(renewed))
    }

    pub(super) fn hide_cookies(&self, head: &mut RequestHead) {
        for start in [self.stem.clone(), format!("__Host-{}", self.stem)] {
            cookies::remove(head, &start);
        }
    }

    pub(super) fn owns_path(&self, path: &str) -> bool {
        self.declared.redirect_path == path || self.declared.logout_path == path
    }

    pub(super) async fn answer_own_path(&self, visit: &Visit<'_>) -> Reply {
        if self.declared.logout_path == visit.request.path() {
            return self.log_out(visit.request).await;
        }
        self.finish_login(visit)
            .await
            .unwrap_or_else(|refusal| refusal)
    }

    pub(super) async fn begin_login(&self, visit: &Visit<'_>) -> Reply {
        let request = &*visit.request;
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let target = request.normal_target();
        let login = Login {
            state: CsrfToken::new_random().into_secret(),
            nonce: CsrfToken::new_random().into_secret(),
            verifier: verifier.into_secret(),
            return_to: if target.len() <= MAX_RETURN_BYTES {
                target
            } else {
                "/".to_owned()
            },
            expires: unix_seconds() + LOGIN_SECONDS,
        };
        let url = self
            .provider
            .login_url(&self.redirect_url(request), &login, challenge)
            .await;
        let sealed = self
            .sealer
            .seal(&purpose("login", request), &login)
            .unwrap_or_default();
        match url {
            Ok(url) => redirect(
                &url,
                self.login_cookie(&login.state, &sealed, LOGIN_SECONDS, request),
            ),
            Err(refusal) => failure(refusal),
        }
    }

    async fn finish_login(&self, visit: &Visit<'_>) -> Result<Reply, Reply> {
        let request = &*visit.request;
        let parameter = |wanted: &str| {
            let mut pairs = form_urlencoded::parse(request.query()?.as_bytes());
            pairs
                .find(|(name, _)| name == wanted)
                .map(|(_, value)| value.into_owned())
        };
        let state = parameter("state").unwrap_or_default();
        let is_this_one = |login: &Login| {
            verify_slices_are_equal(login.state.as_bytes(), state.as_bytes()).is_ok()
                && unix_seconds() < login.expires
        };
        let login = cookies::get(&request.head, &self.login_name(&state))
            .and_then(|sealed| self.sealer.open(&purpose("login", request), sealed))
            .filter(is_this_one)
            .ok_or(
                Reason::LoginFailed.with("this browser began no such login here, or took too long"),
            )?;
        // RFC 9207: an answer of another provider must not be taken to this one.
        if parameter("iss").is_some_and(|issuer| *issuer != *self.declared.issuer.url) {
            return Err(Reason::LoginFailed
                .with("another issuer has answered")
                .into());
        }
        let code = parameter("code").ok_or_else(|| {
            let error: String = parameter("error")
                .unwrap_or_default()
                .chars()
                .take(64)
                .collect();
            Reason::LoginFailed.with(&format!(
                "the provider has refused the login with {error:?}"
            ))
        })?;

        let session = self
            .provider
            .redeem(code, &self.redirect_url(request), &login, visit.caller)
            .await
            .map_err(failure)?;
        let mut cookies = self.cookies_for(&session, request)?;
        cookies.extend(self.login_cookie(&login.state, "", 0, request));
        // The path follows this request's own host, so it can lead nowhere else.
        Ok(redirect(
            &format!("{}{}", request.origin(), login.return_to),
            cookies,
        ))
    }

    async fn log_out(&self, request: &Request) -> Reply {
        let cookies = SessionCookie::of(&self.stem, request)
            .write("", &request.head)
            .unwrap_or_default();
        if let Some(url) = self.provider.logout_url().await {
            return redirect(&url, cookies);
        }
        let mut reply = uncached(StatusCode::OK, cookies);
        reply.body = Some("You are logged out.\n".into());
        reply.with_header(
            CONTENT_TYPE,
            HeaderValue::from_static("text/plain; charset=utf-8"),
        )
    }

    fn cookies_for(&self, session: &Session, request: &Request) -> Result<Vec<HeaderValue>, Reply> {
        let sealed = self.sealer.seal(&purpose("session", request), session);
        let cookies =
            sealed.and_then(|it| SessionCookie::of(&self.stem, request).write(&it, &request.head));
        cookies.ok_or_else(|| {
            Reason::LoginFailed
                .with("the tokens are too large for cookies; ask for fewer claims")
                .into()
        })
    }

    fn login_name(&self, state: &str) -> String {
        format!("{}-login-{}", self.stem, state.get(..8).unwrap_or_default())
    }

    fn login_cookie(
        &self,
        state: &str,
        value: &str,
        max_age: u64,
        request: &Request,
    ) -> Option<HeaderValue> {
        let path = &self.declared.redirect_path;
        cookies::to_set(
            &self.login_name(state),
            value,
            path,
            Some(max_age),
            request.facts.is_secure,
        )
    }

    fn redirect_url(&self, request: &Request) -> String {
        format!("{}{}", request.origin(), self.declared.redirect_path)
    }
}

/// One policy may cover the hosts of several teams, and a cookie of one must not open another.
fn purpose(kind: &str, request: &Request) -> String {
    format!("{kind} {}", request.host().to_ascii_lowercase())
}

fn redirect(url: &str, cookies: impl IntoIterator<Item = HeaderValue>) -> Reply {
    match HeaderValue::from_bytes(url.as_bytes()) {
        Ok(location) => uncached(StatusCode::FOUND, cookies).with_header(LOCATION, location),
        Err(_) => Reason::BadPath.into(),
    }
}

fn uncached(status: StatusCode, cookies: impl IntoIterator<Item = HeaderValue>) -> Reply {
    let mut reply =
        Reply::new(status).with_header(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    reply
        .headers
        .extend(cookies.into_iter().map(|cookie| (SET_COOKIE, cookie)));
    reply
}

fn failure(refusal: Refusal) -> Reply {
    match refusal {
        Refusal::Absent => Reason::LoginFailed.into(),
        Refusal::Wrong(why) => Reason::LoginFailed.with(why).into(),
        Refusal::Answer(reply) => reply,
        Refusal::Unavailable(error) => error.into(),
    }
}
