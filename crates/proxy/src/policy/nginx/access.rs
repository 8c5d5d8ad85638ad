//! Passwords and auth servers, and `satisfy`.

use std::sync::Arc;

use http::StatusCode;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use tombolo_model::nginx::{self as model, Variable};

use super::external_auth::ExternalAuth;
use super::{Location, State};
use crate::message::{Reason, Reply, RequestHead};
use crate::policy::Visit;
use crate::policy::authentication::Basic;
use crate::tls::ClientCheck;
use crate::upstream::Upstreams;

pub(super) struct Access {
    pub declared: Arc<model::Access>,
    /// In the order of the declared ones.
    pub certificates: Vec<Arc<ClientCheck>>,
    password: Option<Basic>,
    external: Option<ExternalAuth>,
}

impl Access {
    pub fn new(declared: &Arc<model::Access>, upstreams: &mut Upstreams) -> Self {
        Self {
            certificates: declared
                .certificates
                .iter()
                .map(|it| Arc::new(ClientCheck::new(it)))
                .collect(),
            password: declared
                .password
                .as_deref()
                .map(|it| Basic::with_parameters(it, "")),
            external: declared
                .external
                .as_ref()
                .map(|it| ExternalAuth::new(it, upstreams)),
            declared: declared.clone(),
        }
    }

    pub async fn check(
        &self,
        location: &Location,
        visit: &mut Visit<'_>,
        state: &mut State,
    ) -> Result<(), Reply> {
        // A snippet may pass the password on, by `$http_authorization`.
        if self.password.is_some()
            && let Some(sent) = visit.request.head.get(AUTHORIZATION)
        {
            state.set(
                &Variable::Header(AUTHORIZATION.as_str().into()),
                sent.to_vec(),
            );
        }
        if self.declared.any_suffices {
            self.pass_any(location, visit, state).await?;
        } else {
            self.check_password(visit, state).await.transpose()?;
            self.ask_server(location, visit, state).await.transpose()?;
        }
        let is_replaced = self
            .external
            .as_ref()
            .is_some_and(|it| it.copies(&AUTHORIZATION));
        if self.password.is_some() && !is_replaced {
            visit.request.head.remove(AUTHORIZATION);
        }
        Ok(())
    }

    async fn pass_any(
        &self,
        location: &Location,
        visit: &mut Visit<'_>,
        state: &mut State,
    ) -> Result<(), Reply> {
        let client = visit.request.facts.sender;
        let by_list =
            self.declared
                .sources
                .as_ref()
                .and_then(|it| match (it.admit(client), &it.allow) {
                    (false, _) => Some(false),
                    // A list that only denies lets nobody in by itself.
                    (true, allow) => allow.as_ref().map(|_| true),
                });
        if by_list.or_else(|| location.settings().block.admits(client)) == Some(true) {
            return self.admit_unasked(visit);
        }
        let of_password = match self.check_password(visit, state).await {
            Some(Ok(())) => return self.admit_unasked(visit),
            refusal => refusal.and_then(Result::err),
        };
        let of_server = match self.ask_server(location, visit, state).await {
            Some(Ok(())) => return Ok(()),
            refusal => refusal.and_then(Result::err),
        };
        Err(match (of_password, of_server) {
            // What asks for credentials tells the client more than a refusal does.
            (Some(asks), Some(refuses)) if refuses.status == StatusCode::FORBIDDEN => asks,
            (Some(asks), Some(mut other)) => {
                if other.status == StatusCode::UNAUTHORIZED {
                    other.headers.extend(
                        asks.headers
                            .into_iter()
                            .filter(|(name, _)| name == WWW_AUTHENTICATE),
                    );
                }
                other
            }
            (one, other) => one.or(other).unwrap_or_else(|| Reason::SourceDenied.into()),
        })
    }

    fn admit_unasked(&self, visit: &mut Visit<'_>) -> Result<(), Reply> {
        self.remove_claims(&mut visit.request.head);
        Ok(())
    }

    /// Removes the headers that are the auth server's to set.
    pub fn remove_claims(&self, head: &mut RequestHead) {
        if let Some(external) = &self.external {
            external.remove_claims(head);
        }
    }

    /// Unset where no password is asked for.
    async fn check_password(
        &self,
        visit: &Visit<'_>,
        state: &mut State,
    ) -> Option<Result<(), Reply>> {
        let user = self.password.as_ref()?.user(visit).await;
        Some(user.map(|name| state.user = name))
    }

    async fn ask_server(
        &self,
        location: &Location,
        visit: &mut Visit<'_>,
        state: &mut State,
    ) -> Option<Result<(), Reply>> {
        Some(Box::pin(self.external.as_ref()?.check(location, visit, state)).await)
    }
}
