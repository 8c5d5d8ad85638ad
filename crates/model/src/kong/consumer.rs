//! Kong's consumers: the clients that its plugins know.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Plugin;
use crate::{Origin, Secret, Str};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Consumer {
    pub origin: Origin,
    /// The oldest keeps a credential that several claim.
    pub created: Option<i64>,
    /// A UUID, which backends get.
    pub id: Str,
    pub username: Option<Str>,
    pub custom_id: Option<Str>,
    pub credentials: Vec<Credential>,
    #[serde(with = "crate::shared")]
    pub groups: Vec<Arc<Group>>,
    /// Those that hold for it on every route.
    #[serde(with = "crate::shared")]
    pub plugins: Vec<Arc<Plugin>>,
    /// Why it must get nowhere: a plugin that may restrict it cannot be applied.
    pub failure: Option<Str>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub origin: Origin,
    pub name: Str,
    #[serde(with = "crate::shared")]
    pub plugins: Vec<Arc<Plugin>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Credential {
    pub kind: CredentialKind,
    /// A UUID.
    pub id: Str,
    /// The entries of its Secret that its kind has.
    pub fields: Secret<BTreeMap<Str, Str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CredentialKind {
    KeyAuth,
    BasicAuth,
    Jwt,
    Acl,
    HmacAuth,
    Oauth2,
    MtlsAuth,
}

impl Consumer {
    /// Whether it is this consumer, or in this group.
    pub fn is(&self, origin: &Origin) -> bool {
        self.origin == *origin || self.groups.iter().any(|group| group.origin == *origin)
    }
}

impl Credential {
    pub fn field(&self, name: &str) -> Option<&Str> {
        self.fields.expose().get(name)
    }

    /// The value by which a client is looked up, which no two may share.
    pub fn key(&self) -> Option<&Str> {
        match self.kind {
            CredentialKind::Acl => None,
            kind => self.field(kind.fields().0[0]),
        }
    }
}

impl CredentialKind {
    /// The entries that its Secret must have, and those that it may.
    pub fn fields(self) -> (&'static [&'static str], &'static [&'static str]) {
        match self {
            Self::KeyAuth => (&["key"], &[]),
            Self::BasicAuth => (&["username", "password"], &[]),
            Self::Jwt => (&["key"], &["algorithm", "secret", "rsa_public_key"]),
            Self::Acl => (&["group"], &[]),
            Self::HmacAuth => (&["username", "secret"], &[]),
            Self::Oauth2 => (
                &["client_id", "client_secret", "name"],
                &["redirect_uris", "hash_secret"],
            ),
            Self::MtlsAuth => (&["subject_name"], &[]),
        }
    }
}
