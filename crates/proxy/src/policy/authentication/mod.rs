//! A policy's methods of authentication, of which any one suffices.

use std::sync::Arc;

use http::header::WWW_AUTHENTICATE;
use http::{HeaderValue, StatusCode};
use tombolo_model::Authentication;

use super::{CompiledPolicy, Policies, Visit, headers};
use crate::message::{ProxyError, Reason, Reply};
use crate::upstream::Upstreams;

mod api_key;
mod basic;
mod envoy;
mod external;
mod identity;
mod issuer;
mod jwt;
mod key_set;
mod oidc;
mod passwords;
mod sealed;
mod verdicts;

pub(super) use basic::Basic;
pub use basic::credentials as basic_credentials;
pub(super) use identity::Identity;
pub(super) use issuer::Issuer;
pub(super) use jwt::bearer_token;
pub(super) use verdicts::Verdicts;

pub(super) enum Method {
    Basic(basic::Basic),
    ApiKey(api_key::ApiKey),
    Jwt(jwt::Jwt),
    Oidc(Box<oidc::Oidc>),
    External(external::External),
}

/// Why one method did not let a request in.
enum Refusal {
    /// The request has no credentials for it.
    Absent,
    Wrong(&'static str),
    /// Another server's word for the client.
    Answer(Reply),
    /// It could not tell.
    Unavailable(ProxyError),
}

type Outcome = Result<Arc<Identity>, Refusal>;

impl Method {
    pub fn new(
        policy: &str,
        declared: &Authentication,
        upstreams: &mut Upstreams,
        policies: &mut Policies,
    ) -> Self {
        match declared {
            Authentication::Basic(it) => Self::Basic(basic::Basic::new(it)),
            Authentication::ApiKey(it) => Self::ApiKey(api_key::ApiKey::new(it)),
            Authentication::Jwt(it) => {
                Self::Jwt(jwt::Jwt::new(it, policies.issuer(&it.keys, upstreams)))
            }
            Authentication::Oidc(it) => {
                let issuer = policies.issuer(
                    &tombolo_model::KeySource::Discovery(it.issuer.clone()),
                    upstreams,
                );
                Self::Oidc(Box::new(oidc::Oidc::new(policy, it, issuer)))
            }
            Authentication::External(it) => Self::External(external::External::new(it, upstreams)),
        }
    }

    pub fn has_keys(&self) -> bool {
        match self {
            Self::Jwt(jwt) => jwt.issuer.has_keys(),
            Self::Oidc(oidc) => oidc.issuer.has_keys(),
            Self::Basic(_) | Self::ApiKey(_) | Self::External(_) => true,
        }
    }

    async fn identify(&self, visit: &mut Visit<'_>) -> Outcome {
        // Boxed, so that a token in the cache does not carry the state of a call.
        match self {
            Self::Basic(basic) => Box::pin(basic.identify(visit)).await,
            Self::ApiKey(api_key) => api_key.identify(visit),
            Self::Jwt(jwt) => jwt.identify(visit).await,
            Self::Oidc(oidc) => Box::pin(oidc.identify(visit)).await,
            Self::External(external) => Box::pin(external.identify(visit)).await,
        }
    }

    fn challenge(&self, refusal: &Refusal) -> Option<HeaderValue> {
        match (self, refusal) {
            (Self::Basic(basic), _) => Some(basic.challenge.clone()),
            (Self::Jwt(_), Refusal::Wrong(_)) => {
                Some(HeaderValue::from_static("Bearer error=\"invalid_token\""))
            }
            (Self::Jwt(_), _) => Some(HeaderValue::from_static("Bearer")),
            (Self::ApiKey(_) | Self::Oidc(_) | Self::External(_), _) => None,
        }
    }
}

/// Finds out who the client is, and tells the backend. An identity that has the policy's claims is
/// preferred to one that lacks them.
pub(super) async fn authenticate(
    policy: &CompiledPolicy,
    visit: &mut Visit<'_>,
) -> Result<Arc<Identity>, Reply> {
    let login = policy.methods.iter().find_map(|it| {
        if let Method::Oidc(oidc) = it {
            Some(oidc)
        } else {
            None
        }
    });
    if let Some(oidc) = login.filter(|it| it.owns_path(visit.request.path())) {
        return Err(Box::pin(oidc.answer_own_path(visit)).await);
    }
    let mut found = None;
    let mut refusals = Vec::new();
    for method in &policy.methods {
        match method.identify(visit).await {
            Ok(identity) => {
                if found
                    .insert(identity)
                    .has_claims(&policy.declared.required_claims)
                {
                    break;
                }
            }
            Err(refusal) => refusals.push((method, refusal)),
        }
    }
    let Some(identity) = found else {
        return Err(match login {
            Some(oidc) if wants_login(visit, &refusals) => Box::pin(oidc.begin_login(visit)).await,
            _ => refuse(refusals),
        });
    };

    let head = &mut visit.request.head;
    if let Some(oidc) = login {
        oidc.hide_cookies(head);
    }
    identity.tell_backend(head);
    if let Some(header) = &policy.identity_header
        && let Some(name) = identity.name.as_deref().and_then(headers::value_of)
    {
        head.set(header.clone(), name);
    }
    Ok(identity)
}

fn wants_login(visit: &Visit<'_>, refusals: &[(&Method, Refusal)]) -> bool {
    let is_unavailable =
        |it: &(&Method, Refusal)| matches!(it, (Method::Oidc(_), Refusal::Unavailable(_)));
    headers::is_navigation(&visit.request.head) && !refusals.iter().any(is_unavailable)
}

#[cold]
fn refuse(refusals: Vec<(&Method, Refusal)>) -> Reply {
    let challenges: Vec<_> = refusals
        .iter()
        .filter_map(|(method, refusal)| method.challenge(refusal))
        .collect();
    // A method that could not tell might have let it in, so the client is not told that it is wrong.
    let weight = |refusal: &Refusal| match refusal {
        Refusal::Unavailable(_) => 0,
        Refusal::Answer(_) => 1,
        Refusal::Wrong(_) => 2,
        Refusal::Absent => 3,
    };
    let refusal = refusals.into_iter().map(|(_, it)| it).min_by_key(weight);
    refusal.unwrap_or(Refusal::Absent).into_reply(challenges)
}

impl Refusal {
    fn into_reply(self, challenges: Vec<HeaderValue>) -> Reply {
        let mut reply = match self {
            Self::Unavailable(error) => error.into(),
            Self::Answer(reply) => reply,
            Self::Wrong(why) => Reason::Unauthenticated.with(why).into(),
            Self::Absent => Reply::from(Reason::Unauthenticated),
        };
        if reply.status == StatusCode::UNAUTHORIZED {
            reply
                .headers
                .extend(challenges.into_iter().map(|it| (WWW_AUTHENTICATE, it)));
        }
        reply
    }

    fn unavailable(why: impl std::fmt::Display) -> Self {
        Self::Unavailable(Reason::AuthUnavailable.with(&why.to_string()))
    }
}
