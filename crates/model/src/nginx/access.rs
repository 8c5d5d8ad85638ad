//! Who may reach a location.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{FieldName, Pattern, Remote, Template};
use crate::{Authorities, Basic, Der, Sources, Str};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Access {
    /// All of them must pass, whatever `any_suffices` says.
    #[serde(with = "crate::shared")]
    pub certificates: Vec<Arc<ClientCertificate>>,
    /// The path serves ACME challenges, which come over plain HTTP and so with no certificate.
    pub is_open_to_plain_http: bool,
    /// Of the client's address, the password and the auth server.
    pub any_suffices: bool,
    /// Set only with `any_suffices`. Otherwise the list is among the rule's own guards.
    #[serde(with = "crate::shared")]
    pub sources: Option<Arc<Sources>>,
    #[serde(with = "crate::shared")]
    pub password: Option<Arc<Basic>>,
    #[serde(with = "crate::shared")]
    pub external: Option<Arc<ExternalAuth>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClientCertificate {
    pub authorities: Authorities,
    pub revocations: Vec<Der>,
    pub demand: Demand,
    /// How many certificates may stand between the client's and an authority's.
    pub depth: u8,
    /// It must match the whole subject, as RFC 2253 writes it.
    pub subject: Option<Pattern>,
    pub error_page: Option<Template>,
    /// The backend gets the certificate itself too.
    pub is_passed_on: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Demand {
    #[default]
    Required,
    /// None will do, but no bad one.
    Optional,
    /// Any will do, or none.
    Unchecked,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExternalAuth {
    pub remote: Remote,
    /// By default, GET.
    pub method: Option<Str>,
    /// They come after those that describe the request. An empty value removes the header.
    pub headers: Vec<(FieldName, Template)>,
    /// Those of its answer that the backend gets, and never the client's.
    pub response_headers: Vec<FieldName>,
    /// Where its 401 leads.
    pub sign_in: Option<Template>,
    /// Its cookies reach the client with errors too.
    pub always_sets_cookies: bool,
    pub cache: Option<AuthCache>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuthCache {
    pub key: Template,
    /// How long an answer with each status holds.
    pub lifetimes: Vec<(u16, Duration)>,
}

impl Access {
    pub fn restricts(&self) -> bool {
        self.sources.is_some() || self.authenticates()
    }

    pub fn authenticates(&self) -> bool {
        self.password.is_some()
            || self.external.is_some()
            || self.certificates.iter().any(|it| it.is_required())
    }
}

impl ClientCertificate {
    /// Whether a client that shows none is refused.
    pub fn is_required(&self) -> bool {
        self.demand == Demand::Required || self.subject.is_some()
    }
}
