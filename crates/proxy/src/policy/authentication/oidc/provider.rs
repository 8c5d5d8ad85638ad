//! The calls of OAuth 2.0 to an OpenID provider.

use std::sync::Arc;

use oauth2::basic::{
    BasicErrorResponse, BasicErrorResponseType, BasicRevocationErrorResponse,
    BasicTokenIntrospectionResponse, BasicTokenType,
};
use oauth2::url::Url;
use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl,
    RefreshToken, RequestTokenError, Scope, StandardRevocableToken, StandardTokenResponse,
    TokenResponse, TokenUrl,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::super::{Issuer, Refusal};
use super::{Login, Session};
use crate::policy::callout::CalloutError;
use crate::upstream::{Caller, unix_seconds};

/// Anybody can make the proxy call the provider, by bringing a code.
const MAX_CALLS: usize = 64;

/// For tokens whose provider names no lifetime.
const DEFAULT_LIFETIME_SECONDS: u64 = 300;

type Tokens = StandardTokenResponse<IdToken, BasicTokenType>;
type Client = oauth2::Client<
    BasicErrorResponse,
    Tokens,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointSet,
>;

#[derive(Debug, Serialize, Deserialize)]
struct IdToken {
    id_token: Option<String>,
}

impl oauth2::ExtraTokenFields for IdToken {}

pub(super) struct Provider {
    declared: tombolo_model::Oidc,
    issuer: Arc<Issuer>,
    calls: Semaphore,
}

impl Provider {
    pub fn new(declared: &tombolo_model::Oidc, issuer: Arc<Issuer>) -> Self {
        Self {
            declared: declared.clone(),
            issuer,
            calls: Semaphore::new(MAX_CALLS),
        }
    }

    pub async fn login_url(
        &self,
        redirect: &str,
        login: &Login,
        challenge: PkceCodeChallenge,
    ) -> Result<String, Refusal> {
        let client = self
            .client()
            .await?
            .set_redirect_uri(redirect_url(redirect)?);
        let (url, _) = client
            .authorize_url(|| CsrfToken::new(login.state.clone()))
            .add_scopes(
                self.declared
                    .scopes
                    .iter()
                    .map(|it| Scope::new(it.to_string())),
            )
            .add_extra_param("nonce", &login.nonce)
            .set_pkce_challenge(challenge)
            .url();
        Ok(url.into())
    }

    pub async fn logout_url(&self) -> Option<String> {
        let known = self.issuer.known().await.ok()?;
        let mut url = Url::parse(known.metadata.as_ref()?.end_session_endpoint.as_ref()?).ok()?;
        url.query_pairs_mut()
            .append_pair("client_id", &self.declared.client_id);
        Some(url.into())
    }

    pub async fn redeem(
        &self,
        code: String,
        redirect: &str,
        login: &Login,
        caller: &Caller,
    ) -> Result<Session, Refusal> {
        let client = self
            .client()
            .await?
            .set_redirect_uri(redirect_url(redirect)?);
        let exchange = client
            .exchange_code(AuthorizationCode::new(code))
            .set_pkce_verifier(PkceCodeVerifier::new(login.verifier.clone()));
        let tokens = exchange
            .request_async(&|request| self.send(request, caller))
            .await
            .map_err(refusal)?;
        let claims = self
            .claims(&tokens)
            .await?
            .ok_or(Refusal::Wrong("the provider has sent no ID token"))?;
        if claims["nonce"] != login.nonce {
            return Err(Refusal::Wrong("the ID token is of another login"));
        }
        Ok(session(claims, &tokens, None))
    }

    /// Renews a session that has expired, whose claims are `old`.
    pub async fn refresh(
        &self,
        token: &str,
        old: &Value,
        caller: &Caller,
    ) -> Result<Session, Refusal> {
        let client = self.client().await?;
        let spent = RefreshToken::new(token.to_owned());
        let exchange = client.exchange_refresh_token(&spent);
        let tokens = exchange
            .request_async(&|request| self.send(request, caller))
            .await
            .map_err(refusal)?;
        let claims = self.claims(&tokens).await?.unwrap_or_else(|| old.clone());
        if claims["sub"] != old["sub"] {
            return Err(Refusal::Wrong("the new ID token is of another user"));
        }
        Ok(session(claims, &tokens, Some(token.to_owned())))
    }

    async fn claims(&self, tokens: &Tokens) -> Result<Option<Value>, Refusal> {
        let Some(token) = &tokens.extra_fields().id_token else {
            return Ok(None);
        };
        let client = &self.declared.client_id;
        let audiences = std::slice::from_ref(client);
        let (claims, _) = self
            .issuer
            .verify(token.as_bytes(), &self.declared.issuer.url, audiences)
            .await?;
        if !claims["sub"].is_string()
            || claims
                .get("azp")
                .is_some_and(|party| *party != client.as_str())
        {
            return Err(Refusal::Wrong(
                "the ID token has no subject, or is another client's",
            ));
        }
        Ok(Some(claims))
    }

    async fn client(&self) -> Result<Client, Refusal> {
        let known = self.issuer.known().await?;
        let client = known.metadata.as_ref().and_then(|metadata| {
            let methods = &metadata.token_endpoint_auth_methods_supported;
            let takes_basic =
                methods.is_empty() || methods.iter().any(|it| it == "client_secret_basic");
            let client = oauth2::Client::new(ClientId::new(self.declared.client_id.to_string()))
                .set_client_secret(ClientSecret::new(
                    self.declared.client_secret.expose().to_string(),
                ))
                .set_auth_type(if takes_basic {
                    AuthType::BasicAuth
                } else {
                    AuthType::RequestBody
                })
                .set_auth_uri(AuthUrl::new(metadata.authorization_endpoint.clone()?).ok()?)
                .set_token_uri(TokenUrl::new(metadata.token_endpoint.clone()?).ok()?);
            Some(client)
        });
        client.ok_or_else(|| {
            Refusal::unavailable("the issuer's metadata lacks the endpoints for a login")
        })
    }

    async fn send(
        &self,
        request: HttpRequest,
        caller: &Caller,
    ) -> Result<HttpResponse, CalloutError> {
        let busy = || CalloutError("too many calls to the provider are under way".to_owned());
        let _permit = self.calls.try_acquire().map_err(|_| busy())?;
        let callouts = self
            .issuer
            .callouts
            .as_ref()
            .expect("a provider is found by discovery");
        Ok(callouts
            .send(caller, request.map(Into::into))
            .await?
            .map(Into::into))
    }
}

/// It lasts as long as the shorter-lived token. A provider need not replace a refresh token.
fn session(mut claims: Value, tokens: &Tokens, refresh_token: Option<String>) -> Session {
    let now = unix_seconds();
    let of_id_token = claims["exp"].as_f64().map(|it| it as u64);
    let of_access_token = tokens
        .expires_in()
        .map(|it| now.saturating_add(it.as_secs()));
    let refresh_token = tokens
        .refresh_token()
        .map(|it| it.secret().clone())
        .or(refresh_token);
    if let Some(claims) = claims.as_object_mut() {
        // These have served their purpose, and cookies are small.
        claims.retain(|name, _| {
            !["at_hash", "c_hash", "exp", "iat", "jti", "nbf", "nonce"].contains(&name.as_str())
        });
    }
    let expires = of_id_token.into_iter().chain(of_access_token).min();
    Session {
        claims,
        expires: expires.unwrap_or(now + DEFAULT_LIFETIME_SECONDS),
        refresh_token,
    }
}

fn redirect_url(text: &str) -> Result<RedirectUrl, Refusal> {
    RedirectUrl::new(text.to_owned()).map_err(|_| Refusal::Wrong("the request has no host"))
}

/// Nothing of the provider's answer is passed on but its error's code, as the rest may hold tokens.
fn refusal(error: RequestTokenError<CalloutError, BasicErrorResponse>) -> Refusal {
    match error {
        RequestTokenError::ServerResponse(it)
            if *it.error() == BasicErrorResponseType::InvalidGrant =>
        {
            Refusal::Wrong("the provider takes the code or the refresh token no more")
        }
        RequestTokenError::ServerResponse(it) => {
            let code: String = it.error().as_ref().chars().take(64).collect();
            Refusal::unavailable(format_args!(
                "the provider refuses this client with {code:?}"
            ))
        }
        RequestTokenError::Request(error) => Refusal::unavailable(error),
        RequestTokenError::Parse(..) | RequestTokenError::Other(_) => {
            Refusal::unavailable("the provider's token endpoint has sent no tokens")
        }
    }
}
