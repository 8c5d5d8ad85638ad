//! Bearer tokens.

use std::sync::Arc;

use http::header::AUTHORIZATION;

use super::key_set::LEEWAY_SECONDS;
use super::verdicts::Scope;
use super::{Identity, Issuer, Outcome, Refusal};
use crate::message::RequestHead;
use crate::policy::{Visit, headers};

pub(in crate::policy) struct Jwt {
    declared: tombolo_model::Jwt,
    pub(super) issuer: Arc<Issuer>,
    scope: Scope,
}

impl Jwt {
    pub(super) fn new(declared: &tombolo_model::Jwt, issuer: Arc<Issuer>) -> Self {
        Self {
            declared: declared.clone(),
            issuer,
            scope: Scope::new(),
        }
    }

    pub(super) async fn identify(&self, visit: &Visit<'_>) -> Outcome {
        let token = bearer_token(&visit.request.head, AUTHORIZATION).ok_or(Refusal::Absent)?;
        let verdicts = &visit.resources.shared.verdicts;
        if let Some(identity) = verdicts.get(self.scope.at_version(self.issuer.version()), token) {
            return Ok(identity);
        }
        let tombolo_model::Jwt {
            issuer,
            audiences,
            claims_to_headers,
            keys: _,
        } = &self.declared;
        let (claims, version) = Box::pin(self.issuer.verify(token, issuer, audiences)).await?;
        let expires = claims["exp"].as_f64().unwrap_or(0.0) + LEEWAY_SECONDS as f64;
        let identity = Identity::of_claims(claims, claims_to_headers);
        verdicts.keep(
            self.scope.at_version(version),
            token,
            &identity,
            (expires * 1000.0) as u64,
        );
        Ok(identity)
    }
}

pub(in crate::policy) fn bearer_token(
    head: &RequestHead,
    header: impl AsRef<str>,
) -> Option<&[u8]> {
    headers::authorization(head, header, "bearer")
}
